"""Puts the values of a dict in the order of a struct's fields, which only the compiler knows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._memory.host.dtypes import is_identifier
from cffi_cl._program.build import compiler
from cffi_cl._program.built import Built, context_of
from cffi_cl._program.launch.structs import scalars_in
from cffi_cl._program.reflect.type_probe import run_probe
from cffi_cl._program.signature import Parameter
from cffi_cl._runtime.context_state import ContextState
from cffi_cl.errors import BuildError


class NamedFields:
    def __init__(self, state: ContextState, program: CData, built: Built) -> None:
        self._state, self._program, self._built = state, program, built
        self._known: dict[tuple[str, frozenset[str]], list[tuple[str, int]]] = {}

    def in_order(self, parameter: Parameter, fields: dict[Any, Any]) -> list[object]:
        given = dict(_by_path(fields, ""))
        if (key := (parameter.declaration, frozenset(given))) not in self._known:
            self._known[key] = self._ask(parameter, list(given))
        numbers: list[object] = []
        for path, count in self._known[key]:
            if len(own := [*scalars_in(given[path])]) != count:
                raise TypeError(f"got {len(own)} numbers for {path}, which has {count}")
            numbers += own
        return numbers

    def _ask(self, parameter: Parameter, paths: list[str]) -> list[tuple[str, int]]:
        """The paths in the struct's order, each with the number of its scalars."""
        if not (paths and (source := self._built.source)):
            raise TypeError(
                "got a dict, which takes every field, and a program that was built from source in "
                "one step. Pass a tuple, in the order of the fields"
            )
        lines = [
            f"cffi_cl_out[{2 * i}] = (__private char *)&cffi_cl_v.{path} - "
            f"(__private char *)&cffi_cl_v; cffi_cl_out[{2 * i + 1}] = sizeof(cffi_cl_v.{path});"
            for i, path in enumerate(paths)
        ]
        variable = f"{parameter.declaration.removesuffix(parameter.name)} cffi_cl_v;"
        head = "__kernel void cffi_cl_fields(__global unsigned int *cffi_cl_out) {"
        context = context_of(self._state, self._program)
        suffix = "\n".join([head, variable, *lines, "}\n"])
        try:
            program = compiler.from_source(context, source, True, suffix)
        except BuildError:
            raise TypeError(f"got a dict of {paths}, and not all of those are fields") from None
        blank = np.zeros((len(paths), 2), np.uint32)
        spans = run_probe(context, program, b"cffi_cl_fields", blank).tolist()
        places = sorted(zip(spans, paths, strict=True))
        return [
            (path, sum(start <= field[0] < start + size for field in parameter.ctype.fields))
            for (start, size), path in places
        ]


def _by_path(value: object, path: str) -> Iterator[tuple[str, object]]:
    """The parts that hold no dict, each with the C that reaches it from the struct."""
    if isinstance(value, dict):
        for name, item in value.items():
            if not is_identifier(name):
                raise TypeError(f"got a dict with the key {name!r}, which is not a name in C")
            yield from _by_path(item, f"{path}.{name}" if path else name)
    elif isinstance(value, tuple | list) and any(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            yield from _by_path(item, f"{path}[{index}]")
    else:
        yield path, value
