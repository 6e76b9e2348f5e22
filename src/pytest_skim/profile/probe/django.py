"""Tells Django's set-up, its URLconf and its migrations apart, whoever sets them off."""

from __future__ import annotations

import sys

from pytest_skim.compat import seams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from pytest_skim.compat.stand_ins import Begin, Patches
    from pytest_skim.profile.probe.ledger import Ledger


def watch(module: str, ledger: Ledger, patches: Patches) -> None:
    """Called when any module has been loaded."""
    for way, phase in seams.DJANGO.get(module, ()):
        *steps, name = way.split(".")
        owner: Any = sys.modules.get(module)
        for step in steps:
            owner = getattr(owner, step, None)
        patches.around(owner, name, _beginning(phase, ledger))


def _beginning(phase: str, ledger: Ledger) -> Begin:
    # With the frame of the span around it, the project's line that called Django is still to blame.
    return lambda _: ledger.begin("django", phase, (phase, ""), frame=ledger.stack[-1].frame)
