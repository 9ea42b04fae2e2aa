"""Measure a device's launch cost and bandwidth."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

import cffi_cl as cl
from cffi_cl.cli.common import add_device, in_units

_SOURCE = """
kernel void touch(global float *x, float value) { x[get_global_id(0)] = value; }
kernel void copy(global uint4 *to, global const uint4 *from) {
    to[get_global_id(0)] = from[get_global_id(0)];
}"""
_ROUNDS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument(
        "--size", type=int, default=256, metavar="MIB", help="of each transfer (256)"
    )
    parser.add_argument("--seconds", type=float, default=0.5, help="for each measurement (0.5)")


def run(options: argparse.Namespace) -> int:
    if options.size < 1 or not 0 < options.seconds < 3600:
        raise ValueError("--size must be 1 or more, and --seconds between 0 and 3600")
    queue = cl.Queue(cl.Context(options.device))
    context, device = queue.context, queue.device
    print(f"{device.name} ({device.platform.name})", flush=True)
    _progress("building")
    program = cl.Program(context, _SOURCE)
    touch, copy = program["touch"], program["copy"]
    nbytes = (
        min(options.size << 20, context.max_mem_alloc_size, device.global_mem_size // 4) & -4096
    )
    host = np.ones(nbytes // 4, np.uint32)
    first, second = cl.Buffer.copy_of(context, host), cl.Buffer(context, host.shape, host.dtype)
    cell = cl.Buffer(context, 1, np.float32)
    launch = touch.bind(cell, 1, global_size=1)
    size = in_units(nbytes)
    rows: list[tuple[str, int, Callable[[], object]]] = [
        ("launch", 0, lambda: touch(queue, cell, 1, global_size=1)),
        ("bound launch", 0, lambda: launch(queue)),
        ("launch and wait", 0, lambda: launch.enqueue(queue).wait()),
        (f"write {size}", nbytes, lambda: first.write(queue, host)),
        (f"read {size}", nbytes, lambda: first.read(queue, host)),
        (
            "kernel, read + write",
            2 * nbytes,
            lambda: copy(queue, second, first, global_size=nbytes // 16),
        ),
    ]
    for number, (name, moved, action) in enumerate(rows, 1):
        _progress(f"[{number}/{len(rows)}] {name}")
        seconds = _time(queue, action, options.seconds / _ROUNDS)
        _progress("")
        figure = f"{moved / seconds / 1e9:8.1f} GB/s" if moved else f"{seconds * 1e6:8.1f} us"
        print(f"{name:22}{figure}", flush=True)
    return 0


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text:40}\r", end="", file=sys.stderr, flush=True)
    elif text:
        print(f"{text} ...", file=sys.stderr, flush=True)


def _time(queue: cl.Queue, action: Callable[[], object], round_seconds: float) -> float:
    """The median time of one action, with the queue finished inside the timing."""

    def mean(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            action()
        queue.finish()
        return (time.perf_counter() - start) / count

    mean(1)  # The first may compile.
    count = max(1, int(round_seconds / mean(3)))
    return statistics.median(mean(count) for _ in range(_ROUNDS))
