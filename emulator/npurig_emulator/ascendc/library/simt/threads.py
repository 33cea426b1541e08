"""Starting threads, their indices, barriers and fences, and their ways past the cache."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.threads.calls import Barrier, Fence
from npurig_emulator.ascendc.hardware.threads.launch import NextThreads
from npurig_emulator.ascendc.library.binding import Library, Run, Site

LIBRARY = Library(
    "",
    """
    struct dim3 {
        uint32_t x, y, z;
        constexpr dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
    };
    namespace cce { using ::dim3; }
    extern "C" const dim3 threadIdx, blockDim, blockIdx, gridDim;
    constexpr int32_t warpSize = 32;
    #define __syncthreads asc_syncthreads  // which clang has as a built-in
    #define __maxnreg__(registers)
    """,
    helpers="""
    template <auto function, class... Arguments> void asc_vf_call(dim3 threads, Arguments&&... arguments) {
        _next_threads(threads.x, threads.y, threads.z);
        function(arguments...);
    }
    inline int32_t laneid() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }
    inline uint32_t lanemask_eq() { return 1u << laneid(); }
    inline uint32_t lanemask_lt() { return lanemask_eq() - 1; }
    inline uint32_t lanemask_le() { return lanemask_lt() | lanemask_eq(); }
    inline uint32_t lanemask_ge() { return ~lanemask_lt(); }
    inline uint32_t lanemask_gt() { return ~lanemask_le(); }
    inline void asc_nop() {}
    inline void asc_dcci_entire(__gm__ void*) {}
    inline void asc_dcci_single(__gm__ void*) {}
    inline void __builtin_cce_dcci(__gm__ void*, uint64_t, uint64_t = 0) {}
    template <class T> auto asc_ldca(T* address) { return *address; }
    template <class T> auto asc_ldcg(T* address) {
        if constexpr (std::is_class_v<T>) return *address; else return *(volatile T*)address;
    }
    template <class T> void asc_stwt(T* address, decltype(asc_ldca(address)) value) { *address = value; }
    template <class T> void asc_stcg(T* address, decltype(asc_ldca(address)) value) {
        if constexpr (std::is_class_v<T>) *address = value; else *(volatile T*)address = value;
    }
    namespace AscendC {
    using ::asc_vf_call;
    namespace Simt {
    using Dim3 = dim3;
    template <auto function, class... Arguments> void VF_CALL(Dim3 threads, Arguments&&... arguments) {
        ::asc_vf_call<function>(threads, arguments...);
    }
    template <int32_t axis> uint32_t _along(const dim3& sizes) {
        static_assert(0 <= axis && axis < 3, "a thread block has the dimensions 0, 1 and 2");
        if constexpr (axis == 0) return sizes.x; else if constexpr (axis == 1) return sizes.y; else return sizes.z;
    }
    template <int32_t axis = 0> uint32_t GetThreadIdx() { return _along<axis>(threadIdx); }
    template <int32_t axis = 0> uint32_t GetThreadNum() { return _along<axis>(blockDim); }
    inline uint32_t GetBlockIdx() { return blockIdx.x; }
    inline uint32_t GetBlockNum() { return gridDim.x; }
    inline int32_t GetWarpSize() { return warpSize; }
    inline void ThreadBarrier() { asc_syncthreads(); }
    inline void ThreadFence() { asc_threadfence(); }
    }
    }
    """,
)


@LIBRARY.call("void _next_threads(uint32_t x, uint32_t y, uint32_t z)")
def _next_threads(site: Site) -> Run:
    def run(core: Core, x: int, y: int, z: int) -> None:
        core.state(NextThreads).shape = x, y, z

    return run


@LIBRARY.call("void asc_syncthreads()")
@LIBRARY.call("void __sync_workitems()")
def _barrier(site: Site) -> Run:
    return Barrier(site.place)


@LIBRARY.call("void asc_threadfence()")
@LIBRARY.call("void __threadfence()")
@LIBRARY.call("void asc_threadfence_block()")
@LIBRARY.call("void __threadfence_block()")
def _fence(site: Site) -> Run:
    return Fence(for_all=not site.name.endswith("_block"))


@LIBRARY.call("uint64_t clock() __npurig_preferred")
def _clock(site: Site) -> Run:
    """It only grows: time is not modelled."""

    def run(core: Core) -> int:
        core.clocks.now += 1
        return core.clocks.now

    return run
