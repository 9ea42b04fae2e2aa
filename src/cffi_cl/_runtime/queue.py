"""Command queues."""

from __future__ import annotations

import functools
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import CommandQueueQueries
from cffi_cl._pickled import reduced
from cffi_cl._process.interrupts import Block
from cffi_cl._runtime.context import Context, Member, check_context
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.properties import Properties, PropertyList
from cffi_cl._runtime.pyopencl_objects import type_name
from cffi_cl._runtime.submission import waiting
from cffi_cl._runtime.submission.queue_state import QueueState
from cffi_cl._runtime.submission.submitter import MARKER, Submitter
from cffi_cl._runtime.wrapper import Refusal, closed, token_of

if TYPE_CHECKING:
    from cffi_cl._runtime.submission.profile import Profile

_OUT_OF_ORDER = c.CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
_PROFILING = c.CL_QUEUE_PROFILING_ENABLE
_ON_DEVICE: Any = Refusal(TypeError, "only kernels can enqueue on a device-side queue")


class Queue(Member, CommandQueueQueries):
    """A series of commands for one device. It is the first argument of every command.

    `cl.Queue()` is all that a program for one device needs: it chooses the device, and
    `queue.context` is the context for buffers and programs. Commands run in order while Python goes
    on. `read`, `map` and `finish` wait for them.

    Parameters
    ----------
    context
        By default a new one is made, for `device` or for what `select_device()` gives.
    device
        A device of the context. By default, its first.
    profiling
        Whether events have times, such as `event.duration`.
    out_of_order
        Whether commands may run in any order that `wait_for` and `enqueue_barrier` allow. A call
        that waits still follows all earlier commands, unless it is given `wait_for`.
    properties
        A dict of further `cl_queue_properties`, such as an extension's priority. An int is taken
        for `CommandQueueProperties` bits, as another queue's `properties` are.

    Raises
    ------
    errors.DeviceNotFound
        If there is no device to choose. The message says what to install.
    UnsupportedError
        If the device has no out-of-order queues, and one is asked for.

    Examples
    --------
    >>> queue = cl.Queue()
    >>> x = cl.Buffer(queue.context, 3, np.int32)
    >>> x.fill(queue, 5)
    >>> x.read(queue)
    array([5, 5, 5], dtype=int32)
    """

    _CTYPE = "cl_command_queue"
    _NOUN = "CommandQueue"
    _CONTEXT_QUERY = ("clGetCommandQueueInfo", c.CL_QUEUE_CONTEXT)
    __slots__ = ("_submitter",)
    _submitter: Submitter

    def __init__(
        self,
        context: Context | None = None,
        device: Device | None = None,
        *,
        profiling: bool = False,
        out_of_order: bool = False,
        properties: Properties | int = None,
    ) -> None:
        if isinstance(context, Device):
            raise TypeError("the first argument is a Context; write Queue(device=device)")
        flags = _PROFILING * bool(profiling) | _OUT_OF_ORDER * bool(out_of_order)
        if isinstance(properties, int):
            if properties & ~(_PROFILING | _OUT_OF_ORDER):
                raise ValueError(
                    f"properties={properties:#x} has bits other than those of profiling= and "
                    "out_of_order=. Queue.on_device makes a device-side queue"
                )
            flags, properties = flags | properties, None
        if context is None:
            context = Context(device)
            device = None
        self._open(context, device, flags, properties)
        self._start_submitter(in_order=not flags & _OUT_OF_ORDER)
        if self._state.queues.unwaited_write:
            self._follow_other_queues()

    @classmethod
    def _private(cls, context: Context, device: Device | None = None) -> Self:
        """A queue for the library's own transfers, which need follow no other queue."""
        self = object.__new__(cls)
        self._open(context, device, 0, None)
        self._start_submitter(in_order=True)
        return self

    @classmethod
    def on_device(
        cls,
        context: Context,
        device: Device | None = None,
        *,
        size: int | None = None,
        default: bool = False,
    ) -> Self:
        """Make a device-side queue, on which kernels enqueue kernels. The host cannot.

        Pass it for a `queue_t` parameter, or make it the default.

        Parameters
        ----------
        context, device
            The context, and one of its devices: by default the first.
        size
            In bytes. By default, the device's `queue_on_device_preferred_size`.
        default
            Whether it is what `get_default_queue()` gives in a kernel. The context then keeps it.

        Raises
        ------
        UnsupportedError
            If the device has no such queues, which are an optional part of OpenCL 2.0 and later.
        """
        check_context(context)
        device = context._device(device)
        has_queues = device._bits(c.CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES, since=(2, 0))
        device.require(has_queues, "device-side queues (OpenCL 2.0, optional)")
        flags = _OUT_OF_ORDER | c.CL_QUEUE_ON_DEVICE | c.CL_QUEUE_ON_DEVICE_DEFAULT * default
        sized = {} if size is None else {c.CL_QUEUE_SIZE: size}
        self = object.__new__(cls)
        self._open(context, device, flags, sized)
        if default:
            self._keep_as_default()
        self._handle = self._state.deferred.outlasting(self._handle)
        return self

    def _open(self, context: Context, device: Device | None, flags: int, more: Properties) -> None:
        check_context(context)
        device = context._device(device)
        if flags & _OUT_OF_ORDER and not flags & c.CL_QUEUE_ON_DEVICE:
            offered = device._bits(c.CL_DEVICE_QUEUE_PROPERTIES)
            device.require(offered & _OUT_OF_ORDER, "out-of-order queues")
        listed = calls.NULL if more is None and not flags else _listed(more, flags)
        if device.platform.opencl_version >= (2, 0):
            self._create(context, "clCreateCommandQueueWithProperties", (device._handle, listed))
        elif listed and len(listed) > (3 if flags else 1):  # More than the flags and the final 0.
            self._create(context, "clCreateCommandQueueWithPropertiesKHR", (device._handle, listed))
        else:
            self._create(context, "clCreateCommandQueue", (device._handle, flags))
        self.device = device
        self._submitter = _ON_DEVICE

    def _start_submitter(self, in_order: bool) -> None:
        state, device = self._state, self.device
        place = state.queues.places.setdefault(device._raw, object())
        poll = waiting.CPU_POLL_SECONDS if device.kind == "cpu" else waiting.GPU_POLL_SECONDS
        queue_state = QueueState(state, self._handle, place, in_order, poll)
        crashes = not in_order and quirks.FAILED_EVENT_CRASHES in device.quirks
        queue_state.is_brittle = crashes or quirks.SURVIVES_FAILED_EVENT not in device.quirks
        queue_state.needs_stand_ins = quirks.STATUS_BLOCKS in device.quirks
        self._use_submitter(Submitter(state, self._context._handle, device, queue_state))
        self._submitter.context_devices = self._context.devices

    def _use_submitter(self, submitter: Submitter) -> None:
        self._submitter = self._state.submitters[self._raw] = submitter
        submitter.wrappers.add(self)

    def _follow_other_queues(self) -> None:
        """A lone queue's small writes return early, and must seem finished to this one too."""
        state = self._state
        if (events := state.queues.unwaited_write) is True:
            # These markers too tell the host that commands ended.
            for submitter in state.live_submitters():
                submitter.remap()
            own = self._submitter.queue_state
            markers = filter(None, [q.marker() for q in state.queues if q is not own])
            events = state.queues.unwaited_write = [Event._retained(state, m) for m in markers]
        if pending := [event for event in events or () if not event.done]:
            self._submitter.barrier(pending)

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        self = super()._adopt(api, raw)
        self._submitter = _ON_DEVICE
        if submitter := self._state.submitters.get(self._raw):
            self._use_submitter(submitter)
        elif self.properties & c.CL_QUEUE_ON_DEVICE:
            self._handle = self._state.deferred.outlasting(self._handle)
        else:
            self._start_submitter(in_order=not self.properties & _OUT_OF_ORDER)
            self._lend()
        return self

    def close(self) -> None:
        """Give up the reference, without waiting. Pending commands still run.

        Leaving a `with` block, or dropping the queue, does the same. To wait, call `finish` first.
        """
        submitter, self._submitter = self._submitter, closed("Queue")
        if isinstance(submitter, Submitter):
            submitter.remap()
            submitter.wrappers.pop(id(self), None)
            # It goes on with another wrapper's reference, so that this one is given back.
            for other in submitter.wrappers.members():
                if submitter.queue_state.handle == other._raw:
                    submitter.queue_state.handle = other._handle
        super().close()

    def flush(self) -> None:
        """Send the commands so far to the device, without waiting.

        Every wait does this. Call it only to have commands start while the host does other work.
        """
        self._submitter.queue_state.flush()

    def finish(self, timeout: float | None = None) -> None:
        """Wait for every command so far. Ctrl-C ends the wait, and leaves the commands running.

        Parameters
        ----------
        timeout
            The longest wait, in seconds. By default there is no limit.

        Raises
        ------
        TimeoutError
            If the time runs out. The commands go on, and you may wait again.
        Error
            If a command failed. The queue raises that once, and then works again.

        Examples
        --------
        >>> cl.Buffer(context, 1000, np.float32).fill(queue, 0)
        >>> queue.finish(timeout=30)
        """
        self._submitter.finish(timeout)

    def enqueue_marker(self, *, wait_for: WaitFor = ()) -> Event:
        """Return an event that ends after the events in `wait_for`, or after every command so far.

        This does not wait. It gives an event for commands that returned none, such as launches.
        """
        return self._submitter.enqueue(MARKER, (), wait_for)

    def enqueue_barrier(self, *, wait_for: WaitFor = ()) -> Event:
        """Do as `enqueue_marker` does, and let no later command start before that event has ended.

        An in-order queue behaves so without it.
        """
        return self._submitter.barrier(wait_for)

    def make_default(self) -> None:
        """Make this device-side queue the one that `get_default_queue()` gives."""
        handles = (self._context._handle, self.device._handle, self._handle)
        calls.call(self._api, "clSetDefaultDeviceCommandQueue", *handles)
        self._keep_as_default()

    def _keep_as_default(self) -> None:
        state, device = self._state, self.device._raw
        state.deferred.retire(state.default_queues.get(device), 0)
        state.default_queues[device] = state.handles.retain(self._NOUN, self._raw)

    def profile(self) -> AbstractContextManager[Profile]:
        """Time each command of a `with` block on the device. This waits at the start and the end.

        It works without `profiling=True`, and also times what other threads enqueue meanwhile. The
        block gives a `Profile`, which has its figures once the block has ended.

        Examples
        --------
        >>> x = cl.Buffer(context, 1000, np.float32)
        >>> with queue.profile() as profile:
        ...     x.fill(queue, 0)
        >>> profile.spans[0].kind
        'transfer'
        >>> print(profile)
        command   calls   total ms   mean us   share
        ...
        """
        from cffi_cl._runtime.submission.profile import profiled  # Most programs never need it.

        return Block(functools.partial(profiled, self._submitter), resumes=False)

    def _lend(self) -> None:
        if isinstance(self._submitter, Submitter):
            self._submitter.queue_state.is_lent = True
            self._submitter.remap()

    def __reduce__(self) -> tuple[Any, ...]:
        index = self._context.devices.index(self.device)
        in_order = self._submitter.queue_state.in_order
        profiling = bool(self.properties & _PROFILING)
        token = token_of(self._submitter.wrappers)
        return reduced("Queue", token, self._context, index, profiling, not in_order)

    def _describe(self) -> str:
        return f"{super()._describe()} on {self.device.name!r}"


def _listed(more: Properties, flags: int) -> CData:
    listed = PropertyList("cl_queue_properties", more)
    if listed.get(c.CL_QUEUE_PROPERTIES) is not None:
        raise ValueError("CL_QUEUE_PROPERTIES is set through profiling= and out_of_order=")
    return (listed.add(c.CL_QUEUE_PROPERTIES, flags) if flags else listed).to_c()


def submitter_of(queue: object, state: ContextState | None, what: str) -> Submitter:
    """The submitter of a queue that is given to a command on `what`, an object of this context."""
    if not isinstance(queue, Queue):
        raise TypeError(f"the first argument must be a Queue, not {type_name(queue)}")
    submitter = queue._submitter
    if submitter.context_state is not state:
        raise ValueError(f"the queue belongs to another context than the {what}")
    return submitter
