"""Development tasks. `python dev.py SESSION` installs nox and runs one."""

import os
import shutil
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|venv"
nox.options.sessions = ["lint", "types", "tests"]

PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]
PYTESTS = ["8.1", "8.4", "9.2"]
# Another interpreter, with which `check` then shares the tests.
SECOND_PYTHON = os.environ.get("SECOND_PYTHON")
_GENERATE = "import pathlib, sys, benchmarks.monorepo as m; m.generate(pathlib.Path(sys.argv[1]), 2000)"


def install(session: nox.Session, *requirements: str) -> None:
    # Without bytecode, each of the many pytest processes of the tests would compile pytest anew.
    session.install(*requirements, env={"UV_COMPILE_BYTECODE": "1", "UV_REINSTALL_PACKAGE": "pytest-skim"})


def run_tests(session: nox.Session, *options: str) -> None:
    # This run caches the plugins' rewritten bytecode for the processes that the tests start.
    writing = {"PYTHONDONTWRITEBYTECODE": None}
    session.run("pytest", "-n", "auto", "--dist", "worksteal", *options, *session.posargs, env=writing)


@nox.session(tags=["check"])
def lint(session: nox.Session) -> None:
    session.install("ruff")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session(tags=["check"])
def types(session: nox.Session) -> None:
    session.install("--editable", ".[profile,watch]", "mypy")
    session.run("mypy")


@nox.session(tags=["check"])
def tests(session: nox.Session) -> None:
    """Run the tests on this interpreter. `--thorough` adds the slow ones."""
    install(session, "--editable", ".[test]")
    run_tests(session, *(["--half=0"] if SECOND_PYTHON else []))


if SECOND_PYTHON:

    @nox.session(tags=["check"], python=SECOND_PYTHON)
    def other_half(session: nox.Session) -> None:
        install(session, "--editable", ".[test]")
        run_tests(session, "--half=1")


@nox.session(python=PYTHONS)
@nox.parametrize("pytest", PYTESTS)
def matrix(session: nox.Session, pytest: str) -> None:
    """Run the tests on each supported Python and pytest."""
    install(session, "--editable", ".[test]", f"pytest~={pytest}.0")
    run_tests(session)


@nox.session
def benchmarks(session: nox.Session) -> None:
    """Compare with plain pytest on real suites. All of it takes about an hour."""
    session.install("pip", "uv")
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def seeded_edits(session: nox.Session) -> None:
    """Compare skim's answers with pytest's after seeded edits to real suites."""
    session.install("pip", "uv")
    session.run("python", "-m", "benchmarks.seeded_edits", *session.posargs)


@nox.session
def changed(session: nox.Session) -> None:
    """Break real suites, and compare what --skim-changed and pytest-testmon choose with what fails."""
    session.install("pip", "uv")
    session.run("python", "-m", "benchmarks.changed", *session.posargs)


@nox.session
def plugins(session: nox.Session) -> None:
    """Run popular plugins under plain pytest and under skim, and rewrite the table of docs/plugins.md."""
    names = session.run("python", "-c", "from benchmarks.plugins import USES; print(*USES)", silent=True)
    install(session, ".", "django", *str(names).split())
    session.run("python", "-m", "benchmarks.plugins", *session.posargs)
    if not session.posargs:
        session.install("syrupy~=4.9.0", "pytest~=8.4.0")
        session.run("python", "-m", "benchmarks.plugins", "pytest-cases", "syrupy")


@nox.session
def regressions(session: nox.Session) -> None:
    """Compare the timings of parts and of a whole run with the stored baselines. `--save` stores new ones."""
    storage, saves = Path("benchmarks/baselines").resolve(), "--save" in session.posargs
    if not saves and not any(storage.glob("*_monorepo.json")):
        session.error("there is no baseline yet: store one with --save")
    # Each further plugin would add its own start-up to the whole run, and hide skim's.
    install(session, "--editable", ".[profile]", "django", "pytest-benchmark", "pytest-django")
    parts = ["pytest", "benchmarks/bench_parts.py", "-o", "addopts=", "-Wdefault"]
    parts.append(f"--benchmark-storage={storage}/parts")
    project = Path(session.create_tmp(), "monorepo")
    session.run("python", "-c", _GENERATE, str(project))
    whole = ["skim", "profile", "--run", "--storage", str(storage)]
    if saves:
        parts.append("--benchmark-save=parts")
        whole.append("--save=monorepo")
    else:
        parts += ["--benchmark-compare", "--benchmark-compare-fail=min:25%"]
        whole += ["--compare=monorepo", "--compare-fail=median:15%"]
    session.run(*parts)
    session.chdir(project)
    arguments = ["services", "--skim", "-p", "no:benchmark", "-qq"]
    session.run("pytest", *arguments, "--collect-only", silent=True)
    session.run(*whole, "--", *arguments, "-k", "test_rule_7_3x")


@nox.session
def profiler_benchmarks(session: nox.Session) -> None:
    """Measure the accuracy, the cost and the gates of `skim profile`."""
    install(session, "--editable", ".[test]", "uv")
    session.run("python", "-m", "benchmarks.profiler", *session.posargs)


@nox.session
def demo(session: nox.Session) -> None:
    """Run one test of the example project, without skim and with it."""
    install(session, ".")
    project = Path(session.create_tmp(), "example")
    shutil.rmtree(project, ignore_errors=True)
    session.chdir(shutil.copytree("docs/example", project))
    session.run("pytest", "-q", "-k", "discount")
    session.run("pytest", "-q", "--skim-name", "discount")
    session.run("pytest", "-q", "--skim")
    session.run("pytest", "-q", "--skim", "-k", "discount", "--skim-explain")
