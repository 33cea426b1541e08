"""`AscendQuant` and the 950's `Quantize`: multiply by a scale, add an offset, and round to a byte."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from npurig_emulator.ascendc.hardware.conversion import convert, settle_nans
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Values, all_known
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.matrices import (
    FLOAT,
    HALF,
    MatrixWork,
    dense,
    each_part,
    element,
    on_950,
    require_whole_blocks,
    round_up,
)
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, add_overloads, rounded, wide
from npurig_emulator.ascendc.library.memory.forms import element_of

POLICIES = "PER_TENSOR, PER_CHANNEL, PER_TOKEN, PER_GROUP"
RESERVED_POLICIES = "PER_CHANNEL_PER_GROUP, PER_TOKEN_PER_GROUP"
RESULT, SCALES = "const LocalTensor<R>&", "const LocalTensor<S>&"
LIBRARY = Library(
    "AscendC",
    f"""
    struct AscendQuantConfig {{
        uint32_t calcCount = 0, offsetCount = 0, scaleCount = 0, workLocalSize = 0;
        bool hasOffset = false; int32_t kDim = 1; RoundMode roundMode = RoundMode::CAST_RINT;
        constexpr AscendQuantConfig(uint32_t count, uint32_t offsets, uint32_t scales, uint32_t scratch,
                                    bool offset = false, int32_t axis = 1, RoundMode mode = RoundMode::CAST_RINT)
            : calcCount(count), offsetCount(offsets), scaleCount(scales), workLocalSize(scratch),
              hasOffset(offset), kDim(axis), roundMode(mode) {{}}
        constexpr AscendQuantConfig(bool offset, int32_t axis = 1, RoundMode mode = RoundMode::CAST_RINT)
            : hasOffset(offset), kDim(axis), roundMode(mode) {{}}
    }};
    constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG = {{0, 0, 0, 0}};
    enum class AscendQuantPolicy : int32_t {{ {POLICIES}, {RESERVED_POLICIES} }};
    struct AscendQuantParam {{ uint32_t m, n, calCount, groupSize = 0; }};
    enum class QuantizePolicy : int32_t {{ {POLICIES} }};
    struct QuantizeConfig {{
        QuantizePolicy policy; bool hasOffset; RoundMode roundMode = RoundMode::CAST_RINT; int32_t kDim = 1; }};
    struct QuantizeParams {{ uint32_t m, n, groupSize = 0; }};
    """,
)
_INT8 = np.dtype(np.int8)
_BYTE_TYPES = ("int8_t", "fp8_e4m3fn_t", "fp8_e5m2_t")


def require_950(site: Site) -> None:
    if not on_950(site):
        raise site.place.not_modelled(f"this form of {site.name} on {site.chip.name}", "; it came with the 950")


def byte_type(site: Site, name: str) -> np.dtype[Any]:
    if site.element(name).name not in _BYTE_TYPES:
        raise site.place.not_modelled(f"{site.name} on {site.element(name)}")
    return site.element(name).dtype


def stepwise(core: Core, dtype: np.dtype[Any], x: Values, *steps: tuple[np.ufunc, Values]) -> Values:
    """Each operand and each step's result is rounded to `dtype`."""
    data = rounded(core, wide(x.data), dtype)
    for operation, operand in steps:
        data = rounded(core, operation(wide(data), wide(rounded(core, wide(operand.data), dtype))), dtype)
    known = all_known(x.known, *(operand.known for _, operand in steps))
    return Values(data, None if known is None else np.broadcast_to(known, data.shape))


