"""Names of files and tests that are the same on every machine."""

from __future__ import annotations

import os
import re
import sys

_LONG_HEX = re.compile(r"0x[0-9a-fA-F]{8,}")
_ADDRESS = re.compile(rf"(?<=at ){_LONG_HEX.pattern}")
_NUMBERED = re.compile(r"[^\d.\[-]\d+[-\]]")


def file_name(path: str | os.PathLike[str], root: str | os.PathLike[str]) -> str:
    """From the rootdir, as test ids have it. An installed package's tests are named from the environment."""
    path = os.fspath(path)
    for folder, label in ((root, ""), (sys.prefix, "$prefix/")):
        if path.startswith(start := os.path.join(folder, "")):
            return label + path[len(start) :].replace(os.sep, "/")
    try:
        return os.path.relpath(path, root).replace(os.sep, "/")
    except ValueError:  # another drive
        return path


def without_addresses(test_id: str) -> str:
    """As a default `repr` shows them. A parameter such as 0xdeadbeef stays."""
    return _ADDRESS.sub("0x", test_id) if "0x" in test_id else test_id


def steady(test_id: str) -> str:
    """Without anything that may be an address. Several tests may share the result, and then a shard."""
    return _LONG_HEX.sub("0x", test_id) if "0x" in test_id else test_id


def function_of(test_id: str) -> str:
    return test_id.partition("[")[0]


def is_positional(test_id: str) -> bool:
    """Whether it may name a case by its place, like `c0`. In another process that can be another case."""
    return bool(_NUMBERED.search(test_id, len(function_of(test_id))))


def file_of(test_id: str) -> str:
    return test_id.partition("::")[0]
