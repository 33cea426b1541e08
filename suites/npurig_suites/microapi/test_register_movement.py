"""Shuffles of registers and masks that the generator never emits."""

import numpy as np
import pytest

from npurig_suites.microapi.by_hand import ITERATIONS, alternating, check_lines, lanes, loop_inputs, random_bytes

pytestmark = pytest.mark.npu_needs("register-api")

WIDTHS = ["uint8", "uint16", "uint32"]
MASKS_FROM_A_AND_B = f"LoadAlign(p, in + i * LANES); LoadAlign(q, in + ({ITERATIONS} + i) * LANES); MaskReg r, s;"


def bits_of(register):
    return np.unpackbits(register.view(np.uint8), bitorder="little").astype(bool)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_interleaving(device, rng, dtype):
    """A result may take the place of a source."""
    formulas = {
        "DeInterleave(d, e, a, b)": lambda a, b, c, m: np.concatenate([a[::2], b[::2]]),
        "Move(e, a); DeInterleave(e, d, e, b)": lambda a, b, c, m: np.concatenate([a[1::2], b[1::2]]),
        "Move(e, b); Interleave(d, e, a, e)": lambda a, b, c, m: alternating(a, b)[: len(a)],
        "Move(e, a); Interleave(e, d, e, b)": lambda a, b, c, m: alternating(a, b)[len(a) :],
    }
    check_lines(device, rng, random_bytes(rng, dtype, 3, ITERATIONS), formulas)


@pytest.mark.parametrize(("narrow", "wide"), [("int8", "int16"), ("uint16", "uint32"), ("int32", "int64")])
def test_unpack_extends_by_the_type(device, rng, narrow, wide):
    formulas = {
        "UnPack(d, a)": lambda a, b, c, m: a[: lanes(wide)],
        "UnPack<U, T, HighLowPart::HIGHEST>(d, a)": lambda a, b, c, m: a[lanes(wide) :],
    }
    check_lines(device, rng, random_bytes(rng, narrow, 3, ITERATIONS), formulas, wide)


@pytest.mark.parametrize(("wide", "narrow"), [("uint16", "uint8"), ("int32", "uint16")])
def test_pack_keeps_the_low_half_of_each_lane(device, rng, wide, narrow):
    formulas = {
        "Pack(d, a)": lambda a, b, c, m: a,
        "Pack<U, T, HighLowPart::HIGHEST>(d, a)": lambda a, b, c, m: np.concatenate([np.zeros_like(a), a]),
    }
    check_lines(device, rng, random_bytes(rng, wide, 3, ITERATIONS), formulas, narrow)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_gather_squeeze_and_unsqueeze(device, rng, dtype):
    formulas = {
        "Gather(d, a, b)": lambda a, b, c, m: a[b.astype(np.int64) % len(a)],
        "Squeeze(d, a, m)": lambda a, b, c, m: a[m],
        "Duplicate(d, 0); Unsqueeze(d, m)": lambda a, b, c, m: m.cumsum() - m,
    }
    check_lines(device, rng, random_bytes(rng, dtype, 3, ITERATIONS), formulas)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "float16"])
def test_arange(device, rng, dtype):
    rising = np.arange(lanes(dtype))
    formulas = {"Arange(d, (T)-5)": lambda *_: rising - 5}
    if dtype != "int64":  # Huawei's header counts down from the end of a pair of registers
        formulas["Arange<T, IndexOrder::DECREASE_ORDER>(d, (T)5)"] = lambda *_: rising[::-1] + 5
    check_lines(device, rng, loop_inputs(rng, dtype), formulas)


def check_masks(device, rng, formulas, dtype="uint8", start=""):
    """Each line leaves a mask in `r`, which is stored as ones and zeros."""
    lines = {f"{'' if at else start} {line}; Duplicate(d, (U)1, r)": formulas[line] for at, line in enumerate(formulas)}
    check_lines(device, rng, random_bytes(rng, dtype, 3, ITERATIONS), lines)


