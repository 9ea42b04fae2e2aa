"""Reading and writing the elements that conditions or indices choose."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cffi_cl.array._compiler.evaluation import array_of, operand
from cffi_cl.array._compiler.expression import Node, code
from cffi_cl.array._compiler.operations import cast
from cffi_cl.array._core.array import is_array, view
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.cumulative import flatnonzero
from cffi_cl.array._functions.elementwise import Operand, apply, where
from cffi_cl.array._functions.indexing import flattened, take
from cffi_cl.array._functions.ranges import arange
from cffi_cl.array._functions.statistical import deliver
from cffi_cl.array._numpy import grids
from cffi_cl.array._numpy.editing import resize
from cffi_cl.array._numpy.grids import within
from cffi_cl.array._numpy.operands import arrays_of, converted, writable
from cffi_cl.array._object.array_object import Array

__all__ = [
    "argwhere", "choose", "compress", "copyto", "extract", "fill_diagonal", "place", "put",
    "put_along_axis", "putmask", "select",
]  # fmt: skip


def argwhere(a: Operand) -> Array:
    """A row of indices for each element that is not zero; it waits."""
    x = array_of(a)
    places = flatnonzero(x)
    if x.ndim < 2:
        return places[:, None][:, : x.ndim]
    result, step = x._engine.empty(places.dtype, (places.size, x.ndim)), 1
    for axis in reversed(range(x.ndim if places.size else 0)):
        apply(_coordinate, result[:, axis], places, step, x.shape[axis])
        step *= x.shape[axis]
    return result


def _coordinate(place: Node, *sizes: Node) -> Node:
    return code(place.dtype, "{0} / {1} % {2}", place, *[cast(place.dtype, n) for n in sizes])


def compress(
    condition: Operand, a: Operand, axis: int | None = None, out: Array | None = None
) -> Array:
    """The slices along an axis at which a vector, which may be shorter, is true; it waits."""
    x, mask = arrays_of(a, condition)
    if mask.ndim != 1:
        raise ValueError(f"the condition is a vector, not of shape {mask.shape}")
    if axis is None and mask.size == x.size:
        return deliver(x[mask.astype(bool, copy=False).reshape(x.shape)], out)
    return take(x, flatnonzero(mask), axis, out)


def extract(condition: Operand, arr: Operand) -> Array:
    """`compress`, of both arrays flattened."""
    return compress(array_of(condition, arr).reshape(-1), arr)


def _in_one_dtype(values: Iterable[Any], beside: Array) -> list[Any]:
    """Python's numbers take the dtype of the arrays."""
    given = [operand(value, beside._engine) for value in values]
    dtype = beside._engine.rules.result_type(*[v.dtype if is_array(v) else v for v in given])
    return [v.astype(dtype, copy=False) if is_array(v) else dtype.type(v) for v in given]


def choose(
    a: Operand, choices: Sequence[Operand] | Array, out: Array | None = None, mode: str = "raise"
) -> Array:
    """For each index, the element at its place in that choice; "raise" waits, to check them."""
    listed = list(choices)
    index = within(array_of(a, *listed), len(listed), mode)
    options = _in_one_dtype(listed, index)
    result = options[0]
    for number, option in enumerate(options):
        result = where(index == number, option, result)
    return deliver(result, out)


def select(
    condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Operand = 0
) -> Array:
    """At each place, the choice of the first condition that is true there."""
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError("select needs a choice for each condition, and one or more of them")
    conditions = [array_of(c, *condlist, *choicelist, default) for c in condlist]
    if any(condition.dtype != bool for condition in conditions):
        raise TypeError("the conditions must be bools")
    *options, result = _in_one_dtype([*choicelist, default], conditions[0])
    for condition, option in zip(conditions[::-1], options[::-1], strict=True):
        result = where(condition, option, result)
    return result  # type: ignore[no-any-return]


