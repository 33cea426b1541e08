"""Tables and FastGelu inside TensorFlow, against its own gather, optimizer and differentiation.

What reaches the device comes from `rng` and from exact arithmetic, so a recording replays on another processor.
"""

import numpy as np
import pytest

import npurig
from npurig.embedding import AdamW, HashTable
from npurig_suites.embedding import references
from npurig_suites.embedding.inputs import assert_same_bits, zipf_ids

MODES = ["eager", "function", "v1"]
EXTREME_KEYS = [0, 1, -2, 2**31, 2**32, 2**63 - 1, -(2**63)]


@pytest.fixture
def staged(tf, npu):
    """Turns a function of tensors into one of arrays, which runs in the given mode."""

    def stage(mode, function, *specs):
        if mode == "v1":
            with tf.Graph().as_default() as graph, npu.in_order():
                inputs = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs]
                outputs = function(*inputs)
            return tf.compat.v1.Session(graph=graph).make_callable(outputs, inputs)
        run = tf.function(function, input_signature=specs, autograph=False) if mode == "function" else function
        return lambda *arrays: tf.nest.map_structure(np.asarray, run(*map(tf.constant, arrays)))

    return stage


def value_and_gradient(tf, forward, source, upstream):
    if not tf.compat.v1.executing_eagerly_outside_functions():
        value = forward()
        return value, tf.gradients(value, source, upstream)[0]
    with tf.GradientTape() as tape:
        tape.watch(source)
        value = forward()
    return value, tape.gradient(value, source, upstream)


def filled_table(device, rng, count, dim, ranks=1):
    keys = np.int64([*EXTREME_KEYS, *(2 + rng.choice(2**30, count - len(EXTREME_KEYS), replace=False))])
    rows = rng.normal(size=(count, dim)).astype(np.float32)
    table = HashTable(device, count * ranks, dim, ranks=ranks)
    table.assign(keys, rows)
    return table, keys, rows


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("dim", "ranks"), [(1, 1), (123, 4), (512, 1)])
def test_lookup_and_its_gradient_equal_gather(device, rng, tf, npu, staged, dim, ranks, mode):
    table, keys, rows = filled_table(device, rng, 20, dim, ranks)

    def lookup(ids, upstream):
        variable = npu.table_variable(table)
        found, slices = value_and_gradient(tf, lambda: npu.embedding_lookup(table, ids), variable, upstream)
        return [found, slices.indices, slices.values]

    run = staged(mode, lookup, tf.TensorSpec([None, 5], tf.int64), tf.TensorSpec([None, 5, dim]))
    weight = tf.constant(rows)
    for places in rng.permutation(20).reshape(4, 5), zipf_ids(rng, 20, (7, 5)), np.zeros((0, 5), int):
        upstream = rng.normal(size=(*places.shape, dim)).astype(np.float32)
        found, indices, values = run(keys[places], upstream)
        with tf.GradientTape() as tape:
            tape.watch(weight)
            expected = tf.gather(weight, places)
        slices = tape.gradient(expected, weight, tf.constant(upstream))
        assert_same_bits(found, expected.numpy())
        assert_same_bits(indices, keys[slices.indices.numpy()])
        assert_same_bits(values, slices.values.numpy())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ranks", [1, 4])
