import ctypes
import platform

import pytest

import npurig
from npurig.toolchain import native

USES_HEADERS = """
#include <algorithm>
#include <cstring>
#include <sys/stat.h>
extern "C" long longer(const char *a, const char *b) { return std::max(std::strlen(a), std::strlen(b)); }
"""


def test_a_library_calls_the_c_library_of_its_process(tmp_path):
    path = tmp_path / "库 1/liblonger.so"
    path.parent.mkdir()
    native.build_library(path, USES_HEADERS, "c++")
    assert ctypes.CDLL(str(path)).longer(b"abc", b"abcde") == 5


@pytest.mark.parametrize(("machine", "elf_machine", "stat_bytes"), [("x86_64", 62, 144), ("aarch64", 183, 128)])
def test_each_host_gets_its_own_code_and_headers(tmp_path, monkeypatch, machine, elf_machine, stat_bytes):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    text = f'#include <sys/stat.h>\n_Static_assert(sizeof(struct stat) == {stat_bytes}, "");'
    native.build_library(tmp_path / "lib.so", text)
    assert (tmp_path / "lib.so").read_bytes()[18] == elf_machine


def test_another_host_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "s390x")
    with pytest.raises(npurig.BackendUnavailableError, match="this host is s390x"):
        native.build_library(tmp_path / "lib.so", "")
