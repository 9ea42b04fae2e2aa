"""Turns Python values into the bytes of OpenCL C scalars and vectors, or says why it will not."""

from __future__ import annotations

import functools
import numbers
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cffi_cl._memory.host.dtypes import SCALARS, stored_lanes

Packer = Callable[[Any], bytes]

_CODES = dict(zip(SCALARS, "bBhHiIqQefd", strict=True))


class Packers(dict[type, Packer]):
    """For one C type, the function that packs each Python type; `TypeError` if there is none.

    Whether a value is of an acceptable kind follows from its type alone, so that is decided
    once. The function itself raises for a value out of range.
    """

    def __init__(self, scalar: str, lanes: int, any_sign: bool = False) -> None:
        self.scalar, self.lanes, self.any_sign = scalar, lanes, any_sign
        self.name = scalar + str(lanes) * (lanes > 1)
        self.is_float = SCALARS[scalar].kind == "f"
        self._plain = {int, float} if self.is_float else {int}
        padding = (stored_lanes(lanes) - lanes) * SCALARS[scalar].itemsize
        self._pack = struct.Struct(f"={lanes}{_CODES[scalar]}{padding}x").pack

    def __missing__(self, kind: type) -> Packer:
        self[kind] = packer = self._choose(kind) if self.lanes == 1 else self._choose_vector(kind)
        return packer

    def pack(self, value: object) -> bytes:
        try:
            return self[type(value)](value)
        except (struct.error, OverflowError):
            dtype = SCALARS[self.scalar]
            limits = np.finfo(dtype) if self.is_float else np.iinfo(dtype)
            raise OverflowError(
                f"got {value}, and {self.scalar} holds {limits.min} to {limits.max}"
            ) from None

    def _choose(self, kind: type) -> Packer:
        if issubclass(kind, np.bool_):
            return lambda value: self._pack(int(value))
        if issubclass(kind, np.ndarray):
            return self._pack_array
        is_number = issubclass(kind, numbers.Real) and not issubclass(kind, np.timedelta64)
        if is_number and (self.is_float or issubclass(kind, numbers.Integral)):
            return self._pack_either_sign if self.any_sign else self._pack
        if is_number:
            raise TypeError(f"got a {kind.__name__}. Use int() or round() if that is what you mean")
        raise TypeError(f"got {_a(kind)}, not a{'' if self.is_float else ' whole'} number")

    def _pack_either_sign(self, value: Any) -> bytes:
        return self._pack(value) if value < 0 else packers(f"u{self.scalar}", 1)._pack(value)

    def _pack_array(self, value: Any) -> bytes:
        if value.size != 1:
            raise TypeError(f"got an array of shape {value.shape}, not one number")
        if isinstance(number := value.flat[0], np.ndarray):
            raise TypeError("got a masked value, not a number")
        return self[type(number)](number)

    def _choose_vector(self, kind: type) -> Packer:
        if issubclass(kind, complex | np.complexfloating) and self.lanes == 2 and self.is_float:
            return lambda value: self._pack(value.real, value.imag)
        if not issubclass(kind, Sequence | np.ndarray | np.void) or issubclass(kind, str):
            raise TypeError(f"got {_a(kind)}, not a sequence of {self.lanes} numbers")
        return self._pack_vector

    def _pack_vector(self, value: Any) -> bytes:
        is_plain = type(value) is tuple and len(value) == self.lanes and not self.any_sign
        if is_plain and self._plain.issuperset(map(type, value)):
            return self._pack(*value)
        if isinstance(value, np.ndarray | np.void):
            if value.dtype.kind == "c" and value.size == 1:
                return self[complex](value.item())
            if value.dtype.names and value.size == 1:  # PyOpenCL's vectors are records.
                value = np.array(value.item(), object)
            # A row of an array of 3-vectors has the padding too.
            is_padded_row = value.size == stored_lanes(self.lanes)
            value = value.ravel()[: self.lanes if is_padded_row else None].tolist()
        if len(value) != self.lanes:
            raise TypeError(f"got {len(value)} numbers, and {self.name} has {self.lanes}")
        of_scalar = packers(self.scalar, 1, self.any_sign)
        packed = b"".join([of_scalar[type(item)](item) for item in value])
        return packed + bytes(len(packed) // 3) if self.lanes == 3 else packed


packers = functools.cache(Packers)


def _a(kind: type) -> str:
    return "None" if kind is type(None) else f"a {kind.__name__}"
