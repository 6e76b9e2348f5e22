"""Baselines are committed, so they say what bears on timings, and name no host or folder."""

import os
import platform


def pytest_benchmark_update_machine_info(machine_info):
    cpu = machine_info["cpu"].get("brand_raw", "")
    machine_info.clear()
    machine_info.update(
        system=platform.system(), cpu=cpu, cores=os.cpu_count(), python=platform.python_version()
    )


def pytest_benchmark_update_commit_info(commit_info):
    for key in ("project", "branch", "error"):
        commit_info.pop(key, None)
