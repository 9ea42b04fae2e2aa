"""A replay finds its arguments, and treats their memory and errors as the function does."""

import gc
import weakref

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import queue_of
from cffi_cl.array._fusion import calls, capture
from replay_support import call_and_watch, outcome, vector, world
from support import needs


def test_a_method_and_arguments_that_hold_arrays():
    class Layer:
        def __init__(self, weights):
            self.weights = weights

        @xp.fuse
        def apply(self, inputs):
            return {"sum": sum(w * inputs["x"] for w in self.weights), "first": self.weights[0]}

    for k in range(3):
        layer, x = Layer([vector([k, 1, 2]), vector()]), vector([2, 2, k])
        result, has_run = call_and_watch(layer.apply, {"x": x})
        assert (result["sum"].tolist(), has_run) == ([2 * k + 2, 10, 11 * k], k == 0)
        assert result["first"] is layer.weights[0]
    gone = weakref.ref(x)
    del x
    gc.collect()
    assert gone() is None


def test_objects_are_returned_new_or_as_the_ones_that_were_given():
    names = world()
    text = """def f(state, log):
        slotted = Slotted()
        slotted.k = types.SimpleNamespace(u=-state.u)
        return State(state.u + 1), slotted, type(POINT)(state.u), state, log, LISTED, Mode(2)"""
    exec(text, names)
    fused, state_of = xp.fuse(names["f"]), names["State"]
    given_each = [(state_of(vector([k])), []) for k in range(2)]
    results = [call_and_watch(fused, *given) for given in given_each]
    for k, ((new, slotted, point, *same), has_run) in enumerate(results):
        assert (type(new), new.k, new.u.tolist(), has_run) == (state_of, 2, [k + 1], k == 0)
        assert (slotted.k.u.tolist(), point.k is given_each[k][0].u) == ([-k], True)
        expected = [*given_each[k], names["LISTED"], names["Mode"].SCALE]
        assert list(map(id, same)) == list(map(id, expected))


def test_a_numpy_array_over_memory_that_the_call_writes_is_read_afresh():
    queue = queue_of("own")
    needs(queue.context.shares_host_memory, "the host's memory")
    host = np.zeros(3, "f4")
    shared = xp.asarray(host, device=queue, copy=False)

    @xp.fuse
    def through_host(x):
        shared[...] = x
        return x + host

    assert [through_host(vector([k] * 3)).tolist() for k in (0, 1)] == [[0] * 3, [2] * 3]


def test_an_element_taken_as_a_replay_starts_keeps_its_value(monkeypatch):
    fused, x, taken, run = xp.fuse(lambda x: x.__iadd__(1)), vector(), [], calls.replayed
    monkeypatch.setattr(calls, "replayed", lambda *given: taken.append(x[0]) or run(*given))
    fused(fused(x))
    assert (float(taken[0]), x.tolist()) == (2, [3, 6, 11])


