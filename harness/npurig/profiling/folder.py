"""Reading a capture's sliced files as whole records. Nothing here writes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from npurig.profiling.layouts import Array, Bytes, Layout
from npurig.profiling.problems import Problem, ProblemKind

_SLICE = re.compile(r"(.+)\.slice_([0-9]+)")


def data_size(capture: Path) -> int:
    return sum(path.stat().st_size for path in capture.glob("*/data/*.slice_*[0-9]") if path.is_file())


def meter(capture: Path, progress: Callable[[float], object] | None) -> Callable[[int], None]:
    """A function that takes counts of bytes read, and tells `progress` their share of the capture so far."""
    total, done = data_size(capture) if progress else 0, 0

    def on_read(count: int) -> None:
        nonlocal done
        done += count
        if progress and total:
            progress(min(1.0, done / total))

    return on_read


class DataFolder:
    """The `data` folder of the host or of one device. Damage is appended to `problems`, and the rest is read."""

    def __init__(self, capture: Path, side: str, problems: list[Problem], on_read: Callable[[int], None]) -> None:
        self._on_read = on_read
        self._opened: set[str] = set()
        self.not_decoded: set[str] = set()
        self._capture = capture
        self._folder = capture / side / "data"
        self._problems = problems
        self._slices: dict[str, dict[int, Path]] = {}
        gone: dict[Path, str] = {}
        for path in sorted(self._folder.glob("*.slice_*")):
            if match := _SLICE.fullmatch(path.name):
                self._slices.setdefault(match[1], {})[int(match[2])] = path
            elif path.suffix in (".done", ".complete") and not path.with_suffix("").exists():
                gone[path.with_suffix("")] = path.suffix
        for path, mark in gone.items():
            self.report("missing-file", f"only its {mark} file is left", path)
        self._gone = set(gone)

    def report(self, kind: ProblemKind, detail: str, path: Path, offset: int | None = None) -> None:
        self._problems.append(Problem(kind, detail, path.relative_to(self._capture).as_posix(), offset))

    def report_on(self, kind: ProblemKind, stem: str, detail: str) -> None:
        """Report something that is true of the files of `stem` together."""
        self.report(kind, detail, self._folder / f"*.{stem}.*")

    def leave(self, kind: str) -> None:
        """Name a kind of record that is there and is not decoded."""
        self.not_decoded.add(kind)

    def has(self, stem: str) -> bool:
        return any(name.endswith(stem) for name in self._slices)

    def require(self, stem: str, reason: str) -> None:
        if not self.has(stem) and not self._is_reported(stem):
            self.report_on("missing-file", stem, reason)

    def report_lost_end(self, stem: str, evidence: str) -> None:
        if not self._is_reported(stem):
            self.report_on("missing-file", stem, f"the last slice is gone: {evidence}")

    def _is_reported(self, stem: str) -> bool:
        return any(problem.file and stem in problem.file for problem in self._problems)

    def check_unread(self) -> None:
        """Name the files that we do not decode. They may be cut short too."""
        for name in sorted(self._slices.keys() - self._opened):
            self.leave(re.sub(r"^(un)?aging\.|\.[0-9]+$", "", name))
            for number, path in sorted(self._slices[name].items()):
                self._check_slice_before(name, number)
                self._lost_bytes(path, path.stat().st_size)

    def records(self, layout: Layout, *names: str) -> Array:
        """The intact records of the files called `names`, each joined from its slices."""
        size = layout.dtype.itemsize
        parts = [part for name in names for part in self._whole_records(layout, name)]
        # Joined as bytes, because numpy repacks a structured dtype that has gaps.
        rows = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, size), np.uint8), *parts])
        return rows.reshape(-1).view(layout.dtype)

    def entries(self, *names: str) -> dict[str, str]:
        """The `key:value` lines of a dictionary."""
        entries: dict[str, str] = {}
        for name in names:
            rest, headless = b"", False
            for path, data, lost, last in self._read(name):
                *lines, rest = (rest + data.tobytes()).split(b"\n")
                pairs = [line.decode(errors="replace").rstrip("\r").partition(":") for line in lines]
                entries.update((key, value) for key, colon, value in pairs if colon)
                if broken := sum(bool(key) and not colon for key, colon, _ in pairs[headless:]):
                    self.report("bad-record", f"skipped {broken} line(s) with no colon", path)
                if rest and last and not lost:
                    self.report("truncated", "the last line has no end", path, max(0, data.size - len(rest)))
                headless = bool(lost)
                rest = b"" if lost else rest
        return entries

    def _read(self, name: str) -> Iterator[tuple[Path, Bytes, int, bool]]:
        """Each slice in order: its path, its bytes, how many its end lacks, and whether no slice follows it."""
        self._opened.add(name)
        slices = self._slices.get(name, {})
        for number, path in sorted(slices.items()):
            self._check_slice_before(name, number)
            data = np.fromfile(path, np.uint8)
            self._on_read(data.size)
            yield path, data, self._lost_bytes(path, data.size), number + 1 not in slices

    def _check_slice_before(self, name: str, number: int) -> None:
        before = self._folder / f"{name}.slice_{number - 1}"
        if number and number - 1 not in self._slices[name] and before not in self._gone:
            self.report("missing-file", "a later slice exists, so this one was lost or aged out", before)

    def _lost_bytes(self, path: Path, size: int) -> int:
        if lost := max(0, _declared_size(path) - size):
            self.report("truncated", f"{lost} bytes fewer than its .done file declares", path, size)
        return lost

    def _whole_records(self, layout: Layout, name: str) -> Iterator[Bytes]:
        size = layout.dtype.itemsize
        nothing = np.empty(0, np.uint8)
        begun, skip = nothing, 0  # the start of a record that straddles slices; the tail of one whose start is lost
        for path, data, lost, last in self._read(name):
            expected = skip or -begun.size % size
            start = _first_record(layout, data, expected)
            if start != expected:
                self.report("truncated", "it does not go on where the slice before it stops", path, 0)
            if start == expected and begun.size:
                data, start = np.concatenate([begun, data]), -begun.size
            else:
                data = data[start:]
            count = data.size // size
            rows, begun, skip = data[: count * size].reshape(count, size), data[count * size :], 0
            yield self._usable(layout, rows, path, start)
            if lost:
                begun, skip = nothing, -(begun.size + lost) % size
            elif last and begun.size:
                detail = f"the last record has {begun.size} of its {size} bytes"
                self.report("truncated", detail, path, max(0, start + count * size))
                begun = nothing

    def _usable(self, layout: Layout, rows: Bytes, path: Path, start: int) -> Bytes:
        if layout.magic is None:
            return rows
        marked, known = _marked(layout, rows), _known(layout, rows)
        faults: list[tuple[ProblemKind, Array, str]] = [
            ("bad-record", ~marked, f"without the mark {layout.magic:#x}"),
            ("unknown-record", marked & ~known, "of a kind that does not belong in this file"),
        ]
        for kind, bad, what in faults:
            if bad.any():
                offset = max(0, start + int(bad.argmax()) * layout.dtype.itemsize)
                self.report(kind, f"skipped {np.count_nonzero(bad)} record(s) {what}", path, offset)
        good = marked & known
        return rows if good.all() else rows[good]


def _declared_size(path: Path) -> int:
    done = Path(f"{path}.done")
    match = re.search(rb"filesize:([0-9]{1,18})", done.read_bytes()) if done.is_file() else None
    return int(match[1]) if match else 0


def _marked(layout: Layout, rows: Bytes) -> Array:
    marked: Array = rows.reshape(-1).view(layout.dtype)["magic"] == layout.magic
    return marked


def _known(layout: Layout, rows: Bytes) -> Array:
    records, known = rows.reshape(-1).view(layout.dtype), np.ones(len(rows), bool)
    if layout.functions is not None:
        known &= np.isin(records["head"] & 0x3F, layout.functions)
    if layout.level is not None:
        known &= np.isin(records["level"], (layout.level, *layout.other_levels))
    return known


def _first_record(layout: Layout, data: Bytes, expected: int) -> int:
    """Where records start in a slice: at `expected`, unless their marks show that bytes were lost before it."""
    if layout.magic is None:
        return expected
    size = layout.dtype.itemsize

    def share_marked(start: int) -> float:
        count = min(64, (data.size - start) // size)
        rows = data[start : start + count * size]
        return float(_marked(layout, rows).mean()) if count > 0 else 0.0

    if share_marked(expected) > 0:
        return expected
    best = max(range(size), key=share_marked)
    return best if share_marked(best) > 0.5 else expected
