"""The mask register, the structs of strides, and the constants that go with them."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.memory.forms import FULL_MASK, MaskMode, set_mask

LIBRARY = Library(
    "AscendC",
    """
    enum class MaskMode : uint8_t { NORMAL, COUNTER };
    CONSTRUCTED struct UnaryRepeatParams {
        uint16_t dstBlkStride = 1, srcBlkStride = 1; uint8_t dstRepStride = 8, srcRepStride = 8; };
    CONSTRUCTED struct CopyRepeatParams {
        uint16_t dstStride = 1, srcStride = 1, dstRepeatSize = 8, srcRepeatSize = 8; };
    CONSTRUCTED struct BinaryRepeatParams {
        uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
        uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8; };
    struct BinaryDefaultType {};
    struct BinaryConfig { int8_t scalarTensorIndex = 1; };
    constexpr BinaryConfig DEFAULT_BINARY_CONFIG = {1};
    constexpr uint64_t MASK_PLACEHOLDER = 0, FULL_MASK = 0xffffffffffffffff;
    constexpr int32_t DEFAULT_BLK_NUM = 8, DEFAULT_BLK_STRIDE = 1, MAX_REPEAT_TIMES = 255, BLOCK_CUBE = 16;
    constexpr int32_t ONE_REPEAT_BYTE_SIZE = 256, ONE_BYTE_BIT_SIZE = 8;
    constexpr int32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
    constexpr uint32_t ONE_REPEAT_FLOAT_SIZE = 64, ONE_REPEAT_HALF_SIZE = 128;
    constexpr uint32_t ONE_BLK_FLOAT_NUM = 8, ONE_BLK_HALF_NUM = 16;
    constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8, HALF_DEFAULT_REPEAT_STRIDE = 4, ONE_FOURTH_DEFAULT_REPEAT_STRIDE = 2;
    constexpr uint8_t B16_DATA_NUM_PER_BLOCK = 16, B32_DATA_NUM_PER_BLOCK = 8;
    """,
)


@LIBRARY.call("void SetMaskCount()")
@LIBRARY.call("void SetMaskNorm()")
def _set_mode(site: Site) -> Run:
    def run(core: Core) -> None:
        core.state(MaskMode).counts = site.name == "SetMaskCount"

    return run


@LIBRARY.call("void ResetMask()")
@LIBRARY.call("template <class T, MaskMode mode = MaskMode::NORMAL> void SetVectorMask(uint64_t high, uint64_t low)")
def _set_bits(site: Site) -> Run:
    def run(core: Core, high: int = 0, low: int = FULL_MASK) -> None:
        core.control.vector_mask = high << 64 | low

    return run


@LIBRARY.call("template <class T, MaskMode mode = MaskMode::NORMAL> void SetVectorMask(int32_t length)")
def _set_length(site: Site) -> Run:
    width, counts = max(site.element().size, 2), site.value("mode") == "COUNTER"

    def run(core: Core, length: int) -> None:
        if length < 0:
            raise site.place.finding("out-of-bounds", f"the mask asks for {length} elements")
        if counts:
            core.control.vector_mask = length
        else:
            set_mask(core, site, width, length)

    return run
