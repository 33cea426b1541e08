"""Taking one command out of a recording. The extracted test is run here, by calling it."""

import base64
import json
import runpy
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig.device import commands
from npurig.device.dtypes import DTYPES
from npurig.embedding import HashTable
from npurig.kernels import StandIn
from npurig.runtime import opening
from npurig.runtime.recording import archive
from npurig.runtime.recording.recorder import origin_of
from npurig_emulator import Emulator, EmulatorOptions
from npurig_suites.corpus import corpus_cases
from npurig_suites.kernel_loading.by_hand import argument_sizes, elf

KERNEL = """#include "kernel_operator.h"
#include "../common/size.h"
struct Tiling { uint32_t count; };
extern "C" __global__ __vector__ void copy(GM_ADDR x, GM_ADDR y, Tiling tiling, uint32_t skip) {
    AscendC::GlobalTensor<float> from, to;
    from.SetGlobalBuffer((__gm__ float*)x);
    to.SetGlobalBuffer((__gm__ float*)y);
    for (uint32_t i = 0; i < tiling.count; ++i) to.SetValue(i, from.GetValue(i + skip) * SIZE * FACTOR);
}"""
SCALE = StandIn("Scale_1", lambda x, factor: x * factor)
ROWS = np.arange(24, dtype=np.float32).reshape(6, 4)


class Card(Emulator):
    """It spoils the first byte that its nth piece of work writes."""

    def __init__(self, nth=0, soc="950"):
        super().__init__(EmulatorOptions(soc=soc))
        self.nth, self.work = nth, []

    def execute(self, command):
        result = super().execute(command)
        if isinstance(command, commands.Work):
            self.work.append(command)
            if len(self.work) == self.nth:
                super().execute(commands.Synchronize())
                output = [each for each in command.operands if each.writes][-1].tensor
                spoilt = commands.TensorRef(output.buffer, output.offset, "uint8", (4,))
                super().execute(commands.Write(spoilt, memoryview(b"\x01\x42\x03\x44")))
        return result


@pytest.fixture
def on(monkeypatch):
    """Opens a card in lockstep."""
    find = opening._find

    def on(card, **options):
        provider = opening.Provider(open=lambda _: card, describe=lambda _: card.info)
        monkeypatch.setattr(opening, "_find", lambda name, soc: (provider, None) if name == "card" else find(name, soc))
        return npurig.open_device("card", lockstep=True, **options)

    return on


@pytest.fixture
def extracted(on, tmp_path, monkeypatch):
    """Records a block that fails, and gives its error and the extracted test."""
    monkeypatch.chdir(Path(__file__).parents[2])

    def extracted(block, card):
        with pytest.raises(npurig.RigError) as error, on(card, record=tmp_path / "night") as device:
            block(device)
        result = cli("extract", tmp_path / "night", "", "-o", tmp_path / "out")
        assert result.exit_code == 0, result.output
        [file] = (tmp_path / "out").glob("test_*.py")
        assert f"--npu-soc={device.chip.name} --npu-seed=0" in result.output
        return error.value, runpy.run_path(str(file))[file.stem]

    return extracted


def cli(*words):
    return CliRunner().invoke(main, ["recording", *map(str, words)], catch_exceptions=False)


def launch(device, x, y, skip=0):
    header = {"../common/size.h": "#define SIZE 2  // 尺寸\r\n"}
    module = device.load(device.compile(KERNEL, name="a'b.asc", includes=header, defines={"FACTOR": 3}))
    module.launch("copy", x, npurig.Out(y), np.uint32(4).tobytes(), np.uint32(skip))


def integers_and_bfloat16(device):
    device.ops.embedding(ROWS.astype(DTYPES["bfloat16"]), np.int32([5, 0, 5]))


def in_place_on_views_of_one_buffer(device):
    whole = device.tensor(ROWS)
    device.enqueue("add", whole[0:2], whole[2:4], out=whole[4:6])
    device.enqueue("add", whole[4:6], whole[0:2], np.float32(-1), out=whole[4:6])


