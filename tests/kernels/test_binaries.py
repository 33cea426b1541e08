"""Reading kernel binaries, and `npurig kernel inspect`."""

import hashlib
import json
import os
import random
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig.device.chips import find_chip
from npurig.kernels import BinaryError, build_binary, read_binary

WHEELS = os.environ.get("NPURIG_KERNEL_WHEELS")
needs_wheels = pytest.mark.skipif(not WHEELS, reason="set NPURIG_KERNEL_WHEELS to the unzipped operator wheels")
CODE = build_binary(["Op_1_mix_aic", "Op_1_mix_aiv", "Op_10000000000", "helper"], args_size=24, soc="910B")
SIDECAR = {
    "kernelName": "Op",
    "magic": "RT_DEV_BINARY_MAGIC_ELF",
    "sha256": hashlib.sha256(CODE).hexdigest(),
    "kernelList": [{"kernelName": name} for name in ("Op_1", "Op_10000000000", "helper")],
}


def inspect(*arguments):
    return CliRunner().invoke(main, ["kernel", "inspect", *map(str, arguments)], catch_exceptions=False)


def save(folder, code=CODE, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "Op.json").write_text(json.dumps(SIDECAR | changes))
    (folder / "Op.o").write_bytes(code)
    return folder / "Op.o"


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ({}, []),
        ({"sha256": SIDECAR["sha256"].upper()}, []),
        ({"sha256": "0" * 64}, ["checksum"]),
        ({"magic": "ELF"}, ["unknown-magic"]),
        ({"debugOptions": "assert,printf"}, ["debug-build"]),
        ({"kernelList": [*SIDECAR["kernelList"], {"kernelName": "Op_2"}]}, ["function-mismatch"]),
        ({"kernelList": SIDECAR["kernelList"][1:]}, ["function-mismatch"]),
        ({"kernelList": 3}, ["bad-json"]),
    ],
)
def test_problems(tmp_path, changes, kinds):
    result = inspect(save(tmp_path, **changes), "--json")
    assert [problem["kind"] for problem in json.loads(result.stdout)[0]["problems"]] == kinds
    assert result.exit_code == bool(kinds)


@pytest.mark.parametrize(
    ("flags_of", "folder", "families", "kinds"),
    [
        ("910B", "ascend910_93", ("910B", "910_93"), []),
        ("910B", "ascend910", ("910B", "910_93"), ["wrong-chip"]),
        (None, "ascend910b", ("910B", "910_93"), []),
        (None, "ascend910", ("910",), []),
        (None, "ascend910bx", (), []),
    ],
)
def test_the_chip_comes_from_the_flags_or_else_the_folder(tmp_path, flags_of, folder, families, kinds):
    path = tmp_path / "kernel" / folder / "op" / "k.o"
    path.parent.mkdir(parents=True)
    path.write_bytes(build_binary(["k"], soc=flags_of))
    binary = read_binary(path)
    assert (binary.families, [problem.kind for problem in binary.problems]) == (families, kinds)


def test_a_file_that_is_no_kernel(tmp_path):
    save(tmp_path)
    (tmp_path / "host.o").write_bytes(CODE[:18] + b"\x3e\0" + CODE[20:])
    alone, among = inspect(tmp_path / "host.o"), inspect(tmp_path)
    assert (alone.exit_code, among.exit_code) == (2, 1)
    assert "EM_X86_64, not for an NPU" in alone.stderr
    assert "kernels: 2, with problems: 1" in among.stdout


def test_what_macos_leaves_in_an_archive_is_no_kernel(tmp_path):
    save(tmp_path)
    (tmp_path / "._k.o").write_bytes(b"\0\5\x16\7")
    assert "kernels: 1, with problems: none" in inspect(tmp_path).stdout


def test_the_json_leads_to_its_binary_and_names_stay_text(tmp_path):
    path = save(tmp_path, build_binary(["\x1b[2J"])).with_suffix(".json")
    assert r"'\x1b[2J'" in inspect(path).stdout


def test_damage_with_no_checksum_ends_in_a_result_or_an_error():
    refused = 0
    for position in range(len(CODE)):
        try:
            read_binary(CODE[:position] + bytes([CODE[position] ^ 0x80]) + CODE[position + 1 :])
        except BinaryError:
            refused += 1
    assert 0 < refused < len(CODE)


