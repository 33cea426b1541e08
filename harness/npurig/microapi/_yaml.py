"""Graphs in YAML."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import yaml

from npurig.device.errors import InputError
from npurig.microapi._graph import Graph

VERSION = 1
MAX_BYTES = 1_000_000
_INTEGER = re.compile(r"[-+]?([0-9]{1,40}|0[xX][0-9a-fA-F]{1,16})")
_DECIMAL = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.?(inf|nan)", re.IGNORECASE)


class _Parameter(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    dtype: str


class _Input(_Parameter):
    axes: list[str] | None = None


class _Node(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    op: str
    args: list[str]
    attrs: dict[str, str] = {}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: str
    name: str
    inputs: list[_Input]
    outputs: list[str]
    axes: list[str] | None = None
    scalars: list[_Parameter] = []
    nodes: list[_Node] = []


class _Loader(yaml.BaseLoader):
    """Reads every scalar as text, so that `on` stays a name and `1e-5` can be a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) != len(node.value):
            raise yaml.MarkedYAMLError(problem="a key is given twice in the mapping", problem_mark=node.start_mark)
        return mapping


@contextmanager
def _at(place: object) -> Iterator[None]:
    try:
        yield
    except (InputError, yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(f"{place}: {error}") from None
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from None
    except RecursionError:
        raise InputError(f"{place}: it nests too deeply") from None


def _argument(text: str, graph: Graph) -> str | float:
    if _INTEGER.fullmatch(text):
        number = int(text, 16 if "x" in text.lower() else 10)
        return -0.0 if number == 0 and text.startswith("-") else number
    if _DECIMAL.fullmatch(text):
        if math.isinf(float(text)):
            raise InputError(f"{text} is too large a number; for an infinity write .inf")
        return float(text)
    if _NOT_FINITE.fullmatch(text) and text not in graph._tensors:
        return float(text.replace(".", ""))
    return text


def load_graph(path: str | os.PathLike[str]) -> Graph:
    """The graph in a YAML file."""
    with _at(path), Path(path).open("rb") as stream:
        return _read(stream.read(MAX_BYTES + 1))


def parse_graph(text: str) -> Graph:
    """The graph in YAML text."""
    with _at("graph"):
        return _read(text)


def _read(data: str | bytes) -> Graph:
    if len(data) > MAX_BYTES:
        raise InputError(f"a graph may have at most {MAX_BYTES:,} bytes")
    document = yaml.load(data, _Loader)
    if not isinstance(document, dict) or document.get("version") != str(VERSION):
        raise InputError(f"this npurig reads graphs that start with 'version: {VERSION}'")
    return _build(msgspec.convert(document, _File))


def _build(file: _File) -> Graph:
    graph = Graph(file.name, file.axes)
    for tensor in file.inputs:
        with _at(f"input {tensor.name!r}"):
            graph.input(tensor.name, tensor.dtype, tensor.axes)
    for scalar in file.scalars:
        with _at(f"scalar {scalar.name!r}"):
            graph.scalar(scalar.name, scalar.dtype)
    for node in file.nodes:
        with _at(f"node {node.name!r}"):
            if "name" in node.attrs:
                raise InputError("'name' is not an attribute")
            graph.call(node.op, *(_argument(text, graph) for text in node.args), name=node.name, **node.attrs)
    with _at("outputs"):
        for name in file.outputs:
            graph.output(name)
    return graph
