"""A replayed vector function gives the plain path's bytes, undefined bytes and findings. See also NPURIG_EXAMPLES."""

import os
import random

import numpy as np
import pytest

from npurig.device.chips import find_chip
from npurig.device.commands import Source
from npurig.device.errors import RigError
from npurig_emulator.ascendc.findings import Findings
from npurig_emulator.ascendc.hardware.memory import Buffer
from npurig_emulator.ascendc.program import Program
from npurig_emulator.ascendc.translate.batched.replay import Replay

EXAMPLES = int(os.environ.get("NPURIG_EXAMPLES", "30"))
TILES, TILE, RESULTS = 6, 456, 2304
# Each tile has one bit of `odd` in each byte: another count, another scalar, saturation, and a missing flag.
SOURCE = f"""using namespace AscendC; using namespace AscendC::Reg; using F = float;
constexpr CastTrait narrow = {{RegLayout::ZERO, SatMode::NO_SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT}};
#define AS(T, name) (RegTensor<T>&)name
__simd_vf__ void vf(__ubuf__ F* x, __ubuf__ F* y, uint32_t n, F factor) {{
    RegTensor<F> a, b, c; RegTensor<uint32_t> index; uint32_t left = n, at = 0; UnalignReg in;
    MaskReg all = CreateMask<uint8_t>(), third = CreateMask<F, MaskPattern::M3>(), m, picked = third;
    Duplicate(a, factor); Duplicate(b, -2.5f); Duplicate(c, 0.0f);
    for (uint16_t i = 0; i < (n + 63) / 64; ++i) {{
        m = UpdateMask<F>(left);
        %s
    }}
    StoreAlign(y + 2048, a, m); StoreAlign(y + 2112, b, m); StoreAlign(y + 2176, c, m);
}}
__global__ __vector__ void k(__gm__ F* xs, __gm__ F* ys, uint32_t n, uint32_t odd) {{
    GlobalTensor<F> xGm, yGm; xGm.SetGlobalBuffer(xs); yGm.SetGlobalBuffer(ys);
    LocalMemAllocator<> ub; auto ping = ub.Alloc<F>({TILE}), pong = ub.Alloc<F>({TILE}), y = ub.Alloc<F>({RESULTS});
    for (uint32_t tile = 0; tile < {TILES}; ++tile, odd >>= 1) {{
        auto x = tile %% 2 ? ping : pong;
        DataCopy(x, xGm[tile * {TILE}], {TILE}); DataCopy(y, yGm[tile * {RESULTS}], {RESULTS});
        if (!(odd >> 24 & 1)) {{ SetFlag<HardEvent::MTE2_V>(0); WaitFlag<HardEvent::MTE2_V>(0); }}
        SetCtrlSpr<48, 48>(~odd >> 16 & 1); SetCtrlSpr<53, 53>(odd >> 16 & 1);
        asc_vf_call<vf>((__ubuf__ F*)x.GetPhyAddr(), (__ubuf__ F*)y.GetPhyAddr(), n - (odd & 1) * 70,
                        odd >> 8 & 1 ? -0.0f : 0.0f);
        SetFlag<HardEvent::V_MTE3>(0); WaitFlag<HardEvent::V_MTE3>(0);
        DataCopy(yGm[tile * {RESULTS}], y, {RESULTS});
        SetFlag<HardEvent::MTE3_MTE2>(0); WaitFlag<HardEvent::MTE3_MTE2>(0);
    }}
    SetCtrlSpr<48, 48>(1); SetCtrlSpr<53, 53>(0);
}}"""
BARRIER = "LocalMemBar<MemType::VEC_ALL, MemType::VEC_ALL>();"
ODD_FLOATS = np.array([0, 1 << 31, 1, 0x7F800000, 0xFF800000, 0x7FC00001, 0xFFC12345, 0x7F7FFFFF, 0xC2B00000], "u4")


@pytest.fixture
def replays(monkeypatch):
    done, run = [], Replay.run
    monkeypatch.setattr(Replay, "run", lambda *arguments: (done.append(1), run(*arguments)))
    return done


def kernels(body):
    source, chip = Source(SOURCE % body, name="k.asc"), find_chip("Ascend950PR_9599")
    return [Program(source, chip, batched=batched).kernel("k") for batched in (False, True)]


