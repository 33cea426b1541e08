"""Hardware counters and the metrics made of them. Cores run at 1,250 MHz, and there are 4 cube and 8 vector cores."""

import pytest

from npurig_suites.profiling import records
from npurig_suites.profiling.outputs import cells, csv_rows
from npurig_suites.profiling.packed import THREAD, PackedCapture, Run, kinds

CYCLES = 50_000  # over 10 blocks, so 4 us for each: 12 us in three rounds on cube cores, 8 us in two on vector cores
COUNTS = (20_011, 15_013, 9001, 7001, 30_011, 5003, 2003, 101, 1009)
A, B, C, D, E, F, G, H, NINTH = COUNTS
PIPES = ("PipeUtilization", (0x8, 0xA, 0x9, 0xB, 0xC, 0xD, 0x54, 0x55))
CUBE_PIPES = ("PipeUtilizationExct", (0x416, 0x417, 0x9, 0x302, 0xC, 0x303, 0x54, 0x55))
EXECUTION = ("PipelineExecuteUtilization", (0x12C, 0x49, 0x4A, 0x9, 0x302, 0xC, 0xD, 0x303))
PIPES_OF_950 = ("PipeUtilization", (0x501, 0x301, 0x1, 0x701, 0x202, 0x203, 0x34, 0x35, 0x714))
USAGE = {"cube_utilization(%)": 50}  # of 4 cores for 20 us


def ratios(**counts):
    return {f"{name}_ratio": count / CYCLES for name, count in counts.items()}


def pipes(core_us, **counts):
    return {f"{name}_time(us)": core_us * count / CYCLES for name, count in counts.items()} | ratios(**counts)


def bandwidths(**moved):
    return {f"{name}(GB/s)": size / 2**30 / (CYCLES / 1250e6) for name, size in moved.items()}


def on(prefix, metrics):
    return {prefix + name: value for name, value in metrics.items()}


def capture_with(parent, group=PIPES, chip="910B", **settings):
    return PackedCapture(parent, chip, metrics={"ai_core": group, "aiv": group}, **settings)


def filled(profile):
    rows = profile.counters.drop("op").iter_rows(named=True)
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


MISSES = {"icache_miss_rate": H / G}
MAIN_MEMORY = bandwidths(main_mem_read_bw=8 * G, main_mem_write_bw=8 * H, l2_read_bw=256 * E, l2_write_bw=256 * F)
SCALAR_UB = bandwidths(ub_read_bw_scalar=16 * C, ub_write_bw_scalar=16 * D)
CACHE = {"write_cache_hit": A, "write_cache_miss_allocate": B, "r0_read_cache_hit": C, "r0_read_cache_miss_allocate": D}
CACHE |= {"r1_read_cache_hit": E, "r1_read_cache_miss_allocate": F}
# For each group of a 910B: its events, the metrics of a cube core, and those of a vector core.
GROUPS = {
    "ArithmeticUtilization": (
        (0x49, 0x4A, 0x4B, 0x4C, 0x4D, 0x4E, 0x4F),
        ratios(mac_fp16=A, mac_int8=B) | {"cube_fops": 16**3 * 2 * A + 16**3 * 4 * B},
        ratios(vec_fp32=C, vec_fp16=D + E, vec_int32=F, vec_misc=G)
        | {"vector_fops": 64 * C + 128 * D + 64 * E + 64 * F + 32 * G},
    ),
    "Memory": (
        (0x15, 0x16, 0x31, 0x32, 0xF, 0x10, 0x12, 0x13),
        bandwidths(l1_read_bw=512 * C, l1_write_bw=128 * D) | MAIN_MEMORY,
        bandwidths(ub_read_bw=128 * A, ub_write_bw=128 * B) | MAIN_MEMORY,
    ),
    "MemoryL0": (
        (0x1B, 0x1C, 0x21, 0x22, 0x27, 0x28, 0x29, 0x2A),
        bandwidths(l0a_read_bw=512 * A, l0a_write_bw=512 * B, l0b_read_bw=512 * C, l0b_write_bw=256 * D)
        | bandwidths(l0c_read_bw_cube=1024 * F, l0c_write_bw_cube=1024 * H),
        bandwidths(l0c_read_bw=256 * E, l0c_write_bw=256 * G),
    ),
    "MemoryUB": (
        (0x10, 0x13, 0x37, 0x38, 0x3D, 0x3E, 0x43, 0x44),
        SCALAR_UB,
        bandwidths(ub_read_bw_vector=32 * G, ub_write_bw_vector=32 * H) | SCALAR_UB,
    ),
    "ResourceConflictRatio": (
        (0x64, 0x65, 0x66),
        {},
        ratios(vec_bankgroup_cflt=A, vec_bank_cflt=B, vec_resc_cflt=C),
    ),
    "L2Cache": ((0x500, 0x502, 0x504, 0x506, 0x508, 0x50A), CACHE, CACHE),
    "Custom": ((0x12C, 0x7), {"r12c": A, "r7": B}, {"r12c": A, "r7": B}),
}


