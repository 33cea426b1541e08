"""Calls that the kernels of operator projects make around their vector work."""

from __future__ import annotations

from npurig_emulator.ascendc._library._table import Library, Run, Site

# An operator's build skips the system's part of the workspace before it calls the kernel, which gets the user's part.
LIBRARY = Library(
    "AscendC",
    """
    __gm__ uint8_t* GetUserWorkspace(__gm__ uint8_t* workspace) { return workspace; }
    void SetSysWorkspace(__gm__ uint8_t* workspace) {}
    void SetSysWorkspaceForce(__gm__ uint8_t* workspace) {}
    void ICachePreLoad(int64_t length) {}
    """,
)


@LIBRARY.call("void Trap()")
def _trap(site: Site) -> Run:
    def run(core: object) -> None:
        raise site.place.fault("Trap was called")

    return run
