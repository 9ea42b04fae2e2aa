"""NumPy's indexing and assignment. Indices on the device are checked there, which waits once."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cffi_cl.array._compiler.evaluation import COPY, array_of, assignment, compute, store
from cffi_cl.array._compiler.expression import (
    SCALAR_TYPES,
    Node,
    Nodes,
    Recipe,
    Store,
    code,
    node,
    shaped_like,
)
from cffi_cl.array._compiler.operations import cast, reduction, where
from cffi_cl.array._compiler.planning import check_target
from cffi_cl.array._core import layout, unwritten
from cffi_cl.array._core.array import Form, coincide, is_array, is_private, overlap, view, view_as
from cffi_cl.array._core.dtypes import BOOL, INT64
from cffi_cl.array._core.fused_calls import host_step
from cffi_cl.array._core.host_routines import is_in_place, update_by_numpy
from cffi_cl.array._core.unwritten import Measures
from cffi_cl.array._functions import views
from cffi_cl.array._functions.creation import as_value
from cffi_cl.array._functions.cumulative import distribute, flatnonzero, nonzero, select, true_count
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.repeats import is_repeated_later
from cffi_cl.array._functions.statistical import deliver

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

__all__ = ["take", "take_along_axis"]

_INTEGERS = frozenset([int, *(np.dtype(code).type for code in "bBhHiIlLqQ")])
_BASIC = _INTEGERS | {slice, type(None), type(...)}
_HOST_VALUES = 1 << 13


def get(x: Array, key: Any, as_place: bool = False) -> Array:
    """`x[key]`. With `as_place`, a view to write through, or None if the index is not basic."""
    form = x._form
    if form.role == "scalar":  # A value does not change with what is made from it.
        x = unwritten.in_own_memory(x) if as_place else x.copy()
    shape, offset, axis = form.shape, x._offset, 0
    cuts: layout.Cuts = (form, as_place)
    items = key if type(key) is tuple else (key,)
    try:
        for item in items:
            if type(item) is slice:
                start, stop, step = item.indices(shape[axis])
                offset += start * form.strides[axis]
                cuts += (stop - start, step)
                axis += 1
            elif type(item) in _INTEGERS:
                offset += layout.position(int(item), axis, shape[axis]) * form.strides[axis]
                cuts += (1, 0)
                axis += 1
            elif item is None:
                cuts += (1, None)
            elif item is ... and _BASIC.issuperset(map(type, items)):
                skipped = _skipped(shape, items)
                cuts += (skipped, ...)
                axis += skipped
            else:
                break
        else:
            found = form.views.get(cuts) or _selected(cuts)
            if found.role == "scalar":
                return unwritten.element(x, found, offset)
            return view_as(x, found, offset if found.size else x._offset)
    except IndexError:
        count = sum([item is not None and item is not ... for item in items])
        if axis < len(shape) or count <= len(shape):
            raise
        raise IndexError(f"too many indices, {count}, for shape {shape}") from None
    return None if as_place else _advanced(x, key, items)  # type: ignore[return-value]


def _skipped(shape: layout.Ints, items: tuple[Any, ...]) -> int:
    """How many axes the ellipsis among basic items stands for."""
    if items.count(...) > 1:
        raise IndexError("an index can only have a single ellipsis")
    return max(len(shape) - len(items) + items.count(None) + 1, 0)


def _selected(key: tuple[Any, ...]) -> Form:
    form: Form = key[0]
    as_place, cuts = key[1], key[2:]
    shape, strides = layout.selected(form.shape, form.strides, cuts)
    is_value = not (shape or as_place or ... in cuts or form.role == "positions")
    return form.engine.add_view(key, form.of_view(shape, strides, "scalar" if is_value else None))


def _advanced(x: Array, key: Any, items: tuple[Any, ...]) -> Array:
    if len(items) == 1 == len(x._form.shape) and x._form.size and is_array(index := items[0]):
        form = index._form
        if form.dtype.kind in "iu" and form.size and form.role != "scalar":
            return _from_vector(x, index)
    if any(map(_is_whole_number, items)):
        # A result such as `argmax`'s indexes as an int, as in NumPy: the selection is then a view.
        return get(x, tuple([int(item) if _is_whole_number(item) else item for item in items]))
    if isinstance(key, str):
        return views.field(x, key)
    if _is_mask_of(key, x):
        return select(flattened(key), flattened(x))
    return Picked(x, items).gathered()


def _is_whole_number(item: Any) -> bool:
    return is_array(item) and item._is_scalar() and item.dtype.kind in "iu"


def assign(x: Array, key: Any, value: Any) -> None:
    target: Array | None = x if key is ... else get(x, key, True)
    if target is None and isinstance(key, str):
        target = views.field(x, key)
    if target is None:
        if _is_mask_of(key, x) and _assign_masked(x, key, value):
            return
        if _suits_host(x, value):
            update_by_numpy(operator.setitem, x, key, value)
        else:
            Picked(x, key).assign(value)
        return
    form = target._form
    if not is_array(value):
        value = as_value(value, form.dtype, form.engine)
    elif coincide(value, target):
        return  # `a[i:j] += b` ends by assigning the view to itself.
    store(COPY, target, _fitted(value, len(form.shape)))


def _suits_host(x: Array, value: Any) -> bool:
    """NumPy writes in order, and so has no need to look for indices that repeat."""
    if not (is_array(value) and value.size >= _HOST_VALUES and value.dtype == x.dtype):
        return False
    # Memory that is not private is updated through a copy of it all.
    is_cheap = is_private(x) or 8 * value.size > x.size
    return is_cheap and is_in_place(x._engine) and x._form.role == "writable"


def _assign_masked(x: Array, mask: Array, value: Any) -> bool:
    """With no list of places, for one value or for a vector with one for each. Else False."""
    is_number = value.__class__ in SCALAR_TYPES
    shape = value.shape if is_array(value) else () if is_number else np.shape(value)
    if not shape:
        store(_COPY_MASKED, x, mask, as_value(value, x.dtype, x._engine), x)
        return True
    is_plain = x._form.is_contiguous and x._form.role == "writable" and is_array(value)
    if not is_plain or overlap(value, x) or overlap(mask, x):
        return False
    flat = flattened(mask)
    if not value.size or shape != (true_count(flat),):
        return False
    distribute(flat, value, flattened(x))
    return True


def flattened(x: Array) -> Array:
    return x if len(x._form.shape) == 1 else views.reshape(x, -1)


def _from_vector(x: Array, index: Array) -> Array:
    """The commonest case, in which one kernel gathers and finds the index that reaches furthest."""
    extent = x._form.size
    operands = (view(x, (), ()), index, extent, x._form.strides[0])
    if unwritten.is_known_within(index, extent):
        return compute(_gathered, *operands)  # type: ignore[no-any-return]
    known = unwritten.measures_of(index)
    result, reach = compute(_gathered_within, *operands)
    host_step(functools.partial(_check_reach, 0, extent, known), index, reach)
    return result  # type: ignore[no-any-return]


def _gathered_within(window: Node, index: Node, extent: Node, stride: Node) -> Nodes:
    integer = index.rules.integer
    numbers = (cast(integer, index), cast(integer, extent))
    within = code(integer, "clamp({0}, -{1}, {1} - 1)", *numbers)
    return _gathered(window, within, extent, stride), _reach(index)


def _is_mask_of(key: Any, x: Array) -> bool:
    return is_array(key) and key._form.dtype == BOOL and key._form.shape == x._form.shape


def _masked(mask: Node, value: Node, old: Node) -> Node:
    return where(mask, cast(old.dtype, value), old)


_COPY_MASKED = assignment(_masked, "unsafe")


def _fitted(value: Any, ndim: int) -> Any:
    """A value to assign, without the leading axes of size 1 that NumPy lets it have."""
    extra = len(value.shape) - ndim
    if extra > 0 and math.prod(value.shape[:extra]) == 1:
        return views.reshape(value, value.shape[extra:])
    return value


class Picked:
    """The elements that an index with arrays in it selects.

    Each is an element of `window`, moved along the indexed axes by the sum of some amounts.
    An address gives one: an array of indices, with its axis's extent and stride.
    """

    def __init__(self, x: Array, key: Any) -> None:
        self._x = x
        self._may_repeat = False
        given = [_index_item(item) for item in (key if type(key) is tuple else (key,))]
        counts = [_axes_taken(item) for item in given]
        if sum(counts) > x.ndim:
            raise IndexError(f"too many indices, {sum(counts)}, for shape {x.shape}")
        basic: list[Any] = []
        chosen: list[tuple[int, Any, int, int]] = []
        """For each array or int: its place among the items, itself, its axis in x and in `base`."""
        axis = new_axis = 0
        for place, (item, count) in enumerate(zip(given, counts, strict=True)):
            if item is ...:
                count = x.ndim - sum(counts)
            if item is None or item is ... or isinstance(item, slice):
                basic.append(item)
            else:
                basic += [slice(None)] * count or [None]
                chosen.append((place, item, axis, new_axis))
            axis, new_axis = axis + count, new_axis + (count or item is not ...)
        base = get(x, tuple(basic), True)
        parts = [part for _, *about in chosen for part in self._parts(base, *about)]
        taken = {at + k for _, item, _, at in chosen for k in range(_axes_taken(item) or 1)}
        try:
            indexed = layout.broadcast_shapes(*[index.shape for index, _, _ in parts])
        except ValueError as error:
            raise IndexError(f"the index arrays do not fit together: {error}") from None
        # NumPy puts the new axes where the indices were if those are side by side, and else first.
        is_together = chosen[-1][0] - chosen[0][0] == len(chosen) - 1
        others = [axis for axis in range(base.ndim) if axis not in taken]
        cut = chosen[0][3] if is_together else 0
        extents, steps = ([sizes[a] for a in others] for sizes in (base.shape, base._form.strides))
        self._indexed = slice(cut, cut + len(indexed))
        shape = (*extents[:cut], *indexed, *extents[cut:])
        self.window = view(base, shape, (*steps[:cut], *[0] * len(indexed), *steps[cut:]))
        after = (..., *[None] * (len(others) - cut))
        self._addresses = [(i[after], *axis) for i, *axis in parts] if after[1:] else parts

    def _address(self, most: int = 1) -> tuple[Any, ...]:
        """The addresses end to end, after adding up the first until no more than `most` remain."""
        while len(addresses := self._addresses) > most:
            addresses[:2] = [(compute(_displacement, *addresses[0], *addresses[1]), 0, 1)]
        return tuple(itertools.chain(*addresses))

    def gathered(self) -> Array:
        return compute(_gathered, self.window, *self._address(2))  # type: ignore[no-any-return]

    def _parts(self, base: Array, item: Any, axis: int, at: int) -> list[Any]:
        """Checked indices on the device, each with its axis's extent and stride."""
        count = _axes_taken(item) or 1
        shape, strides = base.shape[at : at + count], base._form.strides[at : at + count]
        if item.dtype != BOOL:
            self._may_repeat |= item.size > 1
            return [(_checked(item, axis, shape[0], base), shape[0], strides[0])]
        if item.ndim and item.shape != shape:
            raise IndexError(f"a mask of shape {item.shape} does not match axes of shape {shape}")
        mask, flat = array_of(item, base), layout.reshaped_strides(shape, strides, (item.size,))
        if flat is not None:
            return [(flatnonzero(mask), 0, flat[0])]
        return list(zip(nonzero(mask), shape, strides, strict=True))

    def assign(self, value: Any) -> None:
        x, window = self._x, self.window
        value = _fitted(as_value(value, x.dtype, x._engine), window.ndim)
        repeats = []
        if is_array(value) and self._may_repeat and window.size:
            check_target(window._form, value.shape)
            strides = layout.broadcast_strides(value.shape, value._form.strides, window.shape)
            if any(strides[self._indexed]):
                # Where an index repeats, its last value is the one that stays.
                repeats.append(is_repeated_later(*self._address()[:2]))
        self.update(scattered, value, *repeats)

    def update(self, how: Recipe, value: Any, *others: Array) -> None:
        """`how` takes the window, the three parts of the address, and these operands."""
        x, (index, extent, stride) = self._x, self._address()
        check_target(self.window._form, value.shape)
        index, value = (a.copy() if is_array(a) and overlap(a, x) else a for a in (index, value))
        compute(how, self.window, index, extent, stride, value, *others)


