"""`TCubeTiling`, the configs, and whether a tiling fits the chip."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from npurig.toolchain import cube_tiling
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube.fractals import ROWS, whole
from npurig_emulator.ascendc.hardware.cube.memories import CAPACITIES
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Site
from npurig_emulator.ascendc.library.core.buffers import l1_bytes_taken
from npurig_emulator.ascendc.library.cube.products import SUMS_OF
from npurig_emulator.ascendc.library.matmul.headers import text_of

_CONSTANT_FIELDS = [each for each in cube_tiling.FIELDS if each not in cube_tiling.RESERVED]
LIBRARY = Library(
    "",
    f"""
    {cube_tiling.STRUCT}
    namespace npurig_matmul_configs {{
    {text_of("configs.h")}
    struct MatmulApiStaticTiling {{
        int32_t {", ".join(f"{each} = -1" for each in _CONSTANT_FIELDS)};
        MatmulConfig cfg = CFG_NORM;
    }};
    }}
    """,
)
Tiling = Mapping[str, int]
_IN_UB, _IN_L1 = ("VECIN", "VECOUT", "VECCALC", "LCM"), ("TSCM", "A1", "B1", "C1")
_N_BUFFER_TILES = 3
_POSITIVE = ("baseM", "baseN", "baseK", "stepM", "stepN", "depthA1", "depthB1")


class Kind(NamedTuple):
    """A `MatmulType`."""

    position: str
    source: str
    format: str
    layout: str
    may_transpose: bool
    is_shared: bool
    element: types.Scalar

    @property
    def bits(self) -> int:
        return 4 if self.element.name == "int4b_t" else 8 * self.element.size

    @property
    def is_in_l1(self) -> bool:
        return self.position in _IN_L1

    @property
    def comes_from_ub(self) -> bool:
        return self.source in _IN_UB

    @property
    def is_in_ub(self) -> bool:
        return self.position in _IN_UB


class Form(NamedTuple):
    """All that an object's `Init` settles. `site` is that call."""

    site: Site
    a: Kind
    b: Kind
    c: Kind
    bias: Kind
    config: Mapping[str, Any]
    tiling: Tiling
    policy: str
    called_back: str
    """The names of the operands that the kernel's own functions copy into L1."""

    @property
    def has_single_tiles(self) -> bool:
        return self.config["scheduleType"] != "OUTER_PRODUCT" and not self.config["doSpecialMDL"]

    @property
    def halves_rows(self) -> bool:
        """With both operands shared, a 950 gives half of each tile's rows to each vector core's UB."""
        is_in_rows = self.c.format in ("ND", "ND_ALIGN") and self.a.layout == "NONE"
        return self.site.chip.arch == 3510 and self.a.is_shared and self.b.is_shared and self.c.is_in_ub and is_in_rows

    @property
    def sums(self) -> types.Scalar:
        return types.SCALARS[SUMS_OF[self.site.chip.arch][self.a.element.name]]


def _as_stored(kind: Kind) -> Kind:
    """A matrix in L1 is read as Nz, even if its type says that it has rows."""
    if kind.format not in ("ND", "ROW_MAJOR"):
        return kind
    return kind._replace(format="NZ" if kind.is_in_l1 else "ND")


def form_of(site: Site, described: Mapping[str, Any], given: Tiling) -> Form:
    """A constant beats the tiling's field of its name."""
    constants = dict(described["constants"])
    config = constants.pop("cfg")
    kinds = (Kind(**described[name.lower()], element=site.element(name)) for name in ("A", "B", "C", "Bias"))
    a, b, c, bias = map(_as_stored, kinds)
    tiling = {**given, **{name: value for name, value in constants.items() if value != -1}}
    called_back = "".join(name for name in "AB" if described[f"copies_{name.lower()}"])
    form = Form(site, a, b, c, bias, config, tiling, described["policy"], called_back)
    if form.policy == "N_BUFFER_33" and not config["doMultiDataLoad"]:
        raise site.place.compile_error("NBuffer33MatmulPolicy needs an MDL config")
    for what in _not_modelled(form, described):
        raise site.place.not_modelled(what)
    return form


