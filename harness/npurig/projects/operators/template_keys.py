"""What a kernel's source says of its tiling keys. As in CANN's build, the preprocessor alone reads it."""

from __future__ import annotations

import ast
import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from npurig.device.chips import Chip
from npurig.device.commands import Source
from npurig.device.errors import NotModelledError
from npurig.projects.headers import own_headers
from npurig.toolchain.includes import read_alone
from npurig.toolchain.tensor_types import FORMAT_MACROS, TENSOR_TYPES, TYPES_BY_NUMBER

_KINDS = ("BOOL", "DTYPE", "DATATYPE", "FORMAT", "UINT", "KERNEL_TYPE")
_CCE_VERSIONS = {3510: 310, 2201: 220, 2002: 200, 3002: 300}
_RANGE, _LIST = 0, 1
_OF_A_TENSOR = 100_000_000
_MARKS = """
#define TILING_KEY_IS(key) (npurig_key == (key))
#define TILING_KEY_LIST(...) npurig_keys(__VA_ARGS__)
#define ASCENDC_TPL_ARGS_DECL(name, ...) @DECLARED __VA_ARGS__ @END
#define ASCENDC_TPL_ARGS_SEL(...) @SELECTED __VA_ARGS__ @END
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) @[CORES, , __VA_ARGS__]
#define ASCENDC_TPL_SHARED_KERNEL_TYPE_SEL(name, ...) @[KERNEL_TYPE, name, __VA_ARGS__]
""" + "".join(
    f"#define ASCENDC_TPL_{kind}_{use}(name, ...) @[{kind}, name, __VA_ARGS__]\n"
    for kind in _KINDS
    for use in ("DECL", "SEL")
    if (kind, use) != ("KERNEL_TYPE", "SEL")
)
_OPERATORS: dict[type, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.floordiv},
    **{ast.LShift: lambda value, bits: value << min(bits, 64), ast.BitOr: operator.or_},
}


class _Parameter(NamedTuple):
    kind: str
    bits: int
    values: list[int]


class Instance(NamedTuple):
    arguments: tuple[str, ...] = ()
    """Of the entry's template."""
    kernel_type: str | None = None


