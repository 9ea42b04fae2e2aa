"""A fused call is replayed without its Python, unless that could make a difference."""

import collections
import dataclasses
import enum
import functools
import gc
import math
import random
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import assert_same, queue_of
from cffi_cl.array._fusion import calls, capture, rehearsal
from cffi_cl.array._fusion.snapshot import Snapshot
from support import needs


def call_and_watch(fused, *arguments, **options):
    """The result, and whether the function's own code ran."""
    codes = []
    sys.setprofile(lambda frame, *_: codes.append(frame.f_code))
    try:
        result = fused(*arguments, **options)
    finally:
        sys.setprofile(None)
    return result, any(code is fused.__wrapped__.__code__ for code in codes)


def vector(values=(1, 4, 9), dtype="f4"):
    return xp.asarray(values, dtype, device=queue_of("own"))


WORLD = """
SCALE, LISTED, TABLE, HOST = 2.0, [2, 3], {"k": 2}, np.array([1, 2, 3], "f4")
BOX, MODULE = types.SimpleNamespace(k=3), types.ModuleType("settings")
MODULE.k = 2
POINT = collections.namedtuple("Point", "k")(2)

def helper(x, k=2, *, j=1):
    return x * SCALE * k * j

def closure(k):
    def change(new):
        nonlocal k
        k = new
    return (lambda x: x * k), change

scaled, rescale = closure(2)
partial = functools.partial(helper, k=3)
inner = xp.fuse(helper)
inner.k = 2

class Base:
    shared = 2
    def method(self, x):
        return x * self.k * self.shared

class Model(Base):
    def __init__(self):
        self.k, self.dtype, self.unused = 2, np.dtype("i4"), open
    @property
    def twice(self):
        return 2 * self.k
    def __call__(self, x):
        return super().method(x)

class Slotted:
    __slots__ = ("k",)

class Scaled(Base):
    def __init__(self):
        super().__init__()
        self.k = SCALE
    @classmethod
    def fresh(cls):
        return cls()

class Mode(enum.Enum):
    ADD, SCALE = 1, 2
    def factor(self):
        return SCALE

class Sides(enum.IntFlag):
    LEFT, RIGHT = 1, 2

class Mistake(ValueError):
    pass

def checked(x):
    if type(x) is not xp.Array:
        raise Mistake(f"got a {type(x).__name__}")
    return x

@dataclasses.dataclass(frozen=True)
class State:
    u: object
    k: float = dataclasses.field(default_factory=lambda: SCALE)
    def __post_init__(self):
        checked(self.u)
    def scaled(self):
        return self.u * self.k * BOX.k

@dataclasses.dataclass
class Settings:
    k: int = 2

MODEL, SLOTTED, SETTINGS, OTHER = Model(), Slotted(), Settings(), Settings()
SLOTTED.k, SCALED, MODE, STATE = 2, Scaled(), Mode.ADD, State(OUTER)
"""
CHANGES = [
    ("a * SCALE", "SCALE = 3.0"),
    ("1 / (a * (SCALE - 2))", "SCALE = 1"),
    ("1 / (a * ZERO)", "ZERO = -0.0"),
    ("a * LISTED[0]", "LISTED[0] = 5"),
    ("a * len(LISTED)", "LISTED.append(1)"),
    ("a * [SCALE, *LISTED]", "LISTED.reverse()"),
    ("a * TABLE.get('j', 1)", "TABLE['j'] = 4"),
    ("a * HOST", "HOST[1] = 7"),
    ("a * BOX.k", "BOX.k = 4"),
    ("a * MODULE.k", "MODULE.k = 4"),
    ("a * POINT.k", "POINT = POINT._replace(k=5)"),
    ("a + OUTER", "OUTER = OUTER * 2"),
    ("a + OUTER", "OUTER = OUTER[:1]"),
    ("a + OUTER", "OUTER += 1"),
    ("a * abs(-2)", "abs = lambda k: k"),
    ("helper(a)", "SCALE = 3.0"),
    ("helper(a)", "helper.__defaults__ = (5,)"),
    ("helper(a)", "helper.__kwdefaults__['j'] = 5"),
    ("helper(a)", "helper.__code__ = (lambda x, k, *, j: -x).__code__"),
    ("a * sum(k * SCALE for k in range(3))", "SCALE = 3.0"),
    ("scaled(a)", "rescale(3)"),
    ("partial(a)", "partial.keywords['k'] = 7"),
    ("inner(a)", "SCALE = 3.0"),
    ("a * inner.k", "inner.k = 3"),
    ("MODEL.method(a)", "MODEL.k = 3"),
    ("MODEL.method(a)", "Base.shared = 3"),
    ("MODEL.method(a)", "Model.shared = 3"),
    ("MODEL.method(a)", "MODEL.shared = 3"),
    ("MODEL.method(a)", "MODEL.__dict__ = {'k': 5}"),
    ("MODEL(a)", "Base.method = lambda self, x: -x"),
    ("a * MODEL.twice", "MODEL.k = 3"),
    ("a * (2 if MODEL else 3)", "Base.__len__ = lambda self: 0"),
    ("a * SLOTTED.k", "SLOTTED.k = 3"),
    ("a * np.dtype(MODEL).alignment", "MODEL.dtype = np.dtype('i2')"),
    ("a * (SETTINGS == OTHER)", "OTHER.k = 3"),
    ("a * (SETTINGS is OTHER)", "OTHER = SETTINGS"),
    ("a * getattr(BOX, 'j', 2)", "BOX.j = 3"),
    ("a * hasattr(MODEL, 'j')", "Base.j = 3"),
    ("a * SCALED.fresh().k", "SCALE = 3.0"),
    ("a * type(SCALED)().k", "SCALE = 3.0"),
    ("a * SCALED.__class__().k", "SCALE = 3.0"),
    ("a * len(type(SCALED).__name__)", "Scaled.__name__ = 'S'"),
    ("checked(a) if MODE is Mode.ADD else -a", "MODE = Mode.SCALE"),
    ("a * MODE.value", "MODE = Mode(2)"),
    ("a * Mode['ADD'].factor()", "SCALE = 3.0"),
    ("a * int(Sides.LEFT | Sides(int(SCALE)))", "SCALE = 1.0"),
    ("State(a).scaled()", "SCALE = 3.0"),
    ("dataclasses.replace(STATE, u=a).scaled()", "BOX.k = 4"),
    ("a.__array_namespace__().full(3, np.prod([SCALE, np.pi]), device=a.device)", "SCALE = 3.0"),
    ("xp.where(a > 2, np.sqrt(a), math.pi * SCALE).sum()", "SCALE = 3.0"),
    ("xp.sort(-a * SCALE) + xp.cumsum(a)[a.astype(int) % 3]", "SCALE = -1.0"),
]


