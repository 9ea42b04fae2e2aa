"""Platforms."""

from __future__ import annotations

import operator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._driver.native import device_handles
from cffi_cl._generated import constants as c
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import PlatformQueries
from cffi_cl._pickled import reduced
from cffi_cl._runtime.wrapper import Wrapper

if TYPE_CHECKING:
    from cffi_cl._runtime.device import Device

DEVICE_TYPES = {
    "gpu": c.CL_DEVICE_TYPE_GPU,
    "accelerator": c.CL_DEVICE_TYPE_ACCELERATOR,
    "cpu": c.CL_DEVICE_TYPE_CPU,
}


def device_type_bits(device_type: int | str) -> int:
    if not isinstance(device_type, str):
        return operator.index(device_type)
    if device_type.lower() not in DEVICE_TYPES:
        raise ValueError(f"a device type is one of {', '.join(DEVICE_TYPES)}, not {device_type!r}")
    return DEVICE_TYPES[device_type.lower()]


def root(kind: type[Wrapper], api: Implementation, raw: CData) -> Any:
    """The one wrapper of a platform or of a whole device."""
    if known := api._roots.get((kind, raw)):
        return known
    wrapper = object.__new__(kind)
    wrapper._api = api
    wrapper._handle = wrapper._raw = raw
    return api._roots.setdefault((kind, raw), wrapper)


class Platform(Wrapper, PlatformQueries):
    """One OpenCL driver, from `cl.platforms()` or `device.platform`.

    Each of the driver's queries is a property, such as `name`, `version` and `extensions`.

    Examples
    --------
    >>> platform = queue.device.platform
    >>> queue.device in platform.devices()
    True
    """

    _CTYPE = "cl_platform_id"

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        return cast("Self", root(cls, api, raw))

    @property
    def api(self) -> Implementation:
        """This platform's C functions, those of its extensions included."""
        return self._api

    @cached_property
    def opencl_version(self) -> tuple[int, int]:
        """The number in `version`, such as `(3, 0)`."""
        return calls.version_of(self.version)

    def devices(self, device_type: int | str = c.CL_DEVICE_TYPE_ALL) -> list[Device]:
        """Return a list of the platform's devices, which may be empty.

        Parameters
        ----------
        device_type
            `"gpu"`, `"cpu"`, `"accelerator"` or `DeviceType` bits. By default, every type.
        """
        bits = device_type if type(device_type) is int else device_type_bits(device_type)
        if bits not in self._devices:
            from cffi_cl._runtime.device import Device  # That module is built on this one.

            handles = device_handles(self._api, self._handle, bits)
            self._devices[bits] = [root(Device, self._api, handle) for handle in handles]
        return self._devices[bits].copy()

    @cached_property
    def _devices(self) -> dict[int, list[Device]]:
        return {}

    def unload_compiler(self) -> None:
        """Let the driver free its compiler's memory. A later build loads it again."""
        calls.call(self._api, "clUnloadPlatformCompiler", self._handle)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("Platform", self.name)

    def _describe(self) -> str:
        return f"{self.name!r} OpenCL {'.'.join(map(str, self.opencl_version))}"
