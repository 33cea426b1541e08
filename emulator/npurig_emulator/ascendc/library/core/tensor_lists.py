"""`ListTensorDesc` and `TensorDesc`, which read the argument that stands for a list of tensors.

It is 64-bit words: the byte offset of the addresses; for each tensor, its rank and then its dimensions; the addresses.
The upper half of the first rank is the count. Where that is 0, each rank's upper half is its tensor's index.
"""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.library.binding import Library, Run, Site

LIBRARY = Library(
    "AscendC",
    helpers="""
    template <class T> class TensorDesc {
        friend class ListTensorDesc;
        uint32_t rank = 0, index = 0;
        uint64_t* shape = nullptr;
        __gm__ T* data = nullptr;
    public:
        void SetShapeAddr(uint64_t* room) { shape = room; }
        uint64_t GetDim() { return rank; }
        uint64_t GetIndex() { return index; }
        uint64_t GetShape(uint32_t axis) { return shape[axis]; }
        __gm__ T* GetDataPtr() { return data; }
        GlobalTensor<T> GetDataObj() {
            uint32_t size = sizeof(T);  // Huawei's passes bytes where elements are meant
            for (uint32_t axis = 0; axis < rank; axis++) size *= shape[axis];
            GlobalTensor<T> tensor;
            tensor.SetGlobalBuffer(data, size);
            return tensor;
        }
    };
    class ListTensorDesc {
        __gm__ uint64_t *shapes = nullptr, *addresses = nullptr;
        uint32_t rank = 0, count = 0;
        uint32_t WordsEach() { return rank ? 1 + rank : 2; }
    public:
        ListTensorDesc() {}
        ListTensorDesc(__gm__ void* list, uint32_t length = ~0u, uint32_t shapeSize = ~0u) { Init(list); }
        void Init(__gm__ void* list, uint32_t length = ~0u, uint32_t shapeSize = ~0u) {
            auto words = (__gm__ uint64_t*)list;
            shapes = words + 1;
            addresses = words + words[0] / 8;
            rank = shapes[0];
            count = shapes[0] >> 32;
            if (!count) count = (*(addresses - WordsEach()) >> 32) + 1;
        }
        uint32_t GetSize() { return count; }
        template <class T> __gm__ T* GetDataPtr(uint32_t index) {
            _require_listed(index, count);
            return (__gm__ T*)addresses[index];
        }
        template <class T> void GetDesc(TensorDesc<T>& tensor, uint32_t index) {
            tensor.data = GetDataPtr<T>(index);
            tensor.rank = rank;
            tensor.index = index;
            for (uint32_t axis = 0; axis < rank; axis++) tensor.shape[axis] = shapes[index * WordsEach() + 1 + axis];
        }
    };
    """,
)


@LIBRARY.call("void _require_listed(uint32_t index, uint32_t count)")
def _require_listed(site: Site) -> Run:
    def run(core: Core, index: int, count: int) -> None:
        # aclnn writes a count of 1 whatever the length. The end of the argument then bounds the index.
        if index >= count > 1:
            raise site.place.finding("out-of-bounds", f"tensor {index} is asked of a list of {count}")

    return run
