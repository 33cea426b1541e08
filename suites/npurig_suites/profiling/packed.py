"""A `PROF_*` folder put together from hand-packed records. Times are microseconds since the capture began."""

import json
from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple

from npurig.profiling import read_profile
from npurig_suites.profiling import records
from npurig_suites.profiling.records import ACL, END, LAUNCH, NODE, RUNTIME, START

# For each family, its `platform_version` and the MHz of its task clock.
CHIPS = {"910A": (1, "100"), "310P": (4, "38.4"), "910B": (5, "50"), "310B": (7, "48"), "950": (15, "1000")}
CORES = {"AI_CORE": 0, "AI_CPU": 1, "AI_VECTOR_CORE": 2, "WRITE_BACK": 3, "MIX_AIC": 4, "MIX_AIV": 5, "INVALID": 11}
CORES["HCCL"] = 9
TASK_TYPES = {
    **{"KERNEL_AICORE": 0, "KERNEL_AICPU": 1, "EVENT_RECORD": 2, "MEMCPY_ASYNC": 5, "MAINTENANCE": 6},
    **{"STARS_COMMON": 50, "FFTS_PLUS": 52, "KERNEL_AIVEC": 66, "FLIP_TASK": 98},
}
CORE_MHZ, CUBE_CORES, VECTOR_CORES = 1250, 4, 8
THREAD = 70_001
BEGAN_NS = 1_784_171_285_718_000_077  # no double holds this

# What each clock read at that moment.
_MONOTONIC_NS, _HOST_COUNT, _DEVICE_COUNT = 76_274_795_370_430, 7_630_762_464_163, 3_813_739_768_521


class Run(NamedTuple):
    device: int
    stream: int
    task: int
    start: int
    end: int


def kinds(profile):
    return [problem.kind for problem in profile.problems]


def places(profile):
    return [(problem.kind, problem.file, problem.offset) for problem in profile.problems]


