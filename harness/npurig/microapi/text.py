"""The text of a kernel: the vector functions, and an entry that deals tiles to the cores.

A tile takes whole axes from the last one outwards, then part of one axis, then one index of each other. So it is
contiguous in every tensor, and one copy moves it.
"""

from __future__ import annotations

from npurig.microapi.plan import BLOCK_BYTES, Local, Pass, Plan
from npurig.microapi.vector_function import block, strided_axes, vector_function

_ON_950 = "#if defined(__DAV_C310__) || (defined(__NPU_ARCH__) && (__NPU_ARCH__ == 5102 || __NPU_ARCH__ == 3510))"


def _handover(event: str) -> list[str]:
    return [f"AscendC::{call}<AscendC::HardEvent::{event}>(EVENT_ID0);" for call in ("SetFlag", "WaitFlag")]


def _round_up(expression: str, multiple: int) -> str:
    return f"({expression} + {multiple - 1}) / {multiple} * {multiple}"


def _stride(local: Local, axis: int) -> str:
    inner = [f"count_{each}" for each in local.axes if each > axis]
    return " * ".join([_round_up(inner[-1], BLOCK_BYTES // local.width), *inner[:-1]]) if inner else "1"


def _copy(local: Local, *, inwards: bool) -> str:
    offset = f"start_{local.axes[0]}" if local.axes else "0"
    for position, axis in enumerate(local.axes[1:]):
        offset = f"{f'({offset})' if position else offset} * length_{axis} + start_{axis}"
    *outer, run = [f"count_{axis}" for axis in local.axes] or ["1"]
    runs = f"static_cast<uint16_t>({' * '.join(outer)})" if outer else "1"
    shape = f"AscendC::DataCopyExtParams{{{runs}, {run} * {local.width}, 0, 0, 0}}"
    if not inwards:
        return f"AscendC::DataCopyPad({local.name}_gm[{offset}], {local.name}, {shape});"
    padding = f"AscendC::DataCopyPadExtParams<{local.value.c_type}>()"
    return f"AscendC::DataCopyPad({local.name}, {local.name}_gm[{offset}], {shape}, {padding});"


def _count(axis: int) -> str:
    left = f"length_{axis} - start_{axis}"
    return f"const uint32_t count_{axis} = {left} < tile_{axis} ? static_cast<uint32_t>({left}) : tile_{axis};"


def _one_tile(plan: Plan, step: Pass, resident: set[Local]) -> list[str]:
    """`resident` are the inputs that an earlier pass left in the UB, if the row is one tile."""
    tensors = step.stores + step.loads
    arguments = [f"(__local_mem__ {local.value.c_type} *){local.name}.GetPhyAddr()" for local in tensors]
    arguments += [value.variable for value in step.scalars]
    arguments += [f"count_{axis}" for axis in range(plan.rank)]
    arguments += [_stride(local, axis) for local, axis in strided_axes(plan, step)]
    if step.reductions:
        arguments.append(f"start_{plan.last} > 0 ? 1 : 0")
    inputs = [local for local in step.loads if local in plan.inputs]
    lines = [_copy(local, inwards=True) for local in inputs if local not in resident]
    if again := [_copy(local, inwards=True) for local in inputs if local in resident and plan.last in local.axes]:
        lines += block(f"if (length_{plan.last} > TILE)", again)
    lines += [*_handover("MTE2_V"), _ON_950, f"{step.name}({', '.join(arguments)});", "#endif"]
    if step.reductions:
        return [*lines, *_handover("V_MTE2")]
    outputs = [_copy(local, inwards=False) for local in step.stores]
    return [*lines, *_handover("V_MTE3"), *outputs, *_handover("MTE3_MTE2")]


def _whole_rows(plan: Plan) -> list[str]:
    lines, last, resident = [], plan.last, set[Local]()
    for step in plan.passes:
        body = [_count(last), *_one_tile(plan, step, resident)]
        end = f"length_{last}" if step.reductions or any(last in local.axes for local in step.stores) else "1"
        lines += block(f"for (uint64_t start_{last} = 0; start_{last} < {end}; start_{last} += TILE)", body)
        resident.update(step.loads)
    return lines


def _tiling(plan: Plan) -> list[str]:
    last = plan.last
    lines = [f"const uint32_t tile_{last} = length_{last} < TILE ? static_cast<uint32_t>(length_{last}) : TILE;"]
    room = f"TILE / ({_round_up(f'tile_{last}', plan.row_alignment)})"
    for axis in reversed(range(last)):
        size = f"length_{axis} < room_{axis} ? static_cast<uint32_t>(length_{axis}) : room_{axis}"
        lines += [f"const uint32_t room_{axis} = {room};", f"const uint32_t tile_{axis} = {size};"]
        room = f"room_{axis} / tile_{axis}"
    dealt = range(last if plan.whole_rows else plan.rank)
    lines += [f"const uint64_t tiles_{axis} = (length_{axis} + tile_{axis} - 1) / tile_{axis};" for axis in dealt]
    body = []
    for axis in dealt:
        index = " / ".join(["index", *(f"tiles_{inner}" for inner in dealt[axis + 1 :])])
        if axis > 0:
            index += f" % tiles_{axis}"
        body += [f"const uint64_t start_{axis} = {index} * tile_{axis};", _count(axis)]
    body += _whole_rows(plan) if plan.whole_rows else _one_tile(plan, plan.passes[0], set())
    total = " * ".join(f"tiles_{axis}" for axis in dealt) or "1"
    head = f"for (uint64_t index = AscendC::GetBlockIdx(); index < {total}; index += AscendC::GetBlockNum())"
    return lines + block(head, body)


def _entry(plan: Plan, name: str, tile: int) -> list[str]:
    tensors = {local: f"in_{local.value.name}" for local in plan.inputs}
    tensors |= {local: f"out_{index}" for index, local in enumerate(plan.outputs)}
    parameters = [f"GM_ADDR {parameter}" for parameter in tensors.values()]
    parameters += [f"{value.c_type} {value.variable}" for value in plan.scalars]
    parameters += [f"uint64_t length_{axis}" for axis in range(plan.rank)]
    setup, size = [], f"TILE + {plan.slack}" if plan.slack else "TILE"
    for local in plan.locals:
        c_type = local.value.c_type
        if local in tensors:
            length = " * ".join(f"length_{axis}" for axis in local.axes) or "1"
            setup.append(f"AscendC::GlobalTensor<{c_type}> {local.name}_gm;")
            setup.append(f"{local.name}_gm.SetGlobalBuffer((__gm__ {c_type} *){tensors[local]}, {length});")
        setup.append(f"AscendC::LocalTensor<{c_type}> {local.name} = allocator.Alloc<{c_type}, {size}>();")
    body = [
        f"constexpr uint32_t TILE = {tile};",
        *block(f"if ({' || '.join(f'length_{axis} == 0' for axis in range(plan.rank))})", ["return;"]),
        "AscendC::InitSocState();",
        "AscendC::SetCtrlSpr<60, 60>(0);  // casts saturate as their traits say",
        "AscendC::SetCtrlSpr<48, 48>(1);  // half overflows to infinity",
        "AscendC::LocalMemAllocator<AscendC::Hardware::UB> allocator;",
        *setup,
        *_tiling(plan),
        "AscendC::PipeBarrier<PIPE_ALL>();",
    ]
    return block(f'extern "C" __global__ __vector__ void {name}({", ".join(parameters)})', body)


def kernel_text(plan: Plan, entry: str, tile: int) -> str:
    lines = [
        f"// Generated by npurig from the graph '{plan.name}'.",
        '#include "kernel_operator.h"',
        "",
        _ON_950,
        *dict.fromkeys(line for node in plan.nodes for line in node.kind.definitions(node)),
        *(line for step in plan.passes for line in ["", *vector_function(plan, step)]),
        "#elif defined(__NPU_ARCH__)",
        '#error "this kernel needs the register API of an Ascend 950"',
        "#endif",
        "",
        *_entry(plan, entry, tile),
    ]
    return "\n".join(lines) + "\n"
