"""A warm run feels like pytest, and its processes come and go cleanly."""

import os
import re
import select
import shutil
import signal
import subprocess

import pytest
from guarding import commit_all, skim
from warming import is_alive, until

WAITING = """
import os, pathlib, time
def test_waits():
    pathlib.Path(f"../{os.getpid()}.pid").touch()
    while not os.path.exists("../go"): time.sleep(0.02)
def test_quick(): pass
"""


def running(project, count=1):
    until(lambda: len(list(project.home.glob("*.pid"))) == count)
    return [int(path.stem) for path in project.home.glob("*.pid")]


@pytest.fixture
def waiting(project, warm):
    project.write(test_it=WAITING)
    warm.run("-k", "quick")
    return warm


def test_ctrl_c_reaches_the_run_and_a_killed_client_ends_it(project, waiting):
    with waiting.start() as client:
        [pid] = running(project)
        client.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in client.communicate()[0] and client.returncode == 2
    (project.home / f"{pid}.pid").unlink()

    with waiting.start() as client:
        [pid] = running(project)
        client.kill()

    assert waiting.settled()["last_stage"] == "project" and not is_alive(pid)


def test_two_runs_at_once(project, waiting):
    with waiting.start() as first, waiting.start() as second:
        running(project, 2)
        (project.home / "go").touch()

        assert [one.communicate()[0].count("2 passed") for one in (first, second)] == [1, 1]
    assert max(one["runs"] for one in waiting.settled()["processes"]) == 2


def test_a_crash_has_pytests_exit_code(project, warm):
    project.write(test_it="import os\ndef test_it(): os.kill(os.getpid(), 15)")
    warm.run()

    assert (warm.agree().why, warm.run().exit_code) == ("", -15)


def test_a_terminal_gets_colours_its_width_and_the_debugger(project, warm):
    import termios

    project.env["COLUMNS"] = ""
    project.env["TERM"] = "xterm"
    project.write(test_it="def test_it():\n    size = 41\n    breakpoint()")

    def session(width):
        master, terminal = os.openpty()
        termios.tcsetwinsize(terminal, (24, width))
        with warm.start(stdin=terminal, stdout=terminal, stderr=terminal) as client:
            output = b""
            for prompts, words in enumerate([b"p size + 1\n", b"c\n"], 1):
                while output.count(b"(Pdb)") < prompts:
                    output += os.read(master, 4096)
                os.write(master, words)
            while client.poll() is None or select.select([master], [], [], 0)[0]:
                output += os.read(master, 4096) if select.select([master], [], [], 0.02)[0] else b""
        os.close(master), os.close(terminal)
        return output.decode(), warm.settled()["last_stage"]

    session(90)
    output, stage = session(61)

    assert stage == "project" and "42\r\n" in output and "\x1b[32m" in output
    assert f"{'=' * 20} test session starts {'=' * 20}\x1b" in output


def test_stdin_is_the_clients(project, warm):
    project.write(test_it="def test_it(): assert input() == 'pear'")
    for _ in range(2):
        with warm.start("-s", stdin=subprocess.PIPE) as client:
            assert "1 passed" in client.communicate("pear\n")[0]
        stage = warm.settled()["last_stage"]

    assert stage == "project"


@pytest.mark.parametrize("number", ["SIGKILL", pytest.param("SIGSTOP", marks=pytest.mark.thorough)])
def test_a_killed_or_hung_supervisor_costs_one_cold_run(fruit, warm, number):
    warm.run()
    before = warm.settled()
    os.kill(before["pid"], getattr(signal, number))

    if number == "SIGSTOP":
        assert warm.start().communicate()[0].count("2 passed") == 1
    assert [warm.agree().stage for _ in range(2)] == ["", "project"]
    until(lambda: not any(is_alive(one["pid"]) for one in [before, *before["processes"]]))


def test_no_test_runs_that_was_not_asked_for(project, warm):
    project.write(test_it="def test_it():\n    with open('../runs', 'a') as file: file.write('x')")
    warm.run(), warm.run()
    supervisor = warm.settled()["pid"]
    children = subprocess.run(["pgrep", "-P", str(supervisor)], capture_output=True).stdout.split()

    os.kill(supervisor, signal.SIGKILL)

    until(lambda: not any(map(is_alive, map(int, children))))
    assert children and (project.home / "runs").read_text() == "xx"


def test_status_stop_and_a_private_socket(fruit, warm):
    assert skim(fruit, "warm", "status").output == "no warm process\n"
    fruit.skim()
    assert not list(warm.sockets.glob("*/*"))
    warm.run()
    status, before = skim(fruit, "warm", "status").output, warm.settled()

    assert "the first conftests" in status and " MB" in status and "cold: no warm process was there" in status
    assert {path.stat().st_mode & 0o777 for path in warm.sockets.iterdir()} == {0o700}
    assert skim(fruit, "warm", "stop").output == "stopped\n"
    until(lambda: not any(is_alive(one["pid"]) for one in [before, *before["processes"]]))


def test_a_folder_that_others_can_use_is_not_used(fruit, warm):
    (folder := warm.sockets / f"skim-{os.getuid()}").mkdir()
    folder.chmod(0o777)

    assert fruit.python(*warm.words()).counts == {"passed": 2}
    assert not list(folder.iterdir()) and "only you can use" in skim(fruit, "warm", "status").output


@pytest.mark.parametrize("cause", ["idle", "gone"])
def test_it_ends_by_itself(fruit, warm, cause):
    fruit.env.update({"SKIM_WARM_IDLE": "2"} if cause == "idle" else {})
    fruit.python(*warm.words())
    pid = warm.ask("status")["pid"]

    if cause == "gone":
        shutil.rmtree(fruit.root)

    until(lambda: not is_alive(pid))
    assert not list(warm.sockets.glob("*/*"))


def test_watch_with_traces_runs_what_each_save_touches(project, warm):
    tests = "import shop\ndef test_a(): assert shop.a()\ndef test_b(): assert shop.b()"
    project.write(shop="def a(): return 1\ndef b(): return 1", test_it=tests)
    commit_all(project)
    project.python("-m", "pytest", "-p", "skim", "--skim-trace")
    project.write(shop="def a(): return 2\ndef b(): return 1")

    with warm.start(
        words=["-m", "pytest_skim", "watch", "-p", "skim", "-v", "--skim-changed=HEAD"]
    ) as watcher:
        first = "".join(iter(watcher.stdout.readline, "skim: waiting for a save\n"))
        project.write(shop="def a(): return 2\ndef b(): return 2")
        second = "".join(iter(watcher.stdout.readline, "skim: waiting for a save\n"))
        watcher.send_signal(signal.SIGINT)

    assert [re.findall(r"test_(.) PASSED", output) for output in (first, second)] == [["a"], ["b"]]
    assert second.startswith("\nskim: shop.py changed\n")


def test_watch_runs_after_each_save_with_failures_first(project, warm):
    project.write(test_it="def test_a(): pass\ndef test_b(): assert 0")
    words = ["-m", "pytest_skim", "watch", "-p", "skim", "-v", "--junitxml=out.xml"]

    with warm.start(words=words) as watcher:
        first = "".join(iter(watcher.stdout.readline, "skim: waiting for a save\n"))
        project.write(test_it="def test_a(): pass\ndef test_b(): assert 1")
        second = "".join(iter(watcher.stdout.readline, "skim: waiting for a save\n"))
        watcher.send_signal(signal.SIGINT)

    assert "1 failed" in first and "2 passed" in second and watcher.returncode == 0
    assert second.index("test_b PASSED") < second.index("test_a PASSED")
