"""Which cores a kernel starts, however it says so. Each marks its own cache line: the cube core, then the others."""

import numpy as np
import pytest

import npurig
from npurig_emulator.ascendc import check_kernels, program, run_kernel

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
{before}
extern "C" __global__ {mark} void k(__gm__ int* y)
{{
{body}
    y[(g_coreType == AIV) * (16 + 16 * GetSubBlockIdx())] = 1;
}}
"""
CUBE_WORK = "if ASCEND_IS_AIC { y[8] = 1; }"
HELPER = f"__aicore__ inline void f(__gm__ int* y) {{ {CUBE_WORK} }}"


def default(kind):
    return f"KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_{kind});"


def keyed(key, kind):
    return f"KERNEL_TASK_TYPE({key}, KERNEL_TYPE_{kind});"


def selected(*kinds):
    each = (f"ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_KERNEL_TYPE_SEL(ASCENDC_TPL_{kind}))" for kind in kinds)
    return f"ASCENDC_TPL_SEL({', '.join(each)});"


def cleared():
    return npurig.InOut(np.zeros(48, "int32"))


def case(expected, body="", mark="__aicore__", before="", key=None):
    defines = {} if key is None else {"TILING_KEY_VAR": key}
    name = " ".join(f"{before} {mark} {body} {key or ''}".split())
    return pytest.param(SOURCE.format(before=before, mark=mark, body=body), defines, expected, id=name)


VECTOR_ONLY, CUBE_ONLY, ONE_AND_ONE, ONE_AND_TWO = [0, 1, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]
CASES = [
    *(case(CUBE_ONLY, default(kind)) for kind in ("AIC_ONLY", "MIX_AIC_1_0")),
    case(ONE_AND_ONE, default("MIX_AIC_1_1")),
    case(ONE_AND_TWO, default("MIX_AIC_1_2")),
    case([0, 1, 1], default("MIX_AIC_1_2") + "if ASCEND_IS_AIC { return; }"),
    case(ONE_AND_TWO, "KERNEL_TASK_TYPE_DEFAULT(MINE);", before="#define MINE KERNEL_TYPE_MIX_AIC_1_2"),
    case(ONE_AND_TWO, before=default("MIX_AIC_1_2")),
    case(CUBE_ONLY, mark="__cube__"),
    case(CUBE_ONLY, mark="__mix__(1, 0)"),
    case(ONE_AND_ONE, mark="__mix__(1, 1)"),
    case(ONE_AND_TWO, mark="__mix__(1, 2)"),
    case("__mix__(2, 1)", mark="__mix__(2, 1)"),
    case(ONE_AND_ONE, default("AIV_ONLY") + keyed(2, "MIX_AIC_1_1"), key="2UL"),
    case("several types", default("AIV_ONLY") + keyed(2, "MIX_AIC_1_1")),
    case(ONE_AND_TWO, default("MIX_AIC_1_2") + keyed(2, "AIV_ONLY"), key=1),
    case("several types", default("AIV_ONLY"), before=selected("AIV_ONLY", "MIX_AIC_1_2")),
    case(CUBE_ONLY, CUBE_WORK),
    case(CUBE_ONLY, "f(y);", before=HELPER),
    case(CUBE_ONLY, "if ASCEND_IS_NOT_AIV { y[8] = 1; }"),
    case(CUBE_ONLY, "if (g_coreType == AIC) y[8] = 1;"),
    case(CUBE_ONLY, "#ifdef __DAV_CUBE__\ny[8] = 1;\n#endif"),
    case(ONE_AND_TWO, "#ifdef __DAV_VEC__\nint v = 2;\n#else\ny[8] = 1;\n#endif"),
    case(CUBE_ONLY, default("MIX_VECTOR_CORE") + CUBE_WORK),
    case(ONE_AND_TWO, "int v; if ASCEND_IS_AIC { v = 2; } else { v = 2; }"),
    case("Conv2D", "if ASCEND_IS_AIC { Conv2D(); }"),
    case(CUBE_ONLY, f"if (y) {{ {default('AIC_ONLY')} }}"),
    case(CUBE_ONLY, "f();", before=f"namespace n {{ __aicore__ void f() {{ {default('AIC_ONLY')} }} }} using n::f;"),
    case(CUBE_ONLY, before=f"namespace n {{ {default('AIC_ONLY')} }}"),
    case(ONE_AND_TWO, f"if ASCEND_IS_AIC {{ {default('MIX_AIC_1_2')} }}"),
    case(ONE_AND_TWO, f"if (TILING_KEY_IS(1)) {{ {default('MIX_AIC_1_2')} }}", key=2),
    case(VECTOR_ONLY, f"if (TILING_KEY_IS(1)) {{ {keyed(1, 'MIX_AIC_1_2')} }}", key=2),
    case(VECTOR_ONLY, before=f"__aicore__ inline void unused() {{ {default('AIC_ONLY')} }}"),
    case(VECTOR_ONLY),
    case(VECTOR_ONLY, "TPipe pipe; int v = 1; if ASCEND_IS_AIC { return; } y[8] = v;"),
    case(VECTOR_ONLY, default("MIX_VECTOR_CORE")),
    case(VECTOR_ONLY, before=HELPER),
    case(VECTOR_ONLY, "if ASCEND_IS_AIC { return; }"),
    case(VECTOR_ONLY, "if (g_coreType == AIC) return;"),
    case(VECTOR_ONLY, "#ifdef __DAV_CUBE__\nreturn;\n#endif"),
    case(VECTOR_ONLY, CUBE_WORK, mark="__vector__"),
    case(VECTOR_ONLY, CUBE_WORK, mark="__mix__(0,1)"),
    *(case(VECTOR_ONLY, default(kind) + CUBE_WORK) for kind in ("AIV_ONLY", "MIX_AIV_1_0")),
    case(VECTOR_ONLY, default("AIV_ONLY") + keyed(2, "MIX_AIC_1_1"), key=1),
    case(VECTOR_ONLY, default("MIX_AIC_1_2") + keyed(2, "AIV_ONLY"), key=2),
    case(VECTOR_ONLY, default("MIX_AIC_1_2"), before=selected("AIV_ONLY")),
    case(VECTOR_ONLY, before=f"__global__ __aicore__ void other() {{ {default('AIC_ONLY')} }}"),
]


@pytest.mark.parametrize(("source", "defines", "expected"), CASES)
def test_a_kernel_starts_the_cores_of_its_type(tmp_path, source, defines, expected):
    path = tmp_path / "k.asc"
    path.write_text(source)
    (verdict,) = (each for each in check_kernels(path, soc="910B", defines=defines) if each.function == "k")
    with npurig.open_device("emulator", soc="910B") as device:
        if isinstance(expected, list):
            assert not verdict.unsupported
            assert run_kernel(device, path, "k", cleared(), defines=defines)[::16].tolist() == expected
        else:
            with pytest.raises(npurig.NotModelledError, match=r"k\.asc:\d+: ") as refused:
                run_kernel(device, path, "k", cleared(), defines=defines)
            assert expected in str(refused.value)
            assert verdict.unsupported == [str(refused.value)]


@pytest.mark.parametrize(
    ("instance", "expected"), [("0, 1", VECTOR_ONLY), ("5, 1", ONE_AND_TWO), ("9, 6", ONE_AND_ONE)]
)
def test_an_instance_has_the_type_of_its_own_selection(run, instance, expected):
    selections = """ASCENDC_TPL_SEL(
        ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_KERNEL_TYPE_SEL(ASCENDC_TPL_AIV_ONLY),
            ASCENDC_TPL_UINT_SEL(A, ASCENDC_TPL_UI_LIST, 0, 1), ASCENDC_TPL_BOOL_SEL(B, 0, 1)),
        ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_KERNEL_TYPE_SEL(ASCENDC_TPL_MIX_AIC_1_2),
            ASCENDC_TPL_UINT_SEL(A, ASCENDC_TPL_UI_RANGE, 1, 3, 7), ASCENDC_TPL_BOOL_SEL(B, 1)),
        ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_UINT_SEL(A, ASCENDC_TPL_UI_LIST, 9),
            ASCENDC_TPL_SHARED_KERNEL_TYPE_SEL(B, ASCENDC_TPL_AIC_ONLY, ASCENDC_TPL_MIX_AIC_1_1)));"""
    source = SOURCE.format(before=selections, mark="", body="").replace('extern "C"', "template <int A, int B>")
    assert run(source, cleared(), entry=f"k<{instance}>", soc="910B")[::16].tolist() == expected


@pytest.mark.parametrize("body", ["*y = 7;", default("AIV_ONLY") + "if ASCEND_IS_AIV { *y = 7; }"])
def test_a_plain_vector_kernel_is_compiled_once(run, monkeypatch, body):
    sides, compile_unit = [], program.compile_unit
    monkeypatch.setattr(program, "compile_unit", lambda unit, uses: sides.append(unit.side) or compile_unit(unit, uses))
    assert run(f"__global__ __aicore__ void k(__gm__ int* y) {{ {body} }}", npurig.Out(1, "int32")) == 7
    assert set(sides) == {"VEC"}
