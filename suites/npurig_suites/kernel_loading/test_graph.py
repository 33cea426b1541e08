"""The inside of an `.om` file: ops, attributes, tasks and weights, under GE's field numbers."""

import json
import struct

import numpy as np
import pytest

from npurig.kernels import (
    ModelError,
    Op,
    SubmodelSpec,
    Task,
    Tensor,
    TensorDesc,
    build_model,
    describe_model,
    diff_models,
    extract_model,
    read_model,
)
from npurig_suites.kernel_loading import by_hand as hand
from npurig_suites.kernel_loading.by_hand import GRAPH, KERNELS, TASKS, WEIGHTS, attributes, model_file, packed, table
from npurig_suites.kernel_loading.checks import kinds


def read(*ops, tasks=(), weights=b"", kernels=b"", **options):
    parts = (GRAPH, hand.graph(*ops, **options)), (WEIGHTS, weights), (TASKS, hand.message({10: list(tasks)}))
    return read_model(model_file(table(*parts, (KERNELS, kernels))))


def desc(dtype, *shape):
    return {2: dtype, 3: {1: packed(*shape)}, 4: "ND"}


def test_each_field_of_an_op():
    edges = {1: "add", 2: "Add", 5: ["x:0", "", "y:-1"], 21: 7, 22: 3, 35: ["body"]}
    offsets = {28: packed(512, 2**33), 29: packed(1024), 30: packed(2048), 31: packed(96)}
    source = desc(2, -1, 300) | {1: "x", 4: "NCHW", 10: 640, 11: 600, 18: 64, 5: attributes({"origin": {2: "NHWC"}})}
    [op] = read(edges | offsets | {33: source, 34: desc(1)}).root.ops
    assert (op.name, op.type, op.id, op.stream) == ("add", "Add", 7, 3)
    assert (op.inputs, op.subgraphs) == (("x:0", "", "y:-1"), ("body",))
    assert (op.input_offsets, op.output_offsets) == ((512, 2**33), (1024,))
    assert (op.workspace_offsets, op.workspace_sizes) == ((2048,), (96,))
    assert op.input_descs == (TensorDesc("float16", (-1, 300), "NCHW", "x", 640, 600, 64, {"origin": "NHWC"}),)
    assert op.output_descs == (TensorDesc("float32", ()),)


def test_a_graph_numbers_its_types_otherwise_than_acl():
    names = {1: "float32", 2: "float16", 3: "int8", 4: "uint8", 5: "int16", 6: "uint16", 7: "int32", 8: "int64"}
    names |= {9: "uint32", 10: "uint64", 11: "bool", 12: "float64", 27: "bfloat16"}
    [op] = read({1: "split", 34: [desc(number) for number in names]}).root.ops
    assert [each.dtype for each in op.output_descs] == list(names.values())


ATTRIBUTES = {
    "scalars": ([{2: "名"}, {3: -(2**40)}, {4: 0.5}, {5: True}, {7: b"\0"}], ["名", -(2**40), 0.5, True, b"\0"]),
    "zeros": ([{2: ""}, {3: 0}, {4: 0.0}, {5: False}, {1: {20: 2}}], ["", 0, 0.0, False, ()]),
    "lists": (
        [{1: {20: 1, 2: ["a", ""]}}, {1: {20: 2, 3: packed(1, -1)}}, {1: {20: 3, 4: 1.5}}, {1: {20: 4, 5: packed(1)}}],
        [("a", ""), (1, -1), (1.5,), (True,)],
    ),
    "rows": ([{14: {1: [{1: packed(1, 2)}, {}]}}, {16: {1: {1: 0.25}}}], [((1, 2), ()), ((0.25,),)]),
    "tensor": ([{12: {1: desc(3, 2), 2: b"ab"}}], [Tensor(TensorDesc("int8", (2,)), b"ab")]),
    "with-no-value-or-no-element-type": ([{}, {1: {3: packed(1)}}], []),
}


@pytest.mark.parametrize(("written", "expected"), ATTRIBUTES.values(), ids=ATTRIBUTES)
def test_attributes(written, expected):
    [op] = read({1: "op", 10: attributes({f"a{index}": value for index, value in enumerate(written)})}).root.ops
    assert [(type(each), each) for each in op.attrs.values()] == [(type(each), each) for each in expected]


