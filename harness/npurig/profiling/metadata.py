"""What the small files of a capture say: the chip, and how to turn ticks into time."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from npurig.device.errors import InputError
from npurig.profiling.layouts import FAMILIES, LABEL_KEY, Array, Family

_GIGA = 10**9
_T = TypeVar("_T")


class _Cpu(msgspec.Struct):
    mhz: str = msgspec.field(default="", name="Frequency")


class _DeviceInfo(msgspec.Struct):
    hwts_frequency: str = ""
    aic_frequency: str = ""
    ai_core_num: int = 0
    aiv_num: int = 0


class _Options(msgspec.Struct):
    ai_core_profiling: str = ""
    ai_core_profiling_mode: str = ""
    ai_core_metrics: str = ""
    ai_core_profiling_events: str = ""
    aiv_metrics: str = ""
    aiv_profiling_events: str = ""


class _Level(msgspec.Struct):
    prof_level: str = ""
    older: str = msgspec.field(default="", name="profLevel")


class _Label(msgspec.Struct):
    synthetic: bool = False


class _Info(msgspec.Struct):
    platform_version: int
    rank_id: int = -1
    cpus: list[_Cpu] = msgspec.field(default_factory=list, name="CPU")
    devices: list[_DeviceInfo] = msgspec.field(default_factory=list, name="DeviceInfo")
    label: _Label = msgspec.field(default_factory=_Label, name=LABEL_KEY)


class _StartInfo(msgspec.Struct):
    epoch_us: int = msgspec.field(name="collectionTimeBegin")
    monotonic_ns: int = msgspec.field(name="clockMonotonicRaw")


@dataclass(frozen=True)
class Clock:
    """A counter that read `tick` at `epoch_ns`. A double cannot hold nanoseconds since 1970, so all is integer."""

    tick: int
    epoch_ns: int
    hertz: int

    def to_epoch_ns(self, ticks: Array) -> Array:
        seconds, rest = np.divmod((ticks - np.uint64(self.tick)).astype(np.int64), self.hertz)
        times: Array = seconds * _GIGA + rest * _GIGA // self.hertz + self.epoch_ns
        return times

    def span_us(self, first: Array, last: Array) -> Array:
        """Not cut to nanoseconds, so that sums do not drift."""
        span: Array = (last - first).astype(np.int64) * (1e6 / self.hertz)
        return span


@dataclass(frozen=True)
class CoreKind:
    """How many cube or vector cores a device has, and what their counters count."""

    count: int
    group: str
    events: tuple[int, ...]


@dataclass(frozen=True)
class Cores:
    mhz: float
    cube: CoreKind
    vector: CoreKind


def hertz(mhz: str) -> int:
    """Raises ValueError unless `mhz` is a rate that `Clock` can work with in 64 bits."""
    if not 0.001 <= float(mhz) <= 9000:
        raise ValueError(mhz)
    return round(float(mhz) * 10**6)


class Metadata:
    """The files beside the `data` folder of the host or of one device. Raises InputError for one that is unusable."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._suffix = "" if folder.name == "host" else "." + folder.name.removeprefix("device_")
        self._info = self._json("info.json", _Info)
        self.synthetic = self._info.label.synthetic
        self.rank = self._info.rank_id if 0 <= self._info.rank_id < 2**31 else None

    @property
    def family(self) -> Family:
        platform = self._info.platform_version
        if platform not in FAMILIES:
            known = ", ".join(f"{number} ({family.name})" for number, family in FAMILIES.items())
            raise InputError(f"{self._path('info.json')}: cannot decode platform_version {platform}; known: {known}")
        return FAMILIES[platform]

    def device_clock(self) -> Clock:
        rate = self._hertz(self._device.hwts_frequency or self.family.tick_mhz)
        return Clock(self._logged("dev_start.log", "cntvct"), self._counter_read_ns(), rate)

    def host_clock(self) -> Clock:
        """The host stamps its records with its counter or, where that has no known rate, with nanoseconds."""
        if self._host_mhz:
            return Clock(self._logged("host_start.log", "cntvct"), self._counter_read_ns(), self._hertz(self._host_mhz))
        monotonic = self._logged("host_start.log", "clock_monotonic_raw")
        return Clock(monotonic, self._epoch_ns(monotonic), _GIGA)

    def is_level_0(self) -> bool:
        level = self._json("sample.json", _Level)
        return (level.older or level.prof_level) in ("l0", "level0")

    def counts_each_task(self) -> bool:
        options = self._json("sample.json", _Options)
        return (options.ai_core_profiling, options.ai_core_profiling_mode) == ("on", "task-based")

    def cores(self) -> Cores:
        options, device = self._json("sample.json", _Options), self._device
        if not 0 < device.ai_core_num < 2**16 or not 0 <= device.aiv_num < 2**16:
            raise InputError(f"{self._path('info.json')}: ai_core_num or aiv_num is no count of cores")
        return Cores(
            self._hertz(device.aic_frequency) / 10**6,
            CoreKind(device.ai_core_num, options.ai_core_metrics, self._events(options.ai_core_profiling_events)),
            CoreKind(
                device.aiv_num or device.ai_core_num, options.aiv_metrics, self._events(options.aiv_profiling_events)
            ),
        )

    @property
    def _host_mhz(self) -> str:
        return self._info.cpus[0].mhz if self._info.cpus else ""

    @property
    def _device(self) -> _DeviceInfo:
        return self._info.devices[0] if self._info.devices else _DeviceInfo()

    def _events(self, text: str) -> tuple[int, ...]:
        try:
            return tuple(int(event, 16) for event in text.split(",") if event)
        except ValueError:
            raise InputError(f"{self._path('sample.json')}: {text!r} is no list of events") from None

    def _counter_read_ns(self) -> int:
        """When the logged counter was read: `cntvct_diff` of the host's ticks after the monotonic clock."""
        host_hertz = self._hertz(self._host_mhz or "1000")
        delay = (self._logged("host_start.log", "cntvct_diff", 0) * _GIGA + host_hertz // 2) // host_hertz
        return self._epoch_ns(self._logged("host_start.log", "clock_monotonic_raw") + delay)

    def _epoch_ns(self, monotonic: int) -> int:
        start = self._json("start_info", _StartInfo)
        epoch_ns = start.epoch_us * 1000 - start.monotonic_ns + monotonic
        if not 0 <= epoch_ns < 2**63:
            raise InputError(f"{self._path('start_info')}: with host_start.log it gives an impossible start time")
        return epoch_ns

    def _hertz(self, mhz: str) -> int:
        try:
            return hertz(mhz)
        except ValueError:
            raise InputError(f"{self._path('info.json')}: {mhz!r} is no clock rate in MHz") from None

    def _path(self, name: str) -> Path:
        return self._folder / (name if name == "sample.json" else name + self._suffix)

    def _text(self, name: str) -> str:
        try:
            return self._path(name).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"{self._path(name)}: {error.strerror}") from None

    def _json(self, name: str, shape: type[_T]) -> _T:
        try:
            return msgspec.json.decode(self._text(name), type=shape, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{self._path(name)}: {error}") from None

    def _logged(self, name: str, key: str, default: int | None = None) -> int:
        match = re.search(rf"^{key}: *([0-9]{{1,19}})\s*$", self._text(name), re.MULTILINE)
        if match:
            return int(match[1])
        if default is None:
            raise InputError(f"{self._path(name)}: no line gives {key} as a number")
        return default
