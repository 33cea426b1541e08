"""Pointers that a kernel reads from device memory, as it does a hash table's handle."""

import numpy as np
import pytest

import npurig
from npurig import Finding

FOLLOWINGS = {
    "integers": "auto rows = (__gm__ int32_t*)*(__gm__ int64_t*)*(__gm__ int64_t*)handle;",
    "pointers": "auto rows = **(__gm__ int32_t* __gm__* __gm__*)handle;",
    "a copied struct": "Record record = *(__gm__ Record*)*(__gm__ int64_t*)handle; auto rows = record.rows;",
    "no qualifier": "auto rows = (int32_t*)*(__gm__ int64_t*)*(__gm__ int64_t*)handle;",
}
SOURCE = """struct Record {{ __gm__ int32_t* rows; }};
__global__ void k(GM_ADDR handle, int32_t at) {{
    {}
    rows[at] = rows[0] + 5;
}}"""


@pytest.fixture
def chain():
    with npurig.open_device("emulator", soc="950") as device:
        rows = device.tensor(np.arange(1, 5, dtype=np.int32), label="rows")
        record, handle = device.empty(1, "int64"), device.empty(1, "int64")
        record.point_to(rows)
        handle.point_to(record)
        yield handle, rows, lambda how: device.load(device.compile(SOURCE.format(FOLLOWINGS[how])))


@pytest.mark.parametrize("how", FOLLOWINGS)
def test_a_kernel_follows_two_pointers_and_stays_in_bounds(chain, how):
    handle, rows, load = chain
    load(how).run("k", handle, np.int32(3))
    assert rows.read().tolist() == [1, 2, 3, 6]
    with pytest.raises(Finding, match=r":4: .*offset 16 of GM buffer '.*rows.*' \(16 bytes\)"):
        load(how).run("k", handle, np.int32(4))


def test_a_pointer_into_freed_memory(chain):
    handle, rows, load = chain
    rows.free()
    with pytest.raises(Finding, match=r":3: .*rows.*has been freed"):
        load("integers").run("k", handle, np.int32(0))


def test_the_host_must_wait_for_what_a_kernel_writes_through_a_pointer(chain):
    handle, rows, load = chain
    load("integers").launch("k", handle, np.int32(3))
    with pytest.raises(Finding, match="may still be writing"):
        rows.read()
    handle.device.synchronize()
