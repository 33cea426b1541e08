"""What a whole program's host side may hold. The suite `kernel_loading` has its launches and its mistakes."""

import sys

import pytest

import npurig
from npurig.projects.programs.expanded import edited
from npurig.projects.programs.kernels import entry_of, launches

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

TWO_STREAMS = """#include "acl/acl.h"
#include "kernel_operator.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"
BEGIN_TILING_DATA_DEF(Tiling)
TILING_DATA_FIELD_DEF(uint8_t, small);
TILING_DATA_FIELD_DEF(uint32_t, cores);
TILING_DATA_FIELD_DEF(uint8_t, last);
END_TILING_DATA_DEF;
__global__ __vector__ void copy(__gm__ uint32_t* y, __gm__ uint32_t* x) { *y = x[1]; }
int main(int, char** argv)
{
    uint32_t *x, *y, saved[4], got[64];
    aclrtStream one, other;
    aclrtSetDevice(0);
    aclrtCreateStream(&one), aclrtCreateStream(&other);
    aclrtMalloc((void**)&x, 16, ACL_MEM_MALLOC_HUGE_FIRST), aclrtMalloc((void**)&y, 256, ACL_MEM_MALLOC_HUGE_FIRST);
    Tiling tiling;
    tiling.set_cores(platform_ascendc::PlatformAscendCManager::GetInstance()->GetCoreNumAiv());
    tiling.SaveToBuffer(saved, sizeof saved);
    aclrtMemcpy(x, 16, saved, tiling.GetDataSize(), ACL_MEMCPY_HOST_TO_DEVICE);
    copy<<<1, 0, one>>>(y, x);
    copy<<<1, 0, other>>>(y + atoi(argv[1]), x);
    aclrtSynchronizeDevice();
    aclrtMemcpy(got, 256, y, 256, ACL_MEMCPY_DEVICE_TO_HOST);
    try { throw std::runtime_error("caught"); } catch (const std::exception& error) { printf("%s ", error.what()); }
    printf("%zu %u %u %x", tiling.GetDataSize(), got[0], got[32], aclFloatToFloat16(0.1f));
}
"""


def run(tmp_path, text, *args, name="main.asc", padded_at=None, **options):
    (tmp_path / name).write_text(text)
    with npurig.open_device("emulator", soc="910B") as device:
        if padded_at:
            device.accept("uninitialized", padded_at, reason="padding")
        return npurig.run_program(device, tmp_path / name, args=args, **options)


def test_two_streams_may_share_an_input_and_split_an_output(tmp_path):
    result = run(tmp_path, TWO_STREAMS, 32, padded_at="main.asc:25")
    assert result.output == "caught 16 48 48 2e66"


def test_copying_back_what_nothing_wrote_is_a_finding(tmp_path):
    with pytest.raises(npurig.Finding, match=r"main\.asc:25: uninitialized: .* from byte 4 of .* main\.asc:17"):
        run(tmp_path, TWO_STREAMS, 32)


