import numpy as np
import pytest

from npurig.device.chips import find_chip
from npurig.device.commands import Source
from npurig.device.errors import RigError
from npurig_emulator.ascendc.hardware.memory import Buffer
from npurig_emulator.ascendc.program import Program

CHIP = find_chip("Ascend950PR_9599")
# The body is the start of the file, so its line numbers are the findings'.
SOURCE = """using namespace AscendC; using namespace AscendC::Reg; using T = {T}; using U = {U}; {prelude} \
constexpr auto UPDATE = PostLiteral::POST_MODE_UPDATE; constexpr auto BLOCKS = DataCopyMode::DATA_BLOCK_COPY; \
__simd_vf__ void vf(__ubuf__ T* x, __ubuf__ T* y, __ubuf__ T* scratch, __ubuf__ U* z, uint32_t n) {{ \
RegTensor<T> a, b, c; RegTensor<U> index; UnalignReg in, out; MaskReg all = CreateMask<uint8_t>(), m; {body}
}}
__global__ __vector__ void k(GM_ADDR xs, GM_ADDR ys, GM_ADDR zs, uint32_t xn, uint32_t yn, uint32_t zn, uint32_t n) {{
    GlobalTensor<uint8_t> xGm, yGm, zGm; xGm.SetGlobalBuffer(xs); yGm.SetGlobalBuffer(ys); zGm.SetGlobalBuffer(zs);
    LocalMemAllocator<> ub; auto x = ub.Alloc<uint8_t>(xn); auto y = ub.Alloc<uint8_t>(yn);
    auto z = ub.Alloc<uint8_t>(zn); auto scratch = ub.Alloc<uint8_t>({scratch});
    DataCopy(x, xGm, xn); DataCopy(y, yGm, yn); DataCopy(z, zGm, zn);
    SetFlag<HardEvent::MTE2_V>(0); WaitFlag<HardEvent::MTE2_V>(0);
    asc_vf_call<vf>((__ubuf__ T*)x.GetPhyAddr(), (__ubuf__ T*)y.GetPhyAddr(), (__ubuf__ T*)scratch.GetPhyAddr(),
                    (__ubuf__ U*)z.GetPhyAddr(), n);
    SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0);
    DataCopy(yGm, y, yn);
}}"""


def c_name(dtype):
    return {"float32": "float", "float16": "half"}.get(dtype.name, f"{dtype.name}_t")


class VectorFunction:
    """A body that sees the inputs `x` and `z`, the result `y`, and `scratch`, which nothing has written."""

    def __init__(self, body, element, index, prelude="", scratch=1024):
        text = SOURCE.format(body=body, T=c_name(element), U=c_name(index), prelude=prelude, scratch=scratch)
        source = Source(text, name="k.asc")
        self.kernels = [Program(source, CHIP, batched=batched).kernel("k") for batched in (False, True)]

    def outcomes(self, x, y, z, n, steps=None):
        """For each executor, the result's bytes or the error."""
        found = []
        for kernel in self.kernels:
            arrays = [each.copy().view(np.uint8) for each in (x, y, z)]
            buffers = [Buffer("", at << 32, each, np.ones(each.size, bool)) for at, each in enumerate(arrays, 1)]
            try:
                kernel.launch([*buffers, *(np.uint32(each.size) for each in arrays), np.uint32(n)], steps=steps)
                found.append(arrays[1].tobytes())
            except RigError as error:
                found.append(error)
        return found


@pytest.fixture(scope="session")
def vector_function():
    return VectorFunction


@pytest.fixture
def vf():
    """Runs a body on both executors, which must agree. `y` starts as that many elements of 77."""

    def run(body, x, y=None, z=None, n=0, steps=None, **options):
        y = np.full(y or x.size, 77, x.dtype)
        z = np.zeros(8, np.uint32) if z is None else z
        reference, batched = VectorFunction(body, x.dtype, z.dtype, **options).outcomes(x, y, z, n, steps)
        assert repr(batched) == repr(reference)
        if isinstance(reference, RigError):
            raise reference
        return np.frombuffer(reference, x.dtype)

    return run
