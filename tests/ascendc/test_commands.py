"""`npurig kernel run` and `npurig kernel check`, and the same from Python."""

import json
import resource
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig_emulator.ascendc import check_kernels, run_kernel

AXPB = """#include "kernel_operator.h"
// 注释
namespace demo {
using namespace AscendC::Reg;
template <class T> __simd_vf__ inline void axpb(__ubuf__ T* y, __ubuf__ T* x, T a, uint32_t n) {
    RegTensor<T> v;
    for (uint16_t i = 0; n > 0; ++i) {
        MaskReg m = UpdateMask<T>(n);
        LoadAlign(v, x + i * 256 / sizeof(T));
        Muls(v, v, a, m);
        Adds(v, v, T(B), m);
        StoreAlign(y + i * 256 / sizeof(T), v, m);
    }
}
}
"""
X = np.arange(100, dtype=np.float32)
ARGUMENTS = "out:y.npy:float32:100", "in:x.npy", "-1.5", "100"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("k.asc", AXPB)
    np.save("x.npy", X)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def kernel(*words):
    return CliRunner().invoke(main, ["kernel", *words], catch_exceptions=False)


def axpb(*words):
    return kernel("run", "k.asc", "--entry", "axpb<float>", "-D", "B=2", *words)


@pytest.mark.parametrize("device", ["emulator", "loopback"])
def test_a_vector_function_runs(device):
    result = axpb("--device", device, *ARGUMENTS)
    assert result.exit_code == 0, result.output
    np.testing.assert_array_equal(np.load("y.npy"), X * -1.5 + 2)


def test_a_kernel_with_headers_blocks_a_struct_and_raw_files():
    write("inc/tiling.h", '#pragma once\n#include "step.h"\nstruct Tiling { int32_t add; };')
    write("inc/step.h", "constexpr int STEP = 16;")
    body = "z[AscendC::GetBlockIdx() * STEP] += t.add;"
    write(
        "k.asc", f'#include <tiling.h>\n#include "inc/tiling.h"\n__global__ void k(__gm__ int* z, Tiling t) {{{body}}}'
    )
    np.ones(32, np.int32).tofile("z.bin")
    np.save("t.npy", np.array([5], np.int32))
    result = kernel(
        "run", "k.asc", "--entry", "k", "--blocks", "2", "-Iinc", "--soc", "910B", "inout:z.bin", "in:t.npy"
    )
    assert result.exit_code == 0, result.output
    assert np.fromfile("z.bin", np.int32).tolist() == 2 * ([6] + [1] * 15)


@pytest.mark.parametrize("device", ["emulator", "loopback"])
@pytest.mark.parametrize("null", ["0", "nullptr"])
def test_an_unused_pointer_may_be_null(device, null):
    write("k.asc", "__global__ void k(GM_ADDR workspace, __gm__ int* y) { *y = workspace == nullptr; }")
    result = kernel("run", "k.asc", "--entry", "k", "--device", device, null, "out:y.npy:int32:1")
    assert (result.exit_code, np.load("y.npy").tolist()) == (0, [1]), result.output


@pytest.mark.parametrize("device", ["emulator", "loopback"])
def test_with_strict_a_warning_fails_the_run_and_nothing_is_saved(device):
    source = f"// {device}\n%s int seven() {{ return 7; }}\n__global__ void k(__gm__ int* y) {{ *y = seven(); }}"
    arguments = "run", "k.asc", "--entry", "k", "--device", device, "--strict", "out:y.npy:int32:1"
    write("k.asc", source % "")
    result = kernel(*arguments)
    assert (result.exit_code, Path("y.npy").exists()) == (1, False), result.output
    assert "k.asc:2: 'seven' lacks __aicore__" in result.output
    write("k.asc", source % "__aicore__")
    assert (kernel(*arguments).exit_code, np.load("y.npy").tolist()) == (0, [7])


