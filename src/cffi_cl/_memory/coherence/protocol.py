"""What memory has that must move to the device before each command, and back after it."""

from typing import Protocol

from cffi_cl._runtime.event import Event
from cffi_cl._runtime.submission.submitter import Submitter


class Mover(Protocol):
    def send(self, submitter: Submitter, after: list[Event], written: bool) -> list[Event]:
        """Returns what the next command must wait for."""

    def fetch(self, submitter: Submitter, after: list[Event], written: bool) -> Event | None:
        """After an interrupt it is called again."""
