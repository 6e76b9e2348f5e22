"""Builds each suite as HOME/NAME/repo, with an environment of its own in HOME/NAME/venv."""

from __future__ import annotations

import argparse
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import monorepo

PROJECT = Path(__file__).parents[1]
PYTEST = ["pytest==9.2.0", "pytest-xdist==3.9.0"]


@dataclass(eq=False)
class Suite:
    home: Path
    paths: list[str]
    word: str
    id_word: str
    mark: str
    edit: str
    idle_function: str
    requirement: str = ""
    package: str = ""
    generated_files: int = 0
    also: list[str] = field(default_factory=list)
    run: list[str] = field(default_factory=list)
    only_collects: bool = False
    settings: list[str] = field(default_factory=list)
    installs: bool = True  # False: it is built already, and has the skim that is to be measured
    interpreter: Path | None = None  # in place of an environment of its own
    checkout: Path | None = None  # in place of the one that the environment has installed
    collection: Any = None  # plain pytest's, once a scenario has made it

    @property
    def name(self) -> str:
        return self.home.name

    @property
    def repo(self) -> Path:
        return self.checkout or self.home / "repo"

    @property
    def cache(self) -> Path:
        return self.repo / ".pytest_cache" / "d" / "skim"

    @property
    def python(self) -> Path:
        return self.interpreter or self.home / "venv" / "bin" / "python"

    @property
    def is_built(self) -> bool:
        return self.repo.is_dir() and self.python.exists()

    def prepare(self, base_python: str) -> None:
        """Build the suite unless that has been done, and install this checkout of skim into it."""
        if not self.installs:
            return
        finished = self.home / "built"
        if not finished.exists():
            for leftover in (self.repo, self.home / "venv"):
                shutil.rmtree(leftover, ignore_errors=True)
            subprocess.run(["uv", "venv", "-q", "--python", base_python, self.home / "venv"], check=True)
            if self.generated_files:
                self._install(*self.also, *PYTEST)
                monorepo.generate(self.repo, self.generated_files)
            elif self.package:
                self._move_out_of_wheel()
            else:
                self._unpack_sdist()
            finished.touch()
        self._install("--reinstall-package", "pytest-skim", str(PROJECT))

    def _install(self, *arguments: str) -> None:
        command = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", self.python, *arguments]
        subprocess.run(command, check=True)

    def _move_out_of_wheel(self) -> None:
        self._install(self.requirement, *self.also, *PYTEST)
        (site_packages,) = self.home.glob("venv/lib/*/site-packages")
        source = self.repo / self.package
        self.repo.mkdir()
        (site_packages / self.package).rename(source)
        (site_packages / "benchmark.pth").write_text(str(self.repo))
        # Compiled modules find their shared libraries relative to their own package.
        for libraries in site_packages.glob("*.libs"):
            (self.repo / libraries.name).symlink_to(libraries)
        if (source / "pyproject.toml").exists():
            (source / "pyproject.toml").rename(self.repo / "pyproject.toml")
        else:
            (self.repo / "pytest.ini").write_text("\n".join(["[pytest]", *self.settings, ""]))

    def _unpack_sdist(self) -> None:
        with tempfile.TemporaryDirectory(dir=self.home) as scratch:
            only_sdist = ["--no-deps", "--no-binary", self.requirement.partition("==")[0]]
            download = [sys.executable, "-m", "pip", "download", "-q", *only_sdist, "--dest", scratch]
            subprocess.run([*download, self.requirement], check=True)
            (sdist,) = Path(scratch).iterdir()
            with tarfile.open(sdist) as archive:
                archive.extractall(scratch, filter="data")
            Path(scratch, sdist.name.removesuffix(".tar.gz")).rename(self.repo)
        self._install("--editable", str(self.repo), *self.also, *PYTEST)


def load(home: Path, installs: bool = True) -> dict[str, Suite]:
    manifest = tomllib.loads(Path(__file__).with_name("suites.toml").read_text())
    return {
        name: Suite(home.resolve() / name, installs=installs, **fields) for name, fields in manifest.items()
    }


def command_line(
    name: str, description: str | None, rounds: int = 0, default: str | None = "all"
) -> argparse.ArgumentParser:
    """With no `default` it takes no suites, and with no `rounds` no --rounds."""
    parser = argparse.ArgumentParser(prog=f"python -m {name}", description=description)
    if default:
        parser.add_argument(
            "suites", nargs="*", metavar="SUITE", help=f"names from suites.toml; default: {default}"
        )
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--home", type=Path, default=Path(".benchmarks"), help="where the suites are built")
    if default:
        place.add_argument(
            "--built",
            type=Path,
            metavar="DIR",
            help="use DIR/NAME/repo and DIR/NAME/venv as they are, and install nothing into them",
        )
    if rounds:
        parser.add_argument("--rounds", type=int, default=rounds)
    return parser


def chosen(options: argparse.Namespace, default: list[str] | None = None) -> list[Suite]:
    # A kill then undoes the edits to a suite, as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    known = load(options.built or options.home, installs=not options.built)
    if unknown := set(options.suites) - set(known):
        sys.exit(f"no such suite: {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    names = options.suites or default or list(known)
    if options.built:
        missing = [name for name in names if not known[name].is_built]
        if missing and (options.suites or missing == names):
            sys.exit(f"not built in {options.built}: {', '.join(missing)}")
        names = [name for name in names if name not in missing]
    return [known[name] for name in names]
