"""Reductions that skip NaNs. Where NumPy warns of a slice with nothing else, these do not."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler import operations
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.expression import (
    Fold,
    Node,
    Nodes,
    Reduction,
    constant,
    memoized,
    recipe,
)
from cffi_cl.array._compiler.operations import call, cast
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.creation import empty_like
from cffi_cl.array._functions.elementwise import Operand, apply, isnan, sqrt
from cffi_cl.array._functions.statistical import Axis, axes_in, deliver, reduce
from cffi_cl.array._numpy.operands import refuse
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = [
    "nan_to_num", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean",
    "nanmin", "nanprod", "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _filled(a: Operand, value: float) -> Array:
    x = array_of(a)
    return apply(_unless_nan, None, x, value) if x.dtype.kind in "fc" else x


def _unless_nan(value: Node, other: Node) -> Node:
    return operations.where(call(np.isnan, value), other, value)


def nan_to_num(
    x: Operand,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    """The array with numbers for NaNs and infinities, by default 0 and the dtype's limits."""
    x = array_of(x)
    if x.dtype.kind not in "fc":
        return x.copy() if copy else x
    limits = np.finfo(x.dtype)
    ends = (limits.max if posinf is None else posinf, limits.min if neginf is None else neginf)
    result = empty_like(x) if copy else x
    for part in ("real", "imag") if x.dtype.kind == "c" else ("real",):
        apply(_finite, getattr(result, part), getattr(x, part), nan, *ends)
    return result if result.ndim else result[()]


def _finite(value: Node, *others: Node) -> Node:
    nan, high, low = (cast(value.dtype, other) for other in others)
    end = operations.where(call(np.signbit, value), low, high)
    return operations.where(call(np.isinf, value), end, _unless_nan(value, nan))


def nansum(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The sum, with NaNs as 0."""
    return _filled(a, 0).sum(axis, dtype, out, keepdims)


def nanprod(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The product, with NaNs as 1."""
    return _filled(a, 1).prod(axis, dtype, out, keepdims)


def nancumsum(
    a: Operand, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """`cumsum`, with NaNs as 0."""
    return _filled(a, 0).cumsum(axis, dtype, out)


def nancumprod(
    a: Operand, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """`cumprod`, with NaNs as 1."""
    return _filled(a, 1).cumprod(axis, dtype, out)


def nanmax(
    a: Operand, axis: Axis = None, out: Array | None = None, keepdims: bool = False
) -> Array:
    """The greatest element that is not NaN."""
    return reduce(np.fmax, array_of(a), axis, None, out, keepdims)


def nanmin(
    a: Operand, axis: Axis = None, out: Array | None = None, keepdims: bool = False
) -> Array:
    """The least element that is not NaN."""
    return reduce(np.fmin, array_of(a), axis, None, out, keepdims)


def _with_a_number(a: Operand, axis: int | None, value: float) -> Array:
    x = array_of(a)
    if x.size and x.dtype.kind in "fc":
        refuse(isnan(x).all(axis), "a slice has nothing but NaNs")
    return _filled(x, value)


def nanargmax(
    a: Operand, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The first place of `nanmax`; it waits, to check that there is one."""
    return _with_a_number(a, axis, -math.inf).argmax(axis, out, keepdims=keepdims)


def nanargmin(
    a: Operand, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The first place of `nanmin`; it waits, to check that there is one."""
    return _with_a_number(a, axis, math.inf).argmin(axis, out, keepdims=keepdims)


@memoized
def _per_number(
    dtype: DType, axes: Ints | None, keepdims: bool, term: Node, value: Node, ddof: Node
) -> Node:
    """The sum of the terms whose value is not NaN, over their count, in no less than float32."""
    if dtype.kind not in "fc":
        raise TypeError(f"a mean is taken in a real or complex dtype, not in {dtype}")
    wide, integer = dtypes.for_arithmetic(dtype), value.rules.integer
    real, is_nan = dtypes.real_part(wide), call(np.isnan, value)

    def finish(total: Node, count: Node, less: Node) -> Node:
        divisor = call(np.subtract, cast(real, count), less)
        is_left = call(np.greater, divisor, constant(0, real))
        divisor = operations.where(is_left, divisor, constant(math.nan, real))
        return cast(dtype, call(np.divide, total, divisor))

    fold = Fold((constant(0, wide), constant(0, integer)), _added)
    summand = operations.where(is_nan, constant(0, wide), cast(wide, term))
    terms = (summand, cast(integer, call(np.logical_not, is_nan)))
    return operations.reduced(Reduction(fold, finish, axes, keepdims), *terms, cast(real, ddof))


def _added(left: Nodes, right: Nodes) -> Nodes:
    return tuple(call(np.add, *pair) for pair in zip(left, right, strict=True))


def _mean_of_numbers(dtype: DType, axes: Ints | None, keepdims: bool, value: Node) -> Node:
    return _per_number(dtype, axes, keepdims, value, value, constant(0, dtypes.FLOAT))


def nanmean(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The mean of what is not NaN."""
    x = array_of(a)
    if x.dtype.kind not in "fc":
        return x.mean(axis, dtype, out, keepdims)
    wanted = x.dtype if dtype is None else dtypes.checked(dtype)
    how = recipe(_mean_of_numbers, wanted, axes_in(x, axis), bool(keepdims))
    return deliver(apply(how, None, x), out)


def nanvar(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
) -> Array:
    """The variance of what is not NaN."""
    x, ddof = array_of(a), correction or ddof
    if x.dtype.kind not in "fc":
        return x.var(axis, dtype, out, ddof, keepdims)
    wanted = np.dtype(x.dtype if dtype is None else dtype)
    centre = nanmean(x, axis, np.result_type(x.dtype, wanted, np.float32), keepdims=True)
    how = recipe(_spread_of_numbers, dtypes.real_part(wanted), axes_in(x, axis), bool(keepdims))
    return deliver(apply(how, None, x, centre, float(ddof)), out)


def _spread_of_numbers(
    dtype: DType, axes: Ints | None, keepdims: bool, value: Node, centre: Node, ddof: Node
) -> Node:
    square = call(np.square, call(np.absolute, call(np.subtract, value, centre)))
    return _per_number(dtype, axes, keepdims, square, value, ddof)


def nanstd(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
) -> Array:
    """The square root of `nanvar`."""
    return deliver(sqrt(nanvar(a, axis, dtype, None, correction or ddof, keepdims)), out)
