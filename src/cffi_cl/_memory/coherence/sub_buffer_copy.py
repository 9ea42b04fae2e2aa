"""Sub-buffers for a driver that crashes on releasing one that overlaps a later one.

The driver is only ever given sub-buffers that are equal or apart. Any other is a copy: a
buffer of its own, copied from its parent before each command. After one that may write, a kernel
brings back only the bytes that changed, so that what others wrote to the range meanwhile stays.
"""

from __future__ import annotations

import bisect
import math
import weakref
from collections import deque

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, call, new
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.submission.submitter import MARKER, Submitter, as_events
from cffi_cl.errors import UnsupportedError

Span = tuple[int, int]

CURE = (
    "On this driver such a one is a copy. Close the other before making it, "
    "or use the whole buffer and an offset"
)
_MERGE = """
kernel void merge(global uchar *whole, global uchar *now, global uchar *old, ulong at, ulong n) {
    for (ulong i = get_global_id(0); i < n; i += get_global_size(0))
        if (now[i] != old[i]) whole[at + i] = now[i];
}"""
_MOST_ITEMS = 1 << 20


class Claim:
    """While it lives, the driver may have a sub-buffer over its range."""


class SubBufferRanges:
    """The ranges of a context's sub-buffers, by parent and in order."""

    def __init__(self) -> None:
        self._spans: dict[CData, list[Span]] = {}
        self.copies = weakref.WeakValueDictionary[tuple[CData, int, int], SubBufferCopy]()
        self._ended: deque[tuple[CData, Span]] = deque()

    def take(self, root: CData, span: Span) -> Claim | None:
        spans = self._spans.setdefault(root, [])
        at = bisect.bisect_left(spans, span)
        for other in spans[max(at - 1, 0) : at + 1]:
            if other != span and other[0] < span[1] and span[0] < other[1]:
                return None
        spans.insert(at, span)  # An interrupt here costs a copy, and nothing worse.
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
    """A range for a sub-buffer of the driver's, or None if it must be a copy."""
    state = context._state
    claims = state.attached[SubBufferRanges]
    if (root.root, offset, nbytes) in claims.copies:
        return None
    if not root.is_placed:
        bring_to_device(context, root.handle)
        root.is_placed = True

    def attempt() -> Claim | None:
        with state.coherence_lock:
            if not state.handles.is_postponing:
                claims.forget_ended()
            return claims.take(root.root, (offset, offset + nbytes))

    if (taken := attempt()) or state.handles.is_postponing:
        return taken
    state.deferred.release_all(math.inf)  # The other may have been dropped.
    return attempt()


class SubBufferCopy:
    """A `Mover` between a range of a buffer and another buffer."""

    def __init__(self, context: Context, parent: Storage, offset: int, nbytes: int) -> None:
        state = context._state
        self.parent, self.offset, self._nbytes = parent, offset, nbytes
        self.handle, self._before = handles = [
            state.create("MemObject", "clCreateBuffer", context._handle, 0, nbytes, NULL)
            for _ in range(2)
        ]
        on_death(self, state.deferred.retire, handles, 2 * nbytes)
        program = context._own_program(_MERGE)
        self._merge = state.create("Kernel", "clCreateKernel", program, b"merge")
        values = [new("cl_mem[]", [handle]) for handle in (parent.handle, *handles)]
        values += [new("cl_ulong[]", [number]) for number in (offset, nbytes)]
        for index, value in enumerate(values):
            call(state.api, "clSetKernelArg", self._merge, index, ffi.sizeof(value), value)
        self._last: list[Event] = []
        # While it lives, commands take their queue's lock, and so none comes between its moves.
        state.queues.restrict(weakref.ref(self, state.queues.restrictions.pop))

    @staticmethod
    def of(context: Context, parent: Storage, offset: int, nbytes: int) -> SubBufferCopy:
        """Equal ranges have one, so that a kernel sees them as the same memory."""
        known, key = context._state.attached[SubBufferRanges].copies, (parent.root, offset, nbytes)
        return known.get(key) or known.setdefault(
            key, SubBufferCopy(context, parent, offset, nbytes)
        )

    def send(self, submitter: Submitter, after: list[Event], written: bool) -> list[Event]:
        arguments = (self.parent.handle, self.handle, self.offset, 0, self._nbytes)
        after = [submitter.enqueue("clEnqueueCopyBuffer", arguments, after + self.pending())]
        if written:
            arguments = (self.handle, self._before, 0, 0, self._nbytes)
            after = [submitter.enqueue("clEnqueueCopyBuffer", arguments, after)]
        return after

    def pending(self) -> list[Event]:
        """Commands on other queues take turns with the one copy."""
        return [event for event in self._last if not event.done]

    def fetch(self, submitter: Submitter, after: list[Event], written: bool) -> Event | None:
        items = min(-(-self._nbytes // 256) * 256, _MOST_ITEMS)
        launch = ("clEnqueueNDRangeKernel", (self._merge, 1, NULL, [items], NULL))
        event = submitter.enqueue(*launch, after, "sub-buffer") if written else None
        self._last = [event or submitter.enqueue(MARKER, (), after)]
        return event


def bring_to_device(context: Context, buffer: CData) -> None:
    """Until a buffer is there, what is written to a sub-buffer is lost when that is released."""
    with Queue._private(context) as queue:
        queue._submitter.submit("clEnqueueMigrateMemObjects", (1, [buffer], 0))
        queue.finish()


def original(storage: Storage, offset: int, wait_for: WaitFor) -> tuple[Storage, int, WaitFor]:
    """Where some bytes of a buffer really are, and what a transfer of them waits for."""
    if type(copy := storage.mover) is not SubBufferCopy:
        return storage, offset, wait_for
    return copy.parent, copy.offset + offset, as_events(wait_for) + copy.pending()


def check_has_handle(storage: Storage) -> None:
    if type(storage.mover) is SubBufferCopy:
        raise UnsupportedError(f"this memory is a sub-buffer that overlaps another. {CURE}.")


def check_apart(uses: list[tuple[Storage, bool]]) -> None:
    """Refuse a launch that would see one range of memory as two."""
    for ours, is_written in uses:
        for theirs, are_written in uses if type(ours.mover) is SubBufferCopy else ():
            is_shared = theirs.mover is not ours.mover and (is_written or are_written)
            if is_shared and ours.overlaps(0, ours.nbytes, theirs, 0, theirs.nbytes):
                raise UnsupportedError(
                    "two arguments share memory that the kernel may write, and one is a "
                    f"sub-buffer that overlaps another. {CURE}."
                )
