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


@pytest.mark.parametrize(
    "holder",
    [
        "log = open('left', 'w'); log.write('done')",
        "class Last:\n    def __del__(self, open=open):\n      with open('left', 'w') as f: f.write('done')\n  it = Last()",
        "def steps(open=open):\n    try: yield\n    finally: open('left', 'w', 1).write('done\\n')\n  it = steps(); next(it)",
        "class Last:\n    def __del__(self): del self.x\n    def __delattr__(self, name, open=open): open('left', 'w', 1).write('done\\n')\n  it = Last()",
        "import io\n  class Last(io.IOBase):\n    def flush(self, open=open): open('left', 'w', 1).write('done\\n')\n  it = Last()",
    ],
)
def test_finalisers_still_run_at_exit(project, holder):
    project.write(test_it=f"class Holder:\n  {holder}\ndef test_it(): pass")

    project.skim()

    assert (project.root / "left").read_text().strip() == "done"


def test_the_exit_is_quick_despite_finalisers_that_do_nothing(project):
    project.write(
        sitecustomize="import atexit, gc\natexit.register(lambda: print('FROZEN', gc.get_freeze_count() > 1000))",
        test_it="""
        class Client:
            def __del__(self): del self.connection
        kept = [Client(), (number for number in range(3))]
        kept[0].connection = next(kept[1])
        def test_it(): pass
        """,
    )

    assert "FROZEN True" in project.skim("-k", "it", env={"PYTHONPATH": str(project.root)}).output


@pytest.mark.parametrize("filters", [[], ["-Werror"], ["-Wdefault"]])
def test_a_failing_finaliser_in_a_cycle_is_reported(project, filters):
    project.write(
        test_it="""
        import gc
        class Cycle:
            def __del__(self): raise ValueError("from the finaliser")
        def test_it():
            gc.disable()
            cycle = Cycle()
            cycle.me = cycle
        """
    )

    assert "from the finaliser" in project.agree(*filters).output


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
