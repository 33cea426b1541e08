"""Loads and stores that the generator never emits. Each runs in a loop, as in real code."""

import numpy as np
import pytest

from npurig_suites.microapi.by_hand import (
    ITERATIONS,
    UNTOUCHED,
    alternating,
    check_lines,
    lanes,
    one_of,
    random_bytes,
    run,
    written,
    zeroed,
)
from npurig_suites.microapi.data import check

pytestmark = pytest.mark.npu_needs("register-api")

WIDTHS = ["uint8", "uint16", "uint32"]
LOOP = f"for (uint16_t i = 0; i < {ITERATIONS}; i++)"


def with_masks(rng, data):
    """The data with a register of masks after it, one for each iteration; and their lanes."""
    masks = random_bytes(rng, data.dtype, 1)
    bits = np.unpackbits(masks.view(np.uint8), bitorder="little").reshape(8, 256)[:ITERATIONS].astype(bool)
    return np.concatenate([data, masks]), f"LoadAlign(m, in + {data.size} + i * LANES / 8);", bits


@pytest.mark.parametrize("dtype", WIDTHS)
def test_load_distributions(device, rng, dtype):
    bits, count = dtype[4:], lanes(dtype)
    forms = {
        "BLK": (count // 8, lambda x: np.tile(x[: count // 8], 8)),
        f"BRC_B{bits}": (3, lambda x: np.full(count, x[0])),
        f"UNPACK_B{bits}": (count // 8, lambda x: alternating(x[: count // 2], 0)),
    }
    if dtype != "uint32":
        forms[f"US_B{bits}"] = count // 8, lambda x: x[: count // 2].repeat(2)
        forms[f"DS_B{bits}"] = count // 8, lambda x: x[: 2 * count : 2]
    if dtype != "uint8":
        forms[f"E2B_B{bits}"] = 8, lambda x: x[:8].repeat(count // 8)
    data = random_bytes(rng, dtype, 3)
    body = "".join(
        f"LoadAlign<T, LoadDist::DIST_{name}>(d, in + i * {step});"
        f" StoreAlign(out + ({at * ITERATIONS} + i) * LANES, d, all);"
        for at, (name, (step, _)) in enumerate(forms.items())
    )
    results = run(device, f"{LOOP} {{ {body} }}", data, count=len(forms) * ITERATIONS).reshape(
        len(forms), ITERATIONS, -1
    )
    for (name, (step, formula)), result in zip(forms.items(), results, strict=True):
        check(result, np.stack([formula(data.ravel()[i * step :]) for i in range(ITERATIONS)]), "exact", name)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_interleaving_in_memory(device, rng, dtype):
    """The interleaving store ignores its mask."""
    data = random_bytes(rng, dtype, 2 * ITERATIONS)
    body = f"""m = CreateMask<T, MaskPattern::VL1>(); {LOOP} {{
        LoadAlign<T, LoadDist::DIST_DINTLV_B{dtype[4:]}>(d, e, in + 2 * i * LANES);
        StoreAlign(out + 3 * i * LANES, d, all);
        StoreAlign<T, StoreDist::DIST_INTLV_B{dtype[4:]}>(out + (3 * i + 1) * LANES, e, d, m); }}"""
    parts = [part for x in data.reshape(ITERATIONS, -1) for part in (x[::2], alternating(x[1::2], x[::2]))]
    check(run(device, body, data, count=3 * ITERATIONS), written(dtype, *parts, count=3 * ITERATIONS), "exact")


STORES = {"NORM_B8": (1, 1), "NORM_B16": (2, 2), "NORM_B32": (4, 4), "PACK_B16": (2, 1), "PACK_B32": (4, 2)}
STORES |= {"PACK_B64": (8, 4), "PACK4_B32": (4, 1), "FIRST_ELEMENT_B8": (256, 1), "FIRST_ELEMENT_B16": (256, 2)}
"""The bytes of a lane, and how many of them are stored."""


@pytest.mark.parametrize("name", STORES)
def test_store_distributions(device, rng, name):
    data = random_bytes(rng, "uint8", ITERATIONS)
    given, load_mask, bits = with_masks(rng, data)
    stores = [
        f"""StoreAlign<uint{8 * kept}_t, StoreDist::DIST_{each}>((__ubuf__ uint{8 * kept}_t *)(out + i * LANES),
            (RegTensor<uint{8 * kept}_t> &)a, m);"""
        for each, (_, kept) in STORES.items()
    ]
    body = f"{LOOP} {{ {load_mask} LoadAlign(a, in + i * LANES); {one_of(stores)} }}"
    (width, kept), expected = STORES[name], written("uint8", count=ITERATIONS)
    enabled = bits[:, ::width].repeat(kept, axis=1) | name.startswith("FIRST")
    expected[:, : enabled.shape[1]] = np.where(
        enabled, data.reshape(ITERATIONS, -1, width)[..., :kept].reshape(ITERATIONS, -1), UNTOUCHED
    )
    check(run(device, body, given, count=ITERATIONS, which=list(STORES).index(name)), expected, "exact")


def test_blocks_with_a_stride(device, rng):
    """One enabled lane loads its whole block, but stores only itself."""
    data = random_bytes(rng, "uint32", 4)
    given, load_mask, bits = with_masks(rng, data)
    body = f"""__ubuf__ T *source = in; __ubuf__ T *target = out + {ITERATIONS} * LANES; uint32_t count = 41;
        p = UpdateMask<T>(count); {LOOP} {{ {load_mask}
        LoadAlign<T, BLOCKS, UPDATE>(d, source, 3, 2, p); StoreAlign(out + i * LANES, d, all);
        StoreAlign<T, BLOCKS, UPDATE>(target, d, 2, 16, m); }}"""
    loaded = np.stack(
        [zeroed(data.reshape(-1, 8)[2 * i :: 3][:8].ravel(), np.arange(64) < 48) for i in range(ITERATIONS)]
    )
    expected = written("uint32", loaded, count=3 * ITERATIONS)
    expected[ITERATIONS:].reshape(-1, 8)[::2] = np.where(bits[:, ::4], loaded, UNTOUCHED).reshape(-1, 8)
    check(run(device, body, given, count=3 * ITERATIONS), expected, "exact")


ADDRESSING = {
    "post-update": "LoadAlign<T, UPDATE>(d, source, 48); StoreAlign<T, UPDATE>(target, d, LANES, m);",
    "offset": "DataCopy<T, PostLiteral::POST_MODE_NORMAL>(d, source, 48 * i); DataCopy(out + i * LANES, d, m);",
    "address register": """AddrReg from = CreateAddrReg<T>(1, 16, i, 48), to = CreateAddrReg<T>(i, LANES);
        LoadAlign(d, in, from); StoreAlign(out, d, to, m);""",
    "address register of four loops": """AddrReg from = CreateAddrReg<T>(2, 8, i, 16, 0, 99, i, 32);
        DataCopy(d, in, from); StoreAlign(out + i * LANES, d, m);""",
    "no alignment": "Load(d, in + 16 + 48 * i); StoreAlign(out + i * LANES, d, m);",
}


@pytest.mark.parametrize("form", ADDRESSING)
def test_addressing(device, rng, form):
    """The count runs out before the loop does, so the last iteration stores nothing."""
    data, count = random_bytes(rng, "uint16", 4), int(rng.integers(3 * 128, 4 * 128))
    loops = [f"{LOOP} {{ m = UpdateMask<T>(n); {each} }}" for each in ADDRESSING.values()]
    body = f"__ubuf__ T *source = in + 16; __ubuf__ T *target = out; {one_of(loops)}"
    rows = np.concatenate([data.ravel()[16 + 48 * i :][:128] for i in range(ITERATIONS)])
    result = run(device, body, data, count=ITERATIONS, which=list(ADDRESSING).index(form), n=count)
    check(result, written("uint16", rows[:count], count=ITERATIONS), "exact")


@pytest.mark.parametrize("dtype", [*WIDTHS, "uint64"])
def test_unaligned_streams(device, rng, dtype):
    data, kept = random_bytes(rng, dtype, ITERATIONS + 1), int(rng.integers(1, lanes(dtype)))
    body = f"""__ubuf__ T *source = in + 3; __ubuf__ T *target = out + 5;
        UnalignRegForLoad loaded; UnalignRegForStore held; LoadUnAlignPre(loaded, source);
        {LOOP} {{ LoadUnAlign(d, loaded, source, LANES - 3); StoreUnAlign(target, d, held, n); }}
        StoreUnAlignPost(target, held, 0);"""
    rows = [data.ravel()[3 + i * (lanes(dtype) - 3) :][:kept] for i in range(ITERATIONS)]
    check(run(device, body, data, count=6, n=kept), written(dtype, [UNTOUCHED] * 5, *rows, count=6), "exact")


STREAMS = {
    "by pointer": "DataCopyUnAlign(d, loaded, source + i * LANES); DataCopyUnAlign(target, d, held, LANES);",
    "by address register": """at = CreateAddrReg<T>(i, LANES); LoadUnAlignPre(loaded, source, at);
        LoadUnAlign(d, loaded, source, at, 0); StoreUnAlign(target, d, held, at);""",
    "whole registers": "Load(d, source + i * LANES); Store(target + i * LANES, d);",
    "parts of registers": "Load(d, source + i * LANES); Store(target + i * LANES, d, 9);"
    " Load(e, source + i * LANES + 9); Store(target + i * LANES + 9, e, LANES - 9);",
}


@pytest.mark.parametrize("form", STREAMS)
def test_other_unaligned_copies(device, rng, form):
    data = random_bytes(rng, "uint32", ITERATIONS + 1)
    ends = ["StoreUnAlignPost(target, held, 0);", "StoreUnAlignPost(target, held, at);", "", ""]
    body = """__ubuf__ T *source = in + 3; __ubuf__ T *target = out + 5; AddrReg at;
        UnalignRegForLoad loaded; UnalignRegForStore held; LoadUnAlignPre(loaded, source);"""
    body += one_of(f"{LOOP} {{ {each} }} {end}" for each, end in zip(STREAMS.values(), ends, strict=True))
    expected = written("uint32", [UNTOUCHED] * 5, data.ravel()[3:][: 64 * ITERATIONS], count=6)
    check(run(device, body, data, count=6, which=list(STREAMS).index(form)), expected, "exact")


def test_squeezed_lanes_are_stored_end_to_end(device, rng):
    data = random_bytes(rng, "uint32", ITERATIONS)
    given, load_mask, bits = with_masks(rng, data)
    body = f"""UnalignRegForStore held; ClearSpr<AscendC::SpecialPurposeReg::AR>(); {LOOP} {{ {load_mask}
        LoadAlign(a, in + i * LANES); Squeeze<T, GatherMaskMode::STORE_REG>(d, a, m); StoreUnAlign(out, d, held); }}
        StoreUnAlignPost(out, held);"""
    check(run(device, body, given, count=ITERATIONS), written("uint32", data[bits[:, ::4]], count=ITERATIONS), "exact")


def test_masks_to_memory(device, rng):
    """A pointer to masks moves by bytes, and a stream of them keeps one bit for each lane."""
    data = random_bytes(rng, "uint32", 1)
    body = f"""__ubuf__ T *source = in; __ubuf__ T *target = out + 2 * LANES; UnalignRegForStore held; {LOOP} {{
        LoadAlign<T, UPDATE>(m, source, 32); StoreAlign(out + i * 8, m);
        StoreAlign<T, MaskDist::DIST_PACK>(out + LANES + i * 4, m); StoreUnAlign(target, m, held); }}
        StoreUnAlignPost(target, held, 0);"""
    bits, expected = np.unpackbits(data.view(np.uint8), bitorder="little")[: 256 * ITERATIONS], written("uint32")
    for row, step in zip(expected, (1, 2, 4), strict=False):
        row[: 8 * ITERATIONS // step] = np.packbits(bits[::step], bitorder="little").view(np.uint32)
    check(run(device, body, data), expected, "exact")


def test_a_pair_holds_low_words_and_high_words(device, rng):
    data, count = random_bytes(rng, "uint64", 2 * ITERATIONS), int(rng.integers(4 * 64, 5 * 64))
    body = f"""RegTensor<T, RegTraitNumTwo> x; {LOOP} {{ m = UpdateMask<T, RegTraitNumTwo>(n);
        LoadAlign(x, in + i * 64); StoreAlign(out + {2 * ITERATIONS} * LANES + i * 64, x, m);
        StoreAlign((__ubuf__ uint32_t *)out + i * 128, (RegTensor<uint32_t> &)x.reg[0], all);
        StoreAlign((__ubuf__ uint32_t *)out + i * 128 + 64, (RegTensor<uint32_t> &)x.reg[1], all); }}"""
    words = np.ascontiguousarray(data.view(np.uint32).reshape(ITERATIONS, 64, 2).transpose(0, 2, 1)).view(np.uint64)
    expected = written("uint64", words, data.ravel()[:count], count=4 * ITERATIONS)
    check(run(device, body, data, count=4 * ITERATIONS, n=count), expected, "exact")


def test_a_pair_is_gathered_scattered_and_streamed(device, rng):
    data, order = random_bytes(rng, "uint64", 2 * ITERATIONS), rng.permutation(64 * ITERATIONS).astype(np.uint32)
    body = f"""RegTensor<T, RegTraitNumTwo> x, y; RegTensor<uint32_t> at;
        m = CreateMask<T, MaskPattern::ALL, RegTraitNumTwo>();
        __ubuf__ T *source = in + 1; __ubuf__ T *target = out + {data.size};
        UnalignRegForLoad loaded; UnalignRegForStore held; LoadUnAlignPre(loaded, source); {LOOP} {{
        LoadAlign(at, (__ubuf__ uint32_t *)(in + {data.size}) + i * 64); Gather(x, in, at, m);
        StoreUnAlign(target, x, held, 64); LoadUnAlign(y, loaded, source, 64); Scatter(out, y, at, m); }}
        StoreUnAlignPost(target, held, 0);"""
    given = np.concatenate([data.ravel(), order.view(np.uint64)])
    expected = written("uint64", given[1:][np.argsort(order)], given[order], count=4 * ITERATIONS)
    check(run(device, body, given, count=4 * ITERATIONS), expected, "exact")


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_gather(device, rng, dtype):
    """A disabled lane may hold any index."""
    data = random_bytes(rng, dtype, 3, ITERATIONS)
    data[1] = rng.integers(0, data.size, data.shape[1:])
    formulas = {
        "Select(b, b, a, m); Gather(d, in, b, m)": lambda a, b, c, m: zeroed(data.ravel()[b.astype(np.int64)], m),
    }
    check_lines(device, rng, data, formulas)


def test_bytes_are_gathered_without_their_sign(device, rng):
    data = random_bytes(rng, "uint16", 3, ITERATIONS)
    data[1] = rng.integers(0, data.nbytes, data.shape[1:])
    line = "Gather(d, (__ubuf__ int8_t *)in, b, m)"
    check_lines(device, rng, data, {line: lambda a, b, c, m: zeroed(data.view(np.uint8).ravel()[b], m)}, "int16")


def test_blocks_are_gathered_by_byte_offset(device, rng):
    data = random_bytes(rng, "uint32", 3, ITERATIONS)
    data[1] = 32 * rng.integers(0, data.size // 8, data.shape[1:])
    formulas = {"GatherB(d, in, b, m)": lambda a, b, c, m: zeroed(data.reshape(-1, 8)[b[:8] // 32].ravel(), m)}
    check_lines(device, rng, data, formulas)


@pytest.mark.parametrize(
    ("dtype", "index"), [("uint8", "uint16"), ("uint16", "uint16"), ("uint32", "uint32"), ("uint64", "uint64")]
)
def test_scatter(device, rng, dtype, index):
    """Bytes are taken from the even lanes."""
    data, expected = random_bytes(rng, dtype, ITERATIONS), written(dtype, count=ITERATIONS)
    places = rng.permutation(data.size)[: ITERATIONS * lanes(index)].reshape(ITERATIONS, -1)
    given, load_mask, bits = with_masks(rng, np.concatenate([data, places.astype(index).view(dtype)]))
    body = f"""RegTensor<{index}_t> at; {LOOP} {{ {load_mask} LoadAlign(a, in + i * LANES);
        LoadAlign(at, (__ubuf__ {index}_t *)(in + ({ITERATIONS} + i) * LANES)); Scatter(out, a, at, m); }}"""
    enabled = bits[:, :: np.dtype(index).itemsize]
    expected.ravel()[places[enabled]] = data[:, :: lanes(dtype) // lanes(index)][enabled]
    check(run(device, body, given, count=ITERATIONS), expected, "exact")
