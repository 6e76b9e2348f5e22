"""A guess at the files that pytest will come to. A wrong one only wastes a helper's time."""

from __future__ import annotations

import os
from collections.abc import Iterator

import pytest

from pytest_skim.scan.walk import likely_modules


def has_cores_to_itself(config: pytest.Config) -> bool:
    options = vars(config.known_args_namespace)
    has_workers = (options.get("numprocesses") or options.get("tx")) and not options.get("collectonly")
    return not has_workers and "PYTEST_XDIST_WORKER" not in os.environ


def likely_test_files(config: pytest.Config) -> Iterator[str]:
    tops = [str(config.invocation_params.dir / path) for path in config.known_args_namespace.file_or_dir]
    for top in tops or [str(config.rootpath / path) for path in config.getini("testpaths") or ["."]]:
        yield from likely_modules(top, config.getini("python_files"), config.getini("norecursedirs"))