def world():
    modules = (collections, dataclasses, enum, functools, math, random, types)
    names = {module.__name__: module for module in modules} | {"np": np, "xp": xp}
    names |= {"OUTER": vector(), "ZERO": 0.0, "__name__": __name__}
    exec(WORLD, names)
    return names


@pytest.mark.parametrize(("text", "change"), CHANGES)
def test_a_call_is_replayed_until_something_that_it_reads_changes(text, change):
    names = world()
    function = eval(f"lambda a: {text}", names)
    fused, results = xp.fuse(function), []
    for statement in ("", change):
        exec(statement, names)
        for values in ([1, 4, 9], [5, 2, 7]):
            result, has_run = call_and_watch(fused, vector(values))
            assert_same(result, function(vector(values)).get())
        assert not has_run
        results.append(result.tolist())
    assert results[0] != results[1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("return a if a[0] > 2 else -a", "reads an array's elements"),
        ("return a[a > 2]", "reads an array's elements"),
        ("LISTED.append(1); return a + len(LISTED)", "changes something"),
        ("LISTED[0] = a + 1; return a", "changes something"),
        ("global SCALE; SCALE += 1; return a * SCALE", "changes something"),
        ("global OUTER; OUTER = OUTER + a; return OUTER", "changes something"),
        ("MODEL.k += 1; return MODEL(a)", "changes something"),
        ("HOST[0] += 1; return a * HOST", "changes something"),
        ("helper.calls = SCALE * 3; return a", "changes something"),
        ("print(end=''); return a + 1", "print"),
        ("return a * (random.random() < 2)", "random.random"),
        ("return a * (np.random.rand() < 2)", "numpy.random.rand"),
        ("return a + (xp.random.default_rng(device=a.device).random() < 2)", "default_rng"),
        ("return a * getattr(BOX, 'K'.lower())", "getattr"),
        ("return a * sum(map(getattr, [BOX], 'k'))", "getattr"),
        ("return a * getattr(BOX, '__dict__')['k']", "__dict__"),
        ("return a * MODEL.__dict__['k']", "__dict__"),
        ("import math; return a * math.e", "imports a module"),
        ("a.device.finish(); return a + 1", "finish"),
        ("a.buffer; return a + 1", "gives an array's memory"),
        ("return [[a + 1]] * 2", "one list twice"),
        ("return functools.reduce(lambda x, _: [x], range(5000), a)", "nested too deeply"),
        ("return a + 1, iter(())", "cannot make"),
    ],
)
def test_a_function_with_other_effects_runs_every_time_and_says_why(text, reason):
    names = world()
    exec(f"def f(a): {text}", names)
    fused = xp.fuse(names["f"])
    assert [call_and_watch(fused, vector())[1] for _ in range(3)] == [True] * 3
    assert reason in fused.explain(vector()).splitlines()[1]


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


