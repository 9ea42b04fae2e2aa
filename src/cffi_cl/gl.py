"""Sharing with OpenGL, through `cl_khr_gl_sharing` or its counterpart on macOS.

Tested against a stand-in only: it has not met a real driver.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.image import Image
from cffi_cl._memory.memory_object import MemoryObject, memory_flags
from cffi_cl._process.interrupts import Block, Cleanups, clean_up
from cffi_cl._runtime.context import Context, check_context
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.platform import Platform
from cffi_cl._runtime.properties import ContextProperties
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.submission.submitter import receipt

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

TEXTURE_2D = 0x0DE1
_EXTENSION = "cl_khr_gl_sharing"
_CGL_EXTENSION, _SHARE_GROUP = quirks.CGL_SHARING


def context_properties(
    platform: Platform,
    gl_context: int | None = None,
    *,
    glx_display: int | None = None,
    egl_display: int | None = None,
    wgl_hdc: int | None = None,
    cgl_share_group: int | None = None,
) -> ContextProperties:
    """Return the properties for a `Context` that shares with an OpenGL context.

    Pass them as `cl.Context(device, properties=...)`. Each OpenGL handle is given as an address.

    Parameters
    ----------
    platform
        The platform of the device that OpenGL draws with.
    gl_context
        The current OpenGL context, such as `glXGetCurrentContext()` gives.
    glx_display, egl_display, wgl_hdc
        The display or device context of the window system in use. Give exactly one.
    cgl_share_group
        On macOS, give this alone: `CGLGetShareGroup(CGLGetCurrentContext())`.

    Raises
    ------
    ValueError
        If the context is missing, or not exactly one window system is named.
    """
    systems = {
        c.CL_GLX_DISPLAY_KHR: glx_display,
        c.CL_EGL_DISPLAY_KHR: egl_display,
        c.CL_WGL_HDC_KHR: wgl_hdc,
        _SHARE_GROUP: cgl_share_group,
    }
    given = [(key, address) for key, address in systems.items() if address]
    if len(given) != 1 or not (gl_context or cgl_share_group):
        raise ValueError(
            "give the current OpenGL context and one of glx_display, egl_display, wgl_hdc; "
            "or on macOS, cgl_share_group"
        )
    properties = ContextProperties(platform=platform)
    if gl_context and not cgl_share_group:
        properties.add(c.CL_GL_CONTEXT_KHR, gl_context)
    return properties.add(*given[0])


def current_device(platform: Platform, properties: ContextProperties) -> Device | None:
    """Return the device that OpenGL draws with, or None if it is not one of the platform's.

    Parameters
    ----------
    platform
        The platform to ask.
    properties
        What `context_properties` gave. A share group on macOS has all the GPUs, and the result is
        then the first.
    """
    if properties.get(_SHARE_GROUP):
        return next(iter(platform.devices("gpu")), None)
    query = (properties.to_c(), c.CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR)
    answer = calls.query_bytes(platform.api, "clGetGLContextInfoKHR", *query)
    handles = ffi.from_buffer("cl_device_id[]", answer)
    return Device._adopt(platform.api, handles[0]) if len(handles) else None


def buffer(
    context: Context, name: int, dtype: DTypeLike | None = None, *, access: str = "rw"
) -> Buffer:
    """Return a `Buffer` over an OpenGL buffer object. Use it inside `acquired`.

    Parameters
    ----------
    context
        A context that was made with `context_properties`.
    name
        OpenGL's number for the object, which must have storage already.
    dtype
        The type of its elements. By default the buffer is untyped bytes.
    access
        What kernels may do with it: `"rw"`, `"r"` or `"w"`.

    Raises
    ------
    UnsupportedError
        If a device of the context cannot share with OpenGL.
    ValueError
        If the context was made without `context_properties`.
    """
    untyped: Buffer = _share(context, "clCreateFromGLBuffer", access, name)
    return untyped if dtype is None else untyped.view(dtype)


def texture(
    context: Context, name: int, *, target: int = TEXTURE_2D, level: int = 0, access: str = "rw"
) -> Image:
    """Return an `Image` over one level of an OpenGL texture. Use it inside `acquired`.

    Parameters
    ----------
    context, name, access
        As in `buffer`.
    target
        OpenGL's constant for the kind of texture. By default, `GL_TEXTURE_2D`.
    level
        The mipmap level.
    """
    image: Image = _share(context, "clCreateFromGLTexture", access, target, level, name)
    return image


def renderbuffer(context: Context, name: int, *, access: str = "rw") -> Image:
    """Return an `Image` over an OpenGL renderbuffer. The parameters are as in `buffer`."""
    image: Image = _share(context, "clCreateFromGLRenderbuffer", access, name)
    return image


def enqueue_acquire(queue: Queue, *objects: MemoryObject, wait_for: WaitFor = ()) -> Event:
    """Take shared objects over from OpenGL, which must have finished with them."""
    return _hand_over("clEnqueueAcquireGLObjects", queue, objects, wait_for)


def enqueue_release(queue: Queue, *objects: MemoryObject, wait_for: WaitFor = ()) -> Event:
    """Give shared objects back. OpenGL may use them once the event is done."""
    return _hand_over("clEnqueueReleaseGLObjects", queue, objects, wait_for)


def acquired(queue: Queue, *objects: MemoryObject) -> AbstractContextManager[None]:
    """Hold shared objects for a `with` block, in which commands may use them.

    Call `glFinish` first. Leaving the block gives the objects back and waits for the queue, so
    OpenGL may use them at once.

    Parameters
    ----------
    queue
        The queue whose commands use the objects.
    *objects
        One or more results of `buffer`, `texture` and `renderbuffer`.
    """
    taken, given = receipt(), receipt()

    def release() -> None:
        if taken[0] and not given[0]:
            after = None if queue._submitter.queue_state.in_order else queue.enqueue_marker()
            _hand_over("clEnqueueReleaseGLObjects", queue, objects, after, given)

    def steps(cleanups: Cleanups) -> Iterator[None]:
        cleanups.append(release)
        acquisition = _hand_over("clEnqueueAcquireGLObjects", queue, objects, None, taken)
        if not queue._submitter.queue_state.in_order:
            queue.enqueue_barrier(wait_for=[acquisition])
        yield
        clean_up(cleanups)
        queue.finish()

    return Block(steps)


def _share(context: Context, function: str, access: str, *names: int) -> Any:
    check_context(context)
    for device in context.devices:
        can_share = _EXTENSION in device.extensions or _CGL_EXTENSION in device.extensions
        device.require(can_share, f"sharing with OpenGL ({_EXTENSION})")
    if not any(map(context.properties.get, (c.CL_GL_CONTEXT_KHR, _SHARE_GROUP))):
        raise ValueError("this context does not share with OpenGL; see gl.context_properties()")
    arguments = (context._handle, memory_flags(access, 0), *names)
    return MemoryObject._adopt(
        context._api, context._state.create("MemObject", function, *arguments)
    )


def _hand_over(
    function: str,
    queue: Queue,
    objects: tuple[MemoryObject, ...],
    wait_for: WaitFor,
    out: CData = None,
) -> Event:
    if not objects or not all(isinstance(shared, MemoryObject) for shared in objects):
        raise TypeError("expected a queue, and then one or more objects shared with OpenGL")
    submitters = [shared._submitter(queue) for shared in objects]
    return submitters[0].enqueue(
        function, (len(objects), [o._handle for o in objects]), wait_for, out=out
    )
