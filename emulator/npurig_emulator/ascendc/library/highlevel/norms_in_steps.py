"""`LayerNorm` of a matrix, and the steps that do its work for long rows: the two of Welford, and `Normalize`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.hardware.operands import REPEAT_BYTES, Values
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.matrices import (
    FLOAT,
    FLOATS,
    HALF,
    Matrix,
    MatrixWork,
    dense,
    element,
    evaluate,
    largest,
    on_950,
    require_fit,
    require_whole_blocks,
    round_up,
)
from npurig_emulator.ascendc.library.highlevel.norms import normalised, standardised
from npurig_emulator.ascendc.library.highlevel.tilings import by_name
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, add_overloads, wide

LIBRARY = Library(
    "AscendC",
    """
    struct LayerNormConfig { bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false, isOutputRstd = true; };
    constexpr LayerNormConfig GetLayerNormNormalConfig() { return {}; }
    constexpr LayerNormConfig LNCFG_NORM = {};
    struct LayerNormPara { uint32_t aLength, rLength, rLengthWithPadding; };
    enum class ReducePattern : uint32_t {
        AR, RA, R, ARA, ARAR, ARARA, ARARAR, ARARARA, ARARARAR, ARARARARA, RAR, RARA, RARAR, RARARA, RARARAR, RARARARA
    };
    struct NormalizeConfig {
        ReducePattern reducePattern = ReducePattern::AR; int32_t aLength = -1;
        bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false; };
    constexpr NormalizeConfig GetNormalizeConfig(bool noBeta, bool noGamma) { return {{}, -1, noBeta, noGamma}; }
    constexpr NormalizeConfig NLCFG_NORM = {}, NLCFG_NOBETA = GetNormalizeConfig(true, false),
        NLCFG_NOGAMMA = GetNormalizeConfig(false, true), NLCFG_NOOPT = GetNormalizeConfig(true, true);
    struct NormalizePara { uint32_t aLength, rLength, rLengthWithPadding; };
    struct WelfordUpdateConfig { bool isInplace; constexpr WelfordUpdateConfig(bool on) : isInplace(on) {} };
    constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG = {false};
    struct WelfordUpdateParam { uint32_t rnLength, abLength, abComputeLength; float nRec; };
    struct WelfordFinalizeConfig { bool isCorrection; constexpr WelfordFinalizeConfig(bool on) : isCorrection(on) {} };
    constexpr WelfordFinalizeConfig WFFINALIZE_DEFAULT_CFG = {false};
    struct WelfordFinalizePara {
        uint32_t rnLength, abLength, headCount, headCountLength, tailCount, tailCountLength; float abRec, rRec;
    #if __NPU_ARCH__ == 3510
        float rRecWithCorrection;
    #endif
    };
    """,
)
_COUNT = np.dtype(np.int32)


class _Weights:
    """A call's gamma and beta, either of which its config may leave out."""

    def __init__(self, site: Site, index: int) -> None:
        self.dtype, config = element(site, index, "f16 f32", "bf16"), site.value("config")
        self._absent = (config["isNoGamma"], config["isNoBeta"])
        if config["isOnlyOutput"] or config.get("reducePattern", "AR") != "AR":
            raise site.place.not_modelled(f"{site.name} with isOnlyOutput, or a pattern other than AR")

    def load(self, work: MatrixWork, tensors: Sequence[Tensor], columns: int) -> list[Values]:
        return [
            Values(np.array(neutral)) if absent else work.load(tensor, self.dtype, dense(1, columns))
            for tensor, absent, neutral in zip(tensors, self._absent, (1.0, 0.0), strict=True)
        ]

    def scratch(self, matrix: Matrix, rows_at_once: int) -> int:
        """The bytes that a 910B needs to normalise."""
        return 4 * max(round_up(matrix.rows, 8), 2 * matrix.stride * (rows_at_once + (self.dtype != FLOAT)))


