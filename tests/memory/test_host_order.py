"""A transfer sees the host's array as the commands before it leave it, whatever its layout."""

import array
import itertools

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import raw
from support import (
    floats,
    keep_busy,
    kernels_for,
    needs,
    needs_asynchrony,
    on_both_kinds,
    supported,
)

SHAPE = (6, 5, 3)
LAYOUTS = {
    "plain": lambda: np.zeros(SHAPE, np.uint8),
    "window": lambda: np.zeros((9, 8, 3), np.uint8)[1:7, 2:7],
    "strided": lambda: np.zeros((6, 10, 3), np.uint8)[::-1, ::2],
}


@on_both_kinds
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["buffer", "region", "image"])
def test_a_write_follows_the_read_into_its_array(queue, layout, kind):
    needs_asynchrony()
    context, host = queue.context, LAYOUTS[layout]()
    expected = np.arange(90, dtype=np.uint8).reshape(SHAPE)

    def made(data):
        if kind == "region":
            return cl.Buffer.copy_of(context, np.pad(data, [(1, 1), (1, 1), (0, 0)]))[1:-1, 1:-1]
        return (cl.Image if kind == "image" else cl.Buffer).copy_of(context, data)

    source, dest, gate = made(expected), made(expected * 0), cl.UserEvent(context)
    read = source.enqueue_read(queue, host, wait_for=[gate])
    dest.enqueue_write(queue, host, wait_for=[read])
    gate.complete()
    np.testing.assert_array_equal(dest.read(queue), expected)


ROUTES = {"itself": np.asarray, "DLPack": np.from_dlpack, "memoryview": memoryview}


@pytest.mark.parametrize("there", ROUTES)
def test_a_small_write_follows_the_command_that_writes_its_array(there):
    needs_asynchrony()
    queue = cl.Queue()  # Only a context's one queue lets a write return early.
    context, kernels = queue.context, kernels_for(queue.context)
    for back, is_own in itertools.product(ROUTES.values(), [True, False]):
        host = np.zeros(4, np.float32) if is_own else np.frombuffer(bytearray(16), np.float32)
        wrapped, dest = cl.Buffer.wrap(context, ROUTES[there](host)), floats(context, 0, 0)
        wrapped.sub_buffer(1, 2).close()
        keep_busy(queue, kernels, 0.02)
        wrapped.fill(queue, 7)
        dest.write(queue, back(host[1:3]))
        assert dest.read(queue).tolist() == [7, 7]


def test_a_small_write_follows_the_kernel_that_writes_its_shared_memory():
    queue = cl.Queue()
    context, kernels = queue.context, kernels_for(queue.context)
    shared, dest = supported(cl.svm_empty, context, 2, np.float32), floats(context, 0, 0)
    for route in (*ROUTES.values(), np.lib.stride_tricks.as_strided):
        shared[:] = 0
        keep_busy(queue, kernels, 0.02)
        kernels["add"](queue, shared, 7, global_size=2)
        dest.write(queue, route(shared))
        assert dest.read(queue).tolist() == [7, 7]


def test_an_earlier_barrier_holds_whatever_later_commands_wait_for(context, kernels):
    needs_asynchrony()
    queue = supported(cl.Queue, context, out_of_order=True)
    for buffer in (floats(context, 0), cl.Buffer.wrap(context, np.zeros(1, np.float32))):
        (done := queue.enqueue_marker()).wait()
        slow = buffer.enqueue_fill(queue, 7, wait_for=[keep_busy(queue, kernels, 0.05)])
        for event in (slow, done):
            queue.enqueue_barrier(wait_for=[event])
        assert buffer.read(queue, wait_for=[done])[0] == 7


@on_both_kinds
@pytest.mark.parametrize("count", [2, 4000])
def test_a_transfer_between_a_wrap_and_its_own_array(queue, count):
    needs_asynchrony()
    wrapped = cl.Buffer.wrap(queue.context, host := np.arange(4096, dtype=np.int32))
    expected = host.copy()
    wrapped.enqueue_write(queue, host[:count], start=4)
    wrapped.enqueue_read(queue, host[:count], start=8, count=count)
    wrapped[3 : 3 + count].write(queue, host[:count])
    for dest, source in ((4, 0), (0, 8), (3, 0)):
        expected[dest : dest + count] = expected[source : source + count]
    np.testing.assert_array_equal(host, expected)


@pytest.mark.parametrize("context", ["discrete"], indirect=True)
def test_shared_memory_is_not_wrapped_where_that_would_copy_it(context):
    with pytest.raises(ValueError, match="second copy"):
        cl.Buffer.wrap(context, supported(cl.svm_empty, context, 2, np.float32))


def test_every_new_queue_sees_a_write_that_has_returned():
    needs_asynchrony()
    buffer = floats((queue := cl.Queue()).context, 0)
    keep_busy(queue, kernels_for(queue.context), 0.2)
    buffer.write(queue, [5])
    others = [cl.Queue(queue.context) for _ in range(3)]
    assert [buffer.read(other)[0] for other in reversed(others)] == [5, 5, 5]


@on_both_kinds
@pytest.mark.parametrize("way", ["plain", "strided", "RGB", "SVM"])
def test_a_wrapped_array_keeps_what_a_read_puts_in_it_between_launches(queue, kernels, way):
    needs_asynchrony()
    context, host = queue.context, np.zeros((2, 2, 3), np.float32)
    part, wrapped = host[:, :1] if way == "strided" else host[:1], cl.Buffer.wrap(context, host)
    if way == "SVM":
        source = supported(cl.svm_empty, context, part.shape, np.float32)
        source[...] = 100
    else:
        source = (cl.Image if way == "RGB" else cl.Buffer).copy_of(context, part + 100)
    keep_busy(queue, kernels, 0.05)
    kernels["add"](queue, wrapped, 1, global_size=12)
    cl.enqueue_svm_copy(queue, part, source) if way == "SVM" else source.enqueue_read(queue, part)
    kernels["add"](queue, wrapped, 1, global_size=12)
    queue.finish()
    assert (np.unique(part).tolist(), host[1, 1, 0]) == ([101], 2)


