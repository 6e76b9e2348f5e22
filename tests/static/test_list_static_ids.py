"""What the source settles is listed exactly as pytest collects it."""

import random
import sys

import pytest
from static_listing import exact, sound


def test_literal_parameters(project):
    project.write(
        test_ids=r"""
        import datetime, enum, itertools, operator, re, string
        import pytest
        from pytest import mark, param

        class Colour(enum.Enum):
            RED = 1
            BLUE = 2

        class Plain: pass
        def helper(): pass
        SIZES = [1, 2]
        SIZES += [3]
        SIZES.append(4)
        TABLE = {"a": 1, **{"b": 2}}
        for letter in "cd":
            TABLE[letter] = 0

        def cases(count, prefix="n"):
            made = []
            for index in range(count):
                if index == 1:
                    continue
                made.append(param(index, id=f"{prefix}{index:02}"))
            return made

        @mark.parametrize("x", [1, -1.5, 1e100, 2j, True, None, "", "a b", "é\n\0\\", b"\xff\\", ..., (1,), [], {}, {1}, "x" * 200])
        def test_kinds(x): pass

        @mark.parametrize("x", [int, helper, Plain, Plain(), lambda: 0, re.compile("a+é"), operator.add, Colour.RED, object(), datetime.date(2020, 1, 2)])
        def test_objects(x): pass

        @mark.parametrize("x", [1, 1, "a", "a", "a0", "1_0", 1.0])
        def test_duplicates(x): pass

        @mark.parametrize("a", SIZES)
        @mark.parametrize(("b", "c"), TABLE.items())
        @mark.parametrize(argnames="d, e", argvalues=[[1, 2], param(3, 4, marks=mark.skip), param(5, 6, id="é", marks=[mark.xfail])])
        def test_stacked(a, b, c, d, e): pass

        @mark.parametrize("x", [1, 2, 3], ids=["one", None, 7])
        @mark.parametrize("y", [1, "b"], ids=lambda value: f"<{value!r}>" if isinstance(value, int) else None)
        @mark.parametrize("z", [[1], (2,)], ids=repr)
        def test_ids(x, y, z): pass

        @mark.parametrize("x", [])
        def test_empty(x): pass

        @mark.parametrize("x,", [(1,), (2,)])
        @mark.parametrize(["y"], [(1,)])
        def test_single(x, y): pass

        @mark.parametrize("a, b", list(itertools.product(string.digits[:2], [n * 2 for n in SIZES if n % 2])))
        @mark.parametrize("c", cases(3) + sorted({"q", "p"}) + sorted("Ba", key=str.upper) + "x y".split())
        def test_computed(a, b, c): pass

        SIZES = ["rebound"]
        LATE = [1]
        @mark.parametrize("x", SIZES)
        @mark.parametrize("y", LATE)
        def test_late(x, y): pass
        LATE.append(2)
        """
    )

    assert len(exact(project).complete) > 100


def test_fixtures_and_outer_marks(project):
    project.write(
        {
            "conftest.py": """
                import pytest
                pytest_plugins = ["drivers"]
                @pytest.fixture(params=["a", "b"])
                def letter(request, depth): pass
                @pytest.fixture(params=[1, pytest.param(2, marks=pytest.mark.skip)], ids="d{}".format)
                def depth(request): pass
                @pytest.fixture(name="named", params=[0])
                def _named(): pass
                @pytest.fixture(params=["wide"], scope="session")
                def wide(): pass
            """,
            "drivers.py": "import pytest\n@pytest.fixture(params=['tape'])\ndef driver(): pass",
            "shared.py": "import pytest\n@pytest.fixture(params=['shared'])\ndef imported(): pass\nROWS = (7, 8)",
            "inner/conftest.py": """
                import pytest
                @pytest.fixture
                def letter(letter): pass
                @pytest.fixture
                def named(): pass
                @pytest.fixture(autouse=True, params=["auto"])
                def everywhere(): pass
            """,
            "inner/test_inner.py": "def test_overridden(letter, named, tmp_path): pass",
            "test_outer.py": """
                import pytest, shared
                from shared import imported
                pytestmark = [pytest.mark.parametrize("m", shared.ROWS)]
                def test_order(m, letter, named, wide, driver, imported, unused=1): pass
                @pytest.mark.parametrize("letter", ["direct"])
                def test_direct(letter, m): pass
                @pytest.mark.parametrize("letter", ["indirect"], indirect=True)
                @pytest.mark.usefixtures("named")
                def test_indirect(letter, m): pass
                @pytest.mark.parametrize("b", ["base"])
                class Base:
                    @pytest.fixture(params=["own"])
                    def depth(self): pass
                    def test_inherited(self, b, c, m, letter): pass
                @pytest.mark.parametrize("c", ["class"])
                class TestChild(Base):
                    @pytest.mark.parametrize("f", ["function"])
                    def test_own(self, f, b, c, m): pass
                    class TestNested:
                        @staticmethod
                        def test_static(depth, b, c, m): pass
            """,
        }
    )

    assert len(exact(project).complete) > 20


