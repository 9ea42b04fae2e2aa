"""Faults that were found after their launch had returned, and that no wait has raised yet."""

from __future__ import annotations

from collections.abc import Callable

from cffi_cl._process.callers import is_ours
from cffi_cl._runtime.shutdown import wait_for_commands
from cffi_cl.errors import KernelFault

_LATE: list[KernelFault] = []


def noting(judge: Callable[[], None]) -> None:
    try:
        judge()
    except KernelFault as fault:
        _LATE.append(fault)
        raise


def take() -> list[KernelFault]:
    """Wait for the verdicts that are due, and return the faults that the program never saw."""
    wait_for_commands()
    late = [_LATE.pop(0) for _ in range(len(_LATE))]
    # A traceback starts at the frame that caught the exception last.
    return [f for f in late if f.__traceback__ and is_ours(f.__traceback__.tb_frame)]
