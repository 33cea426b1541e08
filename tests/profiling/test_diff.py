"""`prof diff`, as a gate between two runs."""

from decimal import Decimal
from fractions import Fraction

import pytest

from npurig_suites.profiling import graphs
from npurig_suites.profiling.outputs import prof, prof_json
from npurig_suites.profiling.packed import PackedCapture
from npurig_suites.profiling.records import tensor

# For each op: the microseconds of its runs before and after, and the verdict at 10 percent and 0.5 us.
OPS = {
    "at-the-threshold": ([100], [110], "same"),
    "past-the-threshold": ([100], ["110.02"], "slower"),
    "within-the-floor": ([1], ["1.5"], "same"),
    "past-the-floor": ([1], ["1.52"], "slower"),
    "one-outlier": ([100, 100, 100], [100, 900, 50], "same"),
    "quicker": ([100], [89], "faster"),
    "slower-and-rarer": ([10, 10], [15], "slower"),
    "quicker-and-oftener": ([10], [5, 5], "more runs"),
    "rarer": ([10, 10], [10], "fewer runs"),
    "new": ([], [30], "added"),
    "gone": ([30], [], "removed"),
}


def written(parent, ops, **settings):
    capture = PackedCapture(parent, **settings)
    for name, times, *tensors in ops:
        for us in times:
            capture.kernel(name, us=Fraction(us), tensors=tensors)
    return capture.write()


def pair(parent, names):
    return [written(parent / str(side), [(name, OPS[name][side]) for name in names]) for side in (0, 1)]


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return prof_json("diff", *pair(tmp_path_factory.mktemp("diff"), OPS), "--json")


@pytest.mark.parametrize(
    "names",
    [list(OPS)[:2], list(OPS)[2:4], list(OPS)[4:6], list(OPS)[6:]],
    ids=["threshold", "floor", "median", "runs"],
)
def test_verdicts(everything, names):
    verdicts = {op["name"]: op["verdict"] for op in everything[1]["ops"]}
    assert [verdicts[name] for name in names] == [OPS[name][2] for name in names]


def test_the_largest_growth_comes_first(everything):
    status, document = everything
    names = [op["name"] for op in document["ops"]]
    assert (status, document["passed"], names[:2], names[-1]) == (1, False, ["new", "past-the-threshold"], "gone")
    assert round(document["ops"][1]["change_percent"], 6) == Decimal("10.02")


@pytest.mark.parametrize(
    ("names", "options", "status"),
    [
        (["quicker", "past-the-threshold", "past-the-floor"], ["--threshold", "11%", "--floor", "0.6"], 0),
        (["quicker", "rarer"], [], 1),
        (["rarer", "new", "gone"], ["--times-only"], 0),
        (["new", "gone"], ["--times-only"], 1),
    ],
    ids=["wider-limits", "fewer-runs", "times-only", "nothing-in-common"],
)
def test_the_gate(tmp_path, names, options, status):
    assert prof("diff", *pair(tmp_path, names), *options).exit_code == status


def spaced(parent, *starts):
    capture = PackedCapture(parent)
    for start in starts:
        capture.kernel("k", start)
    return capture.write()


@pytest.mark.parametrize(
    ("starts", "options", "verdict", "status"),
    [
        ((1000, 128_980), [], "longer", 1),
        ((1000, 38_380), [], "same", 0),
        ((1000, 38_381), [], "longer", 1),
        ((1000, 2000), [], "shorter", 0),
        ((1000, 128_980), ["--elapsed-threshold", "300%"], "same", 0),
        ((1000, 128_980), ["--ignore-elapsed"], "longer", 0),
        ((1000, 128_980), ["--times-only"], "longer", 1),
        ((1000, 2000, 128_980), ["--times-only"], "longer", 0),
    ],
)
def test_the_same_ops_may_not_take_longer_to_get_through(tmp_path, starts, options, verdict, status):
    sides = spaced(tmp_path / "before", 1000, 34_980), spaced(tmp_path / "after", *starts)
    found, document = prof_json("diff", *sides, *options, "--json")
    verdicts = {row["time"]: row["verdict"] for row in document["elapsed"]}
    assert (found, verdicts) == (status, {"span": verdict, "busy": "same", "idle": verdict})
    assert "34000.000" in prof("diff", *sides, *options).stdout


def test_a_longer_step_fails_though_the_capture_is_no_longer(tmp_path):
    sides = [PackedCapture(tmp_path / name) for name in "ab"]
    for capture, end in zip(sides, (1500, 1900), strict=True):
        capture.kernel("k", 1000)
        graphs.mark(capture, 900, graphs.MODEL_START)
        graphs.mark(capture, end, graphs.MODEL_END)
    status, document = prof_json("diff", *(capture.write() for capture in sides), "--json")
    assert (status, {row["of"] for row in document["elapsed"] if row["verdict"] == "longer"}) == (
        1,
        {"step of model 7"},
    )


def test_a_gap_follows_the_op_that_ended_last(tmp_path):
    capture = PackedCapture(tmp_path)
    for name, start, us, stream in (
        ("long", 1000, 500, 1),
        ("short", 1100, 10, 2),
        ("c", 1600, 10, 1),
        ("d", 2000, 1, 1),
    ):
        capture.kernel(name, start, us, stream=stream)
    lines = prof("summary", capture.write()).stdout.splitlines()
    assert [line.split() for line in lines[-2:]] == [["0", "c", "d", "390.000"], ["0", "long", "c", "100.000"]]
    assert ["0", "all", "1001.000", "511.000", "490.000"] in map(str.split, lines)


def test_an_op_is_a_name_with_its_inputs(tmp_path):
    inputs = [tensor([4]), tensor([9]), tensor([4], dtype=1)]
    before = written(tmp_path / "before", [("k", [10], each) for each in inputs])
    after = written(tmp_path / "after", [("k", [us], each) for us, each in zip((20, 10, 5), inputs, strict=True)])
    status, document = prof_json("diff", before, after, "--json")
    found = [(op["input_shape"], op["input_dtype"], op["verdict"]) for op in document["ops"]]
    assert (status, found) == (1, [("4", "FLOAT", "slower"), ("9", "FLOAT", "same"), ("4", "FLOAT16", "faster")])


@pytest.mark.parametrize(("call", "status"), [("aclnnAdd", 0), ("aclnnMul", 1)], ids=["same-calls", "other-calls"])
def test_synthetic_times_are_not_compared_with_a_cards(tmp_path, call, status):
    emulated, card = PackedCapture(tmp_path / "emulated"), PackedCapture(tmp_path / "card")
    emulated.files["host/info.json"]["npurig"] = {"format": 1, "synthetic": True}
    emulated.kernel("add", us=2, call="aclnnAdd")
    for name in ("cast", "add"):
        card.kernel(name, us=900, call=call)
    result = prof("diff", emulated.write(), card.write())
    assert (result.exit_code, "by structure only" in result.stdout) == (status, True)


def test_lost_data_fails_though_the_ops_agree(tmp_path):
    """One side is of level 0, so ops are known by name alone."""
    before = written(tmp_path / "before", [("k", [10], tensor([4]))])
    after = written(tmp_path / "after", [("k", [10])], level=0)
    (after / "device_0/data/stars_soc.data.0.slice_1.done").write_text("filesize:128\n")
    status, document = prof_json("diff", before, after, "--json")
    assert (status, [op["verdict"] for op in document["ops"]], len(document["problems"])) == (1, ["same"], 1)
