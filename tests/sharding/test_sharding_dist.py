"""`--skim-dist`, with real workers."""

import contextlib
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from dividing import COUNTING, FOCUSING, NOTED, in_any_order, many_tests, note_imports
from guarding import receipt

FILES = ["test_a", "test_b", "test_c", "test_d"]
DIE = "os.kill(os.getpid(), getattr(signal, 'SIGKILL', signal.SIGTERM))"
SERVER = """
import socket
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    socketserver.debug, socketserver.execmodel = 0, get_execmodel("main_thread_only")
    socketserver.exec_from_one_connection(server)
"""


@pytest.fixture
def imports(project):
    project.use("pytest-xdist")
    project.write(**dict.fromkeys(FILES, NOTED + many_tests(3)))
    return note_imports(project)


def dist(project, *arguments, workers=2):
    result = project.skim("--skim-dist", "-n", workers, *arguments)
    assert "INTERNALERROR" not in result.output, result.output
    return result


def test_each_file_is_imported_once_and_every_report_is_whole(project, imports):
    project.use("pytest-cov")
    project.write(test_skips="import pytest\npytest.importorskip('absent')", test_broken="import absent")
    project.configure("skim_floor = 12")

    result = dist(
        project,
        "--junitxml=j.xml",
        "--skim-receipt=r.json",
        "--cov=.",
        "--cov-report=json",
        "--cov-fail-under=1",
    )

    written, covered = receipt(project), receipt(project, "coverage.json")["files"]
    assert imports() == dict.fromkeys(FILES, 1)
    assert result.answer == project.plain("-n", "2").answer
    assert result.counts == {"passed": 12, "skipped": 1, "error": 1}
    assert "[100%]" in result.output
    assert ElementTree.parse(project.root / "j.xml").find("testsuite").get("tests") == "14"
    assert (written["counts"]["selected"], written["counts"]["finished"], written["ending"]) == (
        12,
        12,
        "collection-error",
    )
    assert [covered[f"{name}.py"]["missing_lines"] for name in FILES] == [[]] * 4


def test_files_run_in_pytests_order_and_session_fixtures_stay_alive(project, imports):
    project.write(
        conftest="""
        import os, pytest
        def note(word):
            with open("order", "a") as file: file.write(word + " ")
        @pytest.fixture(scope="session", autouse=True)
        def whole():
            note("(")
            yield
            note(")")
        @pytest.fixture(scope="module", autouse=True)
        def each(request):
            note(request.module.__name__)
            with pytest.MonkeyPatch.context() as patch:
                patch.delenv("IMPORT_LOG")  # no other file can be imported meanwhile
                yield
        """,
    )

    assert dist(project, "--skim-receipt=r.json", workers=1).exit_code == 0
    assert (project.root / "order").read_text().split() == ["(", *FILES, ")"]
    assert receipt(project)["ending"] == "passed"


def test_wide_fixtures_end_in_time_and_their_errors_count(project, imports):
    fixture = "import pytest\nNAME = {0!r}\n@pytest.fixture(scope={0!r}, autouse=True)\ndef {0}():\n    yield\n    raise OSError('end of {0}')"
    project.write(
        {
            "one/__init__.py": "",
            "one/conftest.py": fixture.format("package"),
            "one/test_one.py": many_tests(20),
            "two/conftest.py": fixture.format("session"),
            "two/test_two.py": "from conftest import NAME\ndef test_it(): assert NAME == 'session'",
            "zero/conftest.py": "NAME = 'other'",
        }
    )

    result = dist(project, "--skim-receipt=r.json", workers=1)

    assert (result.exit_code, result.counts) == (1, project.plain().counts)
    assert "end of package" in result.output and "end of session" in result.output
    assert (receipt(project)["ending"], len(receipt(project)["tests"])) == ("fixture-error", 33)


LAST_TEARDOWN = """
import pytest
@pytest.fixture(scope="module", autouse={has_own_fixture})
def each(): yield
def pytest_runtest_teardown(item, nextitem):
    assert nextitem is not None, "the leak check"
    nextitem.module
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    assert "page" not in item.funcargs
    return (yield)
"""


