"""Whether a file compiles. Facts cannot say: they leave out function bodies."""

from __future__ import annotations

import ast
import os
import sys
import warnings
from importlib.util import MAGIC_NUMBER, source_hash

from pytest_skim.scan.parsing import PARSE_ERRORS


def compiles_cleanly(source: bytes | ast.Module) -> bool:
    """A warning counts as a failure, since the project's filters may turn it into one."""
    try:
        with warnings.catch_warnings(action="error"):
            compile(source, "<scan>", "exec", dont_inherit=True)
    except (*PARSE_ERRORS, Warning):
        return False
    return True


def has_bytecode(path: str, source: bytes, suffix: str) -> bool:
    """Whether `__pycache__` holds a current `STEM + suffix`, so that an import would not compile."""
    if sys.pycache_prefix:
        return False
    folder, name = os.path.split(path)
    try:
        with open(os.path.join(folder, "__pycache__", name[:-3] + suffix), "rb", buffering=0) as file:
            header = file.read(16)
        modified = int(os.stat(path).st_mtime) & 0xFFFFFFFF
    except OSError:
        return False
    if header[:4] != MAGIC_NUMBER:
        return False
    if header[4:8] == bytes(4):
        return header[8:] == modified.to_bytes(4, "little") + len(source).to_bytes(4, "little")
    return header[8:] == source_hash(source)
