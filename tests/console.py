"""Runs Python in this process's Windows console, types at its prompts, and prints what the screen shows.

The first argument is JSON: the width, and pairs of a prompt and the keys, or null for Ctrl-C.
"""

import ctypes
import json
import msvcrt
import os
import signal
import struct
import subprocess
import sys

from warming import until

LINES = 200
kernel = ctypes.windll.kernel32
width, steps = json.loads(sys.argv[1])
keys, screen = os.open("CONIN$", os.O_RDWR), os.open("CONOUT$", os.O_RDWR)
handle, count = msvcrt.get_osfhandle(screen), ctypes.byref(ctypes.c_ulong())
kernel.SetConsoleWindowInfo(handle, True, struct.pack("4h", 0, 0, 0, 0))
kernel.SetConsoleScreenBufferSize(handle, LINES << 16 | width)
kernel.SetConsoleWindowInfo(handle, True, struct.pack("4h", 0, 0, width - 1, 24))


def text():
    cells = ctypes.create_unicode_buffer(width * LINES)
    kernel.ReadConsoleOutputCharacterW(handle, cells, len(cells), 0, count)
    return "\n".join(cells[start : start + width].rstrip() for start in range(0, len(cells), width))


def colours():
    cells = (ctypes.c_ushort * (width * LINES))()
    kernel.ReadConsoleOutputAttribute(handle, cells, len(cells), 0, count)
    return sorted(set(cells))


kernel.SetConsoleCtrlHandler(None, False)
signal.signal(signal.SIGINT, signal.SIG_IGN)
with subprocess.Popen([sys.executable, *sys.argv[2:]], stdin=keys, stdout=screen, stderr=screen) as run:
    try:
        for prompt, typed in steps:
            until(lambda: prompt in text(), 30)  # noqa: B023
            if typed is None:
                kernel.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
            for key in typed or "":
                record = struct.pack("HxxiHHHHI", 1, True, 1, 13 if key == "\r" else 0, 0, ord(key), 0)
                kernel.WriteConsoleInputW(msvcrt.get_osfhandle(keys), record, 1, count)
        run.wait(30)
    finally:
        run.kill()
        print(text().strip(), file=sys.stderr)
print(json.dumps([run.returncode, text(), colours()]))
