"""Puts back the signal handlers that a driver's compiler replaces."""

import contextlib
import ctypes
import functools
import signal
import sys
from collections.abc import Iterator
from typing import Any

# SIGFPE and the other faults stay the driver's: it survives a kernel's division by zero so.
_NAMES = "HUP INT QUIT USR1 USR2 PIPE ALRM TERM CHLD XCPU XFSZ INFO"
_SIGNALS = [getattr(signal, f"SIG{n}") for n in _NAMES.split() if hasattr(signal, f"SIG{n}")]
_SIGACTION_BYTES = 256  # More than `struct sigaction` has anywhere; its fields are never read.


@functools.cache
def _sigaction() -> Any:
    return ctypes.CDLL(None).sigaction


@contextlib.contextmanager
def handlers_kept() -> Iterator[None]:
    """Surrounds each call that may start a driver or its compiler."""
    if sys.platform == "win32":
        yield
        return
    # signal.signal() works on the main thread only, and cannot restore a handler set from C.
    sigaction = _sigaction()
    saved = []
    for number in _SIGNALS:
        action = ctypes.create_string_buffer(_SIGACTION_BYTES)
        sigaction(number, None, action)
        saved.append((number, signal.getsignal(number), action))
    try:
        yield
    finally:
        for number, handler, action in saved:
            if signal.getsignal(number) == handler:
                sigaction(number, action, None)
