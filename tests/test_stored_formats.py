"""What a release has stored still opens, and no damage to it ends in a traceback."""

import contextlib
import io
import json
import random
import shutil
import sqlite3
from pathlib import Path

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.cli import main
from pytest_skim.guard.audit.inventory import Inventory
from pytest_skim.plan.expression import ExpressionError
from pytest_skim.plan.selection import Selection
from pytest_skim.userfiles import Problem

STORED = Path(__file__).with_name("stored")
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1e308,
    10**30,
    "",
    "\ud800\x1b",
    [],
    [None],
    [[]],
    {},
    {"": None},
    float("nan"),
]
READERS = {
    "receipt-1.json": lambda path: ["receipts", path, "--claim", STORED / "claim.txt"],
    "shard-receipt-1.json": lambda path: ["receipts", path, "--save-durations", path.with_name("new")],
    "durations-1.json": lambda path: ["receipts", STORED / "receipt-1.json", "--save-durations", path],
    "profile-1.json": lambda path: [
        "compare",
        STORED / "profile-1.json",
        path,
        "--compare-fail",
        "median:10%",
    ],
}


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(printed):
        return main([str(word) for word in arguments]), printed.getvalue()


def damaged(original, generator):
    """With bytes cut or changed, or with one value of another kind."""
    if generator.random() < 0.3:
        start = generator.randrange(len(original))
        return (
            original[:start] + generator.randbytes(2) + original[start + generator.choice([2, 50, 10**6]) :]
        )
    parent = root = json.loads(original)
    while True:
        key = generator.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (parent[key] and isinstance(parent[key], dict | list) and generator.random() < 0.7):
            break
        parent = parent[key]
    if generator.random() < 0.2:
        del parent[key]
    else:
        parent[key] = generator.choice(ODD_VALUES)
    return json.dumps(root).encode()


@pytest.mark.parametrize("name", READERS)
def test_stored_file_opens_and_damage_is_named(tmp_path, name):
    path, generator = Path(shutil.copy(STORED / name, tmp_path)), random.Random(name)
    original = path.read_bytes()
    exit_code, output = command(*READERS[name](path))
    assert exit_code == 0, output

    for _ in range(300):
        path.write_bytes(damaged(original, generator))
        exit_code, output = command(*READERS[name](path))
        assert exit_code in (0, 1, 4), output


def test_stored_inventory_opens_and_damage_is_named(fruit):
    path, generator = Path(shutil.copy(STORED / "inventory-1.json", fruit.home)), random.Random(1)
    assert fruit.python("-m", "pytest_skim", "audit", "--check", path).exit_code == 0
    original, refused = path.read_bytes(), 0

    for _ in range(300):
        path.write_bytes(damaged(original, generator))
        try:
            Inventory.load(path)
        except Problem as problem:
            refused += path.name in str(problem)

    assert refused > 100


def test_any_text_is_an_expression_or_is_refused():
    generator, accepted = random.Random(1), 0
    for _ in range(5000):
        text = "".join(
            generator.choices(
                ["a", " ", "(", ")", "not ", " or ", "=", ",", "'", '"', "\\", "\0", "é", "-1"],
                k=generator.randint(1, 8),
            )
        )
        with contextlib.suppress(ExpressionError):
            accepted += Selection(marks=text, name=text).accepts_names(["a"]) in (True, False)

    assert accepted


def test_cache_entries_of_any_shape_lose_no_test(fruit):
    """With a valid checksum, as a fault in skim itself would write them."""
    fruit.skim()
    generator, pristine = random.Random(1), shutil.copytree(fruit.cache, fruit.home / "pristine")
    with contextlib.closing(sqlite3.connect(pristine / "cache.db")) as database:
        keys = sorted(key.partition(":")[2] for (key,) in database.execute("SELECT key FROM Cache"))
    for kind in ("records", "node", "tests", "stat", "facts", "listing"):
        shutil.rmtree(fruit.cache)
        store = Store(shutil.copytree(pristine, fruit.cache))
        for key in (key for key in keys if key.startswith(kind)):
            store.put_json(key, generator.choice([[1], {"test_apple.py": [[1]]}, "text", 7]))
        store.flush()

        assert fruit.pytest("--skim", "-k", "peel").answer == (0, ["test_apple.py::test_peel passed"]), kind
        listed = fruit.python("-m", "pytest_skim", "list")
        assert (listed.exit_code, listed.output.count("::"), "Traceback" in listed.output) == (0, 2, False), (
            kind
        )
