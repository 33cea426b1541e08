"""Each check of a whole kernel, with near misses. A body starts on line 7 of its file."""

import threading

import numpy as np
import pytest

import npurig

HEAD = """using namespace AscendC;
#define SYNC(event) SetFlag<HardEvent::event>(0); WaitFlag<HardEvent::event>(0);
__global__ __vector__ void k(__gm__ float* in, __gm__ float* out) {
    GlobalTensor<float> x, y; x.SetGlobalBuffer(in); y.SetGlobalBuffer(out); int me = GetBlockIdx();
    LocalTensor<float> a(TPosition::VECCALC, 4096, 128), b(TPosition::VECCALC, 8192, 128);
    TPipe pipe; TQue<TPosition::VECIN, 1> q; TQue<TPosition::VECOUT, 1> r;
"""
X = np.arange(1, 129, dtype=np.float32)
IN, OUT, ABS = "DataCopy(a, x, 64);", "DataCopy(y, b, 64);", "Abs(b, a, 64);"
MINE = "DataCopy(a, x[me * 8], 8); SYNC(MTE2_MTE3)"
SET_UP = "pipe.InitBuffer(q, 1, 256); pipe.InitBuffer(r, 1, 256);"
TAKE = f"{SET_UP} auto t = q.AllocTensor<float>();"
WORKSPACE = "y.ReinterpretCast<int32_t>(), b.ReinterpretCast<int32_t>()"
MANUAL = {"options": ["--cce-auto-sync=off"]}
TWO, ON_950 = {"blocks": 2}, {"soc": "950"}


@pytest.fixture
def kernel(run):
    def launch(lines, out=None, **settings):
        out = out or npurig.InOut(np.zeros(128, np.float32))
        return run(HEAD + "\n".join(lines) + "\n}", X, out, **{"soc": "910B"} | settings)

    return launch


def found(kernel, lines, **settings):
    with pytest.raises(npurig.Finding) as caught:
        kernel(lines, **settings)
    return caught.value


