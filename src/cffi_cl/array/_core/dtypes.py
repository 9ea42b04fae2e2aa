"""The dtypes that arrays hold, and how kernels spell them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cffi_cl._memory.host.dtypes import C_NAMES, DType, c_type_of
from cffi_cl._memory.host.ndarrays import layout

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

BOOL, INT8, INT32, INT64, UINT32, UINT64 = map(np.dtype, "? i1 i4 i8 u4 u8".split())
HALF, FLOAT, DOUBLE = map(np.dtype, "f2 f4 f8".split())

MOST_OPERANDS = 42


class Rules(NamedTuple):
    """How expressions differ on a device that lacks something. By default it lacks nothing.

    Every dtype that nobody has asked for by name goes through `fit`.
    """

    has_fp64: bool = True
    has_int64: bool = True
    most_operands: int = MOST_OPERANDS
    """The arrays and numbers of one kernel."""

    def has(self, dtype: DType) -> bool:
        if dtype.kind in "iu":
            return self.has_int64 or dtype.itemsize < 8
        return self.has_fp64 or not is_double(dtype)

    def fit(self, dtype: DType) -> DType:
        """The dtype, or the one of half its size if the device lacks it."""
        return dtype if self.has(dtype) else np.dtype(f"{dtype.kind}{dtype.itemsize // 2}")

    def promoted(self, dtype: DType, *sources: Any) -> DType:
        """As `fit`, for what some dtypes promote to. No 32 bits hold both int32 and uint32."""
        is_needed = dtype == INT64 and UINT32 in [s for s in sources if isinstance(s, np.dtype)]
        return dtype if is_needed else self.fit(dtype)

    def result_type(self, *sources: Any) -> DType:
        return self.promoted(np.result_type(*sources), *sources)

    @property
    def real(self) -> DType:
        return DOUBLE if self.has_fp64 else FLOAT

    @property
    def integer(self) -> DType:
        """That of Python's ints, of indices and of counts."""
        return INT64 if self.has_int64 else INT32


NUMPYS = Rules()
_NUMBERS = {d.num: d for d in map(np.dtype, np.typecodes["All"]) if c_type_of(d)}


def checked(dtype: DTypeLike) -> DType:
    """A dtype that an array can hold."""
    if isinstance(dtype, np.dtype) and dtype is _NUMBERS.get(dtype.num):
        return dtype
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


def declaration(dtype: DType, rules: Rules = NUMPYS) -> str:
    """What must come before a use of `c_name(dtype)`."""
    if dtype.names:
        word = min(alignment(dtype), rules.integer.itemsize)
        words = f"{unsigned(word)} words[{dtype.itemsize // word}]"
        return f"typedef struct {{ {words}; }} {c_name(dtype)};\n"
    return "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" if is_double(dtype) else ""
