"""The floor and the receipt of one pytest run, kept apart from those of any run around it."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from pytest_skim.compat.outcomes import exit_code_of
from pytest_skim.guard.floor import BELOW_FLOOR, OPTION, Floor
from pytest_skim.guard.narrowing import Origin, options_by_origin
from pytest_skim.guard.receipt import NONCE_VARIABLE, new_nonce
from pytest_skim.guard.witness import Witness
from pytest_skim.sharding.timing import ImportTimer

_FLOOR_VARIABLE = "PYTEST_COLLECT_FLOOR"
# The receipts and configuration files that the runs around this one have claimed.
_CLAIMED = "SKIM_CLAIMED"


class Guards:
    """A test may start pytest, which then inherits variables and may read the same configuration."""

    def __init__(self, config: pytest.Config, options: Any) -> None:
        self._config = config
        self._options = options
        self._outer = [path for path in os.environ.get(_CLAIMED, "").split(os.pathsep) if path]
        self._settings_file = str((config.inipath or config.rootpath).resolve())
        self._floor_variable = os.environ.get(_FLOOR_VARIABLE)
        self._nonce = os.environ.get(NONCE_VARIABLE) or new_nonce()
        self._receipt = None
        if options.skim_receipt is not None:
            self._receipt = (
                config.invocation_params.dir / os.path.expanduser(options.skim_receipt)
            ).resolve()
        self._witness: Witness | None = None
        self._timer = ImportTimer(config)
        if self._receipt is not None:
            config.pluginmanager.register(self._timer)
        self._has_reached_main = False
        config.add_cleanup(self._close_if_stopped_early)
        # Only later can a worker be told from a pytest that a worker's test has started.
        if "PYTEST_XDIST_WORKER" not in os.environ:
            self._start_witness()

    def claim_environment(self) -> None:
        claimed = [*self._outer, self._settings_file, *map(str, filter(None, [self._receipt]))]
        patch = pytest.MonkeyPatch()
        self._config.add_cleanup(patch.undo)
        patch.setenv(_CLAIMED, os.pathsep.join(claimed))
        patch.delenv(_FLOOR_VARIABLE, raising=False)
        patch.delenv(NONCE_VARIABLE, raising=False)

    def around_main(self) -> Generator[None, int, int]:
        """Wraps `pytest_cmdline_main`: only its result is the exit code that no plugin changes any more."""
        __tracebackhide__ = True
        self._has_reached_main = True
        try:
            if not hasattr(self._config, "workerinput"):
                self._start_witness()
                self._start_floor()
            exit_code = yield
            if self._config.stash.get(BELOW_FLOOR, False):  # a conftest may have set the code to 0
                exit_code = exit_code or pytest.ExitCode.TESTS_FAILED
        except BaseException as error:
            self._close(exit_code_of(error))
            raise
        self._close(exit_code)
        return exit_code

    def _start_witness(self) -> None:
        if self._witness is None and self._receipt is not None and str(self._receipt) not in self._outer:
            self._witness = Witness(self._config, self._receipt, self._nonce, self._timer)
            self._config.pluginmanager.register(self._witness)

    def _start_floor(self) -> None:
        is_shared = self._settings_file in self._outer
        floors = {
            OPTION: None if self._inherits_floor_option(is_shared) else self._options.skim_floor,
            _FLOOR_VARIABLE: self._floor_variable or None,
            "skim_floor": 0 if is_shared else self._config.getini("skim_floor") or 0,
        }
        origin, floor = next((origin, str(n).strip()) for origin, n in floors.items() if n is not None)
        if not floor.isdecimal():
            raise pytest.UsageError(f"skim: {origin} must be a whole number of tests, not {floor!r}")
        self._config.pluginmanager.register(Floor(int(floor), origin))

    def _inherits_floor_option(self, shares_settings: bool) -> bool:
        if not self._outer:
            return False
        given = {
            origin: options.get("skim_floor") for origin, options in options_by_origin(self._config).items()
        }
        return given[Origin.COMMAND] is None and (shares_settings or given[Origin.VARIABLE] is not None)

    def _close_if_stopped_early(self) -> None:
        if not self._has_reached_main:
            self._close(exit_code_of(sys.exception()))

    def _close(self, exit_code: int | None) -> None:
        if self._witness is not None:
            self._witness.close(exit_code)
