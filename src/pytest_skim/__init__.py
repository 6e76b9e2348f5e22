"""Import only the test files that a pytest run needs. PYTEST_DONT_REWRITE

The public surface is the pytest options and the `skim` command. Every module here is private.
"""

__version__ = "0.1.0"

# What follows is shared by paths that cannot afford to load one more module.
JOB_VARIABLE = "SKIM_LIST_JOB"  # set for the pytest that `skim list` starts
SAVED_VARIABLE = "SKIM_SAVED"  # a JSON file with the paths that `skim watch` has seen change


def split_at_dashes(words: list[str]) -> tuple[list[str], list[str]]:
    """The words before the first `--`, and the rest, which starts with it."""
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end:]
