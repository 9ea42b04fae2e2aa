"""Solves Poisson's equation by conjugate gradients. The same text serves NumPy and a device."""

import time
from typing import Any

import numpy as np

import cffi_cl.array as xp


@xp.fuse
def apply_laplacian(q: Any, p: Any) -> Any:
    """Sets q = A p, where p has a border of zeros, and returns p . q."""
    inner = p[1:-1, 1:-1]
    q[...] = 4 * inner - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]
    return (inner * q).sum()


@xp.fuse
def advance(x: Any, r: Any, p: Any, q: Any, residual: Any, curvature: Any) -> Any:
    alpha = residual / curvature
    x += alpha * p
    r -= alpha * q
    return (r * r).sum()


@xp.fuse
def turn(p: Any, r: Any, residual: Any, previous: Any) -> None:
    p[...] = r + residual / previous * p


def solve(module: Any, b: Any, iterations: int) -> Any:
    x, r, q = module.zeros_like(b), b.copy(), module.empty_like(b)
    bordered = module.zeros((b.shape[0] + 2, b.shape[1] + 2), b.dtype, device=b.device)
    p = bordered[1:-1, 1:-1]
    p[...] = r
    residual = (r * r).sum()
    for _ in range(iterations):
        curvature = apply_laplacian(q, bordered)
        previous, residual = residual, advance(x, r, p, q, residual, curvature)
        turn(p, r, residual, previous)
    return x


def main() -> None:
    b = np.random.default_rng(0).random((48, 40), np.float32)
    solve(xp, xp.asarray(b), 1).get()  # This builds the kernels.
    start = time.perf_counter()
    x = solve(xp, xp.asarray(b), 30).get()
    print(f"30 iterations in {(time.perf_counter() - start) * 1e3:.1f} ms")
    assert np.allclose(x, solve(np, b, 30), rtol=1e-3)
    print("The result matches NumPy.")


if __name__ == "__main__":
    main()
