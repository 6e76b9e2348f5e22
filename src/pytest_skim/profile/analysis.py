"""Traces -> Profile."""

from __future__ import annotations

import datetime
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pytest_skim.profile import charts, origin
from pytest_skim.profile.advice import advise
from pytest_skim.profile.blame import blame
from pytest_skim.profile.folders import Walk
from pytest_skim.profile.graph import ImportGraph
from pytest_skim.profile.measure import Command
from pytest_skim.profile.model import PHASES, Advice, Cost, Effect, FileCost, Profile, Share, Summary
from pytest_skim.profile.text import MEGABYTE
from pytest_skim.profile.trace import Span, Trace, short_path
from pytest_skim.profile.trial import consider_skim
from pytest_skim.userfiles import counted

_LARGEST_FILES = 30


def analyse(command: Command, traces: Sequence[Trace], tries_skim: bool) -> Profile:
    trace = sorted(traces, key=lambda one: one.seconds)[(len(traces) - 1) // 2]
    graph, walk = ImportGraph(trace), Walk(trace)
    account, blamed = _account(trace), blame(trace, graph)
    on_skim = list(consider_skim(command, trace, graph, tries_skim))
    commit, dirty = origin.commit()
    summary = Summary(
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        machine=origin.machine(trace),
        commit=commit,
        dirty=dirty,
        arguments=list(command.arguments),
        runs_tests=command.runs_tests,
        exit_code=next((one.exit_code for one in traces if one.exit_code), 0),
        tests=sum(trace.selected.values()),
        warm=trace.is_warm,
        rounds=[one.round for one in traces],
        memory=statistics.median_low(one.peak_memory for one in traces),
        memory_by_file=_memory_by_file(trace),
        phases={phase.name: phase.seconds for phase in account},
        costs=[Cost(entry.where, entry.code, entry.seconds) for entry in blamed],
        modules=_modules(trace),
    )
    return Profile(
        summary=summary,
        seconds=trace.seconds,
        caches=_caches(trace),
        notes=[*_notes(trace, command), *(one for one in on_skim if isinstance(one, str))],
        errors={short_path(path): message for path, message in trace.errors.items()},
        account=account,
        files=_files(trace),
        blame=blamed,
        effects=_effects(trace),
        barren_folders=walk.barren_folders(),
        advice=advise(trace, graph, walk, [one for one in on_skim if isinstance(one, Advice)]),
        timeline=charts.timeline(trace),
        growth=charts.growth(trace),
        import_tree=charts.import_tree(trace),
    )


def _account(trace: Trace) -> list[Share]:
    phases = {name: Share(name, 0, 0, 0, []) for name in PHASES}
    costliest_first = sorted(trace.accounts.items(), key=lambda item: -item[1][0])
    for (name, part), (seconds, modules, memory) in costliest_first:
        phase = phases[name]
        phase.seconds += seconds
        phase.modules += modules
        phase.memory += memory
        if part:
            phase.parts.append(Share(short_path(part), seconds, modules, memory, []))
    return list(phases.values())


def _caches(trace: Trace) -> str:
    if trace.is_warm:
        return "caches were warm"
    return f"caches were cold: {counted(trace.rewritten, 'file')} rewritten, {trace.compiled:,} compiled"


def _notes(trace: Trace, command: Command) -> Iterator[str]:
    if trace.settings.is_distributed:
        yield "With -n only the workers collect, and they are not measured: add -n0."
    if "skim: starting again" in trace.output:
        yield "skim started pytest again, and that second run counts as exit."
    if not command.imports_from_here and any("No module named" in error for error in trace.errors.values()):
        yield "If you run your tests with `python -m pytest`, use `python -m pytest_skim profile`."


def _files(trace: Trace) -> list[FileCost]:
    files = {
        path: FileCost(short_path(path), 0, 0, 0, 0, tests, trace.selected.get(path, 0))
        for path, tests in trace.collected.items()
    }
    for span in trace.spans:
        if span.kind == "file" and (file := files.get(span.name)):  # its classes have spans of their own
            file.seconds += span.seconds
            file.import_seconds += span.import_seconds
            file.modules += span.modules
            file.memory += span.memory
    return sorted(files.values(), key=lambda file: -file.seconds)


def _memory_by_file(trace: Trace) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for span in trace.spans:
        if span.kind in ("file", "conftest", "plugin"):
            sizes[span.name] += span.memory
    return {short_path(name): size for name, size in sizes.most_common(_LARGEST_FILES) if size > MEGABYTE}


def _effects(trace: Trace) -> list[Effect]:
    """The project's own first. A line that waits for its subprocess may sleep, which is no news."""
    waiting = {site for kind, _, site, _ in trace.effects if kind == "subprocess"}
    effects = sorted(trace.effects, key=lambda effect: not trace.in_project(effect[2]))
    return [
        Effect(kind, detail, str(site or "pytest"), times)
        for kind, detail, site, times in effects
        if kind != "sleep" or site not in waiting
    ]


def _modules(trace: Trace) -> dict[str, list[str]]:
    """Each module under the last line of the project on the way to it."""
    uncounted = {*trace.collected, *(span.name for span in trace.spans if span.kind == "conftest")}
    modules = defaultdict(set, interpreter=set(trace.preloaded))

    def visit(span: Span, place: str) -> None:
        if trace.in_project(span.site):
            place = str(span.site)
        elif span.kind in ("file", "conftest"):
            place = short_path(span.name)
        elif span.kind in ("plugin", "hook"):
            place = f"{span.kind} {span.label}"
        if span.kind == "import" and trace.loaded[span.name] not in uncounted:
            modules[place].add(span.name)
        for child in span.children:
            visit(child, place)

    visit(trace.root, "pytest")
    return {place: sorted(names) for place, names in sorted(modules.items())}
