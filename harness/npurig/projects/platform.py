"""What `PlatformAscendC` says of a chip. The figures are those of CANN's platform configuration files."""

from __future__ import annotations

from npurig.device.chips import Chip, instruction_set
from npurig.device.errors import InputError, NotModelledError
from npurig.toolchain.host.process import Handlers, HostProcess

_KIB, _MIB = 1 << 10, 1 << 20
_SOC_VERSIONS = {2201: 1, 2002: 2, 3002: 3, 3510: 4}
_KEPT_BACK_ON_910B = 256
"""Of the UB and of L1, for messages between cube and vector cores."""
_BY_ARCH = {
    2002: {"L0_C": 256 * _KIB, "L1": _MIB},
    3002: {"L0_C": 128 * _KIB, "L1": _MIB, "FB": 2 * _KIB, "BT": _KIB},
    2201: {"L0_C": 128 * _KIB, "L1": 512 * _KIB - _KEPT_BACK_ON_910B, "FB": 2 * _KIB, "BT": _KIB},
    3510: {"L0_C": 256 * _KIB, "L1": 512 * _KIB, "FB": 4 * _KIB, "BT": 4 * _KIB, "GetVecRegLen": 256},
}
_L2_MIB = {
    **{"Ascend950PR_9599": 128, "Ascend910B1": 192, "Ascend910B3": 192, "Ascend910B4": 96},
    **{"Ascend910_9391": 192, "Ascend310P3": 16, "Ascend310B1": 4},
}


def figures(chip: Chip) -> dict[str, int]:
    """By the name of the method, or of the kind of memory."""
    if chip.arch not in _BY_ARCH:
        return {}
    is_split = chip.arch in (2201, 3510)
    return {
        "GetCoreNumAic": chip.ai_cores,
        "GetCoreNumAiv": chip.vector_cores if is_split else chip.ai_cores,
        "GetCoreNumVector": chip.vector_cores if chip.arch == 2002 else 0,
        "GetLibApiWorkSpaceSize": (16 if is_split else 2) * _MIB,
        "GetSocVersion": _SOC_VERSIONS[chip.arch],
        "GetCurNpuArch": chip.arch,
        "UB": chip.ub_bytes - (_KEPT_BACK_ON_910B if chip.arch == 2201 else 0),
        "HBM": chip.memory_bytes,
        "L0_A": 64 * _KIB,
        "L0_B": 64 * _KIB,
        **_BY_ARCH[chip.arch],
        **({"L2": _L2_MIB[chip.name] * _MIB} if chip.name in _L2_MIB else {}),
    }


def handlers(process: HostProcess, chip: Chip) -> Handlers:
    def figure(name_at: int) -> int:
        name = process.text(name_at)
        if name not in figures(chip):
            raise NotModelledError(f"npurig does not model PlatformAscendC's {name} for {chip.name}")
        return figures(chip)[name]

    def named(name_at: int) -> None:
        name = process.text(name_at)
        if instruction_set(name) not in (None, chip.arch):
            raise InputError(f"the program tiles for {name}, and this is {chip.name}: pass --soc {name}")

    return {"platform_figure": figure, "platform_named": named}
