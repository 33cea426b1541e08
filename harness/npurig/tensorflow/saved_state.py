"""What Keras and TensorFlow store of a table: its state, and the seed that decides the rows of all other keys."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping

import numpy as np

from npurig.device.dtypes import Array
from npurig.device.errors import InputError
from npurig.embedding import HashTable

_VERSION = 2


def saved_state(table: HashTable) -> dict[str, Array]:
    return table.state() | {"version": np.array([_VERSION]), "seed": np.array([table.config["seed"]], np.uint64)}


def load_saved_state(table: HashTable, arrays: Mapping[str, Array]) -> None:
    state = dict(arrays)
    version = np.ravel(state.pop("version", ())).tolist()
    if version == [1]:  # it holds no seed, and a layer that was given none had 0
        seed = None if table._seed_given else 0
    elif version != [_VERSION]:
        raise InputError(
            f"the saved table has version {' '.join(map(str, version))}, "
            f"and this release of npurig reads up to {_VERSION}"
        )
    elif np.size(state.get("seed", ())) != 1:
        raise InputError(f"the saved table has version {_VERSION}, and lacks its seed")
    else:
        seed = state.pop("seed").item()
    table._prepare_load(state, seed)()


def packed(table: HashTable) -> Array:
    """The saved state as one array: the bytes of an `.npz` file."""
    file = io.BytesIO()
    np.savez(file, **saved_state(table))  # type: ignore[arg-type]
    return np.frombuffer(file.getbuffer(), np.uint8)


def load_packed(table: HashTable, data: Array) -> None:
    if data.dtype != np.uint8 or not data.size:
        raise InputError(
            f"this {data.dtype} array of shape {list(data.shape)} holds no table to put in {table._label}. "
            "Only the unchanged bytes from get_weights or a tf.train.Checkpoint do"
        )
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(data.tobytes()), allow_pickle=False) as file:
            arrays = dict(file)
    except (zipfile.BadZipFile, EOFError, ValueError) as error:
        raise InputError(f"the bytes for {table._label} have been changed, and hold no table: {error}") from None
    load_saved_state(table, arrays)
