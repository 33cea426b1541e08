"""Each case that draws a finding has a near miss, which differs in one part and draws none."""

import re
from contextlib import nullcontext

import numpy as np
import pytest

import npurig
from npurig.device.errors import DeviceFaultError

X = np.arange(136, dtype=np.float32)
Z = np.arange(64, dtype=np.uint32)


def bar(first, second):
    return f"LocalMemBar<MemType::{first}, MemType::{second}>();"


ST_LD, LD_ST, ST_ST = bar("VEC_STORE", "VEC_LOAD"), bar("VEC_LOAD", "VEC_STORE"), bar("VEC_STORE", "VEC_STORE")
BOTH = "LoadAlign(a, x); LoadAlign(b, x + 64);"
TAIL = "n = @; m = UpdateMask<T>(n);"
INDEX = "LoadAlign(index, z); LoadAlign(a, x);"
X_BUFFER, Y_BUFFER = "UB buffer 'x' (544 bytes)", "UB buffer 'y' (544 bytes)"

# A body with @ in it; what @ is for a finding, and for none; and the finding's words. Its line is the body's last.
CASES = {
    "out-of-bounds": [
        (f"{TAIL} LoadAlign(a, x);\nStoreAlign(y + 128, a, m);", 9, 8, f"36 bytes at offset 512 of {Y_BUFFER}"),
        (f"{TAIL} LoadAlign(a, x + 128);\nStoreAlign(y, a, m);", 9, 8, f"k.asc:1, from offset 512 of {X_BUFFER}"),
        ("LoadAlign(a, x - @);", 8, 0, f"offset -32 of {X_BUFFER}"),
        ("LoadAlign(a, x + @);", 65536, 4096, f"offset 262144 of {X_BUFFER}"),
        ("for (uint16_t i = 0; i < @; ++i) { Load(a, x);\nStore(y + i * 8, a, 8); }", 18, 17, "offset 544"),
        (f"{INDEX} Adds(index, index, @u, all);\nScatter(y, a, index, all);", 73, 72, f"offset 544 of {Y_BUFFER}"),
        (f"{INDEX} Adds(index, index, @u, all); Gather(b, x, index, all);\nStoreAlign(y, b, all);", 73, 72, "252 of"),
        (f"{INDEX} Muls(index, index, @u, all);\nGather(b, x, index, all);", 0xFFFFFFFF, 9, X_BUFFER),
        ("LoadAlign(a, x);\nStoreAlign<T, BLOCKS>(y, a, @, all);", 3, 2, f"offset 576 of {Y_BUFFER}"),
        (f"{TAIL} LoadAlign<T, BLOCKS>(a, x, 16, m);\nStoreAlign(y, a, all);", 17, 16, "offset 64 of"),
        ("LoadAlign(a, x);\nStore(y, a, @);", 65, 64, "260 bytes"),
        (f"{BOTH}\nStoreAlign<T, StoreDist::DIST_INTLV_B32>(y + @, a, b, all);", 16, 8, "512 bytes at offset 64"),
    ],
    "misaligned": [
        ("LoadAlign(a, x + @);", 4, 8, f"offset 16 of {X_BUFFER} has the address 0x10, which must be a multiple of 32"),
        ("LoadAlign(a, x);\nStoreAlign(y + @, a, all);", 1, 8, f"offset 4 of {Y_BUFFER}"),
        ("LoadAlign<T, LoadDist::DIST_BRC_B32>(a, (__ubuf__ T*)((__ubuf__ char*)x + @));", 2, 4, "multiple of 4"),
        ("RegTensor<half> h; LoadAlign<half, LoadDist::DIST_E2B_B16>(h, (__ubuf__ half*)x + @);", 4, 8, "of 16"),
        ("for (uint16_t i = 0; i < 6; ++i)\nLoadAlign<T, UPDATE>(a, x, @);", 12, 8, "offset 48"),
        (f"{INDEX}\nGather(b, (__ubuf__ T*)((__ubuf__ char*)x + @), index, all);", 2, 4, "multiple of 4"),
        (f"{INDEX}\nScatter((__ubuf__ T*)((__ubuf__ char*)y + @), a, index, all);", 2, 4, "multiple of 4"),
        (f"{INDEX} Muls(index, index, 32u, all);\nGatherB(b, x + @, index, all);", 1, 8, "multiple of 32"),
        ("LoadAlign(a, x);\nStoreAlign<T, BLOCKS>(y + @, a, 1, all);", 1, 8, "multiple of 32"),
        (f"{INDEX} Muls(index, index, @u, all);\nGatherB(b, x, index, all);", 16, 32, "the index 16"),
        ("StoreAlign<T, MaskDist::DIST_PACK>(y + @, all);", 2, 4, "multiple of 16"),
        ("y += @; StoreUnAlign(y, all, out); StoreUnAlignPost(y, out, 0);", 1, 2, "multiple of 8"),
    ],
    "uninitialized": [
        ("LoadAlign(a, @);\nStoreAlign(y, a, all);", "scratch", "x", "offset 0 of UB buffer 'scratch'"),
        ("LoadAlign(a, x); Add(a, a, @, all);\nStoreAlign(y, a, all);", "b", "a", "a register that was never set"),
        ("LoadAlign(a, x);\nStoreAlign(y, a, @);", "m", "all", "the mask is used before it is set"),
        ("AddrReg at @;\nLoadAlign(a, x, at);", "", "= CreateAddrReg<T>(0, 0)", "AddrReg"),
        ("LoadAlign(index, @);\nGather(a, x, index, all);", "(__ubuf__ U*)scratch", "z", "the index into offset 0"),
        (f"{TAIL} LoadAlign(a, x);\nScatter(y, a, index, m);", 1, 0, "the index into offset 0"),
        ("LoadAlign(a, x); LoadAlign(m, @);\nStoreAlign(y, a, m);", "scratch", "x", "of the mask"),
        (
            "LoadAlign(a, x); LoadAlign(b, @); Compare(m, a, b, all); Select(c, a, a, m);\nStoreAlign(y, c, all);",
            *("scratch", "x", "UB buffer 'scratch'"),
        ),
        ("LoadUnAlignPre(in, x + @); LoadUnAlign(a, in, x + 9);\nStoreAlign(y, a, all);", 7, 8, "LoadUnAlignPre"),
        ("LoadAlign(a, x);\nStoreUnAlign(y, a, out, @);", 9, 8, f"4 bytes before offset 36 of {Y_BUFFER}"),
        ("LoadAlign(a, x);\nStoreUnAlign(y, a, out, 9); y += @; StoreUnAlignPost(y, out, 0);", 8, 0, "offset 36"),
        (
            "LoadAlign(a, x); Squeeze<T, GatherMaskMode::@>(b, a, all);\nStoreUnAlign(y, b, out);",
            *("NO_STORE_REG", "STORE_REG", "STORE_REG"),
        ),
        (
            f"{INDEX} ShiftRights(index, index, (int16_t)@, all); Scatter(y, a, index, all); {ST_LD}"
            " LoadAlign(b, y);\nStoreAlign(y + 64, b, all);",
            *(1, 0, f"offset 0 of {Y_BUFFER}"),
        ),
    ],
    "missing-barrier": [
        *(
            (
                "LoadAlign(a, x); StoreAlign(y, a, all); @ LoadAlign(b, y);\nStoreAlign(y + 64, b, all);",
                wrong,
                right,
                w,
            )
            for wrong, right, w in [
                ("", ST_LD, f"from offset 0 of {Y_BUFFER}, which may overtake the store at k.asc:1; put {ST_LD[:-1]}"),
                ("mem_bar(VLD_VST);", "mem_bar(VST_VLD);", ST_LD[:-1]),
                (LD_ST + ST_ST, bar("VEC_ALL", "VEC_ALL"), ST_LD[:-1]),
            ]
        ),
        # The same register, and lanes that nothing uses.
        ("LoadAlign(a, x); StoreAlign(y, a, all); LoadAlign(@, y);\nStoreAlign(y + 64, @, all);", "b", "a", "byte 0"),
        (
            f"{TAIL} LoadAlign(a, x); StoreAlign(y + 8, a, all); LoadAlign(b, y);\nStoreAlign(scratch, b, m);",
            9,
            8,
            "32",
        ),
        (f"{BOTH} @\nStoreAlign(x, b, all);", ST_LD, LD_ST, f"offset 0 of {X_BUFFER} may overtake the load at k.asc:1"),
        (f"{BOTH} Add(c, @, b, all); Exp(c, c, all);\nStoreAlign(x, c, all);", "b", "a", LD_ST[:-1]),
        (f"{BOTH} Compare(m, b, @, all);\nStoreAlign(x, b, m);", "b", "a", LD_ST[:-1]),
        # A load that only over-reads what is then stored.
        ("LoadAlign(a, x + @); LoadAlign(b, y);\nStoreAlign(x + 8, b, all);", 8, 0, "offset 32"),
        (f"{BOTH} StoreAlign(y, a, all); @\nStoreAlign(y + 8, b, all);", ST_LD, ST_ST, f"offset 32 of {Y_BUFFER}"),
        (f"{BOTH} StoreAlign(y, a, all);\nStoreAlign(y, @, all);", "b", "a", ST_ST[:-1]),
        (f"{TAIL} {BOTH} StoreAlign(y, a, m);\nStoreAlign(y + 8, b, all);", 9, 8, "may overtake the store at k.asc:1"),
        # Order carries on from a barrier through registers.
        (
            f"{BOTH} StoreAlign(scratch, a, all); {ST_LD} LoadAlign(c, scratch);\nStoreAlign(x, @, all);",
            *("b", "c", "may overtake the load"),
        ),
        (
            "for (uint16_t i = 0; i < 9; ++i) { @ LoadAlign(a, y); Adds(b, a, 1.0f, all);\nStoreAlign(y, b, all); }",
            *("", ST_LD, "may overtake the store at k.asc:2"),
        ),
        (
            "for (uint16_t i = 0; i < 9; ++i) { RegTensor<T> p, q; LoadAlign(p, y); Adds(@, p, 1.0f, all);"
            "\nStoreAlign(y, @, all); }",
            *("q", "p", ST_LD[:-1]),
        ),
        (
            f"{INDEX} Scatter(y, a, index, all); @ Gather(b, y, index, all);\nStoreAlign(x, b, all);",
            "",
            ST_LD,
            "byte 0",
        ),
        *(
            (
                f"LoadAlign(a, x); {first} @\n{second}",
                ST_LD if "VEC_LOAD" not in pair else ST_ST,
                bar(*pair),
                bar(*pair)[:-1],
            )
            for first, second, pair in [
                ("StoreAlign(y, a, all);", "T s = y[3];", ("VEC_STORE", "SCALAR_LOAD")),
                ("StoreAlign(y, a, all);", "y[3] = 1;", ("VEC_STORE", "SCALAR_STORE")),
                ("", "x[0] = 1;", ("VEC_LOAD", "SCALAR_STORE")),
                ("y[3] = 1;", "LoadAlign(b, y); StoreAlign(scratch, b, all);", ("SCALAR_STORE", "VEC_LOAD")),
                ("y[3] = 1;", "StoreAlign(y, a, all);", ("SCALAR_STORE", "VEC_STORE")),
                ("T s = y[3];", "StoreAlign(y, a, all);", ("SCALAR_LOAD", "VEC_STORE")),
            ]
        ),
        ("LoadAlign(a, x); StoreAlign(y, a, all); @\nT s = y[3];", "", bar("VEC_ALL", "SCALAR_ALL"), "offset 12"),
        (
            "LoadAlign(a, x); y[3] = 1; y[4] = y[3]; @\nStoreAlign(y, a, all);",
            "",
            bar("SCALAR_ALL", "VEC_ALL"),
            "set 12",
        ),
    ],
}


