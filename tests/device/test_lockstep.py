"""Lockstep between two emulators, one of which has a fault planted in it from outside."""

import contextlib

import msgspec
import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.device.commands.control import Adopt
from npurig.device.lockstep import Lockstep
from npurig_emulator import Emulator, EmulatorOptions

WEIGHT = np.arange(160, dtype=np.float32).reshape(20, 8)
IDS = np.arange(12)
ONES = np.ones(4, np.float32)
SIGNATURE = "aclnnOpaque(aclTensor *x, aclTensor *y)"
OPAQUE = npurig.Operator("opaque", SIGNATURE, outputs={"y": "x"})
NEGATE = npurig.Operator("negate", SIGNATURE, outputs={"y": "x"}, body=np.negative)


class Planted:
    """An emulator that passes the output of its `nth` operator call through `damage`. It can also run OPAQUE."""

    def __init__(self, damage=None, nth=1):
        self.inner = Emulator(EmulatorOptions(address_base=0x7700_0000))
        self.info, self.close = msgspec.structs.replace(self.inner.info, name="planted"), self.inner.close
        self.damage, self.countdown = damage, nth
        self.seen = []

    def execute(self, command):
        self.seen.append(type(command))
        if not isinstance(command, commands.CallOperator):
            return self.inner.execute(command)
        if command.operator.name == "opaque":
            command = msgspec.structs.replace(command, operator=NEGATE._definition)
        self.inner.execute(command)
        self.countdown -= 1
        if self.damage and self.countdown == 0:
            output = command.operands[-1].tensor
            (contents,) = self.inner.execute(commands.Observe((output,)))
            self.damage(output.view(contents.data))
            self.inner.execute(Adopt(output, contents.data))
        return None


def lockstep(subject, control=None):
    return npurig.Device(Lockstep(subject, control or Emulator()))


def zero_row_7(rows):
    rows[7] = 0


def one_ulp_up(values):
    values[...] = np.nextafter(values, np.float32(np.inf))


def test_a_wrong_row_fails_at_its_command_and_is_named():
    device = lockstep(Planted(zero_row_7, nth=2))
    device.enqueue("embedding", WEIGHT, IDS)
    with pytest.raises(npurig.Divergence) as caught:
        device.enqueue("gather", WEIGHT, 0, IDS)
    divergence = caught.value
    assert (divergence.step, divergence.output) == (12, "out")
    assert str(divergence).startswith(
        "step 12, gather(self=float32[20, 8], dim=0, index=int64[12], out=float32[12, 8])"
    )
    assert "8 of 96" in str(divergence)
    assert "row 7" in str(divergence)
    assert "the subject (planted) is off" in str(divergence)
    with contextlib.suppress(npurig.Divergence):
        device.close()
    assert device.outcome.compared == 2


def test_the_reference_can_blame_the_emulator():
    with pytest.raises(npurig.Divergence, match="says that the emulator is off"):
        lockstep(Planted(), control=Planted(zero_row_7)).ops.embedding(WEIGHT, IDS)


def test_the_reference_gets_inputs_as_they_were_before_an_in_place_call():
    device = lockstep(Planted(lambda total: total.fill(4)))  # 4 is what the output added to itself would give
    ones = device.tensor(ONES)
    with pytest.raises(npurig.Divergence, match=r"the subject \(planted\) is off"):
        device.enqueue("add", ones, ones, out=ones)


def test_without_a_reference_no_side_is_blamed():
    with pytest.raises(npurig.Divergence) as caught:
        lockstep(Planted(zero_row_7)).call(NEGATE, WEIGHT)
    assert "reference" not in str(caught.value)


def test_nothing_runs_after_a_divergence_until_the_next_test():
    subject = Planted(zero_row_7)
    backend = Lockstep(subject, Emulator())
    device = npurig.Device(backend, keep_backend=True)
    with pytest.raises(npurig.Divergence):
        device.ops.embedding(WEIGHT, IDS)
    subject.seen.clear()
    with pytest.raises(npurig.Divergence):
        device.close()
    assert subject.seen == [commands.End]
    with npurig.Device(backend) as device:
        npurig.assert_close(device.ops.embedding(WEIGHT, IDS), WEIGHT[:12], rule="exact")
    assert device.outcome == commands.Outcome(compared=1)


@pytest.mark.parametrize("profiled", [False, True])
def test_rounding_within_the_rule_is_adopted_so_that_it_cannot_pile_up(tmp_path, profiled):
    def cancel():
        return device.ops.add(device.enqueue("add", ONES, ONES), 2 * ONES, alpha=-1)

    with lockstep(Planted(one_ulp_up)) as device:
        if profiled:
            with device.profile(tmp_path):
                difference = cancel()
        else:
            difference = cancel()
    assert difference.tolist() == [2**-22] * 4
    assert device.outcome.compared == 2


def test_read_backs_hide_no_missing_wait():
    for operator in (NEGATE, OPAQUE):
        with lockstep(Planted()) as device:
            result = device.enqueue(operator, ONES)
            with pytest.raises(npurig.Finding, match="missing-sync"):
                result.read()


def test_a_command_that_would_fault_never_reaches_the_subject():
    subject = Planted()
    with lockstep(subject) as device, pytest.raises(npurig.Finding, match="out-of-bounds"):
        device.ops.embedding(WEIGHT, np.array([-1]))
    assert commands.CallOperator not in subject.seen


