"""The rule for files without a trace: a change reaches whatever could come to load it."""

from __future__ import annotations

import collections
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping

from pytest_skim.scan.graph.imports import Graph
from pytest_skim.scan.graph.modules import folders_above, is_conftest
from pytest_skim.scan.skeleton import strip_bodies
from pytest_skim.scan.traits import SIDE_EFFECT, traits_of

Chains = dict[str, str]  # each file that is reached, with the way to it from a change
ADVICE = "see skim_changed_map and skim_changed_ignore"


class Everything(Exception):
    """No test can be left out. The message says why."""


class GraphRule:
    """It works with names from the top of the repository."""

    def __init__(
        self,
        graph: Graph,
        shown: Mapping[str, str],
        is_test: Callable[[str], bool],
        loaded_for_all: Collection[str],
    ) -> None:
        self._graph, self._shown, self._is_test = graph, shown, is_test
        self._loaded_for_all = loaded_for_all

    def chains(self, before: Mapping[str, str], mapped: Mapping[str, str]) -> Chains:
        """`before` has each changed module's earlier text, and `mapped` the way to each target."""
        seeds = dict.fromkeys(before, "it changed")
        chains = self._spread({**mapped, **seeds})
        for file in before:
            if not self._is_pytests(file):
                shown, open_ended = self._shown[file], self._graph.open_ended.items()
                if not any(map(self._is_pytests, self._spread({file: "it"}))):
                    raise Everything(f"{shown} changed, and no test is seen to import it; {ADVICE}")
                loaders = {other: f"it uses {way}, which may load {shown}" for other, way in open_ended}
                chains = self._spread(loaders) | chains
        while naming := self._graph.naming([file for file in chains if file not in mapped], but_for=chains):
            chains = (
                self._spread({o: self._longer(chains, file, "names") for o, file in naming.items()}) | chains
            )
        for file, chain in chains.items():
            texts = [self._graph.text(file), before.get(file, "")]
            if concern := self._concern(file, texts):
                how = "changed" if file in before else f"is affected ({chain})"
                raise Everything(f"{self._shown[file]} {how}, and {concern}")
        return self._below_conftests(chains) | self._other_kinds(chains) | chains

    def _is_pytests(self, file: str) -> bool:
        return is_conftest(file) or self._is_test(file)

    def _concern(self, file: str, texts: Iterable[str]) -> str:
        """Why tests may notice it that neither import it nor lie below it."""
        if file in self._loaded_for_all:
            return "it is loaded for every test"
        for text in texts if self._is_pytests(file) else ():
            if "pytest_plugins" in text:
                return "it names plugins"
            if is_conftest(file) and "pytest_" in text:
                return "its hooks may concern every test"
            if traits_of(strip_bodies(text)[0], SIDE_EFFECT):
                return "importing it may change what other tests find"
        return ""

    def _spread(self, seeds: Chains) -> Chains:
        """Breadth first, so each chain is a shortest one."""
        chains, pending = dict(seeds), collections.deque(sorted(seeds))
        while pending:
            file = pending.popleft()
            for importer in sorted(self._graph.importers.get(file, set()) - chains.keys()):
                chains[importer] = self._longer(chains, file, "imports")
                pending.append(importer)
        return chains

    def _longer(self, chains: Chains, file: str, verb: str) -> str:
        return f"it {verb} {self._shown[file]}, {re.sub('^it', 'which', chains[file])}"

    def _below_conftests(self, chains: Chains) -> Chains:
        conftests = {posixpath.dirname(file): file for file in chains if is_conftest(file)}
        found = {}
        for file in self._shown if conftests else ():
            if conftest := next(filter(None, map(conftests.get, folders_above(file))), None):
                found[file] = self._longer(chains, conftest, "is below")
        return found

    def _other_kinds(self, chains: Chains) -> Chains:
        """Should a file that is not Python hold tests, there is no telling which code they run."""
        code = next((file for file in chains if file.endswith(".py") and not self._is_pytests(file)), None)
        others = (file for file in self._shown if not file.endswith(".py"))
        return dict.fromkeys(others, self._longer(chains, code, "may use")) if code else {}
