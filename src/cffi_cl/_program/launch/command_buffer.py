"""Turns steps into a `cl_khr_command_buffer`, where the driver has a usable one."""

from __future__ import annotations

from collections.abc import Sequence

from cffi_cl._base.implementation import CData
from cffi_cl._base.query import Version
from cffi_cl._driver import calls
from cffi_cl._driver.calls import NULL
from cffi_cl._generated import constants as c
from cffi_cl._memory.commands.command import Step
from cffi_cl._runtime.properties import PropertyList
from cffi_cl._runtime.submission.submitter import Submitter
from cffi_cl.errors import IncompatibleCommandQueueKhr, InvalidOperation

_EXTENSION = "cl_khr_command_buffer"
_STABLE_SIGNATURES = Version.of(0, 9, 5)
# Before this, a buffer could be enqueued again while pending only if it was made for that.
_PIPELINES = Version.of(0, 9, 8)


def record_natively(submitter: Submitter, steps: Sequence[Step]) -> CData:
    """An owned, finalized command buffer, or None if the driver cannot make one of these."""
    api, device = submitter.context_state.api, submitter.device
    if _EXTENSION not in device.extensions or device.opencl_version < (3, 0):
        return None
    theirs = next(e.version for e in device.extensions_with_version if e.name == _EXTENSION)
    if min(theirs, getattr(c, "CL_KHR_COMMAND_BUFFER_EXTENSION_VERSION", 0)) < _STABLE_SIGNATURES:
        return None
    properties = PropertyList("cl_command_buffer_properties_khr")
    if theirs < _PIPELINES:
        capabilities = device.command_buffer_capabilities_khr
        if not capabilities & c.CL_COMMAND_BUFFER_CAPABILITY_SIMULTANEOUS_USE_KHR:
            return None
        properties.add(c.CL_COMMAND_BUFFER_FLAGS_KHR, c.CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR)
    try:
        raw = calls.create(
            api, "clCreateCommandBufferKHR", 1, [submitter.queue_state.handle], properties.to_c()
        )
        buffer = submitter.context_state.handles.own("CommandBufferKHR", raw)
        previous: list[int] = []
        for function, arguments in steps:
            point = calls.new("cl_sync_point_khr *")
            after = (len(previous), previous or NULL, point, NULL)
            name = function.replace("clEnqueue", "clCommand") + "KHR"
            calls.call(api, name, buffer, NULL, NULL, *arguments, *after)
            previous = [point[0]]
        calls.call(api, "clFinalizeCommandBufferKHR", buffer)
    except (IncompatibleCommandQueueKhr, InvalidOperation):  # Such as for a kernel that prints.
        return None
    return buffer
