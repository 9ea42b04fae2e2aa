"""Typed, shaped buffers: making them, and other views of their memory."""

from __future__ import annotations

import functools
import math
import weakref
from typing import TYPE_CHECKING, Any, Never, Self

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.buffer_commands import BufferCommands
from cffi_cl._memory.coherence.sub_buffer_copy import Claim, SubBufferCopy, claim
from cffi_cl._memory.coherence.wrapped_copy import WrappedCopy
from cffi_cl._memory.coherence.wrapped_mapping import WrappedMapping
from cffi_cl._memory.commands.copy import allocation_flags
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.aligned import LEAST_ZONED_BYTES, aligned_bytes
from cffi_cl._memory.host.dtypes import DType, describe
from cffi_cl._memory.host.ndarrays import HostArray, Shape
from cffi_cl._memory.memory_object import ACCESS_FLAGS, access_of, check_size, memory_flags
from cffi_cl._memory.region import Region
from cffi_cl._memory.storage import (
    ALIGNED,
    UNWRITTEN,
    Kind,
    Storage,
    alignment_of,
    kind_of,
    rows_of,
)
from cffi_cl._memory.transfer import host_copies, routes
from cffi_cl._memory.transfer.host_hazards import is_first_use, note_written
from cffi_cl._process import log
from cffi_cl._runtime.context import Context, check_context
from cffi_cl._runtime.properties import Properties
from cffi_cl._runtime.queue import Queue

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_INTEGERS = (int, np.integer)
_REGION = ffi.typeof("cl_buffer_region *")
_BLOCKS: weakref.WeakValueDictionary[int, HostArray] = weakref.WeakValueDictionary()
"""By address, for the wrappers that queries and `from_int_ptr` make."""
_NOT_FOR_OUR_MEMORY = c.CL_MEM_ALLOC_HOST_PTR | c.CL_MEM_HOST_NO_ACCESS
_HOST_MAY_NOT_WRITE = c.CL_MEM_HOST_READ_ONLY | c.CL_MEM_HOST_NO_ACCESS


def _layout(
    context: object,
    shape: Shape,
    dtype: DTypeLike | None,
    flags: int,
    alignment: int,
    is_copied: bool,
    is_protected: bool,
    *_: int,
) -> tuple[tuple[int, ...], DType | None, int, int, Kind]:
    """The shape, dtype, size, item size and kind of a buffer."""
    extents, element = ndarrays.layout(shape, dtype)
    typed = None if dtype is None else element
    about = (rows_of(extents), access_of(flags), alignment, is_protected, is_copied)
    kind = kind_of(context, "buffer", typed, *about)
    return extents, typed, math.prod(extents), element.itemsize, kind


_known_layout = functools.lru_cache(maxsize=1024, typed=True)(_layout)


