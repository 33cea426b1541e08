"""Calling a golden or an input generator as TTK does, and saying where it fails."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from npurig.device.errors import InputError, RigError


class _Lone(np.ndarray[Any, Any]):
    """An array of one element, which converts to a number. It does in numpy 1, for which TTK's goldens are written."""

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if not plain.ndim else _convertible(plain)


def _convertible(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_convertible, value))
    return value.view(_Lone) if isinstance(value, np.ndarray) and value.size == 1 else value


def call(function: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """A function with no `**kwargs` is given only the keywords that it names."""
    parameters = inspect.signature(function).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        keywords = {name: each for name, each in keywords.items() if name in parameters}
    return function(*map(_convertible, inputs), **keywords)


@contextmanager
def blaming(what: str, folders: Sequence[Path], file: str | Path) -> Iterator[None]:
    """An exception becomes an `InputError` at the last line that ran in `folders`, or else at `file`."""
    try:
        yield
    except (RigError, ModuleNotFoundError):
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "ttk":
            raise ModuleNotFoundError(name="a part of ttk") from None
        frames = traceback.extract_tb(error.__traceback__)
        places = [f"{each.filename}:{each.lineno}" for each in frames if Path(each.filename).parent in folders]
        raise InputError(f"{[file, *places][-1]}: {what} raises {type(error).__name__}: {error}") from error


class TensorFlowMode:
    """Many goldens turn eager execution off for the whole process, and others need it. Each operator keeps its own."""

    def __init__(self) -> None:
        self._wants_graphs = False

    @contextmanager
    def kept_apart(self) -> Iterator[None]:
        is_the_users_choice = self._runs_graphs()
        if self._wants_graphs and not is_the_users_choice:
            sys.modules["tensorflow"].compat.v1.disable_eager_execution()
        try:
            yield
        finally:
            if not is_the_users_choice and self._runs_graphs():
                self._wants_graphs = True
                self._return_to_eager()

    @staticmethod
    def _return_to_eager() -> None:
        old, eager = sys.modules["tensorflow"].compat.v1, sys.modules["tensorflow.python.eager.context"]
        old.reset_default_graph()
        old.enable_v2_behavior()
        # If TensorFlow was first used with graphs, a `tf.function` still takes a graph to be what lies outside it.
        if not (switches := eager.context().context_switches).stack:
            switches.push(is_building_function=False, enter_context_fn=eager.eager_mode, device_stack=None)

    @staticmethod
    def _runs_graphs() -> bool:
        tensorflow = sys.modules.get("tensorflow")
        return tensorflow is not None and not tensorflow.executing_eagerly()
