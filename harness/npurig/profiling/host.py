"""The host's side of a capture: which tasks were issued, by which launch, with which tensors."""

from __future__ import annotations

import numpy as np
import polars as pl

from npurig.profiling import enums, layouts, schemas
from npurig.profiling.columns import frame, named, with_batches
from npurig.profiling.folder import DataFolder
from npurig.profiling.layouts import Array
from npurig.profiling.metadata import Clock

_LIFETIMES = ("unaging", "aging")
_RANKS = np.array([(used ^ used + 1).bit_length() - 1 for used in range(256)], np.uint8)  # the lowest bit that is 0
_KERNEL_TYPES = "^(KERNEL|FFTS_PLUS|STARS_COMMON)"


class Host:
    """The host's records as tables. `launch` numbers the op launches, and ties the tables together."""

    def __init__(self, data: DataFolder, family: layouts.Family, clock: Clock) -> None:
        self._clock = clock
        self._data = data
        self._family = family
        self._strings = data.entries(*(f"{lifetime}.{layouts.HASHES}" for lifetime in _LIFETIMES))
        self._type_names = data.entries(*(f"{lifetime}.{layouts.TYPE_NAMES}" for lifetime in _LIFETIMES))
        spec = self._records(layouts.STREAM_SPEC)
        # None if the record that says so is lost. Older runtimes write no such file, and have only narrow ids.
        self.wide_streams = None if data.has(layouts.STREAM_SPEC.stem) and not spec.size else bool(spec["wide"].any())

        api = frame(self._records(layouts.API), "level", "type", "thread", "request", "begin", "end", "item")
        self._models = self._model_calls(api)
        self._api = api = api.filter(pl.col("begin") > 0, pl.col("end") != layouts.POINT_EVENT).sort("begin")
        self._launches = api.filter(level=layouts.LEVEL_NODE, type=layouts.TYPE_LAUNCH).with_row_index("launch")
        is_aclnn = (pl.col("type") // 2**16).is_in([layouts.ACLNN_BUILTIN, layouts.ACLNN_CUSTOM])
        self._calls = api.filter(is_aclnn, level=layouts.LEVEL_ACL)
        for level in set(api["level"].unique()) - layouts.LEVELS.keys():
            data.leave(f"calls of level {level}")

    def _model_calls(self, api: pl.DataFrame) -> pl.DataFrame:
        """The outermost calls that load or run a `model`. One may be recorded as two points, its start and its end."""
        is_point, of_model = pl.col("end") == layouts.POINT_EVENT, pl.col("level") == layouts.LEVEL_MODEL
        for level in api.filter(is_point, ~of_model)["level"].unique():
            self._data.leave(f"point events of the {layouts.LEVELS.get(level, level)} level")
        calls, key = api.filter(of_model, pl.col("begin") > 0).sort("begin"), ("thread", "type", "request", "item")
        points = calls.filter(is_point).with_columns(end=pl.col("begin").shift(-1).over(key))
        points = points.filter(pl.int_range(pl.len()).over(key) % 2 == 0)
        if points["end"].has_nulls():
            self._data.leave("a model's call that has no end")
        calls = _outermost(pl.concat([calls.filter(~is_point), points.drop_nulls("end")]).sort("begin"))
        return calls.with_columns(model="item", is_loaded=pl.col("type") == layouts.TYPE_MODEL_LOAD)

    def strings(self, hashes: pl.Series) -> pl.Series:
        """The strings of `hashes`. One that the dictionary lacks stays a number."""
        return named(hashes, lambda value: self._strings.get(str(value), str(value)))

    def knows(self, value: int) -> bool:
        return str(value) in self._strings

    def api(self) -> pl.DataFrame:
        """Every call, by start time. `item` is what a launch launched, and a communication call is named by it."""
        api = self._api.filter(pl.col("level").is_in(list(layouts.LEVELS)), pl.col("end") >= pl.col("begin"))
        begin, end = api["begin"].to_numpy(), api["end"].to_numpy()
        start_ns = self._clock.to_epoch_ns(begin)
        kinds = api["level"].cast(pl.UInt64) * 2**32 + api["type"]
        names = named(kinds, lambda kind: self._type_names.get(f"{kind >> 32}_{kind % 2**32}", str(kind % 2**32)))
        if unnamed := sum(f"{kind >> 32}_{kind % 2**32}" not in self._type_names for kind in kinds.unique()):
            self._data.report_lost_end(layouts.TYPE_NAMES, f"{unnamed} kind(s) of call have no name")
        items = self.strings(api.select(pl.when(pl.col("item") != 0).then("item")).to_series())
        return api.select(
            level=named(api["level"], layouts.LEVELS.get),
            name=pl.coalesce(pl.when(pl.col("level") == layouts.LEVEL_HCCL).then(items), names),
            item=items,
            thread="thread",
            start_ns=pl.Series(start_ns),
            duration_ns=pl.Series(self._clock.to_epoch_ns(end) - start_ns),
            duration_us=pl.Series(self._clock.span_us(begin, end)),
        )

    def tasks(self) -> pl.DataFrame:
        """Every task issued. `kernel` and `name` are hashes. `name` is null unless the task is a named kernel.

        A task of a collective has the hash `part`, and `is_main` if it is on the collective's main stream.
        """
        records = self._records(self._family.task_track)
        if records.size:
            for stem in (layouts.API.stem, layouts.TYPE_NAMES):
                self._data.require(stem, "every capture that has tasks has one")
        tasks = frame(records, "thread", "time", "device", "stream", "task", "task_type", "kernel")
        tasks = tasks.with_columns(
            pl.col("device", "stream", "task").cast(pl.UInt32),
            task_type=self._type_name(layouts.LEVEL_RUNTIME, tasks["task_type"]),
            flip=0 if self._family.device_wide_ids else frame(records, "flip")["flip"],
        ).filter(pl.col("device") < 2**12)  # the top four bits mark a task of a network card
        tasks = tasks.filter(pl.col("task_type").ne_missing("MAINTENANCE"))  # it may follow its stream's last flip
        is_flip = pl.col("task_type").eq_missing("FLIP_TASK")
        flips = tasks.clear() if self._family.device_wide_ids else tasks.filter(is_flip)
        tasks = pl.concat(
            with_batches(own, flips.filter(device=device), "time")
            for (device,), own in (tasks.filter(~is_flip).partition_by("device", as_dict=True) or {(0,): tasks}).items()
        )

        # Only the outermost calls are the user's: steps such as tiling are recorded inside them.
        calls = _outermost(self._calls)
        calls = calls.with_columns(call=self._type_name(layouts.LEVEL_ACL, calls["type"])).with_row_index("call_id")
        tasks = _inside(_inside(tasks, self._launches, "launch", "item"), calls, "call_id", "call")
        parts = self._api.filter(level=layouts.LEVEL_HCCL).rename({"item": "part"})
        parts = parts.with_columns(is_main=self._type_name(layouts.LEVEL_HCCL, parts["type"]).eq_missing("master"))
        tasks = _inside(_inside(tasks, self._models, "model", "is_loaded"), parts, "part", "is_main")
        is_kernel = pl.col("task_type").str.contains(_KERNEL_TYPES).fill_null(True)
        kernel = pl.when(pl.col("kernel") != 0).then("kernel")
        return tasks.with_columns(
            kernel=kernel,
            name=pl.when(is_kernel).then(pl.coalesce("item", kernel)),
            issued_ns=pl.Series(self._clock.to_epoch_ns(tasks["time"].to_numpy())),
        ).drop("item", "flip", "time")

    def nodes(self) -> pl.DataFrame:
        """What level 1 adds about an op, for each `launch` and `node`, which is the hash of the name in the record."""
        fields = ("thread", "time", "name", "core", "op_type", "blocks", "mix_ratio", "hf32")
        nodes = pl.concat(
            frame(self._records(layouts.NODE, lifetime), *fields).with_columns(state=pl.lit(state))
            for lifetime, state in zip(_LIFETIMES, ("static", "dynamic"), strict=True)
        )
        if late := nodes.filter(pl.col("time") > self._launches.select(pl.col("end").max().fill_null(0)).item()).height:
            self._data.report_lost_end(layouts.API.stem, f"{late} op(s) were described after the last launch")
        nodes = self._launched(nodes).unique(["launch", "name"], keep="last", maintain_order=True)
        blocks = pl.col("blocks").cast(pl.UInt32)
        return nodes.select(
            "launch",
            "state",
            blocks,
            node="name",
            op_type=self.strings(nodes["op_type"]),
            core=named(nodes["core"], lambda code: enums.CORES.get(code, str(code))),
            mix_blocks=blocks * pl.col("mix_ratio"),
            hf32=pl.col("hf32") != 0,
        )

    def contexts(self) -> pl.DataFrame:
        """The name of the op that each sub-task of a launch runs."""
        records = self._records(layouts.CONTEXTS)
        records = records[records["level"] == layouts.LEVEL_NODE]
        owners = self._owners(records, layouts.CONTEXTS)
        rows, ids = _entries(records, owners)
        contexts = owners[rows].select("launch", context=pl.Series(ids), context_name="name")
        return contexts.unique(["launch", "context"], keep="last")

    def tensors(self, ops: pl.DataFrame) -> pl.DataFrame:
        """The tensors of `ops`, which has `op`, `launch` and `node`, by op and then in the order recorded."""
        records = self._records(layouts.TENSORS)
        owners = self._owners(records, layouts.TENSORS).rename({"name": "node"})
        owners = owners.join(ops, on=["launch", "node"]).sort("op", "record")
        rows, entries = _entries(records, owners)
        del records
        dims = np.ascontiguousarray(entries["dims"])
        codes = frame(entries, "role", "dtype", "format")
        del entries
        # A byte for each tensor, with a bit for each dim that is not 0.
        used = np.packbits(dims.reshape(-1) != 0, bitorder="little")
        rank = _RANKS[used]
        raw_dims = pl.Series(dims.reshape(-1)).reshape((-1, layouts.MAX_RANK))
        return codes.select(
            op=owners["op"].gather(rows),
            role=named(codes["role"], lambda code: enums.ROLES.get(code, str(code))),
            shape=pl.lit(raw_dims).arr.to_list().list.head(pl.lit(pl.Series(rank))),
            dtype=named(codes["dtype"], lambda code: enums.DTYPES.get(code, str(code))),
            format=named(codes["format"], enums.format_name),
            raw_dims=raw_dims,
            ambiguous=pl.Series(used >> rank != 0),
        )

    def fusions(self) -> pl.DataFrame:
        """The ops that the compiler of each model made out of several."""
        names = frame(self._records(layouts.MODEL_NAMES), "thread", "time", "name")
        names = _inside(names, self._models, "model").unique("model", keep="last")
        names = names.select("model", model_name=self.strings(names["name"]))
        records = self._records(layouts.FUSIONS)
        heads = self._heads(records, layouts.FUSIONS)
        rows, hashes = _entries(records, heads)
        originals = heads[rows].select("record", original_ops=self.strings(pl.Series(hashes)))
        sizes = frame(records, *(name for name in schemas.FUSIONS if name.endswith("_bytes"))).with_row_index("record")
        fusions = _inside(heads.with_columns(name=self.strings(heads["name"])), self._models, "model")
        for other in (originals.group_by("record").agg("original_ops"), sizes):
            fusions = fusions.join(other, on="record", how="left")
        return schemas.fitted(fusions.join(names, on="model", how="left").sort("time", "record"), schemas.FUSIONS)

    def collectives(self) -> pl.DataFrame:
        """For each `launch` of a collective, its name and what the records inside it say."""
        fields = ("dtype", "algorithm", "count", "group")
        ops = self._launched(frame(self._records(layouts.COLLECTIVES), "thread", "time", *fields))
        tasks = self._launched(frame(self._records(layouts.COLLECTIVE_TASKS), "thread", "time", "group", "ranks"))
        parts = self._launched(self._api.filter(level=layouts.LEVEL_HCCL).select("thread", time="begin"))
        rows = self._launches.join(parts, on="launch", how="semi").select("launch", "item")
        rows = rows.join(ops.select("launch", *fields).unique("launch", keep="last"), on="launch", how="left")
        rows = rows.join(tasks.select("launch", "group", "ranks").unique("launch"), on="launch", how="left")
        rows = rows.with_columns(group_hash=pl.coalesce("group_right", "group"))
        return rows.select(
            *("launch", "count", "ranks", "group_hash"),
            name=self.strings(rows["item"]),
            group=self.strings(rows["group_hash"]),
            algorithm=self.strings(rows["algorithm"]),
            dtype=named(rows["dtype"], lambda code: enums.COLLECTIVE_DTYPES.get(code, str(code))),
        )

    def _records(self, layout: layouts.Layout, *lifetimes: str) -> Array:
        return self._data.records(layout, *(f"{lifetime}.{layout.stem}" for lifetime in lifetimes or _LIFETIMES))

    def _owners(self, records: Array, layout: layouts.Layout) -> pl.DataFrame:
        return self._launched(self._heads(records, layout))

    def _heads(self, records: Array, layout: layouts.Layout) -> pl.DataFrame:
        """For records that hold several entries: the `record` number, `count` and `name`."""
        room = records["entries"].shape[1]
        if overfull := np.count_nonzero(records["count"] > room):
            self._data.report_on(
                "bad-record", layout.stem, f"skipped {overfull} record(s) that claim more than {room} entries"
            )
        heads = frame(records, "thread", "time", "name", "count").with_row_index("record")
        return heads.filter(pl.col("count") <= room)

    def _launched(self, records: pl.DataFrame) -> pl.DataFrame:
        return _inside(records, self._launches, "launch").drop_nulls("launch")

    def _type_name(self, level: int, codes: pl.Series) -> pl.Series:
        return named(codes, lambda code: self._type_names.get(f"{level}_{code}"))


def _entries(records: Array, owners: pl.DataFrame) -> tuple[Array, Array]:
    """The used entries of the records in `owners`, and first the row in `owners` of each."""
    entries = records["entries"]
    rows, slots = np.nonzero(np.arange(entries.shape[1]) < owners["count"].to_numpy()[:, None])
    plain = entries.view(f"V{entries.dtype.itemsize}")  # numpy would copy a struct field by field
    return rows, plain[owners["record"].to_numpy()[rows], slots].view(entries.dtype)


def _outermost(spans: pl.DataFrame) -> pl.DataFrame:
    return spans.filter((pl.col("end") > pl.col("end").cum_max().shift(1).over("thread")).fill_null(True))


def _inside(records: pl.DataFrame, spans: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Add `columns` of the span that was open on the record's thread at its time, or nulls. `spans` is sorted."""
    joined = records.sort("time", maintain_order=True).join_asof(
        spans.select("thread", "begin", "end", *columns),
        left_on="time",
        right_on="begin",
        by="thread",
        check_sortedness=False,
    )
    return joined.with_columns(pl.when(pl.col("time") <= pl.col("end")).then(pl.col(columns))).drop("begin", "end")
