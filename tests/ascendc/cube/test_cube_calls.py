"""The corners of the cube's calls. The suites have whole products."""

import numpy as np
import pytest

import npurig
from npurig.device.commands.control import AskLeeway

SOURCE = """using namespace AscendC;
#define ALL PipeBarrier<PIPE_ALL>();
template <class T> __aicore__ void Body(GM_ADDR x, GM_ADDR w, GM_ADDR y) {{
    using Sum = std::conditional_t<sizeof(T) == 1, int, float>;
    GlobalTensor<T> gx, gw; gx.SetGlobalBuffer((__gm__ T*)x); gw.SetGlobalBuffer((__gm__ T*)w);
    GlobalTensor<Sum> gy; gy.SetGlobalBuffer((__gm__ Sum*)y);
    LocalTensor<T> a1(TPosition::A1, 0, 2048), a(TPosition::A2, 0, 2048), b(TPosition::B2, 0, 2048);
    LocalTensor<Sum> c(TPosition::CO1, 0, 512);
    LoadData2DParams one(0, 1, 1, 0, 0, false, 0); FixpipeParamsV220 out(16, 16, 16, 16, false);
    MmadParams p(16, 16, std::is_same_v<T, int4b_t> ? 64 : 32 / sizeof(T), 0, false, true);
    {lines}
}}
__global__ __cube__ void k(GM_ADDR x, GM_ADDR w, GM_ADDR y) {{ Body<{element}>(x, w, y); }}"""
LOAD = "LoadData(a, gx, one); LoadData(b, gw, one); ALL "
FINISH = " Mmad(c, a, b, p); ALL Fixpipe(gy, c, out);"
ONES = np.ones((16, 16), "float16")


@pytest.fixture
def cube(run):
    def launch(lines, x=ONES, w=ONES, element="half", out=None):
        result = out or npurig.Out((16, 16), "int32" if "int" in element else "float32")
        return run(SOURCE.format(lines=lines, element=element), x, w, result, soc="910B")

    return launch


def test_four_bit_integers_have_the_low_half_first(cube):
    x, w = np.random.default_rng(0).integers(-8, 8, (2, 16, 64))
    packed = [(each[:, ::2] & 15 | each[:, 1::2] << 4).astype("uint8") for each in (x, w)]
    assert (cube(LOAD + FINISH, *packed, element="int4b_t") == x @ w.T).all()


@pytest.mark.parametrize(("ties", "wanted"), [("NEAREST_EVEN", [0, 2, 1]), ("NEAREST_ZERO", [0, 1, 1])])
def test_hf32_rounds_the_operands(cube, ties, wanted):
    x, w = np.zeros((2, 16, 8), "float32")
    x[:3, 0], w[0, 0] = 1 + np.array([0.5, 1.5, 0.75]) * 2.0**-11, 1
    modes = f"SetHF32Mode(HF32Mode::ENABLE); SetHF32TransMode(HF32TransMode::{ties});"
    assert ((cube(modes + LOAD + FINISH, x, w, "float")[:3, 0] - 1) * 2**11).tolist() == wanted


def test_one_row_is_read_as_a_plain_vector(cube):
    x = np.arange(256, dtype="float16")
    lines = "one.repeatTimes = 2; one.srcStride = 0; p.m = out.mSize = 1; p.k = 32;" + LOAD + FINISH
    assert (cube(lines, x, out=npurig.Out(16, "float32")) == x[:32].sum()).all()


def test_windows_with_padding_and_a_stride_make_a_convolution(cube):
    rng = np.random.default_rng(0)
    image, weights = rng.integers(-3, 4, (7, 8, 16)), rng.integers(-3, 4, (2, 2, 16, 16))
    lines = """DataCopy(a1, gx, 7 * 8 * 16); ALL uint8_t pads[] = {1, 0, 0, 1}; one.repeatTimes = 4; p.k = 64;
        LoadData(a, a1, LoadData3DParamsV2<T>(pads, 7, 8, 16, 64, 16, 0, 0, 2, 2, 2, 2, 1, 1, false, false, 5));
        LoadData(b, gw, one); ALL"""
    padded = np.pad(image, [(0, 1), (1, 0), (0, 0)], constant_values=5)
    wanted = np.einsum("yixjc,ijnc->yxn", padded[:, :8].reshape(4, 2, 4, 2, 16), weights)
    assert (cube(lines + FINISH, image.astype("float16"), weights.astype("float16")) == wanted.reshape(16, 16)).all()


