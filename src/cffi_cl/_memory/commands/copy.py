"""Copies on the device. OpenCL refuses or scrambles overlapping ones; these go as NumPy's do."""

from __future__ import annotations

from cffi_cl._driver import quirks
from cffi_cl._driver.calls import NULL, query_value
from cffi_cl._generated import constants as c
from cffi_cl._memory.commands.command import Command
from cffi_cl._memory.storage import Storage, kind_of
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.lifetime.finalizers import on_death

_COPY = "clEnqueueCopyBuffer"


def copy_command(
    state: ContextState,
    source: Storage,
    source_offset: int,
    dest: Storage,
    dest_offset: int,
    nbytes: int,
) -> Command:
    check_same_context(source, dest)
    if not nbytes:
        return Command(())
    if source.root != dest.root or not source.overlaps(
        source_offset, source_offset + nbytes, dest, dest_offset, dest_offset + nbytes
    ):
        step = (_COPY, (source.handle, dest.handle, source_offset, dest_offset, nbytes))
        return Command([step], [source], [dest])
    between = scratch(state, source, nbytes)
    steps = [
        (_COPY, (source.handle, between.handle, source_offset, 0, nbytes)),
        (_COPY, (between.handle, dest.handle, 0, dest_offset, nbytes)),
    ]
    return Command(steps, [source], [dest, between])


def located(state: ContextState, buffer: Storage) -> tuple[Storage, int]:
    """The buffer and offset by which to name one in a rectangle copy or an image copy."""
    if quirks.SUB_BUFFER_IN_COPY in state.quirks and buffer.owner and not buffer.mover:
        return buffer.owner, buffer.offset
    return buffer, 0


def check_same_context(source: Storage, dest: Storage) -> None:
    if source.kind.context is not dest.kind.context:
        raise ValueError("the destination belongs to another context than the source")


def hides_from_host(state: ContextState, storage: Storage) -> bool:
    """Whether the host may write it but not read it, so that only a copy shows what it holds."""
    flags = query_value(state.api, "clGetMemObjectInfo", "cl_ulong", storage.handle, c.CL_MEM_FLAGS)
    return bool(flags & c.CL_MEM_HOST_WRITE_ONLY)


def allocation_flags(state: ContextState) -> int:
    """What a new buffer or image with no contents adds to its flags."""
    return c.CL_MEM_ALLOC_HOST_PTR * (quirks.LATE_ALLOCATION in state.quirks)


def scratch(state: ContextState, beside: Storage, nbytes: int) -> Storage:
    """Temporary device memory in the context of `beside`."""
    api = state.api
    context = query_value(api, "clGetMemObjectInfo", "cl_context", beside.handle, c.CL_MEM_CONTEXT)
    handle = state.create(
        "MemObject", "clCreateBuffer", context, allocation_flags(state), nbytes, NULL
    )
    storage = Storage(handle, kind_of(state.identity, "buffer"), nbytes, handle)
    on_death(storage, state.deferred.retire, storage.handle, nbytes)
    return storage
