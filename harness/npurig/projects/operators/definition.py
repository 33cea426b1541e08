"""What an OpDef declares for one chip."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from npurig.device.chips import Chip
from npurig.device.errors import InputError, NotModelledError, UnsupportedError
from npurig.toolchain.tensor_types import FORMATS, TYPES_BY_NUMBER

MAX_COLUMNS = 100_000
_OPTIONAL, _REQUIRED, _DYNAMIC = 1, 2, 3
_FOLLOWS_ALL, _FOLLOWS_DTYPE, _FOLLOWS_FORMAT, _FOLLOWS_SHAPE = range(4)
_Notes = Mapping[str, Any]
"""As `register/op_def.h` writes them."""


@dataclass(frozen=True)
class Port:
    """One input or output."""

    name: str
    kind: Literal["required", "optional", "dynamic"]
    scalar: Literal["scalar", "list"] | None = None
    """Whether aclnn takes it as an `aclScalar` or an `aclScalarList`."""
    value_depend: bool = False
    """Whether it is marked `ValueDepend`, so that aclnn takes it as an array of the host's."""
    values_needed: bool = False
    """Whether InferShape and tiling see its values."""
    shape_is_computed: bool = False
    shape_follows: str | None = None


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str
    """As the OpDef's method: `Bool`, `Int`, `Float`, `String`, `ListBool`, `ListInt`, `ListFloat` or `ListListInt`."""
    required: bool
    default: Any = None


class Column(NamedTuple):
    """One combination that the operator is built for. Each tuple lists the inputs, and then the outputs."""

    dtypes: tuple[str, ...]
    formats: tuple[str, ...]
    initial: tuple[float | None, ...]
    """Each `InitValue`."""


@dataclass(frozen=True)
class Definition:
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attributes: tuple[Attribute, ...]
    columns: tuple[Column, ...]
    settings: Mapping[str, str]
    """What `ExtendCfgInfo` says for the chip."""
    infers_shapes: bool
    launches_when_empty: bool

    @property
    def ports(self) -> tuple[Port, ...]:
        return (*self.inputs, *self.outputs)


def compute_units(chip: Chip) -> tuple[str, ...]:
    """The names by which an OpDef may mean the chip."""
    return (f"ascend{chip.family.lower()}", *(["ascend910_95"] if chip.family == "950" else []))


def not_for(name: str, chip: Chip, units: Sequence[str]) -> UnsupportedError:
    listed = ", ".join(dict.fromkeys(units)) or "no chip"
    return UnsupportedError(f"{name} is defined for {listed}, and {chip.name} is {compute_units(chip)[0]}")


def read_definition(name: str, answer: _Notes, chip: Chip) -> Definition:
    notes = answer["definition"]
    chips = {unit.lower(): config for unit, config in notes.get("chips", {}).items()}
    config = next((chips[unit] for unit in compute_units(chip) if unit in chips), None)
    if config is None:
        raise not_for(name, chip, list(chips))
    inputs, outputs = (_merged(notes.get(side, {}), config.get(side, {})) for side in ("inputs", "outputs"))
    attributes = [
        Attribute(key, each.get("type", "Int"), each.get("kind", _REQUIRED) == _REQUIRED, _default(each))
        for key, each in notes.get("attributes", {}).items()
    ]
    return Definition(
        name,
        tuple(_port(*each, answer["values_needed"] >> index & 1, 0) for index, each in enumerate(inputs.items())),
        tuple(_port(*each, 0, answer["shapes_computed"] >> index & 1) for index, each in enumerate(outputs.items())),
        tuple(attributes),
        tuple(dict.fromkeys(_columns(name, [*inputs.items(), *outputs.items()]))),
        config.get("settings", {}),
        bool(answer["infers_shapes"]),
        bool(notes.get("launches_when_empty")),
    )


def _default(attribute: _Notes) -> Any:
    convert = {"Bool": bool, "Float": float}.get(attribute.get("type", "").removeprefix("List"))
    value = attribute.get("default")
    if value is None or convert is None:
        return value
    return list(map(convert, value)) if isinstance(value, list) else convert(value)


