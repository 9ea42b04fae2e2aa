"""Joins the `clGet*Info` functions, their constants and the table of result types."""

import re
from collections.abc import Mapping

from codegen import facts
from codegen.model import Constant, Declarations, Group, Query, QuerySet
from codegen.naming import identifier, member_names

_FORMS = {
    "char[]": ("char", "text"),
    "words": ("char", "words"),
    "bytes": ("char", "bytes"),
    "binaries": ("char", "binaries"),
    "const char *": ("char *", "string"),
    "void *": ("uintptr_t", "int"),
    "cl_bool": ("cl_bool", "bool"),
    "cl_version": ("cl_uint", "version"),
    "cl_version_khr": ("cl_uint", "version"),
}


def read_queries(declarations: Declarations, groups: Mapping[str, Group]) -> tuple[QuerySet, ...]:
    getters: dict[str, str] = {}
    for function in declarations.functions:
        types = {parameter.name: parameter.ctype for parameter in function.parameters}
        if types.get("param_name") in groups and "param_value_size_ret" in types:
            getters.setdefault(types["param_name"], function.name)
    sets = []
    for group, getter in getters.items():
        names = member_names(groups[group])
        members = [c for c in groups[group].members if "_LIST_END" not in c.name]
        queries = [_query(c, names[c.name], declarations, groups) for c in members]
        sets.append(QuerySet(group, getter, tuple(queries)))
    return tuple(sets)


def form_of(ctype: str, declarations: Declarations, groups: Mapping[str, Group]) -> tuple[str, str]:
    """The C type to read, and how to turn it into a Python value; bytes if it is unknown."""
    if ctype in _FORMS:
        return _FORMS[ctype]
    if ctype in groups:
        return ctype, "enum"
    if ctype in facts.WRAPPERS:
        return ctype, "handle"
    if ctype in declarations.handles:
        return _FORMS["void *"]
    if ctype in declarations.structs:
        return ctype, "struct"
    if ctype in declarations.typedefs or ctype in ("size_t", "intptr_t"):
        return ctype, "float" if ctype == "cl_float" else "int"
    return _FORMS["bytes"]


def _query(
    constant: Constant, member: str, declarations: Declarations, groups: Mapping[str, Group]
) -> Query:
    result = facts.RESULT_TYPES.get(constant.name, "")
    element = result if result in _FORMS else result.removesuffix("[]")
    ctype, form = form_of(element, declarations, groups)
    if form == "bytes":
        # Before a type joined the core it had an extension's suffix.
        ctype, form = form_of(f"{element}_khr", declarations, groups)
    return Query(
        constant,
        facts.ATTRIBUTES.get(constant.name, identifier(member.lower())),
        ctype,
        form,
        many=element != result and form != "bytes",
        varies=any(re.search(pattern, constant.name) for pattern in facts.VARYING),
        is_typed=form != "bytes" or result == "bytes",
    )
