"""The 950's C API, in kernels that start no threads."""

import numpy as np
import pytest

import npurig
from npurig import Finding, InOut, Out

STRIDED = """
__global__ void k(__gm__ float* x, __gm__ float* y, uint32_t bytes, uint32_t stride) {
    __ubuf__ float tile[64];
    asc_lock(PIPE_MTE2, 0);
    asc_copy_gm2ub_align(tile, x, 3, bytes, 0, 0, false, 0, 40, stride);
    asc_unlock(PIPE_MTE2, 0);
    asc_lock(PIPE_MTE3, 0);
    asc_copy_ub2gm_align(y, tile, 3, bytes, 0, 24, stride);
    asc_unlock(PIPE_MTE3, 0);
}"""


@pytest.mark.parametrize("stride", [20, 32, 64])
def test_copies_take_rows_by_their_strides(run, stride):
    x = np.arange(30, dtype=np.float32).reshape(3, 10)
    y = run(STRIDED, x, InOut(np.zeros((3, 6), np.float32)), np.uint32(20), np.uint32(stride))
    assert y.tolist() == [[*row[:5], 0] for row in x.tolist()]


LANES = np.arange(64)
X, Y = LANES % 7 + 1, LANES % 5 + 2
ON_FLOATS = {
    "asc_add(r, x, y, all)": X + Y,
    "asc_sub(r, x, y, asc_create_mask_b32(PAT_VL3))": np.where(LANES < 3, X - Y, 0),
    "uint32_t n = 9; asc_mul(r, x, y, asc_update_mask_b32(n))": np.where(LANES < 9, X * Y, 0),
    "asc_div(r, x, y, all)": X / Y,
    "asc_max(r, x, y, all); asc_min_scalar(r, r, 5, all)": np.minimum(np.maximum(X, Y), 5),
    "asc_min(r, x, y, all); asc_max_scalar(r, r, 2, all)": np.maximum(np.minimum(X, Y), 2),
    "asc_abs_sub(r, x, y, all); asc_neg(r, r, all)": -abs(X - Y),
    "asc_add_scalar(r, x, -4, all); asc_relu(r, r, all)": np.maximum(X - 4, 0),
    "asc_add_scalar(r, x, -4, all); asc_leakyrelu(r, r, 0.5f, all)": np.where(X > 4, X - 4, (X - 4) / 2),
    "asc_mul_scalar(r, x, -2, all); asc_abs(r, r, all); asc_sqrt(r, r, all)": np.sqrt(2 * X),
    "asc_exp(r, x, all)": np.exp(X),
    "asc_ln(r, x, all)": np.log(X),
    "asc_duplicate_scalar(r, 3); asc_madd(r, x, y, all)": 3 * X + Y,
    "asc_arange(r, 2); asc_axpy(r, x, 4, all)": LANES + 2 + 4 * X,
    "asc_reduce_sum(r, x, all); asc_duplicate(r, r, all)": np.full(64, X.sum()),
    "asc_reduce_max(r, x, all); asc_duplicate(r, r, all)": np.full(64, X.max()),
    "asc_reduce_min(r, y, all); asc_duplicate(r, r, all)": np.full(64, Y.min()),
    "asc_load(r, tile + 1)": np.append(X[1:], Y[0]),
    "asc_lt(m, x, y, all); asc_not(m, m, all); asc_duplicate_scalar(r, 8, m)": np.where(X < Y, 0, 8),
}
TESTS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
ON_INTEGERS = {
    "asc_and(r, x, y, all); asc_shiftleft_scalar(r, r, 3, all)": (X & Y) << 3,
    "asc_or(r, x, y, all); asc_not(r, r, all); asc_shiftright_scalar(r, r, 1, all)": ~(X | Y) >> 1,
    **{f"asc_{name}(m, x, y, all); asc_select(r, x, ten, m)": np.where(f(X, Y), X, 10) for name, f in TESTS.items()},
    **{
        f"asc_{name}_scalar(m, x, 4, all); asc_select(r, x, ten, m)": np.where(f(X, 4), X, 10)
        for name, f in TESTS.items()
    },
    **{
        f"asc_lt(m, x, y, all); asc_{name}(m, m, asc_create_mask_b32(PAT_H), all); asc_select(r, x, ten, m)": np.where(
            f(X < Y, LANES < 32), X, 10
        )
        for name, f in {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}.items()
    },
}


def kernel(element, statements, *, waits=True):
    rows = "\n".join(f"{{ {each}; asc_store(tile + {128 + 64 * row}, r); }}" for row, each in enumerate(statements))
    return f"""
    __simd_vf__ void compute(__ubuf__ {element}* tile) {{
        vector_{element} x, y, r, ten;
        vector_bool m, all = asc_create_mask_b32(PAT_ALL);
        asc_loadalign(x, tile); asc_loadalign(y, tile + 64); asc_duplicate_scalar(ten, 10);
        {rows}
    }}
    __global__ __vector__ void k(__gm__ {element}* in, __gm__ {element}* out) {{
        __ubuf__ {element} tile[2048];
        asc_copy_gm2ub_align(tile, in, 1, 512, 0, 0, false, asc_load_l2_cache_mode::NOTALLOC_KEEP, 0, 0);
        if ({int(waits)}) asc_sync();
        asc_vf_call<compute>(tile);
        asc_sync();
        asc_copy_ub2gm_align(out, tile + 128, {256 * len(statements)});
    }}"""


@pytest.mark.parametrize(
    ("element", "dtype", "expected"), [("float", "float32", ON_FLOATS), ("int32_t", "int32", ON_INTEGERS)]
)
def test_register_calls_give_numpys_results(run, element, dtype, expected):
    results = run(kernel(element, expected), np.append(X, Y).astype(dtype), Out((len(expected), 64), dtype))
    for result, (statement, values) in zip(results, expected.items(), strict=True):
        assert result.tolist() == values.astype(dtype).tolist(), statement


def test_a_finding_names_the_users_line(run):
    with pytest.raises(Finding, match=r"k.asc:5: missing-sync: .*PIPE_MTE2 at k.asc:10"):
        run(kernel("float", ["asc_abs(r, x, all)"], waits=False), np.ones(128, "float32"), Out(64, "float32"))


def test_a_call_that_is_not_modelled_is_refused_by_name(run):
    with pytest.raises(npurig.NotModelledError, match="asc_squeeze"):
        run(kernel("float", ["asc_squeeze(r, x, all)"]), np.ones(128, "float32"), Out(64, "float32"))
