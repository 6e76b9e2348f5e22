"""Which hooks are seen to judge one test by the others."""

import ast

import pytest
from pytest_skim.scan.list_flow import relates_tests

RELATING = [
    "names = [i.name for i in items]\nif len(names) != len(set(names)): raise Error",
    "seen = set()\nfor i in items:\n if i.name in seen: mark(i)\n seen.add(i.name)",
    "first = True\nfor i in items:\n if first: mark(i)\n first = False",
    "for i in items:\n if next(COUNT) > 3: mark(i)",
    "for i in items:\n if slow(i):\n  mark(i)\n  break",
    "slow = [i for i in items if is_slow(i)]\nfor i in slow[3:]: mark(i)",
    "if any(focused(i) for i in items):\n for i in items: mark(i)",
]
SEPARATE = [
    "if not items: return\nfor i in items:\n kind = kind_of(i)\n if kind: mark(i)",
    "slow = [i for i in items if is_slow(i)]\nfor i in items:\n if i in slow: mark(i)",
    "needs = set()\nfor i in items: needs |= i.needs\nfor name in needs: fetch(name)",
    "keep, drop = [], []\nfor i in items:\n if slow(i): drop.append(i)\n else: keep.append(i)\n"
    "if drop:\n config.hook.pytest_deselected(items=drop)\n items[:] = keep",
]


@pytest.mark.parametrize("body", RELATING + SEPARATE)
def test_a_decision_by_several_tests_is_told_from_one_by_each_test(body):
    found = relates_tests(ast.parse(body), lambda node: getattr(node, "id", "") == "items")

    assert found == (body in RELATING)
