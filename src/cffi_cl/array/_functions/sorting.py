"""Stable sorts, and searches in what is sorted."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cffi_cl._memory.host.dtypes import DType, describe
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl.array._compiler.evaluation import array_of, compute
from cffi_cl.array._compiler.expression import Node, constant, node, recipe
from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._compiler.operations import call, cast, function, saturated, where
from cffi_cl.array._core import dtypes, transfer
from cffi_cl.array._core.array import view
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.host_routines import is_in_place, run_on_host
from cffi_cl.array._core.layout import divide_up
from cffi_cl.array._core.tuning import Tuning
from cffi_cl.array._core.unwritten import reaching
from cffi_cl.array._functions import views
from cffi_cl.array._functions.cumulative import cumulative_sum
from cffi_cl.array._functions.elementwise import Operand, isnan

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

__all__ = ["argsort", "searchsorted", "sort"]

_DIGITS = 256
_CPU_SPAN = 1 << 16
# Up to this length, or this many comparisons in all, comparing every pair beats a radix sort.
_SHORT_ROW = {"cpu": 48, "gpu": 512}
_FEW_PAIRS = {"cpu": 1 << 16, "gpu": 1 << 21}
_FEW_CHUNKS = 512


def sort(
    x: Array,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """A sorted copy, in which NaNs count as greatest. It is stable, whatever the `kind`."""
    return _along(array_of(x), axis, descending, wants_order=False)


def argsort(
    x: Array,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """The indices that sort an array. Equal elements keep their order, also if `descending`."""
    return _along(array_of(x), axis, descending, wants_order=True)


def _along(x: Array, axis: int | None, descending: bool, wants_order: bool) -> Array:
    if x.dtype.names:
        raise TypeError(f"{describe(x.dtype)} has no order; index by argsort() of a field")
    x, axis = (views.ravel(x), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    if not x.size:
        return x._engine.empty(x._engine.rules.integer if wants_order else x.dtype, x.shape)
    is_last = axis == x.ndim - 1
    rows = transfer.contiguous(x if is_last else views.swapaxes(x, axis, -1))
    sort_rows = _complex_rows if x.dtype.kind == "c" else _rows
    result = x._engine.fitting(lambda: sort_rows(rows, descending, wants_order))
    result = result if is_last else views.swapaxes(result, axis, -1).copy()
    return reaching(result, x.shape[axis] - 1) if wants_order else result


def _rows(keys: Array, descending: bool, wants_order: bool) -> Array:
    engine, dtype, shape, length = keys._engine, keys.dtype, keys.shape, keys.shape[-1]
    is_for_host = _suits_host(keys, wants_order)
    if is_for_host and not wants_order:
        result = engine.empty(dtype, shape)
        run_on_host(functools.partial(_sort_stably, descending), [keys], [result])
        return result
    count_dtype = np.dtype(np.uint32 if length < 2**32 else np.uint64)
    engine.tuning.index_type(keys.size)  # Refuses what the device cannot count.
    tuning, each = _sizes(engine.tuning, count_dtype, wants_order or dtype.itemsize > 4)
    about = (tuning, each, dtype, count_dtype, wants_order)
    launch = engine.plans.get(key := (_launcher, *about)) or engine.add_plan(
        key, lambda: _launcher(engine, *about)
    )
    kind, span = ("cpu", _CPU_SPAN) if tuning.is_cpu else ("gpu", tuning.group * each)
    flip = np.dtype(f"u{dtype.itemsize}").type((256**dtype.itemsize - 1) * bool(descending))
    if is_for_host:
        return _order_by_numbers(launch, keys, flip)

    def targets(is_last: bool = True) -> tuple[Array, Array]:
        order_dtype = engine.rules.integer if is_last else count_dtype
        return engine.empty(dtype, shape), engine.empty(order_dtype, shape if wants_order else (1,))

    if length <= _SHORT_ROW[kind] or length * keys.size <= _FEW_PAIRS[kind]:
        group, new = min(tuning.group, 64), targets()
        sizes = {"global_size": (divide_up(keys.size, group) * group,), "local_size": (group,)}
        launch("xp_place", keys, length, flip, *new, keys.size, **sizes)
        return new[wants_order]
    rows, chunks = keys.size // length, divide_up(length, span)
    group = 1 if tuning.is_cpu else tuning.group
    sizes = {"global_size": (rows * chunks * group,), "local_size": (group,)}
    # What a pass does not use is still an array, and a large enough one: a driver may refuse null,
    # or load both sides of a choice.
    order, ends = None, engine.empty(count_dtype, (_DIGITS,))
    for shift in range(0, 8 * dtype.itemsize, 8):
        source, step = (keys, length, flip), (shift, span, chunks)
        new = targets(is_last=shift == 8 * dtype.itemsize - 8)
        if chunks > 1:
            counts = engine.empty(count_dtype, (rows, _DIGITS * chunks))
            launch("xp_count", *source, *step, counts, **sizes)
            is_few = chunks <= _few_chunks(tuning)
            ends = counts if is_few else cumulative_sum(counts, axis=1, dtype=count_dtype)
        earlier = new[1] if order is None else order
        launch("xp_scatter", *source, *new, *step, ends, earlier, **sizes)
        keys, order = new
    return new[wants_order]


def _suits_host(keys: Array, wants_order: bool) -> bool:
    """Whether NumPy's vectorised sort beats the kernels, which take a pass for each byte."""
    engine, length, size = keys._engine, keys.shape[-1], keys.itemsize
    if not is_in_place(engine) or size < (4 if wants_order or keys.dtype.kind == "f" else 2):
        return False
    cores = engine.queue.device.max_compute_units  # NumPy uses one of them.
    if wants_order:
        shortest = 8 if size == 4 else _SHORT_ROW["cpu"]
        is_large = shortest < length < 2**32 and keys.size >= _CPU_SPAN
        return is_large and engine.rules.has_int64 and (cores <= 4 or length < _DIGITS)
    # It takes rows one by one, which for the shortest is most of the time.
    is_large = length > 4 and length * keys.size > _FEW_PAIRS["cpu"]
    return is_large and (cores <= 8 or length < _DIGITS or keys.size < 1 << 22)


