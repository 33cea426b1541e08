"""What kernels of operator projects use beside the vector calls: workspaces, scalar functions and build macros."""

import numpy as np
import pytest

from npurig import InOut, Out
from npurig.device.errors import CompileError, DeviceFaultError, Finding, NotModelledError

pytestmark = pytest.mark.filterwarnings("ignore:.* lacks __aicore__")  # this is plain C++


def kernel(body, parameters="__gm__ float* y"):
    return f"using namespace AscendC;\n__global__ __aicore__ void k({parameters}) {{ {body} }}"


@pytest.mark.parametrize("soc", ["910B", "950"])
def test_a_kernel_that_is_launched_directly_has_no_workspace_until_it_sets_one(run, soc):
    body = "((__gm__ int*)GetUserWorkspace(w))[1] = 7;"
    with pytest.raises(Finding, match="nothing has set the workspace"):
        run(kernel(body, "GM_ADDR w"), InOut(np.zeros(2, np.int32)), soc=soc)
    with pytest.raises(Finding, match="out-of-bounds"):
        run(kernel(f"SetSysWorkspace(w); {body}", "GM_ADDR w"), InOut(np.zeros(2, np.int32)), soc=soc)


@pytest.mark.parametrize(("soc", "mebibytes"), [("910B", 16), ("950", 16), ("310P", 2)])
def test_a_workspace_that_the_kernel_sets_starts_with_the_systems_part(run, soc, mebibytes):
    body = "SetSysWorkspaceForce(w); *y = GetUserWorkspace(nullptr) - w;"
    source = kernel(body, "GM_ADDR w, __gm__ int* y")
    assert run(source, np.zeros(1, np.uint8), Out(1, "int32"), soc=soc) == mebibytes << 20


def test_none_is_a_null_pointer(run):
    source = kernel("*y = w == nullptr; if (read) *y = *w;", "GM_ADDR w, bool read, __gm__ int* y")
    assert run(source, None, np.False_, Out(1, "int32")) == 1
    with pytest.raises(Finding, match="null pointer"):
        run(source, None, np.True_, Out(1, "int32"))


def test_scalar_functions(run):
    values = "sqrt(2.0f)", "sqrt(-1.0f)", "abs(-2.5f)", "abs(int64_t(-3))", "1 / abs(-0.0f)", "-__FLT_MAX__"
    body = "".join(f"y[{index}] = {value};" for index, value in enumerate(values))
    expected = np.array([np.sqrt(np.float32(2)), np.nan, 2.5, 3, np.inf, np.finfo(np.float32).min], np.float32)
    np.testing.assert_array_equal(run(kernel(body), Out(6, "float32")), expected)
    with pytest.raises(NotModelledError, match="sqrt on int32_t"):
        run(kernel("*y = sqrt(5);"), Out(1, "float32"))


def test_a_source_may_have_its_own_abs_and_sqrt(run):
    own = "template <class T> T abs(T v) { return 7; } float sqrt(float v) { return 10; }\n"
    assert run(own + kernel("*y = abs(-1.0f) + sqrt(4.0f);"), Out(1, "float32")) == 17


COPY_OVER_A_FILL = """TPipe pipe; TBuf<> zeros; pipe.InitBuffer(zeros, 32); Duplicate(zeros.Get<float>(), 0.0f, 8);
    GlobalTensor<float> g; g.SetGlobalBuffer(y); %s(g, 13, 1.5f); DataCopy(g, zeros.Get<float>(), 8);"""


@pytest.mark.parametrize("name", ["InitGlobalMemory", "Fill"])
def test_filling_global_memory_ends_with_a_barrier(run, name):
    source = kernel(COPY_OVER_A_FILL % name)
    assert run(source, Out(13, "float32"), soc="910B").tolist() == [0] * 8 + [1.5] * 5


def test_init_output_ends_with_no_barrier(run):
    with pytest.raises(Finding, match=r"missing-sync.*PIPE_MTE3"):
        run(kernel(COPY_OVER_A_FILL % "InitOutput"), Out(13, "float32"), soc="910B")


def test_trap_is_a_fault(run):
    with pytest.raises(DeviceFaultError, match=r"k\.asc:2: Trap"):
        run(kernel("ICachePreLoad(2); Trap();"), Out(1, "float32"))


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("DTYPE_X v;", "-D DTYPE_X=float"),
        ("if (TILING_KEY_IS(1)) {}", "-D TILING_KEY_VAR=1"),
        ("GET_TILING_DATA(t, y);", "REGISTER_TILING_DEFAULT"),
    ],
)
def test_what_the_operator_build_defines_is_explained(run, body, advice):
    with pytest.raises(NotModelledError, match=advice):
        run(kernel(body), Out(1, "float32"))


