"""A fused function behaves as the plain one, whatever else uses its arrays."""

import collections
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import REAL, assert_agree, assert_same, both, data, examples, queue_of
from cffi_cl.array._core.engine import Programs
from cffi_cl.array._core.fused_calls import OPEN_TRACES
from cffi_cl.array._fusion import tracing
from support import scaled


def test_keywords_and_a_closure_count():
    settings = {"scale": 2}

    @xp.fuse
    def scale(x, *, flip=False):
        return -x * settings["scale"] if flip else x * settings["scale"]

    x = xp.arange(3, device=queue_of("own"))
    assert scale(x).tolist() == [0, 2, 4]
    settings["scale"] = 0.5
    assert [scale(x).tolist(), scale(x=x, flip=True).tolist()] == [[0, 0.5, 1], [0, -0.5, -1]]


STATEMENTS = """
a += b
b -= K
c[1:] = c[:-1]
a[::2] *= 2
t = a + c
t += b
u = t * K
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
a[i] -= a[:i] @ t[:i]
b[i + 1] = b[i] * 3 + c[i]
c -= c[i]
a[1:-1] = (t - u)[2:] + (t * 3)[:-2] + a[2:]
t = (t[:, None] * u)[::-1, i] + LIST[i % len(LIST)]
u = (a + b).reshape(2, 4).T.reshape(8) ^ helper(c)
t = (a.reshape(2, 4) - u[:4]).sum(axis=1)[i % 2] + t
a.reshape(4, 2)[:, 0] += (a * t).reshape(4, 2)[::-1, 1]
t, u = u, t + (u * 2).view(m.int32)[::2]
a, b = b, a
""".strip().splitlines()
LOOPS = ["{}", "{}", "for i in range(1, 3): {}", "for i in range(K % 3 + 2): {}"]
STARTS = [(0, 8, 16, 24), (0, 0, 4, 24), (0, 8, 16, 0), (1, 0, 9, 14), (2, 10, 18, 26)]
CHANGES = ["", "", "", "K += 1", "LIST[1] += 1", "LIST.append(5)", "helper = abs", "BOX.k = -2"]
statements = st.sampled_from(STATEMENTS)
blocks = st.builds(
    str.format, st.sampled_from(LOOPS), st.lists(statements, min_size=1, max_size=3).map("; ".join)
)
calls = st.tuples(st.sampled_from(STARTS), st.sampled_from(CHANGES))


@examples(20)
@given(st.lists(blocks, min_size=1, max_size=4), st.lists(calls, min_size=1, max_size=2))
def test_any_program_with_loops_aliasing_and_changing_globals(lines, turns):
    body = "\n ".join(["global outer", "t = a + 0; u = b + 0; i = 2", *lines, "return t, u, a"])
    start = "K = 2; LIST = [1, 2]\ndef helper(x): return x * BOX.k\n"

    def run(module, memory, wrap):
        names = {"m": module, "BOX": types.SimpleNamespace(k=3)}
        exec(f"{start}def f(a, b, c):\n {body}", names)
        function, results = wrap(names["f"]), []
        for starts, change in turns:
            exec(change, names)
            for shift in (0, 2, 0):
                views = {at: memory[at + shift : at + shift + 8] for at in starts}
                *given, names["outer"] = (views[at] for at in starts)
                returned = function(*given)
                assert any(returned[2] is x for x in given)
                results += [*(x.copy() for x in returned), memory.copy()]
        return results

    host, ours = both(queue_of("own"), data("i8", 36))
    assert_same(run(xp, ours, xp.fuse), run(np, host, lambda f: f))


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


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda x: {}[0], KeyError),
        (lambda x: x + x[:, None].T[:, [0, 0, 0]], ValueError),
        (lambda x: x + xp.zeros(3, "i1", device=x.device), ValueError),
        (lambda x: x + 300, OverflowError),
        (lambda x: x**-1, ValueError),
        (lambda x: x ** (x - 5), ValueError),
        (lambda x: x[x + 1], IndexError),
        (lambda x: x.astype("f4") * 10**400, OverflowError),
        (lambda x: xp.broadcast_to(x, 2).__iadd__(1), ValueError),
        (xp.ElementwiseKernel("y = x +;", inputs={"x": "i1"}, outputs={"y": "i1"}), cl.BuildError),
    ],
)
def test_an_error_leaves_earlier_work_done_and_later_work_undone(mistake, error):
    left = []

    @xp.fuse
    def fails(x):
        x += 1
        left.append(x * 2)
        mistake(x)
        x[...] = 9

    x = xp.zeros(2, "i1", device=queue_of("own"))
    with pytest.raises(error):
        fails(x)
    assert (x.tolist(), left[0].tolist()) == ([1, 1], [2, 2])


