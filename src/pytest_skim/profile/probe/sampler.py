"""Splits each span's own time among lines, by looking at the main thread now and then.

A trace function would be exact, but would slow every call down and displace coverage and debuggers.
"""

from __future__ import annotations

import sys
from _thread import allocate_lock, start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pytest_skim.profile.probe.ledger import Ledger
    from pytest_skim.profile.probe.places import Owners

# Each look stops the main thread, and a long start-up has no use for milliseconds.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL, _SHARE_OF_ELAPSED = 0.004, 0.025, 0.005
_SWITCH_INTERVAL = sys.getswitchinterval()  # a busy main thread gives way only after this


class Sampler:
    def __init__(self, ledger: Ledger, owners: Owners) -> None:
        self._ledger, self._owners = ledger, owners
        self._running = allocate_lock()

    def start(self) -> None:
        self._running.acquire()
        start_new_thread(self._sample_until_stopped, ())

    def stop(self) -> None:
        self._running.release()

    def _sample_until_stopped(self) -> None:
        ledger = self._ledger
        previous = started = ledger.clock()
        while not self._running.acquire(timeout=(interval := _interval(previous - started))):
            now, span = ledger.clock(), ledger.stack[-1]
            sites = self._owners.extremes(sys._current_frames().get(ledger.thread), span.frame)
            if sites:
                # After a long call into C, the time before this span began is not this line's.
                seconds = min(now - previous, now - ledger.settled + interval + _SWITCH_INTERVAL)
                span.lines[sites] = span.lines.get(sites, 0) + max(seconds, 0)
            previous = now


def _interval(elapsed: float) -> float:
    return min(max(elapsed * _SHARE_OF_ELAPSED, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
