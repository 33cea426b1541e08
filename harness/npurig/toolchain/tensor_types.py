"""CANN's element types and formats, with the numbers that host code and kernels know them by."""

from __future__ import annotations

from typing import NamedTuple


class TensorType(NamedTuple):
    name: str
    """numpy's or ml_dtypes' name, or else the one in CANN's build."""
    constant: str
    number: int
    bits: int
    """0 if it has no fixed size."""
    spelling: str = "unknown"
    """What `DTYPE_X` is in a kernel."""


def _integer(name: str, number: int) -> TensorType:
    return TensorType(name, f"DT_{name.upper()}", number, int(name.lstrip("uint")), f"{name}_t")


def _other(name: str, number: int, bits: int, spelling: str = "unknown") -> TensorType:
    return TensorType(name, f"DT_{name.upper()}", number, bits, spelling)


_TYPES = (
    TensorType("float32", "DT_FLOAT", 0, 32, "float"),
    TensorType("float64", "DT_DOUBLE", 11, 64, "double"),
    TensorType("bfloat16", "DT_BF16", 27, 16, "bfloat16_t"),
    *map(_integer, ("int8", "int32", "uint8", "int16"), (2, 3, 4, 6)),
    *map(_integer, ("uint16", "uint32", "int64", "uint64"), (7, 8, 9, 10)),
    _other("float16", 1, 16, "half"),
    _other("bool", 12, 8, "bool"),
    _other("string", 13, 0),
    _other("dual_sub_int8", 14, 8),
    _other("dual_sub_uint8", 15, 8),
    _other("complex64", 16, 64, "complex64"),
    _other("complex128", 17, 128),
    *map(_other, ("qint8", "qint16", "qint32", "quint8", "quint16"), range(18, 23), (8, 16, 32, 8, 16)),
    *map(_other, ("resource", "string_ref", "dual", "variant"), range(23, 27), (64, 0, 40, 64)),
    _other("undefined", 28, 0),
    _other("int4", 29, 4, "int4b_t"),
    _other("uint1", 30, 1, "uint1b_t"),
    _other("int2", 31, 2, "int2b_t"),
    _other("uint2", 32, 2),
    _other("complex32", 33, 32, "complex32"),
    _other("hifloat8", 34, 8, "hifloat8_t"),
    _other("float8_e5m2", 35, 8, "fp8_e5m2_t"),
    _other("float8_e4m3fn", 36, 8, "fp8_e4m3fn_t"),
    _other("float8_e8m0", 37, 8, "fp8_e8m0_t"),
    _other("float6_e3m2", 38, 6),
    _other("float6_e2m3", 39, 6),
    _other("float4_e2m1", 40, 4, "fp4x2_e2m1_t"),
    _other("float4_e1m2", 41, 4, "fp4x2_e1m2_t"),
    _other("hifloat4", 42, 4),
)
TENSOR_TYPES = {each.name: each for each in sorted(_TYPES, key=lambda each: each.number)}
TYPES_BY_NUMBER = {each.number: each for each in _TYPES}

_FORMATS = (
    "NCHW NHWC ND NC1HWC0 FRACTAL_Z NC1C0HWPAD NHWC1C0 FSR_NCHW FRACTAL_DECONV C1HWNC0 FRACTAL_DECONV_TRANSPOSE "
    "FRACTAL_DECONV_SP_STRIDE_TRANS NC1HWC0_C04 FRACTAL_Z_C04 CHWN FRACTAL_DECONV_SP_STRIDE8_TRANS HWCN NC1KHKWHWC0 "
    "BN_WEIGHT FILTER_HWCK HASHTABLE_LOOKUP_LOOKUPS HASHTABLE_LOOKUP_KEYS HASHTABLE_LOOKUP_VALUE "
    "HASHTABLE_LOOKUP_OUTPUT HASHTABLE_LOOKUP_HITS C1HWNCoC0 MD NDHWC FRACTAL_ZZ FRACTAL_NZ NCDHW DHWCN NDC1HWC0 "
    "FRACTAL_Z_3D CN NC DHWNC FRACTAL_Z_3D_TRANSPOSE FRACTAL_ZN_LSTM FRACTAL_Z_G RESERVED ALL NULL ND_RNN_BIAS "
    "FRACTAL_ZN_RNN NYUV NYUV_A NCL FRACTAL_Z_WINO C1HWC0 FRACTAL_NZ_C0_16 FRACTAL_NZ_C0_32 FRACTAL_NZ_C0_2 "
    "FRACTAL_NZ_C0_4 FRACTAL_NZ_C0_8"
)
FORMATS = tuple(_FORMATS.split())
"""In the order of their numbers."""
FORMAT_MACROS = {f"FORMAT_{name}": number for number, name in enumerate(FORMATS)} | {"FORMAT_MAX": 0xFF}
