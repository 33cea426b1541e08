"""What the parser of CANN 8.0.RC1 wrote otherwise than today's. Each difference is undone exactly, and named."""

import json
import re
from decimal import Decimal

_TIMES = ("Task Start Time(us)", "task_start(us)", "task_stop(us)")


class OlderExporter:
    """Called with our rows and Huawei's, it returns both as far as the versions agree. `found` says what it undid."""

    def __init__(self, profile, folder):
        self.found = set()
        self._profile, self._folder = profile, folder

    def __call__(self, table, ours, theirs):
        if table == "op_summary":
            theirs = self._with_plain_formats(self._without_control_tasks(theirs))
        if table == "api_statistic":
            ours, theirs = self._without_calls_since_boot(ours, theirs)
        if table == "task_time":
            theirs = self._with_kernels_as_today(theirs)
        return ours, self._on_todays_clock(ours, theirs)

    def _without_control_tasks(self, rows):
        kept = [row for row in rows if (row.get("Model ID"), row.get("Op Name")) != ("-1", "N/A")]
        return self._noted(rows, kept, "lists control tasks as ops where no kernel ran")

    def _with_plain_formats(self, rows):
        plain = [
            {name: cell.replace("FORMAT_", "") if name.endswith("Formats") else cell for name, cell in row.items()}
            for row in rows
        ]
        return self._noted(rows, plain, "writes FORMAT_ND for ND")

    def _without_calls_since_boot(self, ours, theirs):
        """A call that began before the capture has the start 0. Its row cannot be compared."""
        uptime_us = self._start_info("host/start_info")[1] // 1000
        names = {row["API Name"] for row in theirs if Decimal(row.get("Max(us)", 0)) > uptime_us * Decimal("0.99")}
        if names:
            self.found.add(f"times {', '.join(sorted(names))} from the host's boot, so that row is not compared")
        return ([row for row in rows if row.get("API Name") not in names] for rows in (ours, theirs))

    def _with_kernels_as_today(self, rows):
        tasks = self._profile.tasks.join(self._profile.ops.select("op", "name"), on="op").drop_nulls("core")
        today = {
            (str(task["stream"]), str(task["task"]), task["name"], task["task_type"]): {
                "kernel_name": task["kernel"] or "N/A",
                "kernel_type": task["core"],
            }
            for task in tasks.iter_rows(named=True)
        }
        key = ("stream_id", "task_id", "kernel_name", "kernel_type")
        renamed = [row | today.get(tuple(map(row.get, key)), {}) for row in rows]
        return self._noted(rows, renamed, "gives a task its op's name and the runtime's type")

    def _on_todays_clock(self, ours, theirs):
        for device in map(str, self._profile.devices):
            own, other = ([row for row in rows if row.get("Device_id") == device] for rows in (ours, theirs))
            times = [name for name in _TIMES if own and other and name in own[0] and name in other[0]]
            if not times:
                continue
            ahead = min(Decimal(row[times[0]]) for row in own) - min(Decimal(row[times[0]]) for row in other)
            shift = self._clock_shift_us(device)
            if abs(ahead - shift) < abs(ahead) and abs(ahead) > Decimal("0.002"):
                self.found.add("sets a device's clock by the host's start_info, and ignores cntvct_diff")
                for row in other:
                    row.update({name: str(Decimal(row[name]) + shift) for name in times})
        return theirs

    def _clock_shift_us(self, device):
        """By how much today's times are later. It follows from the capture's files, and is not fitted."""
        side = f"device_{device}"
        (host_epoch, host_clock), (epoch, clock) = map(
            self._start_info, ("host/start_info", f"{side}/start_info.{device}")
        )
        delay = re.search(r"cntvct_diff: *([0-9]+)", self._text(f"{side}/host_start.log.{device}"))
        cpus = json.loads(self._text(f"{side}/info.json.{device}")).get("CPU") or [{}]
        mhz = Decimal(cpus[0].get("Frequency") or 1000)
        return Decimal((epoch - clock) - (host_epoch - host_clock)) / 1000 + (int(delay[1]) if delay else 0) / mhz

    def _start_info(self, name):
        """The nanoseconds since 1970 and since the host's boot, at one moment."""
        info = json.loads(self._text(name))
        return int(info["collectionTimeBegin"]) * 1000, int(info["clockMonotonicRaw"])

    def _text(self, name):
        return (self._folder / name).read_text(encoding="utf-8-sig")

    def _noted(self, before, after, habit):
        if before != after:
            self.found.add(habit)
        return after