def _sort_into(keys: HostArray, result: HostArray) -> None:
    np.copyto(result, keys)
    result.sort()


def _sort_stably(descending: bool, keys: HostArray, result: HostArray) -> None:
    """NumPy's fast sort is not stable, which shows only in the signs of zeros and in NaNs."""
    _sort_into(keys, ascending := result[..., ::-1] if descending else result)
    if keys.dtype.kind == "f":
        bits = keys.view(f"i{keys.itemsize}")
        if bits.min() == np.iinfo(bits.dtype).min:  # That of -0.
            result[result == 0] = keys[keys == 0]
        if np.isnan(ascending[..., -1]).any():
            result[np.isnan(result)] = keys[np.isnan(keys)]


def _order_by_numbers(launch: Plan, keys: Array, flip: np.generic) -> Array:
    """A fast sort of keys that are joined to their places. NumPy's stable one is far slower."""
    length = keys.shape[-1]
    rows, height = keys.size // length, divide_up(_CPU_SPAN, length)
    sizes = {"global_size": (divide_up(length, _CPU_SPAN), divide_up(rows, height))}
    passes: list[Array] = []
    for shift in range(0, 8 * keys.itemsize, 32):
        passes.append(numbers := keys._engine.empty(dtypes.UINT64, keys.shape))
        step = (shift, _CPU_SPAN, height, rows)
        launch(
            "xp_number", keys, length, flip, *step, numbers, passes[0], **sizes, local_size=(1, 1)
        )
        run_on_host(_sort_into, [numbers], [numbers])
    return compute(_places, *map(_row_starts, passes[:-1]), passes[-1])  # type: ignore[no-any-return]


def _places(*numbers: Node) -> Node:
    """The lower half of the last pass's numbers, looked up in any pass before it."""
    place = cast(dtypes.INT64, cast(dtypes.UINT32, numbers[-1]))
    return _places(looked_up(numbers[0], place)) if len(numbers) > 1 else place


def _few_chunks(tuning: Tuning) -> int:
    """How many a GPU's group sums for itself, if its counters have room for every digit."""
    return _FEW_CHUNKS if not tuning.is_cpu and 9 * tuning.group >= _DIGITS else 1


