"""GE's rule for which stored kernel an op gets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from npurig.kernels.graph import Op, list_attr, text_attr
from npurig.kernels.store import Kernel

_SLOT = "tbeKernel"
_PREFIXES = "_kernel_names_prefix"
_PREFIXED_NAME = "_tbe_kernel_name"
_PLAIN_NAMES = ("_tbe_kernel_name_for_load", "_kernelname")
_ATOMIC_NAME = "_atomic_tbe_kernel_name"
ATOMIC_SLOTS = ("_atomic_tbe_kernel", "_atomic" + _SLOT)


@dataclass(frozen=True)
class Lookup:
    """GE looks for `name` in the store to fill `slot`. `attr` gave the name; None means that it is the op's own."""

    slot: str
    name: str
    attr: str | None


@dataclass(frozen=True)
class Binding:
    """What GE looks up for `op`, and the `kernels` that it finds, by slot."""

    op: Op
    lookups: tuple[Lookup, ...]
    kernels: Mapping[str, Kernel]


def bind(op: Op, store: Mapping[str, Kernel]) -> Binding:
    """Bind one op. As in GE, a name that the store lacks leaves its slot empty, and no other name is tried."""
    lookups = tuple(_lookups(op))
    return Binding(op, lookups, {lookup.slot: store[lookup.name] for lookup in lookups if lookup.name in store})


def _lookups(op: Op) -> Iterator[Lookup]:
    if prefixes := list_attr(op.attrs, _PREFIXES, str):
        for prefix in prefixes:
            yield Lookup(prefix + _SLOT, text_attr(op.attrs, prefix + _PREFIXED_NAME) or "", prefix + _PREFIXED_NAME)
    else:
        attr = next((attr for attr in _PLAIN_NAMES if text_attr(op.attrs, attr) is not None), None)
        yield Lookup(_SLOT, op.attrs[attr] if attr else op.name, attr)
    if atomic := text_attr(op.attrs, _ATOMIC_NAME):
        for slot in ATOMIC_SLOTS:
            yield Lookup(slot, atomic, _ATOMIC_NAME)
