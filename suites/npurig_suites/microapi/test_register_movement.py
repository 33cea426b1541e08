"""Loads, stores, masks and shuffles that the generator never emits, in small kernels of their own."""

import numpy as np
import pytest

from npurig_suites.microapi._by_hand import UNTOUCHED, registers, run, written
from npurig_suites.microapi._data import check

pytestmark = pytest.mark.npu_needs("register-api")

WIDTHS = ["uint8", "uint16", "uint32"]


def store_each(*lines):
    """Runs each line, and stores `d` after it in the next register of the output."""
    return "\n".join(f"{line}; StoreAlign(out + {k} * 256 / sizeof(U), d, all);" for k, line in enumerate(lines))


def test_load_distributions(device, rng):
    data = registers(rng, "uint16")
    flat = data.ravel()
    body = store_each(
        *(f"LoadAlign<T, LoadDist::DIST_{it}>(d, in + 16)" for it in ("BLK", "E2B_B16", "US_B16", "DS_B16"))
    )
    expected = np.tile(flat[16:32], 8), flat[16:24].repeat(16), flat[16:80].repeat(2), flat[16:272:2]
    check(run(device, body, data), written("uint16", *expected), "exact")


@pytest.mark.parametrize("dtype", WIDTHS)
def test_interleaving_in_memory(device, rng, dtype):
    data = registers(rng, dtype)
    body = f"""
        LoadAlign<T, LoadDist::DIST_DINTLV_B{dtype[4:]}>(d, e, in);
        StoreAlign(out, d, all); StoreAlign(out + LANES, e, all);
        StoreAlign<T, StoreDist::DIST_INTLV_B{dtype[4:]}>(out + 2 * LANES, a, b, all);"""
    check(run(device, body, data), written(dtype, data[:2].reshape(-1, 2).T, data[:2].T), "exact")


@pytest.mark.parametrize("dtype", WIDTHS)
def test_interleaving_in_registers(device, rng, dtype):
    data = registers(rng, dtype)
    body = store_each("DeInterleave(d, e, a, b)", "Move(d, e)", "Interleave(d, e, a, b)", "Move(d, e)")
    check(run(device, body, data), written(dtype, data[:2].reshape(-1, 2).T, data[:2].T), "exact")


def test_pack_and_unpack(device, rng):
    narrow, wide = registers(rng, "int16"), registers(rng, "int32")
    body = store_each(*(f"UnPack<U, T, HighLowPart::{part}>(d, a)" for part in ("LOWEST", "HIGHEST")))
    check(run(device, body, narrow, "int32"), written("int32", narrow[0]), "exact")
    body = "MaskReg low = CreateMask<U, MaskPattern::H>(); Pack(d, a); StoreAlign(out, d, low);"
    check(run(device, body, wide, "uint16"), written("uint16", wide[0]), "exact")


def test_blocks_with_a_stride(device, rng):
    data = registers(rng, "float32")
    body = """
        LoadAlign<T, DataCopyMode::DATA_BLOCK_COPY>(d, in, 3, all);
        StoreAlign<T, DataCopyMode::DATA_BLOCK_COPY>(out, d, 2, all);"""
    expected = written("float32", [])
    expected.reshape(-1, 8)[:16:2] = data.reshape(-1, 8)[:24:3]
    check(run(device, body, data), expected, "exact")


def test_moving_pointers_and_address_registers(device, rng):
    data = registers(rng, "int32")
    body = """
        __ubuf__ T *source = in + 8;
        for (uint16_t i = 0; i < 2; i++) {
            for (uint16_t j = 0; j < 2; j++) {
                AddrReg offset = CreateAddrReg<T>(i, LANES, j, 2 * LANES);
                LoadAlign<T, PostLiteral::POST_MODE_UPDATE>(d, source, 40);
                StoreAlign(out, d, offset, all);
            }
        }"""
    check(run(device, body, data), written("int32", *(data.ravel()[8 + 40 * k :][:64] for k in (0, 2, 1, 3))), "exact")


@pytest.mark.parametrize("dtype", WIDTHS)
def test_unaligned_streams(device, rng, dtype):
    data = registers(rng, dtype)
    body = """
        __ubuf__ T *source = in + 3;
        __ubuf__ T *target = out + 5;
        UnalignRegForLoad loaded;
        UnalignRegForStore held;
        LoadUnAlignPre(loaded, source);
        for (uint16_t i = 0; i < 2; i++) {
            LoadUnAlign(d, loaded, source, LANES);
            StoreUnAlign(target, d, held, LANES - 1);
        }
        StoreUnAlignPost(target, held, 0);"""
    rows = data.ravel()[3:][: data[:2].size].reshape(2, -1)
    check(run(device, body, data), written(dtype, [UNTOUCHED] * 5, rows[:, :-1]), "exact")


