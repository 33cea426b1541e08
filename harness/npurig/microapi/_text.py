"""The text of a kernel: a vector function in the shape that GE's generator gives it, and a wrapper that tiles."""

from __future__ import annotations

from collections.abc import Iterable

from npurig.microapi._graph import Graph
from npurig.microapi._tensors import API, Value

_ON_950 = "#if defined(__DAV_C310__) || (defined(__NPU_ARCH__) && (__NPU_ARCH__ == 5102 || __NPU_ARCH__ == 3510))"
_OFFSET = "0 + axis_0 * ELEMENT_PER_VECTOR_LENGTH"
Locals = list[tuple[str, Value]]


def _block(head: str, body: Iterable[str]) -> list[str]:
    return [head, "{", *(line if line.startswith("#") else f"    {line}" for line in body), "}"]


def _locals(graph: Graph) -> tuple[Locals, Locals]:
    """The names of the inputs' and the outputs' tensors in the UB."""
    named = [(f"local_{index}", value) for index, value in enumerate(graph._inputs + graph._outputs)]
    return named[: len(graph._inputs)], named[len(graph._inputs) :]


def _vector_function(graph: Graph) -> list[str]:
    inputs, outputs = _locals(graph)
    widest = graph._inputs[0].c_type
    parameters = [f"__local_mem__ {value.c_type} *{name}_addr" for name, value in outputs + inputs]
    parameters += [f"{value.c_type} {value.variable}" for value in graph._scalars]
    loop = [
        f"preg_0 = {API}UpdateMask<{widest}>(sreg_0);",
        *(f"{API}LoadAlign({value.variable}, {name} + {_OFFSET});" for name, value in inputs),
        *(node.kind.line(node, "preg_0") for node in graph._nodes),
        *(f"{API}StoreAlign({name} + {_OFFSET}, {value.variable}, preg_0);" for name, value in outputs),
    ]
    scope = [
        *(f"__local_mem__ {value.c_type} *{name} = {name}_addr;" for name, value in outputs + inputs),
        *graph._tensors.declarations(),
        f"{API}MaskReg preg_0;",
        "uint32_t sreg_0 = element_count;",
        *_block("for (uint16_t axis_0 = 0; axis_0 < loop_times; axis_0++)", loop),
    ]
    body = [
        "constexpr uint32_t VECTOR_LENGTH = AscendC::GetVecLen();",
        f"constexpr uint32_t SIZE_OF_DTYPE = sizeof({widest});",
        "constexpr uint32_t ELEMENT_PER_VECTOR_LENGTH = VECTOR_LENGTH / SIZE_OF_DTYPE;",
        "uint32_t element_count = output_dims_0;",
        "uint16_t loop_times = (element_count + ELEMENT_PER_VECTOR_LENGTH - 1) / ELEMENT_PER_VECTOR_LENGTH;",
        *_block("__VEC_SCOPE__", scope),
    ]
    return _block(f"inline __aicore__ void VFCall{graph.name}({', '.join(parameters)}, uint32_t output_dims_0)", body)


def _handover(event: str) -> list[str]:
    return [f"AscendC::{call}<AscendC::HardEvent::{event}>(EVENT_ID0);" for call in ("SetFlag", "WaitFlag")]


def _wrapper(graph: Graph, entry: str, tile: int) -> list[str]:
    inputs, outputs = _locals(graph)
    parameters = [f"GM_ADDR in_{value.name}" for _, value in inputs]
    parameters += [f"GM_ADDR out_{index}" for index in range(len(outputs))]
    setup = []
    for (name, value), parameter in zip(inputs + outputs, parameters, strict=True):
        setup += [
            f"AscendC::GlobalTensor<{value.c_type}> {name}_gm;",
            f"{name}_gm.SetGlobalBuffer((__gm__ {value.c_type} *){parameter.split()[1]}, length);",
            f"AscendC::LocalTensor<{value.c_type}> {name} = allocator.Alloc<{value.c_type}, TILE>();",
        ]
    parameters += [f"{value.c_type} {value.variable}" for value in graph._scalars]
    arguments = [f"(__local_mem__ {value.c_type} *){name}.GetPhyAddr()" for name, value in outputs + inputs]
    arguments += [value.variable for value in graph._scalars]
    loop = [
        "uint32_t count = length - start < TILE ? static_cast<uint32_t>(length - start) : TILE;",
        f"AscendC::DataCopyExtParams row{{1, static_cast<uint32_t>(count * sizeof({inputs[0][1].c_type})), 0, 0, 0}};",
        *(
            f"AscendC::DataCopyPad({name}, {name}_gm[start], row, AscendC::DataCopyPadExtParams<{value.c_type}>());"
            for name, value in inputs
        ),
        *_handover("MTE2_V"),
        _ON_950,
        f"VFCall{graph.name}({', '.join(arguments)}, count);",
        "#endif",
        *_handover("V_MTE3"),
        *(f"AscendC::DataCopyPad({name}_gm[start], {name}, row);" for name, _ in outputs),
        *_handover("MTE3_MTE2"),
    ]
    body = [
        f"constexpr uint32_t TILE = {tile};",
        "AscendC::InitSocState();",
        "AscendC::SetCtrlSpr<60, 60>(0);  // casts saturate as their traits say",
        "AscendC::SetCtrlSpr<48, 48>(1);  // half overflows to infinity",
        "AscendC::LocalMemAllocator<AscendC::Hardware::UB> allocator;",
        *setup,
        "const uint64_t first = AscendC::GetBlockIdx() * TILE;",
        "const uint64_t step = AscendC::GetBlockNum() * TILE;",
        *_block("for (uint64_t start = first; start < length; start += step)", loop),
        "AscendC::PipeBarrier<PIPE_ALL>();",
    ]
    return _block(f'extern "C" __global__ __vector__ void {entry}({", ".join(parameters)}, uint64_t length)', body)


def kernel_text(graph: Graph, entry: str, tile: int) -> str:
    definitions = dict.fromkeys(line for node in graph._nodes for line in node.kind.definitions(node))
    lines = [
        f"// Generated by npurig from the graph '{graph.name}'.",
        '#include "kernel_operator.h"',
        "",
        _ON_950,
        *definitions,
        *_vector_function(graph),
        "#elif defined(__NPU_ARCH__)",
        '#error "this kernel needs the register API of an Ascend 950"',
        "#endif",
        "",
        *_wrapper(graph, entry, tile),
    ]
    return "\n".join(lines) + "\n"
