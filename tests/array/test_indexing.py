"""Indexing, assignment, views, creation and joining."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import (
    HAS_FP64,
    REAL,
    assert_agree,
    assert_same,
    both,
    broadcastable,
    data,
    dtypes,
    examples,
    pairs,
    queue_of,
    seeds,
    shapes,
)
from support import driver, needs

INT = np.dtype(np.int32)


@st.composite
def keys(draw, shape):
    """An index that mixes every kind of item, for the host and for the device."""
    rng = np.random.default_rng(draw(seeds))
    common, items, axis = draw(st.sampled_from([(2,), (4,), (2, 3), (0,), ()])), [], 0
    while axis < len(shape) and draw(st.integers(0, 5)) < 5:
        kind, extent = draw(st.sampled_from("aaassimmn.b")), shape[axis]
        if kind == "a":
            size = draw(broadcastable(common))
            items.append(rng.integers(-extent, extent or 1, size).astype(rng.choice(["i8", "i1"])))
        elif kind == "m":
            items.append(rng.random(shape[axis : axis + draw(st.integers(1, 2))]) < 0.5)
        elif kind == "." and not any(item is ... for item in items):
            items.append(...)
            axis += draw(st.integers(0, 1))
        else:
            simple = {"s": st.slices(extent), "i": st.integers(-extent, extent), "b": st.booleans()}
            items.append(draw(simple.get(kind, st.none())))
        axis += items[-1].ndim if kind == "m" else kind in "asi"
    moves = [isinstance(item, np.ndarray) and draw(st.booleans()) for item in items]
    queue = queue_of("own")
    return tuple(items), tuple(
        xp.asarray(item, device=queue) if move else item
        for item, move in zip(items, moves, strict=True)
    )


@examples(40)
@given(st.data())
def test_basic_indices_and_assignment(draw):
    x = draw.draw(pairs(queue_of("own"), INT))
    key = draw.draw(hnp.basic_indices(x[0].shape, allow_newaxis=True))
    assert_agree(lambda _, a: a[key], x)
    value = draw.draw(pairs(queue_of("own"), INT, broadcastable(np.shape(x[0][key]))))
    assert_agree(lambda _, a, b: a.__setitem__(key, b) or a, x, value)


@examples(40)
@given(st.data())
def test_array_indices_and_assignment(draw):
    queue = queue_of("own")
    x = draw.draw(pairs(queue, INT, shapes(1, 4)))
    key = draw.draw(keys(x[0].shape))
    assert_agree(lambda _, a, key: a[key], x, key)
    try:
        shape = x[0][key[0]].shape
    except IndexError:
        shape = ()
    value = draw.draw(pairs(queue, INT, broadcastable(shape)) | st.just(7))
    assert_agree(lambda _, a, key, b: a.__setitem__(key, b) or a, x, key, value)


def test_a_bad_index_is_named_and_nothing_is_written():
    queue = queue_of("own")
    x = xp.zeros((3, 4), INT, device=queue)
    for index in ([0, 4], xp.asarray([0, 4], device=queue), xp.asarray([4], "u8", device=queue)):
        with pytest.raises(IndexError, match="index 4 is out of bounds for axis 1 with size 4"):
            x[:, index] = 1
    for key in ([-4], 1.0, [0.5], [True, False], (0, 0, 0), ([0, 1], [0, 1, 2]), (..., ...)):
        with pytest.raises(IndexError):
            x[key] = 1
    with pytest.raises(ValueError, match="shape"):
        x[x == 0] = [1, 2]
    with pytest.raises(OverflowError):
        x[0] = 2**31
    assert not x.any()


@examples(40)
@given(st.data())
def test_reshape_is_a_view_exactly_when_numpys_is(draw):
    host, x = draw.draw(pairs(queue_of("own"), INT, shapes(1, 4, min_side=6)))
    sizes = list(host.shape)
    at = draw.draw(st.integers(0, host.ndim - 1))
    sizes[at : at + 2] = draw.draw(st.sampled_from([[-1], [2, -1], [-1, 1], [-1, 3]]))

    def reshaped_and_cleared(_, a):
        other = a.reshape(sizes)
        before = other.copy()
        other[...] = 0
        return before, a

    assert_agree(reshaped_and_cleared, (host, x))


MANIPULATIONS = {
    "views": lambda m, a: [
        *(a.T, a.mT, a.transpose(1, 0, 2), m.moveaxis(a, (0, 1), (-1, 0)), a.swapaxes(0, 1)),
        *(m.flip(a), m.flip(a, 1), m.expand_dims(a, (0, -1)), a[:, :1].squeeze(1), a.squeeze()),
        *(a.ravel(), a.flatten(), a.real, a.imag, a.conj(), a.diagonal(1), a.diagonal(-1)),
        *(m.broadcast_to(a, (2, *a.shape)), *m.broadcast_arrays(a, a[..., :1]), *a[:2]),
    ],
    "joins": lambda m, a: [
        *(m.concat([a, a[:1]]), m.concat([a, a], axis=-1), m.concat([a, a.T], axis=None)),
        *(m.stack([a, a], axis=1), m.concat([a, a.astype(bool)]), m.tile(a, (2, 1))),
        *(m.roll(a, 2), m.roll(a, (-1, 7), (0, 2)), m.repeat(a, 2, axis=1), m.repeat(a, 0)),
    ],
    "choices": lambda m, a: [
        *(m.take(a, [0, -1], axis=1), m.take(a, [[0]]), *m.nonzero(a), m.tril(a), m.triu(a, 1)),
        m.take_along_axis(a, np.zeros((1, 2, 1), int), axis=1),
        *(m.repeat(a[0, 0], np.arange(a.shape[2]) % 3), *m.meshgrid(a[0, 0], a[0, :, 0])),
        *(m.diff(a, n=2), m.diff(a, axis=0, prepend=a[:1], append=a[0, 0, 0])),
    ],
}


@pytest.mark.parametrize("group", MANIPULATIONS)
@examples(3)
@given(st.data())
def test_manipulation(group, draw):
    x = draw.draw(pairs(queue_of("own"), shape=shapes(3, 3, min_side=2)))
    assert_agree(MANIPULATIONS[group], x)


@examples(8)
@given(dtypes, shapes())
def test_creation(dtype, shape):
    def made(m, like):
        on = {"device": like.device} if m is xp else {}
        filled = [m.zeros(shape, dtype, **on), m.ones_like(like), m.full(shape, 2.5, **on)]
        filled += [
            m.full_like(like, 3),
            m.zeros_like(like, dtype=bool),
            m.eye(3, 4, 1, dtype, **on),
        ]
        assert (m.empty_like(like).shape, m.empty(2, dtype, **on).dtype) == (shape, dtype)
        return filled

    assert_agree(made, both(queue_of("own"), data(dtype, shape)))


def test_ranges():
    def ranges(m, on):
        return [
            *(m.arange(5, **on), m.arange(3, -9, -4, **on), m.arange(3, 3, **on)),
            *(m.arange(0.1, 1, 0.1, **on), m.arange(1, 40, 0.7, dtype="f4", **on)),
            *(m.arange(2**62, 2**62 + 3, **on), m.arange(9, 0, -2, dtype="u1", **on)),
            *(m.linspace(0, 1, 7, **on), m.linspace(-1, 1, 9, endpoint=False, dtype="f4", **on)),
            *(m.linspace(-3, 3, 5, dtype=int, **on), m.linspace(2, 3, 1, **on)),
            *(m.linspace(0, 1j, 3, **on), m.linspace(0, 1, 0, **on)),
            m.linspace([0, 1], m.asarray([[2], [5]], **on), 5, **on),
            m.linspace(m.asarray([4, 1, 2], "f4", **on).min(), 2, 3),
        ]

    # NumPy spaces even float32 in float64.
    assert_agree(ranges, ({}, {"device": queue_of("own")}), ulps=0 if HAS_FP64 else 2, scale=1)


def test_structs_their_fields_and_other_dtypes_of_the_same_bytes():
    body = cl.struct_dtype("Body", {"place": "float3", "mass": REAL, "kind": np.uint8})
    host = np.zeros(5, body)
    host["mass"], host["kind"] = np.arange(5), [1, 0, 1, 0, 0]

    def use(m, a):
        a["place"][:, 1] = a["mass"]
        a[0] = a[4]
        heavy = m.concat([a[a["kind"] > 0], a[[3, 1]]])
        return (
            heavy["place"],
            heavy["mass"],
            a["mass"].view(f"i{REAL.itemsize}"),
            a["place"].view(np.uint8),
        )

    assert_agree(use, both(queue_of("own"), host))


def test_text_is_numpys():
    queue = queue_of("own")
    for host in (data("f4", (3, 4)), data("i4", (70, 3, 90)), np.int8(3), np.zeros((0, 2), REAL)):
        assert str(xp.asarray(host, device=queue)) == str(host)
    assert repr(xp.arange(3, device=queue)) == "Array([0, 1, 2], dtype=int64)"
    assert f"{xp.asarray([0.126], device=queue).sum():.2f}" == "0.13"


def test_more_elements_than_an_int_counts():
    queue, count = queue_of("own"), 2**31 + 2**20 + 3
    has_room = queue.device.global_mem_size > 4 * count and queue.context.max_mem_alloc_size > count
    needs(has_room and driver() != "Oclgrind", "the memory or the speed")
    x = xp.ones(count, np.uint8, device=queue)
    x[2**31 + 5] = 9
    x += 1
    assert_same(x[[-1, 2**31 + 5]], np.array([2, 10], np.uint8))
    assert [int(x.sum()), int(x.argmax())] == [2 * count + 8, 2**31 + 5]
    assert int(x[::-2].sum()) == count + 1 + 8 * ((count - 1 - 2**31 - 5) % 2 == 0)
    assert int(xp.cumulative_sum(x, dtype=np.uint8)[-1]) == (2 * count + 8) % 256
    xp.memory_pool(queue).clear()
