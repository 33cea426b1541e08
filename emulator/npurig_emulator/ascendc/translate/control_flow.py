"""The shape of a function's blocks: their order, and the loops that they make."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from npurig_emulator.ascendc.translate import ir


@dataclass(eq=False)
class Loop:
    header: str
    blocks: set[str]
    """With those of the loops inside it."""


def successors(jump: ir.Instruction) -> list[str]:
    labels: list[str] = jump.detail
    if jump.opcode == "br" and jump.operands and isinstance(condition := jump.operands[0], ir.Constant):
        return [labels[not condition.value]]
    return labels


class Flow:
    """Of the blocks that can be reached."""

    def __init__(self, function: ir.Function) -> None:
        self._blocks = function.blocks
        self.entry = next(iter(function.blocks))
        self.order = {label: number for number, label in enumerate(reversed(self._postorder()))}
        """A block comes after all that jump to it, unless they jump back."""
        self.predecessors: defaultdict[str, list[str]] = defaultdict(list)
        for label in self.order:
            for target in successors(self._blocks[label][-1]):
                self.predecessors[target].append(label)
        self.loops = {
            label: self._loop(label, latches)
            for label in self.order
            if (latches := [each for each in self.predecessors[label] if self.order[each] >= self.order[label]])
        }

    def _postorder(self) -> list[str]:
        seen, done = {self.entry}, []
        path = [(self.entry, successors(self._blocks[self.entry][-1])[:])]
        while path:
            _, waiting = path[-1]
            if not waiting:
                done.append(path.pop()[0])
            elif (target := waiting.pop()) not in seen:
                seen.add(target)
                path.append((target, successors(self._blocks[target][-1])[:]))
        return done

    def _loop(self, header: str, latches: list[str]) -> Loop:
        blocks, waiting = {header}, latches
        while waiting:
            if (label := waiting.pop()) not in blocks:
                blocks.add(label)
                waiting += self.predecessors[label]
        if self.entry in blocks:
            raise ir.Unreadable("a jump into the middle of a loop")
        return Loop(header, blocks)