def test_rows_of_one_table_share_a_replay_and_get_new_results():
    @xp.fuse
    def step(row):
        row[1:] += 1
        total = row * 2
        return total, total, total[::2], row[1:], row.sum()

    table = xp.zeros((3, 4), "i4", device=queue_of("own")) + vector([[0], [10], [20]], "i4")
    watched = [call_and_watch(step, row) for row in table]
    assert [has_run for _, has_run in watched] == [True, False, False]
    for k, ((total, same, halves, rest, number), _) in zip((0, 10, 20), watched, strict=True):
        assert total is same
        halves[...], rest[0], before = -1, -2, number
        number += 1
        assert total.tolist() == [-1, 2 * k + 2, -1, 2 * k + 2]
        assert (int(before), table[k // 10].tolist()) == (4 * k + 3, [k, -2, k + 1, k + 1])


def test_a_replay_checks_indices_where_the_function_does():
    @xp.fuse
    def gather(x, index):
        x += 1
        picked = x[index]
        x += 10
        return picked

    x = vector()
    assert [gather(x, vector([2, 0], "i4")).tolist() for _ in range(2)] == [[10, 2], [21, 13]]
    with pytest.raises(IndexError, match="index 3"):
        gather(x, vector([3, 0], "i4"))
    assert x.tolist() == [24, 27, 32]


@pytest.mark.parametrize("order", [(5, 1, 2), (1, 5, 2)])
@pytest.mark.parametrize(
    "text",
    [
        "try: return x[index]\n except IndexError: return -x[:1]",
        "with Quiet(): return x[index]\n return -x[:1]",
    ],
)
def test_an_error_in_the_data_reaches_the_functions_handler(text, order):
    class Quiet:
        __enter__ = __exit__ = lambda *_: True

    exec(f"def gather(x, index):\n {text}", names := {"Quiet": Quiet})
    gather = xp.fuse(names["gather"])
    results = {k: gather(vector(), vector([k], "i4")).tolist() for k in order}
    assert results == {5: [-1], 1: [4], 2: [9]}


def test_our_named_results_go_in_and_out():
    fused = xp.fuse(lambda found: found._replace(counts=found.counts + found[0]))
    remade = xp.fuse(lambda found: type(found)(found.values, found.counts + found[0]))
    for k in (1, 2):
        found = xp.unique_counts(vector([k, k], "i8"))
        result, has_run = call_and_watch(remade, found)
        assert (result.counts.tolist(), has_run) == ([2 + k], k == 1)
        assert fused(found).counts.tolist() == [2 + k]


def test_a_flat_view_is_not_taken_for_the_argument():
    flat = (x := vector()).flat
    fused = xp.fuse(lambda y: y + flat[1])
    assert [fused(y).tolist() for y in (x, vector([0, 0, 0]))] == [[5, 8, 13], [4, 4, 4]]


def test_numpy_arrays_that_overlap_are_told_from_equal_ones():
    @xp.fuse
    def scale(x, scratch, source):
        scratch[0] = 2
        result = x * source[0]
        scratch[0] = 1
        return result

    host = np.ones(1, "f4")
    assert [scale(vector([3]), host, h).tolist() for h in (host.copy(), host[:])] == [[3], [6]]


@pytest.mark.filterwarnings("ignore:Polyfit may be")
@pytest.mark.parametrize(
    "text",
    [
        "xp.add.at(a, [n, n], 1)",
        "xp.add.at(a, [0, 1], [n, n])",
        "xp.add.at(a, slice(n, None), 1)",
        "a += xp.polyfit(xp.cumsum(a), a, 2, rcond=0.5 / 100**n)",
    ],
)
def test_an_array_inside_an_argument_of_a_host_routine_is_read_at_each_call(text):
    names = world()
    exec(f"def f(a, n): {text}", names)
    fused = xp.fuse(names["f"])
    for n in range(3):
        assert outcome(fused, vector(), vector(n, int)) == outcome(
            names["f"], vector(), vector(n, int)
        )


def test_arguments_that_always_change_are_not_captured_until_one_comes_again():
    fused = xp.fuse(lambda x, k: sum(x * len(k) + j for j in range(30)))
    runs = [call_and_watch(fused, vector(), "k" * n)[1] for n in (1, 2, 3, 4, 3, 3, 1)]
    assert runs == [True] * 5 + [False] * 2


def test_a_plain_call_is_found_without_being_described(monkeypatch):
    offset = vector()

    @xp.fuse
    def add(x, y, k):
        x += k
        return x + y * offset

    x, y = vector(), vector()
    for _ in range(2):
        add(vector(), y, 1)
    with monkeypatch.context() as patch:
        patch.setattr(calls, "Call", None)
        assert add(x, y, 1).tolist() == [3, 21, 91]
    assert add(y, y, 1).tolist() == [4, 25, 100]
    assert add(offset, x, 1).tolist() == [6, 30, 110]


def test_so_is_one_whose_arrays_share_memory_or_start_out_of_line(monkeypatch):
    def add(x, y):
        x += 1
        return x * 2 + y

    def call_in_every_way(function, make):
        a, b = make(range(40), "f4"), make(range(40, 80), "f4")
        ways = [(a[:8], b[:8]), (a[:8],) * 2, (a[:8], a[:8]), (a[:8], a[3:11]), (a[1:9], b[:8])]
        return [function(x, y).tolist() for x, y in ways], a.tolist()

    fused = xp.fuse(add)
    for _ in range(3):
        call_in_every_way(fused, vector)
    monkeypatch.setattr(calls, "Call", None)
    assert call_in_every_way(fused, vector) == call_in_every_way(add, np.array)


def test_a_call_with_too_many_launches_is_not_replayed(monkeypatch):
    monkeypatch.setattr(capture, "MOST_COMMANDS", 3)

    @xp.fuse
    def sums(x):
        for _ in range(4):
            x = xp.cumsum(x)
        return x

    assert [sums(vector()).tolist() for _ in range(2)] == [[1, 8, 35]] * 2
    assert "more than 3 launches" in sums.explain(vector())


def test_a_call_that_would_be_replayed_is_profiled():
    queue = cl.Queue()
    fused, x = xp.fuse(lambda x: x * 2 + 1), xp.arange(3, device=queue)
    assert [fused(x).tolist() for _ in range(2)] == [[1, 3, 5]] * 2
    with queue.profile() as profile:
        fused(x)
    assert len(profile.spans) == 1
    assert fused(x).tolist() == [1, 3, 5]


def test_the_host_sees_a_replay_of_shared_memory_at_once():
    queue = queue_of("own")
    needs(queue.context.shares_host_memory, "the host's memory")
    host = np.zeros(8, "i4")
    whole, other = (xp.asarray(host, device=queue, copy=False) for _ in range(2))

    @xp.fuse
    def shift(a, b):
        a += 1
        b[1:] = a[:-1] * 2

    expected = host.copy()
    for _ in range(3):
        shift(whole, other)
        shift.__wrapped__(expected, expected)
        assert host.tolist() == expected.tolist()


def test_explain_shows_the_kernels_and_leaves_the_arrays_alone():
    @xp.fuse
    def step(x):
        for _ in range(3):
            x[1:] += xp.sin(x[:-1])

    x = vector()
    text = step.explain(x)
    assert text.splitlines()[:2] == [
        "step makes 6 launches of 2 kernels.",
        "A later call like this one is replayed.",
    ]
    assert (text.count("// Kernel "), "sin(" in text) == (2, True)
    assert (repr(text), x.tolist()) == (str(text), [1, 4, 9])
