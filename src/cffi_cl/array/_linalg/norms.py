"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cffi_cl.array._compiler import expression
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.expression import Node, code, recipe
from cffi_cl.array._compiler.operations import call, cast, fold_of, reduced
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.host_routines import by_numpy, is_in_place
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.elementwise import Operand, apply
from cffi_cl.array._functions.views import expand_dims, moveaxis
from cffi_cl.array._linalg.decompositions import svdvals
from cffi_cl.array._numpy.operands import inexact
from cffi_cl.array._object.array_object import Array

_HOST_SIZE = 1 << 19
"""From this many elements, NumPy's BLAS is worth a wait for the queue."""


@expression.memoized
def _euclidean(axes: Ints | None, keepdims: bool, value: Node) -> Node:
    """One reduction, with the squares and the root inside it."""

    def finish(total: Node) -> Node:
        return cast(dtypes.real_part(value.dtype), call(np.sqrt, total))

    wide = cast(dtypes.for_arithmetic(value.dtype), value)
    text = "{0}.x * {0}.x + {0}.y * {0}.y" if wide.dtype.kind == "c" else "{0} * {0}"
    square = code(dtypes.real_part(wide.dtype), text, wide)
    how = expression.Reduction(fold_of(np.add, square.dtype), finish, axes, keepdims)
    return reduced(how, square)


def _largest(sizes: Array, axes: Ints | None, keepdims: bool) -> Array:
    """Of no sizes it is 0, which is their sum."""
    return sizes.max(axes, keepdims=keepdims) if sizes.size else sizes.sum(axes, keepdims=keepdims)


def vector_norm(
    x: Operand,
    /,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    ord: float | None = 2,
) -> Array:
    """As `numpy.linalg.vector_norm`."""
    x = inexact(array_of(x))
    axes = None if axis is None else tuple(sorted(normalize_axis_tuple(axis, x.ndim)))
    if isinstance(ord, str):
        raise ValueError(f"a vector has no norm {ord!r}")
    if ord is None or ord == 2:
        is_whole = (axes is None or len(axes) == x.ndim) and not keepdims and x._form.is_contiguous
        if is_whole and x.size >= _HOST_SIZE and x.dtype != dtypes.HALF and is_in_place(x._engine):
            return by_numpy(np.linalg.norm, [x], (dtypes.real_part(x.dtype), ()))[0]
        return apply(recipe(_euclidean, axes, bool(keepdims)), None, x)
    if ord == 0:
        return (x != 0).sum(axes, dtypes.real_part(x.dtype), keepdims=keepdims)
    if ord == math.inf:
        return _largest(abs(x), axes, keepdims)
    if ord == -math.inf:
        return abs(x).min(axes, keepdims=keepdims)
    if ord == 1:
        return abs(x).sum(axes, keepdims=keepdims)
    return (abs(x) ** float(ord)).sum(axes, keepdims=keepdims) ** (1 / float(ord))


def _matrix_norm(x: Array, ord: float | str | None, axes: Ints, keepdims: bool) -> Array:
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    x = moveaxis(x, axes, (-2, -1))
    if ord in (2, -2, "nuc"):
        sizes = svdvals(x)
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = abs(x).sum(-2 if ord in (1, -1) else -1)
    else:
        raise ValueError(f"a matrix has no norm {ord!r}")
    if isinstance(ord, str):
        result = sizes.sum(-1)
    else:
        result = _largest(sizes, (-1,), False) if ord and ord > 0 else sizes.min(-1)
    return expand_dims(result, axes) if keepdims else result


def matrix_norm(x: Operand, /, *, keepdims: bool = False, ord: float | str | None = "fro") -> Array:
    """As `numpy.linalg.matrix_norm`."""
    return norm(x, ord, (-2, -1), keepdims)


def norm(
    x: Operand,
    ord: float | str | None = None,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
) -> Array:
    """As `numpy.linalg.norm`."""
    x = inexact(array_of(x))
    if axis is None and ord is None:
        return vector_norm(x, keepdims=keepdims)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)  # type: ignore[arg-type]
    if len(axes) != 2:
        raise ValueError(f"a norm is taken along one axis or two, not {len(axes)}")
    return _matrix_norm(x, ord, axes, keepdims)
