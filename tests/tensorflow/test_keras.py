import numpy as np
import pytest

import npurig
from npurig.device.errors import InputError, NotModelledError
from npurig.embedding import AdamW, HashTable

IDS, LABELS = np.int64([[1, 2**62], [-5, 1]]), np.float32([[1], [0]])


@pytest.fixture
def make(npu, keras, emulator):
    def make(optimizer=None, *, eagerly=False, **settings):
        layers = [npu.HashEmbedding(16, 3, **settings), keras.layers.Flatten(), keras.layers.Dense(1)]
        model = keras.Sequential([keras.Input((2,), dtype="int64"), *layers])
        model.compile(optimizer or npu.TableAdamW(), loss="mse", run_eagerly=eagerly)
        return model

    return make


def assert_same_tables(first, second):
    np.testing.assert_equal(first.state(), second.state())
    assert first.config == second.config


def test_only_training_inserts(make):
    model = make()
    before = model(IDS)
    model.evaluate(IDS, LABELS, verbose=0)
    assert len(model.layers[0].table) == 0
    np.testing.assert_array_equal(model(IDS, training=True), before)
    assert len(model.layers[0].table) == 3


def test_training_resumes_from_a_file_to_the_bit(npu, keras, make, tmp_path):
    model = make(npu.TableAdamW(0.1, start="recsdk"), seed=2**64 - 1, min_used_times=2)
    model.train_on_batch(IDS, LABELS)
    model.save(tmp_path / "模型.keras")
    with npurig.open_device(soc="910B") as other, npu.use_device(other, ranks=2):
        loaded = keras.saving.load_model(tmp_path / "模型.keras")
        for each in model, loaded:
            each.train_on_batch(IDS, LABELS)
        assert_same_tables(loaded.layers[0].table, model.layers[0].table)
        np.testing.assert_array_equal(loaded(IDS), model(IDS))


@pytest.mark.parametrize(("name", "options"), [("m.weights.h5", {}), ("m.weights.json", {"max_shard_size": 1e-6})])
def test_weights_files_hold_the_table(make, tmp_path, name, options):
    model, other = make(), make()
    for each, ids in (model, IDS), (other, IDS + 1):
        each.train_on_batch(ids, LABELS)
    model.save_weights(tmp_path / name, **options)
    other.load_weights(tmp_path / name)
    assert_same_tables(other.layers[0].table, model.layers[0].table)


def test_later_versions_are_refused(npu, emulator):
    layer = npu.HashEmbedding(4, 1)
    for saved in layer, npu.SymbolLayer(npu.gelu), npu.TableAdamW():
        with pytest.raises(InputError, match="format version 3"):
            type(saved).from_config(saved.get_config() | {"format_version": 3})
    with pytest.raises(InputError, match="has version 3,"):
        layer.load_own_variables(layer.table.state() | {"version": np.array([3])})


def test_files_without_the_table_are_refused(keras, make, tmp_path):
    keras.Sequential([keras.Input((6,)), keras.layers.Dense(1)]).save_weights(tmp_path / "dense.weights.h5")
    with pytest.raises(ValueError, match="holds no table"):
        make().load_weights(tmp_path / "dense.weights.h5")


@pytest.mark.parametrize("eagerly", [False, True])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_other_optimizers_are_refused(make, optimizer, eagerly):
    with pytest.raises(InputError, match=r"Use npurig\.tensorflow\.TableAdamW"):
        make(optimizer, eagerly=eagerly).train_on_batch(IDS, LABELS)


def test_a_frozen_table_stays_as_it_is_under_any_optimizer(make):
    model = make("adam", trainable=False)
    model.train_on_batch(IDS, LABELS)
    assert len(model.layers[0].table) == 0
    model.layers[0].trainable = True
    assert len(model.trainable_weights) == 3


def test_options_that_would_pass_a_table_by_are_refused(npu):
    with pytest.raises(NotModelledError, match="clipnorm"):
        npu.TableAdamW(clipnorm=1)
    optimizer = npu.TableAdamW()
    optimizer.clipvalue = 1
    with pytest.raises(NotModelledError, match="clipvalue"):
        optimizer.apply([], [])


