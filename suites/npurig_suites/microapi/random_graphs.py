"""Random graphs, their expected results, and the search for the smallest one that still fails.

An operation that a card may round differently ends its branch. So every output has a documented bound, on any device.
"""

from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import yaml

import npurig
from npurig.microapi import generate, parse_graph
from npurig_suites.microapi.data import as_tuple, check, sample, special_values
from npurig_suites.microapi.reference import (
    BINARY,
    CASTS,
    COMPARISONS,
    NUMBERS,
    REDUCTIONS,
    UNARY,
    expect,
    is_float,
    rule_of,
)

AXES = "abcd"
TILE = 256
FAILURES = (AssertionError, npurig.RigError)


@dataclass(frozen=True)
class Step:
    op: str
    args: tuple
    attrs: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """`inputs` maps a name to its axes and to an array with a length of 1 along the others."""

    shape: tuple
    inputs: dict
    steps: dict
    outputs: tuple

    def evaluate(self):
        """Every value, and the names of those that have no last axis."""
        values = {name: array for name, (_, array) in self.inputs.items()}
        by_row = {name for name, (axes, _) in self.inputs.items() if len(self.shape) - 1 not in axes}
        for name, step in self.steps.items():
            arrays = [values[each] if isinstance(each, str) else each for each in step.args]
            values[name] = expect(step.op, *arrays, **step.attrs)
            if step.op in REDUCTIONS or all(each in by_row for each in step.args if isinstance(each, str)):
                by_row.add(name)
        return values, by_row

    def yaml(self):
        inputs = [
            {"name": name, "dtype": array.dtype.name, "axes": [AXES[axis] for axis in axes]}
            for name, (axes, array) in self.inputs.items()
        ]
        nodes = [
            {"name": name, "op": step.op, "args": [it if isinstance(it, str) else it.item() for it in step.args]}
            | ({"attrs": dict(step.attrs)} if step.attrs else {})
            for name, step in self.steps.items()
        ]
        document = {"version": 1, "name": "random", "axes": list(AXES[: len(self.shape)])}
        document |= {"inputs": inputs, "nodes": nodes, "outputs": list(self.outputs)}
        return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=120)

    def arguments(self):
        return [array.reshape([self.shape[axis] for axis in axes]) for axes, array in self.inputs.values()]

    def check(self, device):
        values, by_row = self.evaluate()
        rules = [rule_of(self.steps[it].op, values[it].dtype) if it in self.steps else "exact" for it in self.outputs]
        results = generate(parse_graph(self.yaml()), tile=TILE).run(device, *self.arguments(), rule=rules)
        for name, result, rule in zip(self.outputs, as_tuple(results), rules, strict=True):
            expected = np.broadcast_to(values[name], self.shape)
            check(result, expected[..., 0] if name in by_row else expected, rule, name)


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _input(rng, shape, dtype, axes):
    array = sample(rng, dtype, [length if axis in axes else 1 for axis, length in enumerate(shape)])
    special = rng.random(array.shape) < _pick(rng, [0, 0.05])
    values = special_values(dtype)
    return tuple(axes), np.where(special, values[rng.integers(0, len(values), array.shape)], array)


def _cast_to(source, target):
    # Huawei's pages disagree on what this pair does without saturation.
    return {"to": target} | ({"saturate": True} if (source, target) == ("float16", "int16") else {})


def _step(rng, dtypes, by_row):
    """`dtypes` has the values that may be used."""
    first = list(dtypes)[-1] if rng.random() < 0.5 else _pick(rng, list(dtypes))
    dtype = dtypes[first]
    second = _pick(rng, [name for name in dtypes if dtypes[name] == dtype])
    if dtype != "bool" and rng.random() < (0.7 if first == second else 0.1):
        second = sample(rng, dtype, 1)[0]
    targets = NUMBERS if dtype == "bool" else CASTS.get(dtype, "bool").split()
    families = [
        [Step(op, (first,)) for op in UNARY if dtype in UNARY[op]],
        *[[Step(op, (first, second)) for op in BINARY if dtype in BINARY[op] and (op != "div" or is_float(dtype))]] * 2,
        [Step(op, (first, second)) for op in COMPARISONS if dtype != "bool"],
        [Step("where", (_pick(rng, list(dtypes)), first, second))],
        [Step("cast", (first,), _cast_to(dtype, to)) for to in targets if "float8" not in to],
        [
            Step(op, (first,))
            for op in REDUCTIONS
            if dtype in REDUCTIONS[op] and first not in by_row and not (op == "reduce_sum" and is_float(dtype))
        ],
    ]
    return _pick(rng, _pick(rng, [family for family in families if family]))


def _storable(array, by_row):
    return not (by_row and array.dtype.itemsize == 8)


