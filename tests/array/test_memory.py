"""Arrays beside buffers, kernels, the host and other queues; and the pool."""

import array
import gc

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import REAL, assert_same, data
from cffi_cl import raw
from support import Forward, needs, needs_asynchrony, on_both_kinds, script

SCALE = """kernel void scale(global float *y, global const float *x, float a) {
    y[get_global_id(0)] = a * x[get_global_id(0)];
}"""


@pytest.fixture
def scale(context):
    return cl.Program(context, SCALE)["scale"]


def counting(queue, count):
    return xp.asarray(np.arange(count, dtype=np.float32), device=queue)


@pytest.mark.any_driver
def test_the_package_does_not_load_arrays_and_they_have_one_default_queue():
    script("""
        import sys, cffi_cl as cl
        cl.Queue(), cl.Buffer, cl.Program
        assert "cffi_cl.array" not in sys.modules
        import cffi_cl.array as xp
        assert xp.empty(1).device is xp.asarray([1]).device is xp.default_device()""")


def test_host_data_of_any_layout_is_copied(queue):
    host = data("f4", (4, 6))
    for given in (
        host.T,
        host[::-1, ::2],
        host.astype(">f4"),
        host.tolist(),
        array.array("h", [1]),
    ):
        x = xp.asarray(given, device=queue)
        assert np.array_equal(np.asarray(x), given)
        assert x.dtype == (
            REAL if type(given) is list else np.asarray(given).dtype.newbyteorder("=")
        )
    x, out = xp.asarray(host, device=queue), np.empty((6, 4), ">f4").T
    expected, host[...] = host.copy(), 0
    assert x.get(out) is out
    assert np.array_equal(out, expected)
    for wrong in (["text"], [None], np.ma.masked_all(2)):
        with pytest.raises(TypeError):
            xp.asarray(wrong, device=queue)
    with pytest.raises(TypeError, match="takes a Queue, not Device"):
        xp.zeros(1, device=queue.device)


def test_an_array_is_a_checked_argument_of_any_kernel(queue, scale):
    step = queue.device.mem_base_addr_align // 32
    x = counting(queue, 2 * step)
    scale(queue, x[step:], x[:step], 2, global_size=step)
    assert x.tolist() == [*range(step), *range(0, 2 * step, 2)]
    for wrong, kind, message in (
        (x.view(np.int32), TypeError, "argument 2.*int32, not of float32"),
        (x[::2], ValueError, "argument 2.*strided view.*copy"),
        (x[1:], ValueError, "argument 2.*starts at byte 4.*copy"),
    ):
        with pytest.raises(kind, match=message):
            scale(queue, x, wrong, 2, global_size=1)


@on_both_kinds
def test_buffers_and_arrays_convert_without_a_copy(queue):
    host = np.zeros((2, 3), np.float32)
    for buffer in (cl.Buffer.copy_of(queue.context, host), cl.Buffer.wrap(queue.context, host)):
        x = xp.asarray(buffer, device=queue)
        x.T[1] += 5
        assert x.buffer == buffer
        assert buffer.read(queue).tolist() == [[0, 5, 0]] * 2
    x = counting(queue, 4)
    buffer = x.buffer
    buffer.fill(queue, 7, start=2)
    assert (x.tolist(), buffer.shape, buffer.dtype) == ([0, 1, 7, 7], (4,), np.float32)
    del x
    counting(queue, 4)
    assert buffer.read(queue).tolist() == [0, 1, 7, 7]


def test_a_buffer_needs_no_queue_named_if_there_is_one():
    queue = cl.Queue()
    buffer = cl.Buffer(queue.context, 8)
    assert (xp.asarray(buffer).device, xp.asarray(buffer, np.int32).shape) == (queue, (2,))
    with cl.Queue(queue.context), pytest.raises(ValueError, match="2 queues.*device="):
        xp.asarray(buffer)


def test_on_a_cpu_the_hosts_memory_is_shared_and_current(queue):
    needs(queue.device.shares_host_memory, "the host's memory")
    host = np.zeros((300, 1000), np.float32)
    x = xp.asarray(host[::-1, 1::2], device=queue, copy=False)
    x += 1
    assert (host[:, 1::2] == 1).all()
    doubled = x * 2
    host[...] = 7
    assert (float(x[5, 5]), float(doubled.max())) == (7, 2)

    exported = np.from_dlpack(doubled.T)
    doubled += 1
    assert (exported == 3).all()
    np.asarray(doubled.T, copy=False)[2, 1] = -1
    assert float(doubled[1, 2]) == -1
    imported = xp.from_dlpack(host, device=queue)
    host[0, 0] = 9
    assert float(imported[0, 0]) == 9
    del doubled
    xp.zeros((300, 500), np.float32, device=queue).get()
    assert exported[0, 0] == 3

    line = counting(queue, 50_000)
    line[1:] = xp.asarray(np.asarray(line, copy=False), device=queue, copy=False)[:-1]
    assert_same(line[1:], np.arange(49_999, dtype=np.float32))
    with pytest.raises(ValueError, match="read-only"):
        xp.asarray(b"abc", device=queue, copy=False)[0] = 1
    with pytest.raises(ValueError, match="byte-swapped"):
        xp.asarray(host.astype(">f4"), device=queue, copy=False)


