"""Owned references: a handle that is released when Python lets go of it.

A reference is `ffi.gc(handle, releaser)`. `close()` merely drops the wrapper's hold on it, so a
call that another thread is making with it finishes first.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import call
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.lifetime.weak_set import WeakSet

if TYPE_CHECKING:
    from cffi_cl._runtime.submission.user_events import UserEventState

_releasers: WeakSet[Releaser] = WeakSet()


class Releaser:
    """The destructor of many references, which can be redirected for all of them at once.

    Its `__call__` is a slot that holds a C function. No Python code runs when a reference
    dies, which is quick, and leaves no place for a Ctrl-C to be raised and lost.
    """

    __slots__ = ("__call__", "__weakref__", "needed", "postponed", "release")
    __call__: Callable[[CData], object]

    def __init__(self, api: Implementation, noun: str, needed: object = None) -> None:
        self.needed = needed
        """Kept alive until the last of its references has been released."""
        self.postponed: deque[CData] = deque()
        self.release: Callable[[CData], object] = api.function(f"clRelease{noun}")
        self.__call__ = self.release
        _releasers.add(self)


class Handles:
    """Makes the references of one context's objects.

    To release anything but an event while a command waits for a user event is undefined, so
    releases are postponed until the user events of that time have been set.
    """

    def __init__(self, api: Implementation, needed: object) -> None:
        self._api, self._needed = api, needed
        self.events = Releaser(api, "Event", needed)
        self._releasers: dict[str, Releaser] = {}
        self._postponed: deque[UserEventState | Callable[[], object]] = deque()
        """Releases, each after the user events that it waits for."""
        self._lock = threading.RLock()

    def own(self, noun: str, handle: CData) -> CData:
        """Take over one reference count of a handle, which `clRelease<noun>` gives back."""
        releaser = self._releasers.get(noun)
        if releaser is None:
            releaser = self._releasers.setdefault(noun, Releaser(self._api, noun, self._needed))
            if self._postponed:
                self._route()
        return ffi.gc(handle, releaser)

    def retain(self, noun: str, handle: CData) -> CData:
        call(self._api, f"clRetain{noun}", handle)
        return self.own(noun, handle)

    @property
    def is_postponing(self) -> bool:
        return bool(self._postponed)

    def postpone_for(self, user_event: UserEventState) -> None:
        self._postponed.append(user_event)
        self._route()

    def catch_up(self) -> None:
        """Make the releases whose user events have been set."""
        postponed = self._postponed
        with self._lock:
            for _ in range(2):  # Again, for what was dropped while the first round ran.
                for releaser in list(self._releasers.values()):
                    while releaser.postponed:
                        postponed.append(partial(releaser.release, releaser.postponed.popleft()))
                while postponed and (callable(first := postponed[0]) or first.status is not None):
                    if callable(first := postponed.popleft()):
                        first()
                self._route()

    def _route(self) -> None:
        routed = None
        while routed != self.is_postponing:  # Again, if another thread changed that meanwhile.
            routed = self.is_postponing
            for releaser in list(self._releasers.values()):
                releaser.__call__ = releaser.postponed.append if routed else releaser.release


def abandon_all() -> None:
    """Release nothing that exists now: at exit, and in a forked child."""
    for releaser in _releasers.members():
        releaser.__call__ = releaser.release = id
