"""Splits each span's own time among lines, by looking at the main thread now and then.

A trace function would be exact, but would slow every call down and displace coverage and debuggers.
"""

from __future__ import annotations

import os
import sys
from _thread import allocate_lock, get_native_id, start_new_thread
from os import access

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pytest_skim.profile.probe.ledger import Ledger
    from pytest_skim.profile.probe.places import Owners

# Each look stops the main thread, and a long start-up has no use for milliseconds.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL, _SHARE_OF_ELAPSED = 0.008, 0.025, 0.01
_SWITCH_INTERVAL = sys.getswitchinterval()  # a busy main thread gives way only after this


class Sampler:
    def __init__(self, ledger: Ledger, owners: Owners) -> None:
        self._ledger, self._owners = ledger, owners
        self._running, self._busy = allocate_lock(), allocate_lock()
        self._is_on, self._task = False, ""

    def start(self) -> None:
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._pause, after_in_child=self.stop)
        self._ledger.on_reading = self._resume
        self._resume()

    def stop(self) -> None:
        self._ledger.on_reading = lambda: None
        self._pause()

    def _resume(self) -> None:
        if not self._is_on:
            self._running.acquire(blocking=False)
            self._busy.acquire()
            start_new_thread(self._sample_and_end, ())
            self._is_on = True

    def _pause(self) -> None:
        """Python warns of a fork while the system knows of a second thread."""
        if self._is_on:
            self._is_on = False
            self._running.release()
            with self._busy:
                while access(self._task, os.F_OK):
                    os.sched_yield()

    def _sample_and_end(self) -> None:
        try:
            self._task = f"/proc/self/task/{get_native_id()}"
            self._sample_until_stopped()
        finally:
            self._busy.release()

    def _sample_until_stopped(self) -> None:
        ledger = self._ledger
        previous, started = ledger.clock(), ledger.root.start
        while not self._running.acquire(timeout=(interval := _interval(previous - started))):
            now, span = ledger.clock(), ledger.stack[-1]
            sites = self._owners.extremes(sys._current_frames().get(ledger.thread), span.frame)
            if sites:
                # After a long call into C, the time before this span began is not this line's.
                seconds = min(now - previous, now - ledger.settled + interval + _SWITCH_INTERVAL)
                span.lines = span.lines or {}
                span.lines[sites] = span.lines.get(sites, 0) + max(seconds, 0)
            previous = now


def _interval(elapsed: float) -> float:
    return min(max(elapsed * _SHARE_OF_ELAPSED, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
