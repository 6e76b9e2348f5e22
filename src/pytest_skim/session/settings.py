"""skim's own settings, read and checked."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.compat.config import ini_or_none, ini_type, unsplit_ini
from pytest_skim.userfiles import plain_glob, uncommented, words


class Settings:
    def __init__(self, config: pytest.Config) -> None:
        self.commands: list[str] = setting(config, "skim_commands")
        self.ignored_inputs = ignored_inputs(config)
        self.with_coverage: bool = setting(config, "skim_with_coverage")
        self.is_always_imported = Globs.from_setting(config, "skim_always").match


class Globs:
    def __init__(self, globs: Iterable[str]) -> None:
        patterns = list(map(plain_glob, globs))
        patterns += [pattern.replace("**/", "") for pattern in patterns]
        self._pattern = re.compile("|".join(map(fnmatch.translate, patterns))) if patterns else None

    @classmethod
    def from_setting(cls, config: pytest.Config, name: str) -> Globs:
        return cls(setting(config, name))

    def match(self, file: str) -> bool:
        """A glob matches the path from the rootdir, the file's name, or a folder above it."""
        if self._pattern is None:
            return False
        parts = file.split("/")
        candidates = [parts[-1], *("/".join(parts[:end]) for end in range(1, len(parts) + 1))]
        return any(map(self._pattern.match, candidates))


def ignored_inputs(config: pytest.Config) -> list[str]:
    """Not as `plain_glob` has them: a path here may be absolute."""
    return [glob.removesuffix(",").removeprefix("./") for glob in setting(config, "skim_ignore_inputs")]


def pytest_cache_folder(config: pytest.Config) -> Path:
    """Also under `-p no:cacheprovider`, where the setting does not exist."""
    return _from_root(config, ini_or_none(config, "cache_dir") or ".pytest_cache")


def open_store(config: pytest.Config) -> Store:
    if chosen := os.environ.get("SKIM_CACHE_DIR"):
        folder = config.invocation_params.dir / os.path.expanduser(chosen)
    elif chosen := setting(config, "skim_cache_dir"):
        folder = _from_root(config, chosen)
    else:
        folder = pytest_cache_folder(config) / "d" / "skim"
    limit = setting(config, "skim_cache_limit")
    if not str(limit).isdecimal() or int(limit) < 1:
        raise pytest.UsageError(f"skim: skim_cache_limit must be a whole number of MB, not {limit!r}")
    return Store(folder, int(limit))


def flush_store(config: pytest.Config, store: Store) -> None:
    shared = pytest_cache_folder(config)
    if store.has_changes and shared in store.folder.parents and not shared.exists():
        from pytest_skim.cache.writer import make_ignored_folder

        # pytest adds its .gitignore and README only when it makes the folder itself.
        with contextlib.suppress(OSError):
            config.cache.mkdir("skim") if getattr(config, "cache", None) else make_ignored_folder(shared)
    store.flush()


def _from_root(config: pytest.Config, path: str) -> Path:
    return config.rootpath / os.path.expandvars(os.path.expanduser(path))


def setting(config: pytest.Config, name: str) -> Any:
    """Lists come without their comments."""
    try:
        kind = ini_type(config, name)
        if kind == "args" and (text := unsplit_ini(config, name)) is not None:
            return words(text)
        return uncommented(config.getini(name)) if kind == "linelist" else config.getini(name)
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"skim: the setting {name!r} cannot be read: {error}") from None
