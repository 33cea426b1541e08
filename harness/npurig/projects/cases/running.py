"""Running a row: its inputs, its golden, the call, and the comparison."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from npurig.compare import PartlyWritten
from npurig.device.chips import Chip
from npurig.device.dtypes import Array, as_numpy
from npurig.device.errors import InputError, NotModelledError, UnsupportedError
from npurig.projects.cases.assets import Assets, Skipped
from npurig.projects.cases.comparing import Comparison, allow_updates
from npurig.projects.cases.inputs import random_input, stored_as
from npurig.projects.cases.narrow_types import NARROW, byte_count, packed
from npurig.projects.cases.selection import skip_unless_meant_for, skip_unless_types_installed
from npurig.projects.cases.table import Row
from npurig.projects.cases.tensors import Described, Side, are_numbers, flattened, is_sequence
from npurig.projects.operators.arguments import Formatted
from npurig.projects.operators.definition import Definition, Port
from npurig.projects.operators.plan import Plan
from npurig.projects.operators.project import OperatorProject, load_operator
from npurig.runtime.device import Device
from npurig.runtime.kernels import Out
from npurig.toolchain.operator_folder import OperatorFolder, plain_name

DEFAULT_MAX_ELEMENTS = 1 << 22
_PROMOTED = {"float16": "float32", "bfloat16": "float32", "float32": "float64", "complex64": "complex128"}
_TWINS = {"axis": "axes", "axes": "axis"}


@dataclass
class Runner:
    """It keeps each operator and golden for the rows that follow."""

    max_elements: int = DEFAULT_MAX_ELEMENTS
    rule: str | None = None
    """For float outputs, in place of what the rows and the goldens' files say."""
    opbase: Path | None = None
    include_dirs: Sequence[Path] = ()
    _known: dict[tuple[Path, str], tuple[OperatorProject, Assets]] = field(default_factory=dict)

    def run(self, device: Device, row: Row, rng: np.random.Generator) -> None:
        """Raises `Skipped`, or `AssertionError` if an output is not its golden."""
        __tracebackhide__ = True
        skip_unless_meant_for(row, device.chip)
        case = Case(row)
        if max(case.inputs.largest, case.outputs.largest) > self.max_elements:
            raise Skipped(f"the row has more elements in a tensor than --max-elements, which is {self.max_elements:,}")
        skip_unless_types_installed([*case.inputs.flat, *case.outputs.flat])
        operator, assets = self.project_of(row)
        functions = assets.functions()
        try:
            definition = operator.definition(device.chip)
        except UnsupportedError as error:
            raise Skipped(str(error)) from None
        arrays, promotes = case.random_inputs(definition, rng), case.promotes(functions.tolerances)
        with assets.running(int(rng.integers(2**32))):
            if functions.make_inputs:
                given = case.for_python(definition, arrays), case.keywords(definition, device.chip, {})
                arrays = case.replaced(arrays, assets.call("input generator", functions.make_inputs, *given))
            wider = _PROMOTED if promotes else {}
            copies = [each if each is None else each.astype(wider.get(each.dtype.name, each.dtype)) for each in arrays]
            given = case.for_python(definition, copies), case.keywords(definition, device.chip, wider)
            returned = _arrays(assets.call("golden", functions.golden, *given))
        goldens = case.aligned(returned)
        further = [each for each in returned[max(len(goldens), len(definition.outputs)) :] if each is not None]
        plan = case.plan(operator, device.chip, arrays, goldens)
        updatable = allow_updates(plan, further)
        results = _arrays(operator.run(device, plan))
        comparison = Comparison(row, case.outputs, plan, functions.tolerances, self.rule, promotes)
        comparison.check_outputs(results, goldens)
        comparison.check_updates(results, updatable, further)
        case.skip_unless_all_compared(len(returned))

    def project_of(self, row: Row) -> tuple[OperatorProject, Assets]:
        name, folder = row.text("op_name"), row.path.parent
        if not name:
            raise row.error("op_name", "the row names no operator")
        if (folder, name) not in self._known:
            whole = folder.resolve()
            home = next((each for each in (whole, *whole.parents) if (each / "op_host").is_dir()), None)
            if home is None:
                raise InputError(f"{row.path} lies in no operator's folder: none above it has an op_host")
            types = OperatorFolder(home).types
            # A row may name the kernel's function, which need not be called as the type is.
            is_named = len(types) != 1 or plain_name(name) in map(plain_name, types)
            operator = load_operator(
                home, name if is_named else None, opbase=self.opbase, include_dirs=self.include_dirs
            )
            self._known[folder, name] = operator, Assets(list(dict.fromkeys([whole, home / "tests/assets"])), name)
        return self._known[folder, name]


