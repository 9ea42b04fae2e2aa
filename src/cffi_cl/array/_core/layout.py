"""The arithmetic of shapes and strides. Strides count elements."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Ints: TypeAlias = "tuple[int, ...]"

broadcast_shapes = functools.lru_cache(maxsize=1024)(np.broadcast_shapes)


class Axis(NamedTuple):
    """One axis of a computation, with its stride in each operand."""

    extent: int
    strides: Ints

    def distance(self, slot: int) -> float:
        """Between an operand's neighbours along it; infinite if the operand stands still."""
        return abs(self.strides[slot]) or np.inf


def c_strides(shape: Ints) -> Ints:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step if extent != 1 else 0)
        step *= extent
    return tuple(reversed(strides))


def blank(shape: Ints) -> Any:
    """An array that takes no memory, on which NumPy works out shapes and words its errors."""
    return np.empty(shape, np.dtype([]))


def broadcast_strides(shape: Ints, strides: Ints, target: Ints) -> Ints:
    if shape != target and (
        len(shape) > len(target)
        or any(own not in (1, other) for own, other in zip(shape[::-1], target[::-1], strict=False))
    ):
        raise ValueError(f"cannot broadcast shape {shape} to {target}")
    return (0,) * (len(target) - len(shape)) + strides


def axes_of(shape: Ints, strides: Sequence[Ints]) -> list[Axis]:
    """The axes of operands that have been broadcast to one shape."""
    return list(map(Axis, shape, zip(*strides, strict=True)))


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The same elements in the same order, over as few axes as every operand allows."""
    result: list[Axis] = []
    for extent, strides in axes:
        if result and all(
            outer == inner * extent
            for outer, inner in zip(result[-1].strides, strides, strict=True)
        ):
            result[-1] = Axis(result[-1].extent * extent, strides)
        elif extent != 1:
            result.append(Axis(extent, strides))
    return result


def in_memory_order(axes: Iterable[Axis], lead: int) -> list[Axis]:
    """Merged axes, ending with the one along which operand `lead` moves least."""
    return merged(sorted(axes, key=lambda axis: -axis.distance(lead)))


def reshaped_strides(shape: Ints, strides: Ints, target: Ints) -> Ints | None:
    """The strides of a view with another shape, or None if it takes a copy."""
    if 0 in shape:
        return c_strides(target)
    runs = merged(axes_of(shape, [strides]))
    result, left, step = [], 1, 0
    for extent in reversed(target):
        if left == 1 and extent != 1:
            left, (step,) = runs.pop()
        if left % extent:
            return None
        result.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(result))


def basic_index(shape: Ints, strides: Ints, items: tuple[Any, ...]) -> tuple[Ints, Ints, int]:
    """The shape, strides and offset that ints, slices, None and an ellipsis select."""
    skipped = len(shape) - len(items) + items.count(None) + items.count(...)
    if skipped < 0:
        raise IndexError(f"too many indices, {len(shape) - skipped}, for shape {shape}")
    if items.count(...) > 1:
        raise IndexError("an index can only have a single ellipsis")
    extents: list[int] = []
    steps: list[int] = []
    axis = offset = 0
    for item in items:
        if item is None:
            extents.append(1)
            steps.append(0)
        elif item is ...:
            extents += shape[axis : axis + skipped]
            steps += strides[axis : axis + skipped]
            axis += skipped
        elif type(item) is slice:
            chosen = range(shape[axis])[item]
            extents.append(len(chosen))
            steps.append(strides[axis] * chosen.step)
            offset += strides[axis] * chosen.start if chosen else 0
            axis += 1
        else:
            offset += strides[axis] * position(operator.index(item), axis, shape[axis])
            axis += 1
    return (*extents, *shape[axis:]), (*steps, *strides[axis:]), offset


def along(axis: int, index: object) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, index)


def position(index: int, axis: int, extent: int) -> int:
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")
    return index % extent


def divide_up(count: int, step: int) -> int:
    return -(-count // step)


def power_of_two_from(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()
