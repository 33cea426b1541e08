"""Calls outside the namespace `AscendC`, such as the compiler's own spellings of flags and barriers."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library
from npurig_emulator.ascendc.library.core import buffers, flags, operator_build

LIBRARY = Library(
    "",
    helpers="""
    inline int64_t get_block_idx() { return block_idx; }
    inline int64_t get_subblockid() { return AscendC::GetSubBlockIdx(); }
    inline int64_t get_subblockdim() { return AscendC::GetSubBlockNum(); }
    inline int64_t get_block_num() { return AscendC::GetBlockNum(); }
    // Like DumpTensor, these show nothing here.
    template <class T> void asc_dump_gm(__gm__ T*, uint32_t, uint32_t) {}
    template <class T> void asc_dump_ubuf(__ubuf__ T*, uint32_t, uint32_t) {}
    template <class T> void asc_dump_l1buf(__cbuf__ T*, uint32_t, uint32_t) {}
    template <class T> void asc_dump_cbuf(__cc__ T*, uint32_t, uint32_t) {}
    template <class T> void asc_dump(__gm__ T*, uint32_t, uint32_t) {}
    template <class T> void asc_dump(__ubuf__ T*, uint32_t, uint32_t) {}
    template <class T> void asc_dump(__cbuf__ T*, uint32_t, uint32_t) {}
    template <class T> void asc_dump(__cc__ T*, uint32_t, uint32_t) {}
    namespace AscendC {
    template <pipe_t from, pipe_t to> struct TQueSync {
        void SetFlag(TEventID id) { set_flag(from, to, id); }
        void WaitFlag(TEventID id) { wait_flag(from, to, id); }
    };
    }
    """,
)
LIBRARY.call("AscendC::TPipe* GetTPipePtr()")(buffers.current_pipe)
LIBRARY.call("__gm__ uint8_t* GetSysWorkSpacePtr()")(operator_build.system_workspace)
LIBRARY.call("void set_flag(pipe_t from, pipe_t to, int32_t id)")(flags.bare_flag)
LIBRARY.call("void wait_flag(pipe_t from, pipe_t to, int32_t id)")(flags.bare_flag)
LIBRARY.call("void pipe_barrier(pipe_t pipe)")(flags.bare_barrier)
