"""New arrays made of the elements of others."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from cffi_cl.array._compiler.evaluation import COPY, array_of, evaluate
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import is_array, view
from cffi_cl.array._core.layout import along
from cffi_cl.array._functions import views
from cffi_cl.array._functions.cumulative import cumulative_sum
from cffi_cl.array._functions.elementwise import Operand, not_equal, subtract
from cffi_cl.array._functions.indexing import take
from cffi_cl.array._functions.ranges import arange
from cffi_cl.array._functions.sorting import searchsorted
from cffi_cl.array._functions.statistical import deliver
from cffi_cl.array._functions.views import Axes, broadcast_to, expand_dims, ravel, reshape

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cffi_cl.array._object.array_object import Array

__all__ = ["concat", "concatenate", "diff", "meshgrid", "repeat", "roll", "stack", "tile"]

_MOST_ROLLED = 3
"""The axes of one pass. Each doubles its launches."""


def _arrays_in(arrays: Iterable[Operand]) -> list[Array]:
    listed: list[Any] = list(arrays)
    if not listed:
        raise ValueError("there must be at least one array to join")
    beside = list(filter(is_array, listed))
    return beside if len(beside) == len(listed) else [array_of(x, *beside[:1]) for x in listed]


def concat(
    arrays: Iterable[Operand],
    /,
    axis: int | None = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> Array:
    """Arrays joined along an axis; with None, their flattened elements."""
    parts = _arrays_in(arrays)
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
    first, engine = parts[0]._form, parts[0]._form.engine
    axis = normalize_axis_index(axis, ndim := len(first.shape))
    before, after, extent, kinds = first.shape[:axis], first.shape[axis + 1 :], 0, {}
    for part in parts:
        other = part._form.shape
        if len(other) != ndim or other[:axis] != before or other[axis + 1 :] != after:
            raise ValueError(f"shapes {first.shape} and {other} cannot be joined along axis {axis}")
        extent += other[axis]
        kinds[part._form.dtype] = True
    if dtype is None:
        dtype = engine.rules.result_type(*kinds) if len(kinds) > 1 else first.dtype
    elif refused := [kind for kind in kinds if not np.can_cast(kind, dtype, casting)]:
        raise TypeError(f"{refused[0]} does not convert to {np.dtype(dtype)} under {casting!r}")
    result, start = engine.empty(dtypes.checked(dtype), (*before, extent, *after)), 0
    strides = result._form.strides
    for part in parts:  # Nothing can overlap a new array, so this needs none of `store`'s checks.
        shape = part._form.shape
        evaluate(COPY, view(result, shape, strides, start if part._form.size else 0), part)
        start += shape[axis] * strides[axis]
    return deliver(result, out)


concatenate = concat


def stack(
    arrays: Iterable[Operand],
    /,
    axis: int = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Arrays of one shape, joined along a new axis."""
    return concat([expand_dims(part, axis) for part in _arrays_in(arrays)], axis, out, dtype=dtype)


def tile(x: Array, repetitions: int | Sequence[int], /) -> Array:
    """The whole array repeated along each axis."""
    x = array_of(x)
    counts = tuple(np.atleast_1d(repetitions).tolist())
    counts = (1,) * (x.ndim - len(counts)) + counts
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + x.shape, strict=True))
    spread = reshape(x, [size for _, extent in pairs for size in (1, extent)])
    tiles = broadcast_to(spread, [size for pair in pairs for size in pair])
    return reshape(tiles, [count * extent for count, extent in pairs], copy=True)


def repeat(x: Array, /, repeats: Operand, axis: int | None = None) -> Array:
    """Each element repeated. With an array of counts this waits, to learn the result's size."""
    x = array_of(x)
    x, axis = (ravel(x), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if isinstance(repeats, int | np.integer):
        spread = broadcast_to(expand_dims(x, axis + 1), (*before, extent, repeats, *after))
        return reshape(spread, (*before, extent * int(repeats), *after), copy=True)
    counts = broadcast_to(array_of(repeats, x), extent)
    if counts.size and (counts.dtype.kind not in "biu" or counts.min() < 0):
        raise ValueError("repeats must be integers, none of them negative")
    ends = cumulative_sum(counts, dtype=x._engine.rules.integer)
    places = arange(int(ends[-1]) if extent else 0, device=x.device)
    return take(x, searchsorted(ends, places, side="right"), axis)


def roll(x: Array, /, shift: Axes, axis: Axes | None = None) -> Array:
    """The elements moved along some axes, or in C order, with those that leave coming back."""
    x = array_of(x)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    steps = [0] * x.ndim
    for step, each in np.broadcast(shift, normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)):
        steps[each] = (steps[each] + operator.index(step)) % (x.shape[each] or 1)
    moves = [
        [(slice(step, None), slice(-step)), (slice(step), slice(-step, None))]
        if step
        else [(slice(None),) * 2]
        for step in steps
    ]
    if sum(map(bool, steps)) > _MOST_ROLLED:
        first = next(each for each, step in enumerate(steps) if step)
        step, steps[first] = steps[first], 0
        return roll(roll(x, step, first), steps, range(x.ndim))
    if not any(steps):
        return x.copy()
    result = x._engine.empty(x.dtype, x.shape)
    for block in itertools.product(*moves):
        target, source = zip(*block, strict=True)
        result[target] = x[source]
    return result


def diff(
    x: Array,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    """The differences of neighbours along an axis, taken `n` times."""
    x = array_of(x)
    if n < 0:
        raise ValueError(f"n cannot be {n}")
    axis = normalize_axis_index(axis, x.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = _arrays_in(part for part in (prepend, x, append) if part is not None)
        x = concat([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    difference = not_equal if x.dtype == dtypes.BOOL else subtract
    for _ in range(n):
        x = difference(x[along(axis, slice(1, None))], x[along(axis, slice(-1))])
    return x


def meshgrid(
    *arrays: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """Coordinate arrays of the grid that some vectors span."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing is "xy" or "ij", not {indexing!r}')
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        reshape(array_of(x, *arrays), [-1 if place == axis else 1 for place in range(len(axes))])
        for x, axis in zip(arrays, axes, strict=True)
    ]
    grids = lines if sparse else views.broadcast_arrays(*lines)
    return tuple(grid.copy() if copy else grid for grid in grids)
