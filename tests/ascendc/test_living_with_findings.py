"""Accepting findings and listing them all. A body starts on line 7 of its file."""

from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig.device.commands import Acceptance

HEAD = """using namespace AscendC;
extern "C" __global__ __mix__(0, 1) void k(__gm__ float* in, __gm__ float* out) {
    GlobalTensor<float> x, y; x.SetGlobalBuffer(in); y.SetGlobalBuffer(out); int me = GetBlockIdx();
    LocalTensor<float> a(TPosition::VECCALC, 0, 64), b(TPosition::VECCALC, 256, 64);
#define ALL PipeBarrier<PIPE_ALL>();
    DataCopy(a, x, 64);
"""
X = -np.arange(1, 65, dtype=np.float32)
HASTY = "Abs(b, a, 64);", "DataCopy(y, b, 64);"


def source(lines):
    return HEAD + "\n".join(lines) + "\n}"


def launch(device, *lines, blocks=1):
    module = device.load(device.compile(source(lines), name="src/k.asc"))
    return module.run("k", X, npurig.InOut(np.zeros_like(X)), blocks=blocks)


@contextmanager
def accepting(*findings, name="emulator", **settings):
    with npurig.open_device(name, **settings) as device:
        for kind, line in findings:
            device.accept(kind, f"k.asc:{line}", reason="known")
        yield device


@pytest.mark.parametrize("name", ["emulator", "loopback"])
def test_what_follows_an_accepted_finding_is_checked(name):
    with accepting(("missing-sync", 8), ("missing-sync", 6), name=name) as device:
        assert np.array_equal(launch(device, *HASTY), -X)
    assert [each for each, _ in device.outcome.accepted] == [f"k.asc:{line}: missing-sync: known" for line in (6, 8)]
    assert device.outcome.accepted[0][1].startswith("src/k.asc:7: missing-sync: this read on PIPE_V")
    with pytest.raises(npurig.Finding, match=r"k\.asc:8: missing-sync"), accepting(("missing-sync", 6)) as device:
        launch(device, *HASTY)


@pytest.mark.parametrize(
    ("kind", "place"), [("race", "k.asc:7"), ("missing-sync", "k.asc:9"), ("missing-sync", "other/k.asc:7")]
)
def test_another_kind_or_place_is_not_covered(kind, place):
    device = npurig.open_device("emulator")
    device.accept(kind, place, reason="known")
    with pytest.raises(npurig.Finding, match=r"k\.asc:7: missing-sync"), device:
        launch(device, HASTY[0])


def test_an_acceptance_that_is_not_needed_fails():
    stale = r"stale-acceptance: .*'k\.asc:7: missing-sync: known'"
    with pytest.raises(npurig.Finding, match=stale), accepting(("missing-sync", 7)) as device:
        launch(device, "ALL Abs(b, a, 64);")


@pytest.mark.parametrize("seed", range(4))
def test_a_race_is_covered_whichever_block_runs_first(seed):
    with accepting(("race", 7), seed=seed) as device:
        launch(device, "ALL if (me) DataCopy(y, a, 8);", "if (!me) DataCopy(b, y, 8);", blocks=2)


def test_an_accepted_overrun_reaches_what_lies_beyond():
    with accepting(("out-of-bounds", 7), ("out-of-bounds", 8), ("out-of-bounds", 9)) as device:
        lines = "ALL Duplicate(a[56], 5.0f, 16);", "ALL DataCopy(b[8], x[56], 16);", "ALL DataCopy(y[48], b, 32);"
        with pytest.raises(npurig.Finding, match="uninitialized: offset 64 of UB buffer 'b'"):
            launch(device, *lines)
        device.accept("uninitialized", "k.asc:9", reason="known")
        assert launch(device, *lines)[47:].tolist() == [0, *[5] * 8, *X[56:]]


def test_an_accepted_second_free_keeps_an_event_id():
    lines = [
        "ALL TPipe pipe; TQue<TPosition::VECIN, 1> q; pipe.InitBuffer(q, 1, 256); for (int i = 0; i < ROUNDS; i++) {",
        "auto t = q.AllocTensor<float>(); q.FreeTensor(t);",
        "q.FreeTensor(t); } DataCopy(y, a, 64);",
    ]
    with accepting(("queue-misuse", 9)) as device:
        assert np.array_equal(launch(device, *(each.replace("ROUNDS", "2") for each in lines)), X)
        with pytest.raises(npurig.Finding, match="V_MTE2"):
            launch(device, *(each.replace("ROUNDS", "9") for each in lines))


def test_an_accepted_second_deque_gives_the_same_tensor():
    lines = [
        "ALL TPipe pipe; TQue<TPosition::VECOUT, 1> q; pipe.InitBuffer(q, 1, 256); auto t = q.AllocTensor<float>();",
        "Duplicate(t, 3.0f, 64); q.EnQue(t); q.DeQue<float>();",
        "DataCopy(y, q.DeQue<float>(), 64); q.FreeTensor(t);",
    ]
    with accepting(("queue-misuse", 9)) as device:
        assert (launch(device, *lines) == 3).all()


def test_a_queue_that_does_not_order_the_vector_unit_is_named():
    lines = [
        "ALL TPipe pipe; TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> q; pipe.InitBuffer(q, 1, 256);",
        "auto t = q.AllocTensor<float>(); Duplicate(t, 3.0f, 64); q.EnQue<TPosition::VECCALC, TPosition::VECOUT>(t);",
        "DataCopy(y, q.DeQue<TPosition::VECCALC, TPosition::VECOUT, float>(), 64); q.FreeTensor(t);",
    ]
    message = r"k\.asc:9: missing-sync: .*EnQue at src/k\.asc:8 sets MTE2_MTE3"
    with pytest.raises(npurig.Finding, match=message), accepting() as device:
        launch(device, *lines)


