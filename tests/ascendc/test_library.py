import numpy as np
import pytest

import npurig
from npurig_emulator.ascendc import kernel
from npurig_emulator.ascendc.hardware.core import Observer

SOURCE = """using namespace AscendC; using namespace AscendC::MicroAPI;
__simd_vf__ void vf(__ubuf__ {T}* x, __ubuf__ {U}* y, uint32_t n) {{
    RegTensor<{T}> a, b; MaskReg all = CreateMask<uint8_t>(), m = UpdateMask<{T}>(n);
    {load}
    {compute}
    {store}
}}
__global__ __vector__ void k(GM_ADDR x, __gm__ {U}* y) {{
    GlobalTensor<{T}> xGm; xGm.SetGlobalBuffer((__gm__ {T}*)x); GlobalTensor<{U}> yGm; yGm.SetGlobalBuffer(y);
    LocalMemAllocator<> ub; auto xLocal = ub.Alloc<{T}>({x_size}); auto yLocal = ub.Alloc<{U}>({y_size});
    {copy_in}
    SetFlag<HardEvent::MTE2_V>(0); WaitFlag<HardEvent::MTE2_V>({event});
    asc_vf_call<vf>((__ubuf__ {T}*)xLocal.GetPhyAddr(), (__ubuf__ {U}*)yLocal.GetPhyAddr(), {lanes});
    SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0);
    {copy_out}
}}"""
PARTS = {
    **{"T": "float", "U": "float", "x_size": 16, "y_size": 16, "lanes": 16, "event": 0},
    "load": "LoadAlign(a, x);",
    "compute": "",
    "store": "StoreAlign(y, a, m);",
    "copy_in": "DataCopy(xLocal, xGm, 16);",
    "copy_out": "DataCopy(yGm, yLocal, 16);",
}
X = np.arange(16, dtype=np.float32)


@pytest.fixture
def variant(run):
    def launch(x=X, out=None, soc="950", **parts):
        return run(SOURCE.format(**PARTS | parts), x, out or npurig.Out(16, x.dtype), soc=soc)

    return launch


@pytest.mark.parametrize(
    ("parts", "kind", "line", "words"),
    [
        ({"copy_in": "DataCopy(xLocal, xGm[1], 16);"}, "out-of-bounds", 11, "offset 4 of GM buffer 'x' (64 bytes)"),
        ({"x_size": 8}, "out-of-bounds", 11, "64 bytes at offset 0 of UB buffer 'xLocal' (32 bytes)"),
        ({"y_size": 8}, "out-of-bounds", 6, "UB buffer 'yLocal'"),
        ({"load": "LoadAlign(a, x + 8);"}, "out-of-bounds", 15, "the load at k.asc:4"),
        ({"load": "LoadAlign(a, x - 8);"}, "out-of-bounds", 4, "offset -32"),
        ({"load": "LoadAlign(a, x + 1);"}, "misaligned", 4, "offset 4 of UB buffer 'xLocal'"),
        ({"x_size": 17}, "misaligned", 6, "offset 0 of UB buffer 'yLocal'"),
        ({"copy_in": "DataCopy(xLocal, xGm, 15);"}, "uninitialized", 15, "The store at k.asc:6"),
        ({"compute": "Add(a, a, b, m);"}, "uninitialized", 15, "a register that was never set"),
        ({"compute": "MaskReg unset; Abs(a, a, unset);"}, "uninitialized", 5, "mask"),
        ({"lanes": 15}, "uninitialized", 15, "offset 60 of UB buffer 'yLocal'"),
        ({"y_size": 248 * 256 - 15}, "ub-overflow", 10, "'yLocal' needs 253892 bytes at offset 64"),
        ({"copy_out": "DataCopy(xGm, yLocal, 16);"}, "read-only", 15, "GM buffer 'x'"),
        ({"event": 1}, "deadlock", 12, "SetFlag<MTE2_V>(1)"),
    ],
)
def test_findings(variant, parts, kind, line, words):
    with pytest.raises(npurig.Finding) as caught:
        variant(**parts)
    assert (caught.value.kind, caught.value.file, caught.value.line) == (kind, "k.asc", line)
    assert words in caught.value.detail


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({}, X),
        ({"y_size": 248 * 256 - 16}, X),
        ({"compute": "Add(a, a, a, all);"}, 2 * X),
        ({"compute": "Adds(a, a, 1, m);", "store": "StoreAlign(y, a, all);", "y_size": 64}, X + 1),
        ({"compute": "m = CreateMask<float, MaskPattern::M3>(); Neg(a, a, m); n = 16; m = UpdateMask<float>(n);"},
         np.where(X % 3, 0, -X)),
        ({"compute": "auto f = CreateMask<float, MaskPattern::VL4>(); Add<float, MaskMergeMode::MERGING>(a, a, a, f);"},
         np.where(X < 4, 2 * X, X)),
        ({"load": "LoadAlign<float, LoadDist::DIST_BRC_B32>(a, x + 3);"}, np.full(16, 3)),
        ({"load": "DataCopy<float, PostLiteral::POST_MODE_UPDATE>(a, x, 8);"
                  "DataCopy<float, LoadDist::DIST_BLK>(a, x);"},
         np.tile(X[8:], 2)),
        ({"compute": "Duplicate(b, -0.0f); auto& i = (RegTensor<int>&)a; Or(i, i, (RegTensor<int>&)b, m);"}, -X),
        ({"copy_in": "DataCopyPad(xLocal, xGm, {2, 12, 4, 0, 0}, {true, 1, 0, 9});"},
         [9, 0, 1, 2, 9, 9, 9, 9, 9, 4, 5, 6, 9, 9, 9, 9]),
    ],
)  # fmt: skip
def test_near_misses_and_modes(variant, parts, expected):
    assert variant(**parts).tolist() == list(expected)


