"""The account: every moment of the main thread is charged to exactly one phase."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from time import perf_counter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Account = tuple[str, str]  # a phase, and the plugin or file within it
    Site = tuple[str, int]

BRIEF = 0.001  # seconds: the resolution of the span tree
_BETWEEN_READINGS = 0.005  # seconds, for memory
_READINGS_PER_PACE = 2
_PASSING = (
    os.path.abspath(os.path.join(__file__, *[os.pardir] * 3)) + os.sep,
    "<frozen importlib._bootstrap>",
)


class Span:
    """A stretch of work, such as one import or one hook call. Its figures include its children's."""

    __slots__ = (
        *("kind", "name", "account", "importer", "frame", "site"),
        *("start", "end", "seconds", "modules", "memory", "children", "lines"),
    )

    def __init__(
        self, kind: str, name: str, account: Account, importer: str, frame: FrameType | None
    ) -> None:
        self.kind, self.name, self.account = kind, name, account
        self.importer = importer  # the node of the import graph that needs what is imported here
        self.frame = frame  # the frames below this one belong to enclosing spans
        self.site: Site | None = None
        self.start = self.end = self.seconds = 0.0
        self.modules = self.memory = 0
        # Each object that the probe keeps makes garbage collection slower, and most spans need neither.
        self.children: list[Span] | None = None
        self.lines: dict[tuple[Site, Site], float] | None = None  # sampled, by outermost and innermost line

    def to_data(self) -> tuple[Any, ...]:
        lines = [(*sites, seconds) for sites, seconds in list(self.lines.items())] if self.lines else ()
        children = [child.to_data() for child in self.children] if self.children else ()
        figures = self.start, self.end, self.seconds, self.modules, self.memory
        return self.kind, self.name, self.account[0], self.site, *figures, lines, children


class Ledger:
    """A stack of open spans. The innermost one's account pays for time, new modules and memory.

    Durations are read from a clock that stands still during garbage collection: a pause falls on
    whichever line happens to allocate next, and that line is not to blame for it.
    """

    def __init__(self) -> None:
        self.thread = get_ident()
        self.gc_seconds = 0.0
        self.gc_pauses: list[tuple[float, float]] = []
        self.growth: list[tuple[float, int, int]] = []  # moment, modules, memory
        self.paces: list[float] = []
        self.on_reading: Callable[[], object] = lambda: None
        self.root = Span("root", "", ("pytest", "start-up"), "", None)
        self.stack = [self.root]
        self._read_memory = _memory_reader()
        self.memory = self._read_memory()
        self.modules = len(sys.modules)
        self.accounts: dict[Account, list[float]] = {("interpreter", ""): [0, self.modules, self.memory]}
        self.settled = self._memory_read = self._gc_started = self.root.start = perf_counter()

    def clock(self) -> float:
        while True:
            paused, now = self.gc_seconds, perf_counter()
            if paused == self.gc_seconds:  # no collection came between the two readings
                return now - paused

    def on_gc(self, stage: str, _: object) -> None:
        now = perf_counter()
        if stage == "start":
            self._gc_started = now
            return
        self.gc_seconds += now - self._gc_started
        if now - self._gc_started > BRIEF:
            self.gc_pauses.append((self._gc_started, now))

    def settle(self) -> None:
        """Charge what happened since the last call to the innermost span's account."""
        paused, now, modules = self.gc_seconds, perf_counter(), len(sys.modules)
        now = now - paused if paused == self.gc_seconds else self.clock()
        account = self.stack[-1].account
        totals = self.accounts.get(account) or self.accounts.setdefault(account, [0, 0, 0])
        totals[0] += now - self.settled
        totals[1] += modules - self.modules
        self.settled, self.modules = now, modules
        if now - self._memory_read > _BETWEEN_READINGS:
            memory = self._read_memory()
            totals[2] += memory - self.memory
            self._memory_read, self.memory = now, memory
            self.growth.append((now + self.gc_seconds, modules, memory))
            if len(self.growth) % _READINGS_PER_PACE == 1:
                self.paces.append(_pace())
            self.on_reading()

    def enter(
        self, kind: str, name: str, account: Account, frame: FrameType | None, importer: str = ""
    ) -> Span:
        self.settle()
        span = Span(kind, name, account, importer or self.stack[-1].importer, frame)
        span.start = self.settled + self.gc_seconds
        span.seconds, span.modules, span.memory = -self.settled, -self.modules, -self.memory
        self.stack.append(span)
        return span

    def leave(self, span: Span, keep: bool = False) -> None:
        """A brief span is left out of the tree unless it is to be kept. Its account has been charged."""
        self.settle()
        if self.stack[-1] is span:
            self.stack.pop()
        else:  # greenlets switch stacks within a thread
            self.stack.remove(span)
        span.frame = None
        span.seconds += self.settled
        if keep or span.children or span.lines or span.seconds > BRIEF:
            span.end = self.settled + self.gc_seconds
            span.modules += self.modules
            span.memory += self.memory
            parent = self.stack[-1]
            parent.children = parent.children or []
            parent.children.append(span)

    def begin(
        self, kind: str, name: str, account: Account, importer: str = "", frame: FrameType | None = None
    ) -> Callable[[], None] | None:
        """Enter a span in the main thread, above the probe's caller. Returns what leaves it."""
        if get_ident() != self.thread:
            return None
        span = self.enter(kind, name, account, frame or caller(), importer)
        return lambda: self.leave(span)

    def is_main_thread(self) -> bool:
        return get_ident() == self.thread


def caller() -> FrameType | None:
    """The innermost frame that is not the probe's. The probe's own are gone when the work begins."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code.co_filename.startswith(_PASSING):
        frame = frame.f_back
    return frame


def _pace() -> float:
    """The microseconds that a fixed scrap of work takes just now. Baselines rely on it staying the same."""
    started = perf_counter()
    for number in range(100):
        str(number).encode().hex()
    return (perf_counter() - started) * 1e6


def _memory_reader() -> Callable[[], int]:
    """Resident bytes on Linux, their peak so far on macOS, and 0 on Windows."""
    if sys.platform == "win32":
        return lambda: 0
    if not os.path.exists("/proc/self/statm"):
        from resource import RUSAGE_SELF, getrusage

        unit = 1 if sys.platform == "darwin" else 1024
        return lambda: getrusage(RUSAGE_SELF).ru_maxrss * unit
    # Linux's peak starts at that of the parent process, so it would hide the first megabytes.
    statm, page, pread = os.open("/proc/self/statm", os.O_RDONLY), os.sysconf("SC_PAGE_SIZE"), os.pread

    def read() -> int:
        try:
            return int(pread(statm, 128, 0).split()[1]) * page
        except (OSError, IndexError, ValueError):  # the project closed the descriptor
            return 0

    return read
