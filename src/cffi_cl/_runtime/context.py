"""Contexts, and the base of the objects that belong to one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, ClassVar, Self

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import ContextQueries
from cffi_cl._pickled import reduced
from cffi_cl._runtime import notifications
from cffi_cl._runtime.context_state import ContextState, register, state_of
from cffi_cl._runtime.device import Device, Identity
from cffi_cl._runtime.platform import Platform, device_type_bits
from cffi_cl._runtime.properties import ContextProperties, Properties
from cffi_cl._runtime.pyopencl_objects import type_name
from cffi_cl._runtime.selection import platforms, select_device
from cffi_cl._runtime.wrapper import Counted, token_of, while_open
from cffi_cl.errors import DeviceNotFound


class _OwnPrograms(dict[str, CData]):
    """A context's, by source."""


class Context(Counted, ContextQueries):
    """One or more devices of one platform, which share buffers and programs.

    A program for one device need not make one: `cl.Queue()` does, and has it as `queue.context`.

    Parameters
    ----------
    devices
        A device, several devices, a platform for all of its devices, or a query for `select_device`
        such as `"gpu"`. By default, the best device.
    properties
        A `ContextProperties`, or a dict of `CL_*` constants and their values. If it names a
        platform and `devices` is not given, the context has all of that platform's devices.
    on_error
        A function that is given the text of each message that the driver reports about the context.
        It runs on a thread of the library's.

    Raises
    ------
    errors.DeviceNotFound
        If no device matches.
    ValueError
        If the devices belong to different platforms.

    Examples
    --------
    >>> device = cl.select_device()
    >>> context = cl.Context(device)
    >>> queue = cl.Queue(context)
    >>> context.devices == (device,)
    True
    """

    _CTYPE = "cl_context"
    _NOUN = "Context"

    def __init__(
        self,
        devices: Device | Iterable[Device] | Platform | str | None = None,
        *,
        properties: Properties = None,
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        listed = ContextProperties(properties)
        chosen = _choose_devices(devices, listed)
        handles = [device._handle for device in chosen]
        self.devices = tuple([device.new_ref() for device in chosen])
        self._create(chosen[0].platform, listed, on_error, "clCreateContext", len(handles), handles)
        if True in [device._is_sub_device for device in chosen]:
            self._state.devices[:] = [device.new_ref() for device in chosen]

    @classmethod
    def from_type(
        cls,
        device_type: int | str,
        platform: Platform | None = None,
        *,
        properties: Properties = None,
        on_error: Callable[[str], object] | None = None,
    ) -> Self:
        """Make a context of all the devices of one type.

        Parameters
        ----------
        device_type
            `"gpu"`, `"cpu"`, `"accelerator"` or `DeviceType` bits.
        platform
            The platform to take them from. By default, the first that has any.
        properties, on_error
            As in `Context`.

        Raises
        ------
        errors.DeviceNotFound
            If there is no such device.
        """
        bits = device_type_bits(device_type)
        for candidate in [platform] if platform else platforms():
            if candidate.devices(bits):
                self = object.__new__(cls)
                listed = ContextProperties(properties)
                self._create(candidate, listed, on_error, "clCreateContextFromType", bits)
                return self
        raise DeviceNotFound(f"there is no device of type {device_type}")

    def _create(
        self,
        platform: Platform,
        properties: ContextProperties,
        on_error: Callable[[str], object] | None,
        function: str,
        *arguments: Any,
    ) -> None:
        named = properties.get(c.CL_CONTEXT_PLATFORM)
        if named is not None and named != calls.address_of(platform._raw):
            raise ValueError(f"the properties name another platform than {platform!r}")
        if named is None and (len(properties) or function == "clCreateContextFromType"):
            properties.add(c.CL_CONTEXT_PLATFORM, platform)
        notify = notifications.for_errors(on_error) if on_error else (calls.NULL, calls.NULL)
        api = platform._api
        state = ContextState(api)  # First, since it may raise.
        raw = calls.create(api, function, properties.to_c(), *arguments, *notify)
        self._start(api, raw, register(state, raw))
        if on_error:
            notifications.end_with(self._state, notify[1])

    def _start(self, api: Implementation, raw: CData, state: ContextState) -> None:
        self._api, self._raw, self._state = api, raw, state
        self._handle = state.handles.own(self._NOUN, raw)
        if state.devices:
            self.devices = tuple(device.new_ref() for device in state.devices)
        if not state.wrappers:
            state.quirks = frozenset().union(*[device.quirks for device in self.devices])
        state.wrappers.add(self)

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        calls.call(api, "clRetainContext", raw)
        self = object.__new__(cls)
        raw = ffi.cast(cls._CTYPE, raw)
        self._start(api, raw, state_of(api, raw))
        return self

    @property
    def platform(self) -> Platform:
        """The platform of its devices."""
        return self.devices[0].platform

    @property
    def properties(self) -> ContextProperties:
        """The properties that it was made with."""
        flat = self.properties_array
        return ContextProperties(zip(flat[::2], flat[1::2], strict=False))

    @cached_property
    def shares_host_memory(self) -> bool:
        """Whether all its devices work in the host's arrays, which makes `wrap` and `map` free."""
        return all(device.shares_host_memory for device in self.devices)

    @cached_property
    def max_mem_alloc_size(self) -> int:
        """The largest buffer that every one of its devices can hold, in bytes."""
        return min(device.max_mem_alloc_size for device in self.devices)

    @cached_property
    def _is_cpu(self) -> bool:
        return all(device.kind == "cpu" and device.host_unified_memory for device in self.devices)

    @cached_property
    def _is_integrated(self) -> bool:
        """Whether its devices are GPUs that reach the host's memory, between maps."""
        return all(device.kind == "gpu" and device.host_unified_memory for device in self.devices)

    @cached_property
    def _sub_buffer_step(self) -> int:
        return max(device.mem_base_addr_align for device in self.devices) // 8

    def add_destroyed_callback(self, callback: Callable[[], object]) -> None:
        """Call a function, on a thread of the library's, once the driver destroys the context."""
        notifications.when_destroyed(self, "clSetContextDestructorCallback", callback)

    def _device(self, device: Device | None) -> Device:
        """One of its devices: by default the first."""
        if device is None:
            return self.devices[0]
        if not isinstance(device, Device):
            raise TypeError(f"expected a Device, not {type_name(device)}")
        if device not in self.devices:
            raise ValueError(f"{device!r} is not a device of {self!r}")
        return self.devices[self.devices.index(device)]

    def _own_program(self, source: str) -> CData:
        """A program for the library's own commands, which lie below `Program`."""
        if source not in (built := self._attached[_OwnPrograms]):
            text = calls.new("char[]", source.encode())
            arguments = ("clCreateProgramWithSource", self._handle, 1, [text], calls.NULL)
            program = self._state.create("Program", *arguments)
            no_callback = (calls.NULL, calls.NULL)
            calls.call(self._api, "clBuildProgram", program, 0, calls.NULL, b"", *no_callback)
            built.setdefault(source, program)
        return built[source]

    def _whole_devices(self) -> list[Identity]:
        """Each once, however many of its sub-devices the context has."""
        return list(dict.fromkeys(device._identity for device in self.devices))

    def _lend(self) -> None:
        self._state.lend()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("Context", token_of(self._state.wrappers), self._whole_devices())

    def _describe(self) -> str:
        return f"{super()._describe()} on {', '.join(repr(d.name) for d in self.devices)}"


class Member(Counted):
    """An object of a context."""

    _CONTEXT_QUERY: ClassVar[tuple[str, int]]
    _state: ContextState
    _context: Context = while_open()

    def _join(self, context: Context, raw: CData, owned: CData = None) -> None:
        """Take over a new handle's reference, unless `owned` already has."""
        self._api = context._api
        self._state = state = context._state
        self._raw = raw
        self._handle = owned or state.handles.own(self._NOUN, raw)
        self._context = self.context = context

    def _create(self, context: Context, function: str, arguments: tuple[Any, ...]) -> None:
        make = (calls.create, context._api, function, context._handle)
        self._join(context, context._state.allocate(*make, *arguments))

    @classmethod
    def _context_of(cls, api: Implementation, raw: CData) -> Context:
        getter, query = cls._CONTEXT_QUERY
        return Context._adopt(api, calls.query_value(api, getter, "cl_context", raw, query))

    @classmethod
    def _retained(cls, context: Context, raw: CData) -> Self:
        calls.call(context._api, f"clRetain{cls._NOUN}", raw)
        self = object.__new__(cls)
        self._join(context, ffi.cast(cls._CTYPE, raw))
        return self

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        return cls._retained(cls._context_of(api, raw), raw)


def check_context(context: object) -> None:
    if not isinstance(context, Context):
        cure = "; pass its .context" if isinstance(context, Member) else ""
        raise TypeError(f"expected a Context, not {type_name(context)}{cure}")


def _choose_devices(given: object, properties: ContextProperties) -> list[Device]:
    if isinstance(given, Device):
        return [given]
    named = properties.get(c.CL_CONTEXT_PLATFORM)
    if given is None and isinstance(named, int):
        given = Platform.from_int_ptr(named)
    if given is None or isinstance(given, str):
        given = select_device(given)
    if isinstance(given, Platform):
        given = given.devices()
    chosen: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    for device in chosen:
        if not isinstance(device, Device):
            raise TypeError(f"a context is made of devices, not of {type_name(device)}")
    if len({(device._api, device.platform) for device in chosen}) != 1:
        raise ValueError(f"a context needs one or more devices of one platform, not {chosen}")
    return list(dict.fromkeys(chosen))
