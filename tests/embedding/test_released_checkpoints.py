"""A checkpoint that commit f64e5ba wrote: four tables on three ranks, with moments, counts and times."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import npurig
from npurig.embedding import HashTable, load_checkpoint

FILE = Path(__file__).with_name("released_v1.npz")
recipe = SimpleNamespace(**runpy.run_path(str(FILE.with_name("released_checkpoint.py"))))


def contents(arrays):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


@pytest.mark.parametrize(("soc", "ranks"), [("950", 3), ("950", 1), ("910B", 2)])
def test_every_stored_array_comes_back_bit_for_bit(soc, ranks):
    with npurig.open_device(soc=soc) as device, np.load(FILE) as file:
        tables = recipe.new_tables(device, ranks)
        load_checkpoint(FILE, tables[::-1])
        loaded = {f"{place}/{name}": array for place, each in enumerate(tables) for name, array in each.state().items()}
        assert contents(loaded) == contents({name: file[name] for name in file if name != "manifest"})
        assert all(loaded[f"0/{name}"].any() for name in tables[0].state())
        assert {"0/m", "1/v", "1/optimizer"} <= set(loaded)


def test_training_goes_on_as_if_it_had_never_stopped():
    with npurig.open_device(soc="950") as first, npurig.open_device(soc="910B") as second:
        uninterrupted, resumed = recipe.trained_tables(first), recipe.new_tables(second, 2)
        load_checkpoint(FILE, resumed)
        for tables in (uninterrupted, resumed):
            recipe.step(tables)
            assert tables[0].lookup([99]).any()  # its second use admits it
        assert [contents(each.state()) for each in resumed] == [contents(each.state()) for each in uninterrupted]


def test_the_stored_settings_make_a_table_that_takes_its_part():
    with npurig.open_device() as device, np.load(FILE) as file:
        for place, saved in enumerate(json.loads(file["manifest"].tobytes())["tables"]):
            table = HashTable(device, name=saved["name"], **saved["config"])
            table.load(FILE)
            assert np.array_equal(table.state()["rows"], file[f"{place}/rows"])
