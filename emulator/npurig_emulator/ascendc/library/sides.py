"""What a call does on each kind of core. A kernel is built for both, and a call for the other kind does nothing."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.team import SPLIT_ARCHITECTURES
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Call, Route, Run, Site

_VECTOR_FAMILIES = ("memory", "highlevel")


def bound(call: Call, site: Site, route: Route | None, *, is_procedure: bool) -> Run:
    """`is_procedure` says that it is no method, and has no result."""
    if call.family == "cube" and site.chip.arch not in SPLIT_ARCHITECTURES:
        raise site.place.not_modelled(f"cube code ({site.name}) on the {site.chip.family}")
    if route and site.side != "plain":
        return route(site, call.binder)
    if is_procedure and site.side == "cube" and _is_vector_work(call, site):
        return skipped(site)
    run = call.binder(site)
    is_cube_work = is_procedure and call.family == "cube" and not route
    return skipped(site) if is_cube_work and site.side != "cube" else run


def _is_vector_work(call: Call, site: Site) -> bool:
    """Calls with no tensor only change settings, which cube cores have too."""
    taken = (each.to if isinstance(each, types.Pointer) else each for each in site.parameters)
    takes_tensor = any(types.derives_from(each, "LocalTensor", "GlobalTensor") for each in taken)
    return call.family in ("register", "simt") or (call.family in _VECTOR_FAMILIES and takes_tensor)


def skipped(site: Site) -> Run:
    """If the emulator chose the kernel's type, and no core would do this work, then it chose wrongly."""
    other = "vector" if site.side == "cube" else "cube"

    def run(core: Core, *arguments: object) -> None:
        if not core.team.is_stated and core.team.size == 1:
            raise site.place.not_modelled(
                f"this kernel, which states no type and has work for {other} cores ({site.name})",
                ". State one, as with KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2)",
            )

    return run
