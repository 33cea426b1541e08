import gc
import pickle

import msgspec
import numpy as np
import pytest

import npurig
from npurig.device.chips import CHIPS, FAMILIES, find_chip
from npurig.runtime.opening import check_chip
from npurig.runtime.operators import BUILTIN_OPERATORS
from npurig_emulator import Emulator


class ThroughBytes:
    """A wrapper that sends every command through its serialised form, and keeps what it sent."""

    def __init__(self):
        self.inner = Emulator()
        self.info, self.close = self.inner.info, self.inner.close
        self.sent = []

    def execute(self, command):
        self.sent.append(msgspec.msgpack.encode(command))
        decoded = msgspec.msgpack.decode(self.sent[-1], type=type(command))
        assert decoded == command
        return self.inner.execute(decoded)


def workload(device):
    stream = device.stream()
    rows = device.enqueue("embedding", np.float32([[1], [2]]), np.array([1, 0]), stream=stream)
    device.default_stream.wait(stream.record())
    rows[:1].fill_bytes(0)
    device.empty(1, "int64").point_to(rows)
    return device.ops.add(rows, rows, alpha=np.float32(1)).tolist()


def test_commands_survive_serialisation_and_repeat_from_test_to_test():
    backend, runs = ThroughBytes(), []
    for _ in range(2):
        with npurig.Device(backend, keep_backend=True) as device:
            assert workload(device) == [[0], [2]]
        runs.append(backend.sent)
        backend.sent = []
    assert runs[0] == runs[1]


def test_dropping_a_handle_issues_no_command():
    backend = ThroughBytes()
    with npurig.Device(backend) as device:
        handles = [device.tensor([1]), device.stream()]
        before = len(backend.sent)
        del handles
        gc.collect()
        assert len(backend.sent) == before


def test_a_handle_of_an_earlier_test_is_refused_although_its_id_is_in_use_again():
    backend = Emulator()
    with npurig.Device(backend, case="test_old", keep_backend=True) as old:
        stale = old.tensor(np.float32([1]))
    with npurig.Device(backend) as new:
        fresh = new.tensor(np.float32([2]))
        assert fresh.ref == stale.ref
        for use in (stale.read, old.synchronize, lambda: new.ops.add(stale, fresh), lambda: fresh.copy_from(stale)):
            with pytest.raises(npurig.StaleHandleError, match="test_old"):
                use()


def test_a_handle_of_another_open_device_is_refused():
    with npurig.open_device() as one, npurig.open_device() as other:
        stream = one.stream()
        with pytest.raises(npurig.InputError, match="another device"):
            other.empty(1, "int8").fill_bytes(stream=stream)


def test_an_error_in_the_block_is_not_replaced_by_the_leak_it_causes():
    def fail():
        with npurig.open_device() as device:
            device.allocate(8)
            raise KeyError

    with pytest.raises(KeyError):
        fail()


def test_closing_reports_a_fault_that_nothing_waited_for():
    device = npurig.open_device()
    device.enqueue("embedding", np.ones((1, 1), np.float32), np.array([1]))
    with pytest.raises(npurig.Finding, match="out-of-bounds"):
        device.close()
    assert device.closed


def test_nothing_falls_back_to_the_emulator():
    with pytest.raises(npurig.BackendUnavailableError, match="unknown backend 'gpu'"):
        npurig.open_device("gpu")


def test_a_detected_chip_must_agree_with_the_one_asked_for():
    detected = npurig.open_device(soc="Ascend910B3").info
    for agrees in (None, "910b", "Ascend910B3"):
        check_chip(detected, agrees)
    for contradicts in ("Ascend910B1", "310P"):
        with pytest.raises(npurig.BackendUnavailableError, match="is Ascend910B3"):
            check_chip(detected, contradicts)


@pytest.mark.parametrize(
    ("spelling", "name", "cores", "ub_kib", "overflow"),
    [
        ("950", "Ascend950PR_9599", (36, 72), 248, "inf-nan"),
        ("ascend910b4-1", "Ascend910B4-1", (20, 40), 192, "inf-nan"),
        ("910_9382", "Ascend910_9382", (24, 48), 192, "inf-nan"),
        ("Ascend310P", "Ascend310P3", (8, 7), 256, "saturate"),
        ("310B4", "Ascend310B4", (1, 1), 248, "saturate"),
    ],
)
def test_chips(spelling, name, cores, ub_kib, overflow):
    chip = find_chip(spelling)
    assert (chip.name, (chip.ai_cores, chip.vector_cores), chip.ub_bytes / 1024, chip.overflow) == (
        name,
        cores,
        ub_kib,
        overflow,
    )


def test_what_each_family_has():
    def families(has):
        return {chip.family for chip in CHIPS.values() if has(chip)}

    assert families(lambda chip: "bfloat16" in chip.dtypes) == {"910B", "910_93", "950"}
    assert families(lambda chip: "register-api" in chip.features) == {"950"}
    assert families(lambda chip: chip.family in BUILTIN_OPERATORS["gather"].chips) == set(FAMILIES) - {"310B"}


@pytest.mark.parametrize(
    ("name", "message"), [("Ascend910B", "first-generation"), ("Ascend910B9", "did you mean"), ("A3", "A3 is 910_93")]
)
def test_a_chip_is_never_matched_by_prefix(name, message):
    with pytest.raises(npurig.InputError, match=message):
        find_chip(name)


@pytest.mark.parametrize(
    "error",
    [
        npurig.DeviceFaultError(507035, "sync", "x"),
        npurig.Finding("leak", "x", file="k", line=3),
        npurig.Divergence(1, "a", "b"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_errors_cross_processes_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_every_exported_name_resolves_and_every_error_is_a_rig_error():
    exported = [getattr(npurig, name) for name in npurig.__all__]
    errors = [each for each in exported if isinstance(each, type) and issubclass(each, Exception)]
    assert npurig.Finding in errors
    assert all(issubclass(error, npurig.RigError) for error in errors)
