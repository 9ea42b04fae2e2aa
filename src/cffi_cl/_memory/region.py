"""Rectangles of a buffer, spelled with NumPy's slices."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from cffi_cl._memory.commands import splitting
from cffi_cl._memory.commands.command import Command, Step
from cffi_cl._memory.commands.copy import check_same_context, located, scratch
from cffi_cl._memory.commands.fill import fill_command, pattern_of
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.dtypes import DType, describe
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.storage import Storage, writable
from cffi_cl._memory.transfer import host_copies
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._runtime.submission.submitter import Submitter

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cffi_cl._memory.buffer import Buffer
    from cffi_cl._program.launch.recording import Recording

_COPY = "clEnqueueCopyBuffer"

_Side = tuple[int, tuple[int, ...]]
"""One side of a copy: its byte offset and its strides."""


class _Run(NamedTuple):
    """A single row, which needs no rectangle: its offset on each side, and its length."""

    first: int
    second: int
    nbytes: int


class Region:
    """Part of a buffer, as `buffer[2:5, ::2]` gives it, to read, write, fill or copy.

    Slicing copies nothing, and the region keeps the buffer's memory alive. It can be sliced again.
    A kernel takes one that is contiguous, and starts where a `sub_buffer` may. In each command,
    `queue` and `wait_for` are as in `Buffer`'s command of that name.

    Examples
    --------
    >>> grid = cl.Buffer.copy_of(context, np.arange(9).reshape(3, 3))
    >>> grid[:, 0].fill(queue, -1)
    >>> grid[1:, ::2].read(queue).tolist()
    [[-1, 5], [-1, 8]]
    """

    _buffer: Buffer

    def __init__(
        self,
        state: ContextState,
        storage: Storage,
        shape: tuple[int, ...],
        dtype: DType | None,
        side: _Side | None = None,
    ) -> None:
        self._state, self._storage, self._shape, self._dtype = state, storage, shape, dtype
        self._itemsize = 1 if dtype is None else dtype.itemsize
        self._side = side or _packed(shape, self._itemsize)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that NumPy would give the same slice."""
        return self._shape

    def __getitem__(self, index: Any) -> Region:
        parts = list(index) if isinstance(index, tuple) else [index]
        gaps = [at for at, part in enumerate(parts) if part is Ellipsis] or [len(parts)]
        given = len(parts) - (gaps[0] < len(parts))
        if given > len(self._shape) or len(gaps) > 1:
            raise IndexError(f"too many indices for shape {self._shape}")
        parts[gaps[0] : gaps[0] + 1] = [slice(None)] * (len(self._shape) - given)
        offset = self._side[0]
        shape, strides = [], []
        for part, extent, stride in zip(parts, self._shape, self._side[1], strict=True):
            if isinstance(part, slice):
                taken = range(extent)[part]
                if taken.step < 0:
                    raise ValueError("a region cannot step backwards; reverse the host's array")
                offset += taken.start * stride
                shape.append(len(taken))
                strides.append(taken.step * stride)
            elif isinstance(part, bool) or not isinstance(part, int | np.integer):
                raise TypeError(
                    f"a buffer is indexed by ints and slices, not {type(part).__name__}"
                )
            elif -extent <= part < extent:
                offset += operator.index(part) % extent * stride
            else:
                raise IndexError(f"index {part} is outside an axis of {extent}")
        side = (offset, tuple(strides))
        region = Region(self._state, self._storage, tuple(shape), self._dtype, side)
        region._buffer = self._buffer
        return region

    __iter__ = None

    @functools.cached_property
    def _argument(self) -> Storage:
        (offset, strides), count = self._side, math.prod(self._shape)
        axes = zip(self._shape, strides, _packed(self._shape, self._itemsize)[1], strict=True)
        if count and any(extent > 1 and ours != packed for extent, ours, packed in axes):
            raise ValueError(
                "got a region with gaps, and a pointer has no strides. Use .copy_to() to gather "
                "it in a buffer, or pass the whole buffer"
            )
        storage = self._storage
        if count and (offset or storage.host is not None):
            try:
                storage = self._buffer.sub_buffer(offset // self._itemsize, count)._argument
            except ValueError as error:
                raise ValueError(f"got a slice, and {str(error).rstrip('.')}") from None
        return storage.retyped(self._dtype, self._shape, None)

    def read(self, queue: Queue, out: object = None, *, wait_for: WaitFor = ()) -> NDArray[Any]:
        """Wait, and return its elements in a new NumPy array, or in `out`, of the same shape."""
        submitter = submitter_of(queue, self._state, "buffer")
        new = ndarrays.empty(self._shape, self._dtype or ndarrays.BYTE) if out is None else out
        array = self._destination(new)
        host_copies.download_now(submitter, self._storage, self._steps("Read"), array, wait_for)
        return array

    def enqueue_read(self, queue: Queue, out: object, *, wait_for: WaitFor = ()) -> Event:
        """Start a `read` into `out`, and return its event. Leave `out` alone until it is done."""
        submitter = submitter_of(queue, self._state, "buffer")
        array = self._destination(out)
        return host_copies.download(submitter, self._storage, self._steps("Read"), array, wait_for)

    def write(self, queue: Queue, host: object, *, wait_for: WaitFor = ()) -> None:
        """Copy in an array of the same shape and dtype, and wait."""
        host_copies.upload_now(*self._upload(queue, host), wait_for)

    def enqueue_write(self, queue: Queue, host: object, *, wait_for: WaitFor = ()) -> Event:
        """Start a `write`, and return its event. Leave the array unchanged until that is done."""
        return host_copies.upload(*self._upload(queue, host), wait_for)

    def _upload(
        self, queue: Queue, host: object
    ) -> tuple[Submitter, Storage, host_copies.Steps, HostArray]:
        submitter = submitter_of(queue, self._state, "buffer")
        array = ndarrays.source_for(host, self._dtype or ndarrays.BYTE)
        array = ndarrays.of_shape(array, self._shape, "region")
        return submitter, writable(self._storage), self._steps("Write"), array

    def copy_to(
        self, queue: Queue | Recording, dest: Region | Buffer, *, wait_for: WaitFor = ()
    ) -> None:
        """Copy into a region or buffer of the same shape and dtype, without waiting.

        The two may overlap.
        """
        self._copy(dest).run(queue, self._state, wait_for)

    def enqueue_copy_to(
        self, queue: Queue, dest: Region | Buffer, *, wait_for: WaitFor = ()
    ) -> Event:
        """Do as `copy_to` does, and return the command's event."""
        return self._copy(dest).enqueue(submitter_of(queue, self._state, "buffer"), wait_for)

    def fill(self, queue: Queue | Recording, value: object, *, wait_for: WaitFor = ()) -> None:
        """Set each element to a value, or each row to a sequence, without waiting."""
        self._fill(value).run(queue, self._state, wait_for)

    def enqueue_fill(self, queue: Queue, value: object, *, wait_for: WaitFor = ()) -> Event:
        """Do as `fill` does, and return the command's event."""
        return self._fill(value).enqueue(submitter_of(queue, self._state, "buffer"), wait_for)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a Region is device memory; .read(queue) gives an array")

    def __repr__(self) -> str:
        return f"<Region {describe(self._dtype)} {self._shape} at byte {self._side[0]}>"

    def _destination(self, out: object) -> HostArray:
        array = ndarrays.destination_for(out, self._dtype or ndarrays.BYTE)
        return ndarrays.of_shape(array, self._shape, "region")

    def _steps(self, verb: str) -> host_copies.Steps:
        def steps(array: HostArray) -> list[Step] | None:
            host, end = _packed(self._shape, self._itemsize), math.inf
            if not ndarrays.is_plain(array):
                if not ndarrays.is_window(array):
                    return None
                host = (0, (array.strides[0], *host[1][1:]))
                end = (len(array) - 1) * array.strides[0] + array[0].nbytes
            limits, pointer = (self._storage.nbytes, end), ndarrays.start_of(array)
            function, handle = f"clEnqueue{verb}Buffer", self._storage.handle
            return [
                (function, (handle, False, where.first, where.nbytes, pointer + where.second))
                if isinstance(where, _Run)
                else (f"clEnqueue{verb}BufferRect", (handle, False, *where, pointer))
                for where in _rectangles(self._shape, self._itemsize, self._side, host, limits)
            ]

        return steps

    def _copy(self, dest: Any) -> Command:
        if not isinstance(dest, Region):
            if not hasattr(dest, "sub_buffer"):
                raise TypeError(f"copy_to() takes a region or a Buffer, not {type(dest).__name__}")
            dest = dest[...]
        check_same_context(self._storage, writable(dest._storage))
        ndarrays.check_same_dtype(self._dtype or ndarrays.BYTE, dest._dtype or ndarrays.BYTE)
        if dest._shape != self._shape:
            raise ValueError(
                f"the source has shape {self._shape} and the destination {dest._shape}"
            )
        if not math.prod(self._shape):
            return Command(())
        # Within one buffer OpenCL also wants equal pitches, which a detour does without.
        ours, theirs = (located(self._state, region._storage)[0] for region in (self, dest))
        if not ours.overlaps(0, ours.nbytes, theirs, 0, theirs.nbytes):
            return Command(self._copy_steps(dest), [self._storage], [dest._storage])
        between = self._spare()
        steps = self._copy_steps(between) + between._copy_steps(dest)
        return Command(steps, [self._storage], [dest._storage, between._storage])

    def _fill(self, value: object) -> Command:
        """OpenCL fills no rectangle, so a packed one is filled and copied."""
        storage, pattern = writable(self._storage), pattern_of(value, self._dtype, self._shape)
        if not math.prod(self._shape):
            return Command(())
        spare = (packed := self._spare())._storage
        fill = fill_command(self._state, spare, pattern, 0, spare.nbytes)
        return Command([*fill.steps, *packed._copy_steps(self)], (), [storage, *fill.writes])

    def _spare(self) -> Region:
        spare = scratch(self._state, self._storage, math.prod(self._shape) * self._itemsize)
        return Region(self._state, spare, self._shape, self._dtype)

    def _copy_steps(self, dest: Region) -> list[Step]:
        ours, start = located(self._state, self._storage)
        theirs, dest_start = located(self._state, dest._storage)
        sides = (start + self._side[0], self._side[1]), (dest_start + dest._side[0], dest._side[1])
        limits = (ours.nbytes, theirs.nbytes)
        handles = (ours.handle, theirs.handle)
        return [
            (_COPY if isinstance(where, _Run) else "clEnqueueCopyBufferRect", (*handles, *where))
            for where in _rectangles(self._shape, self._itemsize, *sides, limits)
        ]


@functools.lru_cache(maxsize=256)
def _packed(shape: tuple[int, ...], itemsize: int) -> _Side:
    return 0, tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=256)
