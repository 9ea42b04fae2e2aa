"""Partial orders, and orders by several keys."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._core import transfer
from cffi_cl.array._core.host_routines import by_numpy, is_in_place, run_on_host
from cffi_cl.array._core.layout import divide_up
from cffi_cl.array._functions.creation import zeros
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.indexing import take_along_axis
from cffi_cl.array._functions.sorting import argsort, in_order, key_defines, sort
from cffi_cl.array._functions.views import broadcast_to, ravel
from cffi_cl.array._numpy.operands import arrays_of
from cffi_cl.array._object.array_object import Array

__all__ = ["argpartition", "lexsort", "partition"]

_DIGITS = 256
# A sort is quicker for shorter rows, and for more ranks.
_SHORTEST_ROW = 1 << 15
_MOST_RANKS = 8


def _partitioned(by: Callable[..., Any], x: Array, kth: Any, axis: int | None) -> Array:
    x, axis = (ravel(x), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    ranks, extent = np.array(kth), x.shape[axis]
    if ranks.dtype.kind not in "iu":
        raise TypeError(f"kth takes integers, not {ranks.dtype}")
    if ranks.ndim > 1 or (x.size and ((ranks < -extent) | (ranks >= extent)).any()):
        raise ValueError(f"kth={kth} is no place, or vector of places, in an axis of size {extent}")
    wants_order = by is np.argpartition
    # On some processors, NumPy puts float16 out of order.
    if not is_in_place(x._engine) or x.size < _SHORTEST_ROW or x.dtype == np.float16:
        return (argsort if wants_order else sort)(x, axis)
    if wants_order:
        return by_numpy(by, [x], (x._engine.rules.integer, x.shape), kth=ranks, axis=axis)[0]
    result = x._engine.empty(x.dtype, x.shape)
    run_on_host(functools.partial(_partition_into, ranks, axis), [x], [result])
    return result


def _partition_into(ranks: HostArray, axis: int, source: HostArray, result: HostArray) -> None:
    result[...] = source
    result.partition(ranks, axis)


def partition(a: Operand, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    """A copy with the elements at `kth` as in a sorted one; a GPU sorts the others too."""
    return _partitioned(np.partition, array_of(a), kth, axis)


def argpartition(a: Operand, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    """The indices that `partition` an array."""
    return _partitioned(np.argpartition, array_of(a), kth, axis)


def lexsort(keys: Sequence[Operand] | Array, axis: int = -1) -> Array:
    """The indices that sort by the last key, then by the one before it, and so on."""
    given = arrays_of(*keys)
    if not given:
        raise TypeError("lexsort needs one key or more")
    if len({key.shape for key in given}) > 1:
        raise ValueError(f"the keys must have one shape, not {[key.shape for key in given]}")
    order = argsort(given[0], axis)
    for key in given[1:]:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


def ranked(rows: Array, ranks: Array) -> Array:
    """What a matrix would have in some columns once its rows were sorted. They are not checked."""
    engine, (count, length) = rows._engine, rows.shape
    ranks = broadcast_to(ranks, (count, ranks.shape[-1]))
    is_few = ranks.size > 0 and ranks.shape[1] <= _MOST_RANKS and _SHORTEST_ROW <= length < 2**32
    has_room = engine.tuning.local_bytes > 4 * _DIGITS  # A driver may need a word besides.
    if is_few and has_room and not engine.tuning.is_cpu and rows.dtype.kind in "iuf":
        return engine.fitting(lambda: _selected(transfer.contiguous(rows), ranks))
    return in_order(sort(rows), ranks)


def _selected(rows: Array, ranks: Array) -> Array:
    engine, dtype, length = rows._engine, rows.dtype, rows.shape[1]
    engine.tuning.index_type(rows.size)  # Refuses what the device cannot count.
    group, units = engine.tuning.group, engine.queue.device.max_compute_units
    span = 8 * group * min(divide_up(rows.size, 64 * group * units), 128)
    chunks = divide_up(length, span)
    kernels = Fixed(engine, "select.cl", GROUP=group, **key_defines(dtype))
    left, found = ranks.astype(np.uint32), zeros(ranks.shape, dtype, device=rows.device)
    counts = zeros((dtype.itemsize, ranks.size, _DIGITS), np.uint32, device=rows.device)
    sizes = {"global_size": (ranks.size * chunks * group,), "local_size": (group,)}
    for byte in reversed(range(dtype.itemsize)):
        search = (8 * byte, found, counts[byte])
        kernels.launch("xp_count", *search, rows, length, span, chunks, ranks.shape[1], **sizes)
        kernels.launch("xp_pick", *search, left, global_size=(ranks.size,), local_size=(1,))
    return found
