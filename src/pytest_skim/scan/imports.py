"""The import statements in a text, wherever they are, found without parsing it."""

from __future__ import annotations

import re
from collections.abc import Iterator

_KEYWORD = re.compile(r"import(?<!\wimport)\b")
_BEFORE = re.compile(r"(?:^|[;:])\s*(?:lazy\s+)?(?:from\b\s*([\w.\s]+?)\s*)?\Z")
_AFTER = re.compile(r"(?:\s|\\\n)*(?:\(((?:[^)#]|#[^\n]*\n)*)\)|((?:[^\n;#\\]|\\\n)*))")
_BY_STRING = re.compile(r"""(?:__import__|importorskip|sys\.modules)\s*[(\[]\s*["']([\w.]+)["']""")
_ALIAS = re.compile(r"\s*([\w.]+|\*)(?:\s+as\s+(\w+))?\s*")


def imports_in(text: str) -> Iterator[tuple[str, str, str]]:
    """(module, member, alias), the last two possibly empty. Relative modules keep their dots.

    Text in strings that looks like an import is included: users of this must tolerate extras.
    """
    for keyword in _KEYWORD.finditer(text):
        line_start = text.rfind("\n", 0, keyword.start()) + 1
        while text.endswith("\\\n", 0, line_start):
            line_start = text.rfind("\n", 0, line_start - 1) + 1
        line_start = max(line_start, keyword.start() - 400)
        before = _BEFORE.search(text[line_start : keyword.start()].replace("\\\n", " "))
        after = before and _AFTER.match(text, keyword.end())
        if not before or not after:
            continue
        package = "".join((before[1] or "").split())
        listed = re.sub(r"#.*|\\", "", after[1] or after[2] or "")
        for alias in filter(None, map(_ALIAS.fullmatch, listed.split(","))):
            yield (package, alias[1], alias[2] or "") if package else (alias[1], "", alias[2] or "")
    if "__import__" in text or "importorskip" in text or "sys.modules" in text:
        for name in _BY_STRING.findall(text):
            yield name, "", ""


def absolute(module: str, package: str) -> str:
    """Resolve leading dots against the importer's package. Empty if there are too many."""
    name = module.lstrip(".")
    level = len(module) - len(name)
    if not level:
        return name
    parts = package.split(".") if package else []
    if level > len(parts):
        return ""
    return ".".join(filter(None, [*parts[: len(parts) - level + 1], name]))
