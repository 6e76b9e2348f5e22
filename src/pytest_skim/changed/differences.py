"""What differs between the project that a run saw and today's, and which uses that reaches."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Mapping

from pytest_skim.changed.model import Mentions, Project
from pytest_skim.changed.tracing.mentions import WHOLE_NAMESPACE
from pytest_skim.observe.values import module_digest
from pytest_skim.records.changes import EFFECTS, FIXTURE, IMPORTS, ORDER, differences
from pytest_skim.records.edits import TOP_LEVEL, Edit
from pytest_skim.records.model import COUNTED, SUBCLASSED, Holder, Import, Record
from pytest_skim.records.validity import Validity

ANY_NAME = "*"


class Differences:
    """Each reason completes "it uses ...".

    A library can look at any member of an object, unseen. So a class counts as a whole, with all that
    leads to it, and what a library holds may matter to every test.
    """

    def __init__(self, validity: Validity, project: Project, is_ignored: Callable[[str], bool]) -> None:
        self.everything = ""
        self.edits: dict[str, Edit] = {}
        self.names: dict[str, dict[str, str]] = collections.defaultdict(dict)  # of each module
        self.anywhere: dict[str, str] = {}  # names whose module is not known
        self._indirect: dict[str, str] = {}  # names whose own values are the same
        self._validity, self._project = validity, project
        self._reached: set[str] = set()
        self._in_doubt: dict[str, str] = {}
        self._mentioned: dict[str, frozenset[str]] = {}
        self._imported: dict[str, frozenset[str]] = {}
        for path, (source, values) in project.modules.items():
            if not is_ignored(path):
                self._compare(path, source, values)

    def _compare(self, path: str, source: str, values: str) -> None:
        validity = self._validity
        if edit := validity.edits.since(path, source):
            self.edits[path] = edit
        if not values:
            if edit and edit.touches([TOP_LEVEL]):
                self.names[path][ANY_NAME] = why = f"{path}, whose top level changed"
                if path in self._project.unrecorded or path in self._project.asked_for:
                    self.everything = self.everything or why
        elif doubt := self._doubt(path):
            self._in_doubt[path] = self.names[path][ANY_NAME] = f"{path}, which {doubt}"
        elif (now := validity.values_now(path)) != values:
            for namespace, name, _ in differences(validity.values(values), validity.values(now)):
                self._changed(path, namespace, name)

    def _doubt(self, path: str) -> str:
        """Why its values are unknown: this run has not imported it, and its record does not hold."""
        validity = self._validity
        if path in validity.loaded or not (problem := validity.check_modules([path])):
            return ""
        if problem.permanent and (record := validity.module(path)):
            problem = validity.check_alone(path, record._replace(unwatchable=""))
        return problem.why if problem and not problem.permanent else ""

    def _changed(self, path: str, namespace: str, name: str) -> None:
        validity = self._validity
        if namespace == EFFECTS:
            self._holder(Holder.parse(name), f"what the import of {path} leaves behind, which changed")
        elif namespace == IMPORTS and name != ORDER:
            self._imports(path, name)
        elif name.startswith(FIXTURE):  # tests that name it as an argument are found by their file's record
            self.anywhere[name.removeprefix(FIXTURE)] = (
                f"the fixture {name.removeprefix(FIXTURE)}, which changed"
            )
        else:
            dotted = [validity.module_name(path), namespace.partition("::")[2], name.strip()]
            why = f"{'.'.join(filter(None, dotted[: 2 if name.startswith(' ') else 3]))}, which changed"
            self._class(namespace, why) if "::" in namespace else self._name(path, name or ANY_NAME, why)

    def _imports(self, path: str, other: str) -> None:
        """The module has begun or ceased to import the other."""
        validity, why = self._validity, f"{other}, which {path} has begun or ceased to import"
        is_loaded = other in validity.loaded
        for one, record in validity.closure([other], self._project.modules if is_loaded else validity.loaded):
            self._effects(record.effects, why)
            self.names[one].setdefault(ANY_NAME, why)

    def _effects(self, keys: Mapping[str, str] | set[str], why: str) -> None:
        for key in keys:
            self._holder(Holder.parse(key), why)

    def _holder(self, holder: Holder, why: str) -> None:
        if holder.kind == SUBCLASSED:
            self.anywhere.setdefault("__subclasses__", why)
        elif holder.kind == COUNTED or holder.key in self._reached:
            return
        elif not holder.owner or holder.name == ANY_NAME:
            self.everything = self.everything or why
        else:
            self._reached.add(holder.key)
            self.anywhere.setdefault(holder.name, why)
            self._name(holder.owner, holder.name, why, is_indirect=True)
            for namespace, members in self._namespaces(holder.owner).items():
                if "::" in namespace and holder.name in members:
                    self._class(namespace, why)

    def _namespaces(self, path: str) -> dict[str, dict[str, str]]:
        return self._validity.values(self._project.modules.get(path, ["", ""])[1]).namespaces

    def _name(self, path: str, name: str, why: str, is_indirect: bool = False) -> None:
        project = self._project
        self.names[path].setdefault(name, why)
        if is_indirect:
            self._indirect.setdefault(name, why)
        is_asked_for = path in project.asked_for and (
            is_indirect or name == ANY_NAME or name in self._library_names
        )
        if is_asked_for or f"{path}::{name}" in project.by_string:
            self.everything = self.everything or why
        self._follow(path, why)

    def _class(self, namespace: str, why: str) -> None:
        if namespace not in self._reached:
            path, _, qualified = namespace.partition("::")
            self._follow(namespace, why)
            self._name(path, qualified.partition(".")[0], why, is_indirect=True)

    def _follow(self, namespace: str, why: str) -> None:
        """To the values that lead to the namespace. Code that has a module itself is seen to use it."""
        if namespace in self._reached:
            return
        self._reached.add(namespace)
        itself = "" if "::" in namespace else module_digest(self._validity.module_name(namespace))
        for path, entry in self._aliases.get(namespace, ()):
            home, _, name = entry.rpartition("::")
            if home == EFFECTS:
                holders = map(Holder.parse, self._namespaces(path).get(EFFECTS, ()))
                for holder in (one for one in holders if one.name == name):
                    self._holder(holder, why)
            elif "::" in home:
                self._class(home, why)
            elif self._namespaces(path)[home].get(name) != itself:
                self._name(home, name, why, is_indirect=True)

    @functools.cached_property
    def _aliases(self) -> dict[str, list[tuple[str, str]]]:
        found = collections.defaultdict[str, list[tuple[str, str]]](list)
        for path, (_, values) in self._project.modules.items():
            for namespace, entries in self._validity.values(values).aliases.items():
                found[namespace] += ((path, entry) for entry in entries)
        return found

    @functools.cached_property
    def _library_names(self) -> frozenset[str]:
        key = self._project.library_names
        return frozenset(self._validity.parts.get(key) if key else ())

    def add_mapped(self, mapped: Mapping[str, str]) -> None:
        for path, source in mapped.items():
            self._whole(path, f"{path}, which is mapped from {source}, which changed")

    def _whole(self, path: str, why: str) -> None:
        self._name(path, ANY_NAME, why)
        for namespace, members in self._namespaces(path).items():
            if "::" in namespace:
                self._class(namespace, why)
            elif namespace == path:
                for name in members:
                    self._name(path, name, why)

    def settle(self, effects_now: Mapping[str, Mapping[str, str]]) -> None:
        """Call when the walk has ended, with the effects of each test file that it has records of.

        What is still in doubt counts as changed, and test files as modules that others may use.
        """
        for path, why in self._in_doubt.items():
            self._whole(path, why)
            self._effects(self._namespaces(path).get(EFFECTS, {}), why)
        for key, fields in self._project.files.items() if self.edits or self.names else ():
            path, imported = key.partition("::")[0], Import(*fields[0])
            problem = self._validity.check_alone(path, imported._replace(unwatchable=""))
            indirect = self.used_at_import(imported)
            if (problem and not problem.permanent) or indirect:
                why = indirect or f"{path}, which {problem and problem.why}"
                if not self._project.modules[path][1]:
                    self._name(path, ANY_NAME, why)
                then, now = imported.effects, effects_now.get(key, {})
                self._effects(
                    {one for one in {*then, *now} if indirect or then.get(one) != now.get(one)}, why
                )

    def add_new_file(self, path: str, effects: Mapping[str, str]) -> None:
        self._effects(effects, f"what the import of {path} leaves behind, which changed")

    def used_at_import(self, record: Import) -> str:
        """A record tells which names an import used. What it had in hand, its tests may use."""
        for one in (record, *map(self._validity.inherited, record.inherits)) if self._indirect else ():
            if one.trace and one.trace not in self._mentioned:
                self._mentioned[one.trace] = self._validity.usage(one).names
            if used := self._indirect.keys() & self._mentioned.get(one.trace, ()):
                return self._indirect[min(used)]
        return ""

    @property
    def has_names(self) -> bool:
        return bool(self.names or self.anywhere)

    def of_function(self, path: str, qualified: str, mentions: Mentions | None) -> str:
        """A test file's functions also have the modules in hand that its top level has, as parameters."""
        own = self.names.get(path, {})
        if why := own.get(ANY_NAME) or own.get(qualified.partition(".")[0]):
            return why
        if mentions is None:
            return ""
        for other in self.names.keys() & mentions.listed:
            return self.of_module(other)
        reflects = not WHOLE_NAMESPACE.isdisjoint(mentions.names)
        for other in self.names.keys() & self._of_test_file(path) if reflects else ():
            return self.of_module(other)
        for other in self.names.keys() & {path, *mentions.modules}:
            if why := self.names[other].get(ANY_NAME, ""):
                return why
        in_hand = self.names.keys() & {path, *mentions.modules, *self._of_test_file(path)}
        for names in (self.anywhere, *map(self.names.__getitem__, in_hand)):
            if used := names.keys() & mentions.names:
                return names[min(used)]
        return ""

    def _of_test_file(self, path: str) -> frozenset[str]:
        if path not in self._imported:
            fields = self._project.files.get(path)
            self._imported[path] = frozenset(Record.decode(fields).imported.imports if fields else ())
        return self._imported[path]

    def of_module(self, path: str) -> str:
        return next(iter(self.names.get(path, {}).values()), "")

    def of_name(self, name: str) -> str:
        return next(self._with_name(name), "")

    def _with_name(self, name: str) -> Iterator[str]:
        for path, names in (("", self.anywhere), *self.names.items()):
            is_whole = ANY_NAME in names and name in self._namespaces(path).get(path, ())
            if name in names or is_whole:
                yield names[name if name in names else ANY_NAME]
