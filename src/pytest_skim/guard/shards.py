"""Whether the receipts of a suite's shards add up: every file and test exactly once."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping

from pytest_skim.guard.environment import series
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.guard.receipt import Ending, Receipt, ShardPart
from pytest_skim.sharding.names import file_of, steady
from pytest_skim.userfiles import counted, some_of

_MAY_HAVE_STOPPED = (Ending.UNFINISHED, Ending.USAGE_ERROR, Ending.INTERNAL_ERROR)


class Shards:
    """The receipts that come from shards, by their file's name."""

    def __init__(self, receipts: Mapping[str, Receipt]) -> None:
        self._receipts = {file: receipt for file, receipt in receipts.items() if receipt.shard}
        self._parts: dict[str, ShardPart] = {file: r.shard for file, r in receipts.items() if r.shard}
        self._ids = {file: set(map(steady, receipt.ids())) for file, receipt in self._receipts.items()}
        self._ran = collections.Counter(test for ids in self._ids.values() for test in ids)

    def __bool__(self) -> bool:
        return bool(self._parts)

    @property
    def floor(self) -> int:
        return max((part["floor"] for part in self._parts.values()), default=0)

    def summary(self) -> dict[str, int]:
        return {
            "shards": len(self._parts),
            "files": len({name for part in self._parts.values() for name in part["files"]}),
            "tests": sum(len(receipt.tests) for receipt in self._receipts.values()),
        }

    def findings(self, allow_mixed: bool) -> list[Finding]:
        found = [*self._differences(), *self._numbers(), *self._missing(), *self._doubled()]
        if not allow_mixed:
            found += self._other_environments()
        spares_files = any(r.changed and r.changed["unaffected"] for r in self._receipts.values())
        if self and not found and not self._ran and not spares_files:
            found.append(Finding(Code.NOTHING_SELECTED, Place(), "all shards together selected no test"))
        return found

    def _differences(self) -> Iterator[Finding]:
        aspects: dict[str, Callable[[str], object]] = {
            "number of shards": lambda file: self._parts[file]["total"],
            "commit": lambda file: (self._receipts[file].commit or "none")[:12],
            "plan": lambda file: self._parts[file]["plan"],
            "selection": lambda file: self._parts[file]["selection"],
            "list of selected tests": lambda file: self._parts[file].get("selected"),
        }
        for aspect, value_of in aspects.items():
            files = [file for file in self._parts if value_of(file) is not None]
            ((usual, _),) = collections.Counter(map(value_of, files)).most_common(1) or [(None, 0)]
            model = next((file for file in files if value_of(file) == usual), "")
            for file in files:
                if value_of(file) != usual:
                    cause = f"its {aspect} is {value_of(file)}, and that of {model} is {usual}"
                    yield Finding(Code.PLANS_DIFFER, Place(file), cause)
        tables = {
            file: {*part["files"], *(name for name in part.get("unaffected", ()) if "::" not in name)}
            for file, part in self._parts.items()
            if self._receipts[file].ending not in _MAY_HAVE_STOPPED
        }
        for file, table in list(tables.items())[1:]:
            model, expected = next(iter(tables.items()))
            if odd := sorted(table ^ expected):
                cause = f"only one of it and {model} came to {some_of(odd)}"
                yield Finding(Code.PLANS_DIFFER, Place(file), cause, tuple(odd))

    def _other_environments(self) -> Iterator[Finding]:
        """Legs of a matrix that take themselves for shards add up, and each has run only a part."""
        first: dict[str, tuple[str, str]] = {}
        for file, part in self._parts.items():
            differences = []
            for name, version in (
                *self._receipts[file].environment.items(),
                *part.get("packages", {}).items(),
            ):
                model, expected = first.setdefault(name, (file, version))
                if series(version) != series(expected):
                    differences.append(f"{name} {version} ({model}: {expected})")
            if differences:
                yield Finding(Code.ENVIRONMENTS_DIFFER, Place(file), f"it ran with {some_of(differences)}")

    def _numbers(self) -> Iterator[Finding]:
        files = collections.defaultdict(list)
        for file, part in self._parts.items():
            files[part["number"]].append(file)
        total = max((part["total"] for part in self._parts.values()), default=0)
        for number in range(1, total + 1):
            if not files[number]:
                yield Finding(Code.SHARD_MISSING, Place(), f"there is no receipt of shard {number}/{total}")
            elif len(files[number]) > 1:
                cause = f"shard {number}/{total} has {len(files[number])} receipts: {some_of(files[number])}"
                yield Finding(Code.SHARD_DOUBLED, Place(), cause)

    def _missing(self) -> Iterator[Finding]:
        parts = self._parts.values()
        taken = {name for part in parts for name, shards in part["files"].items() if part["number"] in shards}
        # Shards with other traces leave out other tests. What counts is the word of the shard that has them.
        owners = {name: shards for part in parts for name, shards in part["files"].items()}
        spared = {
            n for p in parts for n in p.get("unaffected", ()) if p["number"] in owners.get(file_of(n), ())
        }
        if files := sorted(owners.keys() - taken - spared):
            cause = f"no shard took {counted(len(files), 'file')}: {some_of(files)}"
            yield Finding(Code.NOT_RUN, Place(), cause, tuple(files))
        left = {test for part in self._parts.values() for test in part["left_to_others"]} - spared
        left = {test for test in left if file_of(test) not in spared}
        unfinished = {test for receipt in self._receipts.values() for test in receipt.ids(None)}
        if tests := sorted((left - self._ran.keys()) | unfinished):
            cause = f"no shard finished {counted(len(tests), 'test')}: {some_of(tests)}"
            yield Finding(Code.NOT_RUN, Place(), cause, tuple(tests))

    def _is_one_test(self, test: str) -> bool:
        """Outside the rootdir an id lacks its file. Shards with no file in common ran namesakes."""
        if any(file_of(test) in part["files"] for part in self._parts.values()):
            return True
        taken = [
            name
            for file, part in self._parts.items()
            if test in self._ids[file]
            for name, shards in part["files"].items()
            if part["number"] in shards
        ]
        return len(taken) != len(set(taken))

    def _doubled(self) -> Iterator[Finding]:
        if tests := sorted(
            test for test, times in self._ran.items() if times > 1 and self._is_one_test(test)
        ):
            files = counted(len(set(map(file_of, tests))), "file")
            cause = f"several shards ran {counted(len(tests), 'test')} of {files}: {some_of(tests)}"
            yield Finding(Code.RAN_TWICE, Place(), cause, tuple(tests))
