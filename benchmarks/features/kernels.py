"""Rows for `raw`, launches, events and builds."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as peer
import pyopencl.cltypes

import cffi_cl as cl
from benchmarks.features.both import BODY, RW, Both, Rows
from cffi_cl import raw


def raw_calls(both: Both) -> Rows:
    null, (queue, peer_queue) = raw.ffi.NULL, (both.queue, both.peer_queue)
    # Handles of PyOpenCL's, so that ours are not marked as lent, which slows other rows.
    (_, x), (_, kernel) = both.buffers(64), both.kernels("one", [None])
    context, own_queue, own_kernel, memory = (
        raw.ffi.cast("void *", o.int_ptr) for o in (both.peer_context, peer_queue, kernel, x)
    )
    argument, size = raw.ffi.new("cl_mem *", memory), raw.ffi.new("size_t[]", [64])
    device, units = queue.device.handle, raw.ffi.new("cl_uint *")
    query, peer_device = raw.CL_DEVICE_MAX_COMPUTE_UNITS, peer_queue.device
    yield (
        "raw: clGetDeviceInfo",
        lambda: raw.clGetDeviceInfo(device, query, 4, units, null),
        lambda: peer_device.get_info(query),
    )
    yield (
        "raw: clSetKernelArg",
        lambda: raw.clSetKernelArg(own_kernel, 0, 8, argument),
        lambda: kernel.set_arg(0, x),
    )
    kernel.set_arg(0, x)
    launches = itertools.count()

    def launch() -> None:
        raw.clEnqueueNDRangeKernel(own_queue, own_kernel, 1, null, size, null, 0, null, null)
        if not next(launches) % 1024:
            raw.clFinish(own_queue)

    yield (
        "raw: clEnqueueNDRangeKernel",
        launch,
        lambda: peer.enqueue_nd_range_kernel(peer_queue, kernel, (64,), None),
    )
    yield (
        "raw: clCreateBuffer, release",
        lambda: raw.clReleaseMemObject(raw.clCreateBuffer(context, RW, 3004, null, null)),
        lambda: peer.Buffer(both.peer_context, RW, 3004),
    )


def launches(both: Both) -> Rows:
    queue, peer_queue = both.queue, both.peer_queue
    ours, theirs = zip(*(both.buffers(64) for _ in range(11)), strict=True)

    def row(name: str, kernel: str, dtypes: list[Any], own: Any, other: Any, put: float) -> Rows:
        """`put` is what the first of the two argument lists leaves in the first buffer."""
        launch, peer_launch = both.kernels(kernel, dtypes)
        own, other = itertools.cycle(own), itertools.cycle(other)
        yield (
            f"launch: {name}",
            lambda: launch(queue, *next(own), global_size=64),
            lambda: peer_launch(peer_queue, (64,), None, *next(other)),
        )
        assert ours[0].read(queue)[0] == put

    def each(arguments: Callable[[Any, int], Any]) -> list[list[Any]]:
        return [[arguments(buffers, k) for k in (0, 1)] for buffers in (ours, theirs)]

    yield from row("1 argument", "one", [None], *each(lambda b, k: [b[k]]), 7)
    twenty = each(lambda b, k: [v for at in range(10) for v in (b[at + k], at + k / 2)])
    yield from row("20 arguments", "twenty", [None, np.float32] * 10, *twenty, 9)
    vectors = [[ours[k], (k, 1.5, 2, 3)] for k in (0, 1)]
    made = [[theirs[k], pyopencl.cltypes.make_float4(k, 1.5, 2, 3)] for k in (0, 1)]
    yield from row("a vector", "vector", [None, pyopencl.cltypes.float4], vectors, made, 3)
    records = np.array([(2, 4), (3, 5)], BODY)
    yield from row("a struct", "record", [None, BODY], *each(lambda b, k: [b[k], records[k]]), 6)
    local = [
        [[b[k], m(64 << k)] for k in (0, 1)]
        for b, m in ((ours, cl.LocalMemory), (theirs, peer.LocalMemory))
    ]
    yield from row("local memory", "scratch", [None, None], *local, 5)
    arrays = [both.arrays(np.ones(64, np.float32)) for _ in range(2)]
    launch, peer_launch = both.kernels("one", [None])
    turn = itertools.cycle(arrays)
    yield (
        "launch: an array",
        lambda: launch(queue, next(turn)[0], global_size=64),
        lambda: peer_launch(peer_queue, (64,), None, next(turn)[1].data),
    )
    assert arrays[0][0].get()[0] == 7
    sizes = itertools.cycle(range(1, 1000))
    yield (
        "launch: a new size each time",
        lambda: launch(queue, ours[0], global_size=(next(sizes) * 8, 1), local_size=(8, 1)),
        lambda: peer_launch(peer_queue, (next(sizes) * 8, 1), (8, 1), theirs[0]),
    )
    assert ours[0].read(queue)[0] == 7
    yield (
        "launch: a temporary buffer",
        lambda: launch(queue, cl.Buffer(both.context, 751, np.float32), global_size=64),
        lambda: peer_launch(peer_queue, (64,), None, peer.Buffer(both.peer_context, RW, 3004)),
    )


def events(both: Both) -> Rows:
    queue, peer_queue = both.queue, both.peer_queue
    (x, peer_x), (kernel, peer_kernel) = both.buffers(64), both.kernels("one", [None])

    def launch(events: Any = ()) -> cl.Event:
        return kernel.enqueue(queue, x, global_size=64, wait_for=events)

    def peer_launch(events: Any = None) -> Any:
        return peer_kernel(peer_queue, (64,), None, peer_x, wait_for=events)

    done, peer_done = [launch() for _ in range(3)], [peer_launch() for _ in range(3)]
    yield "event: of a launch", launch, peer_launch
    assert x.read(queue)[0] == 7
    yield "event: launch and wait", lambda: launch().wait(), lambda: peer_launch().wait()
    yield "event: a wait list of 3", lambda: launch(done), lambda: peer_launch(peer_done)
    yield "event: a marker", queue.enqueue_marker, lambda: peer.enqueue_marker(peer_queue)
    yield "event: wait for a finished one", done[0].wait, peer_done[0].wait
    yield "event: is it done", lambda: done[0].done, lambda: peer_done[0].command_execution_status
    yield (
        "event: a user event, set",
        lambda: cl.UserEvent(both.context).complete(),
        lambda: peer.UserEvent(both.peer_context).set_status(0),
    )
    yield "queue: finish when idle", queue.finish, peer_queue.finish
    yield "queue: flush", queue.flush, peer_queue.flush


def builds(both: Both) -> Rows:
    context, peer_context = both.context, both.peer_context
    source = "kernel void k(global float *x) { x[get_global_id(0)] = %r; }"
    (x, peer_x), fresh = both.buffers(64), np.random.default_rng().random

    def use(program: cl.Program) -> None:
        program["k"](both.queue, x, global_size=64)
        both.queue.finish()

    def peer_use(program: Any) -> None:
        program.build().k(both.peer_queue, (64,), None, peer_x).wait()

    for name, text in (("new", lambda: source % fresh()), ("cached", lambda: source % 2)):
        yield (
            f"build and run: {name} source",
            lambda text=text: use(cl.Program(context, text())),
            lambda text=text: peer_use(peer.Program(peer_context, text())),
        )
    assert (x.read(both.queue) == 2).all()
    saved, bare = (
        cl.Program(context, source % 2).binaries,
        peer.Program(peer_context, source % 2).build().binaries,
    )
    yield (
        "build and run: binaries",
        lambda: use(cl.Program.from_binaries(context, saved)),
        lambda: peer_use(peer.Program(peer_context, peer_context.devices, bare)),
    )
