"""The state of an evaluation, and every change to an object that already exists."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pytest_skim.scan.reading import calls, libraries, statements
from pytest_skim.scan.reading.frames import Frame
from pytest_skim.scan.reading.imports import Finder, Importer
from pytest_skim.scan.reading.modules import Module, empty
from pytest_skim.scan.reading.values import (
    MUTABLE,
    UNBOUND,
    Definition,
    External,
    Keywords,
    Lazy,
    Stream,
    Undecided,
    Unknown,
    Watched,
    elements,
    options_of,
)

_STEPS_PER_STATEMENT = 300_000
_TOO_LONG = "working it out takes too long"


class TooLong(Exception):
    pass


class Branch:
    """A stretch of code that may or may not run."""

    def __init__(self, why: str) -> None:
        self.why = why


class Machine:
    def __init__(self, finder: Finder, pytest_exports: Mapping[str, object]) -> None:
        self.finder = finder
        self.pytest_exports = pytest_exports  # those of the installed version
        self.importer: Importer = Importer(self, finder)
        self.branch: Branch | None = None
        self.depth = 0  # of calls
        self.is_in_hook = False
        self.added_marks: list[Any] = []  # what `add_marker` was given
        self.meddlers: set[Module] = set()  # modules that change another's objects
        self.running: Module  # the one being imported
        self._steps = _STEPS_PER_STATEMENT
        self._homes: dict[int, tuple[Any, Module]] = {}

    def load(self, module: Module) -> None:
        if module.has_started:
            return
        module.has_started = True
        if (tree := module.source.tree) is None:
            module.hidden = f"{module.label} cannot be parsed"
            return
        module.names["__name__"] = module.name
        frame = Frame(self, module, module.names)
        for node in tree.body:
            if isinstance(self.apart(module, lambda: statements.run([node], frame)), Unknown):  # noqa: B023
                self.apart(module, lambda: statements.forget(node, frame, _TOO_LONG))  # noqa: B023

    def apart(self, module: Module, work: Callable[[], Any], is_hook: bool = False) -> Any:
        """Do some work from a clean state, so that its result does not depend on who asked first."""
        saved = getattr(self, "running", module), self.branch, self.depth, self._steps, self.is_in_hook
        self.running, self.branch, self.depth = module, None, 0
        self._steps, self.is_in_hook = _STEPS_PER_STATEMENT, is_hook
        try:
            return work()
        except (TooLong, RecursionError):
            return Unknown(_TOO_LONG)
        finally:
            self.running, self.branch, self.depth, self._steps, self.is_in_hook = saved

    def spend(self) -> None:
        self._steps -= 1
        if self._steps < 0:
            raise TooLong

    def force(self, value: Any, imports_only: bool = False) -> Any:
        chain: list[Lazy] = []
        while type(value) is Lazy and (value.is_import or not imports_only):
            if value in chain:
                return Unknown("its imports form a cycle")
            chain.append(value)
            if value.value is UNBOUND:
                value.value = Unknown("it is defined in terms of itself")
                try:
                    value.value = value.compute()
                except (TooLong, RecursionError):
                    value.value = UNBOUND
                    raise
            value = value.value
        return value

    def enter_branch(self, why: str) -> None:
        self.branch = Branch(why)

    @contextlib.contextmanager
    def perhaps(self, why: str) -> Iterator[None]:
        outer, self.branch = self.branch, Branch(why)
        try:
            yield
        finally:
            self.branch = outer

    def call(
        self,
        callee: Any,
        arguments: Sequence[Any],
        keywords: Keywords,
        name: str = "",
        for_effect: bool = False,
    ) -> Any:
        return calls.call(self, calls.Call(callee, arguments, keywords, name or "a function", for_effect))

    def decorate(self, decorator: Any, target: Any, name: str) -> Any:
        return calls.decorate(self, decorator, target, name or "a decorator")

    def external(self, name: str, parent: External) -> Any:
        return libraries.value_of(self, name, parent)

    def note_skip(self, why: str, module: Module | None = None) -> None:
        module = self.running if module is None else module
        if not self.is_in_hook:
            module.skip = module.skip or why

    def exported(self, name: str, value: Any, module: Module) -> Any:
        """A module's or class's attribute, as other modules see it."""
        if not any(type(option) in MUTABLE for option in options_of(value)):
            return value
        is_re_exported = name == "__all__" and not self.running.is_eager
        if module is not self.running and not is_re_exported and not module.supports_tests:
            # Any module of the code under test may add to it, and most are never read.
            return Unknown(f"{name} of {module.name} is a container that imports may fill")
        self._homes.setdefault(id(value), (value, module))
        return value

    def note_change(self, home: Module) -> bool:
        """Whether the change is the module's own. When others' take effect depends on the import order."""
        if home is not self.running and not self.is_in_hook:
            self.meddlers.add(self.running)
        return home is self.running

    def may_change(self, definition: Definition) -> bool:
        """Whether a change to it is sure to happen."""
        if definition.made_by is not self.running:
            if definition.made_by.is_eager:
                self.note_change(definition.made_by)
            return False
        return definition.branch is self.branch

    def mutate(
        self,
        container: Any,
        method: str,
        arguments: Sequence[Any],
        keywords: Keywords | None = None,
        is_known: bool = True,
    ) -> Any:
        why = self.branch.why if self.branch else f"{self.running.label} changes a container at import"
        added = None
        if isinstance(container, Watched) and method in ("sort", "reverse"):
            return None
        if type(container) in MUTABLE and is_known:
            try:
                if method == "extend" and len(arguments) == 1:
                    arguments = [elements(arguments[0])]
                if method in ("append", "extend") and len(arguments) == 1:
                    added = list(arguments[0] if method == "extend" else arguments)
                if self._is_own(container) and self.branch is None:
                    return calls.natively(self, getattr(container, method, None), arguments, keywords or {})
            except Undecided as undecided:
                why = str(undecided)
        self.spoil(container, why, added)
        return Unknown(why)

    def spoil(self, value: Any, why: str, added: list[Any] | None = None) -> None:
        """Code that is not followed may have changed it."""
        for option in options_of(value):
            if type(option) in MUTABLE:
                self._is_own(option)
                empty(option, why, added)
            elif isinstance(option, Watched):
                option.changed = True
            elif isinstance(option, Stream):
                with contextlib.suppress(Undecided):
                    option.take()

    def _is_own(self, container: Any) -> bool:
        return id(container) not in self._homes or self.note_change(self._homes[id(container)][1])
