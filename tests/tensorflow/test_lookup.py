import gc
import time
import weakref

import numpy as np
import pytest

import npurig
from npurig.device.errors import Finding, InputError, StaleHandleError
from npurig.embedding import AdamW, HashTable, table_of


@pytest.fixture
def table(emulator):
    return HashTable(emulator, 16, 2)


def summed(slices):
    sums = {}
    for key, row in zip(np.asarray(slices.indices).tolist(), np.asarray(slices.values), strict=True):
        sums[key] = sums.get(key, 0) + row[0]
    return sums


@pytest.mark.parametrize("traced", ["nothing", "the forward pass", "everything"])
@pytest.mark.parametrize("persistent", [False, True])
def test_two_lookups_make_one_gradient_by_key(tf, npu, table, traced, persistent):
    def forward():
        return 2 * npu.embedding_lookup(table, [2**40, 7]) + tf.gather(npu.embedding_lookup(table, [7, -3]), [0, 0])

    def gradient():
        with tf.GradientTape(persistent=persistent) as tape:
            loss = tf.reduce_sum(tf.function(forward)() if traced == "the forward pass" else forward())
        return tape.gradient(loss, npu.table_variable(table))

    assert summed(tf.function(gradient)() if traced == "everything" else gradient()) == {2**40: 2, 7: 4, -3: 0}


@pytest.mark.parametrize("mode", ["eager", "function", "v1"])
def test_a_step_against_local_embeddings_equals_the_numpy_step(tf, npu, table, emulator, mode):
    def step():
        with tf.GradientTape() as tape:
            local = [npu.embedding_lookup(table, ids) for ids in ([[5, 6]], 5)]
            loss = tf.reduce_sum(local[0]) - 3 * tf.reduce_sum(local[1])
        assert table_of(local[0]) is table
        gradients = tf.gradients(loss, local) if mode == "v1" else tape.gradient(loss, local)
        return npu.apply_gradients(AdamW(start="recsdk"), zip(gradients, local, strict=True))

    if mode == "v1":
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            session.run(step())
    else:
        (tf.function(step) if mode == "function" else step)()
    twin = HashTable(emulator, 16, 2)
    twin.lookup([5, 6])
    AdamW(start="recsdk").apply(twin, [5, 6], [[-2, -2], [1, 1]])
    np.testing.assert_array_equal(table.lookup([5, 6]), twin.lookup([5, 6]))


def test_training_in_a_traced_loop(tf, npu, table):
    @tf.function
    def train():
        for _ in tf.range(60):
            with tf.GradientTape() as tape:
                rows = npu.embedding_lookup(table, [1, 2])
                loss = tf.reduce_sum((rows - 1) ** 2)
            npu.apply_gradients(AdamW(), [(tape.gradient(loss, rows), rows)], learning_rate=tf.constant(0.1))

    train()
    np.testing.assert_allclose(table.lookup([1, 2]), 1, atol=0.1)


def test_gradients_that_leave_an_inner_graph(tf, npu, table):
    @tf.function
    def through_a_branch(taken):
        with tf.GradientTape() as tape:
            rows = tf.cond(taken, lambda: npu.embedding_lookup(table, [5]), lambda: tf.zeros([1, 2]))
        return tape.gradient(rows, npu.table_variable(table))

    assert [summed(through_a_branch(tf.constant(taken))) for taken in (True, False)] == [{5: 1}, {}]
    with tf.GradientTape(persistent=True) as tape:
        rows = tf.function(lambda: npu.embedding_lookup(table, [5]))()
    assert summed(tape.gradient(rows, npu.table_variable(table))) == {5: 1}


def test_ragged_ids(tf, npu, table):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.reduce_mean(npu.embedding_lookup(table, tf.ragged.constant([[1, 2], [1]])), axis=1))
    assert summed(tape.gradient(loss, npu.table_variable(table))) == {1: 1.5, 2: 0.5}


def test_a_v1_fetch_runs_earlier_ops_only_when_asked_to(tf, npu, table):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        session.run([npu.embedding_lookup(table, key) for key in (1, 2)][-1])
        with npu.in_order():
            session.run([npu.embedding_lookup(table, key) for key in (3, 4)][-1])
    assert table.contains([1, 2, 3, 4]).tolist() == [False, True, True, True]


