"""Whether code looks at docstrings. Nothing reports such a read as it happens."""

from __future__ import annotations

import dis
import re
from types import CodeType

_READERS = re.compile(r"getdoc|doctest|DocTest|pydoc|docscrape|numpydoc|docopt|docstring_parser|getsource")
# Libraries hand docstrings on under such names.
_DERIVED = re.compile(r"(?i)doc(?!k|ument)|help|description|summary")
_LOADS = frozenset({"LOAD_ATTR", "LOAD_NAME", "LOAD_GLOBAL"})


def reads_docstrings(code: CodeType, supports_tests: bool) -> bool:
    names = code.co_names
    others = " ".join(names).replace("__doc__", "")
    if _READERS.search(others) or (supports_tests and _DERIVED.search(others)):
        return True
    if "__doc__" not in names:
        return "getattr" in names and "__doc__" in code.co_consts and "setattr" not in names
    index = names.index("__doc__")
    operands = {index & 255, (index << 1) & 255}
    if not any(bytes([dis.opmap[load], operand]) in code.co_code for load in _LOADS for operand in operands):
        return False
    uses = {
        instruction.opname for instruction in dis.get_instructions(code) if instruction.argval == "__doc__"
    }
    # Code that reads one docstring to write another only documents.
    return not uses.isdisjoint(_LOADS) and (supports_tests or "STORE_ATTR" not in uses)
