"""What the probe saw in one process."""

from __future__ import annotations

import functools
import linecache
import marshal
import os
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_skim.profile.model import Round


class Site(NamedTuple):
    path: str
    line: int

    def __str__(self) -> str:
        return f"{short_path(self.path)}:{self.line}"

    @property
    def source(self) -> str:
        return linecache.getline(self.path, self.line).strip()[:200]


class Edge(NamedTuple):
    """The importer is a module, or "file PATH", "conftest PATH", "plugin NAME", or "" for pytest."""

    importer: str
    module: str
    site: Site | None


@dataclass
class Span:
    """See `probe.ledger.Span`. `start` and `end` count from the launch of the process."""

    kind: str
    name: str
    phase: str
    site: Site | None
    start: float
    end: float
    seconds: float
    modules: int
    memory: int
    lines: list[tuple[Site, Site, float]]
    children: list[Span]

    def walk(self) -> Iterator[Span]:
        pending = [self]
        while pending:
            yield (span := pending.pop())
            pending.extend(reversed(span.children))

    @property
    def label(self) -> str:
        return short_path(self.name) or self.kind

    @property
    def import_seconds(self) -> float:
        return sum(
            child.seconds if child.kind == "import" else child.import_seconds for child in self.children
        )

    @property
    def seconds_without_imports(self) -> float:
        return self.seconds - self.import_seconds


@dataclass
class Settings:
    """From pytest's configuration. The defaults stand for a run that never began to collect."""

    root: str = ""
    norecursedirs: tuple[str, ...] = ()
    walks_everything: bool = False
    is_skimming: bool = False
    is_distributed: bool = False
    # The module of each installed plugin that shows no sign of use.
    idle_plugins: dict[str, str] = field(default_factory=dict)


class Trace:
    def __init__(self, data: bytes, launched: float, ended: float, exit_code: int, output: str = "") -> None:
        body, written = marshal.loads(data)
        raw = marshal.loads(body)
        self.output = output
        self.seconds = ended - launched
        self.exit_code = exit_code
        self.python: str = raw["python"]
        self.pytest: str = raw["pytest"]
        self.root = _span(raw["root"], launched)
        self.round = Round(self.seconds, max(self.root.end - raw["working"], 0.0), _usual(raw["paces"]))
        self.spans = list(self.root.walk())
        self.gc_pauses = [(start - launched, end - launched) for start, end in raw["gc_pauses"]]
        self.growth = [(moment - launched, modules, memory) for moment, modules, memory in raw["growth"]]
        self.preloaded: list[str] = raw["preloaded"]
        self.loaded: dict[str, str] = raw["loaded"]  # each module's file
        self.edges = [Edge(importer, module, site and Site(*site)) for importer, module, site in raw["edges"]]
        self.project_files = set(raw["project_files"])
        self.effects: list[tuple[str, str, Site | None, int]] = [
            (kind, detail, site and Site(*site), count) for kind, detail, site, count in raw["effects"]
        ]
        self.compiled: int = raw["compiled"]
        self.rewritten: int = raw["rewritten"]
        self.writes_bytecode: bool = raw["writes_bytecode"]
        self.collected: dict[str, int] = raw["collected"]  # tests by file
        self.selected: dict[str, int] = raw["selected"]
        self.offered: list[str] = raw["offered"]
        self.ignored: list[str] = raw["ignored"]
        self.errors: dict[str, str] = raw["errors"]
        self.settings = Settings(**raw["settings"])

        # Seconds, modules and bytes by phase and part. The probe cannot see its process begin or end.
        self.accounts = {(phase, part): totals for phase, part, *totals in raw["accounts"]}
        started, finished = raw["started"] - launched, written - launched
        for account, seconds in [
            (("interpreter", ""), started),
            (("gc", ""), raw["gc_seconds"]),
            (("profiler", ""), self.root.start - started + finished - self.root.end),
            (("exit", "interpreter"), self.seconds - finished),
        ]:
            self.accounts.setdefault(account, [0, 0, 0])[0] += seconds

    @property
    def is_warm(self) -> bool:
        """A few files are compiled on every run: those with errors, and generated ones."""
        return self.phase_seconds("rewriting", "compiling") < 0.02 * self.seconds

    @property
    def peak_memory(self) -> int:
        return max((memory for _, _, memory in self.growth), default=0)

    @property
    def noticeable(self) -> float:
        """The seconds below which a cost is not worth a reader's attention."""
        return max(0.01, 0.002 * (self.seconds - self.phase_seconds("tests")))

    def phase_seconds(self, *phases: str) -> float:
        return float(sum(totals[0] for (phase, _), totals in self.accounts.items() if phase in phases))

    def in_project(self, site: Site | None) -> bool:
        return site is not None and site.path in self.project_files


def _usual(paces: list[float]) -> float:
    """The mean without the slowest tenth, which were interrupted."""
    return statistics.fmean(sorted(paces)[: len(paces) - len(paces) // 10])


def _span(raw: tuple[Any, ...], origin: float) -> Span:
    kind, name, phase, site, start, end, seconds, modules, memory, lines, children = raw
    lines = [(Site(*outer), Site(*inner), share) for outer, inner, share in lines]
    children = [_span(child, origin) for child in children]
    site = site and Site(*site)
    return Span(
        kind, name, phase, site, start - origin, end - origin, seconds, modules, memory, lines, children
    )


@functools.cache
def short_path(path: str) -> str:
    """From the current folder, or for a library from where it is installed. Other names stay as they are."""
    if not os.path.isabs(path):
        return path
    in_library = re.search(r"[/\\](?:site|dist)-packages[/\\](.+)", path)
    try:
        short = in_library[1] if in_library else os.path.relpath(path)
    except ValueError:  # on another drive
        short = path
    return short.replace(os.sep, "/")
