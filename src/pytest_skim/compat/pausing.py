"""The two places in `Config.parse` at which a start-up can be paused, and go on with other arguments."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import pytest

from pytest_skim.compat.patching import replaced

Reached = Callable[[pytest.Config, list[str]], None]


@contextlib.contextmanager
def pauses(
    before_conftests: Reached, after_conftests: Reached, too_far: Callable[[], None]
) -> Iterator[None]:
    """Each gets the list of arguments that pytest will go on to parse."""

    def before(reached: Reached) -> Callable[[Any], object]:
        def wrap(stock: Any) -> object:
            def method(*arguments: object, **options: object) -> object:
                __tracebackhide__ = True
                frame: Any = sys._getframe(1)
                frame = frame.f_back if frame.f_code.co_name == "parse_setoption" else frame
                if frame.f_globals["__name__"] == "_pytest.config":
                    reached(frame.f_locals["self"], frame.f_locals["args"])
                return stock(*arguments, **options)

            return method

        return wrap

    main = importlib.import_module("_pytest.main")
    with (
        replaced(pytest.Config, "_warn_about_skipped_plugins", before(before_conftests)),
        replaced(pytest.Parser, "parse", before(after_conftests)),
        replaced(pytest.Config, "_do_configure", lambda _: lambda *_: too_far()),
        replaced(main, "wrap_session", lambda _: lambda *_: too_far()),
    ):
        yield


def sets_defaults(frame: FrameType) -> bool:
    return frame.f_code.co_name == "_processopt"


def takers_of_arguments(config: pytest.Config) -> set[str]:
    """The packages whose hooks have been handed the words themselves."""
    hooks = config.hook.pytest_load_initial_conftests.get_hookimpls()
    return {hook.function.__module__.partition(".")[0] for hook in hooks if "args" in hook.argnames}


def replace_arguments(config: pytest.Config, given: list[str]) -> None:
    object.__setattr__(config.invocation_params, "args", tuple(given))
