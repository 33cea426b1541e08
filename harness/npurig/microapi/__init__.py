"""Ascend C for the 950's register API, generated from a graph of operations."""

from npurig.microapi.graph import Graph
from npurig.microapi.graph_file import load_graph, parse_graph
from npurig.microapi.kernel import Kernel, generate
from npurig.microapi.tensors import Value

__all__ = ["Graph", "Kernel", "Value", "generate", "load_graph", "parse_graph"]
