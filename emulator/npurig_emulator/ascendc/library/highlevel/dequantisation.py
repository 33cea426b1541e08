"""Back to floats: `AscendDequant` and `Dequantize` from int32, and `AscendAntiQuant` and `AntiQuantize` from bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Values
from npurig_emulator.ascendc.hardware.small_formats import split_nibbles
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.matrices import (
    FLOAT,
    HALF,
    Matrix,
    MatrixWork,
    declared_shapes,
    dense,
    element,
    on_950,
    per_block,
    require_whole_blocks,
    round_up,
)
from npurig_emulator.ascendc.library.highlevel.quantisation import (
    POLICIES,
    RESERVED_POLICIES,
    RESULT,
    SCALES,
    Factor,
    as_floats,
    byte_type,
    require_950,
    stepwise,
)
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, add_overloads, wide

LIBRARY = Library(
    "AscendC",
    f"""
    enum class DeQuantMode : uint8_t {{ DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW }};
    struct DequantParams {{ uint32_t m, n, calCount; }};
    enum class AscendDeQuantPolicy : int32_t {{ PER_TOKEN, PER_GROUP, {RESERVED_POLICIES} }};
    struct AscendDeQuantConfig {{ bool hasOffset; int32_t kDim = 1; }};
    struct AscendDeQuantParam {{ uint32_t m, n, calCount, groupSize = 0; }};
    enum class DequantizePolicy : int32_t {{ {POLICIES} }};
    struct DequantizeConfig {{ DequantizePolicy policy; bool hasOffset = false; int32_t kDim = 1; }};
    struct DequantizeParams {{ uint32_t m, n, groupSize = 0; }};
    struct AntiQuantShapeInfo {{ uint32_t offsetHeight = 0, offsetWidth = 0, scaleHeight = 0, scaleWidth = 0; }};
    enum class AscendAntiQuantPolicy : int32_t {{ {POLICIES}, {RESERVED_POLICIES} }};
    struct AscendAntiQuantConfig {{ bool hasOffset, isTranspose; int32_t kDim = 1; }};
    struct AscendAntiQuantParam {{ uint32_t m, n, calCount, groupSize = 0; }};
    enum class AntiQuantizePolicy : int32_t {{ {POLICIES} }};
    struct AntiQuantizeConfig {{ AntiQuantizePolicy policy; bool hasOffset; int32_t kDim = 1; }};
    struct AntiQuantizeParams {{ uint32_t m, n, groupSize = 0; }};
    """,
)
_INT32, _BYTE = np.dtype(np.int32), np.dtype(np.uint8)
_SHARED = f"?{SCRATCH}"


def _widened(values: Values) -> Values:
    return Values(wide(values.data), values.known)


def _ascend_dequant(site: Site) -> Run:
    target, scale_type = element(site, 0, "f16 bf16 f32"), site.element("S").dtype
    if site.element("S").name not in ("uint64_t", "float", "bfloat16_t"):
        raise site.place.not_modelled(f"AscendDequant with a scale of {site.element('S')}")
    splits_one_row = site.value("mode") == "DEQUANT_WITH_SINGLE_ROW"

    def run(core: Core, to: Tensor, source: Tensor, scale: Any, shared: Tensor | None, extent: Any = None) -> None:
        if isinstance(extent, list):
            rows, stride, columns = extent
        else:
            count = source.size // _INT32.itemsize if extent is None else extent
            stride = columns = scale.size // scale_type.itemsize
            if not stride or count % stride:
                raise site.place.not_modelled(f"AscendDequant of {count} elements with {stride} scales")
            rows = count // stride
        if splits_one_row and rows == 1 and columns and not columns % per_block(target) and not stride % columns:
            rows, stride = stride // columns, columns
        require_whole_blocks(site, stride, _INT32)
        least, most = (4 * (64 + round_up(columns, 8) + each * stride) for each in (1, rows))
        with MatrixWork(
            core, site, shared, scratch=0 if on_950(site) else least, touches=most + 32, in_place=False
        ) as work:
            x, gain = work.load(source, _INT32, Matrix(rows, columns, stride)), Values(np.array([scale]))
            if isinstance(scale, Tensor):
                gain = as_floats(work.load(scale, scale_type, dense(1, columns)))
            result = _widened(stepwise(core, FLOAT, x, (np.multiply, gain)))
            work.store(to, target, Matrix(rows, columns, round_up(stride, per_block(target))), result)

    return run


_HEAD = "template <class R, class S, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW> void AscendDequant"
for _tail in (
    [SCALES, _SHARED, "const DequantParams&"],
    ["S", _SHARED, "const DequantParams&"],
    [SCALES, _SHARED, "?uint32_t count"],
):
    add_overloads(LIBRARY, _HEAD, [RESULT, "const LocalTensor<int32_t>&", *_tail], _ascend_dequant)


def _load_quantised(work: MatrixWork, site: Site, source: Tensor, rows: int, columns: int) -> Values:
    if site.element().name != "int4b_t":
        return work.load(source, byte_type(site, "T"), dense(rows, columns))
    data, known = work.load(source, _BYTE, dense(rows, columns // 2))
    signed = (split_nibbles(data).astype(np.int8) ^ 8) - 8
    return Values(signed, None if known is None else known.repeat(2, axis=1))


def _ascend_anti_quant(site: Site) -> Run:
    target, is_transposed, is_950 = element(site, 0, "f16 bf16"), site.value("transposed"), on_950(site)
    per_byte, axis = 2 if site.element().name == "int4b_t" else 1, 1 if is_transposed else 0

    def run(core: Core, to: Tensor, source: Tensor, offset: Any, scale: Any, *tail: Any) -> None:
        shared, k, shapes = tail
        if not k or source.size * per_byte % k:
            raise site.place.finding("out-of-bounds", f"AscendAntiQuant's source does not divide by its k, {k}")
        n, groups, least = source.size * per_byte // k, 1, 1024
        if isinstance(scale, Tensor):
            groups = shapes[2 + axis] or declared_shapes(site, scale)[0][axis]
            least = 4 * n * 80 if is_transposed else 4 * (2 * n + 64 * k)
        if groups != 1:
            hint = "; Huawei's code does not always follow its page there"
            raise site.place.not_modelled("AscendAntiQuant with several groups of scales", hint)
        matrix, of_factors = (dense(n, each) if is_transposed else dense(each, n) for each in (k, 1))
        require_whole_blocks(site, matrix.columns // per_byte, _BYTE)
        most = max(least, 4 * n * k)
        if target == HALF:  # it needs none, but spreads transposed factors out if there is room
            wanted = 32 * n * sum(isinstance(each, Tensor) for each in (offset, scale))
            least = most = wanted if is_transposed and (not shared or shared.size >= wanted) else 0
        with MatrixWork(core, site, shared, scratch=0 if is_950 else least, touches=most, in_place=False) as work:

            def spread(factor: Any) -> Values:
                return (
                    work.load(factor, target, of_factors) if isinstance(factor, Tensor) else Values(np.array([factor]))
                )

            x = _load_quantised(work, site, source, *matrix[:2])
            steps = [
                (step, spread(each)) for step, each in ((np.add, offset), (np.multiply, scale)) if each is not None
            ]
            work.store(to, target, matrix, _widened(stepwise(core, HALF if target == HALF else FLOAT, x, *steps)))
            if is_950:
                work.approximate(target)

    return run


def _by_exponents(site: Site) -> Run:
    raise site.place.not_modelled("AscendAntiQuant with scales of fp8_e8m0_t")


_HEAD = "template <class T, class R, bool transposed> void AscendAntiQuant"
_TAIL = [_SHARED, "uint32_t k", "const AntiQuantShapeInfo& = {}"]
for _factor in (RESULT, "R"):
    add_overloads(LIBRARY, _HEAD, [RESULT, TENSOR, f"?{_factor}", _factor, *_TAIL], _ascend_anti_quant)
add_overloads(LIBRARY, _HEAD, [RESULT, TENSOR, "const LocalTensor<fp8_e8m0_t>&", *_TAIL], _by_exponents)


def _by_policy(site: Site) -> Run:
    """The 950's forms, which take a value for each tensor, channel, token or group."""
    require_950(site)
    config, from_bytes = site.value("config"), "Anti" in site.name
    target, dtype = (
        element(site, 0, "f16 bf16 f32"),
        byte_type(site, "T") if from_bytes else element(site, 1, "i32 f32"),
    )
    if config.get("isTranspose") or (config["hasOffset"] and not from_bytes):
        raise site.place.not_modelled(f"{site.name} with {'isTranspose' if from_bytes else 'hasOffset'}")
    policy = config.get("policy") or site.value("policy")
    scales = Factor(site, "S", policy, config["kDim"])
    offsets = (
        Factor(site, "O" if "O" in site.template else "S", policy, config["kDim"]) if config["hasOffset"] else None
    )

    def run(core: Core, to: Tensor, source: Tensor, scale: Any, offset: Any, shared: Any, shape: list[int]) -> None:
        rows, columns, *count, group = shape
        rows = count[0] // max(columns, 1) if count else rows
        require_whole_blocks(site, columns, dtype)
        with MatrixWork(core, site, in_place=False) as work:
            x = work.load(source, dtype, dense(rows, columns))
            steps: list[tuple[np.ufunc, Values]] = [(np.multiply, scales.load(work, scale, rows, columns, group))]
            if offsets:
                steps.insert(0, (np.add, offsets.load(work, offset, rows, columns, group)))
            result = _widened(stepwise(core, FLOAT, x, *steps))
            work.store(to, target, Matrix(rows, columns, round_up(columns, per_block(target))), result)
            if from_bytes:
                work.approximate(target)

    return run


for _name in ("Dequantize", "AntiQuantize"):
    _head = f"template <const {_name}Config& config, class R, class T, class S, class O> void {_name}"
    _parameters = [RESULT, TENSOR, "const S& scale", "const O& offset", _SHARED, f"const {_name}Params&"]
    add_overloads(LIBRARY, _head, _parameters, _by_policy)
for _name, _stem in (("AscendDequant", "AscendDeQuant"), ("AscendAntiQuant", "AscendAntiQuant")):
    _head = (
        f"template <class R, class T, class S, const {_stem}Config& config, const {_stem}Policy& policy> void {_name}"
    )
    add_overloads(LIBRARY, _head, [RESULT, TENSOR, SCALES, SCALES, _SHARED, f"const {_stem}Param&"], _by_policy)
