"""The definitions of CANN's own operators, which `device.ops` offers. The emulator holds their bodies."""

from npurig.runtime.operator import Operator
from npurig.runtime.operators import arithmetic, hash_tables, lookup

BUILTIN_OPERATORS: dict[str, Operator] = {
    operator.name: operator for module in (arithmetic, lookup, hash_tables) for operator in module.OPERATORS
}
