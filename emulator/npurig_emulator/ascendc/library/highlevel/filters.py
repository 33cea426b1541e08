"""`DropOut`, and the `Select` whose mask has an element for each element."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Values, all_known
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.matrices import (
    FLOAT,
    Matrix,
    MatrixWork,
    dense,
    each_part,
    element,
    on_950,
    require_whole_blocks,
    round_up,
)
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, add_overloads, rounded, wide

_AXES = "uint32_t firstAxis = 0, srcLastAxis = 0, maskLastAxis = 0;"
LIBRARY = Library(
    "AscendC",
    "".join(
        f"struct {name} {{ {name}() {{}} {_AXES} }};" for name in ("DropOutShapeInfo", "SelectWithBytesMaskShapeInfo")
    ),
)
_BYTE = np.dtype(np.uint8)
_PADDED_BYTES, _BYTES, _BITS, _PADDED_BITS = 1, 2, 3, 4
"""The values of `dropOutMode`."""


def _chosen(mask: Values, if_set: Values, if_clear: Values) -> Values:
    """An undefined element that is not chosen does no harm."""
    data = np.where(mask.data != 0, if_set.data, if_clear.data)
    if if_set.known is None and if_clear.known is None:
        return Values(data, mask.known)
    flags = (True if each.known is None else each.known for each in (if_set, if_clear))
    return Values(data, all_known(mask.known, np.where(mask.data != 0, *flags)))


def _inferred_mode(columns: int, mask_columns: int) -> int:
    if columns <= mask_columns:
        return _BYTES if columns == mask_columns else _PADDED_BYTES
    return _BITS if columns == 8 * mask_columns else _PADDED_BITS


def _drop_out(site: Site) -> Run:
    dtype, is_950 = element(site, 0, "f16 f32", "bf16"), on_950(site)
    if site.value("mode") > _PADDED_BITS:
        raise site.place.not_modelled(f"DropOut with a dropOutMode of {site.value('mode')}")

    def run(core: Core, to: Tensor, source: Tensor, mask: Tensor, shared: Any, kept: float, shape: list[int]) -> None:
        rows, columns, mask_columns = shape
        mode = site.value("mode") or _inferred_mode(columns, mask_columns)
        is_padded, in_bits = mode in (_PADDED_BYTES, _PADDED_BITS), mode >= _BITS
        if is_padded:
            require_whole_blocks(site, mask_columns, _BYTE)
        else:
            rows, columns = 1, rows * columns
        used = -(-columns // 8) if in_bits else columns
        least = 256 if in_bits else 512
        with MatrixWork(core, site, shared, scratch=0 if is_950 else least, touches=least if in_bits else None) as work:
            x = work.load(source, dtype, dense(rows, columns))
            flags = work.load(mask, _BYTE, Matrix(rows, used, mask_columns if is_padded else used))
            if in_bits:
                known = None if flags.known is None else flags.known.repeat(8, axis=1)
                flags = Values(np.unpackbits(flags.data, axis=1, bitorder="little"), known)
                x = _chosen(each_part(lambda part: part[:, :columns], flags), x, Values(np.zeros((), dtype)))
            else:  # a byte multiplies, so a dropped infinity gives NaN
                x = Values(rounded(core, wide(x.data) * flags.data, dtype), all_known(x.known, flags.known))
            gain = float((FLOAT.type(1) / kept).astype(dtype))
            work.store(to, dtype, dense(rows, columns), Values(wide(x.data) * gain, x.known))
            if is_padded and not is_950:  # it packs the mask in place
                work.spoil(mask, _BYTE, rows * used)

    return run


add_overloads(
    LIBRARY,
    "template <class T, bool prepared = false, uint32_t mode = 0> void DropOut",
    [TENSOR, TENSOR, SCRATCH, f"?{SCRATCH}", "float kept", "const DropOutShapeInfo&"],
    _drop_out,
)


def _select(site: Site, tensor_first: bool) -> Run:
    dtype, mask_type = element(site, 0, "f16 f32"), site.element("U").dtype
    if mask_type.kind not in "biu" or mask_type.itemsize > 4:
        raise site.place.not_modelled(f"{site.name} with a mask of {site.element('U')}")
    mask_type, reuses, is_950 = np.dtype(f"u{mask_type.itemsize}"), site.value("reuses"), on_950(site)

    def run(core: Core, to: Tensor, first: Any, second: Any, mask: Tensor, shared: Tensor, shape: list[int]) -> None:
        (rows, columns, mask_columns), (source, number) = shape, (first, second) if tensor_first else (second, first)
        require_whole_blocks(site, columns, dtype)
        is_padded = columns != mask_columns
        if is_padded:
            require_whole_blocks(site, mask_columns, mask_type)
        packed = round_up(rows * columns * mask_type.itemsize, 32) if is_padded and not reuses else 0
        whole = source.size // dtype.itemsize
        least, most = (packed + max(1024, 512 + 2 * round_up(count, 32)) for count in (min(whole, 4096), whole))
        with MatrixWork(core, site, shared, scratch=0 if is_950 else least, touches=most) as work:
            flags = work.load(mask, mask_type, Matrix(rows, columns, mask_columns))
            sides = work.load(source, dtype, dense(rows, columns)), Values(np.array(number, dtype))
            work.store(to, dtype, dense(rows, columns), _chosen(flags, *(sides[::-1] if tensor_first else sides)))
            if whole > rows * columns and not is_950:  # it goes by the size of the source, and not by the shape
                work.spoil(to, dtype, whole)
            if is_padded and reuses and not is_950:
                work.spoil(mask, mask_type, rows * columns)

    return run


for _name in ("Select", "SelectWithBytesMask"):
    for _sides in (f"{TENSOR}, T", f"T, {TENSOR}"):
        LIBRARY.call(
            f"template <class T, class U, bool reuses = true> void {_name}({TENSOR}, {_sides}, const LocalTensor<U>&, "
            f"{SCRATCH}, const SelectWithBytesMaskShapeInfo&)"
        )(partial(_select, tensor_first=_sides.endswith("T")))