def _not_modelled(form: Form, described: Mapping[str, Any]) -> Iterator[str]:
    chip, left, right = form.site.chip, form.a.element.name, form.b.element.name
    if chip.arch not in SUMS_OF:
        yield f"Matmul on the {chip.family}"
    if described["copies_out"]:
        yield "a MatmulCallBackFunc that copies the result out"
    if form.policy == "OTHER":
        yield "a MatmulPolicy of the kernel's own"
    if form.policy == "SPLIT_M" and not form.halves_rows:
        yield "SplitMMatmulPolicy, except on a 950 with both operands shared and rows in the UB as the result"
    is_plain = (form.config["doNorm"] or form.config["doMultiDataLoad"]) and form.a.layout == "NONE"
    if (form.called_back or form.policy != "DEFAULT") and not is_plain:
        yield "a policy or a callback in a batch, or with a config other than Norm or MDL"
    if form.called_back and (form.config["enableStaticPadZeros"] or form.policy == "N_BUFFER_33"):
        yield "a callback with enableStaticPadZeros or NBuffer33MatmulPolicy"
    for name in form.called_back:
        if (position := (form.a if name == "A" else form.b).position) != "GM":
            yield f"a callback for Matmul's {name} at TPosition::{position}"
    yield from (f"Matmul's {name}" for name in ("intraBlockPartSum", "isCO1Shared") if form.config[name])
    if form.config["bmmOutMode"] != "SINGLE_BATCH":
        yield "Matmul's bmmOutMode"
    if left not in SUMS_OF[chip.arch] or not (left == right or left[:3] == right[:3] == "fp8"):
        yield f"Matmul of {left} and {right} on the {chip.family}"
    by_columns = ("COLUMN_MAJOR",) if chip.arch == 3510 else ()
    for name, kind, others in (("A", form.a, ("VECTOR",)), ("B", form.b, ()), ("C", form.c, ("ND_ALIGN",))):
        if kind.format not in ("ND", "NZ", *by_columns, *others) or (kind.is_in_l1 and kind.format != "NZ"):
            yield f"Matmul's {name} as CubeFormat::{kind.format} at TPosition::{kind.position} on the {chip.family}"
        if not (kind.position == "GM" or kind.is_in_ub or (kind.position == "CO1" if name == "C" else kind.is_in_l1)):
            yield f"Matmul's {name} at TPosition::{kind.position}"


def require_fits(form: Form) -> None:
    """Only what breaks a product is held against a tiling. Huawei's own planner bends the rest of its page."""
    tiling, place = form.tiling, form.site.place
    is_mdl = form.config["doMultiDataLoad"] or form.config["doSpecialMDL"]
    for name in (*_POSITIVE, *(("stepKa", "stepKb") if is_mdl else ())):
        if tiling[name] <= 0:
            raise place.finding("bad-tiling", f"{name} is {tiling[name]}, and must be above 0")
    for fault in (*_too_large(form), *(_mdl_faults(form) if is_mdl else ())):
        place.report("bad-tiling", fault)


def _cached_bytes(form: Form) -> int:
    """What the operands' tiles take of L1. A batch has rules of its own."""
    tiling = form.tiling
    left = 0 if form.a.is_in_l1 else tiling["baseM"] * tiling["depthA1"] * form.a.bits
    right = 0 if form.b.is_in_l1 else tiling["baseN"] * tiling["depthB1"] * form.b.bits
    return (left + right) * tiling["baseK"] // 8 if form.a.layout == "NONE" else 0


