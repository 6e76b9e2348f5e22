"""The attributes that compiled code assigns."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from types import CodeType

_STORE, _EXTEND = dis.opmap["STORE_ATTR"], dis.EXTENDED_ARG


def attributes_stored(code: CodeType) -> Iterator[str]:
    """Any string counts where `setattr` is used. A constructor's own attributes do not."""
    if code.co_name == "__init__":
        return
    if "setattr" in code.co_names:
        yield from (constant for constant in code.co_consts if isinstance(constant, str))
    operations, operands, at = code.co_code[::2], code.co_code[1::2], -1
    while (at := operations.find(_STORE, at + 1)) >= 0:
        yield code.co_names[operands[at] | (operands[at - 1] << 8 if operations[at - 1] == _EXTEND else 0)]
