"""Elements that nothing wrote pass no comparison, on the emulator and in lockstep."""

import numpy as np
import pytest

import npurig
from npurig.compare import PartlyWritten, find_mismatch
from npurig.device.lockstep import Lockstep
from npurig_emulator import Emulator, EmulatorOptions

THREE = "__global__ void k(__gm__ int8_t* w, __gm__ int8_t* y) { w[0] = y[0] = y[1] = y[2] = -1; }"
LOOKS_RIGHT = np.full(4, -1, np.int8)  # the bytes of fresh memory
COMPARISONS = {
    "assert_close": lambda y: npurig.assert_close(y, LOOKS_RIGHT),
    "tolerance": lambda y: npurig.assert_close(y, np.zeros(4, np.int8), atol=1),
    "as expected": lambda y: npurig.assert_close(LOOKS_RIGHT, y),
    "itself": lambda y: npurig.assert_close(y, y),
    "in a list": lambda y: npurig.assert_close([y], [LOOKS_RIGHT]),
    "==": lambda y: y == LOOKS_RIGHT,
    "reflected ==": lambda y: LOOKS_RIGHT.__eq__(y),
    "element": lambda y: y[3] == -1,
    "int": lambda y: int(y[3]),
    "tolist": lambda y: y.tolist(),
    "list": lambda y: list(y) == [-1] * 4,
    "tobytes": lambda y: y.tobytes(),
    "asarray": np.asarray,
    "view": lambda y: y.view(np.int16)[1] == -1,
    "assert_equal": lambda y: np.testing.assert_equal(y, LOOKS_RIGHT),
    "assert_array_equal": lambda y: np.testing.assert_array_equal(y, LOOKS_RIGHT),
    "assert_allclose": lambda y: np.testing.assert_allclose(y, 0, atol=1),
}


class Card(Emulator):
    """Like a card, it cannot tell what was written."""

    def execute(self, command):
        result = super().execute(command)
        return type(result)(result.data) if hasattr(result, "written") else result


@pytest.fixture(params=["emulator", "lockstep"])
def device(request):
    backend = Emulator()
    if request.param == "lockstep":
        backend = Lockstep(Card(EmulatorOptions(address_base=1 << 40)), backend)
    opened = npurig.Device(backend)
    yield opened
    opened.context.abandon()


def run(device, *arguments):
    return device.load(device.compile(THREE)).run("k", *arguments)


@pytest.mark.parametrize("compare", COMPARISONS.values(), ids=COMPARISONS)
def test_no_comparison_passes(device, compare):
    y = run(device, npurig.Workspace(8), npurig.Out(4, "int8"))
    with pytest.raises((AssertionError, npurig.Finding), match="never written"):
        compare(y)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", "float8_e4m3fn", "complex64"])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_a_fresh_tensor_of_any_type_matches_nothing(device, dtype, shape):
    fresh = device.empty(shape, dtype).read()
    assert find_mismatch(fresh, fresh.filled(0), "rtol=1e9,atol=1e9").kind == "unwritten"


def test_what_was_written_can_be_picked_out(device):
    workspace, y = run(device, npurig.Out(8, "int8"), npurig.Out(4, "int8"))
    assert isinstance(workspace, PartlyWritten)
    assert y[:3].tolist() == y[y.written].tolist() == [-1, -1, -1]
    assert y.reshape(2, 2)[0].tolist() == [-1, -1]
    assert y.filled(9).tolist() == [-1, -1, -1, 9]
    assert find_mismatch(y, LOOKS_RIGHT, "exact", where=y.written) is None
    with pytest.raises(npurig.Finding, match="never written"):
        run(device, npurig.Workspace(8), npurig.InOut(y))


def test_padding_excuses_only_itself(device):
    assert run(device, npurig.Workspace(8), npurig.Out(3, "int8", padding=29)).tolist() == [-1] * 3
    assert run(device, npurig.Workspace(8), npurig.Out((2, 1), "int8", padding=(3, 1))).tolist() == [[-1], [-1]]
    assert run(device, npurig.Workspace(8), npurig.Out(4, "int8", padding=28)).written.tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize(("shape", "padding"), [(4, -1), (4, (1, 1)), ((2, 2), (1,)), ((), 1), (4, 0.5)])
def test_a_padding_must_fit_its_shape(shape, padding):
    with pytest.raises(npurig.InputError):
        npurig.Out(shape, "int8", padding=padding)


def test_a_pointer_counts_as_written(device):
    field = device.empty(1, "uint64")
    field.point_to(device.empty(1, "int8"))
    assert field.read()[0] > 0


def test_a_profile_hides_nothing(device, tmp_path):
    with device.profile(tmp_path):
        npurig.assert_close(run(device, npurig.Workspace(8), npurig.Out(3, "int8", padding=1)), LOOKS_RIGHT[:3])
    with pytest.raises((AssertionError, npurig.Finding), match="never written"), device.profile(tmp_path):
        npurig.assert_close(run(device, npurig.Workspace(8), npurig.Out(4, "int8")), LOOKS_RIGHT)


def test_with_no_card_an_operator_without_a_body_writes_nothing():
    bodiless = npurig.Operator("none", "aclnnNone(const aclTensor *x, aclTensor *out)", outputs={"out": "x"})
    with npurig.open_device("loopback") as device:
        assert find_mismatch(device.call(bodiless, LOOKS_RIGHT), LOOKS_RIGHT, "exact").kind == "unwritten"
