"""Which fixtures a test gets, in pytest's order."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_skim.compat.parameters import WALKS_FIXTURES_DEPTH_FIRST, puts_requested_fixtures_first
from pytest_skim.scan.reading.expressions import truth
from pytest_skim.scan.reading.values import Either, Fixture, Function, options_of

_SCOPES = ("session", "package", "module", "class", "function")


class Provider(NamedTuple):
    requests: Sequence[str]
    scope: str
    params: Any
    ids: Any
    doubt: str


class Holder:
    """The fixtures of one module or class."""

    def __init__(self, names: Mapping[str, Any], in_class: bool = False) -> None:
        self.names = names
        self.providers: dict[str, Provider] = {}
        self.autouse: list[str] = []
        for attribute in sorted(names):
            value = names[attribute]
            fixtures = [option for option in options_of(value) if isinstance(option, Fixture)]
            for fixture in fixtures:
                name = fixture.options.get("name")
                name = name if isinstance(name, str) and name else attribute
                provider = _provider(fixture, name, in_class)
                is_autouse = truth(fixture.options.get("autouse", False))
                if isinstance(value, Either) or is_autouse is None:
                    # One that asks for nothing and has no parameters changes no id by being there.
                    if provider.requests not in ([], ["request"]) or provider.params is not None:
                        provider = provider._replace(doubt=f"the fixture {name} depends on a condition")
                    provider = provider._replace(
                        doubt=provider.doubt or self.providers.get(name, provider).doubt
                    )
                self.providers[name] = provider
                if is_autouse is not False:
                    self.autouse.append(name)
            if isinstance(value, Function) and value.is_replaced and "fixture" in value.doubt:
                self.providers[attribute] = Provider(
                    (), "function", None, None, f"{attribute}: {value.doubt}"
                )


def _provider(fixture: Fixture, name: str, in_class: bool) -> Provider:
    options, doubt, requests = fixture.options, "", []
    if isinstance(function := fixture.function, Function) and not function.is_replaced:
        requests = requested_by(function, in_class)
    else:
        doubt = f"a decorator may change the fixture {name}"
    scope = options.get("scope", "function")
    scope = scope if isinstance(scope, str) and scope in _SCOPES else ""
    return Provider(requests, scope, options.get("params"), options.get("ids"), doubt)


def requested_by(function: Function, in_class: bool) -> list[str]:
    signature, defaults = function.original.node.args, function.original.defaults
    names = [parameter.arg for parameter in signature.args]
    trailing, named = function.drawn
    names = names[: len(names) - trailing] + [parameter.arg for parameter in signature.kwonlyargs]
    names = [name for name in names if name not in defaults and name not in named]
    has_self = in_class and function.descriptor != "staticmethod" and not signature.posonlyargs
    return names[has_self + function.patches :]


class Closure:
    def __init__(
        self,
        holders: Sequence[Holder],
        requested: Iterable[str],
        direct: Collection[str],
        always: Sequence[str],
    ) -> None:
        """`holders` has the outermost first. `direct` are the names that marks give values to."""
        self._holders = holders
        self._direct = direct
        self._providers: dict[str, list[Provider]] = {}
        first = [
            *dict.fromkeys([*always, *(name for holder in holders for name in holder.autouse), *requested])
        ]
        found = self._depth_first(first, {}) if WALKS_FIXTURES_DEPTH_FIRST else self._breadth_first(first)
        ahead = first if puts_requested_fixtures_first() else []
        self.names = sorted(dict.fromkeys([*ahead, *found]), key=self._rank)

    def providers(self, name: str) -> list[Provider]:
        """The innermost, and those that it overrides and asks for."""
        if name not in self._providers:
            chain = self._providers[name] = []
            for holder in reversed(self._holders) if name not in self._direct else ():
                if name in holder.providers and (not chain or name in chain[-1].requests):
                    chain.append(holder.providers[name])
        return self._providers[name]

    def _rank(self, name: str) -> int:
        return _SCOPES.index(next((provider.scope for provider in self.providers(name)), "") or "function")

    def _breadth_first(self, names: list[str]) -> list[str]:
        for name in names:
            for provider in self.providers(name)[:1]:
                names += [request for request in provider.requests if request not in names]
        return names

    def _depth_first(self, names: Iterable[str], depths: dict[str, int]) -> Iterator[str]:
        for name in names:
            if (depth := depths.get(name)) == 0:
                continue
            yield name
            depth = depths[name] = depth or 0
            for provider in self.providers(name)[depth : depth + 1]:
                depths[name] = depth + 1
                yield from self._depth_first(provider.requests, depths)
                depths[name] = depth
