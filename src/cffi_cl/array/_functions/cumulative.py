"""Running totals, and what is built on them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.evaluation import array_of, compute, positions
from cffi_cl.array._compiler.expression import Node, Nodes, Store, code, memoized, node, recipe
from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._compiler.operations import cast, fold_of
from cffi_cl.array._compiler.rendering import Body, totals_of
from cffi_cl.array._core import dtypes, transfer
from cffi_cl.array._core.array import view
from cffi_cl.array._core.dtypes import BOOL
from cffi_cl.array._core.engine import engine_in
from cffi_cl.array._core.layout import along, divide_up
from cffi_cl.array._core.unwritten import measures_of, reaching
from cffi_cl.array._functions.elementwise import apply
from cffi_cl.array._functions.statistical import asked_dtype, count_nonzero, deliver
from cffi_cl.array._functions.views import ravel, reshape

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cffi_cl.array._object.array_object import Array

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "flatnonzero", "nonzero"]

_SHORTEST_CHUNK = 1 << 14
_MOST_CHUNKS = 512


def accumulate(
    ufunc: np.ufunc,
    x: Array,
    axis: int | None,
    dtype: DTypeLike | None,
    out: Array | None,
    include_initial: bool = False,
) -> Array:
    x = array_of(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} needs axis=; cumsum() flattens")
    x = x if x.ndim else ravel(x)
    axis = normalize_axis_index(axis or 0, x.ndim)
    total = asked_dtype(ufunc, x, dtype, out)
    if not include_initial:
        return deliver(compute(recipe(_running, ufunc, total), x, shape=x.shape, axis=axis), out)
    result = x._engine.empty(total, (*x.shape[:axis], x.shape[axis] + 1, *x.shape[axis + 1 :]))
    result[along(axis, 0)] = ufunc.identity
    rest = view(result, x.shape, result._form.strides, result._form.strides[axis])
    compute(recipe(_running, ufunc, total), x, rest, shape=x.shape, axis=axis)
    return deliver(result, out)


@memoized
def _running(ufunc: np.ufunc, dtype: DType, term: Node, *_: Node) -> Body:
    """Into slot 1: the second operand, or else a new array."""
    wide = dtypes.for_arithmetic(dtype)
    fold = fold_of(ufunc, wide)
    emit = Store(1, cast(dtype, *totals_of(fold)))
    return Body(fold=fold, terms=(cast(wide, cast(dtype, term)),), emits=(emit,))


def cumulative_sum(
    x: Array,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """The sums of the elements up to each one. `include_initial` puts a 0 first."""
    return accumulate(np.add, x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: Array,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """The products of the elements up to each one. `include_initial` puts a 1 first."""
    return accumulate(np.multiply, x, axis, dtype, out, include_initial)


def cumsum(
    x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """As `cumulative_sum`; with no axis, over the flattened array."""
    return accumulate(np.add, ravel(x) if axis is None else x, axis, dtype, out)


def cumprod(
    x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """As `cumulative_prod`; with no axis, over the flattened array."""
    return accumulate(np.multiply, ravel(x) if axis is None else x, axis, dtype, out)


def true_count(mask: Array) -> int:
    """Waits, unless the mask has been counted since it was last written."""
    known = measures_of(mask)
    if "count" not in known:
        known["count"] = int(count_nonzero(mask))
    return known["count"]


def select(mask: Array, values: Array) -> Array:
    """The values, of a vector, at which another is not zero. Waits, to learn how many."""
    tuning = mask._engine.tuning
    is_plain = (
        mask.dtype == BOOL
        and mask._form.is_contiguous
        and dtypes.alignment(values.dtype) == values.itemsize <= 8
    )
    if tuning.is_cpu and tuning.rules.has_int64 and is_plain and mask.size > _SHORTEST_CHUNK:
        return _compacted(mask, values)
    result = mask._engine.empty(values.dtype, (true_count(mask),))
    if result.size:
        compute(_selected, mask, values, view(result, mask.shape, (0,)), shape=mask.shape)
    return result


def _compacted(mask: Array, values: Array) -> Array:
    engine, is_places = (
        engine_in([mask._form, values._form], mask._engine),
        values._form.role == "positions",
    )
    kernels = Fixed(
        engine, "compact.cl", T=dtypes.unsigned(values.itemsize), IS_PLACES=int(is_places)
    )
    span = max(_SHORTEST_CHUNK, divide_up(mask.size, _MOST_CHUNKS))
    counts = engine.empty(dtypes.INT64, (divide_up(mask.size, span),))
    chunks, sizes = (
        (mask, mask.size, span, counts),
        {"global_size": counts.shape, "local_size": (1,)},
    )
    known = measures_of(mask)
    kernels.launch("xp_count", *chunks, **sizes)
    if "count" not in known:
        known["count"] = int(transfer.download(counts).sum())
    result = engine.empty(values.dtype, (known["count"],))
    # Unused values are still an array: a driver may refuse null.
    source = (counts, values._offset) if is_places else (values, 0)
    kernels.launch(
        "xp_compact", *chunks, *source, *values._form.strides, result, result.size, **sizes
    )
    return result


def distribute(mask: Array, values: Array, target: Array) -> None:
    """The opposite of `select`: there is a value for each element of `mask` that is not zero."""
    window, stride = view(values, mask.shape, (0,)), values._form.strides[0]
    compute(_distributed, mask, window, stride, target, shape=mask.shape)


def _counting(mask: Node, emit: Callable[[Node, Node], Store]) -> Body:
    """`emit` takes whether an element is not zero, and if so its place among those."""
    integer = mask.rules.integer
    fold, is_kept = fold_of(np.add, integer), cast(BOOL, mask)
    place = code(integer, "{0} - ({0} != 0)", *totals_of(fold))
    return Body(fold=fold, terms=(cast(integer, is_kept),), emits=(emit(is_kept, place),))


@memoized
def _selected(mask: Node, value: Node, result: Node) -> Body:
    return _counting(mask, lambda is_kept, place: Store(result.slot, value, place, is_kept))


@memoized
def _distributed(mask: Node, window: Node, stride: Node, target: Node) -> Body:
    def emit(is_kept: Node, place: Node) -> Store:
        moved = code(place.dtype, "{0} * {1}", place, cast(place.dtype, stride))
        value = node("load", window.dtype, "", (moved,), slot=window.slot)
        return Store(target.slot, cast(target.dtype, value), None, is_kept)

    return _counting(mask, emit)


def flatnonzero(x: Array, /) -> Array:
    """The places, in C order, of the elements that are not zero. Waits, to learn how many."""
    flat = reshape(x, -1)
    return reaching(select(flat, positions(flat._engine, flat.shape)), flat.size - 1)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero. Waits, to learn how many."""
    x = array_of(x)
    if not x.ndim:
        raise ValueError("a 0-d array has no indices; give it an axis with x[None]")
    rest, indices = flatnonzero(x), []
    for extent in x.shape[:0:-1]:
        rest, index = apply(_split, None, rest, extent or 1)
        indices.append(index)
    return tuple(map(reaching, (rest, *reversed(indices)), [extent - 1 for extent in x.shape]))


def _split(place: Node, extent: Node) -> Nodes:
    divisor = cast(place.dtype, extent)
    return tuple(code(place.dtype, text, place, divisor) for text in ("{0} / {1}", "{0} % {1}"))
