"""Finding and reading single files of source."""

from __future__ import annotations

import difflib
import io
import ntpath
import re
from collections.abc import Iterable
from pathlib import Path

from npurig.device.errors import InputError
from npurig.files.paths import files_under

MAX_SOURCE_CHARACTERS = 8_000_000
COMMENT = r"//(?:\\\n|[^\n])*|/\*[\s\S]*?\*/"
LITERAL = (
    r'(?P<literal>\b(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\([\s\S]*?\)(?P=fence)"'
    r"""|"(?:\\[\s\S]|[^"\\\n])*"|'(?:\\.[^'\n]*|[^'\\\n])')"""
)
"""A string or a character. A pattern that works on code passes over these."""
_WIDE_SPACE = re.compile(rf"({COMMENT})|[\xa0\u3000]|{LITERAL}")
CANN_HEADER = re.compile(
    r"kernel_(operator|\w+_intf|struct_\w+|common|tensor|tpipe|type|base_types|utils|event|log|macros|reg|api)\.h$"
    r"|(cpu_debug_launch|tikicpulib|ascendc_ops)\.h$|aclrtlaunch_\w+\.h$"
    r"|(acl|aclnn|ascendc|kernel_tiling|(basic|adv|simt|c|tensor|aicpu)_api|reg_compute|micro_api)/"
    r"|impl/dav_\w+/|(utils/|lib/)?(std/(algorithm|cmath|tuple|type_traits|utility)|debug/asc_\w+|base/sys_\w+)\.h$"
    # A project may well have folders of these names too.
    r"|op_kernel/(platform_util|math_util|load_store_utils)\.h$"
    r"|matmul/(tiling|matmul|matmul_config|matmul_intf)\.h$|utils/init_global_memory\.h$"
    r"|platform/platform_(info|ascendc)\.h$"
    r"|tiling/(tiling_api\.h|template_argument\.h|platform/)|register/(tilingdata_base|op_def_registry)\.h$"
    r"|lib/((\w+/)*\w+_(intf|api)\.h$|utils/(types|init_global_memory)\.h$|(conv|conv_backprop|hccl|hcomm)/)"
    r"|lib/(activation|filter|index|math|matmul|matrix|normalization|pad|quantization|reduce|select|sort|transpose)/"
    r"|utils/tiling/(template_argument\.h$|platform/)|toolchain/slog\.h$|core_mng/roc/|op_frame/elemwise_frame\.h$"
)
"""The headers that CANN installs or that its build generates, as kernels name them."""
INCLUDE = re.compile(r'^([^\S\n]*#[^\S\n]*include[^\S\n]*)(["<])([^">\n\0]+)[">]', re.MULTILINE)


def read_text(path: Path) -> str:
    if path.is_dir():
        raise InputError(f"{path} is a folder: name the source files in it")
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    if path.stat().st_size > MAX_SOURCE_CHARACTERS:
        raise InputError(f"{path}: larger than {MAX_SOURCE_CHARACTERS:,} bytes")
    return plain_text(str(path), path.read_text(encoding="utf-8", errors="replace"))


def sources_under(folder: Path, *suffixes: str) -> list[Path]:
    return [each for each in files_under(folder, *suffixes) if each.is_file()]


def plain_text(file: str, text: str) -> str:
    """Without what editors add: a BOM, carriage returns, a final Ctrl-Z, and the wide spaces of pasted code."""
    if "\0" in text:
        raise InputError(f"{file}: holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
    text = io.StringIO(text.removeprefix("\ufeff").removesuffix("\x1a"), newline=None).read()
    if "\ufffd" in text:
        # The second byte of a GBK character may be a backslash, which must not join a comment to the next line.
        text = re.sub(r"(?<=[^\0-\x7f])\\$", "", text, flags=re.MULTILINE)
    return text if text.isascii() else _WIDE_SPACE.sub(lambda match: match["literal"] or match[1] or " ", text)


def nearest_file(written: str, paths: Iterable[str]) -> str | None:
    """The name, without its folder, that an `#include` may have misspelt."""
    name = ntpath.basename(written)
    return next(iter(difflib.get_close_matches(name, set(map(ntpath.basename, paths)) - {name}, 1, 0.85)), None)
