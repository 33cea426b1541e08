"""The methods of the Matmul classes, each with the Python method that runs it."""

from __future__ import annotations

from typing import Any

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.library.binding import Binder, Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.matmul import server
from npurig_emulator.ascendc.library.matmul.client import Client
from npurig_emulator.ascendc.library.matmul.direct import Direct
from npurig_emulator.ascendc.library.matmul.headers import text_of
from npurig_emulator.ascendc.library.matmul.tilings import form_of

LIBRARY = Library(
    "AscendC::npurig_matmul",
    """
    using namespace npurig_matmul_configs;
    struct npurig_Kind {
        TPosition position, source; CubeFormat format; LayoutMode layout; bool may_transpose, is_shared;
    };
    enum class npurig_Policy { DEFAULT, UPPER, LOWER, N_BUFFER_33, SPLIT_M, OTHER };
    struct npurig_Form {
        npurig_Kind a, b, c, bias; bool copies_out, copies_a, copies_b; npurig_Policy policy;
        MatmulApiStaticTiling constants;
    };
    """,
    helpers=text_of("objects.h"),
)
_DIRECT = LIBRARY.native("template <class A, class B, class C, class Bias> struct npurig_Direct {};", Direct)
_CLIENT = LIBRARY.native("template <class A, class B, class C, class Bias> struct npurig_Client {};", Client)
LIBRARY.call("template <bool viaSsbuf> void npurig_connect(__gm__ uint8_t* workspace)")(server.connect)

