"""Input past the stated limits of size and nesting goes to pytest, or is refused."""

import pytest

PADDING = "# " + "x" * 2_000_000 + "\n"
NESTED_CLASSES = "".join(f"{' ' * depth}class TestLevel:\n" for depth in range(25)) + " " * 25


@pytest.mark.parametrize(
    "source",
    [
        PADDING + "test_far = lambda: None",
        NESTED_CLASSES + "def test_far(self): pass",
        "TOTAL = " + " + ".join(["1"] * 400) + "\ntest_far = lambda: None",
        "DEEP = " + "(" * 300 + ")" * 300,
    ],
    ids=["large", "classes", "expression", "brackets"],
)
def test_file(fruit, source):
    fruit.write(test_odd=source)

    assert fruit.agree_by_name("far").exit_code != pytest.ExitCode.NO_TESTS_COLLECTED
    fruit.agree("-k", "far")


def test_expression(fruit):
    deep = "(" * 60 + "peel" + ")" * 60
    fruit.skim()

    assert "nothing is skipped" in fruit.agree("-k", deep).summary
    refused = fruit.skim("--skim-name", deep)
    assert (refused.exit_code, refused.imported) == (pytest.ExitCode.USAGE_ERROR, set())
    assert "nested too deeply" in refused.output
