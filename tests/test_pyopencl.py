"""PyOpenCL's objects as arguments, and its habits."""

import gc

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from support import (
    eventually,
    floats,
    isolated,
    kernels_for,
    needs_asynchrony,
    needs_pyopencl,
    script,
)


def both():
    """PyOpenCL, a queue of its, and another of ours in the same context."""
    needs_pyopencl()
    import pyopencl as peer
    import pyopencl.array
    import pyopencl.tools

    theirs = peer.CommandQueue(peer.Context([peer.Device.from_int_ptr(cl.select_device().int_ptr)]))
    return peer, theirs, cl.Queue(cl.Context.from_int_ptr(theirs.context.int_ptr))


@isolated
def test_its_memory_is_an_argument():
    peer, theirs, queue = both()
    kernels, step = kernels_for(queue.context), queue.device.mem_base_addr_align // 32
    model = np.arange(2 * step, dtype=np.float32)
    array = peer.array.to_device(theirs, model)
    kernels["add"](queue, array[step:], 0.5, global_size=step)
    model[step:] += 0.5
    assert array.get().tolist() == model.tolist()
    kernels["reverse"](queue, array.data, peer.LocalMemory(8), global_size=2, local_size=2)
    queue.finish()
    assert array.get()[:3].tolist() == [1, 0, 2]
    for name, wrong, error, message in [
        ("wide", array.view(np.int32), TypeError, "of int32, not of float32"),
        ("wide", array[::2], ValueError, "strided"),
        ("wide", array[1:], ValueError, "must start at a multiple"),
        ("triples", array[:12].reshape(4, 3), ValueError, r"shape \(4, 3\)"),
    ]:
        with pytest.raises(error, match=message):
            kernels[name](queue, wrong, global_size=1)

    flags, out = peer.mem_flags.READ_ONLY | peer.mem_flags.USE_HOST_PTR, floats(queue.context, 0)
    host = peer.Buffer(theirs.context, flags, hostbuf=np.ones(1, np.float32))
    source = "kernel void get(global float *out, global float *x) { *out = *x; }"
    get = cl.Program(queue.context, source)["get"]
    get(queue, out, host, global_size=1)
    assert out.read(queue).tolist() == [1]
    with pytest.raises(ValueError, match="read-only"):
        get(queue, out, peer.Buffer(theirs.context, flags, hostbuf=bytes(4)), global_size=1)


@isolated
def test_it_takes_objects_that_are_older_than_its_loader(queue):
    x = floats(queue.context, 1, 2)
    needs_pyopencl()
    import pyopencl as peer

    theirs, seen = peer.CommandQueue.from_int_ptr(queue.int_ptr), np.zeros(2, np.float32)
    peer.enqueue_copy(theirs, seen, peer.Buffer.from_int_ptr(x.int_ptr))
    assert seen.tolist() == [1, 2]


@isolated
def test_launches_take_turns_with_its_commands():
    peer, theirs, queue = both()
    needs_asynchrony()
    add = kernels_for(queue.context)["add"]
    array = peer.array.to_device(theirs, np.zeros(1, np.float32))
    bound, third = add.bind(array, 1, global_size=1), peer.CommandQueue(theirs.context)
    for number, where in enumerate((theirs, third)):
        gate = peer.UserEvent(theirs.context)
        fill = (array.data, np.float32(10 * number), 0, 4)
        filled = peer.enqueue_fill_buffer(where, *fill, wait_for=[gate])
        if where is third:
            array.add_event(filled)
        launched = bound.enqueue(queue)
        with pytest.raises(TimeoutError):
            launched.wait(0.05)
        gate.set_status(0)
        assert array.get().tolist() == [10 * number + 1]

    gate, seen = peer.UserEvent(theirs.context), np.zeros(1, np.float32)
    add(queue, array, 100, global_size=1, wait_for=gate)
    read = peer.enqueue_copy(theirs, seen, array.data, is_blocking=False)
    theirs.flush()
    with pytest.raises(TimeoutError):
        cl.Event.from_int_ptr(read.int_ptr).wait(0.05)
    gate.set_status(0)
    read.wait()
    assert seen.tolist() == [111]


@isolated
def test_its_arrays_are_ours_without_a_copy():
    peer, theirs, queue = both()
    pool = peer.tools.MemoryPool(peer.tools.ImmediateAllocator(theirs))
    model = np.arange(12, dtype=np.int32).reshape(3, 4)
    array = peer.array.to_device(theirs, model, allocator=pool)
    part, turned = xp.asarray(array[1:, ::-2], copy=False), xp.asarray(array.T)
    assert (part.device.int_ptr, part.dtype, part.shape) == (theirs.int_ptr, np.int32, (2, 2))
    part += turned[:2, :2]
    model[1:, ::-2] += model.T[:2, :2].copy()
    assert array.get().tolist() == model.tolist()
    assert xp.asarray(array.data, np.int32, device=queue)[:12].tolist() == model.ravel().tolist()
    assert xp.asarray(array[:0]).shape == (0, 4)
    del array
    gc.collect()
    assert pool.active_blocks == 1
    part.device.finish()
    queue.finish()
    del part, turned
    gc.collect()
    eventually(lambda: queue.finish() or pool.active_blocks == 0)


@isolated
def test_its_habits_get_our_spelling():
    peer, theirs, queue = both()
    context, add = queue.context, kernels_for(queue.context)["add"]
    x, flags = floats(context, 0), peer.mem_flags.READ_WRITE
    for habit, spelling in [
        (lambda: cl.Buffer(theirs.context, 4), "cl.Context.from_int_ptr"),
        (lambda: cl.Queue(theirs.context), "cl.Context.from_int_ptr"),
        (lambda: cl.Context([theirs.device]), "cl.Device.from_int_ptr"),
        (lambda: add(theirs, x, 1, global_size=1), "cl.Queue.from_int_ptr"),
        (lambda: xp.ones(1, device=theirs), "cl.Queue.from_int_ptr"),
        (lambda: cl.Buffer(context, flags, 16), "context, shape, dtype"),
        (lambda: cl.Buffer(context, flags, hostbuf=bytes(4)), "Buffer.copy_of"),
        (lambda: add(queue, (1,), None, x, 1), "global_size="),
    ]:
        with pytest.raises(TypeError, match=spelling):
            habit()


def test_its_ways_with_a_program_work_or_get_our_spelling(context):
    program = cl.Program(context, "kernel void twice(global int *x) { *x *= 2; }", options=None)
    for name, message in [
        ("twice", r'program\["twice"\]'),
        ("build", "built when it is made"),
        ("thrice", "no attribute 'thrice'"),
    ]:
        with pytest.raises(AttributeError, match=message):
            getattr(program, name)


def test_it_is_never_imported():
    script("""
        import sys, cffi_cl as cl, cffi_cl.array as xp
        x = xp.asarray([1])
        kernel = cl.Program(x.device.context, "kernel void f(local int *x) {}")["f"]
        kernel(x.device, cl.LocalMemory(4), global_size=1, wait_for=(x.device.enqueue_marker(),))
        assert "pyopencl" not in sys.modules""")