@pytest.mark.parametrize("options", [[], ["--strict"], ["--device", "loopback"]])
def test_unwritten_output_is_a_finding_and_nothing_is_saved(options):
    write("k.asc", "__global__ void k(__gm__ int* x, __gm__ int* y) { *x = *y = -1; }")
    result = kernel("run", "k.asc", "--entry", "k", *options, "out:w.npy:int32:1", "out:y.npy:int32:2")
    assert (result.exit_code, list(Path().glob("[wy].npy"))) == (1, [])
    assert "uninitialized: 1 of the 2 elements of y.npy were never written, the first at index [1]" in result.output


@pytest.mark.parametrize(("shape", "saved"), [("2x1+3", [[5], [6]]), ("1+7", [5]), ("1+1,1 + 3", [[5]]), ("2+6", None)])
def test_padding_and_a_workspace_need_not_be_written(shape, saved):
    write("k.asc", "__global__ void k(GM_ADDR w, __gm__ int* y) { w[3] = 5; y[0] = w[3]; y[4] = 6; }")
    result = kernel("run", "k.asc", "--entry", "k", "workspace:64", f"out:y.npy:int32:{shape}")
    assert result.exit_code == (0 if saved else 1), result.output
    assert saved is None or np.load("y.npy").tolist() == saved


def test_a_vector_function_takes_padding_and_a_workspace():
    body = "RegTensor<int> v; uint32_t n = 3; MaskReg m = UpdateMask<int>(n); Duplicate(v, 4); StoreAlign(y, v, m);"
    write("k.asc", f"using namespace AscendC::Reg; __simd_vf__ void f(__ubuf__ int* w, __ubuf__ int* y) {{ {body} }}")
    result = kernel("run", "k.asc", "--entry", "f", "workspace:int32:8", "out:y.npy:int32:3+61")
    assert (result.exit_code, np.load("y.npy").tolist()) == (0, [4, 4, 4]), result.output


INCREMENT = '#include "t.h"\n__global__ void k(__gm__ int* a, __gm__ int* b) { *a += STEP; *b += STEP; }'


def test_an_updated_file_keeps_its_link_mode_and_shape(monkeypatch):
    write("k.asc", INCREMENT), write("t.h", "#define STEP 1")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    np.save("real.npy", np.int32([1])), np.save("one.npy", np.int32(5))
    Path("link.npy").symlink_to("real.npy"), Path("one.npy").chmod(0o600)
    result = kernel("run", "~/k.asc", "-I", "~", "--entry", "k", "inout:link.npy", "inout:~/one.npy")
    assert result.exit_code == 0, result.output
    assert (np.load("real.npy").tolist(), np.load("one.npy").tolist()) == ([2], 6)
    assert (Path("link.npy").is_symlink(), Path("one.npy").stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize("size", [250, 100_000])  # the first fails only in its last bytes
def test_a_failed_write_leaves_every_output_as_it_was(size):
    write("k.asc", INCREMENT), write("t.h", "#define STEP 1")
    np.save("a.npy", np.int32([1])), np.save("b.npy", np.zeros(size, np.int32))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
    try:
        result = kernel("run", "k.asc", "--entry", "k", "inout:a.npy", "inout:b.npy")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.exit_code, "wrote" in result.output) == (2, False)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("output", ["t.inc", "host.h", "k.asc", "a.npy", "hard.npy"])
