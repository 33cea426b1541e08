"""A block's cube core and vector cores: their indices, and the flags between them."""

import numpy as np
import pytest

import npurig

SOURCE = """using namespace AscendC;
__global__ __mix__({ratio}) void k(__gm__ int* y) {{
    GlobalTensor<int> g; g.SetGlobalBuffer(y); LocalTensor<int> u(TPosition::VECCALC, 0, 16);
    if ASCEND_IS_AIC {{ {cube} }}
    if ASCEND_IS_AIV {{ {vector} }}
}}"""
CUBE_WRITES = "WriteGmByPassDCache(y + 16 * block_idx, 5);"
VECTOR_READS = "DataCopy(u, g[16 * block_idx], 8); PipeBarrier<PIPE_ALL>(); DataCopy(g[64 + 16 * GetBlockIdx()], u, 8);"
VECTOR_WRITES = "Duplicate(u, 3, 8); PipeBarrier<PIPE_ALL>(); DataCopy(g[16 * GetBlockIdx()], u, 8);"
CUBE_READS = "y[64 + 16 * block_idx] = y[32 * block_idx] + y[32 * block_idx + 16];"


@pytest.fixture
def mixed(run):
    def launch(cube, vector, ratio="1, 2", soc="910B", blocks=2):
        source = SOURCE.format(ratio=ratio, cube=cube, vector=vector)
        return run(source, npurig.InOut(np.zeros(128, "int32")), soc=soc, blocks=blocks).reshape(8, 16)

    return launch


def test_each_core_has_its_own_indices(mixed):
    note = "auto p = y + {} + 16 * GetBlockIdx(); p[0] = block_idx; p[1] = GetSubBlockIdx(); p[2] = GetTaskRatio();"
    note += "p[3] = GetBlockNum();"
    cubes, vectors = [[0, 0, 1, 2], [1, 0, 1, 2]], [[0, 0, 2, 2], [0, 1, 2, 2], [1, 0, 2, 2], [1, 1, 2, 2]]
    assert mixed(note.format(0), note.format(32))[:6, :4].tolist() == cubes + vectors


@pytest.mark.parametrize(
    ("soc", "sets", "waits"),
    [
        ("910B", "CrossCoreSetFlag<2, PIPE_FIX>(3);", "CrossCoreWaitFlag(3);"),
        ("910B", "CrossCoreSetFlag<2, PIPE_FIX>(19);", "CrossCoreWaitFlag<2, PIPE_V>(3);"),
        ("910B", "SyncAll<false>();", "SyncAll<false>();"),
        ("950", "CrossCoreSetFlag<2, PIPE_FIX>(3);", "CrossCoreWaitFlag<2, PIPE_MTE2>(3);"),
        ("950", "CrossCoreSetFlag<4, PIPE_S>(3); CrossCoreSetFlag<4, PIPE_S>(19);", "CrossCoreWaitFlag<4>(3);"),
    ],
)
def test_vector_cores_wait_for_their_cube_core(mixed, soc, sets, waits):
    assert mixed(CUBE_WRITES + sets, waits + VECTOR_READS, soc=soc)[4:, 0].tolist() == [5] * 4


def test_the_cube_core_waits_for_both_vector_cores_and_may_answer(mixed):
    cube = "CrossCoreWaitFlag(1);" + CUBE_READS + "CrossCoreSetFlag<2, PIPE_FIX>(2);"
    vector = VECTOR_WRITES + "CrossCoreSetFlag<2, PIPE_MTE3>(1); CrossCoreWaitFlag(2);"
    assert mixed(cube, vector)[4:6, 0].tolist() == [6, 6]


@pytest.mark.parametrize("meeting", ["CrossCoreSetFlag<1, PIPE_MTE3>(0); CrossCoreWaitFlag(0);", "SyncAll();"])
def test_vector_cores_meet_without_the_cube_core(mixed, meeting):
    vector = VECTOR_WRITES + meeting + "y[64 + 16 * GetBlockIdx()] = y[16 * (GetBlockIdx() ^ 1)];"
    assert mixed("", vector)[4:, 0].tolist() == [3] * 4


