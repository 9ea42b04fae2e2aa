"""Translates between an Implementation's own handles and those that native code is given.

An outer handle only stands for an inner address, whatever lives there. So it is never freed, and
there are as many as the driver has used different addresses.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._base.query import Query
from cffi_cl._driver.calls import NULL, address_of, new
from cffi_cl._driver.routing import CORE_HANDLES
from cffi_cl._generated import constants as c
from cffi_cl._generated import queries
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl.proxy.prototypes import NESTED, Prototype, prototype_of

_WORD: int = ffi.sizeof("void *")
_HANDLE_TYPES = frozenset(map(ffi.typeof, CORE_HANDLES))
_LISTS_WITH_HANDLES = ("cl_context_properties", "cl_mem_properties", "cl_semaphore_properties_khr")
_HANDLE_QUERIES = {
    (query.getter, query.code)
    for kind in vars(queries).values()
    if isinstance(kind, type)
    for query in vars(kind).values()
    if isinstance(query, Query) and query.form == "handle"
}


class Translator:
    def __init__(self, implementation: Implementation, table: CData) -> None:
        self._implementation = implementation
        self._table = table
        self._outer: dict[int, CData] = {}
        self._inner: dict[int, int] = {}
        self._callbacks: dict[tuple[Any, int], CData] = {}

    def outward(self, address: int) -> int:
        """The address of a block whose first word points at the dispatch table."""
        if not address:
            return 0
        if address not in self._outer:
            self._outer.setdefault(address, new("void **", self._table))
        outer = address_of(self._outer[address])
        self._inner[outer] = address
        return outer

    def inward(self, address: int) -> int:
        return self._inner.get(address, address)

    def call(self, name: str, given: Sequence[Any]) -> Any:
        prototype = prototype_of(name)
        arguments = [self._argument(prototype, at, given) for at in range(len(given))]
        if name == "clSetKernelArg" and given[2] == _WORD and given[3]:
            arguments[3] = new("uintptr_t *", self.inward(ffi.cast("uintptr_t *", given[3])[0]))
        query = given[prototype.names.index("param_name")] if "param_name" in prototype.names else 0
        is_listed = (name, query) == ("clGetContextInfo", c.CL_CONTEXT_PROPERTIES)
        gives_handles = is_listed or (name, query) in _HANDLE_QUERIES
        if gives_handles:
            arguments[-1] = arguments[-1] or new("size_t *")

        result, status = prototype.run(getattr(self._implementation, name), arguments)

        for at in prototype.outputs if not status else ():
            if prototype.parameters[at][1] in CORE_HANDLES:
                for index in range(prototype.length(at, given)):
                    if arguments[at][index]:
                        given[at][index] = self._recast(arguments[at][index], self.outward)
        if gives_handles and given[-2] and not status:
            words = ffi.cast("uintptr_t *", given[-2])
            for index in range(min(arguments[-1][0], given[-3]) // _WORD):
                if not is_listed or (index % 2 and words[index - 1] == c.CL_CONTEXT_PLATFORM):
                    words[index] = self.outward(words[index])
        if prototype.status_at is not None and not (result or status):
            raise ValueError(f"{name} gave neither a result nor an error")
        if prototype.result in CORE_HANDLES:
            return ffi.cast(prototype.result, self.outward(address_of(result)))
        return result

    def _argument(self, prototype: Prototype, at: int, given: Sequence[Any]) -> Any:
        _, base, depth = prototype.parameters[at]
        value = given[at]
        if not value:
            return value
        if base in CORE_HANDLES and not depth:
            return self._recast(value, self.inward)
        if base in CORE_HANDLES and at in prototype.arrays:
            count = prototype.length(at, given)
            if at in prototype.outputs:
                return new(f"{base}[]", max(count, 1))
            return new(f"{base}[]", [self._recast(value[i], self.inward) for i in range(count)])
        if base in _LISTS_WITH_HANDLES and depth:
            return new(f"{base}[]", self._properties(value))
        if base == "cl_image_desc":
            description = new("cl_image_desc *", value[0])
            description.buffer = self._recast(description.buffer, self.inward)
            return description
        return self._callback(value) if not base and depth else value

    def _properties(self, words: CData) -> list[int]:
        copy: list[int] = []
        while key := words[len(copy)]:
            copy.append(key)
            if key in NESTED:
                while device := words[len(copy)]:
                    copy.append(self.inward(device))
            value = words[len(copy)]
            copy.append(self.inward(value) if key == c.CL_CONTEXT_PLATFORM else value)
        return [*copy, 0]

    def _callback(self, function: CData) -> CData:
        """The caller's callback, made to be given outer handles."""
        ctype = ffi.typeof(function)
        if _HANDLE_TYPES.isdisjoint(getattr(ctype, "args", ())):
            return function

        def notify(*arguments: Any) -> None:
            outer = zip(arguments, ctype.args, strict=True)
            function(
                *(self._recast(a, self.outward) if t in _HANDLE_TYPES else a for a, t in outer)
            )

        key = (ctype, address_of(function))
        return self._callbacks.get(key) or self._callbacks.setdefault(
            key, ffi.callback(ctype, notify)
        )

    @staticmethod
    def _recast(handle: CData, translate: Any) -> CData:
        return ffi.cast(ffi.typeof(handle), translate(address_of(handle))) if handle else NULL
