"""Read-only commands whose output a collection may depend on. They are run again to compare it."""

from __future__ import annotations

import fnmatch
import json
import os
import re
from collections.abc import Mapping, Sequence

from pytest_skim.cache.files import MISSING
from pytest_skim.cache.hashes import digest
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


class Commands:
    """The allowed list comes from the configuration. A cache entry cannot add to it."""

    def __init__(self, allowed: Sequence[str], places: Places, environment: Mapping[str, str]) -> None:
        self._allowed = (*KNOWN, *allowed)
        self._places = places
        self._environment = environment

    def name(self, argv: Sequence[str], folder: str) -> str | None:
        """The input's name, or None if the command is not one to run again."""
        if list(argv[:2]) == ["/bin/sh", "-c"] and len(argv) == 3 and not _SHELL_SYNTAX.search(argv[2]):
            argv = argv[2].split()
        if not self._is_allowed(argv):
            return None
        is_known = any(fnmatch.fnmatchcase(" ".join(argv), pattern) for pattern in KNOWN)
        return json.dumps(["." if is_known else self._places.portable(folder), *argv])

    def _is_allowed(self, argv: Sequence[str]) -> bool:
        return any(fnmatch.fnmatchcase(" ".join(argv), pattern) for pattern in self._allowed)

    def output(self, name: str) -> str:
        import subprocess

        folder, *argv = json.loads(name)
        if not self._is_allowed(argv):
            return os.urandom(8).hex()
        try:
            done = subprocess.run(
                argv,
                cwd=self._places.local(folder),
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except OSError:
            return MISSING
        except subprocess.TimeoutExpired:
            return os.urandom(8).hex()
        return f"{done.returncode} {digest(done.stdout + done.stderr)}"
