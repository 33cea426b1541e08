"""Python statements that remember their lines of kernel source, and the namespace that they are run in.

No text of the user's reaches the Python source. Names are numbered, and every constant but an integer is an object.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.hardware.memory import advance
from npurig_emulator.ascendc.place import PLACES, Place
from npurig_emulator.ascendc.translate import runtime


@dataclass(eq=False)
class Statement:
    text: str
    place: Place
    body: list[Statement] = field(default_factory=list)
    """For one that ends in a colon."""


def walk(statements: list[Statement], depth: int = 0) -> Iterator[tuple[Statement, int]]:
    for statement in statements:
        yield statement, depth
        yield from walk(statement.body, depth + 1)


class Namespace:
    """The globals of a program's functions."""

    def __init__(self) -> None:
        self._places: dict[str, list[Place]] = {}
        self._numbers = itertools.count()
        self._names: dict[int, str] = {}
        self.values: dict[str, Any] = {**vars(runtime), PLACES: self._places, "np": np, "advance": advance}
        self.values |= {name: getattr(stack, name) for name in ("Variable", "NULL", "around", "holding", "number_of")}

    def new_name(self, letter: str) -> str:
        return f"{letter}{next(self._numbers)}"

    def constant(self, value: object) -> str:
        if id(value) not in self._names:
            name = self._names[id(value)] = self.new_name("k")
            self.values[name] = value
        return self._names[id(value)]

    def define(self, statements: list[Statement]) -> None:
        lines, file = list(walk(statements)), f"<kernel {self.new_name('')}>"
        self._places[file] = [statement.place for statement, _ in lines]
        source = "\n".join(" " * depth + statement.text for statement, depth in lines)
        exec(compile(source, file, "exec"), self.values)
