"""Reads and writes a contiguous range of a buffer, each by the quickest safe route."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from cffi_cl._memory.coherence.sub_buffer_copy import original
from cffi_cl._memory.commands import mapping
from cffi_cl._memory.commands.command import OpenMappings, Step, check_unmapped
from cffi_cl._memory.commands.copy import copy_command, hides_from_host, scratch
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.pinned import is_pinned
from cffi_cl._memory.storage import Storage, maps_in_place, writable
from cffi_cl._memory.transfer import host_copies, staging
from cffi_cl._memory.transfer.host_copies import LARGE_BYTES, STAGED_BYTES
from cffi_cl._memory.transfer.host_hazards import may_change
from cffi_cl._process import log
from cffi_cl._process.interrupts import Block, Cleanups, clean_up
from cffi_cl._runtime.event import WaitFor
from cffi_cl._runtime.submission.submitter import Submitter

SNAPSHOT_BYTES = 64 << 10
"""Up to this size a write copies the data and returns, where a larger one waits."""


def steps(function: str, storage: Storage, offset: int, nbytes: int) -> host_copies.Steps:
    def listed(array: HostArray) -> list[Step] | None:
        if not ndarrays.is_plain(array):
            return None
        return [(function, (storage.handle, False, offset, nbytes, ndarrays.pointer_to(array)))]

    return listed


def read(
    submitter: Submitter, storage: Storage, offset: int, out: HostArray, wait_for: WaitFor
) -> None:
    if storage.mover:
        storage, offset, wait_for = original(storage, offset, wait_for)
    if not _copy_specially(submitter, storage, offset, out, wait_for, to_device=False):
        direct = steps("clEnqueueReadBuffer", storage, offset, out.nbytes)
        host_copies.download_now(submitter, storage, direct, out, wait_for)


def write(
    submitter: Submitter, storage: Storage, offset: int, source: HostArray, wait_for: WaitFor
) -> None:
    if storage.mover:
        storage, offset, wait_for = original(storage, offset, wait_for)
    state, nbytes = submitter.context_state, source.nbytes
    is_small = 0 < nbytes <= SNAPSHOT_BYTES and storage.host is None
    if is_small and _has_no_witness(submitter) and not may_change(submitter, source):
        data = ndarrays.plain(source).tobytes()
        step = ("clEnqueueWriteBuffer", (storage.handle, False, offset, nbytes, data))
        try:
            if wait_for or not submitter.queue_state.direct:
                state.queues.unwaited_write = [submitter.enqueue(*step, wait_for)]
            else:
                submitter.submit(*step)
                state.queues.unwaited_write = True
            state.deferred.retire(data, nbytes)
        except BaseException:  # Not `finally`, which an interrupt could cut short.
            state.deferred.retire(data, nbytes)
            raise
        state.deferred.sweep(may_wait=True)
        if len(state.queues) > 1:  # Another thread has made a queue meanwhile.
            submitter.finish()
    elif not _copy_specially(submitter, storage, offset, source, wait_for, to_device=True):
        direct = steps("clEnqueueWriteBuffer", storage, offset, nbytes)
        host_copies.upload_now(submitter, storage, direct, source, wait_for)


def mapped(
    submitter: Submitter,
    storage: Storage,
    offset: int,
    nbytes: int,
    access: str,
    wait_for: WaitFor,
    cleanups: Cleanups,
) -> Iterator[HostArray]:
    """For a `Block`: a range's bytes, in memory that stays valid for as long as the array lives."""
    storage, offset, wait_for = original(storage, offset, wait_for)
    window = mapping.free_window(submitter, storage, offset, nbytes, access)
    if storage.host is not None:
        if access != "r":
            writable(storage)
        submitter.catch_up(wait_for)
        mapping.reserve(submitter, window, access, cleanups)
        yield storage.host[offset : offset + nbytes]
    elif nbytes and maps_in_place(storage, submitter.device):
        for memory in mapping.map_in_place(
            submitter, storage, offset, nbytes, access, wait_for, cleanups
        ):
            mapping.reserve(submitter, window, access, cleanups)
            yield memory
    else:
        # Where the driver would map through a copy, make it one of ours.
        log.debug("a map of %d bytes is a copy", nbytes)
        memory = staging.Staging.of(submitter).for_mapping(submitter, nbytes)
        if access == "w" and nbytes and hides_from_host(submitter.context_state, storage):
            spare = scratch(submitter.context_state, storage, nbytes)
            copy = copy_command(submitter.context_state, window, offset, spare, 0, nbytes)
            read(
                submitter,
                spare,
                0,
                memory,
                [copy.enqueue(submitter, submitter.before_wait(wait_for))],
            )
        else:
            read(submitter, window, offset, memory, wait_for)
        mapping.reserve(submitter, window, access, cleanups)
        yield memory
        clean_up(cleanups)
        if access != "r":
            write(submitter, window, offset, memory, None)


def _has_no_witness(submitter: Submitter) -> bool:
    """Whether only later commands of this queue could tell that a write has not happened yet."""
    queue, state = submitter.queue_state, submitter.context_state
    is_seen = queue.is_lent or state.is_lent or state.attached[OpenMappings]
    return queue.in_order and len(state.queues) == 1 and not is_seen


def _copy_specially(
    submitter: Submitter,
    storage: Storage,
    offset: int,
    array: HostArray,
    wait_for: WaitFor,
    to_device: bool,
) -> bool:
    """Copy by a better route than the driver's own, if there is one."""
    nbytes = array.nbytes
    if not nbytes:
        return False
    if storage.host is not None:
        submitter.catch_up(wait_for)
        _copy(array, storage.host[offset : offset + nbytes], to_device)
        return True
    if submitter.queue_state.restrictions:
        check_unmapped(submitter, [storage], [storage] * to_device)
    device, is_plain = submitter.device, ndarrays.is_plain(array)
    if device.host_unified_memory and (is_plain or nbytes < LARGE_BYTES):
        return False
    if device.host_unified_memory and maps_in_place(storage, device):
        access = "w" if to_device else "r"
        where = (submitter, storage, offset, nbytes, access, wait_for)
        with Block(functools.partial(mapping.map_in_place, *where)) as memory:
            _copy(array, memory, to_device)
        return True
    if nbytes >= (STAGED_BYTES if is_plain else LARGE_BYTES):
        if (is_plain and is_pinned(array)) or array.itemsize > staging.BLOCK_BYTES:
            return False
        return staging.Transfer(submitter, storage.handle, offset, array, to_device).run(wait_for)
    is_small_read = not to_device and nbytes <= SNAPSHOT_BYTES
    if is_small_read and (wait_for or not submitter.queue_state.is_idle):
        return staging.read_small(submitter, storage.handle, offset, array, wait_for)
    return False


def _copy(array: HostArray, memory: HostArray, to_device: bool) -> None:
    typed = memory.view(ndarrays.native(array.dtype)).reshape(array.shape)
    np.copyto(*((typed, array) if to_device else (array, typed)))