@pytest.mark.parametrize("has_own_fixture", [False, True])
def test_hooks_see_the_last_teardown_though_an_empty_file_follows(project, imports, has_own_fixture):
    project.write(conftest=LAST_TEARDOWN.format(has_own_fixture=has_own_fixture), test_empty="")

    result, plain = dist(project, workers=1), project.plain()

    assert (
        (result.exit_code, result.counts)
        == (plain.exit_code, plain.counts)
        == (1, {"passed": 12, "error": 1})
    )


def test_an_exit_in_the_last_teardown_fails_the_run_and_the_receipt(project, imports):
    fixtures = """
    import pytest
    @pytest.fixture(scope="module", autouse=True)
    def each(): yield
    @pytest.fixture(scope="session", autouse=True)
    def whole():
        yield
        pytest.exit("a leak", returncode=1)
    """
    project.write(conftest=fixtures, test_empty="")

    result = project.skim("--skim-dist", "-n", "1", "--skim-receipt=r.json")

    assert result.exit_code == project.plain("-n", "1").exit_code != 0
    assert receipt(project)["ending"] != "passed"


def test_no_import_sees_what_a_test_left(project, imports):
    project.write(
        test_0="import os\ndef test_it(tmp_path): os.chdir(tmp_path); os.environ['OFFLINE'] = '1'\n"
        + "#" * 900,
        test_late="""
        import glob, os, pytest
        exec("os.environ['OWN'] = '1'")
        @pytest.mark.skipif("OFFLINE" in os.environ, reason="offline")
        @pytest.mark.parametrize("name", glob.glob("test_a.py"))
        def test_it(name): assert os.environ["OWN"] and os.environ["OFFLINE"] and not os.path.exists(name)
        """,
    )

    assert in_any_order(dist(project, workers=1)) == in_any_order(project.plain())


def test_cases_with_positional_ids_stay_with_one_worker(project, imports):
    project.write(
        test_large="""
        import os, pathlib, time, pytest
        @pytest.mark.parametrize("case", {(letter,) for letter in "abcdefgh"})
        def test_it(case):
            pathlib.Path(f"{os.getpid()}.pid").touch()
            time.sleep(0.2)
        """
    )

    assert dist(project).counts == {"passed": 20}
    assert len(list(project.root.glob("*.pid"))) == 1


def test_warning_filters_apply_to_an_import(project, imports):
    project.write(test_a="import warnings\nwarnings.warn('old')\ndef test_it(): pass")

    assert dist(project, "-Werror::UserWarning", workers=1).counts == {"passed": 9, "error": 1}


def test_a_new_worker_takes_tests_off_a_busy_one(project, imports):
    """The tests are slow until a second process has run one."""
    project.write(
        {".test_durations": json.dumps({f"{name}.py::test_0": 1 for name in [*FILES, "test_slow"]})},
        test_slow="""
        import os, pathlib, time, pytest
        @pytest.mark.parametrize("number", range(200))
        def test_it(number):
            pathlib.Path(f"{os.getpid()}.pid").touch()
            time.sleep(0.5 if len(list(pathlib.Path().glob("*.pid"))) < 2 else 0)
        """,
    )

    result = dist(project)

    assert (result.exit_code, len(result.ran), len(set(result.ran))) == (0, 212, 212)
    assert len(list(project.root.glob("*.pid"))) == 2


def test_a_worker_killed_mid_file_loses_no_test(project, imports):
    project.write(
        test_killer=f"import os, signal\ndef test_before(): pass\ndef test_kill(): {DIE}\n" + many_tests(5)
    )

    result = dist(project, "--skim-receipt=r.json")

    assert [test for test in result.ran if "passed" not in test] == ["test_killer.py::test_kill failed"]
    assert (result.exit_code, len(set(result.ran)), len(result.ran)) == (1, 19, 19)
    assert (receipt(project)["ending"], receipt(project)["counts"]["finished"]) == ("worker-crashed", 19)


