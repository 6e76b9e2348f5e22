"""Writes the tests that ran and those that failed. With SURVEY set, also what they ran and opened."""

import json
import os
import sys

_found = {"ran": set(), "failed": set(), "functions": set(), "names": set(), "files": set()}
_root = os.path.join(os.getcwd(), "")


def _profile(frame, event, _):
    if event == "call" and (code := frame.f_code).co_filename.startswith(_root):
        _found["functions"].add(f"{code.co_filename.removeprefix(_root)}::{code.co_qualname}")
        _found["names"].update(code.co_names)


def _audit(event, arguments):
    if event == "open" and str(arguments[0]).startswith(_root):
        _found["files"].add(str(arguments[0]).removeprefix(_root))


def pytest_collection_finish():
    if "SURVEY" in os.environ:
        sys.addaudithook(_audit)
        sys.setprofile(_profile)


def pytest_runtest_logreport(report):
    _found["ran"].add(report.nodeid)
    _found["failed"].update([report.nodeid] if report.failed else [])


def pytest_sessionfinish():
    sys.setprofile(None)
    with open(os.environ["SKIM_OUTCOMES"], "w") as file:
        json.dump({name: sorted(values) for name, values in _found.items()}, file)
