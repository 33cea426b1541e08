"""The host's records: which launch and call a task belongs to, what it is named, and what level 1 adds."""

import pytest

from npurig_suites.profiling import records
from npurig_suites.profiling.outputs import cells, csv_rows
from npurig_suites.profiling.packed import BEGAN_NS, THREAD, PackedCapture, kinds
from npurig_suites.profiling.records import ACL, COMMUNICATION, MODEL, RUNTIME, tensor

CORES = "AI_CORE AI_CPU AI_VECTOR_CORE - MIX_AIC MIX_AIV FFTS_PLUS DSA_SQE DVPP HCCL FUSION - 12"
NAMES = ["scope/a:0:b", "卷积_1", "with, comma", 'a "quote"', " spaced ", "x" * 3000]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    capture = PackedCapture(tmp_path_factory.mktemp("nodes"))
    for code, name in enumerate(CORES.split()):
        capture.kernel(f"core{code}", core=code, op_type="Hidden" if name == "-" else "Cores")
    for blocks in (1, 0xFFFF, 24 | 2 << 16, 40_000 | 2 << 16):
        capture.kernel("blocks", blocks=blocks)
    for flag in (0, 1, 2):
        capture.kernel("hf32", hf32=flag)
    for lifetime in ("aging", "unaging"):
        capture.kernel("state", lifetime=lifetime, tensors=[tensor([len(lifetime)])])
    for name in NAMES:
        capture.kernel(name, op_type="Names")
    for kind in ("KERNEL_AICORE", "KERNEL_AICPU", "FFTS_PLUS", "STARS_COMMON", "MEMCPY_ASYNC", "EVENT_RECORD"):
        capture.kernel("kind", kind=kind)
    return capture.read()


def test_cores(nodes):
    assert nodes.find("Cores")["core"].to_list() == CORES.replace("-", "").split()


def test_write_backs_and_invalid_nodes_are_tasks_and_no_ops(nodes):
    assert nodes.find("Hidden").is_empty()
    assert {("core3_bin", "WRITE_BACK"), ("core11_bin", "INVALID")} <= set(
        cells(nodes, "task_time", "kernel_name", "kernel_type")
    )
    assert nodes.ops["op"].to_list() == list(range(nodes.ops.height))


def test_mix_blocks_are_the_product_of_two_halves(nodes):
    wanted = [(1, 0), (65535, 0), (24, 48), (40_000, 80_000)]
    assert nodes.find("blocks").select("blocks", "mix_blocks").rows() == wanted


def test_any_flag_means_hf32(nodes):
    assert [row["HF32 Eligible"] for row in csv_rows(nodes) if row["Op Name"] == "hf32"] == ["NO", "YES", "YES"]


def test_ops_of_unaging_files_are_static(nodes):
    found = nodes.find("state").join(nodes.tensors, on="op").sort("op")
    assert found.select("state", "shape").rows() == [("dynamic", [5]), ("static", [7])]


def test_names_come_whole_from_the_dictionary(nodes):
    assert nodes.find("Names")["name"].to_list() == NAMES
    assert [row["Op Name"] for row in csv_rows(nodes) if row["OP Type"] == "Names"] == NAMES


def test_only_kernels_are_ops(nodes):
    assert nodes.find("kind")["task_type"].to_list() == ["KERNEL_AICORE", "KERNEL_AICPU", "FFTS_PLUS", "STARS_COMMON"]
    assert nodes.tasks.select("task_type", "op", "core").rows()[-2:] == [
        ("MEMCPY_ASYNC", None, None),
        ("EVENT_RECORD", None, None),
    ]