class Case:
    """What a row says. Lists of arrays are flat, with one entry for each tensor that it describes."""

    def __init__(self, row: Row) -> None:
        self.row, self.inputs, self.outputs = row, Side(row, "input"), Side(row, "output")
        self.attributes = row.value("attributes", {})
        if not isinstance(self.attributes, dict):
            raise row.error("attributes", "write a dictionary, such as {'axis': 1}")
        for column in ("manual_input_binaries", "manual_golden_binaries"):
            if row.value(column):
                raise NotModelledError(f"{row.path}, line {row.line}: npurig does not read the files in {column}")

    def _key_for(self, name: str, definition: Definition) -> str:
        """As in TTK, a row may say `axis` for `axes`, or the reverse."""
        if name in self.attributes or name not in _TWINS:
            return name
        declared = [port.name for port in definition.inputs] + [each.name for each in definition.attributes]
        return name if _TWINS[name] in declared else _TWINS[name]

    def random_inputs(self, definition: Definition, rng: np.random.Generator) -> list[Array | None]:
        pairs = zip(self.inputs.flat, self.inputs.spread("input_data_ranges", are_numbers), strict=True)
        arrays = [random_input(rng, tensor, limits) if tensor else None for tensor, limits in pairs]
        for port, entry in zip(definition.inputs, self.inputs.nested(arrays), strict=False):
            value = self.attributes.get(self._key_for(port.name, definition))
            if entry is not None and value is not None:
                members = flattened([entry])
                is_one_each = isinstance(entry, list) and is_sequence(value) and len(value) == len(members)
                for array, each in zip(members, value if is_one_each else [value] * len(members), strict=True):
                    self._assign(port.name, array, each)
        return arrays

    def _assign(self, name: str, array: Array, value: Any) -> None:
        try:
            with np.errstate(all="ignore"):
                given = np.array(value, array.dtype)
            if array.size:
                array[...] = given.reshape(array.shape) if given.size == array.size else given
        except (TypeError, ValueError, OverflowError):
            raise self.row.error("attributes", f"{name} does not fit {array.dtype}{list(array.shape)}") from None

    def for_python(self, definition: Definition, arrays: list[Any]) -> list[Any]:
        return self._by_port("input_shapes", definition.inputs, self.inputs.nested(arrays))

    def promotes(self, tolerances: Mapping[str, Any]) -> bool:
        """Under these standards TTK gives a golden wider floats, and goldens count on that."""
        standards = {str(tolerances.get(each.dtype, {}).get("standard")).lower() for each in self.outputs.flat if each}
        return bool(standards & {"cross_check", "mix_tolerance"})

    def keywords(self, definition: Definition, chip: Chip, wider: Mapping[str, str]) -> dict[str, Any]:
        """What a golden and an input generator are given besides the inputs."""
        inputs = {self._key_for(port.name, definition) for port in definition.inputs}
        found = {str(key): each for key, each in self.attributes.items() if key not in inputs}
        found = {key: each for key, each in found.items() if not key.startswith(("!", "#", "@"))}
        fields = {
            "dtypes": "dtype",
            "formats": "format",
            "ori_shapes": "original_shape",
            "ori_formats": "original_format",
        }
        for name, side in (("input", self.inputs), ("output", self.outputs)):
            for column, held in fields.items():
                values = [each and getattr(each, held) for each in side.flat]
                entries = side.nested(wider.get(each, each) if isinstance(each, str) else each for each in values)
                found[f"{name}_{column}"] = tuple(tuple(each) if isinstance(each, list) else each for each in entries)
        ranges = (each or (None, None) for each in self.inputs.spread("input_data_ranges", are_numbers))
        return found | {
            "input_ranges": tuple(self.inputs.nested(ranges)),
            "full_soc_version": chip.name,
            "short_soc_version": f"Ascend{chip.family}",
            "testcase_name": self.row.text("testcase_name") or self.row.name,
        }

    def replaced(self, arrays: list[Array | None], returned: Any) -> list[Array | None]:
        """An input generator returns the inputs, or else has changed them in place."""
        if returned is None:
            return arrays
        found = _arrays(returned)
        if len(found) < len(arrays) or any(each is not None for each in found[len(arrays) :]):
            raise self.row.error("input_shapes", f"the input generator returns {len(found)} arrays for these")
        pairs = zip(found, arrays, strict=False)
        return [None if new is None or old is None else new.astype(old.dtype, copy=False) for new, old in pairs]

    def aligned(self, goldens: list[Any]) -> list[Any]:
        """A golden may leave out the outputs that the row does, or, as in TTK, the last ones."""
        outputs = self.outputs.flat
        if len(goldens) >= len(outputs):
            return goldens[: len(outputs)]
        if len(goldens) != sum(each is not None for each in outputs):
            return goldens + [None] * (len(outputs) - len(goldens))
        remaining = iter(goldens)
        return [each and next(remaining) for each in outputs]

    def skip_unless_all_compared(self, returned: int) -> None:
        """TTK passes a row whose golden returns too few arrays, whatever the last outputs hold."""
        present = [number for number, each in enumerate(self.outputs.flat) if each]
        if returned != len(present) and (missed := [each for each in present if each >= returned]):
            raise Skipped(
                f"the golden returns nothing for output {missed[0]}, though those before it match. "
                "Return None for an output that is not to be compared"
            )

    def plan(self, operator: OperatorProject, chip: Chip, arrays: list[Any], goldens: list[Any]) -> Plan:
        definition = operator.definition(chip)
        name = self.row.text("op_name")
        if plain_name(name) not in map(plain_name, (operator.name, definition.settings.get("opInterface.value", ""))):
            raise self.row.error("op_name", f"the operator in {operator.path} is {operator.name}")
        inputs = map(_formatted, self.inputs.flat, arrays)
        is_computed = any(port.shape_is_computed for port in definition.outputs)
        described = self.outputs.flat if is_computed else map(_as_large_as, self.outputs.flat, goldens)
        outputs = self.outputs.nested(each and _formatted(each, _room_for(each)) for each in described)
        plan = operator.plan(
            chip,
            *self._by_port("input_shapes", definition.inputs, self.inputs.nested(inputs)),
            *(self.attributes.get(self._key_for(each.name, definition)) for each in definition.attributes),
            out=self._by_port("output_shapes", definition.outputs, outputs) if definition.outputs else None,
        )
        self._share_memory(plan)
        return plan

    def _by_port(self, column: str, ports: Sequence[Port], entries: list[Any]) -> list[Any]:
        if any(each is not None for each in entries[len(ports) :]):
            raise self.row.error(column, f"the OpDef has only {', '.join(port.name for port in ports)}")
        pairs = zip(ports, [*entries, *[None] * len(ports)], strict=False)
        return [flattened([each]) if port.kind == "dynamic" and each is not None else each for port, each in pairs]

    def _share_memory(self, plan: Plan) -> None:
        """An output in `output_inplace_indexes` lies where the input with that number does."""
        numbers = self.row.value("output_inplace_indexes", ())
        present = (each for members in plan.inputs for each in members)
        inputs = [next(present, None) if tensor else None for tensor in self.inputs.flat]
        places = ((members, index) for members in plan.outputs for index in range(len(members)))
        for tensor, number in zip(self.outputs.flat, numbers if is_sequence(numbers) else [numbers], strict=False):
            place = next(places, None) if tensor else None
            if tensor is None or number is None:
                continue
            if type(number) is not int or not 0 <= number < len(inputs) or not (shared := inputs[number]):
                raise self.row.error("output_inplace_indexes", f"there is no input {number!r}")
            if place is None:
                shared.is_written = True
            elif place[0][place[1]].contents is None:  # one that is named like an input is that input already
                place[0][place[1]], shared.is_written = shared, True


