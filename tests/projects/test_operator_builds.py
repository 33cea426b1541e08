"""What an operator's host code and kernel are given where that depends on how its repository builds it."""

import sys

import numpy as np
import pytest

import npurig

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

HOST = """#include "register/op_def_registry.h"
#include "op_host/origin.h"
static int64_t Length(const gert::StorageShape* shape) { return shape ? shape->GetStorageShape().GetDim(0) : 0; }
static ge::graphStatus Tile(gert::TilingContext* context)
{
    const int64_t seen[] = {
        ORIGIN,
        Length(context->GetInputShape(0)), Length(context->GetInputShape(1)), Length(context->GetRequiredInputShape(1)),
        Length(context->GetOutputShape(0)), Length(context->GetOutputShape(1)),
        (int64_t)context->GetComputeNodeInputNum(), context->GetOptionalInputDesc(0) != nullptr};
    context->SetBlockDim(1);
    return context->GetRawTilingData()->Append(seen, 8);
}
struct Probe : ops::OpDef {
    explicit Probe(const char* name) : OpDef(name)
    {
        Input("bias").ParamType(ops::OPTIONAL).DataType({ge::DT_FLOAT});
        Input("x").DataType({ge::DT_FLOAT});
        Output("extra").ParamType(ops::OPTIONAL).DataType({ge::DT_FLOAT});
        Output("y").DataType({ge::DT_FLOAT});
        AICore().SetTiling(Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Probe);
"""
OWN, OF_OPBASE = 1, 2


def loaded(folder, build_files):
    files = {
        "opbase/include/op_common/op_host/origin.h": f"#define ORIGIN {OF_OPBASE}",
        "ops/common/inc/op_host/origin.h": f"#define ORIGIN {OWN}",
        "ops/CMakeLists.txt": "",
        "ops/probe/op_host/probe.cpp": HOST,
        "ops/probe/op_kernel/probe.cpp": "",
    }
    for name, text in (files | build_files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return npurig.load_operator(folder / "ops/probe")


def seen_by_tiling(folder, build_files):
    plan = loaded(folder, build_files).plan("910B", x=np.zeros(5, "float32"), out=[None, npurig.Out(7, "float32")])
    return np.frombuffer(plan.tiling.data, "int64").tolist()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("aclnn", [0, 5, 5, 0, 7, 2, 0]),
        ("aclnn_inner", [0, 5, 5, 0, 7, 2, 0]),
        ("aclnn_exclude", [5, 0, 5, 7, 0, 1, 0]),
    ],
)
def test_an_absent_tensor_keeps_its_index_under_a_generated_function(tmp_path, kind, expected):
    build = {"ops/probe/CMakeLists.txt": f"add_modules_sources(OPTYPE probe ACLNNTYPE {kind})"}
    assert seen_by_tiling(tmp_path, build)[1:] == expected


@pytest.mark.parametrize(
    ("path", "text", "inputs"),
    [
        ("build_out/autogen/aclnn_probe.cpp", "", 2),
        ("op_host/op_api/aclnn_probe.cpp", "int aclnnProbe() { return aclnnInnerProbe(); }", 2),
        ("op_host/op_api/aclnn_probe.cpp", "int aclnnProbe() { return l0op::Probe(); }", 1),
    ],
    ids=["left by a build", "wraps a generated one", "by hand"],
)
def test_only_a_function_that_is_wholly_written_by_hand_closes_the_gaps(tmp_path, path, text, inputs):
    assert seen_by_tiling(tmp_path, {f"ops/probe/{path}": text})[6] == inputs


@pytest.mark.parametrize(("folders", "origin"), [("${OPBASE_INC_DIRS} common/inc", OF_OPBASE), ("common/inc", OWN)])
def test_opbase_comes_first_in_a_build_that_uses_it(tmp_path, folders, origin):
    assert seen_by_tiling(tmp_path, {"ops/cmake/variables.cmake": f"set(OP_TILING_INCLUDE {folders})"})[0] == origin


def test_a_macro_of_a_tensor_that_the_operator_lacks_is_not_defined(tmp_path):
    kernel = """extern "C" __global__ __aicore__ void probe(
        GM_ADDR bias, GM_ADDR x, GM_ADDR extra, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
    {
        float taken = 0;
    #if defined(ORIG_DTYPE_X) && ORIG_DTYPE_X == DT_FLOAT && FORMAT_X < FORMAT_MAX
        taken += 1;
    #endif
    #if defined(ORIG_DTYPE_W) && ORIG_DTYPE_W == DT_FLOAT || defined(FORMAT_W)
        taken += 2;
    #endif
    #if ORIG_DTYPE_W == 0 && FORMAT_W != FORMAT_ND
        taken += 4;
    #endif
        *(__gm__ float*)y = taken;
    }"""
    probe = loaded(tmp_path, {"ops/probe/op_kernel/probe.cpp": kernel})
    with npurig.open_device("emulator", soc="910B") as device:
        assert device.call(probe, x=np.zeros(5, "float32"), out=[None, npurig.Out(1, "float32")])[-1] == 5


def test_tiling_keys_are_read_under_the_formats_that_the_kernel_is_compiled_with(tmp_path):
    kernel = """extern "C" __global__ __aicore__ void probe(
        GM_ADDR bias, GM_ADDR x, GM_ADDR extra, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
    {
    #if FORMAT_X < FORMAT_MAX
        if (TILING_KEY_IS(0)) *(__gm__ float*)y = 3;
    #else
        if (TILING_KEY_IS(1)) *(__gm__ float*)y = 4;
    #endif
    }"""
    probe = loaded(tmp_path, {"ops/probe/op_kernel/probe.cpp": kernel})
    with npurig.open_device("emulator", soc="910B") as device:
        assert device.call(probe, x=np.zeros(5, "float32"), out=[None, npurig.Out(1, "float32")])[-1] == 3
