"""What `selftest` runs in processes of their own: `python -m ... GROUP POSITION`.

Each check prints a line as it starts and another as it ends, so that a crash can be placed.
"""

from __future__ import annotations

import contextlib
import functools
import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl.array import _self_check

PREFIX = "cffi_cl selftest: "
_SOURCE = """
typedef struct { char tag; float3 shift; int count; } Job;
kernel void add(global float *x, float a) { x[get_global_id(0)] += a; }
kernel void ids(global int *out) {
    size_t x = get_global_id(0), y = get_global_id(1) - get_global_offset(1);
    out[y * get_global_size(0) + x] = 100 * get_global_id(1) + x;
}
kernel void values(global float *out, Job job, short s, float2 z) {
    out[0] = job.tag; out[1] = job.shift.z; out[2] = job.count; out[3] = s; out[4] = z.y;
}
kernel void reverse(global float *x, local float *tile) {
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
}"""

Check = Callable[[cl.Queue], None]


def _expect(got: Any, expected: Any) -> None:
    if not np.array_equal(got, expected):
        raise AssertionError(f"got {np.ravel(got)[:6]}..., not {np.ravel(expected)[:6]}...")


@functools.cache
def _kernel(queue: cl.Queue, name: str) -> cl.Kernel:
    return cl.Program(queue.context, _SOURCE)[name]


def _numbers(queue: cl.Queue, *shape: int) -> tuple[Any, cl.Buffer]:
    host = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    return host, cl.Buffer.copy_of(queue.context, host)


def transfers(queue: cl.Queue) -> None:
    for size in (5, 300_001, 5_000_011):
        host, buffer = _numbers(queue, size)
        _expect(buffer.read(queue), host)
        buffer.write(queue, host[::-1])
        _expect(buffer.read(queue), host[::-1])


def fills_and_copies(queue: cl.Queue) -> None:
    host, buffer = _numbers(queue, 100, 3)
    buffer.fill(queue, [7, 8, 9], start=30, count=60)
    buffer.copy_to(queue, buffer, dest_start=3, count=297)
    host[10:30] = [7, 8, 9]
    _expect(buffer.read(queue)[1:], host[:-1])


def sub_buffers_and_rectangles(queue: cl.Queue) -> None:
    step = queue.device.mem_base_addr_align // 32
    host, buffer = _numbers(queue, 12, step)
    first, second = (buffer.sub_buffer(start * step, 6 * step) for start in (2, 4))
    for part in (first, second):
        _kernel(queue, "add")(queue, part, 1, global_size=part.size)
    host[2:8] += 1
    host[4:10] += 1
    first[1:, 1:3].copy_to(queue, out := cl.Buffer(queue.context, (5, 2), np.float32))
    _expect(out.read(queue), host[3:8, 1:3])
    _expect(buffer[::2, 1:].read(queue), host[::2, 1:])


def wraps_and_maps(queue: cl.Queue) -> None:
    host, buffer = _numbers(queue, 1001)
    wrapped = cl.Buffer.wrap(queue.context, ours := np.zeros_like(host))
    with buffer.map(queue) as view:
        view += 1
    buffer.enqueue_read(queue, ours)
    _kernel(queue, "add")(queue, wrapped, 1, global_size=ours.size)
    queue.finish()
    ours *= 2
    _kernel(queue, "add").enqueue(queue, wrapped, 1, global_size=ours.size).wait()
    _expect(ours, 2 * host + 5)


def images(queue: cl.Queue) -> None:
    step = queue.device.mem_base_addr_align // 32
    host, buffer = _numbers(queue, 2 * step + 96)
    image = cl.Image(queue.context, (4, 6, 4))
    image.copy_from(queue, buffer.sub_buffer(step, 96).reshape(4, 6, 4))
    image.fill(queue, 5, region=np.s_[:1])
    host[step : step + 24] = 5
    _expect(image.read(queue).ravel(), host[step : step + 96])


