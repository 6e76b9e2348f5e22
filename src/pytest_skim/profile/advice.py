"""Changes that would shorten start-up, each with what it would save."""

from __future__ import annotations

import linecache
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from pytest_skim.profile.defer.plan import plan
from pytest_skim.profile.errors import ProfileError
from pytest_skim.profile.folders import Walk
from pytest_skim.profile.graph import ImportGraph
from pytest_skim.profile.model import Advice
from pytest_skim.profile.trace import Site, Trace, short_path
from pytest_skim.userfiles import counted, some_of

_MOST_CANDIDATES = 40
_MOST_PATHS = 3
_WORTH_DEFERRING = 0.02  # of the start-up; reading the files for less would cost more than it could save


def advise(trace: Trace, graph: ImportGraph, walk: Walk, tried: list[Advice]) -> list[Advice]:
    found = [
        *_imports(trace, graph),
        *_plugins(trace, graph),
        *walk.advice(),
        *_bytecode(trace),
        *tried,
    ]
    return sorted((one for one in found if one.saves >= 2 * trace.noticeable), key=lambda one: -one.saves)


def _imports(trace: Trace, graph: ImportGraph) -> Iterator[Advice]:
    """Modules that would stay unloaded if `skim defer` moved each of the project's imports of them."""
    spans = [span for span in trace.spans if span.kind == "import" and trace.in_project(span.site)]
    enough = max(2 * trace.noticeable, _WORTH_DEFERRING * (trace.seconds - trace.phase_seconds("tests")))
    spans = [span for span in spans if span.seconds >= enough]
    spans.sort(key=lambda span: -span.seconds)
    candidates = dict.fromkeys(name for span in spans for name in (span.name.partition(".")[0], span.name))
    spoken_for: set[str] = set()
    for module in list(candidates)[:_MOST_CANDIDATES]:
        # A library that imports the module would bring it back, so it has to be deferred as well.
        modules = [module, *graph.libraries_importing(module)]
        edges = [edge for name in modules for edge in graph.edges_into(name) if trace.in_project(edge.site)]
        sites = sorted({edge.site for edge in edges if edge.site})
        if module not in (freed := graph.freed_by(edges) - spoken_for):
            continue
        if graph.seconds(freed) >= enough and _can_defer(modules, sites):
            spoken_for |= freed
            options = [word for name in modules for word in ("--module", name)]
            command = shlex.join(["skim", "defer", "--write", *options, *_paths(trace, sites)])
            reason = f"only functions use what is imported at {some_of([*map(str, sites)], 1)}"
            yield Advice("defer", graph.seconds(freed), reason, command)


def _can_defer(modules: list[str], sites: list[Site]) -> bool:
    # One line that has to stay settles it, and the short files are the quickest to tell.
    for path in sorted({site.path for site in sites}, key=_size):
        own = [site for site in sites if site.path == path]
        if not all(linecache.getline(*site).startswith(("import ", "from ", "lazy ")) for site in own):
            return False
        try:
            moved = {move.binding.line for move in plan(Path(path), modules).moves}
        except ProfileError:
            return False
        if any(site.line not in moved for site in own):
            return False
    return True


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def _paths(trace: Trace, sites: list[Site]) -> list[str]:
    paths = sorted({site.path for site in sites})
    tests = [path for path in paths if path in trace.collected or path.endswith("conftest.py")]
    if len(tests) > _MOST_PATHS:
        paths = [os.path.commonpath(tests), *(path for path in paths if path not in tests)]
    return [short_path(path) for path in paths]


def _plugins(trace: Trace, graph: ImportGraph) -> Iterator[Advice]:
    if trace.errors or not trace.selected:
        return  # the tests that need a plugin may be missing
    for name, module in trace.settings.idle_plugins.items():
        is_imported = any(trace.in_project(edge.site) for edge in graph.edges_into(module.partition(".")[0]))
        if name == "skim" or is_imported:
            continue
        spent = sum(trace.accounts.get((phase, name), [0])[0] for phase in ("plugins", "hooks"))
        spans = [span for span in trace.spans if span.kind in ("plugin", "hook")]
        loaded = {
            below.name for span in spans if span.name.partition("::")[0] == name for below in span.walk()
        }
        still_needed = loaded - graph.freed_by(graph.edges_from([f"plugin {name}"]))
        reason = "it looks unused: check that you need none of its settings or hooks"
        yield Advice("plugin", spent - graph.seconds(still_needed), reason, shlex.join(["-p", f"no:{name}"]))


def _bytecode(trace: Trace) -> Iterator[Advice]:
    if trace.is_warm:
        return
    reason = f"{counted(trace.compiled + trace.rewritten, 'file')} had no bytecode"
    if trace.writes_bytecode:
        reason, change = f"{reason}; the next run here has", "in CI, cache the __pycache__ folders"
    else:
        reason, change = f"{reason}, and none is being written", "unset PYTHONDONTWRITEBYTECODE"
    yield Advice("bytecode", trace.phase_seconds("rewriting", "compiling"), reason, change)
