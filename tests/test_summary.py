"""Files that a folder's summary skips get the same checks as any other."""

import pytest

from pytest_skim.records.model import Import, Outcome, Record
from pytest_skim.records.summary import FolderSummary

ALIKE = """
import pytest, library
class Own(library.Base): pass
@pytest.mark.parametrize("x", [library.{}])
def test_it(x): pass
"""
LIBRARY = "A = B = C = D = 'old'\nclass Base: pass\n"
ASKING = "import library\ndef test_new(): assert len(library.Base.__subclasses__()) == 4"


@pytest.fixture
def alike(project):
    files = {f"alike/test_{letter.lower()}.py": ALIKE.format(letter) for letter in "ABCD"}
    project.write({**files, "alike/__init__.py": "", "a_first/test_first.py": "def test_first(): pass"})
    project.write(library=LIBRARY, conftest="import library")
    project.skim()
    return project


@pytest.mark.parametrize(
    ("change", "imported"),
    [
        ({}, set()),
        ({"alike/test_c.py": ALIKE.format("C") + "def test_new(): pass"}, {"alike/test_c.py"}),
        ({"library.py": LIBRARY + "C = 'new'"}, {"alike/test_c.py"}),
        ({"alike/test_c/__init__.py": ""}, None),
        (
            {"alike/conftest.py": "def pytest_itemcollected(item): item.extra_keyword_matches.add('new')"},
            None,
        ),
        ({"zoo/test_asks.py": ASKING}, None),
        (
            {"zoo/conftest.py": "def pytest_deselected(items): assert len(items) == 5", "zoo/test_z.py": ""},
            None,
        ),
    ],
)
def test_a_change_to_one_of_several_like_files(alike, change, imported):
    alike.write(change)

    result = alike.agree("-k", "new")

    assert result.counts == alike.plain("-k", "new").counts
    assert imported is None or result.test_files == imported


def test_like_records_share_an_outline_and_unusual_ones_are_left_out():
    def record(source, **fields):
        return Record(
            Import(source, **fields), "", "", Outcome.PASSED, source, [], 1, vocabulary=f"{source} py"
        )

    newest = {
        "a.py": record("a", trace="1"),
        "b.py": record("b", trace="2", effects={"subclassed\t\tsubclasses Base": "x"}),
        "c.py": record("c", inputs={"file:c.json": "x"}),
        "d.py": record("d", effects={"grown\t\tapps": "x"}),
        "e.py": record("e", unwatchable="reads the clock"),
        "f.py": record("f")._replace(reads={"grown\t\tapps": "x"}),
        "g.py": record("g")._replace(outcome=Outcome.SKIPPED),
    }

    summary = FolderSummary.of(newest)

    assert {name: row[0] for name, row in summary.rows.items()} == {"a.py": 0, "b.py": 0, "c.py": 1}
    assert summary.vocabulary == "a b c py"
