"""Makes the process's exit clean and prompt, and keeps a forked child off its parent's handles."""

import atexit
import contextlib
import ctypes
import os
import sys

from cffi_cl._runtime import references
from cffi_cl._runtime.keeper import KEEPERS, WILLS, Keeper, all_keepers
from cffi_cl._runtime.waiting import LONG_CALLS
from cffi_cl._runtime.watcher import WATCHER
from cffi_cl.errors import Error

_DRAIN_SECONDS = 0.25


def _abandon() -> list[Keeper]:
    """Never release or free anything that exists now."""
    WATCHER.stop()
    references.abandon_all()
    keepers = all_keepers()
    # A reference that nothing ever drops: the driver may go on touching the host's memory.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((keepers, WILLS.copy())))
    WILLS.clear()
    return keepers


def _at_exit() -> None:
    if LONG_CALLS:
        _skip_native_teardown()
    for keeper in _abandon():
        with contextlib.suppress(Error):
            if not keeper.drain(_DRAIN_SECONDS):
                _skip_native_teardown()
                return


def _skip_native_teardown() -> None:
    """End the process once Python has finished, with the status that it chose.

    With a kernel or a build running, Intel's runtime waits for it in its own exit handler, and
    PoCL tears its compiler down under it. glibc runs these handlers before theirs.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc["_exit"], None)
        libc["__cxa_atexit"](libc.fflush, None, None)


def _in_child() -> None:
    if not KEEPERS:
        references.abandon_all()
        return
    for keeper in _abandon():
        for track in keeper.tracks:
            # Launchers hold the driver's functions; this sends them the way that raises.
            track.place, track.is_lent = None, True


def install() -> None:
    atexit.register(_at_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_in_child)
