"""Whether a start-up with some arguments is also the start-up of others."""

from __future__ import annotations

import argparse
import contextlib
import glob
import os
import sys
from collections.abc import Iterator
from typing import Any

import pytest

from pytest_skim.compat import pausing
from pytest_skim.compat.config import parse_known
from pytest_skim.compat.patching import replaced
from pytest_skim.records.inputs import CONFIG_FILES

_PATHS = "file_or_dir"
_PARSING = ("argparse", "copy", "_pytest.config.argparsing")
# These act straight from the words, or through `vars`.
_ALWAYS_READ = ("plugins", "version", "help", "cacheclear")
# They take from the paths only what `_landmarks` has, and the other words as options.
_KNOWN_READERS = frozenset({"_pytest", "pytest_skim", "pytest_django", "pytest_cov"})
_LANDMARKS = (*CONFIG_FILES, "setup.py", "manage.py", "conftest.py")


class OptionReads:
    """An option that nobody has looked at yet can still be changed."""

    def __init__(self) -> None:
        self.readers: dict[str, set[str]] = {name: set() for name in _ALWAYS_READ}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        def noting(stock: Any) -> object:
            def get(options: object, name: str) -> object:
                __tracebackhide__ = True
                frame = sys._getframe(1)
                module = str(frame.f_globals.get("__name__"))
                is_parsing = module.startswith(_PARSING) or pausing.sets_defaults(frame)
                if not is_parsing and _PATHS in stock(options, "__dict__"):
                    self.readers.setdefault(name, set()).add(module.partition(".")[0])
                return stock(options, name)

            return get

        with replaced(argparse.Namespace, "__getattribute__", noting):
            yield


class Arguments:
    """`words` is pytest's own list, with `addopts` in front."""

    def __init__(
        self,
        config: pytest.Config,
        words: list[str],
        given: list[str],
        reads: OptionReads,
        has_conftests: bool,
    ) -> None:
        self._config, self._words, self._first = config, words, given
        self._has_conftests = has_conftests
        self._readers = reads.readers
        self._front = words[: len(words) - len(given)]
        takers = pausing.takers_of_arguments(config) if has_conftests else set()
        everything = self._readers.get("__dict__", set()) - {"pytest_skim"}
        self._must_be_equal = bool(self._front + given != words or takers - _KNOWN_READERS or everything)
        self._early = dict(vars(config.known_args_namespace))
        self._options = self._parsed(given)
        self._landmarks = self._landmarks_of(self._options)

    def _parsed(self, given: list[str]) -> dict[str, Any]:
        options, unknown = parse_known(self._config, self._front + given)
        return {**vars(options), "": unknown}

    def difference(self, given: list[str]) -> str:
        is_same = given == self._first
        if self._must_be_equal and not is_same:
            return "a plugin has looked at all the arguments, which were others"
        try:
            options = self._options if is_same else self._parsed(given)
        except (Exception, SystemExit):
            return "the arguments cannot be parsed"
        for name, value in options.items():
            # A conftest's option was an unknown word at first, and its value a path.
            matters = name in self._readers or (self._has_conftests and name not in self._early)
            if name == _PATHS:
                matters = not self._readers.get(name, set()) <= _KNOWN_READERS
            if matters and value != self._options.get(name):
                return f"the start-up depends on the option {name or 'list'}, which differs"
        if self._landmarks_of(options) != self._landmarks:
            return "the paths lead to other conftests or settings"
        self._next = options
        return ""

    def replace(self, given: list[str]) -> None:
        """Call when there is no difference."""
        if given != self._first or self._words != self._front + given:
            known = self._config.known_args_namespace
            for name in self._early.keys() & self._next.keys():
                is_same = self._next[name] == self._options[name]
                setattr(known, name, self._early[name] if is_same else self._next[name])
            self._words[:] = self._front + given
        pausing.replace_arguments(self._config, given)

    def _landmarks_of(self, options: dict[str, Any]) -> object:
        """The files by which pytest finds its settings and its first conftests."""
        config = self._config
        paths = [os.path.abspath(str(word).partition("::")[0]) for word in options[_PATHS] or ()]
        paths = list(filter(os.path.exists, paths))
        common = os.path.commonpath(list(map(_folder, paths)) or [os.getcwd()])
        if not options[_PATHS] and config.invocation_params.dir == config.rootpath:
            found = (sorted(glob.glob(pattern, recursive=True)) for pattern in config.getini("testpaths"))
            paths = [os.path.abspath(path) for matches in found for path in matches]
        below = []
        for path in (paths or [common]) if self._has_conftests else ():
            below += [
                *_above(_folder(path)),
                *sorted(glob.glob(os.path.join(glob.escape(path), "test*/conftest.py"))),
            ]
        settings = [path for path in _above(common) if not path.endswith("conftest.py")]
        return settings, config.inipath or (common, paths), list(dict.fromkeys(below))


def _folder(path: str) -> str:
    return path if os.path.isdir(path) else os.path.dirname(path)


def _above(folder: str) -> list[str]:
    parent, name = os.path.split(folder)
    here = filter(os.path.isfile, (os.path.join(folder, landmark) for landmark in _LANDMARKS))
    return [*(_above(parent) if name else ()), *here]
