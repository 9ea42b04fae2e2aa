"""Checks and converts the matrices that `linalg` is given, and hands them to NumPy's LAPACK."""

from __future__ import annotations

from typing import TYPE_CHECKING

from numpy.linalg import LinAlgError

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._compiler.planning import engine_in
from cffi_cl.array._core import dtypes
from cffi_cl.array._functions.elementwise import Operand

if TYPE_CHECKING:
    from cffi_cl.array._functions.array_object import Array


def inexact(*operands: Operand) -> list[Array]:
    """Arrays of one queue and dtype. As in NumPy, any integer counts as the widest real."""
    arrays = [array_of(x, *operands) for x in operands]
    rules = engine_in([x._form for x in arrays], arrays[0]._engine).rules
    kinds = [rules.real if x.dtype.kind in "biu" else x.dtype for x in arrays]
    for kind in kinds:
        if kind.char not in "fdFD":
            raise TypeError(f"linalg does not take arrays of {kind}; convert with .astype()")
    dtype = kinds[0] if len(set(kinds)) == 1 else rules.result_type(*kinds)
    return [x if x.dtype == dtype else x.astype(dtype) for x in arrays]


def check_matrices(x: Array, is_square: bool = False) -> Array:
    shape = x.shape
    if len(shape) < 2 or (is_square and shape[-1] != shape[-2]):
        kind = "square matrices" if is_square else "matrices"
        raise LinAlgError(f"this takes {kind} in the last two axes, and the shape is {shape}")
    return x


def matrices(a: Operand, is_square: bool = False) -> Array:
    return check_matrices(inexact(a)[0], is_square)


def real_of(x: Array) -> DType:
    return dtypes.real_part(x.dtype)