def _arrays(returned: Any) -> list[Any]:
    if is_sequence(returned):
        return [array for each in returned for array in _arrays(each)]
    return [returned if returned is None or isinstance(returned, PartlyWritten) else as_numpy(returned)]


def _room_for(tensor: Described) -> Out:
    if tensor.dtype in NARROW:
        return Out(byte_count(tensor.dtype, math.prod(tensor.shape)), "uint8")
    return Out(*stored_as(tensor))


def _formatted(tensor: Described | None, value: Any) -> Formatted | None:
    if tensor is None or value is None:
        return None
    if isinstance(value, np.ndarray) and value.size == math.prod(stored_as(tensor)[0]):
        value = value.reshape(stored_as(tensor)[0])
    if isinstance(value, np.ndarray) and tensor.dtype in NARROW:
        value = packed(value, tensor.dtype)
    return Formatted(value, tensor.format, tensor.original_shape, tensor.original_format, tensor.dtype, tensor.shape)


def _as_large_as(tensor: Described | None, golden: Array | None) -> Described | None:
    """As in TTK, the golden's shape holds where the row's is wrong."""
    if tensor is None or golden is None:
        return tensor
    if tensor.dtype in ("complex32", "uint1") or golden.size == math.prod(tensor.shape):
        return tensor
    return replace(tensor, shape=golden.shape, original_shape=golden.shape)
