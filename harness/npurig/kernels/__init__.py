"""Offline models (`.om`): read them, bind kernels to ops as GE does, and build small ones for tests."""

from npurig.kernels._binding import Binding, Lookup, bind
from npurig.kernels._blob import Blob
from npurig.kernels._container import Header, Partition
from npurig.kernels._describe import describe_model
from npurig.kernels._graph import Graph, NamedAttrs, Op, Tensor, TensorDesc
from npurig.kernels._model import Model, Submodel, read_model
from npurig.kernels._problems import ModelError, Problem
from npurig.kernels._store import Kernel, KernelStore, build_store, read_store
from npurig.kernels._tasks import Task
from npurig.kernels._writer import SubmodelSpec, build_model

__all__ = [
    "Binding",
    "Blob",
    "Graph",
    "Header",
    "Kernel",
    "KernelStore",
    "Lookup",
    "Model",
    "ModelError",
    "NamedAttrs",
    "Op",
    "Partition",
    "Problem",
    "Submodel",
    "SubmodelSpec",
    "Task",
    "Tensor",
    "TensorDesc",
    "bind",
    "build_model",
    "build_store",
    "describe_model",
    "read_model",
    "read_store",
]
