"""The struct that a kernel reads its tiling as is the one that a compiler finds in op_host."""

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig.toolchain.tiling_structs import readers
from npurig_emulator.ascendc import run_kernel

KERNEL = """#include "kernel_operator.h"
extern "C" __global__ __aicore__ void scale(GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{{
    GET_TILING_DATA(t, tiling);
    {}
}}
"""


def struct(fields, name="Data", operator="Scale"):
    listed = " ".join(each if "(" in each else f"TILING_DATA_FIELD_DEF(float, {each});" for each in fields)
    return (
        f"BEGIN_TILING_DATA_DEF({name}) {listed} END_TILING_DATA_DEF;\nREGISTER_TILING_DATA_CLASS({operator}, {name})\n"
    )


RIGHT, WRONG = struct(["bias", "gain"]), struct(["gain", "bias"])


@pytest.fixture
def project(tmp_path):
    def write(host, body="*(__gm__ float*)y = t.gain;"):
        for name, text in {"op_kernel/scale.cpp": KERNEL.format(body), **host}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / "op_kernel/scale.cpp"

    return write


def run(path, tiling, soc="910B", workspace=None, backend="emulator", **options):
    with npurig.open_device(backend, soc=soc) as device:
        return run_kernel(device, path, "scale", npurig.Out(1, "float32"), workspace, tiling, **options)[0]


@pytest.mark.parametrize(
    "host",
    [
        {"op_host/t.h": f"#if 0\n{WRONG}#endif\n/*\n{WRONG}*/\n{RIGHT}"},
        {"op_host/t.h": struct(["gain"], "Other", "ScaleGrad") + RIGHT},
        {"op_host/t.h": RIGHT, "op_host/old.h": WRONG, "op_host/scale.cpp": '#include "t.h"'},
        {"op_host/t.h": struct(["gain"], "Short") + struct(["bias", "gain"], operator="Scale_7")},
    ],
    ids=["left out", "a sibling's", "not included", "a key's"],
)
def test_the_struct_that_is_meant(project, host):
    assert run(project(host), np.float32([7, 2]), defines={"TILING_KEY_VAR": 7}) == 2


def test_each_chip_has_its_own(project):
    path = project({"op_host/t.h": RIGHT, "op_host/arch35/t.h": WRONG})
    assert [run(path, np.float32([7, 2]), soc) for soc in ("910B", "950")] == [2, 7]


def test_fields_by_name(project, tmp_path):
    fields = ["TILING_DATA_FIELD_DEF_ARR(int8_t, ns::N, steps);", "TILING_DATA_FIELD_DEF_STRUCT(Part, part);", "bias"]
    host = "namespace ns { constexpr int N = 4 * 2 + 1; }\n" + struct(["gain"], "Part", "PartOp") + struct(fields)
    path = project({"op_host/t.h": host}, "*(__gm__ float*)y = t.part.gain * t.steps[8] + t.bias;")
    assert run(path, {"steps": [0] * 8 + [3], "part": {"gain": 0.5}}) == 1.5
    with pytest.raises(npurig.InputError, match=r"did you mean part\.gain"):
        run(path, {"part.gian": 1})
    with pytest.raises(npurig.InputError, match=r"Data.steps\[0\] is a int8_t, which cannot hold 128"):
        run(path, {"steps": [128]})
    words = [str(path), "--entry=scale", "--soc=910B", f"out:{tmp_path}/y.npy:float32:1", "0"]
    result = CliRunner().invoke(main, ["kernel", "run", *words, "tiling:steps[8]=2, part.gain = 4,bias=-1"])
    assert (result.exit_code, np.load(tmp_path / "y.npy").tolist()) == (0, [7])
    listed = "tiling:steps=[0, 0, 0, 0, 0, 0, 0, 0, 3]\uff0cpart.gain=2"
    result = CliRunner().invoke(main, ["kernel", "run", *words, listed])
    assert (result.exit_code, np.load(tmp_path / "y.npy").tolist()) == (0, [6])
    assert "steps[8] twice" in CliRunner().invoke(main, ["kernel", "run", *words, f"{listed},steps[8]=1"]).output


@pytest.mark.parametrize("backend", ["emulator", "loopback"])
def test_the_workspace_is_the_users_part(project, backend):
    body = "((__gm__ float*)AscendC::GetUserWorkspace(workspace))[1] = t.gain;"
    body += "*(__gm__ float*)y = ((__gm__ float*)workspace)[1];"
    path = project({"op_host/t.h": RIGHT}, body)
    assert run(path, {"gain": 3}, workspace=npurig.Workspace(8), backend=backend) == 3
    with pytest.raises(npurig.Finding, match="out-of-bounds"):
        run(path, {"gain": 3}, workspace=npurig.Workspace(4), backend=backend)


def test_a_struct_that_is_copied_takes_fields_by_name(project):
    path = project({"op_host/t.h": RIGHT}, "*(__gm__ float*)y = t->gain;")
    path.write_text(path.read_text().replace("GET_TILING_DATA(t, tiling)", "COPY_TILING_WITH_STRUCT(Data, tiling, t)"))
    assert run(path, {"gain": 2}) == 2


def test_the_macros_that_a_card_is_given_copy_a_struct_and_an_array(project):
    body = """COPY_TILING_WITH_STRUCT(Data, tiling, t); COPY_TILING_WITH_ARRAY(float, 2, tiling + 4, rest);
    *(__gm__ float*)y = t->gain + 10 * (*rest)[1];"""
    path = project({"op_host/t.h": RIGHT}, body)
    code = path.read_text().replace("GET_TILING_DATA(t, tiling);", "")
    # Without its own, the emulator takes those that are meant for Huawei's compiler.
    own = ["COPY_TILING_WITH_STRUCT", "COPY_TILING_WITH_ARRAY", "GET_TILING_DATA_WITH_STRUCT"]
    path.write_text("".join(f"#undef {each}\n" for each in own) + readers(code) + code)
    assert run(path, np.float32([7, 2, 3])) == 32
