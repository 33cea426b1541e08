"""Graphs in YAML."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path

import msgspec

from npurig.device.errors import InputError
from npurig.files.paths import user_path
from npurig.files.yaml_file import YamlFile
from npurig.microapi.graph import Graph
from npurig.microapi.tensors import check_name

VERSION = 1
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
    return _build(YamlFile(user_path(path), VERSION))


def parse_graph(text: str) -> Graph:
    """The graph in YAML text."""
    return _build(YamlFile(Path("graph"), VERSION, text))


def _build(document: YamlFile) -> Graph:
    file = document.convert(_File)
    with document.at("name"):
        check_name(file.name)
    with document.at("axes"):
        graph = Graph(file.name, file.axes)
    for index, tensor in enumerate(file.inputs):
        with document.at("inputs", index, what=f"input {tensor.name!r}"):
            graph.input(tensor.name, tensor.dtype, tensor.axes)
    for index, scalar in enumerate(file.scalars):
        with document.at("scalars", index, what=f"scalar {scalar.name!r}"):
            graph.scalar(scalar.name, scalar.dtype)
    for index, node in enumerate(file.nodes):
        with document.at("nodes", index, what=f"node {node.name!r}"):
            if "name" in node.attrs:
                raise InputError("'name' is not an attribute")
            graph.call(node.op, *(_argument(text, graph) for text in node.args), name=node.name, **node.attrs)
    for index, name in enumerate(file.outputs):
        with document.at("outputs", index):
            graph.output(name)
    return graph
