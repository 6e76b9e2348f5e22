"""Seeded edits to real suites. After each, `-k`, `-m` and `skim list` must give plain pytest's answer.

All three start from the cache as it was before the edit. The cache of one of them goes on to the next
edit, which thus also meets the undoing of this one.
"""

from __future__ import annotations

import difflib
import itertools
import json
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks import checkouts, mutations, page, suites, warm
from benchmarks.rows import Row
from benchmarks.runs import Disagreement, Run, collect, imported_share, list_ids, require_same, run
from benchmarks.suites import Suite

SELECTIONS = ["word", "mark", "list"]
BROKE, CHANGED, NEITHER = "broke an import", "changed ids", "changed nothing"


class Answer(NamedTuple):
    exit_code: int
    ids: list[str]

    @classmethod
    def of(cls, result: Run) -> Answer:
        # With no ids, a report of errors follows the first blank line at once, and may quote some.
        lines = itertools.takewhile(bool, re.sub(r"0x[0-9a-f]{8,}", "0x", result.output).split("\n"))
        return cls(result.exit_code, [line for line in lines if re.match(r"[^\s:]+::", line)])


@dataclass
class Trial:
    index: int
    kind: str
    diff: str
    effect: str
    differences: list[str] = field(default_factory=list)
    imported: float | None = None  # the share of the test files, under `-k`

    def __str__(self) -> str:
        return "\n".join([f"edit {self.index}, {self.kind}, {self.effect}:", *self.differences, self.diff])


def _arguments(suite: Suite, selection: str, word: str) -> list[str]:
    return {"word": ["-k", word], "mark": ["-m", suite.mark], "list": []}[selection]


class Oracle:
    """Plain pytest. It takes one collection for the three answers, where that proves exact for the suite."""

    def __init__(self, suite: Suite, folder: Path) -> None:
        self._suite, self._folder = suite, folder
        _, self.unedited = self._forked({})
        if self.unedited["list"].exit_code:
            raise Disagreement(f"plain pytest fails before any edit:\n{collect(suite).output}")
        self.survey = json.loads((folder / "survey.json").read_text())
        # Only code that reads -k or -m during the collection can tell a fork from a run of its own.
        real = {selection: self.real(selection, suite.word) for selection in SELECTIONS}
        self._can_fork, self.unedited = real == self.unedited, real

    def real(self, selection: str, word: str) -> Answer:
        return Answer.of(collect(self._suite, *_arguments(self._suite, selection, word)))

    def answers(self, edited: list[str]) -> tuple[str, dict[str, Answer]]:
        """With the word for `-k`."""
        before = {selection: answer.ids for selection, answer in self.unedited.items()}
        word, answers = self._forked({"before": before, "edited": edited})
        return word, answers if self._can_fork else {one: self.real(one, word) for one in SELECTIONS}

    def _forked(self, question: dict) -> tuple[str, dict[str, Answer]]:
        suite, files = self._suite, {one: self._folder / f"{one}.json" for one in SELECTIONS}
        for file in files.values():
            file.unlink(missing_ok=True)
        question = {"word": suite.word, "mark": suite.mark, **question}
        (self._folder / "question.json").write_text(json.dumps(question))
        result = collect(suite, "-p", "three_answers", env={"THREE_ANSWERS": str(self._folder)})
        written = {one: json.loads(file.read_text()) for one, file in files.items() if file.exists()}
        if not written:  # it ended before any selection, as it does for a broken conftest
            return suite.word, dict.fromkeys(SELECTIONS, Answer.of(result))
        if len(written) < len(files):
            return suite.word, {one: self.real(one, suite.word) for one in SELECTIONS}
        return written["word"]["word"], {
            one: Answer(it["exit_code"], it["ids"]) for one, it in written.items()
        }


def _diff(repo: Path, texts: mutations.Texts) -> str:
    lines = []
    for path, text in texts.items():
        old, name = path.read_bytes().decode() if path.exists() else "", path.relative_to(repo)
        lines += difflib.unified_diff(
            old.split("\n"), text.split("\n"), f"a/{name}", f"b/{name}", lineterm=""
        )
    return "\n".join(lines)


def _effect(before: dict[str, Answer], after: dict[str, Answer]) -> str:
    if after["list"].exit_code not in (0, 5):
        return BROKE
    return NEITHER if all(before[one] == after[one] for one in ("list", "mark")) else CHANGED


def _difference(command: str, plain: Answer, skim: Answer) -> str:
    lost, extra = sorted(set(plain.ids) - set(skim.ids)), sorted(set(skim.ids) - set(plain.ids))
    details = [f"{what} {ids[:3]}" for what, ids in (("it lacks", lost), ("it adds", extra)) if ids]
    if plain.ids != skim.ids and not details:
        details.append("the order differs")
    counts = (
        f"{command}: pytest has {len(plain.ids)} ids and exit code {plain.exit_code}, "
        f"skim has {len(skim.ids)} and {skim.exit_code}"
    )
    return "; ".join([counts, *details])


