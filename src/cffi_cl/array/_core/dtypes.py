"""The dtypes that arrays hold, and how kernels spell them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from cffi_cl._memory.host.dtypes import C_NAMES, DType, c_type_of
from cffi_cl._memory.host.ndarrays import layout

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

BOOL, INT8, INT64, UINT64, HALF, FLOAT, DOUBLE = map(np.dtype, "? i1 i8 u8 f2 f4 f8".split())


def checked(dtype: DTypeLike) -> DType:
    """A dtype that an array can hold."""
    inner, element = layout((), dtype)
    if inner:
        raise TypeError(f"{dtype} has a shape of its own; give the array a last axis instead")
    if not (element.names or c_type_of(element)):
        raise TypeError(f"an array holds bools, numbers of up to 64 bits or structs, not {element}")
    return element


def is_double(dtype: DType) -> bool:
    return dtype.char in "dD"


def real_part(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def for_arithmetic(dtype: DType) -> DType:
    """Few devices compute in float16, and NumPy does not either."""
    return FLOAT if dtype == HALF else dtype


def unsigned(nbytes: int) -> str:
    return C_NAMES[np.dtype(f"u{nbytes}")]


def alignment(dtype: DType) -> int:
    """What the address of an element must be a multiple of."""
    return min(dtype.itemsize & -dtype.itemsize, 8 if dtype.names else 16)


@functools.lru_cache(maxsize=256)
def c_name(dtype: DType) -> str:
    """A float16 travels as its bits, and a struct as a block of words."""
    if dtype.names:
        return f"xp_bytes{dtype.itemsize}"
    scalar, lanes = c_type_of(dtype) or ("", 1)
    return "ushort" if scalar == "half" else scalar + "2" * (lanes == 2)


def declaration(dtype: DType) -> str:
    """What must come before a use of `c_name(dtype)`."""
    if dtype.names:
        word = alignment(dtype)
        words = f"{unsigned(word)} words[{dtype.itemsize // word}]"
        return f"typedef struct {{ {words}; }} {c_name(dtype)};\n"
    return "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" if is_double(dtype) else ""
