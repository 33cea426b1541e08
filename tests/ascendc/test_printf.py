"""The device's printf is not C's. The expected text follows hicann/runtime's `src/runtime/core/src/dfx/printf.cc`."""

import numpy as np
import pytest

import npurig


def kernel(arguments):
    return f"__global__ void k() {{ float zero = 0;\nAscendC::printf({arguments}); }}"


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        ('"%d %li %lld", (int8_t)-1, 4294967295u, true', "-1 4294967295 1"),
        ('"%u %d", -1, ~0ull', "18446744073709551615 -1"),
        ('"%x %llX %lx", -1, 255, (uint8_t)200', "ffffffffffffffff FF c8"),
        ('"%f %F %f", 0.5f, (half)1.25f, (bfloat16_t)-2.0f', "0.500000 1.250000 -2.000000"),
        ('"%F %f", 1 / zero, -1 / zero', "inf -inf"),
        ('"%s: %d", "at", AscendC::TPosition::GM', "at: 0"),
        ('"%ld%% loaded, %%p %%%d", 50, 7', "50% loaded, %p %7"),
        ('"%d", 1, 2', "1"),
    ],
)
def test_a_value_fills_eight_bytes_whatever_its_conversion(run, capsys, arguments, printed):
    run(kernel(arguments))
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    ("arguments", "printed", "warning"),
    [
        ('"a %.1f b", 0.5f', "a %.", "stops at '%.'"),
        ('"%d %5d", 1, 2', "1 %5", "stops at '%5'"),
        ('"%c", (int8_t)-56', "%c", "stops at '%c'"),
        ('"%lf b", 0.5f', "%lf", "stops at '%lf'"),
        ('"100%"', "100%", "stops at '%'"),
        ('"%d and %d.", 1', "1 and ", "no value for '%d'"),
        ('"%d", 1 / zero', "2139095040", "'%d' reads the bits of a float"),
        ('"%f", 1', "0.000000", "'%f' reads the bits of a int32_t"),
        ('"%f", 0.5', "0.000000", "'%f' reads the bits of a double"),
    ],
)
def test_what_a_card_garbles_is_garbled_with_a_warning(run, capsys, arguments, printed, warning):
    with pytest.warns(UserWarning, match=warning) as caught:
        run(kernel(arguments), blocks=2)
    assert capsys.readouterr().out == printed * 2
    assert [(each.filename, each.lineno) for each in caught] == [("k.asc", 2)]


def test_a_pointer_is_printed_in_hexadecimal(run, capsys):
    run('__global__ void k(__gm__ int* y) { printf("%p %lu", y, (uint64_t)y); }', np.int32([0]))
    pointer, number = capsys.readouterr().out.split()
    assert pointer == hex(int(number))


@pytest.mark.parametrize("arguments", ['"%s", 1', '"%d", "one"'])
def test_text_and_numbers_are_not_read_as_each_other(run, arguments):
    with pytest.raises(npurig.NotModelledError, match=r"k\.asc:2: .* '%[sd]' with a"):
        run(kernel(arguments))


def test_the_format_comes_first(run):
    with pytest.raises(npurig.CompileError, match=r"k\.asc:2: no matching function for call to 'printf'"):
        run(kernel("1"))


def test_an_assertion_gives_its_message(run):
    source = '__global__ void k(int n) { assert(n && "never zero");\nascendc_assert(n < 3, "n=%d", n); }'
    run(source, np.int32(2))
    with pytest.raises(npurig.DeviceFaultError, match=r"k\.asc:1: assertion failed"):
        run(source, np.int32(0))
    with pytest.raises(npurig.DeviceFaultError, match=r"k\.asc:2: assertion failed: n=3"):
        run(source, np.int32(3))


def test_a_format_may_be_kept_in_a_pointer_to_device_memory(run, capsys):
    source = """
    __simd_vf__ void f() { __ubuf__ const char* format = "%d "; printf(format, 1); }
    __global__ void k() { asc_vf_call<f>(); const __gm__ char *format = "%d"; AscendC::printf(format, 2); }"""
    run(source)
    assert capsys.readouterr().out == "1 2"
