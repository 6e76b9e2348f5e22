"""Finds the time of an import among its values. Compiled code, such as a default factory's, has read it."""

from __future__ import annotations

import bisect
import gc
import itertools
from typing import Any

from pytest_skim.observe import objects
from pytest_skim.observe.objects import Namespaces
from pytest_skim.observe.observation import Observation

_MOST_VALUES = 500


def has_one_of_its_own(seen: Observation, names: Namespaces) -> bool:
    """In an object of one of the project's classes, which is a variable or lies close behind one."""
    pending = [value for value in list((seen.namespace or {}).values()) if _is_an_object_of(names, value)]
    moment = objects.by_name("datetime", "datetime")
    for value in itertools.islice(pending, _MOST_VALUES):
        kind = type(value)
        if kind is float or kind is moment:
            if any(bisect.bisect(seen.times, seconds) % 2 for seconds in _readings(value)):
                return True
        elif kind is dict or kind is list or kind is tuple or _is_an_object_of(names, value):
            pending += gc.get_referents(value)[:_MOST_VALUES]
    return False


def _is_an_object_of(names: Namespaces, value: object) -> bool:
    return not objects.is_class(value) and not objects.is_module(value) and bool(names.behind(value))


def _readings(value: Any) -> list[float]:
    """A time without a zone may be local or UTC. Any other zone could run code."""
    if type(value) is float:
        return [value]
    utc = objects.by_name("datetime", "UTC")
    if not 2000 < value.year < 3000 or not (value.tzinfo is None or value.tzinfo is utc):
        return []
    return [value.timestamp(), value.replace(tzinfo=utc).timestamp()]
