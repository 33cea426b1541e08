"""The norms whose shape comes from their tiling, and the gradients of `LayerNorm`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Values, all_known
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.matrices import (
    FLOAT,
    HALF,
    Matrix,
    MatrixWork,
    dense,
    each_part,
    element,
    evaluate,
    largest,
    on_950,
    require_whole_blocks,
    round_up,
)
from npurig_emulator.ascendc.library.highlevel.tilings import by_name
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, add_overloads

LIBRARY = Library("AscendC", "struct LayerNormGradShapeInfo { DataFormat dataFormat = DataFormat::ND; };")


def normalised(epsilon: float, x: Array, mean: Array, variance: Array, gamma: Array, beta: Array) -> tuple[Array, ...]:
    """With the reciprocal of the deviation, and the size of the terms that cancel."""
    reciprocal = 1 / np.sqrt(variance + float(epsilon))
    terms = np.abs(x) * np.maximum(reciprocal * np.abs(gamma), 1)
    return (x - mean) * reciprocal * gamma + beta, reciprocal, terms


def standardised(
    epsilon: float, share: float, axis: Any, x: Array, gamma: Array, beta: Array, padding: Array | None = None
) -> tuple[Array, ...]:
    """The result, the mean, the variance, and the rest of `normalised`.

    `share` is what each element counts. `padding` adds to the mean alone.
    """
    total = x.sum(axis=axis, keepdims=True)
    mean = (total if padding is None else total + padding.sum(axis=axis, keepdims=True)) * float(share)
    variance = np.square(x - mean).sum(axis=axis, keepdims=True) * float(share)
    result, *rest = normalised(epsilon, x, mean, variance, gamma, beta)
    return result, mean, variance, *rest


def _work(core: Core, site: Site, shared: Tensor | None, matrix: Matrix, floats: int) -> MatrixWork:
    if not (matrix.rows and matrix.columns):
        detail = f"{site.name}'s tiling is blank. Its host function leaves it so if the scratch space is too small"
        raise site.place.finding("uninitialized", detail)
    require_whole_blocks(site, matrix.stride, element(site, 0, "f16 f32"))
    return MatrixWork(core, site, shared, scratch=4 * floats, touches=4 * floats)


def _planned_floats(plan: Any) -> int:
    return int(plan.firstTmpStartPos + plan.numberOfTmpBuf * plan.oneTmpSize)


def _store_flat(work: MatrixWork, tensor: Tensor, dtype: np.dtype[Any], values: Values) -> None:
    work.store(tensor, dtype, dense(1, values.data.size), each_part(np.ravel, values))


def _layer_norm(site: Site) -> Run:
    """`DeepNorm` too, whose third result is the variance, though its page says otherwise."""
    dtype, tiling, is_deep = element(site, 0, "f16 f32"), by_name(site, "Tiling"), site.name == "DeepNorm"

    def run(core: Core, to: Tensor, means: Tensor, variances: Tensor, source: Tensor, *rest: Any) -> None:
        if is_deep:
            residual, beta, gamma, shared, alpha, epsilon, given = rest
        else:
            gamma, beta, shared, epsilon, given = rest
        plan = tiling(given)
        # A 950 ignores the original length. A 910B's LayerNorm divides by it, yet sums the padding too.
        share = 1 / max(plan.hLength, 1) if on_950(site) else plan.lastDimValueBack
        columns = plan.originalHLength if is_deep and not on_950(site) else plan.hLength
        matrix = Matrix(plan.bLength * plan.sLength, columns, plan.hLength)
        with _work(core, site, shared, matrix, _planned_floats(plan)) as work:
            x = work.load(source, dtype, matrix)
            if is_deep:
                (x,) = evaluate(lambda x, g: [float(alpha) * x + g], x, work.load(residual, dtype, matrix))
            weights = (work.load(each, dtype, dense(1, matrix.columns)) for each in (gamma, beta))
            y, mean, variance, _, terms = evaluate(partial(standardised, epsilon, share, 1), x, *weights)
            work.store(to, dtype, matrix, y)
            _store_flat(work, means, dtype, mean)
            _store_flat(work, variances, dtype, variance)
            if site.value("reuses") and dtype == FLOAT and not on_950(site):
                work.spoil(source, dtype, matrix.where)
            work.approximate(dtype, largest(terms))

    return run


def _batch_norm(site: Site) -> Run:
    dtype, tiling = element(site, 0, "f16 f32"), by_name(site, "Tiling")

    def run(core: Core, to: Tensor, means: Tensor, variances: Tensor, source: Tensor, *rest: Any) -> None:
        *factors, shared, epsilon, given = rest
        plan = tiling(given)
        matrix = dense(plan.originalBLength, plan.meanVarSize)
        with _work(core, site, shared, matrix, plan.thirdTmpStartPos + plan.oneTmpSize) as work:
            weights = (work.load(each, dtype, dense(matrix.rows, 1)) for each in factors)
            formula = partial(standardised, epsilon, plan.firstDimValueBack, 0)
            y, mean, variance, _, terms = evaluate(formula, work.load(source, dtype, matrix), *weights)
            work.store(to, dtype, matrix, y)
            _store_flat(work, means, dtype, mean)
            _store_flat(work, variances, dtype, variance)
            work.approximate(dtype, largest(terms))

    return run


def _group_norm(site: Site) -> Run:
    dtype, tiling = element(site, 0, "f16 f32"), by_name(site, "Tiling")

    def run(core: Core, to: Tensor, means: Tensor, variances: Tensor, source: Tensor, *rest: Any) -> None:
        *factors, shared, epsilon, given = rest
        plan = tiling(given)
        matrix = Matrix(plan.n * plan.c, plan.hw, plan.hwAlignSize)
        with _work(core, site, shared, matrix, _planned_floats(plan)) as work:
            if plan.g * plan.d != plan.c:
                raise site.place.finding("out-of-bounds", f"{plan.c} channels do not divide into {plan.g} groups")
            read = matrix if on_950(site) else dense(matrix.rows, matrix.stride)
            data, known = work.load(source, dtype, read)
            if data[:, plan.hw :].any():  # a 910B sums the padding too, in ways that do no harm only if it is zero
                known = all_known(known, (data == 0) | (np.arange(read.columns) < plan.hw))
            x = each_part(lambda part: part.reshape(plan.n, plan.g, plan.d, -1), Values(data, known))

            def formula(x: Array, gamma: Array, beta: Array) -> tuple[Array, ...]:
                planes, padding = np.split(x, [plan.hw], axis=3)
                return standardised(epsilon, plan.factor, (2, 3), planes, gamma[..., None], beta[..., None], padding)

            weights = (work.load(each, dtype, dense(plan.g, plan.d)) for each in factors)
            y, mean, variance, _, terms = evaluate(formula, x, *weights)
            work.store(to, dtype, matrix, each_part(lambda part: part.reshape(matrix[:2]), y))
            _store_flat(work, means, dtype, mean)
            _store_flat(work, variances, dtype, variance)
            if site.value("reuses") and dtype == FLOAT and not on_950(site):
                work.spoil(source, dtype, matrix.rows * matrix.stride)
            work.approximate(dtype, largest(terms))

    return run


def _rms_norm(site: Site) -> Run:
    dtype, tiling = element(site, 0, "f16 f32"), by_name(site, "Tiling")

    def run(core: Core, to: Tensor, source: Tensor, gamma: Tensor, shared: Any, epsilon: float, given: Any) -> None:
        plan = tiling(given)
        matrix = Matrix(plan.bLength * plan.sLength, plan.originalHLength, plan.hLength)

        def formula(x: Array, weight: Array) -> list[Array]:
            mean_square = np.square(x).sum(axis=1, keepdims=True) * float(plan.reciprocalOfHLength)
            return [x / np.sqrt(mean_square + float(epsilon)) * weight]

        floats = plan.mainBsLengthAlign + plan.mainBshLength * (2 if dtype == HALF else 1)
        with _work(core, site, shared, matrix, floats) as work:
            (y,) = evaluate(
                formula, work.load(source, dtype, matrix), work.load(gamma, dtype, dense(1, matrix.columns))
            )
            work.store(to, dtype, matrix, y)
            work.approximate(dtype)

    return run


def _input_gradient(epsilon: float, share: float, *inputs: Array) -> tuple[Array, ...]:
    slope, x, variance, mean, gamma = inputs
    scaled, centred, reciprocal = slope * gamma, x - mean, 1 / np.sqrt(variance + epsilon)
    of_variance = -0.5 * (scaled * centred).sum(axis=1, keepdims=True) * reciprocal**3
    through_variance = 2 * share * of_variance * centred
    of_mean = -(scaled * reciprocal + through_variance).sum(axis=1, keepdims=True)
    terms = np.abs(scaled * reciprocal) + np.abs(through_variance)
    return scaled * reciprocal + through_variance + share * of_mean, centred * reciprocal, terms


def _layer_norm_gradient(site: Site) -> Run:
    dtype, tiling = element(site, 0, "f16 f32"), by_name(site, "Tiling")
    reuses = site.value("reuses") and dtype == FLOAT

    def run(core: Core, to: Tensor, for_gamma: Tensor, slope: Tensor, source: Tensor, *rest: Any) -> None:
        variances, means, gamma, shared, epsilon, given, _ = rest
        plan = tiling(given)
        matrix = dense(plan.bLength * plan.sLength, plan.hLength)
        floats = max(plan.x3TensorPos, plan.tmpTensor2Pos) + min(plan.oneCalSize, matrix.rows * matrix.stride)
        if on_950(site):
            floats = 0 if reuses else 2 * round_up(matrix.stride, 8)
        share = float(np.array(plan.lastDimValueBack, np.uint32).view(FLOAT))
        with _work(core, site, shared, matrix, floats) as work:
            inputs = [work.load(each, dtype, matrix) for each in (slope, source)]
            inputs += [work.load(each, dtype, dense(matrix.rows, 1)) for each in (variances, means)]
            inputs += [work.load(gamma, dtype, dense(1, matrix.columns))]
            result, standard, terms = evaluate(partial(_input_gradient, float(epsilon), share), *inputs)
            work.store(to, dtype, matrix, result)
            work.store(for_gamma, dtype, matrix, standard)
            for each in (slope, source) if reuses else ():
                work.spoil(each, dtype, matrix.where)
            work.approximate(dtype, largest(terms))

    return run


def _sums_over_rows(standard: Array, slope: Array) -> tuple[Array, ...]:
    terms = np.abs(slope) * np.maximum(np.abs(standard), 1)
    return (standard * slope).sum(axis=0), slope.sum(axis=0), terms.sum(axis=0)


def _weight_gradients(site: Site) -> Run:
    dtype, tiling = element(site, 0, "f16 f32"), by_name(site, "Tiling")
    reuses = site.value("reuses") and dtype == FLOAT and not on_950(site)

    def run(core: Core, of_gamma: Tensor, of_beta: Tensor, standard: Tensor, slope: Tensor, *tail: Any) -> None:
        shared, plan = tail[0] if tail[1:] else None, tiling(tail[-1])
        if plan.originalHLength != plan.hLength:
            raise site.place.not_modelled(
                "LayerNormGradBeta with padded rows", "; give the padded length as the original"
            )
        matrix = dense(plan.bsLength, plan.hLength)
        with _work(core, site, shared, matrix, plan.resForGammaTmpTensorPos + plan.oneCalSize) as work:
            *sums, terms = evaluate(_sums_over_rows, *(work.load(each, dtype, matrix) for each in (standard, slope)))
            for tensor, values in zip((of_gamma, of_beta), sums, strict=True):
                _store_flat(work, tensor, dtype, values)
            if reuses:
                work.spoil(standard, dtype, matrix.where)
            work.approximate(dtype, largest(terms))

    return run


_HEAD, _SHARED = "template <class T, bool reuses = false", f"?{SCRATCH}"
_GRADIENT_TAIL = ["?LocalTensor<uint8_t>&", "T", "LayerNormGradTiling&", "const LayerNormGradShapeInfo& = {}"]
for _head, _count, _tail, _binder in (
    (f"{_HEAD}> void LayerNorm", 6, [_SHARED, "T", "LayerNormTiling&"], _layer_norm),
    (f"{_HEAD}, bool basic = false> void DeepNorm", 7, [_SHARED, "T", "T", "DeepNormTiling&"], _layer_norm),
    (f"{_HEAD}, bool basic = false> void BatchNorm", 6, [_SHARED, "T", "BatchNormTiling&"], _batch_norm),
    (f"{_HEAD}> void GroupNorm", 6, [_SHARED, "T", "GroupNormTiling&"], _group_norm),
    ("template <class T, bool basic = false> void RmsNorm", 3, [_SHARED, "T", "const RmsNormTiling&"], _rms_norm),
    (f"{_HEAD}> void LayerNormGrad", 7, _GRADIENT_TAIL, _layer_norm_gradient),
    (f"{_HEAD}> void LayerNormGradBeta", 4, [SCRATCH, "const LayerNormGradBetaTiling&"], _weight_gradients),
    (f"{_HEAD}> void LayerNormGradBeta", 4, ["LayerNormGradBetaTiling&"], _weight_gradients),
):
    add_overloads(LIBRARY, _head, [*[TENSOR] * _count, *_tail], _binder)
