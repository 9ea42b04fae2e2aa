"""Planted mistakes are caught on the real device, and right programs are left alone."""

import inspect
import os
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl._checker import launch, shadows, unheard
from cffi_cl._driver import quirks
from support import (
    Discrete,
    Integrated,
    LikeNvidia,
    needs,
    needs_asynchrony,
    shared_between_tests,
    supported,
)

N = 100
STAND_INS = {"integrated": Integrated, "discrete": Discrete, "like_nvidia": LikeNvidia}
on_each_route = pytest.mark.parametrize("kernels", ["own", *STAND_INS], indirect=True)


@shared_between_tests
def _program(kind):
    with mock.patch.dict(os.environ, CFFI_CL_CHECK="1"):
        context = STAND_INS[kind]().queue().context if kind in STAND_INS else cl.Context()
    return cl.Program.from_file(context, Path(__file__).with_name("mistakes.cl"))


@pytest.fixture
def kernels(request):
    return _program(getattr(request, "param", "own"))


@pytest.fixture
def context(kernels):
    return kernels.context


def numbers(count=N):
    return np.arange(2, count + 2, dtype=np.float32)


def step_of(context):
    return context.devices[0].mem_base_addr_align // 32


# Each gives N floats for a kernel, and a function that reads them with all that lies around them.


def buffer(queue):
    x = cl.Buffer.copy_of(queue.context, numbers())
    return x, lambda: x.read(queue)


def write_only(queue):
    x = cl.Buffer.copy_of(queue.context, numbers(), access="w")
    return x, lambda: x.read(queue)


def sub_buffer(queue):
    step = step_of(queue.context)
    whole = cl.Buffer.copy_of(queue.context, numbers(step + 2 * N))
    return whole.sub_buffer(step, N), lambda: whole.read(queue)


def wrapped(queue):
    whole = numbers(3 * N)
    return cl.Buffer.wrap(queue.context, whole[N : 2 * N]), lambda: queue.finish() or whole.copy()


def array(queue):
    x = xp.asarray(numbers(), device=queue)
    return x, x.get


def array_start(queue):
    whole = xp.asarray(numbers(2 * N), device=queue)
    return whole[:N], whole.get


def shared(queue, make=cl.svm_empty, **options):
    x = supported(make, queue.context, N, np.float32, **options)
    x[:] = numbers()
    return x, lambda: queue.finish() or np.array(x)


def coarse(queue):
    return shared(queue, fine=False)


def unified(queue):
    return shared(queue, cl.usm_empty)


MEMORIES = [buffer, write_only, sub_buffer, wrapped, array, array_start, shared, coarse, unified]


def fault_of(queue, action, *arguments, **options):
    """A slow launch leaves its fault to the next wait."""
    with pytest.raises(cl.KernelFault) as caught:
        action(*arguments, **options)
        queue.finish()
    return caught.value


def check_both_ends(queue, kernels, memory):
    x, read = memory(queue)
    before = read()
    for at, words in [
        (N, "1 element past the end"),
        (N + 49, "50 elements past the end"),
        (-1, "1 element before the start"),
        (-7, "7 elements before the start"),
    ]:
        fault = fault_of(queue, kernels["poke"], queue, x, at, global_size=1)
        assert (fault.kernel, fault.parameter, fault.index) == ("poke", "x", at)
        assert f"kernel poke wrote {words} of `x`, which has {N} elements" in str(fault)
    assert np.array_equal(read(), before)
    for at in (0, N - 1):
        kernels["poke"](queue, x, at, global_size=1)
    assert np.diff(np.flatnonzero(read() != before)).tolist() == [N - 1]


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_write_outside_is_caught_and_damages_nothing(queue, kernels, memory):
    check_both_ends(queue, kernels, memory)


@pytest.mark.parametrize("kernels", STAND_INS, indirect=True)
@pytest.mark.parametrize("memory", [sub_buffer, wrapped])
def test_also_where_memory_moves_around_a_launch(queue, kernels, memory):
    check_both_ends(queue, kernels, memory)


@pytest.mark.parametrize(
    ("name", "dtype", "size", "at"), [("poke_byte", np.uint8, 7, 7), ("poke_vector", "f4", 12, 4)]
)
def test_elements_are_those_of_the_parameter(queue, kernels, name, dtype, size, at):
    x = cl.Buffer(queue.context, size, dtype)
    assert fault_of(queue, kernels[name], queue, x, at, global_size=1).index == at


def test_an_empty_buffer_has_no_first_element(queue, kernels):
    x = cl.Buffer(queue.context, 0, np.float32)
    assert fault_of(queue, kernels["poke"], queue, x, 0, global_size=1).index == 0


def test_an_update_or_a_copy_out_of_range_shows(queue, kernels):
    (x, _), (y, read) = buffer(queue), buffer(queue)
    fault = fault_of(queue, kernels["twice"], queue, x, global_size=128)
    assert "it changed x[100] to x[127]" in str(fault)
    fault = fault_of(queue, kernels["copy"], queue, x, y, global_size=N + 1)
    assert (fault.parameter, fault.index) == ("y", N)
    assert np.array_equal(read(), 2 * numbers())


