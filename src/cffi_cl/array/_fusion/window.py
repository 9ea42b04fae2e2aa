"""The operations that a trace has deferred, described without their arrays and numbers."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, TypeAlias

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._core.layout import Ints, c_strides, may_meet, reach
from cffi_cl.array._fusion.operation import Operation

POSITIONS = -1
"""The memory of the operands that have none."""

Step: TypeAlias = "tuple[Operation, int, tuple[Any, ...]]"
"""An operation, the memory that it writes, and its operands.

Memories and numbers go by their indices. An array is its memory and its offset: in bytes, from
the first array that was seen in that memory.
"""


class Place(NamedTuple):
    """Elements of one memory, as a kernel visits them."""

    memory: int
    offset: int
    dtype: DType
    shape: Ints
    strides: Ints


class Window(NamedTuple):
    steps: tuple[Step, ...]
    live: frozenset[int]
    """The results that Python still holds."""
    aliases: frozenset[tuple[int, int]]
    """Memories that may be partly the same, in both orders."""

    def overlap(self, first: Place, second: Place) -> bool:
        """Whether they may have a byte in common."""
        if first.memory != second.memory:
            return (first.memory, second.memory) in self.aliases
        distance, size = second.offset - first.offset, first.dtype.itemsize
        other_size = second.dtype.itemsize
        low, high = _reach(first.shape, first.strides)
        other_low, other_high = _reach(second.shape, second.strides)
        start, stop = distance + other_low * other_size, distance + other_high * other_size
        if high * size <= start or stop <= low * size:
            return False
        if size != other_size:
            return True
        distance //= size
        if not may_meet(first.strides, second.strides, distance):
            return False
        # Blocks that lie side by side, as `a[:, :2]` and `a[:, 2:]` do, are apart within each row.
        for row in {abs(stride) for stride in first.strides + second.strides} - {0, 1}:
            low, high = _reach(first.shape, first.strides, row)
            other_low, other_high = _reach(second.shape, second.strides, row)
            if high - low <= (distance + other_low - low) % row <= row - (other_high - other_low):
                return False
        return True


@functools.lru_cache(maxsize=4096)
def _reach(shape: Ints, strides: Ints, row: int = 0) -> tuple[int, int]:
    """With a `row`, without its moves by whole rows."""
    return reach(shape, tuple([0 if row and not stride % row else stride for stride in strides]))


class Selection(NamedTuple):
    """A view of a contiguous array, in terms of that array's indices."""

    starts: Ints
    moves: tuple[tuple[int, int], ...]
    """For each axis of the view, the array's axis along which it goes, and its step."""

    def of(self, strides: Ints) -> tuple[int, Ints]:
        """The offset and strides of the same view of an array that has these strides."""
        offset = sum([start * stride for start, stride in zip(self.starts, strides, strict=True)])
        return offset, tuple([step and step * strides[axis] for axis, step in self.moves])


@functools.lru_cache(maxsize=4096)
def selection(whole: Ints, offset: int, shape: Ints, strides: Ints) -> Selection | None:
    """None if the view runs over the end of an axis, as after a reshape that joins two."""
    units = c_strides(whole)
    starts = [
        offset // unit % extent if unit else 0 for unit, extent in zip(units, whole, strict=True)
    ]
    lowest, highest, moves = starts.copy(), starts.copy(), []
    for extent, stride in zip(shape, strides, strict=True):
        axis = step = 0
        if stride:
            axis = next(at for at, unit in enumerate(units) if unit and not stride % unit)
            step = stride // units[axis]
            (highest if step > 0 else lowest)[axis] += step * (extent - 1)
        moves.append((axis, step))
    is_inside = min(lowest, default=0) >= 0 and all(map(int.__lt__, highest, whole))
    return Selection(tuple(starts), tuple(moves)) if is_inside else None
