"""Arrays as sets. Distinct elements come sorted, and each NaN is distinct. All of these wait."""

from __future__ import annotations

from collections.abc import Set
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cffi_cl.array._compiler.evaluation import array_of, compute
from cffi_cl.array._compiler.expression import Node, Store, code, recipe
from cffi_cl.array._compiler.operations import call, cast
from cffi_cl.array._core.array import view
from cffi_cl.array._core.dtypes import UINT64
from cffi_cl.array._core.fused_calls import OPEN_TRACES
from cffi_cl.array._functions.creation import empty_like, full, full_like, ones
from cffi_cl.array._functions.cumulative import cumulative_sum, flatnonzero
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.manipulation import diff
from cffi_cl.array._functions.sorting import argsort, looked_up, searchsorted, sort
from cffi_cl.array._functions.views import ravel

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

__all__ = ["isin", "unique_all", "unique_counts", "unique_inverse", "unique_values"]

_LONG = 1 << 16


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


def run_starts(ordered: Array, equal_nan: bool = False) -> Array:
    """Which elements of a vector, or rows of a matrix, differ from the one before."""
    differs = ordered[1:] != ordered[:-1]
    if equal_nan and ordered.dtype.kind in "fc":
        differs &= ordered[:-1] == ordered[:-1]  # NaNs come last.
    is_first = ones(len(ordered), bool, device=ordered.device)
    is_first[1:] = differs if differs.ndim == 1 else differs.any(1)
    return is_first


def runs(items: Array, order: Array, equal_nan: bool = False) -> UniqueAll:
    """As `unique_all`, for a vector's elements or a matrix's rows, which `order` sorts."""
    ordered = items[order]
    is_first = run_starts(ordered, equal_nan)
    starts, inverse = flatnonzero(is_first), empty_like(order)
    # No place repeats or is out of range, so an assignment's checks would be wasted.
    compute(_placed, view(inverse, order.shape, (0,)), order, cumulative_sum(is_first))
    return UniqueAll(ordered[starts], order[starts], inverse, diff(starts, append=len(items)))


def _placed(start: Node, place: Node, count: Node) -> Store:
    return Store(start.slot, code(start.dtype, "{0} - 1", count), place)


def counted(ordered: Array, equal_nan: bool = False) -> UniqueCounts:
    starts = flatnonzero(run_starts(ordered, equal_nan))
    return UniqueCounts(ordered[starts], diff(starts, append=ordered.size))


def isin(
    x1: Operand, x2: Operand | Set[complex], /, assume_unique: bool = False, invert: bool = False
) -> Array:
    """For each element of `x1`, whether `x2` has one that equals it."""
    x2 = list(x2) if isinstance(x2, Set) else x2
    x, table = array_of(x1, x2), sort(array_of(x2, x1), None)
    if not table.size:
        return full_like(x, invert, bool)
    # A replay cannot read the ends, and a GPU's search is as quick as its memory.
    is_long = x._engine.tuning.is_cpu and x.size >= _LONG and not OPEN_TRACES
    if is_long and x._engine.rules.has_int64 and np.result_type(x.dtype, table.dtype).kind in "iu":
        low = int(table[0])
        if (span := int(table[-1]) - low + 1) <= x.size:
            marks, ends = full(span + 1, invert, bool, device=x.device), (low % 2**64, span)
            marks[compute(_mark_of, table, *ends)] = not invert
            return compute(_marked, view(marks, (), ()), x, *ends)  # type: ignore[no-any-return]
    # Signed and unsigned integers may have no common dtype that is exact. The comparison is.
    are_integers = x.dtype.kind in "iu" and table.dtype.kind in "iu"
    places = searchsorted(table[:-1], x.astype(table.dtype, copy=False) if are_integers else x)
    how = recipe(_compared, np.not_equal if invert else np.equal)
    return compute(how, view(table, (), ()), places, x)  # type: ignore[no-any-return]


def _compared(ufunc: np.ufunc, table: Node, place: Node, value: Node) -> Node:
    return call(ufunc, looked_up(table, place), value)


def _mark_of(*operands: Node) -> Node:
    """An integer's distance above the lowest. The last mark is for all that are out of range."""
    return code(UINT64, "min((ulong){0} - {1}, (ulong){2})", *[cast(UINT64, x) for x in operands])


def _marked(marks: Node, *operands: Node) -> Node:
    return looked_up(marks, _mark_of(*operands))


def unique_values(x: Array, /) -> Array:
    """The distinct elements."""
    ordered = sort(x, None)
    return ordered[run_starts(ordered)]


def unique_counts(x: Array, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    return counted(sort(x, None))


def unique_all(x: Array, /) -> UniqueAll:
    """The distinct elements, where each first occurs, which each element is, and their counts."""
    x = array_of(x)
    found = runs(ravel(x), argsort(x, None))
    return found._replace(inverse_indices=found.inverse_indices.reshape(x.shape))


def unique_inverse(x: Array, /) -> UniqueInverse:
    """The distinct elements, and which of them each element is."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)
