// Scratch sizes and tilings of the SoftMax family. A 910B takes as many rows at once as its scratch space holds.
#pragma once
#include "npurig/shapes.h"

namespace npurig::shapes::softmax {
// These give the floats of scratch space that one row of k elements needs.
inline u32 forward_row(u32 k, u32 width) { return lanes(width) + k + 64; }
inline u32 flash_row(u32 k, u32 width, bool updates) { return updates ? 4 * lanes(width) + 2 * k : forward_row(k, width); }
inline u32 flash_3_row(u32 k, u32 statistic) { return 5 * lanes(statistic) + 2 * k + 64; }

inline u32 gradient_row(u32 k, u32 width, bool front)
{
    return width == 2 ? 32 + 3 * k + 64 : (front ? 8 : 16) + k + 64;
}

inline u32 flash_2_row(u32 k, u32 width, u32 statistic, bool basic)
{
    if (basic) return lanes(statistic) + (width == 2 ? k : 0) + (k == 1024 ? 128 : 64);
    return lanes(statistic) + (width == 2 ? lanes(statistic) + k : 0) + 64;
}

// These give the floats that a 950 needs, which takes all rows at once.
inline u32 forward_on_950(u32 m, u32 k, u32 row, u32 beside = 8)
{
    return std::max(m * (beside + k) + 256 + round_up(m, 8), m * row);
}

inline u32 flash_2_update_on_950(u32 m, u32 k, u32 width, u32 statistic)
{
    if (width != 2) return round_up(m, 64) + 2 * m * lanes(statistic);
    return round_up(2 * m, 128) + m * ((statistic == 2 ? 2 : 3) * lanes(statistic) + k);
}

inline u32 rows_at_once(u32 bytes, u32 row, u32 m, u32 unit = 8)
{
    const u32 rows = std::min(bytes / 4 / row, m);
    return rows < m && rows > unit ? round_down(rows, unit) : rows;
}

// Basic blocks divide the rows evenly, and hold fewer than 256 repeats.
inline u32 in_basic_blocks(u32 rows, u32 m, u32 k)
{
    if (rows <= 8 || m % 8 || k % 64) return rows;
    for (rows = round_down(rows, 8); m % rows;) rows -= 8;
    while (rows * k >= 64 * 256) rows /= 2;
    return rows;
}

template <class Tiling> void fill(Tiling& tiling, u32 m, u32 k, u32 statistic, u32 rows)
{
    const u32 block = lanes(statistic), tail = rows ? m % rows : 0;
    tiling = {m, k, m * k, m, block, m * block, rows, k, rows * k, rows, block, rows * block,
              rows ? m / rows : 0, tail, tail * k, tail * block};
}

template <class Tiling> void plan(Tiling& tiling, u32 m, u32 k, u32 width, u32 bytes, u32 row)
{
    fill(tiling, m, k, width, in_basic_blocks(rows_at_once(bytes, row, m), m, k));
}
}  // namespace npurig::shapes::softmax

