"""Listing platforms and devices, and choosing one."""

from __future__ import annotations

import os
import re

from cffi_cl._driver.discovery import installed
from cffi_cl._driver.native import platform_handles
from cffi_cl._generated import constants as c
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.platform import DEVICE_TYPES, Platform, root
from cffi_cl.errors import DeviceNotFound, UnsupportedError


def platforms(implementation: Implementation | None = None) -> list[Platform]:
    """Return a list of the installed platforms, which is empty if there is no driver.

    Parameters
    ----------
    implementation
        A proxy from `cffi_cl.proxy`. The result is then its platforms, and it sees every call that
        is made for them and for the objects that come from them.

    Examples
    --------
    >>> cl.select_device().platform in cl.platforms()
    True
    """
    if implementation is None:
        return [root(Platform, native.front, native.platform) for native in installed().natives]
    return [Platform._adopt(implementation, handle) for handle in platform_handles(implementation)]


def devices() -> list[Device]:
    """Return a list of every platform's devices, which is empty if there is no driver.

    Examples
    --------
    >>> cpus = [device for device in cl.devices() if device.kind == "cpu"]
    >>> cl.select_device() in cl.devices()
    True
    """
    return [device for platform in platforms() for device in platform.devices()]


def positions() -> dict[str, Device]:
    """Every device, by `"platform:device"`."""
    return {
        f"{platform_index}:{index}": device
        for platform_index, platform in enumerate(platforms())
        for index, device in enumerate(platform.devices())
    }


def select_device(query: str | None = None) -> Device:
    """Return the best device that matches a query. `Queue()` and `Context()` choose this way.

    Discrete GPUs are best, then other GPUs, accelerators and CPUs. A device that cannot build and
    run a kernel is chosen only by its position or name.

    Parameters
    ----------
    query
        `"gpu"`, `"cpu"`, `"accelerator"`, a position such as `"0:1"` (platform, device), or part of
        the name of a device, a platform or its vendor, in any case. By default it is the
        environment variable `CFFI_CL_DEVICE`, and without that every device matches.

    Raises
    ------
    errors.DeviceNotFound
        If none matches. The message lists the devices, or says how to install a driver.

    Examples
    --------
    >>> try:
    ...     device = cl.select_device("gpu")
    ... except cl.errors.DeviceNotFound:
    ...     device = cl.select_device()
    >>> device.available
    True
    """
    origin = "CFFI_CL_DEVICE=" if query is None else ""
    if query is None:
        # The variable names a real device, and the simulator has taken the place of those.
        is_simulated = os.environ.get("CFFI_CL_CHECK") == "simulate"
        query = "" if is_simulated else os.environ.get("CFFI_CL_DEVICE", "")
    if not isinstance(query, str):
        raise TypeError(f'a device query is text such as "gpu" or "0:1", not {query!r}')
    found = positions()
    wanted = query.strip().lower()
    matches = [d for position, d in found.items() if _matches(d, position, wanted) and d.available]
    usable = [device for device in matches if not obstacle(device)]
    is_named = wanted and wanted not in DEVICE_TYPES
    if usable or (matches and is_named):
        return min(usable or matches, key=_rank)
    listing = ""
    for position, device in found.items():
        listing += f"\n  {position}  {device!r}"
        if reason := obstacle(device):
            listing += f"\n       is chosen only by position or name: {reason}"
    message = f"no available device matches {origin}{query!r}. There are:{listing}"
    raise DeviceNotFound(message if found else installed().explain())


def obstacle(device: Device) -> str:
    """Why a device cannot build and run a kernel; empty if nothing says so."""
    if min(device.opencl_version, device.platform.opencl_version) < (1, 2):
        return "it is older than OpenCL 1.2"
    try:
        for native in installed().natives:
            if native.platform == device.platform._raw:
                native.check_essentials()
    except UnsupportedError as error:
        return str(error)
    return "" if device.compiler_available else "it has no compiler"


def _matches(device: Device, position: str, wanted: str) -> bool:
    if not wanted:
        return True
    if wanted in DEVICE_TYPES:
        return bool(device._bits(c.CL_DEVICE_TYPE) & DEVICE_TYPES[wanted])
    if re.fullmatch(r"\d+:\d+", wanted):
        return wanted == position
    platform = device.platform
    return any(wanted in name.lower() for name in (device.name, platform.name, platform.vendor))


def _rank(device: Device) -> tuple[int, bool]:
    return [*DEVICE_TYPES, "custom"].index(device.kind), device.host_unified_memory
