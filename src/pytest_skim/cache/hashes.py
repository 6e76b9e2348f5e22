"""Content hashes."""

from __future__ import annotations

import hashlib


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest_text(*parts: object) -> str:
    return digest("\0".join(map(str, parts)).encode("utf-8", "backslashreplace"))
