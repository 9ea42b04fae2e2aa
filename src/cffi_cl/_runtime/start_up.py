"""Loading drivers takes some 20 ms without the GIL: this imports meanwhile what is needed next."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
import sys
import threading
import time

from cffi_cl._driver.discovery import installed
from cffi_cl._driver.native import Native, device_handles
from cffi_cl._generated.constants import CL_DEVICE_TYPE_ALL
from cffi_cl.errors import Error

_NEEDED_NEXT = ("cffi_cl._program.program", "json")
_HEAD_START_SECONDS = 1.5e-3
"""Many brief calls come before the long one, and each would queue for the GIL."""


@functools.cache
def start_drivers() -> list[Native]:
    # Now, because no extension module can load while a driver is loading.
    for extension in ("zlib", "_json"):
        with contextlib.suppress(ImportError):
            importlib.import_module(extension)
    core = ctypes.CDLL(None).sched_getcpu() if sys.platform == "linux" else 0
    thread = threading.Thread(target=_import_all, args=[core], name="cffi_cl imports", daemon=True)
    with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
        thread.start()
    natives = installed().natives
    for native in natives:
        with contextlib.suppress(Error):  # Whoever lists its devices will hear of it.
            device_handles(native, native.platform, CL_DEVICE_TYPE_ALL)
    if thread.is_alive():
        # Not for ever, in case it needs a module that this thread is in the middle of.
        thread.join(timeout=1)
    return natives


def _import_all(busy_core: int) -> None:
    if sys.platform == "linux":
        # Linux may leave so brief a thread on its parent's core, though another is idle.
        cores = os.sched_getaffinity(0)
        with contextlib.suppress(OSError):  # There is no other.
            os.sched_setaffinity(0, cores - {busy_core})
            os.sched_setaffinity(0, cores)  # If NumPy loads here, its BLAS counts these.
    time.sleep(_HEAD_START_SECONDS)
    for module in _NEEDED_NEXT:
        importlib.import_module(module)
