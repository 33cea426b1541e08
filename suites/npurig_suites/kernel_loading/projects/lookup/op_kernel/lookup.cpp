#include "kernel_operator.h"
using namespace AscendC;

extern "C" __global__ __aicore__ void lookup(GM_ADDR table, GM_ADDR ids, GM_ADDR rows, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    GET_TILING_DATA(t, tiling);
    GlobalTensor<DTYPE_TABLE> from, to;
    from.SetGlobalBuffer((__gm__ DTYPE_TABLE*)table);
    to.SetGlobalBuffer((__gm__ DTYPE_TABLE*)rows);
    const DataCopyExtParams oneRow{1, uint32_t(t.width * sizeof(DTYPE_TABLE)), 0, 0, 0};
    TPipe pipe;
    TBuf<> buffer;
    pipe.InitBuffer(buffer, (oneRow.blockLen + 31) / 32 * 32);
    LocalTensor<DTYPE_TABLE> row = buffer.Get<DTYPE_TABLE>();
    const uint32_t first = GetBlockIdx() * t.perCore;
    for (uint32_t at = first; at < first + t.perCore && at < t.count; at++) {
        const int64_t id = ((__gm__ DTYPE_IDS*)ids)[at];
        if (id == t.paddingId) Duplicate(row, DTYPE_TABLE(0), t.width);
        else DataCopyPad(row, from[id * t.width], oneRow, {});
        PipeBarrier<PIPE_ALL>();
        DataCopyPad(to[at * t.width], row, oneRow);
        PipeBarrier<PIPE_ALL>();
    }
}
