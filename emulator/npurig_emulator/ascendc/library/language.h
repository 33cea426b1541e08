// What Huawei's compiler and the lowest of its headers provide: qualifiers, element types and macros.
// The declarations of the library follow this text.

#include <__algorithm/max.h>
#include <__algorithm/min.h>
#include <cfloat>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
// Otherwise it would bring in the C library, whose names are a kernel's to take.
#define _LIBCPP_REMOVE_TRANSITIVE_INCLUDES
#include <tuple>
#undef _LIBCPP_REMOVE_TRANSITIVE_INCLUDES

extern "C" [[noreturn]] void __npurig_call(int number);
extern "C" [[noreturn]] void __npurig_left_out(int reason);
using __npurig_room = __attribute__((address_space(7))) void*;
// Among equal overloads, this one wins over the C library's.
#define __npurig_preferred __attribute__((enable_if(true, "")))
// With an empty pack as its last parameter, a template gives way to the user's own overload, and to C++'s.
#define __npurig_fallback template <class T, class... None, std::enable_if_t<sizeof...(None) == 0, int> = 0>

#define __npurig_mark(text) __attribute__((annotate(text)))
#define __global__ __npurig_mark("global") __attribute__((used))
#define __aicore__ __npurig_mark("aicore")
#define __host__ __npurig_mark("host")
#define __host_aicore__ __host__ __aicore__
#define __vector__ __npurig_mark("vector")
#define __cube__ __npurig_mark("cube")
#define __mix__(cubes, vectors) __npurig_mark("mix " __npurig_text(cubes) ", " __npurig_text(vectors))
#define __aicpu__ __npurig_mark("aicpu")
#define __simd_vf__ __npurig_mark("vector_function")
#define __simd_callee__ __npurig_mark("aicore")
#define __simt_vf__ __npurig_mark("thread_function")
#define __simt_callee__ __npurig_mark("aicore")
#define __no_simd_vf_fusion__
#define __kfc_workspace__ __attribute__((annotate("workspace")))
#define __schedmode__(mode)
#define __launch_bounds__(threads) __attribute__((annotate("bound", (long)(threads))))
#define LAUNCH_BOUND(threads) __launch_bounds__(threads)
#define __forceinline__ inline

#define __gm__ __attribute__((address_space(1)))
#define __ubuf__ __attribute__((address_space(3)))
#define __local_mem__ __ubuf__
#define __cbuf__ __attribute__((address_space(11)))
#define __ca__ __attribute__((address_space(12)))
#define __cb__ __attribute__((address_space(13)))
#define __cc__ __attribute__((address_space(14)))
#define __fbuf__ __attribute__((address_space(15)))
#define GM_ADDR __gm__ uint8_t*

#define likely(x) (!!(x))
#define unlikely(x) (!!(x))
#define PRINTF printf
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
// These check only in Huawei's CPU twin.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)

using uint = unsigned int;
using u_int8_t = uint8_t;
using u_int16_t = uint16_t;
using u_int32_t = uint32_t;
using u_int64_t = uint64_t;
using half = _Float16;
using bfloat16_t = __bf16;
using float16_t = half;
using float32_t = float;

// The library computes with these. To the scalar unit they are only bits.
struct fp8_e4m3fn_t { uint8_t bits; };
struct fp8_e5m2_t { uint8_t bits; };
struct fp8_e8m0_t { uint8_t bits; };
struct hifloat8_t { uint8_t bits; };
struct fp4x2_e2m1_t { uint8_t bits; };
struct fp4x2_e1m2_t { uint8_t bits; };
struct int4x2_t { uint8_t bits; };
struct int4b_t { uint8_t bits; };
struct alignas(4) complex32 { half real, imag; };
struct alignas(8) complex64 { float real, imag; };
using float8_e4m3_t = fp8_e4m3fn_t;
using float8_e5m2_t = fp8_e5m2_t;
using float8_e8m0_t = fp8_e8m0_t;
using float4_e2m1x2_t = fp4x2_e2m1_t;
using float4_e1m2x2_t = fp4x2_e1m2_t;
// The threads' library specialises this for its short vectors.
template <class T, int count> struct __npurig_vector { typedef T type __attribute__((ext_vector_type(count))); };

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

#if __NPU_ARCH__ != 3002
namespace {  // The header of TopK leaves these outside its namespace, and kernels use them.
constexpr uint32_t TWO = 2, THREE = 3, FOUR = 4, FIVE = 5, SIX = 6, SEVEN = 7, EIGHT = 8, NINE = 9, TWELVE = 12;
constexpr uint32_t SIXTEEN = 16, THIRTY_TWO = 32, FORTYEIGHT = 48;
}
#endif

// Put around a value that is assigned from one 16-bit float to the other. In a template it may get any type.
template <class T> constexpr T __npurig_widened(T value) { return value; }
constexpr float __npurig_widened(half value) { return value; }
constexpr float __npurig_widened(bfloat16_t value) { return value; }

__npurig_fallback constexpr T min(T a, T b, None...) { return b < a ? b : a; }
__npurig_fallback constexpr T max(T a, T b, None...) { return a < b ? b : a; }
template <class T, class... Others> constexpr bool SupportType() { return (std::is_same_v<T, Others> || ...); }
// Huawei's compiler has this built in, for tilings that are constants.
template <class T> constexpr T convert_from_bytes(const uint8_t* from)
{
    struct Bytes { uint8_t each[sizeof(T)]; } bytes{};
    for (size_t i = 0; i < sizeof(T); ++i) bytes.each[i] = from[i];
    return __builtin_bit_cast(T, bytes);
}
template <auto function, class... Arguments> void asc_vf_call(Arguments&&... arguments) { function(arguments...); }
template <auto function, class... Arguments> void VF_CALL(Arguments&&... arguments) { function(arguments...); }

