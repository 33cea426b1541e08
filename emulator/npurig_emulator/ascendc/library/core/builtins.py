"""Calls outside the namespace `AscendC`, such as the compiler's own spellings of flags and barriers."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library
from npurig_emulator.ascendc.library.core import flags, queues

LIBRARY = Library(
    "",
    """
    int64_t get_block_idx() { return AscendC::GetBlockIdx(); }
    int64_t get_block_num() { return AscendC::GetBlockNum(); }
    """,
)
LIBRARY.call("AscendC::TPipe* GetTPipePtr()")(queues.current_pipe)
LIBRARY.call("void set_flag(pipe_t from, pipe_t to, int32_t id)")(flags.bare_flag)
LIBRARY.call("void wait_flag(pipe_t from, pipe_t to, int32_t id)")(flags.bare_flag)
LIBRARY.call("void pipe_barrier(pipe_t pipe)")(flags.bare_barrier)
