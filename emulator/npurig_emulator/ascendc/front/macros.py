"""The macros that Huawei's compiler and headers define."""

from __future__ import annotations

from typing import Literal

from npurig.device.chips import Chip
from npurig_emulator.ascendc.front.syntax import QUALIFIERS

_CCE_VERSIONS = {3510: "310", 2201: "220", 2002: "200", 3002: "300"}
_COMMON = {
    "__cplusplus": "201703L",
    "__CCE__": "1",
    "__CCE_IS_AICORE__": "1",
    "__NPU_DEVICE__": "1",
    "__host_aicore__": "__host__ __aicore__",
    "GM_ADDR": "__gm__ uint8_t*",
    "__inline__": "inline",
    "__forceinline__": "inline",
    "ASCEND_IS_AIV": "constexpr (g_coreType == AscendC::AIV)",
    "ASCEND_IS_AIC": "constexpr (g_coreType == AscendC::AIC)",
    "ASCEND_IS_NOT_AIV": "constexpr (g_coreType != AscendC::AIV)",
    "ASCEND_IS_NOT_AIC": "constexpr (g_coreType != AscendC::AIC)",
    "likely(x)": "(!!(x))",
    "unlikely(x)": "(!!(x))",
    "__builtin_expect(x, expected)": "(x)",
    "__FLT_MAX__": "3.40282347e+38F",
    "PRINTF": "printf",
    "LAUNCH_BOUND(threads)": "",
    # These check only in Huawei's CPU twin.
    "ASSERT(...)": "",
    "ASCENDC_ASSERT(...)": "",
    # A statement of a kernel's type stays in the text, as a string, for `_kernel_type.py` to read.
    "NPURIG_STATED(...)": "static_assert(true, #__VA_ARGS__)",
    "KERNEL_TASK_TYPE_DEFAULT(kind)": "NPURIG_STATED(npurig_type default: kind)",
    "KERNEL_TASK_TYPE(key, kind)": "NPURIG_STATED(npurig_type key: kind)",
    "ASCENDC_TPL_SEL(...)": "NPURIG_STATED(npurig_type template: __VA_ARGS__);",
    "REGISTER_TILING_DEFAULT(type)": "using RegisteredTilingData = type",
    "REGISTER_NONE_TILING": "",
    "REGISTER_TILING_FOR_TILINGKEY(condition, type)": "",
    "GET_TILING_DATA(name, from)": "GET_TILING_DATA_WITH_STRUCT(RegisteredTilingData, name, from)",
    "GET_TILING_DATA_WITH_STRUCT(type, name, from)": "type name = *reinterpret_cast<__gm__ type*>(from)",
    "GET_TILING_DATA_MEMBER(type, member, name, from)": "auto name = reinterpret_cast<__gm__ type*>(from)->member",
    "GET_TILING_DATA_PTR_WITH_STRUCT(type, name, from)": "auto name = reinterpret_cast<__gm__ type*>(from)",
    "ASCENDC_TPL_ARGS_DECL(...)": "",
    "TILING_KEY_IS(key)": "(TILING_KEY_VAR == (key))",
}
# What `#if ORIG_DTYPE_X == DT_FLOAT16` compares. Left undefined, they would all be equal.
_DATA_TYPES = (
    "FLOAT FLOAT16 INT8 INT32 UINT8 - INT16 UINT16 UINT32 INT64 UINT64 DOUBLE BOOL STRING DUAL_SUB_INT8 DUAL_SUB_UINT8 "
    "COMPLEX64 COMPLEX128 QINT8 QINT16 QINT32 QUINT8 QUINT16 RESOURCE STRING_REF DUAL VARIANT BF16 UNDEFINED INT4 "
    "UINT1 INT2 UINT2 COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0 FLOAT6_E3M2 FLOAT6_E2M3 FLOAT4_E2M1 "
    "FLOAT4_E1M2 MAX"
)
_COMMON |= {f"DT_{name}": str(number) for number, name in enumerate(_DATA_TYPES.split()) if name != "-"}
# Portable headers define a qualifier as nothing unless it is a macro, as each is for Huawei's compiler.
_COMMON |= {word: word for word in QUALIFIERS}


def predefined(chip: Chip, side: Literal["VEC", "CUBE"] = "VEC") -> dict[str, str]:
    version = _CCE_VERSIONS[chip.arch]
    core = (
        {f"__DAV_C{version}__": "1", f"__DAV_C{version}_{side}__": "1", f"__DAV_{side}__": "1"}
        if chip.arch in (3510, 2201)
        else {}
    )
    return _COMMON | core | {"__NPU_ARCH__": str(chip.arch), "__CCE_AICORE__": version}