def _merged(general: _Notes, for_chip: _Notes) -> dict[str, _Notes]:
    merged = dict(general)
    for name, own in for_chip.items():
        rivals = {"dtypes": "any_dtype", "any_dtype": "dtypes", "formats": "any_format", "any_format": "formats"}
        merged[name] = {key: each for key, each in general.get(name, {}).items() if rivals.get(key) not in own} | own
    return merged


def _port(name: str, notes: _Notes, values_needed: int, shape_is_computed: int) -> Port:
    kind = notes.get("kind", _REQUIRED)
    if kind not in (_OPTIONAL, _REQUIRED, _DYNAMIC):
        raise NotModelledError(f"npurig does not model the ParamType IGNORE or VIRTUAL, which '{name}' has")
    return Port(
        name,
        "optional" if kind == _OPTIONAL else "dynamic" if kind == _DYNAMIC else "required",
        notes.get("scalar"),
        "value_depend" in notes,
        "value_depend" in notes or bool(values_needed),
        "shape_is_computed" in notes or bool(shape_is_computed),
        notes["follows"] if notes.get("follows_in") in (_FOLLOWS_ALL, _FOLLOWS_SHAPE) else None,
    )


def _columns(name: str, ports: list[tuple[str, _Notes]]) -> Iterator[Column]:
    """Lists are read side by side. `DataTypeList` and `FormatList` combine with everything else."""
    dtypes = _Choices(name, ports, "dtypes", "any_dtype", _FOLLOWS_DTYPE, None)
    formats = _Choices(name, ports, "formats", "any_format", _FOLLOWS_FORMAT, FORMATS.index("ND"))
    lengths = (dtypes.lengths | formats.lengths) - {1}
    if len(lengths) > 1:
        raise InputError(f"{name}: the lists of its OpDef have {' and '.join(map(str, sorted(lengths)))} entries")
    count = max(lengths, default=1)
    if count * dtypes.combinations * formats.combinations > MAX_COLUMNS:
        raise NotModelledError(f"{name} is defined for more than {MAX_COLUMNS:,} combinations of types and formats")
    for index in range(count):
        given = (each.get("initial") for _, each in ports)
        initial = tuple(each[min(index, len(each) - 1)] if isinstance(each, list) else each for each in given)
        for types, layouts in itertools.product(dtypes.of(index), formats.of(index)):
            yield Column(
                tuple(TYPES_BY_NUMBER[each].name for each in types), tuple(FORMATS[each] for each in layouts), initial
            )


class _Choices:
    """The types of all tensors, or their formats."""

    def __init__(
        self, name: str, ports: list[tuple[str, _Notes]], listed: str, any_of: str, follows: int, default: int | None
    ) -> None:
        names = [each for each, _ in ports]
        self._leaders: list[int] = []
        self._lists: list[tuple[list[int], bool]] = []
        for index, (port, notes) in enumerate(ports):
            to = notes.get("to") if default is None else None
            leader = notes["follows"] if notes.get("follows_in") in (_FOLLOWS_ALL, follows) else to
            self._leaders.append(names.index(leader) if leader in names else index)
            own = [to] if isinstance(to, int) else notes.get(listed) or notes.get(any_of) or [default]
            if self._leaders[-1] != index:
                own = [0]
            elif own == [None]:
                raise InputError(f"{name}: its OpDef gives '{port}' no DataType")
            self._lists.append((own, listed not in notes))
        self.lengths = {len(own) for own, is_free in self._lists if not is_free}
        self.combinations = math.prod(len(own) for own, is_free in self._lists if is_free)

    def of(self, index: int) -> Iterator[list[int]]:
        for chosen in itertools.product(*(own if is_free else [own[index % len(own)]] for own, is_free in self._lists)):
            yield [chosen[self._leaders[leader]] for leader in self._leaders]
