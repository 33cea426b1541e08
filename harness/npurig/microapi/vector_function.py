"""The text of a vector function, in the shape that GE's generator gives it."""

from __future__ import annotations

from collections.abc import Iterable

from npurig.microapi.calls import Reduce, call_line, fill
from npurig.microapi.plan import Local, Pass, Plan
from npurig.microapi.tensors import API, Constant, Varies, as_unsigned, declarations

# By the bytes of an element in the UB and of a lane in the register. A lane of 8 bytes may need one more step.
_UNPACK = {(1, 2): "UNPACK_B8", (1, 4): "UNPACK4_B8", (2, 4): "UNPACK_B16", (4, 8): "UNPACK_B32"}
_PACK = {(1, 2): "PACK_B16", (1, 4): "PACK4_B32", (2, 4): "PACK_B32", (4, 8): "PACK_B64"}


def block(head: str, body: Iterable[str]) -> list[str]:
    return [head, "{", *(line if line.startswith("#") else f"    {line}" for line in body), "}"]


def strided_axes(plan: Plan, step: Pass) -> list[tuple[Local, int]]:
    """The strides that the function takes, in order."""
    return [(local, axis) for local in step.stores + step.loads for axis in local.axes if axis != plan.last]


def vector_function(plan: Plan, step: Pass) -> list[str]:
    parameters = [f"__local_mem__ {local.value.c_type} *{local.name}_addr" for local in step.stores + step.loads]
    parameters += [f"{value.c_type} {value.variable}" for value in step.scalars]
    parameters += [f"uint32_t output_dims_{axis}" for axis in range(plan.rank)]
    parameters += [f"uint32_t {local.name}_stride_{axis}" for local, axis in strided_axes(plan, step)]
    if step.reductions:
        parameters.append("uint32_t resumes")
    body = [
        "constexpr uint32_t VECTOR_LENGTH = AscendC::GetVecLen();",
        f"constexpr uint32_t SIZE_OF_DTYPE = sizeof({plan.widest.c_type});",
        "constexpr uint32_t ELEMENT_PER_VECTOR_LENGTH = VECTOR_LENGTH / SIZE_OF_DTYPE;",
        f"uint32_t element_count = output_dims_{plan.last};",
        "uint16_t loop_times = (element_count + ELEMENT_PER_VECTOR_LENGTH - 1) / ELEMENT_PER_VECTOR_LENGTH;",
        *(f"uint16_t axis_{axis}_loop_size = static_cast<uint16_t>(output_dims_{axis});" for axis in range(plan.last)),
        *block("__VEC_SCOPE__", _Scope(plan, step).lines()),
    ]
    return block(f"inline __aicore__ void {step.name}({', '.join(parameters)})", body)


