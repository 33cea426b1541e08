"""The headers that stand for CANN's in host code: each file under `include`, by its path there.

To model more, add a file. CANN's umbrella headers are generated, and take in every file of their folder.
"""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from npurig.toolchain import cube_tiling
from npurig.toolchain.tensor_types import FORMATS, TENSOR_TYPES
from npurig.toolchain.text import CANN_HEADER

FOLDER = "/npurig/include"
_UMBRELLAS = ("acl/acl.h", "tiling/tiling_api.h", "kernel_tiling/kernel_tiling.h")
_HOST_HEADER = re.compile(r"(aclnnop|aicpu|exe_graph|ge|graph|hccl|lib|platform|register|runtime|tiling)/|aclnn_")


@cache
def own_headers() -> dict[str, str]:
    home = Path(__file__).with_name("include")
    texts = {path.relative_to(home).as_posix(): path.read_text("utf-8") for path in sorted(home.rglob("*.h*"))}
    fields = " ".join(f"X({each})" for each in cube_tiling.FIELDS)
    texts["kernel_tiling/cube_tiling.h"] = (
        f"#pragma once\n#define NPURIG_CUBE_TILING_FIELDS(X) {fields}\n{cube_tiling.STRUCT}"
    )
    for umbrella in _UMBRELLAS:
        members = [name for name in texts if name.startswith(umbrella.partition("/")[0] + "/")]
        texts[umbrella] = "#pragma once\n" + "".join(f"#include <{name}>\n" for name in members)
    types = " ".join(f"X({each.constant}, {each.number}, {each.bits})" for each in TENSOR_TYPES.values())
    formats = " ".join(f"X(FORMAT_{name}, {number})" for number, name in enumerate(FORMATS))
    texts["npurig/enums.h"] = f"#define NPURIG_DATA_TYPES(X) {types}\n#define NPURIG_FORMATS(X) {formats}\n"
    return texts


def stand_in(written: str) -> str | None:
    """For one of CANN's that has no file here. A name that it would declare is refused where it is used."""
    if written.startswith("aclrtlaunch_"):
        return "#include <npurig/launch_by_name.h>\n"
    if written.startswith("simt_api/"):
        return "#include <npurig/simt.h>\n"
    if written == "platform/platform_ascendc.h":
        return f"#include <tiling/{written}>\n"
    if not (CANN_HEADER.match(written) or _HOST_HEADER.match(written)):
        return None
    if re.search(r"matmul/\w+_tiling\w*\.h$", written):
        return "#include <tiling/matmul/matmul_tiling.h>\n"
    if re.match(r"(adv_api|lib)/.*_tiling\w*\.h$", written):
        return "#include <tiling/tiling_api.h>\n"
    same_folder = (each for each in _UMBRELLAS if written.startswith(each.partition("/")[0] + "/"))
    return f"#include <{next(same_folder, 'kernel_tiling/kernel_tiling.h')}>\n"