def outcome(kernel, x, known, n, odd=0, *, keep_going=False, steps=None):
    defined = np.ones((TILES, RESULTS), bool)
    defined[:, 1536 : 1536 + 60] = False
    y = Buffer("y", 2 << 32, np.full(TILES * RESULTS, 7, "f4").view("u1"), defined.repeat(4))
    arguments = [Buffer("x", 1 << 32, x.view("u1"), known.repeat(4), writable=False), y, np.uint32(n), np.uint32(odd)]
    try:
        kernel.launch(arguments, findings=Findings(keep_going=keep_going), steps=steps)
    except RigError as error:
        return repr(error), y.data.tobytes(), y.defined.tobytes()
    return None, y.data.tobytes(), y.defined.tobytes()


def floats(rng):
    values = rng.normal(0, 3, TILES * TILE).astype("f4")
    values[rng.integers(0, values.size, 400)] = rng.choice(ODD_FLOATS, 400).view("f4")
    return values


def random_body(seed):
    pick, fresh = random.Random(seed).choice, ["a"]
    lines = [pick(["LoadAlign(a, x + i * 64);"] * 3 + ["LoadAlign<F, LoadDist::DIST_UNPACK_B32>(a, x + i * 32);"])]
    for _ in range(pick(range(3, 9))):
        p, q, to, mask = fresh[-1], pick(fresh), pick("abc"), pick(["m"] * 6 + ["all", "third"])
        where = f"y + {pick([0, 512, 1024])} + i * 64"
        usual = [
            *[f"{pick(['Add', 'Sub', 'Mul', 'Div', 'Max', 'Min', 'Prelu', 'AbsSub'])}({to}, {p}, {q}, {mask});"] * 4,
            *[f"{pick(['Exp', 'Ln', 'Sqrt', 'Abs', 'Relu', 'Neg', 'Not'])}({to}, {p}, {mask});"] * 3,
            *[f"{pick(['Adds', 'Muls', 'Mins'])}({to}, {p}, {pick(['factor', '0.3f', '(F)i'])}, {mask});"] * 2,
            f"{to} = {q}; MulAddDst({to}, {p}, {q}, {mask});",
            f"{to} = {q}; Add<F, MaskMergeMode::MERGING>({to}, {p}, {q}, {mask});",
            *(f"Mul(AS({T}, {to}), AS({T}, {p}), AS({T}, {q}), {mask});" for T in ("half", "int32_t")),
            f"ShiftRights(AS(uint32_t, {to}), AS(uint32_t, {p}), (int16_t)3, {mask});",
            f"Cast<half, F, narrow>(AS(half, {to}), {p}, {mask});",
            f"Reduce<ReduceType::{pick(['SUM', 'MAX'])}>({to}, {p}, m); Duplicate({to}, {to}, {mask});",
            f"Select({to}, {p}, {q}, third);",
            f"{{ RegTensor<F> other; Interleave(other, {to}, {p}, {q}); }}",
            f"Move({to}, {p});",
            f"LoadAlign({to}, x + {pick(['i * 8', '(7 - i) * 32'])}); Neg({to}, {to}, {mask});",
            f"{{ RegTensor<F> old; {BARRIER} LoadAlign(old, {where}); {BARRIER} StoreAlign({where}, {p}, m);"
            f" Sub({to}, old, {q}, m); }}",
            f"LoadAlign<F, LoadDist::DIST_BRC_B32>({to}, x + i);",
            f"{BARRIER} StoreAlign({where}, {p}, {mask}); {BARRIER} LoadAlign({to}, {where});",
            f"{BARRIER} StoreAlign<F, StoreDist::DIST_{pick(['PACK', 'FIRST_ELEMENT'])}_B32>({where}, {p}, m);"
            f" {to} = {q};",
        ]
        rare = [
            f"Add({to}, {to}, {p}, all);",
            f"StoreAlign({where}, {p}, all); LoadAlign({to}, {where});",
            f"Compare<F, CMPMODE::LT>(picked, {p}, {q}, m); Select({to}, {p}, {q}, picked);",
            f"Gather({to}, {p}, AS(uint32_t, {q}));",
            f"LoadUnAlignPre(in, x + 1); LoadUnAlign({to}, in, x + 1);",
            f"Muls({to}, {p}, x[3], m);",
        ]
        lines.append(pick(pick([usual] * 15 + [rare])))
        fresh.append(to)
    return "\n".join([*lines, f"StoreAlign(y + 1536 + i * 64, {fresh[-1]}, m);"])