class _Scope:
    def __init__(self, plan: Plan, step: Pass) -> None:
        self.plan, self.step = plan, step
        self.temporaries: list[str] = []

    def lines(self) -> list[str]:
        plan, step, widest = self.plan, self.step, self.plan.widest.c_type
        loops = self._row()
        for axis in reversed(range(plan.last)):
            loops = block(f"for (uint16_t axis_{axis} = 0; axis_{axis} < axis_{axis}_loop_size; axis_{axis}++)", loops)
        body = [*self._compute(Varies.NEVER, "preg_main"), *loops]
        masks = {
            "preg_main": f"CreateMask<{widest}, {API}MaskPattern::ALL>()",
            "preg_bytes": f"CreateMask<uint8_t, {API}MaskPattern::ALL>()",  # all lanes of any type
            "preg_vl1": f"CreateMask<{widest}, {API}MaskPattern::VL1>()",
            "preg_resume": f"UpdateMask<{widest}>(sreg_resume)",
        }
        return [
            *(
                f"__local_mem__ {each.value.c_type} *{each.name} = {each.name}_addr;"
                for each in step.stores + step.loads
            ),
            *declarations([*(local.value for local in step.loads), *(node.result for node in step.nodes)]),
            *self.temporaries,
            *(["uint32_t sreg_resume = resumes;"] if step.reductions else []),
            *(f"{API}MaskReg {name} = {API}{made};" for name, made in masks.items() if any(name in it for it in body)),
            *body,
        ]

    def _row(self) -> list[str]:
        last = self.plan.last
        lines, after = self._compute(Varies.BY_ROW, "preg_main"), []
        loop = self._compute(Varies.BY_ELEMENT, f"preg_{last}")
        totals = {local.value: local for local in self.step.stores}
        for node in self.step.reductions:
            kind, total = node.kind, node.result
            assert isinstance(kind, Reduce)
            lines.append(fill(total.variable, kind.identity(total.dtype)))
            loop.append(kind.line(node, f"preg_{last}"))
            # In a row's first tile the mask is empty, so what the UB happened to hold is dropped.
            earlier = self._temporary(f"RegTensor<{total.c_type}>", f"{total.variable}_earlier")
            after += [kind.across_lanes(total, "preg_bytes"), *self._load(totals[total], earlier)]
            after.append(kind.merge(total, earlier, "preg_resume"))
        for local in self.step.stores:
            if last in local.axes:
                loop += self._store(local, f"preg_{last}")
            else:
                after += self._store(local, "preg_vl1")
        if loop:
            self._temporary("MaskReg", f"preg_{last}")
            tail = f"preg_{last} = {API}UpdateMask<{self.plan.widest.c_type}>(sreg_{last});"
            lines.append(f"uint32_t sreg_{last} = element_count;")
            lines += block(f"for (uint16_t axis_{last} = 0; axis_{last} < loop_times; axis_{last}++)", [tail, *loop])
        return lines + after

    def _compute(self, varies: Varies, mask: str) -> list[str]:
        lines = []
        for local in self.step.loads:
            if (value := local.value)._varies != varies:
                continue
            if value.dtype == "bool":
                data = self._temporary("RegTensor<uint8_t>", f"{local.name}_bytes")
                test = call_line("Compares<uint8_t, AscendC::CMPMODE::NE>", value, data, Constant(0, "uint8"), mask)
                lines += [*self._load(local, data), test]
            else:
                lines += self._load(local, value.variable)
        nodes = [node for node in self.step.nodes if node.result._varies == varies]
        return lines + [node.kind.line(node, mask) for node in nodes if not isinstance(node.kind, Reduce)]

    def _temporary(self, c_type: str, name: str) -> str:
        self.temporaries.append(f"{API}{c_type} {name};")
        return name

    def _address(self, local: Local) -> str:
        strides = {self.plan.last: "ELEMENT_PER_VECTOR_LENGTH"}
        terms = [f"axis_{axis} * {strides.get(axis, f'{local.name}_stride_{axis}')}" for axis in local.axes]
        return " + ".join([local.name, "0", *terms])

    def _load(self, local: Local, register: str) -> list[str]:
        def load(distribution: str) -> str:
            callee = f"LoadAlign<{local.value.c_type}, {API}LoadDist::DIST_{distribution}>"
            return call_line(callee, register, self._address(local))

        sizes = local.width, self.plan.lane_bytes
        if self.plan.last not in local.axes:
            return [load(f"BRC_B{8 * local.width}")]
        if local.width == self.plan.lane_bytes:
            return [call_line("LoadAlign", register, self._address(local))]
        if sizes in _UNPACK:
            return [load(_UNPACK[sizes])]
        widen = call_line("UnPack<uint64_t, uint32_t>", as_unsigned(register, 8), as_unsigned(register, 4))
        return [load(_UNPACK[local.width, 4]), widen]

    def _store(self, local: Local, mask: str) -> list[str]:
        lines, register, sizes = [], local.value.variable, (local.width, self.plan.lane_bytes)
        if local.value.dtype == "bool":
            register = self._temporary("RegTensor<uint8_t>", f"{local.name}_bytes")
            lines.append(fill(register, Constant(1, "uint8"), local.value.variable))
        if self.plan.last not in local.axes:
            distribution = f"FIRST_ELEMENT_B{8 * local.width}"
        elif local.width == self.plan.lane_bytes:
            return [*lines, call_line("StoreAlign", self._address(local), register, mask)]
        elif sizes in _PACK:
            distribution = _PACK[sizes]
        else:  # into copies, as the value and the mask may be used again
            packed = self._temporary(f"RegTensor<{local.value.c_type}>", f"{local.name}_packed")
            lines.append(call_line("Pack<uint32_t, uint64_t>", as_unsigned(packed, 4), as_unsigned(register, 8)))
            lines.append(call_line("MaskPack", self._temporary("MaskReg", f"{local.name}_mask"), mask))
            distribution, register, mask = _PACK[local.width, 4], packed, f"{local.name}_mask"
        callee = f"StoreAlign<{local.value.c_type}, {API}StoreDist::DIST_{distribution}>"
        return [*lines, call_line(callee, self._address(local), register, mask)]