@needs_wheels
def test_every_wheel_kernel_is_sound_and_loads_on_its_chip():
    paths = sorted(Path(WHEELS).rglob("*.o"))
    assert len(paths) == 271
    for path in paths:
        binary, stated = read_binary(path), json.loads(path.with_suffix(".json").read_bytes())
        chip = find_chip(re.search(r"/kernel/ascend(\w+)/", str(path))[1])
        assert binary.problems == ()
        assert chip.family in binary.families
        assert {each.name for each in binary.functions} == {each["kernelName"] for each in stated["kernelList"]}
        assert binary.core_type == {"MIX": "mix", "VectorCore": "vector", "AiCore": "ai-core"}[stated["coreType"]]
        # Inputs, outputs, workspaces, the tiling data, and on some chips an address for synchronisation.
        words = sum(len(stated["supportInfo"][side]) for side in ("inputs", "outputs")) + stated["workspace"]["num"] + 1
        from_runtime = stated["coreType"] == "MIX" and chip.arch == 2201
        words += from_runtime
        assert {binary.runtime_args_size(each, chip) for each in binary.functions} == {8 * from_runtime}
        assert {each.args_size for each in binary.functions} == {None if chip.family == "310P" else 8 * words}
        with npurig.open_device(soc=chip.name) as device:
            module = device.load_binary(binary)
            for function in binary.functions:
                module.function(function.name)
                module.function(function.tiling_key)
            module.unload()


@needs_wheels
def test_a_flipped_byte_is_caught_in_every_wheel_kernel(tmp_path):
    rng = random.Random(0)
    for index, path in enumerate(sorted(Path(WHEELS).rglob("*.o"))):
        data = bytearray(path.read_bytes())
        data[rng.randrange(rng.choice([64, len(data)]))] ^= rng.randrange(1, 256)
        (tmp_path / f"{index}.o").write_bytes(data)
        shutil.copyfile(path.with_suffix(".json"), tmp_path / f"{index}.json")
    result = inspect(tmp_path, "--json")
    assert result.exit_code == 1
    assert [entry["problems"][0]["kind"] for entry in json.loads(result.stdout)] == ["checksum"] * 271
    with npurig.open_device(soc="310P") as device, pytest.raises(npurig.InputError, match="checksum"):
        device.load_binary(tmp_path / "0.o")


def linked_kernels_in(library):
    """The device's ELF files inside a host library. Each ends with its table of sections."""
    data = library.read_bytes()
    for found in re.finditer(rb"\x7fELF\x02\x01\x01.{9}\x02\0\x29\x10", data, re.DOTALL):
        table, entry, count = struct.unpack_from("<Q10xHH", data, found.start() + 40)
        yield data[found.start() : found.start() + table + entry * count]


@needs_wheels
def test_every_kernel_that_bisheng_built_for_pto_kernels_is_sound():
    [library] = Path(WHEELS).rglob("pto_kernels/lib/libno_workspace_kernel.so")
    binaries = [read_binary(data) for data in linked_kernels_in(library)]
    assert [each.problems for each in binaries] == [()] * 21
    assert Counter(each.core_type for each in binaries) == {"mix": 8, "vector": 7, "cube": 6}
    for binary in binaries:
        for function in binary.functions:
            assert binary.runtime_args_size(function, find_chip("910B")) == 0
            assert 0 < function.metadata["parameters"] <= function.args_size // 4


@needs_wheels
def test_metadata_of_a_real_mixed_kernel():
    [path] = Path(WHEELS).rglob("ascend950/*/DisentangleAttention_*.o")
    function = read_binary(path).find(2)
    assert (function.core_type, function.metadata["task_ratio"], len(function.symbols)) == ("mix", "1:2", 2)


@pytest.mark.parametrize(("code", "sidecar"), [("K.o", "K.JSON"), ("K.O", "K.json"), ("K.O", "K.Json")])
def test_a_pair_is_found_whatever_the_case_of_its_suffixes(tmp_path, code, sidecar):
    (tmp_path / code).write_bytes(CODE)
    (tmp_path / sidecar).write_text(json.dumps(SIDECAR | {"sha256": "0" * 64}))
    for given in ([code], [sidecar], [code, sidecar], [""]):
        [entry] = json.loads(inspect(*(tmp_path / name for name in given), "--json").stdout)
        assert (entry["path"], [each["kind"] for each in entry["problems"]]) == (str(tmp_path / code), ["checksum"])


def test_a_lone_symbol_is_not_a_sequence_of_letters():
    assert [each.name for each in read_binary(build_binary("Op_1")).functions] == ["Op_1"]