def _too_large(form: Form) -> Iterator[str]:
    tiling, room = form.tiling, CAPACITIES[form.site.chip.arch]
    m, n, k = tiling["baseM"], tiling["baseN"], tiling["baseK"]
    left, right = m * k * form.a.bits // 8, n * k * form.b.bits // 8
    copies = 2 if tiling["dbL0A"] == tiling["dbL0B"] == 2 else 1
    # A constant tiling allows for a bias whether or not there is one, so that is left to where one is added.
    needs = {
        "l0a": (left * copies, f"{copies} of baseM x baseK"),
        "l0b": (right * copies, f"{copies} of baseK x baseN"),
        "l0c": (m * n * 4 * (2 if tiling["dbL0C"] == 2 else 1), f"dbL0C = {tiling['dbL0C']} of baseM x baseN"),
        "l1": (_cached_bytes(form), f"depthA1 = {tiling['depthA1']} and depthB1 = {tiling['depthB1']}"),
    }
    for space, capacity in room.items():
        size, what = needs.get(space, (0, ""))
        if size > capacity:
            yield f"with base tiles of {m} x {n} x {k}, {what} take {size} bytes, and {space.upper()} has {capacity}"
    for axis in "MNK":
        unit = min(ROWS, 8 * BLOCK_BYTES // form.a.bits) if axis == "K" else ROWS
        if (base := tiling[f"base{axis}"]) % unit and tiling[f"singleCore{axis}"] > base:
            yield f"base{axis} is {base}, and must be a multiple of {unit}"


def _mdl_faults(form: Form) -> Iterator[str]:
    tiling = form.tiling
    for depth, across, along, kind in (("depthA1", "stepM", "stepKa", form.a), ("depthB1", "stepN", "stepKb", form.b)):
        loaded = tiling[across] * tiling[along]
        if not kind.is_in_l1 and tiling[depth] not in (loaded, 2 * loaded):
            yield f"{depth} is {tiling[depth]}, and MDL needs once or twice {across} x {along} = {loaded}"


def require_room_in_l1(core: Core, form: Form, site: Site) -> None:
    """Beside the buffers of the kernel's pipe on this core."""
    cached, taken, room = _cached_bytes(form), l1_bytes_taken(core), CAPACITIES[site.chip.arch]["l1"]
    if cached <= room < cached + taken:
        detail = f"the Matmul's tiles take {cached} bytes of L1 and the kernel's buffers {taken}, and it has {room}"
        site.place.report("bad-tiling", f"{detail}. Tell the planner with SetBufferSpace")


def _n_buffer_faults(tiling: Tiling, m: int, k: int) -> Iterator[str]:
    """All of A stays in L1, as three by three tiles at most."""
    down, deep = whole(m, tiling["baseM"]), whole(k, tiling["baseK"])
    if not down <= tiling["stepM"] <= _N_BUFFER_TILES:
        yield f"stepM is {tiling['stepM']}, and must cover the {down} tiles along M"
    if not deep <= tiling["stepKa"] == tiling["stepKb"] <= _N_BUFFER_TILES:
        yield f"stepKa and stepKb are {tiling['stepKa']} and {tiling['stepKb']}, and must both cover {deep} tiles"


def require_covers(form: Form, extent: tuple[int, int, int], site: Site, *, adds_bias: bool) -> None:
    """The rules that depend on the product at hand."""
    tiling, place = form.tiling, site.place
    if min(extent) <= 0:
        raise place.finding("bad-tiling", "this product is {} x {} x {}, and each must be above 0".format(*extent))
    if adds_bias and not tiling["isBias"]:
        place.report("bad-tiling", "SetBias was called, and the tiling's isBias is 0, so the bias has no room in L1")
    if adds_bias and (size := 4 * min(tiling["baseN"], extent[1])) > (room := CAPACITIES[site.chip.arch]["bt"]):
        place.report("bad-tiling", f"a tile's biases take {size} bytes, and the bias table has {room}")
    if not form.config["doMultiDataLoad"]:
        return
    for fault in _n_buffer_faults(tiling, extent[0], extent[2]) if form.policy == "N_BUFFER_33" else ():
        place.report("bad-tiling", f"{fault}, up to {_N_BUFFER_TILES}, under NBuffer33MatmulPolicy")
    for axis, along, size, kind in (("M", "stepKa", extent[0], form.a), ("N", "stepKb", extent[1], form.b)):
        takes_turns = whole(extent[2], tiling["baseK"]) > tiling[along] and not kind.is_in_l1
        if takes_turns and tiling[f"step{axis}"] > 1 and size > tiling[f"base{axis}"]:
            place.report(
                "bad-tiling", f"with an MDL config, step{axis} must be 1 unless {along} x baseK covers all of K"
            )
