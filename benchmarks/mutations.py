"""Seeded edits to a whole project. Over half aim at breaking an import or changing ids.

Each takes the project, a number that makes new names unique, and the dice, and gives the new texts.
IndexError: it found no place. Only plain pytest can say what an edit has really done.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import random
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks import rewrites
from benchmarks.rewrites import Function

T = TypeVar("T")
Texts = dict[Path, str]
_LITERALS = ast.List | ast.Tuple | ast.Set | ast.Dict


@dataclass(eq=False)
class Module:
    path: Path
    name: str
    text: str
    tests: set[str]  # the names of its test functions and classes
    is_early: bool  # imported before the collection, so that every run meets its faults
    called: set[tuple[str, int]]  # the functions that the collection ran, with their first lines

    @functools.cached_property
    def tree(self) -> ast.Module:
        return _parse(self.text)

    def top(self, kind: type[T]) -> list[T]:
        return [node for node in self.tree.body if isinstance(node, kind)]

    def functions(self) -> list[Function]:
        """With the methods."""
        methods = [node for owner in self.top(ast.ClassDef) for node in owner.body]
        return [node for node in (*self.tree.body, *methods) if isinstance(node, Function)]

    def imports(self) -> Iterator[tuple[str, str]]:
        """The module and the name of each `from` import at the top level."""
        package = self.name.split(".") + ["__init__"] * (self.path.stem == "__init__")
        for node in self.top(ast.ImportFrom):
            origin = ".".join(filter(None, [*(package[: -node.level] if node.level else []), node.module]))
            yield from ((origin, alias.name) for alias in node.names)

    def appended(self, text: str) -> Texts:
        return {self.path: f"{self.text}\n\n{text}\n"}

    def replaced(self, node: ast.expr, text: str) -> Texts:
        lines = self.text.encode().split(b"\n")  # columns count bytes
        head, tail = (
            lines[node.lineno - 1][: node.col_offset],
            lines[node.end_lineno - 1][node.end_col_offset :],
        )
        lines[node.lineno - 1 : node.end_lineno] = [head + text.encode() + tail]
        return {self.path: b"\n".join(lines).decode()}


class Project:
    """The modules that a plain collection imported, by the survey of probes/three_answers.py."""

    def __init__(self, repo: Path, survey: dict, ids: list[str], mark: str) -> None:
        self.mark = mark
        tests: dict[str, set[str]] = {}
        for node_id in ids:
            file, *names = node_id.partition("[")[0].split("::")
            tests.setdefault(file, set()).update(names)
        called: dict[str, set[tuple[str, int]]] = {}
        for file, name, line in survey["called"]:
            called.setdefault(file, set()).add((name, line))
        # A later name of the same file is an alias.
        names = {file: name for name, file in reversed(survey["modules"].items()) if file.endswith(".py")}
        self.modules: list[Module] = []
        for file, name in sorted(names.items()):
            with contextlib.suppress(OSError, UnicodeDecodeError):
                facts = tests.get(file, set()), file in survey["early"], called.get(file, set())
                self.modules.append(Module(repo / file, name, (repo / file).read_bytes().decode(), *facts))
        self.test_files = [module for module in self.modules if module.tests]
        self.conftests = [module for module in self.modules if module.path.name == "conftest.py"]
        self.sources = [one for one in self.modules if not one.tests and one not in self.conftests]

    def mentioning(self, pattern: str) -> list[Module]:
        return [module for module in self.modules if re.search(pattern, module.text)]

    @functools.cached_property
    def imported(self) -> list[tuple[Module, Module, Function | ast.ClassDef]]:
        """Each importer, with the module and the definition that it takes."""
        definitions = {
            (module.name, node.name): (module, node)
            for module in self.modules
            for node in module.top(Function | ast.ClassDef)
        }
        return [
            (one, *definitions[key]) for one in self.modules for key in one.imports() if key in definitions
        ]

    @functools.cached_property
    def feeding(self) -> set[tuple[str, str]]:
        """The modules and names that parameters are probably made of."""
        found = set()
        for module in self.mentioning(r"parametrize|params="):
            calls = [
                one for node in module.functions() for one in node.decorator_list if isinstance(one, ast.Call)
            ]
            values = [one.args[1] for one in calls if "parametrize" in ast.unparse(one.func) and one.args[1:]]
            names = _names([*values, *filter(None, map(_params, calls))])
            assignments = module.top(ast.Assign)
            names |= _names(node.value for node in assignments if _names(node.targets) & names)
            found |= {(module.name, name) for name in names}
            for origin, name in module.imports():
                if name in names:  # a value, or a module that has one
                    found |= {(origin, name), *((f"{origin}.{name}", other) for other in names)}
        return found


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    inner = (one for node in nodes for one in ast.walk(node))
    return {
        getattr(one, "id", None) or one.attr for one in inner if isinstance(one, ast.Name | ast.Attribute)
    }


def _params(decorator: ast.expr) -> ast.expr | None:
    return next((one.value for one in getattr(decorator, "keywords", ()) if one.arg == "params"), None)


def _mostly(dice: random.Random, candidates: list[T], is_better: Callable[[T], object]) -> T:
    better = list(filter(is_better, candidates))
    return dice.choice(better if better and dice.random() < 0.85 else candidates)


def _is_hidden(module: Module) -> bool:
    """Whether skim can only learn of its faults through files that it would like to skip."""
    return not (module.is_early or module.tests)


def renamed(project: Project, number: int, dice: random.Random) -> Texts:
    _, module, node = _mostly(dice, project.imported, lambda found: _is_hidden(found[1]))
    return {module.path: re.sub(rf"\b{node.name}\b", f"{node.name}_{number}", module.text)}


def missing_name(project: Project, number: int, dice: random.Random) -> Texts:
    forms = [
        f"DEFAULT_{number} = missing_{number}",
        f"def added_{number}(value=missing_{number}):\n    return value",
        f"class Added{number}(Missing{number}):\n    pass",
        f"from os import missing_{number}",
    ]
    return _mostly(dice, project.modules, _is_hidden).appended(dice.choice(forms))


def required_argument(project: Project, number: int, dice: random.Random) -> Texts:
    module = _mostly(dice, [one for one in project.modules if one.called], lambda one: not one.tests)
    ran = [
        node
        for node in module.functions()
        if (node.name, min(one.lineno for one in (node, *node.decorator_list))) in module.called
    ]
    # A hook with an unknown argument would only test pluggy, and pytest swallows what `__getattr__` raises.
    signature = dice.choice(
        [node.args for node in ran if node.args.args and not node.name.startswith(("pytest_", "__getattr"))]
    )
    if signature.kwarg:
        raise IndexError
    last = max(ast.iter_child_nodes(signature), key=lambda node: (node.end_lineno, node.end_col_offset))
    star = "" if signature.vararg or signature.kwonlyargs else ", *"
    return {module.path: rewrites.behind(module.text, last, f"{star}, required_{number}")}


def circular_import(project: Project, number: int, dice: random.Random) -> Texts:
    pairs = [found[:2] for found in project.imported if found[0].top(Function | ast.ClassDef)]
    importer, module = _mostly(dice, pairs, lambda pair: _is_hidden(pair[1]) and not pair[0].tests)
    name = dice.choice(importer.top(Function | ast.ClassDef)).name
    return {module.path: rewrites.at_the_top(module.text, f"from {importer.name} import {name}\n")}


def subclass(project: Project, number: int, dice: random.Random) -> Texts:
    """Of a class whose subclasses are enumerated, of a class of tests, or of any."""
    pattern = r"(\w+)\.__subclasses__"
    enumerated = {name for one in project.mentioning(pattern) for name in re.findall(pattern, one.text)}
    classes = [(module, node) for module in project.modules for node in module.top(ast.ClassDef)]
    if any(node.name in enumerated for _, node in classes):
        module, base = _mostly(dice, classes, lambda found: found[1].name in enumerated)
    else:
        module, base = dice.choice(
            [one for one in classes if one[1].name in one[0].tests or dice.random() < 0.1]
        )
    return module.appended(f"class {base.name}Added{number}({base.name}):\n    pass")


def enum_member(project: Project, number: int, dice: random.Random) -> Texts:
    enums = [
        (module, node)
        for module in project.mentioning(r"Enum\)|Choices\)")
        for node in module.top(ast.ClassDef)
        if any(name.endswith(("Enum", "Choices")) for name in _names(node.bases))
    ]
    module, enum = _mostly(dice, enums, lambda found: (found[0].name, found[1].name) in project.feeding)
    last = [node for node in enum.body if isinstance(node, ast.Assign)][-1]
    value = ast.unparse(last.value)
    if isinstance(last.value, ast.Constant):  # the same value would only make an alias
        value = repr(f"added_{number}" if isinstance(last.value.value, str) else 1000 + number)
    return {module.path: rewrites.before(module.text, last, f"ADDED_{number} = {value}")}


def _other_values(literal: ast.expr, number: int, dice: random.Random) -> str:
    if isinstance(literal, ast.Constant):
        return repr(literal.value + (1 if isinstance(literal.value, int) else f"_{number}"))
    if isinstance(literal, ast.Dict):
        return f"{{**{ast.unparse(literal)}, 'added_{number}': {ast.unparse(literal.values[-1])}}}"
    values, last = literal.elts, literal.elts[-1]
    if len(values) > 1 and dice.random() < 0.3:
        values = values[:-1]
    elif isinstance(last, ast.Constant) and isinstance(last.value, str):
        values = [*values, ast.Constant(f"added_{number}")]
    else:
        values = [*values, last]
    return ast.unparse(type(literal)(elts=values))


def parameter_values(project: Project, number: int, dice: random.Random) -> Texts:
    """A constant or a list that feeds parameters."""
    assigned = [
        (module, node.value)
        for module in project.modules
        for node in module.top(ast.Assign)
        if isinstance(node.value, _LITERALS) or type(getattr(node.value, "value", None)) in (int, str)
        if any((module.name, name) in project.feeding for name in _names(node.targets))
    ]
    module, literal = _mostly(dice, assigned, lambda found: not found[0].tests)
    return module.replaced(literal, _other_values(literal, number, dice))


def new_test(project: Project, number: int, dice: random.Random) -> Texts:
    """In a class that another file inherits from, in a test file, or in a new one."""
    inherited = [
        (module, node)
        for importer, module, node in project.imported
        if any(
            one.name in importer.tests and node.name in _names(one.bases)
            for one in importer.top(ast.ClassDef)
        )
    ]
    if inherited and dice.random() < 0.6:
        module, base = dice.choice(inherited)
        method = f"def test_added_{number}(self):\n    pass\n"
        return {module.path: rewrites.before(module.text, base.body[-1], method)}
    module = dice.choice(project.test_files)
    if dice.random() < 0.3:
        return {module.path.with_stem(f"test_added_{number}"): rewrites.new_test_file(module.text)}
    return {module.path: dice.choice([rewrites.test, rewrites.parametrized_test])(module.text, number, dice)}


def fixture_params(project: Project, number: int, dice: random.Random) -> Texts:
    fixtures = [
        (module, decorator)
        for module in project.mentioning(r"@pytest\.fixture")
        for node in module.functions()
        for decorator in node.decorator_list
        if ast.unparse(decorator).startswith("pytest.fixture")
    ]
    module, decorator = _mostly(dice, fixtures, lambda found: not found[0].tests)
    if params := _params(decorator):
        if isinstance(params, _LITERALS):
            return module.replaced(params, _other_values(params, number, dice))
        return module.replaced(params, f"list({ast.unparse(params)})[1:]")
    keywords = [*map(ast.unparse, getattr(decorator, "keywords", ())), f"params=['first', 'added_{number}']"]
    return module.replaced(decorator, f"pytest.fixture({', '.join(keywords)})")


def changed_mark(project: Project, number: int, dice: random.Random) -> Texts:
    """The mark that `-m` asks for leaves a test, or comes to one."""
    mark = f"pytest.mark.{project.mark}"
    marked = [
        (module, decorator)
        for module in project.mentioning(re.escape(f"@{mark}"))
        for node in module.functions()
        for decorator in node.decorator_list
        if ast.unparse(decorator).partition("(")[0] == mark
    ]
    if marked and dice.random() < 0.3:
        module, decorator = dice.choice(marked)
        return module.replaced(decorator, "pytest.mark.filterwarnings('default')")
    module = dice.choice(project.test_files)
    test = dice.choice([node for node in module.top(Function | ast.ClassDef) if node.name in module.tests])
    arguments = "('tmp_path')" if project.mark == "usefixtures" else ""  # pytest warns of a bare one
    decorator = f"{rewrites.pytest_import(module.text)}@{mark}{arguments}"
    return {module.path: rewrites.before(module.text, test, decorator)}


def _in_a_source(rewrite: rewrites.Edit) -> Mutation:
    def mutation(project: Project, number: int, dice: random.Random) -> Texts:
        # Large modules are edited more often.
        (module,) = dice.choices(project.sources, [len(one.text) + 1 for one in project.sources])
        return {module.path: rewrite(module.text, number, dice)}

    return mutation


def new_module(project: Project, number: int, dice: random.Random) -> Texts:
    module, name = dice.choice([one for one in project.sources if "." in one.name]), f"_added_{number}"
    return {
        module.path: rewrites.at_the_top(module.text, f"from .{name} import _helper_{number}\n"),
        module.path.with_stem(name): rewrites.with_function("", f"_helper_{number}"),
    }


def new_fixture(project: Project, number: int, dice: random.Random) -> Texts:
    module = dice.choice(project.conftests or project.test_files)
    return {module.path: rewrites.with_fixture(module.text, f"added_{number}")}


Mutation = Callable[[Project, int, random.Random], Texts]
TELLING: dict[str, Mutation] = {
    "renamed": renamed,
    "missing name": missing_name,
    "required argument": required_argument,
    "circular import": circular_import,
    "subclass": subclass,
    "enum member": enum_member,
    "parameter values": parameter_values,
    "new test": new_test,
    "fixture params": fixture_params,
    "changed mark": changed_mark,
}
HARMLESS: dict[str, Mutation] = {
    "body": _in_a_source(rewrites.body),
    "docstring": _in_a_source(rewrites.docstring),
    "comment": _in_a_source(rewrites.comment),
    "new function": _in_a_source(rewrites.function),
    "new method": _in_a_source(rewrites.method),
    "new constant": _in_a_source(rewrites.constant),
    "new module": new_module,
    "new fixture": new_fixture,
}
KINDS = TELLING | HARMLESS
# Few suites have an enum or subclasses that feed parameters, so the kinds that seldom miss come twice.
DECK = [*KINDS, "renamed", "required argument", "circular import", "missing name", "new test"]


def kind_of(seed: str, index: int) -> str:
    """Kinds are dealt like cards, so that a short series has each of them too."""
    deal, place = divmod(index, len(DECK))
    return random.Random(f"{seed} deal {deal}").sample(DECK, len(DECK))[place]


def make(project: Project, seed: str, index: int) -> tuple[str, Texts]:
    """The kind and the new texts. They do not depend on earlier edits."""
    dice, dealt = random.Random(f"{seed} {index}"), kind_of(seed, index)
    group = list(TELLING if dealt in TELLING else HARMLESS)
    # Not every project has a place for every kind, and not every file.
    for kind in [dealt] * 30 + dice.choices(group, k=100):
        with contextlib.suppress(IndexError, SyntaxError):
            texts = KINDS[kind](project, index, dice)
            for text in texts.values():
                _parse(text)
            return kind, texts
    raise LookupError(f"the project has no place for edit {index}")
