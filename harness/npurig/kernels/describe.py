"""A model as the JSON object that `npurig model inspect --json` prints."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from typing import Any

from npurig.kernels.model import Model, Submodel
from npurig.kernels.ports import Port
from npurig.kernels.store import Kernel

_FORMAT_VERSION = 1


def describe_model(model: Model) -> dict[str, Any]:
    """Plain data about `model`: its ops with their kernels, its submodels and its problems."""
    return {
        "format_version": _FORMAT_VERSION,
        "name": model.root.name,
        "soc": model.soc,
        "atc_version": model.atc_version,
        "header": asdict(model.header),
        "inputs": [_port(each) for each in model.inputs],
        "outputs": [_port(each) for each in model.outputs],
        "ops": [
            {
                "name": binding.op.name,
                "type": binding.op.type,
                "kernels": {slot: _kernel(kernel) for slot, kernel in binding.kernels.items()},
            }
            for binding in model.bindings
        ],
        "submodels": [_submodel(submodel) for submodel in model.submodels],
        "problems": [asdict(problem) for problem in model.problems],
    }


def _port(port: Port) -> dict[str, Any]:
    return asdict(port) | {"shape": list(port.shape)}


def _kernel(kernel: Kernel) -> dict[str, Any]:
    return {"name": kernel.name, "size": kernel.data.size, "sha256": kernel.sha256}


def _submodel(submodel: Submodel) -> dict[str, Any]:
    return {
        "name": submodel.name,
        "op_count": len(submodel.ops),
        "kernel_count": len(submodel.kernels),
        "task_counts": dict(Counter(task.kind for task in submodel.tasks)),
        "partitions": [
            {"kind": each.kind, "offset": each.data.offset, "size": each.data.size} for each in submodel.partitions
        ],
    }
