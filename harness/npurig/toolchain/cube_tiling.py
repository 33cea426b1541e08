"""`TCubeTiling`, the plan of a Matmul, which host code writes and a kernel reads."""

from __future__ import annotations

RESERVED = ("batchM", "batchN", "singleBatchM", "singleBatchN")
FIELDS = (
    *("usedCoreNum", "M", "N", "Ka", "Kb", "singleCoreM", "singleCoreN", "singleCoreK", "baseM", "baseN", "baseK"),
    *("depthA1", "depthB1", "stepM", "stepN", "isBias", "transLength", "iterateOrder"),
    *("shareMode", "shareL1Size", "shareL0CSize", "shareUbSize", *RESERVED),
    *("stepKa", "stepKb", "depthAL1CacheUB", "depthBL1CacheUB", "dbL0A", "dbL0B", "dbL0C"),
    *(f"{matrix}LayoutInfo{axis}" for matrix in "AB" for axis in "BSNGD"),
    *(f"CLayoutInfo{axis}" for axis in ("B", "S1", "N", "G", "S2")),
    *("BatchNum", "mxTypePara"),
)
"""Each is an `int32_t`, in this order."""
STRUCT = f"""
namespace AscendC::tiling {{
struct alignas(8) TCubeTiling {{ int32_t {", ".join(f"{each} = 0" for each in FIELDS)}; }};
}}
using AscendC::tiling::TCubeTiling;
"""
"""Operators count on its alignment, where a kernel's own struct must match the padded one of its host."""
