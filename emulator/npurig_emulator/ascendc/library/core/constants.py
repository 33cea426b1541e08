"""The constants and small traits of Huawei's internal headers that kernels use, each with its type and its chips."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

LIBRARY = Library(
    "AscendC",
    """
    constexpr uint8_t B8_BYTE_SIZE = 1, B16_BYTE_SIZE = 2, B32_BYTE_SIZE = 4, B64_BYTE_SIZE = 8;
    constexpr uint8_t MRG_SORT_ELEMENT_LEN = 4, VDEQ_TENSOR_SIZE = 16;
    constexpr uint8_t DEFAULT_DATA_COPY_NBURST = 1, DEFAULT_DATA_COPY_STRIDE = 0;
    constexpr uint16_t MAX_HALF_MASK_LEN = 64, UINT12_MAX = 4095, UINT15_MAX = 32767;
    constexpr int32_t DEFAULT_C0_SIZE = 32, DEFAULT_BLOCK_SIZE = 256, HALF_FACTOR = 2, DOUBLE_FACTOR = 2;
    constexpr int32_t FULL_MASK_LEN = 128, HALF_MASK_LEN = 64, DEFAULT_REDUCE_DST_REP_STRIDE = 1;
    constexpr int32_t K_MAX_DIM = 8, VREDUCE_PER_REP_OUTPUT = 2;
    constexpr uint32_t F32_INF = 0x7f800000, F32_NEG_INF = 0xff800000, F32_NAN = 0x7fc00000;
    constexpr uint32_t HALF_REPEAT_SIZE = 128, FLOAT_REPEAT_SIZE = 64;
    constexpr uint32_t MAX_REPEAT_HALF_SIZE = 255 * 128, MAX_REPEAT_FLOAT_SIZE = 255 * 64;
    constexpr uint32_t BRCB_BROADCAST_NUMBER = 8, BRCB_MAX_REPEAT_SIZE = 255 * 8;
    constexpr uint32_t INT4_TWO = 2, INT4_BIT_NUM = 4, TMP_UB_SIZE = 8 << 10;
    constexpr float PI = 3.14159265358979f;
    constexpr uint16_t AIV_CORE_NUM = __NPU_ARCH__ == 3510 ? 72 : 50;
    constexpr uint32_t TOTAL_UB_SIZE = (__NPU_ARCH__ == 2201 ? 192 : __NPU_ARCH__ == 2002 ? 256 : 248) << 10;
    constexpr uint32_t TOTAL_L1_SIZE =
        __NPU_ARCH__ == 2201 ? (512 << 10) - 128 : __NPU_ARCH__ == 3510 ? 512 << 10 : 1 << 20;
    constexpr uint32_t TOTAL_L0A_SIZE = 64 << 10, TOTAL_L0B_SIZE = 64 << 10;
    constexpr uint32_t TOTAL_L0C_SIZE = (__NPU_ARCH__ == 2201 || __NPU_ARCH__ == 3002 ? 128 : 256) << 10;
    constexpr uint32_t TMP_UB_OFFSET = (__NPU_ARCH__ == 2201 ? 184 : 248) << 10;
    constexpr int32_t TOTAL_VEC_LOCAL_SIZE = (__NPU_ARCH__ == 2201 || __NPU_ARCH__ == 3002 ? 184 : 248) << 10;
    constexpr size_t RESERVED_WORKSPACE = (__NPU_ARCH__ == 2002 ? 2 : 16) << 20;
    #if __NPU_ARCH__ != 2002
    constexpr uint32_t CACHE_LINE_SIZE = 64;
    #endif
    #if __NPU_ARCH__ == 2201 || __NPU_ARCH__ == 3510
    constexpr uint16_t SYNC_AIC_FLAG = 11, SYNC_AIV_FLAG = 12, SYNC_AIC_AIV_FLAG = 13, SYNC_AIV_ONLY_ALL = 14;
    #endif
    #if __NPU_ARCH__ == 3510
    using ::fp8_e8m0_t;
    constexpr uint32_t ONE_BLOCK_SIZE = 32, VECTOR_REG_WIDTH_2XVL = 512, B64_DATA_NUM_PER_REPEAT = 32;
    #endif
    #define K_MAX_SHAPE_DIM 8
    #define UB_ADDR __ubuf__ uint8_t*
    #define ASCENDC_SHAPE(rank, ...) rank, (const uint32_t[]){__VA_ARGS__}
    template <class T> using PrimT = T;
    enum class CacheRwMode { READ = 1, WRITE, RW };
    """,
)
