import numpy as np
import pytest

import npurig
from npurig import code_refs
from npurig.runtime.operators import BUILTIN_OPERATORS

WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.mark.parametrize("bad", [-1, 4, 2**32, -(2**63)])
def test_an_id_out_of_range_is_never_wrapped(emulator, bad):
    ids = np.array([[0, 3], [bad, 1]])
    for lookup in (lambda: emulator.ops.embedding(WEIGHT, ids), lambda: emulator.ops.gather(WEIGHT, 0, ids)):
        with pytest.raises(npurig.Finding, match=rf"\[1, 0\] is {bad}; 1 of 4 ids are outside \[0, 4\)"):
            lookup()


def test_gather_gives_the_example_in_huawei_s_manual(emulator):
    data = np.arange(1, 10, dtype=np.int32).reshape(3, 3)
    assert emulator.ops.gather(data, 1, np.array([1, 0])).tolist() == [[2, 1], [5, 4], [8, 7]]


@pytest.mark.parametrize(("soc", "overflowed"), [("910B", np.inf), ("950", np.inf), ("310P", 65504), ("310B", 65504)])
def test_overflow_follows_the_chip(soc, overflowed):
    large = np.float16([60000, -60000])
    with npurig.open_device(soc=soc) as device:
        assert device.ops.add(large, large).tolist() == [overflowed, -overflowed]


def test_what_a_chip_lacks_is_refused():
    with npurig.open_device(soc="310B") as device:
        with pytest.raises(npurig.UnsupportedError, match="Ascend310B1 has no operator gather"):
            device.ops.gather(WEIGHT, 0, np.array([0]))
        with pytest.raises(npurig.AclError, match="weight is bfloat16; on Ascend310B1 it may be float16, float32"):
            device.ops.embedding(WEIGHT.astype("bfloat16"), np.array([0]))


@pytest.mark.parametrize(
    ("arguments", "named"), [((WEIGHT, WEIGHT, 0.3), "0.3"), ((np.int8([1]), np.int8([1])), "int8")]
)
def test_what_is_not_modelled_is_refused_by_name(emulator, arguments, named):
    with pytest.raises(npurig.NotModelledError, match=named):
        emulator.ops.add(*arguments)


def test_only_the_rows_that_are_looked_up_need_be_written(emulator):
    table = emulator.empty((4, 3), "float32")
    table[:2].write(WEIGHT[:2])
    npurig.assert_close(emulator.ops.embedding(table, np.array([1, 0])), WEIGHT[[1, 0]], rule="exact")
    with pytest.raises(npurig.Finding, match="uninitialized"):
        emulator.ops.embedding(table, np.array([1, 2]))


def test_an_output_may_overlap_only_exactly_the_input_of_an_elementwise_operator(emulator):
    table = emulator.tensor(WEIGHT)
    with pytest.raises(npurig.Finding, match="overlap"):
        emulator.ops.add(table[:3], table[:3], out=table[1:])
    with pytest.raises(npurig.Finding, match="overlap"):
        emulator.ops.embedding(table, np.arange(4), out=table)
    npurig.assert_close(emulator.ops.add(table, table, out=table), 2 * WEIGHT, rule="exact")


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("add", (WEIGHT, WEIGHT[1], -1)),
        ("fast_gelu", (WEIGHT - 5,)),
        ("fast_gelu_backward", (WEIGHT, WEIGHT - 5)),
        ("embedding", (WEIGHT, np.array([[3, 0]]))),
        ("gather", (WEIGHT, -1, np.array([2, 2, 0]))),
        ("embedding_dense_backward", (WEIGHT, np.array([2, 0, 2, 1]), 5, 1, True)),
        ("embedding_dense_backward", (WEIGHT, np.array([2, 0, 2, 4]), 5, 2**64 - 1, False)),
    ],
)
def test_the_reference_that_judges_a_divergence_agrees_with_the_body(emulator, name, inputs):
    reference = code_refs.resolve(BUILTIN_OPERATORS[name]._definition.reference)
    wide = [each.astype(float) if np.asarray(each).dtype == np.float32 else each for each in inputs]
    npurig.assert_close(emulator.call(name, *inputs), reference(*wide), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("mode", [0, 1], ids=["sum", "mean"])
@pytest.mark.parametrize("width", [1, 5])
def test_a_bag_adds_its_rows_one_by_one_from_zero(emulator, width, mode):
    weight = np.random.default_rng(0).normal(0, 1000, (61, width)).astype(np.float32)
    weight[60] = -0.0
    bags = np.split(weight, [3, 20, 60])
    expected = np.array([sum(bag, np.float32(0)) / np.float32(len(bag) if mode else 1) for bag in bags])
    output = emulator.ops.embedding_bag(weight, np.arange(61), np.array([0, 3, 20, 60]), mode=mode)[0]
    assert output.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("values", "winner"),
    [
        ([np.nan, np.inf, 2], 0),
        ([1, np.nan, 2], 2),
        ([-np.inf, np.nan, -np.inf], 0),
        ([-0.0, 0.0, -1], 0),
        ([-1, 0.0, -0.0], 1),
        ([1, 2, 2], 1),
    ],
    ids=str,
)
def test_only_a_greater_value_replaces_the_first_of_a_max_bag(emulator, values, winner):
    weight = np.float32([9, *values])[:, None]
    output, _, _, sources = emulator.ops.embedding_bag(weight, np.arange(4), np.array([0, 1]), mode=2)
    assert sources.tolist() == [[0], [1 + winner]]
    assert output.tobytes() == weight[[0, 1 + winner]].tobytes()
