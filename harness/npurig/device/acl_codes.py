"""CANN's status codes, in words."""

from __future__ import annotations

from enum import Enum


class Remedy(Enum):
    """What a status means for the run. The value is the advice shown to the user."""

    FIX_CALL = "a mistake in the call"
    UNSUPPORTED = "this chip or CANN version lacks it"
    FIX_HOST = "the host's installation needs attention"
    OUT_OF_MEMORY = "free memory or use smaller tensors"
    READ_LOG = "CANN's log, under ~/ascend/log, may have the cause"
    REPLACE_PROCESS = "the process that held the device must be replaced"
    RETIRE_CARD = "the card itself is unhealthy"


_MEANINGS = {
    Remedy.FIX_CALL: {
        100000: "invalid argument",
        100001: "ACL has not been initialised",
        100002: "ACL, or its profiler, was already initialised",
        100003: "invalid path, such as a profile's folder with a quote, a backslash or one of %<>|&$;` in it",
        100042: "a profiler, such as msprof, is already running on this process",
        100043: "profiling has not been initialised",
        107000: "invalid runtime argument",
        107001: "invalid device id",
        107002: "this thread has no context",
        107003: "the stream belongs to another context",
        107017: "invalid handle",
        145000: "invalid argument to the graph engine, such as a model with a wrong magic, length or partition count",
        145002: "invalid model path",
        145003: "invalid model id",
        145006: "a table or a partition runs past the end of the model",
        161001: "a required operator argument is null",
        161002: "the operator rejects an argument's dtype, shape or value",
        176002: "invalid compiler option",
        176003: "the kernel does not compile",
        176004: "the kernel does not link",
        176007: "an entry names no kernel",
    },
    Remedy.UNSUPPORTED: {
        100024: "operator not found",
        207000: "feature not supported",
        561001: "the operator's shape inference failed",
        561002: "the operator's tiling failed",
        561003: "the operator has no kernel for these arguments",
    },
    Remedy.FIX_HOST: {
        100039: "a link-time stub library was loaded in place of the real one",
        207004: "no device is available",
        500000: "internal ACL error",
        507008: "the chip's name could not be read",
        507033: "the device did not start",
        507899: "internal driver error",
        561000: "the operator library failed, often because the operator package is missing or for another chip",
        561103: "the operator library lacks a part, often because the operator package is missing or for another chip",
        561107: "the operator package path is not set",
        561112: "the operator kernel package is not installed",
        576000: "internal compiler error",
    },
    Remedy.OUT_OF_MEMORY: {
        200000: "host memory allocation failed",
        207001: "memory allocation failed",
        207018: "the device is out of memory",
        245000: "the model's memory could not be allocated",
    },
    Remedy.READ_LOG: {
        500002: "the graph engine failed, as it does on a damaged model, one for another chip, or wrong buffers",
    },
    Remedy.REPLACE_PROCESS: {
        107019: "a wait timed out",
        107020: "a task timed out",
        507001: "the device's task scheduler failed",
        507011: "model execution failed",
        507012: "the device did not report on a task in time",
        507013: "a copy on the device failed",
        507014: "AI Core timeout",
        507015: "AI Core fault, often an access out of bounds",
        507016: "AI Core trap",
        507017: "AI CPU timeout",
        507018: "AI CPU fault",
        507034: "vector core timeout",
        507035: "vector core fault, often an access out of bounds",
        507036: "vector core trap",
        507042: "AI Core trap on a read out of bounds",
        507043: "AI Core trap on a write out of bounds",
        507044: "vector core trap on a read out of bounds",
        507045: "vector core trap on a write out of bounds",
        507046: "waiting for a stream timed out",
        507047: "waiting for an event timed out",
        507048: "timeout of a task under FFTS+, which schedules mixed kernels",
        507049: "fault of a task under FFTS+, which schedules mixed kernels",
        507050: "trap in a task under FFTS+, which schedules mixed kernels",
        507055: "suspected device memory error",
        507057: "suspected error in another device's memory",
    },
    Remedy.RETIRE_CARD: {
        507010: "the device's heartbeat was lost",
        507053: "device memory error",
        507054: "multi-bit ECC error",
        507056: "link error between devices",
    },
}
_BY_CODE = {code: (meaning, remedy) for remedy, codes in _MEANINGS.items() for code, meaning in codes.items()}


def explain(code: int) -> str:
    if code not in _BY_CODE:
        return "a status that npurig has no description of"
    meaning, remedy = _BY_CODE[code]
    return f"{meaning}; {remedy.value}"


def remedy_for(code: int) -> Remedy | None:
    return _BY_CODE[code][1] if code in _BY_CODE else None


def is_fatal(code: int) -> bool:
    """Whether the process that got this status can no longer use its card."""
    return remedy_for(code) in (Remedy.REPLACE_PROCESS, Remedy.RETIRE_CARD)
