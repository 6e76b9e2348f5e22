"""What the registered hooks mean for a listing."""

from __future__ import annotations

import dis
import re

import pluggy

from pytest_skim.cache.source import read_text
from pytest_skim.compat.collection import hooks_of
from pytest_skim.session.hooks import ItemHooks
from pytest_skim.session.workspace import Workspace

_PATH_ARGUMENTS = re.compile(r"config\.args\b|invocation_params|sys\.argv|isinitpath|_initialpaths")


class Hooks:
    def __init__(self, workspace: Workspace) -> None:
        hooks = ItemHooks(workspace)
        self.before_selection, self.after_selection = hooks.changes()
        self.are_untried = hooks.are_untried
        self.may_sort_by_line = hooks.sorts_in_its_own_way()


def _implementations(workspace: Workspace, *names: str) -> list[pluggy.HookImpl]:
    return workspace.plugins.active(hook for name in names for hook in hooks_of(workspace.config.hook, name))


def may_set_exit_code(workspace: Workspace) -> bool:
    wrappers = _implementations(workspace, "pytest_cmdline_main")
    return any(hook.wrapper or hook.hookwrapper for hook in wrappers) or any(
        instruction.argval in ("exitstatus", "exit") and instruction.opname.endswith(("ATTR", "METHOD"))
        for hook in _implementations(workspace, "pytest_sessionfinish", "pytest_terminal_summary")
        for instruction in dis.get_instructions(
            getattr(hook.function, "__code__", may_set_exit_code.__code__)
        )
    )


def may_read_paths(workspace: Workspace) -> bool:
    """Whether a conftest or plugin of the project could tell which paths pytest was given."""
    return any(
        _PATH_ARGUMENTS.search(read_text(plugin.path)) for plugin in workspace.plugins.relevant if plugin.path
    )


def may_edit_arguments(workspace: Workspace) -> bool:
    return bool(workspace.plugins.unknown(_implementations(workspace, "pytest_load_initial_conftests")))


def may_collect_any_file(workspace: Workspace) -> bool:
    return bool(
        workspace.plugins.unknown(
            _implementations(workspace, "pytest_collect_file", "pytest_collect_directory")
        )
    )
