"""Arrays with elements added, dropped or seen another way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from cffi_cl._memory.host.ndarrays import Shape, layout
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._core import transfer
from cffi_cl.array._core.array import is_array, view
from cffi_cl.array._core.layout import along, divide_up
from cffi_cl.array._functions.conversion import asarray
from cffi_cl.array._functions.creation import ones, zeros
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.manipulation import concat, tile
from cffi_cl.array._functions.views import Axes, broadcast_to, flip, moveaxis
from cffi_cl.array._numpy.joining import with_axes
from cffi_cl.array._numpy.operands import converted
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = [
    "ascontiguousarray", "delete", "fliplr", "flipud", "insert", "resize", "rot90",
    "sliding_window_view", "trim_zeros",
]  # fmt: skip

_FEW_PLACES = 8
"""Up to this many, copying what is between them is quicker than a mask."""


def fliplr(m: Operand) -> Array:
    """A view with the second axis reversed."""
    return flip(array_of(m), 1)


def flipud(m: Operand) -> Array:
    """A view with the first axis reversed."""
    return flip(array_of(m), 0)


def rot90(m: Operand, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """A view that is turned `k` right angles, from the first of two axes towards the second."""
    x = array_of(m)[...]
    first, second = normalize_axis_tuple(axes, x.ndim)
    for _ in range(k % 4):
        x = flip(x, second).swapaxes(first, second)
    return x


def ascontiguousarray(a: Operand, dtype: DTypeLike | None = None) -> Array:
    """The array in C order and with one axis or more, copied only if it must be."""
    return with_axes(transfer.contiguous(asarray(a, dtype)), 1)


def sliding_window_view(
    x: Operand, window_shape: Shape, axis: Axes | None = None, *, writeable: bool = False
) -> Array:
    """A read-only view of every window of a shape, with the windows' axes last."""
    x, window = array_of(x), layout(window_shape, None)[0]
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    if writeable:
        raise TypeError("windows overlap, so a device cannot write them in any one order")
    if len(axes) != len(window):
        raise ValueError(f"a window of shape {window} cannot slide along {len(axes)} axes")
    shape, strides = list(x.shape), x._form.strides
    for at, extent in zip(axes, window, strict=True):
        if extent > shape[at]:
            raise ValueError(f"a window of shape {window} does not fit into shape {x.shape}")
        shape[at] -= extent - 1
    return view(x, (*shape, *window), (*strides, *[strides[at] for at in axes]), 0, "read-only")


def resize(a: Operand, new_shape: Shape) -> Array:
    """A new array of any shape, filled by going through the elements again and again."""
    x, shape = array_of(a).reshape(-1), layout(new_shape, None)[0]
    if not (x.size and (size := math.prod(shape))):
        return zeros(shape, x.dtype, device=x.device)
    return tile(x[:size], divide_up(size, x.size))[:size].reshape(shape)


def trim_zeros(filt: Operand, trim: str = "fb", axis: Axes | None = None) -> Array:
    """A view without the zeros at the front ("f") and the back ("b"); it waits."""
    x, sides = array_of(filt), trim.lower()
    if sides not in ("f", "b", "fb", "bf"):
        raise ValueError(f'trim is "f", "b" or "fb", not {trim!r}')
    for at in range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim):
        is_kept = x.any(tuple(other for other in range(x.ndim) if other != at))
        start = stop = 0
        if is_kept.any():
            start = int(is_kept.argmax()) if "f" in sides else 0
            stop = len(is_kept) - (int(is_kept[::-1].argmax()) if "b" in sides else 0)
        x = x[along(at, slice(start, stop))]
    return x


def _with_axis(x: Array, axis: int | None) -> tuple[Array, int]:
    return (x.reshape(-1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def delete(arr: Operand, obj: Any, axis: int | None = None) -> Array:
    """A copy without some places along an axis; it waits unless they are few, or one run."""
    x, axis = _with_axis(array_of(arr, obj), axis)
    extent = x.shape[axis]
    index = obj if is_array(obj) else np.asarray(obj)
    runs = None
    if isinstance(obj, slice) and obj.step in (None, 1):
        runs = [range(extent)[obj]]
    elif not is_array(index) and index.dtype.kind in "iu" and index.size <= _FEW_PLACES:
        runs = [range(at, at + 1) for at in sorted({range(extent)[at] for at in index.flat})]
    if runs is not None:
        starts, stops = [0, *[r.start + len(r) for r in runs]], [*[r.start for r in runs], extent]
        return concat([x[along(axis, part)] for part in map(slice, starts, stops)], axis)
    if index.dtype == bool and index.shape != (extent,):
        raise ValueError(f"a mask of shape {index.shape} does not fit an axis of {extent}")
    is_kept = ones(extent, bool, device=x.device)
    is_kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return x[along(axis, is_kept)]


def insert(arr: Operand, obj: Any, values: Operand, axis: int | None = None) -> Array:
    """A copy with values before some places along an axis; the host works out where they go."""
    x, axis = _with_axis(array_of(arr, obj, values), axis)
    extent, new = x.shape[axis], converted(values, x)
    places = np.arange(*obj.indices(extent)) if isinstance(obj, slice) else np.asarray(obj)
    if places.ndim > 1 or (places.dtype == bool and not places.ndim):
        raise ValueError(f"the places are an int, a slice or a vector, not {obj!r:.60}")
    places = np.flatnonzero(places) if places.dtype == bool else places
    places = places.astype(np.intp, casting="same_kind" if places.size else "unsafe")
    if ((places < -extent) | (places > extent)).any():
        raise IndexError(f"a place is outside an axis of size {extent}")
    places = np.where(places < 0, places + extent, places)
    if places.size == 1:
        new, place = with_axes(new, x.ndim), int(places.item())
        new = new if places.ndim else moveaxis(new, 0, axis)
        new = broadcast_to(new, (*x.shape[:axis], new.shape[axis], *x.shape[axis + 1 :]))
        return concat([x[along(axis, slice(place))], new, x[along(axis, slice(place, None))]], axis)
    places[np.argsort(places, kind="stable")] += np.arange(places.size)
    is_old = ones(extent + places.size, bool, device=x.device)
    result = x._engine.empty(x.dtype, (*x.shape[:axis], is_old.size, *x.shape[axis + 1 :]))
    result[along(axis, places)], is_old[places] = new, False
    result[along(axis, is_old)] = x
    return result
