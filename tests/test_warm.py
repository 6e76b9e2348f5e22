"""`skim pytest` is never stale: after any change, it gives what a new pytest gives."""

import re

import pytest
from warming import keep_size_and_mtime

SHOP = """
import os, pathlib
def rate(): return 2
RATE = rate()
NOTE = pathlib.Path("note.txt").read_text()
SIZES = sorted(os.listdir("sizes"))
HAS_FLAG = os.path.exists("flag")
REGION = os.environ.get("REGION")
try:
    import extra
except ImportError:
    extra = None

def price(amount):
    return amount * RATE

class Cart:
    def total(self):
        return (lambda: 7)()
"""
TESTS = """
import shop
def test_state():
    print("STATE", shop.price(1), shop.Cart().total(), shop.NOTE, shop.SIZES, shop.HAS_FLAG, shop.REGION, bool(shop.extra))
def test_other(): pass
"""


def state(result):
    return re.findall("STATE.*", result.output)


def report(result):
    return re.sub(
        r"(?m)^(skim|plugins|cachedir):.*\n|=* ?\d+ (passed|failed|error).* in [\d.]+s.*", "", result.output
    )


@pytest.fixture
def shop(project, warm):
    project.write({"note.txt": "one", "sizes/s": ""}, shop=SHOP, conftest="import shop", test_shop=TESTS)
    return warm


def test_other_words_are_served_by_the_same_process(project, shop):
    assert shop.agree().stage == ""

    for words in (
        ["-k", "other"],
        ["-x", "-vv", "--tb=short", "test_shop.py::test_state"],
        ["--lf"],
        ["--co"],
    ):
        assert shop.agree(*words).why == ""


def test_each_change_is_noticed_and_named(project, shop):
    changes = [
        ({"shop.py": SHOP + "NEW = 1"}, "shop.py changed outside its functions"),
        ({"shop.py": SHOP.replace("return 2", "return 3")}, "shop.py changed in rate, which ran"),
        ({"note.txt": "two"}, "note.txt changed"),
        ({"sizes/m": ""}, "the folder sizes has other entries"),
        ({"flag": ""}, "flag appeared"),
        ({"extra.py": ""}, "has other entries"),
        ({"pytest.ini": "[pytest]\npython_functions = test_state"}, "pytest.ini changed"),
    ]
    shop.run("-s")
    for files, why in changes:
        project.write(files)

        expected, result = project.plain("-s"), shop.run("-s")

        assert (state(result), result.answer) == (state(expected), expected.answer)
        assert why in result.why
    result = shop.run("-s", env={"REGION": "north"})
    assert "north" in result.output and result.why == "the variable REGION differs"


@pytest.mark.parametrize("forks", [True, False], ids=["fork", "standby"])
def test_an_edit_to_a_body_is_swapped_in_with_its_lines(project, shop, forks):
    project.env.update({} if forks else {"SKIM_NO_FORK": "1"})
    shop.run("-rP")
    project.write(
        shop=SHOP.replace("    return amount", "    # a new line\n    return 5 * amount"), test_new=""
    )
    first = shop.run("-rP")
    keep_size_and_mtime(project.root / "shop.py", "lambda: 7", "lambda: _")
    second = shop.run("-rP")

    assert (first.why, second.why) == ("", "")
    assert state(first)[0].startswith("STATE 10 7")
    assert report(second) == report(project.plain("-rP")) and second.exit_code == 1
    assert {one["forks"] for one in shop.settled()["processes"]} == {forks}


def test_an_edit_to_a_fixture_keeps_its_assert_messages(project, warm):
    conftest = "import pytest\n@pytest.fixture\ndef size():\n    assert len('ab') == {}"
    project.write(conftest=conftest.format(2), test_it="def test_it(size): pass")
    warm.run()
    project.write(conftest=conftest.format(3))

    result = warm.run()

    assert result.why == ""
    assert report(result) == report(project.plain())


def test_a_module_that_took_a_line_number_is_not_swapped(project, warm):
    source = "import sys\ndef idle(): pass\n{}LINE = sys._getframe().f_lineno"
    project.write(
        shop=source.format(""),
        conftest="import shop",
        test_it="import shop\ndef test_it(): assert shop.LINE == 3",
    )
    warm.run()
    project.write(shop=source.format("\n"))

    assert warm.agree().exit_code == 1


def test_a_generator_of_the_start_up_does_not_keep_its_old_code(project, warm):
    source = "def numbers(): yield {}\nNUMBERS = numbers()"
    project.write(
        conftest=source.format(1), test_it="from conftest import *\ndef test_it(): assert next(NUMBERS) == 1"
    )
    warm.run()
    project.write(conftest=source.format(2))

    assert warm.agree().exit_code == 1


def test_shared_memory_is_not_shared_among_runs(project, warm):
    project.write(
        conftest="import mmap\nPAGE = mmap.mmap(-1, 1)",
        test_it="from conftest import PAGE\ndef test_it():\n    assert not PAGE[0]\n    PAGE[0] = 1",
    )

    assert [warm.run().exit_code for _ in range(3)] == [0, 0, 0]


def test_a_module_that_did_not_compile_is_tried_again(project, warm):
    project.write(
        extra="def (",
        conftest="try: import extra\nexcept SyntaxError: extra = None",
        test_it="import conftest\ndef test_it(): assert conftest.extra",
    )
    warm.run()
    project.write(extra="")

    assert warm.agree().exit_code == 0


def test_paths_with_other_conftests_get_their_own_process(project, warm):
    for name in "ab":
        project.write({f"{name}/conftest.py": "", f"{name}/test_{name}.py": "def test_it(): pass"})
    project.write({"a/deep/test_deep.py": "def test_it(): pass"})
    warm.run("a")

    assert warm.agree("a/deep").why == ""
    assert warm.agree("b").why == "the paths lead to other conftests or settings"
    assert warm.agree("a/test_a.py").why == ""


