"""Gives overlapping wrapped arguments one device copy, on a device that has to copy."""

from __future__ import annotations

import functools

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.sub_buffer_copy import bring_to_device
from cffi_cl._memory.coherence.wrapped_copy import WrappedCopy, aliased
from cffi_cl._memory.commands.copy import allocation_flags
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.storage import ALIGNED, Storage, kind_of
from cffi_cl._memory.svm import svm_block
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.submission.submitter import Submitter


def merge_overlaps(
    submitter: Submitter, uses: list[tuple[Storage, bool]]
) -> dict[Storage, Storage]:
    """Stand-ins for the arguments that overlap: windows on one copy of the memory they span."""
    stand_ins = {}
    for group in aliased(uses):
        start = group[0].offset
        nbytes = max(storage.offset + storage.nbytes for storage in group) - start
        span = ndarrays.Foreign(ffi.cast("void *", start), nbytes, [s.host for s in group])
        offsets = [storage.offset - start for storage in group]
        sizes = [storage.nbytes for storage in group]
        whole, windows = windows_on_new_memory(submitter, nbytes, offsets, sizes)
        copy = WrappedCopy(whole, np.asarray(span))
        for storage, window in zip(group, windows, strict=True):
            window.mover = copy
            stand_ins[storage] = window
        on_death(
            copy,
            submitter.context_state.deferred.retire,
            (whole, span, [w.owner for w in windows]),
            nbytes,
        )
    return stand_ins


def windows_on_new_memory(
    submitter: Submitter, nbytes: int, offsets: list[int], sizes: list[int], is_placed: bool = False
) -> tuple[CData, list[Storage]]:
    """A new buffer, and arguments that start at some offsets in it.

    With `is_placed` it is on the device from the start, as it must be if no upload follows.
    """
    state, device = submitter.context_state, submitter.device
    made = functools.partial(state.create, "MemObject")
    windows = []
    step = device.mem_base_addr_align // 8
    would_overlap = quirks.OVERLAPPING_SUB_BUFFERS in device.quirks and sum(map(bool, offsets)) > 1
    if all(offset % step == 0 for offset in offsets) and not would_overlap:
        flags = allocation_flags(state)
        whole = made("clCreateBuffer", submitter.context_handle, flags, nbytes, calls.NULL)
        if is_placed and any(offsets) and quirks.OVERLAPPING_SUB_BUFFERS in device.quirks:
            bring_to_device(Context._adopt(state.api, submitter.context_handle), whole)
        for offset, size in zip(offsets, sizes, strict=True):
            region = calls.new("cl_buffer_region *", [offset, size])
            cut = ("clCreateSubBuffer", whole, 0, c.CL_BUFFER_CREATE_TYPE_REGION, region)
            handle = made(*cut) if offset else whole
            windows.append(Storage(handle, kind_of(state.identity, "buffer"), size, whole))
            windows[-1].offset, windows[-1].owner = offset, handle
        return whole, windows
    if not device._svm_bits:
        raise ValueError(
            f"wrapped arguments overlap, at byte offsets {offsets}, and {device.name} can share "
            f"memory only at multiples of {step}. Pass one buffer, and the offsets as numbers."
        )
    # Only a pointer into shared virtual memory can start anywhere.
    block = svm_block(state, submitter.context_handle, 0, nbytes, ALIGNED)
    owned = made("clCreateBuffer", submitter.context_handle, c.CL_MEM_USE_HOST_PTR, nbytes, block)
    # The buffer must go before the block under it, and a list lets go of its last item first.
    holding = [block, owned]
    whole = ffi.gc(ffi.cast("cl_mem", owned), lambda _: holding.clear())
    for offset, size in zip(offsets, sizes, strict=True):
        pointer = ffi.cast("char *", block) + offset
        windows.append(Storage(pointer, kind_of(state.identity, "svm"), size, whole))
        windows[-1].offset, windows[-1].owner = offset, block
    return whole, windows
