"""The platforms of this machine, found once, and the one that a handle belongs to."""

import contextlib
import os
import threading
from collections.abc import Callable

from cffi_cl._base.implementation import CData
from cffi_cl._driver import quirks, registry
from cffi_cl._driver.libraries import Attempt, install_advice, open_libraries
from cffi_cl._driver.native import Library, Native, dispatch_table_of, platform_handles
from cffi_cl._generated.implementation import Implementation
from cffi_cl._process import exit, fork
from cffi_cl._process.signals import handlers_kept
from cffi_cl._process.stacks import large_stacks
from cffi_cl.errors import Error


class Installed:
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self.natives: list[Native] = []
        # A loader may start every driver's devices as soon as it is asked for the platforms.
        libraries = [
            os.environ.get("CFFI_CL_LIBRARY", ""),
            *(e.library for e in registry.entries()),
        ]
        needs_stacks = any(quirks.SMALL_STACKS in quirks.of_library(name) for name in libraries)
        with handlers_kept(), large_stacks() if needs_stacks else contextlib.nullcontext():
            self.attempts = open_libraries()
            for attempt in self.attempts:
                if attempt.library is not None:
                    attempt.outcome = self._add_platforms(Library(attempt.library, attempt.path))
        # Khronos's loader cuts this list up in place, and child processes would get its first item.
        if listed := os.environ.get("OCL_ICD_FILENAMES"):
            os.environ["OCL_ICD_FILENAMES"] = listed

    def _add_platforms(self, loader: Library) -> str:
        try:
            handles = platform_handles(loader)
        except Error as error:
            return str(error)
        known = [native.platform for native in self.natives]
        for native in (Native(loader, handle) for handle in handles if handle not in known):
            native.serve_other_loaders()
            self.natives.append(native)
        return f"{len(handles)} platform(s)" if handles else "loaded, but it found no driver"

    def interpose(self, wrap: Callable[[Implementation], Implementation]) -> None:
        """Send every call for an installed platform through a proxy. Do it before any is used."""
        for native in self.natives:
            native.front = wrap(native.front)

    def owner_of(self, handle: CData, may_read: bool = True) -> Native | None:
        """The platform whose driver made an object. One with no dispatch table takes the rest."""
        opaque = [native for native in self.natives if not native.dispatch_table]
        for native in self.natives:
            if native.is_root(handle) if native in opaque else native.platform == handle:
                return native
        for native in self.natives if may_read else ():
            if native not in opaque and native.dispatch_table == dispatch_table_of(handle):
                return native
        return opaque[0] if opaque else None

    def explain(self) -> str:
        tried = "".join(f"  {attempt}\n" for attempt in self.attempts)
        more = "`cffi-cl doctor` checks each driver that is installed."
        return f"No OpenCL device was found. Tried:\n{tried}{install_advice()}\n{more}"


_lock = threading.RLock()
_installed: Installed | None = None


def installed() -> Installed:
    global _installed
    with _lock:
        if _installed is None:
            _installed = Installed()
        return _installed


def _disown() -> None:
    global _lock
    _lock = threading.RLock()
    for native in _installed.natives if _installed else ():
        # They are not yet known for a platform that was never used, and it is too late to ask.
        if quirks.CHILD_EXIT_CRASHES in vars(native).get("quirks", ()):
            exit.skip_c_handlers()
        native.disown()
        native.loader.disown()


fork.in_child(_disown)
