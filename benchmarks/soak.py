"""Many runs of `skim pytest`, with edits, interrupts and kills between them. Linux only.

Every finished run must give the value that is on disk, no process may be left, and memory must not grow.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_SHOP = "BASE = {base}\ndef price():\n    return BASE + {extra}\n"
_TEST = """
import shop, time
def test_price(): print("PRICE", shop.price())
def test_slow():
    print("STARTED", flush=True)
    time.sleep(60)
"""
_EVENTS = {"none": 50, "body": 30, "constant": 5, "interrupt": 6, "kill": 6, "kill warm": 2, "kill all": 1}


def _processes(folder: str) -> list[Path]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found += [process] if folder.encode() in (process / "environ").read_bytes() else []
    return found


def _megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def soak(root: Path, runs: int) -> bool:
    env = {
        "XDG_RUNTIME_DIR": str(root),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    dice, values, stale, warm, memory = random.Random(1), {"base": 0, "extra": 0}, 0, 0, []
    for name, text in {"pytest.ini": "", "conftest.py": "import shop", "test_shop.py": _TEST}.items():
        (root / name).write_text(text)

    def skim(*words: str) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", "pytest_skim", *words]
        return subprocess.Popen(command, cwd=root, env=os.environ | env, stdout=subprocess.PIPE, text=True)

    def status() -> dict:
        while (now := json.loads(skim("warm", "status", "--json").communicate()[0])) and (
            now["running"] or not all(one["is_ready"] for one in now["processes"])
        ):
            time.sleep(0.1)
        return now or {"pid": 0, "processes": []}

    for number, event in enumerate(
        ["body", *dice.choices(list(_EVENTS), list(_EVENTS.values()), k=runs - 1)]
    ):
        if event in ("body", "constant"):
            values["extra" if event == "body" else "base"] = number
            (root / "shop.py").write_text(_SHOP.format(**values))
        elif event in ("interrupt", "kill"):
            with skim("pytest", "-p", "skim", "-qs", "-k", "slow") as run:
                run.stdout.readline()
                run.send_signal(signal.SIGINT if event == "interrupt" else signal.SIGKILL)
                run.communicate()
        elif event != "none" and (now := status())["processes"]:
            os.kill(now["pid"] if event == "kill all" else now["processes"][0]["pid"], signal.SIGKILL)
        output = skim("pytest", "-p", "skim", "-qs", "-k", "price").communicate()[0]
        stale += f"PRICE {sum(values.values())}\n" not in output
        if (now := status()).get("last_stage") == "project":
            warm += 1
            memory.append((_megabytes(now["pid"]), _megabytes(now["processes"][0]["pid"])))
    skim("warm", "stop").communicate()
    time.sleep(2)
    strays = _processes(str(root))
    first, last = (
        [max(column) for column in zip(*part, strict=True)] for part in (memory[:20], memory[-20:])
    )
    print(f"{runs} runs, {warm} warm, {stale} stale, {len(strays)} processes left")
    print(f"supervisor {first[0]:.1f} -> {last[0]:.1f} MB, paused pytest {first[1]:.1f} -> {last[1]:.1f} MB")
    return not stale and not strays and sum(last) < 1.05 * sum(first)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    with tempfile.TemporaryDirectory() as scratch:
        return int(not soak(Path(scratch), parser.parse_args().runs))


if __name__ == "__main__":
    sys.exit(main())
