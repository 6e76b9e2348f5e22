"""Makes objects that only this user can open, and tells those from another user's."""

from __future__ import annotations

import _winapi
import ctypes
import functools
import sys
from ctypes import byref, c_ulong, c_void_p

assert sys.platform == "win32"

from pytest_skim.warm.windows.api import checked

_security = ctypes.WinDLL("advapi32", use_last_error=True)
_QUERY, _USER, _STATISTICS, _INTEGRITY = 8, 1, 10, 25  # of a token
_KERNEL_OBJECT, _OWNER = 6, 1


class _Attributes(ctypes.Structure):
    _fields_ = (("size", c_ulong), ("descriptor", c_void_p), ("is_inherited", ctypes.c_int))


def _text(sid: c_void_p) -> str:
    checked(_security.ConvertSidToStringSidW(sid, byref(text := ctypes.c_wchar_p())))
    return str(text.value)


@functools.cache
def identity() -> tuple[str, str, bytes]:
    """The user, the integrity level, which elevation raises, and the logon, which has its own drives."""
    checked(_security.OpenProcessToken(c_void_p(-1), _QUERY, byref(token := c_void_p())))
    user, level, statistics = answers = [ctypes.create_string_buffer(256) for _ in range(3)]
    for kind, answer in zip((_USER, _INTEGRITY, _STATISTICS), answers, strict=True):
        checked(_security.GetTokenInformation(token, kind, answer, len(answer), byref(c_ulong())))
    _winapi.CloseHandle(token.value or 0)
    return _text(c_void_p.from_buffer(user)), _text(c_void_p.from_buffer(level)), statistics.raw[8:16]


@functools.cache
def _attributes() -> _Attributes:
    user, level, _ = identity()
    rules, descriptor = f"O:{user}D:P(A;;GA;;;{user})S:(ML;;NWNR;;;{level})", c_void_p()
    checked(_security.ConvertStringSecurityDescriptorToSecurityDescriptorW(rules, 1, byref(descriptor), None))
    return _Attributes(ctypes.sizeof(_Attributes), descriptor, False)


def private() -> int:
    """The address of security attributes that admit this user alone, at this integrity level or above."""
    return ctypes.addressof(_attributes())


def require_own(handle: int, name: str) -> None:
    """Anybody can take a name first, but not in another user's name."""
    owner, descriptor = c_void_p(), c_void_p()
    failed = _security.GetSecurityInfo(
        handle, _KERNEL_OBJECT, _OWNER, byref(owner), None, None, None, byref(descriptor)
    )
    if failed or _text(owner) != identity()[0]:
        _winapi.CloseHandle(handle)
        raise PermissionError(f"{name} is not yours")