def compare(both, rng, n, *, is_padded, keep_going, steps=None):
    """Four launches: a usual one, then with odd tiles, with undefined elements, and with missing flags."""
    endings = []
    for launch in range(4):
        x, known = floats(rng), np.arange(TILES * TILE) % TILE < (n if is_padded else TILE)
        known[rng.integers(0, known.size, 2)] &= launch != 2
        odd = (0, 0x300C03, 0, int(rng.integers(0, 64)) << 24)[launch]
        options = {"keep_going": keep_going, "steps": steps if launch == 3 else None}
        expected, found = (outcome(each, x, known, n, odd, **options) for each in both)
        assert found[0] == expected[0], f"launch {launch}"
        is_alike = found == expected
        assert is_alike, f"launch {launch}"
        endings.append(expected[0])
    return endings


def test_random_functions_are_replayed_alike(replays):
    endings, replayed = [], 0
    for seed in range(EXAMPLES):
        rng, body = np.random.default_rng(seed), random_body(seed)
        print(f"seed {seed}:\n{body}")
        n, steps = int(rng.choice([130, 384, 420, 450])), None if seed % 3 else 20_000
        replays.clear()
        endings += compare(kernels(body), rng, n, is_padded=rng.random() < 0.3, keep_going=seed % 2, steps=steps)
        replayed += bool(replays)
    assert replayed > EXAMPLES // 3
    for words in ("missing-sync", "uninitialized", "still running", "None"):
        assert words in str(endings)


@pytest.mark.parametrize(
    "iteration",
    [
        "Ln(b, a, m); StoreAlign(y + i * 64, b, m); Add(b, b, b, m);",
        "Adds(b, a, 1.0f, third); Adds(b, b, 1.0f, m);",
        "Mul(AS(half, b), AS(half, a), AS(half, a), m); Mul(AS(int32_t, b), AS(int32_t, b), AS(int32_t, a), m);",
        "StoreAlign(y + i * 64, b, m); StoreAlign(y + i * 64, c, m);",
        "StoreAlign(y + at, a, m); at += i < 4 ? 64 : 128;",
        "StoreAlign(y + i * 64, a, all);",
    ],
    ids=["a stored NaN", "two masks", "saturation", "a finding", "a batch taken back", "undefined lanes"],
)
def test_what_random_functions_seldom_do(iteration):
    both = kernels(f"LoadAlign(a, x + i * 64); {iteration} StoreAlign(y + 1536 + i * 64, b, m);")
    for is_padded in (False, True):
        compare(both, np.random.default_rng(0), 420, is_padded=is_padded, keep_going=True)


@pytest.mark.parametrize(
    ("iteration", "count"),
    [
        ("Mul(b, a, a, m); Exp(b, b, m); Div(b, a, b, m);", 8),
        ("Reduce<ReduceType::MAX>(b, a, m); Duplicate(b, b, all); Sub(b, a, b, m);", 8),
        (f"StoreAlign(y + 512, a, m); {BARRIER} LoadAlign(b, y + 512); {BARRIER}", 8),
        ("Arange(AS(int32_t, b), (int32_t)i * 64); Mul(b, a, b, m);", 8),
        ("Compare<F, CMPMODE::LT>(picked, a, c, m); Select(b, a, c, picked);", 0),
        ("Adds(b, a, x[3], m);", 0),
        ("LoadAlign(b, (__ubuf__ F*)((uint64_t)x + 32));", 0),
    ],
)
def test_which_functions_are_replayed(replays, iteration, count):
    """Each of the two tiles in the UB is seen once and taped once."""
    plain, fast = kernels(f"LoadAlign(a, x + i * 64); {iteration} StoreAlign(y + 1536 + i * 64, b, m);")
    for seed in range(2):
        x, known = floats(np.random.default_rng(seed)), np.ones(TILES * TILE, bool)
        expected, found = (outcome(each, x, known, 420) for each in (plain, fast))
        assert expected[0] is None
        assert found == expected
    assert len(replays) == count


