"""Functions by name, so that a Keras model can be saved with the name and none of the code."""

from __future__ import annotations

import dataclasses
import functools
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf

from npurig.device.errors import InputError, unknown_name
from npurig.tensorflow.selection import SELECTED, Selection, selecting
from npurig.tensorflow.versions import stamped, unstamped

Symbol = Callable[..., Any]

_PREFIX = "npu."
_symbols: dict[str, Symbol] = {}
_lock = threading.Lock()


def register_symbol(names: str | Sequence[str], function: Symbol | None = None, *, replace: bool = False) -> Any:
    """Register a function of tensors and return its symbol, which also takes Keras tensors. It can be a decorator.

    :param names: one or several, with or without `npu.` in front. Models are saved with the first.
    :param replace: take over names that another function has, which is otherwise an error.
    """
    full_names = [_full_name(name) for name in (names if isinstance(names, list | tuple) else [names])]
    if not full_names:
        raise InputError("a symbol needs at least one name")
    if function is None:
        return functools.partial(register_symbol, full_names, replace=replace)
    if not callable(function):
        raise InputError(f"{full_names[0]} must be a function, not {type(function).__name__}")
    with _lock:
        known = _name_of(function)
        symbol = _symbols[known] if known else _accepting_keras_tensors(function)
        for name in full_names:
            if _symbols.get(name, symbol) is not symbol and not replace:
                raise InputError(f"{name} is already {_described(_symbols[name])}. Pass replace=True to change that")
        _symbols.update(dict.fromkeys(full_names, symbol))
        for name in (*full_names, symbol_name(symbol)):  # `activation=symbol` is saved with the last of these
            keras.saving.register_keras_serializable("npurig", name)(symbol)
    return symbol


def get_symbol(name: str) -> Symbol:
    full_name = _full_name(name)
    if full_name not in _symbols:
        error = unknown_name("NPU symbol", full_name, _symbols)
        raise InputError(f"{error} (import the module that registers it first)")
    return _symbols[full_name]


def symbol_name(symbol: Symbol) -> str:
    """The first name, with `npu.` in front, of a symbol or of the function that it was made from."""
    name = _name_of(symbol)
    if name is None:
        raise InputError(f"{_described(symbol)} is not a registered NPU symbol. Pass it to register_symbol")
    return name


def _name_of(function: Symbol) -> str | None:
    return next((name for name, each in list(_symbols.items()) if function in (each, vars(each)["__wrapped__"])), None)


def _full_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"\w+(\.\w+)*", name):
        raise InputError(f"a symbol's name is words joined by dots, such as 'ops.gelu', not {name!r}")
    return _PREFIX + name.removeprefix(_PREFIX)


def _described(function: object) -> str:
    return str(getattr(function, "__qualname__", None) or repr(function))


def _accepting_keras_tensors(function: Symbol) -> Symbol:
    @functools.wraps(function, updated=())
    def symbol(*args: Any, **kwargs: Any) -> Any:
        arguments = [list(args), kwargs]
        leaves = tf.nest.flatten(arguments)
        places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, keras.KerasTensor)]
        if not places:
            return function(*args, **kwargs)
        constants = _filled(arguments, places, [None] * len(places))
        tensors = [leaves[place] for place in places]
        return SymbolLayer(symbol, arguments=constants, places=places)(tensors if len(tensors) > 1 else tensors[0])

    return symbol


def _filled(arguments: Any, places: Iterable[int], values: Iterable[Any]) -> Any:
    leaves = tf.nest.flatten(arguments)
    for place, value in zip(places, values, strict=True):
        leaves[place] = value
    return tf.nest.pack_sequence_as(arguments, leaves)


def _serialized(value: Any) -> list[Any]:
    """A kind and a content. Keras alone would let JSON turn tuples into lists, and a dict's keys into texts."""
    if isinstance(value, dict):
        return ["dict", [_serialized(item) for item in value.items()]]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [_serialized(each) for each in value]]
    return ["leaf", keras.saving.serialize_keras_object(value)]


def _deserialized(kind: str, content: Any) -> Any:
    if kind == "leaf":
        return keras.saving.deserialize_keras_object(content)
    return {"dict": dict, "list": list, "tuple": tuple}[kind]([_deserialized(*each) for each in content])


@dataclasses.dataclass(frozen=True)
class _Call:
    """Keras would replace the lists and dicts of a layer's own attributes with types of its own."""

    function: Symbol
    arguments: Any
    places: list[int]
    selection: Selection | None


@keras.saving.register_keras_serializable("npurig")
class SymbolLayer(keras.layers.Layer):  # type: ignore[misc]
    """Calls a symbol, on the device that was selected when the layer was made or loaded.

    :param symbol: a symbol or its name. It gets the layer's input as its only argument, unless `arguments` is given.
    :param arguments: `[args, kwargs]`. The inputs go at `places`, which count its leaves as `tf.nest.flatten` does.
    """

    def __init__(self, symbol: str | Symbol, arguments: Any = None, places: Iterable[int] = (), **options: Any) -> None:
        name = _full_name(symbol) if isinstance(symbol, str) else symbol_name(symbol)
        function = get_symbol(name)
        if options.get("name") is None:
            stem = re.sub(r"\W", "_", name, flags=re.ASCII)
            options["name"] = f"{stem}_{keras.backend.get_uid(stem)}"
        super().__init__(**{"autocast": False} | options)
        self.symbol = name
        self.supports_jit = False  # XLA cannot call back into Python
        self._call = _Call(function, arguments, list(places), SELECTED.get())

    def call(self, inputs: Any) -> Any:
        call = self._call
        if call.arguments is None:
            args, kwargs = [inputs], {}
        else:
            args, kwargs = _filled(call.arguments, call.places, tf.nest.flatten(inputs))
        with selecting(call.selection or SELECTED.get()):
            return call.function(*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        own = {"symbol": self.symbol, "arguments": _serialized(self._call.arguments), "places": self._call.places}
        return stamped(super().get_config() | own)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> SymbolLayer:
        config = unstamped(config, cls)
        return cls(**config | {"arguments": _deserialized(*config["arguments"])})
