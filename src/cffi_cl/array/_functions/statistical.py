"""Reductions over any axes. None of them waits: the result is an array on the device."""

from __future__ import annotations

import builtins
import functools
import math
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler import expression, operations
from cffi_cl.array._compiler.evaluation import array_of, assignment, evaluate, positions, store
from cffi_cl.array._compiler.expression import Node, Nodes, Recipe, code, recipe, same
from cffi_cl.array._compiler.operations import call, cast, of_ufunc, reduced, reduction, where
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import is_array
from cffi_cl.array._core.dtypes import BOOL, INT32, INT64, Rules, for_arithmetic
from cffi_cl.array._core.fused_calls import Deferred
from cffi_cl.array._core.host_routines import by_numpy, is_in_place
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.elementwise import apply
from cffi_cl.array._functions.views import broadcast_to

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cffi_cl.array._object.array_object import Array

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "max", "mean", "min", "prod",
    "std", "sum", "var",
]  # fmt: skip

Axis: TypeAlias = "int | tuple[int, ...] | None"

_HOST_SEARCH = 1 << 18


def axes_in(x: Array, axis: Axis) -> Ints | None:
    if type(axis) is int:
        return (normalize_axis_index(axis, x.ndim),)
    return None if axis is None else tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def _count(x: Array, axes: Ints | None) -> int:
    return x.size if axes is None else math.prod([x.shape[axis] for axis in axes])


def deliver(result: Array, out: Array | None) -> Array:
    if out is None:
        return result
    if getattr(out, "shape", result.shape) != result.shape:
        raise ValueError(f"out has shape {out.shape}, and the result {result.shape}")
    return store(assignment(same), out, result)


@functools.cache
def total_dtype(ufunc: np.ufunc, dtype: DType, wanted: DType | None, rules: Rules) -> DType:
    """As NumPy's: small integers are summed and multiplied as 64-bit ones."""
    total: DType = ufunc.reduce(np.zeros(1, dtype), dtype=wanted, keepdims=True).dtype
    return rules.fit(total) if wanted is None else total


def asked_dtype(ufunc: np.ufunc, x: Array, dtype: DTypeLike | None, out: Array | None) -> DType:
    """That of the totals. `out` can widen it, and never narrows it."""
    rules = x._engine.rules
    own = total_dtype(ufunc, x.dtype, None if dtype is None else dtypes.checked(dtype), rules)
    return own if dtype is not None else rules.result_type(own, getattr(out, "dtype", own))


def checked_mask(where: Any, *beside: Any) -> Array:
    mask = array_of(where, *beside)
    if mask.dtype != BOOL:
        raise TypeError(f"where= takes bools, not {mask.dtype}")
    return mask


def reduce(
    ufunc: np.ufunc,
    x: Array,
    axis: Axis,
    dtype: DTypeLike | None,
    out: Array | None,
    keepdims: bool,
    initial: Any = None,
    where: Any = True,
) -> Array:
    x = array_of(x)
    axes = axes_in(x, axis)
    if ufunc.identity is None is initial and (where is not True or not _count(x, axes)):
        lack = f"the shape is {x.shape}" if where is True else "where= may leave none"
        raise ValueError(f"no elements, so no {ufunc.__name__}: {lack}. Give initial=")
    wanted = None if dtype is out is None else asked_dtype(ufunc, x, dtype, out)
    total = evaluate(recipe(_total, ufunc, wanted, axes, bool(keepdims)), x, *_masks(where, x))
    if initial is not None:
        start = initial.astype(total.dtype) if is_array(initial) else total.dtype.type(initial)
        total = evaluate(of_ufunc(ufunc), start, total)
    return deliver(total, out)


def _masks(where: Any, x: Array) -> tuple[Array, ...]:
    """One of the array's shape, or none."""
    return () if where is True else (broadcast_to(checked_mask(where, x), x.shape),)


def _only(ufunc: np.ufunc, term: Node, masks: Nodes) -> Node:
    """A term, or where it is masked the value that changes nothing."""
    for mask in masks:
        wide = cast(for_arithmetic(term.dtype), term)
        term = cast(term.dtype, where(mask, wide, *operations.fold_of(ufunc, wide.dtype).neutral))
    return term


