"""Products of matrices and vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.evaluation import array_of, positions
from cffi_cl.array._compiler.expression import Node, code, recipe
from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._compiler.operations import call, cast, common_dtype, reduction
from cffi_cl.array._compiler.planning import engine_in
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.layout import Ints, broadcast_shapes, divide_up, reshaped_strides
from cffi_cl.array._functions import views
from cffi_cl.array._functions.elementwise import Operand, apply
from cffi_cl.array._functions.statistical import deliver

if TYPE_CHECKING:
    from cffi_cl.array._functions.array_object import Array

__all__ = ["dot", "matmul", "outer", "tensordot", "vdot", "vecdot"]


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
    if not (a.ndim and b.ndim and a.shape[-1] == b.shape[-min(b.ndim, 2)]):
        raise ValueError(f"shapes {a.shape} and {b.shape} have no matrix product")
    if a.ndim > 1 and b.ndim > 1:
        rows, columns = a.shape[-2], b.shape[-1]
        if min(rows, columns) >= 8 and rows * columns >= 512 and a.size and b.size:
            return deliver(_tiled(a, b), out)
        a, b = a[..., None], b[..., None, :, :]
    elif b.ndim > 1:
        a = a[:, None]
    # Where tiles would be mostly empty, a reduction does better, and needs no memory either.
    axis = max(a.ndim, b.ndim) - min(b.ndim, 2)
    return deliver(apply(recipe(_sum_of_products, False, axis), None, a, b), out)


def _tiled(a: Array, b: Array) -> Array:
    dtype = a._engine.rules.result_type(a.dtype, b.dtype)
    if dtype.kind == "c":
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        parts = [_tiled(left, right) for left in (a.real, a.imag) for right in (b.real, b.imag)]
        return apply(recipe(_complex_product, dtype), None, *parts)
    # Unsigned sums wrap as signed ones do, and a count of bools is not zero if any pair is true.
    wide = np.dtype(f"{'f' if dtype.kind == 'f' else 'u'}{max(dtype.itemsize, 4)}")
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    a, b = (_batch_of(_as(x, wide), batch) for x in (a, b.mT))
    result = engine_in([a._form, b._form], a._engine).empty(wide, (*batch, rows, columns))
    a._engine.fitting(lambda: _multiply(result, a, b, rows, columns, inner))
    return _as(result, dtype)


def _complex_product(dtype: DType, *parts: Node) -> Node:
    return code(dtype, f"({dtypes.c_name(dtype)})({{0}} - {{3}}, {{1}} + {{2}})", *parts)


def _as(x: Array, dtype: DType) -> Array:
    if x.dtype == dtype:
        return x
    is_same_bits = x.itemsize == dtype.itemsize and {x.dtype.kind, dtype.kind} == {"i", "u"}
    return x.view(dtype) if is_same_bits else x.astype(dtype)


def _batch_of(x: Array, batch: Ints) -> Array:
    return x if x.shape[:-2] == batch else views.broadcast_to(x, batch + x.shape[-2:])


def _spacing(x: Array) -> Ints | None:
    """The stride from each matrix of a batch to the next, if there is one."""
    batch = x.shape[:-2]
    return reshaped_strides(batch, x._form.strides[:-2], (math.prod(batch),)) if batch else (0,)


def _starts(x: Array) -> Array:
    return positions(x._engine, x.shape[:-2], x._form.strides[:-2]).copy()


def _multiply(c: Array, a: Array, b: Array, rows: int, columns: int, inner: int) -> None:
    """`b` comes transposed, so that both have the inner axis last."""
    engine, batches = c._engine, math.prod(c.shape[:-2])
    device, tuning = engine.queue.device, engine.tuning
    reach = max(c.size, *[x._form.reach[1] - x._form.reach[0] for x in (a, b)])
    index = tuning.index_type(reach)
    defines: dict[str, object] = {
        "T": dtypes.c_name(c.dtype),
        "IS_CPU": int(tuning.is_cpu),
        "INDEX": dtypes.c_name(index),
    }
    spacings = [_spacing(a), _spacing(b)]
    defines["HAS_STARTS"] = int(has_starts := None in spacings)
    arguments: list[Any] = [c]
    for x, spacing in zip((a, b), spacings, strict=True):
        starts = _starts(x) if has_starts else x  # Not null, which some drivers refuse.
        arguments += [x, starts, *(spacing or [0]), *map(index.type, x._form.strides[-2:])]
    arguments += map(index.type, (rows, columns, inner))
    if tuning.is_cpu:
        register = max(device.native_vector_width_float * 4, 16)
        lanes, vectors = min(register // c.itemsize, 16), 2
        defines |= {"LANES": lanes, "VECTORS": vectors, "STRIP": 6, "DEPTH": 256}
        height = 6 * 32
        arguments.append(index.type(height))
        groups, side = (divide_up(columns, lanes * vectors), divide_up(rows, height)), 1
    else:
        side = 1 << (tuning.group.bit_length() - 1) // 2
        tiles = batches * divide_up(rows, 8 * side) * divide_up(columns, 8 * side)
        each = 8 if c.itemsize == 4 and tiles >= device.max_compute_units else 4
        depth = 16 if each == 4 else 8
        while 2 * depth * (side * each + 4) * c.itemsize >= tuning.local_bytes and side > 1:
            side, depth = (side, depth // 2) if depth > 4 else (side // 2, depth)
        defines |= {"SIDE": side, "EACH": each, "DEPTH": depth}
        for name, x in (("A_BY_INNER", a), ("B_BY_INNER", b)):
            defines[name] = int(abs(x._form.strides[-1]) < abs(x._form.strides[-2]))
        groups = (divide_up(columns, side * each), divide_up(rows, side * each))
    size = (groups[0] * side, groups[1] * side, batches)
    kernels = Fixed(engine, "matmul.cl", **defines)
    kernels.launch("xp_matmul", *arguments, global_size=size, local_size=(side, side, 1))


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


def outer(x1: Operand, x2: Operand, /) -> Array:
    """The product of each element of `x1` with each of `x2`, as a matrix."""
    a, b = _pair(x1, x2)
    return a.reshape(a.size, 1) * b.reshape(b.size)
