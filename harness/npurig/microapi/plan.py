"""What lies in the UB, and what each pass over a row computes.

A reduction is complete only when its whole row has been seen, so what uses it goes in a later pass. Each pass computes
again the values that it needs: only the reductions are kept, one element for each row. So a row may outgrow the UB.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from npurig.device.errors import InputError
from npurig.microapi.calls import Node, Reduce
from npurig.microapi.graph import Graph
from npurig.microapi.tensors import Value, Varies, width

REGISTER_BYTES = 256
BLOCK_BYTES = 32
MAX_PASSES = 16


@dataclass(frozen=True)
class Local:
    """A tensor in the UB. Each run along its own last axis starts on a block."""

    name: str
    value: Value
    axes: tuple[int, ...]

    @property
    def width(self) -> int:
        return width(self.value.dtype)


@dataclass(frozen=True)
class Pass:
    """One vector function."""

    name: str
    loads: tuple[Local, ...]
    scalars: tuple[Value, ...]
    nodes: tuple[Node, ...]
    stores: tuple[Local, ...]

    @property
    def reductions(self) -> list[Node]:
        return [node for node in self.nodes if isinstance(node.kind, Reduce)]


class Plan:
    def __init__(self, graph: Graph) -> None:
        self.name, self.rank, self.last = graph.name, graph._rank, graph._rank - 1
        self.scalars = tuple(graph._scalars)
        self._producers = {node.result: node for node in graph._nodes}
        self.nodes = self._needed(graph._outputs, stop=())[0]
        reductions = [node.result for node in self.nodes if isinstance(node.kind, Reduce)]
        described = [*graph._inputs.items(), *((each, self._axes(each)) for each in graph._outputs + reductions)]
        self.locals = [Local(f"local_{index}", *each) for index, each in enumerate(described)]
        self.inputs = self.locals[: len(graph._inputs)]
        self.outputs = self.locals[len(self.inputs) : len(self.inputs) + len(graph._outputs)]
        self.totals = self.locals[len(self.inputs) + len(self.outputs) :]
        self.passes = self._passes()

        # Every value lies in lanes of the widest type, so that one mask serves all calls.
        held = [local.value for local in self.locals] + [node.result for node in self.nodes]
        self.widest = max(held, key=lambda value: width(value.dtype))
        self.lane_bytes = width(self.widest.dtype)
        self.lanes = REGISTER_BYTES // self.lane_bytes
        self.row_alignment = BLOCK_BYTES // min(local.width for local in self.locals)
        # Loads have no mask. Room after each tensor keeps the last load off its neighbour, and inside the UB.
        self.slack = self.lanes if self.rank > 1 or self.lane_bytes == 8 else 0
        self.whole_rows = bool(self.totals) or any(self.last not in local.axes for local in self.outputs)

    def largest_tile(self, ub_bytes: int) -> int:
        elements = ub_bytes // sum(local.width for local in self.locals) - self.slack
        return max(elements // self.lanes * self.lanes, 0)

    def rules(self) -> tuple[str, ...]:
        """For each output, the tightest rule that a card is sure to meet, or `mixed` where errors can grow."""
        rules = []
        for local in self.outputs:
            inexact = [node for node in self._needed([local.value], stop=())[0] if node.kind.is_approximate(node)]
            only_last = all(node.result is local.value for node in inexact)
            rules.append("exact" if not inexact else "ulp:1" if only_last else "mixed")
        return tuple(rules)

    def _axes(self, value: Value) -> tuple[int, ...]:
        return tuple(range(self.last if value._varies == Varies.BY_ROW else self.rank))

    def _needed(self, targets: Iterable[Value], stop: Iterable[Value]) -> tuple[list[Node], set[Value]]:
        """The nodes that compute `targets`, in order, and all the values that they touch."""
        known, seen, waiting = set(stop), set[Value](), list(targets)
        while waiting:
            value = waiting.pop()
            if value not in seen and value not in known and value in self._producers:
                waiting += [each for each in self._producers[value].operands if isinstance(each, Value)]
            seen.add(value)
        computed = (seen - known) & self._producers.keys()
        return sorted((self._producers[value] for value in computed), key=lambda node: node.result.id), seen

    def _passes(self) -> list[Pass]:
        ready: dict[object, int] = {}  # the first pass that can use a value
        for node in self.nodes:
            ready[node.result] = max(ready.get(each, 0) for each in node.operands) + isinstance(node.kind, Reduce)
        count = max(ready.values(), default=0) + 1
        if count > MAX_PASSES:
            raise InputError(f"'{self.name}' chains {count - 1} reductions, and the limit is {MAX_PASSES - 1}")
        passes = []
        for index in range(count):
            earlier = [local for local in self.totals if ready[local.value] <= index]
            stores = [local for local in self.totals if ready[local.value] == index + 1] or self.outputs
            nodes, used = self._needed([each.value for each in stores], stop=[each.value for each in earlier])
            loads = tuple(local for local in self.inputs + earlier if local.value in used)
            scalars = tuple(value for value in self.scalars if value in used)
            name = f"VFCall{self.name}" + (f"_{index}" if count > 1 else "")
            passes.append(Pass(name, loads, scalars, tuple(nodes), tuple(stores)))
        return passes
