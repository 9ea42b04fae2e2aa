"""The elementwise functions. Each broadcasts and promotes as NumPy's does, and takes `out=`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler import operations
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.expression import Node, code, recipe, same
from cffi_cl.array._compiler.operations import call, cast
from cffi_cl.array._core import dtypes
from cffi_cl.array._functions.ufuncs import Binary, Unary, ufunc
from cffi_cl.array._functions.ufuncs import Operand as Operand
from cffi_cl.array._functions.ufuncs import apply as apply

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cffi_cl.array._object.array_object import Array

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "around", "asin", "asinh", "astype", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "clip", "conj", "conjugate",
    "copy", "copysign", "cos", "cosh", "deg2rad", "degrees", "divide", "divmod", "equal", "exp",
    "exp2", "expm1", "fabs", "fix", "float_power", "floor", "floor_divide", "fmax", "fmin", "fmod",
    "frexp", "gcd", "greater", "greater_equal", "heaviside", "hypot", "invert", "isfinite", "isinf",
    "isnan", "lcm", "ldexp", "left_shift", "less", "less_equal", "log", "log1p", "log2", "log10",
    "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum",
    "minimum", "mod", "modf", "multiply", "negative", "nextafter", "not_equal", "positive", "pow",
    "power", "rad2deg", "radians", "reciprocal", "remainder", "right_shift", "rint", "round",
    "sign", "signbit", "sin", "sinh", "spacing", "sqrt", "square", "subtract", "tan", "tanh",
    "true_divide", "trunc", "ufunc", "where",
]  # fmt: skip

abs = absolute = Unary(np.absolute)
acos = arccos = Unary(np.arccos)
acosh = arccosh = Unary(np.arccosh)
asin = arcsin = Unary(np.arcsin)
asinh = arcsinh = Unary(np.arcsinh)
atan = arctan = Unary(np.arctan)
atanh = arctanh = Unary(np.arctanh)
bitwise_count = Unary(np.bitwise_count)
bitwise_invert = bitwise_not = invert = Unary(np.invert)
cbrt = Unary(np.cbrt)
ceil = Unary(np.ceil)
conj = conjugate = Unary(np.conjugate)
cos = Unary(np.cos)
cosh = Unary(np.cosh)
deg2rad = Unary(np.deg2rad)
degrees = Unary(np.degrees)
exp = Unary(np.exp)
exp2 = Unary(np.exp2)
expm1 = Unary(np.expm1)
fabs = Unary(np.fabs)
floor = Unary(np.floor)
isfinite = Unary(np.isfinite)
isinf = Unary(np.isinf)
isnan = Unary(np.isnan)
log = Unary(np.log)
log1p = Unary(np.log1p)
log2 = Unary(np.log2)
log10 = Unary(np.log10)
logical_not = Unary(np.logical_not)
negative = Unary(np.negative)
positive = Unary(np.positive)
rad2deg = Unary(np.rad2deg)
radians = Unary(np.radians)
reciprocal = Unary(np.reciprocal)
rint = Unary(np.rint)
sign = Unary(np.sign)
signbit = Unary(np.signbit)
sin = Unary(np.sin)
sinh = Unary(np.sinh)
spacing = Unary(np.spacing)
sqrt = Unary(np.sqrt)
square = Unary(np.square)
tan = Unary(np.tan)
tanh = Unary(np.tanh)
trunc = fix = Unary(np.trunc)

add = Binary(np.add)
atan2 = arctan2 = Binary(np.arctan2)
bitwise_and = Binary(np.bitwise_and)
bitwise_left_shift = left_shift = Binary(np.left_shift)
bitwise_or = Binary(np.bitwise_or)
bitwise_right_shift = right_shift = Binary(np.right_shift)
bitwise_xor = Binary(np.bitwise_xor)
copysign = Binary(np.copysign)
divide = true_divide = Binary(np.divide)
equal = Binary(np.equal)
float_power = Binary(np.float_power)
floor_divide = Binary(np.floor_divide)
fmax = Binary(np.fmax)
fmin = Binary(np.fmin)
fmod = Binary(np.fmod)
gcd = Binary(np.gcd)
greater = Binary(np.greater)
greater_equal = Binary(np.greater_equal)
heaviside = Binary(np.heaviside)
hypot = Binary(np.hypot)
lcm = Binary(np.lcm)
ldexp = Binary(np.ldexp)
less = Binary(np.less)
less_equal = Binary(np.less_equal)
logaddexp = Binary(np.logaddexp)
logaddexp2 = Binary(np.logaddexp2)
logical_and = Binary(np.logical_and)
logical_or = Binary(np.logical_or)
logical_xor = Binary(np.logical_xor)
maximum = Binary(np.maximum)
minimum = Binary(np.minimum)
multiply = Binary(np.multiply)
nextafter = Binary(np.nextafter)
not_equal = Binary(np.not_equal)
pow = power = Binary(np.power)
mod = remainder = Binary(np.remainder)
subtract = Binary(np.subtract)

divmod = ufunc(np.divmod)
frexp = ufunc(np.frexp)
modf = ufunc(np.modf)


@overload
def where(condition: Operand, /) -> tuple[Array, ...]: ...
@overload
def where(
    condition: Operand, x1: Operand, x2: Operand, /, *, out: Array | None = None
) -> Array: ...
def where(condition: Any, x1: Any = None, x2: Any = None, /, *, out: Array | None = None) -> Any:
    """Elements of `x1` where the condition holds, and else of `x2`. With neither, `nonzero`."""
    if x1 is None and x2 is None:
        return array_of(condition).nonzero()
    if x1 is None or x2 is None:
        raise ValueError("where takes both values to choose from, or neither")
    return apply(operations.where, out, condition, x1, x2)


def astype(
    x: Array,
    /,
    dtype: DTypeLike,
    order: str = "K",
    casting: Any = "unsafe",
    *,
    copy: bool = True,
    device: Queue | None = None,
) -> Array:
    """The elements in another dtype. Complex numbers do not convert to real ones: take `.real`."""
    x, wanted = array_of(x), dtypes.checked(dtype)
    if casting != "unsafe" and not np.can_cast(x.dtype, wanted, casting):
        raise TypeError(f"{x.dtype} does not convert to {wanted} under the rule {casting!r}")
    if device is not None and device != x.device:
        x, copy = x.to_device(device), False
    result = x if wanted == x.dtype and not copy else apply(recipe(cast, wanted), None, x)
    return in_order(result, order)


def copy(x: Operand, /, order: str = "K") -> Array:
    """A new array, which is in C order unless `order` is "F"."""
    return in_order(apply(same, None, array_of(x)), order)


def in_order(x: Array, order: str | None) -> Array:
    """`x`, or a copy if it is not laid out as an `order` of "C" or "F" asks."""
    if order in ("K", "A", None) or x.ndim < 1:
        return x
    if order not in ("C", "F"):
        raise ValueError(f'order is "C", "F", "A" or "K", not {order!r}')
    if order == "F":
        return x if x.T._form.is_contiguous else copy(x.T).T
    return x if x._form.is_contiguous else copy(x)


def clip(
    x: Array,
    /,
    min: Operand | None = None,
    max: Operand | None = None,
    out: Array | None = None,
    *,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
) -> Array:
    """The elements, limited to a range. A NaN anywhere gives NaN."""
    x, min, max = array_of(x), a_min if min is None else min, a_max if max is None else max
    if x.dtype.kind in "iu":  # As in NumPy, a limit that no element can pass is none.
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    bounds = {f: bound for f, bound in ((np.maximum, min), (np.minimum, max)) if bound is not None}
    return apply(recipe(_clipped, tuple(bounds)), out, x, *bounds.values())


def _clipped(ufuncs: tuple[np.ufunc, ...], value: Node, *bounds: Node) -> Node:
    value = cast(operations.common_dtype(value, *bounds), value)
    for limit, bound in zip(ufuncs, bounds, strict=True):
        value = call(limit, value, bound)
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


around = round


def _rounded_integer(value: Node, half: Node) -> Node:
    """To a multiple of twice `half`, which the dtype need not hold."""
    unsigned = np.dtype(f"u{value.dtype.itemsize}")
    size, half = cast(unsigned, call(np.absolute, value)), cast(unsigned, half)
    text = "({0} / {1} / 2 + ({0} / {1} & 1 & ({0} % {1} != 0 | {0} / {1} / 2))) * 2 * {1}"
    return code(value.dtype, "{0} < 0 ? -{1} : {1}", value, code(unsigned, text, size, half))


def _rounded(dtype: DType, is_finer: bool, value: Node, scale: Node) -> Node:
    there, back = (np.multiply, np.divide) if is_finer else (np.divide, np.multiply)
    return cast(dtype, call(back, call(np.rint, call(there, value, scale)), scale))
