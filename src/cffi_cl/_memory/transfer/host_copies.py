"""Copies between host arrays and the device, for buffers, regions and images alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from cffi_cl._driver.native import NVIDIA
from cffi_cl._memory.commands.command import Command, Step
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import Array
from cffi_cl._memory.pinned import is_pinned
from cffi_cl._memory.storage import Storage
from cffi_cl._memory.transfer.host_hazards import (
    after_downloads,
    is_first_use,
    may_change,
    note_arrival,
    note_written,
)
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.submission.submitter import MARKER, Lane, as_events

Steps: TypeAlias = "Callable[[Array], Sequence[Step] | None]"
"""Gives a transfer's steps, none of which blocks, or None for a layout that it cannot take."""

LARGE_BYTES = 1 << 20
STAGED_BYTES = 16 << 20
"""From this size on, waking threads to share the copying pays."""


def upload(lane: Lane, storage: Storage, steps: Steps, source: Array, wait_for: WaitFor) -> Event:
    """Enqueue a write. The source is kept alive until the device has read it."""
    packed, listed = _fitted(steps, storage, source)
    if packed is not source:
        wait_for = copy_in_turn(lane, packed, source, wait_for)
    elif lane.keeper.downloads and source.size:
        wait_for = after_downloads(lane, ndarrays.address_range(source), as_events(wait_for))
    wait_for = without_blocking(lane, packed, wait_for)
    return with_array(lane, Command(listed, (), [storage]), wait_for, packed)


def with_array(lane: Lane, command: Command, wait_for: WaitFor, *used: Array) -> Event:
    """Enqueue a command that uses the host's arrays, which live until it has ended."""
    keeper = lane.keeper
    keeper.sweep(may_wait=True)
    nbytes = sum([array.nbytes for array in used if is_first_use(keeper, array)])
    try:
        event = command.enqueue(lane, wait_for)
        keeper.retire(used, nbytes)
    except BaseException:  # Not `finally`, which an interrupt could cut short.
        keeper.retire(used, nbytes)
        raise
    return event


def copy_in_turn(lane: Lane, packed: Array, source: Array, wait_for: WaitFor) -> WaitFor:
    """Have the host copy an array when a command would read it. Returns what that waits for."""
    if not may_change(lane, source):
        np.copyto(packed, source)
        return wait_for
    events = after_downloads(lane, ndarrays.address_range(source), as_events(wait_for))
    turn = lane.enqueue(MARKER, (), events)
    return [turn, lane.relay(turn, functools.partial(np.copyto, packed, source))]


def download(lane: Lane, storage: Storage, steps: Steps, out: Array, wait_for: WaitFor) -> Event:
    """Enqueue a read. The destination is kept alive until the device has written it."""
    landing, listed = _fitted(steps, storage, out)
    wait_for = without_blocking(lane, landing, wait_for)
    note_written(lane.keeper, out)
    event = with_array(lane, Command(listed, [storage]), wait_for, landing)
    if landing is not out:
        return finished_by_host(lane, event, out, landing)
    note_arrival(lane, out, event)
    return event


def upload_now(
    lane: Lane, storage: Storage, steps: Steps, source: Array, wait_for: WaitFor
) -> None:
    if not _briefly(lane, storage, steps, source, wait_for):
        upload(lane, storage, steps, source, lane.before_wait(wait_for)).wait()


def download_now(lane: Lane, storage: Storage, steps: Steps, out: Array, wait_for: WaitFor) -> None:
    if _briefly(lane, storage, steps, out, wait_for):
        return
    landing, listed = _fitted(steps, storage, out)
    wait_for = without_blocking(lane, landing, lane.before_wait(wait_for))
    try:
        Command(listed, [storage]).enqueue(lane, wait_for).wait()
    except BaseException:
        lane.keeper.retire(landing, landing.nbytes)
        raise
    if landing is not out:
        np.copyto(out, landing)


def _fitted(steps: Steps, storage: Storage, array: Array) -> tuple[Array, Sequence[Step]]:
    """The array that the driver uses, which is `array` if its layout allows, and the steps."""
    listed = steps(array) if array.size else ()
    # Between a wrap and its own array, drivers scramble the copy or skip it.
    if listed is None or (storage.host is not None and np.may_share_memory(storage.host, array)):
        array = ndarrays.empty(array.shape, ndarrays.native(array.dtype))
        listed = steps(array) or ()
    return array, listed


def _briefly(lane: Lane, storage: Storage, steps: Steps, array: Array, wait_for: WaitFor) -> bool:
    """With nothing ahead of it, a blocking call is brief, and needs no event."""
    track, device = lane.track, lane.device
    if storage.shuttle or storage.host is not None or track.is_lent:
        return False
    # Intel's CPU runtime copies on the calling thread. PoCL would put that to sleep.
    if device.host_unified_memory and (wait_for or not (device._is_intels_cpu and track.is_idle)):
        return False
    if not (0 < array.nbytes < STAGED_BYTES and ndarrays.is_plain(array)):
        return False
    if wait_for or not track.is_idle:
        lane.catch_up(wait_for)
    if not track.direct or lane.keeper.downloads:
        return False
    for function, (memory, _, *rest) in steps(array) or ():
        lane.run_briefly(function, (memory, True, *rest))
    return True


def without_blocking(lane: Lane, array: Array, wait_for: WaitFor) -> WaitFor:
    """A wait list with which enqueueing a transfer of this array does not wait for other commands.

    NVIDIA's driver makes a large transfer of ordinary memory inside the call that enqueues it,
    deaf to Ctrl-C while earlier commands run, unless a user event holds it back.
    """
    if array.nbytes <= LARGE_BYTES or lane.device.vendor_id != NVIDIA or is_pinned(array):
        return wait_for
    events = as_events(wait_for)
    if not events and (lane.track.is_idle or not lane.track.in_order):
        return events
    return [*events, lane.relay(lane.enqueue(MARKER, (), events))]


def finished_by_host(lane: Lane, event: Event, out: Array, landed: Array) -> Event:
    """The event of a read whose last step is the host's copy. The queue waits for that too."""
    note_written(lane.keeper, out)
    copied = lane.relay(event, functools.partial(np.copyto, out, landed))
    last = lane.barrier([event, copied])
    last._timed = event
    note_arrival(lane, out, last)
    return last
