"""Every way that a model's weights travel takes the table along.

These also guard what npurig needs of Keras's and TensorFlow's internals: a change there loses a table here.
"""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import npurig
from npurig.device.errors import InputError, StaleHandleError
from npurig.embedding import HashTable

IDS, LABELS = np.int64([[1, 2**62], [-5, 1]]), np.float32([[1], [0]])
SOME_UNSEEN = np.int64([[1, 77], [99, -5]])
RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def make(npu, keras, emulator):
    def make():
        """One layer is used twice, and another lies in a nested model."""
        ids, shared = keras.Input((2,), dtype="int64"), npu.HashEmbedding(16, 3)
        nested = keras.Sequential([keras.Input((2,), dtype="int64"), npu.HashEmbedding(16, 3, min_used_times=1)])
        rows = keras.layers.Concatenate()([shared(ids), shared(ids + 1), nested(ids)])
        model = keras.Model(ids, keras.layers.Dense(1)(keras.layers.Flatten()(rows)))
        model.compile(npu.TableAdamW(0.1), loss="mse", run_eagerly=True)
        return model

    return make


def contents(npu, layer):
    if isinstance(layer, npu.HashEmbedding):
        return [layer.table.state() | layer.table.config]
    return [each for child in getattr(layer, "layers", []) for each in contents(npu, child)]


WAYS = ["weights", "npz", "clone", "variables", "tree", "live tree", "weights file", "legacy", "pickle", "deepcopy"]


@pytest.mark.parametrize("way", [*WAYS, "checkpoint", "checkpoint of variables", "background checkpoint"])
def test_tables_go_with_the_model(tf, npu, keras, make, tmp_path, way):
    model, other = make(), make()
    model.train_on_batch(IDS, LABELS)
    other.train_on_batch(IDS + 9, LABELS)
    expected, path = contents(npu, model), str(tmp_path / "saved")
    if way == "weights":
        other.set_weights(model.get_weights())
    elif way == "npz":
        np.savez(path, *model.get_weights())
        with np.load(f"{path}.npz") as file:
            other.set_weights(list(file.values()))
    elif way == "clone":
        other = keras.models.clone_model(model)
        other.set_weights(model.get_weights())
    elif way == "variables":
        for target, source in zip(other.weights, model.weights, strict=True):
            target.assign(source)
    elif way.endswith("tree"):
        other = keras.models.clone_model(model)  # which has the same names
        other.set_state_tree(model.get_state_tree("numpy_array" if way == "tree" else "backend_tensor"))
    elif way == "weights file":
        model.save_weights(f"{path}.weights.h5")
        other.load_weights(f"{path}.weights.h5")
    elif way == "legacy":
        model.save(f"{path}.h5")
        other.load_weights(f"{path}.h5")
    elif way in ("pickle", "deepcopy"):
        other = pickle.loads(pickle.dumps(model)) if way == "pickle" else copy.deepcopy(model)
    else:
        source, target = (tf.train.Checkpoint(it=m.weights if "variables" in way else m) for m in (model, other))
        source.write(path, tf.train.CheckpointOptions(enable_async="background" in way))
        source.sync()
        target.read(path).expect_partial().assert_existing_objects_matched()
    assert [len(each["keys"]) for each in expected] in ([6, 3], [3, 6])
    np.testing.assert_equal(contents(npu, other), expected)
    np.testing.assert_array_equal(other(SOME_UNSEEN), model(SOME_UNSEEN))


@pytest.mark.parametrize("made_in", ["__init__", "build"])
def test_a_checkpoint_finds_layers_in_lists_and_dicts(tf, npu, keras, emulator, tmp_path, made_in):
    class Tower(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.stack = [keras.layers.Dense(1)]

        def call(self, rows):
            return self.stack[0](rows)

    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            if made_in == "__init__":
                self.make_layers()

        def build(self, shape):
            if made_in == "build":
                self.make_layers()

        def make_layers(self):
            self.tower = Tower()
            self.listed = []
            self.listed.append(npu.HashEmbedding(16, 3))
            self.named = {"user": (npu.HashEmbedding(16, 3),)}

        def call(self, ids):
            return self.tower(self.listed[0](ids) - self.named["user"][0](ids))

    model, built, unbuilt = Model(), Model(), Model()
    model(IDS)
    built(IDS)
    model.listed[0].table.assign([1], [[1, 2, 3]])
    model.named["user"][0].table.assign([1], [[7, 9, 8]])
    path = tf.train.Checkpoint(model).write(str(tmp_path / "saved"))
    tf.train.Checkpoint(built).read(path).assert_consumed()
    np.testing.assert_array_equal(built(SOME_UNSEEN), model(SOME_UNSEEN))
    tf.train.Checkpoint(unbuilt).read(path).expect_partial()
    unbuilt(IDS)  # Keras initializes its own late weights afresh, so only the tables can be compared
    np.testing.assert_array_equal(unbuilt.listed[0](SOME_UNSEEN), model.listed[0](SOME_UNSEEN))


def test_the_best_weights_are_restored_and_checkpointed(keras, make, tmp_path):
    model, path, validation = make(), tmp_path / "best.keras", (IDS, -9 * LABELS - 9)
    callbacks = [
        keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True),
        keras.callbacks.ModelCheckpoint(path, save_best_only=True),
    ]
    history = model.fit(IDS, LABELS + 9, validation_data=validation, epochs=4, verbose=0, callbacks=callbacks).history
    best = min(history["val_loss"])
    assert best < history["val_loss"][-1]
    assert [each.evaluate(*validation, verbose=0) for each in (model, keras.saving.load_model(path))] == [best, best]


