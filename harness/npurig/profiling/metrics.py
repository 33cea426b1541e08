"""What each group of hardware events means, under the names of Huawei's columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import polars as pl

from npurig.profiling.layouts import Family

Group: TypeAlias = dict[str, pl.Expr]
"""Columns made from `cycles`, `time` (us), `hertz` and a column for each event, named by `event_column`."""

CUBE_UTILIZATION = "cube_utilization(%)"
_CYCLES = pl.col("cycles")


def event_column(event: int) -> str:
    return f"r{event:x}"


def _count(*events: int) -> pl.Expr:
    return pl.sum_horizontal(pl.col(event_column(event)).cast(pl.Float64) for event in events)


def quotient(above: pl.Expr, below: pl.Expr) -> pl.Expr:
    """0 where there is nothing to divide by, as in Huawei's tables."""
    return pl.when(below == 0).then(0.0).otherwise(above / below)


def _ratios(**events: Sequence[int]) -> Group:
    return {f"{name}_ratio": quotient(_count(*each), _CYCLES) for name, each in events.items()}


def _pipes(icache: tuple[int, int] | None, **events: Sequence[int]) -> Group:
    group: Group = {}
    for name, each in events.items():
        ratio = quotient(_count(*each), _CYCLES)
        group |= {f"{name}_time(us)": ratio * pl.col("time"), f"{name}_ratio": ratio}
    if icache:
        group["icache_miss_rate"] = quotient(_count(icache[0]), _count(icache[1]))
    return group


def _bandwidths(**requests: tuple[int, int]) -> Group:
    """From each event and the bytes that one of its requests moves. Huawei's GB is 2**30 bytes."""
    return {
        f"{name}(GB/s)": quotient(_count(event) * size * pl.col("hertz") / 2**30, _CYCLES)
        for name, (event, size) in requests.items()
    }


def _weighted(weights: dict[int, float]) -> pl.Expr:
    return pl.sum_horizontal(_count(event) * weight for event, weight in weights.items())


def _pipe_utilization(family: Family) -> Group:
    if family.device_wide_ids:
        pipes = {"vec": 0x501, "mac": 0x301, "scalar": 0x1, "mte1": 0x701, "mte2": 0x202, "mte3": 0x203}
        return _pipes((0x35, 0x34), **{name: [event] for name, event in pipes.items()}, fixpipe=[0x714])
    return _pipes((0x55, 0x54), vec=[0x8], mac=[0xA], scalar=[0x9], mte1=[0xB], mte2=[0xC], mte3=[0xD])


_PIPE_GROUPS: dict[str, Callable[[Family], Group]] = {
    "PipeUtilization": _pipe_utilization,
    "PipeUtilizationExct": lambda _: _pipes(
        (0x55, 0x54), mac=[0x416, 0x417], scalar=[0x9], mte1=[0x302], mte2=[0xC], fixpipe=[0x303]
    ),
    "PipelineExecuteUtilization": lambda _: _pipes(
        None,
        vec_exe=[0x12C],
        mac_exe=[0x49, 0x4A],
        scalar_exe=[0x9],
        mte1_exe=[0x302],
        mte2_exe=[0xC],
        mte3_exe=[0xD],
        fixpipe_exe=[0x303],
    ),
}

_GROUPS_OF_910B: dict[str, Callable[[], Group]] = {
    "ArithmeticUtilization": lambda: {
        **_ratios(mac_fp16=[0x49], mac_int8=[0x4A], vec_fp32=[0x4B], vec_fp16=[0x4C, 0x4D]),
        **_ratios(vec_int32=[0x4E], vec_misc=[0x4F]),
        "cube_fops": _weighted({0x49: 8192, 0x4A: 16384}),
        "vector_fops": _weighted({0x4B: 64, 0x4C: 128, 0x4D: 64, 0x4E: 64, 0x4F: 32}),
    },
    "Memory": lambda: {
        **_bandwidths(ub_read_bw=(0x15, 128), ub_write_bw=(0x16, 128), l1_read_bw=(0x31, 512), l1_write_bw=(0x32, 128)),
        **_bandwidths(main_mem_read_bw=(0x12, 8), main_mem_write_bw=(0x13, 8)),
        **_bandwidths(l2_read_bw=(0xF, 256), l2_write_bw=(0x10, 256)),
    },
    "MemoryL0": lambda: {
        **_bandwidths(l0a_read_bw=(0x1B, 512), l0a_write_bw=(0x1C, 512), l0b_read_bw=(0x21, 512)),
        **_bandwidths(l0b_write_bw=(0x22, 256), l0c_read_bw=(0x27, 256), l0c_write_bw=(0x29, 256)),
        **_bandwidths(l0c_read_bw_cube=(0x28, 1024), l0c_write_bw_cube=(0x2A, 1024)),
    },
    "MemoryUB": lambda: {
        **_bandwidths(ub_read_bw_vector=(0x43, 32), ub_write_bw_vector=(0x44, 32)),
        **_bandwidths(ub_read_bw_scalar=(0x37, 16), ub_write_bw_scalar=(0x38, 16)),
    },
    "ResourceConflictRatio": lambda: _ratios(vec_bankgroup_cflt=[0x64], vec_bank_cflt=[0x65], vec_resc_cflt=[0x66]),
    "L2Cache": lambda: {
        f"{port}_cache_{result}": _count(first + offset)
        for port, first in (("write", 0x500), ("r0_read", 0x504), ("r1_read", 0x508))
        for result, offset in (("hit", 0), ("miss_allocate", 2))
    },
}

# Patterns for the metrics of units that a kind of core lacks.
ABSENT_UNITS = {
    "aic_": r"vec|ub_\w+_bw(\(|_vector)|l0c_\w+_bw\(",
    "aiv_": r"mac|mte1|fixpipe|cube|l1_|l0[ab]_|l0c_\w+_cube",
}


def metrics(family: Family, name: str, events: Sequence[int]) -> Group:
    """The columns of the group `name`. Where we have no formulas for it and these events, the events' own counts."""
    group: Group = {}
    if name in _PIPE_GROUPS:
        group = _PIPE_GROUPS[name](family)
    elif name in _GROUPS_OF_910B and family.name == "910B":
        group = _GROUPS_OF_910B[name]()
    raw = {event_column(event): pl.col(event_column(event)) for event in events}
    needed = {column for formula in group.values() for column in formula.meta.root_names()}
    return group if group and needed <= {*raw, "cycles", "time", "hertz"} else raw
