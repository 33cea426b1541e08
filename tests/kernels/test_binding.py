"""Each branch of GE's binding rule, on models that the suite builds."""

import pytest

from npurig.kernels import Op, SubmodelSpec, Task, build_binary, build_model, build_store, read_model
from npurig_suites.kernel_loading.checks import kinds

STORE = {name: f"binary of {name}".encode() for name in ("add", "load", "plain", "cube", "vector", "clean")}

FOR_LOAD = "_tbe_kernel_name_for_load"
MIX = {
    "_kernel_names_prefix": ["_mix_aic", "_mix_aiv"],
    "_mix_aic_tbe_kernel_name": "cube",
    "_mix_aiv_tbe_kernel_name": "vector",
}
MIX_SLOTS = {"_mix_aictbeKernel": "cube", "_mix_aivtbeKernel": "vector"}
ATOMIC = {"_atomic_tbe_kernel_name": "clean"}
ATOMIC_SLOTS = {"_atomic_tbe_kernel": "clean", "_atomictbeKernel": "clean"}

# The attributes of an op named "add", and the kernel that each of its slots must get.
CASES = {
    "op-name": ({}, {"tbeKernel": "add"}),
    "kernelname": ({"_kernelname": "plain"}, {"tbeKernel": "plain"}),
    "for-load-comes-first": ({"_kernelname": "plain", FOR_LOAD: "load"}, {"tbeKernel": "load"}),
    "non-string-is-passed-over": ({FOR_LOAD: 3, "_kernelname": "plain"}, {"tbeKernel": "plain"}),
    "bytes-are-no-string": ({"_kernelname": b"plain"}, {"tbeKernel": "add"}),
    "empty-name-ends-the-search": ({FOR_LOAD: "", "_kernelname": "plain"}, {}),
    "absent-kernel-ends-the-search": ({FOR_LOAD: "gone", "_kernelname": "plain"}, {}),
    "letter-case-counts": ({"_kernelname": "Plain"}, {}),
    "lookalikes-play-no-part": ({"_tbe_kernel_name": "load", "add_kernelname": "plain"}, {"tbeKernel": "add"}),
    "mix": (MIX, MIX_SLOTS),
    "mix-skips-the-plain-routes": (MIX | {FOR_LOAD: "load"}, MIX_SLOTS),
    "mix-with-one-half-absent": (MIX | {"_mix_aic_tbe_kernel_name": "gone"}, {"_mix_aivtbeKernel": "vector"}),
    "prefix-without-a-name": ({"_kernel_names_prefix": ["_mix_aic"], "_kernelname": "plain"}, {}),
    "empty-prefix": ({"_kernel_names_prefix": [""], "_tbe_kernel_name": "load"}, {"tbeKernel": "load"}),
    "no-prefixes": (MIX | {"_kernel_names_prefix": []}, {"tbeKernel": "add"}),
    "prefix-that-is-no-list": (MIX | {"_kernel_names_prefix": "_mix_aic"}, {"tbeKernel": "add"}),
    "atomic": (ATOMIC, {"tbeKernel": "add"} | ATOMIC_SLOTS),
    "atomic-with-mix": (ATOMIC | MIX, MIX_SLOTS | ATOMIC_SLOTS),
    "atomic-alone": (ATOMIC | {"_kernelname": "gone"}, ATOMIC_SLOTS),
    "atomic-absent": ({"_atomic_tbe_kernel_name": "gone"}, {"tbeKernel": "add"}),
}


def build(*args, compress=True, **kwargs):
    return read_model(build_model(SubmodelSpec(*args, **kwargs), compress=compress))


def binaries(model):
    return {slot: kernel.data.read() for slot, kernel in model.binding("add").kernels.items()}


@pytest.mark.parametrize(("attrs", "slots"), CASES.values(), ids=CASES)
def test_slots(attrs, slots):
    for compress in (False, True):
        model = build([Op("add", "Add", attrs)], STORE, compress=compress)
        assert binaries(model) == {slot: STORE[name] for slot, name in slots.items()}


