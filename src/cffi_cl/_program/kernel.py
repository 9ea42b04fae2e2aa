"""Kernels."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeAlias

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import KernelQueries
from cffi_cl._memory.svm import DeviceMemory, is_shared, storage_of
from cffi_cl._pickled import reduced
from cffi_cl._program.built import Built
from cffi_cl._program.kernel_info import ArgumentInfo, SubGroupInfo, WorkGroupInfo
from cffi_cl._program.launch import fast_path
from cffi_cl._program.launch.bound import Binding, BoundLaunch
from cffi_cl._program.launch.launcher import Launcher, Sizes
from cffi_cl._program.signature import Signature
from cffi_cl._runtime.context import Context, Member
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._runtime.submission.recorder import Recorder
from cffi_cl._runtime.wrapper import while_open
from cffi_cl.errors import UnsupportedError

if TYPE_CHECKING:
    from cffi_cl._program.launch.recording import Recording

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


class Kernel(Member, KernelQueries):
    """A kernel of a program, from `program["name"]`. Call it to launch it.

    `kernel(queue, *args, global_size, local_size=None, global_offset=None, wait_for=())` checks and
    converts the arguments, enqueues the launch and returns None, without waiting. A `Recording` may
    take the place of the queue. `help(cl.Kernel.enqueue)` explains the parameters and errors.

    Any number of threads may launch a kernel at once. Launches use `cl_kernel` objects of their
    own, so they neither see nor change what other code sets on `handle`.

    Examples
    --------
    >>> source = "kernel void add(global int *x, int by) { x[get_global_id(0)] += by; }"
    >>> add = cl.Program(context, source)["add"]
    >>> x = cl.Buffer.copy_of(context, [1, 2, 3], np.int32)
    >>> add(queue, x, 10, global_size=3)
    >>> add(queue, x, by=100, global_size=3)
    >>> x.read(queue)
    array([111, 112, 113], dtype=int32)
    """

    _CTYPE = "cl_kernel"
    _NOUN = "Kernel"
    _CONTEXT_QUERY = ("clGetKernelInfo", c.CL_KERNEL_CONTEXT)
    _launcher: Launcher = while_open()
    _built: Built = while_open()

    if TYPE_CHECKING:

        def __call__(
            self,
            queue: Queue | Recording,
            /,
            *args: object,
            global_size: Size,
            local_size: Size | None = None,
            global_offset: Size | None = None,
            wait_for: WaitFor = (),
            **named: object,
        ) -> None: ...

    else:
        # Each kernel is called through a function made for its signature, with no frame between.
        __call__ = property(
            operator.attrgetter("_call"), doc="Do as `enqueue` does, with no event."
        )

    def __init__(self) -> None:
        raise TypeError('a Kernel comes from its program: program["name"]')

    @classmethod
    def _of(cls, context: Context, program: CData, built: Built, name: str) -> Self:
        self = object.__new__(cls)
        self._join(context, calls.create(context._api, "clCreateKernel", program, name.encode()))
        self._start(program, built, name)
        return self

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        self = super()._adopt(api, raw)
        handle = calls.query_value(api, "clGetKernelInfo", "cl_program", raw, c.CL_KERNEL_PROGRAM)
        program = self._state.handles.retain("Program", handle)
        self._start(program, Built.of(self._context, program), self.function_name)
        return self

    def _start(self, program: CData, built: Built, name: str) -> None:
        self._built = built
        self._launcher = Launcher(self._state, program, built, name)
        self.__doc__ = f"kernel void {self._launcher.signature}\n\n{_HELP}"

    @functools.cached_property
    def _call(self) -> Any:
        """Made at first use: it costs more than loading a kernel, and many are never launched."""
        return self._function(with_event=False)

    def _function(self, with_event: bool) -> Any:
        slowly = functools.partial(_launch, self._launcher)
        return fast_path.kernel_function(self._launcher, slowly, with_event)

    @property
    def __signature__(self) -> inspect.Signature:
        """For `inspect` and editors, which cannot see through a property."""
        return inspect.signature(functools.partial(Kernel.enqueue, self)).replace(
            return_annotation=None
        )

    @property
    def name(self) -> str:
        """The kernel's name."""
        return self._launcher.signature.name

    @property
    def signature(self) -> Signature:
        """Its name and parameters, with typedefs resolved. `str()` gives the C text."""
        self._launcher.find_unions()
        return self._launcher.signature

    def enqueue(
        self,
        queue: Queue,
        /,
        *args: object,
        global_size: Size,
        local_size: Size | None = None,
        global_offset: Size | None = None,
        wait_for: WaitFor = (),
        **named: object,
    ) -> Event:
        """Launch the kernel and return the launch's event, without waiting.

        Calling the kernel itself takes the same arguments, and is cheaper because it makes no
        event.

        Parameters
        ----------
        queue
            A queue of the kernel's context.
        *args
            The kernel's arguments. A value is a Python or NumPy number, a sequence for a vector, or
            a tuple or dict for a struct. A pointer takes a `Buffer`, a contiguous slice of one, an
            array of `cffi_cl.array`, shared memory or `cl.NULL`. A `local` pointer takes
            `LocalMemory`.
        global_size
            The number of work-items, as one to three ints. `global_size[i]` is the range of
            `get_global_id(i)`. A launch of no work-items does nothing.
        local_size
            The size of a work-group. Before OpenCL C 2.0 it must divide the global size: see
            `round_up`. By default it is the kernel's `reqd_work_group_size`, or the driver's
            choice.
        global_offset
            The first global id in each dimension. By default, 0.
        wait_for
            An event, or several, that must end first.
        **named
            Arguments by their parameters' names. One that is called like a keyword above, or
            `indirect`, takes a trailing underscore.

        Raises
        ------
        TypeError
            If an argument is missing or does not suit its parameter, as a buffer of another dtype
            or a plain NumPy array does not.
        OverflowError
            If a number does not fit its parameter's type.
        ValueError
            If the sizes do not suit the kernel, or an object belongs to another context.

        Examples
        --------
        >>> source = "kernel void add(global int *x, int by) { x[get_global_id(0)] += by; }"
        >>> add = cl.Program(context, source)["add"]
        >>> x = cl.Buffer.copy_of(context, [1, 2, 3], np.int32)
        >>> event = add.enqueue(queue, x, 10, global_size=3)
        >>> x.read(queue, wait_for=event)
        array([11, 12, 13], dtype=int32)
        """
        function = vars(self)["enqueue"] = self._function(with_event=True)
        sizes = {
            "global_size": global_size,
            "local_size": local_size,
            "global_offset": global_offset,
        }
        event: Event = function(queue, *args, **sizes, wait_for=wait_for, **named)
        return event

    def bind(
        self,
        /,
        *args: object,
        global_size: Size,
        local_size: Size | None = None,
        global_offset: Size | None = None,
        indirect: Iterable[Any] = (),
        **named: object,
    ) -> BoundLaunch:
        """Check and fix the arguments once, for a launch that is repeated. Nothing runs yet.

        Parameters
        ----------
        *args, global_size, local_size, global_offset, **named
            As in `enqueue`, with the same errors.
        indirect
            The shared arrays that the kernel reaches through pointers stored in its data.

        Returns
        -------
        BoundLaunch
            `launch(queue)` runs it, and is the cheapest way to launch a kernel.

        Examples
        --------
        >>> source = "kernel void add(global int *x, int by) { x[get_global_id(0)] += by; }"
        >>> x = cl.Buffer.copy_of(context, [1, 2, 3], np.int32)
        >>> launch = cl.Program(context, source)["add"].bind(x, 10, global_size=3)
        >>> for _ in range(5):
        ...     launch(queue)
        >>> x.read(queue)
        array([51, 52, 53], dtype=int32)
        """
        reached = []
        for memory in indirect:
            if not (is_shared(memory) or isinstance(memory, DeviceMemory)):
                raise TypeError(
                    f"indirect takes shared memory, not a plain {type(memory).__name__}"
                )
            reached.append(
                memory._argument if isinstance(memory, DeviceMemory) else storage_of(memory)
            )
        sizes = (global_size, local_size, global_offset)
        checked = self._launcher.check(self._launcher.arranged(args, named))
        binding = Binding(self._launcher, checked, sizes, reached)
        if not self._context.closed and len(self._context.devices) == 1:
            binding.check_on(self._context.devices[0])
        return BoundLaunch(binding)

    def work_group_info(self, device: Device | None = None) -> WorkGroupInfo:
        """Return its largest work-group and its use of memory on a device, by default the first."""
        return WorkGroupInfo(self._api, self._handle, self._context._device(device)._handle)

    def sub_group_info(
        self,
        device: Device | None = None,
        *,
        local_size: Size = (),
        sub_group_count: int | None = None,
    ) -> SubGroupInfo:
        """Return the kernel's sub-group queries, as properties of one object.

        Parameters
        ----------
        device
            A device of the context. By default, the first.
        local_size
            The work-group that the queries ending in `_for_ndrange` are about.
        sub_group_count
            The number of sub-groups that `local_size_for_sub_group_count` is about.

        Raises
        ------
        UnsupportedError
            If the device has no sub-groups.
        """
        sizes = [
            *map(operator.index, local_size if isinstance(local_size, Sequence) else [local_size])
        ]
        return SubGroupInfo(self._handle, self._context._device(device), sizes, sub_group_count)

    def argument_info(self, index: int) -> ArgumentInfo:
        """Return the driver's own description of the parameter at this position.

        The driver may not know it for a program from a binary or the cache. `signature` does.
        """
        return ArgumentInfo(self._api, self._handle, range(len(self._launcher.keywords))[index])

    def suggested_local_size(
        self,
        queue: Queue,
        /,
        *args: object,
        global_size: Size,
        global_offset: Size | None = None,
        **named: object,
    ) -> tuple[int, ...]:
        """Return the local size that the driver would choose for a launch. Nothing runs.

        Parameters
        ----------
        queue, *args, global_size, global_offset, **named
            As in `enqueue`.

        Raises
        ------
        UnsupportedError
            Without OpenCL 3.1 or `cl_khr_suggested_local_work_size`.
        """
        launcher = self._launcher
        submitter = submitter_of(queue, self._state, "kernel")
        instance = launcher.new_instance(submitter.device)
        command = launcher.prepare(
            instance,
            launcher.check(launcher.arranged(args, named)),
            (global_size, None, global_offset),
        )
        if not command.steps:
            raise ValueError(f"global_size={global_size} has no work-item")
        kernel, axes, offset, size, _ = instance.launch_arguments()
        answer = calls.new("size_t[]", axes)
        arguments = (submitter.queue_state.handle, kernel, axes, offset or [0] * axes, size, answer)
        for function in (
            "clGetKernelSuggestedLocalWorkSize",
            "clGetKernelSuggestedLocalWorkSizeKHR",
        ):
            with contextlib.suppress(UnsupportedError):
                if hasattr(self._api, function):  # The older headers lack the first.
                    calls.call(self._api, function, *arguments)
                    return tuple(answer)
        needs = "OpenCL 3.1 or cl_khr_suggested_local_work_size"
        raise UnsupportedError(f"{submitter.device.name} does not suggest local sizes ({needs})")

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("Kernel", self.program, self.name)

    def _describe(self) -> str:
        return str(self._launcher.signature)


_HELP = inspect.cleandoc(Kernel.__doc__ or "")


def _launch(
    launcher: Launcher,
    queue: Queue | Recorder,
    values: Sequence[Any],
    sizes: Sizes,
    wait_for: WaitFor,
    with_event: bool,
) -> Event | None:
    if isinstance(queue, Recorder):
        return Binding(launcher, launcher.check(values), sizes).launch(queue, wait_for, with_event)
    return launcher.launch(queue, values, sizes, wait_for, with_event)
