"""`EXTERN_IMPL_BUFPOOL`, with which a class of the user's places the buffers of queues in a pool."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library
from npurig_emulator.ascendc.library.core.buffers import OWN_POOL

_MEMBERS = f"""
    public:
    static constexpr AscendC::TPosition poolPos = position;
    static constexpr bool isTbufPool = true;
    AscendC::TBufPool<position> {OWN_POOL};
    uint32_t __npurig_used = 0;
    uint8_t __npurig_buffers = 0;
    __aicore__ void Init() {{ __npurig_used = __npurig_buffers = 0; }}
    __aicore__ void Reset() {{ {OWN_POOL}.Reset(); Init(); }}
    __aicore__ AscendC::TBufHandle GetBufHandle(uint8_t) {{ return {{}}; }}
    __aicore__ uint32_t GetCurAddr() {{ return {OWN_POOL}._start() + __npurig_used; }}
    __aicore__ void SetCurAddr(uint32_t address) {{ __npurig_used = address - {OWN_POOL}._start(); }}
    __aicore__ uint8_t GetCurBufSize() {{ return __npurig_buffers; }}
    __aicore__ void SetCurBufSize(uint8_t count) {{ __npurig_buffers = count; }}
"""

LIBRARY = Library("", f"#define EXTERN_IMPL_BUFPOOL(name, position, most) {' '.join(_MEMBERS.split())}")
