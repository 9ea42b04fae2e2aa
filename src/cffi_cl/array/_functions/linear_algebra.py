"""Products of matrices and vectors."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.expression import Node, recipe
from cffi_cl.array._compiler.operations import call, cast, common_dtype, reduction
from cffi_cl.array._compiler.product_plans import Product, plan_product
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Plan, engine_in
from cffi_cl.array._core.host_routines import is_in_place, run_on_host
from cffi_cl.array._functions import views
from cffi_cl.array._functions.elementwise import Operand, apply
from cffi_cl.array._functions.statistical import deliver

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

__all__ = ["dot", "matmul", "outer", "tensordot", "vdot", "vecdot"]

_HOST_WORK = 1 << 16
"""From this many multiplications, NumPy's BLAS is worth a wait for the queue."""
_FEW_TERMS = 200
"""With fewer multiplications for each matrix of a batch, a GPU's groups would be mostly idle."""


def _pair(x1: Operand, x2: Operand) -> tuple[Array, Array]:
    return array_of(x1, x2), array_of(x2, x1)


def _sum_of_products(conjugates: bool, axis: int | None, left: Node, right: Node) -> Node:
    dtype = common_dtype(left, right)
    left, right = (cast(dtypes.for_arithmetic(dtype), side) for side in (left, right))
    left = call(np.conjugate, left) if conjugates and dtype.kind == "c" else left
    axes = None if axis is None else (axis,)
    return reduction(np.add, axes, False, call(np.multiply, left, right), dtype)


def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1, out: Array | None = None) -> Array:
    """The dot products along an axis, with `x1` conjugated."""
    a, b = _pair(x1, x2)
    if axis != -1:
        a, b = views.moveaxis(a, axis, -1), views.moveaxis(b, axis, -1)
    if not a.shape or a.shape[-1:] != b.shape[-1:]:
        raise ValueError(
            f"vectors must be equally long, and the shapes are {a.shape} and {b.shape}"
        )
    return deliver(apply(recipe(_sum_of_products, True, max(a.ndim, b.ndim) - 1), None, a, b), out)


def vdot(x1: Operand, x2: Operand, /) -> Array:
    """The dot product of all elements in C order, with `x1` conjugated."""
    a, b = _pair(x1, x2)
    if a.shape != b.shape:
        return vecdot(views.ravel(a), views.ravel(b))
    return apply(recipe(_sum_of_products, True, None), None, a, b)


def matmul(x1: Operand, x2: Operand, /, out: Array | None = None) -> Array:
    """The matrix product, over the last two axes; the others broadcast."""
    a, b = _pair(x1, x2)
    left, right = a._form, b._form
    if plan := left.plans.get(key := (matmul, left, right)):
        return deliver(plan(a, b), out)
    if not (a.ndim and b.ndim and a.shape[-1] == b.shape[-min(b.ndim, 2)]):
        raise ValueError(f"shapes {a.shape} and {b.shape} have no matrix product")
    engine = left.engine
    may_use_host = is_in_place(engine) and max(left.size, right.size) >= _HOST_WORK
    if a.ndim == b.ndim == 1 or (min(a.ndim, b.ndim) == 1 and not may_use_host):
        return deliver(_reduced(a, b), out)  # Triangular loops meet a new shape at every step.
    product = engine.fitting(lambda: engine.add_plan(key, lambda: _plan(left, right))(a, b))
    return deliver(product, out)


