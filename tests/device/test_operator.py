import subprocess
import sys

import numpy as np
import pytest

import npurig

X = np.float32([1, 2, 3])
PASTED = """
ACLNN_API aclnnStatus aclnnAxpyGetWorkspaceSize(
    const aclTensor* x,  // 输入 (x)
    const aclTensor *yOptional, /* may be null */
    float alpha, const aclTensor *out,
    uint64_t *workspaceSize, aclOpExecutor **executor);
"""
AXPY = npurig.Operator(
    "axpy",
    PASTED,
    outputs={"out": "x"},
    defaults={"yOptional": None, "alpha": 2},
    body=lambda x, y, alpha: alpha * x.astype(np.float64) + (0 if y is None else y),
)


def unary(body, **settings):
    return npurig.Operator(
        "mine", "aclnnMine(aclTensor *x, aclTensor *y)", **{"outputs": {"y": "x"}, "body": body, **settings}
    )


def test_a_pasted_declaration_with_defaults_and_an_optional_tensor(device):
    assert device.call(AXPY, X).tolist() == [2, 4, 6]
    npurig.assert_close(device.call(AXPY, X, X, alpha=-0.5), X / 2, rule="exact")


def test_the_body_sees_values_as_c_would_pass_them():
    seen = []
    signature = "f(aclTensorList *xs, float a, double b, aclIntArray *c, char *d, bool e, aclScalar *g, aclTensor *y)"
    operator = npurig.Operator(
        "f",
        signature,
        outputs={"y": lambda xs, *rest: (len(xs), "int32")},
        body=lambda xs, *rest: seen.extend(rest) or np.int32([*map(len, xs)]),
    )
    with npurig.open_device() as device:
        lengths = device.call(operator, [X, X[:1]], 0.1, 0.1, np.array([4, 5]), "é", 1, np.float16(0.1))
    assert lengths.tolist() == [3, 1]
    assert seen == [0.10000000149011612, 0.1, (4, 5), "é", True, 0.0999755859375]


def test_an_element_type_and_a_list_of_scalars_are_arguments():
    operator = npurig.Operator(
        "shifted",
        "aclnnShifted(aclTensor *x, aclScalarList *shifts, const aclDataType dtype, aclTensor *y)",
        outputs={"y": lambda x, shifts, dtype: (x.shape, dtype)},
        body=lambda x, shifts, dtype: (x + shifts).astype(dtype),
    )
    with npurig.open_device() as device:
        for dtype in ("half", np.float16):
            npurig.assert_close(device.call(operator, X, [1, 0.5, 0], dtype), np.float16([2, 2.5, 3]), rule="exact")


@pytest.mark.parametrize(
    ("ctype", "value"),
    [
        ("aclTensorList*", 3),
        ("aclIntArray*", [[1], [1, 2]]),
        ("aclScalarList*", 1.5),
        ("aclScalarList*", ["a"]),
        ("aclDataType", None),
        ("aclScalar*", 2**70),
        ("double", 10**400),
    ],
    ids=lambda each: str(each)[:16],
)
def test_a_value_that_its_parameter_cannot_take_is_refused_by_the_parameter_s_name(ctype, value):
    operator = npurig.Operator("f", f"f(aclTensor *x, {ctype} odd)", in_place="x")
    with npurig.open_device() as device, pytest.raises(npurig.InputError, match="argument 'odd' is declared as"):
        device.call(operator, X, value)