@pytest.mark.parametrize(
    ("kind", "body", "wrong", "right", "words"),
    [pytest.param(kind, *case, id=f"{kind}-{at}") for kind, cases in CASES.items() for at, case in enumerate(cases)],
)
def test_a_finding_and_its_near_miss(vf, kind, body, wrong, right, words):
    with pytest.raises(npurig.Finding, match=re.escape(words)) as caught:
        vf(body.replace("@", str(wrong)), X, z=Z)
    found, line = caught.value, body.count("\n") + 1
    assert (found.kind, found.file) == (kind, "k.asc")
    assert found.line == line or f"The store at k.asc:{line} put undefined lanes" in found.detail
    vf(body.replace("@", str(right)), X, z=Z)


@pytest.mark.parametrize(
    "store",
    [
        "StoreAlign(to, a, all);",
        "StoreAlign<T, BLOCKS>(to, a, 1, all);",
        "Scatter(to, a, index, all);",
        "Store(to, a, 64);",
        "StoreAlign<T, StoreDist::DIST_INTLV_B32>(to, a, a, all);",
    ],
)
def test_padding_may_be_stored_and_stays_undefined(vf, store):
    body = f"""{INDEX} uint32_t kept = 8; m = UpdateMask<T>(kept); LoadAlign(b, scratch); Select(a, a, b, m);
        for (uint16_t i = 0; i < 6; ++i) {{ auto to = scratch + 128 + 128 * i; {store} }}
        {ST_LD} LoadAlign(c, scratch + 640); m = UpdateMask<T>(n); StoreAlign(y, c, m);"""
    expected = X[:8].repeat(2 if "INTLV" in store else 1)
    np.testing.assert_array_equal(vf(body, X, z=Z, n=expected.size, scratch=4096)[: expected.size], expected)
    with pytest.raises(npurig.Finding, match=f"uninitialized: offset {expected.nbytes} of UB buffer 'y'"):
        vf(body, X, z=Z, n=expected.size + 1, scratch=4096)


