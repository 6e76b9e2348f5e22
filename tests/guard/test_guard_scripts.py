"""Test commands that cannot fail, in scripts and CI files."""

import sys

import pytest

from pytest_skim.guard.audit.scripts import check_script

CI = ".github/workflows/ci.yml"
STEPS = "jobs:\n  test:\n    steps:\n"


def found(file, text):
    return [f"{finding.code}:{finding.place.line}" for finding in check_script(file, text)]


@pytest.mark.parametrize(
    ("file", "text", "line"),
    [
        ("t.sh", "pytest||true", 1),
        ("t.sh", "cd x && CI=1 .venv/bin/python3.12 -m pytest -k 'a or b' || :", 1),
        ("t.sh", "\nuv run --frozen pytest \\\n  tests \\\n  || exit 0", 2),
        ("t.sh", 'coverage run -m pytest || echo "tests failed"', 1),
        ("t.sh", "pytest; exit 0", 1),
        ("t.sh", "pytest || [ $? -eq 5 ]", 1),
        ("t.sh", "pytest 2>&1 | tee log", 1),
        ("t.sh", "set +e\npytest\necho done", 2),
        ("t.sh", "#!/bin/sh\n. venv/bin/activate\npytest tests\necho done", 3),
        ("t.bat", "py -m pytest || exit /b 0", 1),
        ("Makefile", "test:\n\t-$(PYTHON) -m pytest", 2),
        ("tox.ini", "[testenv]\ncommands =\n    - pytest {posargs}", 3),
        ("tox.ini", "[testenv]\ncommands = pytest\nignore_outcome = true", 3),
        ("package.json", '{"scripts": {"test": "pytest || true"}}', 1),
        ("Jenkinsfile", "sh 'pytest tests || true'", 1),
        ("Dockerfile", "RUN pytest || true", 1),
        (CI, STEPS + "      - run: tox -e ${{ matrix.a || 'py' }} || true", 4),
        (
            CI,
            STEPS + "      - name: Test\n        continue-on-error: true\n        run: |\n          pytest",
            5,
        ),
        (CI, "jobs:\n  test:\n    continue-on-error: true\n    steps:\n    - run: pytest", 3),
        (".gitlab-ci.yml", "test:\n  script:\n    - pytest\n  allow_failure: true", 4),
    ],
)
def test_a_discarded_exit_code(file, text, line):
    assert found(file, text) == [f"exit-code-ignored:{line}"]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("t.sh", "# pytest || true\npytest  # not || true"),
        ("t.sh", "python -m pip install pytest || true\nuv add pytest || true\nrm -r .pytest_cache || true"),
        ("t.sh", "pytest --version || true\nwhich pytest || echo missing\necho 'run: pytest || true'"),
        ("t.sh", "pytest || exit 1\npytest || { echo failed; exit 1; }\npytest || status=$?"),
        ("t.sh", "pytest || {\n  echo failed\n  exit 1\n}"),
        ("t.sh", "set -euo pipefail\npytest | tee log"),
        ("t.sh", "set +e\npytest\nstatus=$?"),
        ("t.sh", "set -e\npytest -k 'a || true'\npytest --co -q | wc -l"),
        ("t.sh", "#!/bin/bash -xe\npytest\necho done"),
        ("t.sh", "set -u -e\npytest\necho done"),
        ("t.sh", "source common.sh\npytest\necho done"),
        ("t.sh", "cd x\npytest\n# done\nexit"),
        ("t.sh", "if true; then\npytest\nfi"),
        ("t.sh", "pytest\nstatus=$?\nrm log\nexit $status"),
        ("t.sh", "set -e\npytest; rm log || true"),
        ("t.sh", "set -e\nPYTHONOPTIMIZE=0 pytest\npython -O build.py"),
        ("Dockerfile", "ENV PYTHONOPTIMIZE=1\nRUN pip install \\\n  pytest"),
        ("pyproject.toml", 'test = [\n  "pytest",\n  "pytest >= 8; python_version > \'3\'",\n]'),
        (".gitlab-ci.yml", "test:\n  script:\n    - pytest | tee log\nlint:\n  allow_failure: true"),
        (CI, STEPS + "      - run: pytest\n      - run: upload\n        continue-on-error: true"),
        (CI, STEPS + "      - run: pytest | tee log\n        shell: bash"),
        (CI, STEPS + "      - name: pytest\n        uses: report@v1\n        continue-on-error: true"),
    ],
)
def test_harmless_lookalikes(file, text):
    assert found(file, text) == []


def test_optimization():
    assert found("t.sh", "python -OO -m pytest") == ["asserts-removed:1"]
    assert found(CI, "env:\n  PYTHONOPTIMIZE: '1'\n" + STEPS + "      - run: pytest") == ["asserts-removed:2"]


def test_unittest_discovery_counts_only_on_python_3_11():
    assert found(CI, "python-version: '3.11'\nrun: python -m unittest discover") == ["unittest-discover:2"]
    assert bool(found("t.sh", "python -m unittest -v")) is (sys.version_info < (3, 12))
    assert found("t.sh", "python3.11 -m unittest tests.test_shop") == []
