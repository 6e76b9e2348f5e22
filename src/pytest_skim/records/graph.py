"""What depends on what, as seen in this run."""

from __future__ import annotations

from collections.abc import Container


class Node:
    """A project file, a library, or a phase of the run."""

    __slots__ = (
        "edges",
        "effect",
        "imports",
        "inputs",
        "lists_environment",
        "path",
        "reads_docstrings",
        "taint",
    )

    def __init__(self, path: str = "") -> None:
        self.path = path
        self.inputs: dict[str, str] = {}
        self.edges: set[Node] = set()
        self.imports: set[str] = set()  # module names that it was seen to ask for
        self.taint = ""  # something that it depends on and that cannot be checked again
        self.effect = ""  # why other files need it to be imported
        self.lists_environment = False
        self.reads_docstrings = False

    def as_root(self, left_out: Container[str], is_sealed: bool) -> Node:
        """Without the inputs that name the file itself, files with like imports share a root."""
        root = Node()
        root.inputs = {key: value for key, value in self.inputs.items() if key not in left_out}
        root.edges = self.edges - {self}
        root.reads_docstrings = self.reads_docstrings
        root.taint = "" if is_sealed else self.taint
        return root


class Graph:
    def __init__(self) -> None:
        self.startup = Node()  # everything outside the collection of any one file or folder
        self.shared = Node()  # what libraries asked for on their own account
        self.walk = Node()  # what listing the folders took, and collecting other files than modules
        self.attempted: set[str] = set()
        self.written: dict[str, Node] = {}  # portable paths and "$VARIABLES", with their last writer
        self.files: dict[str, Node] = {}
        self.libraries: dict[str, Node] = {}

    def file(self, path: str) -> Node:
        if path not in self.files:
            self.files[path] = Node(path)
        return self.files[path]

    def step_of_walk(self) -> Node:
        step = Node()
        self.walk.edges.add(step)
        return step

    def library(self, name: str) -> Node:
        if name not in self.libraries:
            self.libraries[name] = Node()
        return self.libraries[name]
