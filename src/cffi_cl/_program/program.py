"""Programs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from cffi_cl._base.implementation import CData
from cffi_cl._base.query import Query
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import ProgramQueries
from cffi_cl._pickled import reduced
from cffi_cl._program import building
from cffi_cl._program.build import binaries as binary_format
from cffi_cl._program.build import diagnostics
from cffi_cl._program.build.source import (
    UNNAMED,
    Folders,
    Source,
    absolute,
    read_text,
    split_options,
)
from cffi_cl._program.built import Built, KnownPrograms
from cffi_cl._program.kernel import Kernel
from cffi_cl._program.kernel_info import BuildInfo
from cffi_cl._program.reflect.parameters import kernel_names, renaming_prefix
from cffi_cl._runtime.context import Context, Member, check_context
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.wrapper import while_open


class Program(Member, ProgramQueries):
    """Kernels, built from OpenCL C for each device of a context.

    The constructor waits for the build, or loads the result of an earlier one from the cache on
    disk. `program["name"]` is a `Kernel`, the same one each time, and `list(program)` gives the
    kernels' names. What the compiler warns of comes as a `CompilerWarning`.

    Parameters
    ----------
    context
        The context whose queues and buffers the kernels will use.
    source
        The text in OpenCL C. For a path, use `from_file`.
    options
        The compiler's options, such as `-cl-std=CL2.0`: a list, or one string that is split as a
        shell would split it.
    defines
        Macros by name. A value is C text, a number, or None, which means 1.
    include_dirs
        One or more folders in which to look for headers, before the current directory.

    Raises
    ------
    BuildError
        If the source does not compile. The message shows the line, and `log` has all that the
        compiler said.

    Examples
    --------
    >>> source = "kernel void scale(global int *x) { x[get_global_id(0)] *= GAIN; }"
    >>> program = cl.Program(context, source, defines={"GAIN": 10})
    >>> list(program)
    ['scale']
    >>> x = cl.Buffer.copy_of(context, [1, 2, 3], np.int32)
    >>> program["scale"](queue, x, global_size=3)
    >>> x.read(queue)
    array([10, 20, 30], dtype=int32)
    """

    _CTYPE = "cl_program"
    _NOUN = "Program"
    _CONTEXT_QUERY = ("clGetProgramInfo", c.CL_PROGRAM_CONTEXT)
    _built: Built = while_open()
    _kernels: dict[str, Kernel] = while_open()

    def __init__(
        self,
        context: Context,
        source: str,
        *,
        options: str | Iterable[str] | None = (),
        defines: Mapping[str, object] | None = None,
        include_dirs: Folders = (),
    ) -> None:
        check_context(context)
        whole = Source(source, UNNAMED, options, defines, include_dirs)
        self._hold(context, *building.from_source(context, whole))
        self._warn()

    @classmethod
    def from_file(
        cls,
        context: Context,
        path: str | os.PathLike[str],
        *,
        options: str | Iterable[str] | None = (),
        defines: Mapping[str, object] | None = None,
        include_dirs: Folders = (),
    ) -> Self:
        """Build a file of OpenCL C. Errors and warnings name the file and the line.

        Parameters
        ----------
        path
            A file in UTF-8. Its headers are looked for beside it first.
        context, options, defines, include_dirs
            As in `Program`.

        Examples
        --------
        >>> from pathlib import Path
        >>> path = Path("twice.cl")
        >>> _ = path.write_text("kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }")
        >>> list(cl.Program.from_file(context, path))
        ['twice']
        """
        source = Source(read_text(path), os.fspath(path), options, defines, include_dirs)
        source.include_dirs.insert(0, os.path.dirname(absolute(path)))
        return cls._from_source(context, source)._warn()

    @classmethod
    def _from_source(cls, context: Context, source: Source) -> Self:
        check_context(context)
        return cls._around(context, *building.from_source(context, source))

    @classmethod
    def from_il(
        cls,
        context: Context,
        data: object,
        *,
        spec_constants: Mapping[Any, object] | None = None,
        options: str | Iterable[str] | None = (),
    ) -> Self:
        """Build a SPIR-V module. Its kernels are launched like any other.

        Parameters
        ----------
        context, options
            As in `Program`.
        data
            The module's bytes.
        spec_constants
            Values for its specialisation constants, by id or by name. They are checked as a
            kernel's arguments are.

        Raises
        ------
        spirv.ParseError
            If the module is malformed.
        UnsupportedError
            If a device lacks SPIR-V, the module's version or one of its capabilities.
        """
        from cffi_cl._program.build import spirv  # SPIR-V's tables load only when used.

        check_context(context)
        made = spirv.build(context, data, dict(spec_constants or {}), split_options(options))
        return cls._around(context, *made)

    @classmethod
    def from_binaries(cls, context: Context, binaries: bytes) -> Self:
        """Load a saved program, without its source.

        Parameters
        ----------
        context
            A context whose devices have the names and platform that the program was built for.
        binaries
            The bytes that `program.binaries` gave.

        Raises
        ------
        errors.InvalidBinary
            If the bytes are damaged, or are for other devices.

        Examples
        --------
        >>> source = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }"
        >>> saved = cl.Program(context, source).binaries
        >>> list(cl.Program.from_binaries(context, saved))
        ['twice']
        """
        check_context(context)
        if not isinstance(binaries, bytes | bytearray | memoryview):
            raise TypeError(
                f"expected the bytes of Program.binaries, not {type(binaries).__name__}"
            )
        return cls._around(context, *building.from_saved(context, bytes(binaries)))

    @classmethod
    def from_unchecked_binaries(
        cls,
        context: Context,
        binaries: Sequence[bytes],
        *,
        options: str | Iterable[str] | None = (),
    ) -> Self:
        """Load a driver's own binaries. A damaged one can end the process.

        Where the driver gives no signatures for them, a kernel's values must be NumPy scalars, and
        its buffers are not checked. `from_binaries` has neither drawback.

        Parameters
        ----------
        context, options
            As in `Program`.
        binaries
            One for each device of the context, as `unchecked_binaries` gives them.
        """
        check_context(context)
        if not isinstance(binaries, bytes):
            binaries = building.per_device(context, binaries)
        if isinstance(binaries, bytes) or len(binaries) != len(context.devices):
            raise ValueError(f"expected a list of {len(context.devices)} binaries, one per device")
        made = building.from_bare_binaries(context, binaries, split_options(options))
        return cls._around(context, *made)

    @classmethod
    def from_built_in(cls, context: Context, names: str | Iterable[str]) -> Self:
        """Make a program of kernels that come with the devices.

        Parameters
        ----------
        context
            Each of its devices must have each kernel, or this raises `UnsupportedError`.
        names
            Names from `device.built_in_kernels`: a list, or one string with semicolons between.
        """
        check_context(context)
        wanted = names.split(";") if isinstance(names, str) else list(names)
        return cls._around(context, *building.from_built_in(context, wanted))

    @classmethod
    def compile(
        cls,
        context: Context,
        source: str,
        *,
        headers: Mapping[str, str] | None = None,
        options: str | Iterable[str] | None = (),
        defines: Mapping[str, object] | None = None,
        include_dirs: Folders = (),
    ) -> Self:
        """Compile a source without linking it. The result has no kernels until `link` takes it.

        Parameters
        ----------
        context, source, options, defines, include_dirs
            As in `Program`.
        headers
            The text of headers that are not files, by the name that `#include` uses.

        Raises
        ------
        BuildError
            If the source does not compile.
        """
        check_context(context)
        part = Source(source, UNNAMED, options, defines, include_dirs, headers)
        return cls._around(context, *building.compiled(context, part))._warn()

    @classmethod
    def link(
        cls,
        context: Context,
        programs: Iterable[Program],
        *,
        options: str | Iterable[str] | None = (),
        library: bool = False,
    ) -> Self:
        """Link compiled programs and libraries into one program.

        Parameters
        ----------
        context
            The context that the parts were compiled for.
        programs
            Results of `compile`, or of `link` with `library=True`.
        options
            The linker's options, as a list or one string.
        library
            Make a library to link again later, instead of kernels to launch.

        Raises
        ------
        BuildError
            If linking fails, as it does for a function that is defined twice or not at all.

        Examples
        --------
        >>> helper = cl.Program.compile(context, "int one(void) { return 1; }")
        >>> source = "int one(void); kernel void put(global int *x) { *x = one(); }"
        >>> list(cl.Program.link(context, [helper, cl.Program.compile(context, source)]))
        ['put']
        """
        check_context(context)
        inputs = list(programs)
        for program in inputs:
            if not isinstance(program, Program) or program._built.is_executable:
                raise TypeError(f"link() takes what Program.compile gives, not {program!r}")
            if program._state is not context._state:
                raise ValueError(f"{program!r} belongs to another context")
        if not inputs:
            raise ValueError("link() needs one or more programs")
        parts = [(program._handle, program._built) for program in inputs]
        made = building.linked(context, parts, split_options(options), library)
        return cls._around(context, *made)

    def _warn(self) -> Self:
        """For a build that the user asked for, and not for one that repeats it."""
        assert self._built.source is not None
        diagnostics.warn_of(self._built.log, self._built.source)
        return self

    @classmethod
    def _around(cls, context: Context, handle: CData, built: Built) -> Self:
        self = object.__new__(cls)
        self._hold(context, handle, built)
        return self

    def _hold(self, context: Context, handle: CData, built: Built) -> None:
        self._join(context, ffi.cast(self._CTYPE, handle), handle)
        self._built = self._state.attached[KnownPrograms][self._raw] = built
        self._kernels = {}

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        context = cls._context_of(api, raw)
        handle = context._state.handles.retain(cls._NOUN, ffi.cast(cls._CTYPE, raw))
        return cls._around(context, handle, Built.of(context, handle))

    def __getitem__(self, name: str) -> Kernel:
        """Return the kernel of this name. A `KeyError` lists the kernels that there are."""
        kernel = self._kernels.get(name)
        if kernel is None or kernel.closed:
            if not (symbol := self._symbol(name)):
                has = ", ".join(self) or (
                    "none" if self._built.is_executable else "to be linked first"
                )
                raise KeyError(f"the program has no kernel {name!r}; it has {has}")
            if kernel:
                self._kernels.pop(name, None)
            made = Kernel._of(self._context, self._handle, self._built, symbol)
            kernel = self._kernels.setdefault(name, made)
        return kernel

    def __iter__(self) -> Iterator[str]:
        """Iterate over the names of the kernels."""
        prefix = renaming_prefix(self._state)
        return (symbol.removeprefix(prefix) for symbol in self._built.signatures)

    def __contains__(self, name: object) -> bool:
        return bool(self._symbol(name))

    def _symbol(self, name: object) -> str:
        """What the driver calls a kernel; empty if there is none."""
        spellings = (name, renaming_prefix(self._state) + name) if isinstance(name, str) else ()
        return next((symbol for symbol in spellings if symbol in self._built.signatures), "")

    if not TYPE_CHECKING:  # Type checkers must go on reporting unknown attributes.

        def __getattr__(self, name: str) -> object:
            if name == "build":
                raise AttributeError(
                    "a Program is built when it is made: write "
                    "cl.Program(context, source, options=...), without .build()"
                )
            if "_built" in vars(self) and name in self:
                raise AttributeError(f'a kernel is an item of its program: program["{name}"]')
            return object.__getattribute__(self, name)

    @property
    def build_log(self) -> str:
        """What the compiler said. Some drivers say something even when all is well."""
        return self._built.log

    @property
    def binaries(self) -> bytes:
        """The built program and its signatures, to save and give to `from_binaries`."""
        self._built.find_unions(self._state, self._handle)
        return binary_format.pack(self._built, self.devices, self.unchecked_binaries)

    def _answer(self, query: Query[Any]) -> Any:
        if query.code == c.CL_PROGRAM_SOURCE and self._built.source:
            return self._built.source.text
        if query.code == c.CL_PROGRAM_KERNEL_NAMES:
            return ";".join(kernel_names(self._api, self._handle))
        if query.code == c.CL_PROGRAM_NUM_KERNELS:
            return len(kernel_names(self._api, self._handle))
        if (
            query.code in (c.CL_PROGRAM_BINARIES, c.CL_PROGRAM_BINARY_SIZES)
            and (origin := self._built.origin)
            and building.suffers_from_binaries(self._context, self._handle, self._built)
        ):
            from cffi_cl._program.unpickle import rebuilt  # That module is built on this one.

            return Member._answer(rebuilt(self._context, origin()), query)
        return super()._answer(query)

    def build_info(self, device: Device | None = None) -> BuildInfo:
        """Return the driver's own account of the build for a device, by default the first."""
        return BuildInfo(self._api, self._handle, self._context._device(device)._handle)

    def new_ref(self) -> Self:
        """Return another wrapper of the same program, which stays open when this one is closed."""
        context = self._context
        return self._around(context, self._state.handles.retain(self._NOUN, self._raw), self._built)

    def __reduce__(self) -> tuple[Any, ...]:
        built = self._built
        origin = built.origin() if built.origin else ("binaries", self.binaries)
        if origin[0] != "stateful" and building.has_variables(self._context, self._handle, built):
            # Its kernels must arrive with one set of variables, and no other program's.
            origin = ("stateful", vars(built).setdefault("token", os.urandom(16)), origin)
        return reduced("Program", self._context, origin)

    def _describe(self) -> str:
        return f"{super()._describe()}: {', '.join(self) or 'no kernels'}"
