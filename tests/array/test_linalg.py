"""`linalg`, against NumPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cffi_cl.array as xp
from array_support import (
    DTYPES,
    assert_agree,
    assert_near,
    assert_same,
    both,
    both_patterns,
    data,
    examples,
    needs_dtype,
    pairs,
    queue_of,
    shapes,
)
from support import scaled

# A tile has 32 rows, and a work-group of the update 64.
SYSTEMS = {
    "tiny ones": ("f", (19, 3, 3), (19, 3, 1)),
    "broadcast, with many right sides": ("D", (2, 1, 9, 9), (3, 9, 70)),
    "blocks": ("f", (99, 99), (99, 3)),
}
TALL, SQUARE, VECTOR = (2, 5, 3), (2, 3, 3), (3,)
# The first eight are LAPACK's alone.
CALLS = {
    "eig": (lambda m, a: m.eig(a), SQUARE),
    "eigvals": (lambda m, a: m.eigvals(a), SQUARE),
    "eigh": (lambda m, a: m.eigh(a, "U"), SQUARE),
    "eigvalsh": (lambda m, a: m.eigvalsh(a), SQUARE),
    "qr": (lambda m, a: (*m.qr(a), *m.qr(a, "complete"), m.qr(a, "r"), *m.qr(a, "raw")), TALL),
    "svd": (lambda m, a: (*m.svd(a), *m.svd(a.mT, False), m.svdvals(a)), TALL),
    "cond": (lambda m, a: (m.cond(a), m.cond(a, 1)), SQUARE),
    "lstsq": (lambda m, a, b: m.lstsq(a, b), (5, 3), (5,)),
    "pinv": (lambda m, a: (m.pinv(a), m.pinv(a, rtol=0.7)), TALL),
    "matrix_rank": (lambda m, a: (m.matrix_rank(a), m.matrix_rank(a, [1.0, 6.0])), TALL),
    "matrix_power": (lambda m, a: tuple(m.matrix_power(a, n) for n in (0, 1, 5, -2)), SQUARE),
    "multi_dot": (lambda m, *a: m.multi_dot(a), VECTOR, (3, 5), (5, 3), (3, 3)),
    "tensorsolve": (lambda m, a, b: m.tensorsolve(a, b, (0,)), (3, 3, 1), VECTOR),
    "tensorinv": (lambda m, a: m.tensorinv(a), (3, 1, 3)),
    "cross": (lambda m, a, b: m.cross(a, b), TALL, VECTOR),
    "outer": (lambda m, a, b: m.outer(a, b), VECTOR, VECTOR),
    "diagonal": (lambda m, a: (m.diagonal(a, offset=-1), m.trace(a, offset=1)), TALL),
}
ORDERS = [None, 0, 1, -1, 2, -2, 3, np.inf, -np.inf, "fro", "nuc"]


def shuffled(dtype, shape):
    """Well conditioned, with the large element of each row anywhere."""
    rng, n = np.random.default_rng(0), shape[-1]
    return rng.permutation(data(dtype, shape) / n + 8 * np.eye(n, dtype=dtype), axis=-2)


def positive(dtype, shape):
    root = shuffled(dtype, shape)
    return root @ root.mT.conj()


def reversed_view(queue, host):
    return xp.asarray(host.mT[..., ::-1], device=queue)[..., ::-1].mT


@both_patterns
@pytest.mark.parametrize("system", SYSTEMS)
def test_systems_and_determinants(kind, system):
    dtype, shape, sides = SYSTEMS[system]
    needs_dtype(dtype)
    a, (b, y) = shuffled(dtype, shape) / 8, both(queue_of(kind), data(dtype, sides))
    x = reversed_view(y.device, a)
    assert_near(xp.linalg.solve(x, y), np.linalg.solve(a, b), 32)
    assert_same(xp.linalg.det(x), np.linalg.det(a), 64)
    assert_same(xp.linalg.slogdet(x), np.linalg.slogdet(a), 64, 1.0)


@both_patterns
@pytest.mark.parametrize("system", SYSTEMS)
def test_cholesky_reads_one_triangle(kind, system):
    dtype, shape, _ = SYSTEMS[system]
    needs_dtype(dtype)
    a, is_upper = positive(dtype, shape), np.dtype(dtype).kind == "c"
    expected = np.linalg.cholesky(a, upper=is_upper)
    (a.mT if is_upper else a)[(..., *np.triu_indices(shape[-1], 1))] = np.nan
    assert_near(xp.linalg.cholesky(reversed_view(queue_of(kind), a), upper=is_upper), expected, 8)


@both_patterns
@pytest.mark.parametrize("n", [3, 40])
def test_one_bad_matrix_of_a_batch_raises(kind, n):
    a = positive("f", (3, n, n))
    a[1, :, 1] = 0
    x = xp.asarray(a, device=queue_of(kind))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        xp.linalg.solve(x, x[0, 0])
    with pytest.raises(xp.linalg.LinAlgError, match="positive definite"):
        xp.linalg.cholesky(x)
    sign, logarithm = xp.linalg.slogdet(x)
    assert sign.tolist() == [1, 0, 1]
    assert (float(logarithm[1]), float(xp.linalg.det(x)[1])) == (-np.inf, 0)


@both_patterns
def test_a_determinant_does_not_overflow_on_the_way_and_a_nan_is_not_singular(kind):
    a = np.diag(np.array([1e30, -1e30, 1e-30, 1e-29], "f"))
    assert_same(xp.linalg.det(xp.asarray(a, device=queue_of(kind))), np.float32(-10), 4)
    a[0, 0] = np.nan
    x = xp.asarray(a, device=queue_of(kind))
    assert np.isnan(xp.linalg.solve(x, x[1]).get()[0])
    assert np.isnan(float(xp.linalg.det(x)))


@both_patterns
@pytest.mark.parametrize("n", [3, 40])
def test_a_replay_solves_and_raises_as_the_first_call_did(kind, n):
    @xp.fuse
    def solved(a, b):
        return xp.linalg.solve(xp.linalg.cholesky(a), b + 1)

    a, x = both(queue_of(kind), positive("f", (n, n)))
    for seed in range(4):
        b, y = both(x.device, data("f", n, seed))
        assert_near(solved(x, y), np.linalg.solve(np.linalg.cholesky(a), b + 1), 32)
    assert "not replayed" not in str(solved.explain(x, y))
    with pytest.raises(np.linalg.LinAlgError):
        solved(-x, y)


@pytest.mark.parametrize(
    ("kind", "dtype", "name"),
    [*[("own", "F", name) for name in CALLS], *[("other", "f", name) for name in list(CALLS)[:8]]],
)
def test_the_other_functions(kind, dtype, name):
    call, *operand_shapes = CALLS[name]
    operands = [both(queue_of(kind), data(dtype, shape, 1)) for shape in operand_shapes]
    hosts, arrays = zip(*operands, strict=True)
    assert_near(call(xp.linalg, *arrays), call(np.linalg, *hosts), 64)


def test_results_have_numpys_field_names(queue):
    host, x = both(queue, shuffled("f", (3, 3)))
    for name in ("eig", "eigh", "qr", "slogdet", "svd"):
        assert getattr(xp.linalg, name)(x)._fields == getattr(np.linalg, name)(host)._fields


@examples(3)
@given(st.data(), st.sampled_from(ORDERS), st.sampled_from([None, 0, -1, (1, 0)]), st.booleans())
def test_norms_of_any_view(drawn, order, axis, keepdims):
    kinds = st.sampled_from([dtype for dtype in DTYPES if dtype != np.float16])
    pair = drawn.draw(pairs(queue_of("own"), kinds, shapes(1, min_side=1)))
    assert_agree(lambda m, x: m.linalg.norm(x, order, axis, keepdims), pair, ulps=32)


def test_the_norm_of_a_long_array():
    pair = both(queue_of("own"), np.ones((scaled(1024), 512), "f"))
    assert_agree(lambda m, x: m.linalg.norm(x), pair, ulps=2)


@pytest.mark.parametrize("order", ORDERS)
def test_each_order_of_norm(order):
    pair = both(queue_of("own"), data("f", (2, 3, 4)) + 0.01)
    for name, options in (("matrix_norm", {"keepdims": True}), ("vector_norm", {"axis": (2, 0)})):
        assert_agree(lambda m, x: getattr(m.linalg, name)(x, ord=order, **options), pair, ulps=32)  # noqa: B023


@both_patterns
@pytest.mark.parametrize("name", ["cholesky", "det", "inv", "slogdet", "eigh", "qr", "svd"])
def test_empty_matrices_and_wrong_ones(kind, name):
    for shape, dtype in [
        ((0, 0), "f"),
        ((0, 2, 2), "F"),
        ((3,), "f"),
        ((0, 3), "f"),
        ((1, 1), "e"),
    ]:
        pair = both(queue_of(kind), np.ones(shape, dtype))
        assert_agree(lambda m, x: getattr(m.linalg, name)(x), pair)


def test_integers_are_solved_in_the_widest_real_and_sides_must_match(queue):
    pair = both(queue, np.array([[2, 1], [1, 3]], np.int8))
    assert_agree(lambda m, x: m.linalg.solve(x, np.ones(2, "f")), pair, ulps=4)
    with pytest.raises(ValueError, match="no right side"):
        xp.linalg.solve(pair[1], np.ones(3, "f"))


@both_patterns
def test_an_inverse_leaves_its_operand_alone(kind):
    a, x = both(queue_of(kind), shuffled("f", (35, 35)))
    assert_near(xp.linalg.inv(x), np.linalg.inv(a), 8)
    assert_same(x, a)
