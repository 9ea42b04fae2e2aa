"""A fused function gives what it gives unfused, from one kernel."""

import collections
import math
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import (
    REAL,
    assert_agree,
    assert_same,
    both,
    both_patterns,
    data,
    examples,
    queue_of,
    scaled,
)
from support import Forward, driver

LAUNCH = "clEnqueueNDRangeKernel"


@pytest.fixture
def counted():
    forward = Forward()
    return forward.counts, forward.queue()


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


def test_pythons_own_part_runs_on_every_call():
    settings = {"scale": 2}

    @xp.fuse
    def scale(x, *, flip=False):
        return -x * settings["scale"] if flip else x * settings["scale"]

    x = xp.arange(3, device=queue_of("own"))
    assert scale(x).tolist() == [0, 2, 4]
    settings["scale"] = 0.5
    assert [scale(x).tolist(), scale(x=x, flip=True).tolist()] == [[0, 0.5, 1], [0, -0.5, -1]]


FORMULAS = {
    "k * a + SCALE": True,
    "xp.where(a > k, np.sqrt(a), abs(-a) * math.pi).sum()": True,
    "a * SCALE if k else -a": True,
    "a + 1 if b else a - 1": False,
    "a + 1 if (a * b).max() > 0 else a - 1": False,
    "a * float(b)": False,
    "a * LISTED[0]": False,
    "a * len(LISTED)": False,
    "a * BOX.pi": False,
    "a + OUTER": False,
    "xp.add(a, 1, a) * 2": False,
    "a[::-1] + a": False,
    "a * [k, 2, 3]": False,
    "a * (lambda: LISTED[0])()": False,
}


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_is_not_run_again_unless_that_could_matter(text):
    queue, box, listed = queue_of("own"), types.SimpleNamespace(pi=3), [2]
    outer = xp.ones(3, xp.float32, device=queue)
    names = {"xp": xp, "np": np, "math": math, "SCALE": 2.0, "LISTED": listed, "BOX": box}
    names["OUTER"] = outer
    function = eval(f"lambda a, b, k: {text}", names)
    fused, runs = xp.fuse(function), []

    def check(b=1, k=0.5, dtype="f4"):
        def operands():
            return xp.asarray([1, 4, 9], dtype, device=queue), xp.asarray(b, "f4", device=queue), k

        runs.clear()
        given = operands()
        sys.setprofile(lambda frame, *_: runs.append(frame.f_code))
        try:
            result = fused(*given)
        finally:
            sys.setprofile(None)
        assert_same(result, function(*operands()).get(), ulps=8, scale=1)

    check()
    check()
    assert (function.__code__ not in runs) == FORMULAS[text]
    check(b=0)
    check(dtype="i2")
    listed[:], box.pi = [5, 6], 4
    outer += 1
    check()
    names["SCALE"] = -0.0
    check()
    check(k=0)
    function.__code__ = (lambda a, b, k: a - k).__code__
    check()


STATEMENTS = """
a += b
b -= 1
c[1:] = c[:-1]
a[::2] *= 2
t = a + c
t += b
u = t * 2
u = a[::-1]
u += t
c[...] = t
c[0] = u.sum()
t = t - t.max()
b[b > 3] = 0
t = m.cumsum(a) + b
outer += 1
outer[:3] = t[:3]
t = t + outer
u = m.copy(outer)
a[[1, 2]] = c[:2]
t = t + 1 if a[0] > 0 else t - 1
u = m.zeros_like(a); u[1:] = t[1:]
""".strip().splitlines()


@examples(40)
@given(st.lists(st.sampled_from(STATEMENTS), min_size=2, max_size=6), st.sampled_from("0123"))
def test_any_program_on_arrays_that_overlap(lines, aliasing):
    text = "; ".join(["t = a + 0", "u = b + 0", *lines])
    namespace = {}
    inner = f"def f(m, a, b, c): nonlocal outer; {text}; return t, u, a"
    exec(f"def make(outer):\n {inner}\n return f", namespace)

    def run(module, memory):
        starts = {"0": (0, 8, 16, 24), "1": (0, 0, 4, 24), "2": (0, 8, 16, 0), "3": (1, 0, 9, 14)}
        a, b, c, outer = (memory[start : start + 8] for start in starts[aliasing])
        return *xp.fuse(namespace["make"](outer))(module, a, b, c), memory

    assert_agree(run, both(queue_of("own"), data("i8", 32)))


