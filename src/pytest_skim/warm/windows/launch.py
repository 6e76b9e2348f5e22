"""Starts a Python that stays in the background."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

assert sys.platform == "win32"


def launch(
    argv: list[str], variables: Mapping[str, str], handles: Sequence[int], **options: Any
) -> subprocess.Popen[bytes]:
    """It inherits these handles and no others: a pipe that stayed open would keep its reader waiting."""
    for handle in handles:
        os.set_handle_inheritable(handle, True)
    # A virtual environment's python.exe only starts the real one, and would hold the folder until that ends.
    real: str = getattr(sys, "_base_executable", sys.executable)
    if real != sys.executable:
        variables = {**variables, "__PYVENV_LAUNCHER__": sys.executable}
    inheritance = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(handles)})
    return subprocess.Popen([real, *argv[1:]], env=variables, startupinfo=inheritance, **options)
