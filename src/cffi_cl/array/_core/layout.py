"""The arithmetic of shapes and strides. Strides count elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Ints: TypeAlias = "tuple[int, ...]"

Cuts: TypeAlias = "tuple[Any, ...]"
"""A basic index without its place, as two values for each item.

A slice is `stop - start, step`, an int `1, 0`, None `1, None`, and an ellipsis `axes, ...`.
"""

_NO_FIELDS = np.dtype([])


class Axis(NamedTuple):
    """One axis of a computation, with its stride in each operand."""

    extent: int
    strides: Ints

    def distance(self, slot: int) -> float:
        """Between an operand's neighbours along it; infinite if the operand stands still."""
        return abs(self.strides[slot]) or math.inf


def c_strides(shape: Ints) -> Ints:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step if extent != 1 else 0)
        step *= extent
    return tuple(reversed(strides))


def blank(shape: Ints) -> Any:
    """An array that takes no memory, on which NumPy works out shapes and words its errors."""
    return np.empty(shape, _NO_FIELDS)


def broadcast_shapes(*shapes: Ints) -> Ints:
    """As NumPy's, which takes ten times as long, and is left to word the error."""
    result: Ints = ()
    for shape in shapes:
        if shape and shape != result:
            if len(shape) > len(result):
                shape, result = result, shape
            for axis, extent in enumerate(shape, len(result) - len(shape)):
                if extent not in (1, result[axis]):
                    if result[axis] != 1:
                        return np.broadcast_shapes(*shapes)
                    result = (*result[:axis], extent, *result[axis + 1 :])
    return result


def broadcast_strides(shape: Ints, strides: Ints, target: Ints) -> Ints:
    if shape == target:
        return strides
    for own, other in itertools.zip_longest(shape[::-1], target[::-1]):
        if other is None or own not in (other, 1, None):
            raise ValueError(f"cannot broadcast shape {shape} to {target}")
    return (0,) * (len(target) - len(shape)) + strides


def axes_of(shape: Ints, strides: Sequence[Ints]) -> list[Axis]:
    """The axes of operands that have been broadcast to one shape."""
    return list(map(Axis, shape, zip(*strides, strict=True)))


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The same elements in the same order, over as few axes as every operand allows."""
    result: list[Axis] = []
    for axis in axes:
        extent, strides = axis
        if extent == 1:
            continue
        if result and result[-1].strides == tuple([inner * extent for inner in strides]):
            result[-1] = Axis(result[-1].extent * extent, strides)
        else:
            result.append(axis)
    return result


def in_memory_order(axes: Iterable[Axis], lead: int) -> list[Axis]:
    """Merged axes, ending with the one along which operand `lead` moves least."""
    return merged(sorted(axes, key=lambda axis: axis.distance(lead), reverse=True))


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


def selected(shape: Ints, strides: Ints, cuts: Cuts) -> tuple[Ints, Ints]:
    """The shape and strides that a basic index selects."""
    extents: Ints = ()
    steps: Ints = ()
    axis = 0
    for at in range(0, len(cuts), 2):
        span, step = cuts[at], cuts[at + 1]
        if step is None:
            extents, steps = (*extents, 1), (*steps, 0)
        elif step is ...:
            extents, steps = extents + shape[axis:][:span], steps + strides[axis:][:span]
            axis += span
        else:
            if step:
                extents += (len(range(0, span, step)),)
                steps += (strides[axis] * step,)
            axis += 1
    return extents + shape[axis:], steps + strides[axis:]


def reach(shape: Ints, strides: Ints) -> tuple[int, int]:
    """The range of elements that a view which has any touches, from its first."""
    low, high = 0, 1
    for axis, stride in enumerate(strides):
        if stride > 0:
            high += (shape[axis] - 1) * stride
        else:
            low += (shape[axis] - 1) * stride
    return low, high


def may_meet(first_strides: Ints, second_strides: Ints, distance: int) -> bool:
    """False if two views that start `distance` apart interleave, as a matrix's columns do."""
    step = math.gcd(*first_strides, *second_strides)
    return not (distance % step if step else distance)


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
