"""The cache: a fault costs speed and one warning line, never a test."""

import contextlib
import json
import os
import pickle
import random
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_skim.cache import upkeep, writer
from pytest_skim.cache.database import Store

PEELED = (0, ["test_apple.py::test_peel passed"])


@contextlib.contextmanager
def database(folder):
    with contextlib.closing(sqlite3.connect(folder / "cache.db", isolation_level=None)) as connection:
        yield connection


def execute(folder, *statement):
    with database(folder) as connection:
        connection.execute(*statement)


def warnings_of(result):
    return [line for line in result.skim_lines if "warning" in line]


def scramble(path):
    data, generator = bytearray(path.read_bytes()), random.Random(1)
    for _ in range(2000):
        data[generator.randrange(4096, len(data))] = generator.randrange(256)
    path.write_bytes(data)


DAMAGE = {
    "junk": lambda folder: (folder / "cache.db").write_bytes(b"junk" * 2000),
    "empty": lambda folder: (folder / "cache.db").write_bytes(b""),
    "truncated": lambda folder: os.truncate(folder / "cache.db", 6000),
    "scrambled": lambda folder: scramble(folder / "cache.db"),
    "values": lambda folder: execute(folder, "UPDATE Cache SET value = x'00010203040506'"),
    "swapped": lambda folder: execute(folder, "UPDATE Cache SET value = (SELECT max(value) FROM Cache)"),
    "nodes lost": lambda folder: execute(folder, "DELETE FROM Cache WHERE key LIKE '%:node:%'"),
    "other version": lambda folder: execute(folder, "UPDATE Cache SET key = 'old' || key"),
    "other settings": lambda folder: (
        execute(folder, "UPDATE Cache SET key = 'x' || key")
        or execute(folder, "INSERT INTO Settings VALUES ('disk_unheard_of', 1)")
    ),
    "other schema": lambda folder: execute(folder, "ALTER TABLE Cache RENAME COLUMN mode TO manner"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.sampled
def test_damaged_cache_is_rebuilt(fruit, damage):
    fruit.skim()
    DAMAGE[damage](fruit.cache)

    first, second = fruit.skim("-k", "peel"), fruit.skim("-k", "peel")

    assert first.answer == second.answer == PEELED
    assert len(warnings_of(first)) <= 1
    assert (second.imported, warnings_of(second)) == ({"test_apple.py"}, [])


def test_pickles_are_never_loaded(fruit):
    class Bomb:
        def __reduce__(self):
            return os.mkdir, (str(fruit.home / "exploded"),)

    fruit.skim()
    execute(fruit.cache, "UPDATE Cache SET mode = 4, value = ?", (pickle.dumps(Bomb()),))
    execute(fruit.cache, "INSERT INTO Cache (key, raw) VALUES (?, 0)", (pickle.dumps(Bomb()),))

    assert fruit.skim("-k", "peel").answer == PEELED
    assert fruit.python("-m", "pytest_skim", "cache", "prune").exit_code == 0
    assert not (fruit.home / "exploded").exists()


@pytest.mark.parametrize("mode", ["NORMAL", "EXCLUSIVE"])
def test_locked_cache(fruit, mode):
    fruit.skim()
    fruit.write(test_apple="def test_peel(): return")
    with database(fruit.cache) as connection:
        connection.execute(f"PRAGMA locking_mode = {mode}")
        connection.execute("BEGIN EXCLUSIVE")

        result = fruit.skim("-k", "peel")

    assert result.answer == PEELED
    (warning,) = warnings_of(result)
    assert "locked" in warning


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_read_only_cache_is_still_read(tmp_path):
    store = Store(tmp_path / "cache")
    store.put("key", b"value")
    store.flush()
    script = """if True:
        import os, pathlib, sys
        from pytest_skim.cache import database, writer
        os.chdir(sys.argv[1]); database.build_id()
        if os.geteuid() == 0:  # root may write anywhere
            os.chroot("."); os.seteuid(65534)
        store = database.Store(pathlib.Path("cache").absolute())
        print(store.get("key"), store.problem)
        store.put("other", b""); store.flush()
        print(store.problem)
    """
    tmp_path.chmod(0o755)
    (store.folder / "cache.db").chmod(0o444)
    store.folder.chmod(0o555)

    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True
    )

    store.folder.chmod(0o755)
    assert done.stdout.splitlines()[0] == "b'value' None"
    assert "cannot write to it" in done.stdout.splitlines()[1]


@pytest.mark.parametrize("was_wal", [False, True])
def test_cache_needs_no_shared_memory(tmp_path, was_wal):
    """Machines on a network file system have none in common."""
    if was_wal:
        with writer.diskcache.Cache(tmp_path) as earlier:
            earlier["old"] = b""
    store = Store(tmp_path)
    store.put("key", b"value")
    store.flush()

    assert (store.get("key"), store.problem) == (b"value", None)
    assert [path.name for path in tmp_path.iterdir()] == ["cache.db"]  # while a reader has it open
    store.close()
    with database(tmp_path) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_writers_whose_locks_do_not_work_cause_no_wrong_value(tmp_path):
    """As under `nolock`: the file ends up with pages of both."""
    versions, generator = [], random.Random(1)
    for name in ("one", "other"):
        store = Store(tmp_path / name)
        for index in generator.sample(range(200), 150):
            store.put(str(index), f"{index},".encode() * 150)
        store.flush()
        versions.append((store.folder / "cache.db").read_bytes())
    for _ in range(10):
        pages = (generator.choice(versions)[at : at + 4096] for at in range(0, len(versions[0]), 4096))
        (store.folder / "cache.db").write_bytes(b"".join(pages))

        assert all(store.get(str(index)) in (None, f"{index},".encode() * 150) for index in range(200))
        store.close()


def test_cache_folder_with_characters_that_a_uri_reserves(tmp_path):
    folder = tmp_path / ("é %41#" + "?" * (os.name != "nt"))
    store = Store(folder)
    store.put("key", b"value")
    store.flush()

    assert store.get("key") == b"value"
    store.close()


def test_cache_folder_that_cannot_be_made(fruit):
    result = fruit.skim("-k", "peel", env={"SKIM_CACHE_DIR": "pytest.ini/cache"})

    assert result.answer == PEELED
    assert len(warnings_of(result)) == 1


@pytest.mark.skipif(os.name == "nt", reason="needs resource limits")
def test_full_disk(fruit):
    fruit.write(conftest="import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (30_000, -1))")

    result = fruit.skim("-k", "peel", "-p", "no:probe")

    assert result.counts == {"passed": 1, "deselected": 1}
    assert len(warnings_of(result)) == 1


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_run_killed_while_it_writes(fruit):
    fruit.write(
        conftest="""
        import os, signal
        if os.getenv("SKIM_TEST_KILL"):
            from pytest_skim.cache.writer import RawDisk
            stock, calls = RawDisk.store, []
            def store(*arguments, **keywords):
                calls.append(1)
                if len(calls) == 4:
                    os.kill(os.getpid(), signal.SIGKILL)
                return stock(*arguments, **keywords)
            RawDisk.store = store
        """
    )
    assert fruit.skim(env={"SKIM_TEST_KILL": "1"}).exit_code == -signal.SIGKILL

    result = fruit.skim("-k", "peel")

    assert (result.answer, warnings_of(result)) == (PEELED, [])


def test_eight_runs_at_once(fruit):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: fruit.skim("-k", "peel"), range(8)))

    assert [result.answer for result in results] == [PEELED] * 8
    assert max(len(warnings_of(result)) for result in results) <= 1
    assert fruit.skim("-k", "peel").imported == {"test_apple.py"}


