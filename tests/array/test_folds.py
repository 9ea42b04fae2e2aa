"""Reductions, scans, sorts and products."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cffi_cl.array as xp
from array_support import (
    COMPLEX,
    DTYPES,
    REAL,
    assert_agree,
    assert_same,
    assert_sorts,
    both,
    both_patterns,
    broadcastable,
    data,
    dtypes,
    examples,
    needs_dtype,
    pairs,
    queue_of,
    shapes,
)
from cffi_cl import raw
from cffi_cl.array._functions import statistical
from support import Discrete, driver, needs, scaled

REDUCTIONS = "sum prod max min any all mean var std count_nonzero argmax argmin".split()


@both_patterns
@examples(30)
@given(st.data())
def test_reductions_over_dtypes_shapes_strides_and_axes(kind, draw):
    x, name = draw.draw(pairs(queue_of(kind))), draw.draw(st.sampled_from(REDUCTIONS))
    one = st.integers(-x[0].ndim, x[0].ndim - 1) if x[0].ndim else st.none()
    several = st.lists(one, unique=True).map(tuple) if x[0].ndim and "arg" not in name else one
    axis, keepdims = draw.draw(one | st.none() | several), draw.draw(st.booleans())
    if name == "prod" and x[0].dtype.kind in "fc":  # So that no order of multiplying overflows.
        for side in x:
            side[...] = np.sign(x[0].real)
    is_half = x[0].dtype == np.float16 and name in ("sum", "mean", "var", "std")

    def reduce(module, a):
        wide = a.astype(np.float64) if is_half and module is np else a
        result = getattr(module, name)(wide, axis=axis, keepdims=keepdims)
        return result.astype(np.float16) if wide is not a else result

    assert_agree(reduce, x, ulps=16 * (name in ("mean", "var", "std")), scale=1)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_reduction_of_every_dtype(dtype):
    host = data(dtype, (3, 9))
    if dtype.kind in "fc":
        host[1, [4, 7]] = np.nan
    names = [name for name in REDUCTIONS if name not in ("var", "std")]
    every = xp.fuse(lambda module, a: [getattr(module, name)(a, axis=1) for name in names])
    assert_agree(every, both(queue_of("own"), host), ulps=8)


@both_patterns
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((100_003,), 0),
        ((3, 40_001), 1),
        ((20_011, 3), 0),
        ((20_011, 3), 1),
        ((1_301, 35), 0),
        ((1_301, 2, 19), (0, 2)),
    ],
    ids=str,
)
def test_reductions_and_scans_past_one_chunk(kind, shape, axis):
    shape = tuple(
        scaled(n) * (3 if driver() == "Oclgrind" else 1) if n > 1000 else n for n in shape
    )
    x = both(queue_of(kind), data("i4", shape, wide=True))
    assert_agree(lambda m, a: m.sum(a, axis=axis), x)
    if isinstance(axis, int):
        assert_agree(lambda m, a: m.cumsum(a, axis=axis), x)
    if len(shape) == 1:
        assert_agree(lambda m, a: [(a % 1000).argmax(), m.flatnonzero(a > 0)], x)


@both_patterns
@pytest.mark.parametrize("shape", [(9, 7), (2, 300, 70), (3, 17_001)], ids=str)
def test_a_reduction_over_a_window_of_a_grid(kind, shape):
    x = both(queue_of(kind), data("i4", shape, wide=True))
    assert_agree(lambda _, a: a[..., 1:, 2:-1].sum(axis=(-1, -2)), x)


@both_patterns
def test_long_sums_and_scans_are_accurate(kind):
    needs(driver() != "Oclgrind", "the speed for millions of elements")
    count, eps = 2**23 + 7, np.finfo(np.float32).eps
    for host in (
        np.full(count, 0.1, np.float32),
        np.random.default_rng(0).random(count, np.float32),
    ):
        x, exact = xp.asarray(host, device=queue_of(kind)), np.cumsum(host, dtype=np.float64)
        # Added one by one in float32, the first is 70,000 eps off.
        assert abs(float(x.sum()) / exact[-1] - 1) < 32 * eps
        assert np.abs(xp.cumulative_sum(x).get()[1:] / exact[1:] - 1).max() < 64 * eps
        columns = x[: 2**23].reshape(-1, 32).sum(axis=0).get()
        assert np.allclose(columns, host[: 2**23].reshape(-1, 32).sum(0, np.float64), 64 * eps, 0)


@both_patterns
@examples(12)
@given(st.data())
def test_scans_over_dtypes_shapes_strides_and_axes(kind, draw):
    x = draw.draw(pairs(queue_of(kind), shape=shapes(min_dims=1)))
    axis, initial = draw.draw(st.integers(-1, x[0].ndim - 1)), draw.draw(st.booleans())
    is_product = x[0].dtype.kind in "biu" and draw.draw(st.booleans())

    def scan(module, a):
        if module is xp:
            function = xp.cumulative_prod if is_product else xp.cumulative_sum
            return function(a, axis=axis, include_initial=initial)
        result = (np.cumprod if is_product else np.cumsum)(a, axis)
        return np.insert(result, 0, is_product, axis) if initial else result

    assert_agree(scan, x)


def test_dtype_out_and_correction():
    queue = queue_of("own")

    def calls(module, a, out):
        assert module.sum(a, axis=0, out=out) is out
        narrow = [a.sum(dtype=np.int8), a.cumsum(dtype=np.int8), a.mean(dtype=np.float32)]
        return [out, *narrow, module.var(a, ddof=1), module.std(a, axis=1, correction=2)]

    operands = (data("i2", (5, 7)) * 50, np.zeros(7, REAL))
    assert_agree(calls, *(both(queue, host) for host in operands), ulps=8)


@examples(12)
@given(st.data())
def test_sorts_over_dtypes_shapes_strides_and_axes(draw):
    host, x = draw.draw(pairs(queue_of("own"), shape=shapes(1), wide=draw.draw(st.booleans())))
    assert_sorts(host, x, draw.draw(st.integers(-1, host.ndim - 1)), draw.draw(st.booleans()))


@both_patterns
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("u2", (2_000_003,)),
        ("u4", (300_007,)),
        ("f4", (3, 4_099)),
        ("i1", (9_001,)),
        ("f8", (4_500,)),
    ],
    ids=str,
)
def test_long_sorts_are_stable(kind, dtype, shape):
    needs_dtype(dtype)
    if driver() == "Oclgrind":
        needs(dtype in ("f4", "i1"), "the speed for so many passes")
    host = data(dtype, shape, wide=True)
    host[..., ::3] = data(dtype, shape)[..., ::3]
    if host.dtype.kind == "f":
        host[..., :40] = np.resize([0.0, -0.0, np.inf, -np.nan, -np.inf, np.nan], 40)
    assert_sorts(*both(queue_of(kind), host), descending=dtype == "f4")


def test_complex_numbers_with_nans_sort_as_in_numpy():
    parts = [np.nan, 2.0, 1.0, np.inf]
    assert_sorts(
        *both(queue_of("own"), np.array([complex(a, b) for a in parts for b in parts], COMPLEX))
    )


def test_searches_and_sets():
    queue = queue_of("own")
    host = data("f4", (6, 7))
    host[2, 3] = np.nan

    def searches(module, a):
        table = module.sort(a, axis=None)
        return [module.searchsorted(table, a, side=side) for side in ("left", "right")]

    assert_agree(searches, both(queue, host))
    for host in (data("i4", (6, 7)), data("i4", 0)):
        x, expected = both(queue, host)[1], np.unique(host, True, True, True)
        assert_same(xp.unique_all(x), expected)
        assert_same([xp.unique_values(x), *xp.unique_counts(x)], [expected[i] for i in (0, 0, 3)])
        assert_same(xp.unique_inverse(x), [expected[0], expected[2]])


@pytest.mark.parametrize(
    ("elements", "members"),
    [
        (np.float32([[np.nan, -0.0], [0.1, 9]]), np.array([9, np.nan, 0, 0.1], REAL)),
        (data("i1", (5, 7)), np.uint8([255, 3, 3, 8])),
        (data("i1", 5), np.int8([])),
        (np.int8(3), np.int8(3)),
    ],
)
def test_isin(elements, members):
    def both_ways(module, x, table):
        return module.isin(x, table), module.isin(x, table, invert=True)

    assert_agree(both_ways, both(queue_of("own"), elements), both(queue_of("own"), members))


@examples(4)
@given(st.data())
def test_sets_searches_and_products_over_dtypes_shapes_and_strides(draw):
    reals = st.sampled_from([dtype for dtype in DTYPES if dtype.kind != "c" and dtype.char != "e"])
    x = draw.draw(pairs(queue_of("own"), reals, shapes(1, 2)))
    assert_same(xp.unique_all(x[1]), np.unique(x[0], True, True, True))

    def several(m, a):
        found = [m.isin(a, a[:1]), m.searchsorted(m.sort(a, axis=None), a)]
        return [*found, m.vecdot(a, a), m.vdot(a, a), m.dot(a, a.T), m.outer(a, a[:1])]

    assert_agree(several, x)
    assert_agree(lambda m, a: m.tensordot(a, a.T, 1), x)


def test_isin_is_exact_where_no_dtype_holds_both():
    x = xp.asarray([2**62, 2**62 + 1, -1], device=queue_of("own"))
    assert xp.isin(x, np.uint64([2**62 + 1, 2**64 - 1])).tolist() == [False, True, False]


@both_patterns
@examples(12)
@given(st.data())
def test_matmul_over_dtypes_shapes_and_strides(kind, draw):
    sides = st.sampled_from([37, 17, 70, 3, 1, 0, 33])
    rows, inner, columns = (draw.draw(sides) for _ in range(3))
    batch, dtype = draw.draw(st.sampled_from([(), (), (2,), (2, 1, 2)])), draw.draw(dtypes)
    left = draw.draw(st.sampled_from([(*batch, rows, inner)] * 3 + [(inner,)]))
    batch = draw.draw(broadcastable(batch))
    right = draw.draw(st.sampled_from([(*batch, inner, columns)] * 3 + [(inner,)]))
    a = draw.draw(pairs(queue_of(kind), dtype, left))
    b = draw.draw(pairs(queue_of(kind), st.just(dtype) | dtypes, right))
    assert_agree(lambda _, a, b: a @ b, a, b)


@both_patterns
@pytest.mark.parametrize("dtype", ["f4", "i8", "c8"])
def test_matmul_past_one_tile(kind, dtype):
    sizes = (41, 35, 67) if driver() == "Oclgrind" else (201, 263, 131)
    a, b = (data(dtype, shape, seed) for seed, shape in enumerate((sizes[:2], sizes[1:])))
    assert_agree(lambda _, a, b: a @ b, both(queue_of(kind), a), both(queue_of(kind), b))


def test_other_products():
    def products(m, a, b):
        dots = [m.vecdot(a, a), m.vecdot(a, b[..., :2], axis=0), m.vdot(a, a), m.dot(a[0], b[0])]
        wider = [m.dot(a.T, b), m.tensordot(a, b, 0), m.tensordot(a, b, ([1, 0], [0, 1]))]
        return [*dots, *wider, m.outer(a, b), m.dot(a, a[0, 0])]

    assert_agree(products, *(both(queue_of("own"), data("c8", s)) for s in ((2, 2), (2, 2, 3))))
    for function in (lambda _, a: a @ a, lambda m, a: m.vecdot(a, a[:, :1]), lambda _, a: a @ 2):
        assert_agree(function, both(queue_of("own"), np.ones((2, 3), REAL)))


def test_out_widens_a_total_and_never_narrows_it():
    needs_dtype(np.float64)

    def into(m, large, halves, single, double):
        return m.sum(large, out=single), m.mean(halves, out=double)

    hosts = (
        np.array([1e8 + 1, -1e8]),
        np.array([0.1, 1, 1.4], "f2"),
        np.zeros((), "f4"),
        np.zeros(()),
    )
    assert_agree(into, *(both(queue_of("own"), host) for host in hosts), ulps=2)


class SmallGroups(Discrete):
    """A GPU whose kernels allow fewer work-items than the device does."""

    cured_quirks = frozenset(["understated_group_size"])

    def clGetKernelWorkGroupInfo(self, kernel, device, query, size, value, size_out):
        status = self.inner.clGetKernelWorkGroupInfo(kernel, device, query, size, value, size_out)
        if value and query == raw.CL_KERNEL_WORK_GROUP_SIZE:
            raw.ffi.cast("size_t *", value)[0] = 64
        return status


def test_work_groups_shrink_to_what_the_kernels_allow():
    host = data("i1", (41, 60))
    for work in (lambda m, a: m.sort(a.reshape(-1)), lambda _, a: (a @ a.T).cumsum()):
        assert_agree(work, both(SmallGroups().queue(), host))


@pytest.mark.parametrize(
    ("axis", "keepdims"), [(None, False), (None, True), (-1, False), (1, True)]
)
def test_a_search_that_a_cpu_leaves_to_numpy(axis, keepdims, monkeypatch):
    monkeypatch.setattr(statistical, "_HOST_SEARCH", 512)
    host = data("f4", (3, 300))
    host[1, 7] = np.nan
    for name in ("argmax", "argmin"):
        ours = getattr(xp.asarray(host, device=queue_of("own")), name)(axis, keepdims=keepdims)
        assert_same(ours, getattr(host, name)(axis, keepdims=keepdims))
