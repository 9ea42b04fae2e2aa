"""The ways to make a program. Each gives a handle and its `Built`, for `Program` to wrap."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from collections.abc import Sequence
from typing import TypeAlias

from cffi_cl._base.implementation import CData
from cffi_cl._driver import quirks
from cffi_cl._process import log
from cffi_cl._process.exit import interruptibly
from cffi_cl._program.build import binaries as binary_format
from cffi_cl._program.build import cache, compiler
from cffi_cl._program.build.source import Source
from cffi_cl._program.built import Built, unit_of
from cffi_cl._program.kernel_info import BuildInfo
from cffi_cl._program.reflect import type_probe
from cffi_cl._program.reflect.parameters import doubtful_structs, kernel_names, read_signatures
from cffi_cl._program.reflect.type_probe import Unit
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.info import binaries_of
from cffi_cl.errors import BuildError, Error, InvalidBinary, InvalidProgramExecutable

Made: TypeAlias = tuple[CData, Built]

_FEW_LINES = 500
"""In characters. A binary saves the same time at each start, but costs more for more code."""


def from_source(context: Context, source: Source) -> Made:
    """From the cache, or by a build that is then stored."""
    entry = cache.Entry.of(source, context.devices)
    cached = _from_cache(context, source, entry)
    handle, built = cached or _afresh(context, source)
    if entry and not cached:
        _store(context, source, entry, handle, built)
    if entry and doubtful_structs(built.signatures):
        built.store_again = functools.partial(_store_again, entry)
    built.source, built.origin = source, lambda: ("source", source.state())
    _note_printing(context, source)
    return handle, built


def compiled(context: Context, source: Source) -> Made:
    handle = compiler.from_source(context, source, link=False)
    built = Built({}, source.options, compiler.log_of(context, handle), is_executable=False)
    built.source, built.origin = source, lambda: ("compile", source.state())
    _note_printing(context, source)
    return handle, built


def linked(context: Context, inputs: Sequence[Made], options: list[str], is_library: bool) -> Made:
    asked = [*options, "-create-library"] if is_library else options
    handle = compiler.link(context, [handle for handle, _ in inputs], asked)
    parts = [part for own, made in inputs for part in made.parts or [(made.source, own)]]

    def relink(source: Source, own: CData, suffix: str, prefix: str) -> CData:
        changed = compiler.from_source(context, source, False, suffix, prefix)
        return compiler.link(context, [changed if h is own else h for _, h in parts], options)

    if is_library:
        built = Built({}, log=compiler.log_of(context, handle), is_executable=False)
        built.parts = parts
    else:
        units = [Unit(s, functools.partial(relink, s, h), len(parts) == 1) for s, h in parts if s]
        built = _describe(context, handle, [], units)
    built.may_be_ragged = all(made.may_be_ragged for _, made in inputs)
    origins = [made.origin for _, made in inputs if made.origin]
    if len(origins) == len(inputs):
        built.origin = lambda: ("link", [origin() for origin in origins], options, is_library)
    return handle, built


def from_saved(context: Context, data: bytes) -> Made:
    handle, built = _from_binaries(context, *binary_format.unpack(data, context.devices))
    built.origin = lambda: ("binaries", data)
    return handle, built


def from_bare_binaries(context: Context, binaries: Sequence[bytes], options: list[str]) -> Made:
    handle = compiler.from_binaries(context, binaries)
    compiler.build(context, handle, [compiler.ARGUMENT_INFO, *options])
    built = _describe(context, handle, options, [])
    data = binary_format.pack(built, context.devices, binaries)
    built.origin = lambda: ("binaries", data)
    return handle, built


def from_built_in(context: Context, names: list[str]) -> Made:
    for device in context.devices:
        offered = [name.strip() for name in device.built_in_kernels.split(";")]
        for name in names or [""]:
            has = f"it has {device.built_in_kernels or 'none'}"
            device.require(name and name in offered, f"the built-in kernel {name!r} ({has})")
    listed = (*compiler.device_list(context), ";".join(names).encode())
    handle = compiler.create(context, "clCreateProgramWithBuiltInKernels", *listed)
    if quirks.BUILT_INS_NEED_BUILD in context._state.quirks:
        compiler.build(context, handle, [])
    built = Built(read_signatures(context, handle, []))
    built.origin = lambda: ("built_in", names)
    return handle, built


def per_device(context: Context, binaries: Sequence[bytes]) -> Sequence[bytes]:
    """A driver may give one binary for all the sub-devices of a device."""
    wholes = context._whole_devices()
    if len(binaries) != len(wholes):
        return binaries
    return [binaries[wholes.index(device._identity)] for device in context.devices]


def has_variables(context: Context, handle: CData, built: Built) -> bool:
    """At program scope."""
    device = context.devices[0]
    may = built.is_executable and device.opencl_version >= (2, 0)
    return may and BuildInfo(context._api, handle, device._handle).global_variable_total_size > 0


def suffers_from_binaries(context: Context, handle: CData, built: Built) -> bool:
    """Whether asking for them would do it harm."""
    may = quirks.BINARY_LOSES_VARIABLES in context._state.quirks
    return may and has_variables(context, handle, built)


def _from_cache(context: Context, source: Source, entry: cache.Entry | None) -> Made | None:
    if entry and (cached := entry.load()):
        with contextlib.suppress(InvalidBinary):
            built, binaries = binary_format.unpack(cached, context.devices)
            if not all(binaries):
                return compiler.from_source(context, source, True, appendix=built.appendix), built
            with contextlib.suppress(BuildError):
                return _from_binaries(context, built, binaries)
        reason = "its entry is damaged"
    else:
        reason = "it is new, or has changed" if entry else cache.obstacle(source, context.devices)
    log.debug("%s is not in the cache: %s", source.name, reason)
    return None


def _from_binaries(context: Context, built: Built, binaries: Sequence[bytes]) -> Made:
    handle = compiler.from_binaries(context, binaries)
    if built.is_executable:
        compiler.build(context, handle, [compiler.ARGUMENT_INFO, *built.options])
    return handle, built


def _afresh(context: Context, source: Source) -> Made:
    start = time.perf_counter()
    build = functools.partial(compiler.from_source, context, source, True)
    questions = type_probe.foreseen(source) if quirks.COSTLY_BUILDS in context._state.quirks else ()
    handle = None
    if questions:
        # The fault may be ours. If it is the user's, the next build reports it without our text.
        with contextlib.suppress(BuildError):
            handle = build(appendix=(appendix := type_probe.probe_source(context, questions)))
    if handle is None:
        handle, questions, appendix = build(), (), ""
    unit = unit_of(context, source)._replace(foreseen=questions)
    built = _describe(context, handle, source.options, [unit])
    built.appendix = appendix
    log.debug("built %s in %.3f s", source.name, time.perf_counter() - start)
    return handle, built


def _describe(context: Context, handle: CData, options: Sequence[str], units: list[Unit]) -> Built:
    try:
        kernel_names(context._api, handle)
    except InvalidProgramExecutable:  # It did build, but a driver may make nothing of no kernels.
        return Built({}, options, compiler.log_of(context, handle))
    return Built(read_signatures(context, handle, units), options, compiler.log_of(context, handle))


def _store(
    context: Context, source: Source, entry: cache.Entry, handle: CData, built: Built
) -> None:
    if source.has_changed():
        log.debug("%s is not stored: a header changed during the build", source.name)
    elif not entry.is_writable():
        log.debug("%s is not stored: %s is shared or read-only", source.name, cache.folder())
    else:
        binaries: Sequence[bytes] = [b""] * len(context.devices)
        if _binaries_pay(context, source, built) and not suffers_from_binaries(
            context, handle, built
        ):
            with contextlib.suppress(Error):  # Not every driver gives binaries.
                binaries = interruptibly("build", lambda: binaries_of(context._api, handle))
        entry.store(binary_format.pack(built, context.devices, per_device(context, binaries)))


def _store_again(entry: cache.Entry, context: Context, built: Built) -> None:
    with contextlib.suppress(InvalidBinary):  # Such as if it has been evicted.
        _, binaries = binary_format.unpack(entry.load() or b"", context.devices)
        entry.store(binary_format.pack(built, context.devices, binaries))


def _binaries_pay(context: Context, source: Source, built: Built) -> bool:
    """Whether they cost little beside the time that they save at each start."""
    if quirks.BINARY_COMPILES_ALL not in context._state.quirks:
        return True
    is_small = len(built.signatures) <= 1 and len(source.code) <= _FEW_LINES
    return is_small and not source.includes.contents


def _note_printing(context: Context, source: Source) -> None:
    if "IPython" in sys.modules:
        from cffi_cl._program import printing  # Only notebooks pay for its import.

        printing.note_program(context._state, source)
