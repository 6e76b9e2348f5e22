"""A run with skim ends as plain pytest's does."""

import pytest


@pytest.mark.parametrize(
    "holder",
    [
        "log = open('left', 'w'); log.write('done')",
        "class Last:\n    def __del__(self, open=open):\n      with open('left', 'w') as f: f.write('done')\n  it = Last()",
        "def steps(open=open):\n    try: yield\n    finally: open('left', 'w', 1).write('done\\n')\n  it = steps(); next(it)",
        "class Last:\n    def __del__(self): del self.x\n    def __delattr__(self, name, open=open): open('left', 'w', 1).write('done\\n')\n  it = Last()",
        "import io\n  class Last(io.TextIOWrapper):\n    def close(self): self.write('done'); super().close()\n  it = Last(open('left', 'wb'))",
        "import weakref\n  class Cycle: pass\n  it = Cycle(); it.me = it\n  ref = weakref.ref(it, lambda _, open=open: open('left', 'w', 1).write('done\\n'))\n  import builtins; builtins.kept = ref; del it",
        "import io\n  class Last(io.IOBase):\n    def flush(self, open=open): open('left', 'w', 1).write('done\\n')\n  it = Last()",
    ],
)
def test_finalisers_still_run_at_exit(project, holder):
    project.write(test_it=f"class Holder:\n  {holder}\ndef test_it(): pass")

    project.skim()

    assert (project.root / "left").read_text().strip() == "done"


def test_a_buffered_log_is_written(project):
    project.write(
        test_it="""
        import logging, logging.handlers
        class Buffer(logging.handlers.BufferingHandler):
            file = open("left", "w")
            def flush(self): self.file.writelines(self.buffer.pop().msg for _ in self.buffer[:])
        logging.getLogger("orchard").addHandler(Buffer(9))
        def test_it(): logging.getLogger("orchard").error("done")
        """
    )

    project.skim()

    assert (project.root / "left").read_text() == "done"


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


def test_a_database_that_c_code_closes(project):
    project.write(
        test_it="""
        import sqlite3
        class Holder:
            database = sqlite3.connect("results.db")
        def test_it():
            Holder.database.executescript("pragma journal_mode=wal; create table results(x)")
        """
    )

    project.skim()

    assert [path.name for path in project.root.glob("results.db*")] == ["results.db"]
