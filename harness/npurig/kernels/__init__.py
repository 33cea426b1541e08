"""Offline models (`.om`) and kernel binaries: read them, bind kernels to ops as GE does, and build test models."""

from npurig.kernels._binary import Binary, describe_binary, find_binaries, read_binary
from npurig.kernels._binding import Binding, Lookup, bind
from npurig.kernels._blob import Blob
from npurig.kernels._container import Header, Partition
from npurig.kernels._describe import describe_model
from npurig.kernels._diff import Difference, diff_models
from npurig.kernels._elf import Function
from npurig.kernels._elf_writer import build_binary
from npurig.kernels._extract import extract_model
from npurig.kernels._graph import Graph, NamedAttrs, Op, Tensor, TensorDesc
from npurig.kernels._io import IoDescription, Port
from npurig.kernels._model import Model, Submodel, read_model
from npurig.kernels._problems import BinaryError, ModelError, Problem
from npurig.kernels._stand_in import StandIn
from npurig.kernels._store import Kernel, KernelStore, build_store, read_store
from npurig.kernels._tasks import Task
from npurig.kernels._writer import SubmodelSpec, build_model

__all__ = [
    "Binary",
    "BinaryError",
    "Binding",
    "Blob",
    "Difference",
    "Function",
    "Graph",
    "Header",
    "IoDescription",
    "Kernel",
    "KernelStore",
    "Lookup",
    "Model",
    "ModelError",
    "NamedAttrs",
    "Op",
    "Partition",
    "Port",
    "Problem",
    "StandIn",
    "Submodel",
    "SubmodelSpec",
    "Task",
    "Tensor",
    "TensorDesc",
    "bind",
    "build_binary",
    "build_model",
    "build_store",
    "describe_binary",
    "describe_model",
    "diff_models",
    "extract_model",
    "find_binaries",
    "read_binary",
    "read_model",
    "read_store",
]
