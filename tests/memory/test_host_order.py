"""A transfer sees the host's array as the commands before it leave it, whatever its layout."""

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import raw
from support import keep_busy, needs, needs_asynchrony, on_both_kinds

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


def test_a_small_write_follows_the_kernel_that_writes_its_array(kernels):
    needs_asynchrony()
    queue, host = cl.Queue(kernels.context), np.zeros(4, np.float32)
    wrapped, dest = cl.Buffer.wrap(queue.context, host), cl.Buffer(queue.context, 2, np.float32)
    keep_busy(queue, kernels, 0.05)
    wrapped.fill(queue, 7)
    dest.write(queue, host[1:3])
    assert dest.read(queue).tolist() == [7, 7]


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