@pytest.mark.parametrize("dtype", [*WIDTHS, "uint64"])
def test_mask_patterns(device, rng, dtype):
    lane = np.arange(lanes(dtype))
    patterns = {"ALLF": lane < 0, "H": lane < len(lane) // 2, "Q": lane < len(lane) // 4}
    patterns |= {f"M{step}": lane % step == 0 for step in (3, 4)}
    counts = {"uint8": (64, 128), "uint16": (16, 32), "uint32": (3, 4, 8), "uint64": (1, 2)}[dtype]
    patterns |= {f"VL{count}": lane < count for count in counts}
    formulas = {f"r = CreateMask<T, MaskPattern::{name}>()": lambda *_, it=it: it for name, it in patterns.items()}
    check_masks(device, rng, formulas, dtype, "MaskReg r;")


def of_masks(formula):
    return lambda a, b, c, m: formula(bits_of(a)[:256], bits_of(b)[:256], m)


def test_mask_logic_obeys_its_own_mask(device, rng):
    formulas = {
        "And(r, p, q, m)": of_masks(lambda p, q, m: p & q & m),
        "MaskOr(r, p, q, m)": of_masks(lambda p, q, m: (p | q) & m),
        "Xor(r, p, q, m)": of_masks(lambda p, q, m: (p ^ q) & m),
        "Not(r, p, m)": of_masks(lambda p, q, m: ~p & m),
        "MaskSel(r, p, q, m)": of_masks(lambda p, q, m: np.where(m, p, q)),
        "Move(r, q, m)": of_masks(lambda p, q, m: q & m),
    }
    check_masks(device, rng, formulas, start=MASKS_FROM_A_AND_B)


def test_mask_shuffles(device, rng):
    def groups(size, *masks):
        return np.stack([mask.reshape(-1, size) for mask in masks], axis=1).ravel()

    formulas = {
        "Pack(r, p)": of_masks(lambda p, q, m: p[::2]),
        "MaskPack<HighLowPart::HIGHEST>(r, p)": of_masks(lambda p, q, m: np.concatenate([np.zeros(128), p[::2]])),
        "UnPack(r, p)": of_masks(lambda p, q, m: alternating(p[:128], 0)),
        "MaskUnPack<HighLowPart::HIGHEST>(r, p)": of_masks(lambda p, q, m: alternating(p[128:], 0)),
        "Interleave<uint8_t>(r, s, p, q)": of_masks(lambda p, q, m: groups(1, p, q)[:256]),
        "Move(s, p); Interleave<float>(s, r, s, q)": of_masks(lambda p, q, m: groups(4, p, q)[256:]),
        "DeInterleave<uint8_t>(s, r, p, q)": of_masks(lambda p, q, m: np.concatenate([p[1::2], q[1::2]])),
        "MaskDeInterleave<half>(r, s, p, q)": of_masks(lambda p, q, m: np.concatenate([p, q]).reshape(-1, 2)[::2]),
    }
    check_masks(device, rng, formulas, start=MASKS_FROM_A_AND_B)


def test_masks_from_memory(device, rng):
    formulas = {
        "LoadAlign<T, MaskDist::DIST_US>(r, in + i * LANES + 16)": lambda a, b, c, m: bits_of(a)[128:256].repeat(2),
        "LoadAlign<T, MaskDist::DIST_DS>(r, in + i * LANES)": lambda a, b, c, m: bits_of(a)[:512:2],
    }
    check_masks(device, rng, formulas, start="MaskReg r;")


@pytest.mark.parametrize("dtype", WIDTHS[1:])
def test_a_mask_from_the_bits_of_a_register(device, rng, dtype):
    formulas = {
        f"MaskGenWithRegTensor<T, {at}>(r, a)": lambda a, b, c, m, at=at: bits_of(a).reshape(-1, len(a))[at]
        for at in (0, 5, np.iinfo(dtype).bits - 1)
    }
    check_masks(device, rng, formulas, dtype, "MaskReg r;")


@pytest.mark.parametrize("dtype", WIDTHS[1:])
def test_a_mask_from_the_vector_mask(device, rng, dtype):
    high, low = 0x0123456789ABCDEF * (dtype == "uint16"), 0xF0E1D2C3B4A59687
    enabled = [(high << 64 | low) >> lane & 1 for lane in range(lanes(dtype))]
    formulas = {"p = MoveMask<T>(); Duplicate(d, (U)1, p)": lambda *_: np.array(enabled)}
    check_lines(
        device, rng, loop_inputs(rng, dtype), formulas, setup=f"AscendC::SetVectorMask<T>({high}ULL, {low}ULL);"
    )
