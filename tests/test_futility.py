"""Where the start-up differs in every run, no record could hold, so none is made."""

import pytest

CAUSES = {
    "early hook": "import time\ndef pytest_configure(config): config.stamp = time.time()",
    "late hook": "import time\ndef pytest_collection_modifyitems(): time.time()",
    "module": "import time\nNOW = time.time()\ndef pytest_configure(config): config.stamp = NOW",
}


@pytest.mark.thorough
@pytest.mark.parametrize("cause", CAUSES)
def test_recording_stops_and_begins_again(fruit, cause):
    fruit.write(conftest=CAUSES[cause])
    fruit.skim()

    summary = fruit.agree("-k", "peel").summary
    assert "nothing is skipped, as pytest's start-up" in summary and "reads the clock" in summary
    assert len(fruit.lists_alike().ids) == 2

    fruit.write(conftest=CAUSES[cause].replace("time.time()", "1"))
    for _ in range(1 + (cause == "late hook")):
        fruit.skim()
    assert fruit.skim("-k", "peel").test_files == {"test_apple.py"}


def test_files_are_not_traced_until_the_cause_is_gone(fruit):
    fruit.write(
        conftest="import os, time\ndef pytest_configure(): os.getenv('STAMP') and time.time()",
        test_traced="""
            import gc
            (watcher,) = (one for one in gc.get_objects() if type(one).__name__ == "Watcher")
            print("traced:", watcher._observations.current.is_traced)
        """,
    )

    assert "traced: False" in fruit.skim("-s", env={"STAMP": "1"}).output
    assert "traced: True" in fruit.skim("-s").output


@pytest.mark.thorough
def test_a_value_that_differs_only_once_costs_one_run(fruit):
    fruit.write(
        {"names.txt": "old"},
        conftest="import os\nNAME = os.popen('cat names.txt').read()\ndef pytest_configure(config): config.name = NAME",
    )
    fruit.skim()
    fruit.write({"names.txt": "new"})
    assert "nothing is skipped" in fruit.skim().summary
    fruit.skim()

    assert fruit.agree("-k", "peel").test_files == {"test_apple.py"}


@pytest.mark.thorough
def test_records_of_a_start_up_without_the_cause_are_still_used(fruit):
    fruit.write(
        conftest="import os, time\ndef pytest_collection_modifyitems(): os.getenv('STAMP') and time.time()"
    )
    fruit.skim()
    fruit.skim(env={"STAMP": "1"})

    assert fruit.agree("-k", "peel").test_files == {"test_apple.py"}
