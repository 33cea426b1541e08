"""The block's identity, the control register, and constants that every part of the library uses."""

from __future__ import annotations

from npurig_emulator.ascendc._library._table import Library, Run, Site
from npurig_emulator.ascendc._machine.core import Core

LIBRARY = Library(
    "AscendC",
    """
    namespace Std = std;
    template <class A, class B> using IsSameType = std::is_same<A, B>;
    namespace Reg {} namespace MicroAPI = Reg;
    enum class ExpAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
    enum class LnAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
    enum class DivAlgo { INTRINSIC, DIFF_COMPENSATION, PRECISION_1ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_TRUE,
        PRECISION_0ULP_FTZ_FALSE, PRECISION_1ULP_FTZ_FALSE };
    enum class SqrtAlgo {
        INTRINSIC, FAST_INVERSE, PRECISION_1ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_FALSE, PRECISION_1ULP_FTZ_FALSE };
    constexpr uint32_t GetVecLen() { return 256; }
    constexpr uint32_t VECTOR_REG_WIDTH = 256;
    constexpr uint16_t ONE_BLK_SIZE = 32;
    enum class RoundMode : uint8_t {
        CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD, CAST_HYBRID, UNKNOWN = 255 };
    """,
)
_MODELLED_CONTROL_BITS = (48, 59, 60)


@LIBRARY.call("int64_t GetBlockIdx()")
def _block_index(site: Site) -> Run:
    return lambda core: core.block


@LIBRARY.call("int64_t GetBlockNum()")
def _block_count(site: Site) -> Run:
    return lambda core: core.blocks


@LIBRARY.call("void InitSocState()")
def _reset(site: Site) -> Run:
    def run(core: Core) -> None:
        core.control.bits = core.control.bits & 1 << 48 | 1 << 60

    return run


@LIBRARY.call("template <int8_t first, int8_t last> void SetCtrlSpr(int64_t value)")
def _set_control(site: Site) -> Run:
    first, last = site.value("first"), site.value("last")
    if first != last or first not in _MODELLED_CONTROL_BITS:
        raise site.place.refuse(f"bits {first} to {last} of the CTRL register")

    def run(core: Core, value: int) -> None:
        core.control.bits = core.control.bits & ~(1 << first) | (value & 1) << first

    return run
