"""A whole operator as users write one: a class, a tiling struct, padded rows and several cores."""

import numpy as np
import pytest

import npurig
from npurig_suites.queue_kernels import load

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


@pytest.mark.parametrize(("dim", "count", "blocks"), [(1, 1, 1), (7, 9, 2), (16, 50, 3), (123, 21, 4), (65, 3, 4)])
def test_a_gather_kernel_copies_rows_of_any_length(device, rng, npu_depth, dim, count, blocks):
    count *= npu_depth
    table, ids = rng.standard_normal((40, dim)).astype(np.float16), rng.integers(0, 40, count)
    ids[0] = len(table) - 1
    tiling, expected = np.array([count, table[0].nbytes, 4], np.uint32), table[ids]
    module = load(device, EMBEDDING)
    for kernel, given in (("by_value", tiling.tobytes()), ("by_pointer", tiling)):
        rows = module.run(kernel, table, ids, npurig.Out(expected.shape, table.dtype), given, blocks=blocks)
        npurig.assert_close(rows, expected, rule="exact")
