"""`GlobalTensor`, `LocalTensor` and `LocalMemAllocator`."""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np

from npurig_emulator.ascendc.hardware import memory, scalar_unit
from npurig_emulator.ascendc.hardware.arithmetic import scalar
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube import memories
from npurig_emulator.ascendc.hardware.memory import Pointer, Space
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core import cores
from npurig_emulator.ascendc.place import Place

POSITIONS = (
    *("GM", "A1", "A2", "B1", "B2", "C1", "C2", "CO1", "CO2", "VECIN", "VECOUT", "VECCALC"),
    *("SPM", "TSCM", "C2PIPE2GM", "C2PIPE2LOCAL", "MAX"),
)
_SPACES: dict[str, Space] = {
    **dict.fromkeys(("VECIN", "VECOUT", "VECCALC", "UB"), "ub"),
    **dict.fromkeys(("A1", "B1", "C1", "TSCM", "L1"), "l1"),
    **{"A2": "l0a", "B2": "l0b", "CO1": "l0c", "C2": "bt", "C2PIPE2GM": "fb"},
    **{"L0A": "l0a", "L0B": "l0b", "L0C": "l0c", "BIAS": "bt", "FIXBUF": "fb"},
}
"""By the names of `TPosition` and of `Hardware`."""

LIBRARY = Library(
    "AscendC",
    f"""
    enum class Hardware : uint8_t {{ GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF }};
    enum class TPosition : uint8_t {{ {", ".join(POSITIONS)}, LCM = VECCALC, SHM = SPM }};
    using QuePosition = TPosition;
    struct ShapeInfo;
    enum class CacheMode {{ CACHE_MODE_DISABLE, CACHE_MODE_NORMAL, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT = 4 }};
    constexpr int16_t GetDataBlockSizeInBytes() {{ return 32; }}
    constexpr int32_t CeilDivision(int32_t a, int32_t b) {{ return b ? (a + b - 1) / b : 0; }}
    constexpr uint32_t DivCeil(uint32_t a, uint32_t b) {{ return (a + b - 1) / b; }}
    constexpr uint32_t Ceil(uint32_t a, uint32_t b) {{ return (a + b - 1) / b; }}
    constexpr uint32_t AlignUp(uint32_t a, uint32_t b) {{ return (a + b - 1) / b * b; }}
    """,
)


class Tensor(msgspec.Struct, Native, eq=False):
    """`size` is in bytes. `lease` is the queue's buffer that it came from, if any, and `shape` its `ShapeInfo`."""

    pointer: Pointer | None = None
    size: int = 0
    lease: Any = None
    shape: Any = None

    def clone(self) -> Tensor:
        return Tensor(self.pointer, self.size, self.lease, self.shape)

    def assign(self, other: Tensor) -> None:
        self.pointer, self.size, self.lease = other.pointer, other.size, other.lease
        self.shape = other.shape

    def start(self, place: Place) -> Pointer:
        if self.pointer is None:
            raise place.finding("uninitialized", "the tensor is used before it is given a buffer")
        return self.pointer


class Allocator(Native):
    def __init__(self) -> None:
        self.head = 0


def _is_half_a_byte(site: Site) -> bool:
    return site.element().name.startswith(("int4", "fp4"))


def element_bytes(site: Site) -> int:
    if _is_half_a_byte(site):
        raise site.place.not_modelled(f"{site.name} on {site.element()}", "; use a tensor of bytes and ReinterpretCast")
    return site.element().size


def element_bits(site: Site) -> int:
    return 4 if site.element().name == "int4b_t" else 8 * element_bytes(site)


def space_at(position: str, place: Place) -> Space:
    if position not in _SPACES:
        raise place.not_modelled(f"tensors at TPosition::{position}")
    return _SPACES[position]


# What these members call is in tensor_extras.py and memory/operators.py.
_MEMBERS = """
    using PrimType = T;
    void SetShapeInfo(const ShapeInfo& info) { _keep_shape(*this, info); }
    auto GetShapeInfo() const { return _shape_of(*this); }
"""
_LOCAL_MEMBERS = """
    LocalTensor() = default;
    template <class S> void SetValue(uint32_t index, std::common_type_t<S> value) const { SetValue(index, value); }
    void SetUserTag(int32_t tag) { _keep_tag(*this, tag); }
    int32_t GetUserTag() const { return _tag_of(*this); }
    template <class U> void SetAddrWithOffset(LocalTensor<U>& from, uint32_t offset) {
        *this = from[offset].template ReinterpretCast<T>();
    }
    template <class U, class = typename U::IsOperation> void operator=(const U& operation) { operation.Into(*this); }
"""
_GLOBAL = LIBRARY.native(f"template <class T> struct GlobalTensor {{ {_MEMBERS} }};", Tensor)
_LOCAL = LIBRARY.native(f"template <class T> struct LocalTensor {{ {_MEMBERS} {_LOCAL_MEMBERS} }};", Tensor)
_ALLOCATOR = LIBRARY.native("template <Hardware hardware = Hardware::UB> struct LocalMemAllocator {};", Allocator)