def test_no_input_or_header_is_overwritten(output):
    write("k.asc", '#include "t.inc"\n__global__ void k(__gm__ int* a, __gm__ int* y) { *y = *a; }')
    write("t.inc", ""), write("host.h", "")
    np.save("a.npy", np.int32([1])), Path("hard.npy").hardlink_to("a.npy")
    result = kernel("run", "k.asc", "--entry", "k", "in:a.npy", f"out:{output}:int32:1")
    assert (result.exit_code, "would be overwritten" in result.output) == (2, True)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_finding_no_function_is_not_a_pass(options):
    Path("empty").mkdir(), write("off.asc", "#if 0\n__global__ void k() {}\n#endif")
    for path in ("empty", "off.asc"):
        result = kernel("check", path, *options)
        assert (result.exit_code, "nothing was checked" in result.output) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("out:y.npy:float32:99", "in:x.npy", "1", "100"), 1, "k.asc:12: out-of-bounds"),
        (("out:y.npy:float32:100", "out:w.npy:float32:100", "1", "100"), 1, "The store at k.asc:12 put undefined"),
        (("out:y.npy:float32:100", "in:x.npy", "1", "64"), 1, "k.asc:5: uninitialized"),
        (("out:y.npy:float32:100", "in:x.npy", "1", "64"), 1, "is copied to GM buffer 'y'"),
        (("0", *ARGUMENTS[1:]), 2, "takes an array"),
        (("out:y.npy:float32:70000", "in:x.npy", "1", "64"), 1, "ub-overflow"),
        (("out:y.npy:float16:100", *ARGUMENTS[1:]), 2, "'y' is a __ubuf__ float*, and is given an array of float16"),
        (ARGUMENTS[:3], 2, "takes 4 arguments, not 3"),
        ((*ARGUMENTS[:3], "-1"), 2, "cannot hold -1"),
        ((*ARGUMENTS[:3], "1.5"), 2, "cannot hold 1.5"),
        ((*ARGUMENTS[:2], "1e39", "1"), 2, "cannot hold"),
        ((*ARGUMENTS[:3], "in:x.npy"), 2, "takes a number"),
        (("3", *ARGUMENTS[1:]), 2, "takes an array"),
        (("out:y.npy", *ARGUMENTS[1:]), 2, "out:FILE:DTYPE:COUNT"),
        (("out:x.npy:float32:100", *ARGUMENTS[1:]), 2, "would be overwritten"),
        ((ARGUMENTS[0], "in:none.npy", "1", "1"), 2, "no such file"),
        ((*ARGUMENTS, "--blcks"), 2, "did you mean --blocks"),
        ((*ARGUMENTS, "--blocks", "2"), 2, "runs on one block"),
        ((*ARGUMENTS, "--soc", "910B"), 2, "lacks"),
        ((*ARGUMENTS, "--entry", "axbp"), 2, "did you mean axpb"),
    ],
)
def test_failures_say_why_and_write_nothing(arguments, status, message):
    result = axpb(*arguments)
    assert (result.exit_code, message in result.output) == (status, True), result.output
    assert not Path("y.npy").exists()


@pytest.mark.parametrize("device", ["emulator", "loopback"])
def test_with_no_card_what_is_not_modelled_is_refused(device):
    write("k.asc", "__global__ void k(__gm__ int* y) { *y = Novel(); }")
    result = kernel("run", "k.asc", "--entry", "k", "--device", device, "out:y.npy:int32:1")
    assert (result.exit_code, "'Novel'" in result.output, Path("y.npy").exists()) == (2, True, False)


def test_from_python():
    with npurig.open_device() as device:
        y = run_kernel(device, "k.asc", "demo::axpb<float>", npurig.Out(100, "float32"), X, 2, 100, defines={"B": 1})
        with pytest.raises(npurig.InputError, match=r"takes an array, not a list$"):
            run_kernel(device, "k.asc", "axpb<float>", [1.0], X, 2, 100)
    np.testing.assert_array_equal(y, X * 2 + 1)


