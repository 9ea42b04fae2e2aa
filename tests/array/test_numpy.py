"""NumPy's functions beyond the standard: the rows of numpy_table.py, and what no row can say."""

import os
import zlib

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import DTYPES, REAL, assert_same, both_patterns, data, queue_of, quietly
from cffi_cl.array._core.array import overlap
from cffi_cl.array._numpy import order
from numpy_table import DISTRIBUTIONS, REFUSED, TABLE
from support import driver, scaled

DRAWS = int(os.environ.get("THOROUGH", "1"))
ERRORS = (ZeroDivisionError, IndexError, TypeError, OverflowError, ValueError, RuntimeError)
WITH_KERNELS = ["histograms", "scatter", "selection"]
"""The families that take other routes on a GPU than on a CPU."""


def operands_of(kinds, draw, queue):
    """By name, a NumPy array and ours. Each kernel is a build, so the first draws are all alike."""
    rng = np.random.default_rng([draw, zlib.crc32(kinds.encode()) * bool(draw)])
    choices = [dtype for dtype in DTYPES if dtype.kind in kinds]
    dtype = choices[rng.integers(len(choices))] if draw else np.dtype(np.float32)
    rows, n, long = int(rng.integers(3, 6)), int(rng.integers(6, 10)), scaled(150_001)
    shapes = {"x": (), "v": (n,), "w": (4,), "u": (rows,), "a": (rows, n), "b": (rows, n)}
    shapes |= {"s": (rows, rows), "t": (rows, 4, n), "long": (long,)}
    hosts = {name: data(dtype, shape, rng.integers(99)) for name, shape in shapes.items()}
    hosts["k"] = data(bool, (rows, n), draw)
    hosts["p"] = (rng.integers(1, 9, n) / 4).astype(np.float32)
    hosts["i"], hosts["j"], hosts["many"] = map(rng.integers, (0, 0, 0), (n, 3, n), (n, n, long))
    hosts["gaps"] = hosts["a"].copy()
    if dtype.kind in "fc":
        hosts["gaps"][hosts["k"] & (np.arange(n) > 0)] = np.nan
    return {name: strided(host, rng if draw else None, queue) for name, host in hosts.items()}


def strided(host, rng, queue):
    axes = (rng.permutation if rng else np.arange)(host.ndim).tolist()
    key = (*[slice(None, None, int(rng.choice([1, 2, -1])) if rng else 1) for _ in axes], ...)
    whole = np.zeros([host.shape[axis] * abs(key[axis].step) for axis in axes], host.dtype)
    back = np.argsort(axes).tolist()
    whole.transpose(back)[key] = host
    return tuple(x.transpose(back)[key] for x in (whole, xp.asarray(whole, device=queue)))


def results(module, row, operands):
    names = {name: getattr(module, name) for name in xp.__all__ if hasattr(np, name)}
    return quietly(eval, row, names | operands)


def leaves(result):
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in leaves(part)]
    return [] if result is None else [result]


def check(row, ulps, operands):
    hosts, ours = ({name: pair[k] for name, pair in operands.items()} for k in (0, 1))
    must_raise, row = row.startswith("!"), row.lstrip("! ")
    try:
        expected = leaves(results(np, row, hosts))
    except ERRORS as error:
        assert must_raise or hosts["x"].dtype != np.float32, error
        with pytest.raises(next(kind for kind in ERRORS if isinstance(error, kind))):
            results(xp, row, ours)
        return
    assert not must_raise
    for place, pair in enumerate(zip(leaves(results(xp, row, ours)), expected, strict=True)):
        got, wanted = pair
        if isinstance(wanted, bool):
            assert got is wanted, f"result {place}"
            continue
        scale = float(np.abs(np.nan_to_num(wanted * 1.0, posinf=0, neginf=0)).max(initial=1))
        assert_same(got, wanted, ulps, scale, f"result {place}")
        for name, host in hosts.items():
            is_view = np.may_share_memory(wanted, host)
            is_value = not got.size or got._is_scalar()  # Which may be copied late.
            assert is_value or overlap(got, ours[name]) == is_view, f"result {place} of {name}"
    for name, host in hosts.items():
        assert_same(ours[name], host, ulps, 1, f"{name} afterwards")


