"""Maps device memory into the host's address space."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._generated import constants as c
from cffi_cl._memory.commands.command import OpenMappings, check_unmapped
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.storage import Storage
from cffi_cl._process.interrupts import Cleanups, clean_up
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.submission.submitter import Submitter, receipt
from cffi_cl.errors import InvalidOperation, InvalidValue

# "w" does not invalidate: what the user leaves unwritten keeps its value.
MAP_FLAGS = {"r": c.CL_MAP_READ, "w": c.CL_MAP_WRITE, "rw": c.CL_MAP_READ | c.CL_MAP_WRITE}


def check_access(access: str) -> None:
    if access not in MAP_FLAGS:
        raise ValueError(f'access is "r", "w" or "rw", not {access!r}')


def address_of(submitter: Submitter, storage: Storage, wait_for: WaitFor) -> tuple[CData, Event]:
    """Where a device that shares the host's memory has a buffer's bytes once the event ends."""
    pointer, event = submitter.enqueue_map(
        (storage.handle, False, 0, 0, storage.nbytes or 1), wait_for
    )
    return pointer, submitter.enqueue("clEnqueueUnmapMemObject", (storage.handle, pointer), [event])


def map_in_place(
    submitter: Submitter,
    storage: Storage,
    offset: int,
    nbytes: int,
    access: str,
    wait_for: WaitFor,
    cleanups: Cleanups,
) -> Iterator[HostArray]:
    """For a `Block`: a buffer's own bytes, where it `maps_in_place`.

    There the mapping is the buffer's storage, which the array keeps alive, so the array stays
    harmless afterwards.
    """
    after = submitter.before_wait(wait_for)
    arguments = (storage.handle, False, MAP_FLAGS[access], offset, nbytes)
    try:
        pointer, event = submitter.enqueue_map(arguments, after)
    except InvalidValue:  # Intel's word for it. The range and the access have been checked.
        message = f"the buffer's CL_MEM_HOST_* flags do not allow a map with access={access!r}"
        raise InvalidOperation(message, code=c.CL_INVALID_OPERATION) from None
    out, unmapped = receipt(), []

    def enqueue_unmap() -> None:
        if not out[0]:
            after = None if submitter.queue_state.in_order or event.done else [event]
            step = ("clEnqueueUnmapMemObject", (storage.handle, pointer))
            unmapped.append(submitter.enqueue(*step, after, out=out))

    cleanups.append(enqueue_unmap)
    event.wait()
    yield np.asarray(ndarrays.Foreign(pointer, nbytes, storage))
    clean_up(cleanups)
    # No other queue may use it while it is mapped. A lone queue orders its own commands.
    if len(submitter.context_state.queues) > 1 or not submitter.queue_state.in_order:
        unmapped[0].wait()


def reserve(submitter: Submitter, window: Storage, access: str, cleanups: Cleanups) -> None:
    """Refuse commands that would clash with a mapping, until the cleanups have run."""
    state, key = submitter.context_state, object()

    def release() -> None:
        state.attached[OpenMappings].pop(key, None)
        state.queues.restrictions.pop(key, None)
        submitter.queue_state.refresh()  # Other queues find out as they go.

    cleanups.append(release)
    state.attached[OpenMappings][key] = (window, access != "r")
    state.queues.restrict(key)


def free_window(
    submitter: Submitter, storage: Storage, offset: int, nbytes: int, access: str
) -> Storage:
    """The storage as if it were only this range, which must clash with no open mapping."""
    check_access(access)
    window = storage
    if nbytes != storage.nbytes:
        window = Storage(storage.handle, storage.kind, nbytes, storage.root)
        window.offset, window.owner = storage.offset + offset, storage
    if submitter.queue_state.restrictions:
        check_unmapped(submitter, [window], [window] * (access != "r"))
    return window
