"""Wrappers around the parts of Keras that have no hook for a table. Models without one pass straight through."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from keras.src.legacy.saving import legacy_h5_format
from keras.src.saving import saving_lib

from npurig.files.paths import atomic_files
from npurig.tensorflow.listed_layers import restoring_listed, showing_listed
from npurig.tensorflow.lookup import table_behind
from npurig.tensorflow.optimizer import TableAdamW
from npurig.tensorflow.weight import TableWeight

_Function = Callable[..., Any]
_FILE_SUFFIXES = (".keras", ".h5", ".hdf5", ".json")


def install() -> None:
    scaler = keras.optimizers.LossScaleOptimizer
    for owner, name, wrap in [
        (scaler, "check_finite", _checking_slices),
        (scaler, "apply", _unscaling_tables),
        (saving_lib, "save_model", _keeping_the_old_file),
        (saving_lib, "save_weights_only", _keeping_the_old_file),
        (legacy_h5_format, "save_model_to_hdf5", _keeping_the_old_file),
        (keras.layers.Layer, "_trackable_children", showing_listed),
        (keras.layers.Layer, "_post_build", restoring_listed),
    ]:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(wrap(original)))


def _checking_slices(check_finite: _Function) -> _Function:
    """Keras would make a gradient dense to look for overflow, and a table's has no dense form."""

    def wrapper(self: Any, grads: Any) -> Any:
        return check_finite(self, [grad.values if isinstance(grad, tf.IndexedSlices) else grad for grad in grads])

    return wrapper


def _unscaling_tables(apply: _Function) -> _Function:
    """Keras leaves the gradient of a weight with `overwrite_with_gradient` scaled, so it gets the plain stand-in."""

    def wrapper(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        if not isinstance(self.inner_optimizer, TableAdamW):
            return apply(self, grads, trainable_variables)
        variables = list(self.inner_optimizer._known.variables if trainable_variables is None else trainable_variables)
        if not self.built:
            self.build(variables)
        return apply(self, grads, [each.value if isinstance(each, TableWeight) else each for each in variables])

    return wrapper


def _keeping_the_old_file(save: _Function) -> _Function:
    """Keras empties the file before it asks for the table, which fails if the device has closed or faulted."""

    def wrapper(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        if not (any(map(table_behind, getattr(model, "variables", ()))) and _is_local_file(filepath)):
            return save(model, filepath, *args, **kwargs)
        path = Path(filepath)
        with tempfile.TemporaryDirectory(".tmp", ".", path.parent) as folder, atomic_files() as drafts:
            result = save(model, str(Path(folder, path.name)), *args, **kwargs)
            for written in Path(folder).iterdir():  # sharded weights are several files
                with drafts.of(path.with_name(written.name)) as draft:
                    shutil.copyfile(written, draft)
        return result

    return wrapper


def _is_local_file(target: object) -> bool:
    return (
        isinstance(target, str | os.PathLike) and Path(target).suffix in _FILE_SUFFIXES and Path(target).parent.is_dir()
    )
