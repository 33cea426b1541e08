"""`GlobalTensor`, `LocalTensor` and `LocalMemAllocator`."""

from __future__ import annotations

from npurig_emulator.ascendc._library._table import Library, Run, Site
from npurig_emulator.ascendc._machine import memory
from npurig_emulator.ascendc._machine.core import Core
from npurig_emulator.ascendc._place import Place
from npurig_emulator.ascendc._typed.values import Native

LIBRARY = Library(
    "AscendC",
    """
    enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF };
    enum class TPosition : uint8_t { GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC };
    """,
)


class Tensor(Native):
    def __init__(self, pointer: memory.Pointer | None = None) -> None:
        self.pointer = pointer

    def start(self, place: Place) -> memory.Pointer:
        if self.pointer is None:
            raise place.finding("uninitialized", "the tensor is used before it is given a buffer")
        return self.pointer


class Allocator(Native):
    def __init__(self) -> None:
        self.head = 0


_GLOBAL = LIBRARY.native("template <class T> struct GlobalTensor { using PrimType = T; };", Tensor)
_LOCAL = LIBRARY.native("template <class T> struct LocalTensor { using PrimType = T; };", Tensor)
_ALLOCATOR = LIBRARY.native("template <Hardware hardware = Hardware::UB> struct LocalMemAllocator {};", Allocator)


@LIBRARY.call("void SetGlobalBuffer(__gm__ T* buffer, uint64_t size = 0)", of=_GLOBAL)
def _set_global_buffer(site: Site) -> Run:
    def run(core: Core, tensor: Tensor, pointer: memory.Pointer, size: int) -> None:
        tensor.pointer = pointer

    return run


@LIBRARY.call("GlobalTensor<T> operator[](uint64_t offset)", of=_GLOBAL)
@LIBRARY.call("LocalTensor<T> operator[](uint32_t offset)", of=_LOCAL)
def _slice(site: Site) -> Run:
    width = site.element().size
    return lambda core, tensor, offset: Tensor(memory.advance(tensor.start(site.place), offset * width))


@LIBRARY.call("__gm__ T* GetPhyAddr(uint64_t offset = 0)", of=_GLOBAL)
def _global_address(site: Site) -> Run:
    width = site.element().size
    return lambda core, tensor, offset: memory.advance(tensor.start(site.place), offset * width)


@LIBRARY.call("uint64_t GetPhyAddr(uint32_t offset = 0)", of=_LOCAL)
def _local_address(site: Site) -> Run:
    pointer = _global_address(site)
    return lambda core, tensor, offset: memory.address_of(pointer(core, tensor, offset))


@LIBRARY.call("template <class T> LocalTensor<T> Alloc(uint32_t count)", of=_ALLOCATOR)
def _allocate(site: Site) -> Run:
    if site.value("hardware") != "UB":
        raise site.place.refuse(f"cube memory (Hardware::{site.value('hardware')})")
    width, name = site.element().size, site.destination or f"allocated at {site.place}"

    def run(core: Core, allocator: Allocator, count: int) -> Tensor:
        # Like Huawei's, it does not round up: an odd size leaves the next tensor misaligned.
        buffer = core.ub.carve(name, allocator.head, count * width, site.place)
        allocator.head += count * width
        return Tensor(memory.Pointer(buffer, 0))

    return run


@LIBRARY.call("template <class T, uint32_t count> LocalTensor<T> Alloc()", of=_ALLOCATOR)
def _allocate_fixed(site: Site) -> Run:
    allocate, count = _allocate(site), site.value("count")
    return lambda core, allocator: allocate(core, allocator, count)
