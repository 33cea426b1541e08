"""The scalar helpers of CANN's `op_common` headers, which Huawei's operator repositories include."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

LIBRARY = Library(
    "Ops::Base",
    """
    constexpr uint32_t GetUbBlockSize() { return 32; }
    constexpr uint32_t GetVRegSize() { return 256; }
    template <class T> T FloorDiv(T value, T by) { return value / by; }
    template <class T> T FloorAlign(T value, T to) { return FloorDiv(value, to) * to; }
    template <class T> T CeilDiv(T value, T by) {
        std::conditional_t<(sizeof(T) > 2), uint64_t, uint32_t> dividend = value, divisor = by;
        return (dividend + divisor - 1) / divisor;
    }
    template <class T> T CeilAlign(T value, T to) { return CeilDiv(value, to) * to; }
    """,
)
