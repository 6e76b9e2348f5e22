"""Runs pytest for `skim list`, when no stored listing holds."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pytest_skim import JOB_VARIABLE
from pytest_skim.listing import answer
from pytest_skim.listing.arguments import for_pytest
from pytest_skim.listing.job import Job, Mode
from pytest_skim.listing.progress import Bar
from pytest_skim.session.launch import Python

_INTERNAL_ERROR, _USAGE_ERROR = 3, 4
_POLL_SECONDS = 0.1
MOST_FILES = 4000


class Collected(NamedTuple):
    output: bytes
    exit_code: int
    messages: str  # for standard error


def collect(given: Sequence[str], listings: str, has_pinned: bool, as_json: bool) -> Collected:
    mode = Mode.SELECT if has_pinned else Mode.REFRESH
    with tempfile.TemporaryDirectory(prefix="skim-list-") as folder, contextlib.closing(Bar()) as bar:
        job = Job(
            list(given), listings, mode, as_json, os.path.join(folder, "main"), bar.is_shown, MOST_FILES
        )
        while True:
            exit_code = _run(job, bar)
            reply = _reply(job)
            if "start" in reply:
                job = job._replace(start=reply["start"])
            elif "mode" in reply and job.mode is not Mode.EVERYTHING:
                job = job._replace(mode=Mode(reply["mode"]))
            elif job.mode is Mode.REFRESH and exit_code not in reply.get("exit_codes", [exit_code]):
                job = job._replace(mode=Mode.SELECT)  # a hook has set it, and must see the real tests
            else:
                return _outcome(job, reply, exit_code)


def _outcome(job: Job, reply: dict[str, Any], exit_code: int) -> Collected:
    if "exit_codes" not in reply:  # pytest has ended before it collected
        said = _printed(job, "stdout") + _printed(job, "stderr")
        exit_code = exit_code if exit_code >= 0 else _INTERNAL_ERROR
        output = answer.as_json([], None, exit_code) if job.as_json else b""
        return Collected(output, exit_code, said.strip() or "skim: pytest ended without a word")
    output = Path(job.place + ".out").read_bytes()
    for_the_list, for_the_run = reply["exit_codes"]
    exit_code = for_the_list if exit_code == for_the_run else exit_code
    if job.as_json:
        output = output.replace(b'"exit_code": %d' % for_the_list, b'"exit_code": %d' % exit_code, 1)
    complaint = _printed(job, "stderr").strip() if exit_code == _USAGE_ERROR else ""
    if exit_code == _INTERNAL_ERROR:
        complaint = "".join(_printed(job, "stdout").partition("INTERNALERROR")[1:]).strip()
    return Collected(output, exit_code, "\n".join(filter(None, [reply["messages"], complaint])))


def _printed(job: Job, stream: str) -> str:
    return Path(f"{job.place}.{stream}").read_text(encoding="utf-8", errors="replace")


def _reply(job: Job) -> dict[str, Any]:
    path = Path(job.place + ".json")
    try:
        reply: dict[str, Any] = json.loads(path.read_bytes())
        path.unlink()
    except (OSError, ValueError):
        return {}
    return reply


def _run(job: Job, bar: Bar) -> int:
    process = _start(job)
    try:
        while process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS if bar.is_shown else None)
            bar.show(job.place + ".progress")
        return process.returncode
    finally:
        if process.poll() is None:
            process.terminate()
            process.wait()


def _start(job: Job) -> subprocess.Popen[bytes]:
    Path(job.place + ".job").write_text(json.dumps(job), encoding="ascii")
    with open(job.place + ".stdout", "wb") as stdout, open(job.place + ".stderr", "wb") as stderr:
        return subprocess.Popen(
            Python.like_this_process().pytest(*for_pytest(job.arguments)),
            env={**os.environ, JOB_VARIABLE: job.place + ".job"},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
