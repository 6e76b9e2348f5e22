"""`skim audit --save` and `--check`."""

import json

import pytest
from guarding import SAVED_AS, THREE, audit, skim

from pytest_skim.guard.audit.inventory import Inventory
from pytest_skim.userfiles import Problem

SAVE, CHECK = ("--save", "tests.json"), ("--check", "tests.json")


def cases(values):
    return f"import pytest\n@pytest.mark.parametrize('n', {values})\ndef test_n(n): assert n\n"


def losses(report):
    """Each test's name, with the code and the reason."""
    findings = report["inventory"]["findings"]
    return {
        test_id.rpartition("::")[2]: f"{finding['code']}: {finding['cause'].partition('): ')[2]}"
        for finding in findings
        for test_id in finding["hides"]
    }


def test_the_file_is_sorted_and_the_same_in_another_checkout(project):
    project.write(test_z=THREE, test_a=cases("[__file__, repr(object())]"))
    variables = {"PYTEST_ADDOPTS": "-k 'not secret' -o 'norecursedirs=secret'"}
    audit(project, *SAVE, env=variables)
    first = (project.root / "tests.json").read_text()
    project.root = project.root.rename(project.home / "elsewhere")
    audit(project, *SAVE, env=variables)

    saved = json.loads(first)
    assert (project.root / "tests.json").read_text() == first
    assert list(saved["tests"]) == sorted(saved["tests"])
    assert len(saved["tests"]) == 5
    assert saved["environment"]["pytest"] == pytest.__version__
    assert "secret" not in first


def test_each_loss_has_its_reason(project):
    project.write(
        test_three=THREE,
        test_cases=cases([1, 2]),
        test_gone="def test_gone(): assert 4",
        test_optional="def test_optional(): assert 5",
        test_twin="class TestTwin:\n    def test_twin(self): assert 6",
    )
    audit(project, *SAVE)
    saved = (project.root / "tests.json").read_bytes()
    project.delete("test_gone.py")
    project.configure("addopts = -k 'not test_b'")
    project.write(
        test_three=THREE.replace("def test_c(): assert 3", "def test_unrelated(): assert 7"),
        test_cases=cases([1]),
        test_optional="import pytest\npytest.importorskip('absent')\ndef test_optional(): assert 5",
        test_twin="class TestTwin:\n    def __init__(self): pass\n    def test_twin(self): assert 6\ndef test_alike(): assert 6",
    )

    report = audit(project, *CHECK)

    reasons = losses(report)
    assert reasons.pop("test_b").startswith("test-lost: -k 'not test_b' in addopts")
    assert reasons.pop("test_optional").endswith("(skipped-at-import)")
    assert reasons.pop("test_twin").endswith("(class-with-init)")
    assert reasons == {
        "test_c": "test-lost: the file no longer defines it",
        "test_gone": "test-lost: the file is deleted",
        "test_n[2]": "test-lost: the parameters have changed",
    }
    assert report["inventory"]["environment"] == {"narrowed_by": ["", "-k 'not test_b' in addopts"]}
    assert (project.root / "tests.json").read_bytes() == saved


def test_renames_and_moves_are_no_losses(project):
    project.write(test_three=THREE, test_cases=cases([1, 2]), test_old="def test_edited(): assert 4")
    audit(project, *SAVE)
    project.delete("test_old.py")
    project.write(
        test_three="def test_a(): assert 1\ndef test_renamed():\n    assert 2\n",
        test_cases=cases([1, 3]),
        test_new="def test_c(): assert 3\ndef test_edited(): assert 40\ndef test_added(): pass",
    )

    report = audit(project, *CHECK)

    assert report["ok"]
    assert report["inventory"]["renamed"] == {
        "test_three.py::test_b": "test_three.py::test_renamed",
        "test_cases.py::test_n[2]": "test_cases.py::test_n[3]",
    }
    assert report["inventory"]["moved"] == {
        "test_three.py::test_c": "test_new.py::test_c",
        "test_old.py::test_edited": "test_new.py::test_edited",
    }
    assert report["inventory"]["added"] == ["test_new.py::test_added"]


def test_new_skips_and_xfails_count_beyond_the_tolerance(project):
    source = """
        import pytest, unittest
        #@pytest.mark.skipif(True, reason="flaky")
        def test_a(): pass
        #@pytest.mark.xfail(reason="broken")
        def test_b(): pass
        #@pytest.mark.skipif(False, reason="elsewhere")
        def test_c(): pass
        def test_d():
            #pytest.skip("later")
            pass
        class Case(unittest.TestCase):
            #@unittest.skip("old")
            def test_e(self): pass
    """
    project.write(test_marks=source)
    audit(project, *SAVE)
    project.write(test_marks=source.replace("#", ""))

    report = audit(project, *CHECK, "--tolerance", "3")

    assert not report["ok"]
    assert losses(report) == {
        "test_a": "newly-skipped: flaky",
        "test_b": "newly-xfailed: broken",
        "test_d": "newly-skipped: its body says so",
        "test_e": "newly-skipped: old",
    }
    assert audit(project, *CHECK, "--tolerance", "80%")["ok"]


def test_a_broken_collection_is_not_saved(project):
    project.write(test_three=THREE, test_broken="import absent")

    assert not audit(project, *SAVE)["ok"]
    assert not (project.root / "tests.json").exists()


@pytest.mark.parametrize(
    "arguments", [CHECK, (*SAVE, *CHECK), ("--tolerance", "1"), (*CHECK, "--tolerance", "few"), ("tests",)]
)
def test_wrong_usage(project, arguments):
    result = skim(project, "audit", *arguments)

    assert result.exit_code == 4
    assert "Traceback" not in result.output


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_an_inventory_is_read_however_it_is_saved(tmp_path, save):
    inventory, path = Inventory({"python": "3"}, {"test_é.py::test_a": "run"}, {}), tmp_path / "tests.json"
    inventory.save(path)
    path.write_bytes(save(path.read_text()))

    assert Inventory.load(path) == inventory


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it is empty"),
        ('{"format": "skim-inventory", "ver', "not whole JSON"),
        ("{\n<<<<<<< HEAD\n", "merge conflict"),
        ('{"format": "skim-inventory", "version": 2}', "upgrade skim"),
        ('{"format": "skim-inventory", "version": 1}', "is damaged"),
    ],
)
def test_a_bad_inventory_gets_its_cause(tmp_path, text, words):
    (tmp_path / "tests.json").write_text(text)

    with pytest.raises(Problem, match=words):
        Inventory.load(tmp_path / "tests.json")


def test_a_file_renamed_out_of_sight_is_lost_and_not_moved(project):
    project.write(test_three=THREE, test_kept="def test_kept(): pass")
    audit(project, *SAVE)
    (project.root / "test_three.py").rename(project.root / "three_tests.py")

    assert losses(audit(project, *CHECK))["test_a"].startswith("test-lost: three_tests.py has it now")


def test_ids_that_differ_only_by_an_address_each_count(project):
    project.write(test_cases=cases("[object(), object(), object()], ids=repr"))
    audit(project, *SAVE)
    project.write(test_cases=cases("[object()], ids=repr"))

    assert list(losses(audit(project, *CHECK)).values()) == ["test-lost: the parameters have changed"] * 2
