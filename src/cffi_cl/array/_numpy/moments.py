"""Weighted means, covariances and ranges."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cffi_cl.array._compiler.evaluation import array_of, evaluate
from cffi_cl.array._compiler.expression import Node, Nodes, recipe
from cffi_cl.array._compiler.operations import reduction
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.creation import full_like
from cffi_cl.array._functions.elementwise import Operand, maximum, rint, sqrt, subtract
from cffi_cl.array._functions.manipulation import concat
from cffi_cl.array._functions.statistical import Axis, axes_in
from cffi_cl.array._functions.views import broadcast_to, moveaxis
from cffi_cl.array._numpy.joining import with_axes
from cffi_cl.array._numpy.operands import arrays_of, common_dtype, refuse
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["average", "corrcoef", "cov", "ptp"]


def extremes(x: Array, axis: Axis = None, keepdims: bool = False) -> tuple[Array, Array]:
    """The least and the greatest, in one pass."""
    if not x.size:
        return x.min(axis, keepdims=keepdims), x.max(axis, keepdims=keepdims)
    return evaluate(recipe(_extremes, axes_in(x, axis), bool(keepdims)), x)  # type: ignore[no-any-return]


def _extremes(axes: Ints | None, keepdims: bool, value: Node) -> Nodes:
    return tuple(reduction(ufunc, axes, keepdims, value) for ufunc in (np.minimum, np.maximum))


def ptp(a: Operand, axis: Axis = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The greatest element less the least."""
    low, high = extremes(array_of(a), axis, keepdims)
    return subtract(high, low, out)


def average(
    a: Operand,
    axis: Axis = None,
    weights: Operand | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The mean, with weights; with them it waits, to check that they do not sum to zero."""
    x = array_of(a, weights)
    if weights is None:
        mean = x.mean(axis, keepdims=keepdims)
        return (mean, full_like(mean, x.size / max(mean.size, 1))) if returned else mean
    w = array_of(weights, x)
    if w.shape != x.shape:
        if axis is None:
            raise TypeError(f"weights of shape {w.shape} for an array of {x.shape} need axis=")
        axes = normalize_axis_tuple(axis, x.ndim)
        if w.shape != tuple(x.shape[at] for at in axes):
            raise ValueError(f"weights of shape {w.shape} do not fit axes {axes} of {x.shape}")
        w = moveaxis(with_axes(w, x.ndim), range(-len(axes), 0), axes)
    dtype = common_dtype(x, w, at_least=np.float64 if x.dtype.kind in "biu" else False)
    w = w.astype(dtype, copy=False)
    total = w.sum(axis, keepdims=keepdims)
    refuse(total == 0, "the weights sum to zero", ZeroDivisionError)
    mean = (x * w).sum(axis, keepdims=keepdims) / total
    return (mean, broadcast_to(total, mean.shape).copy()) if returned else mean


def _observation_weights(weights: Operand, x: Array) -> Array:
    w = array_of(weights, x).astype(x._engine.rules.real)
    if w.shape != x.shape[1:]:
        raise RuntimeError(f"weights of shape {w.shape} do not fit {x.shape[1]} observations")
    refuse(w < 0, "weights cannot be negative")
    return w


def cov(
    m: Operand,
    y: Operand | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Operand | None = None,
    aweights: Operand | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """The covariances of variables, each of which is a row, or without `rowvar` a column."""
    given = arrays_of(m) if y is None else arrays_of(m, y)
    if any(part.ndim > 2 for part in given):
        raise ValueError("the variables are vectors or matrices, with no further axis")
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"ddof is an integer, not {ddof}")
    dtype = common_dtype(*given, at_least=np.float64) if dtype is None else dtype
    parts = [with_axes(part, 2).astype(dtype, copy=False) for part in given]
    # As in NumPy, a `y` of one row is one variable, whatever `rowvar` is.
    turns = [given[0].ndim == 2, len(parts[-1]) != 1][: len(parts)]
    parts = [p.T if turn and not rowvar else p for p, turn in zip(parts, turns, strict=True)]
    x = parts[0] if y is None else concat(parts)
    ddof = int(not bias) if ddof is None else ddof
    w = counts = None if fweights is None else _observation_weights(fweights, x)
    if counts is not None:
        refuse(counts != rint(counts), "fweights must be whole numbers", TypeError)
    if aweights is not None:
        trust = _observation_weights(aweights, x)
        w = trust if counts is None else counts * trust
    centred: Array = x - average(x, 1, w, keepdims=True)
    freedom: Operand
    if w is None:
        weighted, freedom = centred, max(x.shape[1] - ddof, 0)
    else:
        lost = ddof if aweights is None else ddof * (w * trust).sum() / w.sum()
        weighted, freedom = centred * w, maximum(w.sum() - lost, 0)
    return (centred @ weighted.T.conj() / freedom).squeeze()


def corrcoef(
    x: Operand, y: Operand | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Array:
    """Pearson's correlations of the variables that `cov` takes."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = sqrt(c.diagonal().real)
    c = c / deviations[:, None] / deviations
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        part.clip(-1, 1, part)  # Rounding may have gone beyond.
    return c
