"""How much memory this process has needed."""

from __future__ import annotations

import sys

if sys.platform == "win32":
    import ctypes

    from pytest_skim.warm.windows.api import kernel

    def peak_megabytes() -> int:
        counters = (ctypes.c_size_t * 10)()  # two DWORDs, and then the peak
        kernel.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return int(counters[8 // ctypes.sizeof(ctypes.c_size_t)]) >> 20

else:
    import resource

    def peak_megabytes() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