def _index_item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    array = item if is_array(item) else np.asarray(item)
    if not array.size and isinstance(item, list | tuple):
        return array.astype(INT64)
    if array.dtype.kind not in "biu":
        raise IndexError(
            f"an index is an int, a slice, None, ... or an array of ints or bools, not {item!r:.60}"
        )
    return array


def _axes_taken(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return 1 if isinstance(item, slice) or item.dtype != BOOL else int(item.ndim)


def _checked(index: Any, axis: int, extent: int, beside: Array) -> Array:
    """Indices that fit an axis, on the device."""
    if not is_array(index):
        if index.size:
            _check_ends(axis, extent, index)
        return array_of(index.astype(beside._engine.rules.fit(index.dtype), copy=False), beside)
    if index.size and not unwritten.is_known_within(index, extent):
        check = functools.partial(_check_reach, axis, extent, unwritten.measures_of(index))
        host_step(check, index, compute(_reach, index))
    return index


def _check_reach(axis: int, extent: int, known: Measures, index: Array, reach: Array) -> None:
    known["reach"] = furthest = int(reach)
    if furthest >= extent:
        _check_ends(axis, extent, index)


def _check_ends(axis: int, extent: int, index: Any) -> None:
    for end in (index.min(), index.max()):
        layout.position(int(end), axis, extent)


def _reach(index: Node) -> Node:
    return reduction(np.maximum, None, False, code(index.dtype, "{0} < 0 ? ~{0} : {0}", index))


def _displacement(*addresses: Node) -> Node:
    integer = addresses[0].rules.integer
    numbers = [cast(integer, number) for number in addresses[:3]]
    first = code(integer, "({0} < 0 ? {0} + {1} : {0}) * {2}", *numbers)
    rest = addresses[3:]
    return code(integer, "{0} + {1}", first, _displacement(*rest)) if rest else first


def _gathered(window: Node, *address: Node) -> Node:
    if window.kind == "position":
        return code(window.dtype, "{0} + {1}", window, _displacement(*address))
    return node("load", window.dtype, "", (_displacement(*address),), slot=window.slot)


def scattered(window: Node, *operands: Node) -> Store:
    """The operands are an address, a value, and perhaps whether the index is repeated later."""
    index, extent, stride, value, *repeats = operands
    written = shaped_like(cast(window.dtype, value), index)
    is_last = code(BOOL, "!{0}", *repeats) if repeats else None
    return Store(window.slot, written, _displacement(index, extent, stride), is_last)


def take(
    x: Array,
    /,
    indices: Operand,
    axis: int | None = None,
    out: Array | None = None,
    mode: Literal["raise", "wrap", "clip"] = "raise",
) -> Array:
    """The elements at some indices along an axis; with no axis, of the flattened array."""
    x, index = array_of(x, indices), _index_item(indices)
    if axis is None and x.ndim != 1:
        x = views.reshape(x, -1)
    axis = 0 if axis is None else normalize_axis_index(axis, x.ndim)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'mode is "raise", "wrap" or "clip", not {mode!r}')
    if index.dtype == BOOL or mode != "raise":
        index = index.astype(x._engine.rules.integer if is_array(index) else INT64)
    if mode != "raise" and (extent := x.shape[axis]):
        index = index % extent if mode == "wrap" else index.clip(0, extent - 1)
        index = unwritten.reaching(index, extent - 1) if is_array(index) else index
    # As a 0-d array, one index selects a copy.
    return deliver(get(x, layout.along(axis, index if index.ndim else index[...])), out)


def take_along_axis(x: Array, indices: Operand, /, axis: int | None = -1) -> Array:
    """For each line along an axis, the elements at that line's indices, as from `argsort`."""
    x, index = array_of(x, indices), _index_item(indices)
    x, axis = (views.ravel(x), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    if index.ndim != x.ndim or index.dtype == BOOL:
        raise ValueError(f"indices must be integers with {x.ndim} axes, as the array has")
    form, extent = x._form, x.shape[axis]
    starts = view(x, (*form.shape[:axis], 1, *form.shape[axis + 1 :]), form.strides)
    try:
        layout.broadcast_shapes(starts.shape, index.shape)
    except ValueError as error:
        raise IndexError(f"the indices do not fit the array's other axes: {error}") from None
    address = (_checked(index, axis, extent, x), extent, form.strides[axis])
    return compute(_gathered, starts, *address)  # type: ignore[no-any-return]
