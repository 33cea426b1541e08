"""The Keras layer, its optimizer and the symbols. The losses are linear, so the gradients are exact."""

import numpy as np
import pytest

import npurig
from npurig_suites.embedding import references
from npurig_suites.embedding.inputs import assert_same_bits

IDS = np.int64([[1, 2**62 + 1], [-5, 1]])


def embedding_model(npu, keras, seed=0, **settings):
    """With a seed, since a drawn one would send other rows to the device than a recording holds."""
    model = keras.Sequential([keras.Input((2,), dtype="int64"), npu.HashEmbedding(16, 1, seed=seed, **settings)])
    return model, model.layers[0].table


def train(model):
    """The labels lie far below the rows, so under `mae` each of the four ids gets the gradient 0.25."""
    model.train_on_batch(IDS, np.full((2, 2, 1), -100, np.float32))


def test_a_keras_file_holds_the_table_and_loads_under_other_ranks(device, rng, npu, keras, tmp_path):
    with npu.use_device(device):
        model = keras.Sequential([keras.Input((2,), dtype="int64"), npu.HashEmbedding(32, 5, seed=0)])
    keys, rows = np.int64(references.EXTREME_KEYS[-6:]).reshape(3, 2), rng.normal(size=(3, 2, 5)).astype(np.float32)
    model.layers[0].table.assign(keys, rows)
    model.save(tmp_path / "model.keras")
    with npu.use_device(device, ranks=3):
        loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].table.ranks == 3
    assert_same_bits(loaded(keys).numpy(), rows)


def test_only_training_inserts(device, npu, keras):
    with npu.use_device(device):
        model, table = embedding_model(npu, keras, seed=9, init_range=(1, 2))
    expected = np.reshape([references.first_row(key, 9, 1, 1, 2) for key in IDS.ravel()], (2, 2, 1))
    for options in {}, {"training": False}:
        assert_same_bits(model(IDS, **options).numpy(), expected)
    model.trainable = False
    model(IDS, training=True)
    assert len(table) == 0
    model.trainable = True
    assert_same_bits(model(IDS, training=True).numpy(), expected)
    assert len(table) == 3


def test_a_clone_with_no_weights_keeps_the_seed_that_was_given(device, npu, keras):
    with npu.use_device(device):
        clone = keras.models.clone_model(embedding_model(npu, keras, seed=9, init_range=(1, 2))[0])
    expected = np.reshape([references.first_row(key, 9, 1, 1, 2) for key in IDS.ravel()], (2, 2, 1))
    assert_same_bits(clone(IDS).numpy(), expected)


def test_a_gradient_inserts_the_keys_of_a_layer_that_was_not_told_it_is_training(device, tf, npu):
    with npu.use_device(device):
        layer = npu.HashEmbedding(8, 1, seed=0)
    for training, stored in (False, 0), (None, 3):
        with tf.GradientTape() as tape:
            rows = layer(IDS, training=training)
        tape.gradient(rows, layer.weights)
        assert len(layer.table) == stored


def test_training_follows_the_schedule_through_a_save(device, npu, keras, tmp_path):
    betas, settings = (0.5, 0.75), {"seed": 2**40, "init_range": (1, 2), "min_used_times": 1, "max_cold_secs": 10**6}
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay([0], [0.5, 0.25])
    with npu.use_device(device):
        model, table = embedding_model(npu, keras, **settings)
        model.compile(npu.TableAdamW(schedule, 0.125, *betas, 0.25, "recsdk"), loss="mae", run_eagerly=True)
        train(model)
        model.save(tmp_path / "model.keras")
        loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded.run_eagerly = True
    train(loaded)
    assert loaded.layers[0].table.config == table.config
    assert loaded.optimizer.get_config()["start"] == "recsdk"
    row, m, v, powers = [references.first_row(key, 2**40, 1, 1, 2) for key in (1, -5)], 1, 1, np.full(2, 0.9)
    for rate in 0.5, 0.25:
        powers = powers * betas
        row, m, v = references.adamw(
            row, m, v, [[0.5], [0.25]], powers, lr=rate, decay=0.125, betas=betas, epsilon=0.25
        )
    npurig.assert_close(loaded.layers[0].table.lookup([1, -5]), row, rtol=1e-5)


@pytest.mark.parametrize("excluded", [False, True])
def test_one_step_moves_the_table_and_the_dense_weights(device, tf, npu, keras, excluded):
    with npu.use_device(device):
        layer = npu.HashEmbedding(8, 1, init_range=(1, 1))
    bias, optimizer = keras.Variable([1.0]), npu.TableAdamW(0.25, 1)
    optimizer.exclude_from_weight_decay(layer.weights if excluded else [])
    with tf.GradientTape() as tape:
        loss = layer(IDS, training=True) - bias
    optimizer.apply(tape.gradient(loss, [bias, *layer.weights]), [bias, *layer.weights])
    npurig.assert_close(np.append(bias, layer.table.lookup(1)), np.array([1, 0.75 if excluded else 0.5]), rtol=1e-4)
    assert optimizer.iterations.numpy() == 1


