"""Tables and FastGelu inside TensorFlow, against its own gather, optimizer and differentiation.

What reaches the device comes from `rng` and from exact arithmetic, so a recording replays on another processor.
"""

import numpy as np
import pytest

import npurig
from npurig.embedding import AdamW, HashTable
from npurig_suites.embedding._inputs import assert_same_bits, zipf_ids

MODES = ["eager", "function", "v1"]
EXTREME_KEYS = [0, 1, -2, 2**31, 2**32, 2**63 - 1, -(2**63)]


@pytest.fixture
def npu():
    return pytest.importorskip("npurig.tensorflow", exc_type=ModuleNotFoundError)


@pytest.fixture
def tf(npu):
    return pytest.importorskip("tensorflow")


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
def test_training_follows_keras_adamw(device, rng, tf, npu, staged, ranks, mode):
    table, keys, rows = filled_table(device, rng, 12, 9, ranks)
    settings = {"learning_rate": 0.05, "weight_decay": 0.1, "beta_1": 0.8, "beta_2": 0.95, "epsilon": 1e-12}

    def train(ids, upstream):
        variable = npu.table_variable(table)
        _, slices = value_and_gradient(tf, lambda: npu.embedding_lookup(table, ids), variable, upstream)
        npu.apply_gradients(AdamW(**settings), [(slices, variable)])
        return npu.embedding_lookup(table, keys)

    run = staged(mode, train, tf.TensorSpec([None], tf.int64), tf.TensorSpec([None, 9]))
    weight, reference = tf.Variable(rows), pytest.importorskip("keras").optimizers.AdamW(**settings)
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


def test_a_keras_file_holds_the_table_and_loads_under_other_ranks(device, rng, npu, tmp_path):
    keras = pytest.importorskip("keras")
    with npu.use_device(device):
        model = keras.Sequential([keras.Input((2,), dtype="int64"), npu.HashEmbedding(32, 5)])
    keys, rows = np.int64(EXTREME_KEYS[1:]).reshape(3, 2), rng.normal(size=(3, 2, 5)).astype(np.float32)
    model.layers[0].table.assign(keys, rows)
    model.save(tmp_path / "model.keras")
    with npu.use_device(device, ranks=3):
        loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].table.ranks == 3
    assert_same_bits(loaded(keys).numpy(), rows)