@pytest.mark.parametrize("is_cyclic", [False, True])
def test_an_object_is_looked_through_once_and_not_kept(is_cyclic, monkeypatch):
    class Layer:
        @xp.fuse
        def apply(self, x):
            return x * self.weights[0] + self.bias

    walks, walk = [], Snapshot._walk
    monkeypatch.setattr(Snapshot, "_walk", lambda self: walks.append(walk(self)))
    layer, x = Layer(), vector()
    layer.weights, layer.owner = [vector()], layer if is_cyclic else None
    gone = weakref.ref(layer.weights[0])
    gc.disable()
    try:
        for layer.bias in (1, 1, 1, 2):
            assert layer.apply(x).tolist() == [k * k + layer.bias for k in (1, 4, 9)]
        del layer
        assert (len(walks), gone() is None) == (2, not is_cyclic)
    finally:
        gc.enable()
    gc.collect()
    assert gone() is None


def test_a_call_rests_if_checking_it_costs_more_than_it_saves():
    table, x = list(range(2000)), vector()
    fused = xp.fuse(lambda x: x * table[2] + 1)
    assert [call_and_watch(fused, x)[1] for _ in range(5)] == [True, False, False, True, True]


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


STEPS = [0.5, 1.5, 0.25, 3.0, 2.0, 0.0, -0.0, -1.0, 1e39, math.nan, 0.75, 1.25]
COUNTS = [1, 3, 5, 2, 0, 4, 2**40, -1, 7, 9]


