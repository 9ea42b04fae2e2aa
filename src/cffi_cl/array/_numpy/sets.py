"""NumPy's own set functions. All of them wait."""

from __future__ import annotations

import math
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.manipulation import concat
from cffi_cl.array._functions.ranges import arange
from cffi_cl.array._functions.sets import counted, isin, run_starts, runs
from cffi_cl.array._functions.sorting import argsort, searchsorted, sort
from cffi_cl.array._functions.views import moveaxis, ravel
from cffi_cl.array._numpy.operands import arrays_of
from cffi_cl.array._numpy.order import lexsort
from cffi_cl.array._object.array_object import Array

__all__ = ["intersect1d", "setdiff1d", "setxor1d", "union1d", "unique"]


def unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along an axis, always sorted; then the extras asked for."""
    x = array_of(ar)
    axis = None if axis is None else normalize_axis_index(axis, x.ndim)
    if axis is not None and x.ndim > 1:
        items = moveaxis(x, axis, 0)
        rows = items.reshape(len(items), math.prod(items.shape[1:]))
        order = lexsort(rows.T[::-1]) if rows.size else arange(len(rows), device=x.device)
        values, first, inverse, counts = runs(rows, order)
        values = moveaxis(values.reshape(len(values), *items.shape[1:]), 0, axis).copy()
    elif return_index or return_inverse:
        values, first, inverse, counts = runs(ravel(x), argsort(x, None), equal_nan)
        inverse = inverse.reshape(x.shape)
    elif return_counts:
        return tuple(counted(sort(x, None), equal_nan))
    else:
        ordered = sort(x, None)
        return ordered[run_starts(ordered, equal_nan)]
    asked = ((first, return_index), (inverse, return_inverse), (counts, return_counts))
    others = [array for array, is_asked in asked if is_asked]
    return (values, *others) if others else values


def _as_sets(ar1: Operand, ar2: Operand, assume_unique: bool) -> list[Array]:
    return [ravel(x) if assume_unique else unique(x) for x in arrays_of(ar1, ar2)]


def union1d(ar1: Operand, ar2: Operand) -> Array:
    """The distinct elements of both arrays together."""
    return unique(concat([ar1, ar2], None))  # type: ignore[no-any-return]


def intersect1d(
    ar1: Operand, ar2: Operand, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct elements that both arrays have, and if asked their first places in each."""
    both = sort(concat(_as_sets(ar1, ar2, assume_unique)))
    common = both[1:][both[1:] == both[:-1]]
    if not return_indices:
        return common
    flats = [ravel(x) for x in arrays_of(ar1, ar2)]
    orders = map(argsort, flats)
    pairs = zip(flats, orders, strict=True)
    return common, *[order[searchsorted(x, common, sorter=order)] for x, order in pairs]


def setxor1d(ar1: Operand, ar2: Operand, assume_unique: bool = False) -> Array:
    """The distinct elements that only one of two arrays has."""
    values, counts = counted(sort(concat(_as_sets(ar1, ar2, assume_unique))))
    return values[counts == 1]


def setdiff1d(ar1: Operand, ar2: Operand, assume_unique: bool = False) -> Array:
    """The distinct elements of the first array that the second lacks."""
    first, second = _as_sets(ar1, ar2, assume_unique)
    return first[isin(first, second, invert=True)]
