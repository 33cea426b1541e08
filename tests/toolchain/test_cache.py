import os
import random
import subprocess
import sys

import pytest

import npurig
from npurig.toolchain import cache, clang

KEY = cache.key_of("an entry")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "npurig/clang"


@pytest.fixture
def runs(monkeypatch):
    """The subject of each run of clang."""
    subjects, run_tool = [], clang.run_tool
    monkeypatch.setattr(clang, "run_tool", lambda *arguments: subjects.append(arguments[0]) or run_tool(*arguments))
    return subjects


def compiled(header="constexpr int N = 41;", text="int answer = N + 1;", *options):
    start = clang.Precompiled(["-x", "c++", "/first.h"], {"/first.h": header})
    return clang.run("k", ["-x", "c++", *options, "-emit-llvm", "/k"], {"/k": text}, start)


def test_clang_runs_again_only_when_something_changed(runs):
    assert b"i32 42" in compiled().output
    assert b"i32 42" in compiled().output
    assert len(runs) == 2
    assert b"i32 43" in compiled(text="int answer = N + 2;").output
    assert len(runs) == 3
    assert b"i32 51" in compiled("constexpr int N = 50;").output
    for value in (7, 8):
        assert b"i32 %d" % value in compiled("", "int answer = N;", f"-DN={value}").output


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]],
    ids=["empty", "cut short", "one bit"],
)
def test_damaged_entries_are_made_again(home, runs, damage):
    whole = compiled()
    for path in home.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert compiled() == compiled() == whole
    assert len(runs) == 4


def test_only_a_failure_of_the_source_is_remembered(runs, monkeypatch):
    for _ in range(2):
        assert "undeclared identifier" in compiled(text="int answer = absent;").messages
    assert len(runs) == 2
    with monkeypatch.context() as patch:
        patch.setattr(clang, "run_tool", lambda *_: (False, "fatal error: IO failure: No space left on device"))
        assert not compiled().succeeded
    assert compiled().succeeded


def test_the_cache_stays_bounded_and_keeps_what_is_in_use(home, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 160_000)
    monkeypatch.setattr(cache, "_BYTES_BETWEEN_TRIMS", 10_000)
    cache.write(KEY, b"in use")
    noise = random.Random(0)
    for number in range(300):
        cache.write(cache.key_of(number), noise.randbytes(4000))
        assert cache.read(KEY) == b"in use"
    assert 100_000 < sum(path.stat().st_size for path in home.iterdir()) <= 160_000


def test_processes_that_write_and_trim_together_never_read_half_an_entry():
    script = f"""
from npurig.toolchain import cache
data, hits = bytes(range(256)) * 400, 0
for _ in range(100):
    cache.write("{KEY}", data)
    cache.write(cache.key_of(_), data)
    found = cache.read("{KEY}")
    assert found in (None, data)
    hits += found == data
    cache.trim(10_000)
assert hits
"""
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]


def test_the_folder_is_private_and_another_user_s_is_not_read(home, monkeypatch):
    cache.write(KEY, b"planted")
    assert home.stat().st_mode & 0o777 == 0o700
    cache._usable.cache_clear()
    monkeypatch.setattr(os, "geteuid", lambda: home.stat().st_uid + 1)
    assert cache.read(KEY) is None


def test_a_home_that_cannot_be_written_compiles_and_leaves_nothing(tmp_path):
    (tmp_path / "home").write_text("a file, which not even root can make a folder in")
    (tmp_path / "tmp").mkdir()
    script = """
import npurig
with npurig.open_device("loopback") as device:
    program = device.compile('extern "C" __global__ __aicore__ void k(__gm__ int* out) { out[0] = 42; }')
    assert device.load(program).run("k", npurig.Out(1, "int32")) == 42
"""
    settings = {"HOME": f"{tmp_path}/home", "XDG_CACHE_HOME": "", "TMPDIR": f"{tmp_path}/tmp"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)
    assert not list((tmp_path / "tmp").glob("npurig-cache-*"))


def test_a_kernel_adds_kilobytes(home):
    kernel = '#include <cstdint>\nextern "C" __global__ __aicore__ void k(__gm__ int* out) { out[0] = %d; }'
    sizes = []
    with npurig.open_device("emulator") as device:
        for value in (987001, 987002):
            device.compile(kernel % value)
            sizes.append(sum(path.stat().st_size for path in home.iterdir()))
    assert 0 < sizes[1] - sizes[0] < 20_000