def _total(
    ufunc: np.ufunc,
    wanted: DType | None,
    axes: Ints | None,
    keepdims: bool,
    term: Node,
    *masks: Node,
) -> Node:
    dtype = total_dtype(ufunc, term.dtype, wanted, term.rules)
    return reduction(ufunc, axes, keepdims, _only(ufunc, cast(dtype, term), masks))


def sum(
    x: Array,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The sum, taken as a tree, so that its error hardly grows with the number of terms."""
    return reduce(np.add, x, axis, dtype, out, keepdims, initial, where)


def prod(
    x: Array,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The product."""
    return reduce(np.multiply, x, axis, dtype, out, keepdims, initial, where)


def max(
    x: Array,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The greatest element, or NaN if there is one."""
    return reduce(np.maximum, x, axis, None, out, keepdims, initial, where)


def min(
    x: Array,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The least element, or NaN if there is one."""
    return reduce(np.minimum, x, axis, None, out, keepdims, initial, where)


amax, amin = max, min


def any(
    x: Array,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """Whether some element is not zero."""
    return reduce(np.logical_or, x, axis, BOOL, out, keepdims, None, where)


def all(
    x: Array,
    /,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """Whether no element is zero."""
    return reduce(np.logical_and, x, axis, BOOL, out, keepdims, None, where)


def count_nonzero(x: Array, /, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    x = array_of(x)
    # A CPU's vector holds twice as many narrow totals.
    total = dtypes.UINT32 if x.size < 2**32 else dtypes.INT64
    return apply(recipe(_nonzero_count, axes_in(x, axis), bool(keepdims), total), None, x)


def _nonzero_count(axes: Ints | None, keepdims: bool, total: DType, term: Node) -> Node:
    return reduction(np.add, axes, keepdims, cast(total, cast(BOOL, term)), term.rules.integer)


def _mean_dtype(x: Array, dtype: DTypeLike | None, out: Array | None = None) -> DType:
    if dtype is None:
        own = dtypes.DOUBLE if x.dtype.kind in "biu" else x.dtype
        rules = x._engine.rules
        return rules.fit(own) if out is None else rules.result_type(own, getattr(out, "dtype", own))
    if (wanted := dtypes.checked(dtype)).kind not in "fc":
        raise TypeError(f"a mean is taken in a real or complex dtype, not in {wanted}")
    return wanted


def mean(
    x: Array,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """The mean: of integers, in the default real dtype unless `dtype` says otherwise."""
    x = array_of(x)
    axes = axes_in(x, axis)
    if masks := _masks(where, x):
        wanted = _mean_dtype(x, dtype, out)
        total = sum(x, axes, for_arithmetic(wanted), None, keepdims, None, *masks)
        count = count_nonzero(masks[0], axes, keepdims=keepdims).astype(total.dtype)
        return deliver((total / count).astype(wanted, copy=False), out)
    how = recipe(_average, _mean_dtype(x, dtype, out), same, axes, bool(keepdims))
    return deliver(evaluate(how, x, _count(x, axes)), out)


@expression.memoized
def _average(
    dtype: DType, last: Recipe, axes: Ints | None, keepdims: bool, term: Node, count: Node
) -> Node:
    def finish(total: Node, divisor: Node) -> Node:
        return cast(dtype, last(call(np.divide, cast(wide, total), divisor)))

    wide = summed = for_arithmetic(dtype)
    is_small_integer = term.dtype.kind in "biu" and term.dtype.itemsize < 8
    if is_small_integer and term.rules.has_int64 and not term.rules.has_fp64:
        summed = INT64  # Exact, as float64 would have been.
    how = expression.Reduction(operations.fold_of(np.add, summed), finish, axes, keepdims)
    return reduced(how, cast(summed, term), cast(wide, count))


def var(
    x: Array,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
    where: Any = True,
) -> Array:
    """The variance, in two passes. The divisor is the count less `correction`, or `ddof`."""
    return deliver(
        _spread(same, array_of(x), axis, dtype, correction or ddof, keepdims, where), out
    )


def std(
    x: Array,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
    where: Any = True,
) -> Array:
    """The square root of `var`."""
    root = recipe(call, np.sqrt)
    return deliver(
        _spread(root, array_of(x), axis, dtype, correction or ddof, keepdims, where), out
    )


def _spread(
    last: Recipe,
    x: Array,
    axis: Axis,
    dtype: DTypeLike | None,
    correction: float,
    keepdims: bool,
    where: Any,
) -> Array:
    wanted, axes = _mean_dtype(x, dtype), axes_in(x, axis)
    centre = mean(
        x,
        axes,
        np.result_type(wanted, np.complex64 if x.dtype.kind == "c" else np.float32),
        keepdims=True,
        where=where,
    )
    if masks := _masks(where, x):
        total = sum(abs(x - centre) ** 2, axes, None, None, keepdims, None, *masks)
        count = count_nonzero(masks[0], axes, keepdims=keepdims).astype(total.dtype) - correction
        spread = apply(last, None, total / count.clip(0))
        return spread.astype(dtypes.real_part(wanted), copy=False)
    how = recipe(_mean_square, dtypes.real_part(wanted), last, axes, bool(keepdims))
    return apply(how, None, x, centre, float(builtins.max(_count(x, axes) - correction, 0)))


def _mean_square(
    dtype: DType,
    last: Recipe,
    axes: Ints | None,
    keepdims: bool,
    value: Node,
    centre: Node,
    count: Node,
) -> Node:
    gap = call(np.subtract, cast(centre.dtype, value), centre)
    text = "{0}.x * {0}.x + {0}.y * {0}.y" if gap.dtype.kind == "c" else "{0} * {0}"
    return _average(
        dtype, last, axes, keepdims, code(dtypes.real_part(gap.dtype), text, gap), count
    )


def argmax(
    x: Array, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The first place of the greatest element or of a NaN: along an axis, or in C order."""
    return deliver(_place_of(np.greater, array_of(x), axis, keepdims), out)


def argmin(
    x: Array, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The first place of the least element or of a NaN: along an axis, or in C order."""
    return deliver(_place_of(np.less, array_of(x), axis, keepdims), out)


def _place_of(beats: np.ufunc, x: Array, axis: int | None, keepdims: bool) -> Array:
    if isinstance(axis, tuple):
        raise TypeError(f"axis is one int or None, not {axis}")
    axes = axes_in(x, axis)
    if not (count := _count(x, axes)):
        raise ValueError(f"no elements, so none is the greatest or least: the shape is {x.shape}")
    if _suits_host(x, axes, count):
        find = np.argmax if beats is np.greater else np.argmin
        kept = x.shape[: -1 if axes else 0]
        kept += (1,) * (x.ndim - len(kept)) * bool(keepdims)
        return by_numpy(find, [x], (x._engine.rules.integer, kept), axis=axis, keepdims=keepdims)[0]
    shape = tuple(n if axes is None or a in axes else 1 for a, n in enumerate(x.shape))
    # A vector holds twice as many places of 32 bits.
    how = recipe(_winner, beats, axes, bool(keepdims), INT32 if count < 2**31 else INT64)
    return apply(how, None, x, positions(x._engine, shape))


def _suits_host(x: Array, axes: Ints | None, count: int) -> bool:
    """On one core NumPy's search along memory is as fast as four of ours, which keep the places."""
    is_along_memory = x._form.is_contiguous and axes in (None, (x.ndim - 1,)) and count >= 256
    is_large = x.size >= _HOST_SEARCH and x.dtype.char in "fdiIlL"
    if not (is_along_memory and is_large and is_in_place(x._engine)):
        return False
    return x.device.device.max_compute_units <= 4 and not isinstance(x._buffer, Deferred)


@expression.memoized
def _winner(
    beats: np.ufunc, axes: Ints | None, keepdims: bool, narrow: DType, value: Node, position: Node
) -> Node:
    def combine(left: Nodes, right: Nodes) -> Nodes:
        (a, a_place), (b, b_place) = left, right
        facts = (call(np.isnan, a), call(np.isnan, b), call(beats, a, b), call(beats, b, a))
        # Without branches, so that a CPU's loop can be vectorised.
        text = "(({0} > {1}) | {2} | (({0} == {1}) & !{3} & ({4} < {5})))"
        wins = code(BOOL, text, *facts, a_place, b_place)
        return where(wins, a, b), where(wins, a_place, b_place)

    def finish(_: Node, found: Node) -> Node:
        return cast(position.dtype, found)

    value, place = cast(for_arithmetic(value.dtype), value), cast(narrow, position)
    worst = expression.constant(
        operations.extreme(value.dtype, is_lowest=beats is np.greater), value.dtype
    )
    fold = expression.Fold(
        (worst, expression.constant(np.iinfo(place.dtype).max, place.dtype)), combine
    )
    return reduced(expression.Reduction(fold, finish, axes, keepdims), value, place)
