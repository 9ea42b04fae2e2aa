"""Whole NumPy programs, fused and as written, beside CuPy or NumPy, and beside `jax.jit`.

JAX takes only those that update nothing in place.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

import cffi_cl.array as xp
from benchmarks.harness import OURS, Bench, repeated


def heat(m: Any, u: Any, v: Any) -> Any:
    for _ in range(40):
        v[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        u, v = v, u
    return u


def tridiagonal(m: Any, lower: Any, upper: Any, right: Any) -> Any:
    """A system in each column, by the Thomas algorithm."""
    factor, x = m.zeros_like(right), m.zeros_like(right)
    for k in range(1, len(right)):
        pivot = 4 - lower[k] * factor[k - 1]
        factor[k] = upper[k] / pivot
        x[k] = (right[k] - lower[k] * x[k - 1]) / pivot
    for k in reversed(range(len(right) - 1)):
        x[k] -= factor[k] * x[k + 1]
    return x


def elimination(m: Any, a: Any) -> Any:
    """Gauss's, in which each step has a new shape."""
    a = a + len(a) * m.sign(m.triu(m.tril(a)))
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return a


def power_iteration(m: Any, a: Any, x: Any) -> Any:
    """It reads a number at each step, so it is never replayed."""
    change = 1.0
    while change > 1e-4:
        y = a @ x
        y = y / m.sqrt((y * y).sum())
        change, x = float(abs(y - x).max()), y
    return x


def k_means(m: Any, points: Any, centres: Any) -> Any:
    for _ in range(5):
        distances = ((points[:, None, :] - centres) ** 2).sum(axis=2)
        weights = m.exp(8 * (distances.min(axis=1, keepdims=True) - distances))
        centres = weights.T @ points / weights.sum(axis=0)[:, None]
    return centres


def long_formula(m: Any, x: Any, y: Any, z: Any) -> Any:
    """321 operations and 161 constants."""
    total = x / 2
    for k in range(40):
        total = total * (0.3 + k / 997) + x * (k / 89) - y * (k / 503)
        total = total / (1.5 + k / 101 + z * z)
    return total


def _laplacian(u: Any) -> Any:
    inner = slice(1, -1)
    along = u[2:, inner, inner] + u[:-2, inner, inner] + u[inner, 2:, inner] + u[inner, :-2, inner]
    return along + u[inner, inner, 2:] + u[inner, inner, :-2] - 6 * u[inner, inner, inner]


def biharmonic(m: Any, u: Any) -> Any:
    return u[2:-2, 2:-2, 2:-2] - 0.01 * _laplacian(_laplacian(u))


def _cases(is_gpu: bool) -> list[tuple[Callable[..., Any], list[tuple[int, ...]], bool]]:
    """Each with the shapes of its arrays, and whether JAX can trace it."""
    side, cube, count = (3001, 301, 4_000_003) if is_gpu else (1001, 121, 500_003)
    return [
        *[(heat, [(n, n)] * 2, False) for n in (127, side)],
        (tridiagonal, [(90, 1500)] * 3, False),
        (elimination, [(190, 190)], False),
        (power_iteration, [(700, 700), (700,)], False),
        (k_means, [(count // 10, 3), (12, 3)], True),
        *[(long_formula, [(n,)] * 3, True) for n in (65_536, count)],
        *[(biharmonic, [(n,) * 3], True) for n in (63, cube)],
    ]


def _jax(bench: Bench) -> Any:
    """Only where it runs on the same kind of device."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        import jax
    except ImportError:
        return None
    jax.config.update("jax_enable_x64", True)
    return jax if (jax.default_backend() == "gpu") == bench.is_gpu else None


def run(bench: Bench) -> None:
    jax, rng, finish = _jax(bench), np.random.default_rng(0), bench.queue.finish
    dtype = xp.zeros(1, device=bench.queue).dtype
    rival, rival_name = (bench.cupy, "CuPy") if bench.cupy else (np, "NumPy")
    finish_rival = bench.cupy.cuda.Device().synchronize if bench.cupy else int
    for program, shapes, is_functional in _cases(bench.is_gpu):
        if not bench.wants(name := f"{program.__name__}, {' x '.join(map(str, shapes[0]))}"):
            continue
        hosts = [rng.random(shape, dtype) for shape in shapes]
        ours = [xp.asarray(host, device=bench.queue) for host in hosts]
        theirs = [rival.array(host) for host in hosts]
        fused = functools.partial(xp.fuse(functools.partial(program, xp)), *ours)
        for _ in range(2):  # The second is the replay.
            got, expected = fused().get(), program(rival, *theirs)
            assert np.allclose(got, expected.get() if bench.cupy else expected, 1e-3, 1e-3)
        contenders = {
            OURS: repeated(fused, finish),
            "unfused": repeated(functools.partial(program, xp, *ours), finish),
            rival_name: repeated(functools.partial(program, rival, *theirs), finish_rival),
        }
        if jax and is_functional:
            jitted = jax.jit(functools.partial(program, jax.numpy))
            contenders["jax.jit"] = _blocking(jitted, list(map(jax.numpy.asarray, hosts)))
        bench.compare(name, contenders, {"unfused": 0.9, "CuPy": 2, "jax.jit": 0.7})


def _blocking(function: Callable[..., Any], arrays: list[Any]) -> Callable[[int], None]:
    def run(count: int) -> None:
        for _ in range(count):
            result = function(*arrays)
        result.block_until_ready()

    return run
