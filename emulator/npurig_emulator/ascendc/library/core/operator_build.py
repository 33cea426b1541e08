"""Calls that the kernels of operator projects make around their vector work."""

from __future__ import annotations

import numpy as np

from npurig.toolchain.operator_entry import system_workspace as system_bytes
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Buffer, Pointer, advance
from npurig_emulator.ascendc.library.binding import Library, Run, Site

LIBRARY = Library(
    "AscendC",
    """
    inline void ICachePreLoad(int64_t length) {}
    #define PRELOAD(length) AscendC::ICachePreLoad(length)
    inline int64_t GetICachePreloadStatus() { return 0; }
    template <class T> void DataCachePreload(const GlobalTensor<uint64_t>& tensor, T offset) {}
    template <int count = 1> void Nop() { if constexpr (__NPU_ARCH__ == 3510 && count > 0) PipeBarrier<PIPE_ALL>(); }
    enum class EngineType : int32_t { AIC = 1, AIV = 2 };
    template <EngineType engine, auto function, class... Arguments> void Async(Arguments... arguments) {
        if constexpr (int32_t(engine) == g_coreType) function(arguments...);
    }
    """,
)
UNNAMED = Pointer(Buffer("the system's workspace", 1 << 20, np.zeros(0, np.uint8), np.zeros(0, np.bool_)), 0)


class _Workspace:
    """The whole workspace, once the kernel has named it. An operator's build does that for its kernel."""

    start: Pointer | None = None


def name_workspace(core: Core, workspace: Pointer) -> None:
    core.state(_Workspace).start = workspace


def is_workspace_null(core: Core) -> bool:
    start = core.state(_Workspace).start
    return start is not None and not start


@LIBRARY.call("void SetSysWorkspaceForce(__gm__ uint8_t* workspace)")
def _set_workspace(site: Site) -> Run:
    return name_workspace


def system_workspace(site: Site) -> Run:
    """An operator's build always sets one. Unless the kernel has named it, it has no bytes that a kernel may touch."""
    return lambda core: core.state(_Workspace).start or UNNAMED


@LIBRARY.call("void SetSysWorkspace(__gm__ uint8_t* workspace)")
def _set_workspace_once(site: Site) -> Run:
    def run(core: Core, workspace: Pointer) -> None:
        if core.state(_Workspace).start is None:
            core.state(_Workspace).start = workspace

    return run


@LIBRARY.call("__gm__ uint8_t* GetUserWorkspace(__gm__ uint8_t* workspace)")
def _user_workspace(site: Site) -> Run:
    reserved = system_bytes(site.chip)

    def run(core: Core, workspace: Pointer) -> Pointer:
        start = core.state(_Workspace).start
        if start is None:
            raise site.place.finding(
                "uninitialized",
                "GetUserWorkspace ignores its argument, and nothing has set the workspace. Call SetSysWorkspaceForce "
                "first, or run the kernel as an operator, with device.call or run_kernel",
            )
        return advance(start, reserved)

    return run


@LIBRARY.call("void Trap()")
def _trap(site: Site) -> Run:
    def run(core: object) -> None:
        raise site.place.fault("Trap was called")

    return run
