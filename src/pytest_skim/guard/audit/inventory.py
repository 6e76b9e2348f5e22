"""The inventory: a list of a project's tests, to commit and to compare with later."""

from __future__ import annotations

import collections
import json
from pathlib import Path
from typing import NamedTuple

from pytest_skim import userfiles
from pytest_skim.cache.hashes import digest_text
from pytest_skim.guard.audit.collection import function_of
from pytest_skim.guard.audit.project import Project
from pytest_skim.sharding.names import without_addresses

VERSION = 1
RUNS, SKIP, XFAIL = "run", "skip", "xfail"


class Inventory(NamedTuple):
    environment: dict[str, str]
    tests: dict[str, str]  # each id's state
    bodies: dict[str, str]  # a digest for each function, by which it is known under another name

    @classmethod
    def of(cls, project: Project) -> Inventory:
        seen = project.seen
        bodies, states = {}, {}
        for function in set(map(function_of, seen.selected)):
            if definition := project.definition(seen.definitions.get(function, function)):
                bodies[function] = digest_text(*definition.body.split())[:8]
                states[function] = definition.gives_up
        tests = {}
        for test_id, name in portable_ids(project).items():
            state = seen.marked[test_id][0] if test_id in seen.marked else states.get(function_of(test_id))
            tests[name] = state or RUNS
        return cls(seen.environment, dict(sorted(tests.items())), dict(sorted(bodies.items())))

    def save(self, path: Path) -> None:
        document = {"format": "skim-inventory", "version": VERSION, **self._asdict()}
        userfiles.write(path, json.dumps(document, indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Inventory:
        document = userfiles.read_document(path, "inventory", VERSION)
        for name in cls._fields:
            table = document.get(name)
            if not isinstance(table, dict) or not all(isinstance(value, str) for value in table.values()):
                raise userfiles.Problem(f'{path} is damaged: "{name}" must be an object of strings')
        if unknown := set(document["tests"].values()) - {RUNS, SKIP, XFAIL}:
            raise userfiles.Problem(f"{path} is damaged: {min(unknown)!r} is no state of a test")
        return cls(*(document[name] for name in cls._fields))


def portable_ids(project: Project) -> dict[str, str]:
    """Selected tests that differ only by an address are numbered, or they would count as one."""
    uses: collections.Counter[str] = collections.Counter()
    names = {}
    for test_id in dict.fromkeys(project.seen.selected):
        name = portable(test_id, project.root)
        uses[name] += 1
        names[test_id] = name if uses[name] == 1 else f"{name}[{uses[name]}]"
    return names


def portable(test_id: str, root: Path) -> str:
    """Without the parts of its parameters that differ between checkouts and runs."""
    return without_addresses(test_id.replace(str(root), "<root>"))