def test_a_finding_that_a_kernel_cannot_run_past_cannot_be_accepted():
    with pytest.raises(npurig.Finding, match="cannot be accepted"), accepting(("misaligned", 7)) as device:
        launch(device, "ALL Abs(b[1], a, 8);")


def test_a_missing_barrier_in_a_batched_loop_is_listed_once():
    lines = [
        "ALL auto p = (__ubuf__ float*)a.GetPhyAddr(); __VEC_SCOPE__ { Reg::RegTensor<float> v, w;",
        "auto all = Reg::CreateMask<float>(); Reg::Duplicate(v, 3.0f); for (uint16_t i = 0; i < 40; i++) {",
        "Reg::StoreAlign(p, v, all);",
        "Reg::LoadAlign(w, p); Reg::StoreAlign((__ubuf__ float*)b.GetPhyAddr(), w, all); } }",
        "ALL DataCopy(y, b, 64);",
    ]
    with accepting(("missing-barrier", 10)) as device:
        assert (launch(device, *lines) == 3).all()
    assert 1 <= len(device.outcome.accepted) <= 3


def test_keep_going_lists_each_distinct_finding_and_still_fails():
    lines = "for (int i = 0; i < 3; i++) Abs(b, a, 64);", "if (me == 1) Abs(b[1], b, 8);", "if (me == 2) y(999) = 1;"
    with accepting() as device:
        device.keep_going = True
        with pytest.raises(npurig.Finding) as caught:
            launch(device, *lines, "SyncAll();", blocks=4)
        *found, total = str(caught.value).split("\n")
        assert [each.split(": ")[:2] for each in found] == [
            ["src/k.asc:7", "missing-sync"],
            ["src/k.asc:8", "misaligned"],
            ["src/k.asc:9", "out-of-bounds"],
        ]
        assert total == "The launch has 3 distinct findings"
        with pytest.raises(npurig.Finding, match=r"(?s)missing-sync.*then stopped.*k\.asc:8"):
            launch(device, HASTY[0], "y(0) = 1 / me;")


def test_a_recording_replays_whatever_is_accepted(tmp_path):
    file, accepted = tmp_path / "run.npurec", [("missing-sync", 7)]
    with accepting(*accepted, name="loopback", record=file) as device:
        launch(device, *HASTY)
    with accepting(("missing-sync", 6), ("missing-sync", 8), name=f"replay:{file}") as device:
        device.keep_going = True
        assert np.array_equal(launch(device, *HASTY), -X)
    with pytest.raises(npurig.Finding, match="missing-sync"), accepting(name=f"replay:{file}") as device:
        launch(device, *HASTY)


@pytest.mark.parametrize(
    "written",
    ["k.asc:7: missing-sync: a: b", " k.asc : 7 :Missing_Sync:a:  b\r\n", "k.asc:7：missing sync：a: b"],  # noqa: RUF001
)
def test_spellings_of_one_acceptance(written):
    assert Acceptance.parse(written) == Acceptance("missing-sync", "k.asc", 7, "a: b")


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.asc").write_text(source(HASTY))
    np.save("x.npy", X)

    def ends(status, words, *options):
        arguments = ["kernel", "run", "k.asc", "--entry", "k", *options, "in:x.npy", "out:y.npy:float32:64"]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert (result.exit_code, (tmp_path / "y.npy").exists()) == (status, not status), result.output
        assert words in result.output

    ends(2, "needs a reason", "--accept", "k.asc:7: missing-sync")
    ends(2, "did you mean missing-sync", "--accept", "k.asc:7: mising-sync: x")
    ends(2, "FILE:LINE: KIND: REASON", "--accept", "missing-sync")
    ends(1, "2 distinct findings", "--keep-going")
    ends(1, "stale-acceptance", "--accept", "k.asc:7: missing-sync: x", "--accept", "k.asc:1: race: y")
    ends(0, "accepted: ./k.asc:7: missing-sync: in review", "--accept", "./k.asc:7: missing-sync: in review")


def test_a_flag_that_is_set_twice_can_be_accepted_and_each_wait_still_counts():
    source = """using namespace AscendC;
    __global__ __vector__ void k(int waits) {
        SetFlag<HardEvent::MTE2_V>(0);
        SetFlag<HardEvent::MTE2_V>(0);
        for (int i = 0; i < waits; i++) WaitFlag<HardEvent::MTE2_V>(0);
    }"""

    def launch(waits):
        with npurig.open_device("emulator") as device:
            device.accept("deadlock", "k.asc:4", reason="the first wait is always in time")
            device.load(device.compile(source, name="k.asc")).run("k", np.int32(waits))
        return device.outcome.accepted

    assert "still set from k.asc:3" in launch(2)[0][1]
    with pytest.raises(npurig.Finding, match="no SetFlag"):
        launch(3)


def test_a_kernel_with_no_vector_work_goes_past_the_flags_that_it_leaves_set():
    source = """using namespace AscendC;
    __global__ __vector__ void k() { SetFlag<HardEvent::MTE2_V>(0);
        SetFlag<HardEvent::V_MTE2>(0); }"""
    with npurig.open_device("emulator") as device:
        device.keep_going = True
        module = device.load(device.compile(source, name="k.asc"))
        with pytest.raises(npurig.Finding, match="2 distinct findings"):
            module.run("k")
