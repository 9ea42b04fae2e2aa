"""Sampled functions: their slopes, areas, phases, interpolations and convolutions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from cffi_cl.array._compiler import operations
from cffi_cl.array._compiler.evaluation import array_of, compute, engine_among
from cffi_cl.array._compiler.expression import Node, code, constant, node
from cffi_cl.array._compiler.operations import call, cast, function
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import is_array, view
from cffi_cl.array._core.host_routines import by_numpy, is_in_place
from cffi_cl.array._core.layout import along, divide_up
from cffi_cl.array._functions.conversion import asarray
from cffi_cl.array._functions.creation import empty_like
from cffi_cl.array._functions.data_types import result_type
from cffi_cl.array._functions.elementwise import Operand, apply, arctan2, sin, where
from cffi_cl.array._functions.linear_algebra import vecdot
from cffi_cl.array._functions.manipulation import concat, diff
from cffi_cl.array._functions.sorting import argsort
from cffi_cl.array._functions.views import Axes, moveaxis, ravel
from cffi_cl.array._numpy.editing import sliding_window_view
from cffi_cl.array._numpy.joining import with_axes
from cffi_cl.array._numpy.operands import (
    arrays_of,
    common_dtype,
    converted,
    inexact,
    uploaded,
)
from cffi_cl.array._numpy.padding import pad
from cffi_cl.array._object.array_object import Array

__all__ = [
    "angle", "convolve", "correlate", "ediff1d", "gradient", "interp", "sinc", "trapezoid",
    "unwrap",
]  # fmt: skip

_HOST_WORK = 1 << 16
"""From this many multiplications, NumPy's loop is worth a wait for the queue."""


def ediff1d(ary: Operand, to_end: Operand | None = None, to_begin: Operand | None = None) -> Array:
    """The differences of neighbours in the flattened array, between other values if given."""
    x = array_of(ary).reshape(-1)
    parts = arrays_of(*[part for part in (to_begin, x[1:] - x[:-1], to_end) if part is not None])
    if not all(np.can_cast(part.dtype, x.dtype, "same_kind") for part in parts):
        raise TypeError(f"to_begin and to_end must be of a kind that {x.dtype} holds")
    return concat([converted(part, x) for part in parts], None) if parts[1:] else parts[0]


def gradient(f: Operand, *varargs: Operand, axis: Axes | None = None, edge_order: int = 1) -> Any:
    """The slopes along each axis, for steps or coordinates; a tuple, unless there is one axis."""
    x = inexact(array_of(f))
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    spacings = varargs or (1.0,)
    spacings *= len(axes) if len(spacings) == 1 and not np.shape(spacings[0]) else 1
    if len(spacings) != len(axes):
        raise TypeError(f"gradient takes one step, or a spacing for each of {len(axes)} axes")
    if edge_order not in (1, 2) or any(x.shape[at] <= edge_order for at in axes):
        raise ValueError("edge_order is 1 or 2, and each axis needs more elements than that")
    results = [empty_like(x) for _ in axes]
    for result, at, spacing in zip(results, axes, spacings, strict=True):
        _differentiate(moveaxis(result, at, -1), moveaxis(x, at, -1), spacing, edge_order)
    return results[0] if len(results) == 1 else tuple(results)


def _differentiate(result: Array, y: Array, spacing: Any, edge_order: int) -> None:
    """Along the last axis. A slope is that of the parabola through three neighbours."""
    if not np.shape(spacing):
        apply(_slope, result[..., 1:-1], y[..., :-2], y[..., 2:], 2.0 * spacing)
        steps = [(spacing, spacing)] * 2
    else:
        places = inexact(array_of(spacing, y))
        if places.shape != y.shape[-1:]:
            raise ValueError(f"an axis of {y.shape[-1]} cannot have coordinates of {places.shape}")
        gaps = diff(places)
        slopes, before, after = diff(y) / gaps, gaps[:-1], gaps[1:]
        result[..., 1:-1] = (slopes[..., :-1] * after + slopes[..., 1:] * before) / (before + after)
        steps = [(gaps[:1], gaps[1:2]), (gaps[-1:], gaps[-2:-1])]
    for sign, (near, far) in zip((1, -1), steps, strict=True):
        first, second, third = (y[..., ::sign][..., k : k + 1] for k in range(3))
        slope = (second - first) / near
        if edge_order == 2:
            slope = slope - ((third - second) / far - slope) * (near / (near + far))
        result[..., ::sign][..., :1] = sign * slope


def _slope(first: Node, second: Node, distance: Node) -> Node:
    return call(np.divide, call(np.subtract, second, first), distance)


def trapezoid(y: Operand, x: Operand | None = None, dx: Operand = 1.0, axis: int = -1) -> Array:
    """The area under straight lines between samples, which are at `x` or are `dx` apart."""
    values, widths = array_of(y, x), dx
    axis = normalize_axis_index(axis, values.ndim) - values.ndim
    after = (slice(None),) * (-1 - axis)
    if x is not None:
        places = array_of(x, values)
        widths = (
            diff(places)[(..., *[None] * len(after))] if places.ndim == 1 else diff(places, 1, axis)
        )
    ends = (values[(..., part, *after)] for part in (slice(1, None), slice(-1)))
    return apply(_area, None, widths, *ends, 2.0).sum(axis)


