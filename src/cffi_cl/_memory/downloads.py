"""What pending commands write in the host's memory.

NVIDIA's driver copies a small download into the host's array some time after it has let the next
command start, so an upload that follows it in the queue can read stale bytes.

Downloads are filed by the power of two above their length and by their address in such units, so
that a search takes no longer for there being many others.
"""

from __future__ import annotations

import contextlib
import itertools
import weakref
from typing import Any, NamedTuple

import numpy as np

from cffi_cl._memory.arrays import Array, Foreign
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.keeper import Keeper
from cffi_cl._runtime.lane import Lane

Span = tuple[int, int]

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


def note_written(keeper: Keeper, array: Array) -> None:
    """Note that commands write an array, so that a copy of it must not be taken ahead of them."""
    owner, hosts = _owner_of(array), keeper.written_hosts
    hosts[id(owner)] = weakref.ref(owner if isinstance(owner, np.ndarray) else array)
    if not next(_serials) % max(len(hosts), 64):  # Seldom enough for the sweeps to cost little.
        for key, reference in hosts.copy().items():
            if reference() is None:
                hosts.pop(key, None)


def may_change(lane: Lane, array: Array) -> bool:
    """Whether a pending command may yet write an array."""
    if not (lane.keeper.written_hosts or array.base is not None) or lane.keeper.is_idle():
        return False
    owner = _owner_of(array)
    reference = lane.keeper.written_hosts.get(id(owner))
    # Shared virtual memory is `Foreign`, and any kernel may be writing it.
    return isinstance(owner, Foreign) or (reference is not None and reference() is not None)


def _owner_of(array: Array) -> object:
    owner: Any = array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    return owner.obj if type(owner) is memoryview else owner
