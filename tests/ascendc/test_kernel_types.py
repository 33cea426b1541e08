"""A kernel that starts cube cores is refused by name, however it says so. One that starts none runs."""

import pytest

import npurig
from npurig_emulator.ascendc import check_kernels, program, run_kernel

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
{before}
extern "C" __global__ {mark} void k(__gm__ int* y)
{{
{body}
    if ASCEND_IS_AIV {{ *y = 7; }}
}}
"""
CUBE_WORK = "if ASCEND_IS_AIC { *y = 1; }"
HELPER = f"__aicore__ inline void f(__gm__ int* y) {{ {CUBE_WORK} }}"


def default(kind):
    return f"KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_{kind});"


def keyed(key, kind):
    return f"KERNEL_TASK_TYPE({key}, KERNEL_TYPE_{kind});"


def selected(*kinds):
    each = (f"ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_KERNEL_TYPE_SEL(ASCENDC_TPL_{kind}))" for kind in kinds)
    return f"ASCENDC_TPL_SEL({', '.join(each)});"


def case(refusal, body="", mark="__aicore__", before="", key=None):
    defines = {} if key is None else {"TILING_KEY_VAR": key}
    name = " ".join(f"{before} {mark} {body} {key or ''}".split())
    return pytest.param(SOURCE.format(before=before, mark=mark, body=body), defines, refusal, id=name)


CASES = [
    *(case(kind, default(kind)) for kind in ("AIC_ONLY", "MIX_AIC_1_0", "MIX_AIC_1_1", "MIX_AIC_1_2")),
    case("MIX_AIC_1_2", default("MIX_AIC_1_2") + "if ASCEND_IS_AIC { return; }"),
    case("MIX_AIC_1_2", "KERNEL_TASK_TYPE_DEFAULT(MINE);", before="#define MINE KERNEL_TYPE_MIX_AIC_1_2"),
    case("MIX_AIC_1_2", before=default("MIX_AIC_1_2")),
    case("__cube__", mark="__cube__"),
    *(case(f"__mix__({ratio})", mark=f"__mix__({ratio})") for ratio in ("1, 0", "1, 1", "1, 2")),
    case("MIX_AIC_1_1", default("AIV_ONLY") + keyed(2, "MIX_AIC_1_1"), key="2UL"),
    case("MIX_AIC_1_1", default("AIV_ONLY") + keyed(2, "MIX_AIC_1_1")),
    case("MIX_AIC_1_2", default("MIX_AIC_1_2") + keyed(2, "AIV_ONLY"), key=1),
    case("MIX_AIC_1_2", default("AIV_ONLY"), before=selected("AIV_ONLY", "MIX_AIC_1_2")),
    case("states no type", CUBE_WORK),
    case("states no type", "f(y);", before=HELPER),
    case("states no type", "if ASCEND_IS_NOT_AIV { *y = 1; }"),
    case("states no type", "if ASCEND_IS_AIV {} else { *y = 1; }"),
    case("states no type", "if (g_coreType == AIC) *y = 1;"),
    case("states no type", "#ifdef __DAV_CUBE__\n*y = 1;\n#endif"),
    case("states no type", "#ifdef __DAV_VEC__\n*y = 2;\n#else\n*y = 1;\n#endif"),
    case("states no type", default("MIX_VECTOR_CORE") + CUBE_WORK),
    case("states no type", "if ASCEND_IS_AIC { *y = 2; } else { *y = 2; }"),
    case("states no type", "if ASCEND_IS_AIC { Mmad(); }"),
    case("AIC_ONLY", f"if (y) {{ {default('AIC_ONLY')} }}"),
    case("AIC_ONLY", "f();", before=f"namespace n {{ __aicore__ void f() {{ {default('AIC_ONLY')} }} }} using n::f;"),
    case("AIC_ONLY", before=f"namespace n {{ {default('AIC_ONLY')} }}"),
    case("MIX_AIC_1_2", f"if ASCEND_IS_AIC {{ {default('MIX_AIC_1_2')} }}"),
    case("MIX_AIC_1_2", f"if (TILING_KEY_IS(1)) {{ {default('MIX_AIC_1_2')} }}", key=2),
    case(None, f"if (TILING_KEY_IS(1)) {{ {keyed(1, 'MIX_AIC_1_2')} }}", key=2),
    case(None, before=f"__aicore__ inline void unused() {{ {default('AIC_ONLY')} }}"),
    case(None),
    case(None, "TPipe pipe; int v = 1; if ASCEND_IS_AIC { return; } *y = v;"),
    case(None, default("MIX_VECTOR_CORE")),
    case(None, before=HELPER),
    case(None, "if ASCEND_IS_AIC { return; }"),
    case(None, "if (g_coreType == AIC) return;"),
    case(None, "#ifdef __DAV_CUBE__\nreturn;\n#endif"),
    case(None, CUBE_WORK, mark="__vector__"),
    case(None, CUBE_WORK, mark="__mix__(0,1)"),
    *(case(None, default(kind) + CUBE_WORK) for kind in ("AIV_ONLY", "MIX_AIV_1_0")),
    case(None, default("AIV_ONLY") + keyed(2, "MIX_AIC_1_1"), key=1),
    case(None, default("MIX_AIC_1_2") + keyed(2, "AIV_ONLY"), key=2),
    case(None, default("MIX_AIC_1_2"), before=selected("AIV_ONLY")),
    case(None, before=f"__global__ __aicore__ void other() {{ {default('AIC_ONLY')} }}"),
]


@pytest.mark.parametrize(("source", "defines", "refusal"), CASES)
def test_a_kernel_runs_only_if_it_starts_no_cube_core(tmp_path, source, defines, refusal):
    path = tmp_path / "k.asc"
    path.write_text(source)
    (verdict,) = (each for each in check_kernels(path, soc="910B", defines=defines) if each.function == "k")
    with npurig.open_device("emulator", soc="910B") as device:
        if refusal is None:
            assert not verdict.unsupported
            assert run_kernel(device, path, "k", npurig.Out(1, "int32"), defines=defines) == [7]
        else:
            with pytest.raises(npurig.NotModelledError, match=r"k\.asc:\d+: .* cube ") as refused:
                run_kernel(device, path, "k", npurig.Out(1, "int32"), defines=defines)
            assert refusal in str(refused.value)
            assert verdict.unsupported == [str(refused.value)]


@pytest.mark.parametrize("body", ["*y = 7;", default("AIV_ONLY") + "if ASCEND_IS_AIV { *y = 7; }"])
def test_a_plain_vector_kernel_is_compiled_once(run, monkeypatch, body):
    sides, compile_unit = [], program.compile_unit
    monkeypatch.setattr(program, "compile_unit", lambda unit, uses: sides.append(unit.side) or compile_unit(unit, uses))
    assert run(f"__global__ __aicore__ void k(__gm__ int* y) {{ {body} }}", npurig.Out(1, "int32")) == 7
    assert set(sides) == {"VEC"}
