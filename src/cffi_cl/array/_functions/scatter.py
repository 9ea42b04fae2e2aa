"""Updates of elements whose indices may repeat, in which every repeat counts."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.evaluation import array_of, compute, operand, positions
from cffi_cl.array._compiler.expression import (
    Fold,
    Node,
    Nodes,
    Store,
    code,
    constant,
    memoized,
    recipe,
    shaped_like,
)
from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._compiler.operations import FOLDS, call, cast, fold_of, where
from cffi_cl.array._compiler.planning import check_target
from cffi_cl.array._compiler.rendering import Body, totals_of
from cffi_cl.array._core import dtypes, transfer
from cffi_cl.array._core.array import is_array, view
from cffi_cl.array._core.host_routines import is_in_place, update_by_numpy
from cffi_cl.array._core.layout import divide_up
from cffi_cl.array._functions.creation import ones_like, zeros
from cffi_cl.array._functions.elementwise import Operand, apply
from cffi_cl.array._functions.indexing import Picked, get, scattered
from cffi_cl.array._functions.ranges import arange
from cffi_cl.array._functions.sorting import argsort, searchsorted
from cffi_cl.array._functions.views import broadcast_to, ravel

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

_MERGED_BY = {ufunc: ufunc for ufunc in (*FOLDS, np.gcd, np.lcm)} | {np.subtract: np.add}
"""For a ufunc, that which makes one operand of two successive ones."""

_CROWDED = 8
"""With so many values for each element, totals in local memory beat updates in place."""
_LEAST_TALLIED = 1 << 16
_CPU_SPAN = 1 << 16
_MOST_COPIES = 32
_MOST_PER_ROW = 1 << 30


def scatter(ufunc: np.ufunc, target: Array, key: Any, values: Operand | None = None) -> None:
    """As `ufunc.at`. The values for one element may be merged first, and so round differently."""
    engine = target._engine
    if ufunc.nout != 1 or (values is None) != (ufunc.nin == 1):
        raise ValueError(f"{ufunc.__name__}.at needs one result, and values if it has two operands")
    check_target(target._form, ())
    given: list[Any] = [] if values is None else [values]
    if is_in_place(engine):
        update_by_numpy(ufunc.at, target, key, *given)
        return
    given = [x if is_array(x) else operand(transfer.host_data(engine, x), engine) for x in given]
    dtype = engine.rules.fit(
        ufunc.resolve_dtypes((target.dtype, *[x.dtype for x in given], None))[-1]
    )
    kinds = {dtype.kind, target.dtype.kind}
    merge = _MERGED_BY.get(ufunc) if len(kinds) == 1 or kinds == {"i", "u"} else None
    is_sum = merge is np.add and dtype.kind != "b"
    tallied = max(_CROWDED * target.size, _LEAST_TALLIED) if is_sum else math.inf
    # Only a sum can take its values in the target's dtype, and differ by no more than rounding.
    is_atomic = is_sum or (merge in FOLDS and dtype == target.dtype)
    if is_atomic and engine.has_atomics(target.itemsize) and get(target, key, True) is None:
        picked = Picked(target, key)
        if picked.window.size < tallied:
            picked.update(recipe(_merged, ufunc, dtype), *given)
            return
    chosen = positions(engine, target.shape)[key]
    given = [ravel(broadcast_to(array_of(x, target), chosen.shape)) for x in given]
    if not chosen.size:
        return
    places = ravel(chosen.copy() if chosen._form.role == "positions" else chosen)
    flat = ravel(target)
    if places.size >= tallied:
        totals = tally(places, flat.size, given[0].astype(dtype, copy=False))
        apply(recipe(_with_total, ufunc), flat, flat, totals)
    elif merge:
        _update_merged(ufunc, merge, flat, places, given[0].astype(dtype, copy=False))
    else:
        _update_in_rounds(ufunc, flat, places, given)
    target[...] = flat.reshape(target.shape)


def _merged(ufunc: np.ufunc, dtype: DType, window: Node, *operands: Node) -> Store:
    *address, value = operands
    value = cast(dtype, value)
    value = call(np.negative, value) if ufunc is np.subtract else value
    fold = fold_of(merge := _MERGED_BY[ufunc], window.dtype)
    if merge is np.add:  # Only -0 leaves the sign of every zero as it is.
        fold = fold._replace(neutral=(constant(-np.zeros((), window.dtype), window.dtype),))
    return scattered(window, *address, value)._replace(fold=fold)


def _with_total(ufunc: np.ufunc, old: Node, total: Node) -> Node:
    """Adding 0 to an element that nothing touched would lose the sign of a zero."""
    return where(total, cast(old.dtype, call(ufunc, old, total)), old)


def _update_merged(
    ufunc: np.ufunc, merge: np.ufunc, flat: Array, places: Array, values: Array
) -> None:
    """Sort by place, and scan each run of one place. Its last element then has the total."""
    order = argsort(places)
    places, is_last = places[order], ones_like(places, bool)
    is_last[:-1] = places[:-1] != places[1:]
    totals = compute(recipe(_running, merge), places, values[order], shape=places.shape)
    _update(ufunc, flat, places, is_last, totals)


@memoized
def _running(merge: np.ufunc, place: Node, value: Node) -> Body:
    def combine(left: Nodes, right: Nodes) -> Nodes:
        merged = cast(value.dtype, call(merge, left[1], right[1]))
        total = where(call(np.equal, left[0], right[0]), merged, right[1])
        is_neutral = code(dtypes.BOOL, "{0} < 0", right[0])
        return where(is_neutral, left[0], right[0]), where(is_neutral, left[1], total)

    fold = Fold((constant(-1, place.dtype), constant(0, value.dtype)), combine, False)
    return Body(fold=fold, terms=(place, value), emits=(Store(2, totals_of(fold)[1]),))


def _update_in_rounds(ufunc: np.ufunc, flat: Array, places: Array, given: list[Array]) -> None:
    """The first value for each element, then the second, and so on. Waits, to learn how many."""
    order = argsort(places)
    places, *given = (x[order] for x in (places, *given))
    turns = arange(places.size, device=flat.device) - searchsorted(places, places)
    for turn in range(int(turns.max()) + 1):
        _update(ufunc, flat, places, turns == turn, *given)


def _update(ufunc: np.ufunc, flat: Array, places: Array, is_due: Array, *given: Array) -> None:
    window = view(flat, places.shape, (0,))
    compute(recipe(_updated, ufunc), window, places, is_due, flat[places], *given)


def _updated(ufunc: np.ufunc, window: Node, place: Node, is_due: Node, *operands: Node) -> Store:
    value = shaped_like(cast(window.dtype, call(ufunc, *operands)), place)
    return Store(window.slot, value, place, is_due)


def tally(places: Array, size: int, weights: Array | None = None) -> Array:
    """For each place below `size`, its count in a vector, or the sum of its weights.

    Places are from 0 to `size`, and those at `size` are left out. The result has the device's
    default dtype of its kind. A GPU adds reals in no fixed order.
    """
    engine, kind = places._engine, "i" if weights is None else weights.dtype.kind
    rules = engine.rules
    if weights is not None and kind == "c":
        result = engine.empty(rules.fit(np.dtype(complex)), (size,))
        result.real, result.imag = (tally(places, size, w) for w in (weights.real, weights.imag))
        return result
    dtype = rules.real if kind == "f" else rules.integer
    dtype = np.dtype(f"u{dtype.itemsize}") if kind == "u" else dtype
    if not (size and places.size):
        return zeros(size, dtype, device=places.device)
    places = transfer.contiguous(places)
    if weights is not None:
        weights = transfer.contiguous(weights.astype(dtype, copy=False))
        if dtype == dtypes.DOUBLE and not (engine.has_atomics(8) or engine.tuning.is_cpu):
            result = zeros(size + 1, dtype, device=places.device)
            _update_merged(np.add, np.add, result, places.astype(rules.integer), weights)
            return result[:-1]
    partial = dtypes.UINT32 if weights is None else np.dtype(dtype.str.replace("i", "u"))
    return engine.fitting(lambda: _partial_totals(places, size, weights, partial)).sum(0, dtype)


def _partial_totals(places: Array, size: int, weights: Array | None, dtype: DType) -> Array:
    engine, length = places._engine, places.size
    tuning, units = engine.tuning, engine.queue.device.max_compute_units
    tuning.index_type(length)  # Refuses what the device cannot count.
    group, room = tuning.group, tuning.local_bytes // 2 // dtype.itemsize
    # A row is worth having only if it takes more elements than it has totals.
    if tuning.is_cpu:
        group, room = 1, 0
        span = min(max(divide_up(length, units), size, _CPU_SPAN), _MOST_PER_ROW)
    else:
        room = room if size <= room else 0
        span = min(max(divide_up(length, 8 * units), 16 * group), 1024 * group)
    rows = groups = divide_up(length, span)
    if not (room or tuning.is_cpu):
        rows = max(min(length // (8 * size), _MOST_COPIES), divide_up(length, _MOST_PER_ROW))
    copies = 1 << min(max(room // size, 1), _MOST_COPIES).bit_length() - 1
    totals = zeros((rows, size), dtype, device=places.device)
    kernels = Fixed(
        engine,
        "merge.cl",
        "tally.cl",
        PLACE=dtypes.c_name(places.dtype),
        TOTAL=dtypes.c_name(dtype),
        IS_WEIGHTED=int(weights is not None),
        IS_REAL=int(dtype.kind == "f"),
        IS_WIDE=int(dtype.itemsize == 8),
        IS_CPU=int(tuning.is_cpu),
        GROUP=group,
        ROOM=room,
    )
    # Unused weights are still an array: a driver may refuse null.
    arrays = (places, totals if weights is None else weights, totals)
    sizes = {"global_size": (groups * group,), "local_size": (group,)}
    kernels.launch("xp_tally", *arrays, length, span, size, rows, copies, **sizes)
    return totals
