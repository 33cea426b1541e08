"""The planner's plans keep the rules of Huawei's page on TCubeTiling."""

import sys

import numpy as np
import pytest

import npurig
from npurig.toolchain.cube_tiling import FIELDS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

PROGRAM = """#include "tiling/tiling_api.h"
using namespace matmul_tiling;
int main()
{
    int m, n, k, cores, base_m, base_n, type, flips_a, flips_b, bias, splits_k, order;
    while (std::cin >> m >> n >> k >> cores >> base_m >> base_n >> type
                    >> flips_a >> flips_b >> bias >> splits_k >> order) {
        MultiCoreMatmulTiling planner(*platform_ascendc::PlatformAscendCManager::GetInstance());
        planner.SetDim(cores), planner.SetShape(m, n, k), planner.SetFixSplit(base_m, base_n), planner.EnableBias(bias);
        planner.SetAType(TPosition::GM, CubeFormat::ND, DataType(type), flips_a);
        planner.SetBType(TPosition::GM, CubeFormat::ND, DataType(type), flips_b);
        planner.EnableMultiCoreSplitK(splits_k), planner.SetTraverse(MatrixTraverse(order + 1));
        optiling::TCubeTiling tiling;
        int32_t words[50];
        std::cout << planner.GetTiling(tiling);
        tiling.SaveToBuffer(words, tiling.GetDataSize());
        for (int32_t word : words) std::cout << " " << word;
        std::cout << "\\n";
    }
}
"""
BITS = {0: 32, 1: 16, 2: 8, 29: 4}
KIB = 1024


def wishes(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        shape = (2 ** rng.uniform(0, 14, 3)).astype(int)
        bases = [rng.choice([-1, -1, 64, 128]) if size >= 128 else -1 for size in shape[:2]]
        yield [*map(int, (*shape, rng.integers(1, 49), *bases, rng.choice([*BITS]), *rng.integers(0, 2, 5)))]


def check(wish, plan, l0c, bias_table):
    m, n, k, cores, fixed_m, fixed_n, type_, _, _, bias, splits_k, order = wish
    bits, (base_m, base_n, base_k) = BITS[type_], (plan[f"base{each}"] for each in "MNK")
    parts = [-(-size // plan[f"singleCore{axis}"]) for size, axis in zip((m, n, k), "MNK", strict=True)]
    assert [plan[each] for each in ("M", "N", "Ka", "Kb", "isBias", "iterateOrder")] == [m, n, k, k, bias, order]
    assert np.prod(parts) == plan["usedCoreNum"] <= cores
    assert splits_k or plan["singleCoreK"] == k
    assert fixed_m in (-1, base_m)
    assert fixed_n in (-1, base_n)
    assert base_m % 16 == base_n % 16 == base_k % max(16, 256 // bits) == 0
    left, right = base_m * base_k * bits // 8, base_n * base_k * bits // 8
    assert {plan["dbL0A"], plan["dbL0B"], plan["dbL0C"]} <= {1, 2}
    assert 0 < left * plan["dbL0A"] <= 64 * KIB
    assert 0 < right * plan["dbL0B"] <= 64 * KIB
    assert base_m * base_n * 4 * plan["dbL0C"] <= l0c
    assert bias * base_n * 4 <= bias_table
    assert left * plan["depthA1"] + right * plan["depthB1"] + bias * base_n * 4 <= 512 * KIB
    loads = []
    for depth, across, along in (("depthA1", "stepM", "stepKa"), ("depthB1", "stepN", "stepKb")):
        assert plan[depth] / (plan[across] * plan[along]) in (1, 2)
        loads.append(-(-plan["singleCoreK"] // (base_k * plan[along])))
        assert loads[-1] == 1 or plan[across] == 1
    assert max(loads) % min(loads) == 0


def plans(tmp_path, soc, wished, program=PROGRAM):
    (tmp_path / "main.cpp").write_text(program)
    typed = "\n".join(" ".join(map(str, each)) for each in wished)
    with npurig.open_device("emulator", soc=soc) as device:
        _, output, _ = npurig.run_program(device, tmp_path / "main.cpp", stdin=typed)
    answers = [[*map(int, line.split())] for line in output.splitlines()]
    return [None if status else dict(zip(FIELDS, words, strict=True)) for status, *words in answers]


@pytest.mark.parametrize(("soc", "l0c", "bias_table"), [("910B", 128 * KIB, KIB), ("950", 256 * KIB, 4 * KIB)])
def test_every_plan_is_valid_and_an_impossible_wish_gets_none(tmp_path, soc, l0c, bias_table):
    sound = [*wishes(500)]
    too_large, too_small, empty = (
        [*each, 1, 0, 0, 0, 0, 0] for each in ((999, 999, 9, 1, 512, 512), (9, 9, 9, 1, 64, 64), (0, 9, 9, 1, -1, -1))
    )
    short, wide = ([*each, -1, -1, 1, 0, 0, 1, 0, 0] for each in ((128, 7679, 128, 24), (640, 1024, 512, 72)))
    *made, of_short, of_wide = plans(tmp_path, soc, (*sound, too_large, too_small, empty, short, wide))
    assert made[len(sound) :] == [None] * 3
    for wish, plan in zip(sound, made, strict=False):
        check(wish, plan, l0c, bias_table)
    # Huawei's examples count on these shares, which its planner gives.
    assert (of_short["singleCoreM"], of_wide["singleCoreN"]) == (128, 256)


def test_a_plan_for_three_by_three_tiles_keeps_all_of_a_cores_a(tmp_path):
    asks = "planner.SetMatmulConfigParams(1, false, ScheduleType::N_BUFFER_33, MatrixTraverse(order + 1));"
    wished = [*wishes(300)]
    made = plans(tmp_path, "910B", wished, PROGRAM.replace("optiling::TCubeTiling", f"{asks} optiling::TCubeTiling"))
    possible = [(wish, plan) for wish, plan in zip(wished, made, strict=True) if plan]
    assert len(possible) > 100
    for wish, plan in possible:
        check(wish, plan, 128 * KIB, KIB)
        assert -(-plan["singleCoreM"] // plan["baseM"]) == plan["stepM"] <= 3
        assert -(-plan["singleCoreK"] // plan["baseK"]) == plan["stepKa"] == plan["stepKb"] <= 3
