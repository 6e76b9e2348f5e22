"""Whether `--skim` would help: estimated from the trace, and then tried."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections.abc import Iterator

from pytest_skim.profile import measure
from pytest_skim.profile.errors import tell
from pytest_skim.profile.graph import ImportGraph
from pytest_skim.profile.model import Advice
from pytest_skim.profile.text import duration
from pytest_skim.profile.trace import Trace
from pytest_skim.userfiles import counted

_WORTH_IT = 0.1  # of the start-up


def consider_skim(
    command: measure.Command, trace: Trace, graph: ImportGraph, may_try: bool
) -> Iterator[Advice | str]:
    """Advice if it was seen to help, and otherwise perhaps a note."""
    if trace.settings.is_skimming or trace.errors or not trace.selected:
        return
    enough = _WORTH_IT * (trace.seconds - trace.phase_seconds("tests"))
    if _seconds_of(trace.collected.keys() - trace.selected.keys(), trace, graph) >= enough:
        if may_try:
            yield _try(dataclasses.replace(command, runs_tests=False), trace)
    elif sum(trace.selected.values()) == sum(trace.collected.values()) and len(trace.selected) > 1:
        most = _seconds_of(set(trace.collected), trace, graph)
        if most >= enough:
            yield f"Test files take {duration(most)}. To see how much of it --skim saves, add `-- -k WORD`."


def _seconds_of(paths: set[str], trace: Trace, graph: ImportGraph) -> float:
    """These test files' own time, and that of the modules which nothing else imports."""
    files = (span for span in trace.spans if span.kind == "file" and span.name in paths)
    modules = graph.freed_by(graph.edges_from(f"file {path}" for path in paths))
    return sum(span.seconds_without_imports for span in files) + graph.seconds(modules)


def _try(command: measure.Command, plain: Trace) -> Advice | str:
    tell("collecting again, to see whether --skim helps")
    skimming = dataclasses.replace(command, arguments=["-p", "skim", "--skim", *command.arguments])
    try:
        # The run that fills the bytecode caches is slower for another reason.
        if plain.phase_seconds("tests") > plain.noticeable or (plain.writes_bytecode and not plain.is_warm):
            plain = measure.run(command)
        with tempfile.TemporaryDirectory(prefix="skim-") as cache:
            environment = {**os.environ, "SKIM_CACHE_DIR": cache}
            measure.run(skimming, environment)  # makes the records
            skimmed = measure.run(skimming, environment)
    except measure.PytestFailed as failure:
        cause = failure.output.strip().rpartition("\n")[2] or failure
        return f"--skim could not be tried; is skim installed beside pytest? {cause}"
    return verdict(plain, skimmed)


def verdict(plain: Trace, skimmed: Trace) -> Advice | str:
    if (skimmed.selected, skimmed.exit_code) != (plain.selected, plain.exit_code):
        return "--skim was tried, and selected other tests: `pytest --skim-verify` shows which."
    skipped, saves = len(plain.collected.keys() - skimmed.collected.keys()), plain.seconds - skimmed.seconds
    times = f"took {duration(skimmed.seconds)} in place of {duration(plain.seconds)}"
    if skipped and saves >= _WORTH_IT * plain.seconds:
        reason = f"tried: from its second run on, it skipped {counted(skipped, 'file')} and {times}"
        return Advice("skim", saves, reason, "pytest --skim")
    said = [line for line in skimmed.output.splitlines() if line.startswith("skim: ")]
    return " ".join([f"--skim was tried, and would not help: it {times}.", *said[-1:]])
