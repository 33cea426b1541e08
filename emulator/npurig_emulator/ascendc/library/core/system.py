"""The block's identity, the control register, and constants that every part of the library uses."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core import soc_state

LIBRARY = Library(
    "AscendC",
    """
    namespace Reg {} namespace MicroAPI = Reg;
    enum class ExpAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
    enum class LnAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
    enum class LogAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
    enum class Log2Algo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
    enum class Log10Algo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
    enum class DivAlgo { INTRINSIC, DIFF_COMPENSATION, PRECISION_1ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_TRUE,
        PRECISION_0ULP_FTZ_FALSE, PRECISION_1ULP_FTZ_FALSE };
    enum class SqrtAlgo {
        INTRINSIC, FAST_INVERSE, PRECISION_1ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_FALSE, PRECISION_1ULP_FTZ_FALSE };
    constexpr uint32_t GetVecLen() { return 256; }
    constexpr uint32_t VECTOR_REG_WIDTH = 256;
    constexpr uint16_t ONE_BLK_SIZE = 32;
    enum class RoundMode : uint8_t {
        CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD, CAST_HYBRID,
        CAST_EVEN, CAST_ZERO, UNKNOWN = 255 };
    enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
    enum class ReduceType { NONE, SUM, MAX, MIN };
    enum class SpecialPurposeReg { AR };
    enum class SaturationMode : uint8_t { FLOAT, FLOAT8, INT, CAST };
    enum class OverrideStrategy : uint8_t { USE_API, USE_GLOBAL };
    """,
)
_SATURATION_BITS = {"FLOAT": 48, "FLOAT8": 50, "INT": 53, "CAST": 59}
_STRATEGY_BIT, _CUBE_BIT, _ATOMIC_BITS = 60, 45, range(6, 11)


@LIBRARY.call("int64_t GetBlockIdx()")
def _block_index(site: Site) -> Run:
    return lambda core: core.seat.among_its_kind


@LIBRARY.call("int64_t GetSubBlockIdx()")
def _sub_block_index(site: Site) -> Run:
    return lambda core: core.seat.sub_block


@LIBRARY.call("int64_t GetSubBlockNum()")
@LIBRARY.call("int64_t GetTaskRatio()")
@LIBRARY.call("int64_t GetTaskRation()")
def _sub_block_count(site: Site) -> Run:
    return lambda core: core.seat.per_block


@LIBRARY.call("int64_t GetBlockNum()")
def _block_count(site: Site) -> Run:
    return lambda core: core.blocks


@LIBRARY.call("void InitSocState()")
def _reset(site: Site) -> Run:
    return soc_state.reset


def _settable_bit(site: Site) -> int:
    first, last = site.value("first"), site.value("last")
    if first in _ATOMIC_BITS and first <= last in _ATOMIC_BITS:
        raise site.place.not_modelled(f"bits {first} to {last} of the CTRL register, which make copies atomic")
    if first != last or first not in (*_SATURATION_BITS.values(), _STRATEGY_BIT, _CUBE_BIT):
        raise site.place.compile_error(f"{site.name} cannot change bits {first} to {last} of the CTRL register")
    if first != _SATURATION_BITS["FLOAT"] and "register-api" not in site.chip.features:
        raise site.place.compile_error(f"{site.chip.name} lets {site.name} change only bit 48 of the CTRL register")
    return int(first)


@LIBRARY.call("template <int8_t first, int8_t last> void SetCtrlSpr(int64_t value)")
def _set_control(site: Site) -> Run:
    position = _settable_bit(site)
    return lambda core, value: core.control.set_bit(position, value)


@LIBRARY.call("template <int8_t first, int8_t last> void ResetCtrlSpr()")
def _reset_control(site: Site) -> Run:
    position = _settable_bit(site)
    return lambda core: core.control.set_bit(position, soc_state.DEFAULT_CONTROL >> position)


@LIBRARY.call("template <int8_t first, int8_t last> int64_t GetCtrlSpr()")
def _get_control(site: Site) -> Run:
    first, last = site.value("first"), site.value("last")
    if not 0 <= first <= last < 64:
        raise site.place.compile_error(f"the CTRL register has no bits {first} to {last}")
    return lambda core: (core.control.bits & (2 << last) - 1) >> first


def _saturation_bit(site: Site) -> tuple[int, bool]:
    """Its position, and the value that means saturation."""
    mode = site.value("mode")
    return _SATURATION_BITS[mode], mode == "INT"


@LIBRARY.call("template <SaturationMode mode> void SetSaturationFlag(bool saturate)")
def _set_saturation(site: Site) -> Run:
    position, on = _saturation_bit(site)
    return lambda core, saturate: core.control.set_bit(position, bool(saturate) == on)


@LIBRARY.call("template <SaturationMode mode> bool GetSaturationFlag()")
def _get_saturation(site: Site) -> Run:
    position, on = _saturation_bit(site)
    return lambda core: core.control.bit(position) == on


@LIBRARY.call("template <OverrideStrategy strategy> void SetSaturationStrategy()")
def _set_strategy(site: Site) -> Run:
    is_global = site.value("strategy") == "USE_GLOBAL"
    return lambda core: core.control.set_bit(_STRATEGY_BIT, is_global)


@LIBRARY.call("OverrideStrategy GetSaturationStrategy()")
def _get_strategy(site: Site) -> Run:
    return lambda core: int(core.control.bit(_STRATEGY_BIT))


@LIBRARY.call("template <SpecialPurposeReg spr> int64_t GetSpr()")
def _get_count(site: Site) -> Run:
    return lambda core: core.control.ar + (core.control.squeezed or 0)


@LIBRARY.call("template <SpecialPurposeReg spr> void ClearSpr()")
def _clear_count(site: Site) -> Run:
    def run(core: Core) -> None:
        core.control.ar, core.control.squeezed = 0, None

    return run
