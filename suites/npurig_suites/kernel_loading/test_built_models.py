"""Models that the suite builds, on an emulator: each op, and the memory, weights and tasks around them."""

import re
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.kernels import StandIn, Task, read_model
from npurig_suites.kernel_loading.checks import finding, kinds, refusal, skip_on_a_card
from npurig_suites.kernel_loading.nets import Net, fused

NZ = "FRACTAL_NZ"
DIFFERENCE = StandIn("te_sub", lambda a, b: a.astype(np.float64) - b)


@pytest.fixture(autouse=True)
def _no_card(device):
    skip_on_a_card(device)


def draw(rng, *shape, dtype="float16"):
    """Odd quarters. Their products add up exactly in float32, in any order."""
    return ((2 * rng.integers(-16, 16, shape) + 1) / 4).astype(dtype)


def check(result, expected, dtype):
    npurig.assert_close(result, np.asarray(expected).astype(dtype), rule="exact")


def overflowed(device, dtype):
    return np.finfo(dtype).max if device.chip.family in ("310", "910", "310P", "310B") else np.inf


def check_not_modelled(device, net, output, inputs, words):
    if device.info.lockstep:  # where the subject runs it alone
        net.load(device, output).run(*inputs)
        device.close()
        assert f"1 x {words}" in "".join(device.outcome.not_compared)
    else:
        with pytest.raises(npurig.NotModelledError, match=re.escape(f"1 x {words}")):
            net.load(device, output)


