"""What `cffi-cl check` adds to kernels of about a millisecond: `python -m benchmarks.checker`."""

import os
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import cffi_cl as cl
import cffi_cl.array as xp

SOURCE = """
#define I get_global_id(0)
kernel void saxpy(global float *y, global const float *x) { y[I] += 2 * x[I]; }
kernel void wave(global float *y, global const float *x) { y[I] = exp(-x[I]) * sin(x[I]); }"""


def aligned(context: cl.Context, host: Any) -> cl.Buffer:
    array = cl.aligned_empty(host.shape, host.dtype)
    array[...] = host
    return cl.Buffer.wrap(context, array)


CASES = {
    "`exp(-x) * sin(x)` on buffers": ("wave", cl.Buffer.copy_of),
    "saxpy on buffers": ("saxpy", cl.Buffer.copy_of),
    "`a + b` on arrays": ("", None),
    "saxpy on wrapped arrays from `aligned_empty`": ("saxpy", aligned),
    "saxpy on other wrapped arrays": ("saxpy", cl.Buffer.wrap),
}


def seconds(mode: str, name: str, make: Any, count: int) -> float:
    os.environ["CFFI_CL_CHECK"] = mode
    queue, hosts = cl.Queue(), [np.ones(count, np.float32) for _ in range(2)]
    launch: Callable[[cl.Queue], object]
    if name:
        y, x = (make(queue.context, host) for host in hosts)
        launch = cl.Program(queue.context, SOURCE)[name].bind(y, x, global_size=count)
    else:
        a, b = (xp.asarray(host, device=queue) for host in hosts)
        launch = lambda _: a + b  # noqa: E731

    def run() -> None:
        launch(queue)
        queue.finish()

    return min(timeit.repeat(run, number=1, repeat=100))


def main() -> None:
    print(cl.select_device().name)
    for title, case in CASES.items():
        count = 1 << 20
        for _ in range(3):
            count = int(count * 1e-3 / seconds("0", *case, count)) // 1024 * 1024
        plain, checked = (seconds(mode, *case, count) for mode in "01")
        print(f"{title}: {plain * 1e3:.2f} ms, checked {checked / plain:.1f}x")
    plain, checked = (seconds(mode, "saxpy", cl.Buffer.copy_of, 64) for mode in "01")
    print(f"a tiny kernel: {plain * 1e3:.2f} ms, checked {checked * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