def _few_rectangles(*arguments: Any) -> list[tuple[Any, ...]]:
    return list(_each_rectangle(*arguments))


def _rectangles(shape: tuple[int, ...], *arguments: Any) -> Iterable[tuple[Any, ...]]:
    """Working them out takes longer than a small copy, so those of small regions are kept."""
    is_few = math.prod(shape[:-1]) <= 256
    return (_few_rectangles if is_few else _each_rectangle)(shape, *arguments)


def _each_rectangle(
    shape: tuple[int, ...], itemsize: int, first: _Side, second: _Side, limits: tuple[float, float]
) -> Iterator[tuple[Any, ...]]:
    """Runs, and the origins, regions and pitches of `*Rect` calls, that cover a strided copy."""
    # Innermost first: (count, stride on the first side, stride on the second).
    axes = [(itemsize, 1, 1)]
    for axis in reversed(list(zip(shape, first[1], second[1], strict=True))):
        count, *inner = axes[-1]
        if list(axis[1:]) == [count * stride for stride in inner]:
            axes[-1] = (count * axis[0], inner[0], inner[1])
        elif axis[0] > 1:
            axes.append(axis)
    width = axes.pop(0)[0]
    height, *rows = axes.pop(0) if axes else (1, width, width)
    depth, *slices = (1, *(height * row for row in rows))
    pitches = zip(axes[0][1:], rows, strict=True) if axes else None
    if pitches and all(s % row == 0 and s >= height * row for s, row in pitches):
        depth, *slices = axes.pop(0)
    for index in itertools.product(*(range(axis[0]) for axis in axes)):
        offsets = [
            start + sum(i * axis[1 + side] for i, axis in zip(index, axes, strict=True))
            for side, (start, _) in enumerate((first, second))
        ]
        yield from _within(limits, offsets, [width, height, depth], rows, slices)