def test_in_place_tensors_are_returned_in_signature_order_and_arrays_are_left_alone():
    def body(state):
        state += 1
        return -state

    operator = npurig.Operator(
        "step", "f(aclTensor *state, aclTensor *y)", in_place="state", outputs={"y": "state"}, body=body
    )
    with npurig.open_device() as device:
        state, negated = device.call(operator, X)
    assert (state.tolist(), negated.tolist(), X.tolist()) == ([2, 3, 4], [-2, -3, -4], [1, 2, 3])


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (None, npurig.NotModelledError, r"mine \(aclnnMine\) has no numpy body"),
        (lambda x: x[:2], npurig.InputError, r"for y, the operator's body returned float32\[2\], but .* float32\[\d"),
        (lambda x: x.astype(int), npurig.InputError, r"returned int64\[3\]"),
        (lambda x: (x, x), npurig.InputError, r"1 output\(s\), and its body returned 2"),
        (lambda x: 1 // 0, npurig.InputError, "body raised ZeroDivisionError"),
        (lambda x: x.fill(0), npurig.InputError, "read-only"),
    ],
)
def test_a_faulty_body_is_named(body, error, message):
    with npurig.open_device() as device, pytest.raises(error, match=message):
        device.call(unary(body), X)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: npurig.Operator("a", "aclnnA"), "not a C declaration"),
        (lambda: npurig.Operator("a", "f(aclTensor *)"), "needs a type and a name"),
        (lambda: npurig.Operator("a", "f(aclTensor *x, int x)"), "a name of its own"),
        (lambda: npurig.Operator("a", "f(acltensor *x)"), r"did you mean aclTensor\*"),
        (lambda: npurig.Operator("a", "f(aclTensor *x)"), "writes nothing"),
        (lambda: unary(None, outputs={"out": "x"}), "unknown output tensor"),
        (lambda: unary(None, outputs={"y": "z"}), "unknown input tensor"),
        (lambda: unary(None, chips="920"), "unknown chip"),
        (lambda: unary(None, rule="close"), "rule"),
        (lambda: unary(None, dtypes={"x": "flaot16"}), "did you mean float16"),
    ],
)
def test_a_bad_definition_is_refused_where_it_is_made(define, message):
    with pytest.raises(npurig.InputError, match=message):
        define()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ops: ops.embeding(X, X), "did you mean embedding"),
        (lambda ops: ops.embedding(X), r"takes \(weight, indices\)"),
        (lambda ops: ops.embedding(X, X, X), "got 3 by position"),
        (lambda ops: ops.embedding(X, weight=X), "once each"),
        (lambda ops: ops.embedding(X, indexes=X), "did you mean indices"),
        (lambda ops: ops.embedding(X, [0]), "weight must have 2 dimensions"),
        (lambda ops: ops.embedding([["a"]], [0]), "no elements of type"),
        (lambda ops: ops.embedding([[1], [1, 2]], [0]), "not an array"),
        (lambda ops: ops.gather(X, 1, [0]), "dim is 1"),
        (lambda ops: ops.gather(X, 0.5, [0]), "declared as int64, which cannot hold 0.5"),
        (lambda ops: ops.gather(X, 2**63, [0]), "cannot hold"),
        (lambda ops: ops.add(X, X, out=X), "must be a device tensor of float32"),
        (lambda ops: ops.add(X, X[:2]), "cannot shape output"),
    ],
)
def test_a_bad_call_is_refused_in_words(call, message):
    with npurig.open_device() as device, pytest.raises(npurig.InputError, match=message):
        call(device.ops)


def test_another_process_finds_a_body_from_the_command_alone(tmp_path):
    package = tmp_path / "their repo" / "ops"
    package.mkdir(parents=True)
    (package / "factory.py").write_text(
        "import npurig\ndef scale(by):\n"
        "    return npurig.Operator('scale', 'f(aclTensor *x, aclTensor *y)', in_place='x', body=lambda x: by * x)"
    )
    (package / "triple.py").write_text(
        "from ops.factory import scale\nDOUBLE, TRIPLE, TENFOLD = map(scale, (2, 3, 10))"
    )
    send = "import msgspec, ops.triple as m; print(msgspec.json.encode(m.TRIPLE._definition.body).decode())"
    receive = (
        "import sys, msgspec; from npurig.device import commands; from npurig import code_refs\n"
        "print(code_refs.resolve(msgspec.json.decode(sys.stdin.read(), type=commands.CodeRef))(5))"
    )
    ref = subprocess.check_output([sys.executable, "-c", send], cwd=package.parent)
    assert subprocess.check_output([sys.executable, "-c", receive], cwd=tmp_path, input=ref).strip() == b"15"
