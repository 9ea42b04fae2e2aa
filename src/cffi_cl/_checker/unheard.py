"""Faults that were found after their launch had returned, and that no wait has raised yet."""

from __future__ import annotations

import threading
from collections.abc import Callable

from cffi_cl._process.callers import is_ours
from cffi_cl._runtime.shutdown import wait_for_commands
from cffi_cl.errors import KernelFault

_LATE: list[KernelFault] = []
_ARE_DUE = threading.Event()
"""Whether any verdict has been put off since `take`, which otherwise need not wait."""


def noting(judge: Callable[[], None]) -> Callable[[], None]:
    """For a verdict that is put off: the same function, whose fault is also kept here."""
    _ARE_DUE.set()

    def judge_and_note() -> None:
        try:
            judge()
        except KernelFault as fault:
            _LATE.append(fault)
            raise

    return judge_and_note


def take() -> list[KernelFault]:
    """Wait for the verdicts that are due, and return the faults that the program never saw."""
    if _ARE_DUE.is_set():
        _ARE_DUE.clear()
        wait_for_commands()
    late = [_LATE.pop(0) for _ in range(len(_LATE))]
    # A traceback starts at the frame that caught the exception last.
    return [f for f in late if f.__traceback__ and is_ours(f.__traceback__.tb_frame)]
