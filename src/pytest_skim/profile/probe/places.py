"""Finds the line to blame in a stack of frames."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from pytest_skim.profile.probe.ledger import Site

PROJECT, LIBRARY, TOOLING = "project", "library", "tooling"
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SKIM = os.path.abspath(os.path.join(__file__, *[os.pardir] * 3)) + os.sep


class Owners(dict[str, str]):
    """Whose code each file is. All that is neither installed nor part of Python is the project's."""

    def __missing__(self, path: str) -> str:
        folders = path.split(os.sep)[:-1]
        if not folders or path.startswith(("<", _SKIM)) or _is_pytest(folders):
            owner = TOOLING
        elif "site-packages" in folders or "dist-packages" in folders:
            owner = LIBRARY
        else:
            owner = TOOLING if path.startswith(_STANDARD_LIBRARY) else PROJECT
        self[path] = owner
        return owner

    def own_line(self, frame: FrameType) -> Site | None:
        return None if self[path := frame.f_code.co_filename] is TOOLING else (path, frame.f_lineno or 1)

    def nearest(self, frame: FrameType | None, stop: FrameType | None) -> Site | None:
        """The project's innermost line above `stop`, or failing that a library's outermost."""
        library = None
        while frame is not None and frame is not stop:
            owner = self[frame.f_code.co_filename]
            if owner is PROJECT:
                return _site(frame)
            if owner is LIBRARY:
                library = frame
            frame = frame.f_back
        return library and _site(library)

    def extremes(self, frame: FrameType | None, stop: FrameType | None) -> tuple[Site, Site] | None:
        """The project's outermost and innermost lines above `stop`, or failing that a library's."""
        frames: dict[str, list[FrameType]] = {PROJECT: [], LIBRARY: [], TOOLING: []}
        while frame is not None and frame is not stop:
            frames[self[frame.f_code.co_filename]].append(frame)
            frame = frame.f_back
        found = frames[PROJECT] or frames[LIBRARY]
        return (_site(found[-1]), _site(found[0])) if found else None


def _is_pytest(folders: list[str]) -> bool:
    is_installed = any(folder.endswith("-packages") for folder in folders[-2:-1])
    return "_pytest" in folders or (is_installed and folders[-1] in ("pytest", "pluggy"))


def _site(frame: FrameType) -> Site:
    return frame.f_code.co_filename, frame.f_lineno or 1