def assert_cube_and_vector(capture, cube, vector, times=(12, 8), usage=()):
    for core in ("AI_CORE", "AI_VECTOR_CORE"):
        counts = COUNTS if capture.chip == "950" else COUNTS[:8]
        capture.count(capture.kernel("k", core=core, blocks=10), CYCLES, counts, on_vector=core != "AI_CORE")
    assert filled(capture.read()) == [
        pytest.approx({"aicore_time(us)": times[0], "aic_total_cycles": CYCLES, **on("aic_", cube), **dict(usage)}),
        pytest.approx({"aiv_time(us)": times[1], "aiv_total_cycles": CYCLES, **on("aiv_", vector)}),
    ]


@pytest.mark.parametrize("group", GROUPS)
def test_groups_of_a_910b(tmp_path, group):
    events, cube, vector = GROUPS[group]
    assert_cube_and_vector(capture_with(tmp_path, (group, events)), cube, vector)


def test_pipes_of_a_910b(tmp_path):
    capture = PackedCapture(tmp_path, metrics={"ai_core": CUBE_PIPES, "aiv": PIPES})
    cube = pipes(12, mac=A + B, scalar=C, mte1=D, mte2=E, fixpipe=F) | MISSES
    assert_cube_and_vector(capture, cube, pipes(8, vec=A, scalar=C, mte2=E, mte3=F) | MISSES, usage=USAGE)


def test_pipes_of_a_950_whose_records_hold_the_core_time(tmp_path):
    cube = pipes(20, mac=B, scalar=C, mte1=D, mte2=E, mte3=F, fixpipe=NINTH) | MISSES
    vector = pipes(20, vec=A, scalar=C, mte2=E, mte3=F) | MISSES
    assert_cube_and_vector(capture_with(tmp_path, PIPES_OF_950, "950"), cube, vector, (20, 20), USAGE)


@pytest.mark.parametrize(
    ("chip", "group", "metrics"),
    [
        ("310P", PIPES, pipes(12, vec=A, mac=B, scalar=C, mte1=D, mte2=E, mte3=F) | MISSES | USAGE),
        (
            "310B",
            EXECUTION,
            pipes(12, vec_exe=A, mac_exe=B + C, scalar_exe=D, mte1_exe=E, mte2_exe=F, mte3_exe=G, fixpipe_exe=H),
        ),
        ("910A", ("ResourceConflictRatio", (0x64, 0x65, 0x66)), {"r64": A, "r65": B, "r66": C}),
    ],
    ids=["310P", "310B", "910A-has-no-formulas"],
)
def test_chips_with_one_kind_of_core(tmp_path, chip, group, metrics):
    capture = capture_with(tmp_path, group, chip)
    capture.count(capture.kernel("k", stream=0x7FE, task=0xFFFE, core="AI_CORE", blocks=10), CYCLES, COUNTS[:8])
    assert filled(capture.read()) == [pytest.approx({"aicore_time(us)": 12, "total_cycles": CYCLES, **metrics})]