def a_kernel_that_writes_part_of_its_output(device):
    launch(device, device.enqueue("add", ROWS, ROWS), device.empty(8, "float32"), skip=1)


def a_hash_table(device):
    table = HashTable(device, 16, 4, seed=0)
    table.lookup([1, 2, 3])
    table.lookup([3, 4])


def a_binary_with_a_stand_in(device):
    module = device.load_binary(elf("Scale_1", sections=argument_sizes(24)), stand_ins=[SCALE])
    module.run(1, np.int32([1, 2]), npurig.Out(2, "int32"), np.int32(3))


def a_copy(device):
    device.empty((), "float64").copy_from(device.tensor(np.float64(7)))


@pytest.mark.parametrize(
    "block",
    [
        integers_and_bfloat16,
        in_place_on_views_of_one_buffer,
        a_kernel_that_writes_part_of_its_output,
        a_hash_table,
        a_binary_with_a_stand_in,
        a_copy,
    ],
)
def test_the_extracted_command_diverges_alike_and_passes_on_a_good_card(on, extracted, block):
    with on(good := Card()) as device:
        block(device)
    night, test = extracted(block, Card(len(good.work)))
    with pytest.raises(npurig.Divergence) as day, on(Card(1)) as device:
        test(device)
    assert (day.value.command.partition(" buffer")[0], day.value.detail) == (
        night.command.partition(" buffer")[0],
        night.detail,
    )
    with on(good := Card()) as device:
        test(device)
    assert (len(good.work), device.outcome.compared) == (1, 1)


def test_without_lockstep_the_test_checks_the_output_itself(extracted):
    _, test = extracted(a_kernel_that_writes_part_of_its_output, Card(2))
    with npurig.open_device() as device:
        test(device)
    with pytest.raises(AssertionError), npurig.Device(Card(1)) as device:
        test(device)


def test_a_finding_never_reached_the_card_and_is_extracted_with_what_was_unwritten(extracted, tmp_path):
    def block(device):
        x = device.empty(8, "float32")
        x[:4].write(ROWS[0])
        launch(device, x, device.empty(4, "float32"), skip=1)

    night, test = extracted(block, Card())
    with pytest.raises(npurig.Finding) as day, npurig.open_device() as device:
        test(device)
    assert (day.value.kind, day.value.line) == (night.kind, night.line) == ("uninitialized", 8)
    assert sorted(path.name for path in (tmp_path / "out/kernel").iterdir()) == ["a_b.asc", "size.h"]
    steps = json.loads(cli("list", tmp_path / "night", "", "--json").output)["steps"]
    assert [each["command"][:11] for each in steps if each["failed"]] == ["launch copy"]


def test_inside_a_profile_an_input_comes_from_the_read_back_at_its_end(extracted, tmp_path):
    def block(device):
        with device.profile(tmp_path / "capture"):
            twice = device.enqueue("add", ROWS, ROWS)
            device.enqueue("add", twice, ROWS)
            device.enqueue("add", twice, twice)

    extracted(block, Card(2))
    for name, factor in {"self": 2, "other": 1, "out.expected": 3}.items():
        assert np.array_equal(np.load(tmp_path / f"out/{name}.npy"), factor * ROWS)
    assert np.flatnonzero(np.load(tmp_path / "out/out.actual.npy") != 3 * ROWS).tolist() == [0]


def test_what_a_profile_overwrote_is_not_guessed(on, tmp_path):
    with suppress(npurig.Divergence), on(Card(4), record=tmp_path / "night") as device, device.profile(tmp_path / "c"):
        twice = device.enqueue("add", ROWS, ROWS)
        device.enqueue("add", twice, twice)
        twice.fill_bytes(0)
        device.enqueue("add", ROWS, ROWS)
    steps = json.loads(cli("list", tmp_path / "night", "", "--json").output)["steps"]
    second = [each["step"] for each in steps if each["command"].startswith("add")][1]
    result = cli("extract", tmp_path / "night", "", "--step", second, "-o", tmp_path / "out")
    assert (result.exit_code, "overwritten inside a profile" in result.stderr) == (2, True)


