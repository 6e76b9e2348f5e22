"""A summary in the JSON shape of pytest-benchmark, so that its `compare` command reads it."""

from __future__ import annotations

import json
import statistics

from pytest_skim import __version__
from pytest_skim.profile.model import Summary


def benchmark_json(summary: Summary) -> str:
    name = " ".join(["pytest start-up", *summary.arguments])
    entry = {
        "group": "skim",
        "name": name,
        "fullname": name,
        "params": None,
        "param": None,
        "extra_info": {"tests": summary.tests, "modules": len(summary.origins), "memory": summary.memory},
        "options": {"timer": "perf_counter", "min_rounds": len(summary.rounds)},
        "stats": _statistics(summary.times),
    }
    document = {
        "machine_info": summary.machine,
        "commit_info": {"id": summary.commit or "unversioned", "dirty": summary.dirty},
        "benchmarks": [entry],
        "datetime": summary.created,
        "version": f"skim {__version__}",
    }
    return json.dumps(document, indent=1) + "\n"


def _statistics(times: list[float]) -> dict[str, object]:
    several = len(times) > 1
    mean, stddev = statistics.mean(times), statistics.stdev(times) if several else 0
    q1, median, q3 = statistics.quantiles(times, method="inclusive") if several else times * 3
    usual = [time for time in times if q1 - 1.5 * (q3 - q1) <= time <= q3 + 1.5 * (q3 - q1)]
    iqr_outliers, stddev_outliers = len(times) - len(usual), sum(abs(time - mean) > stddev for time in times)
    return {
        "min": min(times),
        "max": max(times),
        "mean": mean,
        "stddev": stddev,
        "rounds": len(times),
        "median": median,
        "iqr": q3 - q1,
        "q1": q1,
        "q3": q3,
        "iqr_outliers": iqr_outliers,
        "stddev_outliers": stddev_outliers,
        "outliers": f"{stddev_outliers};{iqr_outliers}",
        "ld15iqr": min(usual),
        "hd15iqr": max(usual),
        "ops": 1 / mean,
        "total": sum(times),
        "iterations": 1,
        "data": times,
    }
