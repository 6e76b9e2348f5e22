"""Reads many files, on several cores if there are enough."""

from __future__ import annotations

import functools
import gc
import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_skim.cache.database import Store
from pytest_skim.listing.static.model import Context, Listing
from pytest_skim.scan.helper import spare_cores

if TYPE_CHECKING:
    from pathlib import Path

    from pytest_skim.listing.static.reader import Reader

# Each process has to read the shared modules for itself.
FILES_PER_PROCESS = 60
RECURSION_LIMIT = 5000


class Batch(NamedTuple):
    listings: dict[str, Listing]
    meddlers: list[str]
    inputs: dict[str, Any]
    cache_entries: dict[str, bytes]


class _Outbox(Store):
    """Only the main process writes to the cache."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.entries: dict[str, bytes] = {}

    def put(self, key: str, value: bytes) -> None:
        super().put(key, value)
        self.entries[key] = value


def read_all(
    paths: Sequence[str], own: Reader, context: Context, store: Store, meddlers: Sequence[str]
) -> list[Batch]:
    count = min(spare_cores() + 1, len(paths) // FILES_PER_PROCESS)
    if count < 2:
        return [_read(own, paths)]
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    own_share, *shares = _split(paths, count)
    store.close()  # a connection must not cross a fork
    work: Callable[..., Batch] = functools.partial(_work, context, store.folder, meddlers)
    start = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    try:
        with ProcessPoolExecutor(len(shares), start) as pool:
            others = pool.map(work, shares)
            return [_read(own, own_share), *others]
    except (OSError, BrokenExecutor, NotImplementedError):
        return [_read(own, paths)]


def _split(paths: Sequence[str], count: int) -> list[list[str]]:
    """Runs of about equal size. Neighbours stay together, since they import the same modules."""
    sizes = [os.path.getsize(path) if os.path.isfile(path) else 0 for path in paths]
    shares: list[list[str]] = [[] for _ in range(count)]
    done, total = 0, sum(sizes) + 1
    for path, size in zip(paths, sizes, strict=True):
        shares[done * count // total].append(path)
        done += size
    return shares


def _work(context: Context, folder: Path, meddlers: Sequence[str], paths: Sequence[str]) -> Batch:
    from pytest_skim.listing.static.reader import Reader

    gc.disable()
    sys.setrecursionlimit(RECURSION_LIMIT)
    store = _Outbox(folder)
    try:
        return _read(Reader(context, store, meddlers), paths)._replace(cache_entries=store.entries)
    finally:
        store.close()


def _read(reader: Reader, paths: Sequence[str]) -> Batch:
    results = {path: reader.listing(path) for path in paths}
    listings = {path: listing for path, (listing, _) in results.items()}
    return Batch(
        listings, [path for path, (_, meddles) in results.items() if meddles], reader.finder.inputs, {}
    )