class Factor:
    """A scale or an offset: a number, or a tensor with a value for each channel, token or group."""

    def __init__(self, site: Site, name: str, policy: str, axis: int) -> None:
        found = element_of(site, name) or site.template[name]
        if not isinstance(found, types.Scalar) or found.kind == "raw" or policy not in POLICIES.split(", "):
            raise site.place.not_modelled(f"{site.name} with {policy} and factors of {found}")
        self._site, self._policy, self._axis, self.dtype = site, policy, axis, found.dtype

    def load(self, work: MatrixWork, given: Any, rows: int, columns: int, group: int) -> Values:
        if not isinstance(given, Tensor):
            return Values(np.array([[given]], np.float64))
        shape = [1 if self._policy in ("PER_TENSOR", "PER_CHANNEL") else rows, columns]
        if self._policy in ("PER_TENSOR", "PER_TOKEN"):
            shape[1] = 1
        if self._policy != "PER_GROUP":
            return as_floats(work.load(given, self.dtype, dense(*shape)))
        if not group or group % 32 or self._axis not in (0, 1):
            detail = f"{self._site.name} takes a kDim of 0 or 1, and a groupSize of 32, 64 or so on, not {group}"
            raise self._site.place.finding("misaligned", detail)
        groups = np.arange(shape[self._axis]) // group
        shape[self._axis] = -(-shape[self._axis] // group)
        return each_part(lambda part: part.take(groups, self._axis), work.load(given, self.dtype, dense(*shape)))


def as_floats(values: Values) -> Values:
    """A scale of 64 bits holds a float in its low half."""
    if values.data.dtype != np.uint64:
        return values
    return Values(values.data.astype(np.uint32).view(FLOAT), values.known)


def _to_bytes(values: Values, dtype: np.dtype[Any], rounding: str) -> Values:
    if dtype == _INT8:
        return Values(convert(values.data, dtype, rounding, saturate=True), values.known)
    limit = float(ml_dtypes.finfo(dtype).max)
    return Values(settle_nans(np.nan_to_num(values.data, nan=0).clip(-limit, limit).astype(dtype)), values.known)


def _ascend_quant(site: Site) -> Run:
    dtype, config, target = element(site, 1, "f16 f32", "bf16"), {}, _INT8
    if "R" in site.template:
        require_950(site)
        target = byte_type(site, "R")
    else:
        config = site.value("config")

    def run(core: Core, to: Tensor, source: Tensor, shared: Any, scale: Any, offset: Any, *counts: int) -> None:
        count = config.get("calcCount") or (counts[-1] if counts else source.size // dtype.itemsize)
        columns = count
        if isinstance(scale, Tensor):
            columns = config.get("scaleCount") or (counts[0] if counts else scale.size // dtype.itemsize)
            if not columns or columns % 32 or count % columns or (counts[2:] and counts[1] != counts[0]):
                detail = "AscendQuant takes as many offsets as scales: a multiple of 32 that divides the count"
                raise site.place.finding("misaligned", f"{detail}. It has {columns} for {count} elements")
        matrix = dense(count // max(columns, 1), columns)
        touches = max(512, round_up(2 * count, 32) + 4 * (columns if isinstance(scale, Tensor) else 0))
        with MatrixWork(core, site, shared, scratch=0 if on_950(site) else 512, touches=touches) as work:
            gain, shift = (
                work.load(each, dtype, dense(1, columns)) if isinstance(each, Tensor) else Values(np.array([each]))
                for each in (scale, offset)
            )
            x, steps = work.load(source, dtype, matrix), ((np.multiply, gain), (np.add, shift))
            result = stepwise(core, HALF if target == _INT8 else FLOAT, x, *steps)
            work.store(to, target, matrix, _to_bytes(result, target, "CAST_RINT"))
            for each in (scale, offset):
                if isinstance(each, Tensor) and dtype == FLOAT and not on_950(site):
                    work.spoil(each, HALF, columns)  # a 910B makes halves of them where they lie

    return run


_FIXED = "template <class T, bool reuses = false, const AscendQuantConfig& config = ASCEND_QUANT_DEFAULT_CFG>"
_TYPED = "template <class R, class T, bool reuses = false>"
for _head, _result in ((_FIXED, "const LocalTensor<int8_t>&"), (_TYPED, RESULT)):
    for _factors, _counts in ((["float", "float"], 1), ([TENSOR, "T"], 2), ([TENSOR, TENSOR], 3)):
        for _tail in ([], ["uint32_t"] * _counts):
            _parameters = [_result, TENSOR, f"?{SCRATCH}", *_factors, *_tail]
            add_overloads(LIBRARY, f"{_head} void AscendQuant", _parameters, _ascend_quant)


def _by_policy(site: Site) -> Run:
    raise site.place.not_modelled("AscendQuant with an AscendQuantPolicy", "; Quantize does the same work")


for _offset in (SCALES, "S"):
    add_overloads(
        LIBRARY,
        "template <class R, class T, class S, bool reuses = false, const AscendQuantConfig& config, "
        "const AscendQuantPolicy& policy> void AscendQuant",
        [RESULT, TENSOR, f"?{SCRATCH}", SCALES, _offset, "const AscendQuantParam&"],
        _by_policy,
    )


def _quantize(site: Site) -> Run:
    require_950(site)
    dtype, target, config = element(site, 1, "f16 bf16 f32"), byte_type(site, "R"), site.value("config")
    scales, offsets = (Factor(site, name, config["policy"], config["kDim"]) for name in "SO")
    known_modes = ("CAST_ROUND", "CAST_FLOOR", "CAST_CEIL", "CAST_TRUNC")
    rounding = config["roundMode"] if config["roundMode"] in known_modes else "CAST_RINT"

    def run(core: Core, to: Tensor, source: Tensor, shared: Any, scale: Any, offset: Any, shape: list[int]) -> None:
        matrix = dense(*shape[:2])
        require_whole_blocks(site, matrix.columns, target if matrix.rows > 1 else dtype)
        with MatrixWork(core, site) as work:
            x = work.load(source, dtype, matrix)
            steps: list[tuple[np.ufunc, Values]] = [(np.multiply, scales.load(work, scale, *shape))]
            if config["hasOffset"]:
                steps.append((np.add, offsets.load(work, offset, *shape)))
            work.store(to, target, matrix, _to_bytes(stepwise(core, FLOAT, x, *steps), target, rounding))

    return run


add_overloads(
    LIBRARY,
    "template <const QuantizeConfig& config, class R, class T, class S, class O> void Quantize",
    [RESULT, TENSOR, f"?{SCRATCH}", "const S& scale", "const O& offset", "const QuantizeParams&"],
    _quantize,
)
