"""Counts references."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import address_of
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.prototypes import HANDLES
from cffi_cl._process.callers import callers_line
from cffi_cl._runtime.shutdown import release_unused
from cffi_cl.errors import Error
from cffi_cl.proxy.forwarding import Proxy
from cffi_cl.proxy.prototypes import prototype_of

_ALLOCATE = ("clSVMAlloc", "clHostMemAlloc", "clDeviceMemAlloc", "clSharedMemAlloc")
_FREE = ("clSVMFree", "clMemFree", "clMemBlockingFree")
_MOST_REMEMBERED = 100_000
_SETTLE_SECONDS = 2.0


class OverReleaseError(Error):
    """A handle was released after its last reference had been."""


@dataclass(eq=False)
class Live:
    """A handle that a `LeakChecker` found alive, with the file and line of Python that made it."""

    address: int
    ctype: str
    function: str
    """The call that made it, or that first retained it."""
    file: str
    line: int
    references: int = 1

    def __str__(self) -> str:
        made = f"{self.function} at {self.file}:{self.line}"
        return f"{self.ctype} {self.address:#x}, {self.references} reference(s), from {made}"


class LeakChecker(Proxy):
    """A proxy that knows which handles are alive.

    A release too many raises `OverReleaseError`, and does not reach `inner`.

    Parameters
    ----------
    inner
        As in `Proxy`.

    Attributes
    ----------
    over_released : list[Live]
        The handles that were released too often.

    Examples
    --------
    >>> leaks = cl.proxy.LeakChecker(queue.device.platform.api)
    >>> context = cl.Context(cl.platforms(leaks)[0].devices()[0])
    >>> [handle.ctype for handle in leaks.live]
    ['cl_context']
    """

    def __init__(self, inner: Implementation | None = None) -> None:
        super().__init__(inner)
        self.over_released: list[Live] = []
        self._live: dict[int, Live] = {}
        self._dead: dict[int, Live] = {}
        self._lock = threading.RLock()  # A finalizer may release while it is held.

    @property
    def live(self) -> list[Live]:
        """The handles with references left, once the library has released what it was about to."""
        if self._live:
            release_unused(_SETTLE_SECONDS)
        return list(self._live.copy().values())

    def call(self, name: str, *arguments: Any) -> Any:
        """Forward the call, and count the references that it makes or gives up."""
        prototype = prototype_of(name)
        is_counted = bool(arguments) and prototype.parameters[0][1] in HANDLES
        # Before the call, after which another thread may be given the same address.
        if name.startswith("clRelease") and is_counted:
            self._release(name, arguments[0])
        elif name.startswith(_FREE):
            self._release(name, arguments[-1])
        result, status = prototype.run(getattr(self.inner, name), arguments)
        if name.startswith("clRetain") and is_counted and not status:
            self._take(name, prototype.parameters[0][1], arguments[0], is_new=False)
        elif (prototype.result in HANDLES or name.startswith(_ALLOCATE)) and result:
            self._take(name, prototype.result, result, is_new=True)
        for at in () if status or name.startswith("clGet") else prototype.outputs:
            ctype = prototype.parameters[at][1]
            for index in range(prototype.length(at, arguments) * ("mutable" not in ctype)):
                self._take(name, ctype, arguments[at][index], is_new=True)
        return result

    def _take(self, function: str, ctype: str, handle: CData, is_new: bool) -> None:
        address = address_of(handle)
        with self._lock:
            self._dead.pop(address, None)
            if address in self._live and not is_new:
                self._live[address].references += 1
            # Only sub-devices count references.
            elif address and (is_new or ctype != "cl_device_id"):
                self._live[address] = Live(address, ctype, function, *callers_line())

    def _release(self, function: str, handle: CData) -> None:
        address = address_of(handle)
        with self._lock:
            if dead := self._dead.get(address):
                self.over_released.append(dead)
                raise OverReleaseError(f"a release too many of {dead}", function=function)
            if live := self._live.get(address):
                live.references -= 1
                if not live.references:
                    del self._live[address]
                    if len(self._dead) > _MOST_REMEMBERED:
                        self._dead.clear()
                    # What was made elsewhere has references that were never seen here.
                    if not live.function.startswith("clRetain") and live.ctype != "cl_device_id":
                        self._dead[address] = live
