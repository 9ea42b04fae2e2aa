"""Reductions that skip NaNs. Where NumPy warns of a slice with nothing else, these do not."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler import operations
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.expression import Node, constant
from cffi_cl.array._compiler.operations import call, cast
from cffi_cl.array._core import dtypes
from cffi_cl.array._functions.creation import empty_like
from cffi_cl.array._functions.elementwise import Operand, apply, isnan, sqrt, where
from cffi_cl.array._functions.statistical import Axis, deliver, reduce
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


def _per_number(
    terms: Array, x: Array, axis: Axis, dtype: DType, keepdims: bool, ddof: float = 0
) -> Array:
    """A sum over the count of what is not NaN in `x`, in no less than float32."""
    if dtype.kind not in "fc":
        raise TypeError(f"a mean is taken in a real or complex dtype, not in {dtype}")
    wide = dtypes.for_arithmetic(dtype)
    count = ((x == x).sum(axis, keepdims=keepdims)).astype(dtypes.real_part(wide))
    if ddof:
        count = where(count > ddof, count - ddof, math.nan)
    return (terms.sum(axis, wide, keepdims=keepdims) / count).astype(dtype, copy=False)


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
    wanted = np.dtype(x.dtype if dtype is None else dtype)
    return deliver(_per_number(_filled(x, 0), x, axis, wanted, keepdims), out)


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
    squares = apply(_squared_gap, None, x, centre)
    return deliver(_per_number(squares, x, axis, dtypes.real_part(wanted), keepdims, ddof), out)


def _squared_gap(value: Node, centre: Node) -> Node:
    gap = call(np.subtract, value, centre)
    square = call(np.square, call(np.absolute, gap))
    return operations.where(call(np.isnan, value), constant(0, square.dtype), square)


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
