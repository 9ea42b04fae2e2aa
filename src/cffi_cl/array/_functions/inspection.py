"""The Array API standard's inspection object, for libraries that take any kind of array."""

from typing import Any

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._runtime.defaults import queue_on
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.selection import devices
from cffi_cl.array._core.dtypes import INT64, is_double
from cffi_cl.array._core.engine import default_device, engine_of

_STANDARD = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split()]


class Info:
    """What the arrays and their devices can do."""

    def capabilities(self) -> dict[str, Any]:
        # NumPy's limit, since that is what an array comes back as.
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Queue:
        return default_device()

    def devices(self) -> tuple[Queue, ...]:
        """A queue on each device that is available."""
        return tuple(queue_on(device) for device in devices() if device.available)

    def default_dtypes(self, *, device: Queue | None = None) -> dict[str, DType]:
        """NumPy's, even on a device that lacks float64."""
        reals = {"real floating": np.dtype(float), "complex floating": np.dtype(complex)}
        return {**reals, "integral": INT64, "indexing": INT64}

    def dtypes(
        self, *, device: Queue | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """By name, the standard's dtypes that a device has."""
        has_fp64 = engine_of(device).has_fp64
        return {
            dtype.name: dtype
            for dtype in _STANDARD
            if (has_fp64 or not is_double(dtype)) and (kind is None or np.isdtype(dtype, kind))
        }
