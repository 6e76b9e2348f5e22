"""What `skim doctor` prints."""

from __future__ import annotations

import glob
import json
import shlex
from collections.abc import Iterator

import pytest

from pytest_skim.compat.config import ini_settings
from pytest_skim.compat.tool_table import tool_settings
from pytest_skim.doctor.trial import Findings
from pytest_skim.pyproject import key_of
from pytest_skim.session.blockers import Blocker
from pytest_skim.userfiles import counted, some_of

_SHOWN = 15
# Only the project's people can tell, so these settings are printed as comments.
_CONDITIONS = {
    "skim_commands": "If these only read, skim may run them again to compare their output:",
    "skim_ignore_inputs": "If the clock, chance and programs in these files never change which tests exist:",
    "skim_with_coverage": "If coverage may lack the lines that the imports of skipped files cover:",
}


def lines(findings: Findings, config: pytest.Config, pyproject: str) -> Iterator[str]:
    yield from _results(findings)
    yield from ("", "Seconds to collect, from one run each:", *_times(findings), "")
    yield from _blockers(findings)
    yield from ("", *_settings(findings, config, pyproject))


def _results(findings: Findings) -> Iterator[str]:
    plain = findings.plain
    if findings.differences:
        yield "The results differ between skim and plain pytest:"
        yield from (f"  {line}" for line in findings.differences)
    else:
        tests, errors = counted(plain.tests.total(), "test"), counted(plain.errors.total(), "error")
        yield f"skim and plain pytest collect the same: {tests} and {errors}."
    if plain.errors:
        yield f"pytest itself cannot collect {some_of(list(plain.errors))}."
    if findings.unsteady:
        yield f"Compared by number, as their ids differ between two plain runs: {some_of(findings.unsteady)}."


def _times(findings: Findings) -> Iterator[str]:
    plain, diagnosis = findings.plain_selected.seconds, findings.diagnosis
    imported = (
        f", imported {diagnosis.imported:,} of {counted(diagnosis.files, 'file')}" if diagnosis.files else ""
    )
    rows = [
        ("plain pytest", plain, ""),
        ("skim, first run", findings.first.seconds, ""),
        (f"skim, with records {shlex.join(findings.selection)}".strip(), findings.selected.seconds, imported),
    ]
    width = max(len(label) for label, _, _ in rows)
    for number, (label, seconds, note) in enumerate(rows):
        yield f"  {label:{width}}  {seconds:6.2f}" + (
            f"  {seconds / plain:.2f} times plain{note}" if number else ""
        )


def _blockers(findings: Findings) -> Iterator[str]:
    blockers = findings.diagnosis.blockers
    if findings.measures_coverage:
        why = "--cov needs every import, so these runs were made without it"
        blockers = [Blocker(why, [], [], []), *blockers]
    yield "What blocks skipping:" if blockers else "Nothing blocks skipping."
    for blocker in blockers[:_SHOWN]:
        files = blocker.files
        subject = files[0] if len(files) == 1 else counted(len(files), "file") if files else "all files"
        yield f"  {subject}: {blocker.why}"
        yield from [f"      {some_of(files)}"] if files[1:] else []
        yield from [f"      at {some_of(blocker.places, 5)}"] if blocker.places else []
    if rest := {file for blocker in blockers[_SHOWN:] for file in blocker.files}:
        command = shlex.join(["pytest", "--skim-explain", *findings.selection])
        yield f"  and {len(rest):,} more, which {command} lists"


def _settings(findings: Findings, config: pytest.Config, pyproject: str) -> Iterator[str]:
    """Each list has the entries that are in force too, so that it can replace the present one."""
    if findings.differences and not findings.lost:
        yield "Leave skim off, or name the files that these tests depend on in the setting `always`."
        return
    wanted: dict[str, object] = {} if config.getini("skim") else {"skim": True}
    if findings.lost:
        wanted = {"skim_always": [*config.getini("skim_always"), *map(glob.escape, findings.lost)]}
    remedies = [remedy for blocker in findings.diagnosis.blockers for remedy in blocker.remedies]
    for name in _CONDITIONS:
        if entries := [entry for setting, entry in remedies if setting == name]:
            wanted[name] = [*dict.fromkeys([*config.getini(name), *entries])]
    if findings.measures_coverage:
        wanted["skim_with_coverage"] = True
    if not wanted:
        yield "skim is switched on, and needs no other setting."
        return
    where = f"Merge with the table in {pyproject}" if tool_settings(config) else f"Paste into {pyproject}"
    yield where + (", and run skim doctor again:" if findings.lost else ":")
    yield from ("", "[tool.skim]")
    for name, value in wanted.items():
        line = f"{key_of(name)} = {json.dumps(value, ensure_ascii=False)}"
        yield from [f"# {_CONDITIONS[name]}", f"# {line}"] if name in _CONDITIONS else [line]
    if overruled := [name for name in wanted if name in ini_settings(config)]:
        yield f"# Move these here from pytest's own settings, which win: {', '.join(overruled)}"
