"""Rows for arrays."""

import numpy as np
import pyopencl.array
import pyopencl.clmath
import pyopencl.clrandom
import pyopencl.elementwise
import pyopencl.reduction

import cffi_cl.array as xp
from benchmarks.features.both import Action, Both, Rows


def operations(both: Both, size: str, count: int) -> Rows:
    queue, peer_queue, module = both.queue, both.peer_queue, pyopencl.array
    host = np.random.default_rng(0).random(count, np.float32)
    (a, peer_a), (b, peer_b), (c, peer_c) = (both.arrays(host) for _ in range(3))
    index, peer_index = both.arrays(np.argsort(host).astype(np.int32))
    floats = {"x": np.float32, "y": np.float32}
    snippet = xp.ElementwiseKernel("y = y * 0.5f + x", inputs=floats, outputs={"y": np.float32})
    peer_snippet = pyopencl.elementwise.ElementwiseKernel(
        both.peer_context, "float *x, float *y", "y[i] = y[i] * 0.5f + x[i]"
    )
    fold = xp.ReductionKernel("a + b", neutral="0", dtype=np.float32, inputs=floats, term="x * y")
    peer_fold = pyopencl.reduction.ReductionKernel(
        both.peer_context, np.float32, "0", "a + b", "x[i] * y[i]", "float *x, float *y"
    )
    rng = xp.random.default_rng(0, device=queue)
    peer_rng = pyopencl.clrandom.PhiloxGenerator(both.peer_context, seed=0)
    pooled = {"allocator": both.pool}
    rows: dict[str, tuple[Action, Action]] = {
        "asarray": (
            lambda: xp.asarray(host, device=queue),
            lambda: module.to_device(peer_queue, host, **pooled),
        ),
        "get": (a.get, peer_a.get),
        "zeros": (
            lambda: xp.zeros(count, "f4", device=queue),
            lambda: module.zeros(peer_queue, count, "f4", **pooled),
        ),
        "arange": (
            lambda: xp.arange(count, dtype="i4", device=queue),
            lambda: module.arange(peer_queue, count, dtype="i4", **pooled),
        ),
        "a slice": (lambda: a[3:-3], lambda: peer_a[3:-3]),
        "reshape": (lambda: a.reshape(1, -1), lambda: peer_a.reshape(1, -1)),
        "copy": (a.copy, peer_a.copy),
        "astype": (lambda: a.astype("i4"), lambda: peer_a.astype("i4")),
        "+=": (lambda: c.__iadd__(a), lambda: peer_c.__iadd__(peer_a)),
        "where": (
            lambda: xp.where(a > 0.5, a, b),
            lambda: module.if_positive(peer_a > 0.5, peer_a, peer_b),
        ),
        "exp": (lambda: xp.exp(a), lambda: pyopencl.clmath.exp(peer_a)),
        "float(max)": (lambda: float(a.max()), lambda: float(module.max(peer_a).get())),
        "dot": (lambda: a @ b, lambda: module.dot(peer_a, peer_b)),
        "take": (lambda: xp.take(a, index), lambda: module.take(peer_a, peer_index)),
        "concat": (lambda: xp.concat([a, b]), lambda: module.concatenate([peer_a, peer_b])),
        "uniform": (
            lambda: rng.random(count, "f4"),
            lambda: peer_rng.fill_uniform(module.empty_like(peer_a)),
        ),
        "normal": (
            lambda: rng.standard_normal(count, "f4"),
            lambda: peer_rng.fill_normal(module.empty_like(peer_a)),
        ),
        "own elementwise": (lambda: snippet(a, c, out=c), lambda: peer_snippet(peer_a, peer_c)),
        "own reduction": (lambda: fold(a, b), lambda: peer_fold(peer_a, peer_b)),
    }
    moments = {"uniform": (0.5, 12**-0.5), "normal": (0, 1)}
    for name, (ours, theirs) in rows.items():
        yield f"array: {name}, {size}", ours, theirs
        c[...], peer_c[...] = a, peer_a
        result = np.asarray(ours())
        if name in moments:
            np.testing.assert_allclose((result.mean(), result.std()), moments[name], atol=0.15)
            continue
        expected = theirs()
        expected = peer_c if name == "own elementwise" else expected
        np.testing.assert_allclose(result, getattr(expected, "get", lambda e=expected: e)(), 1e-3)
