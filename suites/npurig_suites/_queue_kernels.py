"""For cases whose kernels are written on TPipe and the memory-based vector calls."""

import pytest

_HEAD = '#include "kernel_operator.h"\nusing namespace AscendC;\n'


def load(device, source, **macros):
    if device.chip.arch not in (2201, 3510):
        pytest.skip(f"this kernel is written for the 910B and the 950, not {device.chip.name}")
    options = [f"-D{name}={value}" for name, value in macros.items()]
    return device.load(device.compile(_HEAD + source, options=options))