def test_a_table_that_the_optimizer_was_not_built_for_is_refused(tf, npu, emulator):
    layer, optimizer = npu.HashEmbedding(8, 1, name="ads"), npu.TableAdamW()
    optimizer.build(npu.HashEmbedding(8, 1).weights)
    with tf.GradientTape() as tape:
        rows = layer(IDS)
    with pytest.raises(InputError, match=r"built for other variables.*layer ads"):
        optimizer.apply(tape.gradient(rows, layer.weights), layer.weights)


def test_a_shared_table_takes_one_step_at_the_scheduled_rate(npu, keras, emulator):
    class Twice(keras.Model):
        def build(self, shape):
            self.rows = npu.HashEmbedding(8, 1, seed=0)

        def call(self, ids, training=False):
            return self.rows(ids[:, 0], training=training) + 2 * self.rows(ids[:, 1], training=training)

    model, twin = Twice(), HashTable(emulator, 8, 1)
    schedule = keras.optimizers.schedules.ExponentialDecay(0.5, 1, 0.5)
    model.compile(npu.TableAdamW(schedule, start="recsdk"), loss=lambda _, rows: rows)
    model.fit(IDS, LABELS, epochs=2, verbose=0)
    twin.lookup(IDS)
    for rate in 0.5, 0.25:
        AdamW(rate, start="recsdk").apply(twin, IDS, [[[0.5], [1]]] * 2)
    np.testing.assert_array_equal(model.rows.table.lookup(IDS), twin.lookup(IDS))


def test_ranks_on_several_devices_and_half_precision(npu):
    with npurig.open_devices(count=2) as devices, npu.use_device(devices):
        layer = npu.HashEmbedding(8, 2, dtype="mixed_float16")
        np.testing.assert_array_equal(layer(IDS, training=True), layer.table.lookup(IDS).astype(np.float16))
        assert layer.table.ranks == 2


@pytest.mark.parametrize("eagerly", [False, True])
def test_a_model_whose_call_has_no_training_argument_trains_its_table(npu, keras, emulator, eagerly):
    class Plain(keras.Model):
        def __init__(self):
            super().__init__()
            self.rows = npu.HashEmbedding(8, 1, seed=0)

        def call(self, ids):
            return self.rows(ids)

    plain, told = Plain(), keras.Sequential([keras.Input((2,), dtype="int64"), npu.HashEmbedding(8, 1, seed=0)])
    for model in plain, told:
        model.compile(npu.TableAdamW(), loss="mse", run_eagerly=eagerly)
        model.fit(IDS, np.ones((2, 2, 1)), validation_data=(IDS + 7, np.ones((2, 2, 1))), epochs=2, verbose=0)
    assert len(plain.rows.table) == 3
    for name in "keys", "rows", "m", "v":
        np.testing.assert_array_equal(plain.rows.table.state()[name], told.layers[0].table.state()[name])


def test_a_gradient_inserts_nothing_when_training_is_false(tf, make):
    model = make()
    with tf.GradientTape() as tape:
        predictions = model(IDS, training=False)
    tape.gradient(predictions, model.trainable_variables)
    assert len(model.layers[0].table) == 0


def test_ids_that_keras_would_round_to_floats_are_refused(npu, keras, emulator):
    assert npu.HashEmbedding(8, 3).compute_output_shape((None, 2)) == (None, 2, 3)
    with pytest.raises(InputError, match=r"layer ads: ids must be integers, not float32.*keras\.Input"):
        keras.Sequential([npu.HashEmbedding(8, 3, name="ads")])(IDS)


def test_an_error_names_the_layer(npu, emulator):
    with pytest.raises(Exception, match="table-full: the table of layer ads has no room"):
        npu.HashEmbedding(2, 1, name="ads")(IDS, training=True)


@pytest.mark.parametrize("how", ["kept", "excluded by name", "excluded as a variable", "changed"])
def test_a_table_decays_as_the_other_weights_would(tf, npu, emulator, how):
    layer, optimizer = npu.HashEmbedding(8, 1, init_range=(1, 1)), npu.TableAdamW(0.5, weight_decay=0.5)
    if how == "changed":
        optimizer.weight_decay = 0
    elif how != "kept":
        optimizer.exclude_from_weight_decay(*((None, ["table"]) if "name" in how else (layer.weights,)))
    with tf.GradientTape() as tape:
        loss = 0 * layer(IDS, training=True)
    optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)
    assert layer.table.lookup(1) == (0.75 if how == "kept" else 1)
