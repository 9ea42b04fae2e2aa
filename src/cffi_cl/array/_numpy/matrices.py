"""Special matrices, diagonals, and products beyond the standard's."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np

from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.expression import Node
from cffi_cl.array._compiler.operations import call
from cffi_cl.array._core import transfer
from cffi_cl.array._core.layout import broadcast_shapes
from cffi_cl.array._functions.creation import empty, ones, zeros
from cffi_cl.array._functions.elementwise import Operand, apply
from cffi_cl.array._functions.linear_algebra import tensordot
from cffi_cl.array._functions.ranges import eye, tril
from cffi_cl.array._functions.views import broadcast_to, moveaxis
from cffi_cl.array._numpy.joining import with_axes
from cffi_cl.array._numpy.operands import arrays_of, common_dtype
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["cross", "diag", "diagflat", "identity", "inner", "kron", "trace", "tri", "vander"]


def identity(n: int, dtype: DTypeLike | None = None, *, device: Queue | None = None) -> Array:
    """A square `eye`."""
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Queue | None = None,
) -> Array:
    """A matrix with ones on and below diagonal `k`, and zeros above."""
    return tril(broadcast_to(ones((), dtype, device=device), (N, N if M is None else M)), k)


def diag(v: Operand, k: int = 0) -> Array:
    """A read-only view of a matrix's diagonal `k`, or a matrix with a vector there."""
    x = array_of(v)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not shape {x.shape}")
    return x.diagonal(k) if x.ndim == 2 else diagflat(x, k)


def diagflat(v: Operand, k: int = 0) -> Array:
    """A matrix with the flattened array on diagonal `k`."""
    x = array_of(v).reshape(-1)
    side = x.size + abs(k)
    result = zeros((side, side), x.dtype, device=x.device)
    result.reshape(-1)[max(k, -k * side) :: side + 1][: x.size] = x
    return result


def trace(
    a: Operand,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The sum along a diagonal of two axes."""
    return array_of(a).diagonal(offset, axis1, axis2).sum(-1, dtype, out)


def vander(x: Operand, N: int | None = None, increasing: bool = False) -> Array:
    """A matrix whose `N` columns are the powers of a vector, by default with the highest first."""
    x = array_of(x)
    if x.ndim != 1:
        raise ValueError(f"vander takes a vector, not shape {x.shape}")
    dtype = common_dtype(x, at_least=np.int64)
    factors = empty((x.size, x.size if N is None else N), dtype, device=x.device)
    factors[:, :1], factors[:, 1:] = 1, x[:, None]
    powers = factors.cumprod(1, dtype)
    return powers if increasing else powers[:, ::-1].copy()


def inner(a: Operand, b: Operand, /) -> Array:
    """Sums of products over the last axis of each array, with nothing conjugated."""
    x, y = arrays_of(a, b)
    return tensordot(x, y, ([-1], [-1])) if x.ndim and y.ndim else x * y


def kron(a: Operand, b: Operand) -> Array:
    """Kronecker's product: a block for each element of `a`, which is that times `b`."""
    x, y = arrays_of(a, b)
    x, y = with_axes(x, y.ndim), with_axes(y, x.ndim)
    blocks = x[(slice(None), None) * x.ndim] * y[(None, slice(None)) * y.ndim]
    return blocks.reshape(tuple(map(operator.mul, x.shape, y.shape)))


def cross(
    a: Operand,
    b: Operand,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    """The cross products of vectors, which must have three elements."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    x, y = (moveaxis(v, at, -1) for v, at in zip(arrays_of(a, b), (axisa, axisb), strict=True))
    if not x.shape[-1] == y.shape[-1] == 3:
        raise ValueError(f"the vectors have {x.shape[-1]} and {y.shape[-1]} elements, and need 3")
    dtype, shape = common_dtype(x, y), broadcast_shapes(x.shape, y.shape)
    result = x._engine.empty(dtype, shape)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        apply(_determinant, result[..., i], x[..., j], y[..., k], x[..., k], y[..., j])
    return transfer.contiguous(moveaxis(result, -1, axisc))


def _determinant(*factors: Node) -> Node:
    return call(np.subtract, call(np.multiply, *factors[:2]), call(np.multiply, *factors[2:]))
