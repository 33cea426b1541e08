"""Finding captures, be they raw or only exported tables, in folders and archives."""

from __future__ import annotations

import re
from pathlib import Path

from npurig.device.errors import InputError
from npurig.files.paths import walk
from npurig.profiling.archives import is_archive, on_disk

_PACKED = re.compile(r"(.+?)(\.(zip|tar|tgz|gz|bz2|xz|zst|7z|rar))+", re.IGNORECASE)
_CAPTURE_NAME = re.compile(r"PROF_.*|.*_ascend_(pt|ms)")
_SLICE_AND_STAMP = r"(?:_slice_([0-9]+))?(?:_([0-9]+))?\.csv"
_OP_TABLE = re.compile(f"(kernel_details|op_summary){_SLICE_AND_STAMP}", re.IGNORECASE)
_OUTPUT_FOLDERS = ("ASCEND_PROFILER_OUTPUT", "mindstudio_profiler_output")


def _sides(folder: Path) -> list[Path]:
    return [folder / "host", *folder.glob("device_[0-9]*")]


def has_records(folder: Path) -> bool:
    return any(any(side.glob("data/*.slice_*")) for side in _sides(folder))


def _is_raw(folder: Path) -> bool:
    """Whole or not, and under any name."""
    return has_records(folder) or any(any(side.glob("info.json*")) for side in _sides(folder))


def op_tables(path: Path) -> dict[int, Path]:
    """The newest table of ops that was exported into a capture, by slice number. `path` may be the table itself."""
    if path.is_file():
        return {0: path} if path.suffix.lower() == ".csv" else {}
    for folder in (*(path / name for name in _OUTPUT_FOLDERS), path):
        if slices := newest_export(folder, "kernel_details|op_summary"):
            return slices
    return {}


def newest_export(folder: Path, table: str) -> dict[int, Path]:
    """The files of the last export of a table into `folder`, by slice number."""
    names = (re.fullmatch(f"({table}){_SLICE_AND_STAMP}", each.name, re.IGNORECASE) for each in folder.glob("*"))
    files = sorted((int(name[3] or 0), int(name[2] or 0), folder / name[0]) for name in names if name)
    # Each slice bears the time at which it was written, so an export is its first slice and what follows.
    began = max((stamp for stamp, number, _ in files if number == 0), default=0)
    return {number: file for stamp, number, file in files if stamp >= began}


def find_captures(path: Path) -> list[Path]:
    """What is or looks like a capture at or below `path`, readable or not. There must be one."""
    with on_disk(path) as place:
        found = [path / each.relative_to(place) for each in _captures(place)]
    return [capture for each in found for capture in (_inside(each) if each != path else [each])]


def _inside(path: Path) -> list[Path]:
    try:
        return find_captures(path) if is_archive(path) else [path]
    except InputError:
        return [path]  # reading it gives the reason


def _captures(path: Path) -> list[Path]:
    if not path.is_dir():
        if op_tables(path):
            return [path]
        if is_archive(path):
            raise InputError(f"{path} is an archive inside another; unpack the outer one")
        fault = "is not a folder" if path.exists() else "does not exist"
        raise InputError(f"{path} {fault}; give a PROF_* or *_ascend_pt folder, or a .zip or .tar.gz of one")
    entries = list(walk(path))
    parents = {each.parent for each in entries if each.name == "host" or each.name.startswith("device_")}
    raw = set(filter(_is_raw, parents))
    with_records = {parent for each in filter(has_records, raw) for parent in (each, *each.parents)}
    folders = {each.parent for each in entries if _OP_TABLE.fullmatch(each.name)}
    exported = {each.parent if each.name in _OUTPUT_FOLDERS and each != path else each for each in folders}
    # Raw records come first. Without them, PyTorch's tables stand for the PROF_* folder that they were made from.
    exported = {each for each in exported - with_records if raw.isdisjoint(each.parents)}
    if with_records:  # loose tables beside them are somebody's copies
        exported = {each for each in exported if _CAPTURE_NAME.fullmatch(each.name)}
    found = {each for each in raw | exported if not (each.name.startswith("PROF_") and each.parent in exported)}
    holders = {parent for each in found for parent in (each, *each.parents)}
    names = {each.name for each in holders}
    for each in entries:
        if each in holders or each.parent in found:
            continue
        if not each.is_file():
            if _CAPTURE_NAME.fullmatch(each.name):
                found.add(each)
        elif (packed := _PACKED.fullmatch(each.name)) and _CAPTURE_NAME.fullmatch(packed[1]) and packed[1] not in names:
            found.add(each)
    if not found:
        reason = f"{path} is no capture, and has no PROF_* folder, kernel_details.csv or op_summary_*.csv"
        if databases := sorted(each.name for each in entries if each.suffix == ".db"):
            reason += f". npurig does not read databases such as {databases[-1]}, so export the capture as text"
        raise InputError(reason)
    return sorted(capture for each in found for capture in ([each] if each in raw else _gathered(each) or [each]))


def _gathered(folder: Path) -> list[Path]:
    """Several tables that somebody has put together. In an exporter's own folder, they are exports of one capture."""
    if folder.name in _OUTPUT_FOLDERS or any((folder / name).is_dir() for name in _OUTPUT_FOLDERS):
        return []
    names = [name for each in folder.glob("*") if (name := _OP_TABLE.fullmatch(each.name))]
    is_sliced = any(name[2] for name in names)
    return [folder / name[0] for name in names] if len(names) > 1 and not is_sliced else []


def find_ranks(path: Path) -> list[Path]:
    """`path` if it is a raw capture, else the captures below it."""
    with on_disk(path) as place:
        if _is_raw(place):
            return [path]
    return find_captures(path)


def find_capture(path: Path) -> Path:
    """`path` if it is a capture, else the only capture below it."""
    found = find_ranks(path)
    if len(found) > 1:
        names = "".join(f"\n  {folder}" for folder in found[:10])
        raise InputError(f"{path} holds {len(found)} captures; name one, such as:{names}")
    return found[0]


def framework_rank(capture: Path) -> int | None:
    """PyTorch's profiler puts the rank in the name of a file at the top of its folder."""
    is_inner = capture.name in _OUTPUT_FOLDERS or capture.name.startswith("PROF_")
    files = (capture.parent if is_inner else capture).glob("profiler_info_*.json")
    ranks = [match[1] for each in files if (match := re.fullmatch(r"profiler_info_([0-9]{1,9})\.json", each.name))]
    return int(ranks[0]) if len(ranks) == 1 else None
