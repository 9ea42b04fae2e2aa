"""Histograms. An element's bin is decided by comparing it with the very edges that NumPy makes."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl.array._compiler.evaluation import array_of, compute
from cffi_cl.array._compiler.expression import Node, code, node
from cffi_cl.array._compiler.operations import call, cast, function, reduction
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import is_array, view
from cffi_cl.array._core.fused_calls import host_step
from cffi_cl.array._core.host_routines import run_on_host
from cffi_cl.array._functions.elementwise import Operand, apply, where
from cffi_cl.array._functions.manipulation import diff
from cffi_cl.array._functions.scatter import tally
from cffi_cl.array._functions.sorting import searchsorted
from cffi_cl.array._functions.views import ravel
from cffi_cl.array._numpy.moments import extremes
from cffi_cl.array._numpy.operands import arrays_of, common_dtype, refuse, uploaded
from cffi_cl.array._object.array_object import Array

__all__ = ["bincount", "digitize", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]

Range: TypeAlias = "Sequence[Any] | None"

_MOST_BINS = 2**31 - 2


def bincount(x: Operand, /, weights: Operand | None = None, minlength: int = 0) -> Array:
    """How often each integer occurs, or the sum of its weights; it waits, to learn the greatest."""
    places = array_of(x, weights)
    if places.ndim != 1 or operator.index(minlength) < 0:
        raise ValueError(f"this needs a vector and a length, not {places.shape} and {minlength}")
    if places.dtype.kind not in "biu" and (places.size or hasattr(x, "dtype")):
        raise TypeError(f"bincount counts integers, not {places.dtype}")
    places = places.astype(np.uint8) if places.dtype == bool else places
    # Without its sign, a negative number is the greatest, and so one pass finds either.
    top = int(places.view(f"u{places.itemsize}").max()) if places.size else -1
    if places.size and top > np.iinfo(places.dtype).max:
        raise ValueError("bincount cannot count negative numbers")
    terms = _weights(weights, places)
    terms = terms if terms is None else terms.astype(places._engine.rules.real, copy=False)
    return tally(places, max(top + 1, minlength), terms if places.size else None)


def _weights(weights: Operand | None, x: Array) -> Array | None:
    if weights is None:
        return None
    if (given := array_of(weights, x)).shape != x.shape:
        raise ValueError(f"the weights have shape {given.shape}, and the values {x.shape}")
    return ravel(given)


def digitize(x: Operand, bins: Operand, right: bool = False) -> Array:
    """For each value, how many of some rising or falling edges come before it."""
    values, edges = arrays_of(x, bins)
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise TypeError("complex numbers have no bins")
    if edges.ndim != 1:
        raise ValueError(f"the edges are a vector, not of shape {edges.shape}")
    trend = compute(_trend, edges[:-1], edges[1:])
    rising = apply(_by_trend, None, trend, edges, edges[::-1])
    found = searchsorted(rising, values, "left" if right else "right")
    found = apply(_counted_from_start, None, trend, found, edges.size)
    host_step(_check_trend, trend)
    return found


def _trend(first: Node, second: Node) -> Node:
    """Bit 0 tells whether the edges ever fall, and bit 1 whether they ever rise."""
    steps = (call(np.less, second, first), call(np.greater, second, first))
    return reduction(np.bitwise_or, None, False, code(dtypes.INT8, "{0} | {1} << 1", *steps))


def _check_trend(trend: Array) -> None:
    if int(trend) == 3:
        raise ValueError("the edges must only rise, or only fall")


def _by_trend(trend: Node, if_rising: Node, if_falling: Node) -> Node:
    return code(if_rising.dtype, "{0} & 1 ? {2} : {1}", trend, if_rising, if_falling)


def _counted_from_start(trend: Node, found: Node, count: Node) -> Node:
    return _by_trend(trend, found, call(np.subtract, count, found))


def _samples(a: Operand, *beside: Any) -> Array:
    x = array_of(a, *beside)
    if x.dtype.kind not in "biuf":
        raise TypeError(f"a histogram is of integers or reals, not of {x.dtype}")
    return x.astype(np.uint8) if x.dtype == bool else x


def _edges(x: Array, bins: Any, limits: Range, model: DType) -> Array:
    """Even ones are made by NumPy, as for values of the dtype `model`."""
    engine = x._engine
    if isinstance(bins, str):
        return uploaded(engine, np.histogram_bin_edges(x.get(), bins, _numbers(limits)))
    if np.shape(bins):
        edges = array_of(bins, x) if is_array(bins) else uploaded(engine, np.asarray(bins))
        if edges.ndim != 1 or not edges.size:
            raise ValueError(f"the edges are a vector of numbers, not of shape {edges.shape}")
        refuse(edges[1:] < edges[:-1], "the edges of the bins must not fall")
        return edges
    if not 0 < (count := operator.index(bins)) <= _MOST_BINS:
        raise ValueError(f"there cannot be {count} bins")
    if limits is not None or not x.size:
        return uploaded(engine, np.histogram_bin_edges(np.empty(0, model), count, _numbers(limits)))
    edges = engine.empty(model if model.kind == "f" else engine.rules.real, (count + 1,))
    run_on_host(_fill_edges, extremes(x), [edges])
    return edges


def _numbers(limits: Range) -> Any:
    return None if limits is None else [end.get()[()] if is_array(end) else end for end in limits]


def _fill_edges(low: HostArray, high: HostArray, edges: HostArray) -> None:
    edges[...] = np.histogram_bin_edges(np.array([low, high]), len(edges) - 1)


def _bins(x: Array, edges: Array) -> Array:
    """The bin of each value. Those outside all have the number of bins."""
    dtype = dtypes.for_arithmetic(common_dtype(x, edges, at_least=np.uint8))
    table = ravel(edges.astype(dtype, copy=False))
    return compute(_bin, view(table, (), ()), table.size - 1, x)  # type: ignore[no-any-return]


def _bin(edges: Node, count: Node, value: Node) -> Node:
    dtype, start = edges.dtype, node("pointer", edges.dtype, slot=edges.slot)
    return function(
        "bin", dtype, dtypes.INT32, start, cast(dtypes.INT32, count), cast(dtype, value)
    )


def histogram_bin_edges(
    a: Operand, bins: Any = 10, range: Range = None, weights: Operand | None = None
) -> Array:
    """The edges that `histogram` uses; a rule's name, such as "auto", works on a host copy."""
    x = _samples(a, bins, weights)
    if _weights(weights, x) is not None and isinstance(bins, str):
        raise TypeError(f"the rule {bins!r} takes no weights; give a number of bins")
    return _edges(x, bins, range, x.dtype)


