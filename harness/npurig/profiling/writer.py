"""Writing a raw capture that Huawei's parser and ours both read. The emulator's profiles come from here."""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from npurig.files.paths import atomic_folder
from npurig.profiling import enums, layouts
from npurig.profiling.layouts import Array
from npurig.profiling.metadata import hertz

# Near 2 MiB, and a multiple of every record's size: Huawei's parser drops an API record if one straddles slices.
_SLICE_BYTES = 1638 * 1280
_IDS_PER_BATCH = 0xFFFE  # a flip takes id 0, and 0xFFFF is no id
_DRIVER_VERSION = 467992  # new enough that task ids are told apart by flips
_START = 10**9  # what every clock of the capture reads when it begins
_ISSUE_NS = 4000  # the host's time for one launch
_ND = 2
_FLIP_TASK = 98
_TASK_TYPES = {
    "AI_CORE": (0, "KERNEL_AICORE"),
    "AI_VECTOR_CORE": (66, "KERNEL_AIVEC"),
    "MIX_AIC": (108, "KERNEL_MIX_AIC"),
}
_CORE_CODES = {name: code for code, name in enums.CORES.items()}

TensorRecord = tuple[str, Sequence[int]]
"""numpy's name for the element type, and the shape."""


@dataclass(frozen=True)
class KernelRecord:
    """One kernel that ran. `call` is the aclnn function that launched it, if one did."""

    name: str
    op_type: str
    duration_ns: int
    core: str = "AI_VECTOR_CORE"
    stream: int = 0
    blocks: int = 1
    inputs: Sequence[TensorRecord] = ()
    outputs: Sequence[TensorRecord] = ()
    call: str | None = None
    cycles: int = 0
    counts: Sequence[int] = ()
    mix_ratio: int = 0
    """For a mixed kernel, the vector cores of each block."""


@dataclass(frozen=True)
class ChipRecord:
    platform: int
    cube_cores: int
    vector_cores: int
    metrics: Mapping[str, tuple[str, str]] | None = None
    """For `ai_core` and `aiv`, a group of metrics and its events. Without them no counters are written."""