def test_a_group_that_lacks_an_event_keeps_its_counts(tmp_path):
    capture = capture_with(tmp_path, ("PipeUtilization", (0x9, 0x8)))
    assert_cube_and_vector(capture, {"r9": A, "r8": B}, {"r9": A, "r8": B})


@pytest.fixture(scope="module")
def edges(tmp_path_factory):
    """The counters of an op for each case, and the whole profile."""
    capture = capture_with(tmp_path_factory.mktemp("counters"))
    for blocks in (1, 8, 9, 16):
        capture.count(capture.kernel("rounds", blocks=blocks), 2500 * blocks, COUNTS[:8])
    capture.count(capture.kernel("idle"), 0, [5] + [0] * 7)
    capture.kernel("uncounted", core="AI_CPU", kind="KERNEL_AICPU")
    capture.count(capture.kernel("long", us=10**7, blocks=8), 2**34, [2**33 + 2**32] + [1] * 7)
    capture.count(capture.kernel("all cores", us=100, blocks=8), 100 * 1250 * 8, COUNTS[:8])
    capture.count(capture.kernel("too many", us=100, blocks=8), 100 * 1250 * 8 * 3, COUNTS[:8])
    capture.count(capture.kernel("overflowed"), 1000, COUNTS[:8], overflow=True)
    swapped = capture.run(0x2ABC, 0xD809)
    capture.issue("swapped", stream=9, task=0xDABC)
    capture.count(swapped, 777, COUNTS[:8])
    profile = capture.read()
    return lambda name: profile.find(name).join(profile.counters, on="op").sort("op"), profile


def test_core_time_counts_rounds_of_blocks(edges):
    assert edges[0]("rounds")["aiv_time(us)"].to_list() == pytest.approx([2, 2, 4, 4])


def test_no_cycles_give_ratios_of_0(edges):
    assert edges[0]("idle").select("aiv_vec_ratio", "aiv_icache_miss_rate").rows() == [(0, 0)]


def test_counts_have_64_bits(edges):
    assert edges[0]("long").select("aiv_total_cycles", "aiv_vec_ratio").rows() == [(2**34, 0.75)]


def test_counter_records_swap_their_id_words_too(edges):
    assert edges[0]("swapped")["aiv_total_cycles"].to_list() == [777]


def test_impossible_counters_are_reported_and_kept(edges):
    of, profile = edges
    found = [(problem.kind, problem.detail.partition(" (")[0]) for problem in profile.problems]
    assert found == [("impossible-counter", "too many"), ("impossible-counter", "overflowed")]
    assert of("too many")["aiv_total_cycles"].to_list() == [3_000_000]


def test_csv_has_0_for_an_unused_core_and_nothing_for_an_op_without_counters(edges):
    rows = cells(edges[1], "op_summary", "Op Name", "aic_total_cycles", "aiv_total_cycles", "aiv_vec_ratio")
    assert (rows[1], rows[5]) == (("rounds", "0", "20000", "1.001"), ("uncounted", "N/A", "N/A", "N/A"))
    assert list(csv_rows(edges[1])[0])[-1] == "cube_utilization(%)"


def test_csv_of_an_older_chip_derives_from_rounded_values(tmp_path):
    capture = capture_with(tmp_path, chip="310P")
    for vec, mac in ((13, 0), (13, 5003)):
        capture.count(capture.kernel("k", core="AI_CORE"), 10_005, [vec, mac, 0, 0, 10_005, 0, 1, 0])
    headings = ("aicore_time(us)", "mte2_time(us)", "memory_bound", "cube_utilization(%)")
    assert cells(capture.read(), "op_summary", *headings) == [
        ("8.0", "8.0", "1000.0", "0.0"),
        ("8.0", "8.0", "2.0", "10.005"),
    ]


def test_csv_of_a_310b_has_no_vector_pipe_in_this_group(tmp_path):
    capture = capture_with(tmp_path, chip="310B")
    capture.count(capture.kernel("k"), CYCLES, COUNTS[:8])
    assert cells(capture.read(), "op_summary", "vec_time(us)", "vec_ratio", "mac_ratio") == [("N/A", "N/A", "0.3")]


