"""Read-only commands whose output a collection may depend on. They are run again to compare it."""

from __future__ import annotations

import fnmatch
import json
import os
import re
from collections.abc import Mapping, Sequence

from pytest_skim.cache.files import MISSING
from pytest_skim.cache.hashes import digest
from pytest_skim.records import git
from pytest_skim.records.places import Places

# What the standard library and joblib run to learn about the machine, and pandas' locale list.
KNOWN = (
    "locale -a",
    "uname -[amprsv]",
    "lscpu --parse=core",
    "nproc",
    "/sbin/ldconfig -p",
    "sysctl -n hw.physicalcpu",
)
_TIMEOUT_SECONDS = 20
_SHELL_SYNTAX = re.compile(r"""[;&|<>$`()\\\n'"*?~#]""")


def _matches(argv: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(" ".join(argv), pattern) for pattern in patterns)


def asks_about_the_machine(name: str) -> bool:
    """Then its folder does not matter."""
    return _matches(json.loads(name)[1:], KNOWN)


class Commands:
    """The allowed list comes from the configuration. A cache entry cannot add to it."""

    def __init__(self, allowed: Sequence[str], places: Places, environment: Mapping[str, str]) -> None:
        self._allowed = (*KNOWN, *allowed)
        self._places = places
        self._environment = environment

    def name(
        self, argv: Sequence[str], folder: str, environment: Mapping[str, str] | None = None
    ) -> str | None:
        """The input's name, or None if the command is not one to run again."""
        if list(argv[:2]) == ["/bin/sh", "-c"] and len(argv) == 3 and not _SHELL_SYNTAX.search(argv[2]):
            argv = argv[2].split()
        if not _matches(argv, self._allowed):
            if not self._is_the_same_git(argv, os.environ if environment is None else environment):
                return None
            argv, folder = git.normalised(argv, folder)
            if not git.only_reads(argv):
                return None
        return json.dumps(["." if _matches(argv, KNOWN) else self._places.portable(folder), *argv])

    def _is_the_same_git(self, argv: Sequence[str], environment: Mapping[str, str]) -> bool:
        """As the one that `output` would run."""
        if not argv or os.path.basename(argv[0]).lower() not in ("git", "git.exe"):
            return False
        import shutil

        program = shutil.which("git", path=self._environment.get("PATH"))
        is_found_alike = shutil.which(argv[0], path=os.pathsep.join(os.get_exec_path(environment))) == program
        return is_found_alike and git.own_variables(environment) == git.own_variables(self._environment)

    def output(self, name: str) -> str:
        import subprocess

        folder, *argv = json.loads(name)
        if not (_matches(argv, self._allowed) or git.only_reads(argv)):
            return os.urandom(8).hex()
        try:
            done = subprocess.run(
                argv,
                cwd=self._places.local(folder),
                env={**self._environment, "GIT_OPTIONAL_LOCKS": "0"},  # or `git status` writes the index
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except OSError:
            return MISSING
        except subprocess.TimeoutExpired:
            return os.urandom(8).hex()
        return f"{done.returncode} {digest(done.stdout + done.stderr)}"