def test_an_overrun_that_is_longer_than_the_zone_says_so(queue, kernels):
    fault = fault_of(queue, kernels["twice"], queue, buffer(queue)[0], global_size=1 << 16)
    assert "at least 16384 elements past the end" in str(fault)


def test_a_write_to_read_only_memory_is_caught_and_undone(queue, kernels):
    context, frozen = queue.context, numbers()
    frozen.flags.writeable = False
    for name, x in [
        ("poke", cl.Buffer.copy_of(context, frozen, access="r")),
        ("poke_const", cl.Buffer.wrap(context, frozen)),
    ]:
        fault = fault_of(queue, kernels[name], queue, x, 37, global_size=1)
        assert "wrote to x[37], but `x` is read-only" in str(fault)
        assert np.array_equal(x.read(queue), numbers())


def test_casting_const_away_from_writable_memory_is_no_mistake(queue, kernels):
    x, read = buffer(queue)
    kernels["poke_const"](queue, x, 37, global_size=1)
    assert read()[37] == 1
    assert fault_of(queue, kernels["poke_const"], queue, x, N, global_size=1).index == N


def test_a_large_buffer_and_its_parts_have_their_exact_sizes(queue, kernels):
    count, step = 100_001, step_of(queue.context)
    whole = cl.Buffer.copy_of(queue.context, numbers(count))
    parts = [whole.sub_buffer(step, count - step), whole.sub_buffer(0, count - 1)]
    for x in whole, *parts, xp.zeros(count, dtype=xp.float32, device=queue):
        for at in -1, x.size:
            assert fault_of(queue, kernels["poke"], queue, x, at, global_size=1).index == at
    kernels["through"](queue, whole, parts[0], step, global_size=1)
    expected = numbers(count)
    expected[[0, step]] = 6, 5
    assert np.array_equal(whole.read(queue), expected)


def test_a_large_aligned_array_is_guarded_where_it_lies(queue, kernels, monkeypatch):
    monkeypatch.setenv("CFFI_CL_CHECK", "1")
    host = cl.aligned_empty(count := 100_001, np.float32)
    host[:] = numbers(count)
    x, part = cl.Buffer.wrap(queue.context, host), cl.Buffer.wrap(queue.context, host[:-1])
    for memory, at in (x, -1), (x, count), (part, count - 1):
        assert fault_of(queue, kernels["poke"], queue, memory, at, global_size=1).index == at
    assert np.array_equal(host, numbers(count))
    monkeypatch.setattr(shadows.Shadows, "_copy", None)
    if queue.context.shares_host_memory:
        kernels["poke"](queue, x, 5, global_size=1)
        assert host[5] == 1


def test_a_write_to_read_only_shared_memory_is_caught(queue, kernels):
    x = shared(queue)[0]
    x.flags.writeable = False
    assert fault_of(queue, kernels["poke_const"], queue, x, 3, global_size=1).index == 3


def test_each_way_to_launch_names_its_line(queue, kernels):
    x, poke = buffer(queue)[0], kernels["poke"]
    bound = poke.bind(x, N, global_size=1)
    with cl.Recording(queue) as recording:
        poke(recording, x, 0, global_size=1)
        bound(recording)
    for way in [
        lambda: poke(queue, x, N, global_size=1),
        lambda: poke.enqueue(queue, x, N, global_size=1),
        lambda: bound(queue),
        lambda: bound.enqueue(queue),
        lambda: recording.enqueue(queue),
        lambda: recording(queue),
    ] * 2:
        fault = fault_of(queue, way)
        assert (fault.filename, fault.lineno) == (__file__, way.__code__.co_firstlineno)
        assert inspect.getsource(way).strip() in str(fault)
    assert str(fault).endswith(": bound(recording)")


def test_an_array_in_a_fused_call_has_its_exact_size(queue, kernels):
    @xp.fuse
    def work(x, at):
        y = x + 1
        kernels["poke"](queue, y, at, global_size=1)
        return y * 2

    x = array(queue)[0]
    for _ in range(3):
        assert work(x, 0).get()[:2].tolist() == [2, 8]
        assert fault_of(queue, work, x, N).index == N


def test_new_memory_shows_that_it_was_never_written(queue):
    assert np.isnan(cl.Buffer(queue.context, 5, np.float32).read(queue)).all()
    xp.asarray(numbers(), device=queue)  # The pool keeps its block for the next.
    assert xp.empty(N, dtype=xp.int32, device=queue).get().tolist() == [-1] * N
    assert np.isnan(supported(cl.svm_empty, queue.context, 5, np.float32)).all()
    host = np.zeros(5, np.float32)
    if "cl_intel_unified_shared_memory" in queue.device.extensions:
        cl.svm_copy(queue, host, cl.usm_device_empty(queue.context, 5, np.float32))
        assert np.isnan(host).all()


