"""The conditions that every record of a run shares: interpreter, packages, settings and options."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat.config import ini_settings, option_defaults
from pytest_skim.compat.tool_table import tool_settings
from pytest_skim.records.installed import interpreter_identity
from pytest_skim.records.places import Places

_LAST = "last context"
# These choose among tests and files, or concern running and reporting. Any other option may
# change what a file gives. Should project code read one of these, it becomes an input after all.
_NEUTRAL_OPTIONS = """
    keyword markexpr deselect file_or_dir pyargs ignore ignore_glob keepduplicates collect_in_virtualenv
    collectonly continue_on_collection_errors maxfail lf failedfirst newfirst last_failed_no_failures
    stepwise* cacheclear cacheshow basetemp rootdir confcutdir inifilename override_ini plugins
    disable_plugin_autoload verbose quiet no_header no_summary fold_skipped force_short_summary
    reportchars disable_warnings showlocals tbstyle xfail_tb showcapture fulltrace color code_highlight
    capture durations durations_min xmlpath junitprefix pastebin debug traceconfig trace usepdb usepdb_cls
    setuponly setupplan setupshow log_* logger_disable max_warnings doctestreport skim*
"""
# xdist, pytest-cov, pytest-split, pytest-randomly, pytest-django and common reporters
_NEUTRAL_PLUGIN_OPTIONS = """
    numprocesses maxprocesses maxworkerrestart maxschedchunk dist distload loadgroup loadscopereorder
    tx px ramp rsync* testrunuid looponfail cov cov_* no_cov no_cov_* splits group splitting_algorithm
    store_durations clean_durations durations_path randomly_seed reuse_db create_db timeout* reruns*
    htmlpath self_contained_html json_report* report_log allure_report_dir hypothesis_show_statistics
"""
_NEUTRAL_SETTINGS = """
    addopts testpaths norecursedirs cache_dir console_output_style verbosity_* log_* junit_* timeout*
    skim skim_always skim_cache_* skim_with_coverage skim_floor skim_audit_accept skim_durations
    skim_unsplit skim_changed_* skim_ignore_inputs
"""


def _one_of(words: str) -> Callable[[str], bool]:
    """Compiling a pattern of this size would take longer than all its uses."""
    names = set(words.split())
    prefixes = tuple(name[:-1] for name in names if name.endswith("*"))
    return lambda name: name in names or name.startswith(prefixes)


_is_neutral_option = _one_of(_NEUTRAL_OPTIONS + _NEUTRAL_PLUGIN_OPTIONS)
_is_neutral_setting = _one_of(_NEUTRAL_SETTINGS)


class Context:
    """Each part is known by what a message would call it."""

    def __init__(self, places: Places, environment: Mapping[str, str], ignored: Sequence[str]) -> None:
        self._places = places
        self._parts = {"the interpreter": digest_text(interpreter_identity(environment), pytest.__version__)}
        self._parts.update({f"the package {name}": one for name, one in places.installed.identities.items()})
        self._parts["the setting skim_ignore_inputs"] = digest_text(*ignored)  # modules' records lack them
        self.of_modules = digest_text(*sorted(self._parts.items()))
        self.of_files = ""

    def add_options(self, config: pytest.Config, store: Store) -> None:
        """Call before `pytest_configure`, where plugins put values of their own into the options."""
        given, parts = vars(config.option), dict[str, object]()
        for name, default in option_defaults(config).items():
            if name in given and not _is_neutral_option(name) and not _is_default(given[name], default):
                parts[f"the option {name}"] = given[name]
        for name, value in (tool_settings(config) | ini_settings(config)).items():
            if not _is_neutral_setting(name):
                parts[f"the setting {name}"] = value
        if given.get("loadgroup"):  # xdist then changes the ids
            parts["the option dist"] = "loadgroup"
        for name, value in parts.items():
            self._parts[name] = digest_text(repr(value).replace(self._places.root, ""))
        self.of_files = digest_text(*sorted(self._parts.items()))
        self._store = store

    def add(self, name: str) -> None:
        self._parts[name] = "+"
        self.of_files = digest_text(*sorted(self._parts.items()))

    def what_changed(self) -> str:
        """Since the last run that made records."""
        last = self._store.get_json(_LAST) or self._parts
        changed = sorted(
            name for name in last.keys() | self._parts.keys() if last.get(name) != self._parts.get(name)
        )
        return changed[0] + (f" and {len(changed) - 1} more" if changed[1:] else "") if changed else ""

    def save(self) -> None:
        self._store.put_json(_LAST, self._parts)


def _is_default(value: object, default: object) -> bool:
    return value is default or repr(value) == repr(default) or (default is None and value is False)


@contextlib.contextmanager
def neutral_option_reads(options: object, report: Callable[[FrameType, str], None]) -> Iterator[None]:
    """Report each use of an option that the context leaves out."""

    def watched(name: str) -> property:
        def get(self: object) -> Any:
            report(sys._getframe(1), name)
            try:
                return vars(self)[name]
            except KeyError:
                raise AttributeError(name) from None

        def set_(self: object, value: object) -> None:
            report(sys._getframe(1), name)
            vars(self)[name] = value

        return property(get, set_, lambda self: vars(self).pop(name))

    stock = type(options)
    properties: dict[str, object] = {
        name: watched(name) for name in vars(options) if _is_neutral_option(name)
    }
    properties["__reduce_ex__"] = lambda self, protocol: (
        stock,
        (),
        vars(self),
    )  # a copy is of the stock class
    options.__class__ = type(stock.__name__, (stock,), properties)
    try:
        yield
    finally:
        options.__class__ = stock
