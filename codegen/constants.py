"""Reads the `CL_*` macros: their values, and the groups that they belong to."""

import re

from codegen import facts
from codegen.declarations import parse
from codegen.expressions import Evaluator
from codegen.model import Constant, Declarations, Group, InputError, Value
from codegen.outline import Outline
from codegen.preprocess import Macro

_TYPE_LIST = re.compile(r"cl_\w+(?: (?:and|or) cl_\w+)*(?= - |$| list)")


def read_constants(
    macros: dict[str, Macro],
    macros_32: dict[str, Macro],
    declarations: Declarations,
    outline: Outline,
) -> tuple[Constant, ...]:
    constants = []
    for macro in macros.values():
        value = _evaluate(macro, declarations, 64)
        surroundings = outline.of_constant(macro.place)
        constants.append(
            Constant(
                macro.name,
                value,
                _evaluate(macros_32.get(macro.name, macro), declarations, 32),
                _groups_of(macro, surroundings.heading) if isinstance(value, int) else (),
                surroundings.needs,
                surroundings.deprecated,
                "<<" in macro.expansion,
            )
        )
    return tuple(constants)


def collect_groups(constants: tuple[Constant, ...], declarations: Declarations) -> dict[str, Group]:
    members: dict[str, list[Constant]] = {}
    for constant in constants:
        for name in constant.groups:
            members.setdefault(name, []).append(constant)
    groups = {}
    for name in sorted(members):
        if name in declarations.typedefs:
            is_bitfield = "cl_bitfield" in declarations.ancestry(name)
        else:
            is_bitfield = all(member.is_shift for member in members[name])
        current_first = sorted(members[name], key=lambda member: member.deprecated)
        groups[name] = Group(name, is_bitfield, tuple(current_first))
    return groups


def _evaluate(macro: Macro, declarations: Declarations, pointer_bits: int) -> Value:
    types = set(re.findall(r"\w+", macro.expansion)) & declarations.typedefs.keys()
    try:
        (declaration,) = parse(f"int value = {macro.expansion};", types)
        return Evaluator(declarations, pointer_bits).value(declaration.init)
    except (InputError, ValueError, TypeError) as error:
        reason = "it is no C expression" if isinstance(error, InputError) else error
        raise macro.place.error(f"{macro.name} is `{macro.expansion}`: {reason}") from None


def _groups_of(macro: Macro, heading: str) -> tuple[str, ...]:
    for pattern, group in facts.HEADING_GROUPS.items():
        if re.search(pattern, heading):
            return (group,) if group else ()
    if listed := _TYPE_LIST.match(heading):
        return tuple(n for n in re.findall(r"cl_\w+", listed[0]) if n not in facts.NOT_GROUPS)
    for pattern, group in facts.NAME_GROUPS.items():
        if re.match(pattern, f"{macro.name} = {macro.expansion}"):
            return (group,)
    return ()
