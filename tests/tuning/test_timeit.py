import time

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl._tuning import timing
from support import floats, shared_between_tests, supported


@shared_between_tests
def add_for(context):
    return cl.Program(context, "kernel void add(global float *x) { *x += 1; }")["add"]


@pytest.mark.parametrize("options", [{}, {"profiling": True}, {"out_of_order": True}], ids=str)
def test_any_launch_is_timed_on_any_queue(context, options):
    queue, x = supported(cl.Queue, context, **options), floats(context, 0)
    bound = add_for(context).bind(x, global_size=1)
    with cl.Recording(queue) as twice:
        bound(twice)
        bound(twice)
    for launch in (bound, twice, lambda queue: add_for(context)(queue, x, global_size=1)):
        found = cl.timeit(launch, queue, repeat=3, warmup=2)
        assert (len(found.times), 0 <= found.fastest <= found.median) == (3, True)
    assert x.read(queue).tolist() == [(3 + 2) * 4]


def test_a_runs_time_is_that_of_its_own_commands(context):
    queue, x, events = cl.Queue(context, profiling=True), floats(context, 0), []

    def launch(queue):
        events.append([add_for(context).enqueue(queue, x, global_size=1) for _ in range(2)])
        time.sleep(0.001)

    found = cl.timeit(launch, queue, repeat=3)
    assert found.times == pytest.approx([a.duration + b.duration for a, b in events[1:]])


@pytest.mark.parametrize(("each", "runs"), [(1 / 64, 64), (10, 5), (1e-6, 1000)])
def test_the_runs_fill_the_time(queue, monkeypatch, each, runs):
    done = []

    def device_times(launch, queue, count):
        done.extend([each] * count)
        return [each] * count

    monkeypatch.setattr(timing, "device_times", device_times)
    monkeypatch.setattr(timing, "perf_counter", lambda: sum(done))
    assert len(cl.timeit(lambda _: None, queue, seconds=1).times) == runs


def test_mistakes_are_named(queue):
    x = cl.Buffer(queue.context, 1, np.float32)
    with pytest.raises(TypeError, match=r"kernel\.bind"):
        cl.timeit(add_for(queue.context), queue)
    with pytest.raises(ValueError, match="no command on this queue"):
        cl.timeit(lambda _: x.fill(cl.Queue(queue.context), 0), queue)
    with pytest.raises(ValueError, match="repeat=0"):
        cl.timeit(lambda queue: x.fill(queue, 0), queue, repeat=0)
