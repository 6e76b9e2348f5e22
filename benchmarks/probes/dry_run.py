"""A plugin for xdist's workers: each runs none of its tests, and notes their ids and what it has spent."""

import json
import os
import resource
import sys
import time
from pathlib import Path

import pytest

_notes = {"ids": []}


def _spent():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"at": time.time(), "peak": peak, "modules": len(sys.modules)}


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    if not _notes["ids"]:
        _notes["first"] = _spent()
    _notes["ids"].append(item.nodeid)
    return True


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        last = _spent()
        report = Path(os.environ["SKIM_BENCHMARK_NOTES"], f"{os.getpid()}.json")
        report.write_text(json.dumps({"first": last, "last": last} | _notes))
