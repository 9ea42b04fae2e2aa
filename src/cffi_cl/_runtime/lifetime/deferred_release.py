"""Decides when things may be let go of. Each context has one keeper, which all its objects use.

Finalizers come here from any thread at any moment, so nothing that they call locks or waits.
Tables are read through snapshots, and an entry is added to its next table before it leaves the
last, so that an interruption can only delay a release.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.lifetime.handles import Releaser
from cffi_cl._runtime.lifetime.weak_set import Roster
from cffi_cl._runtime.submission.poller import WATCHER
from cffi_cl._runtime.submission.queue_state import Track
from cffi_cl._runtime.submission.user_events import Gate
from cffi_cl._runtime.submission.waiting import IN_NATIVE_KERNELS, status_of, wait
from cffi_cl.errors import Error

_Result = TypeVar("_Result")

# One round of markers covers this many retired things, or this many bytes.
_BATCH_COUNT = 64
_BATCH_BYTES = 4 << 20
_RECLAIM_SECONDS = 5.0
MOST_RETIRED_BYTES = 512 << 20
"""How much dropped memory may wait for commands before an allocation waits for them too."""
_LEAST_BYTES = 4096
"""What anything counts as, for the sake of its wrapper and its command."""

KEEPERS: weakref.WeakValueDictionary[tuple[int, CData], Keeper] = weakref.WeakValueDictionary()
WILLS: dict[weakref.ref[Any], tuple[Callable[..., object], tuple[Any, ...]]] = {}
"""What to do when an object dies. Being global, it keeps the collector off what a will names."""


def on_death(owner: object, action: Callable[..., object], *arguments: object) -> None:
    """Call `action(*arguments)` when `owner` dies. They must not refer to it."""
    WILLS[weakref.ref(owner, _execute)] = (action, arguments)


def _execute(reference: weakref.ref[Any]) -> None:
    if will := WILLS.get(reference):
        try:
            will[0](*will[1])
        except Error:
            return  # A finalizer has nobody to tell. What the will names stays alive.
        del WILLS[reference]


def all_keepers() -> list[Keeper]:
    return [keeper for held in KEEPERS.valuerefs() if (keeper := held())]


def keeper_of(api: Implementation, context: CData) -> Keeper:
    key = (id(api), context)
    return KEEPERS.get(key) or KEEPERS.setdefault(key, Keeper(api))


def new_keeper(api: Implementation, context: CData) -> Keeper:
    """For a new context, whose address may be that of one whose closed wrappers are still about."""
    keeper = KEEPERS[id(api), context] = Keeper(api)
    return keeper


class _Fence(NamedTuple):
    markers: list[CData]
    retired: dict[object, object]
    bytes_before: int


class Keeper:
    def __init__(self, api: Implementation) -> None:
        self.api = api
        self.identity = object()
        """Stands for the context, without keeping anything alive."""
        self.contexts: Roster[Any] = Roster()
        """The context's wrappers."""
        self.devices: list[Any] = []
        """The context's, if any is a sub-device. PoCL neither retains those nor lists them."""
        self.default_queues: dict[CData, CData] = {}
        """By device. Kernels reach them through no argument."""
        self.events = Releaser(api, "Event", self.devices)
        self.tracks: dict[Track, None] = {}
        self.gates: dict[Gate, None] = {}
        """The unset user events that commands wait for."""
        self.is_lent = False
        self.allocation_flags = 0
        """What every new buffer and image adds to its flags."""
        self.avoids_sub_buffers = False
        self.claims: Any = None
        """The ranges that sub-buffers have, where those must not overlap."""
        self.unwaited_write: Any = None
        """A lone queue's small writes return early. This lists events after the last of them, or
        is True if there is none yet: what else could see the memory must follow it."""
        self.spares: Roster[Any] = Roster()
        """Caches of memory, each with a `clear()`, to empty when an allocation fails."""
        self.shared: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()
        """What all wrappers of the context, or of one of its queues, have in common."""
        self.places: dict[CData, object] = {}
        self.mappings: dict[object, tuple[Any, bool]] = {}
        """The storage of each open mapping, and whether the host may write it."""
        self.restrictions: dict[object, None] = {}
        """While there is any, no command of the context is direct."""
        self.counted_hosts: Roster[Any] = Roster()
        """The arrays whose size has been counted as retired."""
        self.downloads: dict[tuple[int, int], Any] = {}
        """The pending transfers into host memory."""
        self.written_hosts: tuple[Roster[Any], Roster[Any]] = Roster(), Roster()
        """The arrays that commands write: those that borrow their memory, and those that own it."""
        self.shuttling = threading.RLock()
        """For commands whose memory moves around them. No finalizer enqueues such a one."""
        self.unmarked = 0
        """Counts what may change memory and leaves no mark on a track that is here now."""
        self._releasers: dict[str, Releaser] = {}
        self._postponed: deque[Gate | Callable[[], object]] = deque()
        """Releases, each after the gates that it waits for."""
        self._postponing = threading.RLock()
        self._retired: dict[object, object] = {}
        self._retired_bytes = self._fenced_bytes = 0
        """All that was ever retired, and how much of that was fenced or let go."""
        self._fenced: dict[object, _Fence] = {}
        self._on_loan: dict[CData, tuple[Callable[[], bool], object]] = {}
        self._sweeps = 0

    # References

    def own(self, noun: str, handle: CData) -> CData:
        """Take over one reference count of a handle, which `clRelease<noun>` gives back."""
        releaser = self._releasers.get(noun)
        if releaser is None:
            releaser = self._releasers.setdefault(noun, Releaser(self.api, noun, self.devices))
            if self.gates:
                self._route_releases()
        return ffi.gc(handle, releaser)

    def retain(self, noun: str, handle: CData) -> CData:
        calls.call(self.api, f"clRetain{noun}", handle)
        return self.own(noun, handle)

    def lend(self) -> None:
        """Note that other code may now use the context, on queues of its own."""
        self.is_lent = True
        if self.unwaited_write:
            self.drain(math.inf)

    # User events. To release anything but an event while a command waits for one is undefined.

    def enter_gate(self, gate: Gate) -> None:
        self._postponed.append(gate)
        self.gates[gate] = None
        self._route_releases()

    def leave_gate(self, gate: Gate) -> None:
        self.gates.pop(gate, None)
        if not self._postponed:
            return
        with self._postponing:
            self._route_releases()
            postponed = self._postponed
            for releaser in list(self._releasers.values()):
                while releaser.postponed:
                    postponed.append(
                        functools.partial(releaser.release, releaser.postponed.popleft())
                    )
            while postponed and not (
                isinstance(postponed[0], Gate) and postponed[0].status is None
            ):
                if not isinstance(first := postponed.popleft(), Gate):
                    first()

    def ahead_of_gates(self) -> CData:
        """The event of a command that is still running, on a queue that a user event holds."""
        for track in list(self.tracks):
            if track.is_held and (event := track.first_running()):
                track.flush()
                return event
        return None

    def may_never_end(self) -> bool:
        """Whether a command waits for a user event that only the user's program can set."""
        return any(gate.is_manual and gate.status is None for gate in self.gates.copy())

    def restrict(self, reason: object) -> None:
        """Send every command the whole way, until `reason` leaves `restrictions`."""
        self.restrictions[reason] = None
        for track in list(self.tracks):
            track.direct = False

    def postpones_releases(self) -> bool:
        return bool(self.gates or self._postponed)

    def _route_releases(self) -> None:
        routed = None
        while routed != bool(self.gates):  # Again, if another thread changed the gates meanwhile.
            routed = bool(self.gates)
            for releaser in list(self._releasers.values()):
                releaser.postpone(routed)

    # Memory that pending commands may touch

    def is_idle(self) -> bool:
        for track in list(self.tracks):
            if track.last is not track.finished or track.is_lent:
                return False
        return True

    def retire(self, thing: object, nbytes: int) -> None:
        """Keep something alive until every command enqueued so far has ended."""
        if self.is_idle():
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
            markers = [marker for track in list(self.tracks) if (marker := track.marker())]
            self._fenced[object()] = _Fence(markers, retired, before)
            for key in retired:
                self._retired.pop(key, None)

    def sweep(self, may_wait: bool = False) -> None:
        """Let go of what the markers have passed. With `may_wait`, until little enough is left.

        That bounds the memory of a loop that allocates and never waits. The newest fence is never
        waited for, so the device stays busy.
        """
        if _WITH_LOANS:
            for keeper in list(_WITH_LOANS):
                keeper._collect_loans()
        while self._fenced:
            try:  # Each fence covers every queue, so they end in order.
                key, fence = next(iter(self._fenced.items()))
            except (RuntimeError, StopIteration):  # Another thread got there.
                continue
            is_over = may_wait and self._retired_bytes - fence.bytes_before > MOST_RETIRED_BYTES
            for marker in fence.markers:
                if status_of(self.api, marker) > 0 and not (is_over and self._wait_for(marker)):
                    return
            self._fenced.pop(key, None)

    def _wait_for(self, marker: CData) -> bool:
        is_native = threading.get_ident() in IN_NATIVE_KERNELS
        if len(self._fenced) < 2 or is_native or self.may_never_end():
            return False
        # Other code may be holding a lent queue with a user event of its own.
        seconds = _RECLAIM_SECONDS if any(track.is_lent for track in list(self.tracks)) else None
        try:
            wait(self.api, marker, seconds, 0.0, may_block=not self.gates)
        except TimeoutError:
            return False
        return True

    def after_wait(self) -> None:
        if self._retired or self._fenced or self.downloads or self.unwaited_write or _WITH_LOANS:
            retired, fenced, downloads = [*self._retired], [*self._fenced], [*self.downloads]
            if self.is_idle():
                self._fenced_bytes, self.unwaited_write = self._retired_bytes, None
                for key in retired:
                    self._retired.pop(key, None)
                for key in fenced:
                    self._fenced.pop(key, None)
                for span in downloads:
                    self.downloads.pop(span, None)
            else:
                self.fence()
            if self._fenced or _WITH_LOANS:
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

    # Queues

    def depart(self, track: Track) -> None:
        """Let go of a queue that its user has dropped, once its commands have ended."""
        if track.is_idle:
            self._dismiss(track)
            return
        markers: list[CData] = []

        def has_ended() -> bool:
            if not markers:
                markers.append(track.marker())
            return not markers[0] or status_of(self.api, markers[0]) <= 0

        def leave() -> None:
            markers.clear()
            with contextlib.suppress(Error):  # The next wait or allocation sweeps again.
                self._dismiss(track)
            _DEPARTING.discard(track)

        _DEPARTING.add(track)
        with contextlib.suppress(Error):  # The watcher tries again.
            if has_ended():
                leave()
                return
        WATCHER.when(has_ended, leave)

    def _dismiss(self, track: Track) -> None:
        self.tracks.pop(track, None)
        track.handle = None
        self.after_wait()

    def drain(self, seconds: float) -> bool:
        """Wait for each queue that no user event holds. Returns whether all of those ended."""
        try:
            for track in list(self.tracks):
                if track.is_held and self.may_never_end():
                    if events := track.running():
                        track.flush()
                else:
                    events = [marker] if (marker := track.marker()) else []
                for event in events:
                    wait(self.api, event, seconds, track.poll_seconds, may_block=False)
        except TimeoutError:
            return False
        return True

    # Allocation

    def create(self, noun: str, function: str, *arguments: Any) -> CData:
        """An owned handle from a `clCreate*` function."""
        return self.own(noun, self.allocate(calls.create, (self.api, function, *arguments)))

    def allocate(self, make: Callable[..., _Result], arguments: tuple[Any, ...] = ()) -> _Result:
        """Call `make`; if memory runs out, free what can be freed and call it once more."""
        if self._fenced or _WITH_LOANS:
            self.sweep(may_wait=True)
        try:
            return make(*arguments)
        except MemoryError:
            reclaim()
        return make(*arguments)

    def release_retired(self, seconds: float) -> None:
        """Wait, for at most that long on each queue, until what is retired can go."""
        self.fence()
        if self._fenced:
            self.drain(seconds)
            self.sweep()


_WITH_LOANS: set[Keeper] = set()
_DEPARTING: set[Track] = set()


def reclaim() -> None:
    """Free what can be freed, in every context: they draw on the same devices and the same host."""
    gc.collect()
    for keeper in all_keepers():
        for spare in keeper.spares.members():
            spare.clear()
        keeper.release_retired(_RECLAIM_SECONDS)


def with_room(make: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a function that allocates on the host; if memory runs out, reclaim and try once more."""
    try:
        return make(*arguments)
    except MemoryError:
        reclaim()
    return make(*arguments)


def settle(seconds: float) -> None:
    """Release all that nobody holds any more, as far as that takes no longer than `seconds`."""
    deadline = time.monotonic() + seconds
    WATCHER.catch_up(seconds)
    while _DEPARTING and time.monotonic() < deadline:
        time.sleep(1e-3)
    for keeper in all_keepers():
        for spare in keeper.spares.members():
            spare.clear()
        keeper.after_wait()
