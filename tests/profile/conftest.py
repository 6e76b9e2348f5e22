import json
import os
import shutil
from dataclasses import dataclass

import pytest

from pytest_skim.cli import main


@dataclass
class Outcome:
    exit_code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def skim(project, monkeypatch, capfd):
    """Calls the `skim` command in the project's folder. The pytest that it measures is a real process."""

    def call(*arguments):
        with monkeypatch.context() as patch:
            environment = project.environment()
            for name in set(os.environ) - set(environment):
                patch.delenv(name)
            for name, value in environment.items():
                patch.setenv(name, value)
            patch.chdir(project.root)
            try:
                exit_code = main([str(argument) for argument in arguments])
            except SystemExit as exit:
                exit_code = exit.code
        return Outcome(exit_code, *capfd.readouterr())

    return call


@pytest.fixture
def chromium():
    names = [os.environ.get("SKIM_TEST_CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, filter(None, names))), None)
    if program is None:
        pytest.skip("no Chromium on PATH or in SKIM_TEST_CHROMIUM")
    return program
