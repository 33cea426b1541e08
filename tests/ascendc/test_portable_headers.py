"""Sources that also build with a host compiler take the branch that Huawei's compiler takes."""

import numpy as np
import pytest

import npurig

KERNEL = """
__simd_callee__ inline float same(float value) { return value; }
__simd_vf__ inline void fill(__ubuf__ float* first, __local_mem__ float* second) {
    AscendC::Reg::RegTensor<float> values;
    auto all = AscendC::Reg::CreateMask<float>();
    AscendC::Reg::Duplicate(values, same(7.0f));
    AscendC::Reg::StoreAlign(first, values, all);
    AscendC::Reg::StoreAlign(second, values, all);
}
__aicore__ inline void copy_out(GM_ADDR y, AscendC::LocalTensor<float> local) {
    AscendC::GlobalTensor<float> out;
    out.SetGlobalBuffer((__gm__ float*)y);
    AscendC::SetFlag<AscendC::HardEvent::V_MTE3>(0);
    AscendC::WaitFlag<AscendC::HardEvent::V_MTE3>(0);
    AscendC::DataCopy(out, local, 128);
}
__global__ __vector__ void k(GM_ADDR y) {
    AscendC::LocalTensor<float> local(AscendC::TPosition::VECOUT, 0, 128);
    auto start = (__ubuf__ float*)local.GetPhyAddr();
    asc_vf_call<fill>(start, start + 64);
    copy_out(y, local);
}
"""
CALLER = "\n__global__ __aicore__ void k(__gm__ int* y) { *y = f(); }"


@pytest.mark.parametrize("guard", ["#ifndef {}", "#if !defined({})"])
@pytest.mark.parametrize(
    "name", ["__gm__", "__ubuf__", "__local_mem__", "__global__", "__aicore__", "__simd_vf__", "__simd_callee__"]
)
def test_a_fallback_for_host_compilers_erases_no_qualifier(run, guard, name):
    source = f"{guard.format(name)}\n#define {name}\n#endif{KERNEL}"
    np.testing.assert_array_equal(run(source, npurig.Out(128, "float32")), np.full(128, 7))


@pytest.mark.parametrize("condition", ["ifdef __CCE__", "if __CCE__", "ifdef __CCE_IS_AICORE__", "ifdef __mix__"])
def test_the_compiler_is_recognised(run, condition):
    source = f"#{condition}\n#define VALUE 7\n#else\n#define VALUE 0\n#endif\n__aicore__ int f() {{ return VALUE; }}"
    assert run(source + CALLER, npurig.Out(1, "int32")) == 7


@pytest.mark.parametrize(
    "mark",
    [
        "__host_aicore__",
        "__host__ __aicore__",
        "[host, aicore]",
        "[ aicore,\thost ]",
        "[aicore] [[nodiscard]] inline",
        "__forceinline__[aicore]",
        "__forceinline__[host, aicore]inline",
    ],
)
def test_a_function_for_both_sides_runs_with_no_warning(run, mark):
    assert run(f"#define BOTH {mark}\nBOTH int f() {{ return 7; }}{CALLER}", npurig.Out(1, "int32")) == 7


@pytest.mark.parametrize(
    "value", ["a[aicore]", "a [aicore]", "(a)[ aicore ]", "(a[aicore] or 0) + 6", "g()", "h()", "b[0]"]
)
def test_a_variable_may_be_named_aicore(run, value):
    names = "int a[] = {0, 7}; constexpr int aicore = 1; auto g = [aicore]() { return aicore + 6; };"
    names += "int host = 6; auto h = [host, aicore] { return aicore + host; };"
    names += "int b[aicore]{7};"
    source = f"__aicore__ int f() {{ {names} return {value}; }}"
    assert run(source + CALLER, npurig.Out(1, "int32")) == 7


@pytest.mark.parametrize("rest", ["[aicore]", "[aicore] -> int"])
def test_a_lambda_may_be_marked(run, rest):
    source = f"__aicore__ int f() {{ auto g = [&]() {rest} {{ return 7; }}; return g(); }}"
    assert run(source + CALLER, npurig.Out(1, "int32")) == 7
