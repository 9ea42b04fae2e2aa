import gc
import mmap
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import proxy, raw
from cffi_cl._runtime.wrapper import Counted
from support import (
    Discrete,
    Forward,
    eventually,
    floats,
    isolated,
    kernels_for,
    needs,
    needs_asynchrony,
)

EMPTY = "kernel void nothing() {}"
MAKERS = {
    cl.Context: lambda q: cl.Context(q.device),
    cl.Device: lambda q: q.device.partition(equally=1)[0],
    cl.Queue: lambda q: cl.Queue(q.context),
    cl.Event: lambda q: finished(q.enqueue_marker()),
    cl.UserEvent: lambda q: cl.UserEvent(q.context),
    cl.Buffer: lambda q: cl.Buffer(q.context, 4),
    cl.Image: lambda q: cl.Image(q.context, (2, 2, 4)),
    cl.Pipe: lambda q: cl.Pipe(q.context, 4, np.int32),
    cl.Sampler: lambda q: cl.Sampler(q.context),
    cl.Program: lambda q: cl.Program(q.context, EMPTY),
    cl.Kernel: lambda q: cl.Program(q.context, EMPTY)["nothing"],
}


def finished(event):
    event.wait()
    return event


def make(kind, queue):
    try:
        return MAKERS[kind](queue)
    except cl.UnsupportedError as error:
        needs(False, error)


def checked_queue():
    api = proxy.LeakChecker(inner := Forward())
    return api, cl.Queue(device=cl.platforms(api)[0].devices()[inner.index])


@pytest.mark.any_driver
def test_every_class_has_a_release_test():
    exported = (getattr(cl, name) for name in cl.__all__)
    counted = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, Counted)}
    assert counted - {cl.MemoryObject} == MAKERS.keys()


@pytest.mark.parametrize("kind", MAKERS, ids=lambda kind: kind.__name__)
def test_each_wrapper_owns_one_reference(kind):
    api, queue = checked_queue()
    first = make(kind, queue)
    second = first.new_ref()
    third = kind.from_int_ptr(first.int_ptr, implementation=api)
    assert first == second == third
    assert len({first, second, third}) == 1
    assert type(second) is type(third) is kind
    assert kind.__name__ in repr(first)
    with first:
        pass
    first.close()
    assert repr(first) == f"<{kind.__name__} closed>"
    with pytest.raises(cl.ClosedError):
        first.new_ref()
    with pytest.raises(cl.ClosedError):
        assert first.handle
    assert second.reference_count >= 1
    del first, second, third, queue  # With no help from the cycle collector.
    eventually(lambda: not api.live)


def test_reference_counts(context):
    for first in (cl.Buffer(context, 4), cl.Queue(context), cl.Context(context.devices)):
        second = first.new_ref()
        count = second.reference_count
        first.close()
        assert second.reference_count == count - 1


def test_from_int_ptr_can_take_a_reference_over(context):
    handle = raw.clCreateBuffer(context.handle, 0, 12, raw.ffi.NULL, raw.ffi.NULL)
    buffer = cl.MemoryObject.from_int_ptr(int(raw.ffi.cast("size_t", handle)), retain=False)
    assert (type(buffer), buffer.reference_count, buffer.nbytes) == (cl.Buffer, 1, 12)
    assert buffer.context == context
    with pytest.raises(TypeError, match="is a Buffer"):
        cl.Image.from_int_ptr(buffer.int_ptr)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(buffer)


@isolated
def test_from_int_ptr_refuses_what_is_no_handle():
    for address in (0, -1, 8, 12345, id(object)):
        with pytest.raises(ValueError, match=r"address|no object"):
            cl.Buffer.from_int_ptr(address)


@isolated
def test_commands_outlive_whatever_is_dropped(queue, kernels):
    needs_asynchrony()
    context, size = queue.context, 1 << 20  # Large enough to be unmapped when freed.

    def shared():
        array = cl.svm_empty(context, size, np.float32)
        array[:] = 2
        return array

    sources = [
        lambda: cl.Buffer.wrap(context, np.full(size, 2, np.float32)),
        lambda: cl.Buffer.wrap(context, np.full(2 * size, 2, np.float32)).sub_buffer(size, size),
        lambda: cl.Buffer.copy_of(context, np.full(2 * size, 2, np.float32)).sub_buffer(size, size),
        shared,
    ]
    for make_source in sources:
        gate, result = cl.UserEvent(context), cl.Buffer(context, size, np.float32)
        other = cl.Queue(context)
        source = make_source()
        event = kernels["scale"].enqueue(other, result, source, 3, global_size=size, wait_for=gate)
        del source, other
        gc.collect()
        litter = [np.full(size, -1, np.float32) for _ in range(4)]
        queue.finish()
        gate.complete()
        assert (result.read(queue, wait_for=[event]) == 6).all()
        assert all((array == -1).all() for array in litter)


@isolated
def test_dropping_the_event_of_a_transfer_neither_waits_nor_loses_it(queue):
    needs_asynchrony()
    gate, x = cl.UserEvent(queue.context), cl.Buffer(queue.context, 1 << 20, np.int32)
    x.enqueue_write(queue, np.arange(x.size, dtype=np.int32), wait_for=[gate])
    x.enqueue_read(queue, np.empty(x.size, np.int32))
    gc.collect()
    gate.complete()
    np.testing.assert_array_equal(x.read(queue), np.arange(x.size))