def histogram(
    a: Operand,
    bins: Any = 10,
    range: Range = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Array, Array]:
    """The count or weight in each bin, and the edges; it waits unless `range` gives those."""
    x = _samples(a, bins, weights)
    edges, terms = histogram_bin_edges(x, bins, range, weights), _weights(weights, x)
    places = ravel(_bins(x, edges)) if edges.size > 1 else ravel(x)
    totals = tally(places, edges.size - 1, terms)
    totals = totals if terms is None else totals.astype(terms.dtype, copy=False)
    if density:
        totals = totals / diff(edges).astype(x._engine.rules.real) / totals.sum()
    return totals, edges


def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Sequence[Range] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Array, list[Array]]:
    """As `histogram`, of a matrix with a point in each row, or of a vector for each axis."""
    if hasattr(sample, "shape"):
        sample = list(sample.T) if sample.ndim == 2 else [sample]
    elif not np.shape(sample[0]):
        sample = [sample]
    columns = [_samples(column, *sample, weights) for column in sample]
    dtype, count = common_dtype(*columns), len(columns)
    bins = bins if isinstance(bins, Sequence) or np.shape(bins) else [bins] * count
    limits = [None] * count if range is None else range
    shapes = {x.shape for x in columns}
    if not len(bins) == len(limits) == count or shapes != {(columns[0].size,)}:
        raise ValueError(f"{count} axes need as many bins, ranges and vectors of one length")
    columns, real = [x.astype(dtype, copy=False) for x in columns], columns[0]._engine.rules.real
    # Here NumPy takes the dtype of even edges from their ends alone.
    edges = [
        _edges(x, each, ends, dtype if ends is None and x.size else _dtype_of_ends(ends))
        for x, each, ends in zip(columns, bins, limits, strict=True)
    ]
    shape = tuple(e.size - 1 for e in edges)
    if not 0 < (size := math.prod(shape)) <= _MOST_BINS:
        raise ValueError(f"there cannot be {shape} bins")
    places = _bins(columns[0], edges[0])
    for axis in builtins.range(1, count):
        inner, end = _bins(columns[axis], edges[axis]), math.prod(shape[: axis + 1])
        is_outside = (inner == shape[axis]) | (places == end // shape[axis])
        places = where(is_outside, end, places * shape[axis] + inner)
    totals = tally(places, size, _weights(weights, places)).astype(real, copy=False).reshape(shape)
    if density:
        widths = [diff(e)[(..., *[None] * (count - k - 1))] for k, e in enumerate(edges)]
        totals = functools.reduce(operator.truediv, widths, totals) / totals.sum()
    return totals, edges


def _dtype_of_ends(limits: Range) -> DType:
    return np.result_type(*(_numbers(limits) or ()), 1.0)


def histogram2d(
    x: Operand,
    y: Operand,
    bins: Any = 10,
    range: Sequence[Range] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Array, Array, Array]:
    """`histogramdd` of two vectors, with the edges of each axis as a result of their own."""
    if (isinstance(bins, Sequence) or np.shape(bins)) and len(bins) > 2:
        bins = [bins, bins]
    totals, edges = histogramdd([x, y], bins, range, density, weights)
    return totals, edges[0], edges[1]
