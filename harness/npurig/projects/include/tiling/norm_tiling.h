// Scratch sizes and tilings of the norms. Most keep two or three arrays of floats in scratch space, a chunk at a time.
#pragma once
#include "npurig/shapes.h"

namespace npurig::shapes::norms {
inline u32 arrays(u32 width, bool reuses) { return reuses && width == 4 ? 2 : 3; }
inline u32 float_bytes(u32 count) { return 4 * round_up(count, 8); }

// Halves keep their means and variances as floats, ahead of the arrays.
inline u32 statistics(u32 rows, u32 width) { return width == 4 ? 0 : 2 * round_up(rows, 8); }

inline void sizes(u32 rows, u32 row, u32 width, bool reuses, u32& most, u32& least)
{
    most = arrays(width, reuses) * float_bytes(rows * row) + 2 * float_bytes(rows);
    least = arrays(width, reuses) * float_bytes(row) + 2 * float_bytes(rows);
}

inline u32 rows_that_fit(u32 floats, u32 rows, u32 row, u32 width, bool reuses)
{
    return (floats - statistics(rows, width)) / arrays(width, reuses) / row;
}

template <class Tiling> void split(Tiling& tiling, u32 floats, u32 rows, u32 row, u32 at_once)
{
    tiling.inputXSize = rows * row, tiling.meanVarSize = rows, tiling.tmpBufSize = floats;
    tiling.varianceTmpTensorSize = round_up(rows, 8), tiling.loopRound = rows / at_once;
    tiling.oneTmpSize = tiling.inputRoundSize = at_once * row, tiling.meanVarRoundSize = at_once;
    tiling.meanVarTailSize = rows % at_once, tiling.meanVarTailPos = round_down(rows, at_once);
    tiling.inputTailSize = tiling.meanVarTailSize * row, tiling.inputTailPos = tiling.meanVarTailPos * row;
}

template <class Tiling> void place(Tiling& tiling, u32 width, bool reuses)
{
    tiling.numberOfTmpBuf = arrays(width, reuses), tiling.meanTmpTensorPos = 0;
    tiling.meanTmpTensorSize = tiling.varianceTmpTensorPos = tiling.varianceTmpTensorSize;
    tiling.firstTmpStartPos = statistics(tiling.meanVarSize, width);
    tiling.secondTmpStartPos = tiling.firstTmpStartPos + tiling.oneTmpSize;
    tiling.thirdTmpStartPos = tiling.secondTmpStartPos + tiling.oneTmpSize;
    tiling.bshCurLength = tiling.oneTmpSize, tiling.bsCurLength = tiling.meanVarRoundSize;
}

template <class Tiling> void name_axes(Tiling& tiling, u32 b, u32 s, u32 h, u32 original)
{
    tiling.bLength = b, tiling.sLength = s, tiling.hLength = h, tiling.originalHLength = original;
}

inline bool is_basic(u32 rows, u32 row) { return rows % 8 == 0 && row % 64 == 0; }

// Whether a shape is its original with the last axis padded to whole blocks.
inline bool is_padded(Shape shape, Shape original, u32 width)
{
    return shape.GetDimNum() == 3 && original.GetDimNum() == 3 && shape.GetDim(0) == original.GetDim(0) &&
           shape.GetDim(1) == original.GetDim(1) && original.GetDim(2) > 0 && original.GetDim(2) <= shape.GetDim(2) &&
           shape.GetDim(2) % lanes(width) == 0;
}

inline u32 gradient_arrays(u32 width, bool reuses) { return width == 2 ? 9 : reuses ? 4 : 6; }
}  // namespace npurig::shapes::norms

