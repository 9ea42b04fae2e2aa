"""Copies between host arrays and the device, for buffers, regions and images alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._memory import arrays
from cffi_cl._memory.arrays import Array
from cffi_cl._memory.commands import Command, Step
from cffi_cl._memory.pinned import is_pinned
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.device import NVIDIA
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.lane import BARRIER, MARKER, Lane, as_events

Steps: TypeAlias = "Callable[[CData], Sequence[Step]]"
"""Gives a transfer's steps for a pointer to contiguous host memory."""


LARGE_BYTES = 1 << 20


class Download(NamedTuple):
    event: Event
    source: object


def upload(lane: Lane, storage: Storage, steps: Steps, source: Array, wait_for: WaitFor) -> Event:
    """Enqueue a write. The source is kept alive until the device has read it."""
    source = arrays.plain(source)
    if lane.keeper.downloads and source.size:
        wait_for = after_downloads(lane, arrays.address_range(source), as_events(wait_for))
    wait_for = without_blocking(lane, source, wait_for)
    try:
        return _command(steps, source, writes=[storage]).enqueue(lane, wait_for)
    finally:
        lane.keeper.retire(source, source.nbytes)


def download(lane: Lane, storage: Storage, steps: Steps, out: Array, wait_for: WaitFor) -> Event:
    """Enqueue a read. The destination is kept alive until the device has written it."""
    landing = _landing_for(out)
    wait_for = without_blocking(lane, landing, wait_for)
    try:
        event = _command(steps, landing, reads=[storage]).enqueue(lane, wait_for)
    finally:
        lane.keeper.retire(landing, landing.nbytes)
    if landing is not out:
        return finished_by_host(lane, event, functools.partial(np.copyto, out, landing))
    if out.size and lane.device.kind != "cpu":
        note_download(lane, arrays.address_range(out), Download(event.new_ref(), None))
    return event


def upload_now(
    lane: Lane, storage: Storage, steps: Steps, source: Array, wait_for: WaitFor
) -> None:
    lane.wait(upload(lane, storage, steps, source, lane.before_wait(wait_for)))


def download_now(lane: Lane, storage: Storage, steps: Steps, out: Array, wait_for: WaitFor) -> None:
    landing = _landing_for(out)
    wait_for = without_blocking(lane, landing, lane.before_wait(wait_for))
    try:
        lane.wait(_command(steps, landing, [storage]).enqueue(lane, wait_for))
    except BaseException:
        lane.keeper.retire(landing, landing.nbytes)
        raise
    if landing is not out:
        np.copyto(out, landing)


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


def finished_by_host(lane: Lane, event: Event, action: Callable[[], object]) -> Event:
    """The event of a command whose last step is the host's. The queue waits for that too."""
    last = lane.enqueue(BARRIER, (), [event, lane.relay(event, action)])
    last._timed = event
    return last


def _landing_for(out: Array) -> Array:
    """The array that the driver fills: `out` itself, if its layout allows."""
    return out if arrays.is_plain(out) else np.empty(out.shape, arrays.native(out.dtype))


def _command(
    steps: Steps, array: Array, reads: Sequence[Storage] = (), writes: Sequence[Storage] = ()
) -> Command:
    return Command(steps(arrays.pointer_to(array)) if array.size else (), reads, writes)


# NVIDIA's driver copies a small download into the host's array some time after it has let the
# next command start, so an upload that follows it in the queue can read stale bytes.


def note_download(lane: Lane, span: tuple[int, int], pending: Download) -> None:
    downloads = lane.keeper.downloads
    downloads.pop(span, None)
    for other, earlier in list(downloads.items())[:2]:  # More leave than come, so it stays small.
        if earlier.event.done:
            downloads.pop(other, None)
    downloads[span] = pending


def pending_downloads(lane: Lane, span: tuple[int, int]) -> list[Download]:
    """The unfinished downloads into a range of host memory, oldest first."""
    start, stop = span
    downloads = lane.keeper.downloads.copy()
    overlapping = [d for (low, high), d in downloads.items() if low < stop and start < high]
    return [pending for pending in overlapping if not pending.event.done]


def after_downloads(lane: Lane, span: tuple[int, int], wait_for: list[Event]) -> list[Event]:
    """A wait list that also holds an upload until earlier downloads into its source have landed."""
    return wait_for + [lane.relay(pending.event) for pending in pending_downloads(lane, span)]
