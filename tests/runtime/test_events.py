import asyncio
import contextlib
import gc
import json
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import raw
from support import (
    eventually,
    floats,
    isolated,
    keep_busy,
    kernels_for,
    needs,
    needs_asynchrony,
    supported,
)


@pytest.fixture
def gate(context):
    needs_asynchrony()
    return cl.UserEvent(context)


def test_a_gate_holds_commands_and_every_wait_times_out(queue, kernels, gate):
    x = floats(queue.context, 1)
    event = kernels["add"].enqueue(queue, x, 1, global_size=1, wait_for=[gate])
    for wait in (event.wait, queue.finish, gate.wait):
        for timeout in (0, 0.01):
            with pytest.raises(TimeoutError):
                wait(timeout=timeout)
    assert not event.done
    gate.complete()
    event.wait(timeout=30)
    assert event.done
    assert (event.command_type, event.command_queue) == (raw.CL_COMMAND_NDRANGE_KERNEL, queue)
    assert x.read(queue).tolist() == [2]
    with pytest.raises(cl.errors.InvalidOperation, match="only once"):
        gate.complete()


@isolated
def test_a_failed_gate_fails_its_commands_and_leaves_the_queue_usable(queue, kernels):
    needs_asynchrony()
    x = floats(queue.context, 1)
    for _ in range(20):
        gate = cl.UserEvent(queue.context)
        kernels["add"](queue, x, 1, global_size=1)
        kernels["add"](queue, x, 1, global_size=1, wait_for=[gate])
        x.fill(queue, 0)
        event = queue.enqueue_marker()
        gate.fail()
        with pytest.raises(cl.Error, match="UserEvent that failed"):
            event.wait()
        with pytest.raises(cl.Error, match="UserEvent that failed"):
            x.fill(queue, 1, wait_for=[gate])
        x.fill(queue, 5)
        assert x.read(queue).tolist() == [5]


@isolated
def test_a_gate_may_fail_or_be_dropped_on_an_out_of_order_queue():
    needs_asynchrony()
    queue = supported(cl.Queue, out_of_order=True)
    x = floats(queue.context, 1, 2)
    for _ in range(10):
        gate = cl.UserEvent(queue.context)
        event = x.enqueue_read(queue, np.zeros(4, "f4")[::2], wait_for=[gate])
        gate.fail(-7)
        assert gate.command_execution_status == -7
        with pytest.raises(cl.Error, match="failed with -7"):
            event.wait(timeout=30)
        x.fill(queue, 0, wait_for=[cl.UserEvent(queue.context)])
        with pytest.raises(cl.Error, match="dropped"):
            queue.finish(timeout=30)
        queue.finish(timeout=30)
    x.fill(queue, 5)
    assert x.read(queue).tolist() == [5, 5]


@isolated
def test_a_dropped_gate_is_reported_once_and_hangs_nothing(queue, kernels):
    needs_asynchrony()
    x = floats(queue.context, 1)
    kernels["add"](queue, x, 1, global_size=1, wait_for=[cl.UserEvent(queue.context)])
    gc.collect()
    with pytest.raises(cl.Error, match="dropped before it was set"):
        x.read(queue)
    x.fill(queue, 5)
    assert x.read(queue).tolist() == [5]


@isolated
def test_ctrl_c_ends_any_wait(queue, kernels):
    needs_asynchrony()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    context = queue.context
    large = np.ones(3_000_000, np.float32)
    x, wrapped = cl.Buffer.copy_of(context, large), cl.Buffer.wrap(context, large.copy())
    small = floats(context, 1)
    waits = [
        queue.finish,
        lambda: queue.enqueue_marker().wait(),
        lambda: small.read(queue),
        lambda: x.read(queue),
        lambda: x[::2].read(queue),
        lambda: x.write(queue, large),
        lambda: wrapped.read(queue),
        lambda: x.map(queue).__enter__(),
    ]
    running = keep_busy(queue, kernels, 4)
    kernels["add"](queue, wrapped, 0, global_size=1)
    x.enqueue_write(queue, large)
    for wait in waits:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.03, signal.raise_signal, [signal.SIGINT]).start()
            wait()
        assert not running.done
    np.testing.assert_array_equal(x.read(queue), large)


