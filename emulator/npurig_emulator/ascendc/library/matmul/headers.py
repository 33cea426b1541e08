"""The C++ of Matmul, and what stands for each of its headers."""

from __future__ import annotations

import re
from importlib import resources

_HEADER = re.compile(r"(?:^|/)(?:(matmul_intf)|matmul/(?:matmul(?:_config|_client)?|(?:constant_)?tiling))\.h$")


def text_of(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def stand_in(written: str) -> str:
    """For one of CANN's headers. All but Matmul's are empty, since the precompiled header has their names."""
    if not (found := _HEADER.search(written)):
        return ""
    return ("#define __npurig_wants_matmul_alias\n" if found[1] else "") + text_of("interface.h")
