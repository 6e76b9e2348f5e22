"""The folder that one supervisor serves, and that `skim watch` watches."""

from __future__ import annotations

import os

_SIGNS = (".git", "pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


def project_folder() -> str:
    folder = here = os.getcwd()
    while not any(os.path.exists(os.path.join(folder, sign)) for sign in _SIGNS):
        folder, name = os.path.split(folder)
        if not name:
            return here
    return folder
