"""The cores that a launch starts. They are numbered block by block, each block's cube core before its vector cores."""

from __future__ import annotations

from typing import NamedTuple

from npurig.device.chips import Chip

SPLIT_ARCHITECTURES = (2201, 3510)
"""Those whose cube and vector cores are apart."""


class Seat(NamedTuple):
    """Where a core stands in its launch."""

    is_cube: bool
    block: int
    sub_block: int
    per_block: int
    """How many cores of its kind a block has."""

    @property
    def among_its_kind(self) -> int:
        """What `GetBlockIdx` gives."""
        return self.block * self.per_block + self.sub_block


class Team(NamedTuple):
    """How many cores of each kind one block has."""

    cubes: int = 0
    vectors: int = 1
    is_stated: bool = True
    """False if the source states no type, so that the emulator chose one."""
    knows_cube: bool = False
    """Whether its cores have the cube's pipes and memories. A plain vector kernel is faster without them."""

    @property
    def size(self) -> int:
        return self.cubes + self.vectors

    def seat(self, number: int) -> Seat:
        block, member = divmod(number, self.size)
        if member < self.cubes:
            return Seat(True, block, 0, 1)
        return Seat(False, block, member - self.cubes, self.vectors)

    def numbers(self, block: int, *, cube: bool) -> range:
        """Of a block's cores of one kind."""
        first = block * self.size
        return range(first, first + self.cubes) if cube else range(first + self.cubes, first + self.size)

    def name(self, number: int) -> str:
        """The cube core has the complement of a vector core's number while it serves that core's Matmul."""
        if number < 0:
            return f"{self.name(~number)}'s Matmul"
        if self.size == 1:
            return f"block {number}"
        seat = self.seat(number)
        return f"{'cube' if seat.is_cube else 'vector'} core {seat.among_its_kind}"

    def blocks_at_once(self, chip: Chip) -> int:
        return chip.ai_cores if self.cubes else chip.vector_cores


ONE_VECTOR_CORE = Team()
