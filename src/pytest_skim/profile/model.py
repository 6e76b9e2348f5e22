"""A profile, as plain data. Times are in seconds, memory in bytes, and places are "file:line"."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

PHASES = {
    "interpreter": "starting Python, with its .pth files",
    "pytest": "importing and configuring pytest, and its own bookkeeping",
    "plugins": "loading plugins, with what they import",
    "conftests": "loading conftests, with what they import",
    "Django set-up": "loading Django's settings, and django.setup() with its apps and models",
    "URLconf": "loading Django's URLconf, with the views that it imports",
    "migrations": "loading and applying Django's migrations",
    "folder walk": "looking for test files",
    "rewriting": "rewriting asserts, where no result was cached",
    "compiling": "compiling modules that had no bytecode",
    "imports": "what test files import",
    "test files": "running the test files' own bodies",
    "parametrization": "turning functions and their parameters into tests",
    "hooks": "the hooks of plugins and conftests",
    "gc": "garbage collection",
    "tests": "running the tests",
    "exit": "closing pytest and Python",
    "profiler": "loading the probe, and writing its trace",
}


@dataclass
class Cost:
    where: str
    code: str
    seconds: float


@dataclass
class Round:
    seconds: float
    waiting: float  # the part of it that the main thread spent off the processor
    pace: float  # microseconds for a fixed scrap of work: shared machines speed up and slow down

    def at_pace(self, pace: float) -> float:
        """The seconds that it would have taken on a machine running at that pace."""
        return self.waiting + (self.seconds - self.waiting) * pace / self.pace


@dataclass
class Summary:
    """The part of a profile that comparisons need. A baseline holds only this."""

    created: str
    machine: dict[str, str]
    commit: str
    dirty: bool
    arguments: list[str]
    runs_tests: bool
    exit_code: int
    tests: int
    warm: bool
    rounds: list[Round]
    memory: int  # the peak
    memory_by_file: dict[str, int]  # the test files, conftests and plugins that take most
    phases: dict[str, float]
    costs: list[Cost]
    modules: dict[
        str, list[str]
    ]  # by the place that brought them in; test files and conftests are not listed

    @property
    def times(self) -> list[float]:
        return [one.seconds for one in self.rounds]

    @property
    def median(self) -> float:
        return statistics.median(self.times)

    @property
    def origins(self) -> dict[str, str]:
        return {module: origin for origin, modules in self.modules.items() for module in modules}


@dataclass
class Share:
    """A phase, or a part of one such as a plugin."""

    name: str
    seconds: float
    modules: int
    memory: int
    parts: list[Share]


@dataclass
class FileCost:
    path: str
    seconds: float
    import_seconds: float
    modules: int
    memory: int
    tests: int
    selected: int


@dataclass
class Blame:
    kind: str  # import, code, parameters, plugin or hook
    where: str
    code: str
    seconds: float
    chain: list[Cost]  # the way down to where most of the time goes
    within: str  # a costlier entry that includes this one
    also_imported_by: list[str]
    saves: float | None  # for an import: what removing this line alone would save


@dataclass
class Effect:
    kind: str  # socket, subprocess or sleep
    detail: str
    where: str
    count: int


@dataclass
class BarrenFolder:
    path: str
    seconds: float
    folders: int


@dataclass
class Advice:
    kind: str  # defer, plugin, folders, bytecode or skim
    saves: float
    reason: str
    change: str


@dataclass
class Stretch:
    phase: str
    name: str
    start: float
    end: float


@dataclass
class ImportNode:
    name: str
    where: str
    phase: str
    seconds: float
    children: list[ImportNode]


@dataclass
class Profile:
    """Apart from the summary's list of rounds, all figures are those of the median round."""

    summary: Summary
    seconds: float
    caches: str
    notes: list[str]
    errors: dict[str, str]
    account: list[Share]
    files: list[FileCost]
    blame: list[Blame]
    effects: list[Effect]
    barren_folders: list[BarrenFolder]
    advice: list[Advice]
    timeline: list[Stretch]
    growth: list[tuple[float, int, int]]  # moment, modules, memory
    import_tree: ImportNode
