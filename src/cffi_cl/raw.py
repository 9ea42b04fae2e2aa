"""OpenCL at the C level: every function and constant under its C name.

Functions take and return what their C prototypes say, through the cffi object `raw.ffi`. They check
nothing but that the platform has them, so a wrong argument can crash the process. An object's
`handle` is its C handle, and `from_int_ptr` wraps a handle that was made here.

`check(status)` raises a status's exception, and `stringFor_<type>(value)` names a value.

Examples
--------
>>> raw = cl.raw
>>> query, units = raw.CL_DEVICE_MAX_COMPUTE_UNITS, raw.ffi.new("cl_uint *")
>>> raw.check(raw.clGetDeviceInfo(queue.device.handle, query, 4, units, raw.ffi.NULL))
>>> units[0] == queue.device.max_compute_units
True
>>> raw.stringFor_cl_device_info(query)
'CL_DEVICE_MAX_COMPUTE_UNITS'
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from cffi_cl._driver.routing import SYSTEM as _SYSTEM
from cffi_cl._driver.string_for import string_for as _string_for
from cffi_cl._generated.cdefs import ffi as ffi
from cffi_cl._generated.constants import *  # noqa: F403
from cffi_cl._generated.groups import GROUPS as _GROUPS
from cffi_cl._generated.needs import NEEDS as _NEEDS
from cffi_cl._process import fork as _fork
from cffi_cl.errors import check as check


def _unbind() -> None:
    """Bound again, they raise ForkError."""
    for name in _NEEDS:
        globals().pop(name, None)


_fork.in_child(_unbind)

if _TYPE_CHECKING:
    from cffi_cl._generated.raw_names import *  # noqa: F403
else:
    __all__ = [name for name in globals() if not name.startswith("_")]
    __all__ += [*_NEEDS, *(f"stringFor_{group}" for group in _GROUPS)]

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        group = name.removeprefix("stringFor_")
        globals()[name] = _SYSTEM.function(name) if name in _NEEDS else _string_for(group)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
