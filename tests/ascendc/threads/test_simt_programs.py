"""Kernels that are SIMT alone, from a whole program and from a file."""

import numpy as np

import npurig
from npurig_emulator.ascendc import run_kernel

KERNEL = """#include "simt_api/asc_simt.h"
struct Target { int* cells; int start; };
__global__ void count(Target to) { to.cells[blockIdx.y * blockDim.x + threadIdx.x] = to.start + threadIdx.x; }
__global__ void twice(int* y) { y[threadIdx.x] = 2 * threadIdx.x; }
"""
MAIN = """#include "acl/acl.h"
int main()
{
    int *cells, host[6];
    aclrtSetDevice(0);
    aclrtMalloc((void**)&cells, sizeof host, ACL_MEM_MALLOC_HUGE_FIRST);
    count<<<dim3(1, 2), 3, 0, nullptr>>>(Target{cells, 7});
    aclrtSynchronizeDevice();
    aclrtMemcpy(host, sizeof host, cells, sizeof host, ACL_MEMCPY_DEVICE_TO_HOST);
    for (int each : host) printf("%d", each);
}
"""


def test_a_launch_with_four_parts(tmp_path):
    (path := tmp_path / "main.asc").write_text(KERNEL + MAIN)
    with npurig.open_device("emulator", soc="950") as device:
        assert npurig.run_program(device, path)[:2] == (0, "789789")


def test_run_kernel_adds_the_option(tmp_path):
    (path := tmp_path / "twice.asc").write_text(KERNEL)
    with npurig.open_device("emulator", soc="950") as device:
        assert run_kernel(device, path, "twice", npurig.Out(3, np.int32), threads=3).tolist() == [0, 2, 4]
