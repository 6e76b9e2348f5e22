"""Which Python files depend on which, from their text alone."""

from __future__ import annotations

import collections
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_skim.cache.source import read_text
from pytest_skim.scan.graph.modules import Modules, folders_above, is_conftest, real_name
from pytest_skim.scan.graph.patterns import PatternSearch
from pytest_skim.scan.imports import imports_in
from pytest_skim.scan.walk import path_matcher

_DEFINES_TEST = re.compile(r"def test|class Test|TestCase")
_PROMPT = re.compile(r"(?:>>>|\n *\.\.\.) ")
_DOTTED = re.compile(r"""["'](\w+(?:\.\w+)+)[:"']""")
_WORD = re.compile(r"""["']([\w.]+)[:"']""")
_SCRIPT = re.compile(r"""(\w+\.py)["']""")
_PLUGINS = re.compile(r"pytest_plugins\b[^=\n]*=\s*(\[[^]]*|\([^)]*|.*)")
_LOADERS = ("import_module", "__import__", "import_string", "resolve_name", "run_module", "importorskip")
_LOAD = re.compile(rf"""(?<!def )(?:{"|".join(_LOADERS)})\(\s*(?:f?["']([\w.]*)(["']\s*[,)])?)?""")
_OWN_PACKAGE = re.compile(r"""\{?__(?:name|package)__""")
_LOAD_ANYTHING = (
    "spec_from_file_location(",
    "SourceFileLoader(",
    "run_path(",
    "iter_modules(",
    "walk_packages(",
    "entry_points(",
)
_PACKAGE_ARGUMENT = re.compile(
    r"""(?:[^\n]*?,)??\s*(?:package=)?(?:["']([\w.]+)["']|(__name__|__package__))\s*,?\s*\)"""
)
_PATCH = re.compile(
    r"""(?:patch(?:\.dict|\.multiple)?|patch\.(?:set|del)attr)\(\s*"""
    r"""(?:f["']([\w.]*)\{|["']([\w.]*)(?:[%{]|["'] *\+)|\w+ *\+|[A-Z_]+\b)"""
)
_TAIL = re.compile(r"""(?:["'}]|%s)\.+(\w+(?:\.\w+)*)["':]""")
_FILE_NAME = re.compile(r"\w+\.(?:py|txt|json|ya?ml|toml|ini|cfg|csv|html|md|rst|log|xml)")
_LITERAL_ALL = re.compile(r"""__all__[^=\n]*= *[\[(](?:\s|,|#.*\n|["']\w+["'])*[\])] *(?:\n|\Z)""")
_STARTS_PROCESS = re.compile(
    r"subprocess|sys\.executable|pytester|testdir\b|pexpect|script_runner|os\.system\(|[pP]open\b"
    r"|spawn(?:[lv]p?e?|p|u)?\(|os\.exec[lv]|from os import [^\n]*\bsystem\b"
)
LISTS_FOLDER = re.compile(r"\b(?:r?glob|iglob|iterdir|listdir|scandir|walk)\(")
_PYTHON_SUFFIX = re.compile(r"""(?<!\w)\.py[i*$]?["']""")


class Link(NamedTuple):
    """How one file depends on another: the words between the two."""

    verb: str
    is_certain: bool = False


IMPORTS = Link("imports", is_certain=True)
_NAMES = Link("names")
_MAY_NAME = Link("may name")
_MAY_LOAD = Link("may load, by a computed name,")
_PACKAGE_OF = Link("is the package of")


