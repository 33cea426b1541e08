"""The one table of record layouts and chip families, for the reader and the writer. All integers are little-endian."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

# Not those of npurig.device.dtypes, whose import of ml_dtypes would take longer than most decoding does.
Array: TypeAlias = npt.NDArray[Any]
Bytes: TypeAlias = npt.NDArray[np.uint8]

LEVEL_ACL, LEVEL_MODEL, LEVEL_NODE, LEVEL_HCCL, LEVEL_RUNTIME = 20000, 15000, 10000, 5500, 5000
LEVELS = {
    LEVEL_ACL: "acl",
    LEVEL_MODEL: "model",
    LEVEL_NODE: "node",
    LEVEL_HCCL: "communication",
    LEVEL_RUNTIME: "runtime",
}
TYPE_LAUNCH = 5
TYPE_MODEL_LOAD = 2
ACLNN_BUILTIN, ACLNN_CUSTOM = 5, 6  # the upper 16 bits of an ACL-level type
POINT_EVENT = 2**64 - 1  # as an API record's end
NO_ID = 2**32 - 1
STREAM_DESTROYED = 0xFFFF  # as a flip's number
TAG_STEP, TAG_FLIP = 10, 14
NO_STREAM = 0xFFFF
TASK_START, TASK_END, SUBTASK_START, SUBTASK_END = 0, 1, 34, 35
TASK_COUNTS, BLOCK_COUNTS, TASK_COUNTS_32 = 40, 41, 42
TENSORS_PER_RECORD, MAX_RANK, CONTEXTS_PER_RECORD = 5, 8, 55
HOST_DEVICE_ID = "64"
LABEL_KEY = "npurig"  # in info.json, on captures that we wrote


def _struct(size: int, fields: dict[str, tuple[int, Any]]) -> np.dtype[Any]:
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})


@dataclass(frozen=True)
class Layout:
    """A kind of record: the stem of its files' names, its fields, and the values that every such record holds."""

    stem: str
    dtype: np.dtype[Any]
    magic: int | None = None
    level: int | None = None
    type: int | None = None
    functions: tuple[int, ...] | None = None
    """What the low six bits of `head` can be, if they say what a record is."""
    other_levels: tuple[int, ...] = ()

    def blank(self, count: int, **columns: Any) -> Array:
        """New records with the fixed values and `columns` filled in."""
        records = np.zeros(count, self.dtype)
        for name, value in {"magic": self.magic, "level": self.level, "type": self.type, **columns}.items():
            if value is not None:
                records[name] = value
        return records


def _host(stem: str, level: int, type_: int, **body: tuple[int, Any]) -> Layout:
    size = 64 if stem.startswith("compact.") else 256
    return Layout(stem, _struct(size, {**_HOST_HEAD, "time": (16, "<u8"), **body}), 0x5A5A, level, type_)


_HOST_HEAD = {"magic": (0, "<u2"), "level": (2, "<u2"), "type": (4, "<u4"), "thread": (8, "<u4")}
_STARS_HEAD = {"head": (0, "<u2"), "magic": (2, "<u2"), "tick": (8, "<u8")}
_TRACK_BODY = {"device": (24, "<u2"), "stream": (26, "<u2"), "task_type": (32, "<u8"), "kernel": (40, "<u8")}
_TENSOR = _struct(44, {"role": (0, "<u4"), "format": (4, "<u4"), "dtype": (8, "<u4"), "dims": (12, ("<u4", MAX_RANK))})

_LOG_FUNCTIONS = (*range(7), *range(8, 43))  # besides tasks, the scheduler logs blocks and samples of the whole chip

HASHES = "additional.hash_dic"
TYPE_NAMES = "additional.type_info_dic"

API = Layout(
    "api_event.data",
    _struct(40, {**_HOST_HEAD, "request": (12, "<u4"), "begin": (16, "<u8"), "end": (24, "<u8"), "item": (32, "<u8")}),
    0x5A5A,
)
TASK_TRACK = _host("compact.task_track", LEVEL_RUNTIME, 802, **_TRACK_BODY, task=(28, "<u2"), flip=(30, "<u2"))
TASK_TRACK_32 = _host("compact.task_track", LEVEL_RUNTIME, 802, **_TRACK_BODY, task=(28, "<u4"))
STREAM_SPEC = _host("compact.expand_stream_spec", LEVEL_RUNTIME, 804, wide=(24, "u1"))
NODE = _host(
    "compact.node_basic_info",
    LEVEL_NODE,
    0,
    name=(24, "<u8"),
    core=(32, "<u4"),
    op_type=(36, "<u8"),
    blocks=(44, "<u2"),
    mix_ratio=(46, "<u2"),
    hf32=(48, "<u4"),
)
TENSORS = _host(
    "additional.tensor_info",
    LEVEL_NODE,
    1,
    name=(24, "<u8"),
    count=(32, "<u4"),
    entries=(36, (_TENSOR, TENSORS_PER_RECORD)),
)
CONTEXTS = _host(
    "additional.context_id_info",
    LEVEL_NODE,
    4,
    name=(24, "<u8"),
    count=(32, "<u4"),
    entries=(36, ("<u4", CONTEXTS_PER_RECORD)),
)
CONTEXTS = replace(CONTEXTS, other_levels=(LEVEL_HCCL,))  # a collective lists its sub-tasks in the same file
MODEL_NAMES = _host("additional.graph_id_map", LEVEL_MODEL, 0, name=(24, "<u8"))
FUSIONS = _host(
    "additional.fusion_op_info",
    LEVEL_NODE,
    2,
    name=(24, "<u8"),
    count=(32, "<u4"),
    input_bytes=(36, "<u8"),
    output_bytes=(44, "<u8"),
    weight_bytes=(52, "<u8"),
    workspace_bytes=(60, "<u8"),
    total_bytes=(68, "<u8"),
    entries=(76, ("<u8", 8)),
)
COLLECTIVES = _host(
    "compact.hccl_op_info",
    LEVEL_NODE,
    10,
    dtype=(25, "u1"),
    algorithm=(26, "<u8"),
    count=(34, "<u8"),
    group=(42, "<u8"),
)
COLLECTIVE_TASKS = _host("additional.hccl_info", LEVEL_HCCL, 0, group=(40, "<u8"), ranks=(56, "<u4"))

