"""The outside of an `.om` file: header, partition tables, kernel store and the description for ACL."""

import hashlib
import struct

import pytest

import npurig
from npurig.kernels import ModelError, Op, SubmodelSpec, build_model, read_model
from npurig_suites.kernel_loading import by_hand as hand
from npurig_suites.kernel_loading.by_hand import GRAPH, KERNELS, TASKS, WEIGHTS, model_file, store, table
from npurig_suites.kernel_loading.checks import kinds

ADD = GRAPH, hand.graph({1: "add", 2: "Add"})
LAUNCH = TASKS, hand.message({10: {20: {1: {1: 2}}}})
CODE = KERNELS, store((b"add", b"machine code"))
PARTS = ADD, (WEIGHTS, b"seven b"), CODE, LAUNCH
FORMS = {"atc1.75": (hand.OLD_VERSION, False), "atc1.82": (hand.NEW_VERSION, False), "atc7": (hand.NEW_VERSION, True)}


def stored(submodel):
    return {name: kernel.data.read() for name, kernel in submodel.kernels.items()}


@pytest.mark.parametrize(("version", "wide"), FORMS.values(), ids=FORMS)
def test_each_form_of_header_and_table_leads_to_the_partitions(version, wide):
    model = read_model(model_file(table(*PARTS, wide=wide), version=version, wide=wide))
    assert (model.header.name, model.header.dynamic, len(model.submodels)) == ("by hand", False, 1)
    assert model.root.partition("weights").read() == b"seven b"
    assert [task.kind for task in model.root.tasks] == ["kernel"]
    assert (stored(model.root), model.problems) == ({"add": b"machine code"}, ())


@pytest.mark.parametrize(("version", "wide"), FORMS.values(), ids=FORMS)
def test_the_writer_lays_out_each_form_as_atc_does(version, wide):
    spec = SubmodelSpec([Op("add", "Add")], {"add": b"machine code"}, weights=b"seven b", name="by hand")
    data = build_model(spec, header_version=version >> 28, table_bits=64 if wide else 32)
    graph = read_model(data).root.partition("graph").read()
    expected = model_file(table((GRAPH, graph), *PARTS[1:3], (TASKS, b""), wide=wide), version=version, wide=wide)
    assert (data[:156], data[168:]) == (expected[:156], expected[168:])  # the platform's name lies between


def test_submodels_follow_each_other_with_no_header(rng, npu_depth):
    codes = [rng.integers(0, 256, size, "uint8").tobytes() for size in rng.integers(1, 99, 3 * npu_depth)]
    model = read_model(
        model_file(table(ADD), *(table(ADD, (KERNELS, store((b"add", each))), LAUNCH) for each in codes))
    )
    assert [stored(each) for each in model.submodels] == [{}, *({"add": each} for each in codes)]
    assert (model.header.dynamic, model.problems) == (True, ())


def test_one_submodel_is_dynamic_if_its_header_says_so():
    model = read_model(model_file(table(ADD), dynamic=1))
    assert (model.header.dynamic, model.problems) == (True, ())


def test_a_flow_model_holds_whole_models():
    member = hand.FLOW_MEMBER, hand.message({1: "member", 9: 300, 2: "om", 3: model_file(table(*PARTS))})
    model = read_model(model_file(table(ADD, *[member] * 8), kind=3))
    assert [stored(each) for each in model.submodels] == [{}, *[{"add": b"machine code"}] * 8]
    assert model.problems == ()


def test_eight_partitions_pass_and_unknown_types_are_stepped_over():
    model = read_model(model_file(table(*((kind, b"new") for kind in range(90, 94)), *PARTS)))
    assert (stored(model.root), model.problems) == ({"add": b"machine code"}, ())


@pytest.mark.parametrize("shift", [-1, 1], ids=["too-low", "too-high"])
def test_sizes_place_the_partitions_and_a_wrong_offset_is_reported(shift):
    model = read_model(model_file(table(*PARTS, shift=shift)))
    assert (stored(model.root), kinds(model)) == ({"add": b"machine code"}, ["partition-offset"] * 3)


def test_the_first_of_a_repeated_partition_wins():
    model = read_model(model_file(table(*PARTS, (KERNELS, store((b"add", b"other code"))))))
    assert (stored(model.root), kinds(model)) == ({"add": b"machine code"}, ["duplicate-partition"])