def compression(names, strings, holds_strings):
    return {
        "om_compress_version": {3: 1},
        "attr_name_enum": {1: {20: 1, 2: names}},
        "attr_value_enum": {1: {20: 1, 2: strings}},
        "attrs_use_string_value": {1: {20: 4, 5: packed(*holds_strings)}},
    }


def test_a_compressed_key_counts_in_base_127_lowest_digit_first():
    tables = compression([f"n{index}" for index in range(260)], ["x", "y"], [index in (0, 127) for index in range(260)])
    values = {"\0\1": {3: 1}, "\0\x7f": {3: 1}, "\0\1\2": {1: {20: 2, 3: packed(1, 0)}}, "\0\4\3": {3: 0}, "n": {3: 1}}
    tensor = {5: attributes(values)}
    [op] = read({1: "op", 10: attributes(values), 33: tensor, 34: tensor}, attrs=tables).root.ops
    expected = {"n0": "y", "n126": 1, "n127": ("y", "x"), "n257": 0, "n": 1}
    assert [each.attrs for each in (op, *op.input_descs, *op.output_descs)] == [expected] * 3


@pytest.mark.parametrize(
    "values", [{"\0\2": {3: 0}}, {"\0\1": {3: 1}}, {"\0\1": {3: -1}}], ids=["name", "past", "below"]
)
def test_an_index_outside_the_compression_tables_is_refused(values):
    model = read({1: "op", 10: attributes(values)}, attrs=compression(["n"], ["x"], [True]))
    with pytest.raises(ModelError, match="op 'op'"):
        model.binding("op")


@pytest.mark.parametrize(("partitioned", "owner"), [(True, "root"), (False, "part")])
def test_a_submodel_borrows_the_tables_of_a_partitioned_root(partitioned, owner):
    flag = {"_dynamic_shape_partitioned": {5: partitioned}}
    root = hand.graph(attrs=compression(["owner"], ["root"], [True]), graph_attrs=flag)
    part = hand.graph({1: "op", 10: attributes({"\0\1": {3: 0}})}, attrs=compression(["owner"], ["part"], [True]))
    model = read_model(model_file(table((GRAPH, root)), table((GRAPH, part))))
    assert model.binding("op").op.attrs == {"owner": owner}


CONTEXT = {1: 2, 4: 5, 10: "{i0}"}
PLAIN, BY_HANDLE = {1: CONTEXT, 11: 8, 12: 24, 13: b"a", 17: "f"}, {1: CONTEXT, 11: "g", 12: 4, 13: 16, 14: b"b"}
TASK_FIELDS = {
    "kernel": ({10: 1, 20: PLAIN, 40: BY_HANDLE}, Task("kernel", 1, 0, 5, "f", 8, 2, b"a", 24, "{i0}")),
    "by-handle": ({2: 26, 20: PLAIN, 40: BY_HANDLE}, Task("kernel-by-handle", 0, 0, 5, "g", 4, 2, b"b", 16, "{i0}")),
    "aicpu": ({2: 5, 21: {4: 6}}, Task("aicpu", op_id=6)),
    "event": ({2: 2, 10: 3, 11: 9}, Task("event-wait", stream=3, event=9)),
}


@pytest.mark.parametrize(("written", "expected"), TASK_FIELDS.values(), ids=TASK_FIELDS)
def test_a_task_s_type_says_which_of_its_fields_count(written, expected):
    assert read(tasks=[written]).root.tasks == (expected,)


def test_the_numbers_of_task_types():
    names = {1: "event-record", 3: "fusion-start", 4: "fusion-end", 8: "stream-activate", 13: "copy", 19: "end-graph"}
    names |= {20: "stream-switch-n", 22: "copy-by-address", 29: "ffts-plus", 31: "cache-maintenance", 32: "barrier"}
    assert [task.kind for task in read(tasks=[{2: number} for number in names]).root.tasks] == list(names.values())


