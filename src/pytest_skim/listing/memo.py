"""The last answers, each good while `stat` gives the same for every path that it rests on.

Importing `re`, `typing` and `json` takes longer than this whole check, so it uses none of them.
"""

from __future__ import annotations

import marshal
import os
import sys
import zlib

from pytest_skim import __version__

# Commands that are always allowed to run again. The memo's own word is not enough.
REPEATABLE = (
    ("locale", "-a"),
    ("lscpu", "--parse=core"),
    ("nproc",),
    ("uname", "-p"),
    ("/sbin/ldconfig", "-p"),
)
# A shell changes these from one command to the next.
RESTLESS_VARIABLES = ("_", "OLDPWD", "SHLVL")
_SLOTS = 8


def _digest(data: bytes) -> bytes:
    try:
        from _blake2 import blake2b  # hashlib would load OpenSSL
    except ImportError:
        from hashlib import blake2b
    return blake2b(data, digest_size=16).digest()


def _file_in(cache: str, words: list[str]) -> str:
    return os.path.join(cache, f"answer-{zlib.crc32(ascii([os.getcwd(), words]).encode()) % _SLOTS}")


def _question(words: list[str]) -> bytes:
    environment = sorted(pair for pair in os.environ.items() if pair[0] not in RESTLESS_VARIABLES)
    start = __version__, sys.version, sys.executable, sys.path, sys.flags.optimize, sys.warnoptions
    return _digest(ascii([words, os.getcwd(), start, environment]).encode())


def stamp(path: str) -> tuple[int, ...]:
    """Its times come first."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def output_of(argv: tuple[str, ...]) -> bytes:
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        try:
            streams = [(os.POSIX_SPAWN_DUP2, writing, stream) for stream in (1, 2)]
            process = os.posix_spawnp(argv[0], argv, os.environ, file_actions=streams)
        except OSError:
            return b""
        finally:
            os.close(writing)
        return _digest(pipe.read() + b"%d" % os.waitpid(process, 0)[1])


def _caches() -> list[str]:
    if chosen := os.environ.get("SKIM_CACHE_DIR"):
        return [os.path.expanduser(chosen)]
    folders = [os.getcwd()]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return [os.path.join(folder, ".pytest_cache", "d", "skim") for folder in folders]


def can_find(cache: str) -> bool:
    return cache in map(os.path.abspath, _caches())


def read(words: list[str]) -> tuple[bytes, int] | None:
    """The output and the exit code, if nothing has changed."""
    for cache in _caches():
        try:
            with open(_file_in(cache, words), "rb") as file:
                checksum, content = file.read(4), file.read()
        except OSError:
            continue
        if checksum == zlib.crc32(content).to_bytes(4) and content.startswith(question := _question(words)):
            paths, stamps, commands, exit_code, size, output = marshal.loads(content[len(question) :])
            if [stamp(path) for path in paths] == stamps and all(
                argv in REPEATABLE and output_of(argv) == said for argv, said in commands
            ):
                return zlib.decompress(output, bufsize=size + 1), exit_code
    return None


def write(
    cache: str,
    words: list[str],
    stamps: dict[str, tuple[int, ...]],
    commands: list[tuple[tuple[str, ...], bytes]],
    answer: tuple[bytes, int],
) -> None:
    output, exit_code = answer
    fields = [*stamps], [*stamps.values()], commands, exit_code, len(output), zlib.compress(output, 1)
    content = _question(words) + marshal.dumps(fields)
    path = _file_in(cache, words)
    draft = f"{path}.{os.getpid()}"
    try:
        with open(draft, "wb") as file:
            file.write(zlib.crc32(content).to_bytes(4) + content)
        os.replace(draft, path)
    except OSError:
        if os.path.exists(draft):
            os.unlink(draft)
