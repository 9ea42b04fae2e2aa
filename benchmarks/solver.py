"""The conjugate-gradient example, beside the same solver on PyOpenCL's arrays."""

from typing import Any

import numpy as np
import pyopencl as peer
import pyopencl.array

import cffi_cl.array as xp
from benchmarks.harness import OURS, PEER, Bench, repeated
from examples import conjugate_gradient

ITERATIONS = 20
# Its arrays cannot do arithmetic on slices, so its users write the stencil as a kernel.
LAPLACIAN = """
kernel void laplacian(global float *q, global const float *p, int rows, int columns) {
    int x = get_global_id(0), y = get_global_id(1), i = y * columns + x;
    q[i] = 4 * p[i] - (y ? p[i - columns] : 0) - (y < rows - 1 ? p[i + columns] : 0)
        - (x ? p[i - 1] : 0) - (x < columns - 1 ? p[i + 1] : 0);
}"""


def run(bench: Bench) -> None:
    for side in (64, 4001 if bench.is_gpu else 1001):
        _one_grid(bench, np.random.default_rng(0).random((side, side), np.float32))


def _one_grid(bench: Bench, b: np.ndarray) -> None:
    queue = bench.peer_queue
    pool = bench.new_peer_pool()
    laplacian = peer.Program(bench.peer_context, LAPLACIAN).build().laplacian
    laplacian.set_scalar_arg_dtypes([None, None, np.int32, np.int32])
    theirs = pyopencl.array.to_device(queue, b.ravel(), allocator=pool)

    def peer_solve() -> Any:
        dot = pyopencl.array.dot
        x, r, p = pyopencl.array.zeros_like(theirs), theirs.copy(), theirs.copy()
        q, residual = pyopencl.array.empty_like(theirs), dot(r, r)
        for _ in range(ITERATIONS):
            laplacian(queue, b.shape[::-1], None, q.data, p.data, *b.shape)
            alpha = residual / dot(p, q)
            x += alpha * p
            r -= alpha * q
            previous, residual = residual, dot(r, r)
            p = r + residual / previous * p
        return x

    ours = xp.asarray(b, device=bench.queue)
    contenders = {
        OURS: repeated(lambda: conjugate_gradient.solve(xp, ours, ITERATIONS), bench.queue.finish),
        PEER: repeated(peer_solve, queue.finish),
        "NumPy": None
        if b.size > 2**22
        else repeated(lambda: conjugate_gradient.solve(np, b, ITERATIONS)),
    }
    bench.compare(f"{ITERATIONS} iterations, {len(b)} x {len(b)}", contenders, {PEER: 2})
    solution = conjugate_gradient.solve(xp, ours, ITERATIONS).get()
    assert np.allclose(solution.ravel(), peer_solve().get(), rtol=1e-2)