MIXED = """using namespace AscendC::Reg;
template <class Index, class T, bool WIDE> class Op {
    __aicore__ void fill(__ubuf__ Index* p);
    __aicore__ void odd(__ubuf__ T* p) { __VEC_SCOPE__ {
        RegTensor<T> v;
        Duplicate(v, T(1));
        if constexpr (std::is_same_v<T, half>) { AscendC::VectorPadding(v); } } }
};
template <class I, class T, bool W> void Op<I, T, W>::fill(__ubuf__ I* p) {
    static_assert(sizeof(I) == 2 && W);
    __VEC_SCOPE__ { RegTensor<I> v; Duplicate(v, I(1)); }
}
template <class T> __aicore__ void never() { if constexpr (sizeof(T) == 3) { __VEC_SCOPE__ { Novel(); } } }
__simd_vf__ void declared();
void host() { std::vector<int> v; }
__global__ void k() { AscendC::VectorPadding(); }
"""


def test_check_judges_each_function():
    write("sub/m.h", MIXED)
    result = kernel("check", "sub", "k.asc", "-DB=1", "--json")
    found = json.loads(result.output)
    assert result.exit_code == 1
    assert [(each["path"], each["function"], each["line"], each["kind"]) for each in found] == [
        ("sub/m.h", "Op::odd", 4, "vector"),
        ("sub/m.h", "Op::fill", 9, "vector"),
        ("sub/m.h", "never", 13, "vector"),
        ("sub/m.h", "k", 16, "kernel"),
        ("k.asc", "axpb", 5, "vector"),
    ]
    odd, fill, never, whole, plain = (each["unsupported"] for each in found)
    assert odd[0].startswith("sub/m.h:7: the emulator does not model 'VectorPadding'")
    assert "reach its vector code" in never[0]
    assert "'VectorPadding'" in whole[0]
    assert fill == plain == []
    assert found[1]["instances"][0]["W"] == "true"


FORMS = """using namespace AscendC::Reg;
namespace a { namespace {
enum class Mode { PLAIN, WIDE };
template <class T, Mode M> class Op {
    using Pointer = __ubuf__ T*;
    static constexpr CastTrait WIDEN = {
        RegLayout::ZERO, SatMode::UNKNOWN, MaskMergeMode::ZEROING, AscendC::RoundMode::UNKNOWN};
    __aicore__ void twice(Pointer p, int n = 1) { __VEC_SCOPE__ { RegTensor<T> v; Duplicate(v, T(1)); } }
    __aicore__ void twice(float x) { __VEC_SCOPE__ { Misspelt(x); } }
    template <class U, int N> __aicore__ void apart();
    __simd_vf__ void operator()() {
        static_assert(M == Mode::WIDE);
        RegTensor<float> wide; RegTensor<half> narrow; MaskReg m;
        Cast<float, half, WIDEN>(wide, narrow, m);
    }
};
} } using namespace a;
template <class T, Mode M> template <class U, int N> void Op<T, M>::apart() {
    __VEC_SCOPE__ { RegTensor<U> v; Duplicate(v, U(N)); }
}
template <int KEY> __global__ void keyed() { if constexpr (KEY == 2) { AscendC::VectorPadding(); } }
"""


def test_check_reaches_overloads_private_members_and_kernel_templates():
    write("f.asc", FORMS)
    found = list(check_kernels("f.asc"))
    assert [(each.line, [reason[:42] for reason in each.unsupported]) for each in found] == [
        (8, []),
        (9, ["f.asc:9: use of undeclared identifier 'Mis"]),
        (11, []),
        (18, []),
        (21, ["f.asc:21: the emulator does not model 'Vec"]),
    ]
    assert found[2].instances[0]["M"] == "Mode::WIDE"


BRANCHES = """using namespace AscendC::Reg;
template <class T> __simd_vf__ void refused() { RegTensor<T> v; Duplicate(v, T(1));
    if constexpr (std::is_same_v<T, half>) { Duplicate(v, v, v, v, v); } }
template <class T, class U> void paired() { __VEC_SCOPE__ { RegTensor<T> v; Duplicate(v, T(1)); }
    if constexpr (std::is_same_v<T, half>) { AscendC::LocalTensor<T> a; AscendC::LocalTensor<U> b; Abs(a, b, 8); } }
template <int KEY> __global__ void keyed() {
    if constexpr (KEY == 2) { AscendC::PipeBarrier<PIPE_V>(1, 2); } }
"""


