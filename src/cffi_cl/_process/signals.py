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
_Action = ctypes.c_char * 256  # More than `struct sigaction` has anywhere; it is never read.
# The public one spends most of its time making an enum of the answer.
_handler_of = sys.modules["_signal"].getsignal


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
        action = _Action()
        sigaction(number, None, action)
        saved.append((number, _handler_of(number), action))
    try:
        yield
    finally:
        for number, handler, action in saved:
            if _handler_of(number) == handler:
                sigaction(number, action, None)
