import numpy as np
import pytest
from numpy.testing import assert_array_equal

from npurig.device.errors import CompileError

UNTOUCHED = 77


def ramp(dtype, size=1024):
    """That many bytes of distinct-looking elements, with every byte in use."""
    return np.random.default_rng(1).integers(0, 256, size, np.uint8).view(dtype)


def lanes(x):
    return 256 // x.itemsize


def then_untouched(values, size):
    return np.concatenate([values, np.full(size - len(values), UNTOUCHED, values.dtype)])


def zero_between(values, gap):
    return np.stack([values, *[np.zeros_like(values)] * gap], axis=1).ravel()


LOADS = {
    "NORM": ("u1 u2 u4 u8", lambda x, n: x[:n]),
    "BRC_B{}": ("u1 u2 u4", lambda x, n: np.full(n, x[0])),
    "US_B{}": ("u1 u2", lambda x, n: x[np.arange(n) // 2]),
    "DS_B{}": ("u1 u2", lambda x, n: x[: 2 * n : 2]),
    "UNPACK_B{}": ("u1 u2 u4", lambda x, n: zero_between(x[: n // 2], 1)),
    "UNPACK4_B{}": ("u1", lambda x, n: zero_between(x[: n // 4], 3)),
    "BLK": ("u2", lambda x, n: x[np.arange(n) % (n // 8)]),
    "E2B_B{}": ("u2 u4", lambda x, n: x[np.arange(n) // (n // 8)]),
}


@pytest.mark.parametrize(("dist", "dtype"), [(dist, each) for dist, row in LOADS.items() for each in row[0].split()])
def test_load_distributions(vf, dist, dtype):
    x = ramp(dtype)
    count, step = lanes(x), 32 // x.itemsize
    body = f"""for (uint16_t i = 0; i < 6; ++i) {{
        LoadAlign<T, LoadDist::DIST_{dist.format(8 * x.itemsize)}>(a, x + i * {step});
        StoreAlign(y + i * {count}, a, all); }}"""
    expected = np.concatenate([LOADS[dist][1](x[i * step :], count) for i in range(6)])
    assert_array_equal(vf(body, x, 6 * count), expected)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
def test_two_register_forms(vf, dtype):
    x = ramp(dtype, 512)
    count, bits = lanes(x), 8 * x.itemsize
    body = f"DataCopy<T, LoadDist::DIST_DINTLV_B{bits}>(a, b, x); DataCopy(y, a, all); DataCopy(y + {count}, b, all);"
    assert_array_equal(vf(body, x), np.concatenate([x[::2], x[1::2]]))
    body = f"""LoadAlign(a, x); LoadAlign(b, x + {count}); m = CreateMask<T, MaskPattern::ALLF>();
        StoreAlign<T, StoreDist::DIST_INTLV_B{bits}>(y, a, b, m);"""
    assert_array_equal(vf(body, x), x.reshape(2, -1).T.ravel())


@pytest.mark.parametrize(
    ("dist", "dtype", "lane", "every"),
    [
        ("NORM", "u8", "uint64_t", 1),
        ("NORM_B8", "u1", "uint8_t", 1),
        ("NORM_B16", "u2", "uint16_t", 1),
        ("NORM_B32", "u4", "uint32_t", 1),
        ("PACK_B16", "u1", "uint16_t", 2),
        ("PACK_B32", "u2", "uint32_t", 2),
        ("PACK_B64", "u4", "uint64_t", 2),
        ("PACK4_B32", "u1", "uint32_t", 4),
    ],
)
def test_store_distributions_obey_the_mask(vf, dist, dtype, lane, every):
    x = ramp(dtype, 256)
    body = f"LoadAlign(a, x); m = UpdateMask<{lane}>(n); StoreAlign<T, StoreDist::DIST_{dist}>(y, a, m);"
    assert_array_equal(vf(body, x, n=21), then_untouched(x[::every][:21], x.size))


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
def test_first_element_ignores_the_mask_and_the_block(vf, dtype):
    x = ramp(dtype, 2048)
    body = f"""m = CreateMask<T, MaskPattern::ALLF>(); for (uint16_t i = 0; i < 7; ++i) {{
        LoadAlign(a, x + i * {lanes(x)});
        StoreAlign<T, StoreDist::DIST_FIRST_ELEMENT_B{8 * x.itemsize}>(y + i, a, m); }}"""
    assert_array_equal(vf(body, x, 32), then_untouched(x[:: lanes(x)][:7], 32))


@pytest.mark.parametrize(
    "copy",
    [
        "LoadAlign<T, UPDATE>(a, x, 64); StoreAlign<T, UPDATE>(y, a, 64, m);",
        "DataCopy<T, PostLiteral::POST_MODE_NORMAL>(a, x, i * 64); DataCopy(y + i * 64, a, m);",
        "AddrReg at = CreateAddrReg<T>(i, 64); LoadAlign(a, x, at); StoreAlign(y, a, at, m);",
        "AddrReg at = CreateAddrReg<T>(1, 8, i, 64); DataCopy(a, x - 8, at); DataCopy(y - 8, a, at, m);",
        "LoadAlign<T, BLOCKS, UPDATE>(a, x, 1, 8, m); StoreAlign<T, BLOCKS, UPDATE>(y, a, 1, 8, m);",
        "DataCopy<T, BLOCKS, PostLiteral::POST_MODE_NORMAL>(a, x, 1, 8 * i, m);"
        "DataCopy<T, BLOCKS>(y + i * 64, a, 1, m);",
    ],
)
def test_addressing(vf, copy):
    x = ramp("u4", 2016)
    body = f"for (uint16_t i = 0; i < 8; ++i) {{ m = UpdateMask<T>(n); {copy} }}"
    assert_array_equal(vf(body, x, n=499), then_untouched(x[:499], x.size))


@pytest.mark.parametrize(
    ("pattern", "count"),
    [("ALL", 64), ("ALLF", 0), ("H", 32), ("Q", 16), ("VL3", 3), ("VL128", 64), ("M3", 0), ("M4", 0)],
)
def test_mask_patterns(vf, pattern, count):
    x, lane = ramp("u4", 256), np.arange(64)
    enabled = lane % int(pattern[1]) == 0 if pattern.startswith("M") else lane < count
    body = f"LoadAlign(a, x); m = CreateMask<T, MaskPattern::{pattern}>(); StoreAlign(y, a, m);"
    assert_array_equal(vf(body, x), np.where(enabled, x, UNTOUCHED))


def test_blocks_are_strided_and_one_lane_fetches_its_block(vf):
    x = ramp("u4", 224)  # the five disabled blocks lie outside it
    body = "m = UpdateMask<T>(n); LoadAlign<T, BLOCKS>(a, x, 3, m); StoreAlign(y, a, all);"
    assert_array_equal(vf(body, x, 64, n=17), np.concatenate([x.reshape(-1, 8)[::3].ravel(), np.zeros(40, "u4")]))
    expected = np.full((5, 8), UNTOUCHED, "u4")
    expected[0], expected[2], expected[4, 0] = x[:8], x[8:16], x[16]
    body = "m = UpdateMask<T>(n); LoadAlign(a, x); StoreAlign<T, BLOCKS>(y, a, 2, m);"
    assert_array_equal(vf(body, x, 40, n=17), expected.ravel())


@pytest.mark.parametrize(
    ("load", "store", "resample"),
    [
        ("NORM", "NORM", lambda bits: bits[:256]),
        ("US", "NORM", lambda bits: bits[np.arange(256) // 2]),
        ("DS", "NORM", lambda bits: bits[:512:2]),
        ("NORM", "PACK", lambda bits: bits[:256:2]),
    ],
)
def test_masks_in_memory(vf, load, store, resample):
    x = ramp("u1", 64)
    body = f"LoadAlign<T, MaskDist::DIST_{load}>(m, x); StoreAlign<T, MaskDist::DIST_{store}>(y, m);"
    expected = np.packbits(resample(np.unpackbits(x, bitorder="little")), bitorder="little")
    assert_array_equal(vf(body, x), then_untouched(expected, 64))


def test_a_mask_advances_by_bytes_and_its_low_bit_is_lane_zero(vf):
    x, z = ramp("u4", 1536), ramp("u4", 192)
    body = """for (uint16_t i = 0; i < 6; ++i) {
        LoadAlign<U, UPDATE>(m, z, 32); LoadAlign(a, x + i * 64); StoreAlign(y + i * 64, a, m); }"""
    enabled = (z[:, None] >> np.arange(0, 32, 4) & 1).ravel()
    assert_array_equal(vf(body, x, z=z), np.where(enabled, x, UNTOUCHED))


def test_a_stream_of_masks_keeps_one_bit_a_lane(vf):
    x = ramp("u4", 192)
    body = """for (uint16_t i = 0; i < 6; ++i) { LoadAlign(m, x + i * 8); StoreUnAlign(y, m, out); }
        StoreUnAlignPost(y, out, 0);"""
    expected = np.packbits(np.unpackbits(x.view("u1"), bitorder="little")[::4], bitorder="little").view("u4")
    assert_array_equal(vf(body, x), then_untouched(expected, x.size))


@pytest.mark.parametrize(
    ("count", "copy"),
    [
        (37, "LoadUnAlign(a, in, x, 37); StoreUnAlign(y, a, out, 37);"),
        (64, "DataCopyUnAlign(a, in, x + i * 64); DataCopyUnAlign(y, a, out, 64);"),
        (5, "Load(a, x + i * 5); Store(y + i * 5, a, 5);"),
        (64, "Load(a, x + i * 64); Store(y + i * 64, a);"),
    ],
)
def test_unaligned_streams(vf, count, copy):
    x = ramp("u4", 2112)
    body = f"""x += 3; y += 1; LoadUnAlignPre(in, x);
        for (uint16_t i = 0; i < 8; ++i) {{ {copy} }} StoreUnAlignPost(y, out, 0);"""
    expected = np.full(x.size, UNTOUCHED, "u4")
    expected[1 : 1 + 8 * count] = x[3 : 3 + 8 * count]
    assert_array_equal(vf(body, x), expected)


def test_unaligned_streams_by_address_register(vf):
    x = ramp("u4", 1312)
    body = """x += 3; y += 3; AddrReg at; for (uint16_t i = 0; i < 5; ++i) { at = CreateAddrReg<T>(i, 64);
        LoadUnAlignPre(in, x, at); LoadUnAlign(a, in, x, at, 0); StoreUnAlign(y, a, out, at); }
        StoreUnAlignPost(y, out, at);"""
    assert_array_equal(vf(body, x), np.where((np.arange(328) >= 3) & (np.arange(328) < 323), x, UNTOUCHED))


def test_squeezed_lanes_are_stored_end_to_end(vf):
    x = ramp("u4", 768)
    body = """ClearSpr<SpecialPurposeReg::AR>(); m = CreateMask<T, MaskPattern::M3>();
        for (uint16_t i = 0; i < 3; ++i) {
            LoadAlign(a, x + i * 64); Squeeze<T, GatherMaskMode::STORE_REG>(b, a, m); StoreUnAlign(y, b, out); }
        StoreUnAlignPost(y, out);"""
    assert_array_equal(vf(body, x), then_untouched(x.reshape(3, 64)[:, ::3].ravel(), x.size))


def test_a_pair_holds_low_words_and_high_words(vf):
    x = ramp("u8", 512)
    body = """RegTensor<T, RegTraitNumTwo> pair, copy; LoadAlign(pair, x); copy = pair; LoadAlign(pair, y);
        LocalMemBar<MemType::VEC_LOAD, MemType::VEC_STORE>();
        StoreAlign((__ubuf__ U*)y, (RegTensor<U>&)copy.reg[1], all);
        StoreAlign((__ubuf__ U*)y + 64, (RegTensor<U>&)copy, all);"""
    assert_array_equal(vf(body, x).view("u4"), np.concatenate([x >> np.uint64(32), x]).astype("u4"))


@pytest.mark.parametrize(
    "copy",
    [
        "m = UpdateMask<T, RegTraitNumTwo>(n);"
        "LoadAlign<T, UPDATE>(pair, x, 64); StoreAlign<T, UPDATE>(y, pair, 64, m);",
        "LoadUnAlignPre(in, x); LoadUnAlign(pair, in, x, 50); StoreUnAlign(y, pair, out, 50);",
    ],
)
def test_pairs_in_a_loop(vf, copy):
    x = ramp("u8", 3072)
    body = (
        f"RegTensor<T, RegTraitNumTwo> pair; for (uint16_t i = 0; i < 7; ++i) {{ {copy} }} StoreUnAlignPost(y, out, 0);"
    )
    assert_array_equal(vf(body, x, n=350), then_untouched(x[:350], x.size))


INDEXED = [("u2", "u2", 1), ("u4", "u4", 1), ("u8", "u4", 1), ("u8", "u8", 1), ("u8", "u4", 2), ("u8", "u8", 2)]


@pytest.mark.parametrize(("dtype", "index", "registers"), INDEXED)
def test_gather_and_scatter(vf, dtype, index, registers):
    x = ramp(dtype, 1536 * registers)
    order, count, n = np.random.default_rng(2).permutation(x.size), lanes(x) * registers, x.size - 5
    trait = ("RegTraitNumOne", "RegTraitNumTwo")[registers - 1]
    loop = f"""RegTensor<T, {trait}> r; RegTensor<U, {trait if index == "u8" else "RegTraitNumOne"}> at;
        for (uint16_t i = 0; i < 6; ++i) {{ m = UpdateMask<T, {trait}>(n); LoadAlign(at, z + i * {count}); """
    gathered = vf(f"{loop} Gather(r, x, at, m); StoreAlign(y + i * {count}, r, all); }}", x, z=order.astype(index), n=n)
    assert_array_equal(gathered, np.concatenate([x[order[:n]], np.zeros(5, dtype)]))
    expected = np.full(x.size, UNTOUCHED, dtype)
    expected[order[:n]] = x[:n]
    body = f"{loop} LoadAlign(r, x + i * {count}); DataCopyScatter(y, r, at, m); }}"
    assert_array_equal(vf(body, x, z=order.astype(index), n=n), expected)


def test_bytes_are_gathered_without_their_sign_and_scattered_from_even_lanes(vf):
    x, order = ramp("i1", 256), np.arange(128, dtype="u2")[::-1]
    body = """RegTensor<int16_t> wide; LoadAlign(index, z); DataCopyGather(wide, x, index, all);
        StoreAlign((__ubuf__ int16_t*)y, wide, all);"""
    assert_array_equal(vf(body, x, z=order).view("i2"), x.view("u1")[order])
    body = "LoadAlign(index, z); LoadAlign(a, x); Scatter(y, a, index, all);"
    assert_array_equal(vf(body, x, 128, z=order), x[::2][::-1])


def test_blocks_are_gathered_by_byte_offset(vf):
    x, blocks = ramp("u2"), np.array([31, 0, 0, 7, 2, 9, 30, 1], "u4")
    body = "LoadAlign(index, z); m = UpdateMask<T>(n); GatherB(a, x, index, m); StoreAlign(y, a, all);"
    expected = x.reshape(-1, 16)[blocks].ravel() * (np.arange(128) < 100)
    assert_array_equal(vf(body, x, 128, z=blocks * 32, n=100), expected)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("LoadAlign(index, x);", "is given a register of uint32_t"),
        ("LoadAlign<T, LoadDist::DIST_DINTLV_B32>(a, x);", "does not take DIST_DINTLV_B32"),
        ("LoadAlign<T, LoadDist::DIST_NORM>(a, b, x);", "does not take DIST_NORM"),
        ("StoreAlign<T, StoreDist::DIST_INTLV_B32>(y, a, all);", "does not take DIST_INTLV_B32"),
        ("StoreAlign<T, MaskDist::DIST_DS>(y, all);", "does not take DIST_DS"),
        ("RegTensor<int32_t> at; Gather(a, x, at, all);", "does not take int32_t"),
        ("RegTensor<half> h; Gather(h, x, index, all);", "cannot fill a register of half from float"),
        ("RegTensor<int64_t, RegTraitNumTwo> p; Load(p, (__ubuf__ int64_t*)x);", "does not take RegTraitNumTwo"),
        ("RegTensor<int64_t> p; LoadAlign<int64_t, BLOCKS>(p, (__ubuf__ int64_t*)x, 1, all);", "does not take int64_t"),
        ("LocalMemBar<MemType::VEC_LOAD, MemType::VEC_LOAD>();", "takes VEC_STORE or SCALAR_STORE"),
    ],
)
def test_what_the_headers_reject(vf, body, words):
    with pytest.raises(CompileError, match=words):
        vf(body, np.zeros(64, np.float32))


def test_dumping_a_register_leaves_it_as_it_is(vf):
    dumps = "asc_dump_reg<T>(a, 1, 64); asc_dump<T>(a, 2, 8); asc_dump<T>(x, 3, 8);"
    x = np.arange(64, dtype=np.float32)
    assert vf(f"LoadAlign(a, x); {dumps} StoreAlign(y, a, all);", x).tolist() == x.tolist()
