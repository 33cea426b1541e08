"""Graphs in YAML."""

from __future__ import annotations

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
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?0x[0-9a-fA-F]{1,16}")


class _Parameter(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    dtype: str


class _Node(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    op: str
    args: list[str]
    attrs: dict[str, str] = {}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: str
    name: str
    inputs: list[_Parameter]
    outputs: list[str]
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


def _argument(text: str) -> str | float:
    if not _NUMBER.fullmatch(text):
        return text
    return int(text, 16) if "x" in text else float(text)


def load_graph(path: str | os.PathLike[str]) -> Graph:
    with _at(path):
        with Path(path).open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"a graph may have at most {MAX_BYTES:,} bytes")
        document = yaml.load(data, _Loader)
        if not isinstance(document, dict) or document.get("version") != str(VERSION):
            raise InputError(f"this npurig reads graphs that start with 'version: {VERSION}'")
        return _build(msgspec.convert(document, _File))


def _build(file: _File) -> Graph:
    graph = Graph(file.name)
    for section, declare in ((file.inputs, graph.input), (file.scalars, graph.scalar)):
        for parameter in section:
            with _at(f"{declare.__name__} {parameter.name!r}"):
                declare(parameter.name, parameter.dtype)
    for node in file.nodes:
        with _at(f"node {node.name!r}"):
            if "name" in node.attrs:
                raise InputError("'name' is not an attribute")
            graph.call(node.op, *map(_argument, node.args), name=node.name, **node.attrs)
    with _at("outputs"):
        for name in file.outputs:
            graph.output(name)
    return graph
