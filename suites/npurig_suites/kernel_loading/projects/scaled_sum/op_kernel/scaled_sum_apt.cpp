#include "kernel_operator.h"
#include "kernel_operator_list_tensor_intf.h"
#include "scaled_sum_struct.h"
using namespace AscendC;

template <class T> __aicore__ inline void AddTo(__gm__ T* y, __gm__ T* x, LocalTensor<T> tile, T factor, uint32_t count)
{
    GlobalTensor<T> from, to;
    from.SetGlobalBuffer(x);
    to.SetGlobalBuffer(y);
    const DataCopyExtParams piece{1, uint32_t(count * sizeof(T)), 0, 0, 0};
    DataCopyPad(tile, from, piece, {});
    PipeBarrier<PIPE_ALL>();
    Muls(tile, tile, factor, count);
    PipeBarrier<PIPE_ALL>();
    SetAtomicAdd<T>();
    DataCopyPad(to, tile, piece);
    SetAtomicNone();
    PipeBarrier<PIPE_ALL>();
}

template <class T, uint32_t TILE, bool HAS_BIAS>
__global__ __aicore__ void scaled_sum(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(ScaledSumTiling);
    GET_TILING_DATA(t, tiling);
    TPipe pipe;
    TBuf<> buffer;
    pipe.InitBuffer(buffer, TILE * sizeof(T));
    ListTensorDesc terms((__gm__ void*)x);
    for (uint32_t at = GetBlockIdx() * TILE; at < t.length; at += GetBlockNum() * TILE) {
        const uint32_t count = t.length - at < TILE ? t.length - at : TILE;
        for (uint32_t term = 0; term < t.terms; term++) {
            AddTo((__gm__ T*)y + at, terms.GetDataPtr<T>(term) + at, buffer.Get<T>(), T(t.factor), count);
        }
        if constexpr (HAS_BIAS) AddTo((__gm__ T*)y + at, (__gm__ T*)bias + at, buffer.Get<T>(), T(1), count);
    }
}
