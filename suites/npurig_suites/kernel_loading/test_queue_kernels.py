"""Kernels on TPipe and TQue, from source to result: tilings, padded rows and several cores."""

import numpy as np
import pytest

import npurig
from npurig_suites._queue_kernels import load_without_vector_calls as load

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

EXCHANGE = """
constexpr uint32_t WIDTH = 64;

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
"""
WIDTH = 64


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("dim", "count", "blocks"), [(1, 1, 1), (7, 9, 2), (16, 50, 3), (123, 21, 4), (65, 3, 4)])
def test_a_gather_kernel_copies_rows_of_any_length(device, rng, npu_depth, dtype, dim, count, blocks):
    count *= npu_depth
    table, ids = rng.standard_normal((40, dim)).astype(dtype), rng.integers(0, 40, count)
    ids[0] = len(table) - 1
    tiling, expected = np.array([count, table[0].nbytes, 4], np.uint32), table[ids]
    module = load(device, EMBEDDING)
    for kernel, given in (("by_value", tiling.tobytes()), ("by_pointer", tiling)):
        rows = module.run(kernel, table, ids, npurig.Out(expected.shape, dtype), given, blocks=blocks)
        npurig.assert_close(rows, expected, rule="exact")


@pytest.mark.parametrize("blocks", [1, 4])
def test_after_sync_all_a_core_sees_what_the_next_one_wrote(device, rng, blocks):
    x = rng.standard_normal((blocks, WIDTH), np.float32)
    outputs = npurig.Out(x.shape, x.dtype), npurig.Out(x.shape, x.dtype)
    _, y = load(device, EXCHANGE).run("from_next_core", x, *outputs, blocks=blocks)
    npurig.assert_close(y, np.roll(x, -1, axis=0), rule="exact")
