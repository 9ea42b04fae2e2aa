"""The driver's side of making programs: create, build, compile and link."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._driver.calls import NULL
from cffi_cl._generated import constants as c
from cffi_cl._process.exit import interruptibly
from cffi_cl._program.build.c_text import padded
from cffi_cl._program.build.diagnostics import build_error
from cffi_cl._program.build.source import Source
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.info import binaries_of
from cffi_cl.errors import check, error_for

ARGUMENT_INFO = "-cl-kernel-arg-info"

_LASTING_OPTIONS = ("-w", "-Werror")
_SILENCE = '#pragma clang diagnostic ignored "-Weverything"\n'
_APPENDIX_MARK = "#define CFFI_CL_APPENDIX\n"
_WIDE_GLOBAL_SIZE = (
    "#define get_global_size(axis) __extension__ ({ uint cffi_cl_axis = (axis); "
    "get_num_groups(cffi_cl_axis) * get_local_size(cffi_cl_axis); })\n"
)
_WARNING = r"(?m)^(\S.*?:\d+:\d+: |(?=warning: \S.*?:\d+:\d+))warning:"

_USERS_FAULTS = (
    c.CL_BUILD_PROGRAM_FAILURE,
    c.CL_COMPILE_PROGRAM_FAILURE,
    c.CL_LINK_PROGRAM_FAILURE,
    c.CL_INVALID_BUILD_OPTIONS,
    c.CL_INVALID_COMPILER_OPTIONS,
    c.CL_INVALID_LINKER_OPTIONS,
)


def create(context: Context, function: str, *arguments: Any) -> CData:
    """An owned program from a `clCreateProgram*` function."""
    return context._state.create("Program", function, context._handle, *arguments)


def from_binaries(context: Context, binaries: Sequence[bytes]) -> CData:
    blocks = [calls.new("unsigned char[]", binary) for binary in binaries]
    sizes = [len(binary) for binary in binaries]
    return create(context, "clCreateProgramWithBinary", *device_list(context), sizes, blocks, NULL)


def device_list(context: Context) -> tuple[int, list[CData]]:
    return len(context.devices), [device._handle for device in context.devices]


def build(context: Context, program: CData, options: Sequence[str]) -> None:
    """Build a program that was not made from source."""
    status = context._api.clBuildProgram(program, 0, NULL, _joined(context, options), NULL, NULL)
    _conclude(context, program, status, "clBuildProgram", None, {})


def from_source(
    context: Context,
    source: Source,
    link: bool,
    suffix: str = "",
    prefix: str = "",
    *,
    appendix: str = "",
) -> CData:
    """Build source text, or with `link` false only compile it.

    The rest is code of our own. `suffix` and `prefix` make a program for our use, whose warnings
    nobody reads. An `appendix` goes into the user's, and leaves its warnings as they are.
    """
    for device in context.devices:
        device.require(device.compiler_available, "building from source")
    if suffix:  # It asks about a program that has been built already.
        source = source.as_first_built()
    is_padded = quirks.EMPTY_PARAMETER_LIST in context._state.quirks
    macros, text = padded(source.text, source.code) if is_padded else ("", source.text)
    if quirks.NARROW_GLOBAL_SIZE in context._state.quirks and "get_global_size" in source.code:
        macros += _WIDE_GLOBAL_SIZE
    asked = [*source.options, *["-w"] * bool(suffix)]
    do_options_last = quirks.LASTING_OPTIONS in context._state.quirks
    is_strict = do_options_last and "-Werror" in asked
    if do_options_last and "-w" in asked:
        macros += _SILENCE
    elif is_strict:  # Its cache must miss: a hit has no warnings.
        suffix = f"#define CFFI_CL_BUILD_{os.urandom(8).hex()}\n"
    if appendix:
        suffix += _APPENDIX_MARK + _SILENCE + appendix
    salt = "" if quirks.CACHE_SEES_INCLUDES in context._state.quirks else source.salt
    with source.include_options() as folders, _prelude(context, source) as (prelude, forced):
        whole = f"{source.unshadowed(prefix + macros + prelude + text)}\n\n{salt}{suffix}"
        program = _from_text(context, whole.encode())
        options = [ARGUMENT_INFO, *forced, *asked, *(f"-I{name}" for name in folders)]
        arguments: tuple[Any, ...] = (program, 0, NULL, _joined(context, options))
        if not link:
            headers = [
                _from_text(context, f"{source.unshadowed(t)}\n".encode())
                for t in source.headers.values()
            ]
            names = [calls.new("char[]", name.encode()) for name in source.headers]
            arguments += (len(headers), headers or NULL, names or NULL)
        function = "clBuildProgram" if link else "clCompileProgram"
        status = interruptibly(
            "build", lambda: getattr(context._api, function)(*arguments, NULL, NULL)
        )
    if is_strict and not status and re.search(_WARNING, log_of(context, program)):
        status = c.CL_BUILD_PROGRAM_FAILURE if link else c.CL_COMPILE_PROGRAM_FAILURE
    _conclude(context, program, status, function, source, folders)
    return program


def without_appendix(text: str) -> str:
    """For the source that a driver gives back."""
    return text.partition(_APPENDIX_MARK)[0]


def link(context: Context, programs: Sequence[CData], options: Sequence[str]) -> CData:
    status = calls.new("cl_int *")
    asks_again = quirks.LINK_FORGETS_ARGUMENTS in context._state.quirks
    joined = _joined(context, [*options, *[ARGUMENT_INFO] * asks_again])
    if quirks.REPEATED_LINK_INPUT in context._state.quirks:
        programs = [
            from_binaries(context, binaries_of(context._api, p)) if p in programs[:k] else p
            for k, p in enumerate(programs)
        ]
    inputs = (len(programs), list(programs))
    raw = context._api.clLinkProgram(context._handle, 0, NULL, joined, *inputs, NULL, NULL, status)
    program = context._state.handles.own("Program", raw) if raw else None
    _conclude(context, program, status[0], "clLinkProgram", None, {})
    return program


def log_of(context: Context, program: CData) -> str:
    def of(device: Device) -> str:
        query = (program, device._handle, c.CL_PROGRAM_BUILD_LOG)
        return calls.text_of(
            calls.query_bytes(context._api, "clGetProgramBuildInfo", *query)
        ).strip()

    return "\n".join(dict.fromkeys(map(of, context.devices)))


@contextlib.contextmanager
def _prelude(context: Context, source: Source) -> Iterator[tuple[str, list[str]]]:
    """The text that goes before the user's, or else options that stand for it."""
    if quirks.NEEDS_SOURCE not in context._state.quirks:
        yield source.prelude, []
        return
    import tempfile  # Slow to import, and seldom needed.

    with tempfile.NamedTemporaryFile("w", suffix=".h", encoding="utf-8") as header:
        print(source.unshadowed(source.macros), file=header, flush=True)
        yield "", ["-include", header.name]


def _from_text(context: Context, text: bytes) -> CData:
    return create(context, "clCreateProgramWithSource", 1, [calls.new("char[]", text)], NULL)


def _joined(context: Context, options: Sequence[str]) -> bytes:
    withheld = _LASTING_OPTIONS if quirks.LASTING_OPTIONS in context._state.quirks else ()
    return " ".join(option for option in options if option not in withheld).encode()


def _conclude(
    context: Context,
    program: CData,
    status: int,
    function: str,
    source: Source | None,
    folders: dict[str, str],
) -> None:
    if status not in _USERS_FAULTS:
        check(status, function)
        return
    log = log_of(context, program) if program else ""
    for name, folder in folders.items():
        log = log.replace(name, folder)
    if source and "-Werror" in source.options:
        log = re.sub(_WARNING, r"\1error:", log)
    if not log or status not in _USERS_FAULTS[:3]:
        log = f"{error_for(status, function)}\n{log}".strip()
    raise build_error(log, source, status, function)
