"""How many workers a run can use, guessed before any starts. A wrong guess costs only time."""

from __future__ import annotations

import collections
import re

import pytest

from pytest_skim.cache.source import read_text
from pytest_skim.compat.collection import hooks_of
from pytest_skim.plan.expression import ExpressionError
from pytest_skim.plan.selection import Selection
from pytest_skim.session.selecting import selection_of
from pytest_skim.session.workspace import Workspace
from pytest_skim.sharding.names import file_name
from pytest_skim.sharding.share import Share
from pytest_skim.sharding.tree import Tree, argument_path

_DEFINITION = re.compile(r"\bdef (\w+)")
_MULTIPLIES = re.compile(r"param|generate_tests|import \*|>>>|class \w+\((?!(?:\w+\.)?TestCase\))")


def usable_workers(
    config: pytest.Config, share: Share, workspace: Workspace, most: int, splits_files: bool
) -> int:
    """One for each selected test, or for each file where files stay whole."""
    tree, plugins = Tree(config), workspace.plugins
    files = tree.sizes()
    try:
        selection = selection_of(config)
    except ExpressionError:
        return most
    if not files or not tree.is_complete or plugins.unknown(hooks_of(config.hook, "pytest_collect_file")):
        return most
    named = collections.defaultdict(list)
    for argument in config.args:
        named[file_name(argument_path(config, argument), config.rootpath)].append(argument.partition("::")[2])
    count = 0
    for name in files:
        if not share.against(name):
            tests = _count(workspace, name, selection, named[name] or [""], most)
            count += tests if splits_files else bool(tests)
            if count >= most:
                return most
    return max(count, 1)


def _count(workspace: Workspace, name: str, selection: Selection, named: list[str], many: int) -> int:
    """`named` is what follows "::" in each argument for the file."""
    if all("[" in test for test in named):
        return len(named)
    path, last_names = workspace.places.local(name), {test.rpartition("::")[2] for test in named}
    for record in workspace.records.records(name):
        if record.source == workspace.hashes.content(path) and (
            tests := workspace.records.tests(record.tests)
        ):
            groups = (
                g for g in tests.present() if "" in last_names or not last_names.isdisjoint(g.plain_names)
            )
            return sum(len(selection.selected_names(group)) for group in groups)
    text = read_text(path)
    if not text or _MULTIPLIES.search(text):
        return many
    functions = list(filter(workspace.naming().is_either, _DEFINITION.findall(text)))
    return len(named) if last_names <= set(functions) else len(functions)
