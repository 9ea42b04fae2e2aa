"""Makes `wrap` free on an integrated GPU, whose memory is the host's but whose caches are not.

The array is a `CL_MEM_USE_HOST_PTR` buffer, which the specification lets the host use only while it
is mapped. A driver may still keep a copy, so each map is taken for a download into the array.
"""

from __future__ import annotations

from cffi_cl._base.implementation import CData
from cffi_cl._driver import quirks
from cffi_cl._driver.calls import NULL, create
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.mapped import READ_WRITE, Mapped
from cffi_cl._memory.host.ndarrays import HostArray, address_range
from cffi_cl._memory.transfer.host_hazards import note_download, pending_downloads
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.submission.submitter import MAP, Submitter


class _MappingQueue(list[CData]):
    """A context's queue for first maps and last unmaps, which so wait for nothing."""


class WrappedMapping(Mapped):
    def __init__(self, context: Context, handle: CData, array: HostArray) -> None:
        api, state = context._api, context._state
        if not (made := context._attached[_MappingQueue]):
            where = (context._handle, context.devices[0]._handle)
            made.append(state.create("CommandQueue", "clCreateCommandQueue", *where, 0))
        queue, span = made[0], (READ_WRITE, 0, array.nbytes)
        pointer = create(api, "clEnqueueMapBuffer", queue, handle, True, *span, 0, NULL, NULL)

        def unmap(pointer: CData, _array: HostArray = array) -> None:
            api.clEnqueueUnmapMemObject(queue, handle, pointer, 0, NULL, NULL)
            api.clFinish(queue)  # It may read the array.

        on_death(self, state.deferred.retire, ffi.gc(pointer, unmap), 0)
        map_step = (MAP, (handle, False, *span))
        super().__init__(map_step, ("clEnqueueUnmapMemObject", (handle, pointer)), is_mapped=True)
        self._span, self._token = address_range(array), object()

    @staticmethod
    def suits(context: Context, array: HostArray) -> bool:
        """A driver that keeps a copy writes the array at each map, the first one included."""
        if not (context._is_integrated and array.flags.writeable):
            return False
        return not pending_downloads(context._state, address_range(array))

    def send(self, submitter: Submitter, after: list[Event], written: bool) -> list[Event]:
        is_ordered = quirks.LATE_DOWNLOADS not in submitter.device.quirks
        for download in pending_downloads(submitter.context_state, self._span):
            if download.source is not self._token or not is_ordered:
                after = [*after, submitter.relay(download.event)]
        return super().send(submitter, after, written)

    def fetch(self, submitter: Submitter, after: list[Event], written: bool) -> Event:
        event = super().fetch(submitter, after, written)
        note_download(submitter, self._span, event, self._token)
        return event
