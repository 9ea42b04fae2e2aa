"""What `CFFI_CL_CHECK` asks for, and the simulator that one of its values needs."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile

from cffi_cl._driver import quirks
from cffi_cl.errors import UnsupportedError

VARIABLE = "CFFI_CL_CHECK"

_MODES = {"": "", "0": "", "1": "guard", "simulate": "simulate"}
_MOST_LOG_BYTES = 1 << 20

_log: str | None = None
"""The file that the simulator writes its findings to, once it is in use."""


def current() -> str:
    """`"guard"`, `"simulate"`, or nothing."""
    if (setting := os.environ.get(VARIABLE, "")) not in _MODES:
        raise ValueError(f"{VARIABLE} is {setting!r}. It takes 1, simulate or 0")
    return _MODES[setting]


def for_new_context() -> str:
    if (mode := current()) == "simulate" and not _log:
        raise ValueError(
            f"{VARIABLE}=simulate was set after the drivers had been loaded. Set it before the "
            "first use of OpenCL; in a notebook, restart the kernel first"
        )
    return mode


def find_simulator() -> str:
    """The path of its library, which lies under the same prefix as its command."""
    command = shutil.which(quirks.SIMULATOR_COMMAND)
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(command or "")))
    for library in quirks.SIMULATOR_LIBRARIES if command else ():
        if os.path.exists(path := os.path.join(prefix, library)):
            return path
    raise UnsupportedError(quirks.SIMULATOR_ADVICE)


@functools.cache
def start_simulator() -> str:
    """Set the simulator up to report to this process. Returns the path of its library."""
    global _log
    library = find_simulator()
    descriptor, _log = tempfile.mkstemp(prefix="cffi_cl-", suffix=".log")
    os.close(descriptor)
    atexit.register(_remove, _log, os.getpid())
    os.environ.update(quirks.SIMULATOR_SETTINGS | {quirks.SIMULATOR_LOG: _log})
    return library


def take_simulator_log() -> str:
    """The start of what it has reported since the last call."""
    if not _log or not os.path.exists(_log) or not os.path.getsize(_log):
        return ""
    with open(_log, "r+b") as file:
        # Each context goes on writing where it was, which leaves zeros in a file that was emptied.
        chunks = iter(functools.partial(file.read, _MOST_LOG_BYTES), b"")
        text = next((chunk for chunk in chunks if chunk.strip(b"\0")), b"") + next(chunks, b"")
        file.truncate(0)
    return text.replace(b"\0", b"").decode(errors="replace")


def _remove(path: str, owner: int) -> None:
    with contextlib.suppress(OSError):
        if os.getpid() == owner:
            os.remove(path)
