"""What import-linter's layers contract cannot check by itself."""

from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest
from importlinter.api import read_configuration

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"


@pytest.fixture(scope="module")
def graph():
    """It holds lazy imports, and those for annotations, too."""
    return grimp.build_graph("npurig", "npurig_emulator", "npurig_suites", cache_dir=None)


def test_no_modules_import_each_other_in_a_circle(graph):
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # its CycleError lists the circle


def test_every_module_has_a_layer(graph):
    (contract,) = (each for each in read_configuration(str(PYPROJECT))["contracts_options"] if each["type"] == "layers")
    placed = {name.strip("() ") for row in contract["layers"] for name in row.split("|")}
    assert (graph.find_children("npurig") | graph.find_children("npurig.device")) - placed == {"npurig.device"}
