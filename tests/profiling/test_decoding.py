import pytest

from npurig.device.errors import InputError
from npurig.profiling import read_profile
from npurig.profiling.layouts import FAMILIES, name_hash
from npurig.profiling.writer import KernelRecord
from npurig_suites.corpus import corpus_cases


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
