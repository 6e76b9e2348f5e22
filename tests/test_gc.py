"""The garbage collector rests during collection, and tests cannot tell."""

import pytest

REPORT = """
import gc, weakref
class Cycle:
    def __init__(self): self.me = self
made_at_import = [Cycle()]
def test_state():
    alive = weakref.ref(made_at_import.pop())
    gc.collect()
    print("STATE", gc.isenabled(), gc.get_threshold(), gc.get_freeze_count() > 1000, alive() is None)
"""


@pytest.mark.parametrize(
    "setup",
    [
        "",
        "gc.disable()",
        "gc.set_threshold(0)",
        "gc.set_threshold(gc.get_threshold()[0] * 2, 7)",
        "gc.freeze()",
        "import attrs",
    ],
)
def test_tests_see_the_collector_as_without_skim(project, setup):
    project.write(conftest=f"import gc\n{setup}", test_it=REPORT)

    expected, result = (
        run("-s").output.split("STATE")[1].splitlines()[0] for run in (project.plain, project.skim)
    )

    assert result == expected


def test_no_pass_during_collection(project):
    project.write(
        test_it="""
        import gc
        before = gc.get_stats()
        junk = [[] for _ in range(100_000)]
        after = gc.get_stats()
        def test_it(): assert before == after
        """
    )

    assert (project.plain().exit_code, project.skim().exit_code) == (1, 0)


def test_records_are_gone_before_the_first_test(project):
    project.write(
        test_other="def test_other(): pass",
        test_it="""
        import gc
        def test_heap():
            ours = {type(one).__name__ for one in gc.get_objects() if "skim" in str(type(one))}
            assert "Run" in ours and not ours & {"Workspace", "Record", "Validity"}
        """,
    )

    assert [project.skim("-k", "heap").exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("decorator", ["dataclasses.dataclass(slots=True)", "attrs.define"])
def test_classes_that_are_made_twice(project, decorator):
    project.write(
        events=f"import {decorator.partition('.')[0]}\nclass Event: pass\n@{decorator}\nclass Click(Event): pass",
        test_first="import events\ndef test_first(): pass",
        test_second="""
        import pytest, events
        @pytest.mark.parametrize("kind", events.Event.__subclasses__())
        def test_each(kind): assert events.Event.__subclasses__() == [events.Click]
        """,
    )

    assert project.skim("test_first.py", "test_second.py").answer == (
        0,
        ["test_first.py::test_first passed", "test_second.py::test_each[Click] passed"],
    )
    assert "2 tests selected" in project.python("-m", "pytest_skim", "audit").output
