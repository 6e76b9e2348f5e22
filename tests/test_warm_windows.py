"""`skim pytest` on Windows. `test_wine.py` runs these on Linux."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

if sys.platform != "win32":
    pytest.skip("needs Windows", allow_module_level=True)

import _ctypes

from test_warm import (  # noqa: F401 - they hold here too
    shop,
    test_a_module_that_did_not_compile_is_tried_again,
    test_an_edit_to_a_fixture_keeps_its_assert_messages,
    test_code_that_reads_the_command_line_gets_the_real_one,
    test_each_change_is_noticed_and_named,
    test_garbage_of_the_start_up_is_collected_and_finalised,
    test_nothing_of_one_run_reaches_the_next,
    test_other_words_are_served_by_the_same_process,
)
from test_warm_process import running, test_stdin_is_the_clients, waiting  # noqa: F401
from warming import Warm, keep_size_and_mtime, until

from pytest_skim.cli.warm import _ask
from pytest_skim.warm.windows.background import is_alive


class WarmOnWindows(Warm):
    def ask(self, verb):
        time.sleep(0.3)  # under Wine, quick polling would starve the warm-up
        with contextlib.suppress(FileNotFoundError), contextlib.chdir(self.project.root):
            return _ask(verb)
        return None


@pytest.fixture
def warm(project):
    with contextlib.closing(WarmOnWindows(project)) as warm:
        yield warm


def pids(status):
    return [one["pid"] for one in [status, *status["processes"]]]


def in_console(project, warm, *steps, arguments=(), width=80):
    """The exit code, the screen, its colours, and the stage that served the run."""
    done = subprocess.run(
        [
            sys.executable,
            Path(__file__).with_name("console.py"),
            json.dumps([width, steps]),
            *warm.words(*arguments),
        ],
        cwd=project.root,
        env={**project.environment({"COLUMNS": ""}), "SKIM_TEST_PROBE": os.devnull},
        creationflags=subprocess.CREATE_NO_WINDOW,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr.decode()
    return *json.loads(done.stdout), warm.settled()["last_stage"]


def test_a_run_has_the_same_python_folder_and_variables(project, warm):
    facts = "sys.executable, sys.prefix, sys.path, os.getcwd(), sorted(os.environ), sys.stdout.encoding"
    project.write(test_it=f"import os, sys\ndef test_it(): print('FACTS', {facts}, 'END')")
    cold, result = warm.run("-s"), warm.run("-s")

    assert (cold.stage, result.stage) == ("", "project")
    assert result.output.split("FACTS")[1].split("END")[0] == cold.output.split("FACTS")[1].split("END")[0]


@pytest.mark.parametrize("name", ["note.txt", "shop.py"])
def test_an_edit_that_keeps_size_and_mtime_is_seen(project, warm, name):
    project.write(
        {"note.txt": "one"},
        shop="import pathlib\nBOTH = pathlib.Path('note.txt').read_text(), 'one'",
        conftest="import shop",
        test_it="import shop\ndef test_it(): assert shop.BOTH == ('one', 'one')",
    )
    assert [warm.run().stage for _ in range(2)] == ["", "project"]
    keep_size_and_mtime(project.root / name, "one", "two")

    result = warm.agree()

    assert result.exit_code == 1 and f"{name} changed" in result.why


def test_a_skipped_file_is_imported_after_such_an_edit(fruit):
    time.sleep(2.1)  # until its times are trusted
    fruit.skim()
    assert fruit.skim("-k", "slice").test_files == {"test_pear.py"}
    keep_size_and_mtime(fruit.root / "test_apple.py", "test_peel", "test_lice")

    assert fruit.agree("-k", "lice").counts == {"passed": 2}


def test_the_project_can_be_moved_and_its_processes_then_end(fruit, warm):
    assert [warm.run().stage for _ in range(2)] == ["", "project"]
    before = pids(warm.settled())

    shutil.rmtree(fruit.root.rename(fruit.home / "moved"))

    until(lambda: not any(map(is_alive, before)))


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("KEPT = open('held.dll', 'rb')", "held.dll is open"),
        ("KEPT = ctypes.CDLL(os.path.abspath('held.dll'))", "held.dll is open"),
        ("KEPT = socket.socket()", "a socket is open"),
        ("KEPT = os.pipe()", "a pipe is open"),
        ("open('made.txt', 'w').close()", "conftest.py writes made.txt"),
    ],
    ids=["file", "library", "socket", "pipe", "write"],
)
def test_a_start_up_that_holds_something_means_an_earlier_stage(fruit, warm, source, why):
    shutil.copy(_ctypes.__file__, fruit.root / "held.dll")
    fruit.write(conftest=f"import ctypes, os, socket\n{source}")
    warm.run()

    result = warm.agree()

    assert result.stage == "plugins" and why in result.why
    (fruit.root / "held.dll").unlink()


def test_a_crash_has_pytests_exit_code(project, warm):
    project.write(test_it="import os\ndef test_it(): os._exit(-1073741819)")

    assert [(one.stage, one.exit_code) for one in (warm.run(), warm.run())] == [
        (stage, project.plain().exit_code) for stage in ("", "project")
    ]


def test_output_to_a_file(fruit, warm):
    warm.run()
    with open(fruit.home / "log", "w") as log:
        assert warm.start(stdout=log).wait() == 0

    assert warm.settled()["last_stage"] == "project" and "2 passed" in (fruit.home / "log").read_text()


def test_two_runs_at_once(project, waiting):  # noqa: F811
    with waiting.start() as first, waiting.start() as second:
        running(project, 2)
        (project.home / "go").touch()

        assert [one.communicate()[0].count("2 passed") for one in (first, second)] == [1, 1]
    assert waiting.settled()["last_stage"] == "plugins"


def test_a_killed_client_ends_its_run(project, waiting):  # noqa: F811
    with waiting.start() as client:
        [pid] = running(project)
        client.kill()

    assert waiting.settled()["last_stage"] == "project" and not is_alive(pid)


def test_a_run_goes_on_after_stop_and_beside_a_new_supervisor(project, waiting):  # noqa: F811
    with waiting.start() as client:
        running(project)
        before = pids(waiting.ask("stop"))
        assert [waiting.run("-k", "quick").stage for _ in range(2)] == ["", "project"]
        (project.home / "go").touch()

        assert "2 passed" in client.communicate()[0]
    until(lambda: not any(map(is_alive, before)))


@pytest.mark.parametrize("which", ["supervisor", "standby"])
@pytest.mark.parametrize("fate", ["killed", "hung"])
def test_a_killed_or_hung_process_costs_one_cold_run(fruit, warm, which, fate):
    import _winapi
    import ctypes

    warm.run()
    status = warm.settled()
    standbys = [one["pid"] for one in status["processes"] if one["stage"] == "project"]
    doomed = pids(status) if which == "supervisor" else standbys
    # While these are open, no new process gets their ids.
    handles = [_winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, pid) for pid in doomed]
    if fate == "killed":
        _winapi.TerminateProcess(handles[0], 1)
    else:
        ctypes.windll.ntdll.NtSuspendProcess(handles[0])

    assert warm.start().communicate()[0].count("2 passed") == 1
    if (fate, which) == ("hung", "supervisor"):  # that run has ended it, and has started no other
        warm.run()
    warm.settled()
    assert warm.run().why == ""
    until(lambda: not any(map(is_alive, doomed)))


def test_status_stop_and_the_idle_end(fruit, warm):
    def skim(verb):
        return fruit.python("-m", "pytest_skim", "warm", verb).output.strip()

    assert skim("status") == "no warm process"
    warm.run()
    status, before = skim("status"), warm.settled()
    assert "the first conftests" in status and "cold: no warm process was there" in status
    assert all(10 < one["megabytes"] < 1000 for one in before["processes"])
    assert (skim("stop"), skim("status")) == ("stopped", "no warm process")
    until(lambda: not any(map(is_alive, pids(before))))

    fruit.python(*warm.words(), env={"SKIM_WARM_IDLE": "3"})
    before = pids(warm.ask("status"))
    until(lambda: not any(map(is_alive, before)))


def test_the_pipe_admits_only_its_user():
    import ctypes

    from pytest_skim.warm.windows import line, security

    near, far = line.Line.pair()
    descriptor, text, api = ctypes.c_void_p(), ctypes.c_wchar_p(), ctypes.windll.advapi32
    api.GetSecurityInfo(far, 6, 4, None, None, None, None, ctypes.byref(descriptor))
    api.ConvertSecurityDescriptorToStringSecurityDescriptorW(descriptor, 1, 4, ctypes.byref(text), None)

    [rule] = text.value.split("(")[1:]
    assert rule.startswith("A;") and rule.endswith(f";{security.identity()[0]})")
    near.close()


def test_an_address_of_another_users_is_not_used(monkeypatch):
    from pytest_skim.warm.windows import line, security

    line.listen(name := line.new_name())
    monkeypatch.setattr(security, "identity", lambda: ("S-1-5-21-1-2-3-4", "", b""))

    with pytest.raises(PermissionError, match="is not yours"):
        line.dial(name)


def test_a_console_gets_colours_its_width_and_the_debugger(project, warm):
    project.write(test_it="def test_it():\n    size = 41\n    assert not size")
    steps = ("(Pdb)", "p size + 1\r"), ("\n42\n", "c\r")

    cold = in_console(project, warm, *steps, arguments=["--pdb"], width=90)
    exit_code, screen, colours, stage = in_console(project, warm, *steps, arguments=["--pdb"], width=61)

    assert (cold[3], stage) == ("", "project")
    assert (exit_code, colours) == (1, cold[2])
    assert len(colours) > 1 or "[31m" in screen  # Wine shows the codes themselves
    title = re.search("=+ test session starts =+", screen.replace("\n", ""))[0]
    assert len(title) == 60  # pytest leaves the last column free on Windows


def test_ctrl_c_reaches_a_cold_run_and_a_warm_one(project, warm):
    project.write(test_it="import time\ndef test_it():\n    print('ASLEEP', flush=True)\n    time.sleep(100)")

    results = [in_console(project, warm, ("ASLEEP", None), arguments=["-s"]) for _ in range(2)]

    assert [(one[0], one[3]) for one in results] == [(2, ""), (2, "plugins")]
    assert all("KeyboardInterrupt" in one[1] and "Traceback" not in one[1] for one in results)


def test_watch_runs_after_a_save(project, warm):
    pytest.importorskip("watchfiles", exc_type=ImportError)  # Wine 8 lacks a library that it needs
    project.write(test_it="def test_it(): assert 0")

    with warm.start(words=["-m", "pytest_skim", "watch", "-p", "skim"]) as watcher:
        first = "".join(iter(watcher.stdout.readline, "skim: waiting for a save\n"))
        warm.settled()
        project.write(test_it="def test_it(): assert 1")
        second = "".join(iter(watcher.stdout.readline, "skim: waiting for a save\n"))
        watcher.kill()

    assert "1 failed" in first and "1 passed" in second and warm.settled()["last_stage"] == "project"
