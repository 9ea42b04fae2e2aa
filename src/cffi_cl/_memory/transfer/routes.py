"""Reads and writes a contiguous range of a buffer, each by the quickest safe route."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from cffi_cl._memory.coherence.sub_buffer_copy import original
from cffi_cl._memory.commands import mapping
from cffi_cl._memory.commands.command import Step, check_unmapped
from cffi_cl._memory.commands.copy import copy_command, hides_from_host, scratch
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import Array
from cffi_cl._memory.pinned import is_pinned
from cffi_cl._memory.storage import Storage, writable
from cffi_cl._memory.transfer import host_copies, staging
from cffi_cl._memory.transfer.host_copies import LARGE_BYTES, STAGED_BYTES
from cffi_cl._memory.transfer.host_hazards import may_change
from cffi_cl._process.interrupts import Block, Cleanups, clean_up
from cffi_cl._runtime.event import WaitFor
from cffi_cl._runtime.submission.submitter import Lane

SNAPSHOT_BYTES = 64 << 10
"""Up to this size a write copies the data and returns, where a larger one waits."""


def steps(function: str, storage: Storage, offset: int, nbytes: int) -> host_copies.Steps:
    def listed(array: Array) -> list[Step] | None:
        if not ndarrays.is_plain(array):
            return None
        return [(function, (storage.handle, False, offset, nbytes, ndarrays.pointer_to(array)))]

    return listed


def read(lane: Lane, storage: Storage, offset: int, out: Array, wait_for: WaitFor) -> None:
    if storage.shuttle:
        storage, offset, wait_for = original(storage, offset, wait_for)
    if not _copy_specially(lane, storage, offset, out, wait_for, to_device=False):
        direct = steps("clEnqueueReadBuffer", storage, offset, out.nbytes)
        host_copies.download_now(lane, storage, direct, out, wait_for)


def write(lane: Lane, storage: Storage, offset: int, source: Array, wait_for: WaitFor) -> None:
    if storage.shuttle:
        storage, offset, wait_for = original(storage, offset, wait_for)
    keeper, nbytes = lane.keeper, source.nbytes
    is_small = 0 < nbytes <= SNAPSHOT_BYTES and storage.host is None
    if is_small and _has_no_witness(lane) and not may_change(lane, source):
        data = ndarrays.plain(source).tobytes()
        step = ("clEnqueueWriteBuffer", (storage.handle, False, offset, nbytes, data))
        try:
            if wait_for or not lane.track.direct:
                keeper.unwaited_write = [lane.enqueue(*step, wait_for)]
            else:
                lane.submit(*step)
                keeper.unwaited_write = True
            keeper.retire(data, nbytes)
        except BaseException:  # Not `finally`, which an interrupt could cut short.
            keeper.retire(data, nbytes)
            raise
        keeper.sweep(may_wait=True)
        if len(keeper.tracks) > 1:  # Another thread has made a queue meanwhile.
            lane.finish()
    elif not _copy_specially(lane, storage, offset, source, wait_for, to_device=True):
        direct = steps("clEnqueueWriteBuffer", storage, offset, nbytes)
        host_copies.upload_now(lane, storage, direct, source, wait_for)


def mapped(
    lane: Lane,
    storage: Storage,
    offset: int,
    nbytes: int,
    access: str,
    wait_for: WaitFor,
    cleanups: Cleanups,
) -> Iterator[Array]:
    """For a `Block`: a range's bytes, in memory that stays valid for as long as the array lives."""
    storage, offset, wait_for = original(storage, offset, wait_for)
    window = mapping.free_window(lane, storage, offset, nbytes, access)
    if storage.host is not None:
        if access != "r":
            writable(storage)
        lane.catch_up(wait_for)
        mapping.reserve(lane, window, access, cleanups)
        yield storage.host[offset : offset + nbytes]
    elif nbytes and lane.device.shares_host_memory:
        for memory in mapping.map_in_place(
            lane, storage, offset, nbytes, access, wait_for, cleanups
        ):
            mapping.reserve(lane, window, access, cleanups)
            yield memory
    else:
        # Where the driver would map through a copy, make it one of ours.
        memory = staging.Staging.of(lane).for_mapping(lane, nbytes)
        if access == "w" and nbytes and hides_from_host(lane.keeper, storage):
            spare = scratch(lane.keeper, storage, nbytes)
            copy = copy_command(lane.keeper, window, offset, spare, 0, nbytes)
            read(lane, spare, 0, memory, [copy.enqueue(lane, lane.before_wait(wait_for))])
        else:
            read(lane, window, offset, memory, wait_for)
        mapping.reserve(lane, window, access, cleanups)
        yield memory
        clean_up(cleanups)
        if access != "r":
            write(lane, window, offset, memory, None)


def _has_no_witness(lane: Lane) -> bool:
    """Whether only later commands of this queue could tell that a write has not happened yet."""
    track, keeper = lane.track, lane.keeper
    is_lent = track.is_lent or keeper.is_lent
    return track.in_order and len(keeper.tracks) == 1 and not is_lent and not keeper.mappings


def _copy_specially(
    lane: Lane, storage: Storage, offset: int, array: Array, wait_for: WaitFor, to_device: bool
) -> bool:
    """Copy by a better route than the driver's own, if there is one."""
    nbytes = array.nbytes
    if not nbytes:
        return False
    if storage.host is not None:
        lane.catch_up(wait_for)
        _copy(array, storage.host[offset : offset + nbytes], to_device)
        return True
    if lane.keeper.mappings:
        check_unmapped(lane, [storage], [storage] * to_device)
    device = lane.device
    if device.host_unified_memory:
        if nbytes < LARGE_BYTES or ndarrays.is_plain(array) or not device.shares_host_memory:
            return False
        access = "w" if to_device else "r"
        where = (lane, storage, offset, nbytes, access, wait_for)
        with Block(functools.partial(mapping.map_in_place, *where)) as memory:
            _copy(array, memory, to_device)
        return True
    is_plain = ndarrays.is_plain(array)
    if nbytes >= (STAGED_BYTES if is_plain else LARGE_BYTES):
        if (is_plain and is_pinned(array)) or array.itemsize > staging.BLOCK_BYTES:
            return False
        return staging.Transfer(lane, storage.handle, offset, array, to_device).run(wait_for)
    is_small_read = not to_device and nbytes <= SNAPSHOT_BYTES
    if is_small_read and (wait_for or not lane.track.is_idle):
        return staging.read_small(lane, storage.handle, offset, array, wait_for)
    return False


def _copy(array: Array, memory: Array, to_device: bool) -> None:
    typed = memory.view(ndarrays.native(array.dtype)).reshape(array.shape)
    np.copyto(*((typed, array) if to_device else (array, typed)))
