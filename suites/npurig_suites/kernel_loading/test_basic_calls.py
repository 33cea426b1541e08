"""The rest of the basic API: operators on tensors, fused casts, sorted records, slices and Huawei's own helpers."""

import numpy as np
import pytest

from npurig_suites.kernel_loading.checks import finding
from npurig_suites.kernel_loading.test_vector_calls import (
    OFFSETS,
    POSITIVE,
    Call,
    at,
    check,
    lanes,
    pack,
    relu,
    rows,
    to_bits,
    with_index,
)

GLOBAL = "GlobalTensor<float> gm; gm.SetGlobalBuffer((__gm__ float*)first);"
SORTED = f"{OFFSETS % 1} Sort32(b, a, offsets, 2);"
STRIDES = "{1, 1, 1, 8, 8, 8}"


def until_a_list_ends(a):
    order = np.argsort(-a[:64])
    order = order[a[order] >= max(min(a[:32]), min(a[32:64]))]
    return np.append(with_index(a[order], order), [sum(order < 32), sum(order >= 32)])


def quantised(a, b, c):
    values = np.clip(np.clip(np.rint(a[:32] / 128), -256, 255) - 3, -128, 127)
    return at(c, np.r_[16:32, 48:64], values)


EVERYWHERE = {
    "operators": Call("c.SetSize(100); c = a - b; c = c * b;", lambda a, b, c: ((a - b) * b)[:100]),
    "operator-and": Call("c.SetSize(100); c = a & b;", lambda a, b, c: (a & b)[:100], "int32"),
    "operator-less": Call("a.SetSize(128); c = a < b;", lambda a, b, c: pack((a < b)[:128]), "float32", "uint8"),
    "pointers-to-calls": lanes(
        "using T = const LocalTensor<float>&; void (*sub)(T, T, T, const int32_t&) = Sub;"
        " void (*times)(T, T, const float&, const int32_t&) = Muls<float>; sub(c, a, b, 123); times(c, c, 2, 123);",
        lambda a, b, c: 2 * (a - b),
    ),
    "AscendCUtils": Call(
        "AscendCUtils::SetMask<half>(70); Abs<half, false>(c, a, MASK_PLACEHOLDER, 1, {1, 1, 8, 8});",
        lambda a, b, c: abs(a[:70]),
        "float16",
    ),
    "AddReluCast": lanes("AddReluCast(c, a, b, 123);", lambda a, b, c: relu(a + b), "float32", "float16"),
    "SubReluCast": lanes(
        "SubReluCast(c, a, b, 123);", lambda a, b, c: np.minimum(np.rint(relu(a - b)), 127), "float16", "int8"
    ),
    "MulCast": lanes(
        "Duplicate(b, half(2), 123); MulCast(c, a, b, 123);",
        lambda a, b, c: np.clip(np.rint(2 * a), 0, 255),
        "float16",
        "uint8",
    ),
    "AddDeqRelu": lanes(
        "Mins(a, a, 999, 123); Maxs(a, a, -999, 123); SetDeqScale(half(0.25f)); AddDeqRelu(c, a, a, 123);",
        lambda a, b, c: relu(np.clip(a, -999, 999) / 2),
        "int32",
        "float16",
    ),
    "CastDequant": Call(
        "SetDeqScale(1.0f / 128, -3, true); CastDequant<int8_t, int16_t, false, true>(c, a, 32);",
        quantised,
        "int16",
        "int8",
    ),
    "ScalarCast": Call(
        "for (int i = 0; i < 64; i++) c(i) = ScalarCast<float, int32_t, RoundMode::CAST_FLOOR>(a(i));",
        lambda a, b, c: np.floor(a[:64]),
        "float32",
        "int32",
        not_on="310B",
    ),
    "ToBfloat16": Call(
        "for (int i = 0; i < 64; i++) c(i) = ToFloat(ToBfloat16(a(i)));",
        lambda a, b, c: to_bits(a[:64], 8),
        not_on="310P",
    ),
    "RepeatReduceSum": Call(
        "RepeatReduceSum(c, a, 3, 50, 0, 1, 2, 16);", lambda a, b, c: at(c, [0, 2, 4], rows(a, 6, 50)[::2].sum(1))
    ),
    "Select-by-the-register": Call(
        f"{POSITIVE} SetCmpMask(bits); ResetMask(); Select<float, SELMODE::VSEL_CMPMASK_SPR>(c, a, b, 2, {STRIDES});",
        lambda a, b, c: np.where(np.tile(b[:64] > 0, 2), a[:128], b[:128]),
    ),
    "Select-the-register-s-scalar": Call(
        f"{POSITIVE} SetCmpMask(a[8]); ResetMask(); Select(c, bits, a, 2, {STRIDES});",
        lambda a, b, c: np.where(b[:128] > 0, a[:128], a[8]),
    ),
    "Extract": Call(
        f"{SORTED} Extract(c, c[64].ReinterpretCast<uint32_t>(), b, 1);",
        lambda a, b, c: at(c, np.r_[:32, 64:96], with_index(-np.sort(-a[:32]), np.argsort(-a[:32])).T),
    ),
    "MrgSort-until-a-list-ends": Call(
        f"{SORTED} uint16_t lengths[4] = {{32, 32}}; uint32_t n[4];"
        " MrgSort<float, true>(c, {b, b[64], b, b}, lengths, n, 3, 1);"
        " for (int i = 0; i < 2; i++) c(GetSortLen<float>(n[0] + n[1]) + i) = int(n[i]);",
        lambda a, b, c: until_a_list_ends(a),
    ),
    "TransDataTo5HD-of-bytes": Call(
        "LocalTensor<int8_t> to[16], from[16]; for (int i = 0; i < 16; i++) { to[i] = c[32 * i]; from[i] = a[32 * i]; }"
        " TransDataTo5HD<int8_t>(to, from, TransDataTo5HDParams{false, true, 1, 0, 0});",
        lambda a, b, c: at(c, np.arange(512).reshape(16, 32)[:, :16], a[:512].reshape(16, 32)[:, 16:].T),
        "int8",
    ),
    "BilinearInterpolation": Call(
        f"{OFFSETS % 32} Duplicate(b, half(2), 16); b.SetValue(1, half(-1)); b.SetSize(16);"
        " BilinearInterpolation(c, a, offsets, b, 128, 2, false, 1, 128, 1, spare.Get<uint8_t>()[512]);",
        lambda a, b, c: 2 * a[:128] - a[128:256],
        "float16",
        not_on="310B",
    ),
    "slices": Call(
        f"{GLOBAL} SliceInfo from[] = {{{{16, 70, 7, 3, 87}}, {{0, 2, 1, 1, 3}}}};"
        " SliceInfo to[] = {{0, 47, 0, 3, 48}, {0, 1, 0, 1, 2}}; DataCopy(c, gm, to, from, 2);",
        lambda a, b, c: a[: 3 * 87].reshape(3, 87)[::2, np.r_[16:40, 47:71]],
    ),
    "ShapeInfo": Call(
        "uint32_t sizes[] = {3, 5}; a.SetShapeInfo(ShapeInfo(2, sizes)); auto copy = a; b.SetUserTag(9);"
        " c(0) = int(GetShapeSize(copy.GetShapeInfo())); c(1) = a.GetShapeInfo().shape[1]; c(2) = b[8].GetUserTag();",
        lambda a, b, c: [15, 5, 9],
        "int32",
    ),
}
ON_THE_910B = {
    "And-counts-16-bit-lanes": Call("And(c, a, b, 64);", lambda a, b, c: (a & b)[:32], "int32"),
    "ShiftRight-rounding": Call(
        "ShiftRight(c, a, int16_t(3), 128, 1, {1, 1, 8, 8}, true);", lambda a, b, c: (a[:128] + 4) // 8, "int16"
    ),
    "the-last-extreme": Call(
        "WholeReduceMax(b, a, 64, 3, 1, 1, 8); float value, index; GetReduceRepeatMaxMinSpr(value, index);"
        " c(0) = value; c(1) = index;",
        lambda a, b, c: with_index(max(a[:192]), a[:192].argmax()),
    ),
    "the-accumulator-s-bits": Call(
        "ReduceSum(b, a, b[64], 9); int64_t bits = GetAccVal(); c(0) = reinterpret_cast<float&>(bits);",
        lambda a, b, c: sum(a[:9]),
    ),
    "an-instruction": Call(
        "auto at = [](LocalTensor<float> t) { return (__ubuf__ float*)t.GetPhyAddr(); };"
        " set_vector_mask(0, 127); vsub(at(c), at(a), at(b), 1, 1, 1, 1, 8, 8, 8); ResetMask();",
        lambda a, b, c: (a - b)[:7],
    ),
}
LOOPS = GLOBAL + " NdDmaParams<float, 2> how{{%s}, 7}; static constexpr NdDmaConfig config = {%s};"
LOOPS += " DataCopy<float, 2, config>(c, gm, how);"
PADDED = "{1, 10}, {1, 8}, {5, 3}, {1, 2}, {2, 1}"
ON_THE_950 = {
    "NdDma-transposes": Call(
        LOOPS % ("{1, 20}, {6, 1}, {16, 6}", ""), lambda a, b, c: a[:120].reshape(6, 20)[:, :16].T
    ),
    "NdDma-pads": Call(
        LOOPS % (PADDED, ""), lambda a, b, c: np.pad(a[:30].reshape(3, 10)[:, :5], [(2, 1), (1, 2)], constant_values=7)
    ),
    "NdDma-repeats-the-edge": Call(
        LOOPS % (PADDED, "true"), lambda a, b, c: np.pad(a[:30].reshape(3, 10)[:, :5], [(2, 1), (1, 2)], "edge")
    ),
    "ExpSub": lanes(
        "Adds(b, a, half(2), 123); ExpSub(c, a, b, 123);",
        lambda a, b, c: np.exp(a - np.float16(a + 2)),
        "float16",
        "float32",
        rule="ulp:1",
    ),
    "MulsCast": lanes(
        "MulsCast(c, a, 37.0f, 123);",
        lambda a, b, c: to_bits(37 * a, 11, lambda x: np.trunc(x + np.copysign(0.5, x))),
        "float32",
        "float16",
    ),
    "Truncate": lanes("Truncate<float, RoundMode::CAST_CEIL>(c, a, 123);", lambda a, b, c: np.ceil(a)),
    "Mull": Call("Mull(c, c[64], a, b, 64);", lambda a, b, c: [(a * b)[:64], (a * b)[:64] >> 32], "int32"),
    "a-precise-Div": lanes(
        "static constexpr DivConfig how{DivAlgo::PRECISION_0ULP_FTZ_FALSE}; Muls(a, a, 0x1p-125f, 123);"
        " Duplicate(b, 256.0f, 123); Div<float, how>(c, a, b, 123);",
        lambda a, b, c: a * 2.0**-133,
    ),
}
ON_THE_310P = {
    "proposals": Call(
        "LocalTensor<float> records; Concat(records, a, b, 2); auto sorted = spare.Get<float>();"
        " RpSort16(sorted, records, 2); uint16_t lengths[4] = {16, 16};"
        " MrgSort4(b, {sorted, sorted[128], b, b}, MrgSort4Info(lengths, false, 3, 1)); ProposalExtract(c, b, 2, 4);",
        lambda a, b, c: -np.sort(-a[:32]),
    ),
    "overflow-saturates": lanes(
        "Muls(c, a, half(60000), 123);", lambda a, b, c: np.clip(a * 60_000, -65_504, 65_504), "float16"
    ),
}
ON_THE_310B = {
    "Scatter": Call(f"{OFFSETS % 12} Scatter(c, a, offsets, 32, 123);", lambda a, b, c: at(c, np.r_[8:377:3], a[:123])),
}


@pytest.mark.parametrize("name", EVERYWHERE)
def test_a_call(device, rng, npu_depth, name):
    check(device, rng, EVERYWHERE, name, npu_depth)


def test_the_calls_that_only_this_family_has(device, rng, npu_depth):
    table = {2201: ON_THE_910B, 3510: ON_THE_950, 2002: ON_THE_310P}.get(device.chip.arch, ON_THE_310B)
    for name in table:
        check(device, rng, table, name, npu_depth)


@pytest.mark.npu_self_test
def test_a_cast_that_the_chip_lacks_is_found_only_if_it_is_reached(device, rng):
    body = "Cast(c, a, RoundMode::CAST_ODD, 8);"
    table = {"lacked": Call(body, lambda a, b, c: c, "float32", "int32"), "other": Call("", lambda a, b, c: c)}
    check(device, rng, table, "other")
    with finding("unsupported"):
        check(device, rng, table, "lacked")
