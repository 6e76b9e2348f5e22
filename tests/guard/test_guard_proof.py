"""A run that proves too little does not pass."""

import json
import platform
from pathlib import Path

import pytest
from guarding import THREE, commit_all, places, receipt

from pytest_skim.cli import main

STORED = json.loads((Path(__file__).parents[1] / "stored" / "shard-receipt-1.json").read_text())


def run(*outcomes, file="test_a.py", **fields):
    """The receipt of a run with one test for each outcome, as the first release wrote it."""
    tests = [{"id": f"{file}::test_{n}", "outcome": one, "seconds": 1} for n, one in enumerate(outcomes)]
    return STORED | {"shard": None, "tests": tests, "counts": {"passed": outcomes.count("passed")}} | fields


def shard(number, *outcomes, packages=(), **fields):
    files = {"test_1.py": [1], "test_2.py": [2]}
    part = STORED["shard"] | {"number": number, "total": 2, "files": files, "packages": dict(packages)}
    return run(*outcomes, file=f"test_{number}.py", shard=part, **fields)


def with_ids(*cases):
    return run("passed", tests=[{"id": f"a::t[{case}]", "outcome": "passed", "seconds": 1} for case in cases])


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def check(receipts, *options):
        for number, document in enumerate(receipts):
            Path(f"{number}.json").write_text(json.dumps(document))
        exit_code = main(["receipts", "--json", "*.json", *options])
        findings = json.loads(capsys.readouterr().out)["findings"]
        assert exit_code == bool(findings)
        return places(findings)

    return check


@pytest.mark.parametrize(
    ("receipts", "options", "findings"),
    [
        ([run("skipped", "xfailed")], [], ["too-many-skipped 0.json"]),
        ([run("passed"), run("skipped", ending="nothing-passed")], [], ["too-many-skipped 1.json"]),
        ([run("skipped", "xpassed")], [], []),
        ([run("skipped", ending="nothing-passed")], ["--max-skipped", "100%"], []),
        ([run("skipped", "skipped", "passed")], ["--max-skipped", "50%"], ["too-many-skipped 0.json"]),
        ([run("skipped", "skipped", "passed")], ["--max-skipped", "2"], []),
        ([shard(1, "skipped", ending="nothing-passed"), shard(2, "passed")], [], []),
        ([shard(1, "skipped"), shard(2, "skipped")], [], ["too-many-skipped"]),
    ],
)
def test_skips_prove_nothing(check, receipts, options, findings):
    assert check(receipts, *options) == findings


@pytest.mark.parametrize("action", ["skip", "xfail"])
def test_a_fixture_that_skips_every_test_fails_each_guard(project, action):
    project.write(
        test_three=THREE,
        conftest=f"import pytest\n@pytest.fixture(autouse=True)\ndef db(): pytest.{action}('no database')",
    )

    floor = project.pytest("--skim-floor=3")
    ran = project.python("-m", "pytest_skim", "run", "--nonce", "n")

    written = receipt(project, ".skim/receipts/n.json")
    assert (floor.exit_code, ran.exit_code) == (1, 1)
    assert "no test passed" in floor.output
    assert "3 of 3 tests skipped or xfailed" in ran.output
    assert (written["ending"], written["exit_code"]) == ("nothing-passed", 0)


@pytest.mark.parametrize(
    ("receipts", "count"),
    [
        ([run("passed", "passed"), run("passed", "passed")], 2),
        ([run("passed"), run("passed", file="test_b.py")], 2),
        ([run("passed", root="shop/"), run("passed", root="mail/")], 2),
        ([run("passed", root="shop/"), run("passed", file="shop/test_a.py")], 1),
        ([shard(1, "passed"), shard(2, "passed"), run("passed", file="test_1.py")], 2),
        ([with_ids("<A at 0x7f000001>", "<A at 0x7f000002>"), with_ids("<A at 0x7f000003>")], 2),
        ([with_ids("0xdeadbeef"), with_ids("0xcafebabe")], 2),
    ],
)
def test_the_floor_counts_each_test_once(check, receipts, count):
    assert check(receipts, "--floor", str(count)) == []
    assert check(receipts, "--floor", str(count + 1)) == ["below-floor"]


@pytest.mark.parametrize(
    ("one", "other", "differs"),
    [
        ({"environment": {"python": "CPython 3.11.9"}}, {"environment": {"python": "CPython 3.12.9"}}, True),
        ({"environment": {"python": "CPython 3.13.1"}}, {"environment": {"python": "CPython 3.13.1t"}}, True),
        (
            {"environment": {"python": "CPython 3.12.1"}},
            {"environment": {"python": "CPython 3.12.10"}},
            False,
        ),
        ({"environment": {"platform": "linux x86_64"}}, {"environment": {"platform": "win32 AMD64"}}, True),
        ({"packages": {"django": "4.2.1"}}, {"packages": {"django": "5.2"}}, True),
        ({"packages": {"django": "5.2.1", "ipdb": "1.0"}}, {"packages": {"django": "5.2"}}, False),
        ({"environment": {"python": "CPython 3.12.1"}}, {}, False),
    ],
)
def test_legs_of_a_matrix_are_no_shards(check, one, other, differs):
    receipts = [shard(1, "passed", **one), shard(2, "passed", **other)]

    assert check(receipts) == (["environments-differ 1.json"] if differs else [])
    assert check(receipts, "--allow-mixed") == []


def test_a_shard_names_its_environment_and_rootdir(project):
    project.write({"shop/pytest.ini": "[pytest]\n", "shop/test_three.py": THREE})
    commit_all(project)

    project.pytest("--skim-shard=1/1", "--skim-receipt=../r.json", cwd="shop")

    written = receipt(project)
    assert platform.python_version() in written["environment"]["python"]
    assert (written["shard"]["packages"]["pytest"], written["root"]) == (pytest.__version__, "shop/")


@pytest.mark.parametrize(
    ("commit", "dirty", "findings"),
    [("abc", False, ["nothing-compared 0.json"]), ("abc", True, []), ("def", False, [])],
)
def test_a_commit_that_is_compared_with_itself_proves_nothing(check, commit, dirty, findings):
    changed = {"base": "abc", "affected": 0, "unaffected": 2}

    assert check([run(ending="nothing-to-run", changed=changed, commit=commit, dirty=dirty)]) == findings


def test_the_changed_scope_does_not_pass_without_a_change_or_a_test(project):
    project.write(test_three=THREE)
    commit_all(project)

    result = project.python("-m", "pytest_skim", "run", "--scope", "changed", "--", "--skim-changed=HEAD")

    assert (result.exit_code, "with its own commit" in result.output) == (1, True)


def test_saved_durations_keep_hex_ids_and_drop_addresses(check):
    check([with_ids("0xdeadbeef", "0xcafebabe", "<A at 0x7f000001>")], "--save-durations", ".test_durations")

    saved = json.loads(Path(".test_durations").read_text())
    assert set(saved) == {"a::t[0xdeadbeef]", "a::t[0xcafebabe]", "a::t[<A at 0x>]"}