def test_steps_run_one_by_one_if_their_kernel_fails(monkeypatch):
    build = Programs.__missing__

    def fussy(programs, source):
        if " s1," in source or "signbit" in source:
            raise cl.BuildError("too much")
        return build(programs, source)

    @xp.fuse
    def steps(x, last):
        x += 1
        x[1:] = x[:-1] * 2
        return last(x)

    monkeypatch.setattr(Programs, "__missing__", fussy)
    x = xp.zeros(3, "f4", device=cl.Queue())
    with pytest.raises(cl.BuildError):
        steps(x, xp.signbit)
    assert x.tolist() == [1, 2, 2]
    with pytest.warns(RuntimeWarning, match="one by one: too much"):
        assert steps(x, lambda x: x * 2 + 1).tolist() == [5, 9, 13]


def test_another_thread_can_use_a_result_that_a_pure_function_left(monkeypatch):
    box, seen, flush = types.SimpleNamespace(), [], tracing.Trace.flush

    def look_first(trace):
        if hasattr(box, "u"):
            seen.append(thread.submit(vars(box).pop("u").tolist).result())
        flush(trace)

    @xp.fuse
    def step(x):
        box.u = x + 1

    x = xp.arange(2, device=queue_of("own"))
    monkeypatch.setattr(tracing.Trace, "flush", look_first)
    with ThreadPoolExecutor(1) as thread:
        step(x)
    assert seen == [[1, 2]]


def test_one_array_given_twice_is_one_object():
    @xp.fuse
    def accumulate(x, out):
        if out is not x:
            out[...] = 0
        out += x
        return out

    x = xp.arange(1, 3, device=queue_of("own"))
    for expected in ([2, 4], [4, 8]):
        assert accumulate(x, x) is x
        assert x.tolist() == expected
    assert accumulate(x, x[...]).tolist() == [0, 0]


def test_another_thread_sees_what_the_function_has_done():
    @xp.fuse
    def hands_over(x):
        x += 1
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda y: (x + y[1:]).tolist(), x[:2] * 10).result()

    assert hands_over(xp.arange(3, device=queue_of("own"))) == [21, 22, 23]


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


def test_a_function_that_keeps_reading_goes_on_unfused(monkeypatch):
    monkeypatch.setattr(tracing, "_TRIAL_FLUSHES", 4)
    traced = []

    @xp.fuse
    def collatz(x):
        steps = 0
        while x != 1:
            x, steps = 3 * x + 1 if x % 2 else x // 2, steps + 1
            traced.append(bool(OPEN_TRACES))
        return steps

    for is_traced in (True, True, False):
        traced.clear()
        assert collatz(xp.asarray(6, device=queue_of("own"))) == 8
        assert (traced[0], traced[-1]) == (is_traced, False)


def test_a_buffer_taken_inside_sees_each_update():
    queue = queue_of("own")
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


@pytest.mark.parametrize("is_recorded", [False, True])
def test_bound_launches_and_recordings_keep_their_place(is_recorded):
    queue = queue_of("own")
    source = "kernel void twice(global long *x) { x[get_global_id(0)] *= 2; }"
    twice, x = cl.Program(queue.context, source)["twice"], xp.arange(3, device=queue)
    launch = twice.bind(x, global_size=3)
    if is_recorded:
        with cl.Recording(queue) as launch:
            twice(launch, x, global_size=3)

    @xp.fuse
    def mixed(x):
        x += 1
        before = x + 0
        launch(queue)
        return before, x + 0

    assert [y.tolist() for y in mixed(x)] == [[1, 2, 3], [2, 4, 6]]
    assert [y.tolist() for y in mixed(x)] == [[3, 5, 7], [6, 10, 14]]


def test_two_queues():
    x, y = xp.zeros(3, int, device=queue_of("own")), xp.zeros(3, int, device=cl.Queue())
    assert [z.device for z in xp.fuse(lambda a, b: (a + 1, b + 1))(x, y)] == [x.device, y.device]
