import os
import pickle
import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from npurig import InputError
from npurig.device.dtypes import DTYPES
from npurig.files.arrays import ArrayFile, save_arrays
from npurig.files.paths import atomic_folder, atomic_path, check_outputs, user_path


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@pytest.mark.parametrize("name", ["b.npy", "b.bin"])
@pytest.mark.parametrize("count", [257, 100_000], ids=["in its last bytes", "early"])
def test_a_write_that_fails_changes_no_file(tmp_path, name, count):
    save_arrays({tmp_path / "a.npy": np.zeros(4), tmp_path / name: np.zeros(4)})
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}: cannot write it: File too large") as caught, room_for(1024):
        save_arrays({tmp_path / "a.npy": np.ones(4), tmp_path / name: np.ones(count, "f4")})
    assert contents(tmp_path) == before
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_files_that_were_replaced_come_back_if_a_later_one_cannot_be(tmp_path, monkeypatch):
    save_arrays({tmp_path / "old.npy": np.zeros(4), tmp_path / "busy.npy": np.zeros(4)})
    before, replace = contents(tmp_path), Path.replace

    def refuse(draft, target):
        if target.name == "busy.npy" and not draft.samefile(target):
            raise OSError(16, "Device or resource busy")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(InputError, match=r"busy\.npy: cannot write it"):
        save_arrays({tmp_path / name: np.ones(4) for name in ("old.npy", "new.npy", "busy.npy")})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_types_and_shapes_are_kept(tmp_path, dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(DTYPES[dtype]).T
    save_arrays({tmp_path / "a.npy": array, tmp_path / "a.bin": array})
    back = ArrayFile(tmp_path / "a.npy").read(dtype)
    assert (back.shape, back.tobytes()) == (array.shape, array.tobytes())
    assert (tmp_path / "a.bin").read_bytes() == array.tobytes()


@pytest.mark.parametrize("keep_link", [True, False])
def test_a_link_and_a_mode_are_kept(tmp_path, keep_link):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o600)
    link.symlink_to("real")
    with atomic_path(link, keep_link=keep_link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), real.read_text()) == ((True, "new") if keep_link else (False, "old"))
    assert (link.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with atomic_path(tmp_path / "pipe") as draft:
        draft.write_text("new")
    assert os.read(reader, 9) == b"new"
    os.close(reader)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_no_output_under_any_name(tmp_path, link):
    (tmp_path / "in").touch()
    link(tmp_path / "in", tmp_path / "out")
    with pytest.raises(InputError, match="would be overwritten"):
        check_outputs([tmp_path / "out"], [tmp_path / "in"])
    with pytest.raises(InputError, match="two outputs"):
        check_outputs([tmp_path / "out", tmp_path / "in"])
    with pytest.raises(InputError, match="Is a directory"):
        check_outputs([tmp_path])


def test_a_tilde_means_home_unless_it_is_part_of_a_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert (user_path("~/a"), user_path("~draft.npy")) == (tmp_path / "a", Path("~draft.npy"))


@pytest.mark.parametrize("exists", [True, False])
def test_a_folder_that_cannot_be_filled_stays_as_it_was(tmp_path, exists):
    target = tmp_path if exists else tmp_path / "new"
    with pytest.raises(InputError, match="File too large"), room_for(8), atomic_folder(target) as draft:
        (draft / "a").write_bytes(bytes(9))
    assert contents(tmp_path) == {}
