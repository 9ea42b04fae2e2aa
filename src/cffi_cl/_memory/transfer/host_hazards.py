"""What pending commands write in the host's memory.

NVIDIA's driver copies a small download into the host's array some time after it has let the next
command start, so an upload that follows it in the queue can read stale bytes.

Downloads are filed by the power of two above their length and by their address in such units, so
that a search takes no longer for there being many others.
"""

from __future__ import annotations

import itertools
import weakref
from typing import NamedTuple

import numpy as np

from cffi_cl._memory.host.ndarrays import HostArray, address_range
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.lifetime.weak_set import WeakSet
from cffi_cl._runtime.submission.submitter import Submitter, as_events

Span = tuple[int, int]

_MOST_COMPARED = 64
_serials = itertools.count()


class Download(NamedTuple):
    serial: int
    span: Span
    event: Event
    source: object


class _Filed(list[Download]):
    """It is retired, and so leaves the table once its downloads have ended."""


class HostHazards:
    """One context's."""

    def __init__(self) -> None:
        self.downloads = weakref.WeakValueDictionary[tuple[int, int], _Filed]()
        self.scales: set[int] = set()
        self.owners, self.borrowers = WeakSet[HostArray](), WeakSet[HostArray]()
        """The arrays that commands write: those that own their memory, and the others."""
        self.counted = WeakSet[HostArray]()
        """The arrays whose size has been counted as retired."""


def note_download(submitter: Submitter, span: Span, event: Event, source: object = None) -> None:
    hazards, scale = submitter.context_state.attached[HostHazards], (span[1] - span[0]).bit_length()
    hazards.scales.add(scale)
    key = (scale, span[0] >> scale)
    others = [d for d in hazards.downloads.get(key, ()) if d.span != span and not d.event.done]
    filed = hazards.downloads[key] = _Filed(
        [*others, Download(next(_serials), span, event, source)]
    )
    submitter.context_state.deferred.retire(filed, 0)


def has_downloads(submitter: Submitter) -> bool:
    hazards = submitter.context_state.attached[HostHazards]
    return bool(hazards.scales and hazards.downloads)


def pending_downloads(state: ContextState, span: Span) -> list[Download]:
    """The unfinished downloads into a range of host memory, oldest first."""
    hazards, (start, stop) = state.attached[HostHazards], span
    table = hazards.downloads
    places = [(s, range((start >> s) - 1, (stop >> s) + 1)) for s in hazards.scales.copy()]
    if sum(len(units) for _, units in places) < len(table):
        filed = [table.get((scale, unit)) for scale, units in places for unit in units]
    else:
        filed = [held() for held in table.valuerefs()]
    near = itertools.chain(*filter(None, filed))
    return sorted(d for d in near if d.span[0] < stop and start < d.span[1] and not d.event.done)


def after_downloads(submitter: Submitter, source: HostArray, wait_for: WaitFor) -> WaitFor:
    """A wait list that also holds an upload until earlier downloads into its source have landed."""
    if not (source.size and has_downloads(submitter)):
        return wait_for
    pending = pending_downloads(submitter.context_state, address_range(source))
    return as_events(wait_for) + [submitter.relay(download.event) for download in pending]


def note_host_write(submitter: Submitter, array: HostArray, event: Event) -> None:
    """Note the event of a command that writes an array."""
    if array.size and not all(device.shares_host_memory for device in submitter.context_devices):
        note_download(submitter, address_range(array), event.new_ref())


def note_written(state: ContextState, array: HostArray) -> None:
    """Note that commands write an array, so that a copy of it must not be taken ahead of them."""
    hazards, whole = state.attached[HostHazards], _whole_of(array)
    if id(whole) not in (known := hazards.owners if whole.flags.owndata else hazards.borrowers):
        known.add(whole)


def is_first_use(state: ContextState, array: HostArray) -> bool:
    """Whether its size counts as retired. Using the same memory again takes no more of it."""
    counted = state.attached[HostHazards].counted
    if is_first := id(whole := _whole_of(array)) not in counted:
        counted.add(whole)
    return is_first


def may_change(submitter: Submitter, array: HostArray) -> bool:
    """Whether a pending command may yet write an array."""
    hazards = submitter.context_state.attached[HostHazards]
    if not (hazards.borrowers or hazards.owners) or submitter.context_state.queues.is_idle():
        return False
    whole = _whole_of(array)
    if id(whole) in hazards.owners:
        return True
    # Only addresses tell whose memory an array has borrowed, as through DLPack.
    return any(
        len(known) > _MOST_COMPARED
        or any(np.may_share_memory(array, other) for other in known.members())
        for known in (
            [hazards.borrowers] if whole.flags.owndata else [hazards.borrowers, hazards.owners]
        )
        if known
    )


def _whole_of(array: HostArray) -> HostArray:
    """The array that it is a view of, which lives at least as long."""
    base: object = array.base
    while isinstance(base := base.obj if type(base) is memoryview else base, np.ndarray):
        array, base = base, base.base
    return array
