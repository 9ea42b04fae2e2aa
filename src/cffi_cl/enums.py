"""An enum for each group of OpenCL's constants, such as `DeviceType` and `MemFlags`.

An enum is named after its C type, and a member after its constant, less the prefix that the group
shares. Members are ints that print as their names. Those of a bit field take `|`, `&`, `^` and
`in`. A value that the headers do not know is accepted too, and prints as a number.

Examples
--------
>>> flags = cl.enums.MemFlags.READ_ONLY | cl.enums.MemFlags.HOST_NO_ACCESS
>>> print(flags)
READ_ONLY|HOST_NO_ACCESS
>>> cl.enums.MemFlags.READ_ONLY in flags
True
>>> cl.enums.DeviceType(4)
DeviceType.GPU
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cffi_cl._generated.enums import *  # noqa: F403
else:
    from cffi_cl._generated.enums import __all__, __getattr__  # noqa: F401

    def __dir__() -> list[str]:
        return __all__
