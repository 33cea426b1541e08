"""Launches of machine code, computed by stand-ins. The binaries have no instructions, so no card gets them."""

import hashlib
import struct

import numpy as np
import pytest

import npurig
from npurig import InOut, Out
from npurig.kernels import StandIn
from npurig_suites.kernel_loading.by_hand import argument_sizes, elf
from npurig_suites.kernel_loading.checks import finding, refusal, skip_on_a_card

SIZES = {"Scale_1": 24, "Scale_2": 24, "Echo_3": 48, "Accumulate_4": 32, "Split_5": 32}
CODE = elf(*SIZES, sections=argument_sizes(*SIZES.values()))


def echo(tiny, short, narrow, wide, real, tiling):
    return np.array([tiny, short, narrow, wide, real, *struct.unpack("<3I", tiling)], np.float64)


def accumulate(x, total, null, factor):
    total += x * factor + null.item()


BY_FUNCTION = StandIn("Scale_1", lambda x, factor: x * factor)
BY_CHECKSUM = StandIn(hashlib.sha256(CODE).hexdigest(), lambda x, factor: x + factor)
BY_KERNEL = StandIn("Packaged", lambda x, factor: x - factor)
ECHO, ACCUMULATE = StandIn("Echo_3", echo), StandIn("Accumulate_4", accumulate)
SPLIT = StandIn("Split_5", lambda x: (x[::2], None, x[1::2]))


@pytest.fixture(autouse=True)
def _no_card(device):
    skip_on_a_card(device)


@pytest.fixture
def x(rng, npu_depth):
    return rng.integers(1, 1000, 16 * npu_depth, np.int32)


def scaled(function, x, **options):
    return function.run(x, Out(x.shape, x.dtype), np.int32(3), **options)


def test_a_stand_in_is_sought_by_function_then_by_checksum_then_by_the_name_in_the_json(device, tmp_path, x):
    (tmp_path / "k.o").write_bytes(CODE)
    (tmp_path / "k.json").write_text('{"kernelName": "Packaged"}')
    module = device.load_binary(tmp_path / "k.o", stand_ins=[BY_KERNEL, BY_FUNCTION, BY_CHECKSUM])
    npurig.assert_close(scaled(module.function(1), x), x * 3, rule="exact")
    npurig.assert_close(scaled(module.function("Scale_2"), x), x + 3, rule="exact")
    module = device.load_binary(tmp_path / "k.o", stand_ins=[BY_KERNEL])
    npurig.assert_close(scaled(module.function(1), x), x - 3, rule="exact")
    device.close()
    assert "numpy stand-in for Packaged" in device.outcome.labels


def test_arguments_are_the_fields_of_a_struct_that_are_aligned_to_4_bytes_at_least(device):
    scalars = np.int8(-3), np.uint16(60_000), np.int32(-70_000), np.int64(-(2**40) - 1), np.float32(0.75)
    kernel = device.load_binary(CODE, stand_ins=[ECHO]).function(3)
    result = kernel.run(*scalars, struct.pack("<3I", 7, 8, 2**31), Out(8, "float64"))
    assert result.tolist() == [*scalars, 7, 8, 2**31]


def test_an_argument_is_changed_in_place_and_a_null_pointer_is_zero(device, x):
    kernel = device.load_binary(CODE, stand_ins=[ACCUMULATE]).function(4)
    npurig.assert_close(kernel.run(x, InOut(x[::-1]), None, np.int32(5)), x * 5 + x[::-1], rule="exact")


def test_outputs_come_back_in_order_around_a_workspace(device, x):
    kernel, half = device.load_binary(CODE, stand_ins=[SPLIT]).function(5), x.size // 2
    even, _, odd = kernel.run(x, Out(half, x.dtype), Out(64, "uint8"), Out(half, x.dtype))
    npurig.assert_close(np.stack([even, odd], axis=1).ravel(), x, rule="exact")


@pytest.mark.parametrize(("scalars", "size"), [(0, 16), (3, 32)], ids=["too-few", "too-many"])
@pytest.mark.npu_self_test
def test_arguments_of_another_size_than_the_binary_records_are_refused(device, x, scalars, size):
    kernel = device.load_binary(CODE, stand_ins=[BY_FUNCTION]).function(1)
    with pytest.raises(npurig.InputError, match=f"takes 24 bytes .* make {size}"):
        kernel.run(x, Out(x.shape, x.dtype), *[np.int32(3)] * scalars)


def test_a_mixed_kernel_s_address_for_synchronisation_is_left_to_the_runtime(device, x):
    size = 32 if device.chip.family in ("910B", "910_93") else 24
    code = elf("Scale_1_mix_aic", "Scale_1_mix_aiv", sections=argument_sizes(size, size))
    npurig.assert_close(scaled(device.load_binary(code, stand_ins=[BY_FUNCTION]).function(1), x), x * 3, rule="exact")


def test_a_launch_has_1_to_65535_blocks(device, x):
    kernel = device.load_binary(CODE, stand_ins=[BY_FUNCTION]).function(1)
    npurig.assert_close(scaled(kernel, x, blocks=65_535), x * 3, rule="exact")
    with refusal(100000):
        scaled(kernel, x, blocks=0)
    with pytest.raises(npurig.InputError, match="65535"):
        scaled(kernel, x, blocks=65_536)


def test_a_function_is_found_by_its_whole_name_or_key(device):
    module = device.load_binary(CODE)
    for wanted in ("Scale", "Scale_12", "1", 0, 2**32 + 1):
        with refusal(107000):
            module.function(wanted)


@pytest.mark.npu_self_test
def test_an_input_that_is_partly_unwritten_is_found(device, x):
    tensor = device.empty(x.shape, x.dtype)
    tensor[:-1].write(x[:-1])
    with finding("uninitialized"):
        scaled(device.load_binary(CODE, stand_ins=[BY_FUNCTION]).function(1), tensor)


@pytest.mark.parametrize(
    ("code", "text"), [(CODE, '{"debugOptions": "printf"}'), (elf(), "{}")], ids=["printf", "empty"]
)
def test_the_runtime_refuses_a_debug_build_and_a_binary_with_no_function(device, tmp_path, code, text):
    (tmp_path / "k.o").write_bytes(code)
    (tmp_path / "k.json").write_text(text)
    with refusal(107000):
        device.load_binary(tmp_path / "k.o")


@pytest.mark.parametrize("output", [(15, "int32"), (16, "uint32")], ids=["shape", "dtype"])
@pytest.mark.npu_self_test
def test_a_stand_in_s_result_must_fit_the_output(device, output):
    kernel = device.load_binary(CODE, stand_ins=[BY_FUNCTION]).function(1)
    with pytest.raises(npurig.InputError, match=r"returned int32\[16\]"):
        kernel.run(np.ones(16, np.int32), Out(*output), np.int32(3))
