"""Gives overlapping wrapped arguments one device copy, on a device that has to copy."""

from __future__ import annotations

import functools

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._driver.native import NVIDIA
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.wrapped_copy import Mirror, aliased
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.storage import ALIGNED, Storage, kind_of
from cffi_cl._memory.svm import svm_block
from cffi_cl._runtime.lifetime.deferred_release import on_death
from cffi_cl._runtime.submission.submitter import Lane


def merge_overlaps(lane: Lane, uses: list[tuple[Storage, bool]]) -> dict[Storage, Storage]:
    """Stand-ins for the arguments that overlap: windows on one copy of the memory they span."""
    stand_ins = {}
    for group in aliased(uses):
        start = group[0].offset
        nbytes = max(storage.offset + storage.nbytes for storage in group) - start
        span = ndarrays.Foreign(ffi.cast("void *", start), nbytes, [s.host for s in group])
        offsets = [storage.offset - start for storage in group]
        whole, windows = _windows(lane, nbytes, offsets, [storage.nbytes for storage in group])
        mirror = Mirror(whole, np.asarray(span))
        for storage, window in zip(group, windows, strict=True):
            window.shuttle = mirror
            stand_ins[storage] = window
        on_death(mirror, lane.keeper.retire, (whole, span, [w.owner for w in windows]), nbytes)
    return stand_ins


def _windows(
    lane: Lane, nbytes: int, offsets: list[int], sizes: list[int]
) -> tuple[CData, list[Storage]]:
    keeper, device = lane.keeper, lane.device
    made = functools.partial(keeper.create, "MemObject")
    windows = []
    step = device.mem_base_addr_align // 8
    would_overlap = device.vendor_id == NVIDIA and sum(map(bool, offsets)) > 1  # See `excerpts`.
    if all(offset % step == 0 for offset in offsets) and not would_overlap:
        whole = made("clCreateBuffer", lane.context_handle, 0, nbytes, calls.NULL)
        for offset, size in zip(offsets, sizes, strict=True):
            region = (
                c.CL_BUFFER_CREATE_TYPE_REGION,
                calls.new("cl_buffer_region *", [offset, size]),
            )
            handle = made("clCreateSubBuffer", whole, 0, *region) if offset else whole
            windows.append(Storage(handle, kind_of(keeper.identity, "buffer"), size, whole))
            windows[-1].owner = handle
        return whole, windows
    if not device._svm_bits:
        raise ValueError(
            f"wrapped arguments overlap, at byte offsets {offsets}, and {device.name} can share "
            f"memory only at multiples of {step}. Pass one buffer, and the offsets as numbers."
        )
    # Only a pointer into shared virtual memory can start anywhere.
    block = svm_block(keeper, lane.context_handle, 0, nbytes, ALIGNED)
    owned = made("clCreateBuffer", lane.context_handle, c.CL_MEM_USE_HOST_PTR, nbytes, block)
    # The buffer must go before the block under it, and a list lets go of its last item first.
    holding = [block, owned]
    whole = ffi.gc(ffi.cast("cl_mem", owned), lambda _: holding.clear())
    for offset, size in zip(offsets, sizes, strict=True):
        pointer = ffi.cast("char *", block) + offset
        windows.append(Storage(pointer, kind_of(keeper.identity, "svm"), size, whole))
        windows[-1].owner = block
    return whole, windows
