"""Each mistake must be reported at its line, and its near miss must run.

In lockstep the emulator goes first and stops the launch, so only the near miss reaches a card.
"""

import re

import numpy as np
import pytest

import npurig
from npurig_suites.microapi.by_hand import one_of, run, source_of, trait, written

pytestmark = pytest.mark.npu_needs("register-api")

DATA = (np.arange(8 * 64) % 64).astype(np.uint32)
START = "LoadAlign(a, in); LoadAlign(b, in + LANES); uint32_t left = n; m = UpdateMask<T>(left); UnalignReg carry;\n"
SHOW = "StoreAlign(out, c, all);"
LOOP = "for (uint16_t i = 0; i < n; i++)"
PARTLY = "LoadAlign(c, spare); Select(c, a, c, m);"  # the lanes from `n` on are undefined


def bar(first, second):
    return f"LocalMemBar<MemType::{first}, MemType::{second}>();"


def either(wrong, right):
    return f"if (n == 1) {{ {wrong} }} else {{ {right} }}"


def between(first, wrong, right, second):
    return f"{first} {either(wrong, right)} {second}", 1, 0


ST_LD, LD_ST, ST_ST = bar("VEC_STORE", "VEC_LOAD"), bar("VEC_LOAD", "VEC_STORE"), bar("VEC_STORE", "VEC_STORE")
RELOAD = "LoadAlign(c, out); StoreAlign(out + LANES, c, all);"