@pytest.mark.parametrize("how", ["plain", "out of order", "profiled"])
def test_nothing_blocks_on_the_event_of_a_running_kernel(context, kernels, how):
    needs_asynchrony()
    queue, other = supported(cl.Queue, context, out_of_order="order" in how), cl.Queue(context)
    x, called = floats(context, 1), []
    for each in (queue, other):  # A driver may wait for the device as it sets up a first fill.
        x.enqueue_fill(each, 1).wait()
    with queue.profile() if how == "profiled" else contextlib.nullcontext():
        running = keep_busy(queue, kernels, 1.5)
        queue.flush()
        time.sleep(0.05)
        running.add_done_callback(called.append)
        (marker := other.enqueue_marker()).add_done_callback(lambda _: called.append("idle queue"))
        time.sleep(0.1)
        # NVIDIA's driver ends it only with the other queue's kernel.
        expected = ["idle queue"] * (marker.command_execution_status == raw.CL_COMPLETE)
        eventually(lambda: len(called) >= len(expected))
        behind = [x.enqueue_fill(q, 2, wait_for=[running]) for q in (queue, other)]
        for event in (running, *behind):
            with pytest.raises(TimeoutError):
                event.wait(timeout=0.01)
            assert event.command_execution_status > 0
        assert not running.done
        assert called in (expected, ["idle queue"])
    behind[1].wait()
    assert (running.done, running.command_execution_status) == (True, raw.CL_COMPLETE)
    queue.finish()


def test_wait_for_takes_only_events_of_the_context(queue, kernels):
    x = floats(queue.context, 1)
    with pytest.raises(TypeError, match="only the enqueue"):
        x.fill(queue, 1, wait_for=[kernels["add"](queue, x, 1, global_size=1)])
    with pytest.raises(ValueError, match="another context"):
        x.fill(queue, 1, wait_for=[cl.Queue().enqueue_marker()])
    x.fill(queue, 3, wait_for=queue.enqueue_barrier())
    assert x.read(queue, wait_for=(e for e in [queue.enqueue_marker()])).tolist() == [3]


def test_events_order_commands_across_queues(queue, kernels, gate):
    other, x = cl.Queue(queue.context), floats(queue.context, 1)
    first = kernels["add"].enqueue(queue, x, 1, global_size=1, wait_for=[gate])
    kernels["scale"](other, x, x, 10, global_size=1, wait_for=[first])
    gate.complete()
    assert x.read(other).tolist() == [20]


def test_a_write_is_seen_by_a_queue_that_is_made_later(device):
    needs_asynchrony()
    queue = cl.Queue(device=device)
    x, gate = floats(queue.context, 1), cl.UserEvent(queue.context)
    x.write(queue, [2], wait_for=[gate])
    threading.Timer(0.05, gate.complete).start()
    assert x.read(cl.Queue(queue.context)).tolist() == [2]


@pytest.mark.parametrize("waited", [False, True])
def test_a_new_queue_follows_a_write_but_not_the_gate_after_it(device, waited):
    needs_asynchrony()
    queue = cl.Queue(device=device)
    x, gate = floats(queue.context, 1), cl.UserEvent(queue.context)
    x.write(queue, [2])
    if waited:
        queue.finish()
    queue.enqueue_marker(wait_for=[gate])
    out = np.empty(1, np.float32)
    x.enqueue_read(cl.Queue(queue.context), out).wait(timeout=20)
    gate.complete()
    assert out.tolist() == [2]


def test_a_write_has_happened_before_other_code_gets_the_handle(device):
    needs_asynchrony()
    queue = cl.Queue(device=device)
    x = floats(queue.context, 1)
    running = keep_busy(queue, kernels_for(queue.context), 0.1)
    x.write(queue, [2])
    assert x.int_ptr
    assert running.done


def test_a_read_on_an_out_of_order_queue_follows_what_came_before(context, device, kernels, gate):
    needs(device.queue_properties & raw.CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, "out-of-order")
    queue, x = cl.Queue(context, out_of_order=True), floats(context, 1)
    kernels["add"](queue, x, 1, global_size=1, wait_for=[gate])
    threading.Timer(0.05, gate.complete).start()
    assert x.read(queue).tolist() == [2]


