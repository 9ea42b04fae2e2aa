"""Fourier transforms, against NumPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cffi_cl.array as xp
from array_support import (
    assert_agree,
    assert_near,
    assert_same,
    both,
    both_patterns,
    data,
    dtypes,
    examples,
    needs_dtype,
    pairs,
    queue_of,
    quietly,
    shapes,
)

ONE_AXIS = "fft ifft rfft irfft hfft ihfft".split()
SEVERAL_AXES = [name + suffix for name in ONE_AXIS[:4] for suffix in "2n"]
norms = st.sampled_from([None, "backward", "ortho", "forward"])

# Each row takes another way through the kernels.
ROUTES = {
    "one stage": ("fft", "F", (70, 3), {}),
    "three stages, padded": ("ifft", "F", (5, 1000), {"n": 1024, "norm": "ortho"}),
    "odd radices, cut short": ("fft", "D", (3, 400), {"n": 385}),
    "a wide work-group": ("fft", "F", (2, 8192), {}),
    "two passes": ("ifft", "F", (2, 96 * 96), {}),
    "columns": ("fft", "F", (2, 34, 11), {"axis": 1, "norm": "forward"}),
    "from reals": ("ihfft", "f", (9, 12), {}),
    "to reals": ("irfft", "F", (9, 7), {}),
    "a large prime": ("ifft", "F", (3, 50), {"n": 37}),
    "a large prime, to reals": ("hfft", "F", (3, 17), {"n": 37}),
}


def on_kernels():
    """A queue whose device is, or is said to be, a GPU."""
    return queue_of("other" if queue_of("own").device.kind == "cpu" else "own")


def assert_transforms(name, pair, **options):
    host, x = pair
    try:
        expected = quietly(getattr(np.fft, name), host, **options)
    except (TypeError, ValueError, IndexError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else (ValueError, IndexError)):
            getattr(xp.fft, name)(x, **options)
    else:
        assert_near(getattr(xp.fft, name)(x, **options), expected, 8)


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_of_the_kernels(route):
    name, dtype, shape, options = ROUTES[route]
    needs_dtype(dtype)
    assert_transforms(name, both(on_kernels(), data(dtype, shape)), **options)


@both_patterns
@examples(3)
@given(st.data(), st.sampled_from(ONE_AXIS), st.none() | st.integers(0, 45), norms)
def test_one_axis_of_any_view(kind, drawn, name, n, norm):
    pair = drawn.draw(pairs(queue_of(kind), dtypes, shapes(1)))
    axis = drawn.draw(st.integers(-pair[0].ndim, pair[0].ndim - 1))
    if pair[0].shape[axis]:  # From no elements, NumPy's irfft reads what is not there.
        assert_transforms(name, pair, n=n, axis=axis, norm=norm)


@pytest.mark.parametrize("name", SEVERAL_AXES)
@pytest.mark.parametrize(
    "options",
    [{}, {"axes": (2, 0)}, {"s": (3, -1), "axes": (0, 1), "norm": "ortho"}, {"s": (2, 3)}],
    ids=str,
)
def test_several_axes(name, options):
    assert_transforms(name, both(queue_of("own"), data("f", (2, 4, 3))), **options)


def test_a_fused_transform_is_replayed():
    @xp.fuse
    def smoothed(x):
        return xp.fft.ifft(xp.fft.fft(x * 2, 37))

    for queue in dict.fromkeys([queue_of("own"), on_kernels()]):
        for seed in range(4):
            host, x = both(queue, data("F", (3, 37), seed))
            assert_near(smoothed(x), host * 2, 16)
        assert "not replayed" not in str(smoothed.explain(x))


@pytest.mark.parametrize("n", [6, 7])
def test_frequencies_and_shifts(queue, n):
    for name in ("fftfreq", "rfftfreq"):
        ours, expected = getattr(xp.fft, name), getattr(np.fft, name)(n, 0.3)
        assert_same(ours(n, 0.3, queue), expected)
        assert_same(ours(n, d=0.3, dtype="f", device=queue), expected.astype("f"), 2)
    pair = both(queue, data("f", (n, 5)))
    for axes in (None, 0):
        assert_agree(lambda m, x, a=axes: (m.fft.fftshift(x, a), m.fft.ifftshift(x, a)), pair)


def test_out_takes_the_result_even_if_it_is_the_operand(queue):
    host, x = both(queue, data("F", (70, 3)))
    assert xp.fft.fft(x, out=x) is x
    assert_near(x, np.fft.fft(host), 8)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: xp.fft.fft(x, n=0), ValueError, "at least one point"),
        (lambda x: xp.fft.fft(x, norm="unit"), ValueError, "ortho"),
        (lambda x: xp.fft.fft(x, axis=2), IndexError, "axis 2"),
        (lambda x: xp.fft.rfft(x), TypeError, "real numbers"),
        (lambda x: xp.fft.fftn(x, (2, 2), (0,)), ValueError, "equally long"),
    ],
)
def test_mistakes_are_named(queue, call, error, words):
    with pytest.raises(error, match=words):
        call(xp.empty((2, 2), "F", device=queue))
