"""Arrays on a device that give NumPy 2's values, shapes and dtypes, or raise.

The names are the Array API standard's, and NumPy's where those differ.
"""

# ruff: noqa: F403

import typing as _typing

import numpy as _np

from cffi_cl.array import fft as fft
from cffi_cl.array import lib as lib
from cffi_cl.array import linalg as linalg
from cffi_cl.array import random as random
from cffi_cl.array._core.default_queue import *
from cffi_cl.array._core.engine import *
from cffi_cl.array._core.pool import *
from cffi_cl.array._functions.conversion import *
from cffi_cl.array._functions.creation import *
from cffi_cl.array._functions.cumulative import *
from cffi_cl.array._functions.data_types import *
from cffi_cl.array._functions.elementwise import *
from cffi_cl.array._functions.indexing import *
from cffi_cl.array._functions.inspection import Info as _Info
from cffi_cl.array._functions.linear_algebra import *
from cffi_cl.array._functions.manipulation import *
from cffi_cl.array._functions.ranges import *
from cffi_cl.array._functions.sets import *
from cffi_cl.array._functions.sorting import *
from cffi_cl.array._functions.statistical import *
from cffi_cl.array._functions.views import *
from cffi_cl.array._fusion.decorator import *
from cffi_cl.array._numpy.choosing import *
from cffi_cl.array._numpy.comparing import *
from cffi_cl.array._numpy.editing import *
from cffi_cl.array._numpy.einsum import *
from cffi_cl.array._numpy.grids import *
from cffi_cl.array._numpy.histograms import *
from cffi_cl.array._numpy.joining import *
from cffi_cl.array._numpy.matrices import *
from cffi_cl.array._numpy.moments import *
from cffi_cl.array._numpy.nans import *
from cffi_cl.array._numpy.order import *
from cffi_cl.array._numpy.padding import *
from cffi_cl.array._numpy.polynomials import *
from cffi_cl.array._numpy.quantiles import *
from cffi_cl.array._numpy.sets import *
from cffi_cl.array._numpy.signals import *
from cffi_cl.array._object.array_object import Array as Array
from cffi_cl.array._object.attributes import *
from cffi_cl.array._object.numpy_protocols import *
from cffi_cl.array._snippets import *

__array_api_version__ = "2025.12"
__array_namespace_info__ = _Info

ndarray = Array
broadcast_shapes, isdtype = _np.broadcast_shapes, _np.isdtype
e, inf, nan, newaxis, pi = _np.e, _np.inf, _np.nan, _np.newaxis, _np.pi

bool = _np.bool
complex64 = _np.complex64
complex128 = _np.complex128
float16 = _np.float16
float32 = _np.float32
float64 = _np.float64
int8 = _np.int8
int16 = _np.int16
int32 = _np.int32
int64 = _np.int64
uint8 = _np.uint8
uint16 = _np.uint16
uint32 = _np.uint32
uint64 = _np.uint64

# NumPy's other names for dtypes, and what it has that involves no array.
bool_, byte, ubyte, short, ushort = _np.bool_, _np.byte, _np.ubyte, _np.short, _np.ushort
intc, uintc, int_, uint, intp, uintp = _np.intc, _np.uintc, _np.int_, _np.uint, _np.intp, _np.uintp
longlong, ulonglong, half, single = _np.longlong, _np.ulonglong, _np.half, _np.single
double, csingle, cdouble = _np.double, _np.csingle, _np.cdouble
generic, number, integer, inexact = _np.generic, _np.number, _np.integer, _np.inexact
signedinteger, unsignedinteger = _np.signedinteger, _np.unsignedinteger
floating, complexfloating = _np.floating, _np.complexfloating
dtype, issubdtype, promote_types = _np.dtype, _np.issubdtype, _np.promote_types
errstate, euler_gamma, isscalar = _np.errstate, _np.euler_gamma, _np.isscalar
index_exp, ndindex, s_ = _np.index_exp, _np.ndindex, _np.s_

if not _typing.TYPE_CHECKING:  # Type checkers follow the imports, and cannot read such a list.
    __all__ = [name for name in dir() if name[0].isalpha()]


def __dir__() -> list[str]:
    return [name for name in globals() if name.startswith("__") or name[0].isalpha()]
