"""Array functions of every kind beside CuPy, or else NumPy, at sizes that nothing was tuned to."""

import math
import statistics
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

import cffi_cl.array as xp
from benchmarks.harness import OURS, Bench, repeated

# `xp` is each library in turn, and `np` is always NumPy. Only `t` is written to.
CALLS = """
xp.zeros(n, "f4"); xp.full(n, 2.5); xp.arange(n); xp.linspace(0, 1, n); xp.eye(side); a.copy()
a + b; xp.exp(d); a.astype("f8"); m.T.copy(); xp.tril(m); xp.clip(a, -1, 1); xp.isclose(a, b)
xp.nan_to_num(a); xp.where(mask, a, b); xp.select([mask, a > 1], [a, b]); xp.round(d, 2)
np.concatenate([a, b]); np.stack([a, b], 1); xp.hstack([m, m]); xp.tile(a, 2); xp.repeat(a, 3)
xp.roll(m, 5, 1); xp.pad(m, 2); xp.pad(m, 2, "reflect"); xp.append(a, b); xp.delete(a, 7)
xp.flip(m).copy(); xp.meshgrid(v, v)[0]; xp.kron(m[:30, :30], m[:37, :37]); xp.diag(v)
a[index]; a[mask]; xp.compress(mask, a); xp.compress(v > 0, m, 1); xp.argwhere(m > 1)
xp.nonzero(m > 1)[1]; xp.flatnonzero(mask); xp.take(m, few[:side] % side, 1)
xp.take_along_axis(rows, order, 1); xp.putmask(t, mask, a); xp.put(t, index, a)
t.__setitem__(index, a); m[index % side, few % side]; rows[xp.arange(len(rows)), order[:, 0]]
xp.add.at(t, few, a); xp.add.at(t, index, a); xp.add.at(t, few[:100], 1); xp.maximum.at(t, few, a)
xp.add.reduce(m); xp.add.accumulate(d); xp.multiply.outer(v, v); xp.add(a, b, out=t)
a.sum(); m.sum(0); m.sum(1); rows.sum(0); rows.sum(1); m.max(0); a.argmax(); m.argmin(1)
m.std(0); xp.count_nonzero(mask); m.cumsum(0); xp.nanmean(a); xp.nanmax(m, 1); xp.ptp(a)
xp.average(a, weights=b * b); xp.cov(rows.T); xp.trace(m); xp.allclose(a, a)
np.median(a); xp.median(rows, 1); xp.percentile(d, [5, 95]); xp.histogram(a, 50)[0]
xp.bincount(few); xp.digitize(a, edges); xp.searchsorted(edges, a)
np.sort(a); xp.sort(rows); xp.argsort(a, kind="stable"); xp.argsort(rows, kind="stable")
xp.partition(a, 9)[9]; xp.unique(few); xp.isin(few, index[:50])
a @ b; d @ d; m @ v; v @ m; rows.T @ rows; xp.einsum("ij,ij->i", m, m); xp.outer(v, v)
xp.cross(rows[:, :3], rows[:, 3:6]); xp.linalg.norm(a); xp.linalg.norm(rows, axis=1)
xp.linalg.solve(z, z); xp.fft.rfft(d); xp.fft.fft(rows); xp.fft.fftshift(m)
xp.diff(a); xp.gradient(a); xp.interp(a, edges, edges); xp.convolve(a, v[:9])
xp.polyval(v[:5], a)
rng.random(n); rng.standard_normal(n); rng.integers(0, 77, n); rng.exponential(2.0, n)
rng.gamma(2.5, 1.0, n); rng.beta(2.0, 3.0, n); rng.poisson(7.0, n); rng.binomial(20, 0.3, n)
rng.permutation(n); rng.choice(a, n); rng.choice(n, 10, replace=False)
""".replace("\n", "; ").strip("; ").split("; ")  # fmt: skip
ON_ELEMENTS = ["float(a[5])", "t.__setitem__(3, t[5] + 1)", "t.fill(1) or float(t[5])"]


def operands(count: int) -> dict[str, Any]:
    rng, side = np.random.default_rng(0), math.isqrt(count)
    rows = rng.standard_normal((count // 13, 13))
    return {
        "n": count,
        "side": side,
        **{name: rng.standard_normal(count, np.float32) for name in "abt"},
        "d": rng.standard_normal(count),
        "m": rng.standard_normal((side, side), np.float32),
        "v": rng.standard_normal(side, np.float32),
        "z": rng.standard_normal((side // 7,) * 2) + 1j * side * np.eye(side // 7),
        "rows": rows,
        "order": rows.argsort(),
        "mask": rng.random(count) < 0.3,
        "index": rng.permutation(count),
        "few": rng.integers(0, 700, count),
        "edges": np.linspace(-3, 3, 41, dtype=np.float32),
    }


def names(module: ModuleType, hosts: dict[str, Any]) -> dict[str, Any]:
    copies = {key: module.array(x) if np.ndim(x) else x for key, x in hosts.items()}
    return {"xp": module, "np": np, "rng": module.random.default_rng(0), **copies}


def checked(text: str, hosts: dict[str, Any], *spaces: dict[str, Any]) -> list[Callable[[], Any]]:
    """The call in each namespace, once the first has given what the second, NumPy's, does."""
    calls = [eval(f"lambda: {text}", space) for space in spaces]
    results = []
    for call, space in zip(calls[:2], spaces, strict=False):
        space["t"][...] = hosts["t"]
        result = call()
        results.append(np.asarray(space["t"] if result is None else result))
    assert results[0].shape == results[1].shape, text
    if not text.startswith("rng"):
        ours, theirs = (result.astype(np.result_type(result, 1.0)) for result in results)
        assert abs(ours - theirs).max() <= 1e-3 * max(abs(theirs).max(), 1), text
    return calls


def sweep(bench: Bench, size: str, count: int) -> None:
    hosts, cupy, first = operands(count), bench.cupy, len(bench.rows)
    spaces = [names(module, hosts) for module in (xp, np, cupy) if module]
    rival, finish = ("CuPy", cupy.cuda.Device().synchronize) if cupy else ("NumPy", int)
    target = 1 if cupy else 0.8 * (size == "large")
    for text in CALLS + ON_ELEMENTS * (size == "small"):
        if bench.wants(name := f"{size}: {text}"):
            ours, *_, theirs = checked(text, hosts, *spaces)
            try:
                theirs()
            except Exception as error:  # CuPy lacks a few.
                print(f"{name}: {rival} raises {type(error).__name__}")
                continue
            contenders = {OURS: repeated(ours, bench.queue.finish), rival: repeated(theirs, finish)}
            bench.compare(name, contenders, {rival: target})
    if rows := sorted(bench.rows[first:], key=lambda row: row.ratio(rival)):
        ratios = [row.ratio(rival) for row in rows]
        misses = f", {sum(ratio < target for ratio in ratios)} below {target}x" if target else ""
        print(f"\n{len(rows)} {size} rows, median {statistics.median(ratios):.2f}x{misses}. Worst:")
        print(*rows[:5], sep="\n", end="\n\n")


def run(bench: Bench) -> None:
    with xp.using(bench.queue):
        sweep(bench, "small", 1201)
        sweep(bench, "large", 12_000_017 if bench.is_gpu else 1_500_007)
