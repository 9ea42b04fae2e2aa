"""Comparisons with a tolerance or of whole arrays, and kinds of numbers."""

from __future__ import annotations

import math

import numpy as np

from cffi_cl.array._compiler import operations
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.expression import Node, code, recipe
from cffi_cl.array._compiler.operations import call, cast
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import is_array
from cffi_cl.array._core.layout import broadcast_shapes
from cffi_cl.array._functions.creation import ones_like, zeros_like
from cffi_cl.array._functions.elementwise import Operand, apply, isnan
from cffi_cl.array._functions.statistical import deliver
from cffi_cl.array._numpy.operands import arrays_of
from cffi_cl.array._object.array_object import Array

__all__ = [
    "allclose", "array_equal", "array_equiv", "isclose", "iscomplex", "iscomplexobj", "isneginf",
    "isposinf", "isreal", "isrealobj",
]  # fmt: skip


def isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-05, atol: Operand = 1e-08, equal_nan: bool = False
) -> Array:
    """Whether each element of `a` is within `atol + rtol * abs(b)` of that of `b`."""
    given = (a, float(b) if type(b) is int else b, rtol, atol)
    return apply(recipe(_close, bool(equal_nan)), None, *given)


def _close(equal_nan: bool, x: Node, y: Node, rtol: Node, atol: Node) -> Node:
    if y.kind == "weak":
        y = cast(operations.common_dtype(x, y), y)
    y = y if y.dtype.kind in "fc" else cast(y.rules.real, y)
    room = call(np.add, atol, call(np.multiply, rtol, call(np.absolute, y)))
    is_near = call(np.less_equal, call(np.absolute, call(np.subtract, x, y)), room)
    facts = [is_near, call(np.isfinite, y), call(np.equal, x, y)]
    if equal_nan:
        facts += call(np.isnan, x), call(np.isnan, y)
    return code(dtypes.BOOL, "({0} & {1}) | {2}" + " | ({3} & {4})" * equal_nan, *facts)


def allclose(
    a: Operand, b: Operand, rtol: Operand = 1e-05, atol: Operand = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere; it waits, to give Python's bool."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Operand, a2: Operand, equal_nan: bool = False) -> bool:
    """Whether shapes and elements are equal; it waits, to give Python's bool."""
    x, y = arrays_of(a1, a2)
    if x.shape != y.shape:
        return False
    return bool(((x == y) | (isnan(x) & isnan(y)) if equal_nan else x == y).all())


def array_equiv(a1: Operand, a2: Operand) -> bool:
    """As `array_equal`, for shapes that broadcast."""
    x, y = arrays_of(a1, a2)
    try:
        broadcast_shapes(x.shape, y.shape)
    except ValueError:
        return False
    return bool((x == y).all())


def isreal(x: Operand) -> Array:
    """Whether each imaginary part is zero."""
    x = array_of(x)
    return x.imag == 0 if x.dtype.kind == "c" else ones_like(x, bool)


def iscomplex(x: Operand) -> Array:
    """Whether each imaginary part is not zero."""
    x = array_of(x)
    return x.imag != 0 if x.dtype.kind == "c" else zeros_like(x, bool)


def isrealobj(x: Operand) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def iscomplexobj(x: Operand) -> bool:
    """Whether the dtype is complex."""
    return (x if is_array(x) else np.asarray(x)).dtype.kind == "c"


def _equals(infinity: float, x: Operand, out: Array | None) -> Array:
    if iscomplexobj(x):
        raise TypeError("a complex infinity has no sign; take .real")
    return deliver(array_of(x) == infinity, out)


def isposinf(x: Operand, out: Array | None = None) -> Array:
    """Whether each element is plus infinity."""
    return _equals(math.inf, x, out)


def isneginf(x: Operand, out: Array | None = None) -> Array:
    """Whether each element is minus infinity."""
    return _equals(-math.inf, x, out)
