"""Running out of memory raises, and memory that nobody needs does not pile up."""

import gc
import sys
import weakref

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl import proxy
from cffi_cl._runtime.lifetime import deferred_release
from support import Forward, eventually, isolated, keep_busy, needs, needs_asynchrony

MIB = 1 << 20


def allow_only(nbytes):
    needs(sys.platform == "linux", "a limit on memory")
    import resource

    with open("/proc/self/status") as status:
        used = int(next(line for line in status if line.startswith("VmData")).split()[1]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (used + nbytes, resource.RLIM_INFINITY))


@isolated
def test_running_out_raises_memory_error(queue):
    context = queue.context
    needs(context.shares_host_memory, "the host's memory")
    half = cl.Buffer(context, (2, 150 * MIB), "u1")
    half.fill(queue, 1)
    float(xp.ones(4, "f4", device=queue).sum())
    allow_only(100 * MIB)
    for use in [
        lambda: cl.Buffer(context, 400 * MIB, "u1").fill(queue, 1),
        lambda: cl.Image(context, (5000, 5000, 4)).fill(queue, 1),
        lambda: xp.ones(100 * MIB, "f4", device=queue),
        lambda: half.copy_to(queue, half, dest_start=1, count=half.size - 1),
        lambda: half.read(queue),
    ]:
        with pytest.raises(MemoryError):
            use()
            queue.finish()
    assert half.read(queue, count=2).tolist() == [1, 1]


@isolated
def test_the_hosts_allocations_empty_the_pools_first(queue):
    needs(queue.context.shares_host_memory, "the host's memory")
    a = xp.ones(200 * MIB, "u1", device=queue)
    buffer, strided = a.buffer, np.broadcast_to(np.uint8(1), a.size)
    uses = [a.get, lambda: buffer.read(queue), lambda: buffer[:].read(queue)]
    uses += [lambda: buffer.enqueue_write(queue, strided), lambda: cl.aligned_empty(a.size, "u1")]
    for use in uses:
        allow_only(1000 * MIB)
        xp.ones(300 * MIB, "u1", device=queue)
        queue.finish()
        assert xp.memory_pool(queue).idle_bytes >= 300 * MIB
        allow_only(100 * MIB)
        use()
        assert xp.memory_pool(queue).idle_bytes == 0


@pytest.mark.parametrize("way", ["wrap", "enqueue_write", "buffer"])
def test_a_loop_that_never_waits_stays_bounded(queue, kernels, way, monkeypatch):
    needs_asynchrony()
    monkeypatch.setattr(deferred_release, "MOST_RETIRED_BYTES", 16 * MIB)
    context, x = queue.context, cl.Buffer(queue.context, MIB, np.float32)
    keep_busy(queue, kernels, 0.5)
    events = []
    for _ in range(30):
        host = np.zeros(x.size, np.float32)
        if way == "enqueue_write":
            events.append(x.enqueue_write(queue, host))
        else:
            make = cl.Buffer.wrap if way == "wrap" else cl.Buffer.copy_of
            events.append(make(context, host).enqueue_fill(queue, 1))
        assert sum(not event.done for event in events) <= 8


def test_a_loop_behind_a_user_event_is_never_held_up(queue, monkeypatch):
    needs_asynchrony()
    monkeypatch.setattr(deferred_release, "MOST_RETIRED_BYTES", MIB)
    gate, x = cl.UserEvent(queue.context), cl.Buffer(queue.context, MIB, np.float32)
    for number in range(5):
        x.enqueue_write(queue, np.full(x.size, number, np.float32), wait_for=[gate])
    gate.complete()
    assert x.read(queue)[-1] == 4


@isolated
def test_what_is_closed_needs_no_cycle_collector():
    gc.disable()
    api = proxy.LeakChecker(inner := Forward())
    with cl.Context(cl.platforms(api)[0].devices()[inner.index]) as context:
        with cl.Queue(context) as queue:
            a = xp.arange(5000, dtype="f4", device=queue)
            fused = xp.fuse(lambda a: a[1:] * 2 + a[:-1])
            assert float(xp.sort(fused(a))[::2].sum() + (a @ a > 0)) > 0
            with a.buffer as buffer, buffer.map(queue), buffer.open(queue) as stream:
                del stream
            with queue.profile():
                xp.cumsum(a)
            alive = weakref.ref(queue)
        del a, queue, buffer
    del context
    eventually(lambda: not api.live and alive() is None, seconds=5)
