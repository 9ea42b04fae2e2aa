"""The Implementation that calls a real driver."""

import contextlib
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._base.query import Version
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.needs import NEEDS
from cffi_cl._process.exit import long_call
from cffi_cl._process.signals import handlers_kept
from cffi_cl._process.stacks import large_stacks
from cffi_cl.errors import Error, ForkError, UnsupportedError

# The clCommand*KHR functions gained a parameter in this version, under the same names.
_COMMAND_PROPERTIES_SINCE = Version.of(0, 9, 5)
# Drivers start their devices and compilers in these.
_REPLACES_SIGNAL_HANDLERS = (
    "clGetPlatformIDs",
    "clGetDeviceIDs",
    "clCreateContext",
    "clCreateProgram",
    "clBuildProgram",
    "clCompileProgram",
    "clLinkProgram",
)
_MAY_COMPILE = ("clBuildProgram", "clCompileProgram", "clLinkProgram", "clGetProgramInfo")
_ONE_THREAD = threading.RLock()
# No queue can be made or waited for without these, on a platform whose version has them.
_ESSENTIAL = ("clEnqueueMarkerWithWaitList", "clCreateCommandQueueWithProperties")


class Library(Implementation):
    """A loader, or a driver that exports its functions. Each binds on first use."""

    forked = False

    def __init__(self, library: Any, path: str) -> None:
        self.library = library
        self.path = path

    def call(self, name: str, *arguments: Any) -> Any:
        return self._bind(name)(*arguments)

    def function(self, name: str) -> Callable[..., Any]:
        try:
            return vars(self).get(name) or self._bind(name)
        except (UnsupportedError, ForkError):
            return super().function(name)  # Which raises the same when it is called.

    def disown(self) -> None:
        """Refuse every call from now on: the driver's threads did not survive a fork."""
        self.forked = True
        for name in NEEDS:
            vars(self).pop(name, None)

    def _bind(self, name: str) -> Callable[..., Any]:
        if self.forked:
            raise ForkError(
                "OpenCL cannot be used in a process that was forked after its parent used it. "
                'Start workers with multiprocessing.get_context("spawn").',
                function=name,
            )
        function = self._resolve(name)
        if name.startswith(_REPLACES_SIGNAL_HANDLERS):
            function = handlers_kept()(function)
        if name.startswith((*_MAY_COMPILE, "clCreateProgram", "clCreateContext")):
            function = long_call()(function)
        setattr(self, name, function)
        return function

    def _resolve(self, name: str) -> Callable[..., Any]:
        try:
            function: Callable[..., Any] = getattr(self.library, name)
        except (AttributeError, ffi.error):
            raise UnsupportedError(
                f"{self.path} does not export {name}, of {calls.needs_text(NEEDS[name])}. "
                "Install a newer OpenCL loader, or name one in CFFI_CL_LIBRARY.",
                function=name,
            ) from None
        return function


