import contextvars
import functools

import numpy as np
import pytest

import npurig
from npurig.device.errors import InputError, UnsupportedError


@pytest.fixture(autouse=True)
def own_registry(npu, monkeypatch):
    monkeypatch.setattr(npu.symbols, "_symbols", dict(npu.symbols._symbols))


def blend(x, weight, others, *, window=(0, 1)):
    """Mixes."""
    assert isinstance(window, tuple)
    return {"mixed": x * weight + others[10] * others[3], "cut": x[:, slice(*window)]}


@pytest.mark.parametrize("names", [["a.b", "npu.c"], ("npu.a.b", "c")])
def test_several_names_with_or_without_the_prefix(npu, names):
    symbol = npu.register_symbol(names, blend)
    assert {npu.get_symbol(name) for name in ("a.b", "npu.a.b", "c", "npu.c")} == {symbol}
    assert npu.symbol_name(symbol) == npu.symbol_name(blend) == "npu.a.b"
    assert (symbol.__name__, symbol.__doc__) == ("blend", "Mixes.")


def test_a_name_changes_hands_only_on_request(npu):
    first = npu.register_symbol("one")(abs)
    assert npu.register_symbol(["one", "two"], abs) is first
    with pytest.raises(InputError, match=r"npu\.one is already abs"):
        npu.register_symbol(["three", "one"], blend)
    with pytest.raises(InputError, match="unknown"):
        npu.get_symbol("three")
    assert npu.register_symbol("one", functools.partial(max, 5), replace=True)(3) == npu.get_symbol("one")(3) == 5
    assert npu.symbol_name(first) == "npu.two"


def test_mistakes_are_named(npu):
    for call, words in [
        (lambda: npu.get_symbol("npu.ops.gelo"), r"symbol 'npu\.ops\.gelo'; did you mean npu\.ops\.gelu"),
        (lambda: npu.SymbolLayer(blend), "blend is not a registered"),
        (lambda: npu.register_symbol([], blend), "at least one name"),
        (lambda: npu.register_symbol("a b", blend), "words joined by dots"),
        (lambda: npu.register_symbol(blend), "words joined by dots"),
        (lambda: npu.register_symbol("a", 3), "must be a function"),
        (lambda: npu.gelu([1.0]), "no device is selected"),
        (lambda: npu.use_device("emulator").__enter__(), "needs a Device"),
    ]:
        with pytest.raises(InputError, match=words):
            call()


def test_a_functions_own_errors_pass_through(npu):
    with pytest.raises(ValueError, match="invalid literal"):
        npu.register_symbol("parse", int)("x")


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_call_with_constants_saves_by_name(npu, keras, tmp_path, suffix):
    symbol, x, y = npu.register_symbol("blend", blend), keras.Input((3,)), keras.Input((3,))
    outputs = symbol(x, 2.0, {3: np.float32([1, 2, 3]), 10: y}, window=(1, 3))
    assert outputs["cut"].shape == (None, 2)
    keras.Model([x, y], [outputs["mixed"], outputs["cut"]]).save(path := tmp_path / f"model{suffix}")
    mixed, cut = keras.saving.load_model(path)([np.float32([[1, 2, 3]]), np.float32([[10, 10, 10]])])
    assert (mixed.numpy().tolist(), cut.numpy().tolist()) == ([[12, 24, 36]], [[2, 3]])
    del npu.symbols._symbols["npu.blend"]
    with pytest.raises(InputError, match=r"unknown NPU symbol 'npu\.blend'"):
        keras.saving.load_model(path)


def test_a_layer_keeps_the_device_that_it_was_made_on(npu, keras, emulator):
    model = keras.Sequential([keras.Input((2,)), npu.SymbolLayer("ops.gelu"), npu.SymbolLayer(npu.gelu)])
    x = np.float32([[2.27, -1]])
    expected = emulator.ops.fast_gelu(emulator.ops.fast_gelu(x))
    np.testing.assert_array_equal(contextvars.Context().run(model.predict, x, verbose=0), expected)
    with npurig.open_device(soc="310P") as other, npu.use_device(other):
        np.testing.assert_array_equal(model(x), expected)
        with pytest.raises(UnsupportedError, match="fast_gelu"):
            npu.gelu(x)


def test_gelu_of_scalars_and_of_nothing(tf, npu, emulator):
    for run in npu.gelu, tf.function(npu.gelu):
        np.testing.assert_allclose(run(tf.constant(2.0)), 1.93565862, rtol=1e-6)
        assert run(tf.zeros([0, 3])).shape == (0, 3)
    with pytest.raises(InputError, match="not float64"):
        npu.gelu(np.ones(2))


@pytest.mark.parametrize("traced", [False, True])
def test_a_gradient_penalty_through_gelu(tf, npu, emulator, traced):
    def curvature(function):
        x = tf.constant([-2.0, 0.3, 1.5])
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = function(x) ** 2
            penalty = inner.gradient(y, x) ** 2
        return tape.gradient(penalty, x)

    expected = curvature(lambda x: x * tf.sigmoid(1.702 * x))
    np.testing.assert_allclose(curvature(tf.function(npu.gelu) if traced else npu.gelu), expected, rtol=1e-4)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_symbol_as_an_activation_is_saved_by_name(npu, keras, emulator, tmp_path, suffix):
    x = np.float32([[2.27, -1]])
    keras.Sequential([keras.Input((2,)), keras.layers.Activation(npu.gelu)]).save(path := tmp_path / f"model{suffix}")
    np.testing.assert_array_equal(keras.saving.load_model(path)(x), emulator.ops.fast_gelu(x))


def test_a_symbol_gets_its_input_in_the_dtype_that_it_has(npu, keras):
    x = keras.Input((1,), dtype="float64")
    model = keras.Model(x, npu.register_symbol("magnitude", abs)(x))
    assert model(np.float64([[-1 - 2**-40]])).numpy().item() == 1 + 2**-40
