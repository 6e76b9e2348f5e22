"""The order of a whole collection, from an earlier one and a collection of the files that changed."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

from pytest_skim.listing.model import Entry, Listing, Stretch

_FEW_RUNS = 5


def whole(entry: Entry) -> Stretch:
    return Stretch(entry.key, 0, entry.count)


def changed_keys(earlier: Listing, entries: Iterable[Entry]) -> set[str]:
    """The files that are new, gone or recorded again."""
    return {entry.key for entry in set(earlier.entries) ^ set(entries)}


def neighbours(
    earlier: Listing, changed: Collection[str], walk: Mapping[str, int], edited: Iterable[str] = ()
) -> set[str]:
    """The unchanged files whose tests came, or may now come, just before or after those of a changed one.

    A stable sort leaves runs that follow the walk. New tests go to their file's place in one of those.
    """
    keys = [stretch.key for stretch in earlier.order]
    runs = 1 + sum(one > other for one, other in itertools.pairwise(walk.get(key, -1) for key in keys))
    # Most edits leave a file's tests in their runs. Allow for the others only where that costs few files.
    unplaced = set(changed).difference(keys).union(edited if runs <= _FEW_RUNS else ())
    new = sorted(walk[key] for key in unplaced if key in walk)
    found = set(keys[:1] + keys[-1:]) if new else set()
    for pair in itertools.pairwise(keys):
        before, after = (walk.get(key, -1) for key in pair)
        has_room = after <= before or bisect.bisect(new, before) < bisect.bisect(new, after)
        if (pair[0] in changed) != (pair[1] in changed) or (new and has_room):
            found.update(pair)
    return found.difference(changed)


def in_place(earlier: Listing, entries: Sequence[Entry]) -> list[Stretch] | None:
    """Where pytest groups tests by their wide parameters: a file without any stays in one piece.

    It follows the file before it in the walk, or precedes the next, if that is such a file too.
    """
    changed = changed_keys(earlier, entries)
    if any(entry.interleaves and entry.key in changed for entry in (*earlier.entries, *entries)):
        return None
    now = {entry.key: entry for entry in entries}
    order = [
        whole(now[stretch.key]) if stretch.key in changed else stretch
        for stretch in earlier.order
        if stretch.key in now
    ]
    keys = [stretch.key for stretch in order]
    for index, entry in enumerate(entries):
        if entry.key in changed and entry.key not in keys:
            before, after = entries[index - 1] if index else None, entries[index + 1 : index + 2]
            if before is None or not before.interleaves:
                position = keys.index(before.key) + 1 if before else 0
            elif after and not after[0].interleaves and after[0].key in keys:
                position = keys.index(after[0].key)
            else:
                return None
            order.insert(position, whole(entry))
            keys.insert(position, entry.key)
    return order


def spliced(earlier: Listing, entries: Sequence[Entry], seen: Sequence[Stretch]) -> list[Stretch] | None:
    """Where a hook sorts the tests. `seen` is its order for the changed files and their neighbours.

    A changed file's tests have their place if the unchanged ones around them were next to each other.
    """
    changed = changed_keys(earlier, entries)
    if not changed.intersection(entry.key for entry in entries) <= {stretch.key for stretch in seen}:
        return None
    kept = [test for stretch in earlier.order if stretch.key not in changed for test in _tests(stretch)]
    places = {test: place for place, test in enumerate(kept)}
    insertions: dict[int, list[tuple[str, int]]] = {}
    expected, is_after_insertion = 0, False
    for test in (test for stretch in seen for test in _tests(stretch)):
        if test[0] in changed:
            insertions.setdefault(expected, []).append(test)
            is_after_insertion = True
        elif places.get(test, -1) < expected or (is_after_insertion and places[test] != expected):
            return None
        else:
            expected, is_after_insertion = places[test] + 1, False
    if is_after_insertion and expected != len(kept):
        return None
    return _stretches(kept, insertions)


def _tests(stretch: Stretch) -> Iterable[tuple[str, int]]:
    return zip(itertools.repeat(stretch.key), range(stretch.start, stretch.stop))


def _stretches(
    kept: Sequence[tuple[str, int]], insertions: Mapping[int, Sequence[tuple[str, int]]]
) -> list[Stretch]:
    tests = list(kept)
    for place in sorted(insertions, reverse=True):
        tests[place:place] = insertions[place]
    runs = ((key, [index for _, index in run]) for key, run in itertools.groupby(tests, lambda test: test[0]))
    return [Stretch(key, indices[0], indices[-1] + 1) for key, indices in runs]
