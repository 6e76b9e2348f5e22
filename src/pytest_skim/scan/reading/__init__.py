"""Works out what a module's names would hold after an import, without running it.

Syntax trees are evaluated over plain values and stand-ins. Whatever depends on code that cannot be
followed becomes `Unknown`, with the reason. The only real calls are those that `natives.py` allows.
"""
