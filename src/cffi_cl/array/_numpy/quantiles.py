"""Medians and quantiles. `overwrite_input` is accepted, and the input is left alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cffi_cl.array._compiler import operations
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.expression import Node, constant
from cffi_cl.array._compiler.operations import call, cast
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.conversion import asarray
from cffi_cl.array._functions.elementwise import Operand, apply, maximum, where
from cffi_cl.array._functions.manipulation import concat
from cffi_cl.array._functions.ranges import arange
from cffi_cl.array._functions.statistical import Axis, deliver
from cffi_cl.array._functions.views import moveaxis
from cffi_cl.array._numpy.operands import uploaded
from cffi_cl.array._numpy.order import ranked
from cffi_cl.array._object.array_object import Array

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

_PLOTTING = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""Hyndman and Fan's alpha and beta."""
_PICKING: dict[str, Callable[[Any, Any], Any]] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q) - 1,
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}
"""The methods that give an element, with its rank among `n`."""


def _as_rows(x: Array, axis: Axis, keepdims: bool) -> tuple[Array, Ints]:
    """A row for each result, and the shape of the results."""
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    shape = [1 if at in axes else n for at, n in enumerate(x.shape) if keepdims or at not in axes]
    rows = moveaxis(x, sorted(axes), range(-len(axes), 0))
    return rows.reshape(math.prod(shape), math.prod([x.shape[at] for at in axes])), tuple(shape)


def _counts(rows: Array, skips_nans: bool) -> Any:
    """How many numbers each row has: a column, or one int for all."""
    return (rows == rows).sum(1, keepdims=True) if skips_nans else rows.shape[1]


def _on_device(ranks: Any, rows: Array) -> Array:
    return asarray(ranks, rows._engine.rules.integer, device=rows.device)


def _finished(found: Array, rows: Array, skips_nans: bool, shape: Ints, out: Array | None) -> Array:
    """From a row of results for each row."""
    if rows.dtype.kind in "fc" and not skips_nans and rows.size:
        found = apply(_or_nan, None, found, rows.max(1, keepdims=True))
    return deliver(found.T.reshape(shape)[()], out)


def _or_nan(found: Node, top: Node) -> Node:
    return operations.where(call(np.isnan, top), cast(found.dtype, top), found)


def _median(x: Array, axis: Axis, out: Array | None, keepdims: bool, skips_nans: bool) -> Array:
    rows, shape = _as_rows(x, axis, keepdims)
    if not rows.size:
        return x.mean(axis, None, out, keepdims)
    count = _counts(rows, skips_nans := skips_nans and x.dtype.kind in "fc")
    if skips_nans:
        middle = ranked(rows, concat([maximum(count - 1, 0), count], 1) // 2)
        found = where(count % 2, middle[:, :1], middle.mean(1, keepdims=True))
    else:
        ranks = arange((count - 1) // 2, count // 2 + 1, device=x.device)
        found = ranked(rows, ranks).mean(1, keepdims=True)
    return _finished(found, rows, skips_nans, shape, out)


def median(
    a: Operand,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The middle element, or the mean of the middle two."""
    return _median(array_of(a), axis, out, keepdims, skips_nans=False)


def nanmedian(
    a: Operand,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The `median` of what is not NaN."""
    return _median(array_of(a), axis, out, keepdims, skips_nans=True)


def _place(method: str, n: Any, q: Any) -> Any:
    """Where a quantile is among `n` sorted numbers. NumPy's ufuncs take either kind of array."""
    if method in _PICKING:
        return _PICKING[method](n, q)
    if method in _PLOTTING:
        alpha, beta = _PLOTTING[method]
        return n * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "midpoint":
        return (_place("lower", n, q) + _place("higher", n, q)) / 2
    if method == "averaged_inverted_cdf":
        return (np.ceil(n * q) + np.floor(n * q) - 1) / 2
    if method != "linear":
        raise ValueError(f"there is no method {method!r} for quantiles")
    return (n - 1) * q


def _between(low: Node, high: Node, weight: Node) -> Node:
    """From the nearer end, so that both ends are exact."""
    gap, rest = call(np.subtract, high, low), call(np.subtract, constant(1, weight.dtype), weight)
    up = call(np.add, low, call(np.multiply, gap, weight))
    down = call(np.subtract, high, call(np.multiply, gap, rest))
    return operations.where(call(np.less, weight, constant(0.5, weight.dtype)), up, down)


def _quantile(
    x: Array, q: Any, axis: Axis, method: str, keepdims: bool, skips_nans: bool, out: Array | None
) -> Array:
    shares, rules = np.asarray(q), x._engine.rules
    if x.dtype.kind == "c":
        raise TypeError("complex numbers have no quantiles")
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError("a quantile is from 0 to 1, and a percentile from 0 to 100")
    rows, shape = _as_rows(x, axis, keepdims)
    if not rows.shape[1]:
        if skips_nans:
            return x.mean(axis, None, out, keepdims)
        raise IndexError(f"no elements, so no quantile: the shape is {x.shape}")
    count = _counts(rows, skips_nans := skips_nans and x.dtype.kind == "f")
    flat = shares.reshape(-1).astype(float)
    place = _place(method, count, uploaded(x._engine, flat) if skips_nans else flat)
    last = np.maximum(count - 1, 0)
    place = np.minimum(np.maximum(place, 0), last)
    below = np.minimum(
        np.floor(place).astype(rules.integer), last
    )  # A float32 may have rounded up.
    if method in _PICKING or (method == "linear" and shares.dtype.kind in "biu"):
        found = ranked(rows, _on_device(below, rows))
    else:
        ends = np.concatenate([below, np.minimum(below + 1, last)], -1)
        both = ranked(rows, _on_device(ends, rows))
        dtype = rules.result_type(x.dtype, 1.0 if type(q) in (int, float) else shares.dtype, 1.0)
        weight = asarray(place - below, dtype, device=x.device)
        found = apply(_between, None, both[:, : flat.size], both[:, flat.size :], weight)
    return _finished(found, rows, skips_nans, shares.shape + shape, out)


def _quantile_function(name: str, whole: int, summary: str) -> Callable[..., Array]:
    def function(
        a: Operand,
        q: Operand,
        axis: Axis = None,
        out: Array | None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Array:
        shares: Any = q if type(q) in (int, float) else np.asarray(q)
        shares = shares if whole == 1 else shares / whole
        return _quantile(array_of(a, q), shares, axis, method, keepdims, "nan" in name, out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{summary}, by any of NumPy's methods; the host reads `q`."
    return function


quantile = _quantile_function(
    "quantile", 1, "The values below which shares `q` of the elements are"
)
percentile = _quantile_function("percentile", 100, "`quantile`, with `q` in percent")
nanquantile = _quantile_function("nanquantile", 1, "The `quantile` of what is not NaN")
nanpercentile = _quantile_function("nanpercentile", 100, "The `percentile` of what is not NaN")