def test_an_interrupted_fit_resumes_to_the_bit(keras, make, tmp_path):
    interrupted, resumed = make(), make()
    backup = keras.callbacks.BackupAndRestore(str(tmp_path), delete_checkpoint=False)
    interrupted.fit(IDS, LABELS, epochs=1, shuffle=False, verbose=0, callbacks=[backup])
    resumed.fit(IDS, LABELS, epochs=2, shuffle=False, verbose=0, callbacks=[backup])
    interrupted.train_on_batch(IDS, LABELS)
    np.testing.assert_array_equal(resumed(SOME_UNSEEN), interrupted(SOME_UNSEEN))


def test_a_traced_checkpoint_writes_the_table_as_it_is_now(tf, npu, emulator, tmp_path):
    table, other = HashTable(emulator, 4, 1), HashTable(emulator, 4, 1)
    checkpoint, path = tf.train.Checkpoint(table=npu.table_variable(table)), str(tmp_path / "saved")
    write = tf.function(lambda: checkpoint.write(path), autograph=False)
    for row in 1, 2:
        table.assign([7], [[row]])
        write()
    restored = tf.train.Checkpoint()
    restored.read(path)
    restored.table = npu.table_variable(other)  # as a layer that is made in `build` arrives late
    assert other.lookup(7) == 2


def test_what_is_not_a_table_is_refused_and_changes_nothing(tf, npu, emulator):
    layer = npu.HashEmbedding(4, 1)
    layer.table.assign([7], [[1]])
    [data] = layer.get_weights()
    for wrong in np.zeros((0, 1), np.float32), (data / 2 + data / 2), data[:-30], data[::-1]:
        with pytest.raises(InputError, match=r"holds? no table"):
            layer.set_weights([wrong])
    with pytest.raises(InputError, match="in a graph"):
        tf.function(lambda: layer.weights[0].assign(data), autograph=False)()
    np.testing.assert_array_equal(layer.get_weights(), [data])


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "m.weights.json", "m.h5"])
def test_a_save_that_fails_leaves_the_old_file(npu, keras, tmp_path, name):
    with npurig.open_device() as device, npu.use_device(device):
        model = keras.Sequential([keras.Input((2,), dtype="int64"), npu.HashEmbedding(4, 1)])
        save = model.save_weights if "weights" in name else model.save
        options = {"max_shard_size": 1e-6} if "json" in name else {}
        save(tmp_path / name, **options)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(StaleHandleError):
        save(tmp_path / name, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_layers_without_a_seed_differ_and_follow_the_global_one(npu, keras, emulator):
    def first_rows(seed):
        keras.utils.set_random_seed(seed)
        first, second = npu.HashEmbedding(4, 1), npu.HashEmbedding(4, 1)
        clone = npu.HashEmbedding.from_config(first.get_config())
        return [layer.table.lookup(7).item() for layer in (first, second, clone)]

    assert first_rows(1) == first_rows(1)
    assert len({*first_rows(1), *first_rows(2)}) == 6
    assert npu.HashEmbedding.from_config(npu.HashEmbedding(4, 1, seed=0).get_config()).table.config["seed"] == 0


@pytest.mark.parametrize("name", ["model.keras", "model.weights.h5"])
def test_files_of_release_0_1_0_open_whole(npu, keras, emulator, name):
    """That release trained this model for two steps, saved it, and gave `expected.npz` with one step more."""
    if name == "model.keras":
        model = keras.saving.load_model(RELEASED / name)
    else:
        ids = keras.Input((2,), dtype="int64")
        layers = [npu.HashEmbedding(16, 3), npu.HashEmbedding(16, 3, seed=2**64 - 1, min_used_times=1)]
        rows = keras.layers.Concatenate()([layer(ids) for layer in layers])
        model = keras.Model(ids, keras.layers.Dense(1)(keras.layers.Flatten()(rows)))
        model.compile(npu.TableAdamW(), loss="mse", run_eagerly=True)
        model.optimizer.build(model.trainable_variables)
        model.load_weights(RELEASED / name)
    with np.load(RELEASED / "expected.npz") as file:
        expected = dict(file)
    resumed, tables = expected.pop("resumed"), [layer.table for layer in model.layers[1:3]]
    loaded = {f"table{i}_{part}": array for i, table in enumerate(tables) for part, array in table.state().items()}
    loaded |= {f"optimizer{i}": variable.numpy() for i, variable in enumerate(model.optimizer.variables)}
    np.testing.assert_equal(loaded, expected)
    assert [table.config["seed"] for table in tables] == [0, 2**64 - 1]
    model.train_on_batch(np.int64([[1, 77], [78, -5]]), LABELS)
    np.testing.assert_allclose(model(SOME_UNSEEN), resumed, rtol=1e-5)


def test_a_symbol_of_release_0_1_0_loads(keras, emulator):
    model = keras.saving.load_model(RELEASED / "gelu.keras")
    np.testing.assert_allclose(model(np.int64([2**40, -7])), [[1.93565862], [-0.15420423]], rtol=1e-6)
