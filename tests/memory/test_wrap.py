import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cffi_cl as cl
from support import floats, isolated, needs, on_both_kinds, scaled


@on_both_kinds
@pytest.mark.parametrize("size", [4, 20_000, 1 << 20])
def test_the_array_is_the_truth_between_commands(queue, kernels, size):
    size = min(size, scaled(1 << 20))
    host = np.zeros(size, np.float32)
    x = cl.Buffer.wrap(queue.context, host)
    for _ in range(5):
        kernels["add"](queue, x, 1, global_size=size)
    queue.finish()
    assert (host == 5).all()
    host[0] = 100
    kernels["add"].enqueue(queue, x, 1, global_size=size).wait()
    assert host[:2].tolist() == [101, 6]
    launch = kernels["add"].bind(x, 1, global_size=size)
    host[0] = 0
    launch(queue)
    x.fill(queue, 9, start=2, count=1)
    x.write(queue, [8], start=3)
    assert host[:4].tolist() == [1, 7, 9, 8]
    with x.map(queue) as view:
        assert np.shares_memory(view, host)


@on_both_kinds
def test_overlapping_wraps_take_turns(queue, kernels):
    host = np.zeros(300, np.float32)
    low, high = cl.Buffer.wrap(queue.context, host[:200]), cl.Buffer.wrap(queue.context, host[100:])
    for _ in range(10):
        kernels["add"](queue, low, 1, global_size=200)
        kernels["add"](queue, high, 100, global_size=200)
    queue.finish()
    assert_array_equal(host, np.repeat([10, 1010, 1000], 100))


@on_both_kinds
@pytest.mark.parametrize("offset", [0, 5, 1024])
def test_overlapping_wraps_in_one_launch_are_the_same_memory(queue, kernels, offset):
    needs(offset != 5 or queue.device.opencl_version >= (2, 0), "SVM, for an unaligned overlap")
    host = np.zeros(2000, np.float32)
    whole, tail = cl.Buffer.wrap(queue.context, host), cl.Buffer.wrap(queue.context, host[offset:])
    for _ in range(3):
        kernels["both"](queue, whole, tail, global_size=4)
    queue.finish()
    expected = np.zeros(2000)
    expected[:4] += 3
    expected[offset : offset + 4] += 30
    assert_array_equal(host, expected)


@on_both_kinds
def test_the_event_of_a_launch_times_the_kernel(context, kernels):
    x = cl.Buffer.wrap(context, np.zeros(1, np.float32))
    event = kernels["add"].enqueue(cl.Queue(context, profiling=True), x, 1, global_size=1)
    assert event.duration > 0
    assert event.command_type == cl.enums.CommandType.NDRANGE_KERNEL


@isolated
def test_read_only_memory_is_never_written(queue, kernels):
    context, out = queue.context, floats(queue.context, 0)
    frozen = np.ones(1, np.float32)
    frozen.flags.writeable = False
    for host, value in [
        (frozen.tobytes(), 3),
        (frozen, 3),
        (mmap.mmap(-1, 4096, access=mmap.ACCESS_READ), 0),
    ]:
        x = cl.Buffer.wrap(context, host)
        kernels["scale"](queue, out, x, 3, global_size=1)
        assert out.read(queue).tolist() == [value]
        for use, arguments in [
            (kernels["add"].bind, (x, 1)),
            (kernels["add"].bind, (x.view(np.float32), 1)),
        ]:
            with pytest.raises(ValueError, match=r"read-only.*const"):
                use(*arguments, global_size=1)
        uses = [(x.fill, 0), (x.write, frozen), (out.copy_to, x)]
        if context.shares_host_memory:  # Elsewhere the handle is that of a copy.
            uses.append((cl.Buffer.from_int_ptr(x.int_ptr).fill, 0))
        for use, argument in uses:
            with pytest.raises(ValueError, match="read-only"):
                use(queue, argument)
        with x.map(queue) as view:
            assert not view.flags.writeable


@isolated
def test_a_wide_vector_needs_an_aligned_array(queue, kernels):
    block = cl.aligned_empty(68, np.float32)
    block[:] = 0
    kernels["wide"](queue, cl.Buffer.wrap(queue.context, block[:64]), global_size=4)
    unaligned = cl.Buffer.wrap(queue.context, block[4:])
    if is_used := unaligned.host_ptr:
        with pytest.raises(ValueError, match="aligned_empty"):
            kernels["wide"](queue, unaligned, global_size=4)
    else:
        kernels["wide"](queue, unaligned, global_size=4)
    queue.finish()
    assert block[[0, 4]].tolist() == [1, 1 if is_used else 2]


def test_a_cpu_device_copies_nothing(queue):
    is_known = queue.device.platform.name.startswith(("Portable", "Intel"))
    needs(queue.device.kind == "cpu" and is_known, "a CPU that works in the host's memory")
    assert queue.device.shares_host_memory
    host = np.zeros(4, np.float32)
    assert cl.Buffer.wrap(queue.context, host).host_ptr == host.ctypes.data
    buffer = cl.Buffer.copy_of(queue.context, host)
    with buffer.map(queue, "r") as first, buffer.map(queue, "r") as second:
        assert np.shares_memory(first, second)