def test_results_may_be_added_atomically(cube):
    assert (cube("SetAtomicAdd<float>();" + LOAD + FINISH, out=npurig.InOut(np.ones((16, 16), "float32"))) == 17).all()


def test_padding_that_is_copied_out_stays_undefined(cube):
    result = cube("p.m = 10;" + LOAD + FINISH)
    assert (result[:10] == 16).all()
    with pytest.raises(npurig.Finding, match="uninitialized"):
        np.isnan(result[10:])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("LoadData(a, gx, one); ALL" + FINISH, "uninitialized: row 0, column 0 of L0C buffer 'c'"),
        ("p.cmatrixInitVal = false;" + LOAD + FINISH, "uninitialized"),
        ("LoadData(a[16], gx, one);", "misaligned.*multiple of 512"),
        ("one.startIndex = 1;" + LOAD, "out-of-bounds.*GM buffer"),
        ("LocalTensor<T> next(TPosition::A2, 4096, 256); LoadData(a[2048], gx, one);", "out-of-bounds.*L0A buffer 'a'"),
        ("LoadData(a[32768], gx, one);", "out-of-bounds.*L0A buffer 'a'"),
        ("out.unitFlag = 3; p.unitFlag = 2;" + LOAD + FINISH, "deadlock.*no Mmad with unitFlag 3"),
        ("out.unitFlag = 2; p.unitFlag = 3;" + LOAD + FINISH + FINISH, "deadlock.*no Fixpipe with unitFlag 3"),
        (LOAD + FINISH + FINISH, "missing-sync.*FIX_M"),
        (LOAD + "Mmad(c, b, a, p);", "left matrix must lie in L0A"),
        ("out.quantPre = F322F16;" + LOAD + FINISH, "F322F16, which does not turn float into float"),
        ("a1.SetValue(0, 1);", "PIPE_S cannot write L1"),
    ],
)
def test_a_mistake_is_reported_at_its_line(cube, lines, message):
    with pytest.raises(npurig.RigError, match=f"k.asc:11: .*{message}"):
        cube(lines)


def test_a_kernel_of_no_type_that_multiplies_starts_cube_cores(run):
    source = SOURCE.format(lines=LOAD + FINISH, element="half").replace("__cube__", "__aicore__")
    assert (run(source, ONES, ONES, npurig.Out((16, 16), "float32"), soc="910B") == 16).all()


def test_only_float_products_leave_a_card_leeway():
    for element, dtype, result in (("half", "float16", "float32"), ("int8_t", "int8", "int32")):
        with npurig.open_device("emulator", soc="910B") as device:
            module = device.load(device.compile(SOURCE.format(lines=LOAD + FINISH, element=element)))
            operand = np.full(512, 3, dtype)
            module.run("k", operand, operand, npurig.Out((16, 16), result))
            leeway = device.execute(AskLeeway())
        assert leeway.scales["float32"] >= 16 * 9 if element == "half" else leeway is None


def test_a_unit_flag_that_no_fixpipe_heeds_would_hang_the_next_kernel(cube):
    with pytest.raises(npurig.Finding, match=r"deadlock: .*no Fixpipe has a unitFlag"):
        cube("p.unitFlag = 3;" + LOAD + FINISH)


def test_the_tensor_api_is_refused_by_name(run):
    source = '#include "tensor_api/tensor.h"\n__global__ __cube__ void k() { using namespace AscendC::Te; }'
    with pytest.raises(npurig.NotModelledError, match="the tensor API"):
        run(source, soc="950")


def test_a_local_array_in_the_cubes_memory_is_refused_by_name(run):
    with pytest.raises(npurig.NotModelledError, match="a local array in L1 or L0"):
        run("__global__ __cube__ void k() { __cbuf__ half tile[256]; }", soc="950")


def test_a_constant_struct_is_made_from_bytes(run):
    source = """struct Pair { uint16_t low, high; };
    constexpr uint8_t BYTES[] = {1, 2, 3, 4};
    constexpr Pair PAIR = convert_from_bytes<Pair>(BYTES);
    __global__ __vector__ void k(__gm__ uint16_t* y) { *y = PAIR.high; }"""
    assert run(source, npurig.Out(1, "uint16")).tolist() == [0x0403]