def test_await_lets_the_loop_run(queue, gate):
    async def main():
        event = queue.enqueue_marker(wait_for=[gate])
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(event, 0.01)
        asyncio.get_running_loop().call_later(0.01, gate.complete)
        await asyncio.gather(event, gate, queue.enqueue_marker())
        return event.done

    assert asyncio.run(main())


def test_callbacks_may_block_and_raise(queue, gate, monkeypatch):
    raised, order, release = [], [], threading.Event()
    monkeypatch.setattr(
        threading, "excepthook", lambda arguments: raised.append(arguments.exc_type)
    )
    first = queue.enqueue_marker(wait_for=[gate])
    first.add_done_callback(lambda event: order.append(release.wait(30) and event))
    first.add_done_callback(lambda event: 1 / 0)
    queue.enqueue_marker().add_done_callback(lambda event: (queue.finish(), release.set()))
    time.sleep(0.01)
    assert order == raised == []
    gate.complete()
    eventually(lambda: order == [first] and raised == [ZeroDivisionError])


def test_duration_needs_a_profiling_queue(queue, kernels):
    x = floats(queue.context, 1)
    timed = cl.Queue(queue.context, profiling=True)
    assert 0 < kernels["spin"].enqueue(timed, x, 10_000, global_size=1).duration < 60
    needs(queue.device.platform.name != "Oclgrind", "queues that do not profile")
    with pytest.raises(cl.errors.ProfilingInfoNotAvailable, match="profiling=True"):
        assert kernels["spin"].enqueue(queue, x, 1, global_size=1).duration


def test_any_queue_can_be_profiled(queue, kernels, tmp_path):
    x = floats(queue.context, 1, 2)
    launch = kernels["add"].bind(x, 1, global_size=2)
    launch(queue)
    with queue.profile() as profile:
        launch(queue)
        kernels["add"](queue, x, 1, global_size=2)
        x.read(queue)
    launch(queue)
    assert x.read(queue).tolist() == [5, 6]
    names = [("add", "kernel"), ("add", "kernel"), ("ReadBuffer", "transfer")]
    assert [span[:2] for span in profile.spans] == names
    assert profile.totals()["add"] == sum(span.duration for span in profile.spans[:2]) > 0
    assert ["add", "2"] in [line.split()[:2] for line in str(profile).splitlines()]
    profile.save_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert [(span["name"], span["cat"], span["ph"]) for span in trace] == [(*n, "X") for n in names]


@pytest.mark.parametrize("out_of_order", [False, True])
def test_a_profile_keeps_the_order_of_events(context, kernels, gate, out_of_order):
    queue, x = supported(cl.Queue, context, out_of_order=out_of_order), floats(context, 1)
    with queue.profile() as profile:
        queue.enqueue_barrier(wait_for=[gate])
        first = kernels["add"].enqueue(queue, x, 1, global_size=1)
        second = kernels["scale"].enqueue(queue, x, x, 10, global_size=1, wait_for=[first])
        with pytest.raises(TimeoutError):
            first.wait(timeout=0.05)
        gate.complete()
    assert (x.read(queue).tolist(), second.command_type) == ([20], raw.CL_COMMAND_NDRANGE_KERNEL)
    assert second.duration == pytest.approx(profile.spans[1].duration)


@isolated
def test_a_profile_keeps_other_threads_commands_in_order(queue, kernels):
    needs_asynchrony()
    sys.setswitchinterval(1e-5)
    stop = threading.Event()

    def count():
        x, launches = cl.Buffer.copy_of(queue.context, np.zeros(20_000, np.float32)), 0
        while not stop.is_set():
            for _ in range(3):
                kernels["add"](queue, x, 1, global_size=x.size)
            assert set(x.read(queue)[::997].tolist()) == {launches := launches + 3}

    with ThreadPoolExecutor() as pool:
        counters = [pool.submit(count) for _ in range(2)]
        try:
            for _ in range(300):
                with queue.profile():
                    queue.enqueue_marker()
        finally:
            stop.set()
        for counter in counters:
            counter.result()
