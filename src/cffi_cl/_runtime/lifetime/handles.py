"""Owned references: a handle that is released when Python lets go of it.

A reference is `ffi.gc(handle, releaser)`. `close()` merely drops the wrapper's hold on it, so a
call that another thread is making with it finishes first.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from cffi_cl._base.implementation import CData
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.lifetime.weak_set import Roster

_releasers: Roster[Releaser] = Roster()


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

    def postpone(self, postpone: bool) -> None:
        self.__call__ = self.postponed.append if postpone else self.release


def abandon_all() -> None:
    """Release nothing that exists now: at exit, and in a forked child."""
    for releaser in _releasers.members():
        releaser.__call__ = releaser.release = id
