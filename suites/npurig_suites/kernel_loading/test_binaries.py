"""A kernel's ELF file and its `.json`, and the chips that they are for."""

import hashlib
import json

import pytest

import npurig
from npurig.device.chips import find_chip
from npurig.kernels import BinaryError, Op, SubmodelSpec, build_model, find_binaries, read_binary, read_model
from npurig_suites.kernel_loading.by_hand import Symbol, argument_sizes, elf, record
from npurig_suites.kernel_loading.checks import kinds, refusal

HALVES = "Op_1_mix_aic", "Op_1_mix_aiv"
CODE = elf(*HALVES, "Op_2")
SIDECAR = {
    "kernelName": "Op",
    "magic": "RT_DEV_BINARY_MAGIC_ELF",
    "sha256": hashlib.sha256(CODE).hexdigest(),
    "kernelList": [{"kernelName": "Op_1"}, {"kernelName": "Op_2"}],
}
FLAGS = {0x860000: "910", 0x8A0000: "310P", 0x950000: "310B", 0x990000: "950", 0x9A0000: "950"}
FLAGS |= dict.fromkeys((0x930000, 0x940000), "910B 910_93")


def sidecar(**changes):
    return json.dumps(SIDECAR | changes).encode()


def test_only_global_visible_defined_functions_are_entry_points():
    others = [Symbol("local", info=0x02), Symbol("object", info=0x11), Symbol("weak", info=0x22)]
    binary = read_binary(elf(*others, Symbol("hidden", visibility=2), Symbol("undefined", section=0), "entry"))
    assert [function.name for function in binary.functions] == ["entry"]


def test_the_halves_of_a_mixed_kernel_are_one_function():
    binary = read_binary(elf(Symbol(HALVES[0], 0, 24), Symbol(HALVES[1], 64, 40), "Op_2_mix_aiv", "Op_mix_aic_3"))
    assert [(each.name, each.symbols, each.code_size) for each in binary.functions] == [
        ("Op_1", HALVES, 64),
        ("Op_2", ("Op_2_mix_aiv",), 64),
        ("Op_mix_aic_3", ("Op_mix_aic_3",), 64),
    ]
    assert (binary.find(1).name, binary.find(HALVES[0]), binary.core_type) == ("Op_1", None, "mix")


def test_a_tiling_key_is_the_number_after_the_last_underscore():
    keys = {"Op_0": 0, "Op_7_12": 12, f"Op_{2**32}": 2**32, f"Op_{2**64 - 1}": 2**64 - 1}
    keyless = ["Op3", "Op_4a", "add__kernel0", f"Op_{2**64}"]
    binary = read_binary(elf(*keyless, *keys))
    assert {each.name: each.tiling_key for each in binary.functions} == keys | dict.fromkeys(keyless)
    assert [binary.find(key).name for key in keys.values()] == list(keys)


def test_argument_sizes_are_in_the_order_of_the_code():
    binary = read_binary(elf(Symbol("a", 128), Symbol("b", 0), Symbol("c", 64), sections=argument_sizes(8, 16, 320)))
    assert {each.name: each.args_size for each in binary.functions} == {"b": 8, "c": 16, "a": 320}


@pytest.mark.parametrize(
    ("sizes", "size"), [((24, 24, 24, 24), 24), ((24, 24, 32, 32), None)], ids=["equal", "unequal"]
)
def test_a_kernel_that_was_cut_back_to_one_half_keeps_two_argument_sizes(sizes, size):
    binary = read_binary(elf("a_mix_aiv", "b_mix_aiv", sections=argument_sizes(*sizes)))
    assert (binary.problems, [each.args_size for each in binary.functions]) == ((), [size, size])


