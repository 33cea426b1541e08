"""The names of the numbers in node and tensor records, spelt as Huawei's tables spell them."""

from __future__ import annotations

from npurig.profiling.layouts import NO_ID


def _numbered(first: int, names: str) -> dict[int, str]:
    return dict(enumerate(names.split(), first))


CORES = _numbered(
    0, "AI_CORE AI_CPU AI_VECTOR_CORE WRITE_BACK MIX_AIC MIX_AIV FFTS_PLUS DSA_SQE DVPP HCCL FUSION INVALID"
)
COMMUNICATION = "COMMUNICATION"  # in place of a core, for a collective
NO_OP_CORES = ("WRITE_BACK", "INVALID")  # their tasks are timed, and are in none of the tables of ops
CORES_OF_TASK_TYPES = {
    "KERNEL_AICORE": "AI_CORE",
    "KERNEL_AICPU": "AI_CPU",
    "KERNEL_AIVEC": "AI_VECTOR_CORE",
    "KERNEL_SIMT": "AI_VECTOR_CORE",
    "KERNEL_MIX_AIC": "MIX_AIC",
    "KERNEL_MIX_AIV": "MIX_AIV",
}
_ENTRIES = """AI_CORE AI_CPU AIV_SQE PLACE_HOLDER_SQE EVENT_RECORD_SQE EVENT_WAIT_SQE NOTIFY_RECORD_SQE NOTIFY_WAIT_SQE
    WRITE_VALUE_SQE"""
HWTS_ENTRIES = _numbered(0, f"{_ENTRIES} SDMA_SQE")
STARS_ENTRIES = _numbered(
    0,
    f"""{_ENTRIES} VQ6_SQE TOF_SQE SDMA_SQE VPC_SQE JPEGE_SQE JPEGD_SQE DSA_SQE ROCCE_SQE PCIE_DMA_SQE HOST_CPU_SQE
    CDQM_SQE C_CORE_SQE""",
)
ROLES = _numbered(0, "input output")

DTYPES = {
    **_numbered(0, "FLOAT FLOAT16 INT8 INT32 UINT8"),
    **_numbered(
        6,
        """INT16 UINT16 UINT32 INT64 UINT64 DOUBLE BOOL STRING DUAL_SUB_INT8 DUAL_SUB_UINT8 COMPLEX64 COMPLEX128
        QINT8 QINT16 QINT32 QUINT8 QUINT16 RESOURCE STRING_REF DUAL DT_VARIANT DT_BF16 DT_UNDEFINED DT_INT4 DT_UINT1
        DT_INT2 DT_UINT2 DT_COMPLEX32 DT_HIFLOAT8 DT_FLOAT8_E5M2 DT_FLOAT8_E4M3FN DT_FLOAT8_E8M0 DT_FLOAT6_E3M2
        DT_FLOAT6_E2M3 DT_FLOAT4_E2M1 DT_FLOAT4_E1M2""",
    ),
    **_numbered(
        230,
        """BOOL_ INT_ INT8_ INT16_ INT32_ INT64_ UINT_ UINT8_ UINT16_ UINT32_ UINT64_ FLOAT_ FLOAT16_ FLOAT32_
        FLOAT64_ COMPLEX_""",
    ),
    NO_ID: "UNDEFINED",
}

COLLECTIVE_DTYPES = {
    **_numbered(0, "INT8 INT16 INT32 FP16 FP32 INT64 UINT64 UINT8 UINT16 UINT32 FP64 BFP16 INT128"),
    **_numbered(14, "HIF8 FP8E4M3 FP8E5M2 FP8E8M0"),
}

FORMATS = {
    **_numbered(
        0,
        """NCHW NHWC ND NC1HWC0 FRACTAL_Z NC1C0HWPAD NHWC1C0 FSR_NCHW FRACTAL_DECONV C1HWNC0 FRACTAL_DECONV_TRANSPOSE
        FRACTAL_DECONV_SP_STRIDE_TRANS NC1HWC0_C04 FRACTAL_Z_C04 CHWN FRACTAL_DECONV_SP_STRIDE8_TRANS HWCN
        NC1KHKWHWC0 BN_WEIGHT FILTER_HWCK HASHTABLE_LOOKUP_LOOKUPS HASHTABLE_LOOKUP_KEYS HASHTABLE_LOOKUP_VALUE
        HASHTABLE_LOOKUP_OUTPUT HASHTABLE_LOOKUP_HITS C1HWNCoC0 MD NDHWC FRACTAL_ZZ FRACTAL_NZ NCDHW DHWCN NDC1HWC0
        FRACTAL_Z_3D CN NC DHWNC FRACTAL_Z_3D_TRANSPOSE FRACTAL_ZN_LSTM FRACTAL_Z_G RESERVED ALL NULL ND_RNN_BIAS
        FRACTAL_ZN_RNN NYUV NYUV_A NCL FRACTAL_Z_WINO C1HWC0 FRACTAL_NZ_C0_16 FRACTAL_NZ_C0_32 FRACTAL_NZ_C0_2
        FRACTAL_NZ_C0_4 FRACTAL_NZ_C0_8""",
    ),
    **_numbered(
        200,
        """UNKNOWN_ DEFAULT_ NC1KHKWHWC0_ ND_ NCHW_ NHWC_ HWCN_ NC1HWC0_ FRAC_Z_ C1HWNCOC0_ FRAC_NZ_ NC1HWC0_C04_
        FRACTAL_Z_C04_ NDHWC_ FRACTAL_ZN_LSTM_ FRACTAL_ZN_RNN_ ND_RNN_BIAS_ NDC1HWC0_ NCDHW_ FRACTAL_Z_3D_ DHWNC_
        DHWCN_""",
    ),
}

_UNLIKE_NUMPY = {
    "float32": "FLOAT",
    "float64": "DOUBLE",
    "bfloat16": "DT_BF16",
    "float8_e5m2": "DT_FLOAT8_E5M2",
    "float8_e4m3fn": "DT_FLOAT8_E4M3FN",
}
_DTYPE_CODES = {name: code for code, name in DTYPES.items()}


def dtype_code(numpy_name: str) -> int:
    return _DTYPE_CODES[_UNLIKE_NUMPY.get(numpy_name, numpy_name.upper())]


def format_name(code: int) -> str:
    """Bits 0 to 7 are the format and bits 8 to 23 a sub-format. An unknown format stays a number."""
    if code == NO_ID:
        return "UNDEFINED"
    name, sub_format = FORMATS.get(code & 0xFF), code >> 8 & 0xFFFF
    if name is None:
        return str(code)
    return f"{name}:{sub_format}" if sub_format else name
