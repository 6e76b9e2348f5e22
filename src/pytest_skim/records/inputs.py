"""The things outside a file that its collection can depend on, and their present values."""

from __future__ import annotations

import fnmatch
import functools
import itertools
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

from pytest_skim.cache.files import MISSING, FileHashes
from pytest_skim.cache.hashes import digest, digest_text
from pytest_skim.cache.source import read_whole
from pytest_skim.records.commands import Commands
from pytest_skim.records.locate import MODULE_SUFFIXES, Location, Locator
from pytest_skim.records.places import Places

# An input is "kind:name". Paths in names are portable.
MODULE = "module:"  # a loaded project module's file
ENTRY = "entry:"  # what a package's folder holds under a module's name
TOP = "top:"  # where a top-level name is imported from
FILE = "file:"
PROBE = "probe:"  # whether a path is a file, a program, a folder or absent, and where it links to
LISTING = "listing:"
LONG_LISTING = "long listing:"  # with sizes and modes
TIMES = "times:"  # when a file, or each entry of a folder, was last changed
SOURCES = "sources:"  # a folder's entries that an import or pytest's stock walk can come upon
GLOB = "glob:"
CONFIGURATION = "configuration:"  # the files that pytest looks for in a folder and above it
VARIABLE = "variable:"
ENVIRONMENT = "environment:"  # all variables
COMMAND = "command:"
OPTION = "option:"  # a selecting or reporting option that project code looked at
WORKING_FOLDER = "cwd:"
MADE = "made:"  # a file or folder that an import has made, and that tests may count on
MACHINE = "machine:"  # what a function such as `os.getuid` gives
SYSTEM_FILE = "system file:"  # under /proc or /sys, where `stat` does not show a change
ROOT = "root:"  # the checkout's own path

# Each completes "the file ...".
_DESCRIPTIONS = {
    MODULE: "uses {}, which changed",
    ENTRY: "looks for the module {}, which appeared or went",
    TOP: "imports {}, which leads elsewhere now",
    FILE: "reads {}, which changed",
    SYSTEM_FILE: "reads {}, which changed",
    PROBE: "looks for {}, which appeared, went or is something else now",
    LISTING: "lists the folder {}, which has other entries",
    LONG_LISTING: "lists the folder {}, which changed",
    TIMES: "looks at the age of {}, which changed",
    SOURCES: "lists the folder {}, which has other entries",
    GLOB: "looks for {}, which matches other paths",
    CONFIGURATION: "uses the configuration of {}, which changed",
    VARIABLE: "reads the environment variable {}, which changed",
    ENVIRONMENT: "reads the whole environment, which changed",
    COMMAND: "runs {}, whose output changed",
    OPTION: "reads the option {}, which changed",
    MADE: "makes {}, which is gone",
    MACHINE: "calls {}, which gives something else now",
    WORKING_FOLDER: "uses the working folder, which is another now",
    ROOT: "has the checkout's path in its ids, which is another now",
}
# They are called again to compare, with these arguments.
MACHINE_FUNCTIONS: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(
        ["os.getuid", "os.geteuid", "os.getgid", "os.getegid", "os.getgroups", "os.getlogin"], ()
    ),
    **dict.fromkeys(["os.cpu_count", "os.uname", "platform.node", "platform.release", "platform.uname"], ()),
    "socket.gethostname": (),
    "os.sched_getaffinity": (0,),
    "datetime.date.today": (),
}
CONFIG_FILES = (
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)
_LANDMARKS = ("setup.py", "conftest.py", "__init__.py")
TOOL_FOLDERS = frozenset({"__pycache__", ".pytest_cache", ".hypothesis", ".mypy_cache", ".ruff_cache"})
_NEVER_INPUTS = ("PYTEST_XDIST_*", "PYTEST_CURRENT_TEST", "PYTEST_VERSION", "SKIM_*", "COV_CORE_*")
# They describe the shell, the terminal or the CI job. No inputs where a library reads them as it loads.
INCIDENTAL_VARIABLE = re.compile(
    r"_|(?:OLD)?PWD|SHLVL|PATH|HOME|USER|LOGNAME|HOSTNAME|TE?MP(?:DIR)?|COLUMNS|LINES|PS1|VIRTUAL_ENV\w*"
    r"|\w*TERM\w*|\w*COLORS?|PYTEST_ADDOPTS|PYTHON(?:PATH|DONTWRITEBYTECODE|UNBUFFERED)"
    r"|(?:SSH|TMUX|XDG|DBUS|VSCODE|UV|GITHUB|RUNNER|ACTIONS|CI|GITLAB|CIRCLE|BUILDKITE|BUILD|JENKINS|JOB"
    r"|TRAVIS|AGENT|SYSTEM|TEAMCITY|BITBUCKET|CODEBUILD)_\w+|TMUX|INVOCATION_ID|JOURNAL_STREAM"
)


