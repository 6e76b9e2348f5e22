"""Which functions an edit has changed, and what is read from bytecode. No test here starts a process."""

import pytest

from pytest_skim.compat.bytecode import Constant, Dotted
from pytest_skim.observe.sites import Kind, sites_of, statements_of
from pytest_skim.records.outline import compare

SOURCE = """
LIMIT = 1
def outer(size=1):
    "About."
    def inner(a): return a + 1
    return inner
class Press:
    def run(self):
        self.speed = 2
"""


def compiled(source):
    return compile(source, "module.py", "exec")


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("LIMIT = 1", "# A comment.\n\nLIMIT  =  1", set()),
        ("LIMIT = 1", "LIMIT = 1.0", {"<module>"}),
        ("size=1", "size=2", {"<module>"}),
        ("About.", "Other.", {"<module>"}),
        ("a + 1", "a + 2", {"outer.<locals>.inner"}),
        ("inner(a)", "inner(a, b)", {"outer", "outer.<locals>.inner"}),
        ("self.speed = 2", "self.other = 3", {"Press.run"}),
        ("self.speed = 2", "yield", {"<module>", "Press", "Press.run"}),
    ],
)
def test_changed_functions(old, new, changed):
    assert set(compare(compiled(SOURCE), compiled(SOURCE.replace(old, new)))[0]) == changed


def test_lines_follow_their_functions():
    assert compare(compiled(SOURCE), compiled("\n\n" + SOURCE))[1]["8"] == 10


def dotted(text):
    return Dotted(tuple(text.split(".")))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("getattr(a, 'b')", []),
        ("getattr(a.b, c.d, None)", [(Kind.LOOKUP, [dotted("a.b"), dotted("c.d")])]),
        ("hasattr(a, 'x' + b)", [(Kind.LOOKUP, [dotted("a"), None])]),
        ("getattr(a[0], b, f(c))", [(Kind.LOOKUP, [None, dotted("b")])]),
        ("getattr(a, 'x' if b else 'y')", [(Kind.LOOKUP, [dotted("a"), None])]),
        ("getattr(a.f(), b)", [(Kind.LOOKUP, [None, dotted("b")])]),
        ("map(getattr, a, b)", [(Kind.LOOKUP, [None, None])]),
        ("dir(a)", [(Kind.LISTING, [dotted("a")])]),
        ("a.b.__dict__", [(Kind.NAMESPACE, [dotted("a.b")])]),
        ("from .a import b", [(Kind.IMPORT, [Constant(".a"), Constant(("b",))])]),
        ("sys.argv[0]", []),
        ("'-x' in sys.argv", [(Kind.COMMAND_LINE, [dotted("sys.argv"), Constant("-x")])]),
        ("datetime.now().year", [(Kind.TODAY, [dotted("datetime.now")])]),
    ],
)
def test_sites(source, expected):
    assert [
        (site.kind, list(site.operands)) for site in sites_of(compiled(source), True, "").values()
    ] == expected


@pytest.mark.parametrize(
    ("source", "subject"),
    [
        ("x = 1\na.b.c(d if e else f, [g for g in h])", "a.b.c"),
        ("x = 1\na.b('c').d(e, key=f)", "a.b"),
        ("x = 1\na.b.c = d(e)", "a.b"),
        ("x = 1\na.b[c + 1] = d", "a.b"),
    ],
)
def test_subject_of_a_statement(source, subject):
    assert [site.operands[0] for site in statements_of(compiled(source)).values()] == [dotted(subject)]
