"""Polynomials as vectors of coefficients, with the highest power first."""

from __future__ import annotations

import numpy as np

from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl.array._compiler.evaluation import array_of, engine_among
from cffi_cl.array._compiler.expression import Node
from cffi_cl.array._compiler.operations import call
from cffi_cl.array._core.array import is_array
from cffi_cl.array._core.host_routines import by_numpy
from cffi_cl.array._functions.creation import zeros_like
from cffi_cl.array._functions.elementwise import Operand, apply
from cffi_cl.array._functions.manipulation import concat
from cffi_cl.array._functions.ranges import arange
from cffi_cl.array._numpy.editing import trim_zeros
from cffi_cl.array._numpy.joining import with_axes
from cffi_cl.array._numpy.operands import arrays_of, common_dtype, uploaded
from cffi_cl.array._numpy.padding import pad
from cffi_cl.array._numpy.signals import convolve
from cffi_cl.array._object.array_object import Array

__all__ = ["polyadd", "polyder", "polyfit", "polyint", "polymul", "polysub", "polyval", "roots"]


def _coefficients(*given: Operand) -> list[Array]:
    vectors = [with_axes(p, 1) for p in arrays_of(*given)]
    if any(p.ndim > 1 for p in vectors):
        raise ValueError(f"coefficients are vectors, not {[p.shape for p in vectors]}")
    return vectors


def polyval(p: Operand, x: Operand) -> Array:
    """The polynomial's value at each of `x`, by Horner's rule."""
    places = array_of(x, p)
    value = zeros_like(places)
    for coefficient in p if is_array(p) else np.asarray(p):
        value = apply(_horner, None, value, places, coefficient)
    return value


def _horner(value: Node, x: Node, coefficient: Node) -> Node:
    return call(np.add, call(np.multiply, value, x), coefficient)


def _aligned(a1: Operand, a2: Operand) -> list[Array]:
    both = _coefficients(a1, a2)
    return [pad(p, (max(map(len, both)) - len(p), 0)) for p in both]


def polyadd(a1: Operand, a2: Operand) -> Array:
    """The sum of two polynomials."""
    first, second = _aligned(a1, a2)
    return first + second


def polysub(a1: Operand, a2: Operand) -> Array:
    """The first polynomial less the second."""
    first, second = _aligned(a1, a2)
    return first - second


def polymul(a1: Operand, a2: Operand) -> Array:
    """The product of two polynomials; it waits, to drop their leading zeros."""
    trimmed = [trim_zeros(p, "f") for p in _coefficients(a1, a2)]
    return convolve(*[p if p.size else pad(p, (1, 0)) for p in trimmed])  # type: ignore[arg-type]


def _order(m: int) -> range:
    if m < 0:
        raise ValueError(f"the order cannot be {m}")
    return range(int(m))


def polyder(p: Operand, m: int = 1) -> Array:
    """The derivative of order `m`."""
    (result,) = _coefficients(p)
    for _ in _order(m):
        result = result[:-1] * arange(len(result) - 1, 0, -1, device=result.device)
    return result


def polyint(p: Operand, m: int = 1, k: Operand | None = None) -> Array:
    """The integral of order `m`, with one constant `k` for all integrations or one for each."""
    result, constants = _coefficients(p, 0.0 if k is None else k)
    if 1 != len(constants) < m:
        raise ValueError(f"{m} integrations need one constant, or as many")
    for step in _order(m):
        powers = arange(len(result), 0, -1, device=result.device)
        result = concat([result / powers, constants[step % len(constants)][None]])
    return result


def polyfit(
    x: Operand, y: Operand, deg: int, rcond: float | None = None, *, w: Operand | None = None
) -> Array:
    """The polynomial that fits points by least squares, which NumPy's LAPACK finds on the host."""
    given = arrays_of(x, y) if w is None else arrays_of(x, y, w)
    if deg < 0:
        raise ValueError(f"the degree cannot be {deg}")
    # A replay would keep an array, and not see the next call's.
    deg, rcond = int(deg), None if rcond is None else float(rcond)

    def fit(*hosts: HostArray) -> HostArray:
        return np.polyfit(hosts[0], hosts[1], deg, rcond, w=hosts[2] if hosts[2:] else None)

    shape = (deg + 1, *given[1].shape[1:])
    return by_numpy(fit, given, (common_dtype(*given, at_least=np.float64), shape))[0]


def roots(p: Operand) -> Array:
    """The polynomial's zeros, which NumPy's LAPACK finds on the host."""
    return uploaded(engine_among([p]), np.roots(np.asarray(p)))
