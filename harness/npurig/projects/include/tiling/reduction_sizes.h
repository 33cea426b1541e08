// The scratch space of the high-level sums and reductions. The emulator's own figures are in sums.py and patterns.py.
#pragma once
#include "tiling/math_sizes.h"

namespace AscendC {
enum class ReducePattern : uint32_t {
    AR, RA, R, ARA, ARAR, ARARA, ARARAR, ARARARA, ARARARAR, ARARARARA, RAR, RARA, RARAR, RARARA, RARARAR, RARARARA,
};
}  // namespace AscendC

namespace npurig::scratch {
enum class Reduction { SUM, PRODUCT, EXTREME, TRUTH };

// What is left after the first fold: the power of two below `count`.
inline uint32_t halved(uint32_t count, bool even_if_whole = true)
{
    const uint32_t power = 1u << (31 - __builtin_clz(count | 1));
    return power == count && count > 1 && even_if_whole ? power / 2 : power;
}

inline uint32_t by_pattern(Reduction kind, const ge::Shape& shape, ge::DataType type, bool by_rows, bool reuses)
{
    const uint32_t rows = shape.GetDim(0), columns = shape.GetDim(1), folded = halved(columns, rows > 1);
    // Huawei's takes every other type for one of a byte.
    const bool is_word = kind == Reduction::SUM || type == ge::DT_FLOAT || type == ge::DT_INT32;
    const uint32_t width = is_word ? 4 : type == ge::DT_FLOAT16 ? 2 : 1, bytes = columns * width;
    if (!by_rows) return reuses ? 0 : halved(rows) * round_up(bytes, 32);
    if (kind == Reduction::TRUTH && type == ge::DT_UINT8) return 2 * round_up(columns, 32) + rows * 32;
    if (kind == Reduction::PRODUCT) return REPEAT + (reuses ? 0 : std::max(4 * folded, 32u) + rows * 32);
    if (reuses) return 0;
    if (kind == Reduction::SUM) return columns > 64 ? rows * folded * 4 : 0;
    return bytes <= 32 ? 0 : rows * (bytes < REPEAT ? 32 : REPEAT);
}
}  // namespace npurig::scratch

#define NPURIG_BY_PATTERN(name, kind) \
    inline void GetReduce##name##MaxMinTmpSize( \
        const ge::Shape& shape, ge::DataType type, ReducePattern pattern, bool padded, bool reuses, uint32_t& most, uint32_t& least) \
    { most = least = npurig::scratch::by_pattern(npurig::scratch::Reduction::kind, shape, type, pattern == ReducePattern::AR, reuses); }

namespace AscendC {
NPURIG_BY_PATTERN(Sum, SUM) NPURIG_BY_PATTERN(Mean, SUM) NPURIG_BY_PATTERN(Prod, PRODUCT)
NPURIG_BY_PATTERN(Max, EXTREME) NPURIG_BY_PATTERN(Min, EXTREME) NPURIG_BY_PATTERN(Any, TRUTH) NPURIG_BY_PATTERN(All, TRUTH)

inline void GetSumMaxMinTmpSize(uint32_t length, uint32_t width, bool reuses, uint32_t& most, uint32_t& least)
{
    most = least = npurig::scratch::round_up((length * width + 255) / 256 * width, 32);
}

// Like Huawei's, it allows a byte for the sum of each repeat, which is too little for a long row.
inline void GetMeanMaxMinTmpSize(uint32_t length, uint32_t width, uint32_t inside, bool reuses, uint32_t& most, uint32_t& least)
{
    using npurig::scratch::round_up;
    const bool widens = width == 2 && inside == 4;
    most = least = round_up((length * (widens ? 4 : width) + 255) / 256, 32) + (widens ? 4 * round_up(length, 16) : 0);
}

inline void GetMeanTmpBufferFactorSize(uint32_t width, uint32_t& arrays, uint32_t& extra) { arrays = 1, extra = 0; }

inline void GetReduceXorSumMaxMinTmpSize(const ge::Shape& shape, uint32_t width, bool reuses, uint32_t& most, uint32_t& least)
{
    npurig::scratch::arrays(3 - reuses, shape, width, most, least);
    least = most;
}

inline void GetCumSumMaxMinTmpSize(
    const ge::Shape& shape, uint32_t width, bool along_rows, bool reuses, uint32_t& most, uint32_t& least)
{
    const uint32_t rows = shape.GetDim(0), inner = shape.GetDim(1), row_bytes = inner * (width == 2 ? 6 : 8);
    most = npurig::scratch::round_up(rows, 16) * row_bytes, least = 16 * row_bytes;
    if (!along_rows) most = least = width == 2 ? 4 * rows * inner : 0;
}
}  // namespace AscendC

#undef NPURIG_BY_PATTERN
