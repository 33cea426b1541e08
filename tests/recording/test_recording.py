import base64
import random
from pathlib import Path

import msgspec
import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.profiling import read_profile
from npurig.runtime.opening import describe_backend
from npurig.runtime.recording import archive
from npurig.runtime.recording.recorder import origin_of
from npurig.runtime.recording.trees import to_tree
from npurig_emulator import Emulator

VALUES = np.linspace(1, 2, 64, dtype=np.float32)
SCALE = npurig.Operator(
    "scale", "aclnnScale(aclTensor *x, float by, aclTensor *y)", outputs={"y": "x"}, body=lambda x, by: x * by
)


def workload(device, values=VALUES, by=3.0):
    with pytest.raises(npurig.AclError, match="161002"):
        device.ops.embedding(np.ones((1, 1), np.float32), np.int8([0]))
    return device.call(SCALE, values, by)


def nudged(values, ulps):
    return (np.float32(values).view(np.int32) + np.int32(ulps)).view(np.float32)


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "夜.npurec"
    with npurig.open_device(soc="910B3", seed=5, record=path) as device:
        workload(device)
    return path


def replay(path):
    return npurig.open_device(f"replay:{path}")


def test_a_replay_has_the_recorded_chip_seed_results_and_errors(recording):
    with replay(recording) as device:
        npurig.assert_close(workload(device), 3 * VALUES, rule="exact")
    assert (device.chip.name, device.seed, device.outcome) == ("Ascend910B3", 5, commands.Outcome(compared=1))
    assert device.info.caveat.startswith("recorded on emulator")
    with pytest.raises(npurig.BackendUnavailableError, match="is Ascend910B3"):
        npurig.open_device(f"replay:{recording}", soc="950")


@pytest.mark.parametrize("recorded_at", [0, 1 << 36], ids=["an earlier release", "another host"])
def test_a_replay_does_not_depend_on_a_programs_addresses(tmp_path, recorded_at):
    path, request = tmp_path / "program.npurec", commands.Allocate(1, 32, must_free=False, known_as=1 << 40)
    with npurig.open_device(soc="910B3", record=path) as device:
        device.execute(msgspec.structs.replace(request, known_as=recorded_at))
    with replay(path) as device:
        device.execute(request)
    with pytest.raises(npurig.StaleRecordingError, match="nbytes"), replay(path) as device:
        device.execute(msgspec.structs.replace(request, nbytes=64))


@pytest.mark.parametrize("change", [{"values": nudged(VALUES, 4)}, {"by": nudged(3, -2)}])
def test_inputs_within_a_few_ulp_are_replaced_by_the_recorded_ones(recording, change):
    with replay(recording) as device:
        npurig.assert_close(workload(device, **change), 3 * VALUES, rule="exact")
    assert "replaced" in device.outcome.labels[0]


@pytest.mark.parametrize(
    ("test", "difference"),
    [
        (lambda device: workload(device, nudged(VALUES, 5)), "Write.data differs"),
        (lambda device: workload(device, VALUES[:8]), "Allocate.nbytes differs"),
        (lambda device: workload(device, by=3.1), r"CallOperator.arguments\[1\].value differs"),
        (lambda device: [workload(device), device.stream()], "issues CreateStream where the recording has Synchronize"),
        (lambda device: None, "issues Synchronize where the recording has Allocate"),
    ],
)
def test_any_other_change_makes_the_test_stale(recording, test, difference):
    with pytest.raises(npurig.StaleRecordingError, match=difference), replay(recording) as device:
        test(device)


def test_a_capture_is_restored_where_the_replay_asks_for_it(tmp_path):
    def profiled(device, folder):
        with device, device.profile(folder) as capture:
            device.ops.add(VALUES, VALUES)
        return capture.path

    original = profiled(npurig.open_device(record=tmp_path / "r"), tmp_path / "night")
    restored = profiled(replay(tmp_path / "r"), tmp_path / "day")
    assert restored == tmp_path / "day" / original.name
    assert read_profile(restored).ops.equals(read_profile(original).ops)


def test_equal_tensors_are_stored_once_and_no_path_is(tmp_path, rng):
    weight = rng.standard_normal(1 << 16, np.float32)
    with npurig.open_device(record=tmp_path / "r") as device:
        for _ in range(5):
            device.call(SCALE, weight, 1)
    assert weight.nbytes * 0.7 < (tmp_path / "r").stat().st_size < weight.nbytes * 1.1
    assert Path(__file__).stem not in str(archive.Archive(tmp_path / "r").case(""))


def test_the_unfinished_tail_of_a_killed_run_is_ignored(recording):
    recording.write_bytes(recording.read_bytes() + b"B\xff\xff half a frame")
    with replay(recording) as device:
        assert workload(device)[0] == 3


