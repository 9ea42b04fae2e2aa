"""Coarse-grained SVM is the device's for each command, and the host's at each event."""

import random
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import raw
from support import Watching, floats, keep_busy, kernels_for, supported


def coarse(context):
    array = supported(cl.svm_empty, context, 4, np.float32, fine=False)
    array[:] = 0
    return array


def pointer(array):
    return raw.ffi.cast("void *", array.ctypes.data)


def test_a_run_of_launches_hands_it_over_once():
    driver = Watching()
    queue = driver.queue()
    x, add = coarse(queue.context), kernels_for(queue.context)["add"]
    with cl.Recording(queue) as recording:
        add(recording, x, 1, global_size=4)
    driver.counts.clear()
    for launch in [recording, add.bind(x, 1, global_size=4)] * 5:
        launch(queue)
        add(queue, x[:2], 1, global_size=2)
    queue.finish()
    assert (driver.counts["clEnqueueSVMUnmap"], driver.counts["clEnqueueSVMMap"]) == (1, 1)
    assert x.tolist() == [20, 20, 10, 10]


def test_a_run_of_launches_is_checked_like_its_first():
    driver = Watching()
    queue = driver.queue()
    context, add = queue.context, kernels_for(queue.context)["add"]
    x, y, plain = coarse(context), coarse(context), floats(context, 0, 0, 0, 0)
    for target in (x, x, x[2:], plain, x, y, y, plain, x):
        add(queue, target, 1, global_size=2)
    for arguments in [(x.view(np.int32), 1), (x, "1"), (x,), (x, 1, 1)]:
        add(queue, x, 0, global_size=4)
        with pytest.raises(TypeError, match=r"add\(\)"):
            add(queue, *arguments, global_size=4)
    assert plain.read(queue).tolist() == y.tolist() == [2, 2, 0, 0]
    assert (x.tolist(), driver.faults) == ([4, 4, 1, 1], [])


@pytest.mark.parametrize("launches_before", [0, 2])
@pytest.mark.parametrize("way", ["__call__", "enqueue"])
def test_a_refused_launch_leaves_it_with_the_host(way, launches_before):
    driver = Watching()
    queue = driver.queue()
    x, add = coarse(queue.context), kernels_for(queue.context)["add"]
    for _ in range(launches_before):
        add(queue, x, 1, global_size=4)
        queue.finish()
    driver.counts.clear()
    driver.fail("clEnqueueNDRangeKernel", raw.CL_INVALID_WORK_GROUP_SIZE)
    with pytest.raises(cl.errors.InvalidWorkGroupSize):
        getattr(add, way)(queue, x, 1, global_size=4)
    assert (pointer(x) in driver.mapped, driver.counts["clWaitForEvents"] > 0) == (True, True)
    with pytest.raises(TypeError):
        add(queue, x, "1", global_size=4)
    assert (pointer(x) in driver.mapped, x[0], driver.faults) == (True, launches_before, [])


@pytest.mark.parametrize("is_gated", [False, True])
def test_memory_that_another_queue_is_using_is_handed_over_before_the_launch(is_gated):
    driver = Watching()
    queue = driver.queue()
    context, other, gate = queue.context, cl.Queue(queue.context), cl.UserEvent(queue.context)
    source = "kernel void both(global float *x, global const float *y) { x[0] += y[0] + 1; }"
    both, x, y = cl.Program(context, source)["both"], coarse(context), coarse(context)
    both(queue, x, y, global_size=1)
    queue.finish()
    ahead = gate if is_gated else keep_busy(other, kernels_for(context), 0.05)
    both.enqueue(other, coarse(context), y, global_size=1, wait_for=[ahead])
    for used in (x, y):
        driver.used = pointer(used)
        both(queue, x, y, global_size=1)
    gate.complete()
    queue.finish()
    assert (x[0], driver.faults) == (3, [])


def test_a_new_queue_that_follows_a_write_finds_it_with_the_host():
    queue = (driver := Watching()).queue()
    x, other = coarse(queue.context), floats(queue.context, 0)
    kernels_for(queue.context)["add"](queue, x, 1, global_size=4)
    other.write(queue, [1])
    cl.Queue(queue.context).finish()
    assert (pointer(x) in driver.mapped, x[0]) == (True, 1)


def test_another_threads_wait_in_the_middle_of_a_launch_hides_nothing(monkeypatch):
    queue = (driver := Watching()).queue()
    x, launch, waits = coarse(queue.context), driver.call, []

    def interleaved(name, *arguments):
        if name == "clEnqueueNDRangeKernel":
            waits.append(pool.submit(queue.finish))
            wait(waits, timeout=0.05)
        return launch(name, *arguments)

    add, driver.used = kernels_for(queue.context)["add"], pointer(x)
    with ThreadPoolExecutor() as pool, monkeypatch.context() as patch:
        patch.setattr(driver, "call", interleaved)
        add(queue, x, 1, global_size=4)
    queue.finish()
    assert (len(waits), pointer(x) in driver.mapped, driver.faults) == (1, True, [])


@pytest.mark.parametrize("seed", range(8))
def test_any_way_of_waiting_gets_it_back(seed):
    driver, rng = Watching(), random.Random(seed)
    first = driver.queue()
    context, add = first.context, kernels_for(first.context)["add"]
    queues, other = [first, cl.Queue(context)], cl.Buffer(context, 1, np.float32)
    arrays, counts = [coarse(context) for _ in range(3)], [0, 0, 0]
    last = {}
    waits = [
        cl.Queue.finish,
        other.read,
        lambda queue: queue.enqueue_marker().wait(),
        lambda queue: other.enqueue_fill(queue, 0).wait(),
        lambda queue: driver.clFinish(queue.handle),
    ]
    for _ in range(60):
        at, k, step = rng.randrange(2), rng.randrange(3), rng.random()
        if step < 0.65:
            driver.used, last[k] = pointer(arrays[k]), queues[at]
            (add if step < 0.55 else add.enqueue)(queues[at], arrays[k], 1, global_size=4)
            counts[k] += 1
        elif step < 0.9:
            rng.choice(waits)(queues[at])
            for ended in [k for k, queue in last.items() if queue is queues[at]]:
                assert pointer(arrays[ended]) in driver.mapped
                assert arrays[ended][0] == counts[ended]
        elif step < 0.95:
            queues[at].close() if rng.random() < 0.5 else None
            queues[at] = cl.Queue(context)
        else:
            driver.mapped.discard(pointer(arrays[k]))  # Its address may come up again.
            arrays[k], counts[k] = coarse(context), 0
            last.pop(k, None)
    assert not driver.faults
