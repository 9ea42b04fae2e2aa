"""What `doctor` runs in processes of their own, since a broken driver can crash or hang one.

Each prints one line of JSON.
"""

import ctypes
import json
import sys
from typing import Any

import cffi_cl as cl


def library(name: str) -> str:
    """Why a driver's library cannot be used; empty if it can."""
    try:
        loaded = ctypes.CDLL(name)
    except OSError as error:
        return str(error)
    is_driver = any(
        hasattr(loaded, f"cl{n}") for n in ("GetExtensionFunctionAddress", "GetPlatformIDs")
    )
    return "" if is_driver else "it is not an OpenCL driver"


def survey() -> dict[str, Any]:
    from cffi_cl._driver.discovery import installed
    from cffi_cl._runtime.selection import positions

    devices = positions()
    found: dict[str, Any] = {
        "attempts": [
            [a.role, a.path, a.outcome, a.library is not None] for a in installed().attempts
        ],
        "devices": {place: f"{d.name.strip()} ({d.platform.name})" for place, d in devices.items()},
        "quirks": {place: sorted(d.quirks) for place, d in devices.items()},
        "empty_platforms": [p.name for p in cl.platforms() if not p.devices()],
    }
    try:
        chosen = cl.select_device()
        found["default"] = next(place for place, d in devices.items() if d is chosen)
    except cl.errors.DeviceNotFound:
        found["default"] = None
    return found


def kernel(position: str) -> str:
    """Why a device cannot run a kernel; empty if it can."""
    source = "kernel void square(global int *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }"
    try:
        queue = cl.Queue(cl.Context(position))
        numbers = cl.Buffer.copy_of(queue.context, range(64), "i4")
        cl.Program(queue.context, source)["square"](queue, numbers, global_size=64)
        is_right = numbers.read(queue).tolist() == [n * n for n in range(64)]
    except cl.Error as error:
        return str(error)
    return "" if is_right else "the kernel ran, and gave wrong numbers"


if __name__ == "__main__":
    answer = globals()[sys.argv[1]](*sys.argv[2:])
    print(f"\ncffi_cl probe: {json.dumps(answer)}", flush=True)