def test_what_is_not_modelled_runs_on_the_subject_alone_and_is_counted():
    with lockstep(Planted()) as device:
        negated = device.enqueue(OPAQUE, ONES)
        assert device.ops.add(negated, negated).tolist() == [-2] * 4
    assert device.outcome.compared == 1
    (entry,) = device.outcome.not_compared
    assert "opaque(x=float32[4], y=float32[4])" in entry
    assert "no numpy body" in entry


def test_pointers_and_undefined_bytes_are_not_compared_even_after_a_copy():
    subject = Planted()
    with lockstep(subject) as device:
        record, copy = device.empty(3, "int64"), device.empty(3, "int64")
        subject.inner.execute(commands.Write(record.ref, np.int64([5, 5, 5]).data.cast("B")))
        record[:1].point_to(record)
        record[1:2].write(np.int64([9]))
        copy.copy_from(record)
        device.synchronize()
        assert copy.read()[:2].tolist() == [0x7700_0000, 9]


def test_a_stray_write_shows_at_the_next_read():
    subject = Planted()
    device = lockstep(subject)
    bystander = device.tensor(ONES)
    subject.inner.execute(commands.Write(bystander[3:].ref, memoryview(bytes(4))))
    with pytest.raises(npurig.Divergence, match=r"read float32\[4\] from buffer 1"):
        bystander.read()


def test_both_sides_must_refuse_alike():
    bfloat = WEIGHT.astype("bfloat16")
    with lockstep(Planted()) as device, pytest.raises(npurig.AclError, match="161002"):
        device.ops.embedding(WEIGHT, IDS.astype(np.int8))
    lenient, strict = Planted(), Emulator(EmulatorOptions(soc="310P"))
    lenient.info = msgspec.structs.replace(lenient.info, chip=strict.info.chip)
    with pytest.raises(npurig.Divergence, match=r"the emulator refused it: .*161002.*\nplanted accepted it"):
        lockstep(lenient, strict).ops.embedding(bfloat, IDS)


def test_inside_a_profile_nothing_is_read_back_and_the_divergence_comes_at_the_stop(tmp_path):
    subject = Planted(zero_row_7)
    device = lockstep(subject)
    profile = device.profile(tmp_path)
    profile.__enter__()
    device.ops.embedding(WEIGHT, IDS)
    assert commands.Observe not in subject.seen
    with pytest.raises(npurig.Divergence, match=r"(?s)step 8, embedding.*row 7"):
        profile.__exit__(None, None, None)


def test_inside_a_profile_an_overwritten_output_counts_as_not_compared(tmp_path):
    with lockstep(Planted()) as device, device.profile(tmp_path):
        total = device.enqueue("add", ONES, ONES)
        device.enqueue("add", ONES, -ONES, out=total)
    assert (device.outcome.compared, len(device.outcome.not_compared)) == (1, 1)
    assert "overwritten" in device.outcome.not_compared[0]


def test_a_capture_that_lacks_the_work_diverges(tmp_path):
    subject = Planted()
    device = lockstep(subject)

    def lose_the_work():
        with device.profile(tmp_path):
            device.ops.add(ONES, ONES)
            subject.inner.execute(commands.StopProfiling())
            subject.inner.execute(commands.StartProfiling(str(tmp_path)))

    with pytest.raises(npurig.Divergence, match="output 'capture' diverges"):
        lose_the_work()


@pytest.mark.parametrize("first", ["add", OPAQUE])
def test_inside_a_profile_a_result_that_could_not_be_adopted_causes_no_false_divergence(tmp_path, first):
    with lockstep(Planted(one_ulp_up)) as device, device.profile(tmp_path):
        scratch = device.enqueue(first, *[ONES] * (2 if first == "add" else 1))
        device.ops.add(scratch, 2 * ONES, alpha=-1)
        scratch.read()
        scratch.fill_bytes(0)
        device.ops.add(scratch, ONES)
    assert device.outcome.compared == 2
    assert sum("reads a result that was overwritten" in entry for entry in device.outcome.not_compared) == 2


@pytest.mark.parametrize(("first", "kept"), [("add", 2 + 2**-22), (OPAQUE, -1 + 2**-24)])
def test_what_is_left_of_a_result_that_a_profile_partly_overwrote_causes_no_false_divergence(tmp_path, first, kept):
    with lockstep(Planted(one_ulp_up)) as device:
        with device.profile(tmp_path):
            results = [device.enqueue(first, *[ONES] * (2 if first == "add" else 1)) for _ in range(2)]
            for result in results:
                result[:1].fill_bytes(0)
            device.synchronize()
            results[1].free()
        assert results[0].read().tolist() == [0, kept, kept, kept]


def test_a_subject_that_fails_to_begin_costs_one_test():
    subject = Planted()
    backend = Lockstep(subject, Emulator())
    with npurig.Device(subject.inner, keep_backend=True), pytest.raises(npurig.InputError, match="in use"):
        npurig.Device(backend)
    with npurig.Device(backend) as device:
        assert device.tensor([1]).read() == 1


def test_a_signalling_nan_does_not_disturb_the_verdict():
    weight = WEIGHT.copy()
    weight.view(np.uint32)[7, 0] = 0x7F800001
    with pytest.raises(npurig.Divergence, match=r"the subject \(planted\) is off"):
        lockstep(Planted(zero_row_7)).ops.embedding(weight, IDS)
