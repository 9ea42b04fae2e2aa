"""Questions about dtypes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._core.array import is_array
from cffi_cl.array._core.dtypes import NUMPYS

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["can_cast", "finfo", "iinfo", "result_type"]


def _dtype_of(value: Any) -> Any:
    return (
        value.dtype if hasattr(value, "__array_ufunc__") and not isinstance(value, type) else value
    )


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that an operation on arrays, dtypes and numbers gives, on the arrays' device."""
    rules = next((x._engine.rules for x in arrays_and_dtypes if is_array(x)), NUMPYS)
    return rules.result_type(*map(_dtype_of, arrays_and_dtypes))


def can_cast(from_: Any, to: DTypeLike, /, casting: Any = "safe") -> bool:
    """Whether an array or dtype converts to another dtype, by default without loss."""
    return np.can_cast(_dtype_of(from_), to, casting)


def finfo(dtype: Any, /) -> np.finfo[Any]:
    """The limits of a real or complex dtype, or of an array's."""
    return np.finfo(_dtype_of(dtype))


def iinfo(dtype: Any, /) -> np.iinfo[Any]:
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_dtype_of(dtype))
