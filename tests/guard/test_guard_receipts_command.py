"""`skim receipts`."""

import json

import pytest
from guarding import SAVED_AS, THREE, commit_all, places, receipt
from projects import Project

from pytest_skim.cli import main
from pytest_skim.guard.claims import claims_in


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A repository with the receipts of real runs, and the coloured output of the first."""
    project = Project(tmp_path_factory.mktemp("runs"))
    project.write(
        test_three=THREE,
        test_other="import pytest\ndef test_d(): pass\ndef test_e(): pytest.skip()",
        test_dies="import os\ndef test_f(): os._exit(0)",
        test_fails="def test_g(): assert 0",
    )
    project.commit = commit_all(project)
    for name in ("fails", "dies", "other", "three"):
        arguments = [f"test_{name}.py", f"--skim-receipt={name}.json", "--color=yes"]
        project.log = project.pytest(*arguments, env={"SKIM_NONCE": "n1"}).output
    return project


@pytest.fixture
def check(runs, monkeypatch, capsys):
    monkeypatch.chdir(runs.root)

    def check(*arguments):
        exit_code = main(["receipts", "--json", *map(str, arguments)])
        findings = json.loads(capsys.readouterr().out)["findings"]
        assert exit_code == bool(findings)
        return findings

    return check


def test_passed_runs_with_the_right_nonce_and_commit_pass(runs, check):
    assert check("three.json", "oth*.json", "--nonce", "n1", "--commit", "HEAD") == []
    assert check("three.json", "--commit", runs.commit[:8].upper()) == []


def test_each_fault_is_named(check):
    assert places(check("absent.json", "none*.json", "dies.json", "fails.json")) == [
        "no-receipt",
        "no-receipt",
        "not-passed fails.json",
        "unfinished dies.json",
    ]
    assert places(check("three.json", "--nonce", "", "--commit", "abcdef0")) == [
        "wrong-commit three.json",
        "wrong-nonce three.json",
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "upgrade skim"),
        ({"format": "skim-inventory"}, "is no receipt"),
        ({"tests": 3}, "is damaged"),
        ({"ending": "fine"}, "is damaged"),
        ({"counts": {"passed": "3"}}, "is damaged"),
        ({"tests": [{"id": "test_three.py::test_a"}]}, "it says passed"),
        ({"dirty": True}, "uncommitted changes"),
        ({"commit": None}, "outside a git repository"),
    ],
)
def test_a_changed_receipt_gets_its_cause(runs, check, tmp_path, change, words):
    (tmp_path / "r.json").write_text(json.dumps(receipt(runs, "three.json") | change))

    (finding,) = check(tmp_path / "r.json", "--commit", "HEAD")

    assert words in finding["cause"]


def test_unknown_fields_and_allowed_dirt_pass(runs, check, tmp_path):
    later = receipt(runs, "three.json") | {"machine": {"name": "f00"}, "dirty": True}
    later["tests"][0]["attempts"] = 2
    (tmp_path / "r.json").write_text(json.dumps(later))

    assert check(tmp_path / "r.json", "--commit", "HEAD", "--allow-dirty") == []


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_receipts_and_claims_as_people_save_them(runs, check, tmp_path, save):
    (tmp_path / "r.json").write_bytes(save((runs.root / "three.json").read_text()))
    (tmp_path / "true.txt").write_bytes(save(runs.log))
    (tmp_path / "false.txt").write_bytes(save(runs.log.replace("3 passed", "47 passed")))

    assert "\x1b[" in runs.log
    assert check(tmp_path / "r.json", "--claim", tmp_path / "true.txt") == []
    assert "47 passed" in check(tmp_path / "r.json", "--claim", tmp_path / "false.txt")[0]["cause"]


@pytest.mark.parametrize(
    ("files", "claim", "is_backed"),
    [
        (["three.json", "other.json"], "4 passed, 1 skipped", True),
        (["three.json", "other.json"], "3 passed\n1 passed", True),
        (["three.json", "./three.json"], "6 passed", False),
        (["other.json"], "1 passed, 0 skipped", False),
        (["three.json"], "3 of 3 tests passed", True),
        (["three.json"], "3 of 50 tests passed", False),
        (["three.json", "other.json"], "4/5 passed", True),
        (["other.json"], "all 1 tests pass", False),
        (["other.json"], "all 1 tests pass, 1 skipped", True),
        (["three.json"], "All is well.", False),
    ],
)
def test_a_claim_needs_one_receipt_or_their_sum(check, tmp_path, files, claim, is_backed):
    (tmp_path / "claim.md").write_text(claim)

    assert (check(*files, "--claim", tmp_path / "claim.md") == []) is is_backed


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("== 1 failed, 47 passed, 2 warnings, 3 errors in 0.12s ==", ["1 failed, 47 passed, 3 error"]),
        ("All **1,234** tests pass.", ["1234 passed, 1234 total"]),
        ("47/48 passing", ["47 passed, 48 total"]),
        ("2 of the 50 tests passed", ["2 passed, 50 total"]),
        ("2 tests out of 1,050 pass", ["2 passed, 1050 total"]),
        ("2 passed (out of 50)", ["2 passed, 50 total"]),
        ("Tests: 2 passed, 50 total", ["2 passed, 50 total"]),
        ("1\ufffd234 passed", ["1234 passed"]),
        ("before: 45 passed; after: 47 passed and 1 skipped", ["45 passed", "47 passed, 1 skipped"]),
        ("3 passed, 5 subtests passed", ["3 passed"]),
        ("test_x.py::test_47 PASSED, on Python 3.12 passed, 2 failed", []),
    ],
)
def test_claims_are_found_in_prose(text, claims):
    assert list(map(str, claims_in(text))) == claims


def test_a_revision_outside_git_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    assert main(["receipts", "r.json", "--commit", "HEAD"]) == 4
    assert "not a git repository" in capsys.readouterr().err
