// The scratch space of the high-level calls that work lane by lane. The emulator's own figures are in habits.py.
#pragma once
#include <algorithm>
#include "graph/tensor.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

namespace npurig::scratch {
constexpr uint32_t REPEAT = 256;
inline NpuArch arch() { return platform_ascendc::PlatformAscendCManager::GetInstance()->GetCurNpuArch(); }
inline uint32_t round_up(uint32_t value, uint32_t unit) { return (value + unit - 1) / unit * unit; }

// A call keeps some arrays of the source's size. With less room it works in pieces, of one repeat at least.
inline void arrays(uint32_t count, const ge::Shape& shape, uint32_t width, uint32_t& most, uint32_t& least)
{
    most = count * std::max<uint32_t>(shape.GetShapeSize() * width, REPEAT);
    least = count * REPEAT;
}

inline uint32_t reduced_angles(const ge::Shape& shape) { return 8 * round_up(shape.GetShapeSize(), 32) + 32; }

inline uint32_t power_arrays(bool has_scalar, bool is_integer, uint32_t width)
{
    if (arch() == NpuArch::DAV_3510) return is_integer ? 0 : width == 4 ? 3 : 6;
    const bool more = arch() == NpuArch::DAV_2002;
    if (!more && arch() != NpuArch::DAV_2201) return 0;
    return is_integer ? 6 + has_scalar + more : width == 4 ? 4 + has_scalar + more : 14 + 2 * more;
}
}  // namespace npurig::scratch

#define NPURIG_PLATFORM const platform_ascendc::PlatformAscendC& platform
#define NPURIG_SOURCE const ge::Shape& shape, uint32_t width, bool reuses
#define NPURIG_SIZES uint32_t& most, uint32_t& least
#define NPURIG_FACTORS uint32_t width, uint32_t& arrays, uint32_t& extra
#define NPURIG_MOST_AND_LEAST(name, count) \
    inline void Get##name##MaxMinTmpSize(NPURIG_SOURCE, NPURIG_SIZES) { npurig::scratch::arrays(count, shape, width, most, least); }
#define NPURIG_FACTOR(name, count) \
    inline void Get##name##TmpBufferFactorSize(NPURIG_FACTORS) { arrays = count, extra = 0; }
#define NPURIG_ARRAYS(name, of_floats, of_halves) \
    NPURIG_MOST_AND_LEAST(name, width == 4 ? of_floats : of_halves) NPURIG_FACTOR(name, width == 4 ? of_floats : of_halves)
#define NPURIG_NONE(name) \
    inline void Get##name##MaxMinTmpSize(NPURIG_PLATFORM, NPURIG_SOURCE, NPURIG_SIZES) { most = least = 0; } \
    inline void Get##name##TmpBufferFactorSize(NPURIG_PLATFORM, NPURIG_FACTORS) { arrays = extra = 0; }