def test_classes_imports_and_decorators(project):
    project.write(
        {
            "kit/__init__.py": "from .bases import *",
            "kit/bases.py": """
                import functools, unittest, pytest
                __all__ = ["Left", "Right", "Case", "logged"] + ["test_exported"]
                class Root:
                    def test_root(self): pass
                    def test_hidden(self): pass
                class Left(Root):
                    test_hidden = None
                class Right(Root):
                    @pytest.mark.parametrize("n", [1])
                    def test_root(self, n): pass
                class Case(unittest.TestCase):
                    def test_b(self): pass
                def test_exported(): pass
                def test_private(): pass
                def logged(level):
                    def decorate(function):
                        @functools.wraps(function)
                        def wrapper(*arguments, **keywords): pass
                        return pytest.mark.skipif(level > 1, reason="")(wrapper)
                    return decorate
            """,
            "test_all.py": """
                import sys, unittest, pytest
                from unittest import mock
                from kit import *
                from kit.bases import test_private as test_alias
                class TestDiamond(Left, Right): pass
                class Derived(Case):
                    def test_c(self): pass
                    @unittest.skip("")
                    def test_a(self): pass
                class Single(unittest.TestCase):
                    def runTest(self): pass
                class TestOff:
                    __test__ = False
                    def test_x(self): pass
                class On(TestOff):
                    __test__ = True
                class TestBuilt:
                    def __init__(self): pass
                    def test_x(self): pass
                @pytest.fixture(params=[1])
                def test_fixture(): pass
                @logged(2)
                @mock.patch("os.getcwd")
                @mock.patch.object(sys, "argv", [])
                def test_wrapped(getcwd, test_fixture): pass
                def test_twice(): pass
                def test_gone(): pass
                @pytest.mark.parametrize("n", [2])
                def test_twice(n): pass
                del test_gone
                if sys.version_info < (3,):
                    def test_old(): pass
                if __name__ == "__main__":
                    def test_script(): pass
                test_data = [1]
            """,
        }
    )

    assert "test_all.py::TestDiamond::test_root[1]" in exact(project).complete


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(1, 10))])
def test_random_fixture_graphs(project, seed):
    """The order of the parts of an id follows scopes, overrides and the walk over requests."""
    chance, names = random.Random(seed), "abcdef"

    def fixtures(chosen, may_override):
        for name in chosen:
            later = [other for other in names if other > name] + [name] * may_override
            requests = chance.sample(later, min(len(later), chance.randrange(3)))
            scope = chance.choice(["function", "function", "module", "session"])
            params = chance.choice([None, [f"{name}{may_override}"]])
            yield f"@pytest.fixture(scope={scope!r}, params={params}, autouse={chance.random() < 0.1})"
            yield f"def {name}({', '.join(requests)}): pass"

    for folder in range(12):
        tests = []
        for index in range(6):
            requests = chance.sample(names, chance.randrange(1, 4))
            if chance.random() < 0.4:
                tests.append(
                    f"@pytest.mark.parametrize({requests[0]!r}, [0], indirect={chance.random() < 0.5})"
                )
            tests.append(f"def test_{index}({', '.join(requests)}): pass")
        project.write(
            {
                f"f{folder}/conftest.py": "\n".join(["import pytest", *fixtures(names, 0)]),
                f"f{folder}/test_{folder}.py": "\n".join(
                    ["import pytest", *fixtures(chance.sample(names, 3), 1), *tests]
                ),
            }
        )

    assert len(sound(project).complete) == 72


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")
def test_lazy_imports_and_unpacking_in_comprehensions(project):
    project.write(
        rows="def test_shared(): pass",
        test_it="""
        import pytest
        lazy from rows import test_shared
        ROWS = [{'a': 1, 'b': 2}, {}, {'c': 3}]

        @pytest.mark.parametrize("x", [*row for row in ROWS])
        def test_list(x): pass
        @pytest.mark.parametrize("x", list(*row.values() for row in ROWS))
        def test_generator(x): pass
        @pytest.mark.parametrize("x", {**row for row in ROWS})
        def test_dict(x): pass
        """,
    )

    assert len(exact(project).complete) == 10
