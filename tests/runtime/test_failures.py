"""A failure is raised by whatever waits behind it, once, and then the queue works again."""

import asyncio
import gc
import random
import time
import tracemalloc

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl import raw
from support import (
    Discrete,
    Forward,
    floats,
    isolated,
    kernels_for,
    needs,
    needs_asynchrony,
    supported,
)


def waits_on(queue):
    context = queue.context
    small, large = floats(context, 1, 2), cl.Buffer(context, 5 << 20, np.float32)
    wrapped = cl.Buffer.wrap(context, np.zeros(4, np.float32))
    image, array = cl.Image(context, (2, 2, 4)), xp.ones(4, np.float32, device=queue)

    def enter(block):
        with block:
            pass

    async def awaited():
        await queue.enqueue_marker()

    return {
        "finish": queue.finish,
        "marker": lambda: queue.enqueue_marker().wait(),
        "await": lambda: asyncio.run(awaited()),
        "read": lambda: small.read(queue),
        "large read": lambda: large.read(queue),
        "large write": lambda: large.write(queue, np.zeros(large.size, np.float32)),
        "strided read": lambda: small.enqueue_read(queue, np.zeros(4, "f4")[::2]).wait(),
        "region": lambda: small[:1].read(queue),
        "wrapped": lambda: wrapped.read(queue),
        "wrapped copy": lambda: wrapped.enqueue_fill(queue, 1).wait(),
        "map": lambda: enter(small.map(queue)),
        "wrapped map": lambda: enter(wrapped.map(queue)),
        "image": lambda: image.read(queue),
        "image map": lambda: enter(image.map(queue)),
        "stream": lambda: small.open(queue).read(4),
        "profile": lambda: enter(queue.profile()),
        "get": lambda: (array + 100).get(),
        "float": lambda: float(array.sum()),
        "other queue": lambda: array.to_device(cl.Queue(context)).get(),
    }


def check_every_wait(queue):
    needs_asynchrony()
    x = floats(queue.context, 0)
    for name, wait in waits_on(queue).items():
        wait()
        for is_dropped in (False, True):
            gate = cl.UserEvent(queue.context)
            x.fill(queue, 1, wait_for=[gate])
            gate.close() if is_dropped else gate.fail()
            with pytest.raises(cl.Error, match="dropped" if is_dropped else "that failed"):
                wait()
            if name == "other queue":  # Each queue that is behind it says so.
                with pytest.raises(cl.Error):
                    queue.finish()
            wait()
            x.fill(queue, 7)
            assert x.read(queue).tolist() == [7], name


@isolated
def test_every_kind_of_wait_raises_a_failure_ahead_of_it(queue):
    check_every_wait(queue)


@isolated
def test_every_kind_of_wait_raises_it_on_a_discrete_device():
    check_every_wait(Discrete().queue())


@isolated
def test_a_failure_reaches_the_queues_behind_it_and_no_other():
    needs_asynchrony()
    context = cl.Context()
    for seed in range(40):
        rng = random.Random(seed)
        queues, gates = [cl.Queue(context) for _ in range(3)], [None] * 4
        behind, events = [set() for _ in queues], []
        for _ in range(12):
            at, number = rng.randrange(3), rng.randrange(4)
            gates[number] = gates[number] or cl.UserEvent(context)
            awaited, theirs = rng.choice([(gates[number], {number}), (None, set()), *events[-1:]])
            behind[at] |= theirs
            events.append((queues[at].enqueue_marker(wait_for=awaited), set(behind[at])))
        failed = rng.choice([number for number, gate in enumerate(gates) if gate])
        for gate in gates:
            if gate and gate is not gates[failed]:
                gate.complete()
        gates[failed].fail()
        for queue, numbers in zip(queues, behind, strict=True):
            if failed in numbers:
                with pytest.raises(cl.Error, match="that failed"):
                    queue.finish(timeout=30)
            queue.finish(timeout=30)
        for event, numbers in events:
            if failed in numbers:
                with pytest.raises(cl.Error, match="that failed"):
                    event.wait(timeout=30)
            else:
                event.wait(timeout=30)


@isolated
def test_a_user_event_that_other_code_fails_is_reported(queue):
    needs_asynchrony()
    x = floats(queue.context, 1)
    foreign = raw.clCreateUserEvent(queue.context.handle, raw.ffi.NULL)
    ours = cl.UserEvent(queue.context)
    address = int(raw.ffi.cast("size_t", foreign))
    for handle, event in [(foreign, cl.Event.from_int_ptr(address)), (ours.handle, ours)]:
        x.fill(queue, 2, wait_for=[event])
        raw.check(raw.clSetUserEventStatus(handle, -9))
        with pytest.raises(cl.Error, match="failed with -9"):
            x.read(queue)
        try:
            queue.finish()
        except cl.Error as error:
            assert "survives_failed_event" not in queue.device.quirks
            assert "new Queue" in error.__notes__[0]
            queue = cl.Queue(queue.context)
        x.fill(queue, 3)
        assert x.read(queue).tolist() == [3]


