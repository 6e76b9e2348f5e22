"""What the hooks of a conftest or plugin may do to a collection."""

from __future__ import annotations

import ast
import functools
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skim.listing.static.fixtures import Holder
from pytest_skim.listing.static.model import ANY, Context, Effects
from pytest_skim.scan.reading.expressions import truth
from pytest_skim.scan.reading.machine import Machine
from pytest_skim.scan.reading.modules import Module
from pytest_skim.scan.reading.values import (
    UNBOUND,
    Builtin,
    Function,
    Mark,
    Stub,
    Unknown,
    Watched,
    gap_in,
    options_of,
)
from pytest_skim.scan.traits import without_prose

_FIELDS_BY_HOOK = {
    "pytest_collection": ("on_all", "adds_files"),
    "pytest_make_parametrize_id": ("on_all",),
    "pytest_cmdline_main": ("on_all",),
    "pytest_load_initial_conftests": ("on_all",),
    "pytest_asyncio_loop_factories": ("on_folder",),
    "pytest_collect_file": ("adds_files",),
    "pytest_collect_directory": ("on_folder", "adds_files"),
    "pytest_pycollect_makemodule": ("on_folder", "adds_names"),
    "pytest_pycollect_makeitem": ("on_folder", "adds_names"),
    "pytest_make_collect_report": ("on_folder", "adds_names"),
    "pytest_collectstart": ("on_folder", "adds_names"),
}
_ON_ITEMS = ("pytest_itemcollected", "pytest_collection_modifyitems", "pytest_collection_finish")
_RENAMES = re.compile(r"\._nodeid\b|\._id\s*=|(?<!self)\.name\s*\+?=[^=]")
_ADDS_KEYWORDS = re.compile(r"extra_keyword_matches|own_markers|\.function\.\w+\s*=[^=]")
_RECONFIGURES = re.compile(
    r"option\.(?:markexpr|keyword|deselect|ignore|ignore_glob|doctestmodules|file_or_dir)\b\s*(?:\+?=[^=]|\.(?:app|ext)end)"
    r"|addinivalue_line\(\s*[\"'](?:python_|usefixtures|norecursedirs)|config\.args\s*(?:\[:\]\s*)?(?:\+?=[^=]|\.\w+\()"
    r"|\.import_plugin\("
)
_COLLECTION_METHOD = re.compile(
    r"^\s+def pytest_(?:collect(?!ion_finish|report)|pycollect|generate|ignore|make_[cp]|itemc)"
    r"|^\s+@[\w.]*fixture\([^)]*params",
    re.M,
)
_TAKING_NO_VALUE = ("store_true", "store_false", "store_const", "append_const", "count")


