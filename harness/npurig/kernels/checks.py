"""Cross-checks between a submodel's ops, tasks, kernels and weights, none of which GE makes as it reads them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from npurig.kernels.binding import ATOMIC_SLOTS, Binding
from npurig.kernels.elf import MAGIC as ELF_MAGIC
from npurig.kernels.elf import ElfError, read_elf
from npurig.kernels.graph import Op, Tensor
from npurig.kernels.problems import Problem, quoted
from npurig.kernels.store import KernelStore
from npurig.kernels.tasks import TBE_KERNEL, Task


def missing_kernels(bindings: Sequence[Binding], tasks: Sequence[Task]) -> Iterator[Problem]:
    launched = {task.op_id for task in tasks if task.needs_stored_kernel}
    for binding in bindings:
        op = binding.op
        if op.id not in launched and not _was_compiled(binding):
            continue
        misses = {(lookup.name, lookup.attr): None for lookup in binding.lookups if lookup.slot not in binding.kernels}
        for name, attr in misses:
            route = f"attribute {quoted(attr)}" if attr else "its own name"
            detail = f"op {quoted(op.name)} asks for {quoted(name)} by {route}, and the store has no such kernel"
            yield Problem("missing-kernel", detail, op=op.name, kernel=name)


def _was_compiled(binding: Binding) -> bool:
    attrs = binding.op.attrs
    names_kernel = any(lookup.attr for lookup in binding.lookups)
    return (names_kernel or "tvm_magic" in attrs) and attrs.get("_no_task") is not True


def unused_kernels(bindings: Sequence[Binding], stored: Iterable[str]) -> Iterator[Problem]:
    used = {kernel.name for binding in bindings for kernel in binding.kernels.values()}
    for name in stored:
        if name not in used:
            yield Problem("unused-kernel", f"no op is bound to {quoted(name)}", kernel=name)


def kernel_problems(bindings: Sequence[Binding], tasks: Sequence[Task], store: KernelStore) -> Iterator[Problem]:
    """What the stored binaries' symbols show: damage, and tasks that disagree with their bindings."""
    by_digest: dict[str, set[str]] = {}
    for kernel in store.values():
        if kernel.sha256 not in by_digest and (data := kernel.data.read()).startswith(ELF_MAGIC):
            try:
                by_digest[kernel.sha256] = read_elf(data).names
            except ElfError as error:
                yield Problem("damaged-kernel", f"{quoted(kernel.name)} will not load: {error}", kernel=kernel.name)
    symbols = {name: by_digest.get(kernel.sha256, {name}) for name, kernel in store.items()}
    yield from _task_mismatches(bindings, tasks, symbols)


def _task_mismatches(
    bindings: Sequence[Binding], tasks: Sequence[Task], symbols: Mapping[str, set[str]]
) -> Iterator[Problem]:
    by_id = {binding.op.id: binding for binding in bindings}
    for index, task in enumerate(tasks):
        if task.op_id is None:
            continue
        if task.op_id not in by_id:
            yield Problem("task-mismatch", f"task {index} runs the op with id {task.op_id}, and there is none")
            continue
        binding = by_id[task.op_id]
        if task.needs_stored_kernel and binding.kernels:
            for detail in _disagreements(task, binding, symbols):
                name = binding.op.name
                yield Problem("task-mismatch", f"task {index} of op {quoted(name)} {detail}", op=name)


def _disagreements(task: Task, binding: Binding, symbols: Mapping[str, set[str]]) -> Iterator[str]:
    kernels = binding.kernels.values()
    # A task that launches by handle gives the kernel's name, to which the runtime adds a tiling key.
    by_key = task.kind.endswith("by-handle")
    names = [name for each in kernels for name in symbols[each.name]]
    if task.function and not any(name.startswith(task.function) if by_key else name == task.function for name in names):
        bound = ", ".join(sorted({quoted(kernel.name) for kernel in kernels}))
        yield f"launches {quoted(task.function)}, but the op is bound to {bound}"
    blocks = binding.op.attrs.get("tvm_blockdim")
    # Mixed kernels share the blocks among their tasks, and an atomic kernel's task has a count of its own.
    comparable = task.kind == "kernel" and task.kernel_type == TBE_KERNEL and ATOMIC_SLOTS[0] not in binding.kernels
    if comparable and type(blocks) is int and blocks > 0 and task.blocks != blocks:
        yield f"launches {task.blocks} blocks, but the kernel was compiled for {blocks}"


def misplaced_weights(ops: Iterable[Op], weights_size: int) -> Iterator[Problem]:
    for op in ops:
        value = op.attrs.get("value")
        if isinstance(value, Tensor) and not is_readable(value, weights_size):
            start, size = value.desc.data_offset, value.desc.weight_size
            detail = f"op {quoted(op.name)} has {size} bytes at {start}, and the weights end at {weights_size}"
            yield Problem("weight-out-of-range", detail, op=op.name)


def is_readable(value: Tensor, weights_size: int) -> bool:
    """Whether a constant holds its bytes or lies within the weights."""
    start = value.desc.data_offset
    return bool(value.data) or 0 <= start <= start + value.desc.weight_size <= weights_size
