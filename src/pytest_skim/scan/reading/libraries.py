"""Models of pytest, and of the libraries that tests are commonly written with. None has to be installed."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pytest_skim.scan.reading import natives
from pytest_skim.scan.reading.values import (
    UNBOUND,
    Builtin,
    Class,
    Definition,
    Either,
    External,
    Fixture,
    Function,
    Keywords,
    Mark,
    Named,
    Nameless,
    Param,
    Undecided,
    Unknown,
    elements,
    gap_in,
    settled,
)

if TYPE_CHECKING:
    from pytest_skim.scan.reading.machine import Machine

Model = Callable[..., Any]
# Their source is never read.
PACKAGES = frozenset(
    {"pytest", "_pytest", "pytest_asyncio", "mock", "hypothesis", "numpy", "typing_extensions"}
)
_CONSTANTS: dict[str, Any] = {
    "typing.TYPE_CHECKING": False,
    "typing_extensions.TYPE_CHECKING": False,
    **{f"numpy.{name}": getattr(math, name) for name in ("nan", "inf", "pi", "e")},
}
_NUMPY_TYPE = re.compile(r"numpy\.(u?int(?:8|16|32|64)|float(?:16|32|64)|complex(?:64|128)|ndarray)")
# Hypothesis gives its tests attributes whose names hold these words.
HYPOTHESIS_WORDS = "is_hypothesis_test _hypothesis_internal_use_settings_seed_applied_reproduce_failure"


def is_modelled(name: str) -> bool:
    return name in _MODELS


def model_of(name: str) -> Model | None:
    return _MODELS.get(name)


def names_from(machine: Machine, module: str) -> Sequence[str]:
    """What `import *` gives, as far as it matters."""
    known = {"pytest": [*machine.pytest_exports], "unittest": ["TestCase", "IsolatedAsyncioTestCase"]}
    return known.get(module, ())


def value_of(machine: Machine, name: str, parent: External) -> Any:
    if parent.name == "pytest.mark":
        return Mark(name.rpartition(".")[2])
    if name == "pytest.HIDDEN_PARAM" and "HIDDEN_PARAM" in machine.pytest_exports:
        return machine.pytest_exports["HIDDEN_PARAM"]
    if match := _NUMPY_TYPE.fullmatch(name):
        return Named(match[1])
    value = _CONSTANTS.get(name, UNBOUND)
    value = natives.by_name(name) if value is UNBOUND else value
    why = parent.why if parent.why.endswith("cannot be found") else ""
    return External(name, why) if value is UNBOUND else value


def call_mark(machine: Machine, mark: Mark, arguments: Sequence[Any], keywords: Keywords) -> Any:
    target = arguments[0] if len(arguments) == 1 and not keywords else None
    if isinstance(target, Either) and any(isinstance(option, Definition) for option in target.options):
        return machine.decorate(mark, target, mark.name)
    if not isinstance(target, Definition) or target.name == "<lambda>":
        return Mark(
            mark.name,
            [*arguments] if not mark.arguments else [*mark.arguments, *arguments],
            mark.keywords | keywords,
        )
    _add_mark(machine, target, mark)
    return target


def _add_mark(machine: Machine, target: Definition, mark: Mark) -> None:
    earlier = machine.force(target.attributes.get("pytestmark", []))
    added: Any = mark
    if not machine.may_change(target) or (isinstance(target, Function) and target.descriptor):
        added = Either([mark, UNBOUND], f"the mark {mark.name} may or may not apply")
    target.attributes["pytestmark"] = [
        *(earlier if type(earlier) is list and gap_in(earlier) is None else [earlier]),
        added,
    ]


def _fixture(machine: Machine, function: Any = None, /, **options: Any) -> Any:
    for name in ("params", "ids"):  # pytest copies these at once
        if (
            options.get(name) is not None
            and not isinstance(options[name], Function | type)
            and not callable(options[name])
        ):
            try:
                options[name] = tuple(elements(options[name]))
            except Undecided as undecided:
                options[name] = Unknown(str(undecided))
    return (
        Builtin(lambda function: Fixture(function, options))
        if function is None
        else Fixture(function, options)
    )


def _import_or_skip(machine: Machine, modname: Any, minversion: Any = None, *_: Any, **__: Any) -> Any:
    if not isinstance(modname, str):
        machine.note_skip("importorskip() may skip the file")
        return Unknown("the module is named at import")
    if minversion is not None or not machine.importer.is_available(modname):
        machine.note_skip(f"the file is skipped unless {modname} can be imported")
    return machine.importer.value_of(modname)


def _skip(machine: Machine, *_: Any, **__: Any) -> None:
    machine.note_skip(f"{machine.running.label} may call pytest.skip() at import")


def _update_wrapper(machine: Machine, wrapper: Any, wrapped: Any) -> Function:
    if not isinstance(wrapper, Function) or not isinstance(wrapped, Function) or wrapped.original is wrapper:
        raise Undecided("functools.wraps() is given something unknown")
    wrapper.name = wrapped.name
    wrapper.attributes |= wrapped.attributes
    wrapper.wrap(wrapped)
    return wrapper


def _keeping(*attributes: str) -> Callable[[Any], Any]:
    """A decorator that keeps the name, the signature and the marks."""

    def decorate(target: Any) -> Definition:
        if not isinstance(target, Definition):
            raise Undecided("a decorator is given something unknown")
        kept = target if isinstance(target, Class) else target.clone()
        kept.attributes |= dict.fromkeys(attributes if isinstance(target, Function) else (), True)
        return kept

    return decorate


def _factory(*attributes: str) -> Model:
    return lambda machine, *arguments, **keywords: Builtin(_keeping(*attributes))


def _plain(*attributes: str) -> Model:
    return lambda machine, target: _keeping(*attributes)(target)


def _unittest_skip(machine: Machine, reason: Any) -> Any:
    decorate = _keeping("__unittest_skip__", "__unittest_skip_why__", "__wrapped__")
    return decorate(reason) if isinstance(reason, Function) else Builtin(decorate)


def _patch(position_of_new: int) -> Model:
    def patch(machine: Machine, *arguments: Any, **keywords: Any) -> Builtin:
        new = arguments[position_of_new] if len(arguments) > position_of_new else keywords.get("new", UNBOUND)
        supplies = new is UNBOUND or (isinstance(new, External) and new.name.endswith("mock.DEFAULT"))

        def decorate(target: Any) -> Any:
            patched = _keeping("patchings", "__wrapped__")(target)
            if isinstance(patched, Function):
                patched.patches += supplies
                return patched
            for name in {
                name for cls in patched.lineage for name in cls.attributes if name.startswith("test")
            }:
                if isinstance(method := machine.force(patched.lookup(name)), Function):
                    if name not in patched.attributes:
                        patched.doubt = "mock.patch changes inherited tests"
                    patched.attributes[name] = decorate(method)
            return patched

        return Builtin(decorate)

    return patch


def _given(machine: Machine, *arguments: Any, **keywords: Any) -> Builtin:
    def decorate(target: Any) -> Function:
        test = _keeping(HYPOTHESIS_WORDS)(target)
        if not isinstance(test, Function) or any(argument is ... for argument in arguments):
            raise Undecided("@given infers its arguments")
        test.drawn = (len(arguments), list(keywords))
        return test

    return Builtin(decorate)


def _environment(machine: Machine, name: Any, default: Any = None) -> Any:
    """Ids must not depend on it, since any import may change it. A hook's switch may."""
    if machine.is_in_hook and isinstance(name, str) and not machine.finder.is_set(name):
        return default
    return Unknown("it depends on an environment variable")