class Hooks:
    """Follows one module's hooks, with options at their defaults unless they are given."""

    def __init__(self, machine: Machine, context: Context, module: Module, names: Mapping[str, Any]) -> None:
        self._machine = machine
        self._context = context
        self._module = module
        self._names = names
        self._options: dict[str, Any] = dict(context.options)
        self._takes_value: dict[str, bool] = {}
        read = Builtin(self._option)
        self._config = Stub(getoption=read, getvalue=read, option=Stub())
        self._config.attributes["option"].attributes = self._options

    def effects(self) -> Effects:
        label, names = self._module.label if not self._module.installed else self._module.name, self._names
        found: dict[str, Any] = {}
        for hook, fields in _FIELDS_BY_HOOK.items():
            found |= dict.fromkeys(
                fields if hook in names else (), f"{hook} in {label} may change what is collected"
            )
        group = Stub(**dict.fromkeys(("addoption", "_addoption"), Builtin(self._add_option)))
        self._call(
            "pytest_addoption", parser=Stub(getgroup=Builtin(lambda *_, **__: group), **group.attributes)
        )
        self._call("pytest_configure")
        self._call("pytest_sessionstart")
        answer = self._call("pytest_ignore_collect")
        if any(option is not None for option in options_of(answer)):
            why = f"pytest_ignore_collect in {label} decides which files are collected"
            if truth(answer) is not False:
                found["on_folder"] = why
            if truth(answer) is not True:  # False overrules the settings that leave files out
                found["adds_files"] = why
        found |= self._on_items(label)
        if why := self._from_text(label) or self._module.hidden or self._module.doubt:
            found["on_all"] = found["adds_files"] = why
        if self._module.skip:
            found["on_folder"] = self._module.skip
        return Effects(self._ignored(), takes_value=self._takes_value, **found)

    def _on_items(self, label: str) -> dict[str, Any]:
        found: dict[str, Any] = {"marks": []}
        for hook in (hook for hook in _ON_ITEMS if hook in self._names):
            items, function = Watched("the tests are only known to a run"), self._names[hook]
            self._machine.added_marks = []
            self._call(hook, items=items, session=Stub(items=items, config=self._config))
            code = without_prose(self._module.source.text)
            is_followed = isinstance(function, Function) and not function.is_replaced
            if items.changed or not is_followed or _RENAMES.search(code):
                found["on_all"] = why = f"{hook} in {label} may remove or rename tests"
                if not is_followed or "pytest_impl" in function.attributes or hook.endswith("finish"):
                    found["puts_back"] = why
            marks = [option for mark in self._machine.added_marks for option in options_of(mark)]
            added = [m.name if isinstance(m, Mark) else m if isinstance(m, str) else ANY for m in marks]
            if _ADDS_KEYWORDS.search(code) or items.changed:
                added.append(ANY)
            found["marks"] += added
        return found

    def _from_text(self, label: str) -> str:
        code = without_prose(self._module.source.text)
        if _RECONFIGURES.search(code):
            return f"{label} changes the configuration"
        is_harmless = re.search(r"^\s+def pytest_", code, re.MULTILINE) and not _COLLECTION_METHOD.search(
            code
        )
        if ".register(" in code and "pluginmanager" in code and not is_harmless:
            return f"{label} registers a plugin"
        return "" if "specname" not in code else f"{label} renames a hook"

    def _call(self, name: str, **known: Any) -> Any:
        hook = self._names.get(name)
        if not isinstance(hook, Function):
            return hook
        known["config"] = self._config
        parameters = [parameter.arg for parameter in hook.original.node.args.args]
        keywords = {one: known.get(one, Unknown(f"{one} is only known to a run")) for one in parameters}
        return self._machine.apart(
            self._module, lambda: self._machine.call(hook, [], keywords, name), is_hook=True
        )

    def _add_option(self, *flags: Any, **details: Any) -> None:
        names = [flag for flag in flags if isinstance(flag, str)]
        action, dest = details.get("action", "store"), details.get("dest")
        if not names or not isinstance(action, str):
            return
        self._takes_value |= dict.fromkeys(names, action not in _TAKING_NO_VALUE)
        dest = dest if isinstance(dest, str) else max(names, key=len).lstrip("-").replace("-", "_")
        value = details.get("default", {"store_true": False, "store_false": True}.get(action))
        is_given = any(given.startswith(name) for name in names for given in self._context.given)
        if is_given or (isinstance(value, str) and "type" in details):
            value = True if action == "store_true" else Unknown(f"{names[0]} is given")
        elif dest in self._options:  # another flag shares it
            value = self._options[dest]
        self._options |= dict.fromkeys([dest, *names], value)

    def _option(self, name: Any, default: Any = None, skip: Any = False) -> Any:
        dest = name.lstrip("-").replace("-", "_") if isinstance(name, str) else ""
        return self._options.get(name if dest else "", self._options.get(dest, Unknown("an option is read")))

    def _ignored(self) -> dict[str, Sequence[Sequence[str]]]:
        folder, found = os.path.dirname(self._module.location.file), {}
        for name in {"collect_ignore", "collect_ignore_glob"} & self._names.keys():
            value = self._names[name]
            possible = [
                path for option in options_of(value) if option is not UNBOUND for path in _paths(option)
            ]
            is_sure = type(value) in (list, tuple) and gap_in(value) is None
            paths = [p if p is ANY else os.path.abspath(os.path.join(folder, p)) for p in possible]
            sure = [path for path in paths if is_sure and path is not ANY]
            found[name] = (sure, [path for path in paths if path not in sure])
        return dict(found)


def _paths(value: Any) -> list[str]:
    gap = gap_in(value)
    listed = value if gap is None else gap.candidates
    if not isinstance(listed, list | tuple):
        return [ANY]
    return [os.path.join(".", path) if isinstance(path, str) else ANY for path in listed]


def generates(holders: Sequence[Holder], fixtures: Sequence[str]) -> str:
    """Why a `pytest_generate_tests` may parametrize a test with these fixtures."""
    for hook in (
        holder.names["pytest_generate_tests"] for holder in holders if "pytest_generate_tests" in holder.names
    ):
        if not isinstance(hook, Function) or hook.is_replaced:
            return "pytest_generate_tests may parametrize it"
        triggers = _triggers(hook)
        if triggers is None or not triggers.isdisjoint(fixtures):
            return f"pytest_generate_tests in {hook.module.label} may parametrize it"
    return ""


@functools.lru_cache(maxsize=64)
def _triggers(hook: Function) -> set[str] | None:
    """The names in `if NAME in metafunc.fixturenames`, if it touches `metafunc` nowhere else."""
    node = None if isinstance(hook.node, ast.Lambda) else hook.module.source.with_body(hook.node)
    if node is None or hook.wrapped is not None:
        return None
    names, pending = set(), list[ast.AST](node.body)
    for part in pending:
        if isinstance(part, ast.Name) and part.id == "metafunc":
            return None
        if isinstance(part, ast.If) and (
            match := re.match(
                r"'(\w+)' in metafunc\.fixturenames(?:$| and (?!.* or ))", ast.unparse(part.test)
            )
        ):
            names.add(match[1])
            pending += part.orelse
        else:
            pending += ast.iter_child_nodes(part)
    return names
