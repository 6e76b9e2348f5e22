"""Folders that cost a walk and hold no test, and the setting that keeps pytest out of them."""

from __future__ import annotations

import fnmatch
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pytest_skim.guard.audit.patterns import matching
from pytest_skim.profile.model import Advice, BarrenFolder
from pytest_skim.profile.trace import Trace, short_path
from pytest_skim.userfiles import counted, some_of

_MOST_TESTPATHS = 5
_WORTH_LISTING = 0.005  # seconds


class Walk:
    """A folder is barren if nothing below it is a test file or a conftest, whose hooks may matter."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._root = Path(trace.settings.root)
        conftests = [span.name for span in trace.spans if span.kind == "conftest"]
        self._files = {Path(path) for path in (*trace.offered, *trace.collected, *conftests)}
        # What this run ignores may hold tests for another, which the advice must not lose.
        self._files |= {path / "*" if path.is_dir() else path for path in self._set_aside()}
        parents = {file.parent for file in self._files}
        self._fruitful = parents.union(*(parent.parents for parent in parents))
        walked: dict[Path, list[float]] = defaultdict(list)
        for span in trace.spans:
            # Under skim, a folder whose files are all skipped would look barren.
            if (
                span.kind == "folder"
                and not trace.settings.is_skimming
                and (top := self._barren_top(Path(span.name)))
            ):
                walked[top].append(span.seconds)
        self._barren = {
            top: BarrenFolder(short_path(str(top)), sum(times), len(times))
            for top, times in sorted(walked.items(), key=lambda item: -sum(item[1]))
        }

    def barren_folders(self) -> list[BarrenFolder]:
        return [folder for folder in self._barren.values() if folder.seconds >= _WORTH_LISTING]

    def advice(self) -> Iterator[Advice]:
        if self._trace.errors or not any(self._trace.collected.values()):
            return  # the walk may have been cut short
        costly = [top for top, folder in self._barren.items() if folder.seconds > self._trace.noticeable / 2]
        if (testpaths := self._testpaths()) and all(top.parent == self._root for top in costly):
            yield self._advice(
                "testpaths", testpaths, [top for top in self._barren if top.parent == self._root]
            )
        else:
            spared = [top for top in costly if self._is_safe(self._pattern(top))]
            # The setting replaces pytest's default list, so that has to be repeated.
            patterns = [*self._trace.settings.norecursedirs, *map(self._pattern, spared)]
            yield self._advice("norecursedirs", patterns, spared)

    def _set_aside(self) -> Iterator[Path]:
        for path in map(Path, self._trace.ignored):
            if not path.is_dir():
                if path.suffix == ".py" and path.name != "setup.py":
                    yield path
            elif (
                not matching(self._trace.settings.norecursedirs, path) and not (path / "pyvenv.cfg").exists()
            ):
                yield path

    def _advice(self, setting: str, values: list[str], spared: list[Path]) -> Advice:
        folders = [self._barren[top] for top in spared]
        walked, names = sum(folder.folders for folder in folders), [folder.path for folder in folders]
        words = [shlex.quote(value) if " " in value else value for value in values]
        return Advice(
            kind="folders",
            saves=sum(folder.seconds for folder in folders),
            reason=f"pytest walks {counted(walked, 'folder')} with no test: {some_of(names)}",
            change=" ".join([setting, "=", *words]),
        )

    def _barren_top(self, folder: Path) -> Path | None:
        """The highest barren folder that holds this one."""
        if folder in self._fruitful or self._root not in folder.parents:
            return None
        return self._barren_top(folder.parent) or folder

    def _testpaths(self) -> list[str]:
        """The few top folders that hold every test, if pytest was left to search the whole root."""
        files = self._files - {self._root / "conftest.py"}
        folders = {file.parent for file in files}
        if not self._trace.settings.walks_everything or any(self._root not in one.parents for one in folders):
            return []
        tops = sorted({file.relative_to(self._root).parts[0] for file in files})
        return tops if len(tops) <= _MOST_TESTPATHS else []

    def _pattern(self, folder: Path) -> str:
        """pytest matches a pattern against the end of a path, so a longer one hits fewer namesakes."""
        path = folder.relative_to(self._root).as_posix()
        return path if self._is_safe(path) else f"{self._root.name}/{path}"

    def _is_safe(self, pattern: str) -> bool:
        return not any(fnmatch.fnmatch(folder.as_posix(), f"*/{pattern}") for folder in self._fruitful)