def test_rows_leave_the_ub_in_whole_blocks(variant):
    out = variant(out=npurig.InOut(np.full(7, -1, np.float32)), copy_out="DataCopyPad(yGm, yLocal, {2, 12, 0, 4, 0});")
    assert out.tolist() == [0, 1, 2, -1, 8, 9, 10]


def test_subnormals_are_flushed_unless_the_mode_keeps_them(variant):
    x = np.full(16, -100, np.float32)
    mode = "static constexpr ExpSpecificMode keep{MaskMergeMode::ZEROING, ExpAlgo::PRECISION_1ULP_FTZ_FALSE};"
    assert variant(x, compute="Exp(a, a, m);")[0] == 0
    assert variant(x, compute=mode + "Exp<float, &keep>(a, a, m);")[0] == np.float32(3.720075976020836e-44)


def test_half_saturates_when_the_control_register_says_so(variant):
    parts = {"x": np.full(16, 60000, np.float16), "T": "half", "U": "half", "compute": "Add(a, a, a, m);"}
    assert variant(**parts)[0] == np.inf
    assert variant(**parts, copy_in=PARTS["copy_in"] + "SetCtrlSpr<48, 48>(0);")[0] == 65504


def test_max_and_min_rank_the_zeros_and_keep_nan(variant):
    x = np.array([0.0, -0.0, np.nan, 1] * 4, np.float32)
    assert str(variant(x, compute="Maxs(a, a, -0.0f, m);")[:4].tolist()) == "[0.0, -0.0, nan, 1.0]"
    assert str(variant(x, compute="Mins(a, a, 0.0f, m);")[:4].tolist()) == "[0.0, -0.0, nan, 0.0]"


@pytest.mark.parametrize(
    ("rounding", "control", "expected"),
    [
        ("RINT", "", [2, -2, 32767, 0]),
        ("ROUND", "", [3, -3, 32767, 0]),
        ("FLOOR", "SetCtrlSpr<60, 60>(0);", [2, -3, 4464, 0]),
    ],
)
def test_cast_rounds_and_saturates(variant, rounding, control, expected):
    trait = f"{{RegLayout::ZERO, SatMode::NO_SAT, MaskMergeMode::ZEROING, RoundMode::CAST_{rounding}}}"
    out = variant(
        np.array([2.5, -2.5, 70000, np.nan] * 4, np.float32),
        npurig.Out(16, "int16"),
        U="int16_t",
        copy_in=PARTS["copy_in"] + control,
        compute=f"static constexpr CastTrait t = {trait}; RegTensor<int16_t> c; Cast<int16_t, float, t>(c, a, m);",
        store="StoreAlign<int16_t, StoreDist::DIST_PACK_B32>(y, c, m);",
    )
    assert out.tolist() == expected * 4


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"T": "int", "U": "int", "compute": "Exp(a, a, m);"}, "k.asc:5: Exp does not take int32_t"),
        ({"compute": "Adds(a, a, 1.0, m);"}, "k.asc:5: Adds does not take double"),
        (
            {"compute": "Mul<float, MaskMergeMode::MERGING>(a, a, a, m);"},
            "k.asc:5: Mul does not take MaskMergeMode::MERGING",
        ),
        ({"soc": "910B"}, "k.asc:3: CreateMask belongs to .* which Ascend910B1 lacks"),
    ],
)
def test_what_huaweis_headers_reject_is_rejected(variant, parts, message):
    with pytest.raises(npurig.CompileError, match=message):
        variant(**parts)


def test_observers_see_every_access_with_its_pipe_and_line(variant, monkeypatch):
    seen = []

    class Recorder(Observer):
        def access(self, core, access):
            seen.append((access.pipe, access.pointer.buffer.name, access.writes, access.place.line))

    monkeypatch.setattr(kernel, "OBSERVERS", [Recorder])
    variant()
    assert seen == [
        *[("MTE2", "x", False, 11), ("MTE2", "xLocal", True, 11), ("V", "xLocal", False, 4)],
        *[("V", "yLocal", True, 6), ("MTE3", "yLocal", False, 15), ("MTE3", "y", True, 15)],
    ]


def test_a_program_that_is_not_modelled_is_refused_at_every_step():
    from npurig.device import commands

    with npurig.open_device("emulator") as device:
        source = commands.Source("__global__ void k() { AscendC::VectorPadding(); }")
        for command in (commands.Compile(90, source, "950"), commands.Load(91, 90), commands.Launch(91, "k", 1, ())):
            with pytest.raises(npurig.NotModelledError, match="VectorPadding"):
                device.execute(command)
