"""Small models for tests. The writer checks no meaning, so that it can build models that are wrong on purpose."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Literal

from npurig.device.errors import InputError
from npurig.kernels.compression import Compressor
from npurig.kernels.container import VERSION_1, VERSION_2, Header, write_container
from npurig.kernels.encode import encode_attrs, encode_graph
from npurig.kernels.graph import Attrs, Graph, Op
from npurig.kernels.model import PARTITIONED
from npurig.kernels.schema import new_message
from npurig.kernels.store import build_store
from npurig.kernels.tasks import Task, write_tasks

_VERSIONS = {1: VERSION_1, 2: VERSION_2}


@dataclass(frozen=True)
class SubmodelSpec:
    """What to write as one submodel. `kernels` is what `build_store` takes, or a store's bytes."""

    ops: Sequence[Op]
    kernels: Mapping[str, bytes] | Iterable[tuple[str, bytes]] | bytes = b""
    tasks: Sequence[Task] = ()
    weights: bytes = b""
    name: str = "model"
    attrs: Attrs = field(default_factory=dict)
    graph_attrs: Attrs = field(default_factory=dict)
    subgraphs: Sequence[Graph] = ()


def build_model(
    root: SubmodelSpec,
    *others: SubmodelSpec,
    soc: str | None = None,
    header_version: Literal[1, 2] = 2,
    table_bits: Literal[32, 64] = 64,
    compress: bool = True,
) -> bytes:
    """The bytes of an `.om` file. The defaults give the form that ATC 7 writes. More submodels make it dynamic."""
    if header_version not in _VERSIONS or table_bits not in (32, 64):
        raise InputError(f"header_version is 1 or 2 and table_bits 32 or 64, not {header_version} and {table_bits}")
    if header_version == 1 and (others or table_bits == 64):
        raise InputError("a version 1 header holds one submodel and needs table_bits=32")
    specs = (root, *others)
    # The parts of a partitioned graph share one set of tables, which the root carries.
    shared = Compressor() if root.graph_attrs.get(PARTITIONED) is True else None
    compressors = [(shared or Compressor()) if compress else None for _ in specs]
    graphs = [_encode_graphs(spec, compressor) for spec, compressor in zip(specs, compressors, strict=True)]
    tables = []
    for index, (spec, compressor) in enumerate(zip(specs, compressors, strict=True)):
        attrs = dict(spec.attrs)
        if soc and index == 0:
            attrs["soc_version"] = soc
        if compressor and (index == 0 or not shared):
            attrs |= compressor.model_attrs()
        message = new_message("Model", name=spec.name, graphs=graphs[index], attrs=encode_attrs(attrs))
        tables.append(_partitions(spec, message.SerializeToString()))
    header = Header(_VERSIONS[header_version], "ir", root.name, len(specs), bool(others), table_bits)
    return write_container(header, tables)


def _encode_graphs(spec: SubmodelSpec, compressor: Compressor | None) -> list[dict[str, Any]]:
    graphs = [Graph(spec.name, spec.ops, spec.graph_attrs), *spec.subgraphs]
    first_ids = accumulate((len(graph.ops) for graph in graphs), initial=0)
    return [encode_graph(graph, compressor, first_id) for graph, first_id in zip(graphs, first_ids, strict=False)]


def _partitions(spec: SubmodelSpec, graph: bytes) -> list[tuple[str, bytes]]:
    store = spec.kernels if isinstance(spec.kernels, bytes) else build_store(spec.kernels)
    optional = [(kind, data) for kind, data in (("weights", spec.weights), ("kernels", store)) if data]
    return [("graph", graph), *optional, ("tasks", write_tasks(spec.tasks))]
