"""The scalar helpers of CANN's `op_common` headers, which Huawei's operator repositories include."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

# The ATVOSS base classes hold only what its scheduler reads, which is not modelled.
_ATVOSS_KINDS = ("Unary", "Binary", "Ternary", "Quaternary", "Quinary", *range(6, 12))
_ATVOSS = "".join(
    f"template <class R, {'class, ' * count}int = 0, int = 0, bool = false> struct Elemwise{name}OP {{}};"
    for count, name in enumerate(_ATVOSS_KINDS, 1)
)

LIBRARY = Library(
    "Ops::Base",
    """
    using namespace AscendC;
    constexpr int64_t BROADCAST_MAX_DIMS = 8;
    constexpr uint32_t GetUbBlockSize() { return 32; }
    constexpr uint32_t GetVRegSize() { return 256; }
    template <class T> T FloorDiv(T value, T by) { return value / by; }
    template <class T> T FloorAlign(T value, T to) { return FloorDiv(value, to) * to; }
    template <class T> T CeilDiv(T value, T by) {
        std::conditional_t<(sizeof(T) > 2), uint64_t, uint32_t> dividend = value, divisor = by;
        return (dividend + divisor - 1) / divisor;
    }
    template <class T> T CeilAlign(T value, T to) { return CeilDiv(value, to) * to; }
    """
    f"namespace Vec {{ {_ATVOSS} }}",
)