@pytest.mark.parametrize("context", ["discrete"], indirect=True)
def test_elsewhere_sharing_is_refused_and_a_copy_can_be_asked_for(queue):
    x = xp.from_dlpack(np.arange(3), device=queue)
    with pytest.raises(ValueError, match="does not work in the host's memory"):
        xp.asarray(np.zeros(3), device=queue, copy=False)
    with pytest.raises(BufferError):
        np.from_dlpack(x)
    assert x.__dlpack__(dl_device=(1, 0)) is not None


def test_an_array_moves_between_queues_and_contexts(queue):
    x = counting(queue, 5)
    assert x.to_device(queue) is x
    for other in (cl.Queue(queue.context), cl.Queue()):
        moved = x[::-2].to_device(other)
        assert (moved.device, moved.tolist()) == (other, [4, 2, 0])


def test_an_out_of_order_queue_is_refused(context, device):
    needs(device.queue_properties & raw.CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, "such queues")
    with pytest.raises(ValueError, match="in-order"):
        xp.empty(1, device=cl.Queue(context, out_of_order=True))


def test_a_loop_allocates_nothing_once_it_is_warm():
    driver = Forward()
    queue = driver.queue()
    x, scale = counting(queue, 100), cl.Program(queue.context, SCALE)["scale"]
    for step in range(20):
        if step == 3:
            made = driver.counts["clCreateBuffer"]
        x = x + x - x
        scale(queue, x, x + x, 0.5, global_size=100)
    assert (driver.counts["clCreateBuffer"], x.tolist()) == (made, [*range(100)])


def test_memory_is_not_reused_while_a_view_or_a_bound_launch_has_it(queue, scale):
    view, result = counting(queue, 4)[::-1][1:], counting(queue, 4)
    launch = scale.bind(result, counting(queue, 4), 2, global_size=4)
    gc.collect()
    others = [xp.asarray(np.full(4, 9, np.float32), device=queue) for _ in range(4)]
    launch(queue)
    assert (view.tolist(), result.tolist(), others[0].tolist()) == (
        [2, 1, 0],
        [0, 2, 4, 6],
        [9] * 4,
    )


def test_memory_is_not_reused_while_another_queue_may_use_it(queue, scale):
    needs_asynchrony()
    other, gate = cl.Queue(queue.context), cl.UserEvent(queue.context)
    result, x = counting(queue, 4), counting(queue, 4)
    queue.finish()
    scale(other, result, x, 2, global_size=4, wait_for=[gate])
    del x
    assert xp.asarray(np.full(4, 9, np.float32), device=queue).tolist() == [9] * 4
    gate.complete()
    other.finish()
    assert result.tolist() == [0, 2, 4, 6]


def test_the_pool_is_bounded_and_is_emptied_before_an_allocation_fails():
    driver = Forward()
    queue = driver.queue()
    pool = xp.memory_pool(queue)
    pool.limit = 20 << 20
    arrays = [xp.empty(size << 20, np.uint8, device=queue) for size in (5, 6, 7, 8, 21)]
    arrays += [xp.empty(1, device=queue) for _ in range(1000)]
    del arrays
    assert 8 << 20 < pool.idle_bytes < 21 << 20
    driver.fail("clCreateBuffer", raw.CL_MEM_OBJECT_ALLOCATION_FAILURE)
    kept = xp.empty(1000, device=queue)
    assert (pool.idle_bytes, kept.shape) == (0, (1000,))
    with pytest.raises(MemoryError, match="max_mem_alloc_size"):
        xp.empty(queue.context.max_mem_alloc_size + 1, np.uint8, device=queue)


def test_elements_do_not_hold_on_to_large_arrays(queue):
    blocks, kept = set(), []
    for step in range(4):
        large = xp.empty(5 << 20, np.uint8, device=queue)
        large[0] = step
        blocks.add(large._buffer)
        kept.append(large[0])
        del large
    assert len(blocks) == 1
    assert [int(value) for value in kept] == [0, 1, 2, 3]