@pytest.mark.parametrize(
    ("soc", "cube", "vector", "message"),
    [
        ("910B", CUBE_WRITES, VECTOR_READS, r"k.asc:5: race.*cube core 0's write at k.asc:4.*CrossCoreSetFlag"),
        (
            "910B",
            "CrossCoreWaitFlag(1);" + CUBE_READS,
            VECTOR_WRITES + "CrossCoreSetFlag<2, PIPE_V>(1);",
            "k.asc:4: race.*vector core 0's write at k.asc:5.*on PIPE_MTE3",
        ),
        (
            "950",
            CUBE_WRITES + "CrossCoreSetFlag<2, PIPE_FIX>(3);",
            "CrossCoreWaitFlag<2, PIPE_V>(3);" + VECTOR_READS,
            "k.asc:5: race",
        ),
        (
            "910B",
            "CrossCoreWaitFlag(1);",
            "if (!GetSubBlockIdx()) CrossCoreSetFlag<2, PIPE_V>(1);",
            "k.asc:4: deadlock.*cube core 0 waits.*flag 1",
        ),
        ("950", "CrossCoreSetFlag<4, PIPE_S>(3);", "CrossCoreWaitFlag<4>(3);", "deadlock.*vector core 1 waits"),
        ("910B", "for (int i = 0; i < 16; i++) CrossCoreSetFlag<2, PIPE_FIX>(1);", "", "deadlock.*overflows"),
        ("910B", "", "SyncAll<false>();", "deadlock.*SyncAll"),
    ],
)
def test_races_and_deadlocks_between_the_cores_of_a_block(mixed, soc, cube, vector, message):
    with pytest.raises(npurig.Finding, match=message):
        mixed(cube, vector, soc=soc)


def test_sync_all_of_both_kinds_needs_both(mixed):
    with pytest.raises(npurig.Finding, match="starts only one kind"):
        mixed("", "SyncAll<false>();", ratio="0, 1")


def test_a_call_for_the_other_kind_of_core_does_nothing(mixed):
    cube = VECTOR_WRITES + "SetFlag<HardEvent::V_MTE3>(0); y[1] = 1 + u.GetValue(0);"
    assert mixed(cube, "SetFlag<HardEvent::M_FIX>(0);", blocks=1)[0, :2].tolist() == [0, 1]


def test_more_blocks_than_the_chip_holds_take_turns(mixed):
    cube, vector = "CrossCoreWaitFlag(1); y[0] = GetBlockNum();", "CrossCoreSetFlag<2, PIPE_V>(1);"
    assert mixed(cube, vector, blocks=30)[0, 0] == 30


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("LocalTensor<half> a(TPosition::A2, 512, 32768);", "this chip's L0A has 65536"),
        ("TPipe p; TQue<TPosition::CO1, 1> q; p.InitBuffer(q, 2, 65537);", "this chip's L0C has 131072"),
        (
            "TPipe p; TBuf<TPosition::A1> a; TBuf<TPosition::B1> b; p.InitBuffer(a, 300000); p.InitBuffer(b, 300000);",
            "L1",
        ),
    ],
)
def test_the_cube_s_memories_have_their_own_sizes(mixed, lines, message):
    with pytest.raises(npurig.Finding, match=message):
        mixed(lines, "")


def test_vector_cores_may_write_to_l1_only_values_that_agree(mixed):
    vector = "LocalTensor<int> shared(TPosition::A1, 0, 8); Duplicate(u, {}, 8); PipeBarrier<PIPE_ALL>();"
    vector += "DataCopy(shared, u, 8);"
    assert not mixed("", vector.format("3"), soc="950").any()
    with pytest.raises(npurig.Finding, match=r"race.*L1 buffer"):
        mixed("", vector.format("int(GetSubBlockIdx())"), soc="950")


def test_a_read_that_comes_too_early_is_a_race_and_not_only_undefined(run):
    def launch(vector):
        return run(SOURCE.format(ratio="1, 2", cube=CUBE_READS, vector=vector), npurig.Out(128, "int32"), soc="910B")

    with pytest.raises(npurig.Finding, match=r"k.asc:5: race.*cube core 0's read at k.asc:4"):
        launch(VECTOR_WRITES)
    with pytest.raises(npurig.Finding, match=r"^\S*k.asc:4: uninitialized"):
        launch("CrossCoreWaitFlag(1);" + VECTOR_WRITES)
