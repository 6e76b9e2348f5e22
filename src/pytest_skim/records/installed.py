"""The installed distributions, identified by what their RECORD says they contain, or by conda's build."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping

from pytest_skim.cache.files import MISSING, FileHashes
from pytest_skim.cache.hashes import digest, digest_text
from pytest_skim.cache.source import read_whole

# These lines differ between two installations of one wheel.
_INCIDENTAL = re.compile(rb"\.\./|.*\.pyc,|[^/]*\.dist-info/(?!entry_points\.txt|METADATA)")
# The C library reads these, where no tap can see it.
_READ_BY_LIBC = ("TZ", "LC_ALL", "LC_CTYPE", "LC_COLLATE")


def interpreter_identity(environment: Mapping[str, str]) -> str:
    return digest_text(
        sys.version,
        sys.platform,
        os.uname().machine if hasattr(os, "uname") else sys.maxsize,
        sys.flags.optimize,
        sys.warnoptions,
        [environment.get(name) for name in _READ_BY_LIBC],
    )


class Installed:
    """A distribution installed from a local path owns nothing here: its files are project code."""

    def __init__(self, hashes: FileHashes) -> None:
        self._records: dict[str, dict[str, list[str]]] = {}  # site folder -> first path part -> RECORDs
        self._local: set[tuple[str, str]] = set()  # site folders and first path parts
        self._listed: dict[str, set[str]] = {}
        self.records: list[str] = []  # the files that the identity comes from
        self.identities: dict[str, str] = {}  # by a distribution's name
        self.versions: dict[str, str] = {}
        for folder in dict.fromkeys(os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)):
            try:
                names = os.listdir(folder)
            except (OSError, ValueError):
                continue
            for name in names:
                if name.endswith((".dist-info", ".egg-info")) and (
                    identity := self._add(folder, name, hashes)
                ):
                    self.identities.setdefault(name.partition("-")[0], identity)
                    self.versions.setdefault(name.partition("-")[0], name.partition("-")[2])
            if folder.endswith("site-packages"):
                self._add_condas(folder, hashes)
        self._sites = sorted((os.path.join(folder, "") for folder in self._records), key=len, reverse=True)
        self.identity = digest_text(*sorted(self.identities.items()))

    def _add(self, site: str, name: str, hashes: FileHashes) -> str:
        record = os.path.join(site, name, "RECORD")
        identity, *first_parts = hashes.derived(record, _record_summary).split("/")
        self.records.append(record)
        if identity in (MISSING, ""):
            self._local.update((site, part) for part in first_parts)
            self.records.append(os.path.join(site, name, "entry_points.txt"))
            entry_points = hashes.content(self.records[-1])
            is_in_site_folder = identity == "" or site.endswith("-packages")
            # Without the version, which is often stamped anew for every commit.
            return f"{re.split(r'[-.]', name)[0]} {entry_points}" if is_in_site_folder else ""
        for part in first_parts:
            self._records.setdefault(site, {}).setdefault(part, []).append(record)
        return identity

    def _add_condas(self, site: str, hashes: FileHashes) -> None:
        """Many of conda's packages have no RECORD. Its own list stands for one."""
        lib = os.path.dirname(site) if os.name == "nt" else os.path.dirname(os.path.dirname(site))
        folder = os.path.join(os.path.dirname(lib), "conda-meta")
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if name.endswith(".json"):
                self.records.append(record := os.path.join(folder, name))
                self.identities[f"{name.rsplit('-', 2)[0]} of conda"] = name  # with its version and build
                for part in hashes.derived(record, _conda_summary).split("/")[1:]:
                    if (site, part) not in self._local:  # pip has replaced it, and conda was not told
                        self._records.setdefault(site, {}).setdefault(part, []).append(record)

    def is_under_site(self, path: str) -> bool:
        return path.startswith(tuple(self._sites))

    def top_level(self, path: str) -> str | None:
        """The importable name under which a distribution installed this path, if one did."""
        for site in self._sites:
            if path.startswith(site):
                part = path[len(site) :].partition(os.sep)[0]
                return part.partition(".")[0] if part in self._records[site[:-1]] else None
        return None

    def lists(self, path: str) -> bool:
        """Whether a RECORD names this very file, and not merely its package."""
        site = next(site for site in self._sites if path.startswith(site))
        relative = path[len(site) :].replace(os.sep, "/")
        for record in self._records[site[:-1]].get(relative.partition("/")[0], ()):
            if record not in self._listed:
                is_condas = record.endswith(".json")
                self._listed[record] = (
                    _conda_files(record) if is_condas else set(map(_file_of, _lines(record)))
                )
            if relative in self._listed[record]:
                return True
        return False


def _lines(record: str) -> list[bytes]:
    with open(record, "rb") as file:
        return [line for line in file.read().splitlines() if line and not _INCIDENTAL.match(line)]


def _file_of(line: bytes) -> str:
    return os.fsdecode(line.rsplit(b",", 2)[0].strip(b'"'))


def _record_summary(record: str) -> str:
    """Its identity and the first parts of its paths, joined by "/". A local install has no identity."""
    lines = sorted(_lines(record))
    first_parts = {_file_of(line).partition("/")[0] for line in lines}
    return "/".join(
        ["" if _is_local(os.path.dirname(record)) else digest(b"\n".join(lines)), *sorted(first_parts)]
    )


def _is_local(folder: str) -> bool:
    """conda's packages name the folder in which they were built."""
    try:
        with open(os.path.join(folder, "direct_url.json"), "rb") as file:
            if not json.load(file)["url"].startswith("file:"):
                return False
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False
    return (read_whole(os.path.join(folder, "INSTALLER")) or b"").strip() != b"conda"


def _conda_files(record: str) -> set[str]:
    """Those in site-packages, by their paths from there."""
    try:
        paths = json.loads(read_whole(record) or b"")["files"]
        return {path.replace("\\", "/").partition("site-packages/")[2] for path in paths} - {""}
    except (ValueError, KeyError, TypeError, AttributeError):
        return set()


def _conda_summary(record: str) -> str:
    return "/".join(
        ["", *sorted({path.partition("/")[0] for path in _conda_files(record)} - {"__pycache__"})]
    )
