"""Loaded into every measured Python process: notes the size of `sys.modules` at exit."""

import atexit
import os
import sys


def note(path=os.environ.get("SKIM_BENCHMARK_COUNTS", os.devnull)):  # noqa: B008
    with open(path, "a") as file:
        print(len(sys.modules), file=file)


atexit.register(note)