def test_every_cut_and_every_flipped_bit_is_refused_by_name(recording):
    whole, pick = recording.read_bytes(), random.Random(0)
    for offset in [*range(40), *pick.sample(range(40, len(whole)), 60), len(whole) - 1]:
        flipped = bytearray(whole)
        flipped[offset] ^= 1 << pick.randrange(8)
        for index, damaged in enumerate((flipped, whole[:offset])):
            path = recording.with_name(f"{offset}-{index}")
            path.write_bytes(damaged)
            with pytest.raises(npurig.InputError, match=rf"{path.name} is (damaged|not an npurig recording)"):
                replay(path)


def test_a_later_version_is_named(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "VERSION", 3)
        npurig.open_device(record=tmp_path / "r").close()
    with pytest.raises(npurig.InputError, match="of version 3; this npurig reads up to 2"):
        replay(tmp_path / "r")


def test_another_kind_of_file_is_not_overwritten(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(npurig.InputError, match="not overwritten"):
        npurig.open_device(record=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_command_that_gains_a_field_still_matches_its_recording():
    later = msgspec.defstruct("Free", [("buffer", int), ("eagerly", bool, False)])
    assert to_tree(later(3)) == to_tree(commands.Free(3))


def test_a_recording_of_version_1_replays(tmp_path):
    """Never remake this file: it stands for what users have stored."""
    (tmp_path / "r").write_bytes(base64.b64decode(Path(__file__).with_name("version_1.npurec.b64").read_bytes()))
    with replay(tmp_path / "r") as device:
        assert workload(device, np.float32([1, 2])).tolist() == [3, 6]
        assert device.ops.embedding(np.float16([[1], [2]]), np.int32([1, 0])).tolist() == [[2], [1]]
    assert device.outcome.compared == 2


def test_a_number_past_64_bits_is_recorded(tmp_path):
    def ask(device, count=2**80):
        with pytest.raises(npurig.AclError, match="207001"):
            device.allocate(count)

    with npurig.open_device(record=tmp_path / "r") as device:
        ask(device)
    with replay(tmp_path / "r") as device:
        ask(device)
    with pytest.raises(npurig.StaleRecordingError, match=r"Allocate\.nbytes differs"), replay(tmp_path / "r") as device:
        ask(device, 2**81)


def test_a_replay_is_not_recorded_over_the_card_s_own_results(recording):
    before = recording.read_bytes()
    with pytest.raises(npurig.InputError, match="a replay cannot be recorded"):
        npurig.open_device(f"replay:{recording}", record=recording)
    assert recording.read_bytes() == before


@pytest.mark.parametrize("hardware", [False, True])
def test_a_replay_says_whether_a_card_made_it(tmp_path, hardware):
    info = msgspec.structs.replace(Emulator().info, hardware=hardware)
    archive.ArchiveWriter(tmp_path / "r", origin_of(info, seed=0, size="default")).add(
        archive.RecordedCase(archive.Case("", []), {})
    )
    assert describe_backend(f"replay:{tmp_path / 'r'}").hardware == hardware


def test_several_cards_replay_each_its_own_commands_with_the_recorded_seed(tmp_path):
    def scale_on_each(name, **options):
        with npurig.open_devices(name, 2, **options) as devices:
            return [(device.seed, device.call(SCALE, VALUES, by)[0]) for by, device in enumerate(devices, 2)]

    assert scale_on_each("emulator", seed=5, record=tmp_path / "r") == [(5, 2), (5, 3)]
    assert scale_on_each(f"replay:{tmp_path / 'r'}") == [(5, 2), (5, 3)]


def test_a_recording_that_another_run_has_replaced_is_not_written_into(tmp_path):
    first = npurig.open_device(record=tmp_path / "r")
    first.tensor(VALUES)
    with npurig.open_device(record=tmp_path / "r") as second:
        workload(second)
    with pytest.raises(npurig.InputError, match="another run has replaced"):
        first.close()
    with replay(tmp_path / "r") as device:
        assert workload(device)[0] == 3


def test_an_older_recording_stays_until_there_is_a_new_one_and_keeps_its_link_and_mode(recording):
    recording.chmod(0o640)
    before, link = recording.read_bytes(), recording.with_name("latest")
    link.symlink_to(recording)
    with npurig.open_device(record=link) as device:
        device.tensor(VALUES)
        assert recording.read_bytes() == before
    assert recording.read_bytes() != before
    assert (link.is_symlink(), recording.stat().st_mode & 0o777) == (True, 0o640)


def test_a_tilde_is_the_home_folder_when_recording_too(tmp_path, monkeypatch):
    """A shell leaves the one in `--record=~/r` alone."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    npurig.open_device(record="~/r").close()
    replay("~/r").close()
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_folder_is_no_place_for_a_recording(tmp_path):
    with pytest.raises(npurig.InputError, match=r"cannot write the recording .*: Is a directory"):
        npurig.open_device(record=tmp_path)
