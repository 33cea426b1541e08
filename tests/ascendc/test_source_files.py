"""A kernel and its header as Windows editors save them. Each way in must give the same value and the same lines."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig_emulator.ascendc import check_kernels, read_source

KERNEL = """#include "inc/put.h"
/* 注释
   注释 */
__global__ void k(__gm__ int* y, int at) {
    put(y, at); // 注释
}
__global__ void other() { AscendC::VectorPadding(); }
"""
HEADER = """#pragma once
#define PUT(p, i) /* 注释 */ \\
    p[i] = \\
        7
// 注释
__aicore__ void put(__gm__ int* y, int at) {
    PUT(y, at);
}
"""
SAVED = {
    "plain": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "GBK": lambda text: text.replace("\n", "\r\n").encode("gbk"),
    "GBK ending in a backslash byte": lambda text: text.replace("注释", "功能誠").replace("\n", "\r\n").encode("gbk"),
    "spaces at the ends of lines": lambda text: text.replace("\n", " \t\r\n").rstrip().encode(),
    "pasted from a web page": lambda text: text.replace("    ", "\u3000").replace(" ", "\xa0").encode(),
    "ending in Ctrl-Z": lambda text: text.encode() + b"\x1a",
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)


def command(*words):
    result = CliRunner().invoke(main, ["kernel", *words], catch_exceptions=False)
    return result.exit_code, result.output


def launch(file, at, *more):
    return command("run", file, "--entry", "k", "out:y.npy:int32:1", str(at), *more)


def assert_commands_read(file, header, *more):
    status, output = launch(file, 0, *more)
    assert (status, np.load("y.npy").tolist() if not status else output) == (0, [7])
    assert f"{header}:7: out-of-bounds" in launch(file, 1, *more)[1]
    good, other = json.loads(command("check", ".", "--json")[1])
    assert (good["line"], good["unsupported"], other["line"]) == (4, [], 7)
    assert ":7: the emulator does not model 'VectorPadding'" in other["unsupported"][0]


@pytest.mark.parametrize("how", SAVED)
def test_the_commands_read(how):
    write("k.asc", SAVED[how](KERNEL))
    write("inc/put.h", SAVED[how](HEADER))
    assert_commands_read("k.asc", "inc/put.h")


@pytest.mark.parametrize("errors", ["replace", "surrogateescape"])
@pytest.mark.parametrize("how", SAVED)
def test_compile_reads(run, how, errors):
    kernel, header = (SAVED[how](text).decode(errors=errors) for text in (KERNEL, HEADER))
    assert run(kernel, npurig.Out(1, "int32"), np.int32(0), includes={"inc/put.h": header}) == 7
    with pytest.raises(npurig.Finding, match=r"^inc/put\.h:7: "):
        run(kernel, npurig.Out(1, "int32"), np.int32(1), includes={"inc/put.h": header})


@pytest.mark.parametrize(
    ("file", "written", "header"),
    [
        ("K.ASC", "INC\\Put.H", "inc/put.h"),
        ("src/k.CPP", "..\\inc\\put.h", "inc/put.h"),
        ("算子 (1)/核.asc", "头\u3000文件/é.h", "算子 (1)/头\u3000文件/é.h"),
    ],
)
@pytest.mark.parametrize("device", ["emulator", "loopback"])
def test_paths(file, written, header, device):
    write(file, KERNEL.replace("inc/put.h", written))
    write(header, HEADER)
    assert_commands_read(file, header, "--device", device)


def test_a_folder_whose_name_is_gbk():
    folder = os.fsdecode("算子".encode("gbk"))
    write(f"{folder}/k.asc", KERNEL)
    write(f"{folder}/inc/put.h", HEADER)
    assert_commands_read(f"{folder}/k.asc", "/inc/put.h")


def test_the_exact_case_wins_and_two_others_are_ambiguous():
    write("k.asc", KERNEL)
    write("inc/PUT.h", "")
    write("inc/Put.h", "")
    status, output = launch("k.asc", 0)
    assert (status, "k.asc:1: " in output, "inc/PUT.h and inc/Put.h" in output) == (2, True, True)
    write("inc/put.h", HEADER)
    assert launch("k.asc", 0)[0] == 0


@pytest.mark.parametrize("written", ["inc\\put.h", "Inc/Put.h"])
def test_compile_names_a_header_that_only_windows_would_find(run, written):
    with pytest.raises(npurig.CompileError, match=r"k\.asc:1: .* inc/put\.h in letter case or slashes"):
        run(KERNEL.replace("inc/put.h", written), includes={"inc/put.h": HEADER})


def test_a_header_named_in_gbk_is_explained():
    write("k.asc", KERNEL.replace("put.h", "头文件.h").encode("gbk"))
    write("inc/头文件.h", HEADER)
    status, output = launch("k.asc", 0)
    assert (status, "whose name is not UTF-8" in output) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["k.asc", "inc/put.h"])
def test_utf16_is_named(run, name, encoding):
    files = {"k.asc": KERNEL.encode(), "inc/put.h": HEADER.encode()}
    files[name] = files[name].decode().encode(encoding)
    for each in files.items():
        write(*each)
    for status, output in launch("k.asc", 0), command("check", "."):
        assert (status, f"{name}: " in output, "UTF-16" in output) == (2, True, True)
    kernel, header = (each.decode(errors="replace") for each in files.values())
    with pytest.raises(npurig.InputError, match=f"^{name}: .*UTF-16"):
        run(kernel, includes={"inc/put.h": header})


def test_an_operator_project_with_upper_case_suffixes():
    tiling = "BEGIN_TILING_DATA_DEF(Data)\nTILING_DATA_FIELD_DEF(int, n);\nEND_TILING_DATA_DEF;"
    write("add/op_host/T.H", SAVED["BOM and CRLF"](tiling))
    write("add/op_kernel/F.H", "__simd_vf__ int f(Data d) { return d.n + LANES; }")
    write("add/op_kernel/ADD.CPP", 'constexpr int LANES = 64;\n#include "F.H"')
    for left_by_macos in ("add/op_host/._T.H", "add/op_kernel/._ADD.CPP"):
        write(left_by_macos, b"\0\5\x16\7")
    assert [each.unsupported for each in check_kernels("add")] == [[]]
    write("add/op_host/T.H", tiling.encode("utf-16"))
    with pytest.raises(npurig.InputError, match=r"T\.H: .*UTF-16"):
        read_source("add/op_kernel/ADD.CPP")