def test_a_byte_after_the_last_partition_is_reported():
    assert kinds(read_model(model_file(table(*PARTS) + b"\0"))) == ["trailing-bytes"]


def test_a_store_has_no_padding_and_counts_its_names_in_bytes(rng, npu_depth):
    sizes = rng.integers(0, 70, 10 * npu_depth)
    items = {f"卷积/{index}": rng.integers(0, 256, size, "uint8").tobytes() for index, size in enumerate(sizes)}
    data = store(*((name.encode(), code) for name, code in items.items()))
    model = read_model(model_file(table(ADD, (KERNELS, data))))
    assert (stored(model.root), set(kinds(model))) == (items, {"unused-kernel"})


def test_a_tail_of_twelve_bytes_is_no_item():
    model = read_model(model_file(table(ADD, (KERNELS, CODE[1] + store((b"", b""))))))
    assert (list(model.root.kernels), kinds(model)) == (["add"], ["truncated-store"])


def test_a_large_kernel_is_read_from_its_file_and_hashed_whole(rng, tmp_path):
    code = rng.integers(0, 256, 2**21 + 5, "uint8").tobytes()
    (tmp_path / "large.om").write_bytes(model_file(table(ADD, (KERNELS, store((b"add", code))))))
    assert read_model(tmp_path / "large.om").root.kernels["add"].sha256 == hashlib.sha256(code).hexdigest()


REFUSED = {
    "encrypted": (model_file(table(*PARTS), encrypted=1), ModelError, "encrypted"),
    "overrun": (model_file(table(*PARTS)[:-1]), ModelError, "tasks partition"),
    "after-the-last-submodel": (model_file(table(ADD), table(*PARTS) + b"\0"), ModelError, "2 submodels end"),
    "om2": (b"PK\x03\x04" + bytes(300), npurig.NotModelledError, "om2"),
    "bundle": (model_file(table(*PARTS), kind=5), npurig.NotModelledError, "bundle"),
    "phone": (model_file(table(*PARTS, wide=False), wide=False, kind=3), npurig.NotModelledError, "phones"),
}


@pytest.mark.parametrize(("data", "error", "cause"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_read_is_named(data, error, cause):
    with pytest.raises(error, match=cause):
        read_model(data)


def described(name, size, layout, dtype, *shape):
    """Other dims and ranges follow the shape."""
    dims = struct.pack(f"<{len(shape)}q", *shape)
    return struct.pack("<Q6I", size, layout, dtype, len(name), len(dims), len(dims), 16) + name + dims * 2 + bytes(16)


def with_description(inputs, outputs=()):
    values = {0: struct.pack("<I", len(inputs)) + b"".join(inputs), 4: b"gear"}
    values[1] = struct.pack("<I", len(outputs)) + b"".join(outputs)
    records = b"".join(struct.pack("<II", kind, len(value)) + value for kind, value in values.items())
    data = {1: "x", 2: "Data", 34: {2: 2, 3: {1: hand.packed(2, 3)}}}
    return read_model(model_file(table((hand.IO_DESCRIPTION, records), (GRAPH, hand.graph(data)))))


def test_the_description_for_acl_has_numbers_of_its_own_for_types():
    inputs = described(b"x", 12, 2, 1, 2, 3), described(b"ids", 40, 0, 9, 5), described(b"n", 4, 1, 3)
    told = with_description(inputs, [described(b"y", 1024, 29, 0, 1, 1, 16, 16)]).io_description
    assert [(port.name, port.dtype, port.shape, port.layout, port.nbytes) for port in told.inputs + told.outputs] == [
        ("x", "float16", (2, 3), "ND", 12),
        ("ids", "int64", (5,), "NCHW", 40),
        ("n", "int32", (), "NHWC", 4),
        ("y", "float32", (1, 1, 16, 16), "FRACTAL_NZ", 1024),
    ]
    assert len(told.outputs) == 1


def test_acl_may_be_told_of_more_bytes_than_the_graph_uses_but_not_of_fewer_or_of_more_tensors():
    told = [[described(b"x", size, 2, 1, 2, 3)] * count for size, count in ((12, 1), (64, 1), (11, 1), (12, 2))]
    assert [kinds(with_description(each)) for each in told] == [[], [], ["io-mismatch"], ["io-mismatch"]]