namespace npurig::shapes::exported {
inline void GetLayerNormMaxMinTmpSize(Shape shape, u32 width, bool reuses, u32& most, u32& least)
{
    const auto [b, s, h] = axes<3>(shape);
    norms::sizes(b * s, h, width, reuses, most, least);
}

inline void GetLayerNormNDTilingInfo(Shape shape, u32 bytes, u32 width, bool reuses, LayerNormTiling& tiling)
{
    const auto [b, s, h, original] = axes<4>(shape);
    const u32 at_once = std::min(b * s, norms::rows_that_fit(bytes / 4, b * s, h, width, reuses));
    tiling = {};
    if (!at_once) return;
    norms::name_axes(tiling, b, s, h, original);
    norms::split(tiling, bytes / 4, b * s, h, at_once);
    norms::place(tiling, width, reuses);
    tiling.lastDimValueBack = 1.0f / original;
}

inline void GetLayerNormNDTillingInfo(Shape shape, u32 bytes, u32 width, bool reuses, LayerNormTiling& tiling)
{
    GetLayerNormNDTilingInfo(shape, bytes, width, reuses, tiling);
}

inline bool GetDeepNormMaxMinTmpSize(Shape shape, u32 width, bool reuses, bool basic, u32& most, u32& least)
{
    const auto [b, s, h] = axes<3>(shape);
    if (basic && !norms::is_basic(b * s, h)) return false;
    norms::sizes(b * s, h, width, reuses, most, least);
    return true;
}

inline bool GetDeepNormTilingInfo(Shape shape, Shape original, u32 bytes, u32 width, bool reuses, bool basic, DeepNormTiling& tiling)
{
    u32 most, least;
    const auto [b, s, h] = axes<3>(shape);
    tiling = {};
    if (!GetDeepNormMaxMinTmpSize(shape, width, reuses, basic, most, least) || bytes < least) return false;
    if (!norms::is_padded(shape, original, width) || h > 2040 || (basic && original.GetDim(2) != h)) return false;
    const u32 at_once = std::min(b * s, norms::rows_that_fit(bytes / 4, b * s, h, width, reuses));
    norms::name_axes(tiling, b, s, h, original.GetDim(2));
    norms::split(tiling, bytes / 4, b * s, h, basic && at_once >= 8 ? round_down(at_once, 8) : at_once);
    norms::place(tiling, width, reuses);
    tiling.lastDimValueBack = 1.0f / tiling.originalHLength;
    return true;
}

inline void GetGroupNormMaxMinTmpSize(Shape shape, u32 width, bool reuses, u32 groups, u32& most, u32& least)
{
    require(groups, "GroupNorm with no groups");
    const auto [n, c, h, w] = axes<4>(shape);
    const u32 channel = 4 * norms::arrays(width, reuses) * round_up(h * w, lanes(width));
    most = n * c * channel + 2 * norms::float_bytes(n * groups);
    least = c / groups * channel + 2 * norms::float_bytes(n * groups);
}

inline void GetGroupNormNDTilingInfo(Shape shape, u32 bytes, u32 width, bool reuses, u32 groups, GroupNormTiling& tiling)
{
    const auto [n, c, h, w] = axes<4>(shape);
    require(groups && c % groups == 0, "GroupNorm with groups that do not divide the channels");
    const u32 depth = c / groups, plane = round_up(h * w, lanes(width)), row = depth * plane, floats = bytes / 32 * 8;
    u32 at_once = norms::rows_that_fit(floats, n * groups, row, width, reuses), blocks = 8;
    while (row / 8 % blocks) blocks--;
    const bool small = plane <= 64 && row <= 64 * blocks;
    // Small groups are summed by one instruction, in repeats of `blocks` blocks.
    if (small) at_once = std::min(at_once, round_down(255 / (row / 8 / blocks), 8));
    tiling = {};
    if (!at_once || (width == 2 && at_once * row < c)) return;
    tiling = {n, c, h * w, groups, depth, plane, row};
    norms::split(tiling, floats, n * groups, row, std::min(at_once, n * groups));
    norms::place(tiling, width, reuses);
    tiling.factor = 1.0f / (depth * h * w), tiling.smallShape = small;
}

inline bool GetBatchNormMaxMinTmpSize(Shape shape, Shape original, u32 width, bool, u32& most, u32& least, bool basic = false)
{
    const u32 batch = axes<1>(original)[0], features = axes<3>(shape)[1] * axes<3>(shape)[2];
    if (basic && !norms::is_basic(batch, features)) return false;
    most = 3 * norms::float_bytes(batch * features) + 2 * norms::float_bytes(features);
    least = 3 * 4 * batch * (basic ? 64 : lanes(width)) + 2 * norms::float_bytes(features);
    return true;
}

inline bool GetBatchNormNDTilingInfo(
    Shape shape, Shape original, u32 bytes, u32 width, bool reuses, BatchNormTiling& tiling, bool basic = false)
{
    u32 most, least;
    tiling = {};
    if (shape.GetDimNum() != 3 || original.GetDimNum() != 3) return false;
    if (!GetBatchNormMaxMinTmpSize(shape, original, width, reuses, most, least, basic) || bytes < least) return false;
    const u32 batch = original.GetDim(0), features = shape.GetDim(1) * shape.GetDim(2);
    if (features % lanes(width)) return false;
    const u32 fit = round_down(norms::rows_that_fit(bytes / 4, features, batch, width, false), lanes(width));
    const u32 at_once = round_down(std::min(fit, features), basic ? 64 : 1), chunk = at_once * batch;
    const u32 first = norms::statistics(features, width), tail = features % at_once;
    tiling = {batch, features, 0, round_up(features, 8), bytes / 4, chunk, first, first + chunk, first + 2 * chunk,
              features / at_once, tail * batch, features - tail, tail, features - tail, chunk, at_once, 1.0f / batch,
              4, at_once / 8, features / 16};
    return true;
}

inline bool GetRmsNormMaxMinTmpSize(Shape shape, u32 width, u32& most, u32& least, bool basic = false)
{
    const auto [b, s, h] = axes<3>(shape);
    if (basic && !(norms::is_basic(b * s, h) && h < 2048)) return false;
    const u32 row = width == 2 ? 2 * h : h;
    most = 4 * (b * s * row + round_up(b * s, lanes(width))), least = 4 * (row + 8);
    return true;
}

inline bool GetRmsNormTilingInfo(Shape shape, Shape original, u32 bytes, u32 width, RmsNormTiling& tiling, bool basic = false)
{
    u32 most, least, at_once = 1;
    tiling = {};
    if (!norms::is_padded(shape, original, width)) return false;
    if (!GetRmsNormMaxMinTmpSize(shape, width, most, least, basic) || bytes < least) return false;
    const auto [b, s, h] = axes<3>(shape);
    const u32 rows = b * s, row = width == 2 ? 2 * h : h, length = original.GetDim(2);
    while (at_once < rows && (at_once + 1) * row + round_up(at_once + 1, 8) <= bytes / 4) at_once++;
    at_once = !basic ? std::min(at_once, 255u) : at_once < 8 ? at_once : round_down(at_once, 8);
    tiling = {b, s, h, length, float(1.0 / length), at_once * h, at_once, round_up(at_once, 8), rows / at_once,
              round_down(rows, at_once) * h, rows % at_once * h, rows % at_once};
    return true;
}

inline void GetNormalizeMaxMinTmpSize(Shape shape, u32 weight, u32 width, bool, bool, bool, u32& most, u32& least)
{
    most = least = 0;
    if (on_950()) return;
    const auto [rows, length] = axes<2>(shape);
    const u32 row = 4 * round_up(length, lanes(width));
    most = 2 * row * (1 + round_up(rows, 8)), least = std::max(norms::float_bytes(rows), (weight == 4 ? 2 : 4) * row);
}

inline void GetLayerNormMaxMinTmpSize(Shape shape, u32 width, bool reuses, bool gives_rstd, bool only, u32& most, u32& least)
{
    const u32 rows = axes<1>(shape)[0];
    if (on_950()) {
        most = least = 4 * (round_up(ceil_div(as_rows(shape)[1], 64), 128) + (gives_rstd ? rows : 2 * rows));
        return;
    }
    GetNormalizeMaxMinTmpSize(shape, width, width, reuses, gives_rstd, only, most, least);
    most += norms::float_bytes(rows), least += norms::float_bytes(rows);
}

inline void GetLayerNormNDTilingInfo(Shape shape, u32 bytes, u32 width, bool, bool, LayerNormSeparateTiling& tiling)
{
    tiling = {};
    if (on_950()) {  // it folds a row in halves, from the largest power of two that fits
        const u32 length = as_rows(shape)[1];
        u32 exponent = 6;
        while (2u << exponent <= length) exponent++;
        const float cover = (length > 1u << exponent ? 2u : 1u) << exponent;
        tiling.rLength = length, tiling.oneTmpSize = exponent, tiling.rHeadLength = 1u << exponent;
        tiling.k2Rec = 1 / cover, tiling.k2RRec = cover / length;
        return;
    }
    const auto [rows, length] = axes<2>(shape);
    const u32 row = round_up(length, lanes(width)), at_once = std::min(rows, (bytes / 4 - round_up(rows, 8)) / 2 / row);
    if (!at_once) return;
    norms::split(tiling, bytes / 4, rows, row, at_once);
    tiling.aLength = rows, tiling.rLength = length, tiling.numberOfTmpBuf = 2, tiling.rValueBack = 1.0f / length;
    tiling.firstTmpStartPos = round_up(rows, 8), tiling.secondTmpStartPos = round_up(rows, 8) + tiling.oneTmpSize;
    tiling.arCurLength = tiling.oneTmpSize, tiling.aCurLength = at_once;
}

inline void GetWelfordUpdateMaxMinTmpSize(Shape shape, u32 width, u32, bool reuses, bool, u32& most, u32& least)
{
    least = on_950() ? 0 : 256 * (width == 2 ? 3 : reuses ? 1 : 2);
    most = least * ceil_div(shape.GetShapeSize(), 64);
}

inline void GetWelfordFinalizeMaxMinTmpSize(Shape shape, u32, bool, u32& most, u32& least)
{
    const u32 length = as_rows(shape)[1], folded = 1u << (31 - __builtin_clz(length));
    if (on_950()) most = least = 4 * (length + round_up(folded / 64, 128));
    else least = 1024, most = std::max(least, 512 + 8 * length);
}

inline void GetLayerNormGradMaxMinTmpSize(Shape shape, u32 width, bool reuses, u32& most, u32& least)
{
    const auto [b, s, h] = axes<3>(shape);
    const u32 column = norms::gradient_arrays(width, reuses) * width * h;
    if (on_950()) most = least = reuses && width == 4 ? 0 : 2 * norms::float_bytes(h);
    else most = column * std::max(b * s, h), least = column * std::min(b * s, h);
}

inline void GetLayerNormGradNDTilingInfo(Shape shape, u32 bytes, u32 width, bool reuses, LayerNormGradTiling& tiling)
{
    const auto [b, s, h, original] = axes<4>(shape);
    // The rows are rounded up, so the arrays can need more than `bytes`.
    const u32 rows = on_950() ? 1 : round_up(bytes / 4 / norms::gradient_arrays(width, reuses) / h, lanes(width));
    tiling = {};
    if (!rows) return;
    const u32 size = on_950() ? 1 : rows * h, tail = b * s * h % size;
    const u32 kept = reuses && width == 4 ? 0 : size, widened = width == 2 ? size : 0;
    tiling = {bytes, b, s, h, original, size, rows, b * s * h / size, tail, tail / h,
              0, size, size, size, 2 * size, size, 3 * kept, size, 4 * kept, size, 3 * size + 2 * kept, size,
              6 * widened, size, 7 * widened, size, 8 * widened, size,
              __builtin_bit_cast(u32, 1.0f / original), __builtin_bit_cast(u32, 2.0f / original)};
}

inline void GetLayerNormGradBetaMaxMinTmpSize(Shape shape, u32 width, bool, u32& most, u32& least)
{
    const auto [b, s, h] = axes<3>(shape);
    least = (width == 2 ? 16 : 8) * h, most = b * s * least;
}

inline void GetLayerNormGradBetaNDTilingInfo(Shape shape, u32 bytes, u32 width, bool, LayerNormGradBetaTiling& tiling)
{
    const auto [b, s, h, original] = axes<4>(shape);
    const u32 floats = bytes / 4, sum = width == 2 ? h : 0, arrays = width == 2 ? 2 : 1, rows = b * s;
    const u32 at_once = floats < 2 * h ? 0 : std::min(rows, (floats - 2 * sum) / arrays / h), size = at_once * h;
    tiling = {};
    if (!at_once) return;
    tiling = {floats, b, s, h, original, rows * h, rows, size, arrays, rows / at_once, rows % at_once * h,
              round_down(rows, at_once) * h, rows % at_once, size, at_once, 0, sum, 2 * sum, sum ? 2 * sum + size : 0};
}
}  // namespace npurig::shapes::exported
