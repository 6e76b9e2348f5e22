"""What the source does not settle is marked, and never called complete."""

import pytest
from static_listing import listed, sound
from test_cases import NAMES, runs_of

HEAD = "import functools, os, random, sys, pytest\nunknown = os.getpid() > 0\n"
TEST = "\n@pytest.mark.parametrize('x', CASES)\ndef test_it(x): pass\n"
TRAPS = {
    "call": "CASES = [os.getpid() > 0]" + TEST,
    "branch": "CASES = [1]\nif unknown: CASES = [2]" + TEST,
    "append_in_branch": "CASES = [1]\nif unknown: CASES.append(2)" + TEST,
    "alias": "CASES = [1]\nother = CASES\nif unknown: other += [2]" + TEST,
    "nested": "ALL = {'a': [1]}\nCASES = ALL['a']\nif unknown: ALL['a'].append(2)" + TEST,
    "registry": "CASES = []\ndef add(x):\n    CASES.append(x)\nlist(map(add, os.sep))" + TEST,
    "global": "CASES = [1]\ndef swap():\n    global CASES\n    CASES = [2]\nswap()" + TEST,
    "given_away": "import bisect\nCASES = [1]\nbisect.insort(CASES, 2)" + TEST,
    "given_away_with_result": "import heapq\nCASES = [1, 2]\nfirst = heapq.heappop(CASES)" + TEST,
    "changed_later": "CASES = [1]" + TEST + "CASES.extend(os.sep)",
    "loop": "CASES = []\nwhile len(CASES) < 2: CASES.append(len(CASES))" + TEST,
    "early_break": "CASES = [0]\nfor n in (1, 2):\n    if unknown: break\n    CASES = [n]" + TEST,
    "early_return": "def make():\n    if unknown: return [1]\n    return [2]\nCASES = make()" + TEST,
    "half_a_try": "CASES = [0]\ntry:\n    CASES = [1]\n    int(os.sep)\n    CASES = [0]\nexcept ValueError: pass" + TEST,
    "set": "CASES = list({8, 1})" + TEST,
    "environment": "CASES = [os.environ.get('ABSENT', 'a')]" + TEST,
    "iterator": "CASES = (n for n in (1, 2))\nnext(CASES)" + TEST,
    "iterator_in_branch": "CASES = (n for n in (1, 2))\nif not unknown: list(CASES)" + TEST,
    "named_instance": "class A:\n    def __init__(self): self.__name__ = 'a'\nCASES = [A()]" + TEST,
    "string_subclass": "class A(str): pass\nCASES = [A('a')]" + TEST,
    "changed_by_constructor": "CASES = [1]\nclass A:\n    def __init__(self, into):\n        into.append(2)\na = A(CASES)" + TEST,
    "changed_by_subclassing": "class A:\n    ALL = [0]\n    def __init_subclass__(cls):\n        A.ALL.append(1)\nclass B(A): pass\nCASES = A.ALL" + TEST,
    "filled_by_subclassing": "class A:\n    ALL = []\n    def __init_subclass__(cls): A.ALL.append(cls)\nclass B(A): pass\nCASES = A.ALL" + TEST,
    "filled_by_instances": "CASES = []\ndef note(x): CASES.append(x)\nclass A:\n    def __init__(self): note(1)\nA()" + TEST,
    "filled_by_metaclass": "CASES = []\nclass M(type):\n    def __init__(cls, *_): CASES.append(cls)\nclass A(metaclass=M): pass" + TEST,
    "filled_by_descriptor": "CASES = []\nclass D:\n    def __set_name__(self, _, name): CASES.append(name)\nclass A:\n    d = D()" + TEST,
    "filled_by_partial": "CASES = []\nfunctools.partial(CASES.append, 1)()" + TEST,
    "endless": "def spin(n): return [spin(n + 1) for _ in range(9)] if n < 6 else 0\nCASES = [len(spin(0))]" + TEST,
    "conditional_test": "if not unknown:\n    def test_it(): pass",
    "conditional_mark": "def test_it(x=0, *, tmp_path): pass\nif unknown: pytest.mark.parametrize('tmp_path', [1])(test_it)",
    "decorator": "import weakref\n@weakref.ref\ndef test_it(): pass",
    "switched_off": "def test_it(): pass\ntest_it.__test__ = not unknown",
    "rewritten": "def test_it(): pass\nglobals()['test_it'] = None",
    "skip": "if unknown: pytest.skip('', allow_module_level=True)\ndef test_it(): pass",
    "absent_module": "pytest.importorskip('nowhere_to_be_found')\ndef test_it(): pass",
    "skip_in_helper": "import needs_more\ndef test_it(): pass",
    "own_hook": "def pytest_generate_tests(metafunc): metafunc.parametrize('tmp_path', [1])\ndef test_it(tmp_path): pass",
    "metaclass": "class M(type):\n    def __new__(m, name, bases, _): return type(name, bases, {})\nclass TestIt(metaclass=M):\n    def test_it(self): pass",
    "registry_of_the_project": "import app.formats\nfrom app.core import CASES" + TEST,
    "filled_exports": "import app.core\nCASES = app.core.__all__" + TEST,
    "set_at_start_up": "from shared import MODE\nCASES = [MODE]" + TEST,
    "copied_attributes": "def wrap(f):\n    def g(tmp_path): pass\n    g.__dict__.update(f.__dict__)\n    return g\nCASES = [1]\n@wrap\n@pytest.mark.parametrize('tmp_path', CASES)\ndef test_it(): pass",
    "a_changes_shared": "import shared\nshared.ROWS.append(2)\nCASES = shared.ROWS" + TEST,
    "b_reads_shared": "from shared import ROWS as CASES" + TEST,
}  # fmt: skip