def test_names_from_a_recording_stay_text_and_stay_in_the_folder(extracted, tmp_path):
    def block(device):
        device.compile('#error """\nraise SystemExit', name="../../x'y.asc", includes={"../../a.h": "", "b/A.h": ""})

    _, test = extracted(block, Card())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["night", "out"]
    assert len(list((tmp_path / "out/kernel").rglob("*.h"))) == 2
    with pytest.raises(npurig.CompileError), npurig.open_device() as device:
        test(device)


def test_what_cannot_be_extracted_is_refused_by_name(tmp_path):
    def refusal(file, *words):
        result = cli("extract", tmp_path / file, "-o", tmp_path / "out", *words)
        assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
        return result.stderr

    with npurig.open_device(record=tmp_path / "green") as device:
        integers_and_bfloat16(device)
    assert "no command of it failed" in refusal("green", "")
    assert "only a digest" in refusal("green", "", "--step=6")
    assert "cannot stand alone" in refusal("green", "", "--step=7")
    assert "has no step 99" in refusal("green", "", "--step=99")
    assert "unknown case 'x'" in refusal("green", "x")
    assert "not an empty folder" in refusal("green", "", "-o", tmp_path)
    assert "cannot read the recording" in refusal("none", "")

    writer = archive.ArchiveWriter(tmp_path / "odd", origin_of(Emulator().info, seed=0, size="default"))
    for name in ("test_a[1]", "test_a[2]"):
        writer.add(archive.RecordedCase(archive.Case(name, [], [archive.Failure(1, "", {"$": "Path"})]), {}))
    assert "2 cases have 'test_a'" in refusal("odd", "test_a")
    assert "is damaged" in refusal("odd", "[1]")


def test_version_1_is_listed_and_says_why_it_cannot_be_extracted(tmp_path):
    old = Path(__file__).parents[1] / "plugin/version_1.night.b64"
    (tmp_path / "old").write_bytes(base64.b64decode(old.read_bytes()))
    listed = cli("list", tmp_path / "old")
    assert (listed.exit_code, "no verdict  test_night.py::" in listed.output) == (0, True)
    assert "of version 1" in cli("extract", tmp_path / "old", "x", "-o", tmp_path / "out").stderr


@pytest.mark.parametrize("path", corpus_cases("models/add_f16_910_atc7.0.om"))
def test_a_model_comes_with_its_file(on, extracted, tmp_path, path):
    def block(device):
        model = device.load_model(path)
        model.run(*(np.ones(port.shape, port.dtype) for port in model.inputs))

    night, test = extracted(block, Card(1, soc="Ascend910"))
    assert (tmp_path / "out/model" / path.name).read_bytes() == path.read_bytes()
    with pytest.raises(npurig.Divergence) as day, on(Card(1, soc="Ascend910")) as device:
        test(device)
    assert day.value.detail == night.detail
    with on(Card(soc="Ascend910")) as device:
        test(device)


def test_a_bad_copy_to_the_host_is_extracted_as_a_write_and_a_read(on, extracted, tmp_path):
    class BadReads(Card):
        def execute(self, command):
            result = super().execute(command)
            if isinstance(command, commands.Read):
                result.data[0] ^= 1
            return result

    _, test = extracted(lambda device: device.tensor(np.int8([4, 6])).read(), BadReads())
    assert [np.load(tmp_path / f"out/tensor.{side}.npy").tolist() for side in ("actual", "expected")] == [
        [5, 6],
        [4, 6],
    ]
    with pytest.raises(npurig.Divergence), on(BadReads()) as device:
        test(device)
