"""What all the objects of one context have in common, whichever wrapper of it they came from."""

from __future__ import annotations

import gc
import math
import os
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from cffi_cl._base.containers import Attachments
from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.lifetime.deferred_release import RECLAIM_SECONDS, DeferredRelease
from cffi_cl._runtime.lifetime.handles import Handles
from cffi_cl._runtime.lifetime.weak_set import WeakSet
from cffi_cl._runtime.submission.queue_state import QueueStates

if TYPE_CHECKING:
    from cffi_cl._runtime.context import Context
    from cffi_cl._runtime.device import Device
    from cffi_cl._runtime.submission.submitter import Submitter

_Result = TypeVar("_Result")

STATES: weakref.WeakValueDictionary[tuple[int, CData], ContextState] = weakref.WeakValueDictionary()


class Cache(Protocol):
    def clear(self) -> object: ...


class ContextState:
    quirks: frozenset[str] = frozenset()
    """Those of any of its devices."""
    is_lent = False
    check_mode = ""
    """How its launches are checked: `"guard"`, `"simulate"`, or not at all."""

    def __init__(self, api: Implementation) -> None:
        self.api = api
        self.identity = object()
        """Stands for the context, without keeping anything alive."""
        self.wrappers: WeakSet[Context] = WeakSet()
        self.devices: list[Device] = []
        """The context's, if any is a sub-device. PoCL neither retains those nor lists them."""
        self.default_queues: dict[CData, CData] = {}
        """By device. Kernels reach them through no argument."""
        self.handles = Handles(api, self.devices)
        self.queues = QueueStates()
        self.submitters = weakref.WeakValueDictionary[CData, "Submitter"]()
        self.deferred = DeferredRelease(api, self.queues)
        self.caches: WeakSet[Cache] = WeakSet()
        """What to empty when an allocation fails."""
        self.attached = Attachments()
        """What higher layers know about the context. None of it owns a handle."""
        self.coherence_lock = threading.RLock()
        """For commands whose memory moves around them."""
        if os.environ.get("CFFI_CL_CHECK"):
            from cffi_cl._driver import check_mode  # Most programs never need it.

            self.check_mode = check_mode.for_new_context()
        if self.check_mode:  # So that every launch is made by a `Command`.
            self.queues.restrict("check")

    def lend(self) -> None:
        """Note that other code may now use the context, on queues of its own."""
        self.is_lent = True
        if self.queues.unwaited_write:
            self.queues.drain(math.inf)

    def live_submitters(self) -> list[Submitter]:
        return [submitter for held in self.submitters.valuerefs() if (submitter := held())]

    def create(self, noun: str, function: str, *arguments: Any) -> CData:
        """An owned handle from a `clCreate*` function."""
        return self.handles.own(noun, self.allocate(calls.create, self.api, function, *arguments))

    def allocate(self, make: Callable[..., _Result], *arguments: Any) -> _Result:
        """As `with_room`, after letting go of what pending commands are done with."""
        self.deferred.sweep(may_wait=True)
        return with_room(make, *arguments)


def all_states() -> list[ContextState]:
    return [state for held in STATES.valuerefs() if (state := held())]


def state_of(api: Implementation, context: CData) -> ContextState:
    key = (id(api), context)
    return STATES.get(key) or STATES.setdefault(key, ContextState(api))


def register(state: ContextState, context: CData) -> ContextState:
    """For a new context, whose address may be that of one whose closed wrappers are still about."""
    STATES[id(state.api), context] = state
    return state


def clear_caches() -> None:
    """In every context: they draw on the same devices, and on the same host."""
    for state in all_states():
        for cache in state.caches.members():
            cache.clear()


def reclaim() -> None:
    gc.collect()
    clear_caches()
    for state in all_states():
        state.deferred.release_all(RECLAIM_SECONDS)


def with_room(make: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a function that allocates; if memory runs out, reclaim and call it once more."""
    try:
        return make(*arguments)
    except MemoryError:
        reclaim()
    return make(*arguments)