@pytest.mark.parametrize(
    ("kind", "synchronises", "size"),
    [(1, 0, 8), (2, 0, 0), (3, 0, 0), (4, 0, 8), (5, 0, 8), (6, 0, 0), (7, 0, 0), (7, 1, 8)],
)
def test_a_function_s_type_and_not_its_suffix_asks_for_the_address_for_synchronisation(kind, synchronises, size):
    metadata = record(1, "<I", kind) + record(2, "<I", synchronises)
    binary = read_binary(elf("k_mix_aiv", sections={".ascend.meta.k_mix_aiv": metadata}))
    assert binary.runtime_args_size(binary.find("k"), find_chip("910B")) == size


def test_each_function_has_its_own_metadata():
    mixed = record(1, "<I", 4) + record(0, "") + record(3, "<HH", 1, 2) + record(4, "6x") + record(7, "<I", 98_304)
    sections = {f".ascend.meta.{HALVES[0]}": mixed + record(14, "<B3xQ", 0, 1)}
    sections[".ascend.meta.Op_2"] = record(1, "<I", 3) + record(14, "<B3xQ", 0x80, 9) + record(15, "<I", 40)
    sections[".ascend.meta.Op_3"] = record(1, "<I", 2)
    binary = read_binary(elf(*HALVES, "Op_2", "Op_3", sections=sections))
    assert [(each.core_type, each.metadata) for each in binary.functions] == [
        ("mix", {"task_ratio": "1:2", "ub_bytes": 98_304, "entry": 1}),
        ("vector", {"entry": None, "blocks": 40}),
        ("cube", {}),
    ]
    assert binary.problems == ()


BAD_METADATA = {
    "another-key": {".ascend.meta.Op_1": record(14, "<B3xQ", 0, 2**32 + 1)},
    "cut-record": {".ascend.meta.Op_1": record(7, "<I", 1)[:-1]},
    "too-many-sizes": argument_sizes(8, 8, 8),
}


@pytest.mark.parametrize("sections", BAD_METADATA.values(), ids=BAD_METADATA)
def test_damaged_metadata_is_reported_and_leaves_the_function(sections):
    binary = read_binary(elf("Op_1", sections=sections))
    assert (kinds(binary), binary.find(1).name) == (["bad-metadata"], "Op_1")


def test_without_metadata_the_json_gives_the_kind_of_core():
    cores = {"ELF": "ai-core", "ELF_AIVEC": "vector", "ELF_AICUBE": "cube"}
    texts = [json.dumps({"magic": f"RT_DEV_BINARY_MAGIC_{magic}"}).encode() for magic in cores]
    texts.append(b'{"magic": "RT_DEV_BINARY_MAGIC_ELF", "coreType": "MIX"}')
    assert [read_binary(elf("k"), text).find("k").core_type for text in texts] == [*cores.values(), "mix"]


SIDECARS = {
    "saved-on-windows": (b"\xef\xbb\xbf" + sidecar(sha256=SIDECAR["sha256"].upper()).replace(b", ", b",\r\n"), []),
    "lists-one-more": (sidecar(kernelList=[*SIDECAR["kernelList"], {"kernelName": "Op_3"}]), ["function-mismatch"]),
    "lists-one-less": (sidecar(kernelList=SIDECAR["kernelList"][:1]), ["function-mismatch"]),
    "printf": (sidecar(debugOptions="assert,printf"), ["debug-build"]),
}


@pytest.mark.parametrize(("text", "expected"), SIDECARS.values(), ids=SIDECARS)
def test_the_json_is_checked_against_its_binary(text, expected):
    binary = read_binary(CODE, text)
    assert (binary.name, kinds(binary)) == ("Op", expected)


UNUSABLE = {
    "flipped-code": (CODE[:100] + b"\1" + CODE[101:], sidecar(), "checksum"),
    "unknown-magic": (CODE, sidecar(magic="ELF"), "unknown-magic"),
    "trailing-comma": (CODE, sidecar()[:-1] + b",}", "bad-json"),
}


@pytest.mark.parametrize(("code", "text", "cause"), UNUSABLE.values(), ids=UNUSABLE)
@pytest.mark.npu_self_test
def test_a_pair_that_cann_would_load_without_a_word_is_refused(device, tmp_path, code, text, cause):
    (tmp_path / "Op.v2.o").write_bytes(code)
    (tmp_path / "Op.v2.json").write_bytes(text)
    with pytest.raises(npurig.InputError, match=cause):
        device.load_binary(tmp_path / "Op.v2.o")


