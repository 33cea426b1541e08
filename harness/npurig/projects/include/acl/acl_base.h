// ACL's statuses, handles and element types.
#pragma once
#include "acl/log.h"

using aclError = int;
using aclFloat16 = uint16_t;
using aclrtContext = void*;
using aclrtStream = void*;
using aclrtEvent = void*;

constexpr int ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_RT_SUCCESS = 0;
constexpr int ACL_ERROR_INVALID_PARAM = 100000, ACL_ERROR_UNINITIALIZE = 100001, ACL_ERROR_REPEAT_INITIALIZE = 100002;
constexpr int ACL_ERROR_INVALID_FILE = 100003, ACL_ERROR_REPEAT_FINALIZE = 100037, ACL_ERROR_BAD_ALLOC = 200000;
constexpr int ACL_ERROR_INTERNAL_ERROR = 500000, ACL_ERROR_FAILURE = 500001, ACL_ERROR_RT_FAILURE = 500003;

enum aclDataType {
    ACL_DT_UNDEFINED = -1, ACL_FLOAT, ACL_FLOAT16, ACL_INT8, ACL_INT32, ACL_UINT8,
    ACL_INT16 = 6, ACL_UINT16, ACL_UINT32, ACL_INT64, ACL_UINT64, ACL_DOUBLE, ACL_BOOL, ACL_STRING,
    ACL_COMPLEX64 = 16, ACL_COMPLEX128, ACL_BF16 = 27, ACL_INT4 = 29,
};
enum aclFormat { ACL_FORMAT_UNDEFINED = -1, ACL_FORMAT_NCHW, ACL_FORMAT_NHWC, ACL_FORMAT_ND, ACL_FORMAT_FRACTAL_NZ = 29 };

inline float aclFloat16ToFloat(aclFloat16 bits) { return __builtin_bit_cast(_Float16, bits); }
inline aclFloat16 aclFloatToFloat16(float value)
{
    const float saturated = std::isfinite(value) ? std::clamp(value, -65504.0f, 65504.0f) : value;
    return __builtin_bit_cast(aclFloat16, (_Float16)saturated);
}

// A function whose work is done by the Python method of the same name.
#define NPURIG_ACL(name, parameters, ...) \
    extern "C" inline aclError name parameters { return npurig::ask(#name, ##__VA_ARGS__); }
