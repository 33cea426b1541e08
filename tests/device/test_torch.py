import ml_dtypes
import numpy as np
import pytest

import npurig

torch = pytest.importorskip("torch")

DOUBLE = """#include "kernel_operator.h"
extern "C" __global__ __aicore__ void twice(__gm__ float* x, __gm__ float* y) { y[0] += 2 * x[1]; }
"""


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_a_tensor_keeps_its_values(device, name):
    values = [[1.5, -2.0, 0.25], [3.0, 0.0, -0.5]]
    tensor = torch.tensor(values, requires_grad=True).to(getattr(torch, name)).T
    read = device.tensor(tensor).read()
    npurig.assert_close(read, np.array(values, getattr(ml_dtypes, name, name)).T)
    npurig.assert_close(tensor, read)
    assert device.empty(tensor.shape, tensor.dtype).dtype == read.dtype


def test_operators_and_kernels_take_tensors(device):
    x = torch.tensor([1.0, 2.0], dtype=torch.bfloat16, requires_grad=True)
    npurig.assert_close(device.ops.add(x, x), x + x)
    y = device.load(device.compile(DOUBLE)).run("twice", x.float(), npurig.InOut(x.float()))
    npurig.assert_close(y, [5, 2])
    with pytest.raises(AssertionError):
        npurig.assert_close(x, x + 1)


def test_a_tensor_elsewhere_is_refused(device):
    with pytest.raises(npurig.InputError, match="must be on the CPU, and this one is on meta"):
        device.tensor(torch.empty(2, device="meta"))
