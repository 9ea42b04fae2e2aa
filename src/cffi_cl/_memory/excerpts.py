"""Sub-buffers for NVIDIA's driver, which crashes on releasing one that overlaps a later one.

The driver is only ever given sub-buffers that are equal or apart. Any other is an *excerpt*: a
buffer of its own, copied from its parent before each command and back after each that may write.
"""

from __future__ import annotations

import bisect
import math
from collections import deque

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.keeper import on_death
from cffi_cl._runtime.lane import Lane, as_events
from cffi_cl._runtime.queue import Queue
from cffi_cl.errors import UnsupportedError

Span = tuple[int, int]

CURE = (
    "On NVIDIA's driver such a one is a copy. Close the other before making it, "
    "or use the whole buffer and an offset"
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


def claim(context: Context, root: Storage, offset: int, nbytes: int) -> Claim | None:
    """A range for a sub-buffer of the driver's, or None if it must be an excerpt."""
    keeper = context._keeper
    if (root.root, offset, nbytes) in keeper.shared:
        return None
    if not root.is_placed:
        _bring_to_device(context, root)

    def attempt() -> Claim | None:
        with keeper.shuttling:
            claims: Claims = keeper.claims or Claims()
            keeper.claims = claims
            if not keeper.postpones_releases():
                claims.forget_ended()
            return claims.take(root.root, (offset, offset + nbytes))

    if (taken := attempt()) or keeper.postpones_releases():
        return taken
    keeper.release_retired(math.inf)  # The other may have been dropped.
    return attempt()


class Excerpt:
    """A `Shuttle` between a range of a buffer and another buffer."""

    def __init__(self, parent: Storage, offset: int, handle: CData, nbytes: int) -> None:
        self.parent, self.offset = parent, offset
        self.handle, self._nbytes = handle, nbytes
        self._last: list[Event] = []

    @staticmethod
    def of(context: Context, parent: Storage, offset: int, nbytes: int) -> Excerpt:
        """Equal ranges have one, so that a kernel sees them as the same memory."""
        keeper, key = context._keeper, (parent.root, offset, nbytes)
        excerpt: Excerpt | None = keeper.shared.get(key)
        if excerpt is None:
            handle = keeper.create("MemObject", "clCreateBuffer", context._handle, 0, nbytes, NULL)
            excerpt = keeper.shared.setdefault(key, Excerpt(parent, offset, handle, nbytes))
        return excerpt

    def send(self, lane: Lane, after: list[Event]) -> list[Event]:
        arguments = (self.parent.handle, self.handle, self.offset, 0, self._nbytes)
        return [lane.enqueue("clEnqueueCopyBuffer", arguments, after + self.pending())]

    def pending(self) -> list[Event]:
        """Commands on other queues take turns with the one copy."""
        return [event for event in self._last if not event.done]

    def fetch(self, lane: Lane, after: list[Event], written: bool) -> Event | None:
        arguments = (self.handle, self.parent.handle, 0, self.offset, self._nbytes)
        event = lane.enqueue("clEnqueueCopyBuffer", arguments, after) if written else None
        self._last = [event] if event else [earlier.new_ref() for earlier in after]
        return event


def _bring_to_device(context: Context, root: Storage) -> None:
    """Until a buffer is there, what is written to a sub-buffer is lost when that is released."""
    with Queue._private(context) as queue:
        queue._lane.submit("clEnqueueMigrateMemObjects", (1, [root.handle], 0))
        queue.finish()
    root.is_placed = True


def original(storage: Storage, offset: int, wait_for: WaitFor) -> tuple[Storage, int, WaitFor]:
    """Where some bytes of a buffer really are, and what a transfer of them waits for."""
    if type(excerpt := storage.shuttle) is not Excerpt:
        return storage, offset, wait_for
    return excerpt.parent, excerpt.offset + offset, as_events(wait_for) + excerpt.pending()


def check_has_handle(storage: Storage) -> None:
    if type(storage.shuttle) is Excerpt:
        raise UnsupportedError(f"this memory is a sub-buffer that overlaps another. {CURE}.")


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
