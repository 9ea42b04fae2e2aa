"""Typed, shaped buffers: making them, and other views of their memory."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._driver.native import POCL
from cffi_cl._generated import constants as c
from cffi_cl._memory import arrays, linear, transfers
from cffi_cl._memory.arrays import Array, Shape
from cffi_cl._memory.buffer_commands import BufferCommands
from cffi_cl._memory.downloads import note_written
from cffi_cl._memory.dtypes import DType, describe
from cffi_cl._memory.memory_object import (
    ACCESS_FLAGS,
    access_of,
    check_size,
    creation,
    memory_flags,
)
from cffi_cl._memory.mirror import Mirror
from cffi_cl._memory.region import Region
from cffi_cl._memory.storage import ALIGNED, Storage, alignment_of, kind_of, row_of
from cffi_cl._runtime.context import Context, check_context, create_in
from cffi_cl._runtime.properties import Properties
from cffi_cl._runtime.queue import Queue

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_HOST_MAY_NOT_WRITE = c.CL_MEM_HOST_READ_ONLY | c.CL_MEM_HOST_NO_ACCESS


def _layout(
    shape: Shape, dtype: DTypeLike | None, *_: int
) -> tuple[tuple[int, ...], DType | None, int, int, int]:
    """The shape, dtype, size, item size and row of a buffer."""
    extents, element = arrays.layout(shape, dtype)
    typed = None if dtype is None else element
    return extents, typed, math.prod(extents), element.itemsize, row_of(extents)


_known_layout = functools.lru_cache(maxsize=1024, typed=True)(_layout)


class Buffer(BufferCommands, types=(c.CL_MEM_OBJECT_BUFFER,)):
    """Uninitialised device memory with a shape and a dtype, in C order.

    With no dtype it is untyped bytes, which suit any pointer. `access` is what kernels may do:
    `"rw"`, `"r"` or `"w"`. `flags` adds `MemFlags`, and `properties` are `cl_mem_properties`.
    Positions count elements of the flattened buffer. Raises `MemoryError` if it does not fit.
    """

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
        self._describe_storage(access_of(self.flags), self.host_ptr)
        if parent := self.associated_memobject:
            self._place_in(parent._argument, self.offset)

    def _place_in(self, root: Storage, offset: int) -> None:
        ours = self._argument
        ours.root, ours.offset, ours.owner = root.root, offset, root
        self._keeper.avoids_sub_buffers = self._context.platform.name == POCL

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
        self._describe_storage(theirs.kind.access, theirs.kind.alignment)
        self._place_in(root, offset)

    def __getitem__(self, index: Any) -> Region:
        """A rectangle of it, by NumPy's ints and slices, to read, write, fill or copy."""
        return Region.of(self._context._keeper, self._argument, self._shape, self._dtype)[index]

    __iter__ = None

    def _describe(self) -> str:
        wrapped = ", wrapped" if self._argument.host is not None else ""
        return f"{describe(self._dtype)} {self._shape}{wrapped} {super()._describe()}"
