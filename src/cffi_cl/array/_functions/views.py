"""Other shapes of the same memory. Only `reshape` may have to copy."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from cffi_cl._memory.host import ndarrays as host_arrays
from cffi_cl._memory.host.dtypes import DType, describe
from cffi_cl._memory.host.ndarrays import Shape
from cffi_cl._memory.storage import ALIGNED
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.expression import memoized
from cffi_cl.array._core import dtypes, layout, unwritten
from cffi_cl.array._core.array import view, view_as
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.creation import zeros_like

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

__all__ = [
    "broadcast_arrays", "broadcast_to", "diagonal", "expand_dims", "flip", "imag",
    "matrix_transpose", "moveaxis", "permute_dims", "ravel", "real", "reshape", "squeeze",
    "swapaxes", "transpose", "unstack",
]  # fmt: skip

Axes: TypeAlias = "int | Sequence[int]"


def reshape(x: Array, /, shape: Shape, order: str = "C", *, copy: bool | None = None) -> Array:
    """The elements in another shape, in which one size may be -1. `order` is "C" or "F"."""
    x = array_of(x)
    if order == "F":
        return reshape(x.T, layout.blank(x.shape).reshape(shape).shape[::-1], copy=copy).T
    if order != "C":
        raise ValueError(f'order is "C" or "F", not {order!r}')
    form = x._form
    target = layout.blank(form.shape).reshape(shape).shape
    if form.is_contiguous and not copy:
        return view(x, target, None)
    strides = None if copy else layout.reshaped_strides(form.shape, form.strides, target)
    if strides is None and copy is False:
        raise ValueError(f"this view takes a copy to have shape {target}; leave out copy=False")
    return view(x.copy() if strides is None else x, target, strides)


def ravel(x: Array, /, order: str = "C") -> Array:
    """The elements along one axis: a view if they are contiguous in that order, else a copy."""
    x = array_of(x)
    if order != "C":
        return ravel(_picked(x, _axes_in_order(x, order)))
    return view(x if x._form.is_contiguous else x.copy(), (x.size,), None)


def _axes_in_order(x: Array, order: str) -> list[int]:
    axes = list(range(x.ndim))
    if order == "K":
        return sorted(axes, key=lambda axis: -abs(x._form.strides[axis]))
    if order not in ("F", "A"):
        raise ValueError(f'order is "C", "F", "A" or "K", not {order!r}')
    return axes[::-1] if order == "F" or x.T._form.is_contiguous else axes


def _picked(x: Array, order: Sequence[int]) -> Array:
    shape, strides = x._form.shape, x._form.strides
    return view(x, tuple([shape[axis] for axis in order]), tuple([strides[axis] for axis in order]))


def permute_dims(x: Array, /, axes: Sequence[int] | None = None) -> Array:
    """A view with its axes in another order, by default reversed."""
    x = array_of(x)
    if axes is None:
        return view(x, x._form.shape[::-1], x._form.strides[::-1])
    order = normalize_axis_tuple(tuple(axes), x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"axes={axes} is no order of {x.ndim} axes")
    return _picked(x, order)


transpose = permute_dims


def swapaxes(x: Array, /, axis1: int, axis2: int) -> Array:
    """A view with two axes exchanged."""
    x = array_of(x)
    order = list(range(x.ndim))
    first, second = (normalize_axis_index(axis, x.ndim) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return _picked(x, order)


def matrix_transpose(x: Array, /) -> Array:
    """A view with the last two axes exchanged."""
    return swapaxes(x, -1, -2)


def moveaxis(x: Array, /, source: Axes, destination: Axes) -> Array:
    """A view with some axes in new places."""
    x = array_of(x)
    return _picked(x, _moved(x.ndim, source, destination))


def _moved(ndim: int, source: Axes, destination: Axes) -> Ints:
    """The order of the axes after a move."""
    return _order_after(ndim, _indices(source), _indices(destination))


def _indices(axes: Any) -> Ints:
    return tuple(
        map(operator.index, (axes,) if type(axes) is int or not np.iterable(axes) else axes)
    )


@memoized
def _order_after(ndim: int, source: Ints, destination: Ints) -> Ints:
    old, new = (normalize_axis_tuple(axes, ndim) for axes in (source, destination))
    if len(old) != len(new):
        raise ValueError("source and destination must name as many axes")
    order = [axis for axis in range(ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return tuple(order)


def squeeze(x: Array, /, axis: Axes | None = None) -> Array:
    """A view without some axes of size 1, by default without all."""
    x = array_of(x)
    return reshape(x, layout.blank(x.shape).squeeze(axis).shape)


def expand_dims(x: Array, /, axis: Axes = 0) -> Array:
    """A view with new axes of size 1."""
    x = array_of(x)
    shape, strides = list(x._form.shape), list(x._form.strides)
    for place in _new_axes(len(shape), _indices(axis)):
        shape.insert(place, 1)
        strides.insert(place, 0)
    return view(x, tuple(shape), tuple(strides))


@memoized
def _new_axes(ndim: int, axes: Ints) -> Ints:
    return tuple(sorted(normalize_axis_tuple(axes, ndim + len(axes))))


def flip(x: Array, /, axis: Axes | None = None) -> Array:
    """A view with some axes reversed, by default all."""
    x = array_of(x)
    form, shift = x._form, 0
    strides = list(form.strides)
    for each in range(len(strides)) if axis is None else normalize_axis_tuple(axis, len(strides)):
        shift += (form.shape[each] - 1) * strides[each]
        strides[each] *= -1
    return view(x, form.shape, tuple(strides), shift if form.size else 0)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The arrays along an axis."""
    return tuple(moveaxis(x, axis, 0))


