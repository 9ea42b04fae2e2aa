"""Lets pending work end at exit, and keeps a forked child off its parent's handles."""

import contextlib
import ctypes
import math
import sys
import threading

from cffi_cl._driver.discovery import installed
from cffi_cl._driver.native import POCL
from cffi_cl._process import exit, fork
from cffi_cl._runtime.lifetime import handles
from cffi_cl._runtime.lifetime.deferred_release import KEEPERS, WILLS, Keeper, all_keepers
from cffi_cl._runtime.submission.poller import WATCHER
from cffi_cl.errors import Error

_PROMPT_SECONDS = 0.25


def _drain(seconds: float) -> list[Keeper]:
    """Wait for the commands that no user event holds. Returns the contexts that are still busy."""
    busy = []
    for keeper in all_keepers():
        with contextlib.suppress(Error):
            busy += [] if keeper.drain(seconds) else [keeper]
    return busy


def _wait() -> None:
    if KEEPERS and sys.version_info[:2] == (3, 12):  # It starts no thread for an atexit handler.
        WATCHER.start()
    gates = [gate for keeper in all_keepers() for gate in list(keeper.gates)]
    while True:
        _drain(math.inf)
        WATCHER.wait_for_callbacks()
        # A callback may have let more commands go.
        if len(gates) == len(gates := [gate for gate in gates if gate.status is None]):
            return


def _end() -> None:
    exit.close_to_daemon_threads()
    for keeper in all_keepers():
        for track in list(keeper.tracks):
            track.direct = False
    seconds = _PROMPT_SECONDS if exit.is_prompt() else math.inf
    busy, is_building = all_keepers(), True
    with contextlib.suppress(KeyboardInterrupt):
        busy = _drain(seconds)
        is_building = not exit.wait_for_long_calls(seconds)
    if busy or is_building:
        _give_up()
    _abandon()


def _give_up() -> None:
    message = "cffi_cl: exiting while OpenCL commands or builds are still running"
    # Intel's runtime waits for them in its own exit handler, and PoCL tears its compiler down.
    names = [native._name for native in installed().natives if native.has_context]
    if any(name.startswith((POCL, "Intel")) for name in names) and exit.skip_c_handlers():
        message += "; the exit handlers of C libraries are skipped, as this driver needs"
    print(f"{message}.", file=sys.stderr)


def _abandon() -> list[Keeper]:
    """Never release or free anything that exists now."""
    WATCHER.stop()
    handles.abandon_all()
    keepers = all_keepers()
    # A reference that nothing ever drops: the driver may go on touching the host's memory.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((keepers, WILLS.copy())))
    WILLS.clear()
    return keepers


def _in_child() -> None:
    if not KEEPERS:
        handles.abandon_all()
        WATCHER.__init__()  # type: ignore[misc]
        return
    for keeper in _abandon():
        for track in keeper.tracks:
            # Launchers hold the driver's functions; this sends them the way that raises.
            track.place, track.is_lent = None, True
            track.lock = threading.RLock()


def install() -> None:
    exit.install(_wait, _end)
    fork.in_child(_in_child)
