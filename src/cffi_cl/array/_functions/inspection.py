"""The Array API standard's inspection object, for libraries that take any kind of array."""

from typing import Any

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._runtime.defaults import queue_on
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.selection import devices
from cffi_cl.array._core.engine import default_device, engine_of

_STANDARD = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split()]


class Info:
    """What the arrays and their devices can do."""

    def capabilities(self) -> dict[str, Any]:
        """The optional parts of the standard that the arrays have."""
        # NumPy's limit, since that is what an array comes back as.
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Queue:
        """As `xp.default_device()`."""
        return default_device()

    def devices(self) -> tuple[Queue, ...]:
        """A queue on each device that is available."""
        return tuple(queue_on(device) for device in devices() if device.available)

    def default_dtypes(self, *, device: Queue | None = None) -> dict[str, DType]:
        """NumPy's, or their 32-bit kin where the device lacks those."""
        rules = engine_of(device).rules
        reals = {"real floating": rules.real, "complex floating": rules.fit(np.dtype(complex))}
        return {**reals, "integral": rules.integer, "indexing": rules.integer}

    def dtypes(
        self, *, device: Queue | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """By name, the standard's dtypes that a device has."""
        rules = engine_of(device).rules
        return {
            dtype.name: dtype
            for dtype in _STANDARD
            if rules.has(dtype) and (kind is None or np.isdtype(dtype, kind))
        }