@pytest.mark.parametrize(
    ("when", "arguments", "counts"),
    [
        ("not os.path.exists('died')", [], {"passed": 14}),
        ("True", [], {"error": 1}),
        ("True", ["--max-worker-restart=0"], {"error": 1}),
    ],
)
def test_a_worker_killed_mid_import_loses_no_test_in_silence(project, imports, when, arguments, counts):
    killer = f"import os, signal\nif {when}:\n    open('died', 'w').close()\n    {DIE}\n"
    project.write(test_killer=killer + many_tests(2) + "#" * 200)

    result = dist(project, *arguments, workers=1)

    assert (result.exit_code, result.counts) == (int("error" in counts), counts)
    assert (
        "error" not in counts or "ERROR test_a.py" in result.output or "ERROR test_killer.py" in result.output
    )


def test_maxfail_stops_the_run(project, imports):
    project.write(test_0=many_tests(30, "assert 0"))

    result = dist(project, "--maxfail=2", workers=1)

    assert result.counts == {"failed": 2}
    assert result.exit_code == project.plain("-n", "1", "--maxfail=2").exit_code


def test_the_floor_and_an_empty_selection_fail_the_run(project, imports):
    below = dist(project, "--skim-floor=13", "--skim-receipt=r.json", workers=1)

    assert (below.exit_code, receipt(project)["ending"]) == (1, "below-floor")
    assert dist(project, "-k", "absent", "--skim-receipt=r.json", workers=1).exit_code == 5
    assert receipt(project)["ending"] == "nothing-collected"


def test_no_more_workers_start_than_the_selection_can_use(project, imports):
    by_id = dist(project, "test_a.py::test_1[x]", workers=8)
    dist(project)
    imports()
    by_record = dist(project, "-k", "test_b and not 0", workers=8)

    assert len(by_record.ran) == 2
    assert "started 1 of 8 workers" in by_id.output and "started 2 of 8 workers" in by_record.output
    assert imports().keys() == {"test_b"}


def test_n_auto_starts_fewer_workers_and_no_fixture_can_tell(project, imports):
    project.env["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "3"
    project.write(
        test_count="""
        import os
        def test_told(request):
            assert os.environ["PYTEST_XDIST_WORKER_COUNT"] == "3" == str(request.config.workerinput["workercount"])
        """
    )
    project.skim()

    result = project.skim("-n", "auto", "-k", "told")

    assert result.counts == {"passed": 1} and "started 1 of 3 workers" in result.output
    assert "started" not in project.skim("-n", "2", "-k", "told").output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--lf"], "--lf"),
        (["--dist", "each"], "--dist each"),
        (["--dist", "loadgroup"], "xdist_group"),
    ],
)
@pytest.mark.sampled
def test_what_needs_the_whole_suite_falls_back_and_says_so(project, imports, arguments, cause):
    result = dist(project, *arguments, workers=1)

    assert result.answer == project.plain("-n", "1", *arguments).answer
    assert re.search(f"falls back to stock xdist, as .*{cause}", result.output)


@pytest.mark.parametrize(
    "hook",
    [
        COUNTING,
        "def pytest_collection_modifyitems(items): del items[5:]",
        "def pytest_collection_finish(session): assert len(session.items) == 12",
        FOCUSING,
        "def pytest_collection_modifyitems(items): items.sort(key=lambda item: item.name)",
    ],
    ids=["counting", "cutting", "finishing", "focusing", "sorting"],
)
@pytest.mark.sampled
def test_a_hook_that_needs_the_whole_list_gets_it(project, imports, hook):
    project.write({"z/conftest.py": hook})

    assert dist(project).answer == project.plain("-n", "2").answer


def test_a_socket_worker_takes_files_too(project, imports):
    command = [sys.executable, "-c", SERVER]
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, env=project.environment())
        )
        stack.callback(server.kill)
        worker = f"socket=127.0.0.1:{int(server.stdout.readline())}//chdir={project.root}"

        result = project.skim("--skim-dist", "-d", "--tx", worker)

    assert "1 worker [12 items]" in result.output
    assert imports() == dict.fromkeys(FILES, 1)
    assert in_any_order(result) == in_any_order(project.plain())
