"""Code by content hash: from the cache, from another process of this run, or compiled on the spot."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Sequence

from pytest_skim.cache.database import Store
from pytest_skim.scan.helper import helper, scratch_folder, spare_cores
from pytest_skim.speedups.bytecode.compiler import Compiled, Compiler, Form, load
from pytest_skim.speedups.bytecode.spool import Spool, compile_ahead

_PREFIX = "code:"


class Supply:
    def __init__(self, store: Store, compiler: Compiler) -> None:
        self.compilations = 0
        self._store = store
        self._compiler = compiler
        self._spool: Spool | None = None
        self._owns_spool = False
        self._helpers = contextlib.ExitStack()
        self._resources = contextlib.ExitStack()

    def ready(self, form: Form, path: str, source: bytes) -> Compiled | None:
        """The code, if it can be had without compiling."""
        key = self._compiler.key(form, source)
        encoded = self._store.get(_PREFIX + key) or (self._spool and self._spool.finished(key))
        return load(encoded, path) if encoded else None

    def get(self, form: Form, path: str, source: bytes) -> Compiled | None:
        """None for a source that only the stock import should compile."""
        key = self._compiler.key(form, source)
        encoded = self._store.get(_PREFIX + key)
        if encoded is None:
            self.compilations += 1
            make = functools.partial(self._compiler.compile, form, source)
            with contextlib.suppress(OSError):
                encoded = self._spool.obtain(key, make) if self._spool else None
            if encoded is None:
                encoded = make()
                self._store.put(_PREFIX + key, encoded)
        return load(encoded, path) if encoded else None

    def share(self) -> str:
        """The folder of a spool that other processes can join. This one stores what they make."""
        if self._spool is None:
            self._spool, self._owns_spool = Spool(self._resources.enter_context(scratch_folder())), True
        return self._spool.folder

    def join(self, folder: str) -> None:
        if os.path.isdir(folder):  # not so on another machine
            self._spool = Spool(folder)

    def work_ahead(self, form: Form, paths: Sequence[str], files_per_helper: int) -> None:
        """Set the spare cores to these files, in this order, and to nothing else."""
        self._helpers.close()
        with contextlib.suppress(OSError):
            for _ in range(min(spare_cores(), len(paths) // files_per_helper)):
                job: list[object] = [self.share(), self._compiler.arguments, form, paths]
                self._helpers.enter_context(helper(compile_ahead, job, self.share()))

    def close(self) -> None:
        """Leaves all new code among the store's pending changes."""
        self._helpers.close()
        if self._spool is not None and self._owns_spool:
            with contextlib.suppress(OSError):
                for key, encoded in self._spool.contents():
                    self._store.put(_PREFIX + key, encoded)
        self._spool = None
        self._resources.close()
