"""Scalar code that Huawei's compiler rejects for a chip is a compile error there, and only there."""

import numpy as np
import pytest

import npurig

SOURCE = """struct S {{ uint32_t n; }};
__global__ __aicore__ void k(__gm__ float* y, uint32_t n) {{ float f = (int)n; half h = f; S s{{n}};
    *y = {};
}}"""
HALF, DOUBLE, UNSIGNED = ("910B", "310P"), ("910B", "950"), ("910B", "310P")


def result(soc, expression, before=""):
    with npurig.open_device("emulator", soc=soc) as device:
        program = device.compile(before + SOURCE.format(expression), name="k.asc")
        return device.load(program).run("k", npurig.Out(1, "float32"), np.uint32(2))


@pytest.mark.parametrize("soc", ["910B", "950", "310P"])
@pytest.mark.parametrize(
    ("expression", "rejecting", "reason"),
    [
        ("h * h", HALF, "half precision"),
        ("h == h ? 4 : 0", HALF, "half precision"),
        ("f * 2.0", DOUBLE, "double precision"),
        ("2 * (float)n", UNSIGNED, "unsigned"),
        ("2 * static_cast<float>(s.n)", UNSIGNED, "unsigned"),
        ("static_cast<float>(n * n)", UNSIGNED, "unsigned"),
        ("(float)(n * n)", UNSIGNED, "unsigned"),
        ("2 * (uint32_t)f", UNSIGNED, "unsigned"),
    ],
)
def test_each_chip_rejects_its_own(soc, expression, rejecting, reason):
    if soc in rejecting:
        with pytest.raises(npurig.CompileError, match=rf"^k\.asc:3: .*{reason}.* not allowed .* {soc}"):
            result(soc, expression)
    else:
        assert result(soc, expression) == 4


def test_a_cast_is_seen_beside_host_code_that_does_not_compile():
    with pytest.raises(npurig.CompileError, match=r"^k\.asc:3: a cast to or from double"):
        result("910B", "(double)f", "int main() { aclInit(0); } ")


@pytest.mark.parametrize(
    "expression",
    [
        "(float)8.0 / n",
        "(float)(n * 2.0f)",
        "static_cast<float>(n * 2.0f)",
        "(uint32_t)n * 2.0f",
        "(float)(int32_t)n * 2",
        "(float)h * 2",
        "2.0 * 2",
    ],
)
def test_what_real_kernels_do_is_allowed(expression):
    assert result("910B", expression) == 4