def test_inputs_go_by_their_index_and_a_control_edge_is_no_output():
    late = {1: "late", 2: "Data", 21: 0, 10: attributes({"index": {3: 1}}), 34: desc(8, -1, 4)}
    early = {1: "early", 2: "Data", 21: 1, 10: attributes({"index": {3: 0}}), 34: desc(2, 3, 5)}
    model = read(late, early, {1: "out", 2: "NetOutput", 21: 2, 5: ["early:0", "late:-1"], 33: desc(1)})
    assert [(port.name, port.nbytes) for port in model.inputs] == [("early", 30), ("late", None)]
    assert [(port.name, port.nbytes) for port in model.outputs] == [("early:0", 4)]


def const(name, offset, data=b""):
    """Two int16."""
    return {1: name, 2: "Const", 10: attributes({"value": {12: {1: desc(5, 2) | {11: 4, 18: offset}, 2: data}}})}


def test_a_constant_lies_among_the_weights_or_holds_its_bytes():
    ops = const("last", 2), const("embedded", 99, b"wxyz"), const("past", 3), const("before", -1)
    model = read(*ops, tasks=[{2: 19}], weights=b"abcdef")
    assert [model.root.weight(op).read() for op in model.root.ops[:2]] == [b"cdef", b"wxyz"]
    assert [each.op for each in model.problems] == ["past", "before"]
    assert set(kinds(model)) == {"weight-out-of-range"}


def test_the_description_gives_the_chip_and_each_kernel_s_checksum():
    attrs = {"soc_version": {2: "Ascend310B4"}, "atc_version": {2: "7.6"}}
    told = describe_model(read({1: "op", 2: "Add"}, kernels=hand.store((b"op", b"abc")), attrs=attrs))
    abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180's example
    kernels = {"tbeKernel": {"name": "op", "size": 3, "sha256": abc}}
    assert (told["name"], told["soc"], told["atc_version"]) == ("net", "Ascend310B4", "7.6")
    assert told["ops"] == [{"name": "op", "type": "Add", "kernels": kernels}]


def test_extraction_gives_each_name_a_file_of_its_own_inside_the_folder(tmp_path):
    names = ["../up", "a/b", "a_b", "A_B"]
    kernels = hand.store(*((name.encode(), name.encode() * 2) for name in names))
    model = read(const("../w", 2), tasks=[{2: 19}], weights=struct.pack("<3h", 1, -2, 3), kernels=kernels)
    folder = tmp_path / "parts"
    files = {each["name"]: folder / each["path"] for each in extract_model(model, folder)}
    assert np.load(files.pop("../w")).tolist() == [-2, 3]
    assert {name: path.read_text() for name, path in files.items()} == {name: name * 2 for name in names}
    assert len({path.name.lower() for path in (folder / "kernels").iterdir()}) == len(names)
    assert len(json.loads((folder / "model.json").read_bytes())["files"]) == len(names) + 1


def variant(code=b"code", weights=b"ab", attrs=None, blocks=1, dtype="int8", more=(), soc="Ascend310"):
    value = Tensor(TensorDesc("int8", [2], weight_size=2))
    ops = [Op("w", "Const", {"value": value}), Op("add", "Add", attrs or {}, output_descs=[TensorDesc(dtype, [2])])]
    spec = SubmodelSpec([*ops, *more], {"add": code}, [Task("kernel", op_id=1, blocks=blocks)], weights)
    return read_model(build_model(spec, soc=soc))


CHANGES = {
    "build-path": ({"attrs": {"json_file_path": "elsewhere"}}, []),
    "kernel-of-the-same-size": ({"code": b"edoc"}, [("op 'add'", "kernel tbeKernel")]),
    "weight": ({"weights": b"ba"}, [("op 'w'", "weight")]),
    "attribute": ({"attrs": {"value": 0.5}}, [("op 'add'", "attribute value")]),
    "blocks": ({"blocks": 2}, [("op 'add'", "tasks")]),
    "dtype": ({"dtype": "uint8"}, [("op 'add'", "outputs")]),
    "new-op": ({"more": [Op("new", "Relu")]}, [("op 'new'", "type")]),
    "chip": ({"soc": "Ascend910"}, [("model", "chip")]),
}


@pytest.mark.parametrize(("change", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_diff_finds_the_one_change_from_either_side(change, expected):
    forwards, backwards = diff_models(variant(), variant(**change)), diff_models(variant(**change), variant())
    assert [(each.subject, each.aspect) for each in forwards] == expected
    assert [(each.before, each.after) for each in forwards] == [(each.after, each.before) for each in backwards]
