"""What a piece of code might do, judged by the words in it. Errs towards "might"."""

from __future__ import annotations

import re

from pytest_skim.scan.skeleton import COMMENT, QUOTED, TRIPLE_QUOTED

# Plain ints: these are combined in the scanner's innermost loops.
WRITES_GLOBALS = 1  # may bind names in its own module that no statement shows
INJECTS = 2  # may bind names in some other module
FINDS_MODULES = 4  # may get hold of a module object by name
EXTENDS = 8  # may add attributes to, or build, a class
MAKES_TESTS = 16  # may produce something that pytest collects under any name
SIDE_EFFECT = 32  # may change the environment, the import system or the working directory
SKIPS = 64  # may skip the module that is being imported
READS_OUTSIDE = 128  # may read files or run programs
SETS_TEST_FLAG = 256  # may set `__test__` on what it is given
INJECTS_VIA_ARGUMENT = 512  # may bind names in the module of a function or class that it is given
EXTENDS_OWNER = 1024  # may give a descriptor that adds to the class that it is put in

_ASSIGNED = r"\s*[+|]?=(?!=)"
_NOT_JUST_READ = r"(?![\"']|\.(?:get|copy|keys|items|values)\(|\[.__\w+__.\])"
_HANDS_ON_OR_WRITES = re.compile(
    rf"\]{_ASSIGNED}|\|=|\.(?:update|setdefault|__setitem__)\(|\b(?:setattr|exec)\("
    r"|(?:\breturn |\w\()[^\n]*(?:f_globals|f_locals|__globals__)"
)
_PATTERNS: list[tuple[int, tuple[str, ...], str]] = [
    (WRITES_GLOBALS, ("globals", "exec"), r"(?<![.\w])(?:globals|exec)\b"),
    (WRITES_GLOBALS, ("global ",), r"(?m)^\s*global "),
    (INJECTS, ("f_globals", "f_locals"), r"f_(?:globals|locals)" + _NOT_JUST_READ),
    (INJECTS_VIA_ARGUMENT, ("__globals__",), r"__globals__" + _NOT_JUST_READ),
    (FINDS_MODULES, ("modules[", "modules.get", "getmodule", "import_module", "__import__"),
     r"\bmodules\s*(?:\[|\.get\()(?![\"'])|\b(?:getmodule|import_module|__import__)\b"),
    (EXTENDS, ("setattr", "__dict__", "vars(", "new_class", "type(", "__bases__", "class "),
     r"\bsetattr\b|__setattr__\(|__dict__|\bvars\(|\bnew_class\b|(?<!\w)type\([^()]*(?:\([^()]*\)[^()]*)*,"
     r"|__bases__" + _ASSIGNED + r"|\n\s+class "),
    (MAKES_TESTS | SETS_TEST_FLAG, ("__test__",), r"__test__(?!(?:\s*=|[\"'],)\s*False\b)"),
    (SIDE_EFFECT, ("environ",),
     r"\benvironb?(?:\[[^\n]*\]" + _ASSIGNED + "|" + r"\s*\|="
     r"|\.(?:setdefault|update|pop|clear|__setitem__)\b)|\bdel\s[\w.]*environ"
     r"|(?:dict|setitem|=)\s*\(?[\w.]*environ\s*[,\n]"),
    (SIDE_EFFECT, ("sys.path", "meta_path", "path.insert", "path.append"),
     r"\bsys\.(?:meta_)?path(?:\.(?:insert|append|extend|remove|pop)\b|(?:\[[^\n]*\])?" + _ASSIGNED + ")"
     r"|(?<![.\w])path\.(?:insert|append)\([^\n]*(?:__file__|dir|root|ROOT|DIR)"),
    (SIDE_EFFECT, ("sys.modules",),
     r"\bsys\.modules(?:\[[^\n]*\]" + _ASSIGNED + r"|\.(?:setdefault|update)\b)"),
    (SIDE_EFFECT, ("putenv", "setenv", "chdir", "dotenv", "addsitedir", "register_assert_rewrite"),
     r"\b(?:putenv|(?:un)?setenv|chdir|load_dotenv|addsitedir|register_assert_rewrite)\("),
    (EXTENDS_OWNER, ("__set_name__",), r"def __set_name__\((?s:.*?)(?:setattr\(|\.test\w* =)"),
    (SKIPS, ("importorskip", "allow_module_level", "SkipTest"), r"importorskip|allow_module_level|SkipTest"),
    (READS_OUTSIDE, ("",),
     r"\b(?:open|read_text|read_bytes|r?glob|iterdir|listdir|scandir|walk|exists|is_?file|is_?dir"
     r"|subprocess|popen|system|socket|connect|load_dotenv)\b[.(]"),
]  # fmt: skip
_PROSE = re.compile(rf"(?:{TRIPLE_QUOTED}|{COMMENT})|({QUOTED})", re.DOTALL)
_STRING = re.compile(QUOTED, re.DOTALL)
_NAME = re.compile(r"(?<![\w.])(@?[^\W\d][\w.]*+\(?)")


def without_prose(code: str) -> str:
    """The code less its comments and triple-quoted strings."""
    return "".join(piece for piece in _PROSE.split(code) if piece)


def traits_of(code: str, wanted: int = ~READS_OUTSIDE) -> int:
    """Pass code through `without_prose` first, or docstrings count too."""
    found = 0
    for trait, hints, pattern in _PATTERNS:
        if trait & wanted & ~found and any(hint in code for hint in hints) and re.search(pattern, code):
            found |= trait
    if found & FINDS_MODULES and re.search(r"setattr\(|__dict__|vars\(", code):
        found |= INJECTS_VIA_ARGUMENT
        found |= INJECTS if re.search(r"_getframe|currentframe|stack\(|f_back", code) else 0
    if found & (INJECTS | INJECTS_VIA_ARGUMENT) and not _HANDS_ON_OR_WRITES.search(code):
        found &= ~(INJECTS | INJECTS_VIA_ARGUMENT)
    return found


def attribute_stores(code: str) -> list[str]:
    return re.findall(r"\.(?<!self\.)(\w+)\s*=(?!=)", code)


def names_in(code: str) -> dict[str, bool]:
    """Each dotted name in prose-free code, and whether it is called there."""
    names: dict[str, bool] = {}
    for token in set(_NAME.findall(_STRING.sub("", code))):
        name = token.strip("@(.")
        names[name] = names.get(name, False) or token[0] == "@" or token[-1] == "("
    return names
