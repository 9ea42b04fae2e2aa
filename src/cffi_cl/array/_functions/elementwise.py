"""The elementwise functions. Each broadcasts and promotes as NumPy's does, and takes `out=`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler import operations
from cffi_cl.array._compiler.evaluation import array_of, assignment, evaluate, store
from cffi_cl.array._compiler.expression import Node, Recipe, code, recipe, same
from cffi_cl.array._compiler.operations import call, cast, of_ufunc
from cffi_cl.array._core import dtypes

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from cffi_cl.array._functions.array_object import Array

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "asin", "asinh", "astype", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "cbrt", "ceil", "clip", "conj", "conjugate", "copy", "copysign", "cos", "cosh",
    "deg2rad", "divide", "equal", "exp", "exp2", "expm1", "floor", "floor_divide", "fmax", "fmin",
    "fmod", "gcd", "greater", "greater_equal", "hypot", "invert", "isfinite", "isinf", "isnan",
    "lcm", "left_shift", "less", "less_equal", "log", "log1p", "log2", "log10", "logaddexp",
    "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "mod",
    "multiply", "negative", "nextafter", "not_equal", "positive", "pow", "power", "rad2deg",
    "reciprocal", "remainder", "right_shift", "rint", "round", "sign", "signbit", "sin", "sinh",
    "sqrt", "square", "subtract", "tan", "tanh", "trunc", "where",
]  # fmt: skip

Operand: TypeAlias = "Array | ArrayLike"


class Unary(Protocol):
    def __call__(self, x: Operand, /, out: Array | None = None) -> Array: ...


class Binary(Protocol):
    def __call__(self, x1: Operand, x2: Operand, /, out: Array | None = None) -> Array: ...


def apply(how: Recipe, out: Array | None, *operands: Any) -> Array:
    return evaluate(how, *operands) if out is None else store(assignment(how), out, *operands)


def _named(function: Any, ufunc: np.ufunc) -> Any:
    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__doc__ = f"As `numpy.{ufunc.__name__}`. Does not wait."
    return function


def _unary(ufunc: np.ufunc) -> Unary:
    how = of_ufunc(ufunc)

    def function(x: Operand, /, out: Array | None = None) -> Array:
        return apply(how, out, x)

    return _named(function, ufunc)  # type: ignore[no-any-return]


def _binary(ufunc: np.ufunc) -> Binary:
    how = of_ufunc(ufunc)

    def function(x1: Operand, x2: Operand, /, out: Array | None = None) -> Array:
        return apply(how, out, x1, x2)

    return _named(function, ufunc)  # type: ignore[no-any-return]


abs = absolute = _unary(np.absolute)
acos = arccos = _unary(np.arccos)
acosh = arccosh = _unary(np.arccosh)
asin = arcsin = _unary(np.arcsin)
asinh = arcsinh = _unary(np.arcsinh)
atan = arctan = _unary(np.arctan)
atanh = arctanh = _unary(np.arctanh)
bitwise_count = _unary(np.bitwise_count)
bitwise_invert = invert = _unary(np.invert)
cbrt = _unary(np.cbrt)
ceil = _unary(np.ceil)
conj = conjugate = _unary(np.conjugate)
cos = _unary(np.cos)
cosh = _unary(np.cosh)
deg2rad = _unary(np.deg2rad)
exp = _unary(np.exp)
exp2 = _unary(np.exp2)
expm1 = _unary(np.expm1)
floor = _unary(np.floor)
isfinite = _unary(np.isfinite)
isinf = _unary(np.isinf)
isnan = _unary(np.isnan)
log = _unary(np.log)
log1p = _unary(np.log1p)
log2 = _unary(np.log2)
log10 = _unary(np.log10)
logical_not = _unary(np.logical_not)
negative = _unary(np.negative)
positive = _unary(np.positive)
rad2deg = _unary(np.rad2deg)
reciprocal = _unary(np.reciprocal)
rint = _unary(np.rint)
sign = _unary(np.sign)
signbit = _unary(np.signbit)
sin = _unary(np.sin)
sinh = _unary(np.sinh)
sqrt = _unary(np.sqrt)
square = _unary(np.square)
tan = _unary(np.tan)
tanh = _unary(np.tanh)
trunc = _unary(np.trunc)

add = _binary(np.add)
atan2 = arctan2 = _binary(np.arctan2)
bitwise_and = _binary(np.bitwise_and)
bitwise_left_shift = left_shift = _binary(np.left_shift)
bitwise_or = _binary(np.bitwise_or)
bitwise_right_shift = right_shift = _binary(np.right_shift)
bitwise_xor = _binary(np.bitwise_xor)
copysign = _binary(np.copysign)
divide = _binary(np.divide)
equal = _binary(np.equal)
floor_divide = _binary(np.floor_divide)
fmax = _binary(np.fmax)
fmin = _binary(np.fmin)
fmod = _binary(np.fmod)
gcd = _binary(np.gcd)
greater = _binary(np.greater)
greater_equal = _binary(np.greater_equal)
hypot = _binary(np.hypot)
lcm = _binary(np.lcm)
less = _binary(np.less)
less_equal = _binary(np.less_equal)
logaddexp = _binary(np.logaddexp)
logical_and = _binary(np.logical_and)
logical_or = _binary(np.logical_or)
logical_xor = _binary(np.logical_xor)
maximum = _binary(np.maximum)
minimum = _binary(np.minimum)
multiply = _binary(np.multiply)
nextafter = _binary(np.nextafter)
not_equal = _binary(np.not_equal)
pow = power = _binary(np.power)
mod = remainder = _binary(np.remainder)
subtract = _binary(np.subtract)


def where(condition: Operand, x1: Operand, x2: Operand, /, *, out: Array | None = None) -> Array:
    """Elements of `x1` where the condition holds, and else of `x2`."""
    return apply(operations.where, out, condition, x1, x2)


def astype(
    x: Array, /, dtype: DTypeLike, *, copy: bool = True, device: Queue | None = None
) -> Array:
    """The elements in another dtype. Complex numbers do not convert to real ones: take `.real`."""
    x, wanted = array_of(x), dtypes.checked(dtype)
    if device is not None and device != x.device:
        x, copy = x.to_device(device), False
    return x if wanted == x.dtype and not copy else apply(recipe(cast, wanted), None, x)


def copy(x: Operand, /) -> Array:
    """A new array in C order."""
    return apply(same, None, array_of(x))


def clip(
    x: Array, /, min: Operand | None = None, max: Operand | None = None, out: Array | None = None
) -> Array:
    """The elements, limited to a range. A NaN anywhere gives NaN."""
    x = array_of(x)
    if x.dtype.kind in "iu":  # As in NumPy, a limit that no element can pass is none.
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    bounds = {f: bound for f, bound in ((np.maximum, min), (np.minimum, max)) if bound is not None}
    return apply(recipe(_clipped, tuple(bounds)), out, x, *bounds.values())


def _clipped(ufuncs: tuple[np.ufunc, ...], value: Node, *bounds: Node) -> Node:
    value = cast(operations.common_dtype(value, *bounds), value)
    for ufunc, bound in zip(ufuncs, bounds, strict=True):
        value = call(ufunc, value, bound)
    return value


def round(x: Array, /, decimals: int = 0, out: Array | None = None) -> Array:
    """To the nearest multiple of `10 ** -decimals`, with ties to even."""
    x, decimals = array_of(x), operator.index(decimals)
    if x.dtype.kind in "iu" and decimals >= 0:
        return apply(same, out, x)
    if not decimals:
        return rint(x, out)
    if x.dtype.kind in "bc":
        raise TypeError(f"rounding to decimals is for integers and reals, not for {x.dtype}")
    if x.dtype.kind in "iu" and not x._engine.rules.has_fp64:  # float32 would lose digits.
        half = min(5 * 10 ** (-decimals - 1), 256**x.itemsize - 1)
        return apply(_rounded_integer, out, x, half)
    scale = 10.0 ** (decimals if decimals > 0 else -decimals)
    return apply(recipe(_rounded, x.dtype, decimals > 0), out, x, scale)


def _rounded_integer(value: Node, half: Node) -> Node:
    """To a multiple of twice `half`, which the dtype need not hold."""
    unsigned = np.dtype(f"u{value.dtype.itemsize}")
    size, half = cast(unsigned, call(np.absolute, value)), cast(unsigned, half)
    text = "({0} / {1} / 2 + ({0} / {1} & 1 & ({0} % {1} != 0 | {0} / {1} / 2))) * 2 * {1}"
    return code(value.dtype, "{0} < 0 ? -{1} : {1}", value, code(unsigned, text, size, half))


def _rounded(dtype: DType, is_finer: bool, value: Node, scale: Node) -> Node:
    there, back = (np.multiply, np.divide) if is_finer else (np.divide, np.multiply)
    return cast(dtype, call(back, call(np.rint, call(there, value, scale)), scale))
