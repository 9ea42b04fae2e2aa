"""Where a buffer's bytes lie: in new memory, in a wrapped array, or in another buffer."""

from __future__ import annotations

import functools
import math
import weakref
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.sub_buffer_copy import Claim, SubBufferCopy, claim
from cffi_cl._memory.coherence.wrapped_copy import WrappedCopy
from cffi_cl._memory.coherence.wrapped_mapping import WrappedMapping
from cffi_cl._memory.commands.copy import allocation_flags
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.aligned import LEAST_ZONED_BYTES, aligned_bytes
from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import HostArray, Shape
from cffi_cl._memory.memory_object import ACCESS_FLAGS, MemoryObject, access_of, check_size
from cffi_cl._memory.storage import (
    ALIGNED,
    UNWRITTEN,
    Kind,
    Storage,
    alignment_of,
    kind_of,
    rows_of,
)
from cffi_cl._memory.transfer.host_hazards import is_first_use, note_written
from cffi_cl._process import log
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.properties import Properties

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_REGION = ffi.typeof("cl_buffer_region *")
_BLOCKS: weakref.WeakValueDictionary[int, HostArray] = weakref.WeakValueDictionary()
"""By address, for the wrappers that queries and `from_int_ptr` make."""
_READ_ONLY: weakref.WeakValueDictionary[CData, HostArray] = weakref.WeakValueDictionary()
"""For those too, by handle, the wrapped arrays that a command must never write."""
_NOT_FOR_OUR_MEMORY = c.CL_MEM_ALLOC_HOST_PTR | c.CL_MEM_HOST_NO_ACCESS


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


class BufferMemory(MemoryObject):
    """The part of `Buffer` that makes its handle and its `Storage`."""

    _shape: tuple[int, ...]
    _dtype: DType | None
    _size: int
    _itemsize: int
    _claim: Claim | None = None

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
        elif is_shared:
            _READ_ONLY[self._raw] = memory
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
        host = _READ_ONLY.get(self._raw) if is_protected else None
        storage = self._store(kind, nbytes, block if host is None else host, is_new=False)
        storage.block = block
        if host is not None and ndarrays.address_range(host) == (address, address + nbytes):
            storage.root, storage.offset, storage.host = None, address, host
        elif parent := self.associated_memobject:
            self._place_in(parent._argument, self.offset)

    def _place_in(self, root: Storage, offset: int) -> None:
        ours = self._argument
        ours.root, ours.offset, ours.owner = root.root, offset, root
        ours.block = root.block

    def _alias(self, shape: tuple[int, ...], dtype: DType | None) -> Self:
        ours = self._argument
        other = self._retained(self._context, ours.handle)
        like = (ACCESS_FLAGS[ours.kind.access], ours.kind.alignment, ours.kind.is_moved)
        kind = other._lay_out(self._context, shape, dtype, *like, ours.kind.is_protected)
        other._claim = self._claim
        borrowed = self._claim or (ours.block if ours.host is None else ours.host)
        theirs = other._store(kind, other._size * other._itemsize, borrowed, is_new=False)
        theirs.root, theirs.offset, theirs.owner = ours.root, ours.offset, ours.owner
        theirs.host, theirs.mover, theirs.is_placed = ours.host, ours.mover, ours.is_placed
        theirs.block, theirs.loan = ours.block, ours.loan
        if type(ours.mover) is WrappedCopy and ours.host is not None:
            theirs.mover = WrappedCopy(other._handle, ours.host)
        return other

    def _cut_from(
        self, parent: BufferMemory, shape: tuple[int, ...], offset: int, nbytes: int
    ) -> None:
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
