"""The command lines that start Python and pytest in a new process. `skim list` loads this before pytest."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NamedTuple


class Python(NamedTuple):
    executable: str = sys.executable
    imports_from_here: bool = True  # `python -m` has the working folder on `sys.path`, and a script does not
    flags: Sequence[str] = ()

    @classmethod
    def like_this_process(cls) -> Python:
        """Started as `skim` or `pytest`, its pytest is `pytest`; with `-m`, it is `python -m pytest`."""
        flags = ["-O"] * sys.flags.optimize + [f"-W{option}" for option in sys.warnoptions]
        return cls(sys.executable, was_started_as_module(), flags)

    def command(self, *arguments: str) -> list[str]:
        safe_path = [] if self.imports_from_here else ["-P"]
        return [self.executable, *self.flags, *safe_path, *arguments]

    def pytest(self, *arguments: str) -> list[str]:
        return self.command("-m", "pytest", *arguments)


def was_started_as_module() -> bool:
    """With the working folder on `sys.path`, which `-P` takes away."""
    return getattr(sys.modules["__main__"], "__spec__", None) is not None and not sys.flags.safe_path
