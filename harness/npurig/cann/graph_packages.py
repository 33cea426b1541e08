"""Whether CANN's Python packages have what the graph route calls.

Neither their presence nor CANN's version tells: 9.0 has them without some parts, and they come from three installers.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from functools import cache
from types import ModuleType

from npurig.device.chips import Chip
from npurig.device.errors import RigError, UnsupportedError
from npurig.runtime.operators import BUILTIN_OPERATORS
from npurig.runtime.worker import call_isolated, command_timeout

_FEATURE = "hash-table-operators"
_MODULES = ("ge.es", "ge.graph.tensor", "ge.graph.types", "ge.session", "ge.ge_global", "es_nn", "es_math")
_SYMBOLS = {
    name: operator._definition.symbol
    for name, operator in BUILTIN_OPERATORS.items()
    if operator._definition.route == "graph"
}
_EVICT = "hash_table_evict"  # it came later than the others, and `HashTable` does without it
_ADVICE = "GE graphs need the Python packages of CANN 9.1 or later"


def import_packages() -> dict[str, ModuleType]:
    # GE's guide pins protobuf 3.20. Ours is later, and runs code from an old protoc only in pure Python.
    os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")
    try:
        modules = {name: importlib.import_module(name) for name in _MODULES}
    except Exception as error:  # they load native libraries, and fail in many ways
        raise UnsupportedError(f"{_ADVICE}, and these do not import: {error}") from None
    parts = {
        "ge.session.Session.remove_graph": hasattr(modules["ge.session"].Session, "remove_graph"),
        "es_math.Bitcast": hasattr(modules["es_math"], "Bitcast"),
    }
    if absent := [name for name, present in parts.items() if not present]:
        raise UnsupportedError(f"{_ADVICE}, and these have no {' or '.join(absent)}")
    return modules


def absent_operators() -> list[str]:
    """Runs in a process of its own. It does not start GE, so it needs no card."""
    es_nn = import_packages()["es_nn"]
    return [name for name, symbol in _SYMBOLS.items() if not hasattr(es_nn, symbol)]


def graph_lacks(chip: Chip, environment: Mapping[str, str]) -> dict[str, str]:
    """As `BackendInfo.lacks`, for the CANN whose environment this is."""
    if _FEATURE not in chip.features:
        return {}
    return _probe(tuple(each for each in environment.items() if each[0] != "PYTEST_CURRENT_TEST"))


def without_graphs(reason: str) -> dict[str, str]:
    return dict.fromkeys((_FEATURE, *_SYMBOLS), reason)


@cache
def _probe(environment: tuple[tuple[str, str], ...]) -> dict[str, str]:
    try:
        absent = call_isolated(f"{__name__}:absent_operators", environment=dict(environment), timeout=command_timeout())
    except RigError as error:
        cause = str(error) if isinstance(error, UnsupportedError) else f"importing CANN's GE packages failed: {error}"
        return without_graphs(cause)
    reason = f"CANN's es_nn has no {' or '.join(_SYMBOLS[name] for name in absent)}"
    return dict.fromkeys(absent if set(absent) <= {_EVICT} else (_FEATURE, *absent), reason)
