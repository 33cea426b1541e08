"""Offline models (`.om`) and kernel binaries: read them, bind kernels to ops as GE does, and build test models."""

from npurig.kernels._binary import Binary, find_binaries, read_binary
from npurig.kernels._binding import Binding
from npurig.kernels._describe import describe_model
from npurig.kernels._diff import diff_models
from npurig.kernels._elf import Function
from npurig.kernels._elf_writer import build_binary
from npurig.kernels._extract import extract_model
from npurig.kernels._graph import Graph, Op, Tensor, TensorDesc
from npurig.kernels._io import Port
from npurig.kernels._model import Model, read_model
from npurig.kernels._problems import BinaryError, ModelError, Problem
from npurig.kernels._stand_in import StandIn
from npurig.kernels._store import Kernel, build_store
from npurig.kernels._tasks import Task
from npurig.kernels._writer import SubmodelSpec, build_model

__all__ = [
    "Binary",
    "BinaryError",
    "Binding",
    "Function",
    "Graph",
    "Kernel",
    "Model",
    "ModelError",
    "Op",
    "Port",
    "Problem",
    "StandIn",
    "SubmodelSpec",
    "Task",
    "Tensor",
    "TensorDesc",
    "build_binary",
    "build_model",
    "build_store",
    "describe_model",
    "diff_models",
    "extract_model",
    "find_binaries",
    "read_binary",
    "read_model",
]
