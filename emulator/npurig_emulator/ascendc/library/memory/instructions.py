"""The compiler's own instructions, and the C API's names for them, which take pointers where Ascend C takes tensors."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

_UB = "__ubuf__ T*"
_ONE_SOURCE = ("toBlock", "aBlock", "toRepeat", "aRepeat")
_TWO_SOURCES = ("toBlock", "aBlock", "bBlock", "toRepeat", "aRepeat", "bRepeat")
_ROWS = "uint16_t rows, uint16_t blocks, uint16_t fromGap, uint16_t toGap"


def _arithmetic(call: str, c_name: str, parameter: str, argument: str, strides: tuple[str, ...]) -> str:
    """Such as `vadd`, and `asc_add` with strides, with a count, and with a barrier. The mask is the register's."""
    head, operands = f"({_UB} to, {_UB} a{parameter}", f"(AscendC::_tensor_at(to), AscendC::_tensor_at(a){argument}"
    declared, passed = ", ".join(f"uint8_t {each}" for each in strides), ", ".join(strides)
    body = f"AscendC::{call}<T, false>{operands}, AscendC::MASK_PLACEHOLDER, repeats, {{{passed}}});"
    strided, counted = f"{head}, uint8_t repeats, {declared}) {{ {body} }}", f"{head}, uint32_t count)"
    forms = (
        f"v{call.lower()}{strided}",
        f"asc_{c_name}{strided}",
        f"asc_{c_name}{counted} {{ AscendC::{call}{operands}, count); }}",
        f"asc_{c_name}_sync{counted} {{ AscendC::{call}{operands}, count); asc_sync(); }}",
    )
    return "".join(f"template <class T> void {each}\n" for each in forms)


def _copies(instruction: str, c_name: str, to: str, source: str) -> str:
    ends = f"AscendC::_tensor_at(({to} uint8_t*)to), AscendC::_tensor_at(({source} uint8_t*)from)"
    head = f"({to} void* to, {source} void* from"
    by_rows = f"{_ROWS}) {{ AscendC::DataCopy({ends}, AscendC::DataCopyParams(rows, blocks, fromGap, toGap)); }}"
    return f"""
    inline void {instruction}{head}, uint8_t, {by_rows}
    inline void {c_name}{head}, {by_rows}
    inline void {c_name}{head}, uint32_t bytes) {{ AscendC::DataCopy({ends}, bytes); }}
    inline void {c_name}_sync{head}, uint32_t bytes) {{ {c_name}(to, from, bytes); asc_sync(); }}
    """


_ON_THE_910B = "".join(
    [
        _copies("copy_gm_to_ubuf", "asc_copy_gm2ub", "__ubuf__", "__gm__"),
        _copies("copy_ubuf_to_gm", "asc_copy_ub2gm", "__gm__", "__ubuf__"),
        *(_arithmetic(each, each.lower(), "", "", _ONE_SOURCE) for each in ("Abs", "Exp", "Sqrt", "Relu")),
        *(
            _arithmetic(f"{each}s", f"{each.lower()}_scalar", ", std::common_type_t<T> b", ", b", _ONE_SOURCE)
            for each in ("Add", "Mul", "Max", "Min")
        ),
        *(
            _arithmetic(each, each.lower(), f", {_UB} b", ", AscendC::_tensor_at(b)", _TWO_SOURCES)
            for each in ("Add", "Sub", "Mul", "Div", "Max", "Min")
        ),
    ]
)

LIBRARY = Library(
    "",
    """
    enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
    enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
    enum mem_dsb_t { DSB_ALL, DSB_DDR, DSB_UB, DSB_SEQ };
    constexpr uint64_t get_imm(uint64_t address) { return address; }
    constexpr uint64_t sbitset0(uint64_t bits, int64_t position) { return bits & ~(1ull << position); }
    constexpr uint64_t sbitset1(uint64_t bits, int64_t position) { return bits | 1ull << position; }
    """,
    helpers=f"""
    inline void dcci(__gm__ void* address, uint64_t lines, uint64_t to = CACHELINE_OUT) {{
        using namespace AscendC;
        auto tensor = _tensor_at((__gm__ uint8_t*)address);
        if (lines) DataCacheCleanAndInvalid<uint8_t, CacheLine::ENTIRE_DATA_CACHE>(tensor);
        else DataCacheCleanAndInvalid<uint8_t, CacheLine::SINGLE_CACHE_LINE>(tensor);
    }}
    inline void dsb(mem_dsb_t kind) {{ AscendC::DataSyncBarrier<AscendC::MemDsbT::ALL>(); }}
    inline void set_vector_mask(uint64_t high, uint64_t low) {{ AscendC::SetVectorMask<half>(high, low); }}
    inline void set_mask_count() {{ AscendC::SetMaskCount(); }}
    inline void set_mask_norm() {{ AscendC::SetMaskNorm(); }}
    inline void set_atomic_none() {{ AscendC::SetAtomicNone(); }}
    inline void trap() {{ AscendC::Trap(); }}
    inline void asc_init() {{ AscendC::InitSocState(); }}
    inline void asc_sync() {{ pipe_barrier(PIPE_ALL); }}
    inline void asc_sync_data_barrier(mem_dsb_t kind) {{ dsb(kind); }}
    inline void asc_sync_pipe(pipe_t pipe) {{ pipe_barrier(pipe); }}
    inline void asc_sync_notify(pipe_t from, pipe_t to, int32_t id) {{ set_flag(from, to, id); }}
    inline void asc_sync_wait(pipe_t from, pipe_t to, int32_t id) {{ wait_flag(from, to, id); }}
    inline int64_t asc_get_block_idx() {{ return get_block_idx(); }}
    inline int64_t asc_get_block_num() {{ return get_block_num(); }}
    #if __NPU_ARCH__ == 2201
    {_ON_THE_910B}
    #endif
    """,
)
