"""Scopes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pytest_skim.scan.reading import natives
from pytest_skim.scan.reading.values import UNBOUND, Unknown

if TYPE_CHECKING:
    from pytest_skim.scan.reading.machine import Machine
    from pytest_skim.scan.reading.modules import Module


class Frame:
    def __init__(
        self, machine: Machine, module: Module, names: dict[str, Any], outer: Frame | None = None
    ) -> None:
        self.machine = machine
        self.module = module
        self.names = names
        self.outer = outer
        self.closure = self  # what a function that is defined here sees
        self.is_call = False
        self.returns: list[Any] = []
        self.shared: set[str] = set()  # declared global or nonlocal

    def child(self, names: dict[str, Any]) -> Frame:
        frame = Frame(self.machine, self.module, names, self)
        frame.is_call = self.is_call
        return frame

    def snapshot(self) -> Frame:
        frame = Frame(self.machine, self.module, dict(self.names), self.outer)
        frame.closure = self.closure
        return frame

    def lookup(self, name: str) -> Any:
        frame: Frame | None = self
        while frame is not None:
            if name in frame.names:
                return self.machine.force(frame.names[name])
            frame = frame.outer
        value = natives.builtin(name)
        return Unknown(f"the source does not show {name}") if value is UNBOUND else value

    def bind(self, name: str, value: Any) -> None:
        if name in self.shared:
            frame = self.outer
            while frame is not None and frame.outer is not None and name not in frame.names:
                frame = frame.outer
            (frame or self).names[name] = Unknown(f"a function assigns {name}")
        elif self.outer is None:
            self.names[name] = self.module.as_global(name, value)
        else:
            self.names[name] = value if self.is_call else self.module.as_shared(name, value)
