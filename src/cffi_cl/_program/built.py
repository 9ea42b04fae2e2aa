"""What is known about a program besides its handle. All its wrappers and kernels share it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._program.build import compiler
from cffi_cl._program.build.source import Source
from cffi_cl._program.reflect.parameters import doubtful_structs, read_signatures, with_unions
from cffi_cl._program.reflect.type_probe import Unit
from cffi_cl._program.signature import Signature
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.context_state import ContextState
from cffi_cl.errors import BuildError

UNIFORM = "-cl-uniform-work-group-size"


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
        standards = [option for option in options if option.startswith("-cl-std=")]
        is_recent = all(option.startswith(("-cl-std=CL2", "-cl-std=CL3")) for option in standards)
        self.may_be_ragged = bool(standards) and is_recent and UNIFORM not in options
        """Whether its language allows a last work-group that is not full."""
        self.log = log
        self.is_executable = is_executable
        self.source: Source | None = None
        self.appendix = ""
        """Our code after the source. A driver's own cache finds the program only with it."""
        self.origin: Callable[[], tuple[Any, ...]] | None = None
        """Gives what a pickle needs to build it again; see `unpickle`."""
        self.parts: list[tuple[Source | None, CData]] = []
        """For a library, the compiled objects in it, each with its source if that is known."""
        self.store_again: Callable[[Context, Built], None] | None = None
        """Brings its entry in the cache up to date."""

    def find_unions(self, state: ContextState, program: CData) -> None:
        """Leave no `has_union` as None. That may take a build, which most programs never need."""
        if self.source and doubtful_structs(self.signatures):
            context = context_of(state, program)
            self.signatures = with_unions(context, unit_of(context, self.source), self.signatures)
            if self.store_again:
                self.store_again(context, self)

    @staticmethod
    def of(context: Context, program: CData) -> Built:
        """That of a handle: as this library made it, or else as far as the driver tells."""
        if known := context._state.attached[KnownPrograms].get(program):
            return known
        query = (program, context.devices[0]._handle, c.CL_PROGRAM_BINARY_TYPE)
        binary_type = calls.query_value(context._api, "clGetProgramBuildInfo", "cl_uint", *query)
        is_executable = binary_type == c.CL_PROGRAM_BINARY_TYPE_EXECUTABLE
        if not is_executable:
            return Built({}, is_executable=False)
        return _rebuilt(context, program) or Built(read_signatures(context, program, []))


class KnownPrograms(weakref.WeakValueDictionary[CData, Built]):
    """A context's, by handle."""


def context_of(state: ContextState, program: CData) -> Context:
    """A new wrapper, since a kernel goes on working when the user's is closed."""
    query = ("clGetProgramInfo", "cl_context", program, c.CL_PROGRAM_CONTEXT)
    return Context._adopt(state.api, calls.query_value(state.api, *query))


def unit_of(context: Context, source: Source) -> Unit:
    """For a source that is a whole program, and becomes its `Built.source`."""
    return Unit(
        source, functools.partial(compiler.from_source, context, source, True), is_kept=True
    )


def _rebuilt(context: Context, program: CData) -> Built | None:
    """Other libraries seldom ask for argument info, so a copy is built that has it."""
    api, device = context._api, context.devices[0]._handle
    text = calls.query_bytes(api, "clGetProgramInfo", program, c.CL_PROGRAM_SOURCE)
    options = calls.query_bytes(
        api, "clGetProgramBuildInfo", program, device, c.CL_PROGRAM_BUILD_OPTIONS
    )
    if not calls.text_of(text):
        return None
    try:
        source = Source(
            compiler.without_appendix(calls.text_of(text)), options=calls.text_of(options)
        )
        copy = compiler.from_source(context, source, True)
        built = Built(read_signatures(context, copy, [unit_of(context, source)]), source.options)
    except (BuildError, ValueError):  # Such as for a file that it included, and that is gone.
        return None
    built.source, built.origin = source, lambda: ("source", source.state())
    return built
