"""Checks and converts the matrices that `linalg` is given, and hands them to NumPy's LAPACK."""

from __future__ import annotations

from typing import TYPE_CHECKING

from numpy.linalg import LinAlgError

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.engine import engine_in
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._numpy.operands import arrays_of, common_dtype, inexact

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array


def alike(*operands: Operand) -> list[Array]:
    """Arrays of one queue and dtype. As in NumPy, any integer counts as the widest real."""
    arrays = [inexact(x) for x in arrays_of(*operands)]
    engine_in([x._form for x in arrays], arrays[0]._engine)  # It raises if the queues differ.
    for x in arrays:
        if x.dtype.char not in "fdFD":
            raise TypeError(f"linalg does not take arrays of {x.dtype}; convert with .astype()")
    dtype = common_dtype(*arrays)
    return [x if x.dtype == dtype else x.astype(dtype) for x in arrays]


def check_matrices(x: Array, is_square: bool = False) -> Array:
    shape = x.shape
    if len(shape) < 2 or (is_square and shape[-1] != shape[-2]):
        kind = "square matrices" if is_square else "matrices"
        raise LinAlgError(f"this takes {kind} in the last two axes, and the shape is {shape}")
    return x


def matrices(a: Operand, is_square: bool = False) -> Array:
    return check_matrices(alike(a)[0], is_square)


def real_of(x: Array) -> DType:
    return dtypes.real_part(x.dtype)
