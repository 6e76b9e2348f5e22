"""The script that stands in for `python -m pytest`: launch.py TRACE_FILE PATH_ENTRY [PYTEST ARGS]."""

import os
import sys
import time


def main() -> None:
    started = time.perf_counter()
    already_loaded = set(sys.modules)
    trace_file, path_entry = sys.argv[1:3]
    del sys.argv[1:3]

    # This interpreter need not have skim installed.
    sys.path.insert(0, os.path.abspath(os.path.join(__file__, *[os.pardir] * 4)))
    from pytest_skim.profile.probe.run import Probe

    del sys.path[0]
    # The probe lives on through its references, and the project pays for its own imports.
    for name in set(sys.modules) - already_loaded:
        module = sys.modules.pop(name)
        if name.startswith("pytest_skim."):
            # Under --skim, the recorder passes over frames with no file. It would otherwise take
            # what the project does through the probe's stand-ins for skim's own doing, and ignore it.
            del module.__file__
    if path_entry:
        sys.path.insert(0, path_entry)
    Probe(started).run_pytest(trace_file)


if __name__ == "__main__":
    # CPython maps and unmaps a block of its frame stack whenever a call crosses a block's end, and the
    # probe's frames can move that end into a hot loop. One large frame gets a block with room for all.
    main.__code__ = main.__code__.replace(co_stacksize=2**16)
    main()