def tiled(matrices):
    *batch, rows, columns = matrices.shape
    tiles = np.zeros((*batch, (columns + 15) // 16, (rows + 15) // 16, 16, 16), matrices.dtype)
    for row, column in np.ndindex(rows, columns):
        tiles[..., column // 16, row // 16, row % 16, column % 16] = matrices[..., row, column]
    return tiles


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_add_broadcasts_and_rounds_once(device, rng, npu_depth, dtype):
    net = Net()
    scale = 2**28 if dtype == "int32" else 1
    a, b = ((rng.random(shape) * 4 * scale - 2 * scale).astype(dtype) for shape in ((5 * npu_depth, 1, 7), (3, 7)))
    expected = a.astype(np.float64) + b
    model = net.load(device, net.op("Add", [net.input(a), net.input(b)], dtype, expected.shape))
    check(model.run(a, b), expected, dtype)


def test_relu(device, rng, npu_depth):
    net = Net()
    x = draw(rng, 99 * npu_depth)
    check(net.load(device, net.op("Relu", [net.input(x)], "float16", x.shape)).run(x), np.where(x > 0, x, 0), "float16")


def test_a_cast_rounds_to_the_nearest_and_ties_to_even(device):
    net = Net()
    x = np.float32([2049, 2051, 2049.5, -2051, 2**-24, 2**-25, 65_519])
    half = net.op("Cast", [net.input(x)], "float16", x.shape)
    result = net.load(device, net.op("Cast", [half], "float32", x.shape)).run(x)
    check(result, [2048, 2052, 2050, -2052, 2**-24, 0, 65_504], "float32")


def test_a_fused_chain_rounds_and_overflows_in_float16_before_its_cast(device):
    net = Net()
    a, b = np.float16([-1, 2048, 60_000]), np.float16([-1, 1, 60_000])
    result = net.op("Add", [net.input(a), net.input(b)], "float32", [3], function=fused("add_relu_cast"))
    check(net.load(device, result).run(a, b), [0, 2048, overflowed(device, "float16")], "float32")


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_sum_overflows_alike_in_both_directions(device, dtype):
    net = Net()
    x, beyond = (np.finfo(dtype).max * np.array([1, -1, 0.5, -0.5])).astype(dtype), overflowed(device, dtype)
    model = net.load(device, net.op("Add", [net.input(x), net.input(x)], dtype, x.shape))
    check(model.run(x, x), [beyond, -beyond, x[0], x[1]], dtype)


def test_a_cast_and_a_product_overflow_alike_in_both_directions(device):
    net = Net()
    x, a, b = np.float32([65_520, -65_520]), np.float16([[300]]), np.float16([[300, -300]])
    cast = net.op("Cast", [net.input(x)], "float16", x.shape)
    inputs = [net.input(a), net.input(b), net.input(b), *map(net.const, np.float16([[1], [0]]))]
    product = net.op("GEMM", inputs, "float16", b.shape)
    beyond = overflowed(device, "float16")
    for result in net.load(device, cast, product).run(x, a, b, b):
        check(result.ravel(), [beyond, -beyond], "float16")


def test_the_oldest_tasks_leave_it_to_the_kernel_to_say_what_is_fused(device, rng):
    net = Net()
    a, b = draw(rng, 50), draw(rng, 50)
    result = net.op("Add", [net.input(a), net.input(b)], "float16", [50], function=fused("add_relu"))
    net.tasks = [replace(task, function="") for task in net.tasks]
    check(net.load(device, result).run(a, b), np.where(a + b > 0, a + b, 0), "float16")


@pytest.mark.parametrize("shape", [(16, 32), (17, 35), (2, 33, 5)], ids=["whole-tiles", "padded", "batch"])
def test_fractal_nz_stores_columns_of_tiles(device, rng, shape):
    net = Net()
    plain, other = draw(rng, *shape), draw(rng, *shape)
    there = net.op("TransData", [net.input(plain)], "float16", tiled(plain).shape, NZ)
    back = net.op("TransData", [net.input(tiled(other), NZ)], "float16", shape)
    tiles, matrix = net.load(device, there, back).run(plain, tiled(other))
    check(tiles, tiled(plain), "float16")
    check(matrix, other, "float16")


def test_transpose_takes_its_order_from_among_the_weights(device, rng):
    net = Net()
    x = draw(rng, 3, 3, 3)
    net.const(np.int32([0, 2, 1]))
    result = net.op("Transpose", [net.input(x), net.const(np.int32([1, 2, 0]))], "float16", x.shape)
    check(net.load(device, result).run(x), np.einsum("ijk->jki", x), "float16")


@pytest.mark.parametrize(
    ("layout", "turned", "dtype"),
    [("ND", "", "float16"), ("ND", "a", "float32"), ("ND", "b", "float32"), (NZ, "", "float32"), (NZ, "ab", "float16")],
)
def test_gemm(device, rng, npu_depth, layout, turned, dtype):
    net = Net()
    a, b, c = draw(rng, 17 * npu_depth, 40), draw(rng, 40, 33), draw(rng, 17 * npu_depth, 33, dtype=dtype)
    lay_out, scalars = tiled if layout == NZ else np.array, np.array([[3], [0.5]], dtype)
    given = [lay_out(each) for each in (a.T if "a" in turned else a, b.T if "b" in turned else b, c)]
    inputs = [*(net.input(each, layout) for each in given), *map(net.const, scalars)]
    attrs = {"transpose_a": "a" in turned, "transpose_b": "b" in turned}
    model = net.load(device, net.op("GEMM", inputs, dtype, given[2].shape, layout, **attrs))
    check(model.run(*given), lay_out(3 * np.einsum("ik,kj->ij", a, b, dtype=np.float64) + c / 2), dtype)


def test_tasks_run_in_their_own_order_over_memory_that_is_reused(device, rng, npu_depth):
    net = Net()
    x, weight = draw(rng, 40), draw(rng, 40)
    first = net.input(x)
    total = net.op("Add", [first, net.const(weight)], "float16", [40])
    result = net.op("Add", [total, total], "float16", [40], offset=first.offset)
    doubled = net.op("Add", [first, first], "float16", [40])
    net.tasks = [net.tasks[2], Task("event-record"), Task("event-wait"), *net.tasks[:2]]
    model = net.load(device, doubled, result)
    for _ in range(2 * npu_depth):
        x = draw(rng, 40)
        check(np.stack(model.run(x)), [2 * x, 2 * (x + weight)], "float16")


def test_inputs_go_by_their_index_and_a_stand_in_computes_what_is_not_modelled(device, rng):
    net = Net()
    a, b = draw(rng, 9), draw(rng, 9)
    second, first = net.input(b, index=1), net.input(a, index=0)
    model = net.load(device, net.op("Sub", [first, second], "float16", [9]), stand_ins=[DIFFERENCE])
    check(model.run(a, b), a - b, "float16")
    device.close()
    assert "numpy stand-in for te_sub" in device.outcome.labels


def test_an_atomic_output_adds_to_what_a_memset_cleared(device, rng):
    net = Net()
    x = draw(rng, 9)
    source = net.input(x)
    stale = net.op("Add", [source, source], "float16", [9])
    net.clear(stale.offset, x.nbytes)
    for _ in range(2):
        total = net.op("Relu", [source], "float16", [9], offset=stale.offset, atomic_output_index=[0])
    check(net.load(device, total).run(x), np.where(x > 0, 2 * x, 0), "float16")


@pytest.mark.npu_self_test
def test_an_atomic_output_that_is_cleared_one_byte_short_is_found(device, rng):
    net = Net()
    x = draw(rng, 9)
    source = net.input(x)
    net.clear(512, x.nbytes - 1)
    model = net.load(device, net.op("Relu", [source], "float16", [9], atomic_output_index=[0]))
    with finding("uninitialized", "byte 529"):
        model.run(x)


def test_a_tensor_past_the_memory_or_the_weights_is_refused(device, rng):
    net = Net()
    x = draw(rng, 9)
    result = net.op("Add", [net.input(x), net.const(x)], "float16", [9])
    net.memory_size -= 1
    with refusal(500002, "the memory ends"):
        net.load(device, result)
    net.memory_size, net.weights = net.memory_size + 1, net.weights[:-1]
    with refusal(500002, "the weights end"):
        net.load(device, result)


@pytest.mark.parametrize(
    ("kind", "members", "dtype"),
    [("Add", "add_mul", "float16"), ("Add", "add_relu", "float32"), ("Abs", "add_relu", "float16")],
    ids=["unknown-member", "unnamed-cast", "another-type"],
)
def test_a_fusion_that_is_not_recognised_is_listed_and_not_computed(device, rng, kind, members, dtype):
    net = Net()
    x = draw(rng, 9)
    result = net.op(kind, [net.input(x), net.input(x)], dtype, [9], function=fused(members))
    check_not_modelled(device, net, result, [x, x], kind)


@pytest.mark.npu_self_test
def test_an_input_of_the_right_size_and_another_type_or_shape_is_refused(device, rng):
    net = Net()
    x = draw(rng, 2, 3)
    model = net.load(device, net.op("Relu", [net.input(x)], "float16", x.shape))
    for wrong in (x.view(np.int16), x.T):
        with pytest.raises(npurig.InputError, match=r"float16\[2, 3\]"):
            model.run(wrong)


def test_a_model_is_queued_on_its_stream_and_may_be_unloaded_before_it_has_run(device, rng, tmp_path):
    net = Net()
    x, stream = draw(rng, 9), device.stream()
    source = net.input(x)
    model = net.load(device, net.op("Add", [source, source], "float16", [9]))
    early, late = device.tensor(x), device.empty(25, x.dtype)[16:]
    # Lockstep waits after each command, except inside a profile.
    with nullcontext() if device.chip.models_only else device.profile(tmp_path):
        late.copy_from(early, stream=stream)
        result = model.enqueue(model.enqueue(late, stream=stream), stream=stream)
        model.unload()
        stream.synchronize()
        check(result.read(), 4 * x, "float16")


def relu_model(device, x):
    net = Net()
    return net.load(device, net.op("Relu", [net.input(x)], "float16", x.shape))


@pytest.mark.npu_self_test
def test_a_model_may_not_run_on_two_streams_at_once(device, rng):
    x = draw(rng, 9)
    model, first, second = relu_model(device, x), device.stream(), device.stream()
    model.enqueue(x, stream=first)
    with finding("missing-sync", "may still be running on stream"):
        model.enqueue(x, stream=second)


def test_a_model_moves_to_another_stream_after_a_wait_and_its_twin_needs_none(device, rng):
    x = draw(rng, 9)
    model, twin, first, second = relu_model(device, x), relu_model(device, x), device.stream(), device.stream()
    results = [model.enqueue(x, stream=first), twin.enqueue(x, stream=second)]
    second.wait(first.record())
    results.append(model.enqueue(x, stream=second))
    second.synchronize()
    results.append(model.enqueue(x, stream=first))
    device.synchronize()
    for result in results:
        check(result.read(), np.maximum(x, 0), "float16")


@pytest.mark.parametrize("sizes", [[], [200, 200], [2]], ids=["none", "two", "short"])
def test_wrong_buffers_fail_in_the_graph_engine(device, rng, sizes):
    model = relu_model(device, draw(rng, 200))
    inputs = tuple(commands.Operand("x", device.tensor(draw(rng, size)).ref) for size in sizes)
    output = commands.Operand("y", device.empty(200, "float16").ref, "out")
    with refusal(500002):
        device.execute(commands.ExecuteModel(model.id, inputs, (output,)))


def test_a_model_larger_than_the_card_is_refused(device, rng):
    net = Net()
    result = net.op("Relu", [net.input(draw(rng, 9))], "float16", [9])
    net.memory_size = device.chip.memory_bytes + 1
    with refusal(245000):
        net.load(device, result)


@pytest.mark.parametrize(
    ("name", "feature"),
    [("ascend_mbatch_shape_data", "dynamic batch size"), ("ascend_dynamic_aipp_data_0", "dynamic AIPP")],
    ids=["gears", "aipp"],
)
def test_a_model_that_needs_a_setting_for_each_run_is_not_taken_for_a_static_one(device, rng, name, feature):
    net, x, setting = Net(), draw(rng, 9), np.int32([0])
    result = net.op("Relu", [net.input(x)], "float16", [9])
    net.input(setting)
    net.ops[-1] = replace(net.ops[-1], name=name)
    with pytest.raises(npurig.NotModelledError, match=feature):
        net.load(device, result).run(x, setting)


def test_problems_that_no_task_meets_do_not_stop_a_model(device, rng):
    net = Net()
    x = draw(rng, 9)
    source = net.input(x)
    result = net.op("Add", [source, source], "float16", [9])
    net.op("Relu", [source], "float16", [9], _kernelname="gone")
    net.tasks.pop()
    model = read_model(net.build(result, soc=device.chip.name))
    assert kinds(model) == ["missing-kernel", "unused-kernel"]
    check(device.load_model(model).run(x), 2 * x, "float16")


def test_unloading_one_model_leaves_another(device, rng, npu_depth):
    net = Net()
    x = draw(rng, 9)
    source = net.input(x)
    doubled, positive = net.op("Add", [source, source], "float16", [9]), net.op("Relu", [source], "float16", [9])
    kept = net.load(device, doubled)
    for _ in range(2 * npu_depth):
        other = net.load(device, positive)
        check(kept.run(x), 2 * x, "float16")
        check(other.run(x), np.where(x > 0, x, 0), "float16")
        other.unload()
        with refusal(145003):
            other.run(x)


def test_in_a_tiled_layout_a_scalar_broadcasts(device, rng):
    net = Net()
    x = draw(rng, 2, 1, 16, 16)
    result = net.op("Add", [net.input(x, NZ), net.const(np.array(3, x.dtype))], "float16", x.shape, NZ)
    check(net.load(device, result).run(x), x + 3, "float16")


@pytest.mark.npu_self_test
def test_a_partly_unwritten_input_is_found(device, rng):
    net = Net()
    x, tensor = draw(rng, 9), device.empty(9, "float16")
    tensor[1:].write(x[1:])
    with finding("uninitialized"):
        net.load(device, net.op("Relu", [net.input(x)], "float16", [9])).run(tensor)


@pytest.mark.parametrize("task", [Task("copy"), Task("aicpu", op_id=1)], ids=lambda task: task.kind)
def test_a_task_that_is_not_modelled_is_not_passed_over(device, rng, task):
    net = Net()
    x = draw(rng, 9)
    result = net.op("Relu", [net.input(x)], "float16", [9])
    net.tasks.append(task)
    check_not_modelled(device, net, result, [x], "a copy task" if task.kind == "copy" else "Relu (on the AI CPU)")


def test_a_memset_to_another_value_is_not_taken_for_a_clearing(device, rng):
    net = Net()
    x = draw(rng, 9)
    source = net.input(x)
    net.clear(source.offset, x.nbytes)
    net.ops[-1] = replace(net.ops[-1], attrs={"values_float": [0.0, 1.0]})
    check_not_modelled(device, net, source, [x], "MemSet")
