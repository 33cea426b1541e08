"""Kernels on TPipe and TQue, from source to result: tilings, padded rows, atomics and several cores."""

import numpy as np
import pytest

import npurig
from npurig_suites._queue_kernels import load

EMBEDDING = """
struct Tiling { uint32_t ids; uint32_t rowBytes; uint32_t rowsPerTile; };

class Embedding {
public:
    __aicore__ inline Embedding(TPipe* pipe, GM_ADDR table, GM_ADDR ids, GM_ADDR out, const Tiling& tiling)
        : tiling(tiling), pitch((tiling.rowBytes + 31) / 32 * 32)
    {
        tableGm.SetGlobalBuffer(table);
        idsGm.SetGlobalBuffer(reinterpret_cast<__gm__ int64_t*>(ids));
        outGm.SetGlobalBuffer(out);
        pipe->InitBuffer(rows, 2, tiling.rowsPerTile * pitch);
    }

    __aicore__ inline void Process()
    {
        uint32_t step = tiling.rowsPerTile;
        for (uint32_t first = GetBlockIdx() * step; first < tiling.ids; first += GetBlockNum() * step) {
            uint16_t count = tiling.ids - first < step ? tiling.ids - first : step;
            CopyIn(first, count);
            CopyOut(first, count);
        }
    }

private:
    __aicore__ inline void CopyIn(uint32_t first, uint16_t count)
    {
        LocalTensor<uint8_t> tile = rows.AllocTensor<uint8_t>();
        DataCopyExtParams one{1, tiling.rowBytes, 0, 0, 0};
        DataCopyPadExtParams<uint8_t> unpadded{false, 0, 0, 0};
        for (uint32_t row = 0; row < count; row++) {
            DataCopyPad(tile[row * pitch], tableGm[idsGm.GetValue(first + row) * tiling.rowBytes], one, unpadded);
        }
        rows.EnQue(tile);
    }

    __aicore__ inline void CopyOut(uint32_t first, uint16_t count)
    {
        LocalTensor<uint8_t> tile = rows.DeQue<uint8_t>();
        DataCopyExtParams all{count, tiling.rowBytes, 0, 0, 0};
        DataCopyPad(outGm[uint64_t(first) * tiling.rowBytes], tile, all);
        rows.FreeTensor(tile);
    }

    Tiling tiling;
    uint32_t pitch;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> rows;
    GlobalTensor<uint8_t> tableGm, outGm;
    GlobalTensor<int64_t> idsGm;
};

extern "C" __global__ __vector__ void by_value(GM_ADDR table, GM_ADDR ids, GM_ADDR out, Tiling tiling)
{
    TPipe pipe;
    Embedding(&pipe, table, ids, out, tiling).Process();
}

extern "C" __global__ __vector__ void by_pointer(GM_ADDR table, GM_ADDR ids, GM_ADDR out, __gm__ Tiling* given)
{
    TPipe pipe;
    Embedding(&pipe, table, ids, out, Tiling{given->ids, given->rowBytes, given->rowsPerTile}).Process();
}
"""