namespace npurig::shapes::exported {
inline u32 GetSoftMaxFlashMaxTmpSize(Shape shape, u32 width, bool updates, bool)
{
    const auto [m, k] = as_rows(shape);
    if (!on_950()) return 4 * m * softmax::flash_row(k, width, updates);
    const u32 row = softmax::forward_row(k, width);
    return 4 * (updates ? m * row : softmax::forward_on_950(m, k, row));
}

inline u32 GetSoftMaxFlashMinTmpSize(Shape shape, u32 width, bool updates, bool)
{
    const auto [m, k] = as_rows(shape);
    if (!on_950()) return 4 * softmax::flash_row(k, width, updates);
    return 4 * (updates ? m * (lanes(width) + k) : softmax::forward_on_950(m, k, lanes(width) + k));
}

inline void SoftMaxFlashTilingFunc(Shape shape, u32 width, u32 bytes, SoftMaxTiling& tiling, bool updates = false)
{
    const auto [m, k] = as_rows(shape);
    softmax::plan(tiling, m, k, width, bytes, softmax::flash_row(k, width, updates));
}

inline u32 GetSoftMaxMaxTmpSize(Shape shape, u32 width, bool) { return GetSoftMaxFlashMaxTmpSize(shape, width, false, false); }
inline u32 GetSoftMaxMinTmpSize(Shape shape, u32 width, bool) { return GetSoftMaxFlashMinTmpSize(shape, width, false, false); }
inline u32 GetLogSoftMaxMaxTmpSize(Shape shape, u32 width, bool) { return GetSoftMaxMaxTmpSize(shape, width, false); }
inline u32 GetLogSoftMaxMinTmpSize(Shape shape, u32 width, bool) { return GetSoftMaxMinTmpSize(shape, width, false); }

inline void SoftMaxTilingFunc(Shape shape, u32 width, u32 bytes, SoftMaxTiling& tiling)
{
    SoftMaxFlashTilingFunc(shape, width, bytes, tiling);
}

inline void LogSoftMaxTilingFunc(Shape shape, u32 width, u32 bytes, LogSoftMaxTiling& tiling)
{
    const auto [m, k] = as_rows(shape);
    softmax::plan(tiling, m, k, width, bytes, softmax::forward_row(k, width));
}

inline bool IsBasicBlockInSoftMax(SoftMaxTiling& tiling, u32 width = 2)
{
    return width && !tiling.tailM && tiling.srcK >= 256 / width && tiling.srcK < 2048 && tiling.srcK % 64 == 0;
}

inline u32 GetSoftMaxGradMaxTmpSize(Shape shape, u32 width, bool front, bool)
{
    const auto [m, k] = as_rows(shape);
    return 4 * m * softmax::gradient_row(k, width, front);
}

inline u32 GetSoftMaxGradMinTmpSize(Shape shape, u32 width, bool front, bool)
{
    const auto [m, k] = as_rows(shape);
    if (on_950()) return 4 * (front ? round_up(m, 64) : round_up(2 * m, 128));
    return 4 * softmax::gradient_row(k, width, front);
}

inline void SoftMaxGradTilingFunc(Shape shape, u32 width, u32 bytes, SoftMaxTiling& tiling, bool front = false)
{
    const auto [m, k] = as_rows(shape);
    softmax::plan(tiling, m, k, width, bytes, softmax::gradient_row(k, width, front));
}

inline u32 GetSoftMaxFlashV2MaxTmpSize(Shape shape, u32 width, u32 statistic, bool updates, bool basic = false, bool = false)
{
    auto [m, k] = as_rows(shape);
    basic = basic && k % 64 == 0 && m % 8 == 0;
    if (!on_950()) {
        while (basic && m * k >= 64 * 256) m /= 2;
        return 4 * m * softmax::flash_2_row(k, width, statistic, basic);
    }
    if (!updates) return 4 * softmax::forward_on_950(m, k, softmax::forward_row(k, statistic));
    if (m <= 2) return 4 * softmax::flash_2_update_on_950(m, k, width, statistic);
    return 4 * m * (basic && width == 2 ? softmax::forward_row(k, statistic) : softmax::flash_2_row(k, width, statistic, false));
}

inline u32 GetSoftMaxFlashV2MinTmpSize(Shape shape, u32 width, u32 statistic, bool updates, bool basic = false, bool packed = false)
{
    const auto [m, k] = as_rows(shape);
    if (on_950() && updates) return 4 * softmax::flash_2_update_on_950(m, k, width, statistic);
    if (on_950()) return 4 * softmax::forward_on_950(m, k, lanes(statistic) + k, basic ? 4 : 8);
    basic = basic && k % 64 == 0;
    return 4 * softmax::flash_2_row(k, width, statistic, basic) * (packed ? std::min(lanes(width), m) : basic ? 8 : 1);
}

inline void SoftMaxFlashV2TilingFunc(
    Shape shape, u32 width, u32 statistic, u32 bytes, SoftMaxTiling& tiling, bool, bool basic = false, bool packed = false)
{
    const auto [m, k] = as_rows(shape);
    basic = basic && k % 64 == 0 && m % 8 == 0;
    const u32 unit = packed && width == 2 ? 16 : 8;
    u32 rows = std::min(bytes / 4 / softmax::flash_2_row(k, width, statistic, basic), m);
    if (basic) rows = softmax::in_basic_blocks(rows, m, k);
    softmax::fill(tiling, m, k, statistic, rows < m && rows > unit ? round_down(rows, unit) : rows);
}

inline void GetSoftMaxFlashV3MaxMinTmpSize(Shape shape, u32 width, u32 statistic, u32& most, u32& least, bool updates, bool = false)
{
    require(width == 2, "SoftmaxFlashV3 of anything but half");
    const auto [m, k] = as_rows(shape);
    if (on_950()) most = least = 4 * m * (64 + k + (updates ? lanes(statistic) : 0));
    else least = 4 * softmax::flash_3_row(k, statistic), most = m * least;
}

inline void SoftMaxFlashV3TilingFunc(Shape shape, u32 width, u32 statistic, u32 bytes, SoftMaxTiling& tiling, bool, bool = false)
{
    require(width == 2, "SoftmaxFlashV3 of anything but half");
    const auto [m, k] = as_rows(shape);
    softmax::fill(tiling, m, k, statistic, softmax::rows_at_once(bytes, softmax::flash_3_row(k, statistic), m));
}
}  // namespace npurig::shapes::exported
