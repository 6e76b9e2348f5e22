"""Tells which new tests are old ones under another id."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable

from pytest_skim.guard.audit.collection import function_of, name_of
from pytest_skim.guard.audit.inventory import Inventory
from pytest_skim.sharding.names import file_of


def find_successors(gone: list[str], added: list[str], old: Inventory, new: Inventory) -> dict[str, str]:
    """Pairs each test that is gone with at most one new test, by the strongest likeness first."""
    files_now = set(map(file_of, new.tests))
    # Among equals, the tests of a file that has gone as a whole are the ones that moved.
    gone = sorted(gone, key=lambda test_id: file_of(test_id) in files_now)

    def body(test_id: str, inventory: Inventory) -> str:
        return inventory.bodies.get(function_of(test_id), test_id)

    def parameters(test_id: str) -> str:
        return test_id.removeprefix(function_of(test_id))

    def name_if_file_went(test_id: str, inventory: Inventory) -> str:
        return name_of(test_id) if inventory is new or file_of(test_id) not in files_now else test_id

    likenesses: list[Callable[[str, Inventory], Hashable]] = [
        lambda test_id, inventory: (body(test_id, inventory), name_of(test_id)),
        lambda test_id, inventory: (body(test_id, inventory), parameters(test_id), file_of(test_id)),
        lambda test_id, inventory: (body(test_id, inventory), parameters(test_id)),
        lambda test_id, _: function_of(test_id),
        name_if_file_went,
    ]
    successors: dict[str, str] = {}
    for likeness in likenesses:
        taken = set(successors.values())
        candidates = collections.defaultdict(list)
        for test_id in reversed(added):
            if test_id not in taken:
                candidates[likeness(test_id, new)].append(test_id)
        for test_id in gone:
            if test_id not in successors and (alike := candidates.get(likeness(test_id, old))):
                successors[test_id] = alike.pop()
    return successors
