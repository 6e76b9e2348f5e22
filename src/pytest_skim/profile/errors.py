"""Problems that the commands report in one line."""

from __future__ import annotations

import sys
from importlib.util import find_spec

from pytest_skim.text import printable

INSTALL_HINT = "install skim with its extra, as pytest-skim[profile]"


class ProfileError(Exception):
    """Bad input, or something missing from the environment."""


def require_extra(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise ProfileError(f"{purpose} needs {module}: {INSTALL_HINT}")


def tell(message: object) -> None:
    """On standard error, as standard output may be JSON or a diff."""
    print(printable(f"skim: {message}"), file=sys.stderr)
