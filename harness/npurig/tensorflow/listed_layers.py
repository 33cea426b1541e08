"""Keras hides a layer's lists and dicts from `tf.train.Checkpoint`. A model with a table shows what they hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
from keras.src.utils import tracking

from npurig.tensorflow.lookup import table_behind

_Function = Callable[..., Any]


def showing_listed(trackable_children: _Function) -> _Function:
    def wrapper(self: Any, save_type: str = "checkpoint", **kwargs: Any) -> Any:
        children = trackable_children(self, save_type, **kwargs)
        return children | _listed(self) if save_type == "checkpoint" else children

    return wrapper


def restoring_listed(post_build: _Function) -> _Function:
    """A checkpoint that was read before `build` waits for the layers that are made there."""

    def wrapper(self: Any) -> None:
        post_build(self)
        if getattr(self, "_deferred_dependencies", None):
            for name, child in _listed(self).items():
                self._handle_deferred_dependencies(name, child)

    return wrapper


def _listed(layer: Any) -> dict[str, Any]:
    """The layers and variables in lists and dicts, at any depth, by their paths."""
    if not any(map(table_behind, layer.variables)):
        return {}
    return dict(_below(layer, "", {id(layer)}))


def _below(layer: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    for name, value in sorted(vars(layer).items()):
        if name == "_layers" or name.startswith("_self_"):  # Keras's and TensorFlow's own lists of the same objects
            continue
        hidden = type(value).__module__ == tracking.__name__  # TrackedList and its kin, which vary by release
        for path, member in _members(value, prefix + name):
            if hidden:
                yield path, member
            if isinstance(member, keras.layers.Layer) and id(member) not in seen:
                seen.add(id(member))
                yield from _below(member, f"{path}.", seen)


def _members(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, keras.layers.Layer | keras.Variable):
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _members(each, f"{path}[{key}]")