#define NPURIG_ANGLES(name) \
    NPURIG_MOST_AND_LEAST(name, width == 4 ? 3 - reuses : 8) NPURIG_FACTOR(name, width == 4 ? 3 : 8) \
    enum class name##Algo { POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION }; \
    struct name##Config { name##Algo algo = name##Algo::POLYNOMIAL_APPROXIMATION; }; \
    constexpr name##Config default##name##Config; \
    inline void Get##name##MaxMinTmpSize(const name##Config& config, NPURIG_SOURCE, NPURIG_SIZES) \
    { most = least = config.algo == name##Algo::RADIAN_REDUCTION ? npurig::scratch::reduced_angles(shape) : 0; } \
    inline void Get##name##TmpBufferFactorSize(const name##Config& config, NPURIG_FACTORS) \
    { const bool reduces = config.algo == name##Algo::RADIAN_REDUCTION; \
      arrays = reduces ? 8 / width : 0, extra = reduces && width == 4 ? 32 : 0; }

namespace AscendC {
NPURIG_ANGLES(Sin) NPURIG_ANGLES(Cos) NPURIG_ARRAYS(Tan, 4, 10)
NPURIG_ARRAYS(Asin, 2, 6) NPURIG_ARRAYS(Acos, 2, 6) NPURIG_ARRAYS(Atan, 5, 12)
NPURIG_ARRAYS(Sinh, 1, 4) NPURIG_ARRAYS(Cosh, 2, 6) NPURIG_ARRAYS(Tanh, 1, 4)
NPURIG_ARRAYS(Asinh, 3, 3) NPURIG_ARRAYS(Atanh, 1, 4)
NPURIG_ARRAYS(Erf, 3, 8) NPURIG_ARRAYS(Erfc, 7, 16)
NPURIG_ARRAYS(Floor, 0, 2) NPURIG_ARRAYS(Ceil, 1, 2) NPURIG_ARRAYS(Trunc, 1, 2) NPURIG_ARRAYS(Frac, 0, 4)
NPURIG_ARRAYS(Fmod, 1, 8) NPURIG_ARRAYS(Sign, 3, 3) NPURIG_ARRAYS(Xor, 1, 1)
NPURIG_ARRAYS(Log, 0, 0) NPURIG_ARRAYS(Log10, 0, 0) NPURIG_ARRAYS(Hypot, 0, 0) NPURIG_ARRAYS(GeGLU, 0, 4)
NPURIG_MOST_AND_LEAST(Axpy, width == 4 ? 0 : 4) NPURIG_MOST_AND_LEAST(Sigmoid, 1)
NPURIG_FACTOR(Axpy, width == 4 ? 1 : 4) NPURIG_FACTOR(Acosh, width == 4 ? 1 : 2) NPURIG_FACTOR(Clamp, 1)
NPURIG_FACTOR(Exp, width == 4 ? 3 : 8) NPURIG_FACTOR(Log2, width == 4 ? 0 : 2) NPURIG_FACTOR(SwiGLU, width == 4 ? 0 : 6)
NPURIG_FACTOR(Lgamma, width == 4 ? 8 : 13)
NPURIG_FACTOR(Digamma, npurig::scratch::arch() == NpuArch::DAV_3510 ? (width == 4 ? 0 : 4) : width == 4 ? 7 : 16)
NPURIG_NONE(BitwiseAnd) NPURIG_NONE(BitwiseOr) NPURIG_NONE(BitwiseXor) NPURIG_NONE(BitwiseNot)
NPURIG_NONE(LogicalAnd) NPURIG_NONE(LogicalOr) NPURIG_NONE(LogicalXor) NPURIG_NONE(LogicalNot)
NPURIG_NONE(LogicalAnds) NPURIG_NONE(LogicalOrs)
NPURIG_NONE(IsInf) NPURIG_NONE(IsNan) NPURIG_NONE(Fma) NPURIG_NONE(Rint) NPURIG_NONE(Where)

inline void GetSiluTmpSize(NPURIG_SOURCE, NPURIG_SIZES) { most = least = 0; }
inline void GetSwishTmpSize(NPURIG_SOURCE, NPURIG_SIZES) { most = least = 0; }
inline void GetArangeMaxMinTmpSize(NPURIG_SIZES) { most = least = 0; }
inline void GetArithProgressionMaxMinTmpSize(NPURIG_SIZES) { most = least = 0; }

inline void GetAcoshMaxMinTmpSize(NPURIG_SOURCE, NPURIG_SIZES)
{
    const uint32_t count = width == 4 ? 1 : 2;
    most = width * std::max<uint32_t>(count * shape.GetShapeSize(), 256), least = count * 256;
}

inline void GetClampMaxMinTmpSize(NPURIG_SOURCE, NPURIG_SIZES)
{
    least = width == 4 ? 64 : 128, most = std::max<uint32_t>(shape.GetShapeSize(), least);
}

inline bool GetExpMaxMinTmpSize(NPURIG_SOURCE, NPURIG_SIZES)
{
    npurig::scratch::arrays(width == 4 ? 3 - reuses : 4, shape, 4, most, least);
    return true;
}

inline void GetLog2MaxMinTmpSize(NPURIG_SOURCE, NPURIG_SIZES) { npurig::scratch::arrays(width == 2, shape, 4, most, least); }

inline void GetLgammaMaxMinTmpSize(NPURIG_SOURCE, NPURIG_SIZES)
{
    npurig::scratch::arrays(width == 4 ? 8 - reuses : 26, shape, width, most, least);
    if (npurig::scratch::arch() == NpuArch::DAV_3510) most = least = 4 * shape.GetShapeSize();
}

inline void GetDigammaMaxMinTmpSize(NPURIG_SOURCE, NPURIG_SIZES)
{
    const bool on_950 = npurig::scratch::arch() == NpuArch::DAV_3510;
    npurig::scratch::arrays(on_950 ? (width == 2 ? 4 : 0) : width == 4 ? 7 - reuses : 16, shape, width, most, least);
    if (on_950) least = most;
}

// Huawei's leaves its results as they were on a 950, which needs none.
inline void GetRoundTmpBufferFactorSize(NPURIG_PLATFORM, NPURIG_FACTORS)
{
    const NpuArch arch = platform.GetCurNpuArch();
    arrays = arch == NpuArch::DAV_2201 ? width != 4 : arch == NpuArch::DAV_2002 ? 1 + (width != 4) : 0, extra = 0;
}

inline void GetRoundMaxMinTmpSize(NPURIG_PLATFORM, NPURIG_SOURCE, NPURIG_SIZES)
{
    uint32_t count, extra;
    GetRoundTmpBufferFactorSize(platform, width, count, extra);
    npurig::scratch::arrays(count, shape, width, most, least);
}

inline void GetSinCosMaxMinTmpSize(NPURIG_PLATFORM, NPURIG_SOURCE, NPURIG_SIZES)
{
    most = least = npurig::scratch::reduced_angles(shape);
}

inline void GetSinCosTmpBufferFactorSize(NPURIG_PLATFORM, NPURIG_FACTORS)
{
    GetSinTmpBufferFactorSize({SinAlgo::RADIAN_REDUCTION}, width, arrays, extra);
}

inline void GetPowerTmpBufferFactorSize(bool base_is_tensor, bool exponent_is_tensor, bool is_integer, NPURIG_FACTORS)
{
    arrays = npurig::scratch::power_arrays(!base_is_tensor || !exponent_is_tensor, is_integer, width);
    extra = is_integer || npurig::scratch::arch() == NpuArch::DAV_3510 ? 0 : 256;
}

// A shape of {1} stands for a scalar.
inline void GetPowerMaxMinTmpSize(
    const ge::Shape& base, const ge::Shape& exponent, bool is_integer, uint32_t width, bool reuses, NPURIG_SIZES)
{
    const auto is_tensor = [](const ge::Shape& shape) { return shape.GetDimNum() != 1 || shape.GetDim(0) != 1; };
    uint32_t arrays, extra;
    GetPowerTmpBufferFactorSize(is_tensor(base), is_tensor(exponent), is_integer, width, arrays, extra);
    const uint32_t bytes = (is_tensor(base) ? base : exponent).GetShapeSize() * width, piece = width == 4 ? 256 : 128;
    most = arrays * std::max(bytes, piece) + extra, least = arrays * (is_integer ? 256 : piece) + extra;
    if (npurig::scratch::arch() == NpuArch::DAV_3510) most = least = arrays * bytes;
}

inline void GetGeluMaxMinTmpSize(const ge::Shape& shape, uint32_t width, NPURIG_SIZES)
{
    npurig::scratch::arrays(3, shape, 4, most, least);
}

inline uint32_t GetGeluMinTmpSize(const ge::Shape& shape, uint32_t width) { return 3 * 256; }

inline uint32_t GetGeluMaxTmpSize(const ge::Shape& shape, uint32_t width)
{
    uint32_t most, least;
    GetGeluMaxMinTmpSize(shape, width, most, least);
    return most;
}

inline void GetReGluMaxMinTmpSize(NPURIG_SOURCE, NPURIG_SIZES)
{
    npurig::scratch::arrays(6, shape, width, most, least);
    if (width == 4) most = least = 256;
}

inline void GetSwiGLUMaxMinTmpSize(const ge::Shape& shape, uint32_t width, NPURIG_SIZES, bool reuses)
{
    npurig::scratch::arrays(width == 4 ? 0 : 6, shape, width, most, least);
}
}  // namespace AscendC

#undef NPURIG_PLATFORM
#undef NPURIG_SOURCE
#undef NPURIG_SIZES
#undef NPURIG_FACTORS
#undef NPURIG_MOST_AND_LEAST
#undef NPURIG_FACTOR
#undef NPURIG_ARRAYS
#undef NPURIG_NONE
#undef NPURIG_ANGLES
