"""Runs the readers of source and bytecode over every Python file in some folders. None may raise."""

from __future__ import annotations

import hashlib
import os
import sys
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import suites
from pytest_skim.compat.bytecode import with_nested
from pytest_skim.observe.sites import sites_of, statements_of
from pytest_skim.records.outline import compare
from pytest_skim.scan.extract import extract
from pytest_skim.scan.references import compiled, references_in


def fault_in(path: Path) -> str:
    source = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):
            extract(source).encode()
        code, moved = compiled(source), compiled(source.replace(b"\ndef ", b"\n\ndef ", 1))
        if code and moved:
            compare(code, moved)
            references_in(code, "", {"os.path": 0}, is_test_code=True)
            for inner in with_nested(code):
                sites_of(inner, True, "")
                statements_of(inner)
    except RecursionError:
        pass
    except Exception:
        return f"{path}\n{traceback.format_exc()}"
    return ""


def main() -> int:
    parser = suites.command_line("benchmarks.sweep", __doc__, default=None)
    parser.add_argument(
        "folders",
        nargs="*",
        type=Path,
        help="default: the standard library, and the suites with their environments",
    )
    parser.add_argument("--jobs", type=int, help="default: one for each core")
    options = parser.parse_args()
    folders = options.folders or [Path(os.__file__).parent, options.home]
    if missing := [folder for folder in folders if not folder.is_dir()]:
        parser.error(f"no such folder: {missing[0]}")
    found = (path for folder in folders for path in folder.rglob("*.py") if path.is_file())
    paths = {hashlib.sha256(path.read_bytes()).digest(): path for path in found}
    with ProcessPoolExecutor(options.jobs) as pool:
        faults = list(filter(None, pool.map(fault_in, paths.values(), chunksize=50)))
    print(*faults, f"{len(faults)} faults in {len(paths):,} distinct files", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
