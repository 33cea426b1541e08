"""Defining an operator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy.typing as npt

from npurig import code_refs
from npurig.compare import parse_rule
from npurig.device.chips import FAMILIES, find_chip
from npurig.device.commands import (
    Access,
    Argument,
    CallOperator,
    Definition,
    Operand,
    OperandList,
    Parameter,
)
from npurig.device.dtypes import resolve_dtype
from npurig.device.errors import InputError, UnsupportedError, unknown_name
from npurig.runtime.handles import ShapeLike, Tensor, as_host_array, as_shape, several
from npurig.runtime.signature import TENSOR, TENSOR_LIST, host_value, not_of_type, parse_signature
from npurig.runtime.table_handles import TableHandles

if TYPE_CHECKING:
    from npurig.runtime.staging import Staging

_Layout: TypeAlias = str | Callable[..., tuple[ShapeLike, npt.DTypeLike] | list[tuple[ShapeLike, npt.DTypeLike]]]

DECLARED_SYMBOLS: set[str] = set()
"""The C function of each operator that this process has defined."""


class Operator:
    """An aclnn operator, and the numpy function that stands for it on the emulator.

    The callables all take the inputs (every parameter that is not in `outputs`) by position, in signature order.

    :param signature: the C declaration. The one of `...GetWorkspaceSize` may be pasted from its header.
    :param outputs: for each output, the name of an input that it is shaped like, or a function that gives its
        (shape, dtype) from the inputs' `shape` and `dtype`, or a list of those for a tensor list. A function
        with a keyword-only parameter `chip` is given the chip.
    :param in_place: tensors that the operator reads and also changes. The body changes them where they are.
    :param tables: parameters that take the handle of a hash table, which the operator may change. Each says what a
        new key's row follows when backends place it differently: its `key`, or its `bucket`.
    :param route: `graph` for an operator that a card runs only in a GE graph.
    :param dtypes: the element types that a tensor parameter accepts.
    :param chips: the families that have the operator.
    :param rule: how what it writes is compared between backends. Of rules by dtype, the first input that has one
        chooses.
    :param body: returns the outputs. Without one the operator runs only on a card, and is not compared.
    :param reference: returns all that is written, from inputs widened to float64. It says which side of a
        divergence is off, so it should share no code with the body.
    """

    def __init__(
        self,
        name: str,
        signature: str,
        *,
        outputs: Mapping[str, _Layout] | None = None,
        in_place: Iterable[str] = (),
        defaults: Mapping[str, Any] | None = None,
        dtypes: Mapping[str, Iterable[npt.DTypeLike]] | None = None,
        chips: Iterable[str] = FAMILIES,
        rule: str | Mapping[str, str] = "exact",
        tables: Mapping[str, Literal["key", "bucket"]] | None = None,
        route: Literal["aclnn", "graph"] = "aclnn",
        body: Callable[..., Any] | None = None,
        reference: Callable[..., Any] | None = None,
    ) -> None:
        self.name = name
        self.chips = tuple(dict.fromkeys(find_chip(chip).family for chip in several(chips)))
        by_dtype = {} if isinstance(rule, str) else rule
        self._rules = {resolve_dtype(dtype): str(parse_rule(each)) for dtype, each in by_dtype.items()}
        self.rule = str(parse_rule(rule)) if isinstance(rule, str) else next(iter(self._rules.values()), "exact")
        self._tables = dict(tables or {})
        self._symbol, self._ctypes = parse_signature(signature)
        DECLARED_SYMBOLS.add(self._symbol)
        self._outputs = dict(outputs or {})
        self._in_place = several(in_place)
        self._defaults = dict(defaults or {})
        self._inputs = [parameter for parameter in self._ctypes if parameter not in self._outputs]
        allowed = {
            key: tuple(resolve_dtype(each).name for each in several(kinds)) for key, kinds in (dtypes or {}).items()
        }
        self._check_names(allowed)
        parameters = tuple(Parameter(key, ctype, allowed.get(key, ())) for key, ctype in self._ctypes.items())
        self._definition = Definition(
            name,
            self._symbol,
            parameters,
            body=None if body is None else code_refs.publish(f"the body of {name}", body),
            reference=None if reference is None else code_refs.publish(f"the reference of {name}", reference),
            route=route,
        )
        self._shaped_by_chip = {key for key, layout in self._outputs.items() if _takes_chip(layout)}

    def __repr__(self) -> str:
        return f"<Operator {self.name}: {self._symbol}>"

    def _check_names(self, typed: Iterable[str]) -> None:
        tensors = [name for name, ctype in self._ctypes.items() if ctype == TENSOR]
        input_tensors = [name for name in tensors if name in self._inputs]
        lists = [name for name, ctype in self._ctypes.items() if ctype == TENSOR_LIST]
        for what, names, known in (
            ("output tensor", self._outputs, tensors + lists),
            ("input tensor", self._tables, input_tensors),
            ("input tensor", [like for like in self._outputs.values() if isinstance(like, str)], input_tensors),
            ("input tensor", self._in_place, input_tensors + lists),
            ("tensor", typed, tensors + lists),
            ("input", self._defaults, self._inputs),
        ):
            for name in names:
                if name not in known:
                    raise unknown_name(f"{what} of {self._symbol}:", name, known)
        if not (self._outputs or self._in_place or self._tables):
            raise InputError(f"operator {self.name} writes nothing: name its `outputs` or its `in_place` tensors")

    def _command(self, staging: Staging, args: Sequence[Any], kwargs: Mapping[str, Any], stream: int) -> CallOperator:
        chip = staging.device.chip
        if chip.family not in self.chips:
            raise UnsupportedError(f"{chip.name} has no operator {self.name}; it needs one of {', '.join(self.chips)}")
        if reason := staging.device.info.lacks.get(self.name):
            raise UnsupportedError(f"this installation cannot run the operator {self.name}: {reason}")
        values = self._bind(args, kwargs)
        for name in self._outputs:
            values[name] = self._output(staging, name, values)
        dtypes = (values[name].dtype for name in self._inputs if hasattr(values[name], "dtype"))
        rule = next((self._rules[dtype] for dtype in dtypes if dtype in self._rules), self.rule)
        reached = tuple(operand for name in self._tables for operand in self._reached(name, values[name], rule))
        arguments = tuple(self._argument(staging, name, values[name], rule) for name in self._ctypes)
        return CallOperator(self._definition, arguments, reached, stream=stream)

    def _reached(self, name: str, handles: Any, rule: str) -> Iterable[Operand]:
        if not isinstance(handles, TableHandles) or handles.shape != (len(handles.tables),):
            raise InputError(f"{self.name}: {name} must be the `handle` of an npurig.embedding.DeviceTable")
        return handles.reached(name, self._tables[name], rule)

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        given = dict(zip(self._inputs, args, strict=False))
        values = {**self._defaults, **given, **kwargs}
        for name in kwargs:
            if name not in self._ctypes:
                raise unknown_name(f"argument of {self.name}:", name, self._ctypes)
        if len(args) > len(self._inputs) or given.keys() & kwargs.keys() or not values.keys() >= set(self._inputs):
            got = ", ".join([f"{len(args)} by position", *kwargs])
            raise InputError(f"{self.name} takes ({', '.join(self._inputs)}) once each, and got {got}")
        for name in self._inputs:
            value, ctype = values[name], self._ctypes[name]
            if ctype == TENSOR and value is not None:
                values[name] = _shaped(value)
            elif ctype == TENSOR_LIST and value is not None:
                if not isinstance(value, Iterable):
                    raise not_of_type(name, ctype, value)
                values[name] = [_shaped(member) for member in value]
            else:
                host_value(name, ctype, value)  # refuse it before a shape function trips over it
        return values

    def _output(self, staging: Staging, name: str, values: Mapping[str, Any]) -> Tensor | list[Tensor]:
        layout = self._outputs[name]
        chip = {"chip": staging.device.chip} if name in self._shaped_by_chip else {}
        try:
            if isinstance(layout, str):
                found: Any = values[layout].shape, values[layout].dtype
            else:
                found = layout(*(values[key] for key in self._inputs), **chip)
            layouts = [(shape, dtype) for shape, dtype in (found if self._ctypes[name] == TENSOR_LIST else [found])]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{self.name}: cannot shape output {name!r} for these inputs: {error}") from error
        given = values.get(name)
        if self._ctypes[name] == TENSOR:
            return self._output_tensor(staging, name, given, *layouts[0])
        if given is None:
            given = [None] * len(layouts)
        if not isinstance(given, list | tuple) or len(given) != len(layouts):
            raise InputError(f"{self.name}: output {name!r} must be a list of {len(layouts)} device tensors")
        return [self._output_tensor(staging, name, each, *pair) for each, pair in zip(given, layouts, strict=True)]

    def _output_tensor(self, staging: Staging, name: str, given: Any, shape: ShapeLike, dtype: npt.DTypeLike) -> Tensor:
        if given is None:
            return staging.empty(name, shape, dtype)
        if not isinstance(given, Tensor) or (given.shape, given.dtype) != (as_shape(shape), resolve_dtype(dtype)):
            wanted = f"{resolve_dtype(dtype)}{list(as_shape(shape))}"
            raise InputError(f"{self.name}: output {name!r} must be a device tensor of {wanted}")
        return given

    def _argument(self, staging: Staging, name: str, value: Any, rule: str) -> Argument:
        ctype = self._ctypes[name]
        access: Access = "out" if name in self._outputs else "inout" if name in self._in_place else "in"
        if value is None or ctype not in (TENSOR, TENSOR_LIST):
            return host_value(name, ctype, value)
        if ctype == TENSOR:
            return staging.operand(name, value, access, rule)
        members = (staging.operand(f"{name}[{index}]", each, access, rule) for index, each in enumerate(value))
        return OperandList(name, tuple(members))


def _takes_chip(layout: _Layout) -> bool:
    return callable(layout) and "chip" in inspect.getfullargspec(layout).kwonlyargs


def _shaped(value: Any) -> Any:
    return value if isinstance(value, Tensor) else as_host_array(value)