def _plan(a: Form, b: Form) -> Plan:
    """Chooses among a reduction, tiles and NumPy's own routine."""
    engine = engine_in([a, b], a.engine)
    if not (a.size and b.size):
        return _reduced
    dtype, product = engine.rules.result_type(a.dtype, b.dtype), Product.of(a, b)
    rows, inner, columns = product.rows.extent, product.inner.extent, product.columns.extent
    has_vector = min(rows, columns, len(a.shape), len(b.shape)) == 1
    if engine.tuning.is_cpu:
        fills_tiles = min(rows, columns) >= 8 and rows * columns >= 512 and dtype.kind != "c"
    else:
        fills_tiles = product.matrices == 1 or rows * inner * columns >= _FEW_TERMS
    is_tiled = fills_tiles and not has_vector and product.fits(engine)
    work = product.matrices * rows * inner * columns
    if is_tiled or has_vector:
        is_for_host = is_in_place(engine) and work >= _HOST_WORK and dtype.kind in "fc"
    else:  # Even where NumPy has no BLAS, its loop beats a reduction along a few terms.
        is_for_host = is_in_place(engine) and work >= _HOST_WORK // 16
    if not (is_tiled or is_for_host):
        return _reduced  # Which needs no memory, and fuses with the operations around it.
    # A count of bools is not zero if any pair is true.
    wide = np.dtype(f"{dtype.kind.replace('b', 'u')}{max(dtype.itemsize, 4)}")
    if not a.dtype == b.dtype == wide:
        return functools.partial(_converted, wide, dtype)
    if is_for_host and len(a.shape) > 2 and len(b.shape) <= 2 and a.is_contiguous:
        # NumPy would call BLAS once for each matrix.
        return lambda x, y: matmul(x.reshape(-1, inner), y).reshape(product.shape)
    if is_for_host:
        result = engine.result_form(dtype, product.shape)
        return functools.partial(_on_host, result, _suits_blas(a), _suits_blas(b))
    return plan_product(engine, dtype, a, b, product)


def _reduced(a: Array, b: Array) -> Array:
    if b.ndim == 1:
        axis = a.ndim - 1
    else:
        a, b = (a[..., None], b if a.ndim == 1 else b[..., None, :, :])
        axis = max(a.ndim, b.ndim) - 2
    return apply(recipe(_sum_of_products, False, axis), None, a, b)


def _converted(wide: DType, dtype: DType, a: Array, b: Array) -> Array:
    return matmul(a.astype(wide, copy=False), b.astype(wide, copy=False)).astype(dtype, copy=False)


def _on_host(result: Form, a_suits: bool, b_suits: bool, a: Array, b: Array) -> Array:
    c = result.empty()
    run_on_host(np.matmul, [a if a_suits else a.copy(), b if b_suits else b.copy()], [c])
    return c


def _suits_blas(form: Form) -> bool:
    """With other strides, NumPy may take a plain loop, which is a hundred times slower."""
    axes = zip(form.strides[-2:], form.shape[-2:], strict=True)
    (near, extent), *far = sorted([axis for axis in axes if axis[1] > 1]) or [(1, 1)]
    return near == 1 and far[0][0] >= extent if far else near > 0


def tensordot(x1: Operand, x2: Operand, /, axes: int | Sequence[Any] = 2) -> Array:
    """Sums of products over the last `axes` axes of `x1` and the first of `x2`, or two lists."""
    a, b = _pair(x1, x2)
    pairs = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    first, second = (
        normalize_axis_tuple(axes, x.ndim) for axes, x in zip(pairs, (a, b), strict=True)
    )
    summed = [a.shape[axis] for axis in first]
    if summed != [b.shape[axis] for axis in second]:
        raise ValueError(f"axes {first} of shape {a.shape} are not as {second} of {b.shape}")
    a = views.moveaxis(a, first, range(-len(first), 0))
    b = views.moveaxis(b, second, range(len(second)))
    outer, inner = (a.shape[: a.ndim - len(first)], b.shape[len(second) :]), math.prod(summed)
    product = matmul(a.reshape(math.prod(outer[0]), inner), b.reshape(inner, math.prod(outer[1])))
    return product.reshape(outer[0] + outer[1])


def dot(x1: Operand, x2: Operand, /, out: Array | None = None) -> Array:
    """As `numpy.dot`: `matmul` for vectors and matrices."""
    a, b = _pair(x1, x2)
    if not (a.ndim and b.ndim):
        return deliver(a * b, out)
    return matmul(a, b, out) if b.ndim <= 2 else deliver(tensordot(a, b, (-1, -2)), out)


def outer(x1: Operand, x2: Operand, /, out: Array | None = None) -> Array:
    """The product of each element of `x1` with each of `x2`, as a matrix."""
    a, b = _pair(x1, x2)
    return deliver(a.reshape(a.size, 1) * b.reshape(b.size), out)
