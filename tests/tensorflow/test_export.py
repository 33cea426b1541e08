"""SavedModels. These also guard the internals that tell an export's trace from any other, and refresh its rows."""

import json
import subprocess
import sys

import numpy as np
import pytest

from npurig.device.errors import InputError
from npurig.embedding import AdamW, HashTable

IDS = np.int64([[1, 2**62], [-5, 1]])
EXTREMES = np.int64([0, -1, 1, 2**32, 2**63 - 1, -(2**63)])
SERVER = """
import json, sys
sys.modules["npurig"] = None
import tensorflow as tf
ids = tf.constant(json.loads(sys.argv[1]), tf.int64)
models = [tf.saved_model.load(path) for path in sys.argv[2:]]
print(json.dumps([output.numpy().tolist() for m in models for output in m.signatures["serving_default"](ids).values()]))
"""


@pytest.fixture
def module_of(tf, npu, emulator):
    def module_of(spec=None, **settings):
        module = tf.Module()
        module.layer = npu.HashEmbedding(**{"capacity": 64, "dim": 1} | settings)
        signature = [spec or tf.TensorSpec(None, tf.int64)]
        module.find = tf.function(lambda ids: npu.embedding_lookup(module.layer.table, ids), signature, autograph=False)
        return module

    return module_of


def test_a_trained_model_serves_in_a_process_without_npurig(tf, npu, keras, emulator, tmp_path):
    ids, shared = keras.Input((2,), dtype="int64"), npu.HashEmbedding(16, 3)
    nested = keras.Sequential([keras.Input((2,), dtype="int64"), npu.HashEmbedding(16, 3)])
    rows = keras.layers.Flatten()(npu.gelu(shared(ids) + shared(ids + 1) * nested(ids)))
    model = keras.Model(ids, keras.layers.Dense(1, activation=npu.gelu, bias_initializer="ones")(rows))
    model.compile(npu.TableAdamW(0.1), loss="mse")
    model.fit(IDS, np.float32([3, 1]), epochs=3, verbose=0)
    paths, asked = [tmp_path / "exported", tmp_path / "saved"], [[1, 2**62], [77, -5]]
    model.export(paths[0], verbose=False)
    tf.saved_model.save(model, paths[1])
    command = [sys.executable, "-c", SERVER, json.dumps(asked), *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout), [model(np.int64(asked))] * 2, rtol=1e-5)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:  # as a server without Python runs it
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(paths[0])).signature_def["serve"]
        [given], [wanted] = signature.inputs.values(), signature.outputs.values()
        served = session.run(wanted.name, {given.name: asked})
    np.testing.assert_allclose(served, model(np.int64(asked)), rtol=1e-5)
    for path in paths:
        assert b"PyFunc" not in (path / "saved_model.pb").read_bytes()


@pytest.mark.parametrize("settings", [{"seed": 2**64 - 1, "init_range": (-0.3, 7.1)}, {"min_used_times": 2}])
def test_each_export_serves_the_bits_of_the_table_as_it_then_was(tf, module_of, tmp_path, settings):
    module, rng = module_of(dim=37, **settings), np.random.default_rng(0)
    table, asked = module.layer.table, np.append(EXTREMES, rng.integers(-(2**63), 2**63, 294)).reshape(3, -1)
    for stored in [], EXTREMES, [9]:
        table.evict(EXTREMES)
        table.assign(stored, rng.normal(size=(len(stored), 37)))
        tf.saved_model.save(module, tmp_path)
        loaded = tf.saved_model.load(tmp_path)
        np.testing.assert_array_equal(loaded.find(asked), table.lookup(asked, insert=False))
    module.find([8, 8])  # and the function still reaches the device
    assert 8 in table


def test_a_subclassed_model_is_exported_with_a_signature(tf, npu, keras, emulator, tmp_path):
    class Late(keras.Model):
        def build(self, shape):
            self.tables = [npu.HashEmbedding(8, 1)]

        def call(self, ids):
            return self.tables[0](ids)

    model = Late()
    model(IDS)
    with pytest.raises(InputError, match="input_signature"):
        tf.saved_model.save(model, tmp_path)
    for row in 1, 2:
        model.tables[0].table.assign([1], [[row]])
        model.export(tmp_path, verbose=False, input_signature=[tf.TensorSpec([None, 2], tf.int64)])
        loaded = tf.saved_model.load(tmp_path)
        np.testing.assert_array_equal(loaded.serve(IDS), model(IDS))


def test_ragged_ids_are_served(tf, module_of, tmp_path):
    module = module_of(tf.RaggedTensorSpec([None, None], tf.int32), init_range=(3, 3))
    module.layer.table.assign([1], [[10]])
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert loaded.find(tf.ragged.constant([[1, 2], []])).to_list() == [[[10], [3]], []]


@pytest.mark.parametrize("what", ["a concrete function", "a step in a branch"])
def test_what_would_call_back_into_npurig_is_not_exported(tf, npu, module_of, tmp_path, what):
    def step():
        npu.apply_gradients(AdamW(), [(tf.IndexedSlices(tf.ones([1, 1]), tf.constant([1])), module.layer.weights[0])])

    module = module_of()
    if what == "a concrete function":
        module.find = module.find.get_concrete_function()
    else:
        signature = [tf.TensorSpec([], tf.bool)]
        module.train = tf.function(lambda taken: tf.cond(taken, step, lambda: None), signature, autograph=False)
    with pytest.raises(ValueError, match="calls back into npurig"):
        tf.saved_model.save(module, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_table_without_a_layer_is_not_exported(tf, npu, emulator, tmp_path):
    table, module = HashTable(emulator, 4, 1), tf.Module()
    module.table = npu.table_variable(table)
    module.find = tf.function(lambda: npu.embedding_lookup(table, [1]), [], autograph=False)
    with pytest.raises(InputError, match="only the table of a HashEmbedding"):
        tf.saved_model.save(module, tmp_path)


def test_an_export_is_not_taken_for_a_checkpoint(tf, module_of, tmp_path):
    module = module_of()
    tf.saved_model.save(module, tmp_path)
    with pytest.raises(InputError, match="holds no table"):
        tf.train.Checkpoint(module).restore(str(tmp_path))
