"""The kernel that an operator's build puts around the user's, to tell the library where the workspace lies."""

from __future__ import annotations

from collections.abc import Sequence

from npurig.device.chips import Chip
from npurig.device.commands import Source

WHOLE_BUILD = "__NPURIG_WHOLE_BUILD__"
"""A macro that says that those of every tensor were given, so that any other is missing in CANN's build too."""
_FILE = "operator_entry.asc"


def system_workspace(chip: Chip) -> int:
    """How many bytes of a workspace come before the user's part."""
    return (2 if chip.arch == 2002 else 16) << 20


def with_entry(
    source: Source,
    chip: Chip,
    name: str,
    called: str,
    parameters: Sequence[tuple[str, str]],
    *,
    before: str = "",
    first: str = "",
) -> Source:
    """Each parameter is a type and a name. The last but one is the user's part of the workspace.

    `before` is text that precedes the user's, and `first` opens the body.
    """
    names = [each for _, each in parameters]
    lines = [
        '#include "kernel_operator.h"',
        before,
        '#pragma push_macro("__global__")',
        "#undef __global__",
        "#define __global__ inline",
        f'#include "{source.name}"',
        '#pragma pop_macro("__global__")',
        *(f"#undef {each}" for each in (name, *names)),
        f'extern "C" __global__ __aicore__ void {name}({", ".join(map(" ".join, parameters))})',
        "{",
        first,
        f"    AscendC::SetSysWorkspaceForce((GM_ADDR){names[-2]} - {system_workspace(chip)});",
        f"    ::{called.removeprefix('::')}({', '.join(names)});",
        "}\n",
    ]
    return Source("\n".join(lines), _FILE, {**source.includes, source.name: source.text}, source.options)