def random_case(rng, size):
    rank = _pick(rng, [1, 1, 2, 2, 3, 4])
    last = _pick(rng, [1, 8, 32, 64, 128, 256, 512][: 9 - rank]) + int(rng.integers(0, 3)) - 1
    shape = (*rng.integers(1, 4, rank - 1).tolist(), max(last, 1))
    dtype = _pick(rng, [*NUMBERS, "float16", "float32", "float32", "int32"])
    inputs = {"x0": _input(rng, shape, dtype, range(rank))}
    for name in ("x1", "x2"):
        other = dtype if rng.random() < 0.7 else _pick(rng, [*NUMBERS, "bool"])
        axes = [axis for axis in range(rank) if rng.random() < 0.7 or (axis == rank - 1 and "64" in other)]
        inputs[name] = _input(rng, shape, other, axes)
    case, ends = Case(shape, inputs, {}, ()), set()
    values, by_row = case.evaluate()
    for index in range(size):
        step = _step(rng, {name: values[name].dtype.name for name in values if name not in ends}, by_row)
        case = replace(case, steps={**case.steps, f"t{index}": step})
        values, by_row = case.evaluate()
        if rule_of(step.op, values[f"t{index}"].dtype) != "exact":
            ends.add(f"t{index}")
    used = {each for step in case.steps.values() for each in step.args if isinstance(each, str)}
    outputs = [name for name in case.steps if name not in used and _storable(values[name], name in by_row)]
    return replace(case, outputs=tuple(outputs or ["x0"]))


def _pruned(case):
    """Without what no output needs, except one input that gives every axis its length."""
    needed = set(case.outputs)
    for name, step in reversed(case.steps.items()):
        if name in needed:
            needed.update(each for each in step.args if isinstance(each, str))
    if len({axis for name, (axes, _) in case.inputs.items() if name in needed for axis in axes}) < len(case.shape):
        needed.add(next(name for name, (axes, _) in case.inputs.items() if len(axes) == len(case.shape)))
    inputs, steps = ({name: each[name] for name in each if name in needed} for each in (case.inputs, case.steps))
    return replace(case, inputs=inputs, steps=steps)


def _cropped(case, axis, part):
    inputs = {
        name: (axes, array[(slice(None),) * axis + (part,)] if axis in axes else array)
        for name, (axes, array) in case.inputs.items()
    }
    length = len(range(case.shape[axis])[part])
    return replace(case, shape=(*case.shape[:axis], length, *case.shape[axis + 1 :]), inputs=inputs)


def _smaller(case):
    values, by_row = case.evaluate()
    storable = [name for name in case.steps if _storable(values[name], name in by_row)]
    for name in storable:  # look at one value only
        if (name,) != case.outputs:
            yield _pruned(replace(case, outputs=(name,)))
    for name in case.outputs if len(case.outputs) > 1 else ():
        yield _pruned(replace(case, outputs=tuple(each for each in case.outputs if each != name)))
    for name in reversed(storable):  # give a step's expected result as an input
        if name not in case.outputs:
            shape = (*case.shape[:-1], 1) if name in by_row else case.shape
            given = tuple(range(len(shape) - (name in by_row))), np.broadcast_to(values[name], shape)
            steps = {other: step for other, step in case.steps.items() if other != name}
            yield _pruned(replace(case, inputs={**case.inputs, name: given}, steps=steps))
    if len(case.shape) > 1 and case.shape[0] == 1:
        inputs = {
            name: (tuple(axis - 1 for axis in axes if axis), array[0]) for name, (axes, array) in case.inputs.items()
        }
        yield replace(case, shape=case.shape[1:], inputs=inputs)
    for axis, length in enumerate(case.shape):
        for cut in (length >> shift for shift in range(1, length.bit_length())):
            yield _cropped(case, axis, slice(length - cut))
            yield _cropped(case, axis, slice(cut, None))


def shrink(case, fails, attempts=300):
    """The smallest case that `fails`, or the best after so many attempts: each is a compilation."""
    candidates = _smaller(case)
    for _ in range(attempts):
        if (candidate := next(candidates, None)) is None:
            break
        if fails(candidate):
            case, candidates = candidate, _smaller(candidate)
    return case


def _failure(case, device):
    try:
        case.check(device)
    except FAILURES as error:
        return error
    return None


class _Trials:
    """Tries smaller graphs, and keeps the error of the last one that failed in the way that the first did."""

    def __init__(self, error, device, open_fresh):
        self.error, self._device, self._open_fresh = error, device, open_fresh
        self._latest = error

    def fails(self, case):
        if isinstance(self._latest, npurig.Divergence):  # nothing more runs on that device
            self._device.context.abandon()
            try:
                self._device = self._open_fresh()
            except npurig.BackendUnavailableError as error:
                self._latest = error
        # A shared card is not faulted again and again. The graph is then reported as it stands.
        if isinstance(self._latest, npurig.DeviceFaultError | npurig.BackendUnavailableError):
            return False
        self._latest = _failure(case, self._device)
        if type(self._latest) is not type(self.error):
            return False
        self.error = self._latest
        return True

    def close(self):
        self._device.context.abandon()


def check_or_shrink(case, device, open_fresh=npurig.open_device):
    """If the graph fails, `device` is closed. `open_fresh` gives another like it, as often as one diverges."""
    if (first := _failure(case, device)) is None:
        return
    with closing(_Trials(first, device, open_fresh)) as trials:
        # A device that fails whatever it is given would shrink any graph to nothing.
        if trials.fails(Case((1,), {"x": ((0,), np.ones(1, np.float32))}, {}, ("x",))):
            trials.error = first
        else:
            case = shrink(case, trials.fails)
    lines = [f"this graph fails with tile={TILE} and the shape {list(case.shape)}:", "", case.yaml()]
    lines += [
        f"{name} = {np.array2string(it, threshold=16)}" for name, it in zip(case.inputs, case.arguments(), strict=True)
    ]
    raise AssertionError("\n".join([*lines, "", str(trials.error)])) from first
