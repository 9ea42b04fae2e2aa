"""Keeps what pending commands may touch alive until they have ended.

Such a thing is *retired*. If every queue of the context is idle it goes at once, and otherwise
after a *fence*: a marker on each busy queue. An entry joins its next table before it leaves the
last, so that an interrupt can only delay a release.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import NamedTuple

from cffi_cl._base.implementation import CData
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.submission.poller import POLLER
from cffi_cl._runtime.submission.queue_state import QueueState, QueueStates
from cffi_cl._runtime.submission.waiting import IN_NATIVE_KERNELS, status_of, wait
from cffi_cl.errors import Error

# One fence covers this many retired things, or this many bytes.
_BATCH_COUNT = 64
_BATCH_BYTES = 4 << 20
_LEAST_BYTES = 4096
"""What anything counts as, for the sake of its wrapper and its command."""
MOST_RETIRED_BYTES = 512 << 20
"""How much dropped memory may wait for commands before an allocation waits for them too."""
RECLAIM_SECONDS = 5.0

_WITH_LOANS: set[DeferredRelease] = set()
DROPPED_QUEUES: dict[QueueState, object] = {}
"""Those that still have pending commands, each with its context's state, which exit must find."""


class _Fence(NamedTuple):
    markers: list[CData]
    retired: dict[object, object]
    bytes_before: int


class DeferredRelease:
    def __init__(self, api: Implementation, queues: QueueStates) -> None:
        self._api, self._queues = api, queues
        self._retired: dict[object, object] = {}
        self._retired_bytes = self._fenced_bytes = 0
        """All that was ever retired, and how much of that was fenced or let go."""
        self._fenced: dict[object, _Fence] = {}
        self._on_loan: dict[CData, tuple[Callable[[], bool], object]] = {}
        self._sweeps = 0

    def retire(self, thing: object, nbytes: int) -> None:
        """Keep something alive until every command enqueued so far has ended."""
        if self._queues.is_idle():
            return
        self._retired[object()] = thing
        self._retired_bytes += max(nbytes, _LEAST_BYTES)
        unfenced = self._retired_bytes - self._fenced_bytes
        if len(self._retired) >= _BATCH_COUNT or unfenced >= _BATCH_BYTES:
            with contextlib.suppress(Error):  # They stay retired, for the next attempt.
                self.fence()

    def outlasting(self, handle: CData) -> CData:
        """An owned handle, released only after pending commands: they do not retain its kind."""
        tether = functools.partial(id)
        on_death(tether, self.retire, handle, 0)
        return ffi.gc(ffi.cast(ffi.typeof(handle), handle), tether)

    def retire_on_return(
        self, handle: CData, is_returned: Callable[[], bool], thing: object
    ) -> None:
        """Retire something once other libraries have let go of a handle that depends on it."""
        if is_returned() or handle in self._on_loan:
            self.retire(thing, 0)
        else:
            self._on_loan[handle] = (is_returned, thing)
            _WITH_LOANS.add(self)

    def fence(self) -> None:
        """Put a marker on each busy queue, after which all that is retired can go."""
        if retired := self._retired.copy():
            before, self._fenced_bytes = self._fenced_bytes, self._retired_bytes
            markers = [marker for queue in self._queues if (marker := queue.marker())]
            self._fenced[object()] = _Fence(markers, retired, before)
            for key in retired:
                self._retired.pop(key, None)

    def sweep(self, may_wait: bool = False) -> None:
        """Let go of what the markers have passed. With `may_wait`, until little enough is left.

        That bounds the memory of a loop that allocates and never waits. The newest fence is never
        waited for, so the device stays busy.
        """
        if _WITH_LOANS:
            for other in list(_WITH_LOANS):
                other._collect_loans()
        while self._fenced:
            try:  # Each fence covers every queue, so they end in order.
                key, fence = next(iter(self._fenced.items()))
            except (RuntimeError, StopIteration):  # Another thread got there.
                continue
            is_over = may_wait and self._retired_bytes - fence.bytes_before > MOST_RETIRED_BYTES
            for marker in fence.markers:
                if status_of(self._api, marker) > 0 and not (is_over and self._wait_for(marker)):
                    return
            self._fenced.pop(key, None)

    def _wait_for(self, marker: CData) -> bool:
        is_native = threading.get_ident() in IN_NATIVE_KERNELS
        if len(self._fenced) < 2 or is_native or self._queues.may_never_end():
            return False
        # Other code may be holding a lent queue with a user event of its own.
        seconds = RECLAIM_SECONDS if any(queue.is_lent for queue in self._queues) else None
        try:
            wait(self._api, marker, seconds, 0.0, may_block=not self._queues.user_events)
        except TimeoutError:
            return False
        return True

    def after_wait(self) -> None:
        if self._retired or self._fenced or self._queues.unwaited_write or _WITH_LOANS:
            retired, fenced = [*self._retired], [*self._fenced]
            if self._queues.is_idle():
                self._fenced_bytes, self._queues.unwaited_write = self._retired_bytes, None
                for key in retired:
                    self._retired.pop(key, None)
                for key in fenced:
                    self._fenced.pop(key, None)
            else:
                self.fence()
            self.sweep()

    def _collect_loans(self) -> None:
        self._sweeps += 1
        if self._sweeps >= len(self._on_loan) // 8:  # So that many loans cost linear time.
            self._sweeps = 0
            for handle, (is_returned, thing) in self._on_loan.copy().items():
                if is_returned():
                    self.retire(thing, 0)
                    self._on_loan.pop(handle, None)
        if not self._on_loan:
            _WITH_LOANS.discard(self)

    def retire_queue(self, queue: QueueState, owner: object) -> None:
        """Let go of a queue that its user has dropped, once its commands have ended."""
        if queue.is_idle:
            self._dismiss(queue)
            return
        markers: list[CData] = []

        def has_ended() -> bool:
            if not markers:
                markers.append(queue.marker())
            return not markers[0] or status_of(self._api, markers[0]) <= 0

        def leave() -> None:
            markers.clear()
            with contextlib.suppress(Error):  # The next wait or allocation sweeps again.
                self._dismiss(queue)
            DROPPED_QUEUES.pop(queue, None)

        DROPPED_QUEUES[queue] = owner
        with contextlib.suppress(Error):  # The poller tries again.
            if has_ended():
                leave()
                return
        POLLER.when(has_ended, leave)

    def _dismiss(self, queue: QueueState) -> None:
        self._queues.pop(queue, None)
        queue.handle = None
        self.after_wait()

    def release_all(self, seconds: float) -> None:
        """Wait, for at most that long on each queue, until what is retired can go."""
        self.fence()
        if self._fenced:
            self._queues.drain(seconds)
            self.sweep()
