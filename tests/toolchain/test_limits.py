"""The limits are lowered here, so that reaching them is cheap."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import npurig
from npurig.toolchain import child
from npurig_emulator.ascendc.compiler import headers

KERNEL = '%s\nextern "C" __global__ __aicore__ void k(__gm__ int* out) { int x = 1; out[0] = %s; }'
MACROS = "#define MAX(a, b) ((a) > (b) ? (a) : (b))", "MAX(x, " * 22 + "1" + ")" * 22
TEMPLATES = (
    "template <int N, int M> __aicore__ int f() {"
    " if constexpr (N == 0) return 1; else return f<N - 1, 2 * M>() + f<N - 1, 2 * M + 1>(); }"
)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a child's memory")
@pytest.mark.parametrize(
    ("limit", "value", "parts", "message"),
    [
        ("MAX_MEMORY", 128 << 20, MACROS, "more than 128 MiB of memory"),
        ("MAX_SECONDS", 1, (TEMPLATES, "f<28, 0>()"), "more than 1 seconds"),
        ("MAX_OUTPUT", 1 << 20, (TEMPLATES, "f<10, 0>()"), "more than 1 MiB of code"),
    ],
    ids=["memory", "time", "output"],
)
def test_an_explosion_is_refused_and_the_device_carries_on(monkeypatch, limit, value, parts, message):
    with npurig.open_device("emulator") as device:
        headers.precompiled(device.chip.arch, "VEC").data()  # under the usual limits
        with monkeypatch.context() as patch:
            patch.setattr(child, limit, value)
            with pytest.raises(npurig.NotModelledError, match=rf"big\.asc: clang .*{message}.*without end"):
                device.compile(KERNEL % parts, name="big.asc")
        module = device.load(device.compile(KERNEL % (TEMPLATES, "f<2, 0>()")))
        assert module.run("k", npurig.Out(1, "int32")) == 4


def test_the_release_of_clang_is_the_pinned_one():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8")
    assert re.findall(r'"ziglang==([^"]+)"', project) == [child.ZIGLANG] == [version("ziglang")]


@pytest.mark.parametrize("names", [{"name": ".."}, {"includes": {"/a/..": ""}}, {"includes": {"a": "", "a/b.h": ""}}])
def test_a_file_cannot_have_the_name_of_a_folder(names):
    with npurig.open_device("emulator") as device, pytest.raises(npurig.InputError, match="names a folder"):
        device.compile("__global__ void k() {}", **names)


def test_an_included_folder_is_not_found():
    with npurig.open_device("emulator") as device, pytest.raises(npurig.CompileError, match=r":1: .*not found"):
        device.compile('#include "/a/.."\n__global__ void k() {}')


def test_a_header_whose_path_no_include_can_spell_is_named(tmp_path):
    (folder := tmp_path / '"\n').mkdir()
    (folder / "k.h").write_text("")
    (tmp_path / "k.asc").write_text('#include "k.h"\n__global__ void k() {}')
    with npurig.open_device("emulator") as device, pytest.raises(npurig.InputError, match=r"k\.h.*cannot hold a quote"):
        device.compile(tmp_path / "k.asc", include_dirs=[folder])
