import numpy as np
import pytest
from google.protobuf import descriptor_pool

from npurig.device.errors import InputError
from npurig.kernels import (
    Graph,
    ModelError,
    Op,
    SubmodelSpec,
    Task,
    Tensor,
    TensorDesc,
    build_model,
    read_model,
)
from npurig.kernels.graph import NamedAttrs
from npurig_suites.corpus import corpus_cases

DESC = TensorDesc("bfloat16", (2, -1), "NCHW", "x", 64, attrs={"origin_format": "NHWC"})
SCALARS = ("名\udcff", -3, 0, 0.5, True, False, b"\0", DESC, Tensor(DESC, b"ab"), NamedAttrs("n", {"k": "v"}))
VALUES = (*SCALARS, *((value, value) for value in SCALARS), Graph("g", ()), (), ((1, 2), ()), ((0.5,),), "")


def with_tables(attrs, names, strings, holds_strings):
    """A model whose attributes are compressed here, without the writer."""
    tables = {"attr_name_enum": names, "attr_value_enum": strings, "attrs_use_string_value": holds_strings}
    spec = SubmodelSpec([Op("a", "Add", attrs)], attrs={"om_compress_version": 1} | tables)
    return read_model(build_model(spec, compress=False))


@pytest.mark.parametrize("compress", [False, True])
def test_every_kind_of_attribute_survives(compress):
    attrs = {f"a{index}": value for index, value in enumerate(VALUES)}
    op = Op("a", "Add", attrs, 7, 1, ("x:0", ""), (DESC,), (DESC,), (0,), (512,), (1024,), (32,), ("body",))
    [read] = read_model(build_model(SubmodelSpec([op]), compress=compress)).root.ops
    assert read == op
    assert list(map(type, read.attrs.values())) == list(map(type, VALUES))


@pytest.mark.parametrize("attrs", [{"\0\x02": 0}, {"": 0}, {"\0\x01": 1}, {"\0\x01": -1}, {"\0\x01": False}])
def test_a_bad_index_names_the_op(attrs):
    with pytest.raises(ModelError, match="op 'a'") as refusal:
        _ = with_tables(attrs, ["n"], ["x"], [True]).bindings
    assert refusal.value.acl_code == 500002


def test_tables_of_different_length_are_refused():
    with pytest.raises(ModelError, match="differ in length"):
        _ = with_tables({}, ["n", "m"], ["x"], [True]).bindings


def test_subgraphs_are_expanded_numbered_and_bound():
    body = Graph("body", [Op("add", "Add", {"_kernelname": "k"})])
    spec = SubmodelSpec([Op("case", "Case", subgraphs=["body"])], {"k": b"code"}, subgraphs=[body])
    binding = read_model(build_model(spec)).binding("add")
    assert (binding.op.id, binding.kernels["tbeKernel"].name) == (1, "k")


def test_an_op_that_another_submodel_runs_misses_nothing():
    op = Op("add", "Add", {"_kernelname": "k"})
    outline, task = SubmodelSpec([op]), Task("kernel", op_id=0)
    assert read_model(build_model(outline, SubmodelSpec([op], {"k": b"code"}, [task]))).problems == ()
    [problem] = read_model(build_model(outline, SubmodelSpec([op], {}, [task]))).problems
    assert (problem.kind, problem.submodel) == ("missing-kernel", 1)


def test_tasks_survive():
    tasks = (
        Task("kernel", 1, 0, 3, "f", 8, 2, b"args", 4, "{i0}"),
        Task("kernel-by-handle", op_id=2, function="g", blocks=2, args=b"a", args_size=1),
        Task("kernel", op_id=1, kernel_type=6),
        Task("aicpu", op_id=4),
        Task("ffts-plus", op_id=5),
        Task("event-wait", stream=2, event=9),
    )
    read = read_model(build_model(SubmodelSpec([], tasks=tasks))).root.tasks
    assert read == tasks
    assert [task.needs_stored_kernel for task in read] == [True, True, False, False, False, False]


def test_weights():
    def const(name, offset, data=b""):
        return Op(name, "Const", {"value": Tensor(TensorDesc("int8", [2], weight_size=2, data_offset=offset), data)})

    ops = [const("stored", 2), const("embedded", 9, b"xy"), const("outside", 3), Op("add", "Add")]
    model = read_model(build_model(SubmodelSpec(ops, tasks=[Task("end-graph")], weights=b"abcd")))
    stored, embedded, outside, add = model.root.ops
    assert [model.root.weight(op).read() for op in (stored, embedded)] == [b"cd", b"xy"]
    assert [(problem.kind, problem.op) for problem in model.problems] == [("weight-out-of-range", "outside")]
    with pytest.raises(ModelError, match="2 bytes at 3"):
        model.root.weight(outside)
    with pytest.raises(InputError, match="holds no weights"):
        model.root.weight(add)


@pytest.mark.parametrize("path", corpus_cases("models/gemm_f32_memset_910.om"))
def test_a_real_transpose_has_its_permutation_among_the_weights(path):
    model = read_model(path)
    const = model.binding(model.binding("GEMM_in_1_transpose").op.inputs[1].partition(":")[0]).op
    assert np.frombuffer(model.root.weight(const).read(), const.output_descs[0].dtype).tolist() == [1, 0]


@pytest.mark.parametrize("path", corpus_cases("models/*_9*.om"))
def test_a_real_model_can_be_written_again(path):
    real = read_model(path).root
    kernels = {name: kernel.data.read() for name, kernel in real.kernels.items()}
    copy = read_model(build_model(SubmodelSpec(real.ops, kernels, real.tasks))).root
    assert (copy.ops, copy.tasks) == (real.ops, real.tasks)
    assert copy.partition("kernels").read() == real.partition("kernels").read()


@pytest.mark.parametrize("value", [None, {1}, [1, "a"], [["a"]]])
def test_the_writer_names_an_attribute_that_it_cannot_hold(value):
    with pytest.raises(InputError, match="attribute 'odd'"):
        build_model(SubmodelSpec([Op("a", "Add", {"odd": value})]))


def test_nothing_is_registered_in_the_default_pool():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindFileByName("om.proto")
