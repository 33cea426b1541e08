// Ascend C as the host sees it: the qualifiers, the element types and the launch. The device's library is not here.
#pragma once

#define __npurig_mark(text) __attribute__((annotate(text)))
// With no line table of its own, a kernel's stub leaves the blame to the line of the launch.
#define __global__ __npurig_mark("global") __attribute__((nodebug))
#define __host__ __npurig_mark("host")
#define __aicore__ __npurig_mark("aicore")
#define __host_aicore__ __host__ __aicore__
#define __vector__ __aicore__
#define __cube__ __aicore__
#define __mix__(...) __aicore__
#define __aicpu__ __aicore__
#define __callee__ __aicore__
#define __simd_vf__ __aicore__
#define __simd_callee__ __aicore__
#define __simt_vf__ __aicore__
#define __simt_callee__ __aicore__
#define __BLOCK_LOCAL__ __aicore__
#define __no_simd_vf_fusion__
#define __kfc_workspace__
#define __schedmode__(...)
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define LAUNCH_BOUND(...)
#define __forceinline__ inline

#define __gm__
#define __ubuf__
#define __local_mem__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define GM_ADDR uint8_t*

#define KERNEL_TASK_TYPE_DEFAULT(...)
#define KERNEL_TASK_TYPE(...)
#define REGISTER_TILING_DEFAULT(...)

using half = _Float16;
using float16_t = half;
using bfloat16_t = __bf16;
struct fp8_e4m3fn_t { uint8_t bits; };
struct fp8_e5m2_t { uint8_t bits; };
struct fp8_e8m0_t { uint8_t bits; };
struct hifloat8_t { uint8_t bits; };
struct fp4x2_e2m1_t { uint8_t bits; };
struct fp4x2_e1m2_t { uint8_t bits; };
struct int4b_t { uint8_t bits; };

// Huawei's compiler has this built in, for tilings that are constants.
template <class T> constexpr T convert_from_bytes(const uint8_t* from)
{
    struct Bytes { uint8_t each[sizeof(T)]; } bytes{};
    for (size_t i = 0; i < sizeof(T); ++i) bytes.each[i] = from[i];
    return __builtin_bit_cast(T, bytes);
}

namespace AscendC {
using ::bfloat16_t;
using ::half;
using ::int4b_t;
namespace Reg {}
namespace MicroAPI = Reg;
namespace Std { using namespace std; }
}  // namespace AscendC

struct dim3 {
    uint32_t x, y, z;
    constexpr dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
};

#include "npurig/launch.h"
