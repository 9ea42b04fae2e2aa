"""The queries that are about a kernel or program together with a device or an argument."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._base.query import Query
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import (
    KernelArgQueries,
    KernelSubGroupQueries,
    KernelWorkGroupQueries,
    ProgramBuildQueries,
)
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.info import Informative


class _Pair(Informative):
    def __init__(self, api: Implementation, handle: CData, other: Any) -> None:
        self._api, self._pair = api, (handle, other)

    def _subject(self) -> tuple[Any, ...]:
        return self._pair

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class BuildInfo(_Pair, ProgramBuildQueries):
    """The build of a program for one device, from `program.build_info()`.

    Its properties include `status`, `options`, `log` and `binary_type`.
    """


class WorkGroupInfo(_Pair, KernelWorkGroupQueries):
    """A kernel's limits and use of memory on one device, from `kernel.work_group_info()`.

    It prints its main figures. Those for memory are in bytes, and the others in work-items.
    """

    def __repr__(self) -> str:
        names = ["size", "preferred_work_group_size_multiple", "local_mem_size", "private_mem_size"]
        if any(self.compile_work_group_size):
            names.append("compile_work_group_size")
        return f"<WorkGroupInfo {', '.join(f'{name}={getattr(self, name)}' for name in names)}>"


class ArgumentInfo(_Pair, KernelArgQueries):
    """A kernel's parameter as the driver describes it, from `kernel.argument_info(index)`."""


class SubGroupInfo(_Pair, KernelSubGroupQueries):
    """A kernel's sub-groups on one device, from `kernel.sub_group_info()`."""

    def __init__(
        self, kernel: CData, device: Device, local_size: Sequence[int], sub_group_count: int | None
    ) -> None:
        has_them = device.opencl_version >= (2, 1) and device.max_num_sub_groups
        device.require(has_them, "sub-groups (OpenCL 2.1, optional)")
        super().__init__(device._api, kernel, device._handle)
        self._local_size, self._count = local_size, sub_group_count

    def _answer(self, query: Query[Any]) -> Any:
        given: Sequence[int] = ()
        if query.code == c.CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT:
            given = [] if self._count is None else [self._count]
            if not given:
                raise TypeError(f"{query.name} needs sub_group_info(sub_group_count=...)")
        elif "_FOR_NDRANGE" in query.name or query.name.endswith("_INTEL"):
            given = self._local_size
            if not given and "_FOR_NDRANGE" in query.name:
                raise TypeError(f"{query.name} needs sub_group_info(local_size=...)")
        question = calls.new("size_t[]", given)
        # The size of the answer tells the driver how many dimensions are wanted.
        answer = calls.new("size_t[]", len(self._local_size) or 1 if query.many else 1)
        arguments = (ffi.sizeof(question), question if given else calls.NULL, ffi.sizeof(answer))
        calls.call(self._api, query.getter, *self._pair, query.code, *arguments, answer, calls.NULL)
        return tuple(answer) if query.many else answer[0]