# A line, and the `n` that makes it wrong and right. `in` has 512 elements and `out` 256. `m` enables `n` lanes.
CASES = {
    "out-of-bounds": {
        "a tail mask one too long": ("StoreAlign(out + 248, a, m);", 9, 8),
        "a store before its buffer": ("StoreAlign(out - n, a, all);", 8, 0),
        "an over-read that is used": ("LoadAlign(c, in + 504); StoreAlign(out, c, m);", 9, 8),
        "a load before its buffer": ("LoadAlign(d, out - n);", 8, 0),
        "a late turn's store": (f"{LOOP} {{ StoreAlign<T, StoreDist::DIST_PACK_B64>(out + i * 32, a, all); }}", 9, 8),
        "a late turn's load": (f"{LOOP} {{ LoadAlign(c, in + i * LANES); StoreAlign(out + i * 8, c, m); }}", 9, 8),
        "a gather past the end": (f"Adds(b, b, n, all); Gather(c, in, b, all); {SHOW}", 449, 448),
        "an index of -1": ("Adds(b, b, 0 - n, all); Gather(c, in, b, all);", 1, 0),
        "a scatter past the end": ("Adds(b, b, n, all); Scatter(out, a, b, all);", 193, 192),
        "a block stride too long": ("StoreAlign<T, BLOCKS>(out, a, n, all);", 5, 4),
        "more elements than a register": ("Store(out, a, n);", 65, 64),
    },
    "misaligned": {
        "a load": ("LoadAlign(c, in + n);", 4, 8),
        "a store": ("StoreAlign(out + n, a, all);", 4, 8),
        "a late turn": ("for (uint16_t i = 0; i < 9; i++) { LoadAlign(c, in + (i < 3 ? 0 : i - 3) * n); }", 12, 8),
        "one element": ("LoadAlign<T, LoadDist::DIST_BRC_B32>(c, (__ubuf__ T *)((__ubuf__ uint8_t *)in + n));", 2, 4),
        "a gather's base": ("Gather(c, (__ubuf__ T *)((__ubuf__ uint8_t *)in + n), b, all);", 2, 4),
        "a block's index": ("Muls(b, b, n, all); GatherB(c, in, b, all);", 16, 32),
        "a mask": ("StoreAlign(out + n, all);", 4, 8),
    },
    "uninitialized": {
        "a store": (f"{PARTLY} {SHOW}", 63, 64),
        "through a second operand": (f"{PARTLY} Add(c, a, c, all); {SHOW}", 63, 64),
        "through a cast": (
            f"{PARTLY} RegTensor<uint16_t> h; Cast<uint16_t, T, LOW>(h, c, all); UnPack(c, h); {SHOW}",
            31,
            32,
        ),
        "through a shuffle": (f"{PARTLY} Interleave(c, d, a, c); {SHOW}", 31, 32),
        "through a comparison": (f"{PARTLY} Compare(p, a, c, all); Select(c, a, b, p); {SHOW}", 63, 64),
        "an accumulator that was never set": (f"Add<T, MaskMergeMode::MERGING>(c, a, b, m); {SHOW}", 63, 64),
        "a reduction": (f"{PARTLY} Reduce<ReduceType::SUM>(c, c, all); {SHOW}", 63, 64),
        "a block's reduction": (f"{PARTLY} ReduceDataBlock<ReduceType::MAX>(c, c, all); {SHOW}", 63, 64),
        "an index": (f"{PARTLY} Gather(d, in, c, all);", 63, 64),
        "a store's mask": (f"{PARTLY} Compare(p, a, c, all); StoreAlign(out, a, p);", 63, 64),
        "a first element": (f"{PARTLY} StoreAlign<T, StoreDist::DIST_FIRST_ELEMENT_B32>(out, c, all);", 0, 1),
        "a scatter": (f"{PARTLY} Scatter(out, c, b, all);", 63, 64),
        "an unaligned store": (f"{PARTLY} Store(out + 1, c, 9);", 8, 9),
        "lanes that a store left out": (f"StoreAlign(spare, a, m); {ST_LD} LoadAlign(c, spare); {SHOW}", 63, 64),
        "through mask logic": (f"{PARTLY} Compare(p, a, c, all); Xor(p, p, m, all); Not(c, a, p); {SHOW}", 63, 64),
        "through a mask that holds anyway": (
            f"LoadAlign(c, spare); Compare(p, a, c, all); And(p, p, m, all); UnPack(p, p); Not(c, a, p); {SHOW}",
            *(1, 0),
        ),
        "through a carry": (f"{PARTLY} Add(p, d, a, c, all); AddC(q, c, a, b, p, all); {SHOW}", 63, 64),
        "an interleaving store": (
            "LoadAlign(c, spare); StoreAlign<T, StoreDist::DIST_INTLV_B32>(spare + 128, a, c, m);"
            f" {ST_LD} LoadAlign(d, spare + 128); StoreAlign(out, d, m);",
            *(2, 1),
        ),
        "a scatter that disagrees with itself": (
            f"ShiftRights(c, b, (int16_t)n, all); Scatter(spare, a, c, all); {ST_LD} LoadAlign(d, spare);"
            " StoreAlign<T, StoreDist::DIST_FIRST_ELEMENT_B32>(out, d, all);",
            *(1, 0),
        ),
        "an address that was never set": (
            "AddrReg at; if (n == 0) { at = CreateAddrReg<T>(0, 8); } LoadAlign(c, in, at);",
            *(1, 0),
        ),
        "a stream that is ended elsewhere": (
            "__ubuf__ T *to = out; StoreUnAlign(to, a, carry, 9); to += n; StoreUnAlignPost(to, carry, 0);",
            *(8, 0),
        ),
        "a mask that was never set": ("if (n == 0) { p = all; } StoreAlign(out, a, p);", 1, 0),
        "a stream that is not primed": (f"LoadUnAlignPre(carry, in + n); LoadUnAlign(c, carry, in + 9); {SHOW}", 1, 9),
        "a stream that is not ended": ("StoreUnAlign(out, a, carry, n);", 9, 8),
    },
    "missing-barrier": {
        "a load after a store": between("StoreAlign(out, a, all);", "", ST_LD, RELOAD),
        "a barrier the wrong way round": between("StoreAlign(out, a, all);", LD_ST + ST_ST, ST_LD, RELOAD),
        "a store after a load": between("LoadAlign(c, out);", ST_LD, LD_ST, "StoreAlign(out, b, all);"),
        "a store after a store": between("StoreAlign(out, a, all);", ST_LD, ST_ST, "StoreAlign(out + 56, b, all);"),
        "a barrier that comes too early": (f"{ST_LD} StoreAlign(out, a, all); {either('', ST_LD)} {RELOAD}", 1, 0),
        "a store that does not follow from the load": between(
            "LoadAlign(c, out);", "Not(d, b, all);", "Add(d, b, c, all);", "StoreAlign(out, d, all);"
        ),
        "a load into another register": (
            f"Move(c, a); {SHOW} {either('LoadAlign(d, out); StoreAlign(out + LANES, d, all);', RELOAD)}",
            *(1, 0),
        ),
        "the compiler's spelling": between(
            "StoreAlign(out, a, all);", "mem_bar(VLD_VST);", "mem_bar(VST_VLD);", RELOAD
        ),
        "a store over an over-read": ("LoadAlign(c, out + n); StoreAlign(out + 8, b, all);", 8, 0),
        "stores that share one lane": ("StoreAlign(out, a, m); StoreAlign(out + 8, b, all);", 9, 8),
        "from turn to turn": (
            f"for (uint16_t i = 0; i < 8; i++) {{ {either('', ST_LD)} LoadAlign(c, out + i * 24); Not(d, c, all);"
            " StoreAlign(out + i * 24, d, all); }",
            *(1, 0),
        ),
        "after thousands of accesses": between(
            "for (uint16_t i = 0; i < 3000; i++) { LoadAlign(d, in); } StoreAlign(out, a, all);", "", ST_LD, RELOAD
        ),
        "a load of a late turn's store": between(
            "for (uint16_t i = 0; i < 9; i++) { StoreAlign(spare + i * LANES, a, all); }",
            *("", ST_LD, f"LoadAlign(c, spare + 5 * LANES); {SHOW}"),
        ),
        "a gather after a scatter": between(
            "Scatter(spare, a, b, all);", "", ST_LD, f"Gather(c, spare, b, all); {SHOW}"
        ),
        "a scalar load": between("StoreAlign(out, a, all);", ST_LD, bar("VEC_STORE", "SCALAR_LOAD"), "left = out[3];"),
        "a scalar store": between("out[3] = n;", ST_LD, bar("SCALAR_STORE", "VEC_LOAD"), RELOAD),
    },
}


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind, cases in CASES.items() for name in cases])
def test_a_mistake_is_reported_and_its_near_miss_is_not(device, kind, name):
    (line, wrong, right), which = CASES[kind][name], list(CASES[kind]).index(name)
    body, constants = START + one_of(each for each, _, _ in CASES[kind].values()), trait("LOW", rounding="UNKNOWN")
    run(device, body, DATA, which=which, n=right, constants=constants)
    with pytest.raises(npurig.Finding) as caught:
        run(device, body, DATA, which=which, n=wrong, constants=constants)
    assert caught.value.kind == kind
    # Undefined lanes are reported where they are copied out, with the line that stored them.
    stored = re.search(r"The store at .*?:(\d+) put", caught.value.detail)
    number = int(stored[1]) if stored else caught.value.line
    assert line in source_of(body, DATA, written("uint32"), constants=constants).splitlines()[number - 1]


@pytest.mark.parametrize(
    ("line", "dtype", "words"),
    [
        ("Mul(d, a, b, all);", "int8", "int8_t"),
        ("Exp(d, a, all);", "bfloat16", "bfloat16_t"),
        ("Sub<T, MaskMergeMode::MERGING>(d, a, b, all);", "float32", "MERGING"),
        ("Div<T, &PRECISE>(d, a, b, all);", "float16", "half"),
        ("RegTensor<int32_t> at; Gather(d, in, at, all);", "float32", "int32_t"),
        ("RegTensor<half> h; Add(d, a, h, all);", "float32", "half"),
        (bar("VEC_LOAD", "VEC_LOAD"), "float32", "VEC_LOAD"),
    ],
    ids=[
        "Mul of bytes",
        "Exp of bfloat16",
        "a merging Sub",
        "a precise Div of half",
        "a signed index",
        "mixed types",
        "a barrier between loads",
    ],
)
def test_what_the_headers_reject_does_not_compile(device, line, dtype, words):
    constants = "constexpr DivSpecificMode PRECISE = {MaskMergeMode::ZEROING, true};"
    with pytest.raises(npurig.CompileError, match=words):
        run(device, line, written(dtype), constants=constants)