@on_both_kinds
def test_a_mapped_wrap_refuses_commands(queue):
    wrapped = cl.Buffer.wrap(queue.context, np.zeros(4, np.float32))
    with wrapped.map(queue), pytest.raises(ValueError, match="is mapped"):
        wrapped.fill(queue, 1)


def test_a_mapped_image_keeps_its_changes_though_the_block_closes_things(queue):
    image = cl.Image.copy_of(queue.context, np.zeros((1, 2, 3), np.uint8))
    with (twin := image.new_ref()).map(other := cl.Queue(queue.context)) as pixels:
        pixels[...] = 5
        twin.close()
        other.close()
    assert image.read(queue).tolist() == [[[5] * 3] * 2]


def test_an_empty_generator_is_no_wait_list(context, kernels):
    needs_asynchrony()
    queue, buffer = supported(cl.Queue, context, out_of_order=True), floats(context, 0)
    buffer.fill(queue, 1, wait_for=[keep_busy(queue, kernels, 0.05)])
    assert buffer.read(queue, wait_for=(event for event in ()))[0] == 1


def test_shared_memory_is_checked_as_it_is_now(queue, kernels):
    shared = supported(cl.svm_empty, queue.context, 2, np.float32)
    shared[:] = 1
    kernels["add"](queue, shared, 1, global_size=2)
    cl.svm_copy(queue, out := array.array("f", [0, 0]), shared)
    assert out.tolist() == [2, 2]
    shared.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        kernels["add"](queue, shared, 1, global_size=2)


@on_both_kinds
def test_a_window_of_a_picture_goes_to_and_from_the_device_as_it_is(queue):
    picture = cl.pinned_empty(queue.context, (9, 8, 4), np.uint8)
    picture[...] = np.arange(288).reshape(9, 8, 4) % 251
    expected = picture.copy()
    expected[5:, :3] = picture[:4, 5:]
    for tile in (
        cl.Image(queue.context, (4, 3, 4), np.uint8),
        cl.Buffer(queue.context, (6, 6, 4), np.uint8)[2:, 3:],
    ):
        picture[5:, :3] = 0
        tile.enqueue_write(queue, picture[:4, 5:])
        event = tile.enqueue_read(queue, picture[5:, :3])
        event.wait()
        assert event._timed is None  # The host had no step of its own.
        np.testing.assert_array_equal(picture, expected)


@on_both_kinds
def test_a_stream_sees_what_any_queue_has_written(queue):
    buffer = cl.Buffer.copy_of(queue.context, bytes(100_000))
    with buffer.open(queue) as stream:
        assert stream.read(1) == b"\0"
        with cl.Queue(queue.context) as other:
            buffer.fill(other, 1)
            other.finish()
        assert stream.read(1) == b"\1"
        buffer.write(queue, b"\2" * 100_000)
        assert stream.read(1) == b"\2"


@on_both_kinds
def test_memory_that_the_host_may_only_write_can_be_mapped_for_that(queue):
    host, flags = np.ones((2, 2, 4), np.uint8), raw.CL_MEM_HOST_WRITE_ONLY
    for kind in (cl.Buffer, cl.Image):
        hidden, result = (
            kind.copy_of(queue.context, host, flags=flags),
            kind.copy_of(queue.context, host),
        )
        with hidden.map(queue, "w") as view:
            view[0] = 5
        hidden.copy_to(queue, result)
        assert result.read(queue)[:, 0, 0].tolist() == [5, 1]


def test_coarse_memory_is_handed_over_in_turn_between_queues(context, device):
    needs(device.opencl_version >= (2, 0) and device.svm_capabilities, "SVM")
    source = "kernel void copy(global int *to, global const int *from) { to[0] = from[0]; }"
    copy, shared = (
        cl.Program(context, source)["copy"],
        cl.svm_empty(context, 1, np.int32, fine=False),
    )
    shared[0] = 7
    pairs = [(cl.Queue(context), cl.Buffer(context, 1, np.int32)) for _ in range(2)]
    for _ in range(200):
        for queue, result in pairs:
            copy(queue, result, shared, global_size=1)
    assert [result.read(queue)[0] for queue, result in pairs] == [7, 7]


@on_both_kinds
def test_a_view_that_outlives_its_mapping_is_not_reused_for_the_next(queue):
    first, second = (cl.Buffer.copy_of(queue.context, np.full(2**20, n, "u1")) for n in (1, 2))
    with first.map(queue) as kept:
        kept[0] = 3
    for _ in range(2):
        with second.map(queue) as view:
            view[1] += 1
        del view
    assert (kept[:2].tolist(), second.read(queue, count=2).tolist()) == ([3, 1], [2, 4])


def test_fills_and_copies_have_twins_with_events(queue):
    buffer, image = (kind(queue.context, (2, 3, 4), np.uint8) for kind in (cl.Buffer, cl.Image))
    filled = [buffer.enqueue_fill(queue, 7), image.enqueue_fill(queue, 1)]
    image.enqueue_copy_from(queue, buffer.sub_buffer(0, 12), region=np.s_[:1], wait_for=filled)
    assert image.read(queue)[:, 0, 0].tolist() == [7, 1]
