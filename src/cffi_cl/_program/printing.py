"""Makes a kernel's `printf` appear in the notebook cell that launched it."""

from __future__ import annotations

import functools
from typing import Any

from cffi_cl._process import notebooks
from cffi_cl._program.build.c_text import has_word
from cffi_cl._program.build.source import Source
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.lifetime.weak_set import WeakSet

_WAIT_SECONDS = 2.0
"""A longer kernel goes on beside the next cells, and prints there."""


def note_program(state: ContextState, source: Source) -> None:
    """In a notebook, cells wait for a context's kernels once one of its programs can print."""
    if (shell := notebooks.shell()) is not None and has_word(source.code, "printf"):
        _watched_by(shell).add(state)


@functools.cache
def _watched_by(shell: Any) -> WeakSet[ContextState]:
    states: WeakSet[ContextState] = WeakSet()
    output = notebooks.CellOutput()

    def end_cell() -> None:
        try:
            for state in states.members():  # Drivers print when a kernel has ended.
                state.queues.drain(_WAIT_SECONDS)
        finally:
            output.end()

    shell.events.register("pre_execute", output.begin)
    shell.events.register("post_execute", end_cell)
    output.begin()
    return states