def test_level_0_has_ratios_and_no_core_time(tmp_path):
    capture = capture_with(tmp_path, level=0)
    capture.count(capture.kernel("k"), CYCLES, COUNTS[:8])
    assert capture.read().counters.select("aiv_time(us)", "aiv_vec_ratio").rows() == [(None, A / CYCLES)]


def test_core_time_follows_the_cores_frequency(tmp_path):
    capture = capture_with(tmp_path)
    for start in (100, 200, 300):
        capture.count(capture.kernel("k", start), 10_000, COUNTS[:8])
    for us, mhz in ((250, 2000), (150, 800)):
        capture.add_device("lpmFreqConv", records.frequency_changes([(capture.tick(us), mhz)]))
    assert capture.read().counters["aiv_time(us)"].to_list() == pytest.approx([8, 12.5, 5])


@pytest.mark.parametrize(
    ("chip", "found"),
    [("910B", [(0, 100), (2, 300), (3, 7)]), ("310P", [(3, 7)])],
    ids=["placed-by-time", "dropped-for-want-of-a-time"],
)
def test_a_lost_record_does_not_shift_the_others_of_its_id(tmp_path, chip, found):
    capture = capture_with(tmp_path, chip=chip)
    task = capture.issue("replayed", core="AI_CORE")
    runs = [capture.run(1, task) for _ in range(3)]
    for run, cycles in ((runs[0], 100), (runs[2], 300), (capture.kernel("other", core="AI_CORE"), 7)):
        capture.count(run, cycles, COUNTS[:8], on_vector=False)
    if chip == "910B":  # of a run that the task log lacks
        capture.count(runs[1]._replace(end=runs[1].end + 2), 999, COUNTS[:8], on_vector=False)
    assert capture.read().counters.select("op", "^(aic_)?total_cycles$").rows() == found


@pytest.mark.parametrize(
    ("core", "subtask_type", "helper", "wanted"),
    [("MIX_AIC", 6, 1, (5000, 2.0, 10_000, 2.0, 0.16)), ("MIX_AIV", 7, 0, (10_000, 2.0, 5000, 2.0, A / 5000))],
    ids=["cube-leads", "vector-leads"],
)
def test_a_mixed_kernel_adds_up_the_blocks_of_its_helping_cores(tmp_path, core, subtask_type, helper, wanted):
    capture = capture_with(tmp_path)
    task = capture.issue("mixed", core=core, blocks=2 | 2 << 16)
    context = records.contexts(THREAD, capture.stamp(12), capture.hashed("mixed"), [3])
    capture.add_host("additional.context_id_info", context)
    for function, at in ((records.SUBTASK_START, 100), (records.SUBTASK_END, 120)):
        capture.add_device("stars_soc", records.stars(function, 1, task, capture.tick(at), context=3))
    run, fields = Run(0, 1, task, 100, 120), {"mode": 4, "subtask_type": subtask_type, "context": 3}
    for cycles in (1000, 2000, 3000, 4000):
        capture.count(run, cycles, [400] * 8, block_core=helper, **fields)
    capture.count(run, 2500, [400] * 8, block_core=1 - helper, **fields)
    capture.count(run, 5000, COUNTS[:8], **fields)
    columns = ("aic_total_cycles", "aicore_time(us)", "aiv_total_cycles", "aiv_time(us)", "aiv_vec_ratio")
    assert capture.read().counters.select(columns).rows() == [pytest.approx(wanted)]


def test_a_950s_records_of_single_blocks_are_not_counted_again(tmp_path):
    capture = capture_with(tmp_path, PIPES_OF_950, "950")
    run = capture.kernel("mixed", task=0x12345, core="MIX_AIC", blocks=1 | 2 << 16)
    capture.count(run, 11, COUNTS, function=41)
    capture.count(run, 3000, COUNTS, on_vector=False)
    capture.count(run, 7000, COUNTS, overflow=True)
    profile = capture.read()
    assert profile.counters.select("aic_total_cycles", "aiv_total_cycles").rows() == [(3000, 7000)]
    assert kinds(profile) == ["impossible-counter"]
