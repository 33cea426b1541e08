"""What a tensor carries besides its address: its `ShapeInfo`, and the tag of its buffer."""

from __future__ import annotations

from typing import Any

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Buffer, Pointer
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor

LIBRARY = Library(
    "AscendC",
    """
    enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC, NCDHW, NDC1HWC0, FRACTAL_Z_3D };
    struct ShapeInfo {
        uint8_t shapeDim = 0, originalShapeDim = 0;
        uint32_t shape[8] = {}, originalShape[8] = {};
        DataFormat dataFormat = DataFormat::ND;
        ShapeInfo() {}
        ShapeInfo(uint8_t rank, const uint32_t* sizes, DataFormat format = DataFormat::ND)
            : ShapeInfo(rank, sizes, rank, sizes, format) {}
        ShapeInfo(uint8_t rank, const uint32_t* sizes, uint8_t firstRank, const uint32_t* firstSizes, DataFormat format)
            : shapeDim(rank), originalShapeDim(firstRank), dataFormat(format) {
            for (int axis = 0; axis < rank; axis++) shape[axis] = sizes[axis];
            for (int axis = 0; axis < firstRank; axis++) originalShape[axis] = firstSizes[axis];
        }
    };
    inline uint64_t GetShapeSize(const ShapeInfo& info) {
        uint64_t size = 1;
        for (int axis = 0; axis < info.shapeDim; axis++) size *= info.shape[axis];
        return size;
    }
    using TTagType = int32_t;
    """,
    helpers="""
    template <class Tensor> ShapeInfo _shape_of(const Tensor& tensor) {
        ShapeInfo info;
        info.shapeDim = _shape_word(tensor, 0);
        info.originalShapeDim = _shape_word(tensor, 1);
        info.dataFormat = DataFormat(_shape_word(tensor, 2));
        for (int axis = 0; axis < info.shapeDim; axis++) info.shape[axis] = _shape_word(tensor, 3 + axis);
        for (int axis = 0; axis < info.originalShapeDim; axis++)
            info.originalShape[axis] = _shape_word(tensor, 11 + axis);
        return info;
    }
    template <class Tensor> void DumpTensor(const Tensor& tensor, uint32_t label, uint32_t count, const ShapeInfo&) {
        DumpTensor(tensor, label, count);
    }
    template <class Tensor> void DumpAccChkPoint(const Tensor& tensor, uint32_t label, uint32_t from, uint32_t count) {
        DumpTensor(tensor[from], label, count);
    }
    """,
)


class _Tags(dict[Buffer, int]):
    """A tag belongs to the buffer, so it lasts through a queue."""


@LIBRARY.call("template <class Tensor> void _keep_shape(Tensor& tensor, const ShapeInfo& info)")
def _keep_shape(site: Site) -> Run:
    def run(core: Core, tensor: Tensor, info: list[Any]) -> None:
        rank, first_rank, sizes, first_sizes, layout = info
        tensor.shape = (rank, first_rank, layout, *sizes, *first_sizes)

    return run


@LIBRARY.call("template <class Tensor> uint32_t _shape_word(const Tensor& tensor, int32_t index)")
def _shape_word(site: Site) -> Run:
    return lambda core, tensor, index: tensor.shape[index] if tensor.shape else 0


@LIBRARY.call("template <class T> void _keep_tag(const LocalTensor<T>& tensor, int32_t tag)")
def _keep_tag(site: Site) -> Run:
    return lambda core, tensor, tag: core.state(_Tags).update({tensor.start(site.place).buffer: tag})


@LIBRARY.call("template <class T> int32_t _tag_of(const LocalTensor<T>& tensor)")
def _tag(site: Site) -> Run:
    def run(core: Core, tensor: Tensor) -> int:
        buffer, tags = tensor.start(site.place).buffer, core.state(_Tags)
        if buffer not in tags:
            raise site.place.finding("uninitialized", f"GetUserTag comes before any SetUserTag on {buffer}")
        return tags[buffer]

    return run


@LIBRARY.call("template <class T> LocalTensor<T> _tensor_at(__ubuf__ T* address)")
@LIBRARY.call("template <class T> GlobalTensor<T> _tensor_at(__gm__ T* address)")
def _tensor_at(site: Site) -> Run:
    """For the calls that take pointers."""

    def run(core: Core, pointer: Pointer) -> Tensor:
        return Tensor(pointer, pointer.buffer.data.size - pointer.offset if pointer else 0)

    return run
