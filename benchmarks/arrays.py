"""Array operations, beside PyOpenCL's arrays with their pool on, NumPy, and CuPy."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyopencl.algorithm
import pyopencl.array

import cffi_cl.array as xp
from benchmarks.harness import OURS, PEER, Bench, repeated

NUMPY, CUPY, CUPY_FUSED = "NumPy", "CuPy", "CuPy fused"
Function = Callable[..., Any]


class Arrays:
    """Runs a function of a module and arrays with each library."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.pool = bench.new_peer_pool()
        self.rng = np.random.default_rng(0)

    def floats(self, count: int, *shape: int) -> list[np.ndarray]:
        return [self.rng.random(shape, np.float32) for _ in range(count)]

    def to_peer(self, host: np.ndarray) -> Any:
        return pyopencl.array.to_device(self.bench.peer_queue, host, allocator=self.pool)

    def compare(
        self,
        name: str,
        function: Function,
        hosts: list[np.ndarray],
        peer: Function | None = None,
        target: float | None = None,
        fused: bool = False,
        tolerance: float = 1e-5,
    ) -> None:
        if not self.bench.wants(name):
            return
        bench, cupy = self.bench, self.bench.cupy
        ours = [xp.asarray(host, device=bench.queue) for host in hosts]
        own = xp.fuse(function) if fused else function
        contenders = {OURS: repeated(_bound(own, xp, *ours), bench.queue.finish)}
        if peer:
            theirs = [self.to_peer(host) for host in hosts]
            contenders[PEER] = repeated(
                _bound(peer, pyopencl.array, *theirs), bench.peer_queue.finish
            )
        if cupy:
            on_cupy, finish = [cupy.asarray(host) for host in hosts], cupy.cuda.Device().synchronize
            contenders[CUPY] = repeated(_bound(function, cupy, *on_cupy), finish)
            if fused:
                kernel = cupy.fuse(kernel_name="fused")(lambda *arrays: function(cupy, *arrays))
                contenders[CUPY_FUSED] = repeated(_bound(kernel, *on_cupy), finish)
        if not cupy or hosts[0].size <= 2**22:
            contenders[NUMPY] = repeated(_bound(function, np, *hosts))
        bench.compare(name, contenders, {PEER: target} if target else {})
        exact = [
            x.astype(float) if x.dtype.kind == "f" else x for x in (on_cupy if cupy else hosts)
        ]
        expected = function(cupy or np, *exact)
        got = own(xp, *ours).get()
        assert np.allclose(got, expected.get() if cupy else expected, tolerance, 1e-6)


def _bound(function: Function, *arguments: Any) -> Callable[[], object]:
    return lambda: function(*arguments)


def _add(_: Any, a: Any, b: Any) -> Any:
    return a + b


def _expression(_: Any, a: Any, b: Any, c: Any) -> Any:
    return 2 * a + b * c - a / 3


def _sum(module: Any, a: Any) -> Any:
    return module.sum(a)


def _cumsum(module: Any, a: Any) -> Any:
    return module.cumsum(a)


def run(bench: Bench) -> None:
    arrays = Arrays(bench)
    if bench.is_gpu:
        large = {"add": 1.0, "fused": 3.5, "sum": 1.4, "cumsum": 1.4, "sort": 5}
        small = {"add": 1.5, "fused": 8}
    else:
        large = {"add": 20, "fused": 80, "sum": 4, "cumsum": 4, "sort": 10}
        small = {"add": 1, "fused": 5, "sum": 1, "cumsum": 1, "sort": 1}
    size = 2**27 if bench.is_gpu else 2**24
    for count, keys in ((size, 2**24), (size - 1_234_567, 2**24 - 654_321)):
        _headline(arrays, count, keys, large)
    for count in (1024, 1013):
        _headline(arrays, count, count, small)
    _headline(arrays, 300_007, 300_007, {})
    _others(arrays, 8191 if bench.is_gpu else 3001)
    _products(arrays, 4096 if bench.is_gpu else 1024)
    _sorts(arrays, 20_000_000 if bench.is_gpu else 2_000_000)


def _headline(arrays: Arrays, count: int, keys: int, targets: Mapping[str, float]) -> None:
    a, b, c = arrays.floats(3, count)
    target = targets.get
    arrays.compare(f"a + b, {count:,}", _add, [a, b], _add, target("add"))
    name = f"2*a + b*c - a/3 fused, {count:,}"
    arrays.compare(name, _expression, [a, b, c], _expression, target("fused"), fused=True)
    arrays.compare(f"sum, {count:,}", _sum, [a], _sum, target("sum"))
    arrays.compare(f"cumulative_sum, {count:,}", _cumsum, [a], _cumsum, target("cumsum"))
    sorter = pyopencl.algorithm.RadixSort(
        arrays.bench.peer_context, "uint *keys", key_expr="keys[i]", sort_arg_names=["keys"]
    )
    arrays.compare(
        f"sort, {keys:,}",
        lambda module, x: module.sort(x),
        [arrays.rng.integers(0, 2**32, keys, np.uint32)],
        lambda _, x: sorter(x, key_bits=32, allocator=arrays.pool),
        target("sort"),
    )