@LIBRARY.call("void SetGlobalBuffer(__gm__ T* buffer, uint64_t size = 0)", of=_GLOBAL)
def _set_global_buffer(site: Site) -> Run:
    bits, element = element_bits(site), {site.element().name}

    def run(core: Core, tensor: Tensor, pointer: Pointer, count: int) -> None:
        tensor.pointer, tensor.size = pointer, count * bits // 8
        if pointer:
            pointer.buffer.seen_as |= element

    return run


@LIBRARY.call("LocalTensor(TPosition position, uint32_t address, uint32_t count)", of=_LOCAL)
def _place_at(site: Site) -> Run:
    bits, name = element_bits(site), site.destination or f"made at {site.place}"

    def run(core: Core, tensor: Tensor, position: int, address: int, count: int) -> None:
        held = memories.memory(core, space_at(POSITIONS[position], site.place), site.place)
        tensor.size = count * bits // 8
        tensor.pointer = Pointer(held.carve(name, address, tensor.size, site.place), 0)

    return run


@LIBRARY.call("template <CacheRwMode use = CacheRwMode::RW> void SetL2CacheHint(CacheMode mode)", of=_GLOBAL)
def _hint(site: Site) -> Run:
    return lambda core, tensor, mode: None


@LIBRARY.call("GlobalTensor<T> operator[](uint64_t offset)", of=_GLOBAL, batchable=True)
@LIBRARY.call("LocalTensor<T> operator[](uint32_t offset)", of=_LOCAL, batchable=True)
def _slice(site: Site) -> Run:
    bits = element_bits(site)

    def run(core: Core, tensor: Tensor, offset: int) -> Tensor:
        start, skipped = tensor.pointer, offset * bits // 8
        pointer = start and Pointer(start.buffer, start.offset + skipped)
        return Tensor(pointer, tensor.size - skipped, tensor.lease, tensor.shape)

    return run


@LIBRARY.call("template <class U> GlobalTensor<U> ReinterpretCast()", of=_GLOBAL, batchable=True)
def _reinterpret_global(site: Site) -> Run:
    element = {str(site.template["U"])}

    def run(core: Core, tensor: Tensor) -> Tensor:
        if tensor.pointer:
            tensor.pointer.buffer.seen_as |= element
        return tensor.clone()

    return run


@LIBRARY.call("template <class U> LocalTensor<U> ReinterpretCast()", of=_LOCAL, batchable=True)
def _reinterpret(site: Site) -> Run:
    return lambda core, tensor: tensor.clone()


@LIBRARY.call("uint64_t GetSize()", of=_GLOBAL, batchable=True)
@LIBRARY.call("uint32_t GetSize()", of=_LOCAL, batchable=True)
@LIBRARY.call("uint32_t GetLength()", of=_LOCAL, batchable=True)
def _size(site: Site) -> Run:
    bits = element_bits(site) if site.name == "GetSize" else 8
    return lambda core, tensor: max(tensor.size, 0) * 8 // bits


@LIBRARY.call("void SetSize(uint32_t count)", of=_LOCAL)
@LIBRARY.call("void SetBufferLen(uint32_t size)", of=_LOCAL)
def _set_size(site: Site) -> Run:
    bits = element_bits(site) if site.name == "SetSize" else 8

    def run(core: Core, tensor: Tensor, count: int) -> None:
        tensor.size = count * bits // 8

    return run


@LIBRARY.call("__gm__ T& operator()(uint64_t index)", of=_GLOBAL)
@LIBRARY.call("__ubuf__ T& operator()(uint32_t index)", of=_LOCAL)
def _address(site: Site) -> Run:
    width = element_bytes(site)
    return lambda core, tensor, index: memory.advance(tensor.start(site.place), index * width)