def _layer_norm(site: Site) -> Run:
    dtype, weights, tiling = element(site, 0, "f16 f32", "bf16"), _Weights(site, 4), by_name(site, "Tiling")
    gives_variance = on_950(site) and not site.value("config")["isOutputRstd"]

    def run(core: Core, to: Tensor, means: Tensor, spreads: Tensor, source: Tensor, *rest: Any) -> None:
        *factors, epsilon, shared, shape, given = rest
        matrix, plan = Matrix(*shape), tiling(given)
        require_whole_blocks(site, matrix.stride, dtype)
        if plan.rLength != matrix.columns or not matrix.columns or not (on_950(site) or plan.aLength == matrix.rows):
            detail = f"LayerNorm's tiling was not made for {matrix.rows} rows of {matrix.columns} elements"
            raise site.place.finding("out-of-bounds", detail)
        if on_950(site):
            least = most = 4 * (round_up(round_up(matrix.columns, 64) // 64, 128) + matrix.rows)
        else:
            least = 4 * plan.firstTmpStartPos + max(8 * plan.oneTmpSize, weights.scratch(matrix, 1))
            most = 4 * plan.firstTmpStartPos + weights.scratch(matrix, matrix.rows)
        with MatrixWork(core, site, shared, scratch=least, touches=most) as work:
            inputs = work.load(source, dtype, matrix), *weights.load(work, factors, matrix.columns)
            y, mean, variance, reciprocal, terms = evaluate(partial(standardised, epsilon, 1 / shape[1], 1), *inputs)
            work.store(to, dtype, matrix, y)
            work.store(means, FLOAT, dense(matrix.rows, 1), mean)
            work.store(spreads, FLOAT, dense(matrix.rows, 1), variance if gives_variance else reciprocal)
            if matrix.columns < matrix.stride and not on_950(site):  # it multiplies the source's padding by zero
                padding = matrix.indices(matrix.columns, matrix.stride).ravel()
                data, known = work.read(source, dtype, padding)
                work.write(source, dtype, padding, Values(data * dtype.type(0), known))
            work.approximate(dtype, largest(terms))
            work.approximate(FLOAT, largest(terms))

    return run


def _normalize(site: Site) -> Run:
    dtype, weights = element(site, 0, "f16 f32", "bf16"), _Weights(site, 5)
    alignment = FLOAT.itemsize if on_950(site) and site.value("config")["aLength"] == 1 else BLOCK_BYTES

    def run(core: Core, to: Tensor, reciprocals: Tensor, means: Tensor, variances: Tensor, *rest: Any) -> None:
        source, *factors, shared, epsilon, shape = rest
        matrix = Matrix(*shape)
        require_whole_blocks(site, matrix.stride, dtype)
        least = 0 if on_950(site) else weights.scratch(matrix, 1)
        with MatrixWork(core, site, shared, scratch=least, touches=weights.scratch(matrix, matrix.rows)) as work:
            given = (work.load(each, FLOAT, dense(matrix.rows, 1), alignment) for each in (means, variances))
            inputs = work.load(source, dtype, matrix), *given, *weights.load(work, factors, matrix.columns)
            y, reciprocal, _ = evaluate(partial(normalised, epsilon), *inputs)
            work.store(to, dtype, matrix, y)
            work.store(reciprocals, FLOAT, dense(matrix.rows, 1), reciprocal, alignment)
            work.approximate(dtype, largest(y))
            work.approximate(FLOAT)

    return run


def _welford_step(share: float, *inputs: Array) -> tuple[Array, Array]:
    """Each step is rounded to a float, as on the chip."""
    x, old_mean, old_squares = (each.astype(FLOAT) for each in inputs)
    mean = old_mean + (x - old_mean) * FLOAT.type(share)
    return wide(mean), wide(old_squares + (x - old_mean) * (x - mean))


def _update(site: Site) -> Run:
    dtype, keeps_rest = element(site, 4, "f16 f32", "bf16"), site.value("config")["isInplace"]
    element(site, 0, "f32")
    reuses = site.value("reuses") and dtype == FLOAT and not on_950(site)
    least = 0 if on_950(site) else REPEAT_BYTES * (3 if dtype == HALF else 1 if reuses else 2)

    def run(core: Core, means: Tensor, squares: Tensor, *rest: Any) -> None:
        *old, source, shared, (rows, length, count, share) = rest
        if rows != 1:
            raise site.place.not_modelled("WelfordUpdate with an rnLength other than 1")
        require_fit(site, length)
        with MatrixWork(core, site, shared, scratch=least) as work:
            x, *before = work.read(source, dtype, count), *(work.read(each, FLOAT, count) for each in old)
            found = evaluate(partial(_welford_step, float(share)), x, *before)
            for tensor, earlier, values in zip((means, squares), old, found, strict=True):
                work.store(tensor, FLOAT, dense(1, count), values)
                if keeps_rest and count < length:
                    work.write(
                        tensor, FLOAT, np.arange(count, length), work.read(earlier, FLOAT, np.arange(count, length))
                    )
            if reuses:
                work.spoil(source, dtype, count)

    return run


def _finalize(site: Site) -> Run:
    is_950, named, corrects = on_950(site), by_name(site, "Para"), site.value("config")["isCorrection"]
    if corrects and not is_950:
        raise site.place.compile_error(f"on {site.chip.name}, WelfordFinalize takes no config")

    def run(core: Core, mean_to: Tensor, variance_to: Tensor, means: Tensor, squares: Tensor, *rest: Any) -> None:
        counts, shared, given = rest
        plan = named(given)
        length = plan.abLength
        require_fit(site, length)
        whole = 4 * (length + round_up((1 << length.bit_length() >> 1) // 64, 128))
        least, most = (whole, whole) if is_950 else (4 * REPEAT_BYTES, None)
        with MatrixWork(core, site, shared, scratch=least, touches=most) as work:
            has_tail = counts is None and plan.tailCountLength and plan.tailCount
            if counts is not None:
                weights = work.read(counts, _COUNT, length)
            elif has_tail:
                weights = Values(np.where(np.arange(length) < plan.headCountLength, plan.headCount, plan.tailCount))
            else:
                weights = Values(np.array(plan.rnLength))

            def formula(each_mean: Array, each_squares: Array, weight: Array) -> tuple[Array, Array]:
                shares = weight * float(plan.rRec) if counts is not None or has_tail else float(plan.abRec)
                mean = (each_mean * shares).sum(keepdims=True)
                total = (each_squares + weight * np.square(each_mean - mean)).sum(keepdims=True)
                return mean, total * float(plan.rRecWithCorrection if corrects else plan.rRec)

            inputs = [work.read(each, FLOAT, length) for each in (means, squares)]
            for tensor, (value, known) in zip((mean_to, variance_to), evaluate(formula, *inputs, weights), strict=True):
                if is_950:
                    work.store(tensor, FLOAT, dense(1, 1), Values(value, known), FLOAT.itemsize)
                else:  # it clears the rest of the block
                    flags = None if known is None else np.pad(known, (0, 7), constant_values=True)
                    work.store(tensor, FLOAT, dense(1, 8), Values(np.pad(value, (0, 7)), flags))
            work.approximate(FLOAT, largest(inputs[0]))

    return run


_OTHERS, _SHARED = "const LocalTensor<U>&", f"?{SCRATCH}"
_HEAD = "template <class U, class T, bool reuses = false"
add_overloads(
    LIBRARY,
    f"{_HEAD}, const LayerNormConfig& config = LNCFG_NORM> void LayerNorm",
    [
        *(TENSOR, FLOATS, FLOATS, TENSOR, _OTHERS, _OTHERS, "float", _SHARED),
        *("const LayerNormPara&", "const LayerNormSeparateTiling&"),
    ],
    _layer_norm,
)
add_overloads(
    LIBRARY,
    f"{_HEAD}, const NormalizeConfig& config = NLCFG_NORM> void Normalize",
    [TENSOR, FLOATS, FLOATS, FLOATS, TENSOR, _OTHERS, _OTHERS, _SHARED, "float", "const NormalizePara&"],
    _normalize,
)
add_overloads(
    LIBRARY,
    "template <class T, class U, bool reuses = false, const WelfordUpdateConfig& config = WFUPDATE_DEFAULT_CFG> "
    "void WelfordUpdate",
    [*[_OTHERS] * 4, TENSOR, _SHARED, "const WelfordUpdateParam&"],
    _update,
)
add_overloads(
    LIBRARY,
    "template <bool reuses = false, const WelfordFinalizeConfig& config = WFFINALIZE_DEFAULT_CFG> void WelfordFinalize",
    [*[FLOATS] * 4, "?const LocalTensor<int32_t>&", _SHARED, "WelfordFinalizePara&"],
    _finalize,
)