def _area(width: Node, left: Node, right: Node, two: Node) -> Node:
    return call(np.divide, call(np.multiply, width, call(np.add, left, right)), two)


def angle(z: Operand, deg: bool = False) -> Array:
    """The phase of each number, in radians or in degrees."""
    x = array_of(z)
    phase = arctan2(x.imag if x.dtype.kind == "c" else 0, x.real)
    return phase * (180 / math.pi) if deg else phase


def sinc(x: Operand) -> Array:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    turn = math.pi * array_of(x)
    return where(turn, sin(turn) / turn, 1)


def unwrap(
    p: Operand, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> Array:
    """The array with whole periods added, to shorten each step of `discont` or more."""
    x = array_of(p)
    axis = normalize_axis_index(axis, x.ndim)
    steps = diff(x, 1, axis)
    dtype = result_type(steps, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    least = (steps + half) % period - half
    if 2 * half == period:  # A step of half a period keeps its sign.
        least = where((least == -half) & (steps > 0), half, least)
    is_small = abs(steps) < (period / 2 if discont is None else discont)
    result, rest = x.astype(dtype), along(axis, slice(1, None))
    result[rest] = x[rest] + where(is_small, 0, least - steps).cumsum(axis)
    return result


def interp(
    x: Operand,
    xp: Operand,
    fp: Operand,
    left: Operand | None = None,
    right: Operand | None = None,
    period: float | None = None,
) -> Array:
    """The values at `x` of straight lines through points whose coordinates `xp` rise."""
    engine = engine_among((x, xp, fp))
    places, knots = (asarray(v, engine.rules.real, device=engine.queue) for v in (x, xp))
    values = array_of(fp, knots) if is_array(fp) else uploaded(engine, np.asarray(fp))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size or period == 0:
        raise ValueError("xp and fp are vectors of one length above 0, and a period is not 0")
    values = values.astype(common_dtype(knots, values), copy=False)
    if period is not None:
        places, knots = places % abs(period), knots % abs(period)
        order, left, right = argsort(knots), None, None
        knots, values = knots[order], values[order]
        knots = concat([knots[-1:] - abs(period), knots, knots[:1] + abs(period)])
        values = concat([values[-1:], values, values[:1]])
    ends = [
        values[at] if end is None else converted(end, values)
        for at, end in ((0, left), (-1, right))
    ]
    starts = [view(ravel(table), (), ()) for table in (knots, values)]
    return compute(_interpolated, places, *starts, knots.size, *ends)  # type: ignore[no-any-return]


def _interpolated(
    x: Node, knots: Node, values: Node, length: Node, left: Node, right: Node
) -> Node:
    integer, choose = x.rules.integer, operations.where
    count, start = cast(integer, length), node("pointer", x.dtype, slot=knots.slot)
    after = function("searchsorted", x.dtype, integer, start, count, x, constant(True, dtypes.BOOL))
    sides = (
        code(integer, "{0} - ({0} > 0)", after),
        code(integer, "{0} - ({0} == {1})", after, count),
    )
    x0, x1, y0, y1 = (
        node("load", t.dtype, "", (k,), slot=t.slot) for t in (knots, values) for k in sides
    )
    slope = _slope(y0, y1, call(np.subtract, x1, x0))
    forwards, backwards = (
        call(np.add, call(np.multiply, slope, call(np.subtract, x, at)), y)
        for at, y in ((x0, y0), (x1, y1))
    )
    # Beside an infinity, only the line from the other end has a value.
    value = choose(
        call(np.isnan, forwards), choose(call(np.equal, y0, y1), y0, backwards), forwards
    )
    value = choose(call(np.equal, x, x0), y0, choose(call(np.isnan, x), x, value))
    return choose(call(np.less, x, x0), left, choose(call(np.greater, x, x1), right, value))


def _vectors(a: Operand, v: Operand) -> list[Array]:
    given = [with_axes(x, 1) for x in arrays_of(a, v)]
    if any(x.ndim > 1 or not x.size for x in given):
        raise ValueError(f"this takes vectors with elements, not {[x.shape for x in given]}")
    dtype = common_dtype(*given)
    return [x.astype(dtype, copy=False) for x in given]


def correlate(a: Operand, v: Operand, mode: str = "valid") -> Array:
    """The sums of `a[n + k] * conj(v[n])`, for the shifts `k` that a mode keeps."""
    x, y = _vectors(a, v)
    short, long = sorted((x.size, y.size))
    zeros_at_ends = {"valid": 0, "same": short - 1, "full": 2 * short - 2}.get(mode)
    if zeros_at_ends is None:
        raise ValueError(f'mode is "valid", "same" or "full", not {mode!r}')
    if is_in_place(x._engine) and long * short >= _HOST_WORK:
        shape = (long - short + 1 + zeros_at_ends,)
        return by_numpy(np.correlate, [x, y], (x.dtype, shape), mode=mode)[0]
    if x.size < y.size:
        return correlate(y, x, mode)[::-1].conj().copy()
    if zeros_at_ends:
        x = pad(x, (divide_up(zeros_at_ends, 2), zeros_at_ends // 2))
    return vecdot(y, sliding_window_view(x, short))


def convolve(a: Operand, v: Operand, mode: str = "full") -> Array:
    """The sums of `a[n] * v[k - n]`, for the `k` that a mode keeps."""
    x, y = sorted(_vectors(a, v), key=len, reverse=True)
    return correlate(x, y[::-1].conj(), mode)
