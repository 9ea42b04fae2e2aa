"""Writes through indices that repeat: assignment keeps the last value, and `ufunc.at` them all."""

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import REAL, assert_agree, assert_same, both, both_patterns, data, queue_of
from support import scaled


def skewed(count, extent):
    """Half of the indices are one place, by either of its names."""
    rng = np.random.default_rng(extent)
    spread = rng.integers(-extent, extent, count)
    return np.where(rng.random(count) < 0.5, spread, rng.choice([2, 2 - extent], count))


@both_patterns
@pytest.mark.parametrize(("count", "extent"), [(2000, 9), (2000, 100_003), (scaled(70_001), 5000)])
def test_the_last_value_for_a_repeated_index_stays(kind, count, extent):
    def assign(_, a, index, values):
        a[index] = values
        a[index] += 1
        a[a % 5] = a[::-1]
        a[extent % 3 :].reshape(3, -1)[::-1][index % 3, index % (extent // 3)] -= values
        return a

    arrays = (np.zeros(extent, "i4"), skewed(count, extent), np.arange(count, dtype="i4"))
    assert_agree(assign, *(both(queue_of(kind), host) for host in arrays))


@both_patterns
@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [(np.add, REAL), (np.subtract, "u4"), (np.maximum, "f4"), (np.add, "c8"), (np.add, "i1")],
)
def test_every_update_of_a_crowded_element_counts(kind, ufunc, dtype):
    def update(_, a, index, values):
        ufunc.at(a, (index, slice(None)), values)
        return a

    count = scaled(20_001)
    arrays = (data(dtype, (9001, 2)), skewed(count, 9001), data(dtype, (count, 1), 1))
    assert_agree(update, *(both(queue_of(kind), host) for host in arrays))


@both_patterns
def test_updates_keep_the_signs_of_zeros_and_read_their_operands_first(kind):
    host, x = both(queue_of(kind), np.float32([-0.0, -0.0, 0.0, 1, 2, np.nan]))
    for a in (host, x):
        np.add.at(a, [0, 0, 2, 2, 5, 5] * 99, np.float32(-0.0))
        np.add.at(a, [4, 3, 4], a[2:5])
    assert_same(x, host)
    assert np.signbit(x[:3].get()).tolist() == [True, True, False]


def test_a_replayed_assignment_follows_its_indices():
    @xp.fuse
    def assign(a, index, values):
        a[index] = values

    for seed in range(4):
        host, index, values = np.zeros(7, "i4"), data("i8", 40, seed) % 7, np.arange(40, dtype="i4")
        assign(x := xp.asarray(host), xp.asarray(index), xp.asarray(values))
        host[index] = values
        assert_same(x, host)
    assert "is replayed" in assign.explain(x, xp.asarray(index), xp.asarray(values))


@pytest.mark.parametrize(
    "use",
    [
        lambda x, places, values: xp.put(x, places, values),
        lambda x, places, values: xp.add.at(x, places, values),
        lambda x, places, values: xp.bincount(places, values),
        lambda x, places, values: xp.polyfit(x, values, 1),
    ],
)
def test_values_of_another_queue_are_refused(use):
    queue, count = queue_of("own"), 1 << 13
    x, places = (xp.asarray(np.arange(count, dtype=t), device=queue) for t in ("f4", "i4"))
    values = xp.asarray(np.ones(count, "f4"), device=cl.Queue(queue.context))
    with pytest.raises(ValueError, match="different queues"):
        use(x, places, values)
