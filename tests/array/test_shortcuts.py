"""What saves launches, waits and planning, and must change no result."""

import threading

import numpy as np
import pytest

import cffi_cl.array as xp
from array_support import assert_agree, assert_same, both, both_patterns, data, queue_of
from cffi_cl._base.containers import remember
from cffi_cl.array._compiler import lengths, planning
from cffi_cl.array._core import layout, unwritten
from cffi_cl.array._core.array import overlap
from support import Discrete, needs, scaled

LAUNCH, COPY, READ = "clEnqueueNDRangeKernel", "clEnqueueCopyBuffer", "clEnqueueReadBuffer"


@pytest.fixture
def counted():
    """A queue, and a function that gives the launches, copies and reads that some work takes."""
    driver = Discrete()

    def commands(work):
        driver.counts.clear()
        work()
        return tuple(driver.counts[name] for name in (LAUNCH, COPY, READ))

    return driver.queue(), commands


def test_an_element_is_copied_only_if_it_outlives_a_write(counted):
    queue, commands = counted
    a = xp.asarray(np.arange(8, dtype=np.int32), device=queue)
    assert commands(lambda: float(a[3])) == (0, 0, 1)
    assert commands(lambda: a.__setitem__(0, a[1] + 1)) == (2, 0, 0)
    kept = a[2]
    assert commands(lambda: (a.fill(7), a.fill(8))) == (2, 1, 0)
    assert int(kept) == 2


def _steps(module, a, kept, rng):
    """One random step, as a function of NumPy or of this package."""
    i, j, n = (int(k) for k in rng.integers(0, 6, 3))
    mask = module.asarray(np.arange(6) % 3 == i % 3, device=a.device)
    match int(rng.integers(9)):
        case 0 | 1 | 2:
            kept[int(rng.integers(len(kept)))] = a[i, j]
        case 3:
            a[i, j], a[j, i] = a[j, i], a[i, j]
        case 4:
            a[i] += a[i, j]
        case 5:
            a[:, j] = kept[n] - a[:, i]
        case 6:
            a[i][mask] = a[j, :2] + 1
        case 7:
            a[i, [j, n]] = kept[i]
        case 8:
            module.cumsum(a[i], dtype=a.dtype, out=a[j])


@pytest.mark.parametrize("seed", range(4))
def test_elements_keep_their_values_through_random_writes(seed):
    results = []
    for module, device in ((np, "cpu"), (xp, queue_of("own"))):
        rng, a = np.random.default_rng(seed), module.asarray(data("i4", (6, 6)), device=device)
        kept = [a[0, 0]] * (6 if seed % 2 else 60)
        for _ in range(scaled(300)):
            _steps(module, a, kept, rng)
        results.append([a, *kept])
    assert_same(results[1], results[0])


def test_an_element_is_apart_from_memory_that_is_handed_out(queue, kernels):
    for write in (
        lambda a: kernels["add"](queue, a, 1, global_size=4),
        lambda a: a.buffer.fill(queue, float(a[1]) + 1),
        lambda a: xp.fuse(lambda x: x.__iadd__(1))(a),
    ):
        a = xp.asarray(np.float32([1, 2, 3, 4]), device=queue)
        for _ in range(3):
            value, views = a.get()[1], [xp.broadcast_to(a[1], 2), a[1].view(np.float32), a[1][None]]
            element = a[1]
            write(a)
            assert float(element) == value != float(a[1])
            assert all((view.get() == value).all() for view in views)


def test_writing_an_element_leaves_its_array_alone(queue, kernels):
    host, a = both(queue, np.float32([1, 2, 3, 4]))
    for write in (
        lambda e: e.fill(9),
        lambda e: e.__setitem__((), 9),
        lambda e: xp.add(e, 6, out=e),
        lambda e: e.buffer.fill(queue, 9),
        lambda e: kernels["add"](queue, e, 6, global_size=1),
    ):
        write(element := a[2])
        assert float(element) == 9
        assert_same(a, host)


def test_an_element_keeps_its_value_while_another_thread_writes(queue):
    a, is_done = xp.zeros(4, np.int32, device=queue), threading.Event()

    def write():
        while not is_done.is_set():
            a.__iadd__(1)
            queue.finish()

    (thread := threading.Thread(target=write)).start()
    try:
        for _ in range(scaled(200)):
            element = a[3]
            assert int(element + 0) == int(element) == int(element + 0)
    finally:
        is_done.set()
        thread.join()