@isolated
def test_closing_an_argument_during_launches_is_harmless(queue, kernels):
    needs_asynchrony()
    sys.setswitchinterval(1e-6)
    current, stop = [floats(queue.context, 1)], threading.Event()

    def churn():
        while not stop.is_set():
            old, current[0] = current[0], cl.Buffer.wrap(queue.context, np.ones(1, np.float32))
            old.close()

    thread = threading.Thread(target=churn)
    thread.start()
    launched = 0
    try:
        while launched < 1000:
            try:
                kernels["add"](queue, current[0], 1, global_size=1)
                launched += 1
            except cl.ClosedError as error:
                assert "got a closed Buffer" in str(error)
    finally:
        stop.set()
        thread.join()
    queue.finish()


def test_nothing_is_released_while_a_command_waits_for_a_user_event():
    needs_asynchrony()
    api = Forward()
    queue = api.queue()
    gate = cl.UserEvent(queue.context)
    queue.enqueue_marker(wait_for=[gate])
    cl.Buffer(queue.context, 4).close()
    assert api.counts["clReleaseMemObject"] == 0
    gate.complete()
    queue.finish()
    assert api.counts["clReleaseMemObject"] == 1


def test_host_memory_is_let_go_as_soon_as_the_queue_is_idle(device):
    queue = cl.Queue(device=device)
    add, host = kernels_for(queue.context)["add"], np.ones(4, np.float32)
    alive = weakref.ref(host)
    add(queue, cl.Buffer.wrap(queue.context, host), 1, global_size=4)
    del host
    queue.finish()
    assert alive() is None
    with mmap.mmap(-1, 4096) as mapped, cl.Buffer.wrap(queue.context, mapped) as buffer:
        add(queue, buffer, 1, global_size=1)
        queue.finish()
        assert np.frombuffer(mapped[:4], np.float32) == 1


def test_host_memory_outlives_a_handle_that_other_code_holds(device):
    queue = cl.Queue(device=device)
    host = np.ones(4, np.float32)
    alive, buffer = weakref.ref(host), cl.Buffer.wrap(queue.context, host)
    raw.clRetainMemObject(handle := buffer.handle)
    del host, buffer
    queue.finish()
    assert alive() is not None
    raw.clReleaseMemObject(handle)
    queue.finish()
    assert alive() is None


def test_objects_outlive_their_closed_context_and_program(device):
    with cl.Context(device) as context, kernels_for(context) as program:
        queue, add, x = cl.Queue(context), program["add"], floats(context, 1)
    add(queue, x, 1, global_size=1)
    assert x.read(queue).tolist() == [2]
    with pytest.raises(cl.ClosedError):
        cl.Buffer(context, 4)


@pytest.mark.parametrize("stand_in", [Forward, Discrete])
def test_a_failed_allocation_collects_and_tries_once_more(stand_in):
    api = stand_in()
    queue = api.queue()
    cycle = [cl.Buffer(queue.context, 4)]
    cycle.append(cycle)
    del cycle
    api.fail("clCreateBuffer", raw.CL_MEM_OBJECT_ALLOCATION_FAILURE)
    x = floats(queue.context, 1)
    assert api.counts["clReleaseMemObject"] == 1
    add = kernels_for(queue.context)["add"]
    for _ in range(2):  # The whole way, and the fast one.
        api.fail("clEnqueueNDRangeKernel", raw.CL_MEM_OBJECT_ALLOCATION_FAILURE)
        add(queue, x, 1, global_size=1)
    assert x.read(queue).tolist() == [3]
    api.fail("clCreateBuffer", raw.CL_MEM_OBJECT_ALLOCATION_FAILURE, times=2)
    with pytest.raises(MemoryError):
        cl.Buffer(queue.context, 4)


def test_memory_is_dropped_while_another_thread_makes_and_drops_queues(context):
    def make_queues():
        for _ in range(100):
            [cl.Queue(context) for _ in range(8)]

    queue = cl.Queue(context)
    with ThreadPoolExecutor() as pool:
        making = pool.submit(make_queues)
        for _ in range(2000):
            assert cl.Buffer.wrap(context, np.ones(1, np.float32)).read(queue) == 1
            if making.done():
                break
        making.result()


@pytest.mark.any_driver
@isolated
def test_soak_without_waiting_ends_flat_and_with_no_live_handle():
    needs_asynchrony()
    import psutil

    api, queue = checked_queue()
    add, total = kernels_for(queue.context)["add"], floats(queue.context, 0)
    arrays, peaks = weakref.WeakValueDictionary(), []
    for index in range(100_000):
        arrays[index] = host = np.zeros(1024, np.float32)
        add(queue, cl.Buffer.wrap(queue.context, host), 1, global_size=1)
        for _ in range(9):
            add(queue, total, 1, global_size=1)
        if index % 25_000 == 24_999:
            peaks.append(psutil.Process().memory_info().rss >> 20)
    assert peaks[-1] - peaks[0] < 100, f"MiB: {peaks}"  # Leaking the arrays would add 300.
    assert total.read(queue).tolist() == [900_000]
    del queue, add, total, host
    eventually(lambda: not api.live and not arrays)
