"""Typed, shaped buffers: the ways to make one, and other views of its memory."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Never, Self

import numpy as np

from cffi_cl._generated import constants as c
from cffi_cl._memory.buffer_commands import BufferCommands
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.dtypes import describe
from cffi_cl._memory.host.ndarrays import Shape
from cffi_cl._memory.memory_object import ACCESS_FLAGS, memory_flags
from cffi_cl._memory.region import Region
from cffi_cl._memory.transfer import host_copies, routes
from cffi_cl._runtime.context import Context, check_context
from cffi_cl._runtime.properties import Properties
from cffi_cl._runtime.queue import Queue

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_INTEGERS = (int, np.integer)
_HOST_MAY_NOT_WRITE = c.CL_MEM_HOST_READ_ONLY | c.CL_MEM_HOST_NO_ACCESS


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