CALLER = """using namespace AscendC; using namespace AscendC::Reg; using F = float;
#define AT(tensor) (__ubuf__ F*)(tensor).GetPhyAddr()
#define SYNC(event) SetFlag<HardEvent::event>(0); WaitFlag<HardEvent::event>(0);
__simd_vf__ void vf(__ubuf__ F* x, __ubuf__ F* y, uint64_t number, F factor) {
    RegTensor<F> a, b; MaskReg all = CreateMask<F>(); union { uint64_t number; F* pointer; } pun = {number};
    %s
}
__global__ __vector__ void k(__gm__ F* xs, __gm__ F* ys) {
    GlobalTensor<F> xGm, yGm; xGm.SetGlobalBuffer(xs); yGm.SetGlobalBuffer(ys);
    for (uint32_t tile = 0; tile < 6; ++tile) {
        LocalTensor<F> x(TPosition::VECCALC, 0, 512), y(TPosition::VECCALC, 2048, 512);
        DataCopy(x, xGm[tile * 512], 512); DataCopy(y, xGm, 512); SYNC(MTE2_V)
        %s
        SYNC(V_MTE3) DataCopy(yGm[(GetBlockIdx() * 6 + tile + 1) * 512], y, 512); SYNC(MTE3_MTE2)
    }
}"""
CALLS = {
    "a load through a punned pointer": (
        "Duplicate(a, *pun.pointer); StoreAlign(y, a, all);",
        "asc_vf_call<vf>(AT(x), AT(y), (uint64_t)xs + 4, 0.0f);",
        False,
    ),
    "a store through a punned pointer": (
        "*pun.pointer = factor; Duplicate(a, factor); StoreAlign(y, a, all);",
        "asc_vf_call<vf>(AT(x), AT(y), (uint64_t)ys + 4 + GetBlockIdx() * 512, 1.0f);",
        False,
    ),
    "the block's index": (
        "Duplicate(a, (F)block_idx); StoreAlign(y, a, all);",
        "asc_vf_call<vf>(AT(x), AT(y), 0, 0.0f);",
        False,
    ),
    "NaNs of other bits": (
        "Duplicate(a, factor); StoreAlign(y, a, all); Adds(b, a, factor, all); StoreAlign(y + 64, b, all);",
        "asc_vf_call<vf>(AT(x), AT(y), 0, __builtin_bit_cast(F, 0x7FC00000 + tile / 4));",
        True,
    ),
    "in place": (
        "for (uint16_t i = 0; i < 7; ++i) { LoadAlign(a, x + i * 64); Muls(b, a, factor, all);"
        " StoreAlign(y + i * 64, b, all); Add(a, a, b, all); } StoreAlign(y + 448, a, all);",
        "asc_vf_call<vf>(AT(tile % 2 ? x : y), AT(y), 0, 3.0f);",
        True,
    ),
    "one buffer, and then two alike": (
        "LoadAlign(a, x); LoadAlign(b, y + 64);",
        "auto make = [] { return LocalTensor<F>(TPosition::VECCALC, 8192, 512); };"
        " auto first = make(), second = tile < 5 ? first : make(); DataCopy(first, xGm, 128); SYNC(MTE2_V) SYNC(V_MTE2)"
        " if (tile == 5) DataCopy(first[8], xGm, 8); asc_vf_call<vf>(AT(first), AT(second), 0, 0.0f);",
        True,
    ),
}


@pytest.mark.parametrize(("body", "call", "is_replayed"), CALLS.values(), ids=CALLS)
def test_what_differs_between_calls_blocks_and_launches(replays, body, call, is_replayed):
    def launches(batched):
        source = Source(CALLER % (body, call), name="k.asc")
        kernel = Program(source, find_chip("Ascend950PR_9599"), batched=batched).kernel("k")
        for seed in range(2):
            x = np.random.default_rng(seed).normal(size=6 * 512).astype("f4")
            y = Buffer("y", 2 << 32, np.zeros(13 * 2048, "u1"), np.zeros(13 * 2048, bool))
            kernel.launch([Buffer("x", 1 << 32, x.view("u1"), np.ones(x.nbytes, bool), writable=False), y], 2)
            yield y.data.tobytes(), y.defined.tobytes()

    is_alike = list(launches(batched=False)) == list(launches(batched=True))
    assert is_alike
    assert bool(replays) == is_replayed
