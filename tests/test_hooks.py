"""Hooks are cleared by experiment. One that is not cleared gets the whole list."""

import pytest

MODIFY = "def pytest_collection_modifyitems(config, items):\n    "
REPORT = "\ndef pytest_sessionfinish(session): print('SAW', {})"


@pytest.fixture
def basket(project):
    project.configure("markers = ripe")
    project.write(
        test_apple="def test_peel(): pass\ndef test_core(): pass\ndef test_bake(): pass",
        test_pear="def test_slice(): pass\ndef test_poach(): pass",
    )
    return project


@pytest.mark.parametrize(
    "hook",
    [
        MODIFY + "config.total = len(items)" + REPORT.format("session.config.total"),
        MODIFY + "open('all.txt', 'w').write(str(items))" + REPORT.format("open('all.txt').read()"),
        "import tally\ndef pytest_deselected(items): tally.add(items)" + REPORT.format("tally.SEEN"),
        "import tally\ndef pytest_itemcollected(item): tally.add([item])" + REPORT.format("tally.SEEN"),
        "import tally\n" + MODIFY + "tally.add(items)" + REPORT.format("tally.SEEN"),
    ],
    ids=["counts", "writes", "deselected", "collected", "keeps"],
)
def test_a_hook_that_keeps_something_sees_every_test(basket, hook):
    basket.write(conftest=hook, tally="SEEN = []\ndef add(items): SEEN.extend(item.name for item in items)")
    basket.skim()

    expected, result = basket.plain("-k", "slice"), basket.skim("-k", "slice")

    assert result.output.split("SAW")[1].splitlines()[0] == expected.output.split("SAW")[1].splitlines()[0]
    assert not result.restarted


@pytest.mark.parametrize(("word", "flag"), [("pear", "True"), ("test", "False")])
def test_a_hook_that_only_notes_a_deselection_hears_of_skipped_files(basket, word, flag):
    hook = "FLAG = False\ndef pytest_deselected(items):\n    global FLAG\n    FLAG = True"
    basket.write(conftest=hook + REPORT.format("FLAG"))
    basket.skim()

    expected, result = basket.plain("-k", word), basket.skim("-k", word)

    assert f"SAW {flag}" in expected.output and f"SAW {flag}" in result.output
    assert ("test_apple.py" in result.test_files) == (word == "test")


def test_marks_by_position_follow_an_edit_to_another_file(basket):
    basket.write(
        conftest="from rota import deal\n" + MODIFY + "deal(items)",
        rota="def deal(tests):\n    for test in tests[::2]: test.add_marker('ripe')",
    )
    basket.skim()
    basket.write(test_apple="def test_peel(): pass\ndef test_core(): pass")

    assert "test_pear.py::test_slice passed" in basket.agree("-m", "ripe").ran


def test_a_hook_that_marks_each_test_by_itself_lets_files_be_skipped(basket):
    basket.write(
        conftest="from rota import deal\n" + MODIFY + "deal(items)",
        rota="def deal(tests):\n    for test in tests:\n        if 'poach' in test.name: test.add_marker('ripe')",
    )
    basket.skim()

    assert basket.agree("-m", "ripe").test_files == {"test_pear.py"}


def test_a_hook_within_each_file_that_keeps_nothing_lets_files_be_skipped(basket):
    basket.write(conftest="def pytest_generate_tests(metafunc): metafunc.config.getoption('verbose')")
    basket.skim()

    assert basket.agree("-k", "slice").test_files == {"test_pear.py"}


def test_an_experiment_is_not_heard(basket):
    basket.write(conftest="import warnings\n" + MODIFY + "print('CALLED'); warnings.warn('once')")

    result = basket.skim("-s")

    assert result.output.count("CALLED") == basket.plain("-s").output.count("CALLED")
    assert " 1 warning " in result.output


def test_the_options_can_be_copied_and_pickled(basket):
    basket.write(
        conftest="import copy\ndef pytest_configure(config): config.kept = copy.copy(config.option)",
        test_options="""
        import argparse, pickle
        def test_it(pytestconfig): assert type(pickle.loads(pickle.dumps(pytestconfig.kept))) is argparse.Namespace
        """,
    )

    assert basket.agree().exit_code == 0
