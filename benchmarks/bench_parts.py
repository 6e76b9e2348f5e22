"""The scanner, the store and the planner under pytest-benchmark. The session `regressions` runs this."""

import argparse
import os
from pathlib import Path

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.plan.selection import Selection
from pytest_skim.plan.verdict import Facts, Request, decide
from pytest_skim.records.model import Group, Outcome, Record, Tests
from pytest_skim.records.outline import compare
from pytest_skim.scan.extract import extract

SOURCE = Path(argparse.__file__).read_bytes()


def test_scan(benchmark):
    assert "ArgumentParser" in benchmark(extract, SOURCE).names


def test_fingerprint(benchmark):
    old, new = (compile(source, "argparse", "exec") for source in (SOURCE, SOURCE + b"\ndef added(): pass\n"))
    assert benchmark(compare, old, new)[0] == ["<module>"]


@pytest.fixture
def rows():
    return {f"key {number}": os.urandom(100).hex().encode() for number in range(1000)}


def write(folder, rows):
    store = Store(folder)
    for key, value in rows.items():
        store.put(key, value)
    store.flush()
    return store


def test_store_write(benchmark, tmp_path, rows):
    assert benchmark(write, tmp_path, rows).problem is None


def test_store_read(benchmark, tmp_path, rows):
    store = write(tmp_path, rows)
    assert benchmark(lambda: {key: store.get(key) for key in rows}) == rows
    store.close()


def test_plan(benchmark):
    tests, records = {}, []
    for file in range(1000):
        names = [f"test_{file}x[{number}]" for number in range(200)]
        own = Tests.of([Group("test_a.py::", ["test_a.py"], ["test_a.py"], ["parametrize"], names)])
        tests[own.key] = own
        known = {
            "outcome": Outcome.PASSED,
            "tests": own.key,
            "vocabulary": own.vocabulary(),
            "collected": 200,
        }
        records.append(Record(**dict.fromkeys(Record._fields, "") | known))
    selection = Selection("test_77x and not 5")

    verdicts = benchmark(
        lambda: [decide(Request(selection), Facts("", "", "", record), tests.get) for record in records]
    )

    assert sum(not verdict.skip for verdict in verdicts) == 1