class Buffer(BufferCommands, types=(c.CL_MEM_OBJECT_BUFFER,)):
    """Uninitialised device memory with a shape and a dtype, in C order.

    To start from data, use `Buffer.copy_of` or `Buffer.wrap`. Kernels take a buffer for a `global`
    or `constant` pointer, and check its dtype. In its methods, positions count elements of the
    flattened buffer, and `buffer[2:5, ::2]` is a `Region`.

    Parameters
    ----------
    context
        The context whose queues and kernels will use it.
    shape
        The number of elements, or a tuple as in NumPy. Without a dtype, it counts bytes.
    dtype
        The type of an element. By default the buffer is untyped bytes, which suit any pointer.
    access
        What kernels may do with it: `"rw"`, `"r"` or `"w"`. This does not restrict the host.
    flags
        Further `MemFlags`, such as `HOST_NO_ACCESS`.
    properties
        A dict of `cl_mem_properties`, which needs OpenCL 3.0.

    Raises
    ------
    MemoryError
        If it is larger than `context.max_mem_alloc_size`, or the device has no room.
    TypeError
        If the dtype holds Python objects or is byte-swapped.

    Examples
    --------
    >>> x = cl.Buffer(context, (2, 3), np.float32)
    >>> x.fill(queue, 1.5)
    >>> x.read(queue)
    array([[1.5, 1.5, 1.5],
           [1.5, 1.5, 1.5]], dtype=float32)
    """

    _claim: Claim | None = None

    def __init__(
        self,
        context: Context,
        shape: Shape,
        dtype: DTypeLike | None = None,
        *,
        access: str = "rw",
        flags: int = 0,
        properties: Properties = None,
        **unknown: Never,
    ) -> None:
        check_context(context)
        if unknown or isinstance(dtype, _INTEGERS):
            raise TypeError(
                f"Buffer() got {f'the keyword {min(unknown)}' if unknown else 'an int as dtype'}. "
                'Write Buffer(context, shape, dtype, access="rw"), Buffer(context, nbytes), '
                "Buffer.copy_of(context, array) or Buffer.wrap(context, array)"
            )
        self._allocate(context, shape, dtype, memory_flags(access, flags), properties)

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
        """Make a buffer with the shape, dtype and contents of host data.

        The data is copied before this returns, so no queue is needed.

        Parameters
        ----------
        host
            An array of any layout, or anything else with the buffer protocol, `__array_interface__`
            or DLPack on the CPU. `bytes` give an untyped buffer. A list needs `dtype`.
        dtype
            The type to convert a list to. An array is never converted: use its `astype` first.
        context, access, flags, properties
            As in `Buffer`.

        Examples
        --------
        >>> cl.Buffer.copy_of(context, np.zeros((2, 3), np.float32)).shape
        (2, 3)
        >>> cl.Buffer.copy_of(context, [1, 2, 3], np.float32).read(queue)
        array([1., 2., 3.], dtype=float32)
        """
        check_context(context)
        if dtype is None:
            array, typed = ndarrays.as_array(host)
        else:
            _, asked = ndarrays.layout((), ndarrays.dtype_of_copy(host, dtype))
            array, typed = ndarrays.source_for(host, asked), True
        self, flags = object.__new__(cls), memory_flags(access, flags)
        element = ndarrays.native(array.dtype) if typed else None
        is_direct = array.nbytes < host_copies.LARGE_BYTES or (
            (context._is_cpu or context._is_integrated) and ndarrays.is_plain(array)
        )
        if array.nbytes and (is_direct or flags & _HOST_MAY_NOT_WRITE):
            flags |= c.CL_MEM_COPY_HOST_PTR
            pointer = ndarrays.pointer_to(ndarrays.plain(array))
            self._allocate(context, array.shape, element, flags, properties, pointer)
        else:
            self._allocate(context, array.shape, element, flags, properties)
            with Queue._private(context) as queue:
                routes.write(queue._submitter, self._argument, 0, array, None)
                queue.finish()
        return self

    @classmethod
    def wrap(cls, context: Context, host: object) -> Self:
        """Make a buffer over an array's own memory, which it keeps alive.

        Commands read the array, and once they complete it shows what they wrote: leave it alone in
        between. Nothing is copied on a CPU or an integrated GPU. Elsewhere the data moves around
        every command, so use `copy_of` for data that should stay on the device.

        Parameters
        ----------
        context
            The context whose queues and kernels will use it.
        host
            A C-contiguous array in native byte order, or this raises `ValueError`. A read-only one
            suits only a `const` pointer. Vectors of more than 16 bytes need `aligned_empty`.

        Examples
        --------
        >>> host = np.zeros(3, np.int32)
        >>> cl.Buffer.wrap(context, host).fill(queue, 7)
        >>> queue.finish()
        >>> host
        array([7, 7, 7], dtype=int32)
        """
        check_context(context)
        array, typed = ndarrays.as_array(host)
        if not ndarrays.is_plain(array):
            fault = "in native byte order" if array.flags.c_contiguous else "C-contiguous"
            raise ValueError(f"only an array that is {fault} can be wrapped; use Buffer.copy_of")
        self = object.__new__(cls)
        self._wrap(context, array.shape, array.dtype if typed else None, ndarrays.bytes_of(array))
        return self

    def _lay_out(
        self,
        context: Context,
        shape: Any,
        dtype: Any,
        flags: int,
        alignment: int = ALIGNED,
        is_copied: bool = False,
        is_protected: bool = False,
    ) -> Kind:
        about = (context._state.identity, shape, dtype, flags, alignment, is_copied, is_protected)
        try:
            # Structs of one layout compare equal, whatever they are called.
            layout = _known_layout(*about, id(dtype))
        except TypeError:
            layout = _layout(*about)
        self._shape, self._dtype, self._size, self._itemsize, kind = layout
        return kind

    def _allocate(
        self,
        context: Context,
        shape: Any,
        dtype: Any,
        flags: int,
        properties: Properties = None,
        data: CData = calls.NULL,
    ) -> None:
        kind = self._lay_out(context, shape, dtype, flags)
        check_size(context, nbytes := self._size * self._itemsize)
        block, is_zoned = None, False
        if context._state.check_mode and nbytes:
            is_zoned = context.shares_host_memory and nbytes >= LEAST_ZONED_BYTES
            if not data:
                data = ffi.from_buffer(np.full(nbytes, UNWRITTEN, np.uint8))
                flags |= c.CL_MEM_COPY_HOST_PTR
        if (
            (context._is_integrated or is_zoned)
            and nbytes
            and not flags & _NOT_FOR_OUR_MEMORY
            and properties is None
        ):
            # So that `map` is free, and its array stays valid whatever the driver does.
            block = aligned_bytes(nbytes, is_zoned)
            ffi.memmove(block, data, nbytes if data else 0)
            flags = flags & ~c.CL_MEM_COPY_HOST_PTR | c.CL_MEM_USE_HOST_PTR
            _BLOCKS[calls.address_of(data := ndarrays.pointer_to(block))] = block
        flags |= 0 if data else allocation_flags(context._state)
        # OpenCL has no empty buffer.
        self._create_with(context, "clCreateBuffer", properties, (flags, nbytes or 1, data))
        self._store(kind, nbytes, block).block = block

    def _wrap(self, context: Context, shape: Any, dtype: Any, memory: HostArray) -> None:
        is_written, nbytes = memory.flags.writeable, memory.size
        flags = c.CL_MEM_READ_WRITE if is_written else c.CL_MEM_READ_ONLY
        if not nbytes:
            self._allocate(context, shape, dtype, flags)
            return
        check_size(context, nbytes)
        address = calls.address_of(pointer := ndarrays.pointer_to(memory))
        is_shared = context.shares_host_memory
        if not is_shared and getattr(ndarrays.base_of(memory), "is_shared", False):
            raise ValueError("kernels take shared memory as it is; a wrap would be a second copy")
        is_used = is_shared or WrappedMapping.suits(context, memory)
        alignment = alignment_of(address) if is_used else ALIGNED
        kind = self._lay_out(context, shape, dtype, flags, alignment, not is_shared, not is_written)
        flags |= c.CL_MEM_USE_HOST_PTR * is_used
        self._create(context, "clCreateBuffer", (flags, nbytes, pointer if is_used else calls.NULL))
        storage = self._store(kind, nbytes, memory, is_first_use(context._state, memory))
        storage.root, storage.offset, storage.host = None, address, memory
        if is_written:
            note_written(context._state, memory)
        if not is_used:
            log.debug("a wrapped array of %d bytes is copied around each command", nbytes)
            storage.mover = WrappedCopy(self._handle, memory)
        elif not is_shared:
            handle = context._state.handles.retain(self._NOUN, self._raw)
            storage.mover = WrappedMapping(context, handle, memory)

    def _learn(self) -> None:
        nbytes, address, flags = self.mem_size, self.host_ptr, int(self.flags)
        block, alignment = _BLOCKS.get(address), alignment_of(address)
        # Nothing tells whether the host's memory under it can be written.
        is_protected = access_of(flags) == "r" and bool(address) and block is None
        kind = self._lay_out(self._context, nbytes, None, flags, alignment, False, is_protected)
        self._store(kind, nbytes, block, is_new=False).block = block
        if parent := self.associated_memobject:
            self._place_in(parent._argument, self.offset)

    def _place_in(self, root: Storage, offset: int) -> None:
        ours = self._argument
        ours.root, ours.offset, ours.owner = root.root, offset, root
        ours.block = root.block

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of elements along each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The NumPy type of an element, or None for untyped bytes."""
        return self._dtype

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._size

    @property
    def nbytes(self) -> int:
        """The size of all its elements, in bytes."""
        return self._size * self._itemsize

    # Other views of the same memory

    def new_ref(self) -> Self:
        """Return another wrapper of the same memory, which stays open when this one is closed."""
        return self._alias(self._shape, self._dtype)

    def view(self, dtype: DTypeLike | None) -> Self:
        """Return a buffer over the same bytes with another dtype. Nothing is converted or copied.

        Parameters
        ----------
        dtype
            The new type, or None for untyped bytes. The length of the last axis changes to suit,
            and `ValueError` is raised if its bytes do not divide into such elements.

        Examples
        --------
        >>> cl.Buffer(context, (2, 3), np.float32).view(np.uint8).shape
        (2, 12)
        """
        inner, element = ndarrays.layout((), dtype)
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
        """Return a buffer over the same elements in another shape, in which one size may be -1.

        Examples
        --------
        >>> cl.Buffer(context, 6, np.float32).reshape(-1, 2).shape
        (3, 2)
        """
        blank: Any = np.empty(self._size, np.dtype([]))
        return self._alias(blank.reshape(*shape).shape, self._dtype)

    def _alias(self, shape: tuple[int, ...], dtype: DType | None) -> Self:
        ours = self._argument
        other = self._retained(self._context, ours.handle)
        like = (ACCESS_FLAGS[ours.kind.access], ours.kind.alignment, ours.kind.is_moved)
        kind = other._lay_out(self._context, shape, dtype, *like, ours.kind.is_protected)
        other._claim = self._claim
        borrowed = self._claim or (ours.block if ours.host is None else ours.host)
        theirs = other._store(kind, other.nbytes, borrowed, is_new=False)
        theirs.root, theirs.offset, theirs.owner = ours.root, ours.offset, ours.owner
        theirs.host, theirs.mover, theirs.is_placed = ours.host, ours.mover, ours.is_placed
        theirs.block, theirs.loan = ours.block, ours.loan
        if type(ours.mover) is WrappedCopy and ours.host is not None:
            theirs.mover = WrappedCopy(other._handle, ours.host)
        return other

    def sub_buffer(self, start: int, count: int) -> Self:
        """Return a buffer over a range of this one's elements, which it keeps alive.

        Parameters
        ----------
        start
            The first element, in the flattened buffer. Unless this buffer is wrapped, its offset
            must be a multiple of the device's `mem_base_addr_align`, which counts bits.
        count
            The number of elements.

        Raises
        ------
        ValueError
            If `start` is not aligned. The message gives the step in elements.
        IndexError
            If the range lies outside the buffer.

        Examples
        --------
        >>> x = cl.Buffer.copy_of(context, np.arange(2048))
        >>> x.sub_buffer(1024, 3).read(queue)
        array([1024, 1025, 1026])
        """
        context, ours = self._context, self._argument
        offset, nbytes = self._range(start, count, "buffer")
        other, shape = object.__new__(type(self)), self._part_shape(offset, nbytes)
        if ours.host is not None:
            other._wrap(context, shape, self._dtype, ours.host[offset : offset + nbytes])
        elif not nbytes:
            other._allocate(context, shape, self._dtype, ACCESS_FLAGS[ours.kind.access])
        else:
            other._cut_from(self, shape, offset, nbytes)
        return other

    def _cut_from(self, parent: Buffer, shape: tuple[int, ...], offset: int, nbytes: int) -> None:
        context, theirs = parent._context, parent._argument
        if offset % (step := context._sub_buffer_step):
            count = math.lcm(step, parent._itemsize) // parent._itemsize
            raise ValueError(
                f"a sub-buffer must start at a multiple of {step} bytes ({count} elements) on this "
                f"device, not at byte {offset}. Or pass the whole buffer, and the offset as an int."
            )
        # A sub-buffer cannot have a sub-buffer, so each is cut from the root.
        root, offset = theirs.owner or theirs, theirs.offset + offset
        flags, alignment = ACCESS_FLAGS[theirs.kind.access], theirs.kind.alignment
        if must_be_apart := quirks.OVERLAPPING_SUB_BUFFERS in context._state.quirks:
            self._claim = claim(context, root, offset, nbytes)
        is_copy = must_be_apart and not self._claim
        like = (flags, alignment, is_copy, theirs.kind.is_protected)
        kind = self._lay_out(context, shape, parent._dtype, *like)
        if is_copy:
            log.debug("an overlapping sub-buffer of %d bytes is a copy", nbytes)
            copy = SubBufferCopy.of(context, root, offset, nbytes)
            calls.call(context._api, "clRetainMemObject", copy.handle)
            self._join(context, ffi.cast(self._CTYPE, copy.handle))
            self._store(kind, nbytes, is_new=False).mover = copy
        else:
            region = (c.CL_BUFFER_CREATE_TYPE_REGION, calls.new(_REGION, (offset, nbytes)))
            raw = calls.create(context._api, "clCreateSubBuffer", root.handle, 0, *region)
            self._join(context, raw)
            self._store(kind, nbytes, self._claim, is_new=False)
        self._place_in(root, offset)

    def __getitem__(self, index: Any) -> Region:
        """A rectangle of it, by NumPy's ints and slices, to read, write, fill or copy.

        A kernel takes one that is contiguous, and starts where a `sub_buffer` may.
        """
        whole = Region(self._context._state, self._argument, self._shape, self._dtype)
        whole._buffer = self
        return whole[index]

    __iter__ = None

    def _describe(self) -> str:
        wrapped = ", wrapped" if self._argument.host is not None else ""
        return f"{describe(self._dtype)} {self._shape}{wrapped} {super()._describe()}"
