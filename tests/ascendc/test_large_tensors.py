import numpy as np
import pytest

import npurig

SOURCE = """__global__ __vector__ void put(__gm__ int* y, int at) { y[at] = 7; }
__global__ __vector__ void get(__gm__ int* x, __gm__ int* y) { y[0] = x[1]; }"""
COUNT = 1 << 20


def test_memory_that_is_used_again_starts_unwritten_and_spares_earlier_results():
    with npurig.open_device("emulator") as device:
        module = device.load(device.compile(SOURCE))
        results = [module.run("put", npurig.InOut(np.full(COUNT, at, np.int32)), np.int32(at))[:4] for at in range(3)]
        assert np.array(results).tolist() == [[7, 0, 0, 0], [1, 7, 1, 1], [2, 2, 7, 2]]
        del results
        partly = module.launch("put", npurig.Out(COUNT, np.int32), np.int32(0))
        with pytest.raises(npurig.Finding, match="uninitialized"):
            module.run("get", partly, npurig.Out(1, np.int32))