def test_a_weights_file_holds_all_but_the_cold_keys(device, npu, keras, tmp_path):
    with npu.use_device(device):
        (model, table), (other, loaded) = (embedding_model(npu, keras, max_cold_secs=10**6) for _ in range(2))
    table.load_state({"keys": [1, 2], "rows": [[10], [20]], "time_keys": [2], "time_secs": [0]})
    model.save_weights(tmp_path / "model.weights.h5")
    loaded.lookup([3])
    other.load_weights(tmp_path / "model.weights.h5")
    assert (loaded.state()["keys"].tolist(), loaded.lookup(1)) == ([1], 10)


@pytest.mark.parametrize("way", ["weights", "checkpoint", "export"])
def test_a_trained_table_and_its_seed_go_with_the_model(device, tf, npu, keras, tmp_path, way):
    with npu.use_device(device):
        (model, table), (other, _) = (embedding_model(npu, keras, seed) for seed in (1, 2))
    table.assign([1, -5], [[10], [20]])
    if way == "weights":
        other.set_weights(model.get_weights())
    elif way == "checkpoint":
        tf.train.Checkpoint(other).read(tf.train.Checkpoint(model).write(tmp_path / "checkpoint"))
    else:
        model.export(tmp_path, verbose=False)
        other = keras.layers.TFSMLayer(str(tmp_path))
    [unseen] = references.first_row(2**62 + 1, 1, 1, -0.05, 0.05)
    assert_same_bits(other(IDS).numpy(), np.float32([[[10], [unseen]], [[20], [10]]]))


def test_what_would_leave_a_table_untrained_is_refused(device, npu, keras):
    with npu.use_device(device):
        model, _ = embedding_model(npu, keras)
    model.compile("sgd", loss="mae", run_eagerly=True)
    with pytest.raises(npurig.InputError, match="TableAdamW"):
        train(model)
    with pytest.raises(npurig.NotModelledError, match="global_clipnorm"):
        npu.TableAdamW(global_clipnorm=1)


def test_a_file_without_the_table_or_of_a_later_format_is_refused(device, npu, keras, tmp_path):
    with npu.use_device(device):
        model, _ = embedding_model(npu, keras)
        keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save_weights(tmp_path / "dense.weights.h5")
        with pytest.raises(ValueError, match="holds no table"):
            model.load_weights(tmp_path / "dense.weights.h5")
        with pytest.raises(npurig.InputError, match="format version 3"):
            npu.HashEmbedding.from_config(model.layers[0].get_config() | {"format_version": 3})


def blend(x, weight, others, *, window):
    assert isinstance(window, tuple)
    return (x * weight - others[10] * others[3])[:, slice(*window)]


def test_a_symbol_is_saved_by_name_with_its_other_arguments(npu, keras, tmp_path):
    symbol = npu.register_symbol(("suite.blend", "npu.suite.mix"), blend)
    assert npu.get_symbol("npu.suite.blend") is npu.get_symbol("suite.mix") is symbol
    assert npu.symbol_name(symbol) == "npu.suite.blend"
    x, y = keras.Input((3,)), keras.Input((3,))
    keras.Model([x, y], symbol(x, 2.0, {10: y, 3: np.float32([1, 2, 3])}, window=(1, 3))).save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert loaded([np.float32([[1, 2, 3]]), np.float32([[10, 10, 10]])]).numpy().tolist() == [[-16, -24]]


def test_a_symbols_name_is_not_taken_over_or_guessed(npu):
    with pytest.raises(npurig.InputError, match="is already gelu"):
        npu.register_symbol("ops.fast_gelu", abs)
    with pytest.raises(npurig.InputError, match="unknown NPU symbol"):
        npu.get_symbol("gelu")
    assert npu.get_symbol("npu.ops.gelu") is npu.get_symbol("ops.fast_gelu") is npu.gelu


@pytest.mark.npu_needs("fast_gelu", "fast_gelu_backward")
def test_a_loaded_symbol_keeps_its_device_after_the_block(device, npu, keras, tmp_path):
    with npu.use_device(device):
        x = keras.Input((2,))
        keras.Model(x, npu.gelu(x)).save(tmp_path / "gelu.keras")
        loaded = keras.saving.load_model(tmp_path / "gelu.keras")
    npurig.assert_close(loaded(np.float32([[-1, 2]])).numpy(), np.array([[-0.15420423, 1.93565862]]), rtol=2e-6)
    with pytest.raises(npurig.InputError, match="no device is selected"):
        npu.selected_device()
