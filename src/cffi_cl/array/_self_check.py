"""Known answers for each family of array kernels, which a driver's compiler may get wrong.

`cffi-cl selftest` runs all of them. On a driver that we have not tested, the first of each family
runs before a device's first array is made.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from cffi_cl import array as xp
from cffi_cl._process import log
from cffi_cl._process.threads import in_background
from cffi_cl._program.build import cache
from cffi_cl._program.build.source import Source
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._core.engine import Engine
from cffi_cl.errors import UnsupportedError

_PASSED = b"passed"
_lock = threading.Lock()


class Case(NamedTuple):
    name: str
    dtype: str
    work: Callable[[ModuleType, Any], Any]
    """Given NumPy or `xp`, and a matrix of small whole numbers."""


class _Verdict(list[str]):
    """What is wrong with a device, once it has been checked."""


def _fused(module: ModuleType, a: Any) -> Any:
    def step(a: Any) -> Any:
        return module.where(a[1:] > 3, a[1:] * 2 - a[:-1], 1).max(axis=1)

    return (xp.fuse(step) if module is xp else step)(a)


def _scatter(module: ModuleType, a: Any) -> Any:
    a = a.copy()
    a[a > 10] = 0
    return a


FAMILIES = {
    "elementwise": [
        Case("a + 1", "f4", lambda _, a: a + 1),
        Case("strided integers", "i4", lambda _, a: (a.T[::2] // 3) ^ a.T[:1] % 5),
        Case("bytes", "u1", lambda m, a: m.where(a > 9, a * 7, a >> 1)),
        Case("functions", "f4", lambda m, a: m.sin(a) + m.sqrt(m.exp(a / 16))),
        Case("complex", "c8", lambda _, a: a * (1 + 2j) / (a + 1j)),
        Case("float16", "f2", lambda _, a: a * 0.5),
        Case("64-bit integers", "i8", lambda _, a: (a << 40) - a),
        Case("float64", "f8", lambda m, a: m.log(a + 1) * a),
    ],
    "reductions": [
        Case("sum", "f4", lambda _, a: a.sum()),
        Case("down the columns", "i4", lambda _, a: a.max(axis=0)),
        Case("along the rows", "f4", lambda _, a: a.var(axis=1)),
        Case("argmax", "f4", lambda _, a: a.argmax(axis=1)),
    ],
    "scans": [
        Case("cumsum", "f4", lambda _, a: a.reshape(-1).cumsum()),
        Case("down the columns", "f4", lambda _, a: a.cumsum(axis=0)),
        Case("a mask", "i4", lambda _, a: a[a > 7]),
    ],
    "sorting": [
        Case("argsort", "f4", lambda m, a: m.argsort(a.reshape(-1), stable=True)),
        Case("rows", "i4", lambda m, a: m.sort(a, axis=1)),
        Case("a long row", "i2", lambda m, a: m.sort(m.tile(a.reshape(-1), 40))),
    ],
    "indexing": [
        Case("a gather", "i4", lambda _, a: a[a[0]]),
        Case("a scatter", "f4", _scatter),
        Case("concat", "f4", lambda m, a: m.concat([a, a[::-1]], axis=1)),
    ],
    "products": [
        Case("integers", "i4", lambda _, a: a.T @ a),
        Case("matmul", "f4", lambda _, a: a @ a.T),
        Case("matrix times vector", "f4", lambda _, a: a @ a[0]),
    ],
    "fusion": [Case("a stencil and a reduction", "f4", _fused)],
}


def check(queue: Queue, case: Case) -> None:
    """Raises `AssertionError` for a wrong result, and `UnsupportedError` for a missing dtype."""
    host = (np.arange(67 * 131).reshape(67, 131) * 7919 % 23).astype(case.dtype)
    got = np.asarray(case.work(xp, xp.asarray(host, device=queue)))
    expected = case.work(np, host)
    if got.shape != expected.shape:
        raise AssertionError(f"the shape is {got.shape}, not {expected.shape}")
    is_right = np.isclose(got, expected, 2e-5, 2e-5) if got.dtype.kind in "fc" else got == expected
    if not is_right.all():
        raise AssertionError(f"{np.sum(~is_right)} of {got.size} elements are wrong")


def unchecked_queue(device: Device) -> Queue:
    """In a context of its own, so that it waits for nothing of the user's."""
    queue = Queue(device=device)
    queue._attached.attach(Engine(queue))
    return queue


def check_once(device: Device) -> None:
    """Raise if a device gets the short check wrong. A pass is kept in the program cache."""

    def in_turn() -> str:
        with _lock:
            verdict = device._attached[_Verdict]
            verdict[:] = verdict or [_problem(device)]
            return verdict[0]

    # On another thread, which is in no fused call, and which goes on after Ctrl-C.
    if problem := in_background("self-check", in_turn).result():
        raise UnsupportedError(
            f"arrays would be wrong on {device.name} (driver {device.driver_version}): {problem}. "
            "Update the driver or choose another device. `cffi-cl selftest` gives a report."
        )


def _problem(device: Device) -> str:
    entry = cache.Entry.of(Source("the short check of arrays"), [device])
    if entry and entry.load() == _PASSED:
        return ""
    log.debug("checking arrays on %s, whose driver we have not tested", device.name)
    with unchecked_queue(device) as queue:
        for family, (case, *_) in FAMILIES.items():
            try:
                check(queue, case)
            except UnsupportedError:
                continue  # The same call of the user's is refused too.
            except AssertionError:
                return f"the check of {family} ({case.name}) gave wrong numbers"
    if entry and entry.is_writable():
        entry.store(_PASSED)
    return ""
