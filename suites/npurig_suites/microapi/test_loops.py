"""Loops whose iterations differ or depend on each other. The emulator may run many at once, which must not show."""

import numpy as np
import pytest

from npurig_suites.microapi.by_hand import one_of, run, written
from npurig_suites.microapi.data import check

pytestmark = pytest.mark.npu_needs("register-api")

ROWS = 16
LOOP = "for (uint16_t i = 0; i < turns; i++)"
LOAD, STORE = "LoadAlign(a, in + i * LANES);", "StoreAlign(out + i * LANES, a, all);"
BARRIER = "LocalMemBar<MemType::VEC_ALL, MemType::VEC_ALL>();"
CONSTANTS = "__simd_callee__ inline uint32_t Next(uint32_t &at, uint32_t by) { at += by; return at - by; }"


def column(n):
    return np.arange(n)[:, None]


def at_offsets(x, offsets):
    return [x.ravel()[offset:][:64] for offset in offsets]


# A loop of `turns` turns, and what it stores end to end, from the input's registers and that number.
LOOPS = {
    "a running sum": (
        f"Duplicate(b, 0); {LOOP} {{ {LOAD} Add(b, b, a, all); StoreAlign(out + i * LANES, b, all); }}",
        lambda x, n: [x[:n].cumsum(0)],
    ),
    "a register from the turn before": (
        f"Duplicate(b, 5); {LOOP} {{ StoreAlign(out + i * LANES, b, all); {LOAD} Move(b, a); }}",
        lambda x, n: [np.full(64, 5), x[: n - 1]],
    ),
    "a mask from the turn before": (
        f"m = all; {LOOP} {{ {LOAD} Abs(b, a, m); Compares<T, CMPMODE::GT>(m, a, 0, all); Move(a, b); {STORE} }}",
        lambda x, n: [np.abs(x[0]), np.abs(x[1:n]) * (x[: n - 1] > 0)],
    ),
    "what the last turn leaves": (
        f"uint32_t at = 3; {LOOP} {{ {LOAD} Compares<T, CMPMODE::GT>(m, a, 0, all); at += 7; }}"
        " Adds(a, a, (T)at, m); StoreAlign(out, a, all);",
        lambda x, n: [(x[n - 1] + 3 + 7 * n) * (x[n - 1] > 0)],
    ),
    "a register that only early turns set": (
        f"{LOOP} {{ {LOAD} if (i < 5) {{ Move(b, a); }} }} StoreAlign(out, b, all);",
        lambda x, n: [x[min(n, 5) - 1]],
    ),
    "the counter as a value": (
        f"{LOOP} {{ {LOAD} Muls(a, a, (T)(3 - 2 * i), all); Arange(b, (T)(i << 6)); Add(a, a, b, all); {STORE} }}",
        lambda x, n: [x[:n] * (3 - 2 * column(n)) + np.arange(64 * n).reshape(n, 64)],
    ),
    "a counter that wraps": (
        f"uint8_t at = 100; {LOOP} {{ Duplicate(a, (T)at); at += 20; {STORE} }}",
        lambda x, n: [((100 + 20 * np.arange(n)) % 256).repeat(64)],
    ),
    "branches on the counter": (
        f"{LOOP} {{ {LOAD} if (i <= 4) {{ Neg(a, a, all); }} if (i == 10) {{ Adds(a, a, 1, all); }} {STORE} }}",
        lambda x, n: [np.where(column(n) <= 4, -x[:n], x[:n]) + (column(n) == 10)],
    ),
    "more branches on the counter": (
        f"{LOOP} {{ {LOAD} if (i > 9) {{ Neg(a, a, all); }} if (20 - i >= 16) {{ Muls(a, a, 3, all); }}"
        f" if (i >> 3 != 0) {{ Adds(a, a, 1, all); }} {STORE} }}",
        lambda x, n: [x[:n] * np.where(column(n) > 9, -1, np.where(column(n) <= 4, 3, 1)) + (column(n) >= 8)],
    ),
    "scatters over each other": (
        f"Arange(b, 0); {LOOP} {{ {LOAD} Scatter(out + (turns - 1 - i) * 40, a, (RegTensor<uint32_t> &)b, all); }}",
        lambda x, n: [x[n - 1], x[: n - 1][::-1, 24:]],
    ),
    "a gather of the last turn's store": (
        f"LoadAlign(a, in); StoreAlign(out, a, all); Arange<T, IndexOrder::DECREASE_ORDER>(b, 0); {LOOP} {{ {BARRIER}"
        " Gather(a, out + i * LANES, (RegTensor<uint32_t> &)b, all); StoreAlign(out + (i + 1) * LANES, a, all); }",
        lambda x, n: [x[0, :: (-1) ** i] for i in range(n + 1)],
    ),
    "quotients and remainders": (
        f"{LOOP} {{ LoadAlign(a, in + i / 5 * LANES + i % 7 * 8 + (i & 8) * 16); {STORE} }}",
        lambda x, n: at_offsets(x, [i // 5 * 64 + i % 7 * 8 + (i & 8) * 16 for i in range(n)]),
    ),
    "a stride that grows": (
        f"uint32_t at = 0, by = 0; {LOOP} {{ by += 8; LoadAlign(a, in + Next(at, by)); {STORE} }}",
        lambda x, n: at_offsets(x, [4 * i * (i + 1) for i in range(n)]),
    ),
    "backwards": (
        f"{LOOP} {{ {LOAD} StoreAlign(out + (turns - 1 - i) * LANES, a, all); }}",
        lambda x, n: [x[:n][::-1]],
    ),
    "stores that overlap": (
        f"{LOOP} {{ {LOAD} StoreAlign(out + (turns - 1 - i) * 40, a, all); }}",
        lambda x, n: [x[n - 1], x[: n - 1][::-1, 24:]],
    ),
    "a load of the last turn's store": (
        f"LoadAlign(b, in); StoreAlign(out, b, all); {LOOP} {{ {BARRIER} LoadAlign(a, out + i * LANES);"
        " Add(a, a, b, all); StoreAlign(out + (i + 1) * LANES, a, all); }",
        lambda x, n: [x[0] * (column(n + 1) + 1)],
    ),
    "a load of this turn's store": (
        f"{LOOP} {{ {LOAD} {STORE} {BARRIER} LoadAlign(b, out + i * LANES); Add(a, b, b, all); {STORE} }}",
        lambda x, n: [2 * x[:n]],
    ),
    "a store over the last turn's load": (
        f"for (uint16_t i = 0; i <= turns; i++) {{ {LOAD} {STORE} }}"
        f" {LOOP} {{ {BARRIER} LoadAlign(a, out + (i + 1) * LANES); {STORE} }}",
        lambda x, n: [x[1 : n + 1], x[n]],
    ),
    "an array of registers": (
        f"RegTensor<T> two[2]; Duplicate(two[1], 5); {LOOP} {{ LoadAlign(two[i % 2], in + i * LANES);"
        " StoreAlign(out + i * LANES, two[1 - i % 2], all); }",
        lambda x, n: [np.full(64, 5), x[: n - 1]],
    ),
    "a scalar from memory": (
        f"{LOOP} {{ Duplicate(a, in[i]); {STORE} }}",
        lambda x, n: [x[0, :n].repeat(64)],
    ),
    "a float that grows": (
        f"float step = 1.0f; {LOOP} {{ Duplicate(a, (T)step); step *= 2.0f; {STORE} }}",
        lambda x, n: [(2 ** np.arange(n)).repeat(64)],
    ),
    "rows with an accumulator each": (
        f"{LOOP} {{ Duplicate(a, 0); for (uint16_t j = 0; j < 4; j++) {{"
        f" LoadAlign(b, in + i * 32 + j * LANES); Add(a, a, b, all); }} {STORE} }}",
        lambda x, n: [sum(at_offsets(x, range(32 * i, 32 * i + 256, 64))) for i in range(n)],
    ),
    "an inner loop that grows": (
        f"{LOOP} {{ Duplicate(a, 0); for (uint16_t j = 0; j <= i; j++) {{ LoadAlign(a, in + j * LANES); }} {STORE} }}",
        lambda x, n: [x[:n]],
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_turns_run_as_if_in_order(device, rng, name):
    """The second and third launches meet what the emulator learnt from those before."""
    body = f"uint16_t turns = n; {one_of(loop for loop, _ in LOOPS.values())}"
    for turns in (ROWS - 1, int(rng.integers(1, ROWS)), ROWS - 2):
        x = rng.integers(-1000, 1000, (ROWS, 64), np.int32)
        result = run(device, body, x, count=ROWS, which=list(LOOPS).index(name), n=turns, constants=CONSTANTS)
        check(result, written("int32", *LOOPS[name][1](x, turns), count=ROWS), "exact", f"{turns} turns")