def test_runs_that_add_to_one_entry_keep_each_others_part(tmp_path):
    first, second = Store(tmp_path), Store(tmp_path)
    first.update("shared", lambda entry: (entry or b"") + b"a")
    second.update("shared", lambda entry: (entry or b"") + b"b")
    second.update("shared", lambda entry: entry + b"c")
    first.flush()
    second.flush()

    assert (first.get("shared"), second.problem) == (b"abc", None)
    first.close()


@pytest.mark.parametrize("place", [[], ["-o", "skim_cache_dir=elsewhere"]])
def test_cache_clear(fruit, place):
    fruit.write(conftest="import library", library="KINDS = []")
    fruit.skim(*place)

    cleared = fruit.skim("-k", "peel", "--cache-clear", *place)

    assert "test_pear.py" in cleared.imported and not warnings_of(cleared)
    assert "test_pear.py" not in fruit.skim("-k", "peel", *place).imported


def test_without_the_cache_provider(fruit):
    fruit.agree("-p", "no:cacheprovider")

    assert fruit.agree("-p", "no:cacheprovider", "-k", "peel").imported == {"test_apple.py"}
    assert (fruit.root / ".pytest_cache" / ".gitignore").exists()


def test_size_is_bounded(tmp_path):
    store, generator = Store(tmp_path / "$HOME", limit_mb=1), random.Random(1)
    for batch in range(8):
        for index in range(50):
            store.put(f"{batch}.{index}", generator.randbytes(10_000))
        store.flush()

    assert store.problem is None
    assert upkeep.contents(store).bytes <= 2**20
    assert (store.get("0.0"), len(store.get("7.49"))) == (None, 10_000)
    store.close()


def test_cache_command(fruit):
    def command(action, cwd="."):
        result = fruit.python("-m", "pytest_skim", "cache", action, "--json", cwd=cwd)
        assert result.exit_code == 0, result.output
        return json.loads(result.output)

    fruit.configure("skim_cache_dir = kept")
    fruit.write({"kept/notes.txt": "mine", "sub/conftest.py": "raise SystemExit"})
    assert command("info")["entries"] == 0
    fruit.skim("--ignore=sub")
    execute(fruit.root / "kept", "INSERT INTO Cache (key, raw) VALUES ('old:entry', 1)")

    before = command("info", cwd="sub")
    assert (before["version"], before["folder"], before["foreign_entries"]) == (
        1,
        str(fruit.root / "kept"),
        1,
    )
    assert command("prune")["removed"] == 1
    assert command("clear")["removed"] == before["entries"] - 1
    assert [path.name for path in (fruit.root / "kept").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("arguments", [[], ["nonsense"], ["cache"], ["cache", "info", "-c", "absent.ini"]])
def test_wrong_usage(fruit, arguments):
    result = fruit.python("-m", "pytest_skim", *arguments)

    assert result.exit_code == 4
    assert "Traceback" not in result.output


def test_info_on_a_damaged_cache(fruit):
    fruit.skim()
    DAMAGE["junk"](fruit.cache)

    result = fruit.python("-m", "pytest_skim", "cache", "info")

    assert result.exit_code == 1
    assert "`skim cache clear` resets it" in result.output


def test_the_default_limit_grows_with_a_very_large_project_and_a_chosen_one_does_not(tmp_path):
    store = Store(tmp_path)
    store.make_room_for(1000)
    assert store.limit_bytes == 256 * 2**20
    store.make_room_for(100_000)
    store.flush()

    with contextlib.closing(Store(tmp_path)) as reopened:
        assert (reopened.limit_bytes, Store(tmp_path, 300).limit_bytes) == (800_000_000, 300 * 2**20)
