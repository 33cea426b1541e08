"""The C API's register calls. Each issues the same instruction as a call of `AscendC::Reg`, and is written as that."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

_ELEMENTS = ("float", "half", "bfloat16_t", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32)))
_REGISTER = "AscendC::Reg::RegTensor<T>"

# A form has a letter for each parameter. The C API takes its sources by value, so they may be const or temporary.
_PARAMETERS = {
    "R": (f"{_REGISTER}& {{0}}", "{0}"),
    "r": (f"const {_REGISTER}& {{0}}", f"({_REGISTER}&){{0}}"),
    "M": ("vector_bool& {0}", "{0}"),
    "m": ("const vector_bool& {0}", "(vector_bool&){0}"),
    "s": ("std::common_type_t<T> {0}", "{0}"),
    "i": ("int16_t {0}", "{0}"),
    "n": ("uint32_t {0}", "{0}"),
    "p": ("__ubuf__ T* {0}", "{0}"),
}
_TESTS = ("eq", "ne", "lt", "le", "gt", "ge")
_FORMS = {
    "Rrm": {name.lower(): name for name in ("Abs", "Neg", "Not", "Relu", "Exp", "Ln", "Sqrt", "Duplicate")}
    | {f"reduce_{kind}": f"Reduce<AscendC::Reg::ReduceType::{kind.upper()}>" for kind in ("sum", "max", "min")},
    "Rrrm": {name.lower(): name for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "And", "Or", "Select")}
    | {"abs_sub": "AbsSub", "madd": "MulDstAdd"},
    "Rrsm": {f"{name.lower()}_scalar": f"{name}s" for name in ("Add", "Mul", "Max", "Min")}
    | {"leakyrelu": "LeakyRelu", "axpy": "Axpy"},
    "Rrim": {"shiftleft_scalar": "ShiftLefts", "shiftright_scalar": "ShiftRights"},
    "Rs": {"duplicate_scalar": "Duplicate", "arange": "Arange"},
    "Rsm": {"duplicate_scalar": "Duplicate"},
    "Mrrm": {test: f"Compare<T, AscendC::CMPMODE::{test.upper()}>" for test in _TESTS},
    "Mrsm": {f"{test}_scalar": f"Compares<T, AscendC::CMPMODE::{test.upper()}>" for test in _TESTS},
    "Mmm": {"not": "Not"},
    "Mmmm": {"and": "And", "or": "Or", "xor": "Xor", "select": "Select"},
    "Rp": {"loadalign": "LoadAlign", "load": "Load"},
    "prm": {"storealign": "StoreAlign"},
    "pr": {"store": "Store"},
    "prn": {"store": "Store"},
}


def _spelling(form: str, name: str, call: str) -> str:
    parameters = ", ".join(_PARAMETERS[letter][0].format(f"a{index}") for index, letter in enumerate(form))
    arguments = ", ".join(_PARAMETERS[letter][1].format(f"a{index}") for index, letter in enumerate(form))
    head = "inline" if set(form) <= {"M", "m"} else "template <class T>"
    return f"{head} void asc_{name}({parameters}) {{ AscendC::Reg::{call}({arguments}); }}"


def _masks(bits: int) -> str:
    return f"""
    #define asc_create_mask_b{bits}(pattern) AscendC::Reg::CreateMask<uint{bits}_t, pattern>()
    inline vector_bool asc_update_mask_b{bits}(uint32_t& n) {{ return AscendC::Reg::UpdateMask<uint{bits}_t>(n); }}
    """


LIBRARY = Library(
    "",
    helpers="\n".join(
        [
            "#define asc_mem_bar mem_bar",
            "constexpr int64_t asc_get_vf_len() { return 256; }",
            *(f"using vector_{each} = AscendC::Reg::RegTensor<{each}>;" for each in _ELEMENTS),
            *map(_masks, (8, 16, 32)),
            *(_spelling(form, name, call) for form, calls in _FORMS.items() for name, call in calls.items()),
        ]
    ),
)
