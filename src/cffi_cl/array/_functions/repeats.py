"""Finds the indices that repeat, without sorting them and without a wait."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._core import dtypes, layout, transfer
from cffi_cl.array._core.unwritten import measures_of
from cffi_cl.array._functions.creation import zeros, zeros_like
from cffi_cl.errors import UnsupportedError

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array


def is_repeated_later(index: Array, extent: int) -> Array:
    """For each index into an axis, whether a later one is of its place. `extent` may be 0."""
    known = measures_of(index)
    if (found := known.get("repeats")) is None or found[0] != extent:
        found = known["repeats"] = extent, _marked(transfer.contiguous(index), extent)
    return found[1]


def _marked(index: Array, extent: int) -> Array:
    engine, count = index._engine, index.size
    word = np.dtype(np.uint32 if count < 2**30 else np.uint64)
    if not engine.has_atomics(word.itemsize):
        raise UnsupportedError(
            "assigning through 2**30 indices needs 64-bit atomics, which this device does not "
            "have (cl_khr_int64_base_atomics). Assign slices of them in turn."
        )
    slots = extent if 0 < extent <= 4 * count else 2 * count
    table, marks = zeros(slots, word, device=index.device), zeros_like(index, bool)
    defines = {"PLACE": dtypes.c_name(index.dtype), "IS_WIDE": int(word.itemsize == 8)}

    def mark() -> None:
        group = engine.tuning.group
        sizes = {"global_size": (layout.divide_up(count, group) * group,), "local_size": (group,)}
        kernels = Fixed(engine, "repeats.cl", **defines)
        kernels.launch("xp_mark_repeats", index, table, marks, count, extent, slots, **sizes)

    engine.fitting(mark)
    return marks
