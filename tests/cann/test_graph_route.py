"""The graph route on each release's Python packages."""

from dataclasses import replace

import numpy as np
import pytest

import npurig
from npurig.device.backend import BackendOptions
from npurig.doctor.examination import examine
from npurig.embedding import DeviceTable, HashTable
from npurig_emulator.loopback.site import loopback_site

OPERATORS, HOST = "hash-table operators", "host index and dense operators"


@pytest.fixture(autouse=True)
def _one_card(monkeypatch):
    monkeypatch.setenv("NPURIG_LOOPBACK_CARDS", "1")


@pytest.fixture
def altered(copy_of):
    """A site whose `ge` runs some more code when it is imported."""

    def site(code):
        root = copy_of("9.3")
        with (root / "python/site-packages/ge/__init__.py").open("a") as file:
            file.write(code)
        plain = loopback_site(BackendOptions())
        return replace(plain, environ={**plain.environ, "ASCEND_HOME_PATH": str(root)})

    return site


def hash_table_check(site):
    return next(check for check in examine(site) if check.subject == "hash tables")


@pytest.mark.parametrize(
    ("version", "route", "reason"),
    [
        ("9.1", OPERATORS, "es_nn has no EmbeddingHashTableEvict"),
        ("9.0", HOST, "have no ge.session.Session.remove_graph or es_math.Bitcast"),
        ("8.1", HOST, "No module named 'ge'"),
    ],
)
def test_a_table_takes_the_route_that_the_release_has(monkeypatch, version, route, reason):
    monkeypatch.setenv("NPURIG_LOOPBACK_CANN", version)
    with npurig.open_device("loopback") as device:
        table = HashTable(device, capacity=4, dim=2)
        table.assign([5], np.float32([[3, 4]]))
        assert (table.route, table.lookup([5]).tolist()) == (route, [[3, 4]])
        assert device.supports("hash-table-operators") == (route == OPERATORS)
        assert not device.supports("hash_table_evict")
        with pytest.raises(npurig.UnsupportedError, match=reason):
            device.ops.hash_table_evict(DeviceTable(device, 4, 2).handle, np.int64([5]), None, 4, 2)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import os; os.abort()", "importing CANN's GE packages failed"),
        ("raise RuntimeError('no libgraph')", "do not import: no libgraph"),
        ("import es_nn; del es_nn.EmbeddingHashTableImport", "has no EmbeddingHashTableImport"),
    ],
)
def test_broken_packages_cost_only_the_route(altered, code, reason):
    assert reason in altered(code).host().info.lacks["hash-table-operators"]


def test_the_doctor_says_what_will_be_skipped(monkeypatch):
    monkeypatch.setenv("NPURIG_LOOPBACK_CANN", "9.0")
    check = hash_table_check(loopback_site(BackendOptions()))
    assert (check.status, HOST in check.detail, "CANN 9.1 or later" in check.detail) == ("note", True, True)


@pytest.mark.parametrize("op_type", ["InitEmbeddingHashTable", "EmbeddingHashTableImport"])
def test_the_doctor_notices_an_operator_that_was_pruned(altered, op_type):
    code = f"""
from ge.es import GraphBuilder
keep = GraphBuilder.set_node_attr_bool
GraphBuilder.set_node_attr_bool = lambda self, node, name, _: keep(self, node, name, node.graph.op_type != {op_type!r})
"""
    check = hash_table_check(altered(code))
    assert (check.status, "a row set to [3, 4] reads" in check.detail) == ("gap", True), check.detail


def test_code_from_an_old_protoc_imports_beside_our_protobuf(altered, monkeypatch):
    monkeypatch.delenv("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", raising=False)
    code = """
from google.protobuf import descriptor
descriptor.EnumValueDescriptor(name="A", index=0, number=0, create_key=descriptor._internal_create_key)
"""
    assert altered(code).host().info.lacks == {}