def _within(
    limits: tuple[float, float],
    offsets: list[int],
    size: list[int],
    rows: list[int],
    slices: list[int],
) -> Iterator[tuple[Any, ...]]:
    """One box, split until drivers take the parts and get them right.

    NVIDIA's refuses a box unless even the padding after the last row lies inside the buffers,
    and keeps only 32 bits of a row's pitch or of a coordinate.
    """
    width, height, depth = size
    if height == depth == 1:
        yield _Run(offsets[0], offsets[1], width)
        return
    if depth == 1:
        slices = [height * row for row in rows]
    sides = list(zip(offsets, rows, slices, limits, strict=True))
    origins = [_origin(at, row, pitch) for at, row, pitch, _ in sides]
    if max(*rows, *(z for _, _, z in origins)) >= splitting.REACH:
        # Such a box has few rows to a slice. Take them one at a time, through all the slices.
        for y in range(height):
            starts = [at + y * row for at, row, _, _ in sides]
            yield from _within(limits, starts, [width, depth, 1], slices, slices)
        return
    if height == rows[0] == rows[1] != width:  # rusticl would take such rows for contiguous.
        yield from _within(limits, offsets, [width, 1, depth], rows, slices)
        starts = [at + height for at in offsets]
        yield from _within(limits, starts, [width, height - 1, depth], rows, slices)
        return
    count, pitches = (depth, slices) if depth > 1 else (height, rows)
    is_tall = any(pitch // row >= splitting.REACH for _, row, pitch, _ in sides)
    if is_tall or width * height * depth > splitting.MOST_BYTES:
        cut = count // 2
    elif any(at + depth * pitch > end for at, _, pitch, end in sides):
        cut = count - 1
    else:
        yield (*origins, size, rows[0], slices[0], rows[1], slices[1])
        return
    rest = [at + cut * pitch for at, pitch in zip(offsets, pitches, strict=True)]
    for starts, n in ((offsets, cut), (rest, count - cut)):
        yield from _within(
            limits, starts, [width, height, n] if depth > 1 else [width, n, 1], rows, slices
        )


def _origin(offset: int, row: int, pitch: int) -> list[int]:
    """It counts in slices only where the rows are too many."""
    z, rest = divmod(offset, pitch) if offset // row >= splitting.REACH else (0, offset)
    return [rest % row, rest // row, z]
