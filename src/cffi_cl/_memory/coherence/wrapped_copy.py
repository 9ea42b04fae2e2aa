"""Makes `wrap` mean the same on a device that does not share the host's memory.

The host's array is the truth. The device has a copy, refreshed before each command and copied
back after each that may write.
"""

from __future__ import annotations

from collections.abc import Iterator

from cffi_cl._base.implementation import CData
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.storage import Storage
from cffi_cl._memory.transfer.host_copies import without_blocking
from cffi_cl._memory.transfer.host_hazards import after_downloads, note_download, pending_downloads
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.submission.submitter import Submitter, as_events


class WrappedCopy:
    def __init__(self, handle: CData, array: HostArray) -> None:
        self._array = array
        self._span = ndarrays.address_range(array)
        self._transfer = (handle, False, 0, array.nbytes, ndarrays.pointer_to(array))
        self._token = object()

    def send(self, submitter: Submitter, after: list[Event], written: bool) -> list[Event]:
        pending = pending_downloads(submitter.context_state, self._span)
        if pending and pending[-1].source is self._token:
            # The device's copy is on its way to the host, so it is the newer of the two.
            return [*after, pending[-1].event]
        after = as_events(after_downloads(submitter, self._array, after))
        return [self._move(submitter, "clEnqueueWriteBuffer", after)]

    def fetch(self, submitter: Submitter, after: list[Event], written: bool) -> Event | None:
        if not written:
            return None
        event = self._move(submitter, "clEnqueueReadBuffer", after)
        note_download(submitter, self._span, event, self._token)
        return event

    def _move(self, submitter: Submitter, function: str, after: list[Event]) -> Event:
        return submitter.enqueue(
            function, self._transfer, without_blocking(submitter, self._array, after)
        )


def aliased(uses: list[tuple[Storage, bool]]) -> Iterator[list[Storage]]:
    """The sets of a launch's copied arguments that overlap on the host, one being written.

    With a copy each, the kernel would not see them as the same memory.
    """
    written = {storage for storage, writes in uses if writes}
    copied = {storage for storage, _ in uses if storage.mover and storage.host is not None}
    groups: list[list[Storage]] = []
    end = 0
    for storage in sorted(copied, key=lambda storage: storage.offset):
        if storage.offset >= end:
            groups.append([])
        groups[-1].append(storage)
        end = max(end, storage.offset + storage.nbytes)
    return (group for group in groups if len(group) > 1 and written.intersection(group))
