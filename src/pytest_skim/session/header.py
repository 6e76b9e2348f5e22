"""The project's `pytest_report_header` hooks, which like to show the commit and the time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import pytest

from pytest_skim.compat.items import places_to_keep
from pytest_skim.observe.keeping import Snapshot
from pytest_skim.session.workspace import Workspace


@contextlib.contextmanager
def watching(workspace: Workspace, plugins: list[object]) -> Iterator[None]:
    """Their text is only printed, so what they use is no input unless they also change something.

    That is observed on every run. A run in which they do has records of its own.
    """
    observer = workspace.observer
    with observer.resting():
        snapshot = Snapshot(observer, lambda: _places(workspace, plugins))
    before = observer.horizon, observer.watcher.writes
    with observer.collecting("", "", is_traced=True) as seen:
        yield
    with observer.resting():
        snapshot.overlook_writes()  # pytest's own are among them
        has_effect = seen.effects or seen.fills or seen.function_caches or snapshot.differs()
        if has_effect or before != (observer.horizon, observer.watcher.writes):
            seen.effects = {}
            observer.start_up.absorb(seen)
            observer.start_up.listed |= seen.listed
            workspace.set_records_apart("what pytest_report_header does")


def _places(workspace: Workspace, plugins: list[object]) -> dict[object, object]:
    config = workspace.config
    places = places_to_keep(config.pluginmanager.get_plugin("session"), plugins)  # type: ignore[arg-type]
    # It makes its folder for whoever asks first.
    return {key: value for key, value in places.items() if type(value) is not pytest.TempPathFactory}
