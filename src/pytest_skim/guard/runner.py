"""The command with which a project runs pytest."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path
from typing import NamedTuple

from pytest_skim import userfiles
from pytest_skim.guard.audit.config_files import NAMES as CONFIG_FILES
from pytest_skim.session.launch import Python
from pytest_skim.userfiles import Problem

_PROJECT_FILES = (*CONFIG_FILES, "setup.py")
_SHELL_WORDS = {"|", "||", "&", "&&", ";", ">", ">>", "<", "2>", "2>&1"}
_SCRIPTS = "Scripts" if os.name == "nt" else "bin"
_DECLARED = "[tool.skim] runner"
_NAME_THE_MISSING = (
    "import importlib.util as u; print(*(m for m in ('pytest', 'pytest_skim') if not u.find_spec(m)))"
)


class Runner(NamedTuple):
    argv: list[str]
    source: str  # "pyproject.toml", ".venv" or "interpreter"
    root: Path  # the project's folder, where it is started
    scripts: str  # the folder with the programs of its environment

    def program(self, name: str) -> str | None:
        """Links stay unresolved: a virtual environment's `python` is one."""
        if os.path.dirname(name):
            return shutil.which(os.path.join(self.root, name))
        return shutil.which(name, path=self.scripts) or shutil.which(name)

    def check_packages(self) -> None:
        """What a declared runner has installed shows only when it runs."""
        if self.source != ".venv":
            return
        command = Python(self.argv[0]).command("-c", _NAME_THE_MISSING)
        answer = subprocess.run(command, cwd=self.root, stdin=subprocess.DEVNULL, capture_output=True).stdout
        if missing := [name for name in ("pytest", "pytest_skim") if name.encode() in answer.split()]:
            raise Problem(f"{self.root / '.venv'} lacks {' and '.join(missing)}: install pytest-skim there")


def find_runner(start: Path) -> Runner:
    """The nearest project's. A package of a monorepo may share the declaration or `.venv` above it."""
    folders = _up_to_repository(start)
    root = _nearest(folders, *_PROJECT_FILES, ".venv", ".git") or start
    venv = (owner := _nearest(folders, ".venv")) and owner / ".venv"
    scripts = str(venv / _SCRIPTS) if venv else sysconfig.get_path("scripts")
    for folder in folders:
        if declared := _declared(folder / "pyproject.toml"):
            runner = Runner(declared, "pyproject.toml", folder, scripts)
            program = runner.program(declared[0])
            if program is None:
                raise Problem(
                    f"{folder / 'pyproject.toml'}: {_DECLARED}: there is no program {declared[0]!r}"
                )
            return runner._replace(argv=[program, *declared[1:]], root=root)
    if venv is None:
        return Runner(Python().pytest(), "interpreter", root, scripts)
    python = shutil.which("python", path=scripts)
    if python is None:
        raise Problem(f"{venv} has no working python: make it again, or declare {_DECLARED}")
    return Runner(Python(python).pytest(), ".venv", root, scripts)


def _up_to_repository(start: Path) -> list[Path]:
    """Outside a repository, up to the first project, so that a stray `~/.venv` does not count."""
    folders = [start, *start.parents]
    top = _nearest(folders, ".git") or _nearest(folders, *_PROJECT_FILES) or start
    return folders[: folders.index(top) + 1]


def _nearest(folders: list[Path], *names: str) -> Path | None:
    return next((folder for folder in folders if any((folder / name).exists() for name in names)), None)


def _declared(path: Path) -> list[str] | None:
    if not path.is_file():
        return None
    try:
        runner = tomllib.loads(userfiles.read(path)).get("tool", {}).get("skim", {}).get("runner")
        words = shlex.split(runner) if isinstance(runner, str) else runner
    except (ValueError, AttributeError) as error:
        raise Problem(f"{path} cannot be read: {error}") from None
    if words is None:
        return None
    if not isinstance(words, list) or not words or not all(isinstance(word, str) for word in words):
        raise Problem(f'{path}: {_DECLARED} must be a list of words, such as ["uv", "run", "pytest"]')
    if operators := _SHELL_WORDS.intersection(words):
        raise Problem(f"{path}: {_DECLARED} is not run by a shell, so {min(operators)!r} cannot work in it")
    return words