def outcome(function, *arguments):
    """Its results or its error, and what it left in the array, as text that tells -0.0 from 0.0."""
    try:
        results = [function(*arguments)]
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        results = [type(error)]
    with np.printoptions(floatmode="unique"):
        return repr([*results, arguments[0]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("text", "values", "is_replayed"),
    [
        ("return a * t", STEPS, True),
        ("return a * t", [np.float32(t) for t in STEPS[:8]], True),
        ("a *= 0.5 * t - 1; return t + 1, a", STEPS, True),
        ("return a * (math.sqrt(t) / t)", STEPS, True),
        ("return a * wave(t)", STEPS, True),
        ("return a * (1 - t) ** 0.5", [0.5, 0.25, 2.0, 0.75, 0.1], True),
        ("return a * (t if t > 1 else 2)", STEPS, True),
        ("return a * (min(t, 1.0) if t else 7.0)", STEPS, True),
        ("return a * (np.exp(-t) if isinstance(t, float) else 0)", STEPS, True),
        ("return a * (0.0 if t in (math.nan, math.inf) else t)", STEPS, True),
        ("a[0] = t; a[a > 5] = -t; return a", STEPS, True),
        ("return a * (1j * t)", STEPS, True),
        ("return a.astype('i4') * t + (1 - 0.9**t)", COUNTS, True),
        ("return (a > 2) ** t", COUNTS, True),
        ("return a * (t % 2 and t)", COUNTS, True),
        ("return a[: t % 4] * 2", COUNTS, False),
        ("return a * LISTED[t % 2]", COUNTS, False),
        ("return a * {2.0: 5.0}.get(t, t)", STEPS, False),
        ("return a * len(str(t))", STEPS, False),
        ("return a * (3.0 if type(t) is float and t > 2 else t)", STEPS, False),
        ("return a * (3.0 if t is SCALE else t)", [0.5, 1.5, 2.5, "SCALE", 0.25], False),
        ("try: return a * (1 / (t - 1.5))\n except ZeroDivisionError: return a * t", STEPS, True),
        ("LISTED.append(t); k = float(t); LISTED.pop(); return a * k", STEPS, False),
    ],
)
def test_a_number_that_changes_at_every_call(text, values, is_replayed):
    names = world()
    exec(f"from math import cos\ndef wave(t): return cos(t)\ndef f(a, t):\n {text}", names)
    fused, watched = xp.fuse(names["f"]), []

    def call(*arguments):
        result, has_run = call_and_watch(fused, *arguments)
        watched.append(has_run)
        return result

    for t in [names.get(value, value) for value in values]:
        assert outcome(call, vector(), t) == outcome(names["f"], vector(), t)
    assert (not watched[-1], names["LISTED"]) == (is_replayed, [2, 3])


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


@pytest.mark.parametrize("text", ["a * (t * LISTED[0]), t", "a * t, t * LISTED[0]"])
def test_what_another_thread_changes_during_a_rehearsal_stays(text, monkeypatch):
    names = world()
    exec(f"def f(a, t): return {text}", names)
    fused, listed, start = xp.fuse(names["f"]), names["LISTED"], rehearsal._followed

    def meddle(value):
        listed[0] = 5
        return start(value)

    fused(vector(), 1.0)
    with monkeypatch.context() as patch:
        patch.setattr(rehearsal, "_followed", meddle)
        fused(vector(), 2.0)
    assert listed == [5, 3]
    listed[0] = 2
    assert outcome(fused, vector(), 3.0) == outcome(names["f"], vector(), 3.0)


def test_a_rehearsal_that_would_stop_midway_undoes_no_other_threads_change(monkeypatch):
    listed, start = [2], rehearsal._followed
    fused = xp.fuse(lambda a, t: a * (float(t) * listed[0]))
    with ThreadPoolExecutor(1) as pool:

        def meddle(value):
            pool.submit(listed.append, 5).result()
            appended.append(5)
            return start(value)

        appended = pool.submit(list).result()
        monkeypatch.setattr(rehearsal, "_followed", meddle)
        assert [fused(vector([1]), t).tolist() for t in (1.0, 2.0)] == [[2], [4]]
    assert listed == [2, *appended]


def test_a_rate_varies_beside_a_count_and_by_keyword():
    @xp.fuse
    def descend(weights, count, *, rate):
        for _ in range(count):
            for w in weights:
                w -= rate * w

    ours, hosts = [vector(), vector()], [vector().get(), vector().get()]
    for k, count in enumerate([1, 2, 2, 1, 2, 1]):
        has_run = call_and_watch(descend, ours, count, rate=k / 8)[1]
        descend.__wrapped__(hosts, count, rate=k / 8)
        assert_same(ours, hosts)
        assert has_run == (k in (0, 1, 3))


def test_rehearsals_stop_if_none_is_replayed(monkeypatch):
    fused, x, rehearsals, rehearse = xp.fuse(lambda x, t, _: x * t), vector(), [], calls.rehearse
    monkeypatch.setattr(calls, "rehearse", lambda *given: rehearsals.append(1) or rehearse(*given))
    for k in range(60):
        assert fused(x, float(k), f"stage {max(k, 1)}").tolist() == [k, 4 * k, 9 * k]
    assert 0 < len(rehearsals) < 15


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


def test_an_attribute_that_only_a_template_reads_is_watched():
    class Settings:
        gain, shift = 2, 0

    settings, template, x = Settings(), "{0.shift}", xp.ones(3, np.int32)

    @xp.fuse
    def scaled(a):
        return a * int("{0.gain:d}".format(settings)) + int(template.format(settings))  # noqa: UP030, UP032

    for settings.gain, settings.shift in ((2, 0), (2, 0), (2, 0), (3, 0), (3, 0), (3, 1)):
        assert scaled(x).tolist() == [settings.gain + settings.shift] * 3
