"""When skipping would change the answer, the run notices and collects everything."""

import pytest

REGISTRY = {
    # What a call does inside C code is not observed, unless its result is dropped.
    "registry.py": "import csv\ndef add(name): return csv.register_dialect(name)\ndef names(): return sorted(csv.list_dialects())",
    "test_a.py": "import registry\nDONE = registry.add('extra')\ndef test_a(): pass",
    "test_b.py": "import pytest, registry\n@pytest.mark.parametrize('x', registry.names())\ndef test_b(x): pass",
}
CUTTING = """
def pytest_addoption(parser):
    parser.addoption("--tail", type=int, default=0)
def pytest_collection_modifyitems(config, items):
    del items[: config.option.tail]
"""


def test_import_order_is_noticed_and_remembered(project):
    project.write(REGISTRY)
    project.skim()

    first, second = project.agree("-k", "test_b"), project.agree("-k", "test_b")

    assert (first.restarted, second.restarted) == (True, False)
    assert first.output.count("4 passed") == 1
    assert "the tests of test_b.py depend on the files imported before it" in second.summary
    assert "test_b.py" not in project.agree("-k", "test_a").imported


def test_import_order_under_xdist(project):
    project.use("pytest-xdist")
    project.write(REGISTRY)
    project.skim()

    assert project.agree("-n", "2", "-k", "test_b").restarted


def test_import_order_in_an_embedded_run(project):
    project.write(REGISTRY)
    project.skim()

    result = project.embedded("--skim", "-k", "test_b")

    expected = project.plain("-k", "test_b")
    assert (result.answer, result.counts) == (expected.answer, expected.counts)
    assert not result.restarted


def test_record_from_a_lone_run_does_not_hide_tests(project):
    project.write(REGISTRY)
    project.write(
        registry="NAMES = ['base']\nadd = lambda name: NAMES.append(name)\nnames = lambda: NAMES[:]"
    )
    project.skim()
    project.agree("test_b.py")

    assert project.agree("-k", "extra").exit_code == 0


def test_restart_comes_after_clean_up(project):
    project.write(REGISTRY)
    project.write(
        conftest="""
        import atexit, os
        def pytest_sessionstart(): os.mkdir(os.environ["LOCK"])
        def pytest_sessionfinish(): atexit.register(os.rmdir, os.environ["LOCK"])
        """
    )
    project.env["LOCK"] = str(project.home / "lock")
    project.configure("skim_ignore_inputs = */lock")
    project.skim()

    assert project.agree("-k", "test_b").restarted


def test_random_parameters_are_noticed_and_remembered(fruit):
    fruit.write(
        test_dice="import pytest, random\n@pytest.mark.parametrize('x', [random.Random().random()])\ndef test_x(x): 0"
    )
    fruit.delete("test_crates.py")
    fruit.skim()
    fruit.skim()

    result = fruit.skim("-k", "peel", "--skim-explain")

    assert result.imported == {"test_apple.py", "test_dice.py"}
    assert "its tests differed between two like runs" in result.output
    assert not result.restarted


def test_hook_that_cuts_by_position(fruit):
    fruit.write(conftest=CUTTING)
    fruit.agree()
    assert "test_apple.py" not in fruit.agree("-k", "slice").imported

    assert fruit.agree_by_name("slice", "--tail=1").restarted
    result = fruit.agree("--tail=1", "-k", "slice")

    assert (
        "a hook in conftest.py marks or cuts the tests by their position"
        in fruit.skim("--tail=1", "-k", "x", "--skim-explain").output
    )
    assert not result.restarted


def test_hook_that_cuts_by_position_in_an_embedded_run(fruit):
    fruit.write(conftest=CUTTING)

    result = fruit.embedded("--skim-name", "slice", "--tail=1")

    assert result.answer == fruit.plain("-k", "slice", "--tail=1").answer


def test_hook_that_filters_each_test_allows_skipping(fruit):
    fruit.write(
        test_pear="def test_slice(): pass\ndef test_manual(): pass",
        conftest="""
        def pytest_collection_modifyitems(config, items):
            config.hook.pytest_deselected(items=[item for item in items if "manual" in item.name])
            items[:] = [item for item in items if "manual" not in item.name]
        """,
    )
    fruit.agree()

    result = fruit.agree("-k", "peel")

    assert "test_pear.py" not in result.imported
    assert result.counts == {"passed": 1, "deselected": 2}


