"""pytest's rules for which names are tests."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence

_LITERAL = re.compile(r"[^\W_]")


def is_named_like_a_test(basename: str, python_files: Sequence[str]) -> bool:
    """As opposed to a module that only a pattern such as `*.py` picks up."""
    patterns = (pattern.rpartition("/")[2] for pattern in (*python_files, "test_*.py", "*_test.py"))
    return any(_LITERAL.search(one.removesuffix("py")) and fnmatch.fnmatch(basename, one) for one in patterns)


class Naming:
    def __init__(self, classes: Sequence[str], functions: Sequence[str]) -> None:
        self.patterns = (classes, functions)
        self._classes = _prefixes_or_globs(classes)
        self._functions = _prefixes_or_globs(functions)
        prefixes = "|".join(re.escape(prefix) for prefix in functions if prefix.isidentifier()) or "(?!)"
        function = rf"(?:async )?def (?:{prefixes})"
        method = r"class (?:Test|\w+\([\w.]*TestCase\))[^\n]*\n(?:[ \t\r][^\n]*\n|\n)*?[ \t]+def test"
        self._plain_test = re.compile(rf"\n(?:{function}|{method})".encode())

    def is_class(self, name: str) -> bool:
        return self._classes.match(name) is not None

    def is_function(self, name: str) -> bool:
        return self._functions.match(name) is not None

    def is_either(self, name: str) -> bool:
        return self.is_class(name) or self.is_function(name) or is_unittest_method(name)

    def plainly_defines_a_test(self, source: bytes) -> bool:
        """A glance that spares a scan. A wrong "yes" costs one import, which leaves a record."""
        text = b"\n" + source
        for match in self._plain_test.finditer(text):
            if b"fixture" not in text[text.rfind(b"\n\n", 0, match.start() + 1) + 1 : match.end()]:
                return b"__test__" not in source
        return False


def is_unittest_method(name: str) -> bool:
    return name.startswith("test") or name == "runTest"


def _prefixes_or_globs(patterns: Sequence[str]) -> re.Pattern[str]:
    # pytest's fnmatch ignores letter case on Windows.
    case = "i" if fnmatch.fnmatch("A", "a") else ""
    options = [re.escape(pattern) for pattern in patterns]
    options += [
        f"(?{case}:{fnmatch.translate(pattern)})" for pattern in patterns if re.search(r"[*?[]", pattern)
    ]
    return re.compile("|".join(options) or "(?!)")
