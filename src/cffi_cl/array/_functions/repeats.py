"""Finds the indices that repeat, without sorting them and without a wait."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._core import dtypes, layout, transfer
from cffi_cl.array._core.array import view_as
from cffi_cl.array._functions.creation import zeros
from cffi_cl.errors import UnsupportedError

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array


def is_repeated_later(index: Array, extent: int) -> Array:
    """For each index into an axis, whether a later one is of its place. `extent` may be 0."""
    engine, count, index = index._engine, index.size, transfer.contiguous(index)
    word = np.dtype(np.uint32 if count < 2**30 else np.uint64)
    if not engine.has_atomics(word.itemsize):
        raise UnsupportedError(
            "assigning through 2**30 indices needs 64-bit atomics, which this device does not "
            "have (cl_khr_int64_base_atomics). Assign slices of them in turn."
        )
    slots = extent if 0 < extent <= 4 * count else 2 * count
    table = zeros(slots + layout.divide_up(count, word.itemsize), word, device=index.device)
    defines = {"PLACE": dtypes.c_name(index.dtype), "IS_WIDE": int(word.itemsize == 8)}

    def mark() -> None:
        group = engine.tuning.group
        sizes = {"global_size": (layout.divide_up(count, group) * group,), "local_size": (group,)}
        kernels = Fixed(engine, "repeats.cl", **defines)
        kernels.launch("xp_mark_repeats", index, table, count, extent, slots, **sizes)

    engine.fitting(mark)
    return view_as(table, engine.form(dtypes.BOOL, index.shape), slots * word.itemsize)
