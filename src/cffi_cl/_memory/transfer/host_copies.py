"""Copies between host arrays and the device, for buffers, regions and images alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from cffi_cl._driver import quirks
from cffi_cl._memory.commands.command import Command, Step
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.pinned import is_pinned
from cffi_cl._memory.storage import Storage
from cffi_cl._memory.transfer import host_hazards as hazards
from cffi_cl._process import log
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.submission.submitter import MARKER, Submitter, as_events

Steps: TypeAlias = "Callable[[HostArray], Sequence[Step] | None]"
"""Gives a transfer's steps, none of which blocks, or None for a layout that it cannot take."""

LARGE_BYTES = 1 << 20
STAGED_BYTES = 16 << 20
"""From this size on, waking threads to share the copying pays."""


def upload(
    submitter: Submitter, storage: Storage, steps: Steps, source: HostArray, wait_for: WaitFor
) -> Event:
    """Enqueue a write. The source is kept alive until the device has read it."""
    packed, listed = _fitted(steps, storage, source)
    wait_for = copy_in_turn(submitter, packed, source, wait_for)
    wait_for = without_blocking(submitter, packed, wait_for)
    return with_array(submitter, Command(listed, (), [storage]), wait_for, packed)


def with_array(
    submitter: Submitter, command: Command, wait_for: WaitFor, *used: HostArray
) -> Event:
    """Enqueue a command that uses the host's arrays, which live until it has ended."""
    state = submitter.context_state
    state.deferred.sweep(may_wait=True)
    nbytes = sum([array.nbytes for array in used if hazards.is_first_use(state, array)])
    try:
        event = command.enqueue(submitter, wait_for)
        state.deferred.retire(used, nbytes)
    except BaseException:  # Not `finally`, which an interrupt could cut short.
        state.deferred.retire(used, nbytes)
        raise
    return event


def copy_in_turn(
    submitter: Submitter, packed: HostArray, source: HostArray, wait_for: WaitFor
) -> WaitFor:
    """What a command that reads `packed` waits for. Unless that is `source`, the host fills it."""
    if packed is source:
        return hazards.after_downloads(submitter, source, wait_for)
    if not hazards.may_change(submitter, source):
        np.copyto(packed, source)
        return wait_for
    turn = submitter.enqueue(MARKER, (), hazards.after_downloads(submitter, source, wait_for))
    return [turn, submitter.relay(turn, functools.partial(np.copyto, packed, source))]


def download(
    submitter: Submitter, storage: Storage, steps: Steps, out: HostArray, wait_for: WaitFor
) -> Event:
    """Enqueue a read. The destination is kept alive until the device has written it."""
    landing, listed = _fitted(steps, storage, out)
    wait_for = without_blocking(submitter, landing, wait_for)
    hazards.note_written(submitter.context_state, out)
    event = with_array(submitter, Command(listed, [storage]), wait_for, landing)
    if landing is not out:
        return finished_by_host(submitter, event, out, landing)
    hazards.note_host_write(submitter, out, event)
    return event


def upload_now(
    submitter: Submitter, storage: Storage, steps: Steps, source: HostArray, wait_for: WaitFor
) -> None:
    if not _briefly(submitter, storage, steps, source, wait_for):
        upload(submitter, storage, steps, source, submitter.before_wait(wait_for)).wait()


def download_now(
    submitter: Submitter, storage: Storage, steps: Steps, out: HostArray, wait_for: WaitFor
) -> None:
    if _briefly(submitter, storage, steps, out, wait_for):
        return
    landing, listed = _fitted(steps, storage, out)
    wait_for = without_blocking(submitter, landing, submitter.before_wait(wait_for))
    try:
        Command(listed, [storage]).enqueue(submitter, wait_for).wait()
    except BaseException:
        submitter.context_state.deferred.retire(landing, landing.nbytes)
        raise
    if landing is not out:
        np.copyto(out, landing)


def _fitted(steps: Steps, storage: Storage, array: HostArray) -> tuple[HostArray, Sequence[Step]]:
    """The array that the driver uses, which is `array` if its layout allows, and the steps."""
    listed = steps(array) if array.size else ()
    # Between a wrap and its own array, drivers scramble the copy or skip it.
    if listed is None or (storage.host is not None and np.may_share_memory(storage.host, array)):
        log.debug("an array of %d bytes is packed by the host on its way", array.nbytes)
        array = ndarrays.empty(array.shape, ndarrays.native(array.dtype))
        listed = steps(array) or ()
    return array, listed


def _briefly(
    submitter: Submitter, storage: Storage, steps: Steps, array: HostArray, wait_for: WaitFor
) -> bool:
    """With nothing ahead of it, a blocking call is brief, and needs no event."""
    queue_state, device = submitter.queue_state, submitter.device
    if storage.mover or storage.host is not None or queue_state.is_lent:
        return False
    is_quick = quirks.COPIES_ON_CALLER in device.quirks and queue_state.is_idle and not wait_for
    if device.host_unified_memory and not is_quick:
        return False
    if not (0 < array.nbytes < STAGED_BYTES and ndarrays.is_plain(array)):
        return False
    if wait_for or not queue_state.is_idle:
        submitter.catch_up(wait_for)
    if not queue_state.direct or hazards.has_downloads(submitter):
        return False
    for function, (memory, _, *rest) in steps(array) or ():
        submitter.run_briefly(function, (memory, True, *rest))
    return True


def without_blocking(submitter: Submitter, array: HostArray, wait_for: WaitFor) -> WaitFor:
    """A wait list with which enqueueing a transfer of this array waits for no other command."""
    may_block = quirks.LARGE_TRANSFERS_BLOCK in submitter.device.quirks
    if not may_block or array.nbytes <= LARGE_BYTES or is_pinned(array):
        return wait_for
    events = as_events(wait_for)
    if not events and (submitter.queue_state.is_idle or not submitter.queue_state.in_order):
        return events
    return [*events, submitter.relay(submitter.enqueue(MARKER, (), events))]


def finished_by_host(
    submitter: Submitter, event: Event, out: HostArray, landed: HostArray
) -> Event:
    """The event of a read whose last step is the host's copy. The queue waits for that too."""
    hazards.note_written(submitter.context_state, out)
    copied = submitter.relay(event, functools.partial(np.copyto, out, landed))
    last = submitter.barrier([event, copied])
    last._timed = event
    hazards.note_host_write(submitter, out, last)
    return last
