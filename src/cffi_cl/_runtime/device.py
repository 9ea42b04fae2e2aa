"""Devices."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self, cast

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import DeviceQueries
from cffi_cl._pickled import reduced
from cffi_cl._runtime.host_memory_probe import works_in_host_memory
from cffi_cl._runtime.lifetime.handles import Releaser
from cffi_cl._runtime.platform import DEVICE_TYPES, root
from cffi_cl._runtime.properties import PropertyList
from cffi_cl._runtime.wrapper import Counted
from cffi_cl.errors import Error, UnsupportedError

Identity = tuple[str, str, int]
"""A device's platform and name, and its place among the devices of that name."""


class Device(Counted, DeviceQueries):
    """A CPU, GPU or accelerator, from `cl.select_device()`, `cl.devices()` or `queue.device`.

    Each of the driver's queries is a property, such as `name`, `max_compute_units`,
    `global_mem_size` and `extensions`. One that the driver is too old for, or whose extension it
    lacks, raises `UnsupportedError`. Only sub-devices count references and can be closed.

    Examples
    --------
    >>> device = cl.select_device()
    >>> has_double = "cl_khr_fp64" in device.extensions
    >>> device.opencl_version >= (1, 2)
    True
    """

    _CTYPE = "cl_device_id"
    _NOUN = "Device"
    _is_sub_device = False

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        raw = ffi.cast(cls._CTYPE, raw)
        parent = (api, "clGetDeviceInfo", cls._CTYPE, raw, c.CL_DEVICE_PARENT_DEVICE)
        if (cls, raw) in api._roots or not calls.query_value(*parent):
            return cast("Self", root(cls, api, raw))
        calls.call(api, "clRetainDevice", raw)
        return cls._own(api, raw)

    @classmethod
    def _own(cls, api: Implementation, raw: CData) -> Self:
        self = object.__new__(cls)
        self._api, self._raw, self._is_sub_device = api, raw, True
        self._handle = ffi.gc(raw, Releaser(api, cls._NOUN))
        return self

    def new_ref(self) -> Self:
        """Return another wrapper of a sub-device. A whole device returns itself."""
        return super().new_ref() if self._is_sub_device or self.closed else self

    def close(self) -> None:
        """Give up the reference to a sub-device. For a whole device this does nothing."""
        if self._is_sub_device:
            super().close()

    @cached_property
    def opencl_version(self) -> tuple[int, int]:
        """The number in `version`, such as `(3, 0)`."""
        return calls.version_of(self.version)

    @cached_property
    def kind(self) -> str:
        """`"gpu"`, `"accelerator"`, `"cpu"` or `"custom"`."""
        bits = self._bits(c.CL_DEVICE_TYPE)
        return next((name for name, bit in DEVICE_TYPES.items() if bits & bit), "custom")

    @cached_property
    def _svm_bits(self) -> int:
        return self._bits(c.CL_DEVICE_SVM_CAPABILITIES, since=(2, 0))

    @cached_property
    def quirks(self) -> frozenset[str]:
        """The names of the workarounds, limits and shortcuts that are in force for its driver."""
        name, is_cpu, version = "", None, ""
        with contextlib.suppress(Error):  # An Implementation in Python need not answer.
            name, is_cpu = self.platform.name, self.kind == "cpu"
            version = self.driver_version
        return quirks.of_driver(name, version, is_cpu)

    @property
    def _is_weak_part(self) -> bool:
        return self._is_sub_device and quirks.WEAK_SUB_DEVICES in self.quirks

    @cached_property
    def shares_host_memory(self) -> bool:
        """Whether kernels work directly in the host's arrays, so that `wrap` and `map` are free."""
        may = self.kind == "cpu" and self.host_unified_memory
        return may and works_in_host_memory(self._api, self._handle)

    def partition(
        self,
        *,
        equally: int | None = None,
        counts: Sequence[int] | None = None,
        affinity: int | None = None,
    ) -> list[Device]:
        """Split the device into sub-devices, in exactly one of three ways.

        Parameters
        ----------
        equally
            Make as many sub-devices as fit, each with this many compute units.
        counts
            Make one sub-device for each number, with that many compute units.
        affinity
            A `DeviceAffinityDomain`. Make one sub-device for each such cache or NUMA node.

        Raises
        ------
        UnsupportedError
            If the device cannot be split that way. Most GPUs cannot be split at all.
        ValueError
            If it has too few compute units.

        Examples
        --------
        >>> parts = queue.device.partition(equally=1)
        >>> parts[0].max_compute_units
        1
        """
        ways = {
            c.CL_DEVICE_PARTITION_EQUALLY: equally,
            c.CL_DEVICE_PARTITION_BY_COUNTS: counts,
            c.CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN: affinity,
        }
        chosen = [(way, value) for way, value in ways.items() if value is not None]
        if len(chosen) != 1:
            raise TypeError("partition() takes exactly one of equally, counts and affinity")
        self.require(not self._is_weak_part, "programs on parts of a sub-device")
        properties = PropertyList("cl_device_partition_property", chosen)
        self.require(chosen[0][0] in self.partition_properties, f"partitioning as {properties}")
        units = [equally] if equally is not None else [1] if counts is None else list(counts)
        if min(units, default=0) < 1 or sum(units) > self.max_compute_units:
            raise ValueError(f"cannot take {units} of {self.max_compute_units} compute units")
        handles = calls.listed(
            self._api, "clCreateSubDevices", self._CTYPE, self._handle, properties.to_c()
        )
        return [self._own(self._api, handle) for handle in handles]

    def timers(self) -> tuple[int, int]:
        """Return the device's and the host's clock at one instant, in nanoseconds.

        Raises `UnsupportedError` if the platform has no such clocks, which came with OpenCL 2.1.
        """
        self._require_timers()
        device, host = calls.new("cl_ulong *"), calls.new("cl_ulong *")
        calls.call(self._api, "clGetDeviceAndHostTimer", self._handle, device, host)
        return device[0], host[0]

    def host_timer(self) -> int:
        """Return the host's clock of `timers` alone, in nanoseconds."""
        self._require_timers()
        host = calls.new("cl_ulong *")
        calls.call(self._api, "clGetHostTimer", self._handle, host)
        return int(host[0])

    def require(self, has: object, feature: str) -> None:
        """Raise `UnsupportedError`, naming the feature, unless `has` is true."""
        if not has:
            raise UnsupportedError(f"{self.name} does not support {feature}")

    def _require_timers(self) -> None:
        resolution = 0
        with contextlib.suppress(UnsupportedError):
            resolution = self.platform.host_timer_resolution
        self.require(resolution, "synchronised device and host timers (OpenCL 2.1, optional)")

    def _bits(self, query: int, since: tuple[int, int] = (1, 0)) -> int:
        """A bitfield query as a plain int; 0 on a device from before the query's version."""
        if self.opencl_version < since:
            return 0
        return int(calls.query_value(self._api, "clGetDeviceInfo", "cl_ulong", self._handle, query))

    @cached_property
    def _identity(self) -> Identity:
        """That of a sub-device is the whole device's."""
        if self._is_sub_device and (parent := self.parent_device):
            return parent._identity
        twins = [device for device in self.platform.devices() if device.name == self.name]
        return self.platform.name, self.name, twins.index(self)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_sub_device:
            raise TypeError("a sub-device cannot be pickled; partition the device on arrival")
        return reduced("Device", self._identity)

    def _describe(self) -> str:
        return f"{self.name!r} ({self.kind}) on {self.platform.name!r}"