def test_indices_and_masks_are_looked_at_again_only_after_a_write(counted):
    queue, commands = counted
    x, index = (xp.asarray(np.int32(v), device=queue) for v in ([5, 6, 7, 8], [3, -4, 1]))
    mask, grid = x > 5, x.reshape(2, 2)
    assert [commands(lambda: x[index]) for _ in range(2)] == [(1, 0, 1), (1, 0, 0)]
    assert commands(lambda: x.__setitem__(mask, x[mask] * 2)) == (4, 0, 1)
    assert x[index].tolist() == [16, 5, 12]
    for shorter in (x[:3], grid):
        with pytest.raises(IndexError):
            shorter[index]
    mask[1] = False
    assert x[mask].tolist() == [14, 16]
    for write in (
        lambda i: i.__setitem__(0, 4),
        lambda i: xp.fuse(lambda i: i.__iadd__(1))(i),
        lambda i: i.buffer.fill(queue, 4),
    ):
        x[changed := index.copy()]
        write(changed)
        with pytest.raises(IndexError):
            x[changed]


def test_repeats_are_looked_for_again_only_after_a_write_or_for_another_axis(counted):
    queue, commands = counted
    x, index = xp.zeros(5, np.int32, device=queue), xp.asarray([3, -1, 0], device=queue)
    values = xp.asarray(np.int32([1, 2, 3]), device=queue)
    x[index] = values
    assert commands(lambda: x.__setitem__(index, values)) == (1, 0, 0)
    assert x.tolist() == [3, 0, 0, 1, 2]
    for expected in ([3, 0, 0, 2], [0, 0, 0, 3]):
        x[:] = 0
        x[:4][index] = values
        assert x[:4].tolist() == expected
        index[2] = 3
    x[index] = values
    assert x[3:].tolist() == [3, 2]
    known = len(unwritten.MEASURES)
    index = None
    assert len(unwritten.MEASURES) == known - 1


def test_indices_that_fit_by_construction_are_not_looked_at(counted):
    queue, commands = counted
    x = xp.asarray(np.int32([5, 0, 7, 6]), device=queue)
    makers = (lambda: xp.arange(-4, 4, 7, device=queue), x.argsort, lambda: xp.flatnonzero(x))
    for make in makers:
        index = make()
        assert commands(lambda: x[index[::-1]]) == (1, 0, 0)  # noqa: B023
        with pytest.raises(IndexError):
            x[:3][make()]
        (index := make())[0] = 4
        with pytest.raises(IndexError):
            x[index[:1]]
    with pytest.raises(IndexError):
        x[xp.searchsorted(xp.sort(x), x + 9)]


def test_neighbours_are_read_together_until_a_write(counted):
    queue, commands = counted
    host = np.arange(300, dtype=np.int32)
    a, seen = xp.asarray(host, device=queue), []
    assert commands(lambda: seen.extend(map(int, a))) == (0, 0, 2)
    assert seen == host.tolist()
    assert int(a.view(np.uint8)[-4]) == host.view(np.uint8)[-4]
    kept = a[-1]
    a += 1
    assert (int(a[-1]), int(kept)) == (300, 299)
    a.buffer.fill(queue, 0)
    assert int(a[-1]) == 0


def test_zeros_of_a_known_shape_are_still_checked_and_new(queue):
    for shape, wrong in ((3, 3.0), ((3, 2), (3.0, 2))):
        xp.zeros(shape, "f4", device=queue)[...] = 7
        assert_same(xp.zeros(shape, "f4", device=queue), np.zeros(shape, "f4"))
        with pytest.raises(TypeError, match="a shape is"):
            xp.zeros(wrong, "f4", device=queue)


@both_patterns
def test_long_masks_select(kind):
    values = data("i2", 80_001)
    x = xp.asarray(values, device=queue_of(kind))
    for mask in (values[:40_000] > 0, np.arange(40_000) == 20_000, np.zeros(40_000, bool)):
        ours = xp.asarray(mask, device=x.device)
        assert_same(x[:0:-2][ours], values[:0:-2][mask])
        assert_same(xp.flatnonzero(ours[1:]), np.flatnonzero(mask[1:]))


@both_patterns
def test_a_few_updates_of_a_large_array_count_as_a_write(kind):
    host = np.arange(2**21, dtype=np.int32).reshape(2, -1)
    x = xp.asarray(host, device=queue_of(kind))
    kept = x[1, 3]
    assert int(kept) == 2**20 + 3
    for a in (host, x):
        np.add.at(a, (1, [3, -1, 3]), a[1, 2:5])
        np.add.at(a, (0, 5), np.int32(1))
    assert (int(kept), int(x[1, 3])) == (2**20 + 3, host[1, 3])
    assert_same(x, host)


def test_many_integers_are_looked_up_in_a_narrow_set():
    for host, members in (
        (data("i1", 2**16, wide=True), [-128, -3, 5, 300]),
        (np.arange(2**16), [9]),
    ):
        for invert in (False, True):
            found = xp.isin(xp.asarray(host), members, invert=invert)
            assert_same(found, np.isin(host, members, invert=invert))


