"""A timeline in the Trace Event format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
from collections.abc import Iterator

import polars as pl

from npurig.profiling.export import FORMAT_VERSION, ROWS_PER_PART, described_ops
from npurig.profiling.layouts import NO_STREAM
from npurig.profiling.profile import Profile

_HOST_PID, _FIRST_DEVICE_PID = 1, 2


def trace_parts(profile: Profile) -> Iterator[bytes]:
    """Times count from the first event, because a viewer's doubles cannot hold nanoseconds since 1970."""
    stamps = pl.concat(
        [
            profile.api["start_ns"],
            profile.tasks["start_ns"],
            profile.ops["start_ns"],
            profile.tasks["issued_ns"].drop_nulls(),
        ]
    )
    origin: int = stamps.to_frame().min().item() or 0
    facts = {"format": FORMAT_VERSION, "family": profile.family, "synthetic": profile.synthetic}
    head = {"displayTimeUnit": "ns", "otherData": {**facts, "origin_ns": str(origin)}}
    names = ",\n".join(map(json.dumps, _names(profile)))
    yield f'{json.dumps(head)[:-1]}, "traceEvents": [\n{names}'.encode()
    for events in _events(profile, origin):
        for part in events.iter_slices(ROWS_PER_PART):
            yield (",\n" + part.write_ndjson().rstrip("\n").replace("\n", ",\n")).encode()
    yield b"\n]}\n"


def _names(profile: Profile) -> Iterator[dict[str, object]]:
    label = " (synthetic times)" if profile.synthetic else ""
    yield {"ph": "M", "name": "process_name", "pid": _HOST_PID, "args": {"name": f"Host{label}"}}
    for device in profile.devices:
        name = f"Device {device}, {profile.family}{label}"
        yield {"ph": "M", "name": "process_name", "pid": _FIRST_DEVICE_PID + device, "args": {"name": name}}
    for device, stream in profile.tasks.select("device", "stream").drop_nulls().unique(maintain_order=True).iter_rows():
        place = {"pid": _FIRST_DEVICE_PID + device, "tid": stream}
        yield {"ph": "M", "name": "thread_name", **place, "args": {"name": f"Stream {stream}"}}


def _events(profile: Profile, origin: int) -> Iterator[pl.DataFrame]:
    def at(column: str) -> pl.Expr:
        return (pl.col(column) - origin) / 1000

    span = {"ph": pl.lit("X"), "ts": at("start_ns"), "dur": pl.col("duration_ns") / 1000}
    on_host = {"pid": pl.lit(_HOST_PID), "tid": pl.col("thread")}
    on_device = {"pid": pl.col("device") + _FIRST_DEVICE_PID, "tid": pl.col("stream").fill_null(NO_STREAM)}
    calls = profile.api.sort("start_ns", "duration_ns", descending=[False, True])  # a viewer nests them in this order
    yield calls.select(
        name=pl.concat_str("name", "item", separator=" ", ignore_nulls=True), cat="level", **span, **on_host
    )

    others = profile.tasks.filter(pl.col("op").is_null())
    yield others.select(name="task_type", cat=pl.lit("task"), **span, **on_device, args=pl.struct("task"))
    details = pl.struct("task", "op_type", "core", "call", "blocks", "^(in|out)put_(shape|dtype)$")
    yield described_ops(profile).select("name", cat=pl.lit("op"), **span, **on_device, args=details)

    launched = profile.tasks.drop_nulls(["op", "issued_ns"])
    arrow = {"name": pl.lit("launch"), "cat": pl.lit("HostToDevice"), "id": pl.col("op") + 1}
    # An arrow needs a span to start from, and CANN records no call around some launches.
    issue = {"ph": pl.lit("X"), "ts": at("issued_ns"), "dur": pl.lit(0)}
    yield launched.select(**on_host, name=pl.lit("issue"), cat=pl.lit("runtime"), **issue)
    yield launched.select(**arrow, ph=pl.lit("s"), ts=at("issued_ns"), **on_host)
    yield launched.select(**arrow, ph=pl.lit("f"), bp=pl.lit("e"), ts=at("start_ns"), **on_device)
