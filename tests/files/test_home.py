"""`~` means home, in each command and in each function that takes a path."""

import click
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig.cli.paths import UserPath
from npurig.embedding import HashTable
from npurig.kernels import (
    Op,
    SubmodelSpec,
    build_binary,
    build_model,
    extract_model,
    find_binaries,
    read_binary,
    read_model,
)
from npurig.profiling import read_profile


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("home", "elsewhere"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "elsewhere")
    yield tmp_path / "home"
    assert not any((tmp_path / "elsewhere").iterdir())


@pytest.mark.parametrize("group", ["model", "prof"])
def test_every_path_of_a_command_is_a_user_path(group):
    context = click.Context(main)
    commands = main.get_command(context, group)
    types = [
        each.type for name in commands.list_commands(context) for each in commands.get_command(context, name).params
    ]
    assert {type(each) for each in types if isinstance(each, click.Path)} == {UserPath}


def test_checkpoints_and_captures(home):
    with npurig.open_device() as device:
        table = HashTable(device, 4, 1)
        table.save("~/t.npz")
        table.load("~/t.npz")
        with device.profile("~/captures"):
            table.lookup([1])
    assert read_profile("~/captures").ops.height
    assert CliRunner().invoke(main, ["prof", "summary", "~/captures", "--output=~/ops.csv"]).exit_code == 0
    assert sorted(each.name for each in home.iterdir()) == ["captures", "ops.csv", "t.npz"]


def test_models_and_kernels(home):
    (home / "m.om").write_bytes(build_model(SubmodelSpec([Op("x", "Data")])))
    (home / "k.o").write_bytes(build_binary(["k"]))
    extract_model(read_model("~/m.om"), "~/parts")
    assert (home / "parts/model.json").exists()
    assert (read_binary("~/k.o").name, find_binaries("~")) == ("k", [home / "k.o"])