@pytest.mark.parametrize(
    ("data", "cause"), [(elf("k", machine=62), "not for an NPU"), (CODE[:-30], "cut short")], ids=["host", "cut"]
)
def test_what_is_no_kernel_is_named(data, cause):
    with pytest.raises(BinaryError, match=cause):
        read_binary(data)


def test_a_package_s_folders_give_the_chip_where_the_flags_do_not(tmp_path):
    flags = {"ascend310p": 0, "ascend910": 0x930000, "ascend910_93": 0x930000, "ascend910b": 0}
    for chip, each in flags.items():
        (tmp_path / "kernel" / chip / "op").mkdir(parents=True)
        (tmp_path / "kernel" / chip / "op" / "k.O").write_bytes(elf("k", flags=each))
    found = [(" ".join(each.families), kinds(each)) for each in map(read_binary, find_binaries(tmp_path))]
    assert found == [("310P", []), ("910B 910_93", ["wrong-chip"]), ("910B 910_93", []), ("910B 910_93", [])]


@pytest.mark.parametrize("flags", FLAGS, ids=hex)
@pytest.mark.npu_self_test
def test_the_elf_flags_name_the_chips_and_any_other_refuses_the_kernel(device, flags):
    binary, families = read_binary(elf("k", flags=flags)), FLAGS[flags].split()
    assert (list(binary.families), binary.runs_on(device.chip)) == (families, device.chip.family in families)
    if device.chip.family not in families:
        with pytest.raises(npurig.UnsupportedError, match=device.chip.name):
            device.load_binary(binary)


SYNC_ADDRESSES = {
    "mixed": (elf(*HALVES), None, 8),
    "asked-in-the-json": (elf("Op_1"), b'{"intercoreSync": 1}', 8),
    "asked-in-the-metadata": (elf("Op_1", sections={".ascend.meta.Op_1": record(2, "<I", 1)}), None, 8),
    "not-asked": (elf("Op_1"), b'{"intercoreSync": 0}', 0),
    "kept-in-a-global": (elf(*HALVES, sections={".ascend.meta": record(4, "<I", 2)}), None, 0),
}


@pytest.mark.parametrize(("code", "text", "size"), SYNC_ADDRESSES.values(), ids=SYNC_ADDRESSES)
def test_only_the_910b_and_the_910_93_pass_an_address_for_synchronisation(code, text, size):
    binary = read_binary(code, text)
    chips = map(find_chip, ("910B", "910_93", "950", "310P"))
    assert [binary.runtime_args_size(binary.find(1), chip) for chip in chips] == [size, size, 0, 0]


CHIPS = ["Ascend910A", "Ascend310", "Ascend310P1", "Ascend310B1", "Ascend910B1", "Ascend910_9391", "Ascend950PR_9599"]
RUNS_ON = {
    "Ascend910": ["Ascend910A"],
    "Ascend910B": ["Ascend910A"],
    "Ascend310": ["Ascend310"],
    "Ascend310P3": ["Ascend310P1"],
    "Ascend310B4": ["Ascend310B1"],
    "Ascend910B3": ["Ascend910B1", "Ascend910_9391"],
    "Ascend950DT_9591": ["Ascend950PR_9599"],
    "Ascend9": [],
    None: CHIPS,
}


@pytest.mark.parametrize("soc", RUNS_ON)
@pytest.mark.npu_self_test
def test_a_model_runs_on_the_chips_that_share_its_instruction_set(device, soc):
    model = read_model(build_model(SubmodelSpec([Op("x", "Data")]), soc=soc))
    assert [name for name in CHIPS if model.runs_on(find_chip(name))] == RUNS_ON[soc]
    if device.chip.arch not in [find_chip(name).arch for name in RUNS_ON[soc]]:
        with refusal(500002, device.chip.name):
            device.load_model(model)
