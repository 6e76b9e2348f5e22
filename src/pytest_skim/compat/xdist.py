"""pytest-xdist's controller and workers, and the line between them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pytest

_NAME = "skim"  # of skim's own events and commands


def missing_names(config: pytest.Config) -> str:
    """A private name that `--skim-dist` needs and this xdist or pytest lacks, or nothing."""
    try:
        from _pytest.logging import caplog_records_key  # noqa: F401
        from _pytest.runner import SetupState
        from _pytest.warnings import catch_warnings_for_item  # noqa: F401
        from xdist.remote import WorkerInteractor
        from xdist.workermanage import WorkerController

        session: Any = config.pluginmanager.get_plugin("dsession")
        _ = SetupState.teardown_exact, WorkerInteractor.sendevent, session.queue, session.shuttingdown
        _ = WorkerController.process_from_remote, WorkerController.notify_inproc, WorkerController.sendcommand
        _ = session.worker_collectionfinish, session._failed_worker_collectreport, session.sched
    except (ImportError, AttributeError) as error:
        return str(error)
    return ""


class ControllerEnd:
    """skim's events join xdist's own queue, so they are handled on its thread and in order."""

    def __init__(self, config: pytest.Config, handle: Callable[[Any, str, dict[str, Any]], None]) -> None:
        self._session: Any = config.pluginmanager.get_plugin("dsession")
        setattr(self._session, f"worker_{_NAME}", handle)

    @property
    def is_stopping(self) -> bool:
        return bool(self._session.shuttingdown or getattr(self._session, "shouldstop", False))

    def listen_to(self, node: Any) -> None:
        """Call in `pytest_configure_node`. xdist would take a worker down for an unknown event."""
        stock = node.process_from_remote

        def process(event: Any) -> None:
            if isinstance(event, tuple) and event[0] == _NAME:
                node.notify_inproc(_NAME, node=node, **event[1])
            else:
                stock(event)

        node.process_from_remote = process

    def post(self, event: str) -> None:
        """From any thread."""
        self._session.queue.put((_NAME, {"node": None, "event": event, "details": {}}))

    def send(self, node: Any, command: str, **details: object) -> None:
        with contextlib.suppress(OSError):  # the news of its death is on the way
            node.sendcommand(_NAME, command=command, details=details)

    def use_scheduler(self, scheduler: Any) -> None:
        for node in self._session.sched.nodes:
            scheduler.add_node(node)
        self._session.sched = scheduler

    def ignore_collections(self) -> None:
        """Each worker will say that it has collected nothing."""
        self._session.worker_collectionfinish = lambda **_: None
        status = getattr(self._session, "trdist", None)
        if getattr(status, "_isatty", False) and status is not None:
            status.rewrite("", newline=True)
            status._isatty = False  # or a late worker's status would overwrite the progress

    def report_collection_error(self, file: str, message: str) -> None:
        self._session._failed_worker_collectreport(None, pytest.CollectReport(file, "failed", message, []))


class WorkerEnd:
    def __init__(self, config: pytest.Config) -> None:
        plugins = config.pluginmanager.get_plugins()
        self._interactor: Any = next(p for p in plugins if type(p).__name__ == "WorkerInteractor")

    def listen(self, handle: Callable[[str, Mapping[str, Any]], None]) -> None:
        """`handle` runs on execnet's thread. Anything but a command of skim's means "stop"."""

        def receive(message: Any) -> None:
            if message is not None and message[0] == _NAME:
                handle(message[1]["command"], message[1]["details"])
            else:
                handle("stop", {})

        self._interactor.channel.setcallback(receive, endmarker=None)

    def send(self, event: str, **details: object) -> None:
        self._interactor.sendevent(_NAME, event=event, details=details)

    def begin_test(self, index: int) -> None:
        """Reports are checked against the item at this index of `session.items`."""
        getattr(self._interactor, "_sleep_before_first_test", lambda: None)()  # --ramp
        self._interactor.item_index = index

    def end_test(self, index: int, seconds: float) -> None:
        self._interactor.sendevent("runtest_protocol_complete", item_index=index, duration=seconds)


@contextlib.contextmanager
def filtered_warnings(config: pytest.Config, item: pytest.Item | None) -> Iterator[None]:
    """As during a test, or without one as during collection."""
    from _pytest.warnings import catch_warnings_for_item

    with catch_warnings_for_item(
        config=config, ihook=config.hook, when="runtest" if item else "collect", item=item
    ):
        yield


def needs_teardown(session: pytest.Session, towards: Any) -> bool:
    """Whether fixtures of something other than this node and its parents are set up."""
    return not set(session._setupstate.stack) <= set(towards.listchain() if towards else ())


def has_fixtures_outside(session: pytest.Session, folder: pytest.Collector) -> bool:
    """Whether more would end on the way to this folder than each node's own `teardown`."""
    stack, kept = session._setupstate.stack, folder.listchain()
    return any(len(finalizers) > 1 for node, (finalizers, _) in stack.items() if node not in kept)


@contextlib.contextmanager
def reopened(item: Any) -> Iterator[None]:
    """Gives a finished test back what teardown hooks expect of it."""
    from _pytest.logging import caplog_records_key

    item.stash[caplog_records_key] = {}
    if has_request := hasattr(item, "_request"):
        item._initrequest()
    try:
        yield
    finally:
        if has_request:
            item._request, item.funcargs = False, None


def tear_down(session: pytest.Session, towards: Any) -> None:
    """All fixtures but those of this node and its parents. With None, the session's too."""
    session._setupstate.teardown_exact(towards)