STARS = Layout(
    "stars_soc.data",
    _struct(64, {**_STARS_HEAD, "stream": (4, "<u2"), "task": (6, "<u2"), "context": (18, "<u2")}),
    0x6BD3,
    functions=_LOG_FUNCTIONS,
)
STARS_32 = Layout("stars_soc.data", _struct(32, {**_STARS_HEAD, "task": (4, "<u4")}), 0x6BD3, functions=_LOG_FUNCTIONS)
HWTS = Layout(
    "hwts.data",
    _struct(
        64, {"head": (0, "u1"), "entry_type": (1, "u1"), "task": (6, "<u2"), "tick": (8, "<u8"), "stream": (16, "<u4")}
    ),
)
TS_TRACK = Layout(
    "ts_track.data",
    _struct(
        40,
        {
            "mode": (0, "u1"),
            "tag": (1, "u1"),
            "size": (2, "<u2"),
            "tick": (8, "<u8"),
            "stream": (16, "<u2"),
            "flip": (18, "<u2"),
            "task": (22, "<u2"),
            # The body of a step's mark. Chips with 32-bit task ids have its number in another place.
            "index": (16, "<u8"),
            "model": (24, "<u8"),
            "mark_32": (32, "<u2"),
            "mark": (36, "<u2"),
        },
    ),
)

_COUNTS_BODY = {"flags": (17, "u1"), "core": (20, "u1"), "tick": (120, "<u8")}
FFTS = Layout(
    "ffts_profile.data",
    _struct(
        128,
        {
            **_STARS_HEAD,
            **_COUNTS_BODY,
            "stream": (4, "<u2"),
            "task": (6, "<u2"),
            "subtask_type": (16, "u1"),
            "context": (18, "<u2"),
            "mode": (21, "u1"),
            "cycles": (32, "<u8"),
            "counts": (48, ("<u8", 8)),
        },
    ),
    0x6BD3,
    functions=(TASK_COUNTS, BLOCK_COUNTS),
)
FFTS_32 = Layout(
    "ffts_profile.data",
    _struct(
        128,
        {
            **_STARS_HEAD,
            **_COUNTS_BODY,
            "task": (4, "<u4"),
            "cycles": (8, "<u8"),
            "counts": (32, ("<u8", 10)),
            "start": (112, "<u8"),
        },
    ),
    0x6BD3,
    functions=(TASK_COUNTS_32, BLOCK_COUNTS),
)
AICORE = Layout(
    "aicore.data",
    _struct(128, {"task": (6, "<u2"), "cycles": (16, "<u8"), "counts": (32, ("<u8", 8)), "stream": (96, "<u4")}),
)
FREQUENCIES = Layout(
    "lpmFreqConv.data",
    _struct(888, {"count": (0, "<u4"), "entries": (8, (_struct(16, {"tick": (0, "<u8"), "mhz": (8, "<u4")}), 55))}),
)


@dataclass(frozen=True)
class Family:
    """The chips that share a `platform_version`, and the records that they write."""

    name: str
    platform: int
    tick_mhz: str
    task_log: Layout
    counters: Layout
    task_track: Layout = TASK_TRACK
    split_cores: bool = False
    """True if cube and vector cores are apart, each kind with counters of its own."""

    @property
    def device_wide_ids(self) -> bool:
        """True if a task's id is 32 bits and unique on its device, so that the task log names no stream."""
        return self.task_track is TASK_TRACK_32


FAMILIES = {
    family.platform: family
    for family in (
        Family("910A", 1, "100", HWTS, AICORE),
        Family("310P", 4, "38.4", HWTS, AICORE),
        Family("910B", 5, "50", STARS, FFTS, split_cores=True),
        Family("310B", 7, "48", STARS, FFTS),
        Family("950", 15, "1000", STARS_32, FFTS_32, TASK_TRACK_32, split_cores=True),
        Family("950", 16, "1000", STARS_32, FFTS_32, TASK_TRACK_32, split_cores=True),
    )
}


def name_hash(text: str) -> int:
    """The hash by which records refer to a string."""
    high = low = 0
    for byte in text.encode():
        high = (high * 29 + byte) & 0xFFFFFFFF
        low = (low * 131 + byte) & 0xFFFFFFFF
    return high << 32 | low
