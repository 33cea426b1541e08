"""The kernels in Huawei's wheels, and those stored in real models."""

import os
from pathlib import Path

import pytest

from npurig.kernels import find_binaries, read_binary, read_model
from npurig_suites.corpus import corpus_cases
from npurig_suites.kernel_loading.checks import check_kernel_loads

VARIABLE = "NPURIG_KERNEL_WHEELS"


@pytest.mark.skipif(not os.environ.get(VARIABLE), reason=f"set {VARIABLE} to a folder of unzipped operator wheels")
@pytest.mark.parametrize("share", range(8))
def test_a_wheel_kernel_loads_on_its_chip_and_no_other(device, rng, npu_depth, share):
    paths = find_binaries(Path(os.environ[VARIABLE]))[share::8]
    for index in rng.permutation(len(paths))[: 4 * npu_depth]:
        check_kernel_loads(device, read_binary(paths[index]))


@pytest.mark.parametrize("path", corpus_cases("models/gemm_f32_memset_910.om"))
def test_a_stored_kernel_loads_on_its_chip_and_no_other(device, path):
    for kernel in read_model(path).root.kernels.values():
        binary = read_binary(kernel.data.read(), name=f"{kernel.name}.o")
        assert (binary.families, [function.name for function in binary.functions]) == (("910",), [kernel.name])
        check_kernel_loads(device, binary)
