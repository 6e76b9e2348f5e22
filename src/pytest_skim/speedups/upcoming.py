"""A guess at the files that pytest will come to. A wrong one only wastes a helper's time."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterator, Sequence

import pytest


def has_cores_to_itself(config: pytest.Config) -> bool:
    options = vars(config.known_args_namespace)
    has_workers = (options.get("numprocesses") or options.get("tx")) and not options.get("collectonly")
    return not has_workers and "PYTEST_XDIST_WORKER" not in os.environ


def likely_test_files(config: pytest.Config) -> Iterator[str]:
    file_patterns = [pattern.rpartition("/")[2] for pattern in config.getini("python_files")]
    tops = [str(config.invocation_params.dir / path) for path in config.known_args_namespace.file_or_dir]
    for top in tops or [str(config.rootpath / path) for path in config.getini("testpaths") or ["."]]:
        yield from _walk(top, file_patterns, config.getini("norecursedirs"))


def _walk(folder: str, file_patterns: Sequence[str], ignored_folders: Sequence[str]) -> Iterator[str]:
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError:
        return
    if any(entry.name == "pyvenv.cfg" for entry in entries):
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            if not any(fnmatch.fnmatch(entry.name, pattern) for pattern in (*ignored_folders, "__pycache__")):
                yield from _walk(entry.path, file_patterns, ignored_folders)
        elif entry.name.endswith(".py") and any(fnmatch.fnmatch(entry.name, p) for p in file_patterns):
            yield entry.path
