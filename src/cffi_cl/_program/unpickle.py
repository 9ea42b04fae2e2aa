"""Builds, in this process, the programs that a pickle describes."""

from __future__ import annotations

import functools
import pickle
from typing import Any

from cffi_cl._program import building
from cffi_cl._program.build.source import Source
from cffi_cl._program.kernel import Kernel
from cffi_cl._program.program import Program
from cffi_cl._runtime.context import Context


class _Recent:
    """A scheduler sends the same program with every task."""

    def __init__(self) -> None:
        self.build = functools.lru_cache(maxsize=64)(_build_pickled)

    def clear(self) -> None:
        self.build.cache_clear()


def _build_pickled(context: Context, origin: bytes) -> Program:
    return rebuilt(context, pickle.loads(origin))


_recent = _Recent()


def program(context: Context, origin: tuple[Any, ...]) -> Program:
    context._state.caches.add(_recent)
    return _recent.build(context, pickle.dumps(origin)).new_ref()


def kernel(owner: Program, name: str) -> Kernel:
    return owner[name]


def rebuilt(context: Context, origin: tuple[Any, ...]) -> Program:
    match origin:
        case "source", state:
            built = Program._from_source(context, Source.from_state(**state))
        case "compile", state:
            built = Program._around(
                context, *building.compiled(context, Source.from_state(**state))
            )
        case "link", parts, options, library:
            inputs = [rebuilt(context, part) for part in parts]
            built = Program.link(context, inputs, options=options, library=library)
        case "il", data, constants, options:
            built = Program.from_il(context, data, spec_constants=constants, options=options)
        case "stateful", _, inner:
            built = rebuilt(context, inner)
        case "built_in", names:
            built = Program.from_built_in(context, names)
        case _:
            built = Program.from_binaries(context, origin[1])
    built._built.origin = lambda: origin
    return built
