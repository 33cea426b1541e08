from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from npurig.cli import main
from npurig.device.dtypes import DTYPES

GOLDEN = np.linspace(1, 9, 48).reshape(6, 8)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in [("golden", GOLDEN), ("good", GOLDEN.astype(np.float16))]:
        np.save(f"{name}.npy", array)
        array.tofile(f"{name}.bin")


def compare(arguments):
    result = CliRunner().invoke(main, ["compare", *arguments.split()], catch_exceptions=False)
    return result.exit_code, result.output


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_as_numpy_saves_it_equals_its_raw_bytes(dtype):
    array = GOLDEN.astype(DTYPES[dtype])
    np.save("a.npy", array)
    array.tofile("a.bin")
    assert compare(f"a.npy a.bin --dtype {dtype}") == (0, f"{dtype}[6, 8] agrees under exact\n")


@pytest.mark.parametrize(
    ("dtype", "option"), [("bfloat16", ""), ("float8_e5m2", ""), ("float8_e4m3fn", "--dtype e4m3")]
)
def test_types_that_numpy_cannot_load_keep_their_values(dtype, option):
    np.save("a.npy", GOLDEN.astype(DTYPES[dtype]))
    assert compare(f"a.npy golden.npy --rule ulp:0 {option}") == (0, f"{dtype}[6, 8] agrees under ulp:0\n")


@pytest.mark.parametrize(
    "arguments",
    [
        "good.npy golden.npy --rule mixed",
        "good.npy golden.npy --rtol 1e-3",
        "good.npy golden.npy --rule rtol=1e-3,atol=0 --dtype half",
        "good.bin golden.npy --rule ulp:0 --dtype FP16",
        "good.npy golden.bin --rule ulp:0 --dtype float64",
        "good.bin golden.bin --rule ulp:0 --dtype float16 --expected-dtype float64 --shape 6x8",
    ],
)
def test_ways_to_give_a_float64_reference(arguments):
    status, output = compare(arguments)
    assert (status, output.split(" agrees")[0]) == (0, "float16[6, 8]")


@pytest.mark.parametrize("stored", [np.asfortranarray(GOLDEN), GOLDEN.astype(">f8")])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_order_and_format_version_do_not_matter(stored, version):
    with Path("结果.NPY").open("wb") as file:
        np.lib.format.write_array(file, stored, version)
    assert compare("结果.NPY golden.bin --dtype float64")[0] == 0


@pytest.mark.parametrize("array", [np.float32(1), np.zeros((0, 3))])
def test_scalars_and_empty_arrays(array):
    np.save("a.npy", array)
    assert compare("a.npy a.npy") == (0, f"{array.dtype}{list(array.shape)} agrees under exact\n")


@pytest.mark.parametrize("other", ["good.npy", "good.bin --shape 6,8", "good.bin --shape (-1,8)"])
def test_a_wrong_row_in_a_raw_file_is_named(other):
    actual = GOLDEN.astype(np.float16)
    actual[2] = 100
    actual.tofile("bad.bin")
    status, output = compare(f"bad.bin {other} --dtype float16")
    assert status == 1
    assert "whole row 2" in output


@pytest.mark.parametrize(
    ("arguments", "finding"), [("good.npy golden.npy", "dtype mismatch"), ("good.bin golden.bin --dtype f16", "shape")]
)
def test_other_types_and_lengths_are_mismatches(arguments, finding):
    status, output = compare(arguments)
    assert status == 1
    assert output.startswith(finding)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("gone.npy good.npy", "gone.npy: no such file"),
        (". good.npy", "not a regular file"),
        ("good.bin good.npy", "good.bin: a raw file does not name its type"),
        ("good.bin good.bin --dtype flaot16", "did you mean float16"),
        ("good.npy good.npy --dtype float32", "holds float16, not the float32"),
        ("good.npy good.npy --expected-dtype float64", "holds float16, not the float64"),
        ("good.npy good.npy --rule mixd", "did you mean mixed"),
        ("good.npy good.npy --rule mixed --atol 1", "not both"),
        ("good.npy good.npy --rtol nan", "finite number"),
        ("good.bin good.bin --dtype f16 --shape 5,8", "48 float16 elements do not make shape 5,8"),
        ("good.bin good.bin --dtype f16 --shape six", "write whole numbers"),
        ("odd.bin odd.bin --dtype f16", "3 bytes is not a whole number of float16"),
        ("empty.bin empty.bin --dtype f16", "the file is empty"),
        ("cut.npy good.npy", "takes 96 bytes, but the file has 90"),
        ("header.npy good.npy", "damaged .npy header"),
        ("a.npz good.npy --dtype uint8", "not in .npy format"),
        ("text.npy good.npy", "holds elements of type <U1"),
        ("record.npy good.npy", "holds elements of type"),
        ("fp8.npy fp8.npy", "which 8-bit type"),
        ("fp8.npy fp8.npy --dtype bf16", "1-byte elements, which cannot be bfloat16"),
    ],
)
def test_unusable_input_exits_2_and_names_the_cause(arguments, cause):
    saved = Path("good.npy").read_bytes()
    for name, data in {"odd.bin": b"abc", "empty.bin": b"", "cut.npy": saved[:-6], "header.npy": saved[:40]}.items():
        Path(name).write_bytes(data)
    np.savez("a.npz", GOLDEN)
    np.save("text.npy", ["a"])
    np.save("record.npy", np.zeros(2, [("a", "f2")]))
    np.save("fp8.npy", GOLDEN.astype(DTYPES["float8_e4m3fn"]))
    status, output = compare(arguments)
    assert status == 2
    assert cause in output


@pytest.mark.filterwarnings("ignore")
def test_no_damage_to_a_header_gives_a_traceback():
    saved = Path("good.npy").read_bytes()
    statuses = set()
    for place in range(72):
        for byte in b"\0('-9\xff":
            Path("a.npy").write_bytes(saved[:place] + bytes([byte]) + saved[place + 1 :])
            statuses.add(compare("a.npy good.npy")[0])
    assert statuses <= {0, 1, 2}
    assert 2 in statuses


def test_a_pickle_is_never_run():
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (Path("mark"),)

    np.save("a.npy", np.array([LeavesAMark()]))
    status, output = compare("a.npy good.npy")
    assert (status, Path("mark").exists()) == (2, False)
    assert "pickled" in output