def test_a_barrier_lets_a_load_see_a_store(device, rng):
    data = registers(rng, "int32")
    body = """
        StoreAlign(out, a, all); StoreAlign(out + LANES, b, all);
        LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>();
        LoadAlign(d, out + 8); StoreAlign(out + 2 * LANES, d, all);"""
    check(run(device, body, data), written("int32", data[:2], data.ravel()[8:72]), "exact")


@pytest.mark.parametrize("dtype", WIDTHS[1:])
def test_gather(device, rng, dtype):
    data = registers(rng, dtype)
    data[1], data[2] = rng.integers(0, data.size, data.shape[1]), rng.integers(0, data.shape[1], data.shape[1])
    body = store_each("Gather(d, in, b, all)", "Gather(d, a, c)")
    check(run(device, body, data), written(dtype, data.ravel()[data[1]], data[0][data[2]]), "exact")


def test_gather_blocks(device, rng):
    data, blocks = registers(rng, "uint32"), rng.integers(0, 32, 64)
    data[1] = blocks * 32
    expected = written("uint32", data.reshape(-1, 8)[blocks[:8]])
    check(run(device, store_each("GatherB(d, in, b, all)"), data), expected, "exact")


@pytest.mark.parametrize("dtype", WIDTHS[1:])
def test_scatter(device, rng, dtype):
    data = registers(rng, dtype)
    data[1] = rng.permutation(data.size)[: data.shape[1]]
    expected = written(dtype, [])
    expected.ravel()[data[1, ::3]] = data[0, ::3]
    body = "MaskReg thirds = CreateMask<T, MaskPattern::M3>(); Scatter(out, a, b, thirds);"
    check(run(device, body, data), expected, "exact")


def test_squeeze_and_unsqueeze(device, rng):
    data = registers(rng, "int32")
    kept = data[1] > 0
    body = "MaskReg kept; Compares<T, AscendC::CMPMODE::GT>(kept, b, 0, all);"
    body += store_each("Squeeze(d, a, kept)", "Duplicate(d, 0); Unsqueeze(d, kept)")
    expected = written("int32", data[0][kept], np.zeros(64 - kept.sum()), kept.cumsum() - kept)
    check(run(device, body, data), expected, "exact")


def show(*lines):
    """After each line, stores the mask `m` as ones and zeros."""
    return "MaskReg m, n;\n" + store_each(*(f"{line}; Duplicate(d, (U)1, m)" for line in lines))


@pytest.mark.parametrize("dtype", WIDTHS)
def test_mask_patterns(device, rng, dtype):
    data = registers(rng, dtype)
    lane = np.arange(data.shape[1])
    body = show(*(f"m = CreateMask<T, MaskPattern::{pattern}>()" for pattern in ("VL3", "Q", "M4", "ALLF")))
    check(run(device, body, data), written(dtype, lane < 3, lane < len(lane) // 4, lane % 4 == 0, lane < 0), "exact")


def test_masks_in_memory(device, rng):
    data = rng.integers(0, 256, (4, 256), np.uint8)
    bits = np.unpackbits(data[0], bitorder="little")
    body = show(*(f"LoadAlign<T, MaskDist::DIST_{mode}>(m, in)" for mode in ("US", "DS", "NORM")))
    body += "StoreAlign(out + 3 * LANES, m);"
    check(
        run(device, body, data), written("uint8", bits[:128].repeat(2), bits[:512:2], bits[:256], data[0, :32]), "exact"
    )


def test_mask_shuffles(device, rng):
    data = rng.integers(0, 256, (4, 256), np.uint8)
    p, q = np.unpackbits(data[0, :64], bitorder="little").reshape(2, 256)
    body = "MaskReg p, q; LoadAlign(p, in); LoadAlign(q, in + 32);"
    body += show("Pack(m, p)", "UnPack(m, p)", "Interleave<T>(m, n, p, q)", "DeInterleave<T>(n, m, p, q)")
    zeros = np.zeros(128)
    expected = p[::2], zeros, np.stack([p[:128], zeros], 1), np.stack([p[:128], q[:128]], 1), p[1::2], q[1::2]
    check(run(device, body, data), written("uint8", *expected), "exact")


@pytest.mark.parametrize("dtype", WIDTHS[1:])
def test_a_mask_from_the_bits_of_a_register(device, rng, dtype):
    data = registers(rng, dtype)
    bits = np.unpackbits(data[0].view(np.uint8), bitorder="little").reshape(-1, data.shape[1])
    body = show("MaskGenWithRegTensor<T, 0>(m, a)", "MaskGenWithRegTensor<T, 5>(m, a)")
    check(run(device, body, data), written(dtype, bits[0], bits[5]), "exact")
