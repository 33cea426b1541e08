"""Offline models (`.om`) and kernel binaries: read them, bind kernels to ops as GE does, and build test models."""

from npurig.kernels.binary import Binary, find_binaries, read_binary
from npurig.kernels.binding import Binding
from npurig.kernels.describe import describe_model
from npurig.kernels.diff import diff_models
from npurig.kernels.elf import Function
from npurig.kernels.elf_writer import build_binary
from npurig.kernels.extract import extract_model
from npurig.kernels.graph import Graph, Op, Tensor, TensorDesc
from npurig.kernels.model import Model, read_model
from npurig.kernels.ports import Port
from npurig.kernels.problems import BinaryError, ModelError, Problem
from npurig.kernels.stand_in import StandIn
from npurig.kernels.store import Kernel, build_store
from npurig.kernels.tasks import Task
from npurig.kernels.writer import SubmodelSpec, build_model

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
