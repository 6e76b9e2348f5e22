"""A plugin that ends an xdist run at its first test, and notes the time and the workers' memory."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

_workers = []


def pytest_configure_node(node):
    _workers.append(node.gateway._rinfo().pid)


def pytest_runtest_logstart():
    report = Path(os.environ["FIRST_TEST_REPORT"])
    if _workers and not report.exists():
        peaks = [re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1] for pid in _workers]
        report.write_text(json.dumps({"at": time.time(), "peak_mb": sum(map(int, peaks)) / 1024}))
        for pid in _workers:
            os.kill(pid, signal.SIGKILL)  # they have tests queued
        pytest.exit("the first test has started")
