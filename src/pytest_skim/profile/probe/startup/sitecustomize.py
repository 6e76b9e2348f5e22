"""Starts the probe in a real `python -m pytest`, and leaves no trace of itself: see `measure.py`."""

import os
import sys
import time


def _start() -> None:
    started, here = time.perf_counter(), os.path.dirname(__file__)
    trace_file = os.environ.pop("SKIM_PROBE_TRACE")
    if "SKIM_PROBE_PYTHONPATH" in os.environ:
        os.environ["PYTHONPATH"] = os.environ.pop("SKIM_PROBE_PYTHONPATH")
    else:
        del os.environ["PYTHONPATH"]
    sys.path.remove(here)
    del sys.modules[__name__]
    modules, finders = set(sys.modules), set(sys.path_importer_cache) - {here}

    # This interpreter need not have skim installed.
    sys.path.insert(0, os.path.abspath(os.path.join(here, *[os.pardir] * 4)))
    from pytest_skim.profile.probe.run import Probe

    del sys.path[0]
    # The probe lives on through its references, and the project pays for its own imports.
    for folder in set(sys.path_importer_cache) - finders:
        del sys.path_importer_cache[folder]
    for name in set(sys.modules) - modules:
        module = sys.modules.pop(name)
        if name.startswith("pytest_skim."):
            # Under --skim, the recorder passes over frames with no file. It would otherwise take
            # what the project does through the probe's stand-ins for skim's own doing, and ignore it.
            del module.__file__
    try:
        __import__(__name__)  # the one that this file hides; `site` expects the error if there is none
    finally:
        Probe(started, trace_file).start()


_start()
