"""What shares a kernel in a fused function, and how many launches that makes."""

import math

import numpy as np
import pytest

import cffi_cl.array as xp
from array_support import (
    REAL,
    assert_agree,
    assert_same,
    both,
    both_patterns,
    data,
    queue_of,
)
from cffi_cl.array._fusion import tracing
from cffi_cl.array._fusion.window import Place, Window
from support import Forward, driver

LAUNCH = "clEnqueueNDRangeKernel"


@pytest.fixture
def counted():
    forward = Forward()
    queue = forward.queue()
    xp.memory_pool(queue)  # On a driver that we have not tested, the first use checks arrays.
    forward.counts.clear()
    return forward.counts, queue


def test_one_launch_and_no_build_for_a_new_number(counted):
    counts, queue = counted

    def formula(m, a, b, c, k):
        return k * a + b * c - a / 3 + math.sqrt(k) * b ** int(k), m.where(a > k, a, 1 - k)

    fused = xp.fuse(formula)
    operands = [both(queue, np.random.default_rng(seed).random(50, "f4")) for seed in range(3)]
    for k in (2.0, 0.25, 3.0):
        before = counts.copy()
        results = fused(xp, *(ours for _, ours in operands), k)
        assert counts[LAUNCH] - before[LAUNCH] == 1
        assert counts["clBuildProgram"] == 1
        assert_same(results, formula(np, *(host for host, _ in operands), k), ulps=16, scale=1)
    unfused = formula(xp, *(ours for _, ours in operands), 3.0)
    assert_same(results, [result.get() for result in unfused])


def test_updates_a_stencil_and_reductions_share_a_kernel(counted):
    counts, queue = counted

    @xp.fuse
    def step(m, x, r, u, alpha):
        x += alpha * u[1:-1]
        r -= alpha * (u[2:] - u[:-2])
        return m.sum(r * r), x + 1, abs(x).max()

    operands = [both(queue, data(REAL, size, size)) for size in (40, 40, 42)]
    results = step(xp, *(ours for _, ours in operands), 0.5)
    assert counts[LAUNCH] == 1
    assert_same(results, step(np, *(host for host, _ in operands), 0.5))
    assert_same([ours for _, ours in operands], [host for host, _ in operands])


@both_patterns
def test_an_update_beside_a_reduction_of_several_passes(kind):
    @xp.fuse
    def step(_, x):
        x *= 3
        return x.sum(), x - 1, x.min(), x

    assert_agree(step, both(queue_of(kind), data("i8", 17_001)))


def test_a_long_loop_is_cut_into_kernels():
    @xp.fuse
    def iterate(_, x, y):
        for step in range(60):
            x, y = (x * 3 + step) % 1001, y ^ x
        return x, y

    assert_agree(iterate, *(both(queue_of("own"), data("i4", 9, seed)) for seed in (1, 2)))


def test_a_long_loop_has_few_kernels_and_buffers(counted, monkeypatch):
    counts, queue = counted
    monkeypatch.setattr(tracing, "MOST_STEPS", 200)

    @xp.fuse
    def relax(_, u, steps):
        before = u * 2
        for _ in range(steps):
            u[1:-1] += (u[2:] - u[:-2]) // 2
        return u, before + u

    for _ in range(2):
        assert_agree(relax, both(queue, data("i8", 20)), 300)
    assert counts[LAUNCH] <= 2 * (2 * 300 + 2)
    assert counts["clBuildProgram"] <= 5
    assert counts["clCreateBuffer"] < 20 or driver() == "Oclgrind"  # There the tests have no pool.


def laplacian(u):
    return 4 * u[1:-1, 1:-1] - u[2:, 1:-1] - u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2]


def long_formula(_, x, y):
    for k in range(40):
        x = x * (k + 3) + (y ^ k)
    return x


def stencil_of_a_stencil(_, x, y):
    y[2:-2, 2:-2] = laplacian(laplacian(x))
    return y


def recurrence(_, x, y):
    for j in range(1, 6):
        x[:, j] = x[:, j - 1] * y[0, j] + y[:, j]
    return x


def normalised(m, x, y):
    t = x * y
    return t - m.max(t, axis=1, keepdims=True)


def eliminated(_, x, y):
    x[5, 3] -= x[5, :3] @ x[:3, 3]
    x[5, 3] *= x[3, 3]
    return x


def row_totals(_, x, y):
    totals = x.sum(axis=1, keepdims=True)
    totals *= 2
    y[::-1, :1] += totals - x.max(axis=1)[:, None]
    return totals


def side_by_side(_, x, y):
    for j in range(0, 4, 2):
        y[:, j : j + 2] = (y[:, 4:, None] * x[:, None, j : j + 2]).sum(axis=1)
    return y


def totals_into_their_terms(_, x, y):
    x[::-1, 0] = x.sum(axis=1)
    return x


@both_patterns
@pytest.mark.parametrize(("shape", "axis"), [((2, 3, 17_000), 2), ((130, 2, 16), 0)])
def test_work_on_totals_joins_the_last_of_several_passes(shape, axis, kind):
    @xp.fuse
    def update(_, x, y):
        y.T[...] += x.sum(axis=axis) * 2
        return y

    x, y = data("i4", shape), data("i8", np.delete(shape, axis)[::-1])
    x, y = both(queue_of(kind), x), both(queue_of(kind), y)
    assert_agree(update, x, y)
    assert " makes 2 launches" in update.explain(xp, x[1], y[1])


@both_patterns
@pytest.mark.parametrize(
    ("function", "launches"),
    [
        *[(one, 1) for one in (long_formula, stencil_of_a_stencil, recurrence, eliminated)],
        *[(row_totals, 1), (side_by_side, 1), (totals_into_their_terms, 2), (normalised, 2)],
    ],
)
def test_kinds_of_program_take_few_launches(function, launches, kind):
    fused = xp.fuse(function)
    for seed in range(2):
        operands = [both(queue_of(kind), data("i8", (7, 9), [seed, k])) for k in range(2)]
        assert_agree(lambda m, x, y: (fused(m, x, y), x, y), *operands)
    first_line = fused.explain(xp, *(ours for _, ours in operands)).splitlines()[0]
    assert f" makes {launches} launch" in first_line


def test_places_said_to_be_apart_share_no_element():
    rng, window = np.random.default_rng(0), Window((), frozenset(), frozenset())
    cells, apart = np.arange(120), 0

    def some_view():
        view = cells.reshape([(4, 5, 6), (2, 10, 6), (8, 3, 5)][rng.integers(3)])
        ends = [np.sort(rng.choice(n + 1, 2, replace=False)) for n in view.shape]
        view = view[tuple(slice(*pair) for pair in ends)]
        view = view[tuple(slice(None, None, step) for step in rng.choice([1, 1, -1, 2], 3))]
        strides = tuple(stride // view.itemsize for stride in view.strides)
        return view, Place(0, int(view.flat[0]) * view.itemsize, view.dtype, view.shape, strides)

    for _ in range(2000):
        (one, place), (other, other_place) = some_view(), some_view()
        if not window.overlap(place, other_place):
            apart += 1
            assert not {*one.flat} & {*other.flat}
    assert apart > 500


@pytest.mark.parametrize("is_summed", [False, True])
def test_many_columns_in_one_kernel(is_summed):
    """They have more pairs of pointers than a vectoriser will compare, and enough rows for it."""

    @xp.fuse
    def columns(_, x, y):
        for j in range(10):
            y[:, j] = x[:, j]
        return (y, x[:, 0].sum()) if is_summed else y

    assert_agree(columns, *(both(queue_of("own"), data("i8", (70, 12), k)) for k in range(2)))
