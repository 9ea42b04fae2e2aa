"""What the array tests share: strategies, and the comparison with NumPy."""

import os
import warnings

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl import raw
from support import Discrete, driver, needs, shared_between_tests

HAS_FP64 = "cl_khr_fp64" in cl.select_device().extensions
REAL, COMPLEX = map(np.dtype, "dD" if HAS_FP64 else "fF")
DTYPES = [np.dtype(code) for code in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()]
DTYPES = [dtype for dtype in DTYPES if HAS_FP64 or dtype.char not in "dD"]
HAS_DENORMALS = bool(cl.select_device().single_fp_config & raw.CL_FP_DENORM)
dtypes = st.sampled_from(DTYPES)
IS_FIRST_NUMPY_2 = np.__version__.startswith("2.0.")
seeds = st.integers(0, 2**32 - 1)


def skip_where_builds_are_slow():
    """For tests that build many kernels, and that the other drivers run."""
    if driver() == "Portable Computing Language" and "THOROUGH" not in os.environ:
        pytest.skip("PoCL builds too slowly for this; set THOROUGH")


def examples(count):
    """Nearly every example builds a kernel, so there are few unless $THOROUGH multiplies them."""
    return settings(max_examples=count * int(os.environ.get("THOROUGH", "1")))


class AsCpu(Discrete):
    """Describes the device as a CPU, so that Oclgrind and GPUs run the CPU's kernels too."""

    answers = {raw.CL_DEVICE_TYPE: raw.CL_DEVICE_TYPE_CPU}


@shared_between_tests
def queue_of(kind):
    if kind == "own":
        return cl.Queue()
    return (Discrete if cl.select_device().kind == "cpu" else AsCpu)().queue()


both_patterns = pytest.mark.parametrize("kind", ["own", "other"])
"""With the device's own kernels, and with those for the other kind of device."""


def needs_dtype(dtype):
    needs(np.dtype(dtype) in DTYPES, "cl_khr_fp64")


def data(dtype, shape, seed=0, wide=False):
    """Small numbers with many ties, or with `wide` any that the dtype holds."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        values = np.empty(shape, dtype)
        values.real, values.imag = (data(values.real.dtype, shape, [seed, k], wide) for k in (1, 2))
        return values
    if wide and dtype.kind != "b":
        bits = rng.bytes(int(np.prod(shape)) * dtype.itemsize)
        values = np.frombuffer(bits, dtype).reshape(shape).copy()
        if dtype == np.float32 and not HAS_DENORMALS:
            values[quietly(np.abs, values) < np.finfo(dtype).smallest_normal] = 0
        return values
    if dtype.kind == "f":
        return np.asarray(rng.integers(-40, 41, shape) / 8, dtype)
    low, high = {"b": (0, 2), "u": (0, 9), "i": (-8, 9)}[dtype.kind]
    return np.asarray(rng.integers(low, high, shape)).astype(dtype)


def shapes(min_dims=0, max_dims=3, min_side=0):
    sides = st.sampled_from([3, 2, 1, 5, 17, 2, 1, 37, 4, min_side])
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


@st.composite
def pairs(draw, queue, dtype=dtypes, shape=None, wide=False):
    """The same values in a NumPy array and on the device, as a view with any strides."""
    dtype = draw(dtype) if isinstance(dtype, st.SearchStrategy) else dtype
    shape = shapes() if shape is None else shape
    shape = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in shape]
    margins = [draw(st.integers(0, 1)) for _ in shape]
    whole = [n * abs(step) + margin for n, step, margin in zip(shape, steps, margins, strict=True)]
    host = data(dtype, tuple(whole[axis] for axis in order), draw(seeds), wide)

    def cut(array):
        array = array.transpose(np.argsort(order).tolist())
        array = array[(*(slice(margin, None) for margin in margins), ...)]
        return array[(*(slice(None, None, step) for step in steps), ...)]

    return cut(host), cut(xp.asarray(host, device=queue))


@st.composite
def broadcastable(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) :] if draw(st.booleans()) else shape
    return tuple(1 if draw(st.integers(0, 3)) == 3 else n for n in kept)


def assert_same(ours, expected, ulps=0, scale=0.0, what=""):
    """Shape, dtype and values. Floats may be `ulps` off, counted at their size or at `scale`."""
    if isinstance(expected, tuple | list):
        for pair in zip(ours, expected, strict=True):
            assert_same(*pair, ulps, scale, what)
        return
    expected = np.asarray(expected)
    assert isinstance(ours, xp.Array)
    if expected.dtype.char in "dD" and "cl_khr_fp64" not in ours.device.device.extensions:
        # The device rounds the operands too, and not only the result.
        expected, ulps = (
            quietly(expected.astype, f"{expected.dtype.kind}{expected.itemsize // 2}"),
            max(ulps, 2),
        )
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype), what
    got = ours.get()
    if expected.dtype.char in "fF" and not HAS_DENORMALS:
        least = np.finfo(np.float32).smallest_normal
        is_flushed = quietly(lambda: (np.abs(expected) < least) & (np.abs(got) <= least))
        got = np.where(is_flushed, expected, got)
    if expected.dtype.kind not in "fc" or not ulps:
        quietly(np.testing.assert_array_equal, got, expected, err_msg=what)
        return
    limits = np.finfo(expected.dtype)
    with np.errstate(all="ignore"):
        size = np.maximum(np.abs(expected.astype(complex)), scale)
        room = ulps * (float(limits.eps) * size + float(limits.smallest_subnormal))
        is_near = np.isfinite(expected) & (np.abs(got.astype(complex) - expected) <= room)
    np.testing.assert_array_equal(np.where(is_near, expected, got), expected, err_msg=what)


def quietly(function, *arguments, **options):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments, **options)


def assert_agree(function, *operands, ulps=0, scale=0.0):
    """`function(module, ...)` gives what it gives with NumPy, or raises as it does there."""
    hosts, ours = ([o[k] if isinstance(o, tuple) else o for o in operands] for k in (0, 1))
    try:
        expected = quietly(function, np, *hosts)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        kinds = (IndexError, TypeError, OverflowError, ValueError)
        with pytest.raises(next(kind for kind in kinds if isinstance(error, kind))):
            function(xp, *ours)
    else:
        assert_same(quietly(function, xp, *ours), expected, ulps, scale)


def both(queue, host):
    host = np.asarray(host)
    return host, xp.asarray(host, device=queue)


def stable_order(host, axis, descending):
    if not descending:
        return np.argsort(host, axis, kind="stable")
    backwards = np.argsort(np.flip(host, axis), axis, kind="stable")
    return host.shape[axis] - 1 - np.flip(backwards, axis)


def assert_sorts(host, x, axis=-1, descending=False):
    order = stable_order(host, axis, descending)
    assert_same(xp.argsort(x, axis=axis, descending=descending), order)
    ordered = xp.sort(x, axis=axis, descending=descending).get()
    # By their bytes, which tell the zeros apart, and one NaN from another.
    assert ordered.tobytes() == np.take_along_axis(host, order, axis).tobytes()


def assert_near(ours, expected, eps):
    """As `assert_same`, for results in which each element's error goes by the largest's size."""
    for pair in (
        zip(ours, expected, strict=True) if isinstance(expected, tuple) else [(ours, expected)]
    ):
        assert_same(*pair, eps, float(np.abs(pair[1]).max(initial=0)))
