"""Import only the test files that a pytest run needs. PYTEST_DONT_REWRITE

The public surface is the pytest options and the `skim` command. Every module here is private.
"""

import os

__version__ = "0.1.0"

# What follows is shared by paths that cannot afford to load one more module.
JOB_VARIABLE = "SKIM_LIST_JOB"  # set for the pytest that `skim list` starts
SAVED_VARIABLE = "SKIM_SAVED"  # a JSON file with the paths that `skim watch` has seen change


def split_at_dashes(words: list[str]) -> tuple[list[str], list[str]]:
    """The words before the first `--`, and the rest, which starts with it."""
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end:]


def pyproject_of(rootpath: object, inipath: object) -> str:
    """The file in which `[tool.skim]` counts, whether it exists or not."""
    is_pytests = os.path.basename(str(inipath)) == "pyproject.toml"
    return str(inipath) if is_pytests else os.path.join(str(rootpath), "pyproject.toml")


def may_have_tool_table(path: str) -> bool:
    """Spares most runs a TOML parser. A warm process sees this read, and so notices an edit."""
    try:
        with open(path, "rb") as file:
            return b"skim" in file.read().replace(b"-skim", b"")
    except OSError:
        return False
