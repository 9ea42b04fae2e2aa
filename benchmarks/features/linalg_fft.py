"""`xp.fft` and `xp.linalg` beside CuPy, or else NumPy. PyOpenCL has neither."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import cffi_cl.array as xp
from benchmarks.harness import OURS, Bench, repeated


class Case(NamedTuple):
    function: str
    dtype: str
    shapes: list[tuple[int, ...]]
    target: float | None
    """Against CuPy."""


def cases(is_gpu: bool) -> Iterator[Case]:
    count, n, batch = (2**24, 2000, 20_000) if is_gpu else (2**20, 1000, 1000)
    yield Case("fft.fft2", "F", [(2048, 2048)], 0.5)
    for length in (16, 64, 256, 1024, 4096, 8192, 2**14, 2**15, 2**16, 2**20):
        yield Case("fft.fft", "F", [(count // length, length)], 0.7)
    for length in (1024, 4096):
        yield Case("fft.fft", "D", [(count // length, length)], 0.7)
    for length in (1000, 2310, 1009, 10_007, 10**6):
        yield Case("fft.fft", "F", [(count // length, length)], 0.3)
    yield Case("fft.fft2", "F", [(1080, 1920)], 0.3)
    yield Case("fft.fftn", "F", [(256 if is_gpu else 128,) * 3], 0.3)
    yield Case("fft.rfft", "f", [(count // 1024, 1024)], 0.3)
    yield Case("fft.rfft2", "f", [(2048, 2048)], 0.3)
    for dtype in "fd":
        yield Case("linalg.solve", dtype, [(n, n), (n,)], 0.4)
        yield Case("linalg.cholesky", dtype, [(n, n)], 0.4)
        for side in (4, 16, 32):
            shape = (batch * 32 // side, side, side)
            yield Case("linalg.solve", dtype, [shape, (*shape[:2], 1)], 1)
            yield Case("linalg.cholesky", dtype, [shape], 1)
    yield Case("linalg.inv", "d", [(n, n)], None)
    yield Case("linalg.inv", "d", [(batch, 32, 32)], None)
    yield Case("linalg.det", "d", [(batch, 32, 32)], None)
    yield Case("linalg.norm", "f", [(count,)], None)


def operands(case: Case) -> list[np.ndarray]:
    rng, dtype = np.random.default_rng(0), np.dtype(case.dtype)
    parts = [
        rng.random((*shape, 1 + (dtype.kind == "c")), dtype.char.lower()) for shape in case.shapes
    ]
    hosts = [(part - 0.5).view(dtype)[..., 0] for part in parts]
    a, n = hosts[0], hosts[0].shape[-1]
    if case.function.startswith("linalg") and a.ndim > 1:
        a += n * np.eye(n, dtype=dtype)
        # Well conditioned, and for an elimination in need of exchanges.
        hosts[0] = a + a.mT if "cholesky" in case.function else rng.permutation(a, axis=-2)
    return hosts


def compare(bench: Bench, case: Case) -> None:
    name = f"{case.function}, {np.dtype(case.dtype)} {' x '.join(map(str, case.shapes[0]))}"
    if not bench.wants(name):
        return
    hosts, cupy = operands(case), bench.cupy

    def bound(module: Any, **place: Any) -> Any:
        function = functools.reduce(getattr, case.function.split("."), module)
        return functools.partial(function, *[module.asarray(host, **place) for host in hosts])

    ours, theirs = bound(xp, device=bench.queue), bound(cupy or np)
    rival, finish = ("CuPy", cupy.cuda.Device().synchronize) if cupy else ("NumPy", int)
    contenders = {OURS: repeated(ours, bench.queue.finish), rival: repeated(theirs, finish)}
    target = case.target if cupy else 0.8
    bench.compare(name, contenders, {rival: target} if target else {})
    expected = theirs().get() if cupy else theirs()
    error = np.abs(ours().get() - expected).max() / np.abs(expected).max()
    assert error < 200 * np.finfo(case.dtype).eps, error


def run(bench: Bench) -> None:
    for case in cases(bench.is_gpu):
        compare(bench, case)
