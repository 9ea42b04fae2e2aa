"""A class of typed properties per `clGet*Info` function, and the structs that they give."""

import textwrap
from collections.abc import Iterator

from codegen import facts
from codegen.emit.constants import literal
from codegen.model import Model, Query
from codegen.naming import class_name, identifier, origin
from codegen.queries import form_of

_PYTHON_TYPES = {
    "text": "str",
    "string": "str",
    "words": "frozenset[str]",
    "binaries": "tuple[bytes, ...]",
    "version": "Version",
}


def module(model: Model) -> Iterator[str]:
    yield '"""Typed properties for the info queries. The wrappers inherit them."""\n'
    yield "from __future__ import annotations\n"
    yield "from typing import TYPE_CHECKING\n"
    yield "from cffi_cl._base.query import Query, Queryable\n"
    yield "if TYPE_CHECKING:"
    yield "    from cffi_cl._base.query import Version"
    yield "    from cffi_cl._generated import enums, structs"
    for wrapper in facts.WRAPPERS.values():
        yield "    from {} import {}".format(*wrapper.rsplit(".", 1))
    for query_set in model.query_sets:
        yield f"\n\nclass {class_name(query_set.group).replace('Info', '')}Queries(Queryable):"
        yield f'    """What {query_set.getter} answers."""\n'
        for query in query_set.queries:
            constant = query.constant
            ctype = _storage(model, query)
            arguments = [query_set.getter, constant.name, constant.needs, ctype, query.form]
            options = [f"{flag}=True" for flag in ("many", "varies") if getattr(query, flag)]
            options += [f'group="{query.ctype}"'] if query.form == "enum" else []
            call = ", ".join([literal(constant.value), *(f'"{a}"' for a in arguments), *options])
            # `help()` reads the argument. Editors and the reference read the string below it.
            doc = _docstring(query)
            yield f"    {query.attribute}: Query[{_result(query)}] = Query({call}, doc={doc!r})"
            yield '    """{}"""'.format(doc.replace("\n", "\n    ").replace("    \n", "\n"))


def structs(model: Model) -> Iterator[str]:
    yield '"""The structs that queries give, as named tuples."""\n'
    yield "from typing import NamedTuple\n"
    yield "from cffi_cl._base.query import Version"
    used = {q.ctype for s in model.query_sets for q in s.queries if q.form == "struct"}
    table = []
    for ctype in sorted(used):
        yield f"\n\nclass {class_name(ctype)}(NamedTuple):"
        yield f'    """The fields of a `{ctype}`, as a query gives them."""\n'
        forms = []
        for field in model.declarations.structs[ctype]:
            form = form_of(field.base, model.declarations, {})[1]
            if field.depth:
                form = "string" if field.base == "char" else "int"
            forms.append(form)
            # A field must not hide a method of tuple.
            name = f"{field.name}_" if hasattr(tuple, field.name) else identifier(field.name)
            yield f"    {name}: {_PYTHON_TYPES.get(form, form)}"
        table.append(f'    "{ctype}": ({class_name(ctype)}, {tuple(forms)}),')
    yield "\n\nBY_CTYPE: dict[str, tuple[type, tuple[str, ...]]] = {"
    yield from table
    yield "}"


def _docstring(query: Query) -> str:
    name, needs = query.constant.name, query.constant.needs
    since = origin(needs)
    meaning = facts.MEANINGS.get(name) or facts.MEANINGS.get(name.removesuffix("_KHR"))
    if not meaning:
        result = _result(query).replace("structs.", "")
        return textwrap.fill(f"The `{result}` that the driver gives for `{name}`, of {since}.", 88)
    source = f"The query is `{name}`" + ("." if needs == "1.0" else f", of {since}.")
    return f"{textwrap.fill(meaning, 88, break_on_hyphens=False)}\n\n{source}"


def _storage(model: Model, query: Query) -> str:
    """The C type to read. A group that has no typedef is an int or a bitfield."""
    if query.form != "enum" or query.ctype in model.declarations.typedefs:
        return query.ctype
    return "cl_ulong" if model.groups[query.ctype].is_bitfield else "cl_int"


def _result(query: Query) -> str:
    if query.form == "handle":
        element = facts.WRAPPERS[query.ctype].rpartition(".")[2]
        if query.constant.name in facts.NULLABLE:
            element += " | None"
    elif query.form in ("enum", "struct"):
        element = f"{query.form}s.{class_name(query.ctype)}"
    else:
        element = _PYTHON_TYPES.get(query.form, query.form)
    return f"tuple[{element}, ...]" if query.many else element
