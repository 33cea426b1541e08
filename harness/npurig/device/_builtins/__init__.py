"""The definitions of CANN's own operators, which `device.ops` offers. The emulator holds their bodies."""

from npurig.device._builtins import _arithmetic, _lookup, _tables
from npurig.device._operator import Operator

BUILTIN_OPERATORS: dict[str, Operator] = {
    operator.name: operator for module in (_arithmetic, _lookup, _tables) for operator in module.OPERATORS
}
