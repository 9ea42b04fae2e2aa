"""Run a kernel over a NumPy array in place, and check it against NumPy."""

import argparse
import time

import numpy as np

import cffi_cl as cl
from cffi_cl.cli.common import add_device

_SOURCE = """
kernel void wave(global float *y, global const float *x, float a) {
    size_t i = get_global_id(0);
    y[i] = a * sin(x[i]) + x[i];
}"""
_SIZE = 1 << 22


def configure(parser: argparse.ArgumentParser) -> None:
    add_device(parser)


def run(options: argparse.Namespace) -> int:
    queue = cl.Queue(cl.Context(options.device))
    device = queue.device
    print(f"device   {device.name} ({device.platform.name}, {device.version.strip()})")
    wave = cl.Program(queue.context, _SOURCE)["wave"]
    x = np.linspace(0, 10, _SIZE, dtype=np.float32)
    y = np.zeros_like(x)
    wrapped = [cl.Buffer.wrap(queue.context, array) for array in (y, x)]
    how = "shared with the device" if device.shares_host_memory else "moved around each launch"
    print(f"arrays   2 x {_SIZE:,} float32, {how}")

    for _ in range(2):  # The first launch may compile.
        start = time.perf_counter()
        wave(queue, *wrapped, 2.0, global_size=_SIZE)
        queue.finish()
        seconds = time.perf_counter() - start
    start = time.perf_counter()
    expected = 2 * np.sin(x) + x
    print(f"time     {seconds * 1e3:.2f} ms (NumPy: {(time.perf_counter() - start) * 1e3:.2f} ms)")

    error = float(np.abs(y - expected).max())
    is_right = error < 1e-5
    print(f"result   {'matches' if is_right else 'DIFFERS FROM'} NumPy (largest error {error:.1e})")
    return 0 if is_right else 1