@pytest.mark.parametrize(
    ("before", "after", "skips"),
    [("pass", "items.sort(key=str)", True), ("kept = list(items)", "items.extend(kept[:0])", False)],
)
def test_hook_after_deselection_must_not_hold_the_deselected_tests(fruit, before, after, skips):
    fruit.write(
        conftest=f"""
        import pytest
        @pytest.hookimpl(wrapper=True)
        def pytest_collection_modifyitems(items):
            {before}
            yield
            {after}
        """
    )
    fruit.skim()

    assert ("test_pear.py" not in fruit.agree("-k", "peel").imported) == skips


def test_hook_that_changes_the_selection(fruit):
    fruit.write(conftest="def pytest_collection_modifyitems(config):\n  config.option.keyword = 'slice'")
    fruit.skim()

    assert fruit.agree("-k", "peel").ran == ["test_pear.py::test_slice passed"]


def test_new_conftest_after_the_skipped_files(fruit):
    fruit.configure("markers = late")
    fruit.skim()
    hook = "def pytest_collection_modifyitems(items):\n  for item in items: item.add_marker('late')"
    fruit.write({"zone/conftest.py": hook, "zone/test_z.py": "def test_z(): pass"})

    result = fruit.agree("-m", "late")

    assert result.counts == {"passed": 3}
    assert not result.restarted


@pytest.mark.parametrize("recorded", [True, False])
def test_helpers_of_one_name(project, recorded):
    """Whichever file comes first decides what `helpers` is for both."""
    for folder in "ab":
        project.write({f"{folder}/helpers.py": f"HOME = '{folder}'"})
    project.write({"a/test_a.py": "import helpers\ndef test_first(): pass"})
    project.write({"b/test_b.py": "import helpers\ndef test_second(): assert helpers.HOME == 'b'"})
    if recorded:
        project.skim()

    assert project.agree_by_name("second").exit_code == 1
    assert not project.agree_by_name("second").restarted


def test_clashing_packages(project):
    for folder in "ab":
        project.write(
            {f"{folder}/tests/__init__.py": "", f"{folder}/tests/test_{folder}.py": "def test_it(): pass"}
        )

    assert project.agree_by_name("test_b").exit_code == 2


@pytest.mark.parametrize(
    "effect",
    [
        "sys.path.insert(0, 'extra')",
        "sys.modules['thing'] = type(sys)('thing')",
        "os.chdir('extra'); sys.path.append('')",
    ],
)
def test_files_with_visible_effects_are_imported(project, effect):
    project.write({"extra/thing.py": ""}, test_a=f"import os, sys\n{effect}\ndef test_first(): pass")
    project.write(test_b="def test_second(): import thing")

    assert project.agree_by_name("second").exit_code == 0
    project.skim()
    assert project.agree("-k", "second").exit_code == 0


@pytest.mark.parametrize(
    "target",
    [
        "session.judge:Judge.examine",
        "session.review:describe",
        "session.recorder:Recorder.record",
        "session.workspace:Workspace.open_records",
        "observe.watch:Watcher.askers",
        "observe.traces:Traces.record",
    ],
)
def test_internal_fault_costs_one_warning_and_no_test(fruit, target):
    module, _, name = target.partition(":")
    fruit.options += ["-p", "saboteur"]
    fruit.write(
        {
            "../plugins/saboteur.py": f"""
            import os
            if "SKIM_TEST_FAULT" in os.environ:
                import pytest_skim.{module} as module
                module.{name} = lambda *arguments: 1 / 0
            """
        }
    )
    fruit.skim()
    fruit.write(test_apple="import json\ndef test_peel(): pass")

    result = fruit.pytest("--skim", "-k", "peel or slice", env={"SKIM_TEST_FAULT": "1"})

    assert result.answer == fruit.plain("-k", "peel or slice").answer
    assert sum("warning" in line for line in result.skim_lines) == 1


def test_missing_private_name_means_stock_behaviour(fruit):
    fruit.write(conftest="import _pytest.pathlib\ndel _pytest.pathlib.CouldNotResolvePathError")

    result = fruit.skim("--import-mode=importlib", "--co", "--ignore-glob=test_*")

    assert "this pytest lacks something that skim needs" in result.summary
