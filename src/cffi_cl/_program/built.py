"""What is known about a program besides its handle. All its wrappers and kernels share it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._program.introspection import read_signatures
from cffi_cl._program.signature import Signature
from cffi_cl._program.source import Source
from cffi_cl._runtime.context import Context


class Built:
    def __init__(
        self,
        signatures: dict[str, Signature],
        options: Sequence[str] = (),
        log: str = "",
        is_executable: bool = True,
    ) -> None:
        self.signatures = signatures
        self.options = list(options)
        self.log = log
        self.is_executable = is_executable
        self.source: Source | None = None
        self.origin: Callable[[], tuple[Any, ...]] | None = None
        """Gives what a pickle needs to build it again; see `arrival`."""
        self.parts: list[tuple[Source | None, CData]] = []
        """For a library, the compiled objects in it, each with its source if that is known."""

    @property
    def may_be_ragged(self) -> bool:
        """Whether its language version allows a last work-group that is not full."""
        is_new = any(o.startswith(("-cl-std=CL2", "-cl-std=CL3")) for o in self.options)
        return is_new and "-cl-uniform-work-group-size" not in self.options

    @staticmethod
    def of(context: Context, program: CData) -> Built:
        """That of a handle: as this library made it, or else as far as the driver tells."""
        known: Built | None = context._keeper.shared.get(program)
        if known:
            return known
        query = (program, context.devices[0]._handle, c.CL_PROGRAM_BINARY_TYPE)
        binary_type = calls.query_value(context._api, "clGetProgramBuildInfo", "cl_uint", *query)
        is_executable = binary_type == c.CL_PROGRAM_BINARY_TYPE_EXECUTABLE
        signatures = read_signatures(context, program, []) if is_executable else {}
        return Built(signatures, is_executable=is_executable)
