"""Checkpoints: one `.npz` file for any number of tables, with nothing of their ranks or their buckets."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np

from npurig.device.dtypes import Array
from npurig.device.errors import InputError, unknown_name
from npurig.files.paths import atomic_path, user_path

_FORMAT, _VERSION = "npurig-embedding", 1


class Saveable(Protocol):
    """What a checkpoint needs of a `HashTable`."""

    name: str | None
    dim: int
    config: dict[str, Any]
    _label: str
    _seed_given: bool

    def evict_cold(self) -> object: ...

    def state(self) -> dict[str, Array]: ...

    def _prepare_load(self, state: Mapping[str, Array], seed: Any, /) -> Callable[[], None]: ...


class _Stamp(msgspec.Struct):
    format: str
    version: int


class _Table(msgspec.Struct):
    name: str | None
    config: dict[str, Any]
    arrays: list[str]


class _Manifest(_Stamp):
    tables: list[_Table]


def save(path: str | os.PathLike[str], tables: Sequence[Saveable]) -> None:
    _check_path(path)
    names = [table.name for table in tables]
    if len(tables) > 1 and (None in names or len(set(names)) < len(names)):
        labels = ", ".join(table._label for table in tables)
        raise InputError(f"{path}: tables that share a checkpoint each need a name of their own, unlike {labels}")
    arrays: dict[str, Any] = {}
    manifest = _Manifest(_FORMAT, _VERSION, [])
    for index, table in enumerate(tables):
        table.evict_cold()
        state = table.state()
        manifest.tables.append(_Table(table.name, table.config, list(state)))
        arrays |= {f"{index}/{name}": array for name, array in state.items()}
    try:
        with atomic_path(user_path(path)) as draft, draft.open("wb") as file:
            np.savez(file, manifest=np.frombuffer(msgspec.json.encode(manifest), np.uint8), **arrays)
    except ValueError as error:  # a NUL in the path
        raise InputError(f"{path}: cannot write it: {error}") from None


def load(path: str | os.PathLike[str], tables: Sequence[Saveable]) -> None:
    _check_path(path)
    try:
        loads = [
            table._prepare_load(state, None if table._seed_given else seed)
            for table, (state, seed) in zip(tables, _read(user_path(path), tables), strict=True)
        ]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for finish in loads:
        finish()


def _check_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a checkpoint needs the path of a file, not a {type(path).__name__}")


def _read(path: Path, tables: Sequence[Saveable]) -> list[tuple[dict[str, Array], Any]]:
    """The state and the seed that were saved of each table."""
    try:
        with zipfile.ZipFile(path) as archive:
            text = _array(archive, "manifest").tobytes()
            stamp = msgspec.json.decode(text, type=_Stamp)
            if stamp != _Stamp(_FORMAT, _VERSION):
                raise InputError(
                    f"this is version {stamp.version} of {stamp.format!r}, and this release of npurig reads "
                    f"version {_VERSION} of {_FORMAT!r}"
                )
            saved = msgspec.json.decode(text, type=_Manifest).tables
            places = [_place_of(table, saved, alone=len(tables) == 1) for table in tables]
            states = [{key: _array(archive, f"{place}/{key}") for key in saved[place].arrays} for place in places]
            return [(state, saved[place].config.get("seed")) for state, place in zip(states, places, strict=True)]
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, MemoryError, RuntimeError, ValueError) as error:
        raise InputError(f"not an embedding checkpoint, or a damaged one: {error}") from None


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as member:
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # reaching the end checks the CRC
    return array


def _place_of(table: Saveable, saved: list[_Table], *, alone: bool) -> int:
    names = [each.name for each in saved]
    if table.name in names:
        place = names.index(table.name)
    elif alone and len(saved) == 1 and None in (table.name, names[0]):
        place = 0
    else:
        raise unknown_name("table", str(table.name), filter(None, names))
    if saved[place].config.get("dim") != table.dim:
        raise InputError(f"its rows have width {saved[place].config.get('dim')}, and {table._label} has {table.dim}")
    return place
