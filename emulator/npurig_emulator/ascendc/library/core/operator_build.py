"""Calls that the kernels of operator projects make around their vector work."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Pointer, advance
from npurig_emulator.ascendc.library.binding import Library, Run, Site

LIBRARY = Library(
    "AscendC",
    """
    inline void SetSysWorkspace(__gm__ uint8_t* workspace) {}
    inline void ICachePreLoad(int64_t length) {}
    """,
)


class _Workspace:
    """The whole workspace, if the kernel has named it. An operator's build passes only the user's part."""

    start: Pointer | None = None


@LIBRARY.call("void SetSysWorkspaceForce(__gm__ uint8_t* workspace)")
def _set_workspace(site: Site) -> Run:
    def run(core: Core, workspace: Pointer) -> None:
        core.state(_Workspace).start = workspace

    return run


@LIBRARY.call("__gm__ uint8_t* GetUserWorkspace(__gm__ uint8_t* workspace)")
def _user_workspace(site: Site) -> Run:
    reserved = (2 if site.chip.arch == 2002 else 16) << 20

    def run(core: Core, workspace: Pointer) -> Pointer:
        start = core.state(_Workspace).start
        return workspace if start is None else advance(start, reserved)

    return run


@LIBRARY.call("void Trap()")
def _trap(site: Site) -> Run:
    def run(core: object) -> None:
        raise site.place.fault("Trap was called")

    return run
