"""Other checkouts of a suite, and copies of its files and its cache."""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.suites import Suite


@contextlib.contextmanager
def kept(path: Path) -> Iterator[str]:
    """The file's text, which it gets back afterwards."""
    original = path.read_bytes()
    try:
        yield original.decode()
    finally:
        path.write_bytes(original)


@contextlib.contextmanager
def other_checkout(suite: Suite) -> Iterator[Suite]:
    """At another path, with new mtimes, no `__pycache__` and no cache."""
    with tempfile.TemporaryDirectory(dir=suite.home) as scratch:
        repo = Path(scratch, "checkout")
        left_out = shutil.ignore_patterns("__pycache__", ".pytest_cache", ".git")
        shutil.copytree(suite.repo, repo, symlinks=True, ignore=left_out, copy_function=shutil.copy)
        yield dataclasses.replace(suite, checkout=repo)


def restore_cache(source: Suite, target: Suite) -> None:
    shutil.rmtree(target.repo / ".pytest_cache", ignore_errors=True)
    shutil.copytree(source.repo / ".pytest_cache", target.repo / ".pytest_cache")


def cache_copy(suite: Suite) -> dict[str, str]:
    """The environment for a run that must leave the suite's cache as it is."""
    copy = suite.home / "cache-copy"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(suite.cache, copy)
    return {"SKIM_CACHE_DIR": str(copy)}


@contextlib.contextmanager
def moved_away(suite: Suite) -> Iterator[Suite]:
    """The environment still points at the suite, which would add its folders to namespace packages."""
    elsewhere = suite.repo.rename(suite.repo.with_name("moved"))
    try:
        yield dataclasses.replace(suite, checkout=elsewhere)
    finally:
        elsewhere.rename(suite.repo)
