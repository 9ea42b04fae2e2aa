"""What a command sees when it is given a recording in place of a queue."""

from __future__ import annotations

from typing import Any

from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.event import WaitFor
from cffi_cl._runtime.submission.submitter import Submitter


class Recorder:
    _target: Submitter
    """That of the queue whose context and device the commands are checked against."""
    _commands: list[Any]
    _is_open: bool

    def _submitter_in(self, state: ContextState, what: str) -> Submitter:
        if self._target.context_state is not state:
            raise ValueError(f"the recording belongs to another context than the {what}")
        return self._target

    def _record(self, command: object, wait_for: WaitFor) -> None:
        if not self._is_open:
            raise ValueError("this recording has ended: commands go inside its `with` block")
        if wait_for:
            raise TypeError("a recorded command cannot wait for events; give them to the replay")
        self._commands.append(command)
