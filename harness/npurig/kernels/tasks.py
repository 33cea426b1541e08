"""The task list: what the runtime queues, in order, to execute a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from npurig.device.errors import unknown_name
from npurig.kernels.blob import Blob
from npurig.kernels.problems import GE_FAILURE
from npurig.kernels.schema import new_message, parse_message

_KINDS = {
    0: "kernel",
    1: "event-record",
    2: "event-wait",
    3: "fusion-start",
    4: "fusion-end",
    5: "aicpu",
    6: "hccl",
    7: "stream-switch",
    8: "stream-activate",
    9: "label-set",
    12: "profiler-trace",
    13: "copy",
    19: "end-graph",
    20: "stream-switch-n",
    22: "copy-by-address",
    23: "label-switch",
    24: "label-goto",
    26: "kernel-by-handle",
    29: "ffts-plus",
    31: "cache-maintenance",
    32: "barrier",
    39: "vector-kernel",
    40: "vector-kernel-by-handle",
}
_NUMBERS = {kind: number for number, kind in _KINDS.items()}

# The field that describes each kind. A file may fill others too, so their presence says nothing.
_LAUNCH_FIELDS = {
    "kernel": "kernel",
    "vector-kernel": "kernel",
    "kernel-by-handle": "by_handle",
    "vector-kernel-by-handle": "by_handle",
}
_OP_FIELDS = {"aicpu": "aicpu", "ffts-plus": "ffts_plus"}

TBE_KERNEL = 2
_STORED_KERNEL_TYPES = (TBE_KERNEL, 11, 12)  # with the two kinds of mixed kernel


@dataclass(frozen=True)
class Task:
    """One task. `op_id` is set for those that run an op; the fields after it, for those that launch a kernel.

    `function` is the entry point's symbol, which the oldest models leave empty.
    """

    kind: str
    stream: int = 0
    event: int = 0
    op_id: int | None = None
    function: str = ""
    blocks: int = 0
    kernel_type: int = TBE_KERNEL
    args: bytes = field(default=b"", repr=False)
    args_size: int = 0
    args_format: str = ""

    @property
    def needs_stored_kernel(self) -> bool:
        """True if it launches a kernel that must come from the model's kernel store."""
        return self.kind in _LAUNCH_FIELDS and self.kernel_type in _STORED_KERNEL_TYPES


def read_tasks(data: Blob) -> tuple[Task, ...]:
    return tuple(map(_decode_task, parse_message("Tasks", data, "tasks", GE_FAILURE).tasks))


def _decode_task(task: Any) -> Task:
    kind = _KINDS.get(task.type, f"type-{task.type}")
    if kind not in _LAUNCH_FIELDS:
        op_id = getattr(task, _OP_FIELDS[kind]).op_id if kind in _OP_FIELDS else None
        return Task(kind, task.stream, task.event, op_id)
    launch = getattr(task, _LAUNCH_FIELDS[kind])
    return Task(
        kind,
        task.stream,
        task.event,
        op_id=launch.context.op_id,
        function=launch.name,
        blocks=launch.blocks,
        kernel_type=launch.context.kernel_type,
        args=launch.args,
        args_size=launch.args_size,
        args_format=launch.context.args_format,
    )


def write_tasks(tasks: Sequence[Task]) -> bytes:
    return bytes(new_message("Tasks", tasks=[_encode_task(task) for task in tasks]).SerializeToString())


def _encode_task(task: Task) -> dict[str, Any]:
    if task.kind not in _NUMBERS:
        raise unknown_name("task kind", task.kind, _NUMBERS)
    fields: dict[str, Any] = {"type": _NUMBERS[task.kind], "stream": task.stream, "event": task.event}
    if task.kind in _OP_FIELDS:
        fields[_OP_FIELDS[task.kind]] = {"op_id": task.op_id}
    if task.kind in _LAUNCH_FIELDS:
        fields[_LAUNCH_FIELDS[task.kind]] = {
            "context": {"op_id": task.op_id, "kernel_type": task.kernel_type, "args_format": task.args_format},
            "name": task.function,
            "blocks": task.blocks,
            "args": task.args,
            "args_size": task.args_size,
        }
    return fields
