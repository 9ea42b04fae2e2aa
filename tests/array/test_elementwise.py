"""Elementwise operations give NumPy's values, shapes and dtypes."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import (
    COMPLEX,
    DTYPES,
    HAS_FP64,
    IS_FIRST_NUMPY_2,
    REAL,
    assert_agree,
    assert_same,
    both,
    both_patterns,
    broadcastable,
    data,
    dtypes,
    examples,
    needs_dtype,
    pairs,
    queue_of,
    quietly,
    shapes,
)
from support import scaled

# These have a test of their own, or are for dates.
ABSENT = {"divmod", "frexp", "modf", "ldexp", "isnat"}
UFUNCS = sorted(
    {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
    - {getattr(np, name) for name in ABSENT},
    key=lambda ufunc: ufunc.__name__,
)
# The specification's limits, plus one for NumPy's own error. What is not here is exact.
ULPS = {
    **dict.fromkeys("exp exp2 expm1 log log2 log10 cbrt log1p deg2rad rad2deg".split(), 4),
    **dict.fromkeys("sin cos sinh cosh arcsin arccos arcsinh arccosh hypot".split(), 5),
    **dict.fromkeys("tan tanh arctan arctanh arctan2 logaddexp logaddexp2".split(), 7),
    "power": 17,
    "float_power": 17,
    "radians": 4,
    "degrees": 4,
}


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = [low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, bits - 1, bits, high - 1, high]
        return np.array([value for value in values if value >= low], dtype)
    if dtype.kind == "c":
        parts = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-4, 3.0]
        return np.array([complex(*pair) for pair in itertools.product(parts, parts)][::3], dtype)
    limits = np.finfo(dtype)
    sizes = [0.0, limits.smallest_normal, 1e-3, 0.5, 1.0, 1.5, 2.0, 2.5, 77.0, limits.max, np.inf]
    return np.array([*sizes, *(-size for size in sizes), np.nan], dtype)


def is_defined(ufunc, dtype):
    try:
        ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))
    except TypeError:
        return False
    return True


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_ufunc_on_edge_and_random_values(dtype):
    edges, count = edge_values(dtype), scaled(1000)
    more = [data(dtype, count, 1), data(dtype, count, 2, wide=dtype.kind != "c")]
    first = np.concatenate([np.repeat(edges, len(edges)), *more])
    second = np.concatenate([np.tile(edges, len(edges)), *(part[::-1] for part in more)])
    if dtype.kind == "f":  # NumPy's fmax and fmin treat signalling NaNs as each platform does.
        first, second = (np.where(np.isnan(side), np.nan, side) for side in (first, second))
    assert_every_ufunc_agrees(both(queue_of("own"), first), both(queue_of("own"), second))


@examples(3)
@given(st.data())
def test_every_ufunc_over_dtypes_shapes_and_strides(draw):
    shape, dtype, queue = draw.draw(shapes(1, min_side=6)), draw.draw(dtypes), queue_of("own")
    first, second = (draw.draw(pairs(queue, dtype, s)) for s in (shape, broadcastable(shape)))
    assert_every_ufunc_agrees(first, second)


def assert_every_ufunc_agrees(*pairs):
    hosts, arrays = zip(*pairs, strict=True)
    dtype = hosts[0].dtype
    ufuncs = [ufunc for ufunc in UFUNCS if is_defined(ufunc, dtype)]

    def results(a, b):
        def operands(ufunc):
            is_double = ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))[0].char in "dD"
            if is_double and not HAS_FP64 and isinstance(a, np.ndarray):  # As the device does.
                return [
                    x.astype(COMPLEX if dtype.kind == "c" else REAL) for x in (a, b)[: ufunc.nin]
                ]
            if dtype.kind in "iu" and ufunc in (np.power, np.reciprocal):
                return (a, b & 127) if ufunc is np.power else (a | 1,)
            if dtype.kind == "b" and ufunc is np.reciprocal:
                return (a | True,)
            return (a, b)[: ufunc.nin]

        return [ufunc(*operands(ufunc)) for ufunc in ufuncs]

    ours = xp.fuse(results)(*arrays)
    for ufunc, got, expected in zip(ufuncs, ours, quietly(results, *hosts), strict=True):
        name = ufunc.__name__
        ulps = ULPS.get(name, 0) if dtype.kind != "c" else 200 if "power" in name else 8
        # The result of these is a difference of larger numbers.
        cancels = name.startswith("logaddexp") or (dtype.kind == "c" and name in ("expm1", "log1p"))
        ulps = min(ulps, 1) if expected.dtype == np.float16 else ulps
        assert_same(got, expected, ulps, scale=float(cancels), what=name)
        if dtype.kind == "f" and name in ("floor_divide", "remainder", "negative", "rint", "ceil"):
            zeros = expected == 0
            assert np.array_equal(np.signbit(got.get()[zeros]), np.signbit(expected[zeros])), name


@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", "f8"])
def test_functions_that_take_numbers_apart(dtype):
    needs_dtype(dtype)
    queue, edges = queue_of("own"), edge_values(np.dtype(dtype))
    x = both(queue, np.concatenate([edges, data(dtype, scaled(500), wide=True)]))
    shifts = both(queue, np.array([0, 1, -3, 20, -20, 140, -140, -1070, 2**40, -(2**40)])[:, None])

    def parts(_, x, shifts):
        fraction, whole = np.modf(x)
        return *np.frexp(x), fraction, whole, np.ldexp(x, shifts), np.ldexp(x, 2), *divmod(7, x)

    assert_agree(parts, x, shifts)
    assert_agree(lambda _, x: [np.signbit(part) & (x == x) for part in np.modf(x)], x)
    assert_agree(lambda m, x: np.frexp(x, out=(None, m.zeros_like(x, "i8"))), x)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions_far_from_one_and_at_infinity(dtype):
    needs_dtype(dtype)
    limits = np.finfo(dtype)
    sizes = [
        0.0,
        float(limits.smallest_normal) * 4,
        1e-9,
        1.0,
        30.0,
        89.0,
        1e12,
        float(limits.max) / 4,
    ]
    parts = [*sizes, np.inf, *(-size for size in sizes), -np.inf, np.nan]
    host, ours = both(
        queue_of("own"), np.array([complex(a, b) for a in parts for b in parts], dtype)
    )
    names = "sqrt log exp absolute sinh cosh tanh sin cos tan arcsin arccos arctan".split()
    ufuncs = [getattr(np, name) for name in (*names, "arcsinh", "arccosh", "arctanh", "sign")]
    for ufunc, got in zip(ufuncs, xp.fuse(lambda z: [f(z) for f in ufuncs])(ours), strict=True):
        if ufunc is np.arccosh and IS_FIRST_NUMPY_2:  # It has C99's arccosh(0 + NaN j), not C11's.
            continue
        expected = quietly(ufunc, host)
        is_finite = np.isfinite(expected)
        for part in (np.real, np.imag):  # Beside an infinity, each part counts by itself.
            # C leaves the sign of what is beside a NaN open.
            ours, theirs = (
                np.where(np.isnan(expected), abs(part(z)), part(z))[~is_finite]
                for z in (got.get(), expected)
            )
            assert_same(xp.asarray(ours, device=got.device), theirs, 16, what=ufunc.__name__)
        finite = xp.asarray(got.get()[is_finite], device=got.device)
        assert_same(finite, expected[is_finite], 16, what=ufunc.__name__)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_astype_to_every_dtype(dtype):
    host = np.concatenate([data(dtype, 50), data(dtype, 200, wide=True), edge_values(dtype)])
    # Which integer a float beyond the integers' range becomes is left open by NumPy too.
    tame = host if dtype.kind != "f" else np.where(np.abs(host) < 30000, host, 0)
    targets = [d for d in DTYPES if dtype.kind != "c" or d.kind in "bc"]

    def casts(_, any_value, small):
        # So is which unsigned integer a negative one becomes.
        sources = {"i": small, "u": abs(small) if dtype.kind == "f" else small}
        return [sources.get(d.kind, any_value).astype(d) for d in targets]

    assert_agree(xp.fuse(casts), both(queue_of("own"), host), both(queue_of("own"), tame))


OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift eq ne lt le gt ge"
numbers = st.sampled_from([2, -3, 2.5, True, 300, 1j, np.float32(1.5), np.int8(3), np.uint64(2)])


@both_patterns
@examples(25)
@given(st.data())
def test_operators_over_dtypes_shapes_and_strides(kind, draw):
    shape, queue = draw.draw(shapes()), queue_of(kind)
    operands = [draw.draw(pairs(queue, shape=broadcastable(shape)))]
    other = draw.draw(pairs(queue, shape=broadcastable(shape)) | numbers)
    operands.insert(draw.draw(st.integers(0, 1)), other)
    name = draw.draw(st.sampled_from(OPERATORS.split()))
    # NumPy's ** has shortcuts of its own for some exponents, which have changed between versions.
    function = np.power if name == "pow" else getattr(operator, name)
    assert_agree(lambda _, a, b: function(a, b), *operands, ulps=200 if name == "pow" else 4)


@examples(20)
@given(st.data())
def test_in_place_operators_and_out(draw):
    shape, queue = draw.draw(shapes()), queue_of("own")
    target = draw.draw(pairs(queue, shape=shape))
    other = draw.draw(
        pairs(queue, st.just(target[0].dtype) | dtypes, broadcastable(shape)) | numbers
    )
    name = draw.draw(st.sampled_from(["iadd", "isub", "imul", "ior", "maximum", "less"]))

    def update(module, a, b):
        is_operator = name.startswith("i")
        result = (
            getattr(operator, name)(a, b) if is_operator else getattr(module, name)(b, a, out=a)
        )
        assert result is a
        return a

    assert_agree(update, target, other, ulps=2)


def test_each_function_of_the_namespace_is_the_ufunc_of_its_name():
    names = [name for name in xp.__all__ if getattr(np, name, None) in UFUNCS]
    assert len(names) > 80
    assert [n for n in names if getattr(xp, n).__name__ != getattr(np, n).__name__] == []


@both_patterns
@pytest.mark.parametrize(
    "shape", [(70001,), (301, 67), (3, 20011), (5003, 3), (7, 33, 45)], ids=str
)
def test_sizes_past_one_tile(kind, shape):
    shape = tuple(scaled(n) if n > 1000 else n for n in shape)
    a, b = (
        both(queue_of(kind), data("f4", s, seed)) for seed, s in enumerate((shape, shape[::-1]))
    )
    assert_agree(lambda _, a, b: a + b.T, a, b)
    assert_agree(lambda _, a: a + a[..., :1], a)


def test_the_mistakes_of_other_libraries():
    queue = queue_of("own")
    square = both(queue, np.arange(-8, 8, dtype=np.float32).reshape(4, 4))
    assert_agree(lambda _, s: s + s.T, square)
    assert_agree(lambda _, s, f: s + f, square, both(queue, np.asfortranarray(square[0])))
    assert_agree(lambda _, m: m[m > 0], square)
    assert_agree(lambda m, x: m.sum(x > 0), both(queue, np.ones(1000, np.float32)))
    assert_agree(lambda _, x: x.sum(), both(queue, np.full(1000, 200, np.uint8)))


def test_an_output_that_overlaps_an_input_sees_the_old_values():
    def shifts(module, a):
        a[1:] += a[:-1]
        a[...] = a[::-1]
        module.subtract(a[:1], a, out=a)
        square = a.reshape(50, 50)
        square += square.T
        return a

    assert_agree(shifts, both(queue_of("own"), data("i4", 2500)))


def test_integers_compare_exactly_whatever_their_types():
    queue = queue_of("own")
    signed = both(queue, np.array([-1, 2**63 - 1, 2**53 + 1], np.int64))
    unsigned = both(queue, np.array([2**64 - 1, 2**63, 2**53], np.uint64))
    small = both(queue, np.array([0, 7, 255], np.uint8))

    @xp.fuse
    def compare(_, s, u, b):
        return [s < u, u <= s, s == u, b > -1, b == 263, b < 10**30, 255 >= b, u != -1]  # noqa: SIM300

    assert_agree(compare, signed, unsigned, small)


def test_numpys_shortcuts_for_operators():
    x = both(queue_of("own"), np.array([0.1, 3.0, 0.0, 1e30], np.float32))
    powers = xp.fuse(lambda _, a: [a**2, a**0.5, a**-1, (a > 1) ** 2, a == None])  # noqa: E711
    assert_agree(powers, x)
    assert_agree(lambda _, a: a**2.5, x, ulps=17)


@pytest.mark.skipif(IS_FIRST_NUMPY_2, reason="its clip refuses bounds beyond the dtype")
def test_where_clip_and_round():
    queue = queue_of("own")
    reals = both(queue, np.array([-2.567, 0.5, 1.5, 1234.55, np.nan], np.float32))
    small = both(queue, np.array([0, 15, 25, 100, 249], np.uint8))

    @xp.fuse
    def several(m, x, n):
        choices = [m.where(x > 1, x, 0), m.where(n, n, x), m.where(x < 1, 1, 2.5)]
        limited = [m.clip(x, -1, 1), m.clip(n, -5, 1000), m.clip(n, x, 20.5), x.clip(max=n)]
        return [*choices, *limited, m.round(x), x.round(2), x.round(-1), n.round(), n.round(-1)]

    assert_agree(several, reals, small)


@examples(4)
@given(st.data())
def test_choices_and_parts_over_dtypes_shapes_and_strides(draw):
    shape, queue = draw.draw(shapes(1)), queue_of("own")
    reals = st.sampled_from([dtype for dtype in DTYPES if dtype.kind in "iuf"])
    a, b = (draw.draw(pairs(queue, reals, s)) for s in (shape, broadcastable(shape)))

    @xp.fuse
    def several(m, a, b):
        parts = [*np.frexp(a), *np.modf(a), *divmod(a, b), np.ldexp(a, 2)]
        return [m.where(a > b, a, b), m.clip(a, b, 3), m.round(a), a.astype(COMPLEX), *parts]

    assert_agree(several, a, b)


def test_numpy_functions_stay_on_the_device():
    x, host = both(queue_of("own"), data("f4", (3, 4))), data("f4", 4)
    assert_agree(lambda _, a: [host + a, np.float32(2) + a, a + [1, 2, 3, 4], *divmod(a, 2)], x)  # noqa: RUF005
    assert_agree(lambda _, a: [np.sum(a), np.add.reduce(a), np.maximum.accumulate(a, 1)], x)
    total = np.zeros((3, 4), np.float32)
    total += x[1]
    assert np.array_equal(total, x[0])


def test_a_result_of_one_number_is_a_value_as_numpys_is():
    def swaps(_, a):
        a[0], a[1] = a[1], a[0]
        total = earlier = a.sum()
        total += 1
        return a, total, earlier

    assert_agree(swaps, both(queue_of("own"), np.arange(3, dtype=REAL)))


def test_refusals_name_their_cause_and_change_nothing():
    queue = queue_of("own")
    x = xp.asarray([1, 2, 3], np.int8, device=queue)
    with pytest.raises(OverflowError, match="got 300, and char holds -128 to 127"):
        x += 300
    with pytest.raises(OverflowError):
        x[:0] + 300
    with pytest.raises(TypeError, match=f"{REAL}, and cannot go into an array of int8"):
        x += 0.5
    with pytest.raises(ValueError, match=r"shape \(2, 3\) cannot go into an array of shape \(3,\)"):
        x += xp.stack([x, x])
    for exponent in (-1, -x):
        with pytest.raises(ValueError, match="negative integer powers"):
            x **= exponent
    with pytest.raises(ValueError, match="read-only"):
        xp.broadcast_to(x, (2, 3))[0] = 1
    with pytest.raises(ValueError, match="different queues.*to_device"):
        x += xp.ones(3, np.int8, device=cl.Queue(queue.context))
    with pytest.raises(TypeError, match="unsupported operand"):
        x + "3"
    with pytest.raises(TypeError, match="imaginary part"):
        (x * 1j).astype(REAL)
    with pytest.raises(ValueError, match="any.. and all"):
        bool(x)
    assert x.tolist() == [1, 2, 3]