def test_an_unmodelled_form_in_a_branch_counts_unless_some_instance_compiles_it():
    write("b.asc", BRANCHES)
    refused, paired, keyed = check_kernels("b.asc")
    assert [each.partition(": ")[0] for each in refused.unsupported + keyed.unsupported] == ["b.asc:3", "b.asc:7"]
    assert "this form of 'Duplicate'" in refused.unsupported[0]
    assert not paired.unsupported
    assert {"T": "half", "U": "half"} in paired.instances


@pytest.mark.parametrize(
    ("condition", "macro", "value"),
    [("ORIG_DTYPE_X == DT_FLOAT16", "ORIG_DTYPE_X", "DT_FLOAT"), ("FORMAT_X == 29", "FORMAT_X", "2")],
)
@pytest.mark.parametrize("mark", ["__global__", "__simd_vf__"])
def test_check_accepts_no_body_that_a_missing_build_macro_emptied(mark, condition, macro, value):
    write("e.asc", f"{mark} void f() {{\n#if {condition}\nAscendC::VectorPadding();\n#endif\n}}")
    (verdict,) = check_kernels("e.asc")
    assert (verdict.function, f"-D {macro}=" in verdict.unsupported[0]) == ("f", True)
    assert [each.unsupported for each in check_kernels("e.asc", defines={macro: value})] == [[]]


@pytest.mark.parametrize("static", ["member", "local"])
def test_a_trait_may_be_a_static_of_a_template(static):
    trait = "static constexpr CastTrait DOWN = {RegLayout::ZERO, SatMode::SAT, MaskMergeMode::ZEROING, FLOOR};"
    member, local = (trait, "") if static == "member" else ("", trait)
    write(
        "t.asc",
        f"""using namespace AscendC::Reg; constexpr auto FLOOR = AscendC::RoundMode::CAST_FLOOR;
        template <class T> struct Op {{ {member} static __aicore__ void run(__ubuf__ int* y, __ubuf__ float* x) {{
            {local} RegTensor<float> a; RegTensor<int> b; MaskReg m = CreateMask<float>();
            LoadAlign(a, x); Cast<int, float, DOWN>(b, a, m); StoreAlign(y, b, m); }} }};
        __simd_vf__ void f(__ubuf__ int* y, __ubuf__ float* x) {{ Op<int>::run(y, x); }}""",
    )
    with npurig.open_device() as device:
        y = run_kernel(device, "t.asc", "f", npurig.Out(64, "int32"), X[:64] - 9.25)
    np.testing.assert_array_equal(y, np.arange(64) - 10)


def test_check_judges_a_method_apart_from_the_members_that_it_does_not_use():
    scope = "__VEC_SCOPE__ { AscendC::Reg::CreateMask<float>(); }"
    write(
        "c.asc",
        f"""namespace AscendC::Std {{ template <class...> struct never : false_type {{}}; }}
        struct Op {{ AscendC::GroupBarrier<AscendC::PipeMode::MTE3_MODE> group;
            __aicore__ void apart() {{ {scope} }}
            __aicore__ void needs() {{ group.Wait(0); {scope} }} }};""",
    )
    apart, needs = (each.unsupported for each in check_kernels("c.asc"))
    assert (apart, needs) == ([], ["c.asc:2: the emulator does not model 'GroupBarrier'"])


@pytest.mark.parametrize("condition", ["ifdef ORIG_DTYPE_X", "if defined(ORIG_DTYPE_X)"])
def test_check_does_not_take_a_build_macro_for_undefined(condition):
    write("e.asc", f"__global__ void k(__gm__ int* y) {{\n#{condition}\n*y = 1;\n#endif\n}}")
    assert "e.asc:2: the emulator does not model 'ORIG_DTYPE_X'" in kernel("check", "e.asc").output
    assert kernel("check", "e.asc", "-DORIG_DTYPE_X=DT_FLOAT").exit_code == 0


