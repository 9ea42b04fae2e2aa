"""KeyboardInterrupt is raised at each line, call and return in turn, and must break nothing.

Each scenario gives its work, and a check of the objects that the work used. The check runs while
the exception is still held, as it is at an interactive prompt.
"""

import collections
import contextlib
import linecache
import sys

import numpy as np

import cffi_cl as cl
import cffi_cl.array as xp
from support import (
    Discrete,
    Forward,
    Integrated,
    LikeNvidia,
    Watching,
    floats,
    isolated,
    kernels_for,
    needs_asynchrony,
    supported,
)


def is_polling(frame):
    return "_generated" in frame.f_code.co_filename and frame.f_code.co_name == "clGetEventInfo"


def interrupt_at(count, work):
    """The exception, or None if the work has fewer places."""
    left, entered, visits = count, set(), collections.Counter()

    def trace(frame, event, _):
        nonlocal left
        name = frame.f_code.co_filename
        if "cffi_cl" not in name or "/tests/" in name or "/proxy/" in name or is_polling(frame):
            return None
        if event == "line" and "with " in linecache.getline(name, frame.f_lineno):
            # Python raises nothing between the end of a block and the call of `__exit__`.
            if (place := (id(frame), frame.f_lineno)) in entered:
                return trace
            entered.add(place)
        if name.endswith("waiting.py"):  # Polling passes the same places any number of times.
            visits[frame.f_lineno, event] += 1
            if visits[frame.f_lineno, event] > 3:
                return trace
        if event != "exception" and (left := left - 1) == -1:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt as interrupt:
        return interrupt
    finally:
        sys.settrace(None)
    return KeyboardInterrupt() if left < 0 else None  # It landed in a finalizer.


def sweep(work, check):
    needs_asynchrony()
    ignored = []
    sys.unraisablehook = lambda event: ignored.append(event.exc_type)
    work()
    check()
    count = 0
    while interrupt := interrupt_at(count, work):
        try:
            check()
        except BaseException as error:
            raise error from interrupt
        count += 1
    assert count > 50
    assert set(ignored) <= {KeyboardInterrupt}


def each_kind_of_queue():
    return Forward().queue(), Discrete().queue(), Integrated().queue()


def check_works(queue, x):
    x.fill(queue, 5)
    kernels(queue)["add"](queue, x, 1, global_size=x.size)
    queue.finish(timeout=20)
    assert set(x.read(queue).tolist()) == {6}


def kernels(queue, built={}):  # noqa: B006
    return built.get(queue) or built.setdefault(queue, kernels_for(queue.context))


@isolated
def test_user_events():
    queue = Forward().queue()
    x, user_events = floats(queue.context, 0), []

    def work():
        for end in (cl.UserEvent.complete, cl.UserEvent.fail):
            user_events.extend(cl.UserEvent(queue.context) for _ in range(2))
            x.fill(queue, 1, wait_for=user_events[-2:])
            event = x.enqueue_fill(queue, 2)
            user_events[-1].complete()
            end(user_events[-2])
            with contextlib.suppress(cl.Error):
                event.wait()

    def check():
        for gate in user_events:
            with contextlib.suppress(cl.errors.InvalidOperation):
                gate.complete()
        user_events.clear()
        with contextlib.suppress(cl.errors.ExecStatusErrorForEventsInWaitList):
            queue.finish(timeout=20)
        check_works(queue, x)
        assert not queue._state.handles.is_postponing

    sweep(work, check)


def transfers(queue):
    context, other = queue.context, cl.Queue(queue.context)
    host, strided = np.zeros(4, np.float32), np.zeros(8, np.float32)[::2]
    x, wrapped = floats(context, 0, 0, 0, 0), cl.Buffer.wrap(context, host)

    def work():
        kernels(queue)["add"](queue, wrapped, 1, global_size=4)
        copied = wrapped.enqueue_copy_to(queue, x)
        x.enqueue_read(other, strided, wait_for=[copied])
        x.enqueue_write(other, np.ones(4, np.float32)).wait()
        x.write(queue, strided)

    def check():
        queue.finish(timeout=20)
        other.finish(timeout=20)
        host[:] = 1
        work()
        assert x.read(queue).tolist() == strided.tolist() == host.tolist() == [2] * 4

    sweep(work, check)


@isolated
def test_transfers_between_queues():
    transfers(Forward().queue())


@isolated
def test_transfers_on_a_discrete_device():
    transfers(Discrete().queue())


