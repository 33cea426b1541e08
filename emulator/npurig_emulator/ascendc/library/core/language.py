"""What the compiler itself provides, apart from what `language.h` can say in C++ alone."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.library.binding import Library, Run, Site

DATA_TYPES = (
    "FLOAT FLOAT16 INT8 INT32 UINT8 - INT16 UINT16 UINT32 INT64 UINT64 DOUBLE BOOL STRING DUAL_SUB_INT8 DUAL_SUB_UINT8 "
    "COMPLEX64 COMPLEX128 QINT8 QINT16 QINT32 QUINT8 QUINT16 RESOURCE STRING_REF DUAL VARIANT BF16 UNDEFINED INT4 "
    "UINT1 INT2 UINT2 COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0 FLOAT6_E3M2 FLOAT6_E2M3 FLOAT4_E2M1 "
    "FLOAT4_E1M2 MAX"
)
"""What `#if ORIG_DTYPE_X == DT_FLOAT16` compares, in the order of their numbers."""

LIBRARY = Library(
    "",
    "".join(f"#define DT_{name} {number}\n" for number, name in enumerate(DATA_TYPES.split()) if name != "-")
    + "#define __VEC_SCOPE__ if (__npurig_vector_scope __npurig_scope; true)",
)
LIBRARY.variable("block_idx", lambda core: core.seat.block)
LIBRARY.variable("block_num", lambda core: core.blocks)


class _Scope(Native):
    """Its state is the core's `vector_scopes`."""


_SCOPE = LIBRARY.native("struct __npurig_vector_scope {};", _Scope)


@LIBRARY.call("__npurig_vector_scope()", of=_SCOPE)
def _enter(site: Site) -> Run:
    return lambda core, scope: core.enter_vector_scope(site.place)


@LIBRARY.call("~__npurig_vector_scope()", of=_SCOPE)
def _leave(site: Site) -> Run:
    def run(core: Core, scope: Native) -> None:
        core.leave_vector_scope()

    return run