def shared_memory(queue: cl.Queue) -> None:
    shared = cl.svm_empty(queue.context, 100, np.float32, fine=False)
    shared[:] = 1
    _kernel(queue, "add")(queue, shared[50:], 2, global_size=50)
    queue.finish()
    _expect(shared, np.repeat([1, 3], 50))


def sizes_and_offsets(queue: cl.Queue) -> None:
    out = cl.Buffer(queue.context, (3, 5), np.int32)
    _kernel(queue, "ids")(queue, out, global_size=(5, 3), global_offset=(0, 2))
    _expect(out.read(queue), np.add.outer([200, 300, 400], range(5)))


def arguments(queue: cl.Queue) -> None:
    job = np.zeros((), cl.struct_dtype("Job", {"tag": "char", "shift": "float3", "count": "int"}))
    job["tag"], job["shift"], job["count"] = 1, 2, 3
    out = cl.Buffer(queue.context, 5, np.float32)
    _kernel(queue, "values")(queue, out, job, -4, (0, 5), global_size=1)
    _expect(out.read(queue), [1, 2, 3, -4, 5])


def local_memory(queue: cl.Queue) -> None:
    host, buffer = _numbers(queue, 4, 16)
    _kernel(queue, "reverse")(queue, buffer, cl.LocalMemory(64), global_size=64, local_size=16)
    _expect(buffer.read(queue), host[:, ::-1])


def recordings(queue: cl.Queue) -> None:
    host, buffer = _numbers(queue, 64)
    with cl.Recording(queue) as recording:
        _kernel(queue, "add").bind(buffer, 1, global_size=64)(recording)
    recording(queue)
    recording(queue)
    _expect(buffer.read(queue), host + 2)


def events(queue: cl.Queue) -> None:
    (host, buffer), other = _numbers(queue, 64), cl.Queue(queue.context)
    gate = cl.UserEvent(queue.context)
    added = _kernel(queue, "add").enqueue(queue, buffer, 1, global_size=64, wait_for=gate)
    gate.complete()
    _expect(buffer.read(other, wait_for=added), host + 1)
    buffer.fill(queue, 0, wait_for=(gate := cl.UserEvent(queue.context)))
    gate.fail()
    with contextlib.suppress(cl.errors.ExecStatusErrorForEventsInWaitList):
        queue.finish()
        raise AssertionError("a failed user event went unreported")
    buffer.fill(queue, 3)
    _expect(buffer.read(queue), np.full(64, 3))


def random_numbers(queue: cl.Queue) -> None:
    drawn = xp.random.default_rng(1, device=queue).integers(0, 1000, 4, dtype=np.int32)
    _expect(drawn.get(), [894, 874, 556, 36])  # A seed gives the same ones on every device.


def _named(*checks: Check) -> dict[str, Check]:
    return {check.__name__.replace("_", " "): check for check in checks}


GROUPS: dict[str, dict[str, Check]] = {
    "memory": _named(
        transfers,
        fills_and_copies,
        sub_buffers_and_rectangles,
        wraps_and_maps,
        images,
        shared_memory,
    ),
    "launches": _named(sizes_and_offsets, arguments, local_memory, recordings, events),
    **{
        family: {case.name: functools.partial(_self_check.check, case=case) for case in cases}
        for family, cases in _self_check.FAMILIES.items()
    },
    "random": _named(random_numbers),
}


def run_group(group: str, position: str) -> None:
    queue = _self_check.unchecked_queue(cl.select_device(position))

    def say(*words: str) -> None:
        print(f"\n{PREFIX}{json.dumps(words)}", flush=True)

    for name, check in GROUPS[group].items():
        say(name, "FAILED", "")
        try:
            check(queue)
            say(name, "ok", "")
        except cl.UnsupportedError as error:
            say(name, "skipped", str(error))
        except Exception as error:
            say(name, "FAILED", f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    run_group(*sys.argv[1:])
