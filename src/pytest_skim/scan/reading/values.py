"""Stand-ins for the objects that an import would make. Plain data stands for itself."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

if TYPE_CHECKING:
    from pytest_skim.scan.reading.frames import Frame
    from pytest_skim.scan.reading.modules import Module

Keywords = dict[str, Any]
UNBOUND: Any = object()
MUTABLE = (list, dict, set)


class Undecided(Exception):
    """The source does not settle a value. The message says why."""


class Symbol:
    """Refuses every question, so Python's own operations are safe on containers of symbols."""

    why = "a value is computed at import"

    def refuse(self, *_: object) -> NoReturn:
        raise Undecided(self.why)

    __bool__ = __len__ = __iter__ = __getitem__ = __contains__ = __index__ = refuse
    __str__ = __repr__ = __format__ = __hash__ = refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = refuse

    @property
    def __name__(self) -> str:
        """What pytest makes an id of."""
        self.refuse()


class Unknown(Symbol):
    def __init__(self, why: str) -> None:
        self.why = why


class Either(Unknown):
    """One of several values. UNBOUND among them means that the name may not exist."""

    def __init__(self, options: Sequence[Any], why: str) -> None:
        self.options = options
        self.why = why


class Watched(Unknown):
    """A list that is handed to a hook, to see whether the hook may change it."""

    changed = False


class Gap(Symbol):
    """The only element of a container whose contents are not known."""

    def __init__(self, why: str, candidates: list[Any] | None = None) -> None:
        self.why = why
        self.candidates = candidates  # all that it may hold

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)


class External(Unknown):
    """Something that is known only by its dotted name."""

    def __init__(self, name: str, why: str = "") -> None:
        self.name = name
        self.why = why or f"the value of {name} is not in the source"


class Nameless(Symbol):
    """An object that has no `__name__`, and is no string or number: its id is its position."""

    @property
    def __name__(self) -> str:
        raise AttributeError("__name__")


class Named(Symbol):
    """An object of which only the id is known."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def __name__(self) -> str:
        return self._name


class Stream(Nameless):
    """An iterator. What a second reader gets depends on the first."""

    why = "an iterator is used more than once"

    def __init__(self, elements: list[Any], home: Module) -> None:
        self._elements: list[Any] | None = elements
        self.home = home

    def take(self) -> list[Any]:
        elements, self._elements = self._elements, None
        return self.refuse() if elements is None else elements


class Builtin(Symbol):
    """A callable that skim models."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call


class Stub(Symbol):
    """An object with some known attributes."""

    def __init__(self, **attributes: Any) -> None:
        self.attributes = attributes


class Lazy:
    """A name's value that nobody has needed yet. It never leaves a namespace."""

    def __init__(
        self, compute: Callable[[], Any], is_import: bool = False, may_serve_tests: bool = True
    ) -> None:
        self.compute = compute
        self.is_import = is_import
        self.may_serve_tests = may_serve_tests  # it may be a fixture, or a test under any name
        self.value = UNBOUND


class Mark(Symbol):
    def __init__(self, name: str, arguments: Sequence[Any] = (), keywords: Keywords | None = None) -> None:
        self.name = name
        self.arguments = arguments
        self.keywords = keywords or {}


class Param(Symbol):
    def __init__(self, *values: Any, marks: Any = (), id: Any = None) -> None:
        self.values = values
        self.marks = marks
        self.id = id


class Definition(Symbol):
    """A function or class."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__  # type: ignore[assignment]
    __ne__ = object.__ne__  # type: ignore[assignment]

    def __init__(self, name: str, line: int, frame: Frame) -> None:
        self.name = name
        self.line = line
        self.module = frame.module
        self.made_by = frame.machine.running
        self.branch = frame.machine.branch
        self.attributes: dict[str, Any] = {}
        self.doubt = ""  # why pytest may not see it as it is written
        self.is_replaced = False  # by a decorator that cannot be followed

    def __bool__(self) -> bool:  # type: ignore[override]
        return True

    @property
    def __name__(self) -> str:
        if self.is_replaced:
            raise Undecided(self.doubt)
        return self.name

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin.attributes = dict(self.attributes)
        return twin


class Function(Definition):
    def __init__(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, frame: Frame) -> None:
        first = (getattr(node, "decorator_list", None) or [node])[0]
        super().__init__(getattr(node, "name", "<lambda>"), first.lineno, frame)
        self.node = node
        self.closure = frame.closure
        self.defaults: Keywords = {}
        self.wrapped: Function | None = None
        self.model: Builtin | None = None  # what a call does, if not what the body says
        self.descriptor = ""  # "staticmethod" or "classmethod"
        self.patches = 0  # leading arguments that mock supplies
        self.drawn: tuple[int, Sequence[str]] = (0, ())  # trailing and named ones that Hypothesis does

    def wrap(self, wrapped: Function) -> None:
        """Take on its signature, as setting `__wrapped__` does."""
        self.wrapped = self.attributes["__wrapped__"] = wrapped
        self.patches, self.drawn = wrapped.patches, wrapped.drawn
        self.doubt = self.doubt or wrapped.doubt
        self.is_replaced |= wrapped.is_replaced

    @property
    def original(self) -> Function:
        return self if self.wrapped is None else self.wrapped.original


class Class(Definition):
    def __init__(self, name: str, line: int, frame: Frame) -> None:
        super().__init__(name, line, frame)
        self.ancestors: list[Any] = []  # in the order of lookup: classes, real types and unknowns
        self.metaclass: Any = None

    @property
    def lineage(self) -> list[Class]:
        return [self, *(ancestor for ancestor in self.ancestors if isinstance(ancestor, Class))]

    def lookup(self, name: str) -> Any:
        return next((cls.attributes[name] for cls in self.lineage if name in cls.attributes), UNBOUND)


class Instance(Symbol):
    def __init__(self, cls: Class, is_nameless: bool) -> None:
        self.cls = cls
        self.why = f"an instance of {cls.name} is made at import"
        self.is_nameless = is_nameless

    @property
    def __name__(self) -> str:
        raise AttributeError("__name__") if self.is_nameless else Undecided(self.why)


class Fixture(Symbol):
    def __init__(self, function: Any, options: Keywords) -> None:
        self.function = function
        self.options = options


def gap_in(value: Any) -> Gap | None:
    if type(value) in MUTABLE and len(value) == 1:
        (element,) = value
        if type(element) is Gap:
            return element
    return None


def settled(value: Any) -> Any:
    """The value, if it is real and its own contents are known."""
    if isinstance(value, Symbol):
        value.refuse()
    if (gap := gap_in(value)) is not None:
        gap.refuse()
    return value


def elements(value: Any) -> list[Any]:
    if isinstance(value, Stream):
        return value.take()
    if isinstance(settled(value), set | frozenset) and len(value) > 1:
        raise Undecided("the order of a set is not fixed")
    try:
        return list(value)
    except TypeError as error:
        raise Undecided(str(error)) from None


def options_of(value: Any) -> Sequence[Any]:
    return value.options if isinstance(value, Either) else (value,)


def either(values: Sequence[Any], why: str) -> Any:
    options: list[Any] = []
    for value in (option for given in values for option in options_of(given)):
        if not any(_is_same(value, option) for option in options):
            options.append(value)
    return options[0] if len(options) == 1 else Either(options, why)


def _is_same(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, Mark):  # only these marks' arguments bear on ids
        return one is other or (one.name == other.name and one.name not in ("parametrize", "usefixtures"))
    return one is other or (type(one) in (str, int, bytes) and one == other)
