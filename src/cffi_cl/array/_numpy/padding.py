"""Borders around arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._core.array import is_array
from cffi_cl.array._functions.elementwise import Operand, rint
from cffi_cl.array._functions.ranges import linspace
from cffi_cl.array._functions.views import broadcast_to, moveaxis
from cffi_cl.array._numpy.quantiles import median
from cffi_cl.array._object.array_object import Array

__all__ = ["pad"]

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": Array.max,
    "minimum": Array.min,
    "mean": Array.mean,
    "median": median,
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    **{mode: {} for mode in ("edge", "wrap", "empty")},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
}
"""By mode, its keyword with the default."""
_MOST_OVERWRITTEN = {True: 1 << 16, False: 1 << 24}
"""By whether the device is a CPU, the elements that cost less to write twice than borders do."""


def pad(array: Operand, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Array:
    """A copy with borders; `mode` is any of NumPy's names, but not a function."""
    x, given = array_of(array), np.asarray(pad_width)
    if given.dtype.kind not in "iu" or not isinstance(mode, str):
        raise TypeError("pad takes integers for the widths, and a name for the mode")
    if mode not in _OPTIONS or kwargs.keys() - _OPTIONS[mode].keys():
        raise ValueError(f"pad has no mode {mode!r} with the keywords {list(kwargs)}")
    if (given < 0).any():
        raise ValueError("a width cannot be negative")
    option: Any = next(iter((_OPTIONS[mode] | kwargs).values()), None)
    sides = list(zip(x.shape, np.broadcast_to(given, (x.ndim, 2)).tolist(), strict=True))
    shape = tuple([n + before + after for n, (before, after) in sides])
    inner = [slice(before, before + n) for n, (before, _) in sides]
    most_overwritten = _MOST_OVERWRITTEN[x._engine.tuning.is_cpu]
    is_filled = mode == "constant" and np.isscalar(option) and x.size <= most_overwritten
    result = x._engine.empty(x.dtype, shape)
    if is_filled:  # NumPy makes an array of the number first, and so -1 wraps.
        result[...] = np.asarray(option)[()]
    result[(*inner, ...)] = x
    if is_filled or mode == "empty":
        return result
    options = (broadcast_to if is_array(option) else np.broadcast_to)(option, (x.ndim, 2))
    for axis, (extent, widths) in enumerate(sides):
        # The corners come with the later axis.
        lines = moveaxis(result[(..., *inner[axis + 1 :])], axis, 0)
        outwards = (lines[: widths[0] + extent][::-1], lines[widths[0] :])
        for side in (0, 1):
            if widths[side]:
                _extend(outwards[side], extent, mode, options[axis, side])
    return result


def _extend(lines: Array, extent: int, mode: str, option: Any) -> None:
    """Fill what comes after the first `extent` places along the first axis."""
    known, border = lines[:extent], lines[extent:]
    if mode == "constant":
        border[...] = option
    elif not extent:
        raise ValueError(f"an empty axis has nothing to extend by {mode!r}")
    elif mode in _STATISTICS:
        if option is not None and option < 1:
            raise ValueError("stat_length must be positive")
        value = _STATISTICS[mode](known if option is None else known[-int(option) :], 0)
        border[...] = rint(value) if value.dtype.kind == "f" != lines.dtype.kind else value
    elif mode == "linear_ramp":
        end = option if is_array(option) else option.item()
        border[::-1] = linspace(end, known[-1], len(border), False, dtype=lines.dtype)
    elif mode == "edge" or extent == 1:
        border[...] = known[-1:]
    else:
        period = extent - (mode == "reflect")
        for start in range(extent, len(lines), period):
            source = lines[start - extent : start]
            source = source if mode == "wrap" else source[period - 1 :: -1]
            source = source[: len(lines) - start]
            lines[start : start + period] = (
                2 * lines[start - 1] - source if option == "odd" else source
            )
