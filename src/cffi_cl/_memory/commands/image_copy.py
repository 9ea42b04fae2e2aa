"""Copies of pixels on the device, between images and buffers. They may overlap."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from cffi_cl._driver import quirks
from cffi_cl._memory.commands import splitting
from cffi_cl._memory.commands.command import Command, Step
from cffi_cl._memory.commands.copy import copy_command, located, scratch
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.context_state import ContextState


class End(NamedTuple):
    """The source or the destination."""

    storage: Storage
    at: int | list[int]
    """A buffer's byte offset, or an image's origin."""
    make_spare: Callable[[], Storage] | None = None
    """For a 1D array of which only the first layer can be copied to or from a buffer."""
    pitch: int = 0
    """The bytes from one row to the next, for a buffer that stands for the 2D image over it."""


def copy_pixels(
    state: ContextState, source: End, dest: End, size: list[int], pixel: int
) -> Command:
    """`pixel` is the size of one in bytes."""
    nbytes = math.prod(size) * pixel
    if not nbytes:
        return Command(())
    has_pitch = source.pitch or dest.pitch
    if isinstance(source.at, int) and isinstance(dest.at, int) and not has_pitch:
        return copy_command(state, source.storage, source.at, dest.storage, dest.at, nbytes)
    ends, spares = [source, dest], []
    is_unsafe = has_pitch or _is_beyond_reach(source, dest) or _is_misplaced(state, dest)
    if is_unsafe or _may_overlap(source, dest, size):
        spares.append(scratch(state, source.storage, nbytes))
        ends.insert(1, End(spares[0], 0))

    def steps(first: End, second: End) -> list[Step]:
        if first.pitch or second.pitch:
            return _rows(state, first, second, size[0] * pixel, size[1])
        image, buffer = (first, second) if isinstance(first.at, list) else (second, first)
        if isinstance(image.at, int) or isinstance(buffer.at, list) or not image.make_spare:
            return [_step(state, first, second, size, pixel)]
        spares.append(image.make_spare())
        via, row, listed = End(spares[-1], [0, 0, 0]), [size[0], 1, 1], []
        for k in range(size[1]):
            layer = End(image.storage, [image.at[0], image.at[1] + k, 0])
            part = End(buffer.storage, buffer.at + k * size[0] * pixel)
            start, end = (layer, part) if image is first else (part, layer)
            listed += [_step(state, start, via, row, pixel), _step(state, via, end, row, pixel)]
        return listed

    every = [step for pair in itertools.pairwise(ends) for step in steps(*pair)]
    return Command(every, [source.storage], [dest.storage, *spares])


def _may_overlap(source: End, dest: End, size: list[int]) -> bool:
    ours, theirs = source.storage, dest.storage
    if ours.handle == theirs.handle and isinstance(source.at, list) and isinstance(dest.at, list):
        # Not the layers of an array: Intel's runtime refuses a copy between two as an overlap.
        axes = int(ours.kind.form.removeprefix("image")[0])
        return all(abs(source.at[k] - dest.at[k]) < size[k] for k in range(axes))
    return ours.overlaps(0, ours.nbytes, theirs, 0, theirs.nbytes)


def _is_beyond_reach(*ends: End) -> bool:
    """Between two arrays of images, NVIDIA's driver does not copy the layers past 2^32 bytes."""
    are_layered = all("array" in end.storage.kind.form for end in ends)
    return are_layered and any(end.storage.nbytes > splitting.REACH for end in ends)


def _is_misplaced(state: ContextState, dest: End) -> bool:
    at = _named(state, dest)[1]
    return isinstance(at, int) and at > 0 and quirks.OFFSET_IN_PIXELS in state.quirks


def _rows(state: ContextState, source: End, dest: End, width: int, height: int) -> list[Step]:
    """The last goes alone: NVIDIA's driver wants even its padding inside the buffer."""
    (ours, start), (theirs, end) = _named(state, source), _named(state, dest)
    assert isinstance(start, int) and isinstance(end, int)
    handles, rows = (ours.handle, theirs.handle), height - 1
    first, second = source.pitch or width, dest.pitch or width
    origins = [start % first, start // first, 0], [end % second, end // second, 0]
    most = "clEnqueueCopyBufferRect", (*handles, *origins, [width, rows, 1], first, 0, second, 0)
    last = "clEnqueueCopyBuffer", (*handles, start + rows * first, end + rows * second, width)
    return [most, last] if rows else [last]


def _step(state: ContextState, source: End, dest: End, size: list[int], pixel: int) -> Step:
    (ours, start), (theirs, end) = _named(state, source), _named(state, dest)
    handles = (ours.handle, theirs.handle)
    if isinstance(start, int) and isinstance(end, int):
        return "clEnqueueCopyBuffer", (*handles, start, end, math.prod(size) * pixel)
    if isinstance(start, int):
        return "clEnqueueCopyBufferToImage", (*handles, start, end, size)
    if isinstance(end, int):
        return "clEnqueueCopyImageToBuffer", (*handles, start, size, end)
    return "clEnqueueCopyImage", (*handles, start, end, size)


def _named(state: ContextState, end: End) -> tuple[Storage, int | list[int]]:
    if isinstance(end.at, list):
        return end.storage, end.at
    named, offset = located(state, end.storage)
    return named, offset + end.at