class Graph:
    """Only certain links show that a file is accounted for. The others can only select more."""

    def __init__(self, top: Path, files: set[str], unlisted: set[str], python_files: Sequence[str]) -> None:
        """The `unlisted` modules count only where something uses them."""
        self._top = top
        self._unlisted = unlisted
        self._modules = Modules(files | self._unlisted, top.name)
        self.files = self._modules.files - self._unlisted
        self.tests: set[str] = set()
        self.plugins: set[str] = set()  # what any `pytest_plugins` names
        self.imports: dict[str, set[str]] = collections.defaultdict(set)
        self._dependants: dict[str, dict[str, Link]] = collections.defaultdict(dict)
        self._loaders: dict[str, list[str]] = collections.defaultdict(list)  # by the start of the name
        self._by_basename = collections.defaultdict(list)
        for file in self.files:
            self._by_basename[posixpath.basename(file)].append(file)
        is_named_as_test = path_matcher([pattern for pattern in python_files if pattern != "*.py"])
        for file in sorted(self.files):
            text = self.text(file)
            if is_named_as_test(file) or ("*.py" in python_files and _DEFINES_TEST.search(text)):
                self.tests.add(file)
            self._read(file, text)
        # Only those in use: an ignored folder may hold a stale copy of the whole project.
        conftests = {
            posixpath.join(above, "conftest.py") for test in self.tests for above in folders_above(test)
        }
        while (
            used := self._unlisted.intersection([*self._dependants, *conftests, *self.plugins]) - self.files
        ):
            self.files |= used
            for file in sorted(used):
                self._read(file, self.text(file))
        search = PatternSearch(self)
        self._loaders[""] += sorted(search.files(_STARTS_PROCESS))
        self.source_readers = sorted(search.files(LISTS_FOLDER, _PYTHON_SUFFIX.search))

    def text(self, file: str) -> str:
        return read_text(os.path.join(self._top, file))

    def dependants(self, file: str) -> Mapping[str, Link]:
        direct = self._dependants.get(file, {})
        is_pytests = file in self.tests or is_conftest(file)
        guessed = {
            loader: _MAY_LOAD
            for start, loaders in self._loaders.items()
            if (start or not is_pytests)
            and any(name.startswith(start) for name in self._modules.names.get(file, ()))
            for loader in loaders
        }
        # A framework or an entry point may load it for its package.
        if not is_pytests and all(link is _MAY_NAME for link in direct.values()):
            guessed.update(dict.fromkeys(self._modules.packages_of(file)[:1], _PACKAGE_OF))
        return guessed | direct

    def _read(self, file: str, text: str) -> None:
        modules = self._modules
        names = set(_DOTTED.findall(text))
        is_patching = "patch" in text
        if any(word in text for word in _LOADERS) or (is_patching and _PATCH.search(text)):
            for tail in _with_parents(_TAIL.findall(text)):
                self._link(file, modules.ending_in(tail), _MAY_NAME)
            for word in set(_WORD.findall(text)):
                self._link(file, modules.likely(word, file), _MAY_NAME)
        for first in {
            name.partition(".")[0] for name in names if is_patching or not _FILE_NAME.fullmatch(name)
        }:
            self._link(file, modules.likely(first, file), _MAY_NAME)
        if any(word in text for word in (*_LOADERS, "INSTALLED_APPS", '"-m"', "'-m'")):
            names.update(_WORD.findall(text))
        for name in _with_parents(names):
            if "." in name or name in names:
                self._link(file, modules.likely(name, file), _NAMES)
        for script in set(_SCRIPT.findall(text) if ".py" in text else ()) - {"__init__.py", "conftest.py"}:
            self._link(file, self._by_basename.get(script, ()), _NAMES)
        for listed in _PLUGINS.findall(text):
            self.plugins.update(
                found for name in _WORD.findall(listed) for found in modules.possible(name, file)
            )
        for start in set(self._computed_names(file, text)):
            self._loaders[start].append(file)
        imported = set(_imported(text))
        for star in [name for name in imported if name.endswith("*")]:
            imported.remove(star)
            self._link(file, self._starred(star[:-1], file), _MAY_NAME)
        for name in _with_parents(imported):
            if name.startswith("."):
                self._link(file, modules.relative(name, file), IMPORTS)
            elif likely := modules.likely(name, file):
                self._link(file, likely, IMPORTS)
            else:
                self._link(file, modules.possible(name, file), _NAMES)
        self._link(file, modules.packages_of(file), Link("is in the package of", is_certain=True))
        is_alias = file in self._unlisted or (self._top / file).is_symlink()
        if is_alias and (target := real_name(self._top, file)):
            self._link(file, [target], Link("links to", is_certain=True))

    def _starred(self, package: str, importer: str) -> Iterator[str]:
        """The submodules that `from package import *` may load through `__all__`."""
        find = self._modules.relative if package.startswith(".") else self._modules.possible
        for init in find(package, importer):
            if init.endswith("__init__.py") and "__all__" in (text := self.text(init)):
                if len(_LITERAL_ALL.findall(text)) == text.count("__all__"):
                    for word in _WORD.findall(text):
                        yield from self._modules.relative(f".{word}", init)
                else:
                    folder = init.removesuffix("__init__.py")
                    yield from (file for file in self._modules.files if file.startswith(folder))

    def _link(self, file: str, targets: Iterable[str], link: Link) -> None:
        for target in targets:
            if target != file and target not in self.imports[file]:
                self._dependants[target][file] = link
                if link.is_certain:
                    self.imports[file].add(target)

    def _computed_names(self, file: str, text: str) -> Iterator[str]:
        """How each name starts that the file may load without spelling it out."""
        if any(word in text for word in _LOAD_ANYTHING):
            yield ""
        for patch in _PATCH.finditer(text) if "patch" in text else ():
            yield from filter(None, patch.groups())
        for call in _LOAD.finditer(text) if any(word in text for word in _LOADERS) else ():
            start, is_whole = call[1] or "", call[2]
            if start.startswith("..") or (not start and not _OWN_PACKAGE.match(text, call.end())):
                yield ""
            elif not start or start.startswith("."):
                package = _PACKAGE_ARGUMENT.match(text, call.end())
                if not start or (package and package[2]):
                    yield posixpath.dirname(file).replace("/", ".")
                elif not is_whole:  # a whole one is found by its tail
                    yield package[1] + start if package and "import_module" in call[0] else ""
            elif not is_whole:
                yield start


def _imported(text: str) -> Iterator[str]:
    """Inside functions and doctests too."""
    for module, member, _ in imports_in(_PROMPT.sub("\n", text) if ">>>" in text else text):
        yield module
        if member == "*":
            yield f"{module}*"
        elif member.isidentifier():
            yield module + member if module.endswith(".") else f"{module}.{member}"


def _with_parents(names: Iterable[str]) -> list[str]:
    found = set()
    for name in names:
        while name and name not in found:
            found.add(name)
            name = name.rpartition(".")[0] if "." in name.lstrip(".") else ""
    return sorted(found)