def _sizes(tuning: Tuning, count: DType, is_wide: bool) -> tuple[Tuning, int]:
    """The largest group for which local memory holds a few keys each, and how many it holds."""
    group = tuning.group
    while group >= 16 and not tuning.is_cpu:
        room = tuning.local_bytes - 42 * group - _DIGITS * count.itemsize
        if (each := room // (group * 4)) >= 3:
            # Longer chunks write longer runs, which counts for more when more bytes move.
            return tuning._replace(group=group), min(each, 20 if is_wide else 16) - 1 | 1
        group //= 2
    return tuning._replace(is_cpu=True), 1  # Those kernels use none.


def key_defines(dtype: DType) -> dict[str, object]:
    """What a kernel needs to order numbers by their bits."""
    infinite = np.array(np.inf, dtype).view(f"u{dtype.itemsize}") if dtype.kind == "f" else 0
    bits, is_signed = dtypes.unsigned(dtype.itemsize), int(dtype.kind == "i")
    return {"KEY": bits, "INFINITE": f"{int(infinite):#x}U", "IS_SIGNED": is_signed}


def _launcher(
    engine: Engine, tuning: Tuning, each: int, dtype: DType, count: DType, wants_order: bool
) -> Plan:
    may_number = wants_order and is_in_place(engine) and engine.rules.has_int64
    more = {"NUMBER": "ulong"} if may_number else {}
    return Fixed(
        engine,
        "sort.cl",
        COUNT=dtypes.c_name(count),
        WITH_ORDER=int(wants_order),
        IS_CPU=int(tuning.is_cpu),
        GROUP=tuning.group,
        EACH=each,
        FEW_CHUNKS=_few_chunks(tuning),
        **key_defines(dtype),
        **more,
    ).launch


def _complex_rows(keys: Array, descending: bool, wants_order: bool) -> Array:
    """NumPy orders by which parts are NaN, then by the real part, then by the imaginary."""
    real, imag = views.real(keys), views.imag(keys)
    order = _rows(transfer.contiguous(imag), descending, True)
    for part in (real, isnan(real).astype(np.uint8) * 2 + isnan(imag)):
        order = in_order(order, _rows(in_order(part, order), descending, True))
    return order if wants_order else in_order(keys, order)


def in_order(rows: Array, order: Array) -> Array:
    return compute(looked_up, _row_starts(transfer.contiguous(rows)), order)  # type: ignore[no-any-return]


def _row_starts(rows: Array) -> Array:
    return view(rows, (*rows.shape[:-1], 1), rows._form.strides)


def looked_up(start: Node, index: Node) -> Node:
    return node("load", start.dtype, "", (index,), slot=start.slot)


def searchsorted(
    x1: Array, x2: Operand, /, side: str = "left", sorter: Array | None = None
) -> Array:
    """For each of `x2`, the place in the sorted vector `x1` at which it could be inserted."""
    x1 = array_of(x1, x2)
    values = x2 if isinstance(x2, float) else array_of(x2, x1)
    if side not in ("left", "right") or x1.ndim != 1:
        raise ValueError(f'side is "left" or "right", in one axis; got {side!r} and {x1.shape}')
    if sorter is not None and np.shape(sorter) != x1.shape:
        raise ValueError(f"the sorter has shape {np.shape(sorter)}, and the vector {x1.shape}")
    rules, common = x1._engine.rules, np.result_type(x1.dtype, getattr(values, "dtype", float))
    # Where the device lacks their common dtype, the table keeps its own and loses nothing.
    dtype = common if rules.has(common) or common.kind == "c" else x1.dtype
    dtype = (
        dtypes.INT8 if dtype.kind == "b" != common.kind else dtypes.for_arithmetic(rules.fit(dtype))
    )
    table = transfer.contiguous((x1 if sorter is None else x1[sorter]).astype(dtype, copy=False))
    how = recipe(_searched, side == "right", not rules.has(common) and common.kind != "c")
    key = np.float64(values) if isinstance(values, float) else values
    return reaching(compute(how, view(table, (), ()), table.size, key), table.size)


def _searched(is_right: bool, is_inexact: bool, table: Node, length: Node, value: Node) -> Node:
    dtype = table.dtype
    start = node("pointer", dtype, slot=table.slot)
    key, to_right, integer = (
        cast(dtype, value),
        constant(is_right, dtypes.BOOL),
        table.rules.integer,
    )
    if is_inexact:  # A value between two of the table's dtype goes to the near side of either.
        key = saturated(dtype, value)
        if dtype.kind in "iu":
            key = where(call(np.isnan, value), constant(np.iinfo(dtype).max, dtype), key)
        is_after = call(np.logical_not, call(np.less_equal, value, key))
        is_tied = call(np.logical_or, call(np.equal, value, key), call(np.isnan, key))
        to_right = where(is_tied, to_right, is_after)
    return function("searchsorted", dtype, integer, start, cast(integer, length), key, to_right)
