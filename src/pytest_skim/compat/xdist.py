"""pytest-xdist's controller and workers, and the line between them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest

_NAME = "skim"  # of skim's own events


def missing_names(config: pytest.Config) -> str:
    """A private name that `--skim-dist` needs and this xdist lacks, or nothing."""
    try:
        from xdist.remote import WorkerInteractor
        from xdist.workermanage import WorkerController

        session: Any = config.pluginmanager.get_plugin("dsession")
        _ = WorkerInteractor.sendevent, session.queue, session.shuttingdown, session._clone_node
        _ = WorkerController.process_from_remote, WorkerController.notify_inproc
        _ = session.worker_collectionfinish, session._failed_worker_collectreport
    except (ImportError, AttributeError) as error:
        return str(error)
    return ""


class ControllerEnd:
    """skim's events join xdist's own queue, so they are handled on its thread and in order."""

    def __init__(self, config: pytest.Config, handle: Callable[[Any, dict[str, Any]], None]) -> None:
        self._session: Any = config.pluginmanager.get_plugin("dsession")
        setattr(self._session, f"worker_{_NAME}", handle)
        # xdist would take each worker's tests for all there are.
        vars(self._session)["worker_collectionfinish"] = lambda **_: None

    @property
    def is_stopping(self) -> bool:
        return bool(self._session.shuttingdown or getattr(self._session, "shouldstop", False))

    def listen_to(self, node: Any) -> None:
        """Call in `pytest_configure_node`. xdist would take a worker down for an unknown event."""
        stock = node.process_from_remote

        def process(event: Any) -> None:
            if isinstance(event, tuple) and event[0] == _NAME:
                node.notify_inproc(_NAME, node=node, details=event[1])
            else:
                stock(event)

        node.process_from_remote = process

    def wake(self) -> None:
        """From any thread."""
        self._session.queue.put((_NAME, {"node": None, "details": {}}))

    def start_another(self, like: Any) -> None:
        self._session._clone_node(like)

    def end_status_line(self) -> None:
        status = getattr(self._session, "trdist", None)
        if getattr(status, "_isatty", False) and status is not None:
            status.rewrite("", newline=True)
            status._isatty = False  # or a late worker's status would overwrite the progress

    def report_collection_error(self, file: str, message: str) -> None:
        self._session._failed_worker_collectreport(None, pytest.CollectReport(file, "failed", message, []))


def tell_controller(config: pytest.Config, **details: object) -> None:
    plugins = config.pluginmanager.get_plugins()
    interactor: Any = next(plugin for plugin in plugins if type(plugin).__name__ == "WorkerInteractor")
    interactor.sendevent(_NAME, **details)


def start_fewer(config: pytest.Config, specs: list[Any], count: int) -> None:
    """Call in `pytest_xdist_setupnodes`. Schedulers and plugins wait for as many as the options have."""
    del specs[count:], config.option.tx[count:]
    config.option.numprocesses = len(specs)
