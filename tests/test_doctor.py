"""`skim doctor`."""

import tomllib

import pytest

from pytest_skim.cli import main
from pytest_skim.doctor.trial import telling_name


def doctor(project, *arguments):
    return project.python("-m", "pytest_skim", "doctor", "--", *arguments)


def table_of(result, uncommented=False):
    text = "[tool.skim]" + result.output.partition("[tool.skim]")[2]
    lines = (line.removeprefix("# ") if uncommented and " = " in line else line for line in text.splitlines())
    return "\n".join(lines)


def test_it_names_the_lines_and_its_settings_help(fruit):
    fruit.write(
        stamps="import time\n\nNOW = time.time()",
        test_clock="import stamps\ndef test_now(): pass",
        test_echo="import os\nSAID = os.popen('echo hi').read()\ndef test_echo(): pass",
    )

    result = doctor(fruit)

    assert result.exit_code == 0, result.output
    assert "collect the same: 4 tests and 0 errors" in result.output
    assert "-k test_slice" in result.output and "imported 3 of 5 files" in result.output
    assert "test_clock.py: it imports stamps.py, which reads the clock" in result.output
    assert "at stamps.py:3" in result.output and "at test_echo.py:2" in result.output
    assert tomllib.loads(table_of(result)) == {"tool": {"skim": {"enabled": True}}}
    assert not fruit.cache.exists()

    fruit.write({"pyproject.toml": table_of(result, uncommented=True)})
    fruit.pytest()
    assert fruit.pytest("-k", "slice").test_files == {"test_pear.py"}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("conftest", "said"),
    [
        ("\ndef pytest_deselected(items): print(items)", "at conftest.py:2 (pytest_deselected)"),
        ("import time\ndef pytest_configure():\n  time.time()", "at conftest.py:3"),
        (
            "import time\nNOW = time.time()\ndef pytest_configure(config): config.now = NOW",
            "at conftest.py:2",
        ),
    ],
)
def test_what_blocks_every_file(fruit, conftest, said):
    fruit.write(conftest=conftest)

    result = doctor(fruit)

    assert result.exit_code == 0 and said in result.output, result.output


def test_results_that_differ(fruit):
    fruit.write(
        test_figs="import sys\nif 'pytest_skim.session.run' not in sys.modules:\n  def test_dry(): pass"
    )

    result = doctor(fruit, "-k", "dry or peel")

    assert result.exit_code == 1 and "only without skipping: test test_figs.py::test_dry" in result.output
    assert "enabled" not in result.output


@pytest.mark.thorough
def test_random_ids_and_broken_files_are_no_difference(fruit):
    fruit.write(
        test_broken="import nowhere",
        test_random="import pytest, uuid\n@pytest.mark.parametrize('x', [uuid.uuid4().hex])\ndef test_it(x): pass",
    )

    result = doctor(fruit)

    assert result.exit_code == 0, result.output
    assert (
        "cannot collect test_broken.py" in result.output and "runs: test_random.py::test_it" in result.output
    )


@pytest.mark.thorough
def test_the_last_runs_reports_stay(fruit):
    kept = dict.fromkeys(("junit.xml", "receipt.json", "coverage.xml"), "real")
    fruit.write(kept)
    fruit.configure(
        "addopts = -p pytest_cov --cov=. --cov-report=xml --junitxml=junit.xml --skim-receipt=receipt.json --skim-floor=9"
    )

    result = doctor(fruit)

    assert result.exit_code == 0 and "# with_coverage = true" in result.output, result.output
    assert {name: (fruit.root / name).read_text() for name in kept} == kept


@pytest.mark.parametrize(
    ("files", "arguments", "said"),
    [
        ({"conftest.py": "import nowhere"}, [], "No module named 'nowhere'"),
        ({"pyproject.toml": "[tool.skim]\nflor = 1"}, [], "did you mean 'floor'?"),
        ({}, ["absent"], "not found: absent"),
        ({}, ["-k", "absent"], "found no test"),
        ({}, ["--skim-shard=1/2"], "plain pytest has no --skim-shard"),
        ({"pytest.ini": "[pytest]\nskim_cache_limit = 0"}, [], "skim_cache_limit must be"),
    ],
)
def test_nothing_to_compare(fruit, files, arguments, said):
    fruit.write(files)

    result = doctor(fruit, *arguments)

    assert result.exit_code == 2 and said in result.output, result.output


def test_wrong_usage(capsys):
    with pytest.raises(SystemExit) as raised:
        main(["doctor", "-k", "word"])

    assert raised.value.code == 2 and "skim doctor -- -k word" in capsys.readouterr().err


def test_the_word_selects_from_few_files():
    tests = ["a.py::test_rare[x::y]", "b.py::test_add_more", "c.py::C::test_add", "d.txt::d.txt"]

    assert telling_name(tests) == "test_add_more"
    assert telling_name(tests[:1]) == "test_rare"