@pytest.mark.parametrize(
    "kernel",
    [
        "__global__ __vector__ void k(__gm__ int* y) { y[0] = 1 +; }",
        "template <class T> __global__ __vector__ void k(__gm__ T* y) { static_assert(sizeof(T) == 2); }",
    ],
)
def test_an_error_in_a_kernel_that_is_never_launched_stops_the_build(tmp_path, kernel):
    main = 'int main(int n, char**) { fopen("ran", "w"); if (n > 5) k<<<1, 0, nullptr>>>((int*)0); }'
    with pytest.raises(npurig.CompileError, match=r"main\.asc:2: "):
        run(tmp_path, f'#include "kernel_operator.h"\n{kernel}\n{main}', cwd=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_sources_may_lie_in_folders_side_by_side(tmp_path):
    files = {
        "host/main.cpp": '#include "acl/acl.h"\nvoid run();\nint main() { aclrtSetDevice(0); run(); }',
        "lib/kernels/k.h": "#define SEVEN 7",
        "lib/kernels/k.cpp": '#include "k.h"\n__global__ __vector__ void k() { AscendC::printf("%d", SEVEN); }\n'
        "void run() { k<<<1, 0, nullptr>>>(); }",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with npurig.open_device("emulator") as device:
        result = npurig.run_program(device, tmp_path / "host/main.cpp", tmp_path / "lib/kernels/k.cpp")
    assert result.output.strip() == "7"


def test_a_program_may_have_a_pool_of_its_own(tmp_path):
    text = """#include "acl/acl.h"
    struct Own { __aicore__ Own() { Init(); } EXTERN_IMPL_BUFPOOL(Own, AscendC::TPosition::VECCALC, 4); };
    template <bool USES> __global__ __vector__ void k() {
        AscendC::TPipe pipe; Own pool;
        if constexpr (USES) pipe.InitBufPool(pool, 64);
    }
    int main(int n, char**) { aclrtSetDevice(0); n > 1 ? k<true><<<1, 0, nullptr>>>() : k<false><<<1, 0, nullptr>>>(); }
    """
    assert run(tmp_path, text).status == 0
    assert run(tmp_path, text, "uses").status == 0


def test_a_comment_or_a_string_does_not_make_a_source_ascend_c(tmp_path):
    text = 'using half = short;  // __global__\nint main() { puts("<<< __aicore__ >>>"); return half(3); }'
    assert run(tmp_path, text, name="main.cpp")[:2] == (3, "<<< __aicore__ >>>\n")


def test_they_may_not_write_the_same_bytes(tmp_path):
    with pytest.raises(npurig.Finding, match=r"main\.asc:23: missing-sync"):
        run(tmp_path, TWO_STREAMS, 0)


def test_a_function_that_is_not_modelled_is_named(tmp_path):
    with pytest.raises(npurig.NotModelledError, match=r"main\.asc:2: .*'aclrtMemcpy2d'"):
        run(tmp_path, '#include "acl/acl.h"\nint main() { aclrtMemcpy2d(); }')


@pytest.mark.parametrize("callee", ["k", "a::k<T<int>, (1 > 0)>", "table[i]", "(*p)", "this->k"])
def test_a_launch_takes_in_its_whole_callee(callee):
    text = f"if (x) {callee}<<<1, 0, s>>>(f(a), b < c);"
    assert edited(text, launches(text)) == f"if (x) (::npurig::configure(1, 0, s), {callee}(f(a), b < c));"


def test_an_instance_is_named_as_a_kernels_source_would():
    signature = r"void k(T *) [T = _Float16, U = (anonymous namespace)::P<int, 2>, N = '\x01', Rest = <int, float>]"
    assert entry_of("k", signature) == "k<half, P<int, 2>, 1, int, float>"


@pytest.mark.parametrize("mistake", ["aclrtFree(device + 32)", "aclrtFree(pinned)", "aclrtFreeHost(malloc(8))"])
def test_freeing_a_wrong_pointer_is_a_finding(tmp_path, mistake):
    text = f"""#include "acl/acl.h"
    int main() {{ char *device, *pinned; aclrtSetDevice(0); aclrtMallocHost((void**)&pinned, 64);
        aclrtMalloc((void**)&device, 64, ACL_MEM_MALLOC_HUGE_FIRST);
        {mistake}; }}"""
    with pytest.raises(npurig.Finding, match=r"main\.asc:4: invalid-free"):
        run(tmp_path, text)


def test_the_platform_header_by_its_shorter_name(tmp_path):
    text = """#include <cstdio>
#include "acl/acl.h"
#include "kernel_operator.h"
#include "platform/platform_ascendc.h"
__aicore__ inline int same(int count) { return count; }
__global__ __vector__ void put(__gm__ int* y, int count) { *y = same(count); }
int main()
{
    int *y, got;
    aclrtSetDevice(0);
    aclrtMalloc((void**)&y, 4, ACL_MEM_MALLOC_HUGE_FIRST);
    put<<<1, 0, nullptr>>>(y, platform_ascendc::PlatformAscendCManager::GetInstance()->GetCoreNumAiv());
    aclrtSynchronizeDevice();
    aclrtMemcpy(&got, 4, y, 4, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("%d", got);
}
"""
    assert run(tmp_path, text).output == "48"


def test_data_that_spells_a_device_address_reaches_the_kernel_unchanged(tmp_path):
    """Two neighbouring indices can, once a program has allocated a few gigabytes."""
    text = """#include "acl/acl.h"
#include "kernel_operator.h"
struct Pair { uint32_t low, high; };
__global__ __vector__ void add(__gm__ uint32_t* x, Pair pair) { x[2] = x[0] + x[1]; x[3] = pair.low + pair.high; }
int main()
{
    uint32_t *x, got[4];
    aclrtSetDevice(0);
    aclrtMalloc((void**)&x, 32, ACL_MEM_MALLOC_HUGE_FIRST);
    Pair pair = {uint32_t(uint64_t(x) + 12), uint32_t(uint64_t(x) >> 32)};
    aclrtMemcpy(x, 8, &pair, 8, ACL_MEMCPY_HOST_TO_DEVICE);
    add<<<1, 0, nullptr>>>(x, pair);
    aclrtSynchronizeDevice();
    aclrtMemcpy(got, 16, x, 16, ACL_MEMCPY_DEVICE_TO_HOST);
    uint32_t sum = pair.low + pair.high;
    printf("%d %d %d %d", got[0] == pair.low, got[1] == pair.high, got[2] == sum, got[3] == sum);
}
"""
    assert run(tmp_path, text).output == "1 1 1 1"


def test_a_program_is_not_blamed_for_what_an_earlier_one_freed_at_its_addresses(tmp_path):
    (tmp_path / "main.asc").write_text("""#include "acl/acl.h"
#include "kernel_operator.h"
__global__ __vector__ void put(__gm__ uint64_t* table, int which) { *(__gm__ int*)table[which] = 7; }
int main(int, char** argv)
{
    void *both[2], *table;
    int got;
    aclrtSetDevice(0);
    aclrtMalloc(&both[0], atoi(argv[1]), ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc(&both[1], 32, ACL_MEM_MALLOC_HUGE_FIRST), aclrtMalloc(&table, 32, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(table, 16, both, 16, ACL_MEMCPY_HOST_TO_DEVICE);
    aclrtFree(both[0]);
    put<<<1, 0, nullptr>>>((uint64_t*)table, atoi(argv[2]));
    aclrtSynchronizeDevice();
    aclrtMemcpy(&got, 4, both[1], 4, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("%d", got);
}
""")
    with npurig.open_device("emulator", soc="910B") as device:
        for nbytes in (1 << 20, 32):
            assert npurig.run_program(device, tmp_path / "main.asc", args=[nbytes, 1]).output == "7"
        with pytest.raises(npurig.Finding, match=r"use-after-free.* is the 64 bytes of device memory"):
            npurig.run_program(device, tmp_path / "main.asc", args=[64, 0])