def test_training_follows_keras_adamw(device, rng, tf, npu, keras, staged, ranks, mode):
    table, keys, rows = filled_table(device, rng, 12, 9, ranks)
    settings = {"learning_rate": 0.05, "weight_decay": 0.1, "beta_1": 0.8, "beta_2": 0.95, "epsilon": 1e-12}

    def train(ids, upstream):
        variable = npu.table_variable(table)
        _, slices = value_and_gradient(tf, lambda: npu.embedding_lookup(table, ids), variable, upstream)
        npu.apply_gradients(AdamW(**settings), [(slices, variable)])
        return npu.embedding_lookup(table, keys)

    run = staged(mode, train, tf.TensorSpec([None], tf.int64), tf.TensorSpec([None, 9]))
    weight, reference = tf.Variable(rows), keras.optimizers.AdamW(**settings)
    for _ in range(3):
        # Keras moves every row in every step, so each batch holds every key. The two place epsilon differently.
        places = rng.permutation([*range(12), *rng.integers(0, 12, 8)])
        upstream = rng.integers(-8, 9, (20, 9)).astype(np.float32) / 4
        reference.apply([tf.math.unsorted_segment_sum(upstream, places, 12)], [weight])
        npurig.assert_close(run(keys[places], upstream), weight.numpy(), rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_dense_embedding_equals_gather(device, rng, tf, dtype):
    weight, ids = rng.normal(0, 99, (50, 123)).astype(dtype), zipf_ids(rng, 50, (6, 7))
    assert_same_bits(device.ops.embedding(weight, ids), tf.gather(weight, ids).numpy())


@pytest.mark.npu_needs("embedding_dense_backward")
def test_dense_backward_equals_the_gradient_of_gather(device, rng, tf):
    weight, ids, upstream = tf.zeros([23, 33]), zipf_ids(rng, 23, 70), rng.integers(-4, 5, (70, 33)).astype("float32")
    _, expected = value_and_gradient(tf, lambda: tf.gather(weight, ids), weight, tf.constant(upstream))
    actual = device.ops.embedding_dense_backward(upstream, ids, 23)
    npurig.assert_close(actual, tf.convert_to_tensor(expected).numpy(), atol=0)


@pytest.mark.npu_needs("fast_gelu", "fast_gelu_backward")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("dtype", "rtol"),
    [("float32", 1e-5), ("float16", 2**-10), pytest.param("bfloat16", 2**-7, marks=pytest.mark.npu_needs("bfloat16"))],
)
def test_fast_gelu_and_its_gradient(device, rng, tf, npu, staged, dtype, rtol, mode):
    x, upstream = (rng.uniform(-limit, limit, (3, 43)).astype(tf.as_dtype(dtype).as_numpy_dtype) for limit in (9, 2))

    def both(x, upstream):
        with npu.use_device(device):
            return value_and_gradient(tf, lambda: npu.gelu(x), x, upstream)

    actual = staged(mode, both, *[tf.TensorSpec([None, 43], dtype)] * 2)(x, upstream)
    wide = tf.constant(x.astype(float))
    expected = value_and_gradient(
        tf, lambda: wide * tf.sigmoid(1.702 * wide), wide, tf.constant(upstream.astype(float))
    )
    for ours, theirs in zip(actual, expected, strict=True):
        npurig.assert_close(ours, theirs.numpy(), rtol=rtol, atol=4e-6)


@pytest.mark.npu_needs("fast_gelu", "fast_gelu_backward")
def test_the_second_derivative_of_fast_gelu(device, tf, npu):
    def curvature(function):
        x, scale = tf.constant([-2.0, 0.3, 1.5]), tf.constant([1.0, -2.0, 3.0])
        slope = lambda: value_and_gradient(tf, lambda: function(x), x, scale)[1]  # noqa: E731
        return np.array(value_and_gradient(tf, slope, [x, scale], tf.constant([4.0, 0.5, -1.0]))[1])

    with npu.use_device(device):
        npurig.assert_close(curvature(npu.gelu), curvature(lambda x: x * tf.sigmoid(1.702 * x)), rtol=1e-4)


@pytest.mark.parametrize("mode", MODES)
def test_a_step_against_the_rows_of_several_lookups(device, tf, npu, staged, mode):
    users, ads = (HashTable(device, 8, 1, init_range=(1, 1)) for _ in range(2))

    def train(ids):
        local = [npu.embedding_lookup(table, keys) for table, keys in [(users, ids), (ads, ids[1:]), (users, ids[:1])]]
        gradients = [tf.constant(each) for each in ([[1.0], [2.0]], [[-4.0]], [[8.0]])]
        npu.apply_gradients(AdamW(start="recsdk"), zip(gradients, local, strict=True), learning_rate=tf.constant(0.5))
        return tf.concat([npu.embedding_lookup(table, ids, insert=False) for table in (users, ads)], 0)

    rows = staged(mode, train, tf.TensorSpec([2], tf.int32))(np.int32([-5, 6]))
    stepped = references.adamw(1, 1, 1, [9, 2, -4], (0.9 * 0.9, 0.9 * 0.999), lr=0.5)[0]
    npurig.assert_close(rows.ravel(), np.insert(stepped, 2, 1), rtol=1e-5)
    assert (len(users), len(ads)) == (2, 1)


def test_ragged_ids(device, tf, npu):
    table = HashTable(device, 8, 1)
    table.assign([1, 2**40], [[10], [20]])
    ids = tf.ragged.constant([[1, 2**40], [], [1]], tf.int64)
    assert npu.embedding_lookup(table, ids).to_list() == [[[10], [20]], [], [[10]]]
    assert npu.embedding_lookup(table, ids + 1, insert=False).shape[0] == 3
    assert len(table) == 2


def test_a_v1_prediction_does_not_run_the_step_that_was_built_before_it(device, tf, npu):
    table = HashTable(device, 8, 1, init_range=(1, 1))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        rows, variable = npu.embedding_lookup(table, [5]), npu.table_variable(table)
        step = npu.apply_gradients(AdamW(0.5, 1), [(tf.gradients(0 * rows, variable)[0], variable)])
        prediction = npu.embedding_lookup(table, [5], insert=False)
        assert (session.run(prediction), len(table)) == (1, 0)
        session.run(step)
        assert session.run(prediction) == 0.5
