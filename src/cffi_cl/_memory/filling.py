"""Fills: from a value to a byte pattern, and from any pattern to steps that OpenCL allows."""

from __future__ import annotations

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._memory import arrays
from cffi_cl._memory.commands import Step
from cffi_cl._memory.dtypes import C_NAMES, DType
from cffi_cl._memory.values import packers

_LONGEST_PATTERN = 128
_PACKERS = {dtype: packers(name, 1) for dtype, name in C_NAMES.items()}


def pattern_of(value: object, dtype: DType | None, shape: tuple[int, ...]) -> bytes:
    """The bytes of one element, or of one row for a sequence as long as the last axis."""
    if dtype is None:
        if isinstance(value, bytes | np.generic):
            return bytes(value) if isinstance(value, bytes) else value.tobytes()
        dtype = arrays.BYTE
    if dtype in _PACKERS and isinstance(value, (int, float)):
        try:
            return _PACKERS[dtype].pack(value)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"fill() of {dtype} {error}") from None
    if dtype.names and isinstance(value, np.void | np.ndarray):
        row = arrays.plain(arrays.matching(np.asarray(value), True, dtype))
    else:
        row = arrays.from_values(value, dtype)
    if row.shape == (3,) and shape[-1:] == (4,):
        row = np.append(row, row.dtype.type())
    if row.ndim > len(shape) or row.shape != shape[len(shape) - row.ndim :]:
        raise ValueError(f"a value of shape {row.shape} cannot fill memory of shape {shape}")
    return row.tobytes()


def shortest_period(pattern: bytes) -> bytes:
    return pattern[: (pattern * 2).find(pattern, 1)] if pattern else pattern


def fill_steps(
    memory: CData, pattern: bytes, start: int, nbytes: int, alignment: int
) -> list[Step]:
    """Steps that repeat a pattern over a range. They hold no pointer into the host's memory."""
    if not nbytes:
        return []
    if not pattern or nbytes % len(pattern):
        raise ValueError(f"a pattern of {len(pattern)} bytes does not divide {nbytes} bytes")
    pattern = shortest_period(pattern)
    size = len(pattern)
    # The driver takes a power of two that divides the address. Others are written once in such
    # parts, and then doubled by copies.
    part = size | start | alignment | _LONGEST_PATTERN
    part &= -part
    if part == size:
        return [("clEnqueueFillBuffer", (memory, pattern, size, start, nbytes))]
    steps: list[Step] = [
        ("clEnqueueFillBuffer", (memory, pattern[at : at + part], part, start + at, part))
        for at in range(0, size, part)
    ]
    while size < nbytes:
        count = min(size, nbytes - size)
        steps.append(("clEnqueueCopyBuffer", (memory, memory, start, start + size, count)))
        size += count
    return steps
