"""A plugin that writes down what a run did. PYTEST_DONT_REWRITE"""

import json
import os
import sys

ran = []


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        ran.append(f"{report.nodeid} {report.outcome}")


def pytest_unconfigure(config):
    if not hasattr(config, "workerinput"):
        files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        with open(os.environ["SKIM_TEST_PROBE"], "a", encoding="ascii") as file:
            file.write(
                json.dumps({"ran": ran, "files": [name for name in files if isinstance(name, str)]}) + "\n"
            )
