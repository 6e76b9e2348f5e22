"""Runs inside the measured pytest process, and writes the trace that `profile/trace.py` reads.

Whatever the probe imported would be missing from the project's account. So it uses only modules
that are built into the interpreter or that pytest has loaded by then, and not even `typing`.
No frame of its own is on the stack while the project's code runs: see `compat/stand_ins.py`.
"""
