"""Typed, shaped buffers."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._memory import arrays, linear, transfers
from cffi_cl._memory.arrays import Array, Shape
from cffi_cl._memory.commands import Command
from cffi_cl._memory.copying import copy_command
from cffi_cl._memory.downloads import note_written
from cffi_cl._memory.dtypes import DType, describe
from cffi_cl._memory.filling import fill_steps, pattern_of
from cffi_cl._memory.memory_object import (
    ACCESS_FLAGS,
    MemoryObject,
    access_of,
    check_size,
    creation,
    memory_flags,
)
from cffi_cl._memory.mirror import Mirror
from cffi_cl._memory.region import Region
from cffi_cl._memory.storage import ALIGNED, Storage, alignment_of, kind_of, row_of, writable
from cffi_cl._memory.stream import BufferStream
from cffi_cl._runtime.context import Context, check_context, create_in
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.properties import Properties
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.recorder import Recorder

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_IMMUTABLE = frozenset([int, float, type(None)])
_HOST_MAY_NOT_WRITE = c.CL_MEM_HOST_READ_ONLY | c.CL_MEM_HOST_NO_ACCESS


def _layout(
    shape: Shape, dtype: DTypeLike | None, *_: int
) -> tuple[tuple[int, ...], DType | None, int, int, int]:
    """The shape, dtype, size, item size and row of a buffer."""
    extents, element = arrays.layout(shape, dtype)
    typed = None if dtype is None else element
    return extents, typed, math.prod(extents), element.itemsize, row_of(extents)


_known_layout = functools.lru_cache(maxsize=1024, typed=True)(_layout)


class Buffer(MemoryObject, types=(c.CL_MEM_OBJECT_BUFFER,)):
    """Uninitialised device memory with a shape and a dtype, in C order.

    With no dtype it is untyped bytes, which suit any pointer. `access` is what kernels may do:
    `"rw"`, `"r"` or `"w"`. `flags` adds `MemFlags`, and `properties` are `cl_mem_properties`.
    Positions count elements of the flattened buffer. Raises `MemoryError` if it does not fit.
    """

    _last_fill: tuple[object, int, int | None, Command] | None = None

    def __init__(
        self,
        context: Context,
        shape: Shape,
        dtype: DTypeLike | None = None,
        *,
        access: str = "rw",
        flags: int = 0,
        properties: Properties = None,
    ) -> None:
        self._set_layout(shape, dtype)
        self._allocate(context, memory_flags(access, flags), properties, calls.NULL)

    @classmethod
    def copy_of(
        cls,
        context: Context,
        host: object,
        dtype: DTypeLike | None = None,
        *,
        access: str = "rw",
        flags: int = 0,
        properties: Properties = None,
    ) -> Self:
        """A buffer with a copy of an array of any layout. With `dtype`, of a list too."""
        check_context(context)
        element = None if dtype is None else arrays.layout((), dtype)[1]
        array, typed = (
            arrays.as_array(host) if element is None else (arrays.source_for(host, element), True)
        )
        self = object.__new__(cls)
        self._set_layout(array.shape, arrays.native(array.dtype) if typed else None)
        flags = memory_flags(access, flags)
        is_direct = array.nbytes < transfers.LARGE_BYTES or (
            context._is_cpu and arrays.is_plain(array)
        )
        if array.nbytes and (is_direct or flags & _HOST_MAY_NOT_WRITE):
            pointer = arrays.pointer_to(arrays.plain(array))
            self._allocate(context, flags | c.CL_MEM_COPY_HOST_PTR, properties, pointer)
        else:
            self._allocate(context, flags, properties, calls.NULL)
            with Queue._private(context) as queue:
                linear.write(queue._lane, self._argument, 0, array, None)
                queue.finish()
        return self

    @classmethod
    def wrap(cls, context: Context, host: object) -> Self:
        """A buffer over a C-contiguous array's own memory, which it keeps alive.

        Commands read the array, and once they complete it shows what they wrote: leave it alone
        in between. That is free where `device.shares_host_memory`. Elsewhere the data moves
        around every command, so use `copy_of` for data that should stay on the device.
        """
        check_context(context)
        array, typed = arrays.as_array(host)
        if not arrays.is_plain(array):
            fault = "in native byte order" if array.flags.c_contiguous else "C-contiguous"
            raise ValueError(f"only an array that is {fault} can be wrapped; use Buffer.copy_of")
        self = object.__new__(cls)
        self._set_layout(array.shape, array.dtype if typed else None)
        self._wrap(context, arrays.bytes_of(array))
        return self

    def _set_layout(self, shape: Any, dtype: Any) -> None:
        try:
            # Structs of one layout compare equal, whatever they are called.
            layout = _known_layout(shape, dtype, id(dtype))
        except TypeError:
            layout = _layout(shape, dtype)
        self._shape, self._dtype, self._size, self._itemsize, self._row = layout

    def _allocate(self, context: Context, flags: int, properties: Properties, data: CData) -> None:
        check_context(context)
        nbytes = self._size * self._itemsize
        check_size(context, nbytes)
        # OpenCL has no empty buffer.
        function = creation("clCreateBuffer", properties)
        self._join(context, create_in(context, *function, flags, nbytes or 1, data))
        self._describe_storage(access_of(flags))

    def _wrap(self, context: Context, memory: Array) -> None:
        access = "rw" if memory.flags.writeable else "r"
        if not memory.size:
            self._allocate(context, ACCESS_FLAGS[access], None, calls.NULL)
            return
        check_size(context, memory.size)
        flags, pointer = ACCESS_FLAGS[access], calls.NULL
        if context.shares_host_memory:
            flags, pointer = flags | c.CL_MEM_USE_HOST_PTR, arrays.pointer_to(memory)
        self._create(context, "clCreateBuffer", flags, memory.size, pointer)
        address = arrays.address_range(memory)[0]
        storage = self._describe_storage(access, address if pointer else 0, memory)
        storage.root, storage.offset, storage.host = None, address, memory
        if access == "rw":
            note_written(context._keeper, memory)
        if not pointer:
            storage.shuttle = Mirror(self._handle, memory)

    def _describe_storage(self, access: str, address: int = 0, borrowed: Any = None) -> Storage:
        alignment = alignment_of(address) if address else ALIGNED
        is_mirrored = borrowed is not None and not self._context.shares_host_memory
        kind = kind_of(
            self._keeper.identity,
            "buffer",
            self._dtype,
            self._row,
            access,
            alignment,
            "",
            is_mirrored,
        )
        return self._store(kind, self._size * self._itemsize, borrowed)

    def _learn(self) -> None:
        self._set_layout((self.mem_size,), None)
        storage = self._describe_storage(access_of(self.flags), self.host_ptr)
        if parent := self.associated_memobject:
            storage.root, storage.offset, storage.owner = parent._raw, self.offset, parent._argument

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> DType | None:
        """None for untyped bytes."""
        return self._dtype

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._size

    @property
    def nbytes(self) -> int:
        return self._size * self._itemsize

    # Other views of the same memory

    def new_ref(self) -> Self:
        return self._alias(self._shape, self._dtype)

    def view(self, dtype: DTypeLike | None) -> Self:
        """The same bytes as another dtype (None: untyped). The last axis takes up the change."""
        inner, element = arrays.layout((), dtype)
        size = math.prod(inner) * element.itemsize
        *outer, last = self._shape or (1,)
        if last * self._itemsize % size:
            raise ValueError(
                f"a last axis of {last * self._itemsize} bytes does not divide by {size}"
            )
        last = last * self._itemsize // size
        is_one_record = last == 1 and size != self._itemsize and outer and (inner or element.names)
        shape = (*outer, *(() if is_one_record else (last,)), *inner)
        return self._alias(shape, None if dtype is None else element)

    def reshape(self, *shape: Shape) -> Self:
        """The same elements in another shape, in which one size may be -1."""
        blank: Any = np.empty(self._size, np.dtype([]))
        return self._alias(blank.reshape(*shape).shape, self._dtype)

    def _alias(self, shape: tuple[int, ...], dtype: DType | None) -> Self:
        ours = self._argument
        other = self._retained(self._context, ours.handle)
        other._set_layout(shape, dtype)
        theirs = other._describe_storage(ours.kind.access, ours.kind.alignment, ours.host)
        theirs.root, theirs.offset, theirs.owner = ours.root, ours.offset, ours.owner
        theirs.host = ours.host
        if ours.shuttle and ours.host is not None:
            theirs.shuttle = Mirror(other._handle, ours.host)
        return other

    def sub_buffer(self, start: int, count: int) -> Self:
        """A buffer over `count` of this one's elements, which keeps them alive.

        Unless this one is wrapped, `start` must fall on the device's `mem_base_addr_align`.
        """
        ours = self._argument
        offset, nbytes = self._range(start, count, "buffer")
        other = object.__new__(type(self))
        other._set_layout(self._part_shape(offset, nbytes), self._dtype)
        if ours.host is not None:
            other._wrap(self._context, ours.host[offset : offset + nbytes])
        elif not nbytes:
            other._allocate(self._context, ACCESS_FLAGS[ours.kind.access], None, calls.NULL)
        else:
            other._cut_from(self, offset, nbytes)
        return other

    def _cut_from(self, parent: Buffer, offset: int, nbytes: int) -> None:
        context, theirs = parent._context, parent._argument
        step = max([device.mem_base_addr_align for device in context.devices]) // 8
        if offset % step:
            raise ValueError(
                f"a sub-buffer must start at a multiple of {step} bytes "
                f"({math.lcm(step, self._itemsize) // self._itemsize} elements) on this device, "
                f"not at byte {offset}. Or pass the whole buffer, and the offset as a number."
            )
        # A sub-buffer cannot have a sub-buffer, so each is cut from the root.
        root, offset = theirs.owner or theirs, theirs.offset + offset
        region = (c.CL_BUFFER_CREATE_TYPE_REGION, calls.new("cl_buffer_region *", [offset, nbytes]))
        self._join(context, calls.create(parent._api, "clCreateSubBuffer", root.handle, 0, *region))
        ours = self._describe_storage(theirs.kind.access, theirs.kind.alignment)
        ours.root, ours.offset, ours.owner = root.root, offset, root

    def __getitem__(self, index: Any) -> Region:
        """A rectangle of it, by NumPy's ints and slices, to `read`, `write` or `copy_to`."""
        return Region.of(self._context._keeper, self._argument, self._shape, self._dtype)[index]

    __iter__ = None

    # Transfers

    def read(
        self,
        queue: Queue,
        out: object = None,
        *,
        start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> Array:
        """Wait, and return the elements: in a new array, or in `out`, which must fit exactly."""
        lane, storage = self._lane(queue), self._argument
        offset, array = self._destination(out, start, count)
        linear.read(lane, storage, offset, array, wait_for)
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
        """Start a `read` into `out`, which holds the elements once the event is done."""
        if out is None:
            raise TypeError("enqueue_read() needs an array to read into")
        lane, storage = self._lane(queue), self._argument
        offset, array = self._destination(out, start, count)
        steps = linear.steps("clEnqueueReadBuffer", storage, offset, array.nbytes)
        return transfers.download(lane, storage, steps, array, wait_for)

    def write(self, queue: Queue, host: object, *, start: int = 0, wait_for: WaitFor = ()) -> None:
        """Copy an array of the same dtype in. It may be changed again as soon as this returns."""
        lane, storage = self._lane(queue), writable(self._argument)
        linear.write(lane, storage, *self._source(host, start), wait_for)

    def enqueue_write(
        self, queue: Queue, host: object, *, start: int = 0, wait_for: WaitFor = ()
    ) -> Event:
        """Start a `write`. Leave the array unchanged until the event is done."""
        lane, storage = self._lane(queue), writable(self._argument)
        offset, array = self._source(host, start)
        steps = linear.steps("clEnqueueWriteBuffer", storage, offset, array.nbytes)
        return transfers.upload(lane, storage, steps, array, wait_for)

    def fill(
        self,
        queue: Queue | Recorder,
        value: object,
        *,
        start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Set each element to a value, or each row to a sequence. Does not wait."""
        self._fill(value, start, count).run(queue, self._keeper, wait_for)

    def enqueue_fill(
        self,
        queue: Queue,
        value: object,
        *,
        start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> Event:
        """As `fill`, with an event."""
        return self._fill(value, start, count).enqueue(self._lane(queue), wait_for)

    def copy_to(
        self,
        queue: Queue | Recorder,
        dest: Buffer,
        *,
        source_start: int = 0,
        dest_start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Copy `count` elements on the device; the ranges may overlap. Does not wait.

        With no `count`, what is left of both buffers must be equally long.
        """
        self._copy(dest, source_start, dest_start, count).run(queue, self._keeper, wait_for)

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
        """As `copy_to`, with an event."""
        return self._copy(dest, source_start, dest_start, count).enqueue(
            self._lane(queue), wait_for
        )

    @contextlib.contextmanager
    def map(
        self,
        queue: Queue,
        access: str | None = None,
        *,
        start: int = 0,
        count: int | None = None,
        wait_for: WaitFor = (),
    ) -> Iterator[Array]:
        """Wait, and give the elements as an array for a `with` block; its changes are kept.

        `access="r"` saves copying back. Nothing is copied where `device.shares_host_memory`.
        After the block the array is read-only, and no longer tracks the buffer.
        """
        lane, storage = self._lane(queue), self._argument
        offset, nbytes = self._range(start, count, "buffer")
        if access is None:
            access = "rw" if storage.host is None or storage.host.flags.writeable else "r"
        with linear.mapped(lane, storage, offset, nbytes, access, wait_for) as memory:
            view = memory.view(self._dtype or arrays.BYTE).reshape(self._part_shape(offset, nbytes))
            view.flags.writeable = access != "r"
            try:
                yield view
            finally:
                view.flags.writeable = False

    def open(self, queue: Queue) -> BufferStream:
        """Its bytes as a seekable binary file of fixed size."""
        return BufferStream(self._lane(queue), self._argument)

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

    def _destination(self, out: object, start: int, count: int | None) -> tuple[int, Array]:
        offset, nbytes = self._range(start, count, "source")
        if out is None:
            return offset, np.empty(self._part_shape(offset, nbytes), self._dtype or arrays.BYTE)
        array = arrays.destination_for(out, self._dtype)
        if array.nbytes != nbytes:
            raise ValueError(
                f"out has {array.size} elements ({array.nbytes} bytes), and the read is of "
                f"{nbytes // self._itemsize} ({nbytes} bytes)"
            )
        self._check_rows(array.shape)
        return offset, array

    def _source(self, data: object, start: int) -> tuple[int, Array]:
        array = arrays.source_for(data, self._dtype)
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
        steps = fill_steps(storage.handle, pattern, offset, nbytes, storage.kind.alignment)
        command = Command(steps, (), (storage,))
        if _IMMUTABLE.issuperset(map(type, (value, start, count))):
            self._last_fill = (value, start, count, command)
        return command

    def _copy(self, dest: Buffer, source_start: int, dest_start: int, count: int | None) -> Command:
        if not isinstance(dest, Buffer):
            raise TypeError(f"copy_to() takes a Buffer, not {type(dest).__name__}; see read()")
        source, target = self._argument, writable(dest._argument)
        is_whole = (source_start, dest_start, count) == (0, 0, None)
        if is_whole and self._dtype is dest._dtype and self._shape == dest._shape:
            return copy_command(self._keeper, source, 0, target, 0, self._size * self._itemsize)
        arrays.check_same_dtype(self._dtype, dest._dtype)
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
        return copy_command(self._keeper, source, source_offset, target, dest_offset, nbytes)

    def _describe(self) -> str:
        wrapped = ", wrapped" if self._argument.host is not None else ""
        return f"{describe(self._dtype)} {self._shape}{wrapped} {super()._describe()}"
