"""Rows of narrow types, and rows whose golden returns fewer or more arrays than there are outputs."""

import sys

import numpy as np
import pytest

import npurig
from npurig.projects.cases.assets import Skipped
from npurig.projects.cases.inputs import random_input
from npurig.projects.cases.narrow_types import numpy_type, packed
from npurig.projects.cases.running import Runner
from npurig.projects.cases.table import Row
from npurig.projects.cases.tensors import Described
from npurig.projects.cases.tolerances import rule_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

HOST = """#include "register/op_def_registry.h"
namespace ops {
struct Move : OpDef {
    explicit Move(const char* name) : OpDef(name)
    {
        Input("x").DataTypeList({ge::DT_INT8, ge::DT_INT4, ge::DT_UINT1, ge::DT_HIFLOAT8, ge::DT_FLOAT4_E2M1});
        Output("y").Follow("x");
        Output("spare").ParamType(OPTIONAL).Follow("x");
        Attr("clears").AttrType(OPTIONAL).Bool(false);
        AICore().SetTiling([](gert::TilingContext* context) {
            const auto count = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
            const int32_t bytes = ge::GetSizeInBytes(count, context->GetInputDesc(0)->GetDataType());
            *context->GetRawTilingData() << bytes << int32_t(*context->GetAttrs()->GetBool(0));
            return context->SetBlockDim(1);
        }).AddConfig("ascend950");
    }
};
OP_ADD(Move);
}
"""
KERNEL = """#include "kernel_operator.h"
extern "C" __global__ __aicore__ void move(GM_ADDR x, GM_ADDR y, GM_ADDR spare, GM_ADDR workspace, GM_ADDR tiling)
{
    for (int i = 0; i < ((__gm__ int32_t*)tiling)[0]; i++) {
        y[i] = x[i];
        if (((__gm__ int32_t*)tiling)[1]) x[i] = 0;
    }
}
"""
GOLDEN = """__golden__ = {"kernel": {"move": "golden"}}
def golden(x, steps=0, then=None):
    y = x.copy()
    y.view("u1")[-1] += steps
    return y if then is None else (y, None, x * 0 + then)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return runner_of(tmp_path_factory.mktemp("move"), HOST, KERNEL)


def runner_of(home, host, kernel, **columns):
    runner = Runner()
    for name, text in {"op_host/move.cpp": host, "op_kernel/move.cpp": kernel, "golden.py": GOLDEN}.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)

    def run_row(dtype, outputs="((9,),)", rule=None, **attributes):
        runner.rule = rule
        cells = {"op_name": "move", "input_shapes": "((9,),)", "output_shapes": outputs, "attributes": str(attributes)}
        cells |= dict.fromkeys(("input_dtypes", "output_dtypes"), repr(dtype)) | {"input_data_ranges": "((1, 1.4),)"}
        with npurig.open_device("emulator", soc="950") as device:
            runner.run(device, Row(home / "cases.csv", 2, "row", cells | columns), np.random.default_rng(0))

    return run_row


@pytest.mark.parametrize(("dtype", "allowed"), [("int4", 0), ("uint1", 0), ("float4_e2m1", 0), ("hifloat8", 1)])
def test_a_narrow_type(run, dtype, allowed):
    if "float" in dtype:
        pytest.importorskip("en_dtypes")
    run(dtype, steps=allowed)
    with pytest.raises(AssertionError, match="output 0 of Move is not its golden: 1 of"):
        run(dtype, steps=allowed + 1)


def test_the_first_of_two_elements_is_in_the_low_half():
    assert packed(np.array([1, -2, 7], numpy_type("int4")), "int4").tolist() == [0xE1, 0x07]


def test_scales_are_drawn_above_zero():
    pytest.importorskip("en_dtypes")
    scales = random_input(np.random.default_rng(0), Described((64,), "float8_e8m0", "ND", (64,), "ND"), None)
    assert (scales.astype("f4").min(), scales.astype("f4").max()) == (2**-3, 2)


def test_a_row_does_not_pass_if_its_golden_forgets_an_output(run):
    with pytest.raises(Skipped, match="returns nothing for output 1"):
        run("int8", "((9,), (9,))")
    run("int8", "((9,), (9,))", clears=True, then=0)  # it returns None
    with pytest.raises(AssertionError, match="output 0"):
        run("int8", "((9,), (9,))", steps=1)


def test_an_input_may_change_only_as_the_golden_says(run):
    run("int8", "((9,), None)", clears=True, then=0)
    with pytest.raises(AssertionError, match="does not leave its inputs as its golden does: input 'x'"):
        run("int8", "((9,), None)", clears=True, then=5)
    with pytest.raises(npurig.Finding, match="read-only"):
        run("int8", "((9,), None)", clears=True)


def test_an_update_that_the_kernel_forgets_fails(run):
    with pytest.raises(AssertionError, match="does not leave its inputs as its golden does: input 'x'"):
        run("int8", "((9,), None)", then=0)


def test_an_operator_with_no_outputs_has_its_inputs_compared(tmp_path):
    host = "\n".join(line for line in HOST.splitlines() if "Output(" not in line)
    kernel = KERNEL.replace("GM_ADDR y, GM_ADDR spare, ", "").replace("y[i] = x[i];", "")
    run = runner_of(tmp_path, host, kernel, output_inplace_indexes="(0,)")
    run("int8")
    with pytest.raises(AssertionError, match="output 0 of Move is not its golden"):
        run("int8", clears=True)


def test_an_exact_comparison_holds_for_hifloat8_too(run):
    pytest.importorskip("en_dtypes")
    run("hifloat8", rule="exact")
    with pytest.raises(AssertionError, match="output 0"):
        run("hifloat8", rule="exact", steps=1)


@pytest.mark.parametrize("dtype", ["float4_e2m1", "float16", "int32"])
def test_only_a_quantised_integer_may_be_off_by_one(dtype):
    with pytest.raises(npurig.InputError, match=f"quant .* not for {dtype}"):
        rule_for(dtype, {"standard": "quant"}, None, None)