@LIBRARY.call("__gm__ T* GetPhyAddr(uint64_t offset = 0)", of=_GLOBAL, batchable=True)
def _physical_address(site: Site, space: Space = "gm") -> Run:
    """Kernels take the addresses of tensors that only their other variants set up and use."""
    bits, missing = element_bits(site), Pointer(memory.MissingBuffer.of(space, site.place), 0)

    def run(core: Core, tensor: Tensor, offset: int) -> Pointer:
        return memory.advance(missing if tensor.pointer is None else tensor.pointer, offset * bits // 8)

    return run


@LIBRARY.call("uint64_t GetPhyAddr(uint32_t offset = 0)", of=_LOCAL, batchable=True)
def _local_address(site: Site) -> Run:
    pointer = _physical_address(site, "ub")
    return lambda core, tensor, offset: memory.address_of(pointer(core, tensor, offset))


def _is_in_ub(tensor: Tensor) -> bool:
    """A cube core has no UB. There Huawei's `GetValue` gives 0, and `SetValue` does nothing."""
    return bool(tensor.pointer and tensor.pointer.buffer.space == "ub")


@LIBRARY.call("T GetValue(uint32_t index)", of=_LOCAL)
def _get_value(site: Site) -> Run:
    dtype, width, place = site.element().dtype, element_bytes(site), site.place

    def run(core: Core, tensor: Tensor, index: int) -> Any:
        if site.side == "cube" and _is_in_ub(tensor):
            return scalar_unit.number(np.zeros(1, dtype)[0])
        data = scalar_unit.load(core, memory.advance(tensor.start(place), index * width), width, place, width)
        return scalar_unit.number(np.frombuffer(data, dtype)[0])

    return run


@LIBRARY.call("T GetValue(uint64_t index)", of=_GLOBAL)
def _get_global_value(site: Site) -> Run:
    width, dtype, place = element_bytes(site), site.element().dtype, site.place
    is_integer, is_signed = dtype.kind in "iu", dtype.kind == "i"

    def run(core: Core, tensor: Tensor, index: int) -> Any:
        start, polls = tensor.pointer or tensor.start(place), cores.polls(core)
        if start and is_integer and not polls and (constant := core.constants.get(start.buffer)):
            offset = start.offset + index * width
            if 0 <= offset <= len(constant) - width and not (start.buffer.address + offset) % width:
                return int.from_bytes(constant[offset : offset + width], "little", signed=is_signed)
        return cores.read_shared(core, memory.advance(start, index * width), dtype, place, "poll" if polls else "")

    return run


@LIBRARY.call("void SetValue(uint64_t index, T value)", of=_GLOBAL)
@LIBRARY.call("void SetValue(uint32_t index, T value)", of=_LOCAL)
def _set_value(site: Site) -> Run:
    pointer, dtype = _address(site), site.element().dtype

    def run(core: Core, tensor: Tensor, index: int, value: float) -> None:
        if not (site.side == "cube" and _is_in_ub(tensor)):
            data = scalar(value, dtype).tobytes()
            scalar_unit.store(core, pointer(core, tensor, index), data, site.place, dtype.itemsize)

    return run


@LIBRARY.call("template <class T> LocalTensor<T> Alloc(uint32_t count)", of=_ALLOCATOR)
def _allocate(site: Site) -> Run:
    space = space_at(site.value("hardware"), site.place)
    bits, name = element_bits(site), site.destination or f"allocated at {site.place}"

    def run(core: Core, allocator: Allocator, count: int) -> Tensor:
        # Like Huawei's, it does not round up: an odd size leaves the next tensor misaligned.
        size = count * bits // 8
        buffer = memories.memory(core, space, site.place).carve(name, allocator.head, size, site.place)
        allocator.head += size
        return Tensor(Pointer(buffer, 0), size)

    return run


@LIBRARY.call("template <class T, uint32_t count> LocalTensor<T> Alloc()", of=_ALLOCATOR)
def _allocate_fixed(site: Site) -> Run:
    allocate, count = _allocate(site), site.value("count")
    return lambda core, allocator: allocate(core, allocator, count)


@LIBRARY.call("template <TPosition position, class T> LocalTensor<T> Alloc(uint32_t count)", of=_ALLOCATOR)
@LIBRARY.call("template <TPosition position, class T, uint32_t count> LocalTensor<T> Alloc()", of=_ALLOCATOR)
def _allocate_at(site: Site) -> Run:
    position, hardware = site.value("position"), site.value("hardware")
    if space_at(position, site.place) != space_at(hardware, site.place):
        raise site.place.compile_error(f"an allocator of Hardware::{hardware} has no TPosition::{position}")
    return _allocate_fixed(site) if "count" in site.template else _allocate(site)


@LIBRARY.call("uint32_t GetCurAddr()", of=_ALLOCATOR)
def _head(site: Site) -> Run:
    return lambda core, allocator: allocator.head


@LIBRARY.call("uint32_t GetUBSizeInBytes()")
@LIBRARY.call("uint32_t GetRuntimeUBSize()")
def _capacity(site: Site) -> Run:
    return lambda core: site.chip.ub_bytes


@LIBRARY.call("template <class T> void DumpTensor(const LocalTensor<T>& tensor, uint32_t label, uint32_t count)")
@LIBRARY.call("template <class T> void DumpTensor(const GlobalTensor<T>& tensor, uint32_t label, uint32_t count)")
def _dump(site: Site) -> Run:
    return lambda core, tensor, label, count: None


@LIBRARY.call("uint64_t GetSystemCycle()")
def _cycle(site: Site) -> Run:
    """It only grows: time is not modelled."""
    return lambda core: core.clocks.now
