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
_RATES = {2002: (114, 17), 3002: (256, 17), 2201: (110, 32), 3510: (100, 31)}
"""Of L2 and of global memory, in bytes for each cycle of a core."""
_L2_MIB = {
    **{"Ascend950PR_9599": 128, "Ascend910B1": 192, "Ascend910B3": 192, "Ascend910B4": 96},
    **{"Ascend910_9391": 192, "Ascend310P3": 16, "Ascend310B1": 4},
}
_MMAD_TYPES = {
    2201: "u32u8u8,s32s8s8,s32u8s8,f16f16f16,f32f16f16,f16f16u2,u8,s8,f162f16,f162f32,f16u2,u8s8,"
    "h322f32,f32f32f32,f322f32",
    3510: "s8,f162f32,s4,bf162f32,f322f32,h322f32,s32s8s8,f16f16f16,f32f16f16,s32u8u2,f16f16u2,s32s4s4,e4m3e4m3,"
    "e4m3e5m2,e5m2e4m3,e5m2e5m2",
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
        **dict(zip(("l2_rate", "ddr_rate"), _RATES[chip.arch], strict=True)),
        **({"L2": _L2_MIB[chip.name] * _MIB} if chip.name in _L2_MIB else {}),
    }


def settings(chip: Chip) -> dict[str, object]:
    """What `PlatFormInfos` says, by `section.key`. It keeps nothing back."""
    known, kept_back = figures(chip), _KEPT_BACK_ON_910B if chip.arch == 2201 else 0
    return {
        "version.SoC_version": chip.name,
        "version.Short_SoC_version": f"Ascend{chip.family}",
        "version.NpuArch": chip.arch,
        "SoCInfo.ai_core_cnt": chip.ai_cores,
        "SoCInfo.vector_core_cnt": chip.vector_cores,
        "SoCInfo.memory_size": chip.memory_bytes,
        **({"SoCInfo.l2_size": known["L2"]} if "L2" in known else {}),
        **({"SoCInfo.cube_vector_combine": "split"} if chip.arch in (2201, 3510) else {}),
        **{f"AICoreMemoryRates.{name}": known[name] for name in ("l2_rate", "ddr_rate")},
        "AICoreSpec.ub_size": chip.ub_bytes,
        "AICoreSpec.l1_size": known["L1"] + kept_back,
        **{f"AICoreSpec.{name.lower()}_size": known[name] for name in ("L0_A", "L0_B", "L0_C")},
        **({"AICoreintrinsicDtypeMap.Intrinsic_mmad": _MMAD_TYPES[chip.arch]} if chip.arch in _MMAD_TYPES else {}),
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

    def setting(section_at: int, key_at: int, result: int) -> None:
        name = f"{process.text(section_at)}.{process.text(key_at)}"
        if name not in settings(chip):
            raise NotModelledError(f"npurig does not model the platform's setting {name} for {chip.name}")
        process.write(result, str(settings(chip)[name]).encode())

    return {"platform_setting": setting, "platform_figure": figure, "platform_named": named}
