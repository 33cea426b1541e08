"""Finding the length at which an operator goes wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from npurig.compare import assert_close
from npurig.compare.floats import is_inexact, reference_dtype
from npurig.compare.parse import choose_rule
from npurig.compare.rules import Exact, Rule, Tolerance, limits_of
from npurig.device.chips import Chip
from npurig.device.dtypes import DTYPES, Array, as_numpy, resolve_dtype
from npurig.device.errors import AclError, DeviceFaultError, Finding, InputError
from npurig.projects.operators.project import OperatorProject
from npurig.runtime.device import Device
from npurig.runtime.handles import as_integer, several
from npurig.runtime.kernels import Out
from npurig.values import results_of

Types = Mapping[str, np.dtype[Any]]
MakeInputs = Callable[[np.random.Generator, int, Types], Sequence[Any]]

_BLOCK_BYTES, _REPEAT_BYTES, _MOST_REPEATS = 32, 256, 255
_USUAL_TILES = (1024, 2048, 4096, 8192, 16384)


def sweep(
    device: Device,
    operator: OperatorProject,
    reference: Callable[..., Any],
    /,
    *,
    inputs: MakeInputs | None = None,
    dtypes: Iterable[npt.DTypeLike] | None = None,
    lengths: Iterable[int] | None = None,
    max_length: int | None = None,
    rule: str | None = None,
    **attributes: Any,
) -> list[tuple[Types, int]]:
    """Call an operator with each column of its types, at the lengths where tilings break, from the shortest up.

    Raises `AssertionError` for the smallest failure that it finds. Otherwise it returns the types and lengths it ran.

    :param reference: takes the inputs, with floats as float64, and `attributes`. It returns the output, or a tuple.
    :param inputs: makes the inputs from a generator, a length, and each tensor's type by name. By default, each
        required input is a random vector of that length.
    :param dtypes: sweep only the columns whose first input has one of these types.
    :param rule: by default, integers are exact, and every float is within Huawei's tolerance for its type.
    """
    __tracebackhide__ = True
    trial = _Trial(device, operator, reference, inputs, None if rule is None else choose_rule(rule), attributes)
    given = None if lengths is None else [as_integer("a length", each) for each in lengths]
    cases = [
        (types, length)
        for types in _columns(operator, device.chip, dtypes)
        for length in (breaking_lengths(device.chip, types) if given is None else given)
        if max_length is None or length <= max_length
    ]
    if not cases or min(length for _, length in cases) < 0:
        raise InputError("a sweep needs at least one length within max_length, and none below 0")
    cases.sort(key=lambda case: case[1])
    for index, (types, length) in enumerate(cases):
        if error := trial.failure(types, length):
            passed = max((each for kinds, each in cases[:index] if kinds == types and each < length), default=None)
            while passed is not None and length - passed > 1 and not isinstance(error, DeviceFaultError):
                middle = (passed + length) // 2
                if sooner := trial.failure(types, middle):
                    length, error = middle, sooner
                else:
                    passed = middle
            named = ", ".join(f"{name} {dtype.name}" for name, dtype in types.items())
            before = "" if passed is None else f", and passes at {passed}"
            failure = AssertionError(f"{operator.name} ({named}) fails at length {length}{before}: {error}")
            vars(failure).update(vars(error) if isinstance(error, AssertionError) else {})
            raise failure from error
    return cases


def breaking_lengths(chip: Chip, types: Types) -> list[int]:
    """One below, at and above: a block, a repeat, the usual tiles, the UB, and a share of those for each core."""
    cores, edges = chip.vector_cores, {1, chip.vector_cores, *_USUAL_TILES}
    for size in {each.itemsize for each in types.values()}:
        of_one_core = (_BLOCK_BYTES, _REPEAT_BYTES, _MOST_REPEATS * _REPEAT_BYTES, chip.ub_bytes)
        edges |= {each // size for each in (*of_one_core, cores * _BLOCK_BYTES, cores * _REPEAT_BYTES)}
    widest = max(each.itemsize for each in types.values())
    beyond_every_ub = cores * chip.ub_bytes // widest + 1
    return sorted({each + step for each in edges for step in (-1, 0, 1)} - {0} | {beyond_every_ub})


def _columns(operator: OperatorProject, chip: Chip, dtypes: Iterable[npt.DTypeLike] | None) -> list[Types]:
    definition = operator.definition(chip)
    columns = list(dict.fromkeys(each.dtypes for each in definition.columns))
    if dtypes is not None:
        wanted = {resolve_dtype(each).name for each in several(dtypes)}
        if missing := wanted - {each[0] for each in columns}:
            raise InputError(f"the first input of {operator.name} is never {' or '.join(sorted(missing))}")
        columns = [each for each in columns if each[0] in wanted]
    if lacking := sorted({name for each in columns for name in each} - DTYPES.keys()):
        raise InputError(f"a sweep cannot make tensors of {', '.join(lacking)}: choose other columns with dtypes=")
    return [{port.name: DTYPES[name] for port, name in zip(definition.ports, each, strict=True)} for each in columns]


@dataclass
class _Trial:
    device: Device
    operator: OperatorProject
    reference: Callable[..., Any]
    make_inputs: MakeInputs | None
    rule: Rule | None
    attributes: Mapping[str, Any]

    def failure(self, types: Types, length: int) -> Exception | None:
        definition = self.operator.definition(self.device.chip)
        given = (self.make_inputs or self._vectors)(np.random.default_rng([self.device.seed, length]), length, types)
        if not isinstance(given, tuple | list) or len(given) > len(definition.inputs):
            raise InputError(f"inputs= returns a list of {', '.join(port.name for port in definition.inputs)}")
        pairs = list(zip(definition.inputs, given, strict=False))
        inputs = [_converted(each, types[port.name], is_list=port.kind == "dynamic") for port, each in pairs]
        wide = [_converted(each, None, is_list=isinstance(each, list)) for each in inputs]
        with np.errstate(all="ignore"):
            returned = self.reference(*wide, **self.attributes)
        expected = (returned,) if len(definition.outputs) == 1 else results_of(returned)
        if len(expected) != len(definition.outputs) or all(each is None for each in expected):
            raise InputError(f"the reference returns {', '.join(port.name for port in definition.outputs)}")
        out, wanted = list[Any](), list[Array]()
        for port, value in zip(definition.outputs, expected, strict=True):
            members = [] if value is None else list(map(as_numpy, value if port.kind == "dynamic" else [value]))
            rooms = [Out(each.shape, types[port.name]) for each in members]
            out.append(rooms if port.kind == "dynamic" else next(iter(rooms), None))
            wanted += members
        try:
            found = self.device.call(self.operator, *inputs, out=out, **self.attributes)
            entries = zip(found if len(out) > 1 else [found], expected, strict=True)
            actual = [each if isinstance(each, list) else [each] for each, value in entries if value is not None]
            for array, reference in zip((each for members in actual for each in members), wanted, strict=True):
                self._compare(array, reference)
        except (AssertionError, Finding, AclError) as error:
            return error
        return None

    def _vectors(self, rng: np.random.Generator, length: int, types: Types) -> list[Any]:
        def vector(dtype: np.dtype[Any]) -> Array:
            if not is_inexact(dtype):
                return rng.integers(-10 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 11, length)
            real = rng.uniform(-2, 2, length)
            return real + 1j * rng.uniform(-2, 2, length) if dtype.kind == "c" else real

        found: list[Any] = []
        for port in self.operator.definition(self.device.chip).inputs:
            one, other = (None if port.kind == "optional" else vector(types[port.name]) for _ in range(2))
            found.append([one, other] if port.kind == "dynamic" else one)
        return found

    def _compare(self, actual: Array, expected: Array) -> None:
        dtype, limits = actual.dtype, limits_of(actual.dtype)
        # No element is excused, since a broken tail is a small share of a long vector.
        rule = self.rule or (Tolerance(2.0**limits.rtol, 2.0**limits.atol) if is_inexact(dtype) else Exact())
        is_wide = is_inexact(dtype) and not isinstance(rule, Exact)
        with np.errstate(all="ignore"):
            assert_close(actual, expected.astype(reference_dtype(dtype) if is_wide else dtype), rule)


def _converted(value: Any, dtype: np.dtype[Any] | None, *, is_list: bool) -> Any:
    """A copy in that type, or with no type, in the reference's."""
    if value is None:
        return None
    if is_list:
        return [_converted(each, dtype, is_list=False) for each in value]
    array = as_numpy(value)
    if dtype is None:
        dtype = reference_dtype(array.dtype) if is_inexact(array.dtype) else array.dtype
    return array.astype(dtype)
