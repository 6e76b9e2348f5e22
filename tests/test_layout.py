"""The rules of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

import pytest_skim

PACKAGE = Path(pytest_skim.__file__).parent
LAYERS = [
    "__main__",
    "cli",
    "doctor",
    "baseline",
    "plugin",
    "warm",
    "profile",
    "guard",
    "changed",
    "sharding",
    "listing",
    "session",
    "speedups",
    "scan",
    "plan",
    "observe",
    "records",
    "cache",
    "compat",
    "pyproject",
    "userfiles",
    "text",
    "__init__",
]
WITHOUT_PYTEST = {"scan", "plan", "observe", "records", "cache"}
MODULES = sorted(PACKAGE.rglob("*.py"))


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_downward(layer):
    imported = {name for path in MODULES if layer_of(path) == layer for name in imports_of(path)}
    own = {name.split(".")[1] for name in imported if name.startswith("pytest_skim.")}
    foreign = {name.partition(".")[0] for name in imported}

    assert own <= set(LAYERS[LAYERS.index(layer) :])
    assert layer == "compat" or "_pytest" not in foreign
    assert layer not in WITHOUT_PYTEST or not foreign & {"pytest", "pluggy"}


def test_every_module_is_in_a_layer():
    assert {layer_of(path) for path in MODULES} == set(LAYERS)
