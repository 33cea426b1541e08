"""Loss scaling. These also guard the two methods of Keras's `LossScaleOptimizer` that npurig wraps."""

import numpy as np
import pytest

from npurig.device.errors import InputError
from npurig.embedding import AdamW, HashTable

IDS, LABELS = np.int64([[1, 2**62], [-5, 1]]), np.full((2, 2, 1), -100, np.float32)


@pytest.fixture
def model(npu, keras, emulator):
    keras.mixed_precision.set_global_policy("mixed_float16")
    yield keras.Sequential([keras.Input((2,), dtype="int64"), npu.HashEmbedding(8, 1, seed=0)])
    keras.mixed_precision.set_global_policy("float32")


@pytest.mark.parametrize("options", [{"run_eagerly": True}, {}, {"steps_per_execution": 2}])
def test_the_table_gets_the_unscaled_gradient(npu, keras, emulator, model, tmp_path, options):
    model.compile(npu.TableAdamW(0.25, start="recsdk"), loss="mae", **options)
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    model.fit(np.tile(IDS, (2, 1)), np.tile(LABELS, (2, 1, 1)), batch_size=2, shuffle=False, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded.train_on_batch(IDS, LABELS)
    twin = HashTable(emulator, 8, 1)
    for _ in range(3):
        twin.lookup(IDS)
        AdamW(0.25, start="recsdk").apply(twin, IDS, np.full((2, 2, 1), 0.25))
    np.testing.assert_equal(loaded.layers[0].table.state(), twin.state())
    assert loaded.optimizer.iterations.numpy() == 3


def test_an_overflow_in_the_tables_gradient_skips_the_step_and_halves_the_scale(npu, keras, model):
    model.compile(keras.optimizers.LossScaleOptimizer(npu.TableAdamW(), initial_scale=2.0**18), loss="mae")
    model.train_on_batch(IDS, LABELS)  # 0.25 * 2**18 is past float16
    assert ("m" in model.layers[0].table.state(), float(model.optimizer.scale_loss(1.0))) == (False, 2**17)
    model.train_on_batch(IDS, LABELS)
    np.testing.assert_allclose(model.layers[0].table.state()["m"].ravel(), [0.025, 0.05, 0.025], rtol=1e-6)


def test_dense_weights_and_tables_train_as_they_do_without_scaling(npu, keras, model):
    model.add(keras.layers.Dense(1, kernel_initializer="ones"))
    start, trained = model.get_weights(), []
    for scaled in True, False:
        model.set_weights(start)
        model.compile(npu.TableAdamW(0.25, epsilon=0.5), loss="mae", auto_scale_loss=scaled, run_eagerly=True)
        model.train_on_batch(IDS, LABELS)
        trained.append(model.get_weights())
    np.testing.assert_equal(*trained)
    assert not any(map(np.array_equal, trained[0], start))


def test_other_optimizers_are_still_refused(model):
    model.compile("adam", loss="mae")
    with pytest.raises(InputError, match="TableAdamW"):
        model.train_on_batch(IDS, LABELS)
