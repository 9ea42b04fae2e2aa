"""The C names of values."""

import functools
from collections.abc import Callable

from cffi_cl._base.enums import describe
from cffi_cl._generated.groups import GROUPS as GROUPS


@functools.cache
def string_for(group: str) -> Callable[[int], str]:
    """The function that names the values of a C type, such as `cl_device_type`."""
    _, is_bitfield, members = GROUPS[group]
    names = {value: name for name, _, value in reversed(members)}

    def name_of(value: int) -> str:
        return describe(names, int(value), is_bitfield, " | ")

    name_of.__name__ = name_of.__qualname__ = f"stringFor_{group}"
    return name_of
