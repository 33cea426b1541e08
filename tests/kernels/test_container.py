import os
import pickle
import struct
import tracemalloc

import pytest

from npurig.device.errors import NotModelledError
from npurig.kernels import ModelError, Op, SubmodelSpec, Task, build_model, describe_model, read_model

SPEC = SubmodelSpec([Op("add", "Add")], {"add": b"code"}, [Task("kernel", op_id=0)], weights=b"12345678")
MODEL = build_model(SPEC)
NARROW = build_model(SPEC, table_bits=32)
WEIGHTS_ENTRY = 256 + 8 + 24


def patched(data, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *values)
    return bytes(data)


def container(partitions, model_type=0):
    """A file with a 64-bit table, laid out without the writer."""
    table, body = struct.pack("<Q", len(partitions)), b""
    for number, data in partitions:
        table += struct.pack("<QQQ", number, len(body), len(data))
        body += data
    header = b"IMOD" + struct.pack("<II70xB101xQ64x", 256, 0x20000000, model_type, len(table + body))
    return header + table + body


def longer(data, extra):
    return patched(data + extra, 184, "<Q", len(data) + len(extra) - 256)


GRAPH = read_model(MODEL).root.partition("graph").read()


def flow(member):
    length = bytes([len(member) & 0x7F | 0x80, len(member) >> 7])
    return container([(0, GRAPH), (7, b"\x0a\x01m\x12\x03udf\x1a" + length + member)], model_type=3)


REFUSALS = {
    "empty": (b"", "0 bytes", 100000),
    "short header": (MODEL[:100], "header alone", 100000),
    "magic": (b"DOMI" + MODEL[4:], "starts with b'DOMI', not b'IMOD'$", 145000),
    "lfs": (b"version https://git-lfs", "git lfs pull", 100000),
    "cut": (MODEL[:-1], "cut short", 145000),
    "long": (MODEL + b"\0", "too long", 145000),
    "encrypted": (patched(MODEL, 80, "B", 1), "encrypted", None),
    "no partitions": (patched(MODEL, 256, "<I", 0), "0 entries", 145000),
    "nine partitions": (patched(NARROW, 256, "<I", 9), "9 entries", 145000),
    "overrun": (patched(MODEL, WEIGHTS_ENTRY + 16, "<Q", 2**63), "weights partition of submodel 0", 145006),
    "too many submodels": (patched(MODEL, 156, "<I", 2**31), "table of submodel 1", 145006),
    "after the last submodel": (longer(build_model(SPEC, SPEC), b"x"), "2 submodels end", 500002),
    "no graph": (container([(1, b"w"), (2, b"")]), "no graph", 500002),
    "bad graph": (container([(0, b"\xff"), (2, b"")]), "graph partition .* damaged", 500002),
    "bad tasks": (container([(0, GRAPH), (2, b"\xff")]), "tasks partition .* damaged", 500002),
    "nested too deep": (flow(flow(flow(flow(flow(MODEL))))), "nest more than 4", None),
}


@pytest.mark.parametrize(("data", "message", "code"), REFUSALS.values(), ids=REFUSALS)
def test_refusals_name_the_cause_and_the_code(data, message, code):
    with pytest.raises(ModelError, match=message) as refusal:
        describe_model(read_model(data))
    assert pickle.loads(pickle.dumps(refusal.value)).acl_code == code


OTHER_FORMATS = {
    "om2": b"PK\x03\x04" + bytes(300),
    "PICO": b"PICO" + bytes(300),
    "phones": patched(NARROW, 82, "B", 3),
    "bundle": patched(MODEL, 82, "B", 5),
    "udf": flow(b"x" * 200),
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_are_named(name):
    with pytest.raises(NotModelledError, match=name):
        describe_model(read_model(OTHER_FORMATS[name]))


@pytest.mark.parametrize(
    ("data", "kinds"),
    [
        (MODEL, []),
        (longer(MODEL, b"tail"), ["trailing-bytes"]),
        (container([(0, GRAPH)]), ["graph-only"]),
        (container([(0, GRAPH), (0, b"\xff")]), ["duplicate-partition"]),
        (container([(0, GRAPH), (99, b"new")]), []),
    ],
    ids=["sound", "trailing", "graph-only", "duplicate", "unknown-type"],
)
def test_what_ge_passes_over_is_reported(data, kinds):
    assert [problem.kind for problem in read_model(data).problems] == kinds


@pytest.mark.parametrize("length_32", [False, True])
def test_a_flow_model_includes_its_members(length_32):
    data = flow(MODEL)
    if length_32:
        data = patched(patched(data, 184, "<Q", 0), 76, "<I", len(data) - 256)
    model = read_model(data)
    assert len(model.submodels) == 2
    assert model.binding("add").kernels["tbeKernel"].data.read() == b"code"


def test_weights_are_not_read(tmp_path):
    size = 5 * 2**30
    small = container([(0, GRAPH), (1, b"")])
    path = tmp_path / "large.om"
    path.write_bytes(patched(patched(small, WEIGHTS_ENTRY + 16, "<Q", size), 184, "<Q", len(small) - 256 + size))
    os.truncate(path, len(small) + size)
    tracemalloc.start()
    summary = describe_model(read_model(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    path.unlink()
    assert summary["submodels"][0]["partitions"][1]["size"] == size
    assert peak < 2**20


def test_a_file_that_shrinks_after_opening_is_an_error(tmp_path):
    path = tmp_path / "m.om"
    path.write_bytes(build_model(SubmodelSpec([], weights=bytes(2**21))))
    model = read_model(path)
    os.truncate(path, 1000)
    with pytest.raises(ModelError, match="after it was opened"):
        model.root.partition("weights").read()


@pytest.mark.parametrize(("name", "message"), [("absent.om", "no such file"), ("", "not a regular file")])
def test_bad_paths(tmp_path, name, message):
    with pytest.raises(ModelError, match=message) as refusal:
        read_model(tmp_path / name)
    assert refusal.value.acl_code == 145002


def stored(data):
    return read_model(container([(0, GRAPH), (3, data)])).root.kernels


def test_a_store_has_a_limit(monkeypatch):
    monkeypatch.setattr("npurig.kernels.store._MAX_ITEMS", 10)
    with pytest.raises(ModelError, match="more than 10 kernels"):
        stored(bytes(1200))
