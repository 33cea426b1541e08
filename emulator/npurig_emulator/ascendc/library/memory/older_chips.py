"""Which memory-based calls the 310P and the 310B have, and for which element types, as Huawei's manual lists them."""

from __future__ import annotations

_AS_ON_THE_910B = (
    "Abs Exp Ln Sqrt Rsqrt Reciprocal Relu Not Add Sub Mul Div Max Min And Or Adds Muls Maxs Mins LeakyRelu Axpy "
    "MulAddDst FusedMulAdd MulAddRelu FusedMulAddRelu AddReluCast SubReluCast MulCast Cast Duplicate CreateVecIndex "
    "Select GatherMask Transpose TransDataTo5HD ReduceSum ReduceMax ReduceMin ReduceRepeat ReduceDataBlock "
    "ReducePairElem WholeReduceSum WholeReduceMax WholeReduceMin BlockReduceSum BlockReduceMax BlockReduceMin "
    "PairReduceSum RepeatReduceSum"
)
_FLOATS, _WIDE = "f16 f32", "i16 u16 f16 i32 u32 f32"
_DIFFERENCES: dict[str, tuple[str | None, str | None]] = {
    "Abs": (_FLOATS, None),
    "AddRelu SubRelu": (None, _FLOATS),
    "ShiftLeft ShiftRight Copy Sort32 MrgSort": ("", None),
    "Brcb AddDeqRelu CastDeq CastDequant BilinearInterpolation": (None, ""),
    "GetAccVal GetReduceRepeatSumSpr": ("", ""),
    "Compare": (_FLOATS, _FLOATS),
    "Compares CompareScalar": (_FLOATS, _WIDE),
    "Gather": (None, f"i8 u8 {_WIDE}"),
    "Gatherb": ("", f"i8 u8 {_WIDE} bf16 i64"),
    "Scatter": ("u16 f16 u32 f32", f"i8 u8 {_WIDE}"),
    "ProposalConcat ProposalExtract RpSort16 MrgSort4": (_FLOATS, ""),
}
"""For the 310P and the 310B. None stands for the 910B's types, and nothing for a call that the chip lacks."""
CALLS = {
    name: dict(zip((2002, 3002), both, strict=True))
    for names, both in [(_AS_ON_THE_910B, (None, None)), *_DIFFERENCES.items()]
    for name in names.split()
}


def element_types(arch: int, call: str, on_910b: str) -> str:
    listed = CALLS[call][arch]
    if listed is not None:
        return listed
    return " ".join(each for each in on_910b.split() if each != "bf16" or arch != 2002)