def _with_class(machine: Machine, cls: Any = None, **_: Any) -> Any:
    def decorate(cls: Any) -> Any:
        if not isinstance(cls, Class):
            raise Undecided("dataclass() is given something unknown")
        cls.attributes.setdefault("__init__", Unknown("it is a dataclass"))
        return cls

    return Builtin(decorate) if cls is None else decorate(cls)


def _context_manager(machine: Machine, generator: Any) -> Any:
    """Calling the result gives something that can be used as a decorator."""
    manager = _keeping("__wrapped__")(generator)
    if isinstance(manager, Function):
        manager.model = Builtin(lambda *_, **__: Builtin(_keeping("__wrapped__")))
    return manager


def _nameless(machine: Machine, *_: Any, **__: Any) -> Nameless:
    return Nameless()


def _each(prefixes: str, names: str, model: Model) -> dict[str, Model]:
    return {f"{prefix}.{name}": model for prefix in prefixes.split() for name in names.split()}


_MOCKS = "unittest.mock mock"
_MODELS: dict[str, Model] = {
    "pytest.param": lambda machine, *values, **options: Param(*values, **options),
    **_each("pytest pytest_asyncio", "fixture yield_fixture", _fixture),
    "pytest.importorskip": _import_or_skip,
    **_each("pytest", "skip xfail fail exit", _skip),
    "pytest.hookimpl": lambda machine, target=None, **options: (
        Builtin(_keeping("pytest_impl", *options)) if target is None else target
    ),
    **_each("pytest", "raises warns approx", _nameless),
    "functools.wraps": lambda machine, wrapped: Builtin(lambda f: _update_wrapper(machine, f, wrapped)),
    "functools.update_wrapper": _update_wrapper,
    "functools.partial": _nameless,
    "enum.auto": lambda machine: object(),
    **_each("contextlib", "nullcontext", _nameless),
    "contextlib.contextmanager": _context_manager,
    **_each("pathlib", "Path PurePath PurePosixPath PureWindowsPath", _nameless),
    **_each("collections", "OrderedDict defaultdict deque Counter", _nameless),
    **_each("io", "StringIO BytesIO", _nameless),
    **_each(
        "numpy", "array asarray arange zeros ones empty full eye dtype datetime64 timedelta64", _nameless
    ),
    **_each("typing typing_extensions", "final override no_type_check", _plain()),
    **_each("typing typing_extensions", "cast", lambda machine, kind, value: value),
    "dataclasses.dataclass": _with_class,
    "abc.abstractmethod": _plain("__isabstractmethod__"),
    "unittest.skip": _unittest_skip,
    **_each(
        "unittest", "skipIf skipUnless", _factory("__unittest_skip__", "__unittest_skip_why__", "__wrapped__")
    ),
    "unittest.expectedFailure": _plain("__unittest_expecting_failure__"),
    **_each(_MOCKS, "patch", _patch(1)),
    **_each(_MOCKS, "patch.object", _patch(2)),
    **_each(_MOCKS, "patch.dict", _factory("__wrapped__")),
    "hypothesis.given": _given,
    **_each(
        "hypothesis", "settings example seed", _factory(HYPOTHESIS_WORDS + " hypothesis_explicit_examples")
    ),
    **_each("django.test django.test.utils", "override_settings modify_settings", _factory("__wrapped__")),
    **_each("os", "getenv environ.get", _environment),
    **_each(
        "inspect",
        "isclass",
        lambda machine, value: (
            isinstance(value, Class) or (not isinstance(value, Function) and isinstance(settled(value), type))
        ),
    ),
}