COLUMNS = """
constexpr uint32_t WIDTH = 64;

extern "C" __global__ __vector__ void fold(__gm__ float* x, __gm__ float* result, uint32_t takesMaximum)
{
    TPipe pipe;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    pipe.InitBuffer(queue, 1, WIDTH * sizeof(float));
    GlobalTensor<float> xGm, resultGm;
    xGm.SetGlobalBuffer(x + GetBlockIdx() * WIDTH);
    resultGm.SetGlobalBuffer(result);
    LocalTensor<float> row = queue.AllocTensor<float>();
    DataCopy(row, xGm, WIDTH);
    queue.EnQue(row);
    row = queue.DeQue<float>();
    if (takesMaximum) { SetAtomicMax<float>(); } else { SetAtomicAdd<float>(); }
    DataCopy(resultGm, row, WIDTH);
    SetAtomicNone();
    queue.FreeTensor(row);
}

extern "C" __global__ __mix__(0, 1) void from_next_core(__gm__ float* x, __gm__ float* shared, __gm__ float* y)
{
    GlobalTensor<float> xGm, sharedGm, yGm;
    xGm.SetGlobalBuffer(x);
    sharedGm.SetGlobalBuffer(shared);
    yGm.SetGlobalBuffer(y);
    LocalTensor<float> row(TPosition::VECCALC, 0, WIDTH);
    uint32_t own = GetBlockIdx() * WIDTH, next = (GetBlockIdx() + 1) % GetBlockNum() * WIDTH;
    DataCopy(row, xGm[own], WIDTH);
    SetFlag<HardEvent::MTE2_MTE3>(EVENT_ID0);
    WaitFlag<HardEvent::MTE2_MTE3>(EVENT_ID0);
    DataCopy(sharedGm[own], row, WIDTH);
    SyncAll();
    DataCopy(row, sharedGm[next], WIDTH);
    SetFlag<HardEvent::MTE2_MTE3>(EVENT_ID0);
    WaitFlag<HardEvent::MTE2_MTE3>(EVENT_ID0);
    DataCopy(yGm[own], row, WIDTH);
    PipeBarrier<PIPE_ALL>();
}

extern "C" __global__ __vector__ void left_half(__gm__ float* x, __gm__ float* y, uint32_t rows)
{
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer(x);
    yGm.SetGlobalBuffer(y);
    LocalTensor<float> spread(TPosition::VECCALC, 0, rows * 40);
    DataCopy(spread, xGm, DataCopyParams(rows, 4, 4, 1));
    SetFlag<HardEvent::MTE2_MTE3>(EVENT_ID0);
    WaitFlag<HardEvent::MTE2_MTE3>(EVENT_ID0);
    DataCopy(yGm, spread, DataCopyParams(rows, 4, 1, 0));
    PipeBarrier<PIPE_ALL>();
}
"""
WIDTH = 64


@pytest.mark.npu_needs("embedding")
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("dim", "count", "blocks"), [(1, 1, 1), (7, 9, 2), (16, 50, 3), (123, 21, 4), (65, 3, 4)])
def test_a_gather_kernel_agrees_with_the_embedding_operator(device, rng, dtype, dim, count, blocks):
    table, ids = rng.standard_normal((40, dim)).astype(dtype), rng.integers(0, 40, count)
    ids[0] = len(table) - 1
    tiling, expected = np.array([count, table[0].nbytes, 4], np.uint32), device.ops.embedding(table, ids)
    npurig.assert_close(expected, table[ids], rule="exact")
    module = load(device, EMBEDDING)
    for kernel, given in (("by_value", tiling.tobytes()), ("by_pointer", tiling)):
        rows = module.run(kernel, table, ids, npurig.Out(expected.shape, dtype), given, blocks=blocks)
        npurig.assert_close(rows, expected, rule="exact")


@pytest.mark.parametrize("takes_maximum", [False, True])
def test_atomic_copies_from_several_cores_all_count(device, rng, takes_maximum):
    # Whole numbers add to the same bits in any order.
    rows = rng.integers(-1000, 1000, (5, WIDTH)).astype(np.float32)
    result = load(device, COLUMNS).run("fold", rows[1:], npurig.InOut(rows[0]), np.uint32(takes_maximum), blocks=4)
    npurig.assert_close(result, rows.max(axis=0) if takes_maximum else rows.sum(axis=0), rule="exact")


@pytest.mark.parametrize("blocks", [1, 4])
def test_after_sync_all_a_core_sees_what_the_next_one_wrote(device, rng, blocks):
    x = rng.standard_normal((blocks, WIDTH), np.float32)
    outputs = npurig.Out(x.shape, x.dtype), npurig.Out(x.shape, x.dtype)
    _, y = load(device, COLUMNS).run("from_next_core", x, *outputs, blocks=blocks)
    npurig.assert_close(y, np.roll(x, -1, axis=0), rule="exact")


@pytest.mark.parametrize("rows", [1, 5])
def test_the_gaps_between_rows_count_blocks(device, rng, rows):
    x = rng.standard_normal((rows, WIDTH), np.float32)
    y = load(device, COLUMNS).run("left_half", x, npurig.Out((rows, WIDTH // 2), x.dtype), np.uint32(rows))
    npurig.assert_close(y, x[:, : WIDTH // 2], rule="exact")
