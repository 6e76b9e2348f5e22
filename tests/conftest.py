import collections
import compileall
import contextlib
import os
import signal
from pathlib import Path

import pytest
from projects import Project
from warming import Warm

import pytest_skim


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every case in every mode, and more seeds")
    parser.addoption("--half", type=int, choices=[0, 1], help="run every other test")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: runs only with --thorough")
    config.addinivalue_line("markers", "sampled: five in six parameter sets run only with --thorough")
    # A job in the background ignores Ctrl-C, and so would the processes that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The projects under test run with bytecode writing off, and would compile skim on every start.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(pytest_skim.__file__).parent, quiet=2)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--thorough"):
        return
    functions = collections.defaultdict(list)
    for item in (item for item in items if not item.get_closest_marker("thorough")):
        functions[item.nodeid.partition("[")[0]].append(item)
    kept = set()
    for sets in functions.values():
        starts_processes = "project" in sets[0].fixturenames
        kept.update(sets[:: 6 if starts_processes or sets[0].get_closest_marker("sampled") else 1])
    if (half := config.getoption("--half")) is not None:
        kept = set([item for item in items if item in kept][half::2])
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def warm(project):
    if os.name != "posix":
        pytest.skip("every run is cold here")
    with contextlib.closing(Warm(project)) as warm:
        yield warm


@pytest.fixture
def fruit(project):
    """Two files with a test each, and one without."""
    project.write(
        test_apple="def test_peel(): pass",
        test_pear="def test_slice(): pass",
        test_crates="SIZE = 24",
    )
    return project