@pytest.mark.parametrize(
    "text",
    [
        "__aicore__ void f() {\n#ifdef ORIG_DTYPE_X\n#endif\n}\n__global__ void k() { f(); }",
        "__simd_callee__ void f() {\n#ifdef ORIG_DTYPE_X\n#endif\n}\n__simd_vf__ void k() { f(); }",
        "\n#ifdef ORIG_DTYPE_X\n__global__ void k() {}\n#endif",
        "\n#ifdef ORIG_DTYPE_X\n#define N 1\n#else\n#define N 2\n#endif\n__simd_vf__ void k() { int n = N; }",
    ],
)
def test_check_follows_a_build_macro_beyond_a_functions_body(text):
    write("e.asc", f"{text}\n__simd_vf__ void apart() {{}}")
    verdicts = {each.function: each.unsupported for each in check_kernels("e.asc")}
    assert "e.asc:2: the emulator does not model 'ORIG_DTYPE_X'" in verdicts["k"][0]
    assert verdicts["apart"] == []


def test_check_finds_atvoss_in_a_checkout_of_opbase_or_asks_for_one():
    text = '#include "atvoss/util/vec.h"\n__simd_vf__ int f(__tiling_data_ptr__ int* t) { return Ops::Base::LANES; }'
    write("ops/CMakeLists.txt", "")
    write("ops/add/op_kernel/add.h", text)
    assert "add.h:1: the header atvoss/util/vec.h was not found. It belongs to CANN's opbase" in (
        kernel("check", "ops").output
    )
    write("opbase/pkg_inc/op_common/atvoss/util/vec.h", "namespace Ops::Base { constexpr int LANES = 64; }")
    assert kernel("check", "ops", "-I", "opbase/pkg_inc/op_common").exit_code == 0
    write("opbase/include/op_common/log/log.h", "")
    assert kernel("check", "ops").exit_code == 0


def test_check_exit_codes():
    assert [kernel("check", *words).exit_code for words in (["k.asc", "-DB=1"], ["k.asc"], ["none"])] == [0, 1, 2]


def test_an_operator_project_is_read_as_its_build_would():
    write("common/inc/op_kernel/platform.h", "constexpr int LANES = 64;")
    write(
        "math/add/op_host/t.h",
        "BEGIN_TILING_DATA_DEF(Part)\nTILING_DATA_FIELD_DEF(int, m);\n"
        "END_TILING_DATA_DEF;\nREGISTER_TILING_DATA_CLASS(PartOp, Part)\nREGISTER_TILING_DATA_CLASS(Sub, Part)\n"
        "BEGIN_TILING_DATA_DEF(Data)\nTILING_DATA_FIELD_DEF_ARR(int, 3, n);\n"
        "TILING_DATA_FIELD_DEF_STRUCT(Part, part);\n"
        "END_TILING_DATA_DEF;\nREGISTER_TILING_DATA_CLASS(Add, Data)",
    )
    write("math/add/op_kernel/f.h", "__simd_vf__ int f() { return LANES; }")
    body = "GET_TILING_DATA(t, raw); *out = Ops::Base::CeilDiv(t.n[1] + t.part.m, f());"
    text = f'#include "../inc/platform.h"\n#include "f.h"\n__global__ void k(GM_ADDR raw, __gm__ int* out) {{{body}}}'
    write("math/add/op_kernel/add.cpp", text)
    assert [(each.function, each.unsupported) for each in check_kernels("math")] == [("k", []), ("f", [])]
    with npurig.open_device() as device:
        tiling = np.array([0, 100, 0, 0, 30, 0], np.int32)
        assert run_kernel(device, "math/add/op_kernel/add.cpp", "k", tiling, npurig.Out(1, "int32")) == 3
