"""Sub-buffers for NVIDIA's driver, which crashes on releasing one that overlaps a later one.

The driver is only ever given sub-buffers that are equal or apart. Any other is an *excerpt*: a
buffer of its own, copied from its parent before each command and back after each that may write.
"""

from __future__ import annotations

import bisect
from collections import deque

from cffi_cl._base.implementation import CData
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.keeper import Keeper, on_death
from cffi_cl._runtime.lane import Lane
from cffi_cl._runtime.queue import Queue
from cffi_cl.errors import UnsupportedError

Span = tuple[int, int]

CURE = (
    "On NVIDIA's driver such a one is a copy. Drop the other and finish the queue before making "
    "it, or use the whole buffer and an offset"
)


class Claim:
    """While it lives, the driver may have a sub-buffer over its range."""


class Claims:
    """The ranges of a context's sub-buffers, by parent and in order."""

    def __init__(self) -> None:
        self._spans: dict[CData, list[Span]] = {}
        self._ended: deque[tuple[CData, Span]] = deque()

    def take(self, root: CData, span: Span) -> Claim | None:
        spans = self._spans.setdefault(root, [])
        at = bisect.bisect_left(spans, span)
        for other in spans[max(at - 1, 0) : at + 1]:
            if other != span and other[0] < span[1] and span[0] < other[1]:
                return None
        spans.insert(at, span)
        on_death(taken := Claim(), self._ended.append, (root, span))
        return taken

    def forget_ended(self) -> None:
        while self._ended:
            root, span = self._ended.popleft()
            spans = self._spans[root]
            del spans[bisect.bisect_left(spans, span)]
            if not spans:
                del self._spans[root]


def claim(keeper: Keeper, root: CData, start: int, stop: int) -> Claim | None:
    """A range for a sub-buffer of the driver's, or None if it overlaps another."""
    with keeper.shuttling:
        claims: Claims = keeper.claims or Claims()
        keeper.claims = claims
        if not keeper.postpones_releases():
            claims.forget_ended()
        return claims.take(root, (start, stop))


class Excerpt:
    """A `Shuttle` between a range of a buffer and another buffer."""

    def __init__(self, parent: Storage, offset: int, handle: CData, nbytes: int) -> None:
        self.parent, self.offset = parent, offset
        self._handle, self._nbytes = handle, nbytes
        self._last: list[Event] = []

    def send(self, lane: Lane, after: list[Event]) -> list[Event]:
        # Commands on other queues take turns with the one copy.
        after = after + [event for event in self._last if not event.done]
        arguments = (self.parent.handle, self._handle, self.offset, 0, self._nbytes)
        return [lane.enqueue("clEnqueueCopyBuffer", arguments, after)]

    def fetch(self, lane: Lane, after: list[Event], written: bool) -> Event | None:
        arguments = (self._handle, self.parent.handle, 0, self.offset, self._nbytes)
        event = lane.enqueue("clEnqueueCopyBuffer", arguments, after) if written else None
        self._last = [event] if event else [earlier.new_ref() for earlier in after]
        return event


def bring_to_device(context: Context, root: Storage) -> None:
    """Until a buffer is there, what is written to a sub-buffer is lost when that is released."""
    with Queue._private(context) as queue:
        queue._lane.submit("clEnqueueMigrateMemObjects", (1, [root.handle], 0))
        queue.finish()


def original(storage: Storage, offset: int) -> tuple[Storage, int]:
    """Where some bytes of a buffer really are."""
    shuttle = storage.shuttle
    return (
        (shuttle.parent, shuttle.offset + offset) if type(shuttle) is Excerpt else (storage, offset)
    )


def check_apart(uses: list[tuple[Storage, bool]]) -> None:
    """Refuse a launch that would see one range of memory as two."""
    for ours, is_written in uses:
        for theirs, are_written in uses if type(ours.shuttle) is Excerpt else ():
            is_shared = theirs.shuttle is not ours.shuttle and (is_written or are_written)
            if is_shared and ours.overlaps(0, ours.nbytes, theirs, 0, theirs.nbytes):
                raise UnsupportedError(
                    "two arguments share memory that the kernel may write, and one is a "
                    f"sub-buffer that overlaps another. {CURE}."
                )
