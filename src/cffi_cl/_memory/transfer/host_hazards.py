"""What pending commands write in the host's memory.

NVIDIA's driver copies a small download into the host's array some time after it has let the next
command start, so an upload that follows it in the queue can read stale bytes.

Downloads are filed by the power of two above their length and by their address in such units, so
that a search takes no longer for there being many others.
"""

from __future__ import annotations

import contextlib
import itertools
from typing import NamedTuple

import numpy as np

from cffi_cl._memory.host.ndarrays import Array, address_range
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.lifetime.deferred_release import Keeper
from cffi_cl._runtime.submission.submitter import Lane

Span = tuple[int, int]

_MOST_COMPARED = 64
_serials = itertools.count()
_scales: set[int] = set()


class Download(NamedTuple):
    serial: int
    span: Span
    event: Event
    source: object


def note_download(lane: Lane, span: Span, event: Event, source: object = None) -> None:
    table, scale = lane.keeper.downloads, (span[1] - span[0]).bit_length()
    _scales.add(scale)
    for _ in range(2 * bool(table)):  # More leave than come, so it stays small.
        with contextlib.suppress(RuntimeError, StopIteration):  # Another thread got there.
            oldest, entries = next(iter(table.items()))
            if all(entry.event.done for entry in entries):
                table.pop(oldest, None)
    key = (scale, span[0] >> scale)
    others = [entry for entry in table.pop(key, ()) if entry.span != span and not entry.event.done]
    table[key] = (*others, Download(next(_serials), span, event, source))


def pending_downloads(lane: Lane, span: Span) -> list[Download]:
    """The unfinished downloads into a range of host memory, oldest first."""
    table, (start, stop) = lane.keeper.downloads, span
    places = [(scale, range((start >> scale) - 1, (stop >> scale) + 1)) for scale in _scales.copy()]
    if sum(len(units) for _, units in places) < len(table):
        filed = [table.get((scale, unit), ()) for scale, units in places for unit in units]
    else:
        filed = list(table.copy().values())
    overlapping = [d for d in itertools.chain(*filed) if d.span[0] < stop and start < d.span[1]]
    return sorted(pending for pending in overlapping if not pending.event.done)


def after_downloads(lane: Lane, span: Span, wait_for: list[Event]) -> list[Event]:
    """A wait list that also holds an upload until earlier downloads into its source have landed."""
    return wait_for + [lane.relay(pending.event) for pending in pending_downloads(lane, span)]


def note_arrival(lane: Lane, array: Array, event: Event) -> None:
    """Note the event of a command that writes an array."""
    if array.size and lane.device.kind != "cpu":
        note_download(lane, address_range(array), event.new_ref())


def note_written(keeper: Keeper, array: Array) -> None:
    """Note that commands write an array, so that a copy of it must not be taken ahead of them."""
    whole = _whole_of(array)
    if id(whole) not in (roster := keeper.written_hosts[whole.flags.owndata]):
        roster.add(whole)


def is_first_use(keeper: Keeper, array: Array) -> bool:
    """Whether its size counts as retired. Using the same memory again takes no more of it."""
    if is_first := id(whole := _whole_of(array)) not in keeper.counted_hosts:
        keeper.counted_hosts.add(whole)
    return is_first


def may_change(lane: Lane, array: Array) -> bool:
    """Whether a pending command may yet write an array."""
    borrowers, owners = lane.keeper.written_hosts
    if not (borrowers or owners) or lane.keeper.is_idle():
        return False
    whole = _whole_of(array)
    if id(whole) in owners:
        return True
    # Only addresses tell whose memory an array has borrowed, as through DLPack.
    for roster in [borrowers] if whole.flags.owndata else [borrowers, owners]:
        if roster and (
            len(roster) > _MOST_COMPARED
            or any(np.may_share_memory(array, other) for other in roster.members())
        ):
            return True
    return False


def _whole_of(array: Array) -> Array:
    """The array that it is a view of, which lives at least as long."""
    base: object = array.base
    while isinstance(base := base.obj if type(base) is memoryview else base, np.ndarray):
        array, base = base, base.base
    return array
