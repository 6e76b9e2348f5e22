"""Folders that cost a walk and hold no test, and the setting that keeps pytest out of them."""

from __future__ import annotations

import fnmatch
import shlex
from collections import defaultdict
from pathlib import Path

from pytest_skim.profile.model import Advice, BarrenFolder
from pytest_skim.profile.text import count, some
from pytest_skim.profile.trace import Trace, short_path

_MOST_TESTPATHS = 5


class Walk:
    """A folder is barren if nothing below it is a test file or a conftest, whose hooks may matter."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._root = Path(trace.settings.root)
        conftests = [span.name for span in trace.spans if span.kind == "conftest"]
        self._files = {Path(path) for path in (*trace.offered, *trace.collected, *conftests)}
        self._fruitful = {
            folder for parent in {file.parent for file in self._files} for folder in (parent, *parent.parents)
        }
        self._barren: dict[Path, list[float]] = defaultdict(list)
        if trace.settings.is_skimming:  # skim hides the files that it skips
            return
        for span in trace.spans:
            if span.kind == "folder" and (folder := Path(span.name)) not in self._fruitful:
                below_root = [above for above in (folder, *folder.parents) if self._root in above.parents]
                if tops := [above for above in below_root if above not in self._fruitful]:
                    self._barren[tops[-1]].append(span.seconds)

    def barren_folders(self) -> list[BarrenFolder]:
        found = [
            BarrenFolder(short_path(str(top)), sum(times), len(times)) for top, times in self._barren.items()
        ]
        return sorted(
            (folder for folder in found if folder.seconds > 0.001), key=lambda folder: -folder.seconds
        )

    def advice(self) -> list[Advice]:
        costly = [top for top, times in self._barren.items() if sum(times) > self._trace.noticeable / 2]
        costly.sort(key=lambda top: -sum(self._barren[top]))
        if self._trace.errors or not any(self._trace.collected.values()):
            return []  # the walk may have been cut short
        if (testpaths := self._testpaths()) and all(top.parent == self._root for top in costly):
            spared, setting = (
                [top for top in self._barren if top.parent == self._root],
                ["testpaths", *testpaths],
            )
        else:
            spared = [top for top in costly if self._is_safe(self._pattern(top))]
            # The setting replaces pytest's default list, so that has to be repeated.
            setting = ["norecursedirs", *self._trace.settings.norecursedirs, *map(self._pattern, spared)]
        spared.sort(key=lambda top: -sum(self._barren[top]))
        times = [seconds for top in spared for seconds in self._barren[top]]
        reason = f"pytest walks {count(len(times), 'folder')} with no test: {some([short_path(str(top)) for top in spared])}"
        values = [shlex.quote(value) if " " in value else value for value in setting[1:]]
        return [Advice("folders", sum(times), reason, f"{setting[0]} = {' '.join(values)}")] if spared else []

    def _testpaths(self) -> list[str]:
        """The few top folders that hold every test, if pytest was left to search the whole root."""
        files = [file for file in self._files if file != self._root / "conftest.py"]
        if not self._trace.settings.walks_everything or not all(
            self._root in file.parent.parents for file in files
        ):
            return []
        tops = sorted({file.relative_to(self._root).parts[0] for file in files})
        return tops if len(tops) <= _MOST_TESTPATHS else []

    def _pattern(self, folder: Path) -> str:
        """pytest matches a pattern against the end of a path, so a longer one hits fewer namesakes."""
        path = folder.relative_to(self._root).as_posix()
        return path if self._is_safe(path) else f"{self._root.name}/{path}"

    def _is_safe(self, pattern: str) -> bool:
        return not any(fnmatch.fnmatch(folder.as_posix(), f"*/{pattern}") for folder in self._fruitful)