_stat, _scandir = os.stat, os.scandir  # an import that is being observed may have patched them


def describe(key: str) -> str:
    kind, colon, name = key.partition(":")
    return _DESCRIPTIONS[kind + colon].format(
        " ".join(json.loads(name)[1:]) if kind + colon == COMMAND else name
    )


def spelling(flag: str, words: Sequence[str]) -> list[tuple[str, str]]:
    """How the command line gives a flag such as "-k". A bare "-" stands for every word."""
    return [pair for pair in itertools.pairwise([*words, ""]) if flag == "-" or pair[0].startswith(flag)]


def configuration_paths(folder: str) -> Iterator[tuple[int, str]]:
    """What pytest looks for in a folder and above it, each with its distance."""
    for distance in itertools.count():
        yield from ((distance, os.path.join(folder, name)) for name in (*CONFIG_FILES, *_LANDMARKS))
        folder, last = os.path.split(folder)
        if not last:
            return


def is_source(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    if (
        name.endswith(MODULE_SUFFIXES)
        or name == "pyvenv.cfg"
        or (name.startswith("test") and name.endswith(".txt"))
    ):
        return True
    return not name.startswith(".") and name != "__pycache__" and entry.is_dir()


class Inputs:
    """Values are digests, taken once in a run: the first look is the one that counts."""

    def __init__(
        self,
        places: Places,
        hashes: FileHashes,
        locator: Locator,
        commands: Commands,
        environment: Mapping[str, str],
        ignored: Sequence[str],
        option: Callable[[str], object],
    ) -> None:
        self.places = places
        self.commands = commands
        self._hashes = hashes
        self.locator = locator
        self._environment = environment
        self._ignored = re.compile("|".join(map(fnmatch.translate, (*_NEVER_INPUTS, *ignored))))
        self._values: dict[str, str] = {}
        self._tops: dict[str, tuple[str, object, str]] = {}  # of loaded modules
        self._described: dict[Location, str] = {}
        started_in = places.portable(os.getcwd())
        self._readers: dict[str, Callable[[str], str]] = {
            MODULE: lambda name: hashes.content(places.local(name)),
            SYSTEM_FILE: lambda name: digest(read_whole(name) or b""),
            MACHINE: _asked,
            MADE: lambda name: MISSING if kind_of(places.local(name)) == MISSING else "",
            ENTRY: self._entry,
            FILE: lambda name: hashes.content(places.local(name)),
            PROBE: lambda name: kind_of(places.local(name)) + self._link_target(name),
            LISTING: lambda name: _listing(places.local(name)),
            LONG_LISTING: lambda name: _listing(places.local(name), _size_and_kind),
            TIMES: lambda name: _times(local := places.local(name)) + _listing(local, _times),
            SOURCES: lambda name: _listing(places.local(name), counts=is_source),
            GLOB: self._matches,
            CONFIGURATION: self._configuration,
            VARIABLE: lambda name: digest_text(name, environment[name]) if name in environment else MISSING,
            ENVIRONMENT: self._whole_environment,
            COMMAND: commands.output,
            OPTION: lambda name: digest_text(repr(option(name))),
            WORKING_FOLDER: lambda _: started_in,
            ROOT: lambda _: digest_text(places.root),
        }

    def forget(self) -> None:
        self._values.clear()
        self._tops.clear()

    def is_ignored(self, name: str) -> bool:
        """`name` is a variable's name, a portable path or a program."""
        return self._ignored.match(name) is not None

    def value(self, key: str) -> str:
        if (known := self._values.get(key)) is not None:
            return known
        if (top := self._tops.get(key)) and sys.modules.get(top[0]) is top[1]:
            return top[2]
        kind, colon, name = key.partition(":")
        if kind + colon == TOP:  # it changes as sys.path grows
            return self._top(name)
        known = self._values[key] = self._readers[kind + colon](name)
        return known

    def entry_key(self, folder: str, module: str) -> str:
        return ENTRY + self.places.portable(os.path.abspath(os.path.join(folder, module)))

    def _matches(self, pattern: str) -> str:
        import glob

        return digest_text(*sorted(glob.iglob(pattern, root_dir=self.places.root, recursive=True)))

    def _configuration(self, name: str) -> str:
        found: list[object] = []
        for distance, path in configuration_paths(self.places.local(name)):
            if os.path.isfile(path):
                file = os.path.basename(path)
                found += distance, file, file in _LANDMARKS or self._hashes.content(path)
        return digest_text(*found)

    def _link_target(self, name: str) -> str:
        try:
            return " -> " + self.places.portable(os.readlink(self.places.local(name)))
        except (OSError, ValueError):
            return ""

    def _entry(self, name: str) -> str:
        folder, _, module = self.places.local(name).rpartition(os.sep)
        found = self.locator.search(module, [folder])
        return MISSING if found is None else found.file[len(folder) + 1 :].replace(os.sep, "/")

    def _top(self, name: str) -> str:
        if (found := self.locator.top(name)) is None:
            return MISSING
        is_settled = found.file or name in sys.builtin_module_names  # a namespace can grow
        if is_settled and (module := sys.modules.get(name)) is not None:
            self._tops[TOP + name] = name, module, self.described(found)
        return self.described(found)

    def described(self, found: Location) -> str:
        """The value of a top-level name that leads here."""
        if found not in self._described:
            paths = [found.file] if found.file else found.folders
            own = [self.places.owner(path)[1] for path in paths if self.places.is_project(path)]
            self._described[found] = " ".join(sorted({self.places.portable(path) for path in own}))
        return self._described[found]

    def steady_environment(self) -> str:
        """A digest of all variables but those that describe the shell or the CI job."""
        names = (name for name in self._environment if not INCIDENTAL_VARIABLE.fullmatch(name))
        return digest_text(*sorted((n, self._environment[n]) for n in names if not self.is_ignored(n)))

    def _whole_environment(self, _: str) -> str:
        return digest_text(
            *sorted(pair for pair in self._environment.items() if not self.is_ignored(pair[0]))
        )


def _asked(function: str) -> str:
    module, *names = function.split(".")
    try:
        arguments = MACHINE_FUNCTIONS[function]
        return digest_text(functools.reduce(getattr, names, __import__(module))(*arguments))  # type: ignore[operator]
    except (OSError, KeyError, AttributeError):
        return MISSING


def kind_of(path: str) -> str:
    try:
        mode = _stat(path).st_mode
    except (OSError, ValueError):
        return MISSING
    return "folder" if stat.S_ISDIR(mode) else "program" if mode & stat.S_IXUSR else "file"


def _size_and_kind(entry: os.DirEntry[str]) -> str:
    return f"/{entry.stat().st_size if entry.is_file() else ''} {kind_of(entry.path)}"


def _times(path: str | os.PathLike[str]) -> str:
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return MISSING
    return f" {status.st_mtime_ns} {status.st_ctime_ns}"


def _listing(
    path: str,
    detail: Callable[[os.DirEntry[str]], str] = lambda e: "/" * e.is_dir(),
    counts: Callable[[os.DirEntry[str]], bool] = lambda e: e.name not in TOOL_FOLDERS,
) -> str:
    try:
        with _scandir(path) as entries:
            return digest_text(*sorted(e.name + detail(e) for e in entries if counts(e)))
    except (OSError, ValueError):
        return MISSING
