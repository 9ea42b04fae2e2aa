"""What NumPy's users write without thinking about it."""

import array

import numpy as np
import pytest

import cffi_cl.array as xp
from array_support import assert_same, both_patterns, data, queue_of


def agree(work, *hosts, kind="own"):
    """`work(module, *arrays)` gives a list of results, and may change its arrays."""
    arrays = [xp.asarray(host, device=queue_of(kind)) for host in hosts]
    with np.errstate(all="ignore"):
        expected = work(np, *hosts)
    for ours, theirs in zip([*work(xp, *arrays), *arrays], [*expected, *hosts], strict=True):
        assert isinstance(ours, xp.ndarray)
        assert_same(ours, np.asarray(theirs))


@pytest.mark.parametrize("is_fused", [False, True])
def test_a_computed_index_selects_a_view(is_fused):
    def change(a):
        a[a[:, 0].argmax()][0] = 99
        row = a[a[:, 1].argmin()]
        row -= 1
        taken = a.take(a[:, 0].argmax(), 0)
        taken += 5
        return [taken]

    agree(lambda m, a: (xp.fuse(change) if is_fused and m is xp else change)(a), data("i4", (3, 2)))


def test_what_is_made_from_a_total_leaves_it_alone():
    def work(_, a):
        total = a.sum()
        for made in (total.reshape(1), total[None], total.ravel()):
            made += 1
        return [total]

    agree(work, data("f4", 5))


def test_numpys_functions_that_call_methods_stay_on_the_device():
    def work(_, a):
        flat = np.reshape(a, 6)
        flat += 1
        taken = [np.take(a, [-7, 1, 9], mode=mode) for mode in ("wrap", "clip")]
        order, found = np.argsort(flat, kind="stable"), np.searchsorted(a[0, :1], a)
        return [*taken, np.take(a, [1], 1, out=a[:, :1]), order, found, a.reshape(3, 2, order="F")]

    agree(work, data("i4", (2, 3)))


def test_sequences_compare_by_element_and_large_numbers_are_infinite():
    def work(m, a):
        compared = [a == range(4), a != array.array("f", [0, 1, 0, 3]), a < 1e300]
        return [*compared, m.clip(a, -1e100, 1e100), a * -1e39, a + 10**40, a + 1e300j]

    agree(work, np.array([0, 1, 5, 3], np.float32))


def test_arange_counts_in_its_arguments_dtype():
    single, queue = np.float32, queue_of("own")
    for given in [(0, 1, single(0.01)), (0, single(0.3), 0.1), (0, 1, np.inf), (1, 5, None)]:
        assert_same(xp.arange(*given, device=queue), np.arange(*given))


def test_counts_may_be_on_the_device():
    agree(lambda m, a: [m.round(a / 8, a.min()), m.linspace(a[0], 9, a.max())], np.array([1, 3]))


def test_complex_numbers_and_sets_are_searched():
    parts = [np.nan, 1, -2]
    values = np.array([complex(a, b) for a in parts for b in parts], np.complex64)
    agree(lambda m, a: [m.searchsorted(m.sort(a), a), m.isin(a, a[3:5])], values)
    whole = xp.arange(4, device=queue_of("own"))
    assert xp.isin(whole, {1, 3}).tolist() == [False, True, False, True]
    with pytest.raises(ValueError, match="sorter"):
        xp.searchsorted(whole, 1, sorter=whole[:2])


@both_patterns
def test_a_broadcast_batch_of_matrices_is_not_copied(kind):
    a, b = data("f4", (3, 1, 24, 70)), data("f4", (1, 4, 70, 24), seed=1)
    agree(lambda _, x, y: [x @ y, x[::-1] @ y[0, ::2]], a, b, kind=kind)
    x, y = (xp.asarray(host, device=queue_of(kind)) for host in (a, b))
    (pool := xp.memory_pool(x.device)).clear()
    product = x @ y
    assert pool.idle_bytes < product.nbytes / 8


def test_a_snippet_may_return_early_and_leave_an_output_as_it_is():
    x = xp.arange(4, dtype=np.float32, device=queue_of("own"))
    kernel = xp.ElementwiseKernel(
        "if (x < 1) return; y += x; if (x > 2) return; z = 7;",
        inputs={"x": np.float32},
        outputs={"y": np.float32, "z": np.int32},
    )
    assert [part.tolist() for part in kernel(x)] == [[0, 1, 2, 3], [0, 7, 7, 0]]
    outs = xp.full_like(x, 10), xp.ones_like(x, np.int64)
    assert [part.tolist() for part in kernel(x, out=outs)] == [[10, 11, 12, 13], [1, 7, 7, 1]]
    add = xp.ElementwiseKernel("y += x;", inputs={"x": np.float32}, outputs={"y": np.float32})
    assert add(x, out=outs[0]).tolist() == [10, 12, 14, 16]


def test_a_shuffle_keeps_every_row():
    rng, host = xp.random.default_rng(0, device=queue_of("own")), np.arange(200).reshape(100, 2)
    rng.shuffle(rows := xp.asarray(host, device=queue_of("own")))
    assert rows.tolist() != sorted(rows.tolist()) == host.tolist()
    assert sorted(order := rng.permutation(100).tolist()) == list(range(100)) != order
    with pytest.raises(ValueError, match="negative"):
        rng.normal(0, [np.nan, -1])


def test_a_slices_buffer_ends_where_the_slice_does():
    x = xp.arange(50, dtype=np.uint8, device=queue_of("own"))
    with x[:3].buffer.open(x.device) as stream:
        assert stream.read() == bytes(range(3))