def test_values_that_only_an_import_settles(project):
    project.write(
        {
            "app/core.py": "CASES = [0]\n__all__ = []\ndef add():\n    __all__.append('add')\nlist(iter(add, None))",
            "app/formats.py": "from app.core import CASES\nCASES.append(1)",
        }
    )
    project.write(conftest="import shared\ndef pytest_configure(): shared.MODE = 'b'")
    project.write(
        shared="import pytest\nROWS = [1]\nMODE = 'a'",
        needs_more="import pytest\npytest.importorskip('nowhere_to_be_found')",
    )
    project.write({f"test_{name}.py": HEAD + text for name, text in TRAPS.items()})

    result = sound(project)

    assert result.complete == []
    assert {node_id.partition("::")[0] for node_id in result.marked} == {f"test_{name}.py" for name in TRAPS}


def test_a_change_to_shared_parameters_reaches_other_processes_and_cached_files(project):
    reader = "import pytest\nfrom shared import ROWS as CASES" + TEST
    project.write(
        {f"test_{n}.py": "def test_it(): pass" for n in range(130)},
        shared="import pytest\nROWS = [1]",
        test_z=reader,
    )
    assert len(listed(project).complete) == 131

    project.write(test_0="import shared\nshared.ROWS.append(2)")

    assert list(sound(project).marked) == ["test_z.py::test_it"]
    assert list(listed(project, "-o", "cache_dir=other").marked) == ["test_z.py::test_it"]


HOOKS = """
import pytest
def pytest_addoption(parser):
    parser.addoption("--halve", action="store_true")
def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", [1, 2])
def pytest_collection_modifyitems(config, items):
    if config.getoption("--halve"):
        del items[::2]
    for item in items:
        if "pear" in item.nodeid:
            item.add_marker(pytest.mark.ripe)
"""


def test_a_hook_marks_only_what_it_can_change(fruit):
    fruit.write(conftest=HOOKS, test_seeded="def test_grow(seed): pass")

    assert list(sound(fruit).marked) == ["test_seeded.py::test_grow"]
    assert len(sound(fruit, "-m", "not sour").complete) == 2
    assert sound(fruit, "-m", "not ripe").complete == []
    assert sound(fruit, "--halve").complete == []


def test_a_test_whose_unknown_cases_may_match_is_kept(fruit):
    fruit.write(test_open=HEAD + "CASES = ['pe' + 'el' * unknown]" + TEST)

    result = sound(fruit, "-k", "peel")

    assert (result.complete, list(result.marked)) == (["test_apple.py::test_peel"], ["test_open.py::test_it"])


def test_parameters_that_pytest_rejects_mark_their_whole_file(project):
    project.write(test_it="import pytest\ndef test_fine(): pass\nCASES = [1]" + TEST.replace("(x)", "()"))

    assert len(sound(project).marked) == 2


def test_what_a_conftest_may_ignore(fruit):
    fruit.write(conftest=HEAD + "collect_ignore = []\nif unknown: collect_ignore += ['test_pear.py']")

    result = sound(fruit)

    assert (result.complete, list(result.marked)) == (
        ["test_apple.py::test_peel"],
        ["test_pear.py::test_slice"],
    )


def test_modules_of_the_same_name(project):
    reader = "import pytest\nfrom helpers import CASES" + TEST
    project.write(
        {
            "a/helpers.py": "CASES = (1,)",
            "b/helpers.py": "CASES = (2,)",
            "a/test_a.py": reader,
            "b/test_b.py": reader,
        }
    )

    assert "helpers" in sound(project).marked["b/test_b.py::test_it[2]"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.sampled
def test_case(project, name):
    sound(project, env=next(runs_of(name, project, "run")).get("env"))


@pytest.mark.thorough
@pytest.mark.parametrize("name", NAMES)
def test_every_run_of_a_case(project, name):
    for run in runs_of(name, project, "run"):
        sound(project, *run["args"], env=run.get("env"))


@pytest.mark.parametrize("package", ["tests", "kit"])
def test_a_helper_is_known_by_its_source_and_not_by_its_path(project, package):
    project.write(
        {
            f"{package}/cases.py": "import pytest\nCASES = [1]\nMORE = [1]",
            f"{package}/grow.py": f"from {package}.cases import MORE\nMORE.append(2)",
            f"{package}/plugins.py": "KNOWN = [1]",
        },
        test_cases=f"import pytest\nfrom {package}.cases import CASES" + TEST,
        test_grown=f"import pytest, {package}.grow\nfrom {package}.cases import MORE as CASES" + TEST,
        test_known=f"import pytest\nfrom {package}.plugins import KNOWN as CASES" + TEST,
    )
    project.configure("pythonpath = .")

    assert sound(project).complete == ["test_cases.py::test_it[1]"]
