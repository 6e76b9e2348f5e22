import compileall
from pathlib import Path

import pytest
from projects import Project

import pytest_skim


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every case under xdist, and more seeds")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: runs only with --thorough")
    # The projects under test run with bytecode writing off, and would compile skim on every start.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(pytest_skim.__file__).parent, quiet=2)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def fruit(project):
    """Two files with a test each, and one without."""
    project.write(
        test_apple="def test_peel(): pass",
        test_pear="def test_slice(): pass",
        test_crates="SIZE = 24",
    )
    return project
