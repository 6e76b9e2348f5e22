"""Whether code looks at docstrings, or a test at a version stamp. Nothing reports such a read."""

from __future__ import annotations

import dis
import re
import sys
from collections.abc import Iterator
from types import CodeType

_READERS = re.compile(r"getdoc|doctest|DocTest|pydoc|docscrape|numpydoc|docopt|docstring_parser|getsource")
# Libraries hand docstrings on under such names.
_DERIVED = re.compile(r"(?i)doc(?!k|ument)|help|description|summary")
_LOADS = frozenset({"LOAD_ATTR", "LOAD_NAME", "LOAD_GLOBAL"})
# The lowest bit of their operand is a flag.
_FLAGGED = ("LOAD_GLOBAL", "LOAD_ATTR") if sys.version_info >= (3, 12) else ("LOAD_GLOBAL",)


def _operations_on(index: int, code: CodeType) -> Iterator[str]:
    """Those on one of `co_names`. `dis.get_instructions` is far slower."""
    high = 0
    for opcode, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        operand, name = high | low, dis.opname[opcode]
        high = operand << 8 if opcode == dis.EXTENDED_ARG else 0
        if (name in _LOADS or name == "STORE_ATTR") and operand >> (name in _FLAGGED) == index:
            yield name


def reads_docstrings(code: CodeType, supports_tests: bool) -> bool:
    names = code.co_names
    others = " ".join(names).replace("__doc__", "")
    if _READERS.search(others) or (supports_tests and (_DERIVED.search(others) or "__version" in others)):
        return True
    if "__doc__" not in names:
        return "__doc__" in code.co_consts and (
            "attrgetter" in names or ("getattr" in names and "setattr" not in names)
        )
    index = names.index("__doc__")
    operands = {index & 255, (index << 1) & 255}
    if not any(bytes([dis.opmap[load], operand]) in code.co_code for load in _LOADS for operand in operands):
        return False
    uses = set(_operations_on(index, code))
    # Code that reads one docstring to write another only documents.
    return not uses.isdisjoint(_LOADS) and (supports_tests or "STORE_ATTR" not in uses)
