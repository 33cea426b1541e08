import io
import shutil
import tarfile
import tempfile
import zipfile

import pytest

from npurig.profiling import archives, read_profile, to_csv
from npurig.profiling.writer import KernelRecord
from npurig_suites.profiling.outputs import prof

KERNELS = [KernelRecord("k", "K", 1000, inputs=[("int8", (4,))])]


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    archives._unpacked.cache_clear()
    assert not list(folder.iterdir())


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize("wrapped", [True, False])
def test_an_archive_is_read_as_its_folder_is(write, tmp_path, kind, wrapped):
    folder = write(KERNELS)
    roots = (tmp_path, folder.name) if wrapped else (folder,)
    archive = shutil.make_archive(tmp_path / "性能", kind, *roots)
    profile = read_profile(archive)
    assert to_csv(profile) == to_csv(read_profile(folder))
    assert str(profile.folder) == (f"{archive}/{folder.name}" if wrapped else archive)
    for command in (["check"], ["trace"], ["diff", folder]):
        assert prof(*command, archive).exit_code == 0
    assert prof("summary", archive, "-o", archive, "--format=csv").exit_code == 2


def test_a_path_may_lead_into_an_archive_from_windows_or_macos(write, tmp_path):
    archive = tmp_path / "night.ZIP"
    with zipfile.ZipFile(archive, "w") as packed:
        for rank in (0, 1):
            folder = write(KERNELS * (rank + 1))
            for path in filter(lambda each: each.is_file(), folder.rglob("*")):
                name = f"rank{rank}/PROF_1/{path.relative_to(folder)}"
                packed.writestr(name.replace("/", "\\"), path.read_bytes())
                packed.writestr(f"__MACOSX/{name}", "")
    assert read_profile(archive / "rank1").ops.height == 2
    assert prof("summary", archive).stdout.startswith("rank0, PROF_1: 1 op(s)")
    assert f"{archive}/rank2 does not exist" in prof("summary", archive / "rank2").stderr


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [("../escaped.csv", tarfile.REGTYPE, "leads out"), ("a/host/info.json", tarfile.SYMTYPE, "is a link")],
)
def test_nothing_leaves_the_scratch_folder(tmp_path, scratch, name, kind, cause):
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, str(tmp_path / "escaped.csv")
        tar.addfile(member, io.BytesIO())
    result = prof("summary", tmp_path / "a.tgz")
    assert (result.exit_code, cause in result.stderr, list(scratch.iterdir())) == (2, True, [])


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ENTRIES"])
def test_limits(write, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archives, limit, 5)
    result = prof("summary", shutil.make_archive(tmp_path / "a", "zip", write(KERNELS)))
    assert (result.exit_code, "unpack it yourself" in result.stderr) == (2, True)


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_an_archive_that_is_cut_short_is_refused(write, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(tmp_path / "a", kind, write(KERNELS))
    size = archive.stat().st_size - 30
    if kind == "tar":
        with tarfile.open(archive) as tar:
            size = tar.getmembers()[-1].offset
    archive.write_bytes(archive.read_bytes()[:size])
    result = prof("summary", archive)
    assert (result.exit_code, f"{archive}: cannot unpack it" in result.stderr) == (2, True)