def share_of(cases):
    """Builds take the time, so only the driver with the quickest has all, unless $THOROUGH."""
    if "THOROUGH" in os.environ or "Intel" in driver():
        return cases
    return cases[zlib.crc32(cl.select_device().platform.version.encode()) % 6 :: 6]


ROWS = [
    (family, kind, row.strip())
    for family, (_, _, text) in TABLE.items()
    for kind in (["own", "other"] if family in WITH_KERNELS else ["own"])
    for row in text.strip().splitlines()
]


@pytest.mark.parametrize("draw", range(DRAWS))
@pytest.mark.parametrize(("family", "kind", "row"), share_of(ROWS), ids=lambda text: text[:40])
def test_the_table(family, kind, row, draw):
    kinds, ulps, _ = TABLE[family]
    check(row, ulps, operands_of(kinds, draw, queue_of(kind) if kind == "other" else None))


@both_patterns
def test_values_on_and_beside_every_edge_fall_in_numpys_bins(kind):
    for dtype in [dtype for dtype in DTYPES if dtype.char in "fd"]:
        edges = np.linspace(*np.array([-0.7, 1234.567], dtype), 998)
        host = np.concatenate([edges, *(np.nextafter(edges[1:-1], e) for e in edges[[0, -1]])])
        ours = xp.histogram(xp.asarray(host, device=queue_of(kind)), 997)
        assert_same(ours, np.histogram(host, 997))


@both_patterns
def test_a_replayed_call_follows_its_data_and_still_checks_it(kind, monkeypatch):
    monkeypatch.setattr(order, "_SHORTEST_ROW", 1000)

    def summary(m, x):
        return m.median(x), *m.histogram(x, 9), m.percentile(x, [10, 90]), m.pad(x, 2, "wrap")

    fused = xp.fuse(lambda x: summary(xp, x))
    for seed in range(4):
        host = np.random.default_rng(seed).normal(seed, size=scaled(20_001)).astype(np.float32)
        x = xp.asarray(host, device=queue_of(kind))
        assert_same(fused(x), summary(np, host), ulps=2)
    assert "is replayed" in str(fused.explain(x))
    x[0] = np.inf
    with pytest.raises(ValueError, match="not finite"):
        fused(x)


def test_a_count_does_not_follow_what_lies_past_its_vector():
    """Mesa 26.3 crashed on this; see the quirk `loads_past_loop`."""
    host = np.append(np.arange(100, dtype="i4") % 9, np.int32(1 << 30))
    assert_same(xp.bincount(xp.asarray(host)[:-1]), np.bincount(host[:-1]))


def calls_in(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def test_distributions_are_numpys():
    size = 100 if driver() == "Oclgrind" else 40_000
    scopes = [{"rng": m.random.default_rng(1), "size": size} for m in (xp, np)]
    for call in share_of(calls_in(DISTRIBUTIONS)):
        text = f"rng.{call[:-1]}, size=size)".replace("(, ", "(")
        ours, theirs = (eval(text, scope) for scope in scopes)
        dtype = REAL if theirs.dtype.kind == "f" else theirs.dtype
        assert (ours.shape, ours.dtype) == (theirs.shape, dtype), call
        # Unequal weights bring out how the parts of a vector depend on each other.
        weights = np.arange(1, theirs[0].size + 1)
        samples = [np.sort(np.reshape(x, (size, -1)) @ weights) for x in (ours.get(), theirs)]
        shares = [np.searchsorted(x, np.concatenate(samples), "right") / size for x in samples]
        # Kolmogorov and Smirnov's bound, which chance passes once in 10,000 times.
        assert np.abs(shares[0] - shares[1]).max() < 2.23 * (2 / size) ** 0.5, call


@pytest.mark.parametrize("call", calls_in(REFUSED))
def test_a_generator_refuses_what_numpys_does(call):
    for m in (np, xp):
        with pytest.raises((ValueError, RuntimeWarning)):
            eval(f"rng.{call}", {"rng": m.random.default_rng(0), "nan": np.nan})


def test_a_weighted_choice_without_replacement_takes_each_item_once():
    chances = np.array([0, 1e-4, 1 - 2e-4, 0, 1e-4], np.float32)
    chosen = xp.random.default_rng(0).choice(5, 3, False, chances).tolist()
    assert (chosen[0], sorted(chosen)) == (2, [1, 2, 4])