# Each has an earlier access, what orders it, and a later access.
HAZARDS = {
    "read after a copy in": ([IN], "SYNC(MTE2_V)", ABS, {}),
    "copy out after a write": (["Duplicate(b, 1.0f, 64);"], "SYNC(V_MTE3)", OUT, {}),
    "copy in over what is being read": ([f"{IN} SYNC(MTE2_V)", ABS], "SYNC(V_MTE2)", IN, {}),
    "write over what is being copied out": (
        ["Duplicate(b, 1.0f, 64); SYNC(V_MTE3)", OUT],
        "SYNC(MTE3_V)",
        "Duplicate(b, 2.0f, 64);",
        {},
    ),
    "in and straight out": ([IN], "SYNC(MTE2_V) SYNC(V_MTE3)", "DataCopy(y, a, 64);", {}),
    "reading back global memory": (
        ["Duplicate(b, 1.0f, 64); SYNC(V_MTE3)", OUT],
        "SYNC(MTE3_MTE2)",
        "DataCopy(a, y, 8);",
        {},
    ),
    "two copies in": ([IN], "PipeBarrier<PIPE_MTE2>();", "DataCopy(a[56], x, 8);", {}),
    "two copies out": (
        [f"{IN} SYNC(MTE2_MTE3)", "DataCopy(y, a, 64);"],
        "pipe_barrier(PIPE_MTE3);",
        "DataCopy(y[63], a, 8);",
        {},
    ),
    "through the scalar unit": ([IN], "SYNC(MTE2_S)", ABS, {}),
    "by a scalar read that the compiler orders": ([IN], "a.GetValue(0);", ABS, {}),
    "by a barrier on all pipes": ([IN], "PipeBarrier<PIPE_ALL>();", ABS, {}),
    "by the compiler's own calls": ([IN], "TQueSync<PIPE_MTE2, PIPE_V> s; s.SetFlag(1); s.WaitFlag(1);", ABS, {}),
    "by a mutex": (
        [f"Mutex::Lock<PIPE_MTE2>(0); {IN} Mutex::Unlock<PIPE_MTE2>(0);"],
        "Mutex::Lock<PIPE_V>(0); Mutex::Unlock<PIPE_V>(0);",
        ABS,
        ON_950,
    ),
    "a vector function": (
        [IN],
        "SYNC(MTE2_V)",
        "__VEC_SCOPE__ { Reg::RegTensor<float> v; Reg::LoadAlign(v, (__ubuf__ float*)a.GetPhyAddr()); }",
        ON_950,
    ),
    "a scalar read with no auto-sync": ([IN], "SYNC(MTE2_S)", "a.GetValue(0);", MANUAL),
    "a scalar write with no auto-sync": (["a.SetValue(0, 1);"], "SYNC(S_V)", ABS, MANUAL),
    "two vector calls with no auto-sync": (["Duplicate(a, 1.0f, 64);"], "PipeBarrier<PIPE_V>();", ABS, MANUAL),
    "a scalar atomic": (["AtomicAdd(out, 1.0f);"], "SYNC(S_MTE2)", "DataCopy(a, y, 8);", ON_950),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_an_unordered_pair_names_both_lines(kernel, name):
    before, remedy, after, settings = HAZARDS[name]
    kernel([*before, remedy, after], **settings)
    finding = found(kernel, [*before, "", after], **settings)
    assert (finding.kind, finding.line) == ("missing-sync", 8 + len(before))
    assert f"k.asc:{6 + len(before)}." in finding.detail


@pytest.mark.parametrize(
    "between",
    ["SYNC(V_MTE2)", "SYNC(MTE2_MTE3)", "PipeBarrier<PIPE_MTE2>();", "PipeBarrier<PIPE_V>();", "x.GetValue(0);"],
)
def test_ordering_other_pipes_does_not_help(kernel, between):
    assert found(kernel, [IN, between, ABS]).kind == "missing-sync"


def test_a_flag_covers_only_what_comes_before_it(kernel):
    lines = ["SetFlag<HardEvent::MTE2_V>(0);", IN, "WaitFlag<HardEvent::MTE2_V>(0);", ABS]
    assert found(kernel, lines).kind == "missing-sync"


LOOP = """for (int i = 0; i < 2; i++) {{
    auto t = q.AllocTensor<float>(); DataCopy(t, x[i * 64], 64); {fill}
    auto u = r.AllocTensor<float>(); {early} Abs(u, t, 64); {late} r.EnQue(u);
    u = r.DeQue<float>(); DataCopy(y[i * 64], u, 64); r.FreeTensor(u); }}"""
QUEUED = {"fill": "q.EnQue(t); t = q.DeQue<float>();", "early": "", "late": "q.FreeTensor(t);"}


def test_a_queue_orders_its_two_pipes(kernel):
    assert np.array_equal(kernel([SET_UP, LOOP.format(**QUEUED)]), X)


@pytest.mark.parametrize(
    ("change", "line"),
    [({"fill": ""}, 10), ({"early": "q.FreeTensor(t);", "late": ""}, 9)],
    ids=["no EnQue", "early free"],
)
def test_going_around_a_queue_is_caught(kernel, change, line):
    finding = found(kernel, [SET_UP, LOOP.format(**QUEUED | change)])
    assert (finding.kind, finding.line) == ("missing-sync", line)


# The kind, words of the message, a set-up, the line at fault, and a near miss in its place.
FAULTS = [
    ("deadlock", "no SetFlag<V_MTE2>(0)", "", "WaitFlag<HardEvent::V_MTE2>(0);", "SYNC(V_MTE2)", {}),
    ("deadlock", "nothing waits", "", "SetFlag<HardEvent::V_MTE2>(0);", "SYNC(V_MTE2)", {}),
    (
        "deadlock",
        "still set from k.asc:7",
        "SetFlag<HardEvent::V_S>(0);",
        "SYNC(V_S)",
        "wait_flag(PIPE_V, PIPE_S, 0);",
        {},
    ),
    ("deadlock", "block 1 has already ended", "", "if (me == 0) SyncAll();", "SyncAll();", TWO),
    ("deadlock", "block 0 has already ended", "SyncAll();", "if (me) SyncAll();", "SyncAll();", TWO),
    ("deadlock", "49 blocks for 48 cores", "", "SyncAll();", "", {"blocks": 49}),
    ("deadlock", "every block is waiting", "", f"IBWait({WORKSPACE}, 1 - me, 0);", f"IBSet({WORKSPACE}, me, 0);", TWO),
    (
        "deadlock",
        "still locked",
        "Mutex::Lock<PIPE_V>(1);",
        "Mutex::Lock<PIPE_V>(1);",
        "Mutex::Unlock<PIPE_V>(1);",
        ON_950,
    ),
    ("queue-misuse", "InitBuffer has not", "", "q.AllocTensor<float>();", TAKE, {}),
    (
        "queue-misuse",
        "taken at k.asc:7",
        TAKE,
        "q.AllocTensor<float>();",
        "q.FreeTensor(t); q.AllocTensor<float>();",
        {},
    ),
    ("queue-misuse", "DeQue finds nothing", TAKE, "q.DeQue<float>();", "q.EnQue(t); q.DeQue<float>();", {}),
    ("queue-misuse", "not from this queue", TAKE, "r.EnQue(t);", "q.EnQue(t[8]);", {}),
    ("queue-misuse", "was freed at", TAKE, "q.FreeTensor(t); q.FreeTensor(t);", "q.FreeTensor(t);", {}),
    ("queue-misuse", "was enqueued at", TAKE, "q.EnQue(t); q.FreeTensor(t);", "q.EnQue(t);", {}),
    (
        "queue-misuse",
        "depth is 1",
        "pipe.InitBuffer(q, 2, 32); q.EnQue(q.AllocTensor<float>());",
        "q.EnQue(q.AllocTensor<float>());",
        "q.DeQue<float>(); q.EnQue(q.AllocTensor<float>());",
        {},
    ),
    ("queue-misuse", "released at k.asc:7", f"{SET_UP} pipe.Reset();", "q.AllocTensor<float>();", TAKE, {}),
    ("queue-misuse", "64 buffers", "", "pipe.InitBuffer(q, 65, 32);", "pipe.InitBuffer(q, 64, 32);", {}),
    ("queue-misuse", "one TPipe", f"{SET_UP} TPipe other; other.InitBuffer(q, 1, 32);", SET_UP, "", {}),
    (
        "queue-misuse",
        "all 8 ids",
        "for (int i = 0; i < 8; i++) pipe.AllocEventID<HardEvent::V_S>();",
        "GetTPipePtr()->FetchEventID(HardEvent::V_S);",
        "pipe.ReleaseEventID<HardEvent::V_S>(3); pipe.FetchEventID(HardEvent::V_S);",
        {},
    ),
    ("race", "block 0's write at k.asc:8", MINE, "DataCopy(y[me * 7], a, 8);", "DataCopy(y[me * 8], a, 8);", TWO),
    ("race", "offset 0 of GM", MINE, "DataCopy(y, a, 8);", "SetAtomicAdd<float>(); DataCopy(y, a, 8);", TWO),
    (
        "race",
        "block 0's write",
        "DataCopy(a, x, 16); SYNC(MTE2_MTE3)",
        "DataCopy(y[me * 4], a, 8);",
        "DataCopy(y[me * 8], a[me * 8], 16 - me * 8);",
        TWO,
    ),
    (
        "race",
        "block 0's write at k.asc:7",
        f"{MINE} DataCopy(y[me * 8], a, 8);",
        "if (me) DataCopy(b, y, 8);",
        "SyncAll(); if (me) DataCopy(b, y, 8);",
        TWO,
    ),
    ("race", "cache line", "", "y.SetValue(me * 15, 1);", "y.SetValue(me * 16, 1);", TWO),
    ("out-of-bounds", "GM buffer 'in'", "", "DataCopy(a, x[121], 8);", "DataCopy(a, x[120], 8);", {}),
    ("out-of-bounds", "GM buffer 'out'", MINE, "DataCopy(y[121], a, 8);", "DataCopy(y[120], a, 8);", {}),
    ("out-of-bounds", "GM buffer 'out'", "", "y(128) = 1;", "y(127) = 1;", {}),
    ("out-of-bounds", "UB buffer 't'", TAKE, "Duplicate(t, 1.0f, 65);", "Duplicate(t, 1.0f, 64);", {}),
    ("out-of-bounds", "UB buffer", "", "Abs(b, a, 64, 2, {1, 1, 9, 8});", "Abs(b, a, 56, 2, {1, 1, 9, 8});", {}),
    ("out-of-bounds", "asks for 65", "", "Abs(b, a, 65, 1, {});", "Abs(b, a, 64, 1, {});", {}),
    (
        "out-of-bounds",
        "outside 'n', which has 8",
        "uint64_t m[2] = {1}, n[1] = {1};",
        "Abs(b, a, n, 1, {});",
        "Abs(b, a, m, 1, {});",
        {},
    ),
    ("out-of-bounds", "event id 8", "", "SetFlag<HardEvent::V_S>(8);", "", {}),
    ("ub-overflow", "has 196608", "", "pipe.InitBuffer(q, 2, 96 * 1024 + 1);", "pipe.InitBuffer(q, 2, 96 * 1024);", {}),
    ("ub-overflow", "has 253952", "", "pipe.InitBuffer(q, 1, 253953);", "pipe.InitBuffer(q, 1, 253952);", ON_950),
    (
        "ub-overflow",
        "pool that has 64",
        "TBufPool<TPosition::VECCALC> pool; pipe.InitBufPool(pool, 64);",
        "pool.InitBuffer(q, 1, 65);",
        "pool.InitBuffer(q, 1, 64);",
        {},
    ),
    ("misaligned", "multiple of 32", "", "Abs(b[4], a, 8);", "Abs(b[8], a, 8);", {}),
    ("misaligned", "multiple of 32", "", "DataCopy(a[1], x, 8);", "DataCopy(a, x[1], 8);", {}),
    (
        "misaligned",
        "last 8 of these 72",
        "auto bits = b.ReinterpretCast<uint8_t>();",
        "Compare(bits, a, a, CMPMODE::LT, 72);",
        "Compare(bits, a, a, CMPMODE::LT, 64);",
        {},
    ),
    (
        "misaligned",
        "not a multiple of 4",
        "auto at = a.ReinterpretCast<uint32_t>();",
        "Duplicate(at, 2u, 8); Gather(b, a, at, 0, 8);",
        "Duplicate(at, 4u, 8); Gather(b, a, at, 0, 8);",
        {},
    ),
    (
        "uninitialized",
        "offset 240 of UB",
        "Duplicate(a, 1.0f, 60); Abs(b, a, 64); SYNC(V_MTE3)",
        OUT,
        "DataCopyPad(y, b, {1, 240, 0, 0, 0});",
        {},
    ),
    (
        "uninitialized",
        "offset 4 of UB",
        "Duplicate(b, 1.0f, 1); SYNC(V_MTE3)",
        "DataCopy(y, b, 16);",
        "DataCopy(y, b, 8);",
        {},
    ),
    (
        "uninitialized",
        "read before",
        "Duplicate(a, 1.0f, 60);",
        "ReduceSum(b, a, b, 61); b.GetValue(0);",
        "ReduceSum(b, a, b, 60); b.GetValue(0);",
        {},
    ),
    ("uninitialized", "used as an offset", "", "Gather(b, a, a.ReinterpretCast<uint32_t>(), 0, 8);", "", {}),
    (
        "overlap",
        "repeat 1 reads",
        "",
        "Cast(a, a.ReinterpretCast<half>(), RoundMode::CAST_NONE, 128);",
        "Cast(a.ReinterpretCast<half>(), a, RoundMode::CAST_NONE, 128);",
        {},
    ),
]


@pytest.mark.parametrize(
    ("kind", "words", "set_up", "fault", "near_miss", "settings"), FAULTS, ids=lambda v: str(v)[:16]
)
def test_a_fault_is_found_and_its_near_miss_is_not(kernel, kind, words, set_up, fault, near_miss, settings):
    threads = threading.active_count()
    kernel([set_up, near_miss], **settings)
    finding = found(kernel, [set_up, fault], **settings)
    assert (finding.kind, finding.line) == (kind, 8)
    assert words in finding.detail
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    "lines",
    [
        [IN, "Duplicate(a[64], 1.0f, 64);"],
        ["DataCopy(a, x, DataCopyParams(8, 1, 0, 1));", "Duplicate(a[8], 1.0f, 56, 1, 2, 8);"],
        [f"{IN} SYNC(MTE2_V) SYNC(MTE2_MTE3)", ABS, "DataCopy(y, a, 64);"],
        ["Duplicate(a, 1.0f, 64);", ABS, "b.SetValue(0, b.GetValue(1));", OUT],
    ],
    ids=["neighbours", "interleaved blocks", "two reads", "what the compiler orders"],
)
def test_what_needs_no_flag(kernel, lines):
    kernel(lines)


