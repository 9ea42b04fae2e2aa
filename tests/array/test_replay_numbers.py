"""A fused call is replayed with numbers that change, where a rehearsal shows that to be safe."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cffi_cl.array as xp
from array_support import assert_same
from cffi_cl.array._fusion import calls, rehearsal
from replay_support import call_and_watch, outcome, vector, world

STEPS = [0.5, 1.5, 0.25, 3.0, 2.0, 0.0, -0.0, -1.0, 1e39, math.nan, 0.75, 1.25]
COUNTS = [1, 3, 5, 2, 0, 4, 2**40, -1, 7, 9]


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
