"""Writing a model's kernels and weights to a folder."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.lib import format as npy

from npurig.device.dtypes import DTYPES
from npurig.device.errors import InputError
from npurig.files.paths import atomic_folder, user_path
from npurig.kernels.blob import Blob
from npurig.kernels.checks import is_readable
from npurig.kernels.describe import describe_model
from npurig.kernels.graph import Tensor
from npurig.kernels.model import Model
from npurig.kernels.ports import Port, port

_LONGEST_STEM = 160


def extract_model(model: Model, folder: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Fill a new or empty folder, all at once. Returns the list of files, which `model.json` there has too."""
    target = user_path(folder).resolve()
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise InputError(f"{folder} exists and is no empty folder; name a new one")
    summary = describe_model(model)
    with atomic_folder(target) as draft:
        files = list(_write_files(model, _Folder(draft)))
        (draft / "model.json").write_text(json.dumps(summary | {"files": files}, indent=2) + "\n")
    return files


def _write_files(model: Model, folder: _Folder) -> Iterator[dict[str, Any]]:
    for index, submodel in enumerate(model.submodels):
        for kernel in submodel.kernels.values():
            path = folder.write("kernels", kernel.name, ".o", kernel.data)
            yield {"path": path, "kind": "kernel", "name": kernel.name, "submodel": index}
        for op in submodel.ops if submodel.tasks else ():
            value = op.attrs.get("value")
            if isinstance(value, Tensor) and is_readable(value, submodel.partition("weights").size):
                tensor, data = port(op.name, value.desc), submodel.weight(op)
                as_array = tensor.nbytes == data.size and DTYPES[tensor.dtype].isbuiltin == 1
                path = folder.write("weights", op.name, *((".npy", data, tensor) if as_array else (".bin", data, None)))
                described = {"dtype": tensor.dtype, "shape": list(tensor.shape), "layout": tensor.layout}
                yield {"path": path, "kind": "weight", "name": op.name, "submodel": index, **described}


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._uses: dict[str, int] = {}

    def write(self, subfolder: str, name: str, suffix: str, data: Blob, tensor: Port | None = None) -> str:
        # Only letters, digits and underscores are kept, so a name can neither leave the folder nor take a "-2".
        stem = re.sub(r"[^A-Za-z0-9_]", "_", name)[:_LONGEST_STEM] or "_"
        key = f"{subfolder}/{stem.lower()}"
        count = self._uses[key] = self._uses.get(key, 0) + 1
        path = f"{subfolder}/{stem}{f'-{count}' if count > 1 else ''}{suffix}"
        (self._root / subfolder).mkdir(exist_ok=True)
        with (self._root / path).open("xb") as file:
            if tensor is not None:
                header = {"descr": DTYPES[tensor.dtype].str, "fortran_order": False, "shape": tensor.shape}
                npy.write_array_header_2_0(file, header)
            file.writelines(data.chunks())
        return path