def trials(suite: Suite, seed: str, indexes: Iterable[int]) -> Iterator[Trial]:
    """The suite is as it was whenever this yields."""
    with tempfile.TemporaryDirectory() as scratch:
        oracle, cache = Oracle(suite, Path(scratch)), checkouts.ScratchCache(Path(scratch))
        project = mutations.Project(suite.repo, oracle.survey, oracle.unedited["list"].ids, suite.mark)

        def skim(selection: str, word: str) -> tuple[str, Run]:
            if selection == "list":
                return "skim list", list_ids(suite, env=cache.env)
            arguments = ["--skim", *_arguments(suite, selection, word)]
            return f"pytest --co -q {' '.join(arguments)}", collect(suite, *arguments, env=cache.env)

        collect(suite, "--skim", env=cache.env)
        for selection, expected in oracle.unedited.items():
            command, result = skim(selection, suite.word)
            if Answer.of(result) != expected:
                raise Disagreement(f"before any edit, {_difference(command, expected, Answer.of(result))}")
        for index in indexes:
            kind, texts = mutations.make(project, seed, index)
            diff = _diff(suite.repo, texts)
            cache.save()
            with checkouts.edited(texts):
                word, answers = oracle.answers([path.relative_to(suite.repo).as_posix() for path in texts])
                trial = Trial(index, kind, diff, _effect(oracle.unedited, answers))
                # The last one's cache goes on, so they take turns.
                for selection in SELECTIONS[index % 3 :] + SELECTIONS[: index % 3]:
                    cache.restore()
                    command, result = skim(selection, word)
                    answer = Answer.of(result)
                    if answer != answers[selection] and answer != (real := oracle.real(selection, word)):
                        trial.differences.append(_difference(command, real, answer))
                    if selection == "word" and "skim: imported " in result.output:
                        trial.imported = imported_share(result)
            yield trial


def warm_trials(suite: Suite, seed: str, indexes: Iterable[int]) -> Iterator[Trial]:
    """The tests really run, by a `skim pytest` that was warm before the edit, which keeps size and mtime."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        warm.WarmProcess(suite, {"SKIM_CACHE_DIR": f"{scratch}/cache"}) as process,
    ):
        oracle = Oracle(suite, Path(scratch))
        project = mutations.Project(suite.repo, oracle.survey, oracle.unedited["list"].ids, suite.mark)
        for index in indexes:
            kind, texts = mutations.make(project, seed, index)
            diff = _diff(suite.repo, texts)
            with checkouts.edited_unseen(texts, lambda: process.run(*suite.paths, "-v", "-k", suite.word)):
                word, answers = oracle.answers([path.relative_to(suite.repo).as_posix() for path in texts])
                trial = Trial(index, kind, diff, _effect(oracle.unedited, answers))
                words = *suite.paths, "-v", "-k", word
                try:
                    require_same(f"skim pytest -k {word}", run(suite, *words), process.run(*words))
                except Disagreement as difference:
                    trial.differences.append(str(difference))
            yield trial


def _row(done: list[Trial]) -> Row:
    shares = [trial.imported for trial in done if trial.effect == NEITHER and trial.imported is not None]
    return {
        "edits": str(len(done)),
        **{
            effect: str(sum(trial.effect == effect for trial in done)) for effect in (BROKE, CHANGED, NEITHER)
        },
        "differences": str(sum(bool(trial.differences) for trial in done)),
        "files imported where nothing changed, mean": f"{sum(shares) / len(shares):.0%}" if shares else "",
    }


def main() -> int:
    parser = suites.command_line("benchmarks.seeded_edits", __doc__, default="all real ones")
    parser.add_argument("-n", "--edits", type=int, default=200, help="over all suites; default: %(default)s")
    parser.add_argument(
        "--warm", action="store_true", help="ask a `skim pytest` that was warm before instead"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--only",
        type=int,
        action="append",
        metavar="INDEX",
        help="repeat this edit of the suite; where a difference needs the edit before it too, name both",
    )
    options = parser.parse_args()
    real = [name for name, suite in suites.load(options.home).items() if not suite.generated_files]
    chosen, done, has_failed = suites.chosen(options, real), {}, False
    if options.only and len(chosen) > 1:
        parser.error("each suite numbers its own edits, so --only needs the name of one")
    for place, suite in enumerate(chosen):
        if not (indexes := options.only or range(len(range(place, options.edits, len(chosen))))):
            continue
        suite.prepare(sys.executable)
        try:
            for trial in (warm_trials if options.warm else trials)(
                suite, f"{options.seed} {suite.name}", indexes
            ):
                done.setdefault(suite.name, []).append(trial)
                verdict = "DIFFERENT" if trial.differences else "same"
                print(f"{suite.name} {trial.index}: {verdict}, {trial.kind}, {trial.effect}", file=sys.stderr)
                if trial.differences or options.only:
                    print(f"\n{suite.name}, {trial}\n", flush=True)
        except Disagreement as disagreement:
            print(f"{suite.name}: {disagreement}", flush=True)
            has_failed = True
    everything = [trial for series in done.values() for trial in series]
    print(
        *page.table({name: _row(series) for name, series in (done | {"all": everything}).items()}), sep="\n"
    )
    telling = sum(trial.effect != NEITHER for trial in everything)
    if len(everything) >= len(mutations.DECK) and 3 * telling < len(everything) and not options.only:
        print(f"Only {telling} edits broke an import or changed ids. Under a third proves too little.")
        has_failed = True
    return int(has_failed or any(trial.differences for trial in everything))


if __name__ == "__main__":
    sys.exit(main())