def test_callbacks_of_a_derived_gradient_function_are_chained(tf, npu, emulator):
    inputs = [tf.ones(size) for size in (1, 2, 3)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = tf.function(lambda inputs: [npu.gelu(x) for x in inputs])(inputs)
    graphs = [
        each for each in gc.get_objects() if isinstance(each, tf.Graph) and "backward" in getattr(each, "name", "")
    ]
    callbacks = [[op for op in graph.get_operations() if op.type == "PyFunc"] for graph in graphs]
    first, second, third = next(ops for ops in callbacks if len(ops) == 3)
    assert (first in second.control_inputs, second in third.control_inputs) == (True, True)
    np.testing.assert_allclose(tape.gradient(outputs, inputs)[2], 1.0677796, rtol=1e-6)


def test_errors_keep_their_type_or_reach_the_device(tf, npu, table, emulator):
    with pytest.raises(Finding, match="table-full"):
        npu.embedding_lookup(table, range(17))
    assert emulator.callback_error.kind == "table-full"
    emulator.callback_error = None
    with pytest.raises(tf.errors.UnknownError, match="table-full"):
        tf.function(lambda: npu.embedding_lookup(table, tf.range(17)))()
    assert emulator.callback_error.kind == "table-full"


def test_mistakes_are_named(tf, npu, table):
    rows, variable = npu.embedding_lookup(table, [1]), npu.table_variable(table)
    for call, words in [
        (lambda: npu.embedding_lookup(table, tf.constant([1.0])), "integers, not float32"),
        (lambda: npu.embedding_lookup(table, tf.constant([2**63], tf.uint64)), "int64 can hold"),
        (lambda: npu.embedding_lookup(table, tf.sparse.from_dense([1])), "SparseTensor"),
        (lambda: npu.embedding_lookup(variable, [1]), "expected a HashTable"),
        (lambda: npu.apply_gradients(AdamW(), [(None, rows)]), "is None"),
        (lambda: npu.apply_gradients(AdamW(), [(rows, rows + 0)]), "did not come from embedding_lookup"),
        (lambda: npu.apply_gradients(AdamW(), [(rows, variable)]), "lost its keys"),
        (lambda: npu.apply_gradients(AdamW(), [(tf.ones([2, 2]), rows)]), "one row a key"),
        (lambda: npu.apply_gradients(AdamW(), [(rows, rows)], learning_rate=-1), "learning_rate"),
        (lambda: npu.apply_gradients("adam", []), "must be an npurig.embedding.AdamW"),
    ]:
        with pytest.raises(InputError, match=words):
            call()


def test_rows_are_not_kept_alive_and_do_not_alias_their_ids(tf, npu, table):
    ids = np.arange(8)
    rows = npu.embedding_lookup(table, ids)
    before, ids[:] = rows.numpy(), 99
    npu.apply_gradients(AdamW(), [(tf.ones_like(rows), rows)])
    assert (table.lookup(range(8)) < before).all()
    reference = weakref.ref(rows)
    del rows
    assert reference() is None


def test_an_op_on_a_closed_device(tf, npu):
    with npurig.open_device() as device:
        table = HashTable(device, 4, 1)
    with pytest.raises(StaleHandleError):
        tf.function(lambda: npu.embedding_lookup(table, [1]), autograph=False)()


@pytest.mark.parametrize("inside", ["a branch", "a call"])
def test_a_lookup_waits_for_a_step_that_shares_a_graph_with_variables(tf, npu, emulator, monkeypatch, inside):
    table, count, apply = HashTable(emulator, 4, 1, init_range=(1, 1)), tf.Variable(0), AdamW.apply
    monkeypatch.setattr(AdamW, "apply", lambda *arguments: (time.sleep(0.05), apply(*arguments)))
    table.lookup([5])

    def step():
        count.assign_add(1)
        gradient = tf.IndexedSlices(tf.zeros([1, 1]), tf.constant([5]))
        npu.apply_gradients(AdamW(0.5, 1), [(gradient, npu.table_variable(table))])

    @tf.function(autograph=False)
    def around(taken):
        before = npu.embedding_lookup(table, 5)
        tf.cond(taken, step, lambda: None) if inside == "a branch" else tf.function(step, autograph=False)()
        return before, npu.embedding_lookup(table, 5)

    assert np.ravel(around(tf.constant(True))).tolist() == [1, 0.5]


def test_a_gradient_through_a_loop_is_refused(tf, npu, table):
    def body(i, total):
        return i + 1, total + tf.reduce_sum(npu.embedding_lookup(table, i - 2))

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            _, total = tf.while_loop(lambda i, _: i < 2, body, (0, 0.0))
        variable = npu.table_variable(table)
        npu.apply_gradients(AdamW(), [(tape.gradient(total, variable), variable)])

    with pytest.raises(InputError, match="lost its keys"):
        step()


@pytest.mark.parametrize("tape", ["traced", "eager"])
@pytest.mark.parametrize("inside", ["branch", "loop", "loop branch", "branch branch", "branch function"])
def test_the_gradient_of_a_branch_or_a_loop_runs_on_the_device(tf, npu, emulator, inside, tape):
    wrappers = {
        "branch": lambda f: lambda x: tf.cond(x > 0, lambda: f(x), lambda: 2 * x),
        "loop": lambda f: lambda x: tf.while_loop(lambda i, _: i < 1, lambda i, y: (i + 1, f(y)), (0, x))[1],
        "function": lambda f: tf.function(f, autograph=False),
    }
    forward = npu.gelu
    for name in reversed(inside.split()):
        forward = wrappers[name](forward)

    def slope(f, x):
        with tf.GradientTape() as recorded:
            recorded.watch(x)
            y = f(x)
        return recorded.gradient(y, x)

    x, trace = tf.constant(1.0), wrappers["function"]
    found = trace(slope)(forward, x) if tape == "traced" else slope(trace(forward), x)
    np.testing.assert_allclose(found, 1.0677796, rtol=1e-6)
