"""What `Device.compile` takes."""

import shutil
from pathlib import Path

import pytest

import npurig
from npurig.device.commands import Source
from npurig_emulator.ascendc import read_source

KERNEL = '#include "sub/near.h"\nextern "C" __global__ __aicore__ void k(__gm__ int* o) { o[0] = NEAR + FAR + GIVEN; }'


@pytest.fixture
def emulator():
    with npurig.open_device("emulator") as device:
        yield device


@pytest.fixture
def project(tmp_path):
    files = {
        "算子/k.asc": KERNEL,
        "算子/sub/near.h": '#include "far.h"\n#define NEAR 100 // 一百',
        "common/far.h": "#define FAR 20",
    }
    for name, text in files.items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text, "gbk")
    return tmp_path / "project"


def result(device, source, **options):
    return device.load(device.compile(source, **options)).run("k", npurig.Out(1, "int32")).item()


def test_a_path_comes_with_its_headers(emulator, project):
    kernel, common = project / "算子/k.asc", project / "common"
    assert result(emulator, kernel, defines={"GIVEN": 3}, include_dirs=[common]) == 123
    assert result(emulator, kernel, options="-DGIVEN=3", include_dirs=str(common)) == 123


def test_a_source_is_taken_whole_and_added_to(emulator, project):
    source = read_source(project / "算子/k.asc", {"GIVEN": 3}, [project / "common"])
    assert result(emulator, source) == 123
    assert result(emulator, source, defines={"GIVEN": 4}) == 124


def test_a_file_is_named_alike_wherever_its_project_lies(emulator, project, monkeypatch):
    """Or a recording would replay only in the folder where it was made."""
    sent = []
    monkeypatch.setattr(type(emulator), "execute", lambda _, command: sent.append(command.source))
    for root in (project, shutil.copytree(project, project.parent / "deeper/copy")):
        emulator.compile(root / "算子/k.asc", include_dirs=[root / "common"])
    monkeypatch.undo()
    assert sent[0] == sent[1]
    assert (sent[0].name, set(sent[0].includes)) == ("k.asc", {"sub/near.h", "../common/far.h"})


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (Path("absent.asc"), {}, "absent.asc: no such file"),
        (KERNEL.encode(), {}, "not bytes"),
        (KERNEL, {"include_dirs": ["."]}, "needs the kernel as a Path"),
        (Source(KERNEL), {"defines": ["GIVEN=3"]}, "defines is a mapping"),
    ],
)
def test_a_mistake_is_named(emulator, source, options, message):
    with pytest.raises(npurig.InputError, match=message):
        emulator.compile(source, **options)