def test_a_vector_function_cannot_copy_global_memory(run):
    body = "GlobalTensor<float> g; g.SetGlobalBuffer(y); LocalTensor<float> t(TPosition::VECIN, 0, 8);"
    with pytest.raises(CompileError, match="inside a vector function"):
        run(kernel(body + "__VEC_SCOPE__ { DataCopy(t, g, 8); }"), np.zeros(8, np.float32))


@pytest.mark.parametrize("alias", ["using Step = int(int);", "typedef int Step(int);"])
def test_a_function_type_names_pointers_and_template_parameters(run, alias):
    own = "int twice(int v) { return 2 * v; } template <Step* step> struct Op { int of(int v) { return step(v); } };\n"
    body = "Op<twice> op; Step* again = twice; *y = again(op.of(5));"
    assert run(alias + own + kernel(body), Out(1, "float32")) == 20


def test_older_spellings(run):
    own = "__simd_vf__ void nothing(int v) {}\n"
    body = "VF_CALL<nothing>(1); AscendC::VF_CALL<nothing>(2); y[block_idx * 16] = block_num + block_idx;"
    assert run(own + kernel(body), InOut(np.zeros(32, np.float32)), blocks=2)[::16].tolist() == [2, 3]
    assert run(kernel("int block_idx = 4; *y = block_idx;"), Out(1, "float32")) == 4


def test_a_base_class_may_know_the_class_derived_from_it(run):
    own = """template <class D> struct Base { D& self; explicit Base(D& d) : self(d) {} int go() { return self.n; } };
    template <int N> struct Op : Base<Op<N>> { using B = Base<Op<N>>; int n = N; Op() : B(*this) {} };
    """
    assert run(own + kernel("Op<3> op; *y = op.go();"), Out(1, "float32")) == 3


def test_an_aligned_member(run):
    own = "struct T { uint8_t a; alignas(8) int32_t b; int32_t c; int32_t d; };\n"
    source = own + kernel("y[0] = t.b; y[1] = t.d; y[2] = sizeof(T);", "T t, __gm__ int* y")
    assert run(source, np.arange(6, dtype=np.int32).tobytes(), Out(3, "int32")).tolist() == [2, 4, 24]


def test_a_function_as_a_template_argument_keeps_its_own_arguments(run):
    own = """template <class T> int width(T v) { return sizeof(T); }
    template <auto f> int apply() { return f(1); }
    """
    assert run(own + kernel("*y = apply<width<int64_t>>();"), Out(1, "float32")) == 8


def test_a_global_constant_may_take_another_s_bits(run):
    source = """const float LOWEST = *(float*)&AscendC::F32_NEG_INF;
    __global__ __vector__ void k(__gm__ float* out) { out[0] = LOWEST; }"""
    assert run(source, Out(1, "float32"), soc="910B")[0] == -np.inf


def test_the_division_that_comes_with_matmul_has_16_bits(run):
    body = "y[0] = CeilDiv(37, 8); y[1] = CeilDiv(65535, 2); uint32_t wide = 65536 + 9; y[2] = CeilDiv(wide, 8u);"
    body += "y[3] = CeilAlign(wide, 8u); y[4] = CeilAlign(wide, 8);"  # only arguments of one type keep their width
    found = run('#include "lib/matmul_intf.h"\n' + kernel(body), Out(5, "float32"))
    assert found.tolist() == [5, 32768, 2, 65552, 16]


@pytest.mark.parametrize(
    ("soc", "l1", "l0c"), [("910B", 511.875, 128), ("950", 512, 256), ("310P", 1024, 256), ("310B", 1024, 128)]
)
def test_the_sizes_of_the_cube_s_memories(run, soc, l1, l0c):
    body = "".join(f"y[{at}] = int(TOTAL_{each}_SIZE);" for at, each in enumerate(("L1", "L0A", "L0B", "L0C")))
    assert (run(kernel(body), Out(4, "float32"), soc=soc) / 1024).tolist() == [l1, 64, 64, l0c]


def test_another_reserve_in_l1_is_refused(run):
    with pytest.raises(NotModelledError, match="KFC_L1_RESERVER_SIZE"):
        run(kernel("*y = int(TOTAL_L1_SIZE);"), Out(1, "float32"), soc="910B", options=["-DKFC_L1_RESERVER_SIZE=0"])


@pytest.mark.parametrize("soc", ["910B", "950"])
def test_the_ids_of_huawei_s_own_flags(run, soc):
    names = ("SYNC_AIC_FLAG", "SYNC_AIV_FLAG", "SYNC_AIC_AIV_FLAG", "SYNC_AIV_ONLY_ALL")
    body = "".join(f"y[{at}] = {name};" for at, name in enumerate(names))
    assert run(kernel(body), Out(4, "float32"), soc=soc).tolist() == [11, 12, 13, 14]