@pytest.mark.parametrize("is_known", [False, True])
def test_only_a_driver_that_is_known_to_survive_is_told_of_a_failure(device, is_known):
    needs_asynchrony()
    needs(not is_known or "survives_failed_event" in device.quirks, "queues that survive failures")
    told = []

    class Listening(Forward):
        def clGetPlatformInfo(self, platform, query, size, value, size_out):
            status = self.inner.clGetPlatformInfo(platform, query, size, value, size_out)
            if value and query == raw.CL_PLATFORM_NAME and not is_known:
                raw.ffi.memmove(value, b"?", 1)
            return status

        def clSetUserEventStatus(self, event, status):
            told.append(status)
            return self.inner.clSetUserEventStatus(event, status)

    queue = Listening().queue()
    x, gate = floats(queue.context, 1), cl.UserEvent(queue.context)
    x.fill(queue, 2, wait_for=[gate])
    gate.fail(-7)
    with pytest.raises(cl.Error, match="failed with -7"):
        x.read(queue)
    x.fill(queue, 3)
    assert (x.read(queue).tolist(), told[0]) == ([3], -7 if is_known else 0)


@isolated
def test_a_failed_strided_read_leaves_its_array_alone(queue):
    needs_asynchrony()
    gate, out = cl.UserEvent(queue.context), np.full(4, 9, np.float32)
    event = floats(queue.context, 1, 2).enqueue_read(queue, out[::2], wait_for=[gate])
    gate.fail()
    with pytest.raises(cl.Error):
        event.wait(timeout=30)
    assert out.tolist() == [9] * 4


@isolated
def test_a_failed_strided_read_may_be_dropped_before_the_hosts_copy_has_ended():
    needs_asynchrony()

    class Slow(Forward):
        def clSetUserEventStatus(self, event, status):
            time.sleep(0 if status else 0.05)
            return self.inner.clSetUserEventStatus(event, status)

    queue = Slow().queue()
    x, out = floats(queue.context, 1, 2), np.full(4, 9, np.float32)
    for _ in range(5):
        gate = cl.UserEvent(queue.context)
        x.enqueue_read(queue, out[::2], wait_for=[gate])
        gate.fail()
        time.sleep(0.02)
        with pytest.raises(cl.Error, match="that failed"):
            queue.finish(timeout=30)
        time.sleep(0.05)
    assert (x.read(queue).tolist(), out.tolist()) == ([1, 2], [9] * 4)


@isolated
def test_a_copy_that_the_host_cannot_finish_fails_its_event(queue):
    needs_asynchrony()
    gate, out = cl.UserEvent(queue.context), np.zeros(4, np.float32)[::2]
    event = floats(queue.context, 1, 2).enqueue_read(queue, out, wait_for=[gate])
    out.flags.writeable = False
    gate.complete()
    with pytest.raises(ValueError, match="read-only"):
        event.wait(timeout=30)
    queue.finish()


@isolated
def test_a_native_kernels_error_reaches_other_queues_and_it_cannot_wait(queue):
    needs_asynchrony()
    x, other = floats(queue.context, 1), cl.Queue(queue.context)
    event = supported(cl.enqueue_native, queue, lambda _: x.read(queue), x)
    with pytest.raises(cl.errors.InvalidOperation, match="native kernel cannot wait"):
        x.read(other, wait_for=[event])
    with pytest.raises(cl.errors.InvalidOperation, match="native kernel cannot wait"):
        queue.finish(timeout=30)
    assert x.read(queue).tolist() == x.read(other).tolist() == [1]


@pytest.mark.any_driver
@pytest.mark.parametrize("queue_count", [1, 2])
def test_many_user_events_take_linear_memory(context, queue_count):
    x, queues = floats(context, 0), [cl.Queue(context) for _ in range(queue_count)]

    def cost(count):
        gates, last = [cl.UserEvent(context) for _ in range(count)], []
        tracemalloc.start()
        for index, gate in enumerate(gates):
            last = [x.enqueue_fill(queues[index % queue_count], index, wait_for=[gate, *last])]
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        for gate in reversed(gates):
            gate.complete()
        assert x.read(queues[0], wait_for=last).tolist() == [count - 1]
        return size

    assert cost(2000) < 6 * cost(500)


@isolated
def test_a_callback_or_a_cancelled_await_does_not_keep_a_user_event_alive(queue):
    needs_asynchrony()
    gc.disable()
    add, x, called = kernels_for(queue.context)["add"], floats(queue.context, 1), []

    async def give_up(event):
        async def wait():
            await event

        task = asyncio.ensure_future(wait())
        await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    gate = cl.UserEvent(queue.context)
    gate.add_done_callback(called.append)
    add(queue, x, 1, global_size=1, wait_for=[gate])
    asyncio.run(give_up(gate))
    gate.close()
    with pytest.raises(cl.Error, match="dropped"):
        queue.finish(timeout=30)


@isolated
def test_each_native_kernels_event_raises_its_own_error(queue):
    needs_asynchrony()
    first = supported(cl.enqueue_native, queue, lambda: 1 / 0)
    second = cl.enqueue_native(queue, {}.popitem)
    for event, kind in [(first, ZeroDivisionError), (second, KeyError)]:
        with pytest.raises(kind):
            event.wait(timeout=30)


@isolated
def test_a_profile_outlives_a_failure(queue):
    needs_asynchrony()
    x, gate = floats(queue.context, 1), cl.UserEvent(queue.context)
    with queue.profile() as profile:
        x.fill(queue, 2, wait_for=gate)
        gate.fail()
        with pytest.raises(cl.Error, match="that failed"):
            queue.finish()
        x.read(queue)
    assert profile.spans[-1].name == "ReadBuffer"
