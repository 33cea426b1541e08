"""Commands: everything that a backend can be asked to do, as plain data.

Buffers, streams, events, programs, modules and models are named by ids that the `Device` hands out, never by address.
"""

from npurig.device.commands.acceptance import Acceptance
from npurig.device.commands.base import (
    Access,
    Argument,
    Command,
    Operand,
    OperandList,
    RawValue,
    TableLayout,
    TensorRef,
    Value,
    Work,
)
from npurig.device.commands.lifecycle import Begin, End, Outcome
from npurig.device.commands.memory import Allocate, Contents, Copy, Fill, Free, Observe, Read, Write, WritePointer
from npurig.device.commands.models import ExecuteModel, LoadModel, UnloadModel
from npurig.device.commands.operators import CallOperator, CodeRef, Definition, Parameter
from npurig.device.commands.profiling import StartProfiling, StopProfiling
from npurig.device.commands.programs import (
    SIMT_ALONE,
    Compile,
    FindFunction,
    Launch,
    Load,
    LoadBinary,
    ReadBinary,
    Source,
    StandInRef,
    Unload,
)
from npurig.device.commands.streams import (
    CreateStream,
    DestroyStream,
    RecordEvent,
    Synchronize,
    SynchronizeEvent,
    WaitEvent,
)

__all__ = [
    "SIMT_ALONE",
    "Acceptance",
    "Access",
    "Allocate",
    "Argument",
    "Begin",
    "CallOperator",
    "CodeRef",
    "Command",
    "Compile",
    "Contents",
    "Copy",
    "CreateStream",
    "Definition",
    "DestroyStream",
    "End",
    "ExecuteModel",
    "Fill",
    "FindFunction",
    "Free",
    "Launch",
    "Load",
    "LoadBinary",
    "LoadModel",
    "Observe",
    "Operand",
    "OperandList",
    "Outcome",
    "Parameter",
    "RawValue",
    "Read",
    "ReadBinary",
    "RecordEvent",
    "Source",
    "StandInRef",
    "StartProfiling",
    "StopProfiling",
    "Synchronize",
    "SynchronizeEvent",
    "TableLayout",
    "TensorRef",
    "Unload",
    "UnloadModel",
    "Value",
    "WaitEvent",
    "Work",
    "Write",
    "WritePointer",
]