def write_capture(parent: Path, chip: ChipRecord, kernels: Sequence[KernelRecord]) -> Path:
    """Write a new `PROF_*` folder in `parent`, labelled synthetic, in which the kernels run one after another."""
    family = layouts.FAMILIES[chip.platform]
    now_us = time.time_ns() // 1000
    plan = _Plan(family, kernels)
    files = _metadata(chip, family, now_us, plan.length_ns)
    counters = _counter_data(plan) if chip.metrics else {}
    for name, data in {**_host_data(plan), **_device_data(plan), **counters}.items():
        for number, start in enumerate(range(0, len(data), _SLICE_BYTES)):
            piece = files[f"{name}.slice_{number}"] = data[start : start + _SLICE_BYTES]
            files[f"{name}.slice_{number}.done"] = f"filesize:{len(piece)}\n".encode()

    stamp = time.strftime("%Y%m%d%H%M%S", time.localtime(now_us // 10**6)) + f"{now_us // 1000 % 1000:03}"
    folder = parent / f"PROF_000001_{stamp}_SYNTHETIC{uuid.uuid4().hex[:7].upper()}"
    with atomic_folder(folder) as draft:
        for side in ("host", "device_0"):
            (draft / side / "data").mkdir(parents=True)
        for name, data in files.items():
            (draft / name).write_bytes(data)
    return folder


class _Plan:
    """Each kernel's ids and times, and the dictionaries that its records refer to."""

    def __init__(self, family: layouts.Family, kernels: Sequence[KernelRecord]) -> None:
        self.family = family
        self.kernels = kernels
        self.count = len(kernels)
        strings = dict.fromkeys(text for kernel in kernels for text in (kernel.name, kernel.op_type))
        self.hashes = {text: layouts.name_hash(text) for text in strings}
        calls = dict.fromkeys(kernel.call for kernel in kernels if kernel.call)
        self.call_types = {call: layouts.ACLNN_BUILTIN << 16 | index for index, call in enumerate(calls)}
        self.names = np.array([self.hashes[kernel.name] for kernel in kernels], np.uint64)
        self.streams = np.array([kernel.stream for kernel in kernels], np.int64)

        durations = np.array([kernel.duration_ns for kernel in kernels], np.int64)
        self.end_ns = np.cumsum(durations + _ISSUE_NS)
        self.start_ns = self.end_ns - durations
        self.issued = _START + self.start_ns - _ISSUE_NS
        self.length_ns = int(self.end_ns.max(initial=0)) + _ISSUE_NS

        self.tasks, self.batches = np.arange(self.count), np.zeros(self.count, np.int64)
        if not family.device_wide_ids:
            for stream in np.unique(self.streams):
                rows = np.flatnonzero(self.streams == stream)
                self.batches[rows], self.tasks[rows] = np.divmod(np.arange(rows.size), _IDS_PER_BATCH)
            self.tasks += 1
        self.after_flip = (self.tasks == 1) & (self.batches > 0)

    def ticks(self, elapsed_ns: Array) -> Array:
        seconds, rest = np.divmod(elapsed_ns, 10**9)
        rate = hertz(self.family.tick_mhz)
        ticks: Array = _START + seconds * rate + rest * rate // 10**9
        return ticks


def _host_data(plan: _Plan) -> dict[str, bytes]:
    kernels, issued, flipped = plan.kernels, plan.issued, plan.after_flip
    called = np.array([bool(kernel.call) for kernel in kernels], bool)
    calls = layouts.API.blank(
        int(called.sum()),
        level=layouts.LEVEL_ACL,
        type=[plan.call_types[kernel.call] for kernel in kernels if kernel.call],
        begin=issued[called] + 500,
        end=issued[called] + 3500,
    )
    launches = layouts.API.blank(
        plan.count,
        level=layouts.LEVEL_NODE,
        type=layouts.TYPE_LAUNCH,
        begin=issued + 1000,
        end=issued + 3000,
        item=plan.names,
    )
    track = plan.family.task_track
    tasks = [
        track.blank(
            plan.count,
            time=issued + 2000,
            stream=plan.streams,
            task=plan.tasks,
            task_type=[_TASK_TYPES[kernel.core][0] for kernel in kernels],
            kernel=plan.names,
        )
    ]
    if flipped.any():
        tasks[0]["flip"] = plan.batches
        flips = {"time": issued[flipped] + 100, "stream": plan.streams[flipped], "flip": plan.batches[flipped]}
        tasks.append(track.blank(int(flipped.sum()), task_type=_FLIP_TASK, **flips))
    nodes = layouts.NODE.blank(
        plan.count,
        time=issued + 1001,
        name=plan.names,
        core=[_CORE_CODES[kernel.core] for kernel in kernels],
        op_type=np.array([plan.hashes[kernel.op_type] for kernel in kernels], np.uint64),
        blocks=[kernel.blocks for kernel in kernels],
        mix_ratio=[kernel.mix_ratio for kernel in kernels],
    )

    data = {}
    for layout, parts in (
        (layouts.API, [calls, launches]),
        (track, tasks),
        (layouts.NODE, [nodes]),
        (layouts.TENSORS, [_tensor_records(plan)]),
    ):
        for records in parts:
            records["thread"] = os.getpid()
        data[f"host/data/aging.{layout.stem}"] = b"".join(records.tobytes() for records in parts)
    data[f"host/data/unaging.{layouts.HASHES}"] = _lines({value: text for text, value in plan.hashes.items()})
    data[f"host/data/unaging.{layouts.TYPE_NAMES}"] = _lines(_type_names(plan))
    return data


def _tensor_records(plan: _Plan) -> Array:
    owners, places, entries = [], [], []
    for index, kernel in enumerate(plan.kernels):
        tensors = [(role, *tensor) for role, side in enumerate((kernel.inputs, kernel.outputs)) for tensor in side]
        if kernel.call and not tensors:  # a capture whose calls have no tensor records has lost them
            owners.append(index)
        for position, (role, dtype, shape) in enumerate(tensors):
            slot = position % layouts.TENSORS_PER_RECORD
            if slot == 0:
                owners.append(index)
            places.append((len(owners) - 1, slot))
            dims = [size & 0xFFFFFFFF for size in (*shape, *[0] * layouts.MAX_RANK)[: layouts.MAX_RANK]]
            entries.append((role, _ND, enums.dtype_code(dtype), dims))
    records = layouts.TENSORS.blank(len(owners), time=plan.issued[owners] + 1001, name=plan.names[owners])
    if entries:
        rows, slots = np.array(places).T
        records["entries"][rows, slots] = np.array(entries, records["entries"].dtype)
        records["count"] = np.bincount(rows, minlength=len(owners))
    return records


def _type_names(plan: _Plan) -> dict[str, str]:
    records = (layouts.TASK_TRACK, layouts.NODE, layouts.TENSORS)
    return {
        **{f"{layout.level}_{layout.type}": layout.stem.partition(".")[2] for layout in records},
        **{f"{layouts.LEVEL_RUNTIME}_{code}": name for code, name in _TASK_TYPES.values()},
        f"{layouts.LEVEL_RUNTIME}_{_FLIP_TASK}": "FLIP_TASK",
        f"{layouts.LEVEL_NODE}_{layouts.TYPE_LAUNCH}": "launch",
        **{f"{layouts.LEVEL_ACL}_{code}": call for call, code in plan.call_types.items()},
    }


def _lines(entries: dict[Any, str]) -> bytes:
    return "".join(f"{key}:{' '.join(text.splitlines())}\n" for key, text in entries.items()).encode()


def _device_data(plan: _Plan) -> dict[str, bytes]:
    layout, flipped = plan.family.task_log, plan.after_flip
    order = np.arange(2 * plan.count)
    log = layout.blank(
        order.size,
        head=order % 2 | order % 16 << (4 if layout is layouts.HWTS else 6),  # start or end, and a rolling count
        task=plan.tasks.repeat(2),
        tick=plan.ticks(np.stack([plan.start_ns, plan.end_ns], axis=1).reshape(-1)),
        stream=None if plan.family.device_wide_ids else plan.streams.repeat(2),
    )
    flips = layouts.TS_TRACK.blank(
        int(flipped.sum()),
        mode=1,
        tag=layouts.TAG_FLIP,
        size=layouts.TS_TRACK.dtype.itemsize,
        tick=plan.ticks(plan.start_ns[flipped] - _ISSUE_NS // 2),
        stream=plan.streams[flipped],
        flip=plan.batches[flipped],
    )
    return {
        f"device_0/data/{layout.stem}.0": log.tobytes(),
        f"device_0/data/{layouts.TS_TRACK.stem}.0": flips.tobytes(),
    }


def _counter_data(plan: _Plan) -> dict[str, bytes]:
    layout = plan.family.counters
    on_vector = np.array([kernel.core == "AI_VECTOR_CORE" for kernel in plan.kernels], np.uint8)
    columns: dict[str, Any] = {"stream": plan.streams}
    if layout is layouts.FFTS:
        mode = on_vector if plan.family.split_cores else 5
        columns |= {"head": layouts.TASK_COUNTS, "mode": mode << 5, "tick": plan.ticks(plan.end_ns)}
    elif layout is layouts.FFTS_32:
        columns = {"head": layouts.TASK_COUNTS_32, "flags": 1, "core": on_vector}
        columns |= {"start": plan.ticks(plan.start_ns), "tick": plan.ticks(plan.end_ns)}
    cycles, counts = [kernel.cycles for kernel in plan.kernels], [kernel.counts for kernel in plan.kernels]
    records = layout.blank(plan.count, task=plan.tasks, cycles=cycles, counts=counts, **columns)
    return {f"device_0/data/{layout.stem}.0": records.tobytes()}


def _metadata(chip: ChipRecord, family: layouts.Family, now_us: int, length_ns: int) -> dict[str, bytes]:
    info = {
        layouts.LABEL_KEY: {"format": 1, "synthetic": True},
        "version": "1.0",
        "platform_version": str(chip.platform),
        "drvVersion": _DRIVER_VERSION,
        "pid": str(os.getpid()),
        "pid_name": "npurig-emulator",
        "hostname": "synthetic",
        "hostUid": "0",
        "rank_id": -1,
        "memoryTotal": 0,
        "netCard": [],
        "CPU": [{"Id": 0, "Frequency": ""}],  # no rate: the host's stamps are nanoseconds
    }
    device = {
        "id": 0,
        "hwts_frequency": family.tick_mhz,
        "aic_frequency": "1000",
        "aiv_frequency": "1000",
        "ai_core_num": chip.cube_cores,
        "aiv_num": chip.vector_cores,
    }
    options: dict[str, Any] = {"prof_level": "level1", "llc_profiling": ""}
    for core, interval in (("ai_core", "aicore_sampling_interval"), ("aiv", "aiv_sampling_interval")):
        group, events = (chip.metrics or {}).get(core, ("", ""))
        options |= {f"{core}_profiling": "on" if group else "off", f"{core}_profiling_mode": "task-based", interval: 10}
        options |= {f"{core}_metrics": group, f"{core}_profiling_events": events}
    start = {"collectionTimeBegin": str(now_us), "clockMonotonicRaw": str(_START)}
    end = {"collectionTimeEnd": str(now_us + length_ns // 1000), "clockMonotonicRaw": str(_START + length_ns)}
    clocks = f"clock_monotonic_raw: {_START}\ncntvct: {_START}\n"
    files = {
        "host/info.json": {**info, "devices": "", "DeviceInfo": []},
        "host/sample.json": {**options, "devices": layouts.HOST_DEVICE_ID},
        "host/start_info": start,
        "host/end_info": end,
        "host/host_start.log": f"[Host]\n{clocks}cntvct_diff: 0\n",
        "device_0/info.json.0": {**info, "devices": "0", "DeviceInfo": [device]},
        "device_0/sample.json": {**options, "devices": "0"},
        "device_0/start_info.0": start,
        "device_0/end_info.0": end,
        "device_0/host_start.log.0": f"[Device0]\n{clocks}cntvct_diff: 0\n",
        "device_0/dev_start.log.0": clocks,
    }
    # Huawei's parser reads only the first line of a JSON file.
    return {name: (value if isinstance(value, str) else json.dumps(value)).encode() for name, value in files.items()}
