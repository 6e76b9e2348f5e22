"""Collects with plain pytest and with skim: first with an empty cache, and then with a selection."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_skim.session.blockers import DIAGNOSIS_VARIABLE, Diagnosis
from pytest_skim.session.verify import FAILURES, NO_FLOOR, CannotCollect, Collected, Collector, differences

_CANDIDATES = 50


class Findings(NamedTuple):
    plain: Collected
    first: Collected  # with skim and an empty cache
    selection: list[str]  # the words that were added to select a few tests
    plain_selected: Collected
    selected: Collected
    diagnosis: Diagnosis
    differences: list[str]
    lost: list[str]  # the files whose tests only plain pytest has
    unsteady: list[str]  # the functions whose ids differ between two plain runs
    measures_coverage: bool


class Trial:
    def __init__(
        self, config: pytest.Config, folder: Path, announce: Callable[[Sequence[str]], None]
    ) -> None:
        """`folder` takes the cache, and what a collection would write over the last real run's."""
        options = vars(config.known_args_namespace)
        self._announce = announce
        self._has_keyword = bool(options["keyword"])
        self._skips_under_coverage = config.getini("skim_with_coverage")
        self._diagnosis = folder / "diagnosis.json"
        given = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
        given += map(str, config.invocation_params.args)
        self._measures_coverage = "--no-cov" not in given and any(
            w.partition("=")[0] == "--cov" for w in given
        )
        self._added = ["--no-cov"] if self._measures_coverage else []
        self._added += [f"--junitxml={folder / 'junit.xml'}"] if options.get("xmlpath") else []
        self._own = [f"--skim-receipt={folder / 'receipt.json'}"] if options["skim_receipt"] else []
        if options["skim_floor"] or config.getini("skim_floor") or os.environ.get("PYTEST_COLLECT_FLOOR"):
            self._own.append(NO_FLOOR)
        if options.get("disable_plugin_autoload") or os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
            is_named = "pytest_skim.plugin" in [
                *options["plugins"],
                *os.environ.get("PYTEST_PLUGINS", "").split(","),
            ]
            self._own += [] if is_named else ["-p", "skim"]
        own = {"SKIM_CACHE_DIR": str(folder / "cache"), DIAGNOSIS_VARIABLE: str(self._diagnosis)}
        self._collector = Collector(config, {**os.environ, **own})

    def run(self) -> Findings:
        # This one also writes the bytecode, so that the timed runs are alike.
        plain = self._plain()
        if plain.exit_code in FAILURES or not plain.tests:
            label = "pytest" if plain.exit_code in FAILURES else "pytest found no test, and"
            raise CannotCollect(label, plain.exit_code, plain.output)
        first, _ = self._skimmed()
        selection = [] if self._has_keyword else ["-k", telling_name(plain.tests)]
        selected, diagnosis = self._skimmed(*selection)
        pairs = [(plain, first), (plain_selected := self._plain(*selection), selected)]
        if diagnosis.restarted:  # skim remembers why, so the next run is the usual one
            selected, diagnosis = self._skimmed(*selection)
            pairs.append((plain_selected, selected))
        unsteady: set[str] = set()
        if any(differences(*pair) for pair in pairs):
            again = self._plain().tests
            unsteady = set(map(_function, (plain.tests - again) + (again - plain.tests)))
            pairs = [(_by_function(one, unsteady), _by_function(other, unsteady)) for one, other in pairs]
        found = [*dict.fromkeys(line for pair in pairs for line in differences(*pair))]
        lost = {test.partition("::")[0] for one, other in pairs for test in one.tests - other.tests}
        return Findings(
            plain,
            first,
            selection,
            plain_selected,
            selected,
            diagnosis,
            found,
            sorted(lost.intersection(diagnosis.skipped)),
            sorted(unsteady),
            self._measures_coverage and not self._skips_under_coverage,
        )

    def _plain(self, *selection: str) -> Collected:
        self._announce(["pytest", *selection])
        return self._collector.without_skim(*self._added, *selection)

    def _skimmed(self, *selection: str) -> tuple[Collected, Diagnosis]:
        self._announce(["pytest", "--skim", *selection])
        try:
            collected = self._collector.with_skim(*self._added, *self._own, *selection)
        except CannotCollect as problem:
            if (
                problem.exit_code == pytest.ExitCode.USAGE_ERROR and "skim" in problem.output
            ):  # as for a setting
                raise
            collected = Collected(Counter(), Counter(), Counter(), problem.exit_code, problem.output, 0)
        return collected, Diagnosis.read(self._diagnosis)


def telling_name(tests: Iterable[str]) -> str:
    """A name for `-k` that few files have. It is from the last ones, which the most others may affect."""
    by_file: dict[str, list[str]] = {}
    for test in tests:
        by_file.setdefault(test.partition("::")[0], []).append(test)
    texts = ["\n".join(ids).lower() for ids in by_file.values()]
    names = [_function(ids[-1]).rpartition("::")[2] for ids in reversed(by_file.values())]
    usable = [name for name in names if name.isidentifier() and name not in ("and", "or", "not")]
    return min(
        usable[:_CANDIDATES], key=lambda name: sum(name.lower() in text for text in texts), default="test"
    )


def _function(test: str) -> str:
    path, dashes, names = test.partition("::")
    return path + dashes + names.partition("[")[0]


def _by_function(collected: Collected, functions: set[str]) -> Collected:
    """Of these functions, only how many tests each has."""
    ids = (_function(test) if _function(test) in functions else test for test in collected.tests.elements())
    return collected._replace(tests=Counter(ids))