def test_results_keep_their_structure_and_their_own_shapes():
    Pair = collections.namedtuple("Pair", "row table")
    inner = xp.fuse(lambda x: x + 1)

    @xp.fuse
    def outer(row, column):
        twice = row * 2
        return {"pair": Pair(twice, inner(twice + column)), "same": [twice, row], "n": len(twice)}

    row = xp.arange(3, device=queue_of("own"))
    result = outer(row, row[:2, None])
    assert (result["pair"].table.tolist(), result["n"]) == ([[1, 3, 5], [2, 4, 6]], 3)
    assert result["same"][0] is result["pair"].row
    assert result["same"][1] is row
    assert type(result["pair"].row) is xp.Array


def test_a_long_loop_is_cut_into_kernels():
    @xp.fuse
    def iterate(_, x, y):
        for step in range(60):
            x, y = (x * 3 + step) % 1001, y ^ x
        return x, y

    assert_agree(iterate, *(both(queue_of("own"), data("i4", 9, seed)) for seed in (1, 2)))


def test_an_error_leaves_earlier_updates_made_and_an_unreturned_array_says_so():
    left = []

    @xp.fuse
    def fails(x):
        x += 1
        left.extend([x, x * 2])
        raise KeyError

    x = xp.zeros(2, int, device=queue_of("own"))
    with pytest.raises(KeyError):
        fails(x)
    assert (left[0] + x).tolist() == [2, 2]
    for use in (left[1].get, lambda: x.__iadd__(left[1] + 1)):
        with pytest.raises(RuntimeError, match="have it returned"):
            use()


def test_threads_share_functions_and_a_queue():
    fused, queue = xp.fuse(lambda x, k: (x * k + 1).sum()), queue_of("own")

    def work(k):
        x = xp.full(100, k, device=queue)
        return all(int(fused(x + 0, k)) == 100 * (k * k + 1) for _ in range(scaled(100)))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(8)))


def test_an_update_of_what_had_to_be_computed_first():
    @xp.fuse
    def updates(m, x, on):
        column_sums, many, cell = x.sum(axis=0), x * 1, m.zeros((), int, **on)
        column_sums /= 2
        for _ in range(45):
            many += 1
        other_name = cell
        other_name += 1
        return column_sums, many, cell

    queue = queue_of("own")
    assert_agree(updates, both(queue, data(REAL, (2, 3))), ({}, {"device": queue}))


def test_a_loop_that_keeps_ending_kernels_goes_on_unfused(counted):
    counts, queue = counted

    @xp.fuse
    def relax(_, u, steps):
        before = u * 2
        for _ in range(steps):
            u[1:-1] += (u[2:] - u[:-2]) // 2
        return u, before + u

    assert_agree(relax, both(queue, data("i8", 20)), 300)
    assert counts[LAUNCH] < 4 * 300
    assert counts["clCreateBuffer"] < 60 or driver() == "Oclgrind"  # There the tests have no pool.


def test_a_buffer_taken_inside_sees_each_update(counted):
    queue = counted[1]
    source = "kernel void twice(global long *x) { x[get_global_id(0)] *= 2; }"
    twice = cl.Program(queue.context, source)["twice"]

    @xp.fuse
    def mixed(x):
        first, buffer = x + 0, x.buffer
        x += 1
        second = x + 0
        twice(queue, buffer, global_size=3)
        twice(queue, x, global_size=3)
        return first, second, x + 0

    assert [y.tolist() for y in mixed(xp.arange(3, device=queue))] == [
        [0, 1, 2],
        [1, 2, 3],
        [4, 8, 12],
    ]


def test_two_queues_and_a_late_error(counted):
    x, y = xp.zeros(3, int, device=queue_of("own")), xp.zeros(3, int, device=counted[1])
    assert [z.device for z in xp.fuse(lambda a, b: (a + 1, b + 1))(x, y)] == [x.device, y.device]
    with pytest.raises(ValueError, match="shape"):
        xp.fuse(lambda a: a.__iadd__(1) + xp.zeros(2, int, device=a.device))(x)
    assert x.tolist() == [1, 1, 1]
