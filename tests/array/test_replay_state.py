"""A fused call is replayed without its Python, unless that could make a difference."""

import gc
import weakref

import numpy as np
import pytest

import cffi_cl.array as xp
from array_support import assert_same
from cffi_cl.array._fusion.snapshot import Snapshot
from replay_support import call_and_watch, vector, world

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


def test_an_attribute_that_only_a_template_reads_is_watched():
    class Settings:
        gain, shift = 2, 0

    settings, template, x = Settings(), "{0.shift}", xp.ones(3, np.int32)

    @xp.fuse
    def scaled(a):
        return a * int("{0.gain:d}".format(settings)) + int(template.format(settings))  # noqa: UP030, UP032

    for settings.gain, settings.shift in ((2, 0), (2, 0), (2, 0), (3, 0), (3, 0), (3, 1)):
        assert scaled(x).tolist() == [settings.gain + settings.shift] * 3
