"""Other checkouts of a suite, and copies of its files and its cache."""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from benchmarks.suites import Suite


@contextlib.contextmanager
def kept(path: Path) -> Iterator[str]:
    """The file's text, which it gets back afterwards."""
    original, times = path.read_bytes(), path.stat()
    compiled = {file: file.read_bytes() for file in _bytecode(path)}
    try:
        yield original.decode(errors="replace")
    finally:
        write(path, original)
        # With its old time and bytecode, the next run does not pay for this edit.
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        for file, content in compiled.items():
            file.write_bytes(content)


def _bytecode(path: Path) -> list[Path]:
    return list(path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"))


def write(path: Path, content: bytes | None) -> None:
    """None deletes it. Its bytecode goes, which would outlive an edit of the same size in the same second."""
    if content is None:
        path.unlink(missing_ok=True)
    else:
        path.write_bytes(content)
    for file in _bytecode(path):
        file.unlink()


@contextlib.contextmanager
def edited(texts: Mapping[Path, str]) -> Iterator[None]:
    """The files have these texts meanwhile. Those that are new are deleted afterwards."""
    with contextlib.ExitStack() as undo:
        for path, text in texts.items():
            if path.exists():
                undo.enter_context(kept(path))
            else:
                undo.callback(write, path, None)
            write(path, text.encode())
        yield


@contextlib.contextmanager
def edited_unseen(texts: Mapping[Path, str], before: Callable[[], object]) -> Iterator[None]:
    """As `edited`, but a file has the size and mtime that it had at `before`. A comment pads it."""
    old = {path: path.read_bytes() for path in texts if path.exists()}
    new = {path: text.encode() for path, text in texts.items()}

    def padded(versions: Mapping[Path, bytes]) -> dict[Path, str]:
        sizes = {path: max(len(new[path]), len(old.get(path, b""))) + 2 for path in versions}
        return {path: (text + b"\n").ljust(sizes[path], b"#").decode() for path, text in versions.items()}

    with edited(padded(old)):
        before()
        times = {path: path.stat() for path in old}
        with edited(padded(new)):
            for path, then in times.items():
                os.utime(path, ns=(then.st_atime_ns, then.st_mtime_ns))
            yield


class ScratchCache:
    """A cache outside the suite, which can go back to an earlier state."""

    def __init__(self, folder: Path) -> None:
        self._live, self._saved = folder / "cache", folder / "saved"
        self.env = {"SKIM_CACHE_DIR": str(self._live)}

    def empty(self) -> None:
        shutil.rmtree(self._live, ignore_errors=True)

    def start_from(self, cache: Path) -> None:
        if cache.exists():
            shutil.copytree(cache, self._live)

    def save(self) -> None:
        shutil.rmtree(self._saved, ignore_errors=True)
        shutil.copytree(self._live, self._saved)

    def restore(self) -> None:
        self.empty()
        shutil.copytree(self._saved, self._live)
        # Or the timed run's first commit would wait for the whole copy to reach the disk.
        for path in filter(Path.is_file, self._live.rglob("*")):
            with path.open("rb") as file:
                os.fsync(file.fileno())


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
