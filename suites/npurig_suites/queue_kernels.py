"""For cases whose kernels are written on TPipe, copies and the memory-based vector calls."""

import pytest

_HEAD = '#include "kernel_operator.h"\nusing namespace AscendC;\n'
_OLDER = ("310P", "310B")
# The families that lack each call.
_LACKING = {
    "CrossCoreSetFlag": _OLDER,
    "DataCopyPad": ("310P",),
    "IBSet": ("310B",),
    "SetAtomicMax": _OLDER,
    "SetAtomicMin": _OLDER,
    "SetFlag": ("310B",),
    "SetPadValue": _OLDER,
    "SyncAll()": _OLDER,
    "TBufPool": ("310B",),
}


def load(device, source, **macros):
    if device.chip.family in _OLDER:
        pytest.skip(f"the memory-based vector calls are not modelled for the {device.chip.family}")
    return load_without_vector_calls(device, source, **macros)


def load_without_vector_calls(device, source, *options, **macros):
    """Skips only if the source names a call that the chip lacks."""
    family = device.chip.family
    if device.chip.models_only:
        pytest.skip(f"{device.chip.name} runs offline models only")
    for call, families in _LACKING.items():
        if family in families and call in source:
            pytest.skip(f"the {family} has no {call}")
    if family in _OLDER:  # their cube and vector units share a core
        source = source.replace("__vector__", "__aicore__").replace("__mix__(0, 1)", "__aicore__")
    options += tuple(f"-D{name}={value}" for name, value in macros.items())
    return device.load(device.compile(_HEAD + source, options=options))


def branches(bodies):
    """One statement that runs the body numbered `which`, so that many cases share one compilation."""
    return "\n".join(f"    if (which == {number}) {{ {body} }}" for number, body in enumerate(bodies))
