"""Shared virtual memory, unified shared memory, pipes, native kernels and device-side queues."""

import itertools

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import raw
from support import floats, isolated, keep_busy, supported

ALLOCATORS = {
    "default": cl.svm_empty,
    "coarse": lambda *a: cl.svm_empty(*a, fine=False),
    "atomics": lambda *a: cl.svm_empty(*a, atomics=True),
    "usm": cl.usm_empty,
    "usm host": lambda *a: cl.usm_empty(*a, host=True),
}


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_shared_arrays_and_their_slices_are_pointers(queue, kernels, allocator):
    array = supported(ALLOCATORS[allocator], queue.context, 8, np.float32)
    array[:] = range(8)
    for _ in range(2):
        kernels["add"](queue, array, 1, global_size=8)
    kernels["scale"](queue, np.asarray(array)[5:], array[1:], 10, global_size=3)
    queue.finish()
    assert array.tolist() == [2, 3, 4, 5, 6, 30, 40, 50]
    assert type(array + 1) is np.ndarray

    cl.enqueue_svm_fill(queue, array[:4], 7)
    cl.svm_copy(queue, array[6:], np.array([1, 2], np.float32))
    cl.enqueue_svm_migrate(queue, array)
    cl.svm_copy(queue, out := np.empty(8, np.float32), array)
    assert out.tolist() == [7, 7, 7, 7, 6, 30, 1, 2]
    for wrong, error in [
        (array[::2], ValueError),
        (array.copy(), TypeError),
        (array.view("i4"), TypeError),
    ]:
        with pytest.raises(error):
            kernels["add"](queue, wrong, 1, global_size=1)


def test_device_memory_is_reached_by_copies(queue, kernels):
    memory = supported(cl.usm_device_empty, queue.context, 2, np.float32)
    cl.svm_copy(queue, memory, np.array([1, 2], np.float32))
    kernels["add"](queue, memory, 1, global_size=2)
    cl.svm_copy(queue, out := np.empty(2, np.float32), memory)
    assert out.tolist() == [2, 3]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_stored_pointers_are_followed(queue, allocator):
    target = supported(ALLOCATORS[allocator], queue.context, 1, np.int32)
    link = ALLOCATORS[allocator](queue.context, 1, np.uint64)
    target[0], link[0] = 41, target.ctypes.data
    source = "kernel void follow(global const ulong *link) { ++*(global int *)*link; }"
    cl.Program(queue.context, source)["follow"].bind(link, global_size=1, indirect=[target])(queue)
    queue.finish()
    assert target[0] == 42


def test_a_pipe_carries_packets_between_kernels(queue):
    pipe = supported(cl.Pipe, queue.context, 8, np.int32)
    source = """
        kernel void put(write_only pipe int p) { int i = get_global_id(0); write_pipe(p, &i); }
        kernel void take(read_only pipe int p, global int *x) {
            read_pipe(p, x + get_global_id(0));
        }"""
    program, out = (
        cl.Program(queue.context, source, options="-cl-std=CL2.0"),
        cl.Buffer(queue.context, 8, "i4"),
    )
    program["put"](queue, pipe, global_size=8)
    program["take"](queue, pipe, out, global_size=8)
    assert (sorted(out.read(queue)), pipe.packet_size) == (list(range(8)), 4)
    with pytest.raises(TypeError, match="8-byte packets, not 4"):
        program["put"](queue, cl.Pipe(queue.context, 8, np.int64), global_size=1)


@isolated
def test_a_native_kernel_gets_each_buffer_in_its_place(queue):
    context, step = queue.context, queue.device.mem_base_addr_align // 32
    whole = cl.Buffer.copy_of(context, np.arange(3 * step, dtype=np.float32))
    buffers = {
        0: whole,
        step: whole.sub_buffer(step, 2),
        2 * step: whole.sub_buffer(2 * step, 2),
        -1: cl.Buffer.wrap(context, np.float32([9, -1])[1:]),
        -2: cl.Buffer(context, 1, np.float32, flags=raw.CL_MEM_HOST_READ_ONLY),
    }
    buffers[-2].fill(queue, -2)
    orders, seen = list(itertools.product(buffers, repeat=3)), []
    for order in orders:
        note = lambda *views: seen.append(tuple(view[0] for view in views))  # noqa: E731
        supported(cl.enqueue_native, queue, note, *(buffers[first] for first in order))
    cl.enqueue_native(queue, lambda part, _: part.fill(7), buffers[step], floats(context))
    assert whole.read(queue)[step - 1 : step + 3].tolist() == [step - 1, 7, 7, step + 2]
    assert seen == orders


@isolated
def test_a_native_kernel_runs_in_order_and_its_exception_is_raised(queue, kernels):
    x, y = floats(queue.context, 1, 2), floats(queue.context, 0, 0)
    kernels["add"](queue, x, 1, global_size=2)
    supported(cl.enqueue_native, queue, lambda a, b: np.multiply(a, 10, out=b), x, y)
    assert y.read(queue).tolist() == [20, 30]
    with pytest.raises(ZeroDivisionError):
        cl.enqueue_native(queue, lambda: 1 / 0).wait()
    cl.enqueue_native(queue, lambda: {}["key"])
    with pytest.raises(KeyError):
        queue.finish()
    queue.finish()


@isolated
def test_device_side_queues_last_while_kernels_may_use_them(queue, kernels):
    context = queue.context
    supported(cl.Queue.on_device, context, default=True)
    source = """kernel void parent(global float *x, queue_t q) {
        enqueue_kernel(q, CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(1), ^{ x[0] = 5; });
        enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(1),
                       ^{ x[1] = 6; });
    }"""
    parent, x = (
        cl.Program(context, source, options="-cl-std=CL2.0")["parent"],
        floats(context, 0, 0),
    )
    keep_busy(queue, kernels, 0.05)
    parent(queue, x, cl.Queue.on_device(context), global_size=1)
    assert x.read(queue).tolist() == [5, 6]


@isolated
def test_a_kernel_enqueues_on_a_device_side_queue(queue):
    on_device = supported(cl.Queue.on_device, queue.context, default=True)
    on_device.make_default()
    assert queue.device_default == on_device
    source = """kernel void parent(global float *x, queue_t q) {
        enqueue_kernel(q, CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(2),
                       ^{ x[get_global_id(0)] += 5; });
    }"""
    x = floats(queue.context, 1, 2)
    cl.Program(queue.context, source, options="-cl-std=CL2.0")["parent"](
        queue, x, on_device, global_size=1
    )
    assert x.read(queue).tolist() == [6, 7]
    with pytest.raises(TypeError, match="only kernels"):
        x.read(on_device)