def test_an_atomic_add_needs_something_to_add_to(kernel):
    finding = found(kernel, [MINE, "SetAtomicAdd<float>(); DataCopy(y, a, 8);"], out=npurig.Out(8, np.float32))
    assert (finding.kind, finding.line) == ("uninitialized", 8)


def test_an_input_that_is_also_the_output_is_watched():
    source = f"{HEAD}DataCopy(a, x[8 - me * 8], 8); SYNC(MTE2_MTE3) DataCopy(y[me * 8], a, 8); }}"
    with npurig.open_device("emulator", soc="910B") as device:
        both, module = device.tensor(X), device.load(device.compile(source))
        with pytest.raises(npurig.Finding, match="race"):
            module.run("k", both, npurig.InOut(both), blocks=2)


@pytest.mark.parametrize(
    ("signal", "wait"),
    [
        (f"IBSet({WORKSPACE}, 1, 0);", f"IBWait({WORKSPACE}, 1, 0);"),
        ("CrossCoreSetFlag<0, PIPE_MTE3>(1);", "CrossCoreSetFlag<0, PIPE_MTE3>(1); CrossCoreWaitFlag(1);"),
        ("SYNC(MTE3_S) WriteGmByPassDCache(out + 64, 1.0f);", "while (!ReadGmByPassDCache(out + 64)) {}"),
    ],
    ids=["IBSet", "CrossCoreSetFlag", "polling"],
)
def test_an_early_block_can_wait_for_a_later_one(kernel, signal, wait):
    write, read = "DataCopy(y[8], a, 8);", "DataCopy(a, y[8], 8); SYNC(MTE2_MTE3) DataCopy(y, a, 8);"
    result = kernel([f"if (me) {{ {MINE} {write} {signal} }} else {{ {wait} {read} }}"], blocks=2)
    assert np.array_equal(result[:8], X[8:16])
    too_soon = [f"if (me) {{ {MINE} {signal} {write} }} else {{ {wait} {read} }}"]
    assert found(kernel, too_soon, blocks=2).kind == "race"


