import shutil
import struct

import numpy as np
import pytest

from npurig.device.errors import InputError
from npurig.profiling import read_profile
from npurig.profiling._layouts import FAMILIES, name_hash
from npurig.profiling._metadata import Clock
from npurig.profiling._runs import stars_ids
from npurig.profiling._writer import KernelRecord
from npurig_suites._corpus import corpus_cases


def patch(folder, pattern, offset, layout, *values):
    (path,) = folder.glob(pattern)
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, offset, *values)
    path.write_bytes(data)


@pytest.mark.parametrize("platform", FAMILIES)
def test_every_family_reads_back(write, platform):
    inputs = [("float16", (2, index + 1)) for index in range(6)]
    kernels = [
        KernelRecord(
            "a:b", "Concat", 5000, stream=3, blocks=7, inputs=inputs, outputs=[("bfloat16", ())], call="aclnnCat"
        ),
        KernelRecord("核", "Own", 2500, core="AI_CORE", stream=1),
    ]
    profile = read_profile(write(kernels, platform))
    assert profile.synthetic
    assert not profile.problems
    assert profile.ops.select("name", "op_type", "core", "stream", "blocks", "call").rows() == [
        ("a:b", "Concat", "AI_VECTOR_CORE", 3, 7, "aclnnCat"),
        ("核", "Own", "AI_CORE", 1, 1, None),
    ]
    assert profile.ops["duration_ns"].to_list() == pytest.approx([5000, 2500], abs=27)  # the longest tick
    assert profile.tensors.select("op", "role", "shape", "dtype").rows() == [
        *((0, "input", [2, index + 1], "FLOAT16") for index in range(6)),
        (0, "output", [], "DT_BF16"),
    ]


def test_ids_wrap(write):
    names = [f"k{index % 7}" for index in range(66_000)]
    folder = write([KernelRecord(name, "K", 1000) for name in names])
    assert (folder / "host/data/aging.api_event.data.slice_0").stat().st_size % 40 == 0
    profile = read_profile(folder)
    assert profile.ops["name"].to_list() == names
    assert profile.ops["task"].n_unique() < len(names)
    assert not profile.problems


def test_records_and_lines_straddle_slices(write):
    folder = write([KernelRecord(f"k{index}", "K", 1000, inputs=[("int8", (4,))]) for index in range(3)])
    whole = read_profile(folder)
    for path in list(folder.rglob("*.slice_0")):
        data = path.read_bytes()
        path.with_name(f"{path.name}.done").unlink()
        for number, start in enumerate(range(0, len(data), 17)):
            path.with_suffix(f".slice_{number}").write_bytes(data[start : start + 17])
    sliced = read_profile(folder)
    assert (sliced.ops.rows(), sliced.tensors.rows(), sliced.problems) == (whole.ops.rows(), whole.tensors.rows(), ())


def test_several_devices(write):
    folder = write([KernelRecord("first", "K", 1000), KernelRecord("second", "K", 3000)])
    for path in list((folder / "device_0").rglob("*.0*")):
        copy = folder / "device_12" / path.relative_to(folder / "device_0")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy.with_name(path.name.replace(".0", ".12")))
    patch(folder, "host/data/*task_track.slice_0", 24, "<H", 12)
    assert read_profile(folder).ops.select("device", "name", "wait_ns").rows() == [(0, "second", 0), (12, "first", 0)]


@pytest.mark.parametrize(
    ("format_code", "dtype_code", "names"),
    [
        (4 | 32 << 8, 27, ("FRACTAL_Z:32", "DT_BF16")),
        (29 | 1 << 24, 41, ("FRACTAL_NZ", "DT_FLOAT4_E1M2")),
        (54, 245, ("FRACTAL_NZ_C0_8", "COMPLEX_")),
        (221, 12, ("DHWCN_", "BOOL")),
        (99, 77, ("99", "77")),
        (2**32 - 1, 2**32 - 1, ("UNDEFINED", "UNDEFINED")),
    ],
)
def test_format_and_dtype_names(write, format_code, dtype_code, names):
    folder = write([KernelRecord("k", "K", 1000, inputs=[("int8", (4,))])])
    patch(folder, "host/data/*tensor_info.slice_0", 40, "<II", format_code, dtype_code)
    assert read_profile(folder).tensors.select("format", "dtype").rows() == [names]


def test_a_zero_before_other_dims_is_flagged(write):
    folder = write([KernelRecord("k", "K", 1000, inputs=[("int8", (3, 0, 5)), ("int8", range(1, 10))])])
    assert read_profile(folder).tensors.select("shape", "raw_dims", "ambiguous").rows() == [
        ([3], [3, 0, 5, 0, 0, 0, 0, 0], True),
        ([1, 2, 3, 4, 5, 6, 7, 8], [1, 2, 3, 4, 5, 6, 7, 8], False),
    ]


@pytest.mark.parametrize(
    ("wide", "entry_type", "words", "ids"),
    [
        (True, 0, (0x8001, 0x802E), (0x2E, 0x8001)),
        (True, 3, (0x8002, 7), (2, 7)),
        (False, 0, (0x8002, 7), (2, 7)),
        (False, 0, (0x7005, 0x0123), (5, 0x6123)),
        (False, 0, (0x2ABC, 0x3009), (9, 0x3ABC)),
    ],
)
def test_id_words(wide, entry_type, words, ids):
    arrays = (np.array([value], np.uint16) for value in (*words, entry_type))
    assert tuple(int(each[0]) for each in stars_ids(*arrays, wide)) == ids


def test_clock_is_exact_after_a_year_and_before_its_start():
    clock = Clock(tick=10**15, epoch_ns=1_784_171_285_000_000_001, hertz=49_999_001)
    year = 365 * 86400
    ticks = np.array([10**15 + year * 49_999_001 + 1, 10**15 - 1], np.uint64)
    assert clock.to_epoch_ns(ticks).tolist() == [clock.epoch_ns + year * 10**9 + 20, clock.epoch_ns - 21]


def test_hash_is_the_one_in_real_dictionaries():
    assert name_hash("Eye") == 264737490358205


def test_finding_the_capture(write, tmp_path):
    with pytest.raises(InputError, match="no PROF_"):
        read_profile(tmp_path)
    folder = write([])
    assert read_profile(tmp_path).folder == folder
    write([])
    with pytest.raises(InputError, match="holds 2 captures"):
        read_profile(tmp_path)
    assert read_profile(folder.rename(tmp_path / "renamed")).ops.is_empty()


@pytest.mark.parametrize("case", corpus_cases("profiles/*"))
def test_real_captures_are_whole_but_for_two_known_faults(case):
    profile = read_profile(case)
    known = {
        "310b_unfinished_kernel": ["LpNormV2 (device 0, stream 1, task 0) started and has no end"],
        "910b_eye": [
            "Eye (device 0, stream 2, task 0) counts 7613128287051 cycles in 218.46 us, more than its cores have"
        ],
    }
    assert [problem.detail for problem in profile.problems] == known.get(case.name, [])
    assert not profile.synthetic


@pytest.mark.parametrize("case", corpus_cases("profiles/910b_eye"))
def test_a_custom_operator_belongs_to_its_call(case):
    assert read_profile(case).ops["call"].to_list() == ["aclnnEye"]


@pytest.mark.parametrize("case", corpus_cases("profiles/910b_torch_*"))
def test_real_kernels_belong_to_the_call_that_their_names_start_with(case):
    ops = read_profile(case).ops
    assert ops["call"].to_list() == [name.partition("_")[0] for name in ops["name"]]
    assert ops["call_id"].is_unique().all()
