"""What the cases on Matmul share. The operands are small integers, so every order of summing gives the same bits."""

import numpy as np

M, N, K = 40, 64, 48
TILING_FIELDS = """
    usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK depthA1 depthB1 stepM stepN isBias
    transLength iterateOrder shareMode shareL1Size shareL0CSize shareUbSize batchM batchN singleBatchM singleBatchN
    stepKa stepKb depthAL1CacheUB depthBL1CacheUB dbL0A dbL0B dbL0C
    ALayoutInfoB ALayoutInfoS ALayoutInfoN ALayoutInfoG ALayoutInfoD
    BLayoutInfoB BLayoutInfoS BLayoutInfoN BLayoutInfoG BLayoutInfoD
    CLayoutInfoB CLayoutInfoS1 CLayoutInfoN CLayoutInfoG CLayoutInfoS2 BatchNum mxTypePara
"""
"""The `int32_t` fields of `TCubeTiling`, in the order of Huawei's matmul_tilingdata.h."""
HEAD = """
#include "lib/matmul_intf.h"
template <class T> __aicore__ GlobalTensor<T> Global(GM_ADDR at) {
    GlobalTensor<T> made;
    made.SetGlobalBuffer((__gm__ T*)at);
    return made;
}
template <class T, CubeFormat format = CubeFormat::ND, LayoutMode layout = LayoutMode::NONE>
using Far = MatmulType<TPosition::GM, format, T, true, layout>;
#define PARAMETERS GM_ADDR a, GM_ADDR b, GM_ADDR extra, GM_ADDR c, GM_ADDR plan, uint32_t with
#define START(mm) TPipe pipe; mm.SetSubBlockIdx(0); mm.Init((__gm__ TCubeTiling*)plan, &pipe)
"""


def small(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def product(a, b):
    return (a.astype(np.int64) @ b.astype(np.int64)).astype(np.float32)


def plan(m=M, n=N, k=K, **changes):
    fields = dict.fromkeys(
        ("usedCoreNum", "isBias", "dbL0A", "dbL0B", "dbL0C", "stepM", "stepN", "stepKa", "stepKb"), 1
    )
    fields |= {"M": m, "N": n, "Ka": k, "Kb": k, "singleCoreM": m, "singleCoreN": n, "singleCoreK": k}
    fields |= {"baseM": 16, "baseN": 16, "baseK": 16, "depthA1": 2, "depthB1": 2}
    fields |= {"shareL1Size": 1 << 18, "shareL0CSize": 1 << 16, **changes}
    return np.array([fields.get(each, 0) for each in TILING_FIELDS.split()], np.int32)


A, B, BIASES = small(M, K), small(K, N), small(N, dtype=np.float32)