@isolated
def test_staged_transfers():
    queue = Discrete().queue()
    data = np.arange(1 << 19, dtype=np.float32)[::2]
    x = cl.Buffer(queue.context, data.size, np.float32)

    def work():
        x.write(queue, data)
        x.read(queue, np.empty(2 * data.size, np.float32)[::2])

    def check():
        x.write(queue, data[::-1])
        assert np.array_equal(x.read(queue, np.empty(2 * data.size, "f4")[::2]), data[::-1])

    sweep(work, check)


@isolated
def test_the_pool():
    queue = Forward().queue()
    other, add = cl.Queue(queue.context), kernels(queue)["add"]
    a, kept = xp.arange(8, dtype=np.float32, device=queue), []

    def work():
        kept.append(a + 1)
        add(queue, kept[-1], 1, global_size=8)
        kept.append((kept[-1] * 2).to_device(other))

    def check():
        fresh = [a + n for n in range(4)] + [xp.full(8, 3, "f4", device=other) for _ in range(4)]
        assert len({array._buffer for array in fresh + kept}) == len(fresh + kept)
        assert [float(array[1]) for array in fresh] == [1, 2, 3, 4, 3, 3, 3, 3]
        kept.clear()

    sweep(work, check)


@isolated
def test_elements_that_outlive_a_write():
    a, kept = xp.arange(8, dtype=np.int32, device=Forward().queue()), []

    def work():
        kept.append(a[3])
        a[3] = 0

    def check():
        a[3] = 9
        assert all(int(element) == 3 for element in kept)
        kept.clear()
        a[3] = 3

    sweep(work, check)


@isolated
def test_maps():
    for queue in each_kind_of_queue():
        context = queue.context
        x, wrapped = floats(context, 0, 0), cl.Buffer.wrap(context, np.zeros(2, np.float32))
        image = cl.Image(context, (2, 2, 4))

        def work(queue=queue, memories=(x, wrapped, image)):
            for memory in memories:
                with memory.map(queue) as view:
                    view[...] = 3

        def check(queue=queue, x=x, wrapped=wrapped, image=image):
            check_works(queue, x)
            check_works(queue, wrapped)
            image.fill(queue, 4)
            assert (image.read(queue) == 4).all()

        sweep(work, check)


@isolated
def test_coarse_svm():
    queue = (driver := Watching()).queue()
    other, add = cl.Queue(queue.context), kernels(queue)["add"]
    shared = supported(cl.svm_empty, queue.context, 4, np.float32, fine=False)
    driver.used = cl.raw.ffi.cast("void *", shared.ctypes.data)

    def work():
        add(queue, shared, 1, global_size=4)
        add(queue, shared, 1, global_size=4)
        add.enqueue(other, shared, 1, global_size=4).wait()
        add(queue, shared, 1, global_size=4)
        queue.finish()

    def check():
        queue.finish(timeout=20)
        other.finish(timeout=20)
        assert driver.used in driver.mapped
        shared[:] = 1
        work()
        assert (shared.tolist(), driver.faults) == ([5] * 4, [])

    sweep(work, check)


@isolated
def test_overlapping_sub_buffers():
    queue = LikeNvidia().queue()
    step, add = queue.device.mem_base_addr_align // 32, kernels(queue)["add"]
    whole = cl.Buffer.copy_of(queue.context, np.zeros(3 * step, np.float32))
    first = whole.sub_buffer(0, 2 * step)

    def work():
        add(queue, whole.sub_buffer(step, 2 * step), 1, global_size=2 * step)

    def check():
        whole.fill(queue, 1)
        work()
        assert (first.read(queue)[::step].tolist(), whole.read(queue)[-1]) == ([1, 2], 2)

    sweep(work, check)


@isolated
def test_profile():
    queue = Forward().queue()
    x, add = floats(queue.context, 0), kernels(queue)["add"]

    def work():
        with queue.profile() as profile:
            add(queue, x, 1, global_size=1)
            x.read(queue)
        return profile

    def check():
        check_works(queue, x)
        assert [span.name for span in work().spans] == ["add", "ReadBuffer"]

    sweep(work, check)


@isolated
def test_launches_whose_arguments_change():
    queue = Forward().queue()
    x, y, scale = floats(queue.context, 1), floats(queue.context, 1), kernels(queue)["scale"]
    ones = floats(queue.context, 1)

    def work():
        scale(queue, x, ones, 2, global_size=1)
        scale(queue, y, ones, 3.0, global_size=(1,))

    def check():
        for out, factor in [(x, 2), (y, 3.0), (y, 2), (x, 3.0)]:
            out.fill(queue, 0)
            scale(queue, out, ones, factor, global_size=1)
            assert out.read(queue).tolist() == [factor]

    sweep(work, check)
