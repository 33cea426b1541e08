"""Ascend C for the 950's register API, generated from a graph of operations."""

from npurig.microapi._graph import Graph
from npurig.microapi._kernel import Kernel, generate
from npurig.microapi._tensors import Value
from npurig.microapi._yaml import load_graph, parse_graph

__all__ = ["Graph", "Kernel", "Value", "generate", "load_graph", "parse_graph"]
