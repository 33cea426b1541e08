// Scratch sizes of the quantising calls, and of DropOut and Select.
#pragma once
#include "npurig/shapes.h"

namespace npurig::shapes::exported {
inline void GetQuantizeMaxMinTmpSize(Shape shape, u32, u32& most, u32& least)
{
    least = 512, most = std::max(least, round_up(2 * shape.GetShapeSize(), 32));
}

inline void GetQuantizeTmpBufferFactorSize(u32& copies, u32& extra) { copies = 2, extra = 0; }

inline void GetDequantizeMaxMinTmpSize(Shape shape, u32, u32& most, u32& least)
{
    const auto [m, n] = as_rows(shape);
    least = 4 * (72 + 2 * n), most = 4 * (72 + n + m * n);
}

inline void GetDequantizeTmpBufferFactorSize(Shape shape, u32& copies, u32& extra)
{
    const size_t rank = shape.GetDimNum();
    copies = rank == 2 ? 1 : rank == 1 ? 2 : 0, extra = rank == 2 ? 72 + shape.GetDim(1) : rank == 1 ? 72 : 0;
}

inline constexpr auto& GetAscendQuantMaxMinTmpSize = GetQuantizeMaxMinTmpSize;
inline constexpr auto& GetAscendQuantTmpBufferFactorSize = GetQuantizeTmpBufferFactorSize;
inline constexpr auto& GetAscendDequantMaxMinTmpSize = GetDequantizeMaxMinTmpSize;
inline constexpr auto& GetAscendDequantTmpBufferFactorSize = GetDequantizeTmpBufferFactorSize;

inline void GetAntiQuantizeMaxMinTmpSize(Shape, Shape, bool, ge::DataType, ge::DataType, u32& most, u32& least) { most = least = 0; }
inline void GetAntiQuantizeTmpBufferFactorSize(Shape, Shape, ge::DataType, ge::DataType, u32& copies, u32& extra) { copies = extra = 0; }

inline void GetAscendAntiQuantTmpBufferFactorSize(
    Shape shape, Shape scale, bool transposed, ge::DataType from, ge::DataType to, u32& copies, u32& extra)
{
    const u32 scales = scale.GetDimNum() ? scale.GetShapeSize() : 1;
    copies = extra = 0;
    if (from == ge::DT_FLOAT4_E2M1 || from == ge::DT_FLOAT4_E1M2) extra = transposed ? 2 * round_up(scales, 32) : 0;
    else if (to == ge::DT_FLOAT16) return;
    else if (scales == 1) copies = 1;
    else extra = 4 * (transposed ? 80 * scales : 2 * scales + 64 * shape.GetDim(0));
}

inline void GetAscendAntiQuantMaxMinTmpSize(
    Shape shape, Shape scale, bool transposed, ge::DataType from, ge::DataType to, u32& most, u32& least)
{
    u32 copies, extra;
    GetAscendAntiQuantTmpBufferFactorSize(shape, scale, transposed, from, to, copies, extra);
    most = copies ? 4 * shape.GetShapeSize() : extra, least = copies ? 1024 : extra;
}

inline u32 GetAscendAntiQuantMaxTmpSize(Shape shape, Shape scale, bool transposed, ge::DataType from, ge::DataType to)
{
    u32 most, least;
    return GetAscendAntiQuantMaxMinTmpSize(shape, scale, transposed, from, to, most, least), most;
}

inline u32 GetAscendAntiQuantMinTmpSize(Shape shape, Shape scale, bool transposed, ge::DataType from, ge::DataType to)
{
    u32 most, least;
    return GetAscendAntiQuantMaxMinTmpSize(shape, scale, transposed, from, to, most, least), least;
}

inline u32 GetDropOutMinTmpSize(Shape, u32, bool) { return 512; }
inline u32 GetDropOutMaxTmpSize(Shape shape, u32, bool) { return std::max<u32>(512, 8 * shape.GetShapeSize()); }

inline void GetDropOutMaxMinTmpSize(Shape shape, u32 width, bool reuses, u32& most, u32& least)
{
    most = GetDropOutMaxTmpSize(shape, width, reuses), least = GetDropOutMinTmpSize(shape, width, reuses);
}

inline void GetSelectMaxMinTmpSize(Shape first, Shape second, u32, Shape mask, u32 mask_width, bool reuses, u32& most, u32& least)
{
    const auto [m, n] = as_rows(!first.GetDimNum() || first.GetShapeSize() == 1 ? second : first);
    const u32 mask_row = as_rows(mask)[1], packed = mask_row != n && mask_row > 1 && !reuses ? round_up(m * n * mask_width, 32) : 0;
    most = packed + std::max(1024u, 512 + 2 * round_up(m * n, 32)), least = std::min(most, packed + 512 + 2 * 4096);
}

inline u32 GetSelectMaxTmpSize(Shape first, Shape second, u32 width, Shape mask, u32 mask_width, bool reuses)
{
    u32 most, least;
    return GetSelectMaxMinTmpSize(first, second, width, mask, mask_width, reuses, most, least), most;
}

inline u32 GetSelectMinTmpSize(Shape first, Shape second, u32 width, Shape mask, u32 mask_width, bool reuses)
{
    u32 most, least;
    return GetSelectMaxMinTmpSize(first, second, width, mask, mask_width, reuses, most, least), least;
}

inline constexpr auto& GetSelectWithBytesMaskMaxMinTmpSize = GetSelectMaxMinTmpSize;
inline constexpr auto& GetSelectWithBytesMaskMaxTmpSize = GetSelectMaxTmpSize;
inline constexpr auto& GetSelectWithBytesMaskMinTmpSize = GetSelectMinTmpSize;
}  // namespace npurig::shapes::exported
