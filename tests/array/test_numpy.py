"""NumPy's functions beyond the standard: the rows of numpy_table.py, and what no row can say."""

import os
import zlib

import numpy as np
import pytest

import cffi_cl.array as xp
from array_support import DTYPES, assert_same, both_patterns, data, queue_of, quietly, scaled
from cffi_cl.array._core.array import overlap
from cffi_cl.array._functions.scatter import scatter
from numpy_table import TABLE

DRAWS = int(os.environ.get("THOROUGH", "1"))
ERRORS = (ZeroDivisionError, IndexError, TypeError, OverflowError, ValueError, RuntimeError)
WITH_KERNELS = ["histograms", "scatter"]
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
    order = (rng.permutation if rng else np.arange)(host.ndim).tolist()
    key = (*[slice(None, None, int(rng.choice([1, 2, -1])) if rng else 1) for _ in order], ...)
    whole = np.zeros([host.shape[axis] * abs(key[axis].step) for axis in order], host.dtype)
    back = np.argsort(order).tolist()
    whole.transpose(back)[key] = host
    return tuple(x.transpose(back)[key] for x in (whole, xp.asarray(whole, device=queue)))


def results(module, row, operands):
    def at(ufunc, *arguments):
        ufunc = getattr(np, ufunc.__name__)
        return ufunc.at(*arguments) if module is np else scatter(ufunc, *arguments)

    names = {name: getattr(module, name) for name in xp.__all__ if hasattr(np, name)}
    return quietly(eval, row, names | operands | {"at": at})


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
            assert not got.size or overlap(got, ours[name]) == is_view, f"result {place} of {name}"
    for name, host in hosts.items():
        assert_same(ours[name], host, ulps, 1, f"{name} afterwards")


@pytest.mark.parametrize("draw", range(DRAWS))
@pytest.mark.parametrize(
    ("family", "kind"), [(f, "own") for f in TABLE] + [(f, "other") for f in WITH_KERNELS]
)
def test_the_table(family, kind, draw):
    kinds, ulps, rows = TABLE[family]
    failures = []
    for row in map(str.strip, rows.strip().splitlines()):
        operands = operands_of(kinds, draw, queue_of(kind) if kind == "other" else None)
        try:
            check(row, ulps, operands)
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"{operands['x'][0].dtype}: {row}")
            failures.append(error)
    if failures:
        raise BaseExceptionGroup(family, failures)


@both_patterns
def test_values_on_and_beside_every_edge_fall_in_numpys_bins(kind):
    for dtype in [dtype for dtype in DTYPES if dtype.char in "fd"]:
        edges = np.linspace(*np.array([-0.7, 1234.567], dtype), 998)
        host = np.concatenate([edges, *(np.nextafter(edges[1:-1], e) for e in edges[[0, -1]])])
        ours = xp.histogram(xp.asarray(host, device=queue_of(kind)), 997)
        assert_same(ours, np.histogram(host, 997))
