"""What can be done with a buffer's elements: transfers, fills, copies and maps."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.buffer_memory import BufferMemory
from cffi_cl._memory.commands.command import Command
from cffi_cl._memory.commands.copy import copy_command
from cffi_cl._memory.commands.fill import fill_command, pattern_of
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.storage import writable
from cffi_cl._memory.stream import BufferStream
from cffi_cl._memory.transfer import host_copies, routes
from cffi_cl._process.interrupts import Block, Cleanups
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.queue import Queue

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cffi_cl._memory.buffer import Buffer
    from cffi_cl._program.launch.recording import Recording

_IMMUTABLE = frozenset([int, float, type(None)])


class BufferCommands(BufferMemory):
    """The part of `Buffer` that takes a queue."""

    _last_fill: tuple[object, int, int | None, Command] | None = None

    def read(
        self,
        queue: Queue,
        out: object = None,
        *,
        start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> NDArray[Any]:
        """Copy elements to the host, wait until they have arrived, and return a NumPy array.

        Parameters
        ----------
        queue
            The read follows the commands that are already in this queue.
        out
            An array of this buffer's dtype to fill, with exactly as many elements as are read. It
            need not be contiguous. By default a new one is made.
        start, count
            The range, in elements of the flattened buffer. By default, all of it.
        wait_for
            An event, or several, that must end first.

        Returns
        -------
        numpy.ndarray
            `out`, or a new array. That has the buffer's rows if the range is whole rows, and is
            flat otherwise. An untyped buffer gives uint8.

        Raises
        ------
        IndexError
            If the range lies outside the buffer.
        TypeError, ValueError
            If `out` has another dtype, or another size.

        Examples
        --------
        >>> x = cl.Buffer.copy_of(context, np.arange(4))
        >>> x.read(queue)
        array([0, 1, 2, 3])
        >>> x.read(queue, start=1, count=2)
        array([1, 2])
        """
        submitter, storage = self._submitter(queue), self._argument
        offset, array = self._destination(out, start, count)
        routes.read(submitter, storage, offset, array, wait_for)
        return out if isinstance(out, np.ndarray) else array

    def enqueue_read(
        self,
        queue: Queue,
        out: object,
        *,
        start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> Event:
        """Start a `read` into `out`, and return its event without waiting.

        The parameters are those of `read`. Leave `out` alone until the event is done.

        Examples
        --------
        >>> out = np.empty(4, np.int64)
        >>> cl.Buffer.copy_of(context, np.arange(4)).enqueue_read(queue, out).wait()
        >>> out
        array([0, 1, 2, 3])
        """
        if out is None:
            raise TypeError("enqueue_read() needs an array to read into")
        submitter, storage = self._submitter(queue), self._argument
        offset, array = self._destination(out, start, count)
        steps = routes.steps("clEnqueueReadBuffer", storage, offset, array.nbytes)
        return host_copies.download(submitter, storage, steps, array, wait_for)

    def write(self, queue: Queue, host: object, *, start: int = 0, wait_for: WaitFor = ()) -> None:
        """Copy data from the host into the buffer.

        This waits only until it is done with the host's data, which you may then change again.

        Parameters
        ----------
        queue
            The write follows the commands that are already in this queue.
        host
            An array of this buffer's dtype, which need not be contiguous, or a list, or bytes. A
            list is converted to the dtype, but an array never is.
        start
            Where the data goes, in elements of the flattened buffer. It need not reach the end.
        wait_for
            An event, or several, that must end first.

        Raises
        ------
        TypeError
            If the array has another dtype.
        IndexError
            If the data runs past the end of the buffer.
        ValueError
            If the array's rows and the buffer's differ in length. To write a rectangle, slice the
            buffer.

        Examples
        --------
        >>> x = cl.Buffer(context, 4, np.float32)
        >>> x.write(queue, np.zeros(4, np.float32))
        >>> x.write(queue, [7, 8], start=2)
        >>> x.read(queue)
        array([0., 0., 7., 8.], dtype=float32)
        """
        submitter, storage = self._submitter(queue), writable(self._argument)
        routes.write(submitter, storage, *self._source(host, start), wait_for)

    def enqueue_write(
        self, queue: Queue, host: object, *, start: int = 0, wait_for: WaitFor = ()
    ) -> Event:
        """Start a `write`, and return its event without waiting.

        The parameters are those of `write`. Leave the array unchanged until the event is done.
        """
        submitter, storage = self._submitter(queue), writable(self._argument)
        offset, array = self._source(host, start)
        steps = routes.steps("clEnqueueWriteBuffer", storage, offset, array.nbytes)
        return host_copies.upload(submitter, storage, steps, array, wait_for)

    def fill(
        self,
        queue: Queue | Recording,
        value: object,
        *,
        start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Set elements to a value on the device, without waiting.

        Parameters
        ----------
        queue
            A queue, or a `Recording`.
        value
            A value for every element, or a sequence for every row.
        start, count
            The range, in elements of the flattened buffer. By default, all of it.
        wait_for
            An event, or several, that must end first.

        Examples
        --------
        >>> x = cl.Buffer(context, (2, 2), np.int32)
        >>> x.fill(queue, (1, 2))
        >>> x.fill(queue, 0, start=3)
        >>> x.read(queue).tolist()
        [[1, 2], [1, 0]]
        """
        self._fill(value, start, count).run(queue, self._state, wait_for)

    def enqueue_fill(
        self,
        queue: Queue,
        value: object,
        *,
        start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> Event:
        """Do as `fill` does, and return the command's event."""
        return self._fill(value, start, count).enqueue(self._submitter(queue), wait_for)

    def copy_to(
        self,
        queue: Queue | Recording,
        dest: Buffer,
        *,
        source_start: int = 0,
        dest_start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Copy elements into another buffer on the device, without waiting.

        Parameters
        ----------
        queue
            A queue, or a `Recording`.
        dest
            A buffer of the same context and dtype, or an untyped one. It may be this buffer, and
            the ranges may overlap.
        source_start, dest_start
            Where the range starts on each side, in elements of the flattened buffer.
        count
            How many elements to copy. Without it, what is left of both must be equally long.
        wait_for
            An event, or several, that must end first.

        Raises
        ------
        TypeError
            If the dtypes differ. A copy never converts.
        IndexError
            If a range lies outside its buffer.

        Examples
        --------
        >>> x = cl.Buffer.copy_of(context, np.arange(4))
        >>> y = cl.Buffer(context, 2, x.dtype)
        >>> x.copy_to(queue, y, source_start=1, count=2)
        >>> y.read(queue)
        array([1, 2])
        """
        self._copy(dest, source_start, dest_start, count).run(queue, self._state, wait_for)

    def enqueue_copy_to(
        self,
        queue: Queue,
        dest: Buffer,
        *,
        source_start: int = 0,
        dest_start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> Event:
        """Do as `copy_to` does, and return the command's event."""
        return self._copy(dest, source_start, dest_start, count).enqueue(
            self._submitter(queue), wait_for
        )

    def map(
        self,
        queue: Queue,
        access: str | None = None,
        *,
        start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> AbstractContextManager[NDArray[Any]]:
        """Give the elements as a NumPy array for a `with` block, and keep its changes.

        Entering the block waits. Nothing is copied on a CPU or an integrated GPU. Inside the block,
        a command on the mapped memory raises. After it the array is read-only, and no longer
        follows the buffer.

        Parameters
        ----------
        queue
            The array shows what the commands already in this queue have written.
        access
            What the host will do: `"rw"`, `"w"`, or `"r"`, which saves copying back. The default is
            `"rw"`, or `"r"` for a buffer that wraps a read-only array.
        start, count
            The range, in elements of the flattened buffer. By default, all of it.
        wait_for
            An event, or several, that must end first.

        Examples
        --------
        >>> x = cl.Buffer.copy_of(context, np.arange(4))
        >>> with x.map(queue) as view:
        ...     view[0] = 9
        >>> x.read(queue)
        array([9, 1, 2, 3])
        """
        submitter, storage = self._submitter(queue), self._argument
        offset, nbytes = self._range(start, count, "buffer")
        if access is None:
            access = "rw" if storage.host is None or storage.host.flags.writeable else "r"
        shape, dtype = self._part_shape(offset, nbytes), self._dtype or ndarrays.BYTE

        def steps(cleanups: Cleanups) -> Iterator[HostArray]:
            for memory in routes.mapped(
                submitter, storage, offset, nbytes, access, wait_for, cleanups
            ):
                view = np.ndarray(shape, dtype, memory)
                cleanups.append(functools.partial(view.setflags, write=False))
                if access == "r":
                    view.setflags(write=False)
                yield view

        return Block(steps)

    def open(self, queue: Queue) -> BufferStream:
        """Return the buffer's bytes as a seekable binary file of fixed size.

        Parameters
        ----------
        queue
            Each read or write of the file is a command of this queue.

        Examples
        --------
        >>> with cl.Buffer.copy_of(context, b"one two").open(queue) as file:
        ...     file.seek(4), file.read()
        (4, b'two')
        """
        return BufferStream(self._submitter(queue), self._argument)

    # Checks

    def _range(self, start: int, count: int | None, side: str) -> tuple[int, int]:
        """A checked range of elements, as a byte offset and a byte count."""
        if count is None and type(start) is int and not start:
            return 0, self._size * self._itemsize
        start = operator.index(start)
        count = max(self._size - start, 0) if count is None else operator.index(count)
        if count < 0:
            raise ValueError(f"count is {count}, and cannot be negative")
        if start < 0 or start + count > self._size:
            raise IndexError(
                f"elements {start}:{start + count} are outside the {side}, which has {self._size}"
            )
        return start * self._itemsize, count * self._itemsize

    def _part_shape(self, offset: int, nbytes: int) -> tuple[int, ...]:
        """The shape of a range: rows, if it is whole rows, and else flat."""
        if nbytes == self._size * self._itemsize:
            return self._shape
        row = math.prod(self._shape[1:]) * self._itemsize
        if offset % row or nbytes % row:
            return (nbytes // self._itemsize,)
        return (nbytes // row, *self._shape[1:])

    def _destination(self, out: object, start: int, count: int | None) -> tuple[int, HostArray]:
        offset, nbytes = self._range(start, count, "source")
        if out is None:
            return offset, ndarrays.empty(
                self._part_shape(offset, nbytes), self._dtype or ndarrays.BYTE
            )
        array = ndarrays.destination_for(out, self._dtype)
        if array.nbytes != nbytes:
            raise ValueError(
                f"out has {array.size} elements ({array.nbytes} bytes), and the read is of "
                f"{nbytes // self._itemsize} ({nbytes} bytes)"
            )
        self._check_rows(array.shape)
        return offset, array

    def _source(self, data: object, start: int) -> tuple[int, HostArray]:
        array = ndarrays.source_for(data, self._dtype)
        if array.ndim > 1:
            self._check_rows(array.shape)
        return self._range(start, array.nbytes // self._itemsize, "destination")[0], array

    def _check_rows(self, shape: tuple[int, ...]) -> None:
        """Refuse rows of one length for rows of another, which would shear the data."""
        if len(shape) > 1 and len(self._shape) > 1 and self._dtype is not None:
            depth = min(len(shape), len(self._shape)) - 1
            if shape[-depth:] != self._shape[-depth:]:
                raise ValueError(
                    f"shapes {shape} and {self._shape} have different rows. Index the buffer "
                    "with slices to copy a rectangle, or reshape one side on purpose."
                )

    def _fill(self, value: object, start: int, count: int | None) -> Command:
        last = self._last_fill
        if last and last[0] is value and last[1] is start and last[2] is count:
            return last[3]
        storage = writable(self._argument)
        offset, nbytes = self._range(start, count, "buffer")
        pattern = pattern_of(value, self._dtype, self._shape)
        command = fill_command(self._state, storage, pattern, offset, nbytes)
        if _IMMUTABLE.issuperset(map(type, (value, start, count))):
            self._last_fill = (value, start, count, command)
        return command

    def _copy(
        self, dest: BufferCommands, source_start: int, dest_start: int, count: int | None
    ) -> Command:
        if not isinstance(dest, BufferCommands):
            raise TypeError(
                f"copy_to() takes a Buffer, not {type(dest).__name__}. For the host's memory use "
                "read(), and for a region write buffer[...].copy_to(queue, region)"
            )
        source, target = self._argument, writable(dest._argument)
        is_whole = (source_start, dest_start, count) == (0, 0, None)
        if is_whole and self._dtype is dest._dtype and self._shape == dest._shape:
            return copy_command(self._state, source, 0, target, 0, self._size * self._itemsize)
        ndarrays.check_same_dtype(self._dtype, dest._dtype)
        source_offset, nbytes = self._range(source_start, count, "source")
        if count is None:
            room = dest._range(dest_start, None, "destination")[1]
            if room != nbytes:
                raise ValueError(
                    f"the source has {nbytes // self._itemsize} elements left and the destination "
                    f"{room // dest._itemsize}; say how many to copy with count="
                )
            if dest._dtype is not None:
                self._check_rows(dest._shape)
        dest_offset = dest._range(dest_start, -(-nbytes // dest._itemsize), "destination")[0]
        return copy_command(self._state, source, source_offset, target, dest_offset, nbytes)