class Keys:
    def __init__(self, source: Source, chip: Chip) -> None:
        constants = own_headers()["npurig/template_constants.h"]
        self._kernel_types = {int(n): name for name, n in re.findall(r"TPL_((?:AI|MIX|VEC)\w+) (\d+)", constants)}
        version = _CCE_VERSIONS[chip.arch]
        macros = {"__CCE_AICORE__": version, "__NPU_ARCH__": chip.arch, "ASCENDC_TPL_KERNEL": 1}
        if chip.arch in (2201, 3510):
            macros |= dict.fromkeys((f"__DAV_C{version}__", f"__DAV_C{version}_VEC__", "__DAV_VEC__"), 1)
        numbers = {each.constant: each.number for each in TENSOR_TYPES.values()} | FORMAT_MACROS
        macros |= numbers | {f"C_{name}": number for name, number in numbers.items()}
        first = constants + _MARKS + "".join(f"#define {name} {value}\n" for name, value in macros.items())
        texts = {**source.includes, source.name: source.text}
        defines = [each for each in source.options if each.startswith("-D")]
        self._name = source.name
        self.code = read_alone(source.name, texts, first, [*defines, "-E", "-P"]).output.decode(errors="replace")
        declared = re.findall(r"@DECLARED([^@]*(?:@\[[^@]*)*)@END", self.code)
        self._parameters = [self._parameter(*each) for each in _entries(declared[-1])] if declared else []
        self._selections = re.findall(r"@SELECTED([^@]*(?:@\[[^@]*)*)@END", self.code)
        written = re.findall(r"npurig_key == \((.*?)\)\)", self.code)
        written += [key for each in re.findall(r"npurig_keys\((.*?)\)", self.code) for key in each.split(",")]
        self._tested = [_number(each) for each in written]
        self._are_all_tested = not any(re.search(r"#\s*(?:el)?if\b.*TILING_KEY_IS", each) for each in texts.values())

    @property
    def struct(self) -> str | None:
        """The one that `REGISTER_TILING_DEFAULT` names."""
        found = re.search(r"\bREGISTER_TILING_DEFAULT\s*\(\s*([^()]*?)\s*\)", self.code)
        return found[1] if found else None

    def instance(self, key: int) -> Instance | None:
        """None if no kernel is built for the key."""
        if not self._parameters:
            is_known = self._tested and self._are_all_tested and None not in self._tested
            return None if is_known and key not in self._tested else Instance()
        values = []
        for kind, bits, listed in self._parameters:
            key, code = divmod(key, 1 << bits)
            if kind == "UINT" and code >= len(listed):
                return None
            values.append(listed[code] if kind == "UINT" else code)
        for choices, cores in map(self._choices, self._selections if not key else ()):
            if all(value in each or max(each) >= _OF_A_TENSOR for value, each in zip(values, choices, strict=False)):
                return self._instance(values, cores)
        return None

    def examples(self) -> Iterator[int]:
        """The keys that are built, as far as the source lists them. Those of different selections come first."""
        if not self._parameters:
            yield from [each for each in dict.fromkeys(self._tested) if each is not None] or [0]
            return
        products = (itertools.product(*self._choices(each)[0]) for each in self._selections)
        for values in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*products))):
            key = 0
            for value, (kind, bits, listed) in reversed([*zip(values, self._parameters, strict=False)]):
                key = key << bits | (listed.index(value) if kind == "UINT" and value in listed else value % 256)
            yield key

    def _instance(self, values: Sequence[int], cores: int | None) -> Instance:
        arguments = []
        for value, (kind, _, _) in zip(values, self._parameters, strict=True):
            arguments.append(TYPES_BY_NUMBER[value].spelling if kind == "DATATYPE" else str(value))
            cores = value if kind == "KERNEL_TYPE" else cores
        return Instance(tuple(arguments), None if cores is None else self._kernel_types.get(cores))

    def _choices(self, selection: str) -> tuple[list[list[int]], int | None]:
        entries = [(kind, self._numbers(words)) for kind, words in _entries(selection)]
        choices = [_listed(values) if kind == "UINT" else values for kind, values in entries if kind != "CORES"]
        return choices, next((values[0] for kind, values in entries if kind == "CORES"), None)

    def _parameter(self, kind: str, words: list[str]) -> _Parameter:
        if kind != "UINT":
            return _Parameter(kind, 1 if kind == "BOOL" else 8, [])
        bits, *values = self._numbers(words)
        return _Parameter(kind, bits, _listed(values))

    def _numbers(self, words: list[str]) -> list[int]:
        values = [_number(each) for each in words]
        if None in values:
            word = words[values.index(None)]
            raise NotModelledError(
                f"{self._name}: '{word}' in an ASCENDC_TPL list is no number once macros are expanded"
            )
        return [each for each in values if each is not None]


def _entries(text: str) -> Iterator[tuple[str, list[str]]]:
    for entry in re.findall(r"@\[([^\]]*)\]", text):
        kind, _, *words = (each.strip() for each in entry.split(","))
        yield kind, [each for each in words if each]


def _listed(written: list[int]) -> list[int]:
    """An integer's values are a list, or a count of ranges and their bounds, which a list may follow."""
    form, *rest = written
    if form == _LIST:
        return rest
    bounds, others = rest[1 : 1 + 2 * rest[0]], rest[1 + 2 * rest[0] :]
    ranges = (range(low, min(high, low + 65_535) + 1) for low, high in zip(bounds[::2], bounds[1::2], strict=False))
    return [*itertools.chain(*ranges), *([] if form == _RANGE else others)]


def _number(text: str) -> int | None:
    def value(node: ast.expr) -> int:
        if isinstance(node, ast.BinOp):
            return int(_OPERATORS[type(node.op)](value(node.left), value(node.right)))
        return operator.index(ast.literal_eval(node))

    plain = re.sub(r"(?i)\b(0x[0-9a-f]+|\d+)[ul]*\b", r"\1", text).replace("true", "1").replace("false", "0")
    try:
        return value(ast.parse(plain.strip(), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, TypeError, ZeroDivisionError):
        return None