def _others(arrays: Arrays, n: int) -> None:
    """What PyOpenCL's arrays lack, or get wrong."""
    square, narrow = arrays.floats(2, n, n), arrays.floats(1, n * n // 3, 3)
    rows: dict[str, Function] = {
        "a + b.T": lambda _, a, b: a + b.T,
        "a[::2, ::2] + b[::2, ::2]": lambda _, a, b: a[::2, ::2] + b[::2, ::2],
        "a[1:] + b[:-1, :1]": lambda _, a, b: a[1:] + b[:-1, :1],
        "sum(axis=0)": lambda _, a, b: a.sum(axis=0),
        "sum(axis=1)": lambda _, a, b: a.sum(axis=1),
        "max": lambda _, a, b: a.max(),
        "argmax": lambda _, a, b: a.argmax(),
        "cumsum(axis=0)": lambda _, a, b: a.cumsum(axis=0),
        "a[a > 0.5]": lambda _, a, b: a[a > 0.5],
        "a ** 2": lambda _, a, b: a**2,
        "exp": lambda m, a, b: m.exp(a),
        "sin": lambda m, a, b: m.sin(a),
        "log": lambda m, a, b: m.log(a),
        "tanh": lambda m, a, b: m.tanh(a),
        "sort(axis=1)": lambda m, a, b: m.sort(a[: n // 4], axis=1),
        "a @ b[0]": lambda _, a, b: a @ b[0],
        "a @ b, half as wide": lambda _, a, b: a[: n // 2, : n // 2] @ b[: n // 2, : n // 2],
    }
    for name, function in rows.items():
        arrays.compare(f"{name}, {n} x {n}", function, square)
    rows = {
        "a - a[0]": lambda _, a: a - a[0],
        "sum(axis=0)": lambda _, a: a.sum(axis=0),
        "sum(axis=1)": lambda _, a: a.sum(axis=1),
    }
    for name, function in rows.items():
        arrays.compare(f"{name}, {len(narrow[0]):,} x 3", function, narrow)
    arrays.compare("a @ b, 257 x 257", lambda _, a, b: a @ b, arrays.floats(2, 257, 257))


def _products(arrays: Arrays, n: int) -> None:
    def compare(name: str, function: Function, dtype: str, *shapes: tuple[int, ...]) -> None:
        if arrays.bench.wants(name := f"{name}, {dtype}") and _has(arrays, dtype):
            hosts = [(arrays.rng.random(shape) * 9).astype(dtype) for shape in shapes]
            arrays.compare(name, function, hosts, tolerance=1e-4)

    for dtype in ("float32", "float64"):
        compare("X.T @ X, 1,000,000 x 32", lambda _, x: x.T @ x, dtype, (1_000_000, 32))
    for dtype, left, right in [
        ("float32", (512, 512), (512, 512)),
        ("float32", (1_000_000, 32), (32, 10)),
        ("float32", (8, 30_000), (30_000, 2000)),
        ("float32", (512, 64, 64), (512, 64, 64)),
        ("float32", (100_000, 4, 4), (100_000, 4, 4)),
        ("float64", (n, n), (n, n)),
        ("float64", (1000, 1200), (1200, 1100)),
        ("float64", (60, 60, 1, 128), (128, 128)),
        ("complex64", (n // 2, n // 2), (n // 2, n // 2)),
        ("complex128", (3, 3), (3, 3)),
        ("int32", (n // 4, n // 4), (n // 4, n // 4)),
    ]:
        compare(f"{left} @ {right}", lambda _, a, b: a @ b, dtype, left, right)


def _sorts(arrays: Arrays, count: int) -> None:
    def in_order(module: Any, a: Any) -> Any:
        return np.argsort(a, stable=True) if module is np else module.argsort(a)

    for dtype in ("float32", "float64"):
        if _has(arrays, dtype):
            keys = [arrays.rng.random(count).astype(dtype)]
            arrays.compare(f"sort, {count:,} {dtype}", lambda module, a: module.sort(a), keys)
            arrays.compare(f"stable argsort, {count:,} {dtype}", in_order, keys)


def _has(arrays: Arrays, dtype: str) -> bool:
    return dtype in xp.__array_namespace_info__().dtypes(device=arrays.bench.queue)
