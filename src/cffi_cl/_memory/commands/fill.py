"""Fills: from a value to a byte pattern, and from any pattern to steps that OpenCL allows."""

from __future__ import annotations

import numpy as np

from cffi_cl._memory.commands import splitting
from cffi_cl._memory.commands.command import Command, Step
from cffi_cl._memory.commands.copy import scratch
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.dtypes import C_NAMES, DType
from cffi_cl._memory.host.packing import packers
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.context_state import ContextState

_LONGEST_PATTERN = 128
_SEED_BYTES = 64 << 10
_FILL, _COPY = "clEnqueueFillBuffer", "clEnqueueCopyBuffer"
_PACKERS = {dtype: packers(name, 1) for dtype, name in C_NAMES.items()}


def pattern_of(value: object, dtype: DType | None, shape: tuple[int, ...]) -> bytes:
    """The bytes of one element, or of one row for a sequence as long as the last axis."""
    if dtype is None:
        if isinstance(value, bytes | bytearray | np.generic):
            return bytes(value) if isinstance(value, bytes | bytearray) else value.tobytes()
        dtype = ndarrays.BYTE
    if dtype in _PACKERS and isinstance(value, (int, float)):
        try:
            return _PACKERS[dtype].pack(value)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"fill() of {dtype} {error}") from None
    if dtype.names and isinstance(value, np.void | np.ndarray):
        row = ndarrays.plain(ndarrays.matching(np.asarray(value), True, dtype))
    else:
        row = ndarrays.from_values(value, dtype)
    if row.shape == (3,) and shape[-1:] == (4,):
        row = np.append(row, row.dtype.type())
    if row.ndim > len(shape) or row.shape != shape[len(shape) - row.ndim :]:
        raise ValueError(f"a value of shape {row.shape} cannot fill memory of shape {shape}")
    return row.tobytes()


def shortest_period(pattern: bytes) -> bytes:
    return pattern[: (pattern * 2).find(pattern, 1)] if pattern else pattern


def fill_command(
    state: ContextState, storage: Storage, pattern: bytes, start: int, nbytes: int
) -> Command:
    """Repeats a pattern over a range. Its steps hold no pointer into the host's memory."""
    if not nbytes:
        return Command(())
    if not pattern or nbytes % len(pattern):
        raise ValueError(f"a pattern of {len(pattern)} bytes does not divide {nbytes} bytes")
    pattern = shortest_period(pattern)
    memory, size, written = storage.handle, len(pattern), [storage]
    if size > splitting.REACH:
        raise ValueError(f"a pattern of {size} bytes is too long to fill with; use write()")
    # The driver takes a power of two that divides the address. Others are written once in such
    # parts, and then doubled by copies.
    part = size | start | storage.kind.alignment | _LONGEST_PATTERN
    part &= -part
    # Beyond this, NVIDIA's fill hangs or writes elsewhere, so copies do the rest there too.
    room = splitting.REACH - start
    steps: list[Step]
    if room < size:
        done = min(nbytes, size * (_SEED_BYTES // size or 1))
        written.append(seed := scratch(state, storage, done))
        steps = [*fill_command(state, seed, pattern, 0, done).steps]
        steps.append((_COPY, (seed.handle, memory, 0, start, done)))
    elif part == size:
        done = nbytes if nbytes <= room else room - room % size
        steps = [(_FILL, (memory, pattern, size, *span)) for span in splitting.spans(start, done)]
    else:
        done = size
        steps = [
            (_FILL, (memory, pattern[at : at + part], part, start + at, part))
            for at in range(0, size, part)
        ]
    while done < nbytes:
        count = min(done, nbytes - done)
        steps.append((_COPY, (memory, memory, start, start + done, count)))
        done += count
    return Command(steps, (), written)
