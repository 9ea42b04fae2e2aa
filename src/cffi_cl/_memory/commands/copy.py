"""Copies on the device. OpenCL refuses or scrambles overlapping ones; these go as NumPy's do."""

from __future__ import annotations

from cffi_cl._driver.calls import NULL, query_value
from cffi_cl._generated.constants import CL_MEM_CONTEXT, CL_MEM_FLAGS, CL_MEM_HOST_WRITE_ONLY
from cffi_cl._memory.commands.command import Command
from cffi_cl._memory.storage import Storage, kind_of
from cffi_cl._runtime.lifetime.deferred_release import Keeper, on_death

_COPY = "clEnqueueCopyBuffer"


def copy_command(
    keeper: Keeper,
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
    between = scratch(keeper, source, nbytes)
    steps = [
        (_COPY, (source.handle, between.handle, source_offset, 0, nbytes)),
        (_COPY, (between.handle, dest.handle, 0, dest_offset, nbytes)),
    ]
    return Command(steps, [source], [dest, between])


def located(keeper: Keeper, buffer: Storage) -> tuple[Storage, int]:
    """The buffer and offset by which to name one in a rectangle copy or an image copy.

    Given a sub-buffer there, PoCL 3.1 crashes.
    """
    if keeper.avoids_sub_buffers and buffer.owner and not buffer.shuttle:
        return buffer.owner, buffer.offset
    return buffer, 0


def check_same_context(source: Storage, dest: Storage) -> None:
    if source.kind.context is not dest.kind.context:
        raise ValueError("the destination belongs to another context than the source")


def hides_from_host(keeper: Keeper, storage: Storage) -> bool:
    """Whether the host may write it but not read it, so that only a copy shows what it holds."""
    flags = query_value(keeper.api, "clGetMemObjectInfo", "cl_ulong", storage.handle, CL_MEM_FLAGS)
    return bool(flags & CL_MEM_HOST_WRITE_ONLY)


def scratch(keeper: Keeper, beside: Storage, nbytes: int) -> Storage:
    """Temporary device memory in the context of `beside`."""
    api = keeper.api
    context = query_value(api, "clGetMemObjectInfo", "cl_context", beside.handle, CL_MEM_CONTEXT)
    handle = keeper.create(
        "MemObject", "clCreateBuffer", context, keeper.allocation_flags, nbytes, NULL
    )
    storage = Storage(handle, kind_of(keeper.identity, "buffer"), nbytes, handle)
    on_death(storage, keeper.retire, storage.handle, nbytes)
    return storage
