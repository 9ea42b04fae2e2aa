"""Asks an info query and turns the answer into a Python value."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._base.query import Query, Queryable, Version
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl.errors import InvalidValue, UnsupportedError

ADOPTERS: dict[str, Callable[[Implementation, CData], Any]] = {}
"""For each handle type, what wraps a new reference to such a handle. Classes join it."""

_SCALARS: dict[str, Callable[[Any], Any]] = {
    "int": int,
    "float": float,
    "bool": bool,
    "version": Version,
    "string": lambda pointer: calls.text_of(ffi.string(pointer)),
}
_WHOLE: dict[str, Callable[[bytes], Any]] = {
    "bytes": bytes,
    "text": calls.text_of,
    "words": lambda answer: frozenset(calls.text_of(answer).split()),
}


class Informative(Queryable):
    """Something that the driver answers queries about."""

    _api: Implementation

    def _subject(self) -> tuple[Any, ...]:
        """The arguments of its `clGet*Info` function that come before the query."""
        raise NotImplementedError

    def info(self, query: int) -> Any:
        """Ask the driver a query by its number. Each known query is also a property.

        Parameters
        ----------
        query
            A `CL_*` constant of `cffi_cl.raw`, or any number that the driver knows.

        Returns
        -------
        object
            What the query's property gives, or bytes for a query that the headers do not know.

        Raises
        ------
        UnsupportedError
            If the driver lacks the version or extension that a known query needs.

        Examples
        --------
        >>> queue.device.info(cl.raw.CL_DEVICE_NAME) == queue.device.name
        True
        """
        kind: type = type(self)
        queries = _queries_of(kind)
        if query in queries:
            return self._answer(queries[query])
        getter = next(iter(queries.values())).getter
        return calls.query_bytes(self._api, getter, *self._subject(), query)

    def _answer(self, query: Query[Any]) -> Any:
        try:
            return ask(self._api, query, *self._subject())
        except InvalidValue as error:
            if query.needs == "1.0":
                raise
            message = f"{self!r} cannot answer {query.name}, of {calls.needs_text(query.needs)}"
            raise UnsupportedError(message, code=error.code, function=query.getter) from None


def ask(api: Implementation, query: Query[Any], *subject: Any) -> Any:
    arguments = (*subject, query.code)
    if query.form in _WHOLE:
        return _WHOLE[query.form](calls.query_bytes(api, query.getter, *arguments))
    if query.form == "binaries":
        return binaries_of(api, *subject)
    if not query.many:
        return _convert(api, query, calls.query_value(api, query.getter, query.ctype, *arguments))
    items = ffi.from_buffer(f"{query.ctype}[]", calls.query_bytes(api, query.getter, *arguments))
    return tuple(_convert(api, query, item) for item in items)


def _convert(api: Implementation, query: Query[Any], item: Any) -> Any:
    if query.form in _SCALARS:
        return _SCALARS[query.form](item)
    if query.form == "enum":
        from cffi_cl._generated.enums import factory  # Many programs need no enum.

        return factory.by_group(query.group)(item)
    if query.form == "handle":
        return ADOPTERS[query.ctype](api, item) if item else None
    from cffi_cl._generated.structs import BY_CTYPE  # Named tuples are slow to define.

    record, forms = BY_CTYPE[query.ctype]
    fields = (getattr(item, name) for name, _ in ffi.typeof(query.ctype).fields)
    return record(*(_SCALARS[form](field) for form, field in zip(forms, fields, strict=True)))


def binaries_of(api: Implementation, program: CData) -> tuple[bytes, ...]:
    """The one query whose answer goes where the caller's pointers say."""
    sizes = calls.query_bytes(api, "clGetProgramInfo", program, c.CL_PROGRAM_BINARY_SIZES)
    blocks = [calls.new("char[]", size) for size in ffi.from_buffer("size_t[]", sizes)]
    pointers = calls.new("char *[]", blocks)
    arguments = (program, c.CL_PROGRAM_BINARIES, ffi.sizeof(pointers), pointers, calls.NULL)
    calls.call(api, "clGetProgramInfo", *arguments)
    return tuple(bytes(ffi.buffer(block)) for block in blocks)


@functools.cache
def _queries_of(kind: type) -> dict[int, Query[Any]]:
    queries: dict[int, Query[Any]] = {}
    for base in kind.__mro__:
        for query in vars(base).values():
            if isinstance(query, Query):
                queries.setdefault(query.code, query)
    return queries
