// Scratch sizes and tilings of Broadcast, Pad, UnPad and Transpose.
#pragma once
#include "npurig/shapes.h"

namespace npurig::shapes {
// The numbers of TransposeType.
enum Transposition { SWAP_TO_ND = 1, SWAP_TO_NZ, SPLIT_TO_NZ, SPLIT_TO_ND, JOIN_TO_ND, JOIN_TO_NZ, MATRIX, AXES_021 = 13, AXES_210 = 15 };

// Unaligned rows pass through two halves of the scratch space, in squares of 16 blocks.
template <class Tiling> u32 plan_squares(Tiling& tiling, u32 bytes, u32 width)
{
    tiling.tmpBuffer1BlockNum = bytes / 1024, tiling.tmpBuffer2Offset = bytes / 1024 * 16 * lanes(width);
    require(tiling.tmpBuffer1BlockNum, "a tiling for Pad or UnPad with under 1024 bytes of scratch space");
    return tiling.tmpBuffer1RowNum = tiling.widthTiling = bytes / 1024 * 16;
}
}  // namespace npurig::shapes

namespace npurig::shapes::exported {
constexpr u32 BLOCK_CUBE = 16, ONE_BLK_SIZE = 32;
constexpr int32_t CUBE_MAX_SIZE = 256;

inline void GetBroadCastMaxMinTmpSize(Platform, Shape from, Shape to, u32 width, bool, u32& most, u32& least)
{
    const u32 count = from.GetShapeSize(), total = to.GetShapeSize();
    const u32 casts = width == 1 ? 2 * (round_up(count, 16) + round_up(total, 16)) : 0;
    if (count == total || count == 1) {
        most = least = casts ? casts + 32 : 0;
    } else if (on_950()) {
        return;  // Huawei's sets neither
    } else if (from.GetDim(1) != 1) {
        most = least = casts + 32;
    } else {
        const auto [rows, columns] = axes<2>(to);
        const u32 size = std::max(width, 2u), row = columns % lanes(size) ? size * round_up(columns, lanes(size)) : 0;
        least = casts + lanes(size) * (32 + row), most = casts + 32 * round_up(rows, 8) + rows * row;
    }
}

inline void GetPadMaxMinTmpSize(Shape shape, u32, u32& most, u32& least)
{
    least = 1024, most = 1024 * ceil_div(shape.GetShapeSize(), 16);
}

inline void GetUnPadMaxMinTmpSize(Platform, Shape, u32, u32& most, u32& least) { on_950(), most = least = 0; }

inline void PadTilingFunc(Shape shape, Shape original, u32 bytes, u32 width, PadTiling& t)
{
    const auto [rows, columns] = axes<2>(shape);
    const u32 last_block = columns - lanes(width);
    t = {rows, columns, axes<2>(original)[1], last_block, columns / lanes(width), 255, rows / 255, rows % 255,
         255 * columns, round_down(rows, 255) * columns + last_block};
    if (!bytes) return;
    const u32 step = t.brcbTiling = plan_squares(t, bytes, width), rest = t.brcbFractalTail = rows * columns % step;
    t.widthFractal = columns / step, t.widthFractalTail = columns % step;
    t.widthFractalTailAlingned = round_up(columns % step, lanes(width));
    t.brcbFractal = rows * columns / step, t.maxRepeatTimes = 254;
    t.brcbTilingRepeatTimes = step / 8 / 254, t.brcbTilingRepeatTimesTail = step / 8 % 254;
    t.brcbFractalTailRepeatTimes = rest / 8 / 254, t.brcbFractalTailRepeatTimesTail = rest / 8 % 254;
}

inline void UnPadTilingFunc(Shape shape, u32 bytes, u32 width, UnPadTiling& t)
{
    const auto [rows, columns] = axes<2>(shape);
    t = {rows, columns};
    if (!bytes) return;
    const u32 step = plan_squares(t, bytes, width);
    t.widthFractal = ceil_div(columns, step), t.widthFractalTail = (columns - 1) % step + 1;
}

inline void GetTransposeMaxMinTmpSize(Shape shape, u32 width, u32 kind, u32& most, u32& least)
{
    if (kind == SWAP_TO_ND || kind == SWAP_TO_NZ) least = 256 * width, most = 16 * width * round_up(axes<3>(shape)[2], 16);
    else most = least = kind >= SPLIT_TO_NZ && kind <= JOIN_TO_NZ ? 512 * width : 0;
}

inline void GetTransposeTilingInfo(Shape shape, u32 bytes, u32 width, u32 kind, ConfusionTransposeTiling& t)
{
    const u32 block = lanes(width);
    if (kind == MATRIX) {
        const auto [rows, columns] = axes<2>(shape);
        t = {block, rows, columns, rows / 16, rows, columns / block};
        return;
    }
    if (kind >= AXES_021 && kind <= AXES_210) {
        if (kind == AXES_021 && shape.GetDimNum() == 2) t = {1, axes<2>(shape)[0], axes<2>(shape)[1]};
        else t = {axes<3>(shape)[0], axes<3>(shape)[1], axes<3>(shape)[2]};
        return;
    }
    require(kind >= SWAP_TO_ND && kind <= JOIN_TO_NZ, "a tiling for this TransposeType");
    // Each of `batch` items has `n` heads, which are matrices of `rows` by `size`. `s`, `d` and `h` are padded.
    const auto [batch, n, rows, size] = axes<4>(shape);
    const u32 s = round_up(rows, 16), d = round_up(size, 16), h = round_up(n * size, 16), per_strip = 16 / block;
    if (kind <= SWAP_TO_NZ) {
        const u32 room = round_down(bytes / width, 256);
        require(room, "a tiling for Transpose with no room for 256 elements");
        t = {block, batch, n, d, s, d / 16, room, room / 16, 16 * s, 16 * s / room, 16 * s % room, s * d, n * s * d,
             n * d, 16 * n, round_down(16 * s, room) / 16 * n * d};
    } else if (kind == SPLIT_TO_NZ) {
        t = {block, batch, n, size, per_strip, n * size, h / 16, s / 16, h, s, d / 16, d, d - size, 16 * s, n * d / 16,
             n * d * s, h * s};
    } else if (kind == SPLIT_TO_ND) {
        t = {block, batch, n, size, n * size, h / 16, s / 16, d / 16, d, d - size, 16 * s, n * d / 16, s * d, 16 * d,
             d * block, n * d * s, h * s, per_strip};
    } else {
        t = {block, batch, n, size, n * size, h / 16, s / 16, d / 16, h, 16 * s, 16 * h, block * h, n * d * s, h * s, per_strip};
    }
}

inline void GetConfusionTransposeOnlyTilingInfo(Shape shape, u32 bytes, u32 width, ConfusionTransposeTiling& t)
{
    GetTransposeTilingInfo(shape, bytes, width, MATRIX, t);
}

inline constexpr auto& GetConfusionTransposeMaxMinTmpSize = GetTransposeMaxMinTmpSize;
inline constexpr auto& GetConfusionTransposeTilingInfo = GetTransposeTilingInfo;
}  // namespace npurig::shapes::exported