def copyto(dst: Array, src: Operand, casting: Any = "same_kind", where: Operand = True) -> None:
    """Assign to the elements at which a mask is true, if the rule for casting allows."""
    target = writable(dst)
    # A Python number takes the array's dtype, if that is of its kind or above.
    is_number = type(src) in (int, float, complex)
    source: Any = src if is_number or is_array(src) else np.asarray(src)
    dtype = np.result_type(target.dtype, source) if is_number else source.dtype
    if not np.can_cast(dtype, target.dtype, casting):
        raise TypeError(f"{dtype} cannot go into {target.dtype} under the casting rule {casting!r}")
    if where is True:
        target[...] = source
    elif (mask := array_of(where, target)).dtype != bool:
        raise TypeError(f"where takes bools, not {mask.dtype}")
    else:
        _masked(target, mask, converted(source, target))


def _masked(target: Array, mask: Array, values: Array) -> None:
    where(mask, values, target, out=target)


def _assign_flat(target: Array, key: Any, values: Array) -> None:
    flat = flattened(target)  # A copy, if the strides allow no view.
    flat[key] = values
    if flat is not target:
        target[...] = flat.reshape(target.shape)


def _repeated(values: Array, shape: Ints) -> Array:
    if values.shape == shape:
        return values
    return values.reshape(()) if values.size == 1 else resize(values, shape)


def put(a: Array, ind: Operand, v: Operand, mode: str = "raise") -> None:
    """Write values, repeated if they are too few, at places of the flattened array."""
    target = writable(a)
    places, values = flattened(array_of(ind, target)), converted(v, target)
    if places.size and values.size:
        is_checked_later = mode == "raise" and places.dtype.kind in "iu"
        places = places if is_checked_later else within(places, target.size, mode)
        _assign_flat(target, places, _repeated(values, places.shape))


def _mask_for(target: Array, mask: Operand) -> Array:
    if (given := array_of(mask, target)).size != target.size:
        raise ValueError(f"a mask of shape {given.shape} does not fit shape {target.shape}")
    return given.astype(bool, copy=False).reshape(target.shape)


def putmask(a: Array, /, mask: Operand, values: Operand) -> None:
    """Where a mask is true, write the value at that place of some repeated values."""
    chosen, given = _mask_for(writable(a), mask), converted(values, a)
    if given.size:
        _masked(a, chosen, _repeated(given, a.shape))


def place(arr: Array, mask: Operand, vals: Operand) -> None:
    """Where a mask is true, write the next of some repeated values; it waits."""
    places, values = flatnonzero(_mask_for(writable(arr), mask)), converted(vals, arr)
    if places.size and not values.size:
        raise ValueError("there are no values to place")
    put(arr, places, values)


def put_along_axis(arr: Array, indices: Operand, values: Operand, axis: int | None) -> None:
    """For each line along an axis, write values at that line's indices."""
    target, index = writable(arr), array_of(indices, arr)
    if index.dtype.kind not in "iu":
        raise IndexError(f"indices are integers, not {index.dtype}")
    if index.ndim != (ndim := 1 if axis is None else target.ndim):
        raise ValueError(f"the indices must have {ndim} axes, and their shape is {index.shape}")
    if axis is None:
        _assign_flat(target, index, converted(values, target))
    else:
        key = list(grids.indices(target.shape, sparse=True, device=target.device))
        key[normalize_axis_index(axis, ndim)] = index
        target[tuple(key)] = values


def fill_diagonal(a: Array, val: Operand, wrap: bool = False) -> None:
    """Write repeated values on the main diagonal; `wrap` goes on down a tall matrix."""
    target, values = writable(a), converted(val, a)
    if target.ndim < 2 or (target.ndim > 2 and len(set(target.shape)) > 1):
        raise ValueError(f"an array of shape {target.shape} has no main diagonal")
    if wrap and target.ndim == 2:
        put(target, arange(0, target.size, target.shape[1] + 1, device=target.device), values)
    elif values.size:
        line = view(target, (min(target.shape),), (sum(target._form.strides),))
        line[...] = _repeated(values, line.shape)
