"""The run's selection, and the part of it that pytest does not know: `--skim-name`."""

from __future__ import annotations

import pytest

from pytest_skim.plan.expression import ExpressionError
from pytest_skim.plan.selection import Selection


def selection_of(config: pytest.Config) -> Selection:
    """Raises ExpressionError for a `-k` or `-m` that skim cannot read."""
    options = vars(config.option)
    return Selection(
        options.get("keyword") or "",
        options.get("markexpr") or "",
        options.get("deselect") or (),
        options["skim_name"],
    )


def name_selection(config: pytest.Config) -> Selection:
    text = vars(config.option)["skim_name"]
    try:
        return Selection(name=text)
    except ExpressionError as error:
        raise pytest.UsageError(f"Wrong expression passed to '--skim-name': {text}: {error}") from None


def plain_names(item: pytest.Item) -> list[str]:
    """The names of its file, classes and function, without parameters."""
    names = [getattr(item, "originalname", None) or item.name]
    for node in item.listchain()[-2::-1]:
        names.append(node.path.name if isinstance(node, pytest.File) else node.name)
        if isinstance(node, pytest.File):
            break
    return names[::-1]


def deselect_by_name(config: pytest.Config, items: list[pytest.Item]) -> None:
    selection = name_selection(config)
    if selection.by_name:
        rejected = [item for item in items if not selection.accepts_names(plain_names(item))]
        if rejected:
            config.hook.pytest_deselected(items=rejected)
            dropped = set(rejected)
            items[:] = [item for item in items if item not in dropped]
