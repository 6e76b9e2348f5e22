import collections
import compileall
import contextlib
import os
from pathlib import Path

import pytest
from projects import Project
from warming import Warm

import pytest_skim


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every case in every mode, and more seeds")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: runs only with --thorough")
    config.addinivalue_line("markers", "sampled: every other parameter set runs only with --thorough")
    # The projects under test run with bytecode writing off, and would compile skim on every start.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(pytest_skim.__file__).parent, quiet=2)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--thorough"):
        return
    kept, left_out, seen = [], [], collections.Counter()
    for item in items:
        function = item.nodeid.partition("[")[0]
        is_passed_over = item.get_closest_marker("sampled") and seen[function] % 2
        seen[function] += 1
        (left_out if is_passed_over or item.get_closest_marker("thorough") else kept).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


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
