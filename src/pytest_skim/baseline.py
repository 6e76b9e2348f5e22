"""Takes the plugin's place in the plain pytest that `--skim-verify` compares with. PYTEST_DONT_REWRITE

It declares skim's flags and settings, so that pytest accepts them, and acts on none.
"""

import os

import pytest

from pytest_skim import plugin
from pytest_skim.session.collected import REPORT_VARIABLE, Reporter

_REPORT = os.environ.pop(REPORT_VARIABLE, "")  # no conftest is to see it


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    plugin.pytest_addoption(parser)
    if _REPORT:
        pluginmanager.register(Reporter(_REPORT))
