"""Source text without its function bodies.

Bodies are most of a file and do not run at import, so parsing only the rest is several times
faster. A wrong cut leaves a bracket or a string open; the caller then parses the whole text.
"""

from __future__ import annotations

import re
from collections.abc import Callable

TRIPLE_QUOTED = r'''"""(?:[^"\\]++|\\.|"(?!""))*+"""''' + r"""|'''(?:[^'\\]++|\\.|'(?!''))*+'''"""
QUOTED = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
COMMENT = r"\#[^\n]*+"

_CODE = rf"""(?:[^"'\#\n\\]++|{TRIPLE_QUOTED}|{QUOTED}|\\.)*+"""
_LINE = rf"{_CODE}(?:{COMMENT})?+\n"
_CODE_BEFORE_LAST_COLON = rf"""(?:[^"'\#\n\\:]++|:(?![ ]*+[\#\n])|{TRIPLE_QUOTED}|{QUOTED}|\\.)*+"""
_DEF = r"(?:async[ ]+)?def[ ]"
_BLANK = rf"[ ]*+(?:{COMMENT})?+\n"
_NEXT_FUNCTION = re.compile(
    rf"(?:(?![ ]*+{_DEF}){_LINE})*+"
    rf"(?P<indent>[ ]*+)(?={_DEF}[ ]*+(?P<name>\w*))"
    rf"(?:(?:{_CODE_BEFORE_LAST_COLON}(?:{COMMENT})?+\n(?=(?P=indent)[ )]))*+"
    rf"{_CODE_BEFORE_LAST_COLON}:{_BLANK}"
    rf"(?P<body>(?:(?:{_BLANK})*+(?P=indent)[ ]{_LINE})++)"
    rf"|{_LINE})",
    re.DOTALL,
)
_ODD_INDENT = re.compile(r"\n[ ]*[\t\f]")


def strip_bodies(text: str, of: Callable[[str], bool] = bool) -> tuple[str, dict[int, int]]:
    """The text with the same line numbers, and each removed body's last line by its first line.

    `of` chooses functions by name.
    """
    if ("\t" in text or "\f" in text) and _ODD_INDENT.search("\n" + text):
        return text, {}
    text += "\n"
    pieces, last_lines = [], {}
    position, copied, line = 0, 0, 1
    while match := _NEXT_FUNCTION.match(text, position):
        position = match.end()
        start = match.start("body")
        if start < 0 or not of(match["name"]):
            continue
        line += text.count("\n", copied, start)
        length = text.count("\n", start, position)
        pieces += [text[copied:start], match["indent"], " pass", "\n" * length]
        last_lines[line] = line + length - 1
        line += length
        copied = position
    pieces.append(text[copied:])
    return "".join(pieces), last_lines
