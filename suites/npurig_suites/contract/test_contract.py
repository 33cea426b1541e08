"""What every backend must do. These use the `device` fixture, so `--npu-device` runs them on any."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.device.dtypes import DTYPES
from npurig.profiling import read_profile
from npurig_suites.corpus import corpus_cases


@contextmanager
def refused_with(code):
    with pytest.raises(npurig.AclError) as refusal:
        yield
    assert refusal.value.code == code


def kernel(body, parameters="", head=""):
    """The body is on line 3."""
    declaration = f'extern "C" __global__ __vector__ void k(__gm__ int64_t* out{parameters})'
    return f'#include "kernel_operator.h"\n{head}\n{declaration} {{ {body} }}\n'


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (5, 7)], ids=str)
def test_a_tensor_comes_back_as_it_went(device, rng, dtype, shape):
    array = rng.integers(0, 100, shape).astype(DTYPES[dtype])
    result = device.tensor(array).read()
    assert (result.dtype, result.shape, result.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize("array", [np.arange(12).reshape(3, 4).T, np.arange(9)[::-2], np.arange(4, dtype=">i4")])
def test_strides_and_byte_order_of_the_host_do_not_matter(device, array):
    assert device.tensor(array).read().tolist() == array.tolist()


def test_host_arrays_and_device_memory_are_separate(device):
    array = np.arange(4)
    tensor = device.tensor(array)
    array[0] = 9
    tensor.read()[1] = 9
    assert tensor.read().tolist() == [0, 1, 2, 3]


@pytest.mark.npu_assumption
def test_views_of_one_buffer_alias(device):
    with device.allocate(16) as buffer:
        buffer.view(4, "uint32").write(np.array([0, 0x04030201, 0, 0], np.uint32))
        assert buffer.view(3, "uint8", offset=5).read().tolist() == [2, 3, 4]


def test_copies_and_fills_run_in_stream_order(device):
    source, target = device.tensor(np.arange(192, dtype=np.uint8)), device.empty(192, "uint8")
    target.fill_bytes(7)
    target[64:128].copy_from(source[128:])
    source.fill_bytes(0)
    device.synchronize()
    assert target.read().tolist() == [*[7] * 64, *range(128, 192), *[7] * 64]


@pytest.mark.npu_assumption
def test_a_queued_copy_or_fill_may_start_at_any_byte(device):
    """The manuals of CANN 8.5 and 9.0 ask for multiples of 64. The runtime checks none, and the driver is closed."""
    source, target = device.tensor(np.arange(6, dtype=np.uint8)), device.tensor(np.full(6, 7, np.uint8))
    target[1:4].copy_from(source[3:])
    target[5:].fill_bytes(9)
    device.synchronize()
    assert target.read().tolist() == [7, 3, 4, 5, 7, 9]


def test_events_order_streams_and_the_host(device):
    first, second = device.stream(), device.stream()
    doubled = device.enqueue("add", np.float32([1, 2]), np.float32([1, 2]), stream=first)
    second.wait(first.record())
    total = device.enqueue("add", doubled, doubled, stream=second)
    second.record().synchronize()
    assert (doubled.read().tolist(), total.read().tolist()) == ([2, 4], [4, 8])


def test_destroying_a_stream_waits_for_it(device):
    stream, target = device.stream(), device.empty(2, "uint8")
    target.fill_bytes(3, stream=stream)
    stream.destroy()
    assert target.read().tolist() == [3, 3]


def test_pointers_lead_to_the_same_layout_on_any_backend(device):
    target, fields = device.tensor(np.zeros(8, np.float32)), device.empty(2, "int64")
    fields[:1].point_to(target)
    fields[1:].point_to(target[3:])
    start, fourth = fields.read()
    assert (start % 64, fourth - start) == (0, 12)


@pytest.mark.npu_assumption
def test_allocating_nothing_or_too_much_is_refused_and_harmless(device):
    for nbytes, code in ((0, 100000), (4 * device.chip.memory_bytes, 207001)):
        with refused_with(code):
            device.allocate(nbytes)
    assert device.tensor([1]).read() == 1


@pytest.mark.npu_assumption
def test_an_unsupported_dtype_is_refused_with_cann_s_code(device):
    with pytest.raises(npurig.AclError, match=r"161002 \(the operator rejects an argument's dtype"):
        device.ops.embedding(np.ones((2, 2), np.float32), np.zeros(1, np.int16))


def test_add_broadcasts_and_subtracts(device):
    result = device.ops.add(np.float16([[1], [2]]), np.float16([10, 20]), alpha=-1)
    npurig.assert_close(result, np.float16([[-9, -19], [-8, -18]]), rule="exact")


def test_threads_share_a_device(device):
    weight = np.arange(200, dtype=np.int32).reshape(100, 2)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda row: device.ops.embedding(weight, np.array([row]))[0], range(100)))
    npurig.assert_close(np.array(rows), weight, rule="exact")


@pytest.mark.npu_assumption
def test_a_large_tensor_comes_back_as_it_went(device, rng):
    array = rng.integers(0, 256, 20_000_003, np.uint8)
    assert np.array_equal(device.tensor(array).read(), array)


def test_empty_copies_and_fills_do_nothing(device):
    tensor = device.tensor(np.uint8([1, 2]))
    tensor[2:].copy_from(tensor[:0])
    tensor[:0].fill_bytes(9)
    device.synchronize()
    assert tensor.read().tolist() == [1, 2]


@pytest.mark.npu_assumption
def test_an_event_can_be_waited_for_more_than_once(device):
    source, streams = device.empty(4, "uint8"), [device.stream(), device.stream()]
    source.fill_bytes(5)
    filled, copies = device.default_stream.record(), [device.empty(4, "uint8") for _ in streams]
    for stream, copy in zip(streams, copies, strict=True):
        stream.wait(filled)
        copy.copy_from(source, stream=stream)
    filled.synchronize()
    filled.synchronize()
    device.synchronize()
    assert [copy.read().tolist() for copy in copies] == [[5] * 4] * 2


def test_a_destroyed_stream_is_refused(device):
    stream = device.stream()
    stream.destroy()
    with refused_with(107003):
        stream.synchronize()
    with refused_with(107000):
        device.default_stream.destroy()


def test_a_stray_copy_never_reaches_the_device(device):
    buffer = device.allocate(8)
    with pytest.raises(npurig.Finding, match="out-of-bounds"):
        buffer.view(2, "int32", offset=4).write(np.int32([1, 2]))
    buffer.free()
    with pytest.raises(npurig.Finding, match="use-after-free"):
        buffer.view(1, "uint8").read()
    with pytest.raises(npurig.Finding, match="double-free"):
        buffer.free()


def test_observing_finishes_queued_work(device):
    tensor = device.empty(3, "uint8")
    tensor.fill_bytes(4, stream=device.stream())
    (contents,) = device.execute(commands.Observe((tensor.ref,)))
    assert bytes(contents.data) == b"\4\4\4"


@pytest.mark.npu_assumption
def test_an_operator_takes_a_tensor_from_the_middle_of_a_buffer(device):
    values, out = device.tensor(np.arange(100, dtype=np.float32)), device.tensor(np.zeros(40, np.float32))
    device.enqueue("add", values[3:36], values[61:94], out=out[1:34])
    device.synchronize()
    assert out.read().tolist() == [0, *range(64, 130, 2), *[0] * 6]


@pytest.mark.npu_assumption
def test_queued_operators_outlive_their_descriptors(device):
    total = one = device.tensor(np.ones(1000, np.float32))
    for _ in range(20):
        total = device.enqueue("add", total, one)
    device.synchronize()
    assert total.read().tolist() == [21] * 1000


@pytest.mark.npu_assumption
def test_a_scalar_tensor_has_no_dimensions(device):
    assert device.ops.add(np.array(2, np.float32), np.array(3, np.float32)).tolist() == 5


@pytest.mark.npu_assumption
def test_a_kernel_runs_with_its_headers_and_options(device):
    source = kernel("out[0] = FROM_HEADER + FROM_OPTION;", head='#include "sub/mine.h"')
    program = device.compile(
        source, includes={"sub/mine.h": "#define FROM_HEADER 40 // 四十"}, options="-DFROM_OPTION=2"
    )
    assert device.load(program).run("k", npurig.Out(1, "int64")).tolist() == [42]


@pytest.mark.npu_assumption
def test_narrow_scalars_reach_a_kernel_side_by_side(device):
    parameters = ", uint32_t a, int32_t b, int8_t c, int16_t d, float e, int64_t f"
    body = "out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e == 0.5f; out[5] = f;"
    scalars = np.uint32(2**32 - 1), np.int32(-2), np.int8(-3), np.int16(-4), np.float32(0.5), np.int64(-(2**40))
    result = device.load(device.compile(kernel(body, parameters))).run("k", npurig.Out(6, "int64"), *scalars)
    assert result.tolist() == [2**32 - 1, -2, -3, -4, 1, -(2**40)]


@pytest.mark.npu_assumption
def test_a_struct_reaches_a_kernel_by_value(device):
    head = "struct Tiling { uint32_t rows; uint16_t pad; uint64_t total; };"
    source = kernel("out[0] = before; out[1] = t.rows; out[2] = t.total;", ", uint32_t before, Tiling t", head)
    tiling = np.array((7, 0, 2**33), np.dtype("u4, u2, u8", align=True))
    result = device.load(device.compile(source)).run("k", npurig.Out(3, "int64"), np.uint32(1), tiling)
    assert result.tolist() == [1, 7, 2**33]


@pytest.mark.npu_assumption
def test_every_block_runs_on_the_stream_that_was_asked_for(device):
    # Each block has a cache line to itself, since a core writes whole lines back.
    module = device.load(device.compile(kernel("out[AscendC::GetBlockIdx() * 16] = AscendC::GetBlockNum();")))
    stream, out = device.stream(), device.tensor(np.zeros((2, 16), np.int64))
    module.launch("k", npurig.InOut(out), blocks=2, stream=stream)
    stream.synchronize()
    assert out.read()[:, 0].tolist() == [2, 2]


@pytest.mark.npu_assumption
def test_a_kernel_with_no_c_linkage_is_found_by_its_plain_name(device):
    source = kernel("out[0] = 8;").replace('extern "C" ', "")
    assert device.load(device.compile(source)).function("k").run(npurig.Out(1, "int64")).tolist() == [8]


@pytest.mark.npu_assumption
def test_a_template_is_instantiated_by_name(device):
    source = kernel("out[0] = N;").replace('extern "C"', "template <int N>")
    try:
        module = device.load(device.compile(source, entries=["k<3>", "k<4>"]))
    except npurig.UnsupportedError as error:
        pytest.skip(str(error))
    assert [module.run(f"k<{n}>", npurig.Out(1, "int64"))[0] for n in (3, 4)] == [3, 4]


@pytest.mark.npu_assumption
def test_a_compiled_binary_loads_again_and_has_its_tiling_key(device):
    binary = device.compile(kernel("out[0] = 6;").replace("void k(", "void k_12(")).binary()
    module = device.load_binary(binary)
    assert module.function(12).run(npurig.Out(1, "int64")).tolist() == [6]
    for absent in (13, "k"):
        with refused_with(107000):
            module.function(absent)


def test_unloading_lets_a_queued_launch_finish(device):
    module = device.load(device.compile(kernel("out[0] = 5;")))
    out = module.launch("k", npurig.Out(1, "int64"))
    module.unload()
    device.synchronize()
    assert out.read().tolist() == [5]
    with pytest.raises(npurig.StaleHandleError):
        module.unload()


@pytest.mark.npu_assumption
def test_a_compile_error_names_the_file_and_line(device):
    with pytest.raises(npurig.CompileError, match=r"broken\.asc:3"):
        device.compile(kernel('static_assert(sizeof(int) == 3, "no");'), name="broken.asc")


@pytest.mark.npu_assumption
def test_bytes_that_are_no_kernel_or_model_are_refused(device):
    with refused_with(107000):
        device.execute(commands.LoadBinary(1, "junk.o", memoryview(bytes(300))))
    with refused_with(145000):
        device.execute(commands.LoadModel(1, "junk.om", memoryview(bytes(300))))
    with refused_with(100000):
        device.execute(commands.LoadModel(1, "short.om", memoryview(bytes(100))))


@pytest.mark.parametrize("path", corpus_cases("models/add_f16_910_atc7.0.om"))
@pytest.mark.npu_assumption
def test_a_model_adds(device, rng, path):
    if device.chip.family != "910":
        pytest.skip("the model is for a first-generation 910")
    model = device.load_model(path)
    left, right = (rng.integers(-99, 99, port.shape).astype(port.dtype) for port in model.inputs)
    npurig.assert_close(model.run(left, right), left + right, rule="exact")
    model.unload()


@pytest.mark.npu_assumption
def test_a_process_can_be_profiled_twice_into_one_folder(device, tmp_path):
    captures = []
    for count in (1, 2):
        with device.profile(tmp_path / "剖析") as capture:
            for _ in range(count):
                device.ops.add(np.float32([1]), np.float32([2]))
        captures.append(capture.path)
    assert [len(read_profile(path).ops) for path in captures] == [1, 2]


def test_profiles_do_not_nest(device, tmp_path):
    with device.profile(tmp_path):
        device.ops.add(np.float32([1]), np.float32([2]))
        with pytest.raises(npurig.InputError, match="do not nest"):
            device.execute(commands.StartProfiling(str(tmp_path)))
