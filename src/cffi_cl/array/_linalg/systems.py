"""Linear systems, inverses and determinants: by kernels, or by LAPACK on a CPU's own memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._core.array import view
from cffi_cl.array._core.host_routines import by_numpy, is_in_place
from cffi_cl.array._core.layout import Ints, broadcast_shapes
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.ranges import eye
from cffi_cl.array._functions.views import broadcast_to, moveaxis
from cffi_cl.array._linalg import elimination
from cffi_cl.array._linalg.operands import alike, check_matrices, matrices, real_of
from cffi_cl.array._object.array_object import Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _is_for_numpy(*operands: Array) -> bool:
    """NumPy also knows what to make of empty ones."""
    return is_in_place(operands[0]._engine) or not all(x._form.size for x in operands)


def _stacked(x: Array, batch: Ints) -> Array:
    """With one axis for the batch."""
    shape = x.shape
    if len(shape) == 2:
        return view(x, (math.prod(batch), *shape), (0, *x._form.strides))
    x = x if shape[:-2] == batch else broadcast_to(x, batch + shape[-2:])
    return x if len(batch) == 1 else x.reshape(-1, *shape[-2:])


def _in_shape(x: Array, shape: Ints) -> Array:
    return x if x.shape == shape else view(x, shape, None)


def cholesky(a: Operand, /, *, upper: bool = False) -> Array:
    """As `numpy.linalg.cholesky`; it waits, to learn whether to raise."""
    x = matrices(a, is_square=True)
    if _is_for_numpy(x):
        return by_numpy(np.linalg.cholesky, [x], (x.dtype, x.shape), upper=upper)[0]
    # The transpose of a Hermitian matrix is its conjugate, whose lower factor is the transpose.
    stack = _stacked(x.mT if upper else x, x.shape[:-2])
    factor = _in_shape(x._engine.fitting(lambda: elimination.cholesky(stack)), x.shape)
    return factor.mT.copy() if upper else factor


def solve(a: Operand, b: Operand) -> Array:
    """As `numpy.linalg.solve`; it waits, to learn whether to raise."""
    left, right = alike(a, b)
    n, is_vector = check_matrices(left, is_square=True).shape[-1], right.ndim == 1
    if right.shape[-2:][:1] != (n,):
        raise ValueError(f"matrices of shape {left.shape} have no right side of {right.shape}")
    batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = batch + right.shape[-2:]
    if _is_for_numpy(left, right):
        return by_numpy(np.linalg.solve, [left, right], (left.dtype, shape))[0]
    stacks = _stacked(left, batch), _stacked(right[:, None] if is_vector else right, batch)
    return _in_shape(left._engine.fitting(lambda: elimination.solve(*stacks)), shape)


def inv(a: Operand) -> Array:
    """As `numpy.linalg.inv`; it waits, to learn whether to raise."""
    x = matrices(a, is_square=True)
    if _is_for_numpy(x):
        return by_numpy(np.linalg.inv, [x], (x.dtype, x.shape))[0]
    return solve(x, eye(x.shape[-1], dtype=x.dtype, device=x.device))


def _determinants(x: Array) -> tuple[Array, Array, Array]:
    batch = x.shape[:-2]
    return x._engine.fitting(lambda: elimination.determinants(_stacked(x, batch), batch))


def det(a: Operand) -> Array:
    """As `numpy.linalg.det`."""
    x = matrices(a, is_square=True)
    if _is_for_numpy(x):
        return by_numpy(np.linalg.det, [x], (x.dtype, x.shape[:-2]))[0]
    return _determinants(x)[0]


def slogdet(a: Operand) -> SlogdetResult:
    """As `numpy.linalg.slogdet`."""
    x = matrices(a, is_square=True)
    if _is_for_numpy(x):
        results = [(dtype, x.shape[:-2]) for dtype in (x.dtype, real_of(x))]
        return SlogdetResult(*by_numpy(np.linalg.slogdet, [x], *results))
    return SlogdetResult(*_determinants(x)[1:])


def matrix_power(a: Operand, n: int) -> Array:
    """As `numpy.linalg.matrix_power`."""
    x, n = check_matrices(array_of(a), is_square=True), operator.index(n)
    if not n:
        return broadcast_to(eye(x.shape[-1], dtype=x.dtype, device=x.device), x.shape).copy()
    result = x = inv(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result
        result = result @ x if bit == "1" else result
    return result


def tensorsolve(a: Operand, b: Operand, axes: Sequence[int] | None = None) -> Array:
    """As `numpy.linalg.tensorsolve`."""
    left, right = alike(a, b)
    left = left if axes is None else moveaxis(left, axes, range(-len(axes), 0))
    shape = left.shape[right.ndim :]
    return solve(left.reshape(right.size, math.prod(shape)), right.ravel()).reshape(shape)


def tensorinv(a: Operand, ind: int = 2) -> Array:
    """As `numpy.linalg.tensorinv`."""
    x = array_of(a)
    if ind < 1:
        raise ValueError(f"ind counts the first axes, and cannot be {ind}")
    first, last = x.shape[:ind], x.shape[ind:]
    return inv(x.reshape(math.prod(last), -1)).reshape(last + first)
