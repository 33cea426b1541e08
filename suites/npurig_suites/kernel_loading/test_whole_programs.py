"""Programs with their own main(). One program serves most cases, since each costs a native build."""

import sys

import pytest

import npurig
from npurig_suites.kernel_loading.checks import finding

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

KERNELS = """#include "kernel_operator.h"
struct Line { int8_t slope; int64_t offset; };
extern "C" __global__ __vector__ void draw(GM_ADDR y, Line line, uint32_t n)
{
    for (int i = 0; i < n; ++i) ((__gm__ int32_t*)y)[i] = line.slope * i + line.offset;
}
"""
MAIN = """#include "acl/acl.h"
#include "aclrtlaunch_draw.h"
#include "kernel_operator.h"
struct Line { int8_t slope; int64_t offset; };
struct Before { int32_t by; __gm__ int32_t* at; };
#ifdef TEMPLATE
template <class T, int BY> __global__ __vector__ void step(__gm__ T* y, Before b) { y[0] = b.at[b.by] + BY; }
#define STEP step<int32_t, 6>
#else
__global__ __vector__ void step(__gm__ int32_t* y, Before b) { y[0] = b.at[b.by] + 5; }
#define STEP step
#endif
int main(int, char** argv)
{
    const std::string mistake = argv[1];
    int32_t *y, *host;
    aclrtStream stream;
    aclrtSetDevice(0);
    aclrtCreateStream(&stream);
    aclrtMalloc((void**)&y, 32, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMallocHost((void**)&host, 32);
    Line line{-2, 100};
    ACLRT_LAUNCH_KERNEL(draw)(1, stream, y, &line, 8);
    STEP<<<1, 0, stream>>>(y + 7, Before{2, y + 4});
    if (mistake == "early") aclrtMemcpy(host, 32, y, 32, ACL_MEMCPY_DEVICE_TO_HOST);
    if (mistake == "long") aclrtMemcpy(host, 64, y, 64, ACL_MEMCPY_DEVICE_TO_HOST);
    if (mistake == "host") STEP<<<1, 0, stream>>>((int32_t*)&line, Before{2, y + 4});
    if (mistake == "unused") ACLRT_LAUNCH_KERNEL(draw)(1, stream, &line, &line, 0);
    if (mistake == "free") aclrtFree(y);
    if (mistake == "dereference") return y[2];
    if (mistake == "null") return *(volatile int*)nullptr;
    aclrtMemcpyAsync(host, 32, y, 32, ACL_MEMCPY_DEVICE_TO_HOST, stream);
    if (mistake == "pinned") return host[0];
    aclrtSynchronizeStream(stream);
    while (mistake == "loop") {}
    std::cout << host[0] << " " << host[6] << " " << host[7] << std::endl;
    return 3;
}
"""


@pytest.fixture
def run(device, tmp_path):
    if device.chip.models_only:
        pytest.skip(f"{device.chip.name} runs offline models only")
    (tmp_path / "main.asc").write_text(MAIN)
    (tmp_path / "draw.cpp").write_text(KERNELS)
    sources = tmp_path / "main.asc", tmp_path / "draw.cpp"
    return lambda mistake, **options: npurig.run_program(device, *sources, args=[mistake], **options)


@pytest.mark.npu_self_test
def test_a_pointer_to_the_hosts_memory_is_a_fault_only_if_the_kernel_uses_it(run):
    assert run("unused")[0] == 3
    with finding("out-of-bounds", "argument 1 of 'step' is not device memory"):
        run("host")


def test_a_program_gives_its_status_and_output(run):
    assert run("none") == (3, "100 88 93\n", ())


def test_a_program_launches_a_template(run):
    try:
        assert run("none", defines={"TEMPLATE": 1}) == (3, "100 88 94\n", ())
    except npurig.UnsupportedError as error:  # an older CANN
        pytest.skip(str(error))


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        ("early", "missing-sync"),
        ("long", "out-of-bounds"),
        ("free", "missing-sync"),
        ("dereference", "device-pointer"),
        ("null", "crash"),
        ("pinned", "missing-sync"),
    ],
)
def test_a_mistake_of_the_host_is_found_at_its_line(run, mistake, kind):
    with finding(kind) as caught:
        run(mistake)
    assert caught.value.file == "main.asc"
    assert f'"{mistake}"' in MAIN.split("\n")[caught.value.line - 1]


def test_a_program_that_hangs_is_stopped(run):
    with finding("hang"):
        run("loop", timeout=0.5)