class Native(Library):
    """One platform's functions. What the platform does not cover raises `UnsupportedError`.

    A loader exports every symbol, and calling one that the driver lacks ends the process.
    """

    def __init__(self, loader: Library, platform: CData) -> None:
        super().__init__(loader.library, loader.path)
        self.loader = loader
        self.platform = platform
        self.front: Implementation = self
        """What the library calls for this platform: this, or a proxy that was put before it."""

    def __repr__(self) -> str:
        return f"<Implementation of {self._name}>"

    @cached_property
    def quirks(self) -> frozenset[str]:
        return quirks.of_driver(self._name)

    def check_essentials(self) -> None:
        """Raise `UnsupportedError` if the loader or the driver falls short of its version."""
        for name in _ESSENTIAL:
            if calls.version_of(NEEDS[name]) <= self._version:
                self._gated(name)

    def serve_other_loaders(self) -> None:
        """Make its objects safe for a newer loader than ours, such as PyOpenCL's own.

        Under cl_khr_icd 2, a loader calls through a table in an object's second word, which the
        object copies from its platform when it is made. An older loader leaves that null.
        """
        name = "clIcdSetPlatformDispatchDataKHR"
        with contextlib.suppress(Error):  # A broken platform is reported when it is used.
            if self._is_icd2 and not ffi.cast("void **", self.platform)[1]:
                find = self.loader.clGetExtensionFunctionAddressForPlatform
                if pointer := find(self.platform, name.encode()):
                    ffi.cast(f"{name}_pointer", pointer)(self.platform, self.dispatch_table)

    def is_root(self, handle: CData) -> bool:
        """Whether it is the platform, or one of its whole devices. Nothing is read through it."""
        return bool(handle == self.platform or handle in self.devices)

    def _resolve(self, name: str) -> Callable[..., Any]:
        function = self._gated(name)
        if name == "clGetDeviceIDs" and quirks.SMALL_STACKS in self.quirks:
            function = large_stacks()(function)
        # Such a flush spins until the user events in its way are set, which another thread must do.
        takes_turns = quirks.RUNS_IN_FLUSH in self.quirks and name != "clSetUserEventStatus"
        return _one_at_a_time(function) if takes_turns else function

    def _gated(self, name: str) -> Callable[..., Any]:
        if name == "clGetPlatformIDs":
            return partial(list_platforms, [self.platform])
        needs = NEEDS[name]
        if needs[0].isdigit():
            if calls.version_of(needs) > self._version:
                raise self._lacks(name, "it is OpenCL {}.{}".format(*self._version))
            if self._slot_is_empty(name):
                raise self._lacks(name, "its driver leaves the function out")
            return super()._resolve(name)
        if needs != "cl_loader_info" and needs not in self._extensions:
            raise self._lacks(name, "it does not list it")
        if name.startswith("clCommand") and not self._command_signatures_agree():
            raise self._lacks(name, "its version of it has other signatures than the headers")
        pointer = self.clGetExtensionFunctionAddressForPlatform(self.platform, name.encode())
        return ffi.cast(f"{name}_pointer", pointer) if pointer else super()._resolve(name)

    def _lacks(self, name: str, reason: str) -> UnsupportedError:
        needs = calls.needs_text(NEEDS[name])
        message = f"{name} needs {needs}, which {self._name} lacks: {reason}"
        return UnsupportedError(message, function=name)

    def _slot_is_empty(self, name: str) -> bool:
        table = self.dispatch_table
        return bool(table) and not self._is_icd2 and not getattr(table, name, True)

    @property
    def _is_icd2(self) -> bool:
        """The first slot of its table then holds a tag, and the loader keeps the real table."""
        tag, table = vars(c).get("CL_ICD2_TAG_KHR"), self.dispatch_table
        return bool(table) and calls.address_of(table.clGetPlatformIDs) == tag

    def _command_signatures_agree(self) -> bool:
        ours = getattr(c, "CL_KHR_COMMAND_BUFFER_EXTENSION_VERSION", 0)
        theirs = [
            extension.version
            for answer in self._device_answers(c.CL_DEVICE_EXTENSIONS_WITH_VERSION)
            for extension in ffi.from_buffer("cl_name_version[]", answer)
            if ffi.string(extension.name) == b"cl_khr_command_buffer"
        ]
        return len({version >= _COMMAND_PROPERTIES_SINCE for version in (ours, *theirs)}) == 1

    @cached_property
    def dispatch_table(self) -> CData:
        """Null without cl_khr_icd: a handle is then opaque, and need not be an address at all."""
        is_icd = "cl_khr_icd" in self._text(c.CL_PLATFORM_EXTENSIONS).split()
        return dispatch_table_of(self.platform) if is_icd else ffi.NULL

    @cached_property
    def devices(self) -> list[CData]:
        return device_handles(self, self.platform, c.CL_DEVICE_TYPE_ALL)

    @cached_property
    def _name(self) -> str:
        return self._text(c.CL_PLATFORM_NAME)

    @cached_property
    def _version(self) -> tuple[int, int]:
        return calls.version_of(self._text(c.CL_PLATFORM_VERSION))

    @cached_property
    def _extensions(self) -> frozenset[str]:
        of_devices = map(calls.text_of, self._device_answers(c.CL_DEVICE_EXTENSIONS))
        listed = " ".join([self._text(c.CL_PLATFORM_EXTENSIONS), *of_devices])
        return frozenset(listed.replace(quirks.CGL_SHARING[0], "cl_khr_gl_sharing").split())

    def _text(self, query: int) -> str:
        answer = calls.query_bytes(self.loader, "clGetPlatformInfo", self.platform, query)
        return calls.text_of(answer)

    def _device_answers(self, query: int) -> list[bytes]:
        return [calls.query_bytes(self.loader, "clGetDeviceInfo", d, query) for d in self.devices]


def _one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """A finalizer can run on any thread."""

    def call(*arguments: Any) -> Any:
        with _ONE_THREAD:
            return function(*arguments)

    return call


def list_platforms(handles: list[CData], capacity: int, platforms: CData, count: CData) -> int:
    """`clGetPlatformIDs`, answered from a list."""
    if (platforms and not capacity) or not (platforms or count):
        return c.CL_INVALID_VALUE
    for index, handle in enumerate(handles[:capacity] if platforms else ()):
        platforms[index] = handle
    if count:
        count[0] = len(handles)
    return c.CL_SUCCESS if handles else c.CL_PLATFORM_NOT_FOUND_KHR


def platform_handles(api: Implementation) -> list[CData]:
    none = c.CL_PLATFORM_NOT_FOUND_KHR
    return list(calls.listed(api, "clGetPlatformIDs", "cl_platform_id", none=none))


def device_handles(api: Implementation, platform: CData, device_type: int) -> list[CData]:
    none = c.CL_DEVICE_NOT_FOUND
    return list(
        calls.listed(api, "clGetDeviceIDs", "cl_device_id", platform, device_type, none=none)
    )


def dispatch_table_of(handle: CData) -> CData:
    """The first word of every object of a driver with cl_khr_icd."""
    return ffi.cast("cl_icd_dispatch **", handle)[0]