def test_a_name_that_the_dictionary_lacks_stays_a_number(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.kernel("Eye")
    capture.kernel("Known")
    capture.data["host/data/unaging.additional.hash_dic"] = b"%d:Known\n" % records.name_hash("Known")
    profile = capture.read()
    assert (profile.ops["name"].to_list(), kinds(profile)) == (["264737490358205", "Known"], ["unmatched"])


def test_dictionaries_of_both_lifetimes_are_looked_up(tmp_path):
    """Neither a hash nor a task type's number is worked out, since runtimes differ in them."""
    capture = PackedCapture(tmp_path, level=0)
    for task, (kind, binary) in enumerate([(200, 2**64 - 1), (66, 7), (201, 7)]):
        capture.add_host("compact.task_track", records.task_track(THREAD, capture.stamp(10), 0, 1, task, kind, binary))
        capture.run(1, task)
    capture.add_host("additional.hash_dic", b"18446744073709551615:largest\r\n")
    capture.add_host("additional.hash_dic", b"7:seven\n", lifetime="unaging")
    capture.add_host("additional.type_info_dic", b"5000_200:KERNEL_NEW\n10000_66:KERNEL_OF_ANOTHER_LEVEL\n")
    capture.add_host("additional.type_info_dic", b"5000_66:MEMCPY_ASYNC\n5000_201:KERNEL_OLD\n", lifetime="unaging")
    assert capture.read().ops.select("name", "task_type").rows() == [("largest", "KERNEL_NEW"), ("seven", "KERNEL_OLD")]


def test_a_launch_holds_the_tasks_from_its_begin_to_its_end_on_its_thread(tmp_path):
    capture = PackedCapture(tmp_path, host_mhz="1", level=0)
    capture.launch("launched", 20, 30)
    for task, (at, thread) in enumerate([(19, THREAD), (20, THREAD), (25, THREAD + 2**16), (30, THREAD), (31, THREAD)]):
        capture.track(at, 1, task, binary="binary", thread=thread)
        capture.run(1, task)
    assert capture.read().ops["name"].to_list() == ["binary", "launched", "binary", "launched", "binary"]


def test_a_node_belongs_to_its_launch_whatever_name_it_bears(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.launch("outer", 10, 20)
    capture.describe("inner", 20, "Conv2D", tensors=[tensor([7])])
    capture.track(15, 1, 1)
    capture.run(1, 1)
    profile = capture.read()
    assert profile.ops.select("name", "op_type").rows() == [("outer", "Conv2D")]
    assert profile.tensors["shape"].to_list() == [[7]]


@pytest.mark.parametrize(
    ("level", "described"),
    [(0, [(None, None)] * 3), (1, [("own", "AI_VECTOR_CORE"), ("own", "AI_CORE"), ("own", "AI_CPU")])],
    ids=["level0", "level1"],
)
def test_a_kernel_outside_any_launch_takes_its_binarys_name(tmp_path, level, described):
    capture = PackedCapture(tmp_path, level=level)
    capture.api("aclrtLaunchKernel", 9, 20, family=3)
    for task, kind in enumerate(["KERNEL_AIVEC", "KERNEL_AICORE", "KERNEL_AICPU"]):
        capture.track(10 + task, 1, task, kind, binary="own")
        capture.run(1, task)
    capture.track(15, 1, 9)  # it has no name at all
    capture.run(1, 9)
    profile = capture.read()
    assert profile.ops.select("name", "call").rows() == [("own", None)] * 3
    assert profile.ops.select("op_type", "core").rows() == described
    assert (profile.tasks.height, profile.problems) == (4, ())


def test_level_0_has_names_and_times_only(tmp_path):
    capture = PackedCapture(tmp_path, level=0)
    capture.kernel("Add")
    profile = capture.read()
    headings = ("Op Name", "Task Duration(us)", "OP Type", "Task Type", "Block Num", "HF32 Eligible", "Input Shapes")
    assert cells(profile, "op_summary", *headings) == [("Add", "20.0", "N/A", "N/A", "0", "N/A", "N/A")]
    assert (csv_rows(profile, "op_statistic"), profile.problems) == ([], ())


def test_kernels_belong_to_the_outermost_aclnn_call_of_their_thread(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.api("aclnnOnOtherThread", 5, 99, thread=3)
    capture.api("aclnnMatmul", 9, 29)
    capture.api("aclnnTiling", 19, 28)
    capture.api("aclnnMatmul", 29.5, 39)
    capture.api("aclnnCustom", 39.5, 49, family=6)
    capture.api("aclrtLaunchKernel", 49.5, 59, family=3)
    for name in ("cast", "matmul", "again", "custom", "direct"):  # launched at 10, 20 and so on
        capture.kernel(name)
    ops = capture.read().ops
    assert ops["call"].to_list() == ["aclnnMatmul"] * 3 + ["aclnnCustom", None]
    first, second, third, fourth, _ = ops["call_id"]
    assert first == second < third < fourth


def test_calls_of_every_level(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.api("rtMalloc", 40, 41, level=RUNTIME, family=0)
    capture.api("ModelExecute", 30, 33, level=MODEL, family=0, thread=8)
    capture.kernel("Add", call="aclnnAdd")
    for level, kind, begin, end, item in (
        (COMMUNICATION, 1, capture.stamp(50), capture.stamp(54), capture.hashed("hcom_allReduce_")),
        (ACL, 77, capture.stamp(60), capture.stamp(60), 0),
        (ACL, 1, capture.stamp(70), 2**64 - 1, 0),  # a point, not a span
        (ACL, 1, 0, capture.stamp(80), 0),  # as a 310B leaves them
    ):
        capture.add_host("api_event.data", records.api_event(level, kind, THREAD, begin, end, item))
    assert capture.read().api.select("level", "name", "item", "thread", "start_ns", "duration_ns").rows() == [
        ("acl", "aclnnAdd", None, THREAD, BEGAN_NS + 10_000, 8000),
        ("node", "launch", "Add", THREAD, BEGAN_NS + 11_000, 6000),
        ("model", "ModelExecute", None, 8, BEGAN_NS + 30_000, 3000),
        ("runtime", "rtMalloc", None, THREAD, BEGAN_NS + 40_000, 1000),
        ("communication", "hcom_allReduce_", "hcom_allReduce_", THREAD, BEGAN_NS + 50_000, 4000),
        ("acl", "77", None, THREAD, BEGAN_NS + 60_000, 0),
    ]
