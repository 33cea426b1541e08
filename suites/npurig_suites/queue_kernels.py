"""For cases whose kernels are written on TPipe, copies and the memory-based vector calls."""

import pytest

import npurig

_HEAD = '#include "kernel_operator.h"\nusing namespace AscendC;\n'
_OLDER = ("310P", "310B")
# The families that lack each call.
_LACKING = {
    "AddDeqRelu": ("310B",),
    "Brcb": ("310B",),
    "CastDequant": ("310B",),
    " Copy(": ("310P",),
    "CmpMask": ("310B",),
    "CrossCoreSetFlag": _OLDER,
    "Gatherb": ("310P",),
    "GetReduceRepeatMaxMinSpr": ("310B",),
    "SetDeqScale": ("310B",),
    "ShiftLeft": ("310P",),
    "ShiftRight": ("310P",),
    "SliceInfo": ("310B",),
    "Sort32": ("310P",),
    "int4b_t": ("310B",),
    "DataCopyPad": ("310P",),
    "IBSet": ("310B",),
    "Pattern::Reduce": _OLDER,
    "SetAtomicMax": _OLDER,
    "SetAtomicMin": _OLDER,
    "SetFlag": ("310B",),
    "SetPadValue": _OLDER,
    "SyncAll()": _OLDER,
    "TBufPool": ("310B",),
}


def lacked(device, source):
    """The first call that the source names and the chip lacks, if any."""
    family = device.chip.family
    return next((call for call, families in _LACKING.items() if family in families and call in source), None)


def load(device, source, *options, **macros):
    """Skips only if the source names a call that the chip lacks."""
    family = device.chip.family
    if device.chip.models_only:
        pytest.skip(f"{device.chip.name} runs offline models only")
    if call := lacked(device, source):
        pytest.skip(f"the {family} has no {call.strip().removesuffix('(')}")
    if family in _OLDER:  # their cube and vector units share a core
        source = source.replace("__vector__", "__aicore__").replace("__mix__(0, 1)", "__aicore__")
    options += tuple(f"-D{name}={value}" for name, value in macros.items())
    return device.load(device.compile(_HEAD + source, options=options))


def load_for_cube(device, source):
    if device.chip.family not in ("910B", "910_93", "950"):
        pytest.skip(f"the {device.chip.family} has no separate cube cores")
    try:
        return load(device, source)
    except npurig.UnsupportedError as error:
        if "aclrtc" not in str(error):
            raise
        pytest.skip("this CANN has no aclrtc for cube cores")


def branches(bodies):
    """One statement that runs the body numbered `which`, so that many cases share one compilation."""
    return "\n".join(f"    if (which == {number}) {{ {body} }}" for number, body in enumerate(bodies))
