"""What a notebook shows of the C library's standard output, which is where drivers print."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import IO, Any

_STDOUT = 1
_FORWARDING_SECONDS, _STEP_SECONDS = 2.0, 0.002


def shell() -> Any:
    """The IPython shell of the notebook that this process serves; None if it serves none."""
    found = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return found if hasattr(found, "kernel") else None


class CellOutput:
    """Brings what C code prints between `begin` and `end` into the cell.

    On Linux and macOS, ipykernel forwards it from a pipe as it comes. Elsewhere it is collected in
    a file.
    """

    def __init__(self) -> None:
        self._diverted: tuple[IO[bytes], int] | None = None

    def begin(self) -> None:
        if self._diverted or getattr(sys.stdout, "_should_watch", False):
            return
        import tempfile  # Slow to import, and seldom needed.

        with contextlib.suppress(OSError):  # A process may have no standard output.
            self._diverted = file, _ = tempfile.TemporaryFile(), os.dup(_STDOUT)  # noqa: SIM115
            os.dup2(file.fileno(), _STDOUT)

    def end(self) -> None:
        import ctypes  # As above.

        # C holds back what it prints to anything but a terminal.
        ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
        if not self._diverted:
            _wait_until_forwarded()
            return
        (file, original), self._diverted = self._diverted, None
        os.dup2(original, _STDOUT)
        os.close(original)
        with file:
            file.seek(0)
            sys.stdout.write(file.read().decode(errors="replace"))


def _wait_until_forwarded() -> None:
    """What is still in the pipe when a cell ends would go to the next cell."""
    import select

    pipe = getattr(sys.stdout, "_fid", None)
    deadline = time.monotonic() + _FORWARDING_SECONDS
    while pipe is not None and time.monotonic() < deadline:
        is_empty = not select.select([pipe], [], [], 0)[0]
        time.sleep(_STEP_SECONDS)  # Also for the piece that has just been read.
        if is_empty:
            return
