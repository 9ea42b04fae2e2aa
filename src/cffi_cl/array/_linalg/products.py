"""The products and diagonals that are only in `linalg`, or that differ there."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._functions import views
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.statistical import deliver
from cffi_cl.array._linalg.operands import check_matrices
from cffi_cl.array._numpy import matrices
from cffi_cl.array._numpy.operands import arrays_of
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def cross(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    """As `numpy.linalg.cross`."""
    return matrices.cross(x1, x2, axis=axis)


def diagonal(x: Operand, /, *, offset: int = 0) -> Array:
    """As `numpy.linalg.diagonal`."""
    return views.diagonal(array_of(x), offset, -2, -1)


def trace(x: Operand, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """As `numpy.linalg.trace`."""
    return matrices.trace(x, offset, -2, -1, dtype)


def outer(x1: Operand, x2: Operand, /) -> Array:
    """As `numpy.linalg.outer`."""
    a, b = arrays_of(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"this takes two vectors, and the shapes are {a.shape} and {b.shape}")
    return a[:, None] * b


def multi_dot(arrays: Sequence[Operand], *, out: Array | None = None) -> Array:
    """As `numpy.linalg.multi_dot`."""
    factors = arrays_of(*arrays)
    if len(factors) < 2:
        raise ValueError("a product takes at least two arrays")
    if len(factors) == 2:
        return factors[0].dot(factors[1], out)
    for x in factors[1:-1]:
        check_matrices(x)
    # A vector is a row at the start, and a column at the end.
    sizes = [x.shape[0] for x in factors[1:]]
    sizes = [*(1, *factors[0].shape)[-2:-1], *sizes, *(*factors[-1].shape, 1)[1:2]]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The multiplications that some of the factors take, and where to part them."""
        ends = sizes[start] * sizes[stop]
        costs = [
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + ends * sizes[cut], cut)
            for cut in range(start + 1, stop)
        ]
        return min(costs, default=(0, start))

    return deliver(_in_order(factors, cheapest, 0, len(factors)), out)


def _in_order(
    factors: list[Array], cheapest: Callable[[int, int], tuple[int, int]], start: int, stop: int
) -> Array:
    if stop - start == 1:
        return factors[start]
    cut = cheapest(start, stop)[1]
    return _in_order(factors, cheapest, start, cut) @ _in_order(factors, cheapest, cut, stop)