def test_each_bool_is_searched_for_on_its_own(queue):
    table, values = np.array([False, False, True, True, True]), data(bool, 100)
    found = xp.searchsorted(xp.asarray(table, device=queue), values)
    assert_same(found, np.searchsorted(table, values))


def test_a_roll_along_many_axes(queue):
    roll = ((1, -1, 4, 2, 1), (0, 1, 2, 3, 3))
    assert_agree(lambda m, a: m.roll(a, *roll), both(queue, data("i4", (2, 3, 3, 4))))


def test_a_new_array_inherits_nothing_with_its_block(queue):
    x = xp.asarray(np.int32([5, 6, 7]), device=queue)
    assert [x[x > limit].size for limit in (4, 5, 6, 7)] == [3, 2, 1, 0]


@both_patterns
def test_values_are_assigned_through_masks(kind):
    queue, rng = queue_of(kind), np.random.default_rng(1)
    for shape in [(1,), (37,), (5, 7), (scaled(40_000),)]:
        for share in (0, 0.3, 1):
            mask = rng.random(shape) < share
            for count in (mask.sum(), mask.sum() + 2, 1):

                def assigned(_, x, mask, values):
                    x[mask] = values[::-2]
                    return x

                hosts = (data("i4", shape), mask, data("i2", 2 * count))
                assert_agree(assigned, *(both(queue, host) for host in hosts))


def _bits(results):
    return [np.asarray(result).tobytes() for result in results]


@both_patterns
def test_a_plan_for_a_band_of_lengths_gives_the_bits_of_one_for_each(kind, monkeypatch):
    queue, rng = queue_of(kind), np.random.default_rng(2)
    host, x = both(queue, rng.random(scaled(70_000), np.float32))
    edges = [2, 3, 16, 17, 1023, 1024, 1025, 1031, 2048, 8193, 16384, 16385]
    sizes = [n for n in [*edges, *rng.integers(2, 35_000, 20).tolist()] if 2 * n < x.size]

    def work(x, n):
        (y := x.copy())[1 : n + 1] += x[:n]
        return [y, x[:n] * x[: 2 * n : 2], x[:n].max(), x[:n].sum(), x[:n] @ x[n:0:-1]]

    banded = [_bits(work(x, n)) for n in sizes]
    assert [bits[:3] for bits in banded] == [_bits(work(host, n)[:3]) for n in sizes]
    x._engine.plans.clear()
    monkeypatch.setattr(lengths, "planned", lambda _, how, operands, make: make(operands))
    assert banded == [_bits(work(x, n)) for n in sizes]


def test_a_triangular_loop_is_planned_once_for_each_band(queue, monkeypatch):
    x, planned, plan = xp.ones(128, np.float32, device=queue), [], planning.plan
    needs(x._engine.rules.has_int64, "64-bit integers")
    monkeypatch.setattr(planning, "plan", lambda *given: planned.append(1) or plan(*given))
    assert [float((x[:n] + 1).sum()) for n in range(65, 129)] == list(range(130, 258, 2))
    assert len(planned) == 2
    with pytest.raises(ValueError, match=r"\(100,\)"):
        xp.negative(x[:100], out=x[0, ...])


def test_views_said_to_be_apart_share_no_element(queue):
    rng, (host, a) = np.random.default_rng(3), both(queue, np.zeros((6, 8), np.int32))

    def item(extent):
        start, stop, step = *rng.integers(0, extent, 2), rng.choice([1, 2, -2, 3, 4])
        return start if rng.random() < 0.3 else slice(start, stop, step)

    for _ in range(1000):
        first, second = ((item(6), item(8), ...) for _ in range(2))
        assert overlap(a[first], a[second]) or not np.shares_memory(host[first], host[second])
    assert not overlap(a[:, 3], a[:, 2])
    assert overlap(a[:, 3], a.view(np.int16)[:, 7])


def test_shapes_broadcast_as_in_numpy():
    rng = np.random.default_rng(4)
    for _ in range(500):
        shapes = [tuple(rng.choice([0, 1, 1, 3, 3], n).tolist()) for n in rng.integers(0, 4, 3)]
        try:
            expected = np.broadcast_shapes(*shapes)
        except ValueError:
            with pytest.raises(ValueError, match="mismatch"):
                layout.broadcast_shapes(*shapes)
        else:
            assert layout.broadcast_shapes(*shapes) == expected


def test_a_slice_that_was_met_before_is_still_checked(queue):
    a = xp.empty(5, np.int32, device=queue)
    assert a[1:].shape == (4,)
    with pytest.raises(TypeError):
        a[1.0:]


def test_a_cache_keeps_its_newest_entries():
    table = {}
    for key in range(1000):
        remember(table, key, key, 100)
        assert len(table) <= 100
    assert list(table)[-90:] == list(range(910, 1000))