_SYNC, _AWAITED = "template <bool sync = true>", "template <bool sync = true, bool awaited = false>"
_GLOBAL, _LOCAL = "const GlobalTensor<C>&", "const LocalTensor<C>&"
_HOW = "uint8_t atomic = 0, bool sequential = false"
_STRIDES = "uint32_t strideA = 0, uint32_t strideB = 0, uint32_t strideC = 0"
_BATCH = f"uint32_t batchA, uint32_t batchB, bool sequential, {_STRIDES}, bool partialSum = false, uint8_t atomic = 0"
_TENSORS = ("GlobalTensor", "LocalTensor")
_OF_BOTH = {
    "void SetOrgShape(int m, int n, int k)": "set_shape",
    "void SetOrgShape(int m, int n, int ka, int kb, int kc = 0)": "set_shape",
    "void SetSingleShape(int m, int n, int k)": "set_tail",
    "void SetTail(int m = -1, int n = -1, int k = -1)": "set_tail",
    **{f"void SetTensorA(const {each}<A>&, bool transposed = false)": "set_a" for each in _TENSORS},
    **{f"void SetTensorB(const {each}<B>&, bool transposed = false)": "set_b" for each in _TENSORS},
    **{f"void SetBias(const {each}<Bias>&)": "set_bias" for each in _TENSORS},
    **{f"void SetQuantVector(const {each}<uint64_t>&)": "set_scales" for each in _TENSORS},
    "void SetQuantScalar(uint64_t scale)": "set_scales",
    "void DisableBias()": "disable_bias",
    "void ClearBias()": "disable_bias",
    "void SetHF32(bool on = false, int32_t rounding = 0)": "set_hf32",
    "template <class T> void SetWorkspace(const GlobalTensor<T>&)": "set_workspace",
    "template <class T> void SetWorkspace(__gm__ const T*, int size)": "set_workspace",
    "void SetLocalWorkspace(const LocalTensor<uint8_t>&)": "set_local_workspace",
    "void End()": "end",
    f"{_SYNC} bool Iterate(bool partialSum = false)": "iterate",
    f"{_SYNC} void GetTensorC({_GLOBAL}, {_HOW})": "take",
    f"{_SYNC} void GetTensorC({_LOCAL}, {_HOW})": "take",
    f"{_SYNC} void IterateAll({_GLOBAL}, {_HOW}, bool awaited = false, bool fake = false)": "iterate_all",
    f"{_SYNC} void IterateAll({_LOCAL}, uint8_t atomic = 0)": "iterate_all",
}
_OF_DIRECT = {
    "template <bool sync = true, class T> bool Iterate(bool partialSum, const LocalTensor<T>&)": "iterate_into",
    "bool npurig_begin_load()": "begin_load",
    "bool npurig_loads_a()": "loads_a",
    "int npurig_load_figure(int index)": "load_figure",
    "GlobalTensor<uint8_t> npurig_load_source()": "load_source",
    "LocalTensor<int8_t> npurig_load_target()": "load_target",
    "void npurig_end_load()": "end_load",
    "void SetSubBlockIdx(uint8_t number)": "set_sub_block",
    "uint8_t GetSubBlockIdx()": "get_sub_block",
    "void SetBatchNum(int32_t batchA, int32_t batchB)": "set_batch_sizes",
    **{
        f"void IterateBatch({each}, bool partialSum, uint8_t atomic, bool sequential, {_STRIDES})": "iterate_batch"
        for each in (_GLOBAL, _LOCAL)
    },
}
_OF_CLIENT = {
    "void WaitIterateAll()": "wait",
    "void WaitIterateBatch()": "wait",
    f"void AsyncGetTensorC({_LOCAL})": "take",
    "void WaitGetTensorC()": "wait_for_copy",
    f"{_SYNC} GlobalTensor<C> GetTensorC({_HOW})": "take_in_place",
    **{f"{_AWAITED} void IterateBatch({each}, {_BATCH})": "iterate_batch" for each in (_GLOBAL, _LOCAL)},
    f"{_AWAITED} void IterateNBatch(uint32_t turns, {_BATCH})": "iterate_batches",
    **{
        f"{_SYNC} GlobalTensor<C> {each}(uint32_t batchA, uint32_t batchB, bool sequential = false)": "take_in_place"
        for each in ("GetBatchTensorC", "GetBatchC")
    },
}
_NOT_MODELLED = {
    "void SetTensorA(A scalar)": "a scalar as Matmul's A",
    "void SetTensorB(B scalar)": "a scalar as Matmul's B",
    f"{_SYNC} void GetTensorC({_GLOBAL}, {_LOCAL}, {_HOW})": "GetTensorC into two tensors",
    f"template <bool sync = true, bool pads = false> void GetTensorC({_LOCAL}, uint8_t, bool, uint32_t height, "
    "uint32_t width = 0, uint32_t srcGap = 0, uint32_t dstGap = 0)": "GetTensorC with padding",
    **{
        f"{_SYNC} void {each}({_LOCAL}, uint32_t, uint32_t, bool sequential = false)": f"{each} into the UB"
        for each in ("GetBatchTensorC", "GetBatchC")
    },
}


def _method(owner: type[Direct | Client], name: str) -> Binder:
    def bind(site: Site) -> Run:
        if owner is Client and site.side == "cube":  # the server hears only its vector cores
            return lambda core, matmul, *arguments: Tensor() if name == "take_in_place" else False
        method = getattr(owner, name)
        if name != "start":
            return lambda core, matmul, *arguments: method(matmul, core, site, *arguments)

        def start(core: Core, matmul: Any, described: Any, tiling: Any) -> None:
            method(matmul, core, site, form_of(site, site.fields(1, described), site.fields(2, tiling)))

        return start

    return bind


def _refusal(what: str) -> Binder:
    def bind(site: Site) -> Run:
        raise site.place.not_modelled(what)

    return bind


for _class, _owner, _own in ((_DIRECT, Direct, _OF_DIRECT), (_CLIENT, Client, _OF_CLIENT)):
    LIBRARY.call("void npurig_start(const npurig_Form&, const TCubeTiling&)", of=_class)(_method(_owner, "start"))
    for _signature, _name in (_OF_BOTH | _own).items():
        LIBRARY.call(_signature, of=_class)(_method(_owner, _name))
    for _signature, _what in _NOT_MODELLED.items():
        LIBRARY.call(_signature, of=_class)(_refusal(_what))
