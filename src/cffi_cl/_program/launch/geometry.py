"""The sizes of a launch, checked against what the device allows the kernel."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, overload

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._driver.calls import NULL
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._runtime.device import Device

Geometry = tuple[int, CData, CData, CData]
"""Dimensions (0 for no work-items), offsets, global sizes and local sizes, for the driver."""

UNSET: Any = object()
"""An argument that the caller left out."""

_SIZES = ffi.typeof("size_t[3]")
_INT_END = 1 << 31


class Limits:
    """What a device allows one kernel."""

    def __init__(self, device: Device, kernel: CData, name: str, may_be_ragged: bool) -> None:
        def ask(query: int, ctype: str) -> list[int]:
            arguments = ("clGetKernelWorkGroupInfo", kernel, device._handle, query)
            return list(ffi.from_buffer(f"{ctype}[]", calls.query_bytes(device._api, *arguments)))

        self.checked: dict[tuple[Any, Any, Any], Geometry] = {}
        """Sizes as users gave them, for launches that come back to the same few."""
        self._name, self._device = name, device
        self._counts_in_ints = quirks.INT_LAUNCH_SIZES in device.quirks
        self._promised_group = ask(c.CL_KERNEL_WORK_GROUP_SIZE, "size_t")[0]
        is_understated = quirks.UNDERSTATED_GROUP_SIZE in device.quirks
        self._group = device.max_work_group_size if is_understated else self._promised_group
        self._items = device.max_work_item_sizes
        required = tuple(ask(c.CL_KERNEL_COMPILE_WORK_GROUP_SIZE, "size_t"))
        self._required = required if any(required) else None
        self._fixed_local_bytes = ask(c.CL_KERNEL_LOCAL_MEM_SIZE, "cl_ulong")[0]
        self._local_bytes = device.local_mem_size
        self._largest = 2 ** min(device.address_bits, 8 * ffi.sizeof("size_t") - 1) - 1
        self._may_be_ragged = may_be_ragged and (
            device.non_uniform_work_group_support
            if device.opencl_version >= (3, 0)
            else device.opencl_version >= (2, 0)
        )

    def geometry(self, global_size: Any, local_size: Any, global_offset: Any) -> Geometry:
        sizes = self._numbers("global_size", global_size, 0)
        groups = self._groups(sizes, local_size) if local_size is not None or self._required else ()
        starts = []
        if global_offset is not None:
            starts = self._numbers("global_offset", global_offset, len(sizes))
            if max(map(operator.add, sizes, starts)) > self._largest:
                raise OverflowError(f"{self._name}(): global ids end at {self._largest}")
        if self._counts_in_ints and (starts or max(sizes) >= _INT_END) and 0 not in sizes:
            groups = self._within_ints(sizes, groups, starts or [0] * len(sizes))
        return (
            0 if 0 in sizes else len(sizes),
            calls.new(_SIZES, starts) if starts else NULL,
            calls.new(_SIZES, sizes),
            calls.new(_SIZES, groups) if groups else NULL,
        )

    def _within_ints(
        self, sizes: list[int], groups: Sequence[int], starts: list[int]
    ) -> Sequence[int]:
        """The local size of a launch whose ids the driver gets right. Others are refused.

        Its offsets and numbers of groups are ints, and it makes long y and z axes out of offsets.
        """
        if not groups and sizes[0] >= _INT_END:  # It might choose groups that are too small.
            most = min(self._promised_group, self._items[0])
            groups = [next(n for n in range(most, 0, -1) if not sizes[0] % n), 1, 1][: len(sizes)]
        width = groups[0] if groups else min(sizes[0], self._items[0])
        ends = [starts[0] + width, *map(operator.add, sizes[1:], starts[1:])]
        self._device.require(
            max(ends) <= _INT_END and sizes[0] // width < _INT_END,
            f"{self._name}() with global_size={tuple(sizes)} and global_offset={tuple(starts)}: "
            "offsets, numbers of work-groups, and ids after the first dimension end at 2^31. Put "
            "the long axis first, pad it with cl.round_up(), and pass an offset as an argument",
        )
        return groups

    def _numbers(self, name: str, given: Any, count: int) -> list[int]:
        try:
            is_one = type(given) is int or not _has_axes(given)
            numbers = [operator.index(given)] if is_one else list(map(operator.index, given))
        except TypeError:
            raise TypeError(
                f"{self._name}() needs global_size=, its number of work-items"
                if given is UNSET
                else f"{self._name}(): {name} is an int or a tuple of ints, not {given!r:.60}"
            ) from None
        if not 1 <= len(numbers) <= 3 or (count and count != len(numbers)):
            wanted = f"{count}, as global_size has" if count else "1 to 3"
            raise ValueError(f"{self._name}(): the dimensions of {name}={given} must be {wanted}")
        product = 1
        for number in numbers:
            if number < 0:
                raise ValueError(f"{self._name}(): {name}={given} is negative")
            product *= number or 1
        if product > self._largest:
            raise OverflowError(f"{self._name}(): {name}={given} is above {self._largest}")
        return numbers

    def _groups(self, sizes: Sequence[int], local_size: Any) -> Sequence[int]:
        required, count = self._required, len(sizes)
        given = required[:count] if local_size is None and required else local_size
        groups = self._numbers("local_size", given, count)
        if required and (*groups, 1, 1)[:3] != required:
            problem = f"is not the kernel's reqd_work_group_size, {required}"
        elif 0 in groups:
            problem = "has no work-item"
        elif math.prod(groups) > self._group:
            problem = f"is {math.prod(groups)} work-items, above the limit of {self._group}"
        elif any(map(operator.gt, groups, self._items)):
            problem = f"is above the device's max_work_item_sizes, {self._items}"
        elif any(map(operator.mod, sizes, groups)) and not self._may_be_ragged:
            problem = (
                f"does not divide global_size={tuple(sizes)}. Pad that with cl.round_up(), and "
                "have the kernel skip the extra work-items"
            )
        else:
            return groups
        raise ValueError(f"{self._name}(): local_size={tuple(groups)} {problem}")

    def check_local_memory(self, nbytes: int) -> None:
        if nbytes + self._fixed_local_bytes > self._local_bytes:
            raise ValueError(
                f"{self._name}() needs {nbytes + self._fixed_local_bytes} bytes of local memory, "
                f"{nbytes} of them for its arguments, and the device has {self._local_bytes}"
            )


def _has_axes(size: object) -> bool:
    return isinstance(size, tuple | list) or getattr(size, "ndim", 0) > 0


def frozen(size: Any) -> Any:
    """A size as it is now: the caller may go on changing a list or an array."""
    if _has_axes(size):
        return tuple(map(frozen, size))
    try:
        return operator.index(size)
    except TypeError:  # None, or what the check will report.
        return size


@overload
def round_up(size: int, local_size: int) -> int: ...
@overload
def round_up(size: Sequence[int], local_size: Sequence[int]) -> tuple[int, ...]: ...
def round_up(size: Any, local_size: Any) -> int | tuple[int, ...]:
    """Return the smallest global size that covers `size` with whole work-groups.

    The kernel must then skip the work-items beyond `size`.

    Parameters
    ----------
    size
        The number of work-items that are needed: an int, or one for each dimension.
    local_size
        The size of a work-group, with as many dimensions.

    Examples
    --------
    >>> cl.round_up(100, 32)
    128
    >>> cl.round_up((640, 470), (16, 16))
    (640, 480)
    """
    size, local_size = frozen(size), frozen(local_size)
    if isinstance(size, Sequence) or isinstance(local_size, Sequence):
        sizes, groups = (s if isinstance(s, Sequence) else [s] for s in (size, local_size))
        if len(sizes) != len(groups):
            raise ValueError(f"{size} and {local_size} differ in their number of dimensions")
        return tuple(map(round_up, sizes, groups))
    size, local_size = operator.index(size), operator.index(local_size)
    if size < 0 or local_size < 1:
        raise ValueError(f"cannot round {size} up to work-groups of {local_size}")
    return int(-(-size // local_size) * local_size)
