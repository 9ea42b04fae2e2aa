"""Sub-buffers keep their data and may overlap, though on NVIDIA's driver they do neither."""

import functools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from support import LikeNvidia, isolated, keep_busy, kernels_for, needs_asynchrony, supported


@pytest.mark.parametrize("seed", range(4))
def test_any_use_of_sub_buffers_agrees_with_numpy(seed):
    needs_asynchrony()
    driver, rng = LikeNvidia(), random.Random(seed)
    queue = driver.queue() if seed % 2 else cl.Queue()
    add, step = kernels_for(queue.context)["add"], queue.device.mem_base_addr_align // 32
    for _ in range(40):
        model = np.arange(12 * step, dtype=np.float32)
        whole = cl.Buffer.copy_of(queue.context, model)
        parts = [(whole, model)]
        for _ in range(25):
            (part, view), action = rng.choice(parts), rng.randrange(12)
            if action < 3:
                start, stop = sorted(rng.sample(range(view.size // step + 1), 2))
                cut = part.sub_buffer(start * step, (stop - start) * step)
                parts.append((cut.new_ref() if action else cut, view[start * step : stop * step]))
            elif action < 7:
                add(queue, part, 1, global_size=view.size)
                view += 1
            elif action == 7:
                parts = [pair for pair in parts if pair[0] is whole or pair[0] is not part]
            elif action == 8:
                part.write(queue, [3, 4], start=1)
                part.fill(queue, 5, start=7, count=2)
                view[1:3], view[7:9] = [3, 4], 5
            elif action == 9:
                other, seen = rng.choice(parts)
                part.copy_to(queue, other, dest_start=1, count=step - 1)
                seen[1:step] = view[: step - 1]
            elif action == 10:
                part.migrate(queue, to_host=True)
                np.testing.assert_array_equal(part[1:9].read(queue), view[1:9])
            else:
                with part.map(queue) as mapped:
                    np.testing.assert_array_equal(mapped, view)
                    mapped[0] = view[0] = 9
        np.testing.assert_array_equal(whole.read(queue), model)
    assert not driver.overlaps


def test_a_sub_buffer_counts_until_the_driver_has_released_it():
    needs_asynchrony()
    queue = (driver := LikeNvidia()).queue()
    add, step = kernels_for(queue.context)["add"], queue.device.mem_base_addr_align // 32
    x, gate = xp.zeros(6 * step, np.float32, device=queue), cl.UserEvent(queue.context)
    queue.enqueue_barrier(wait_for=[gate])
    for start in range(1, 5):
        add(queue, x[start * step :][: 2 * step], 1, global_size=2 * step)
    gate.complete()
    assert x[::step].tolist() == [0, 1, 2, 2, 2, 1]
    assert (x[3 * step :].buffer.int_ptr != 0, driver.overlaps) == (True, [])


def test_what_is_written_to_a_sub_buffer_outlasts_it(queue, kernels):
    context, ones = queue.context, np.ones(1024, np.float32)
    for whole in (cl.Buffer(context, 1024, np.float32), cl.Buffer.copy_of(context, ones)):
        with whole.sub_buffer(0, 16) as part:
            part.fill(queue, 2)
            kernels["add"](queue, part, 1, global_size=16)
        queue.finish()
        assert whole.sub_buffer(0, 4).read(queue).tolist() == [3] * 4
        assert whole.read(queue)[:16].tolist() == [3] * 16


@isolated
def test_a_migration_may_wait_for_a_user_event(queue):
    needs_asynchrony()
    context, gate = queue.context, cl.UserEvent(queue.context)
    whole = cl.Buffer.copy_of(context, np.ones(4096, np.float32))
    shared = supported(cl.svm_empty, context, 4, np.float32)
    shared[:] = 1
    queue.enqueue_barrier(wait_for=[gate])
    for to_host in (False, True) * 20:
        whole.sub_buffer(1024, 4).migrate(queue, to_host=to_host)
        whole.migrate(queue, to_host=to_host)
        cl.enqueue_svm_migrate(queue, shared, to_host=to_host)
    gate.complete()
    assert whole.read(queue).sum() == 4096
    assert shared.sum() == 4


def test_what_a_copy_cannot_do_is_refused():
    queue = LikeNvidia().queue()
    source = "kernel void both(global float *x, global const float *y) { *x += *y; }"
    both, step = cl.Program(queue.context, source)["both"], queue.device.mem_base_addr_align // 32
    whole = cl.Buffer.copy_of(queue.context, np.ones(4 * step, np.float32))
    first, second = whole.sub_buffer(0, 2 * step), whole.sub_buffer(step, 2 * step)
    launch = functools.partial(both, queue, first, second, global_size=1)
    assert (second.offset, second.associated_memobject) == (4 * step, whole)
    for refused in (lambda: second.int_ptr, launch):
        with pytest.raises(cl.UnsupportedError, match="overlaps another"):
            refused()
    both(queue, second, whole.sub_buffer(3 * step, step), global_size=1)
    both(queue, second, whole.sub_buffer(step, 2 * step), global_size=1)
    assert first.read(queue)[step] == 4


def test_a_dropped_sub_buffer_stands_in_nobodys_way():
    needs_asynchrony()
    queue = (driver := LikeNvidia()).queue()
    kernels, step = kernels_for(queue.context), queue.device.mem_base_addr_align // 32
    whole = cl.Buffer(queue.context, 4 * step, np.float32)
    keep_busy(queue, kernels, 0.05)
    whole.sub_buffer(0, 2 * step).fill(queue, 1)
    assert (whole.sub_buffer(step, 2 * step).offset, driver.overlaps) == (4 * step, [])


def test_a_write_takes_its_turn_with_a_copy_that_another_queue_is_using():
    needs_asynchrony()
    queue = LikeNvidia().queue()
    kernels, step = kernels_for(queue.context), queue.device.mem_base_addr_align // 32
    whole = cl.Buffer.copy_of(queue.context, np.zeros(4 * step, np.float32))
    _, part = whole.sub_buffer(0, 2 * step), whole.sub_buffer(step, 2 * step)
    kernels["spin"](queue, part, 20_000_000, global_size=1)
    queue.flush()
    time.sleep(0.005)
    part.write(cl.Queue(queue.context), [7], start=1)
    assert part.read(queue)[1] == 7


@pytest.mark.parametrize("is_real", [False, True])
def test_a_copy_keeps_what_another_queue_writes_to_its_range(is_real):
    needs_asynchrony()
    queue = cl.Queue() if is_real else LikeNvidia().queue()
    kernels, step = kernels_for(queue.context), queue.device.mem_base_addr_align // 32
    whole = cl.Buffer.copy_of(queue.context, np.zeros(4 * step, np.float32))
    _, part = whole.sub_buffer(0, 2 * step), whole.sub_buffer(step, 2 * step)
    other = cl.Queue(queue.context)
    kernels["spin"](queue, part, 20_000_000, global_size=1)
    queue.flush()
    time.sleep(0.005)
    whole.write(other, [7], start=step + 1)
    assert whole.read(queue)[step:][:2].tolist() == [2, 7]


@pytest.mark.parametrize("is_real", [False, True])
def test_threads_lose_no_update_of_overlapping_sub_buffers(is_real):
    needs_asynchrony()
    queue = cl.Queue() if is_real else LikeNvidia().queue()
    add, step = kernels_for(queue.context)["add"], queue.device.mem_base_addr_align // 32
    whole = cl.Buffer.copy_of(queue.context, np.zeros(3 * step, np.float32))
    parts = [whole.sub_buffer(0, 2 * step), whole.sub_buffer(step, 2 * step), whole]

    def count(part):
        for _ in range(300):
            add(queue, part, 1, global_size=part.size)

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, parts))
    assert whole.read(queue)[::step].tolist() == [600, 900, 600]
