"""Small projects on disk, run by real pytest processes. Plain pytest is the oracle."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

COUNT = re.compile(r"(\d+) (passed|failed|skipped|deselected|xfailed|error)")


@dataclass
class Result:
    exit_code: int
    ran: list[str]
    imported: set[str]  # the project's files, as the main process has them at its end
    output: str

    @property
    def answer(self):
        return self.exit_code, self.ran

    @property
    def test_files(self):
        return {name for name in self.imported if Path(name).name.startswith("test_")}

    @property
    def counts(self):
        return {kind: int(count) for count, kind in COUNT.findall(self.output.strip().splitlines()[-1])}

    @property
    def skim_lines(self):
        return [line for line in self.output.splitlines() if line.startswith("skim:")]

    @property
    def summary(self):
        return self.skim_lines[-1]

    @property
    def restarted(self):
        return "skim: starting again" in self.output


@dataclass
class Listed:
    exit_code: int
    ids: list[str]
    errors: str
    loaded_pytest: bool
    imported: set[str]  # the project's files, in any process

    @property
    def answer(self):
        return self.exit_code, self.ids

    @property
    def test_files(self):
        return {name for name in self.imported if Path(name).name.startswith("test_")}


class Project:
    def __init__(self, home):
        self.home = home.resolve()
        self.root = self.home / "project"
        self.cache = self.root / ".pytest_cache" / "d" / "skim"
        self.options = []
        self.env = {}
        (self.home / "plugins").mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("probe.py"), self.home / "plugins")
        self.write({"pytest.ini": "[pytest]\n"})
        (home / "reports").mkdir()

    def write(self, files=None, /, **modules):
        for name, text in {**(files or {}), **{f"{name}.py": text for name, text in modules.items()}}.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())

    def configure(self, *lines):
        self.write({"pytest.ini": "\n".join(["[pytest]", *lines, ""])})

    def delete(self, name):
        path = self.root / name
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def use(self, *distributions):
        """Load these distributions' plugins. No other is loaded."""
        for name in distributions:
            for entry_point in metadata.distribution(name).entry_points.select(group="pytest11"):
                self.options += ["-p", entry_point.name]

    def environment(self, env=None):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "SKIM_", "COV_"))}
        own = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1"}
        environment = {**inherited, **own, "COLUMNS": "200", **self.env, **(env or {})}
        paths = [str(self.home / "plugins"), environment.get("PYTHONPATH")]
        return {**environment, "PYTHONPATH": os.pathsep.join(filter(None, paths))}

    def python(self, *arguments, env=None, cwd=".", seen=None):
        """`seen` is the probe's file, where its name must be the same in each run."""
        descriptor, seen = (
            (os.open(seen, os.O_CREAT), seen) if seen else tempfile.mkstemp(dir=self.home / "plugins")
        )
        os.close(descriptor)
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.root / cwd,
            env={**self.environment(env), "SKIM_TEST_PROBE": seen},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=120,
        )
        probed = json.loads(['{"ran": [], "files": []}', *Path(seen).read_text().splitlines()][-1])
        os.unlink(seen)
        ran = sorted(probed["ran"]) if "-n" in arguments else probed["ran"]
        return Result(done.returncode, ran, self._own(probed["files"]), done.stdout.decode(errors="replace"))

    def _own(self, files):
        return {
            file.relative_to(self.root).as_posix()
            for file in map(Path, files)
            if file.is_relative_to(self.root)
        }

    def pytest(self, *arguments, **keywords):
        """With skim installed, and off unless the arguments switch it on."""
        return self.python("-m", "pytest", "-p", "probe", "-p", "skim", *self.options, *arguments, **keywords)

    def plain(self, *arguments, **keywords):
        own_cache = (
            [] if "no:cacheprovider" in arguments else ["-o", f"cache_dir={self.home / 'plain_cache'}"]
        )
        return self.python("-m", "pytest", "-p", "probe", *own_cache, *self.options, *arguments, **keywords)

    def skim(self, *arguments, **keywords):
        result = self.pytest("--skim", *arguments, **keywords)
        assert "internal fault" not in result.output, result.output
        return result

    def agree(self, *arguments, **keywords):
        """Run plain pytest and skim, require the same answer, and return skim's result."""
        expected, result = self.plain(*arguments, **keywords), self.skim(*arguments, **keywords)
        assert result.answer == expected.answer, result.output
        return result

    def agree_by_name(self, word, *arguments):
        """The same for a word that only names match, so that `-k` is the oracle."""
        expected, result = self.plain("-k", word, *arguments), self.skim("--skim-name", word, *arguments)
        assert result.answer == expected.answer, result.output
        return result

    def skim_list(self, *arguments, env=None, cwd=".", stderr=subprocess.PIPE):
        seen = self.home / "reports" / "seen"  # not on sys.path, where a change would count as an input
        seen.unlink(missing_ok=True)
        done = subprocess.run(
            [sys.executable, "-m", "pytest_skim", "list", "-p", "probe", *self.options, *arguments],
            cwd=self.root / cwd,
            env={**self.environment(env), "SKIM_TEST_PROBE": str(seen)},
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            timeout=120,
        )
        assert "internal fault" not in (done.stderr or "")
        files = (
            [name for line in seen.read_text().splitlines() for name in json.loads(line)["files"]]
            if seen.exists()
            else []
        )
        return Listed(done.returncode, done.stdout.splitlines(), done.stderr, seen.exists(), self._own(files))

    def lists_alike(self, *arguments, **keywords):
        """Require `skim list` to give the answer of `pytest --collect-only -q`, and return it."""
        expected, listed = (
            self.plain("--co", "-q", *arguments, **keywords),
            self.skim_list(*arguments, **keywords),
        )
        lines = expected.output.split("\n\n")[0].splitlines()
        ids = [line for line in lines if "::" in line and not line.startswith("ERROR: ")]
        assert listed.answer == (expected.exit_code, ids), listed.errors
        return listed

    def embedded(self, *arguments):
        """Through `pytest.main`, where the process cannot be replaced."""
        call = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
        return self.python("-c", call, "-p", "probe", "-p", "skim", *self.options, *arguments)
