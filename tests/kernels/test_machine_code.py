"""Launching machine code through stand-ins."""

import hashlib

import numpy as np
import pytest

import npurig
from npurig import Out
from npurig.device import commands
from npurig.kernels import StandIn, build_binary

CODE = build_binary(["Scale_1_mix_aic", "Scale_1_mix_aiv", "Scale_2"], args_size=32, soc="950")
X = np.arange(8, dtype=np.float32)


def accumulate(x, total, _, factor):
    total += x * factor


BY_FUNCTION = StandIn("Scale_1", lambda x, factor: (x * factor, None))
BY_CHECKSUM = StandIn(hashlib.sha256(CODE).hexdigest().upper(), lambda x, factor: (x + factor, None))
IN_PLACE = StandIn("Scale_2", accumulate)
WRONG_SHAPE = StandIn("Scale_1", lambda x, factor: (x[1:], None))
RAISES = StandIn("Scale_1", lambda x, factor: 1 / 0)


@pytest.fixture
def npu():
    with npurig.open_device() as device:
        yield device


def arguments(x=X):
    return x, Out(8, "float32"), Out(64, "uint8"), np.float32(3)


def result(module, function, *given, blocks=1):
    output, _ = module.launch(function, *(given or arguments()), blocks=blocks)
    module.device.synchronize()
    return output.read()


@pytest.mark.parametrize("backend", ["emulator", "loopback"])
def test_a_function_s_own_stand_in_comes_before_its_binary_s_and_both_are_labelled(backend):
    with npurig.open_device(backend) as device:
        module = device.load_binary(CODE, stand_ins=[BY_CHECKSUM, BY_FUNCTION])
        npurig.assert_close(result(module, 1), X * 3)
        npurig.assert_close(result(module, "Scale_2"), X + 3)
    assert {f"numpy stand-in for {each.target}" for each in (BY_FUNCTION, BY_CHECKSUM)} <= set(device.outcome.labels)


@pytest.mark.parametrize(
    ("stand_in", "function", "given", "blocks", "error", "message"),
    [
        (IN_PLACE, 1, arguments(), 1, npurig.NotModelledError, "Scale_1 is machine code"),
        (BY_FUNCTION, "Scale_1_mix_aiv", arguments(), 1, npurig.AclError, "107000.*did you mean Scale_1"),
        (BY_FUNCTION, 3, arguments(), 1, npurig.AclError, "ByEntry failed with 107000"),
        (BY_FUNCTION, 1, arguments(), 0, npurig.AclError, "100000"),
        (BY_FUNCTION, 1, arguments(), 65_536, npurig.InputError, "65535 blocks"),
        (BY_FUNCTION, 1, arguments()[:3], 1, npurig.InputError, "takes 32 bytes.*make 24"),
        (BY_FUNCTION, 1, (*arguments(), None), 1, npurig.InputError, "takes 32 bytes.*make 40"),
        (WRONG_SHAPE, 1, arguments(), 1, npurig.InputError, r"returned float32\[7\]"),
        (RAISES, 1, arguments(), 1, npurig.InputError, "ZeroDivisionError"),
    ],
)
def test_refusals(npu, stand_in, function, given, blocks, error, message):
    with pytest.raises(error, match=message):
        result(npu.load_binary(CODE, stand_ins=[stand_in]), function, *given, blocks=blocks)


def test_another_chip_s_code_is_refused_above_and_below_the_commands(npu):
    code = build_binary(["k"], soc="910B")
    with pytest.raises(npurig.UnsupportedError, match="910B or 910_93"):
        npu.load_binary(code)
    with pytest.raises(npurig.AclError, match="107000"):
        npu.execute(commands.LoadBinary(9, "k.o", memoryview(code)))


def test_the_first_generation_runs_models_only():
    with npurig.open_device(soc="Ascend910") as device:
        with pytest.raises(npurig.UnsupportedError, match="offline models only"):
            device.compile("")
        with pytest.raises(npurig.UnsupportedError):
            device.ops.embedding(np.ones((2, 2), np.float32), np.zeros(1, np.int64))


@pytest.mark.parametrize("backend", ["emulator", "loopback"])
def test_the_runtime_itself_passes_a_mixed_kernel_its_address_for_synchronisation(backend):
    """On the 910B it goes before the caller's arguments, so one more from the caller would shift them all."""
    code = build_binary(["Scale_1_mix_aic", "Scale_1_mix_aiv"], args_size=40, soc="910B")
    with npurig.open_device(backend, soc="910B") as device:
        module = device.load_binary(code, stand_ins=[BY_FUNCTION])
        npurig.assert_close(result(module, 1), X * 3)
        with pytest.raises(npurig.RigError, match=r"takes 32 bytes .* these 5 make 40.*the runtime adds"):
            module.launch(1, None, *arguments())


def test_a_json_can_ask_for_that_address_too(tmp_path):
    (tmp_path / "k.o").write_bytes(build_binary(["Scale_1"], args_size=40, soc="910B"))
    (tmp_path / "k.json").write_text('{"intercoreSync": 1}')
    with npurig.open_device(soc="910_93") as device:
        npurig.assert_close(result(device.load_binary(tmp_path / "k.o", stand_ins=[BY_FUNCTION]), 1), X * 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"magic": "ELF"}', "unknown-magic"),
        (b'{"magic": "RT_DEV_BINARY_MAGIC_ELF_AIVEC",}', "bad-json"),
        (b'{"blockDim": NaN}', "bad-json"),
        ("{}".encode("utf-16"), "bad-json.*utf-8"),
    ],
)
def test_a_json_that_cann_would_pass_over_is_refused_before_loading(npu, tmp_path, text, cause):
    """A card may load the kernel for cube cores, whatever it was compiled for."""
    (tmp_path / "k.o").write_bytes(CODE)
    (tmp_path / "k.json").write_bytes(text)
    with pytest.raises(npurig.InputError, match=cause):
        npu.load_binary(tmp_path / "k.o")


NARROW = StandIn("Narrow", lambda *values: np.int32([len(values)]))


@pytest.mark.parametrize("backend", ["emulator", "loopback"])
def test_arguments_are_measured_as_the_card_s_backend_lays_them_out(backend):
    """A pointer, then three narrow scalars of 4 bytes each."""
    with npurig.open_device(backend) as device:
        module = device.load_binary(build_binary(["Narrow"], args_size=24), stand_ins=[NARROW])
        assert module.function("Narrow").run(Out(1, "int32"), np.int8(1), np.uint16(2), np.int8(3)) == 3
