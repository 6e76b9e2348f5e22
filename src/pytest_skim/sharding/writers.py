"""The names under which code can change an object of the project's, as the loaded modules show them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from pytest_skim.compat.bytecode import STORE_GLOBAL, Instructions, with_nested
from pytest_skim.compat.identity import address
from pytest_skim.observe import objects
from pytest_skim.records.locate import attributes


class Writers:
    def __init__(self, code: Mapping[str, CodeType], loaded: Mapping[str, str]) -> None:
        """Both are by the paths of the project's modules. `loaded` has their names."""
        self._code, self._loaded = code, loaded
        self._users: dict[str, dict[str, list[CodeType]]] = {}
        self._first: dict[tuple[str, str], str] = {}
        self._rebound: dict[str, frozenset[str]] = {}

    def first_holder(self, path: str, name: str) -> str:
        """Of the value that this module has, and may only have imported."""
        if (path, name) not in self._first:
            value = self._namespace(path).get(name)
            is_shared = value is not None and not objects.is_class(value)
            holders = (other for other in self._loaded if self._namespace(other).get(name) is value)
            self._first[path, name] = next(holders, path) if is_shared else path
        return self._first[path, name]

    def users(self, path: str, name: str) -> list[CodeType]:
        """The module's functions and classes that mention it."""
        if path not in self._users:
            users = self._users[path] = {}
            for code in self._nested(path):
                for one in code.co_names:
                    users.setdefault(one, []).append(code)
        return self._users[path].get(name, [])

    def _nested(self, path: str) -> list[CodeType]:
        return with_nested(self._code[path])[1:] if path in self._code else []

    def rebound(self, path: str) -> frozenset[str]:
        """The module's variables that its functions set."""
        if path not in self._rebound:
            names = (Instructions(code).assigned(STORE_GLOBAL) for code in self._nested(path))
            self._rebound[path] = frozenset[str]().union(*names)
        return self._rebound[path]

    def of(self, path: str, name: str) -> set[str]:
        """The functions that may, those that call them, the classes whose making does, and their aliases."""
        codes = [code for code in self.users(path, name) if Instructions(code).may_change(name)]
        pending = [(path, code) for code in codes]
        names, seen = set[str](), set[int]()
        for home, code in pending:
            top = code.co_qualname.partition(".")[0]
            value = self._namespace(home).get(top)
            if value is not None and address(value) not in seen:
                seen.add(address(value))
                names.update(cls.__name__ for cls in _made_with(value, code))
                for other, alias in self._holders(home, top, value):
                    names.add(alias)
                    if type(value) is FunctionType:
                        pending += ((other, user) for user in self.users(other, alias) if _is_plain(user))
        return names

    def _namespace(self, path: str) -> dict[str, Any]:
        return attributes(sys.modules.get(self._loaded.get(path, "")))

    def _holders(self, home: str, name: str, value: object) -> Iterator[tuple[str, str]]:
        """The modules that have it, or the module that it is from, and what they call it."""
        wanted = {address(value), address(sys.modules.get(self._loaded[home]))}
        for path in list(self._loaded):
            if not wanted.isdisjoint(map(address, (namespace := self._namespace(path)).values())):
                yield from ((path, alias) for alias, one in list(namespace.items()) if one is value)
                yield path, name


def _is_plain(code: CodeType) -> bool:
    """No method: any use of its class would look like a call of it."""
    return "." not in code.co_qualname or code.co_qualname.split(".")[1] == "<locals>"


def _made_with(value: Any, code: CodeType) -> list[type]:
    """The classes whose subclasses run this method as they are made."""
    is_metaclass = objects.is_class(value) and type in objects.ancestry(value)
    if not is_metaclass and not (objects.is_class(value) and code.co_name == "__init_subclass__"):
        return []
    classes: dict[int, type] = {}
    pending = [object if is_metaclass else value]
    for cls in pending:
        if address(cls) not in classes:
            classes[address(cls)] = cls
            pending += type.__subclasses__(cls)
    return [cls for cls in classes.values() if not is_metaclass or value in objects.ancestry(type(cls))]
