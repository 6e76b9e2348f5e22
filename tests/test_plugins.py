"""Plugins that keep or tie tests. `nox -s plugins` runs more of them."""

import pytest
from dividing import run_shards, together

SNAPSHOTS = (
    "def test_{0}(snapshot): assert '{0}' == snapshot\ndef test_{0}_too(snapshot): assert 2 == snapshot"
)


@pytest.fixture
def snapshots(project):
    project.use("syrupy")
    project.write(test_apple=SNAPSHOTS.format("peel"), test_pear=SNAPSHOTS.format("slice"))
    project.skim("--snapshot-update")
    return lambda: {path.name: path.read_text() for path in project.root.glob("__snapshots__/*")}


def test_syrupy_keeps_the_snapshots_of_skipped_files_and_unselected_tests(project, snapshots):
    project.skim()
    before = snapshots()

    result = project.skim("-k", "peel_too", "--snapshot-update")

    assert (result.exit_code, snapshots(), len(before)) == (0, before, 2)
    assert project.agree("-k", "slice").test_files == {"test_pear.py"}


def test_no_shard_deletes_the_snapshots_of_another(project, snapshots):
    before = snapshots()

    shards = run_shards(project, 2, "--snapshot-update")

    assert (together(shards)[0], snapshots()) == (0, before)
    assert [len(shard.test_files) for shard in shards] == [1, 1]


def test_tests_that_depend_on_each_other_share_a_shard(project):
    project.use("pytest-dependency")
    mark = "import pytest\n@pytest.mark.dependency({}, scope='session')\n"
    project.write(
        test_plant=mark.format("name='plant'") + "def test_plant(): pass",
        test_reap=mark.format("depends=['plant']") + "def test_reap(): assert 0",
    )

    assert together(run_shards(project, 2)) == project.plain().answer


def test_tests_that_are_ordered_after_each_other_share_a_shard(project):
    project.use("pytest-order")
    project.write(
        test_a="import pytest\n@pytest.mark.order(after='test_b.py::test_it')\ndef test_it(): pass",
        test_b="def test_it(): pass",
    )

    assert project.plain().ran in [shard.ran for shard in run_shards(project, 2)]


def test_a_tie_that_its_file_does_not_show_fails_the_shard(project):
    project.use("pytest-dependency")
    project.write(
        marks="import pytest\nlater = pytest.mark.dependency(depends=['test_plant.py::test_it'], scope='session')",
        test_plant="def test_it(): pass",
        test_reap="from marks import later\n@later\ndef test_it(): assert 0",
    )

    [failed] = [shard for shard in run_shards(project, 2) if shard.exit_code]

    assert "test_reap.py::test_it has a pytest-dependency mark" in failed.output


def test_a_worker_may_die_under_rerunfailures(project):
    project.use("pytest-xdist", "pytest-rerunfailures")
    project.write(test_it="import os\ndef test_dies(): os._exit(1)\ndef test_after(): pass")

    assert project.skim("--skim-dist", "-n", "1").counts == {"failed": 1, "passed": 1}


def test_a_worker_imports_its_files_before_session_fixtures_run(project):
    project.use("pytest-xdist")
    test = "from post import send\ndef test_it(): assert send() == 'sent'"
    project.write(
        {f"test_{number}.py": test for number in range(4)},
        post="def send(): return 'sent'",
        conftest="""
        import pytest, unittest.mock
        @pytest.fixture(scope="session", autouse=True)
        def offline():
            with unittest.mock.patch("post.send"): yield
        """,
    )

    assert project.skim("--skim-dist", "-n", "2").counts == {"passed": 4}


@pytest.mark.parametrize(
    ("fill", "known"),
    [
        ("class Pear(kinds.Fruit): pass", "[kind.__name__ for kind in kinds.Fruit.__subclasses__()]"),
        ("kinds.add('pear')", "kinds.NAMES"),
    ],
    ids=["subclasses", "list"],
)
def test_parameters_that_another_shards_file_supplies_are_not_lost(project, fill, known):
    project.write(
        kinds="class Fruit: pass\nclass Apple(Fruit): pass\nNAMES = ['apple']\ndef add(name): NAMES.append(name)",
        pear=f"import kinds\n{fill}",
        test_a_pear="import pear\ndef test_it(): pass\n" + "#" * 120,
        test_kinds=f"import kinds, pytest\n@pytest.mark.parametrize('kind', {known})\ndef test_it(kind): pass",
    )
    expected = project.plain()

    assert together(run_shards(project, 2)) == (0, sorted(expected.ran))
    assert len(expected.ran) == 3


@pytest.mark.thorough
def test_what_syrupy_keeps_is_not_blamed_on_another_hook(fruit):
    fruit.use("syrupy")
    fruit.write(conftest="def pytest_generate_tests(metafunc): pass")
    fruit.skim()

    assert fruit.agree("-k", "slice").test_files == {"test_pear.py"}