def test_what_a_tail_over_reads_may_be_stored_and_is_a_finding_once_it_is_copied_out(vf):
    body = f"""LoadAlign(a, x + 128); StoreAlign(scratch, a, all);
        {ST_LD} LoadAlign(b, scratch); m = UpdateMask<T>(n); StoreAlign(y, b, m);"""
    np.testing.assert_array_equal(vf(body, X, n=8)[:9], [*X[128:], 77])
    with pytest.raises(npurig.Finding, match=r"offset 32 of UB buffer 'y'.* load at k.asc:1, .* passes the end"):
        vf(body, X, n=9)


@pytest.mark.parametrize(("call", "spoilt"), [("ReduceSum", 1), ("ReduceMax", 2)])
def test_a_reduction_of_undefined_lanes_may_be_left_unused(vf, call, spoilt):
    body = f"""LoadAlign(a, x + 128); {call}(b, a, all); m = UpdateMask<T>(n); Select(b, a, b, m);
        StoreAlign(y, b, all);"""
    np.testing.assert_array_equal(vf(body, X, n=spoilt)[:3], [*X[128 : 128 + spoilt], 0, 0][:3])
    with pytest.raises(npurig.Finding, match=f"out-of-bounds: offset {4 * spoilt - 4} of .* load at k.asc:1"):
        vf(body, X, n=spoilt - 1)


