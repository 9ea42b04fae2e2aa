"""Takes a source to a handle and its `Built`, from the cache or by a build that is then stored."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Sequence

from cffi_cl._base.implementation import CData
from cffi_cl._driver import quirks
from cffi_cl._process import log
from cffi_cl._process.exit import interruptibly
from cffi_cl._program.build import binaries as binary_format
from cffi_cl._program.build import cache, compiler
from cffi_cl._program.build.source import Source
from cffi_cl._program.built import Built
from cffi_cl._program.reflect import type_probe
from cffi_cl._program.reflect.parameters import Unit, kernel_names, read_signatures
from cffi_cl._runtime.context import Context
from cffi_cl.errors import BuildError, Error, InvalidBinary, InvalidProgramExecutable

_FEW_LINES = 500
"""In characters. A binary saves the same time at each start, but costs more for more code."""


def from_cache(
    context: Context, source: Source, entry: cache.Entry | None
) -> tuple[CData, Built] | None:
    if entry and (cached := entry.load()):
        with contextlib.suppress(InvalidBinary):
            built, binaries = binary_format.unpack(cached, context.devices)
            if not all(binaries):
                return compiler.from_source(context, source, True, appendix=built.appendix), built
            with contextlib.suppress(BuildError):
                return from_binaries(context, built, binaries)
        reason = "its entry is damaged"
    else:
        reason = "it is new, or has changed" if entry else cache.obstacle(source, context.devices)
    log.debug("%s is not in the cache: %s", source.name, reason)
    return None


def from_binaries(context: Context, built: Built, binaries: Sequence[bytes]) -> tuple[CData, Built]:
    handle = compiler.from_binaries(context, binaries)
    if built.is_executable:
        compiler.build(context, handle, [compiler.ARGUMENT_INFO, *built.options])
    return handle, built


def afresh(context: Context, source: Source) -> tuple[CData, Built]:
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
    built = describe(context, handle, source.options, [Unit(source, build, True, questions)])
    built.appendix = appendix
    log.debug("built %s in %.3f s", source.name, time.perf_counter() - start)
    return handle, built


def describe(context: Context, handle: CData, options: Sequence[str], units: list[Unit]) -> Built:
    try:
        kernel_names(context._api, handle)
    except InvalidProgramExecutable:  # It did build, but a driver may make nothing of no kernels.
        return Built({}, options, compiler.log_of(context, handle))
    return Built(read_signatures(context, handle, units), options, compiler.log_of(context, handle))


def store(
    context: Context,
    source: Source,
    entry: cache.Entry,
    built: Built,
    binaries: Callable[[], bytes] | None,
) -> None:
    """`binaries` gives `Program.binaries`, and is None where asking for them would do harm."""
    if source.has_changed():
        log.debug("%s is not stored: a header changed during the build", source.name)
    elif not entry.is_writable():
        log.debug("%s is not stored: %s is shared or read-only", source.name, cache.folder())
    else:
        data = None
        if binaries and _binaries_pay(context, source, built):
            with contextlib.suppress(Error):  # Not every driver gives binaries.
                data = interruptibly("build", binaries)
        none = [b""] * len(context.devices)
        entry.store(data or binary_format.pack(built, context.devices, none))


def _binaries_pay(context: Context, source: Source, built: Built) -> bool:
    """Whether they cost little beside the time that they save at each start."""
    if quirks.BINARY_COMPILES_ALL not in context._state.quirks:
        return True
    is_small = len(built.signatures) <= 1 and len(source.code) <= _FEW_LINES
    return is_small and not source.includes.contents
