"""What the tests of shards, workers and changed files share."""

import collections
import json

from guarding import skim

# A module that starts with this notes each import, in whichever process.
NOTED = "import os\nwith open(os.environ['IMPORT_LOG'], 'a') as log: log.write(__name__ + '\\n')\n"
# Hooks whose treatment of one test depends on the others.
COUNTING = """
import pytest
def pytest_collection_modifyitems(items):
    count = 0
    for item in items:
        count += 1
        if count == 1: item.add_marker(pytest.mark.skip)
"""
FOCUSING = """
def pytest_collection_modifyitems(items):
    only = [item for item in items if "test_b" in item.nodeid]
    if only: items[:] = only
"""


def many_tests(count, body="pass"):
    return "".join(f"def test_{number}(): {body}\n" for number in range(count))


def note_imports(project):
    """Returns a function that counts the imports since its last call."""
    log = project.home / "imports.log"
    project.env["IMPORT_LOG"] = str(log)

    def imports():
        names = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return collections.Counter(names)

    return imports


def run_shards(project, total, *arguments, **keywords):
    """Each leaves the receipt `N.json`."""
    return [
        project.skim(f"--skim-shard={n}/{total}", f"--skim-receipt={n}.json", *arguments, **keywords)
        for n in range(1, total + 1)
    ]


def together(shards):
    return max(shard.exit_code for shard in shards), sorted(test for shard in shards for test in shard.ran)


def in_any_order(result):
    return result.exit_code, sorted(result.ran)


def check_receipts(project, *arguments):
    result = skim(project, "receipts", "--json", *(arguments or ["[0-9].json"]))
    report = json.loads(result.output)
    assert result.exit_code == (1 if report["findings"] else 0)
    return report


def codes(report):
    return sorted({finding["code"] for finding in report["findings"]})