def test_a_fault_in_one_block_ends_those_that_wait(kernel):
    threads = threading.active_count()
    assert "block 2 of 4" in found(kernel, ["if (me == 2) y(999) = 1;", "SyncAll();"], blocks=4).detail
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    "line",
    [
        "Neg(b, a, 8);",
        "Adds(b, a, a[0], 8);",
        "Mutex::Lock<PIPE_V>(0); Mutex::Unlock<PIPE_V>(0);",
        "AtomicAdd(out, 1.0f);",
        "auto n = a.ReinterpretCast<int64_t>(); Add(n, n, n, 8);",
        "Cast(b.ReinterpretCast<int32_t>(), a.ReinterpretCast<int8_t>(), RoundMode::CAST_NONE, 8);",
        "DataCopyPad<float, PaddingMode::Compact>(b, x, {1, 32, 0, 0, 0}, {false, 0, 0, 0});",
    ],
)
def test_what_only_the_950_has_is_rejected_on_a_910b(kernel, line):
    kernel(["Duplicate(a, 1.0f, 64);", line], soc="950")
    with pytest.raises(npurig.CompileError, match=r"k\.asc:8: "):
        kernel(["Duplicate(a, 1.0f, 64);", line])


def test_a_cast_that_compiles_to_nothing_is_a_finding(kernel):
    line = "Cast(b.ReinterpretCast<int8_t>(), a.ReinterpretCast<int16_t>(), RoundMode::CAST_NONE, 8);"
    assert found(kernel, ["Duplicate(a, 1.0f, 64);", line]).kind == "unsupported"


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("TQue<TPosition::TSCM, 1> cube; cube.AllocTensor<half>();", "TPosition::TSCM"),
        ("MmadWithSparse(a, a, a, {});", "MmadWithSparse"),
    ],
)
def test_unmodelled_cube_code_is_refused_by_name(kernel, line, name):
    with pytest.raises(npurig.NotModelledError, match=name):
        kernel([line])


def test_cores_may_write_the_same_values(kernel):
    result = kernel(["DataCopy(a, x, 8); SYNC(MTE2_MTE3) DataCopy(y, a, 8); y(64) = 5;"], blocks=3)
    assert result[[7, 64]].tolist() == [8, 5]


def test_clearing_an_output_must_finish_before_the_atomic_adds(kernel):
    clear, add = "if (me == 0) InitOutput(y, 8);", f"{MINE} SetAtomicAdd<float>(); DataCopy(y, a, 8);"
    assert np.array_equal(kernel([clear, "SyncAll();", add], out=npurig.Out(8, np.float32), blocks=2), X[:8] + X[8:16])
    assert found(kernel, [clear, "PipeBarrier<PIPE_ALL>();", add], blocks=2).kind == "race"


def test_an_atomic_counter_orders_cores(kernel):
    write = f"{MINE} DataCopy(y[me * 8], a, 8); SYNC(MTE3_S)"
    last = "if (AtomicAdd(out + 127, 1.0f) == 11) DataCopy(b, y, 96);"
    assert kernel([write, last], soc="950", blocks=12)[127] == 12
    assert found(kernel, [write.replace("SYNC(MTE3_S)", ""), last], soc="950", blocks=12).kind == "race"