def test_only_a_prefix_without_a_name_finds_the_nameless_kernel():
    op = Op("add", "Add", {"_kernel_names_prefix": ["_mix_aic"], "_atomic_tbe_kernel_name": ""})
    assert binaries(build([op], {"": b"nameless"})) == {"_mix_aictbeKernel": b"nameless"}


def test_the_first_of_a_repeated_name_wins():
    model = build([Op("add", "Add")], [("add", b"first"), ("add", b"second")])
    assert binaries(model) == {"tbeKernel": b"first"}
    assert kinds(model) == ["duplicate-kernel"]


def test_an_item_with_bad_magic_still_binds():
    model = build([Op("add", "Add")], b"junk" + build_store({"add": b"code"})[4:])
    assert binaries(model) == {"tbeKernel": b"code"}
    assert kinds(model) == ["bad-item-magic"]


def test_a_truncated_store_keeps_the_items_before_the_cut():
    ops = [Op("add", "Add"), Op("mul", "Mul", {"_kernelname": "mul"})]
    model = build(ops, build_store({"add": b"code", "mul": b"more"})[:-1])
    assert binaries(model) == {"tbeKernel": b"code"}
    assert kinds(model) == ["truncated-store", "missing-kernel"]


@pytest.mark.parametrize(
    ("attrs", "tasks"),
    [({"_kernelname": "add"}, []), ({"tvm_magic": "RT_DEV_BINARY_MAGIC_ELF"}, []), ({}, [Task("kernel", op_id=1)])],
    ids=["named", "compiled", "launched"],
)
def test_a_missing_kernel_is_reported(attrs, tasks):
    [problem] = build([Op("x", "Data"), Op("add", "Add", attrs)], tasks=tasks).problems
    assert (problem.kind, problem.op, problem.kernel) == ("missing-kernel", "add", "add")


def test_an_unused_kernel_is_reported():
    [problem] = build([Op("add", "Add")], {"add": b"code", "spare": b"more"}).problems
    assert (problem.kind, problem.kernel) == ("unused-kernel", "spare")


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (Task("kernel", op_id=0, function="add__kernel0", blocks=8), []),
        (Task("kernel", op_id=0, function="mul__kernel0", blocks=8), ["task-mismatch"]),
        (Task("kernel", op_id=0, function="add__kernel", blocks=8), ["task-mismatch"]),
        (Task("kernel", op_id=0, function="add__kernel0", blocks=4), ["task-mismatch"]),
        (Task("kernel", op_id=1, function="add__kernel0", blocks=8), ["task-mismatch"]),
    ],
    ids=["agrees", "other-function", "part-of-the-name", "other-blocks", "other-op"],
)
def test_a_task_is_checked_against_its_binding(task, expected):
    store = {"add": build_binary(["add__kernel0"])}
    assert kinds(build([Op("add", "Add", {"tvm_blockdim": 8})], store, [task])) == expected


def test_a_damaged_kernel_is_reported():
    assert kinds(build([Op("add", "Add")], {"add": build_binary(["add__kernel0"])[:-40]})) == ["damaged-kernel"]


def test_a_dynamic_model_binds_only_the_ops_that_have_a_task():
    ops = [Op(name, "Add", {"_kernelname": "k"}) for name in ("runs", "outlined")]
    model = read_model(build_model(SubmodelSpec([]), SubmodelSpec(ops, {"k": b"code"}, [Task("kernel", op_id=0)])))
    assert [list(binding.kernels) for binding in model.bindings] == [["tbeKernel"], []]
    assert model.problems == ()


@pytest.mark.parametrize("partitioned", [False, True], ids=["own-tables", "shared-tables"])
def test_each_submodel_binds_from_its_own_store(partitioned):
    root = SubmodelSpec([Op("x", "Data", {"note": "root"})], graph_attrs={"_dynamic_shape_partitioned": partitioned})
    tasks = [Task("kernel", op_id=0)]
    parts = [SubmodelSpec([Op(name, "Add", {"_kernelname": "k"})], {"k": name.encode()}, tasks) for name in ("a", "b")]
    model = read_model(build_model(root, *parts))
    assert [model.binding(name).kernels["tbeKernel"].data.read() for name in ("a", "b")] == [b"a", b"b"]
    assert model.problems == ()
