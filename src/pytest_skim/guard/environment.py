"""What tells the legs of a matrix apart."""

from __future__ import annotations

import glob
import platform
import re
import sys

_BUNDLED = ("pip", "setuptools")  # a patch release of Python brings new ones


def interpreter() -> dict[str, str]:
    version = platform.python_version() + getattr(sys, "abiflags", "")
    return {
        "python": f"{platform.python_implementation()} {version}",
        "platform": f"{sys.platform} {platform.machine()}",
    }


def packages() -> dict[str, str]:
    """By their folders' names: importlib.metadata would parse a file for each."""
    versions: dict[str, str] = {}
    for path in sys.path:
        for folder in glob.glob("*-*.dist-info", root_dir=path or "."):
            name, _, version = folder.lower().removesuffix(".dist-info").partition("-")
            versions.setdefault(name, version)
    return {name: versions[name] for name in sorted(versions) if name not in _BUNDLED}


def series(version: str) -> str:
    """3.12.1 -> 3.12. The machines of one job may be a patch release apart."""
    return re.sub(r"(\d+\.\d+)\.\d+(?:(?:a|b|rc|\.|\+).*)?", r"\1", version)
