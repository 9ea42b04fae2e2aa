"""One `cl_kernel` for one device, with what has been set on it.

A launch takes an idle instance for itself, so threads need no lock, and one that is interrupted
midway simply drops it.
"""

from __future__ import annotations

from typing import Any

from cffi_cl._base.containers import remember
from cffi_cl._base.implementation import CData
from cffi_cl._program.launch.geometry import Geometry, Limits

STALE: Any = object()
"""In place of a remembered argument: it is nothing that a caller can pass."""

_IMMUTABLE = frozenset([int, tuple, type(None)])
_MOST_GEOMETRIES = 256


class Instance:
    def __init__(self, kernel: CData, limits: Limits, count: int) -> None:
        self.kernel = kernel
        self.limits = limits
        self.tokens: list[Any] = [None] * count
        """For each argument that is set: a memory object's token, or a value's bytes."""
        self.values: list[Any] = [STALE] * count
        """The immutable Python object that those bytes came from."""
        self.geometry: Geometry
        # The immutable Python objects that the geometry came from.
        self.global_size = self.local_size = self.global_offset = STALE

    def launch_arguments(self) -> tuple[Any, ...]:
        return self.kernel, *self.geometry

    def shape(self, global_size: Any, local_size: Any, global_offset: Any) -> None:
        """Check a launch's sizes and store them."""
        self.global_size = STALE
        given = (global_size, local_size, global_offset)
        checked = self.limits.checked
        is_immutable = (
            type(global_size) in _IMMUTABLE
            and type(local_size) in _IMMUTABLE
            and type(global_offset) in _IMMUTABLE
        )
        try:
            geometry = checked.get(given) if is_immutable else None
        except TypeError:  # A tuple with an array in it.
            is_immutable = False
        if not is_immutable:
            self.geometry = self.limits.geometry(*given)
            return
        if not geometry:
            geometry = remember(checked, given, self.limits.geometry(*given), _MOST_GEOMETRIES)
        self.geometry = geometry
        self.global_size, self.local_size, self.global_offset = given
