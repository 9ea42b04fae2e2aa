"""Run a kernel over NumPy arrays in place, and check and time it against NumPy."""

import argparse
import timeit
from collections.abc import Callable

import numpy as np

import cffi_cl as cl
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl.cli.common import add_device

# Eight points to a work-item, so that a CPU's compiler need not find the vectors itself.
_SOURCE = """
kernel void potential(global float8 *out, global const float8 *x, global const float8 *y,
                      global const float2 *charges, int count) {
    size_t i = get_global_id(0);
    float8 total = 0;
    for (int k = 0; k < count; k++) {
        float8 dx = x[i] - charges[k].x, dy = y[i] - charges[k].y;
        total += 1 / sqrt(dx * dx + dy * dy + 0.01f);
    }
    out[i] = total;
}"""
_POINTS, _CHARGES = 1 << 17, 64


def configure(parser: argparse.ArgumentParser) -> None:
    add_device(parser)


def _with_numpy(x: HostArray, y: HostArray, charges: HostArray) -> HostArray:
    total = np.zeros_like(x)
    for at_x, at_y in charges:
        total += 1 / np.sqrt((x - at_x) ** 2 + (y - at_y) ** 2 + 0.01)
    return total


def _milliseconds(work: Callable[[], object]) -> float:
    """The best of three, as the first may compile or touch new memory."""
    return min(timeit.repeat(work, number=1, repeat=3)) * 1e3


def run(options: argparse.Namespace) -> int:
    queue = cl.Queue(cl.Context(options.device))
    device = queue.device
    print(f"device   {device.name} ({device.platform.name}, {device.version.strip()})")
    print(f"work     the potential of {_CHARGES} charges at {_POINTS:,} points")
    potential = cl.Program(queue.context, _SOURCE)["potential"]
    rng = np.random.default_rng(0)
    out, x, y = (rng.random(out=cl.aligned_empty(_POINTS, "f4"), dtype="f4") for _ in range(3))
    charges = rng.random((_CHARGES, 2), np.float32)
    wrapped = [cl.Buffer.wrap(queue.context, array) for array in (out, x, y, charges)]
    how = "shared with the device" if device.shares_host_memory else "moved around each launch"
    print(f"arrays   NumPy's own, {how}")

    def launch() -> None:
        potential(queue, *wrapped, _CHARGES, global_size=_POINTS // 8)
        queue.finish()

    ours, numpys = _milliseconds(launch), _milliseconds(lambda: _with_numpy(x, y, charges))
    print(f"time     {ours:.2f} ms (NumPy: {numpys:.2f} ms)")

    error = float(np.abs(out / _with_numpy(x, y, charges) - 1).max())
    is_right = error < 1e-5
    print(f"result   {'matches' if is_right else 'DIFFERS FROM'} NumPy (largest error {error:.1e})")
    return 0 if is_right else 1
