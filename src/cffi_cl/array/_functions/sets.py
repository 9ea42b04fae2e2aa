"""Arrays as sets. Distinct elements come sorted, and each NaN is distinct. All of these wait."""

from __future__ import annotations

from collections.abc import Set
from typing import TYPE_CHECKING, NamedTuple

from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._functions.creation import empty_like, full_like, ones_like
from cffi_cl.array._functions.cumulative import cumulative_sum, flatnonzero
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.manipulation import diff
from cffi_cl.array._functions.sorting import argsort, searchsorted, sort
from cffi_cl.array._functions.views import ravel

if TYPE_CHECKING:
    from cffi_cl.array._functions.array_object import Array

__all__ = ["isin", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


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


def _starts(ordered: Array) -> Array:
    is_first = ones_like(ordered, bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return is_first


def isin(x1: Operand, x2: Operand | Set[complex], /, *, invert: bool = False) -> Array:
    """For each element of `x1`, whether `x2` has one that equals it."""
    x2 = list(x2) if isinstance(x2, Set) else x2
    x, table = array_of(x1, x2), sort(array_of(x2, x1), None)
    if not table.size:
        return full_like(x, invert, bool)
    # Signed and unsigned integers may have no common dtype that is exact. The comparison is.
    are_integers = x.dtype.kind in "iu" and table.dtype.kind in "iu"
    nearest = table[searchsorted(table[:-1], x.astype(table.dtype) if are_integers else x)]
    return nearest != x if invert else nearest == x


def unique_values(x: Array, /) -> Array:
    """The distinct elements."""
    ordered = sort(x, None)
    return ordered[_starts(ordered)]


def unique_counts(x: Array, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    ordered = sort(x, None)
    starts = flatnonzero(_starts(ordered))
    return UniqueCounts(ordered[starts], diff(starts, append=ordered.size))


def unique_all(x: Array, /) -> UniqueAll:
    """The distinct elements, where each first occurs, which each element is, and their counts."""
    x = array_of(x)
    order = argsort(x, None)
    ordered = ravel(x)[order]
    is_first = _starts(ordered)
    starts, inverse = flatnonzero(is_first), empty_like(order)
    inverse[order] = cumulative_sum(is_first) - 1
    counts = diff(starts, append=x.size)
    return UniqueAll(ordered[starts], order[starts], inverse.reshape(x.shape), counts)


def unique_inverse(x: Array, /) -> UniqueInverse:
    """The distinct elements, and which of them each element is."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)
