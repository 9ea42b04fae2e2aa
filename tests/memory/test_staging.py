import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_array_equal

import cffi_cl as cl
from cffi_cl import raw
from cffi_cl._memory.host.ndarrays import pieces
from support import Discrete, needs_asynchrony

DATA = np.random.default_rng(0).integers(0, 2**31, 5_000_011, np.int32)


class Pinning(Discrete):
    pinned, cured_quirks = 0, frozenset(["late_allocation"])

    def clCreateBuffer(self, context, flags, size, *rest):
        self.pinned += size * bool(flags & raw.CL_MEM_ALLOC_HOST_PTR)
        return self.call("clCreateBuffer", context, flags, size, *rest)


@pytest.mark.any_driver
@given(data=st.data(), shape=npst.array_shapes(max_dims=4, min_side=1))
def test_pieces_are_a_flat_range_of_any_view(data, shape):
    view = (
        np.arange(np.prod(shape))
        .reshape(shape)
        .transpose(data.draw(st.permutations(range(len(shape)))))
    )
    start = data.draw(st.integers(0, view.size - 1))
    stop = data.draw(st.integers(start + 1, view.size))
    parts = list(pieces(view, start, stop))
    assert all(np.shares_memory(part, view) for part in parts)
    assert_array_equal(np.concatenate([part.ravel() for part in parts]), view.ravel()[start:stop])


def test_staging_is_made_on_need_and_bounded_however_many_threads_transfer():
    needs_asynchrony()
    api = Pinning()
    context = api.queue().context
    queues = [cl.Queue(context) for _ in range(10)]
    cl.Buffer(context, 4).write(queues[0], b"abcd")
    assert api.pinned == 0
    right = []

    def work(queue):
        buffer = cl.Buffer(context, DATA.size, DATA.dtype)
        buffer.write(queue, DATA)
        right.append(np.array_equal(buffer.read(queue), DATA))

    threads = [threading.Thread(target=work, args=(queue,)) for queue in queues]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 10
    assert 0 < api.pinned <= 64 << 20


def test_a_staged_transfer_keeps_the_queues_order():
    needs_asynchrony()
    queue = Discrete().queue()
    buffer, gate = cl.Buffer(queue.context, DATA.size, DATA.dtype), cl.UserEvent(queue.context)
    buffer.fill(queue, 7, wait_for=[gate])
    threading.Timer(0.05, gate.complete).start()
    buffer.write(queue, DATA[1:], start=1)
    buffer.fill(queue, 8, start=DATA.size - 1)
    assert_array_equal(buffer.read(queue), [7, *DATA[1:-1], 8])


def test_a_strided_array_is_not_copied_whole(queue):
    view = DATA[::2]
    for target in (queue, Discrete().queue()):
        buffer = cl.Buffer(target.context, view.size, view.dtype)
        tracemalloc.start()
        buffer.write(target, view)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < view.nbytes / 4
        assert_array_equal(buffer.read(target), view)


def test_an_error_midway_leaves_everything_usable():
    api = Pinning()
    queue = api.queue()
    buffer = cl.Buffer.copy_of(queue.context, DATA)
    buffer.write(queue, DATA)
    pinned = api.pinned
    for function, use in [
        ("clEnqueueWriteBuffer", buffer.write),
        ("clEnqueueReadBuffer", buffer.read),
    ]:
        api.fail(function, raw.CL_INVALID_VALUE)
        with pytest.raises(cl.errors.InvalidValue):
            use(queue, DATA.copy())
        queue.finish()
    buffer.write(queue, DATA)
    assert_array_equal(buffer.read(queue), DATA)
    assert api.pinned == pinned