@on_each_route
def test_arguments_that_share_memory_still_do(queue, kernels):
    context, step = queue.context, step_of(queue.context)
    is_apart = quirks.OVERLAPPING_SUB_BUFFERS in queue.device.quirks
    needs(queue.device._svm_bits or not is_apart, "a way to overlap two shadows")
    whole, host = cl.Buffer.copy_of(context, numbers(2 * step)), numbers(2 * step)
    kernels["through"](queue, whole, whole, 0, global_size=1)
    assert whole.read(queue)[0] == 6
    whole.fill(queue, 0)
    kernels["through"](queue, whole, whole.sub_buffer(step, 4), step, global_size=1)
    assert whole.read(queue)[[0, step]].tolist() == [6, 5]
    at = 1 if queue.device._svm_bits else step
    pair = cl.Buffer.wrap(context, host), cl.Buffer.wrap(context, host[at:])
    kernels["through"](queue, *pair, at, global_size=1)
    queue.finish()
    assert host[[0, at]].tolist() == [6, 5]
    assert fault_of(queue, kernels["through"], queue, *pair, 2 * step, global_size=1).index


def test_neighbours_in_one_buffer_are_guarded_from_each_other(queue, kernels):
    step = step_of(queue.context)
    whole = cl.Buffer.copy_of(queue.context, numbers(2 * step))
    halves = whole.sub_buffer(0, step), whole.sub_buffer(step, step)
    assert fault_of(queue, kernels["through"], queue, *halves, step, global_size=1).index == step
    assert whole.read(queue)[step] == step + 2


def test_stored_pointers_stay_valid_and_their_memory_is_guarded(queue, kernels):
    x, read = shared(queue)
    table = cl.svm_empty(queue.context, 1, np.uint64)
    kernels["link"](queue, table, x, global_size=1)
    kernels["follow"].bind(table, 3, global_size=1, indirect=[x])(queue)
    assert read()[3] == 7
    fault = fault_of(queue, kernels["follow"].bind(table, N, global_size=1, indirect=[x]), queue)
    assert (fault.parameter, fault.index) == ("indirect[0]", N)


@pytest.mark.parametrize("out_of_order", [False, True])
def test_behind_a_user_event_the_next_wait_raises(context, kernels, out_of_order):
    needs_asynchrony()
    queue = supported(cl.Queue, context, out_of_order=out_of_order)
    (x, read), gate = buffer(queue), cl.UserEvent(context)
    event = kernels["twice"].enqueue(queue, x, global_size=N, wait_for=[gate])
    event = kernels["twice"].enqueue(queue, x, global_size=N + 1, wait_for=[event])
    kernels["twice"](queue, x, global_size=N, wait_for=[event])
    gate.complete()
    assert fault_of(queue, int).index == N
    assert np.array_equal(read(), 8 * numbers())
    assert unheard.take() == []


def test_a_failed_user_event_is_no_fault(context, kernels):
    needs_asynchrony()
    queue, gate = cl.Queue(context), cl.UserEvent(context)
    kernels["twice"](queue, buffer(queue)[0], global_size=N, wait_for=[gate])
    gate.fail()
    with pytest.raises(cl.errors.ExecStatusErrorForEventsInWaitList):
        queue.finish(timeout=30)
    assert unheard.take() == []


def test_queues_that_write_parts_of_one_buffer_lose_nothing(context, kernels):
    needs_asynchrony()
    count, gate = 1 << 14, cl.UserEvent(context)
    x, queues = cl.Buffer.copy_of(context, numbers(2 * count)), [cl.Queue(context) for _ in "ab"]
    for offset, queue in zip((0, count), queues, strict=True):
        for _ in range(4):
            kernels["twice"](queue, x, global_size=count, global_offset=offset, wait_for=[gate])
    gate.complete()
    queues[1].finish()
    assert np.array_equal(x.read(queues[0]), 16 * numbers(2 * count))


def test_threads_lose_no_atomic_update(queue, kernels):
    total = cl.Buffer.copy_of(queue.context, np.zeros(1, np.int32))

    def work():
        own = cl.Queue(queue.context)
        for _ in range(20):
            kernels["count"](own, total, global_size=8)
        own.finish()

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total.read(queue)[0] == 3 * 20 * 8


def test_a_kernel_may_wait_for_the_host(queue, kernels, monkeypatch):
    needs(queue.device.kind == "cpu", "atomics that are sure to reach the host")
    flag = supported(cl.svm_empty, queue.context, 2, np.int32, atomics=True)
    monkeypatch.setattr(queue.context._state.attached[launch._Turns], "patience", 0.01)
    flag[:] = 0
    kernels["await_flag"](queue, flag, global_size=1)
    flag[0] = 3
    queue.finish()
    assert flag[1] == 3


def test_a_profile_and_an_event_tell_of_the_kernel_alone(queue, kernels):
    x = buffer(queue)[0]
    with queue.profile() as profile:
        event = kernels["twice"].enqueue(queue, x, global_size=N)
    assert [span.name for span in profile.spans] == ["twice"]
    assert event.command_type == cl.raw.CL_COMMAND_NDRANGE_KERNEL