def test_code_that_reads_the_command_line_gets_the_real_one(project, warm):
    project.write(
        conftest="import sys\nLOUD = '-v' in sys.argv",
        test_it="from conftest import LOUD\ndef test_it(): assert LOUD",
    )
    warm.run()

    assert warm.agree("-v").exit_code == 0
    assert warm.agree("-k", "it").why == ""


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("open('made.txt', 'w').write(str(os.getppid()))", "conftest.py writes made.txt"),
        ("KEPT = tempfile.TemporaryDirectory()", "conftest.py changes"),
        ("threading.Thread(target=threading.Event().wait, daemon=True, name='pool').start()", "thread pool"),
        ("NOW = time.time()", "conftest.py reads the clock"),
        ("KEPT = socket.socketpair()", "a socket is open"),
        ("KEPT = sqlite3.connect('shop.db')", "opens a database"),
        ("import signal\nsignal.alarm(900)", "an alarm"),
        ("DICE = random.Random().random()", "random numbers"),
    ],
    ids=lambda text: text.split()[-1][:12],
)
@pytest.mark.sampled
def test_a_start_up_that_cannot_be_shared_means_an_earlier_stage(fruit, warm, source, why):
    fruit.write(conftest=f"import os, random, socket, sqlite3, tempfile, threading, time\n{source}")
    warm.run()

    result = warm.agree()

    assert result.stage == "plugins" and why in result.why


def test_nothing_of_one_run_reaches_the_next(project, warm):
    project.write(
        conftest="""
        import pytest, random
        SEEN, OWN = [], random.Random()
        random.seed(1)
        print("LOADED")
        def pytest_sessionstart(): SEEN.append("start")
        @pytest.fixture(scope="session", autouse=True)
        def whole(): SEEN.append("fixture")
        """,
        test_it="""
        import os, random
        from conftest import OWN, SEEN
        def test_it():
            print("STATE", SEEN, random.random(), os.environ.get("LEFT"))
            print("CHANCE", OWN.random())
            os.environ["LEFT"] = "over"
        """,
    )
    results = [warm.run("-s") for _ in range(3)]

    assert [result.stage for result in results] == ["", "project", "project"]
    assert len({(*state(result), result.output.count("LOADED")) for result in results}) == 1
    assert len({re.search("CHANCE.*", result.output)[0] for result in results}) == 3


def test_garbage_of_the_start_up_is_collected_and_finalised(project, warm):
    project.write(
        conftest="""
        class Log: pass
        class Ring:
            def __init__(self): self.me = self
        RINGS = [Ring()]
        """,
        test_it="""
        import gc, weakref, conftest
        def test_collects():
            ring = weakref.ref(conftest.RINGS.pop())
            gc.collect()
            assert ring() is None
        def test_looks(): assert any(type(one) is conftest.Ring for one in gc.get_objects())
        def test_logs():
            conftest.Log.file = open("log.txt", "w")
            conftest.Log.file.write("buffered")
        """,
    )
    warm.run("-k", "collects")

    for word in ("collects", "looks", "logs"):
        result = warm.run("-k", word)
        assert (result.why, result.exit_code) == ("", 0)
    logged = (project.root / "log.txt").read_text()

    project.plain("-k", "logs")
    assert logged == (project.root / "log.txt").read_text()


FINALISED = {
    "a name is dropped": ("class X:\n    def __del__(self): del self.own", "{}", True),
    "a method is called": ("class X:\n    def __del__(self): self.own.clear()", "Loud()", False),
    "a bare stream": ("class X(io.IOBase): pass", "0", True),
    "a stream that flushes": ("class X(io.IOBase):\n    def flush(self): Loud().clear()", "0", False),
}


@pytest.mark.parametrize("case", FINALISED)
@pytest.mark.sampled
def test_the_start_ups_objects_stay_frozen_unless_a_finaliser_has_work(project, warm, case):
    source, own, is_idle = FINALISED[case]
    project.write(
        conftest=f"import gc, io\nclass Loud:\n    def clear(self): print('FINALISED')\n{source}\n"
        f"RINGS = [X()]\nRINGS[0].me, RINGS[0].own = RINGS[0], {own}\n"
        "def pytest_configure(config): config.add_cleanup(lambda: print('FROZEN', gc.get_freeze_count() > 1000))",
        test_it="import conftest\ndef test_it():\n    conftest.RINGS.clear()\n    assert [[] for _ in range(10**6)]",
    )
    warm.run()

    result = warm.run()

    assert (result.why, result.exit_code) == ("", 0)
    assert ("FINALISED" in result.output, f"FROZEN {is_idle}" in result.output) == (not is_idle, True)


def test_workers_and_coverage(project, shop):
    project.use("pytest-xdist", "pytest-cov")
    shop.run()
    cover = "--cov=shop", "--cov-report=term-missing"

    assert shop.agree("-n", "1").answer[0] == 0
    shop.run(*cover)
    assert re.findall(r"shop\.py +\d.*", shop.run(*cover).output) == re.findall(
        r"shop\.py +\d.*", project.plain(*cover).output
    )


def test_django_is_set_up_once(project, warm):
    project.use("pytest-django")
    project.configure("DJANGO_SETTINGS_MODULE = settings")
    project.write(
        settings="INSTALLED_APPS = ['django.contrib.contenttypes']\nDATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}",
        test_it="def test_it(db): pass\ndef test_blocked():\n    from django.db import connection\n    connection.cursor()",
    )
    warm.run()

    result = warm.agree("--reuse-db")

    assert (result.why, result.counts) == ("", {"passed": 1, "failed": 1})