def test_a_race_is_named_though_padding_comes_before_it(vf):
    body = "LoadAlign(a, x); StoreAlign(scratch + 8, a, all); LoadAlign(b, scratch); StoreAlign(y, b, all);"
    with pytest.raises(npurig.Finding, match="missing-barrier: byte 32"):
        vf(body, X)


def test_a_stored_undefined_lane_decides_nothing(vf):
    body = f"""LoadAlign(b, scratch); StoreAlign<T, StoreDist::DIST_FIRST_ELEMENT_B32>(x, b, all);
        {bar("VEC_STORE", "SCALAR_LOAD")} if (x[n] > 0) y[0] = 5;"""
    assert vf(body, X, n=1)[0] == 5
    with pytest.raises(npurig.Finding, match=r"k.asc:2: uninitialized: .* The store at k.asc:1 .* 'scratch'"):
        vf(body, X, n=0)


def test_the_base_of_a_gather_or_scatter_may_be_any_element(vf):
    y = vf(f"{INDEX} Gather(b, x + 3, index, all); Scatter(y + 1, b, index, all);", X, z=Z)
    np.testing.assert_array_equal(y[:66], [77, *X[3:67], 77])


@pytest.mark.parametrize(("bits", "first"), [(8, 25), (16, 50), (32, 64)])
def test_the_compilers_spelling_of_update_mask(vf, bits, first):
    body = f"LoadAlign(a, x); m = plt_b{bits}(n, POST_UPDATE); StoreAlign(y, a, m); y[100] = n;"
    y = vf(body, X, n=100)
    np.testing.assert_array_equal(y[: first + 1], [*X[:first], 77])
    assert y[100] == max(100 - 2048 // bits, 0)


def test_the_compilers_spelling_of_create_mask(vf):
    body = """LoadAlign(a, x); vector_bool low = pset_b32(PAT_VL3), bytes = pset_b8(PAT_VL8);
        StoreAlign(y, a, low); StoreAlign(y + 8, a, bytes); static_assert(sizeof(AscendC::fp8_e8m0_t) == 1);"""
    np.testing.assert_array_equal(vf(body, X)[:11], [0, 1, 2, *[77] * 5, 0, 1, 77])


def test_the_ub_may_be_filled_and_over_read_but_not_overfilled(vf):
    room = 248 * 1024 - 2 * X.nbytes - Z.nbytes
    vf(f"LoadAlign(a, scratch + {room // 4 - 8});", X, z=Z, scratch=room)
    with pytest.raises(npurig.Finding, match=f"ub-overflow: buffer 'scratch' needs {room + 1} bytes at offset 1344"):
        vf("", X, z=Z, scratch=room + 1)


def test_a_tail_may_interleave_lanes_that_it_masks(vf):
    body = """m = UpdateMask<T>(n); LoadAlign<T, LoadDist::DIST_DINTLV_B32>(a, b, x + 128);
        StoreAlign<T, StoreDist::DIST_INTLV_B32>(scratch, a, b, m);"""
    body += f"{ST_LD} LoadAlign(c, scratch); n = @; m = UpdateMask<T>(n); StoreAlign(y, c, m);"
    np.testing.assert_array_equal(vf(body.replace("@", "8"), X, n=4)[:8], X[128:])
    with pytest.raises(npurig.Finding, match=r"offset 32 of UB buffer 'y'.* passes the end"):
        vf(body.replace("@", "9"), X, n=5)


def test_the_barrier_check_outlasts_any_number_of_accesses(vf):
    body = """for (uint16_t i = 0; i < n; ++i) { LoadAlign(a, x); LoadAlign(b, x); LoadAlign(c, x); LoadAlign(a, y); }
        StoreAlign(scratch, a, all); %s LoadAlign(b, scratch); StoreAlign(x + 64, b, all);"""
    with pytest.raises(npurig.Finding, match="missing-barrier"):
        vf(body % "", X, n=13_000)
    vf(body % "LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>();", X, n=3)


@pytest.mark.parametrize(("first", "raced"), [("a", True), ("b", False)])
def test_a_later_load_hides_an_earlier_one_only_through_the_same_register(vf, first, raced):
    body = f"LoadAlign({first}, x);\nLoadAlign(b, x);\nAbs(c, b, all); StoreAlign(x, c, all);"
    with pytest.raises(npurig.Finding, match=r"overtake the load at k\.asc:1") if raced else nullcontext():
        vf(body, X)


def test_a_runaway_vector_loop_meets_the_limit(vf):
    with pytest.raises(DeviceFaultError, match=r"k\.asc:2: still running"):
        vf("\nfor (uint16_t i = 0; i < 70000; ++i) LoadAlign(a, x);", X, steps=20_000)
