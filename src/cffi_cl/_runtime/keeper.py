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
from collections.abc import Callable
from typing import Any, TypeVar

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.references import Releaser
from cffi_cl._runtime.roster import Roster
from cffi_cl._runtime.track import Gate, Track
from cffi_cl._runtime.waiting import status_of, wait
from cffi_cl._runtime.watcher import WATCHER
from cffi_cl.errors import Error

_Result = TypeVar("_Result")

# One round of markers covers this many retired things, or this many bytes.
_BATCH_COUNT = 64
_BATCH_BYTES = 4 << 20
_RECLAIM_SECONDS = 5.0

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
        self.mappings: list[tuple[Any, bool]] = []
        """The storage of each open mapping, and whether the host may write it."""
        self.downloads: dict[tuple[int, int], Any] = {}
        """The pending transfers into host memory."""
        self.written_hosts: tuple[Roster[Any], Roster[Any]] = Roster(), Roster()
        """The arrays that commands write: those that borrow their memory, and those that own it."""
        self.shuttling = threading.RLock()
        """For commands whose memory moves around them. No finalizer enqueues such a one."""
        self.unmarked = 0
        """Counts what may change memory and leaves no mark on a track that is here now."""
        self._releasers: dict[str, Releaser] = {}
        self._postponed: dict[object, tuple[tuple[Gate, ...], Releaser, list[CData]]] = {}
        self._retired: dict[object, object] = {}
        self._retired_bytes = 0
        self._fenced: dict[object, tuple[list[CData], dict[object, object]]] = {}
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
        if gate not in self.gates:
            self.gates[gate] = None
            self._route_releases()

    def leave_gate(self, gate: Gate) -> None:
        gates = tuple(self.gates)
        self.gates.pop(gate, None)
        self._route_releases()
        for releaser in list(self._releasers.values()):
            handles: list[CData] = []
            self._postponed[object()] = (gates + tuple(self.gates), releaser, handles)
            with contextlib.suppress(IndexError):
                while True:
                    handles.append(releaser.postponed.pop())
        for key, (gates, releaser, handles) in self._postponed.copy().items():
            is_free = not handles or all(gate.status is not None for gate in gates)
            if is_free and self._postponed.pop(key, None) is not None:
                for handle in reversed(handles):
                    releaser.release(handle)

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
        self._retired_bytes += nbytes
        if len(self._retired) >= _BATCH_COUNT or self._retired_bytes >= _BATCH_BYTES:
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
            self._retired_bytes = 0
            markers = [marker for track in list(self.tracks) if (marker := track.marker())]
            self._fenced[object()] = (markers, retired)
            for key in retired:
                self._retired.pop(key, None)

    def sweep(self) -> None:
        """Let go of what the markers have passed."""
        if _WITH_LOANS:
            for keeper in list(_WITH_LOANS):
                keeper._collect_loans()
        while self._fenced:
            try:  # Each fence covers every queue, so they end in order.
                key, (markers, _) = next(iter(self._fenced.items()))
            except (RuntimeError, StopIteration):  # Another thread got there.
                continue
            for marker in markers:
                if status_of(self.api, marker) > 0:
                    return
            self._fenced.pop(key, None)

    def after_wait(self) -> None:
        if self._retired or self._fenced or self.downloads or self.unwaited_write or _WITH_LOANS:
            retired, fenced, downloads = [*self._retired], [*self._fenced], [*self.downloads]
            if self.is_idle():
                self._retired_bytes, self.unwaited_write = 0, None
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
                gates = track.unset_gates()
                ahead = [m for gate in gates for m, held in gate.predecessors if not held]
                for marker in ahead if gates else filter(None, [track.marker()]):
                    wait(self.api, marker, seconds, track.poll_seconds, may_block=False)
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
            self.sweep()
        try:
            return make(*arguments)
        except MemoryError:
            self.reclaim()
        return make(*arguments)

    def reclaim(self) -> None:
        gc.collect()
        # Every context: they draw on the same devices, and on the same host.
        for keeper in all_keepers():
            for spare in keeper.spares.members():
                spare.clear()
            keeper.release_retired(_RECLAIM_SECONDS)

    def release_retired(self, seconds: float) -> None:
        """Wait, for at most that long on each queue, until what is retired can go."""
        self.fence()
        if self._fenced:
            self.drain(seconds)
            self.sweep()


_WITH_LOANS: set[Keeper] = set()
_DEPARTING: set[Track] = set()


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