def broadcast_to(x: Array, /, shape: Shape) -> Array:
    """A read-only view that repeats the elements."""
    x, target = unwritten.in_own_memory(array_of(x)), host_arrays.layout(shape, None)[0]
    return view(
        x, target, layout.broadcast_strides(x.shape, x._form.strides, target), 0, "read-only"
    )


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """Views of one shape."""
    given = [array_of(x, *arrays) for x in arrays]
    shape = layout.broadcast_shapes(*[x.shape for x in given])
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in given)


def diagonal(x: Array, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of a diagonal of two axes, along a new last axis."""
    x, offset = array_of(x), operator.index(offset)
    if x.ndim < 2:
        raise ValueError(f"an array of shape {x.shape} has no diagonal")
    order, top, left = _moved(x.ndim, (axis1, axis2), (0, 1)), max(-offset, 0), max(offset, 0)
    rows, columns, *shape = [x._form.shape[axis] for axis in order]
    down, across, *strides = [x._form.strides[axis] for axis in order]
    shape.append(max(min(rows - top, columns - left), 0))
    shift = top * down + left * across if all(shape) else 0
    return view(x, tuple(shape), (*strides, down + across), shift, "read-only")


def real(x: Array, /) -> Array:
    """The real parts, as a view."""
    x = array_of(x)
    return _part(x, dtypes.real_part(x.dtype), 0) if x.dtype.kind == "c" else x


def imag(x: Array, /) -> Array:
    """The imaginary parts: a view, or for real numbers read-only zeros."""
    x = array_of(x)
    if x.dtype.kind != "c":
        return broadcast_to(zeros_like(x), x.shape)
    return _part(x, dtypes.real_part(x.dtype), x.itemsize // 2)


def field(x: Array, name: str) -> Array:
    fields = x.dtype.fields
    if not fields or name not in fields:
        raise ValueError(f"{describe(x.dtype)} has no field named {name!r}")
    dtype, start = fields[name][:2]
    inner, element = host_arrays.layout((), dtype)
    return _part(x, dtypes.checked(element), start, inner)


def _part(x: Array, dtype: DType, start: int, inner: Ints = ()) -> Array:
    """The `inner` elements of `dtype` that are `start` bytes into each element."""
    form = x._form
    strides = [stride * x.itemsize for stride in form.strides]
    return _retyped(x, dtype, form.shape, strides, start, inner)


def reinterpret(x: Array, dtype: DType) -> Array:
    if dtype.itemsize == x.itemsize:
        return _part(x, dtype, 0)
    shape, strides = x.shape, x._form.strides
    if not shape or (shape[-1] > 1 and strides[-1] != 1) or shape[-1] * x.itemsize % dtype.itemsize:
        raise ValueError(f"the last axis must be contiguous and a whole number of {dtype}")
    outer = [stride * x.itemsize for stride in strides[:-1]]
    return _retyped(x, dtype, shape[:-1], outer, 0, (shape[-1] * x.itemsize // dtype.itemsize,))


def _retyped(
    x: Array, dtype: DType, shape: Ints, byte_strides: list[int], start: int, inner: Ints
) -> Array:
    x = unwritten.in_own_memory(x)
    size, offset = dtype.itemsize, x._offset * x.itemsize + start
    # The pool's blocks are aligned for anything.
    alignment = ALIGNED if x._holder is not None else x._buffer._argument.kind.alignment
    is_aligned = not alignment % dtypes.alignment(dtype)
    if not is_aligned or any(step % size for step in (offset, *byte_strides)):
        raise ValueError(
            f"these bytes are not at multiples of {size}, as {describe(dtype)} must be"
        )
    strides = (*(stride // size for stride in byte_strides), *layout.c_strides(inner))
    form = x._form.engine.form(dtype, shape + inner, strides, x._form.role)
    return view_as(x, form, offset // size)