class PackedCapture:
    """Add records, change `data` or `files` at will, then `read`."""

    def __init__(self, parent, chip="910B", *, devices=(0,), tick_mhz=None, host_mhz="", metrics=None, level=1):
        self.folder = parent / "PROF_000001_20260716030805718_PACKEDBYHAND"
        self.chip = chip
        self.tick_mhz, self.host_mhz = tick_mhz or CHIPS[chip][1], host_mhz
        self._tick_hertz = int(Fraction(self.tick_mhz) * 10**6)
        self.level = level
        self.now = 10  # on the host
        self.data = defaultdict(bytearray)
        self.files = {}
        self._strings = {}
        self._types = {f"{RUNTIME}_{code}": name for name, code in TASK_TYPES.items()}
        self._types |= {f"{RUNTIME}_802": "task_track", f"{RUNTIME}_804": "expand_stream_spec"}
        self._types |= {f"{NODE}_{LAUNCH}": "launch", f"{NODE}_0": "node_basic_info", f"{NODE}_1": "tensor_info"}
        self._types[f"{NODE}_4"] = "context_id_info"
        self._issued = Counter()
        self._idle_from = 1000
        for device in (None, *devices):
            self._describe(device, metrics or {})

    # Clocks and names

    def tick(self, us, device=0):
        return _DEVICE_COUNT * (device + 1) + us * self._tick_hertz // 10**6

    def stamp(self, us):
        return _HOST_COUNT + int(us * Fraction(self.host_mhz)) if self.host_mhz else _MONOTONIC_NS + int(us * 1000)

    def hashed(self, text):
        self._strings[records.name_hash(text)] = text
        return records.name_hash(text)

    def name_type(self, level, code, name):
        self._types[f"{level}_{code}"] = name

    # The host's side

    def add_host(self, name, *packed, lifetime="aging"):
        self.data[f"host/data/{lifetime}.{name}"] += b"".join(packed)

    def api(self, name, begin, end, *, level=ACL, family=5, thread=THREAD):
        """A call of the API `family`: 3 is the runtime, 5 aclnn, and 6 a custom operator's aclnn function."""
        code = family << 16 | records.name_hash(name) % 65521
        self.name_type(level, code, name)
        self.add_host("api_event.data", records.api_event(level, code, thread, self.stamp(begin), self.stamp(end)))

    def launch(self, name, begin, end, thread=THREAD):
        event = records.api_event(NODE, LAUNCH, thread, self.stamp(begin), self.stamp(end), self.hashed(name))
        self.add_host("api_event.data", event)

    def track(self, at, stream, task, kind="KERNEL_AIVEC", *, binary=None, device=0, thread=THREAD, flip=0):
        kernel = self.hashed(binary) if binary else 0
        fields = (thread, self.stamp(at), device, stream, task, TASK_TYPES[kind], kernel, flip)
        self.add_host("compact.task_track", records.task_track(*fields))

    def describe(self, name, at, op_type="Op", core="AI_VECTOR_CORE", blocks=1, hf32=0, tensors=(), **place):
        """The records that level 1 adds."""
        head = (place.pop("thread", THREAD), self.stamp(at), self.hashed(name))
        node = records.node(*head, CORES.get(core, core), self.hashed(op_type), blocks, hf32)
        self.add_host("compact.node_basic_info", node, **place)
        for first in range(0, len(tensors), 5):
            self.add_host("additional.tensor_info", records.tensors(*head, tensors[first : first + 5]), **place)

    def issue(self, name, *, stream=1, task=None, device=0, thread=THREAD, call=None, kind="KERNEL_AIVEC", **node):
        """All that the host records of one launch, in the next 10 us. Returns the task's id."""
        counter = (device, None if self.chip == "950" else stream)
        task = self._issued[counter] = self._issued[counter] + 1 if task is None else task
        at, self.now = self.now, self.now + 10
        if call:
            self.api(call, at, at + 8, thread=thread)
            node.setdefault("tensors", [records.tensor([1])])
        self.launch(name, at + 1, at + 7, thread)
        self.track(at + 4, stream, task, kind, binary=f"{name}_bin", device=device, thread=thread)
        if self.level:
            self.describe(name, at + 2, thread=thread, **node)
        return task

    # A device's side

    def add_device(self, name, *packed, device=0):
        self.data[f"device_{device}/data/{name}.data.{device}"] += b"".join(packed)

    def log(self, function, stream, task, at, *, device=0, entry_type=0):
        tick = self.tick(at, device)
        if self.chip == "950":
            self.add_device("stars_soc", records.stars_950(function, task, tick, entry_type), device=device)
        elif self.chip in ("910A", "310P"):
            self.add_device("hwts", records.hwts(function, stream, task, tick, entry_type), device=device)
        else:
            self.add_device("stars_soc", records.stars(function, stream, task, tick, entry_type), device=device)

    def run(self, stream, task, start=None, us=20, *, device=0, entry_type=0):
        """By default it starts 5 us after the latest end."""
        start = self._idle_from + 5 if start is None else start
        self._idle_from = max(self._idle_from, start + us)
        for function, at in ((START, start), (END, start + us)):
            self.log(function, stream, task, at, device=device, entry_type=entry_type)
        return Run(device, stream, task, start, start + us)

    def count(self, run, cycles, counts, *, on_vector=True, **fields):
        ticks = self.tick(run.start, run.device), self.tick(run.end, run.device)
        if self.chip in ("910A", "310P"):
            name, record = "aicore", records.aicore_counts(run.stream, run.task, cycles, counts)
        elif self.chip == "950":
            name, record = "ffts_profile", records.counts_950(run.task, ticks, cycles, counts, on_vector, **fields)
        else:
            fields.setdefault("mode", 5 if self.chip == "310B" else int(on_vector))
            name, record = "ffts_profile", records.ffts_counts((run.stream, run.task), ticks, cycles, counts, **fields)
        self.add_device(name, record, device=run.device)

    # Both sides

    def kernel(self, name, start=None, us=20, *, stream=1, device=0, entry_type=0, **host):
        task = self.issue(name, stream=stream, device=device, **host)
        return self.run(stream, task, start, us, device=device, entry_type=entry_type)

    def flip(self, stream=1, number=1, task=0, *, device=0, logged=True):
        """The stream's ids start again. The number 0xFFFF says that it was destroyed."""
        self.track(self.now, stream, task, "FLIP_TASK", device=device, flip=number)
        self.now += 1
        if logged:
            event = records.track_event(self.tick(self._idle_from + 1, device), stream, number, task)
            self.add_device("ts_track", event, device=device)

    # Files

    def write(self, slice_bytes=2**21, done_files=False):
        files = dict(self.files)
        for name, entries in (("hash_dic", self._strings), ("type_info_dic", self._types)):
            lines = "".join(f"{key}:{text}\n" for key, text in entries.items())
            self.data.setdefault(f"host/data/unaging.additional.{name}", lines.encode())
        for name, data in self.data.items():
            for number, start in enumerate(range(0, len(data), slice_bytes)):
                piece = files[f"{name}.slice_{number}"] = data[start : start + slice_bytes]
                if done_files:
                    files[f"{name}.slice_{number}.done"] = f"filesize:{len(piece)}\n"
        for name, content in files.items():
            content = json.dumps(content) if isinstance(content, dict) else content
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.folder

    def read(self, **settings):
        return read_profile(self.write(**settings))

    def _describe(self, device, metrics):
        """The small files of the host (None) or of a device. `metrics` has a group and its events for each core."""
        side, suffix = ("host", "") if device is None else (f"device_{device}", f".{device}")
        cores = {"id": device, "ai_core_num": CUBE_CORES, "aiv_num": VECTOR_CORES, "hwts_frequency": self.tick_mhz}
        cores |= {"aic_frequency": str(CORE_MHZ), "aiv_frequency": str(CORE_MHZ)}
        self.files[f"{side}/info.json{suffix}"] = {
            **{"version": "1.0", "platform_version": str(CHIPS[self.chip][0]), "drvVersion": 467992, "pid": "7"},
            **{"pid_name": "packed", "hostname": "packed", "hostUid": "0", "rank_id": -1, "memoryTotal": 0},
            **{"netCard": [], "CPU": [{"Id": 0, "Frequency": self.host_mhz}], "devices": suffix[1:]},
            "DeviceInfo": [] if device is None else [cores],
        }
        options = {"devices": suffix[1:] or "64", "prof_level": f"level{self.level}", "llc_profiling": ""}
        for core, interval in (("ai_core", "aicore"), ("aiv", "aiv")):
            group, events = metrics.get(core, ("", ()))
            options |= {f"{core}_profiling": "on" if group else "off", f"{core}_profiling_mode": "task-based"}
            options |= {f"{core}_metrics": group, f"{core}_profiling_events": ",".join(map(hex, events))}
            options[f"{interval}_sampling_interval"] = 10
        self.files[f"{side}/sample.json"] = options
        # Each side reads the wall clock at a moment of its own, a little before the counters are read.
        earlier_us = 300 if device is None else 200 - device
        self.files[f"{side}/start_info{suffix}"] = {
            "collectionTimeBegin": str(BEGAN_NS // 1000 - earlier_us),
            "clockMonotonicRaw": str(_MONOTONIC_NS - BEGAN_NS % 1000 - 1000 * earlier_us),
        }
        self.files[f"{side}/host_start.log{suffix}"] = (
            f"[{'Host' if device is None else f'Device{device}'}]\n"
            f"clock_monotonic_raw: {_MONOTONIC_NS}\ncntvct: {_HOST_COUNT}\ncntvct_diff: 0\n"
        )
        if device is not None:
            self.files[f"{side}/dev_start.log{suffix}"] = f"clock_monotonic_raw: 5\ncntvct: {self.tick(0, device)}\n"