namespace AscendC {
using ::asc_vf_call;
using ::bfloat16_t;
using ::complex32;
using ::complex64;
using ::half;
using ::SupportType;
using ::VF_CALL;
namespace Std {
using namespace std;
template <class T> constexpr bool is_tuple_v = false;
template <class... Items> constexpr bool is_tuple_v<tuple<Items...>> = true;
}
template <class A, class B> using IsSameType = std::is_same<A, B>;
template <bool C, class A, class B> using Conditional = std::conditional<C, A, B>;
constexpr int32_t MIX = 0, AIC = 1, AIV = 2;

template <class T> struct NumericLimits {
    static constexpr T Max() { return std::numeric_limits<T>::max(); }
    static constexpr T Min() { return std::numeric_limits<T>::min(); }
    static constexpr T Lowest() { return std::numeric_limits<T>::lowest(); }
    static constexpr T Infinity() { return std::numeric_limits<T>::infinity(); }
    static constexpr T NegativeInfinity() { return -std::numeric_limits<T>::infinity(); }
    static constexpr T QuietNaN() { return std::numeric_limits<T>::quiet_NaN(); }
};
}  // namespace AscendC

// Without these, libc++ would answer 0 to every question.
#define __npurig_limits(T, largest, smallest, step, precision)                            \
    template <> class std::numeric_limits<T> {                                            \
    public:                                                                               \
        static constexpr bool is_specialized = true, is_signed = true;                    \
        static constexpr bool is_integer = false, is_exact = false;                       \
        static constexpr bool has_infinity = true, has_quiet_NaN = true;                  \
        static constexpr int radix = 2, digits = precision;                               \
        static constexpr T denorm_min() { return static_cast<T>(smallest * step); }       \
        static constexpr T max() { return static_cast<T>(largest); }                      \
        static constexpr T min() { return static_cast<T>(smallest); }                     \
        static constexpr T lowest() { return static_cast<T>(-largest); }                  \
        static constexpr T epsilon() { return static_cast<T>(step); }                     \
        static constexpr T infinity() { return static_cast<T>(INFINITY); }                \
        static constexpr T quiet_NaN() { return static_cast<T>(NAN); }                    \
    }
__npurig_limits(half, 65504.0f, 0x1p-14f, 0x1p-10f, 11);
__npurig_limits(bfloat16_t, 0x1.fep127f, 0x1p-126f, 0x1p-7f, 8);

#ifdef __DAV_CUBE__
constexpr int32_t g_coreType = AscendC::AIC;
#else
constexpr int32_t g_coreType = AscendC::AIV;
#endif
#define ASCEND_IS_AIV constexpr(g_coreType == AscendC::AIV)
#define ASCEND_IS_AIC constexpr(g_coreType == AscendC::AIC)
#define ASC_IS_AIV ASCEND_IS_AIV
#define ASC_IS_AIC ASCEND_IS_AIC
#define ASCEND_IS_NOT_AIV constexpr(g_coreType != AscendC::AIV)
#define ASCEND_IS_NOT_AIC constexpr(g_coreType != AscendC::AIC)

// What an operator's build provides.
// A kernel's type may be stated inside a function or outside any, and a marked variable can stand in both places.
#define __npurig_text(...) #__VA_ARGS__
#define __npurig_join(a, b) a##b
#define __npurig_marked(number, ...) \
    static const char __npurig_join(__npurig_type_, number) __attribute__((used)) __npurig_mark(__npurig_text(__VA_ARGS__)) = 0;
#define __npurig_type(subject, ...) __npurig_marked(__COUNTER__, type subject | __VA_ARGS__ | TILING_KEY_VAR)
#define KERNEL_TASK_TYPE_DEFAULT(kind) __npurig_type(default, kind)
#define KERNEL_TASK_TYPE(key, kind) __npurig_type(key, kind)
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...) __npurig_type(template, __VA_ARGS__)
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define REGISTER_TILING_DEFAULT(type) using RegisteredTilingData = type
#define REGISTER_NONE_TILING
#define REGISTER_TILING_FOR_TILINGKEY(condition, type)
template <class T> using __npurig_tiling = T;  // so that debug information tells which struct is read
#define GET_TILING_DATA(name, from) GET_TILING_DATA_WITH_STRUCT(RegisteredTilingData, name, from)
#define GET_TILING_DATA_WITH_STRUCT(type, name, from) __npurig_tiling<type> name = *(__gm__ type*)(from)
#define GET_TILING_DATA_MEMBER(type, member, name, from) auto name = ((type*)(from))->member
#if __NPU_ARCH__ == 2002
#define __npurig_tiling_const
#else
#define __npurig_tiling_const const
#endif
#define __tiling_data_ptr__ __gm__ __npurig_tiling_const
#define GET_TILING_DATA_PTR_WITH_STRUCT(type, name, from) auto name = (__gm__ __npurig_tiling<type>*)(from)
// These cast `from` before any sum in it is taken, as CANN's do, and need no semicolon.
#define COPY_TILING_WITH_STRUCT(type, from, name) \
    __npurig_tiling<type> __npurig_##name = *(__gm__ type*)((__gm__ uint8_t*)from); __npurig_tiling_const type* name = &__npurig_##name;
#define COPY_TILING_WITH_ARRAY(type, count, from, name) \
    struct __npurig_array_##name { type all[count]; } __npurig_##name = *(__gm__ __npurig_array_##name*)((__gm__ uint8_t*)from); \
    __npurig_tiling_const type (*name)[count] = &__npurig_##name.all;
