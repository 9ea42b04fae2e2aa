"""The table of groups, behind both the enums and `stringFor`, and the enums' stub."""

from collections.abc import Iterator

from codegen.emit.constants import literal
from codegen.model import ERROR_GROUP, Group, Model
from codegen.naming import class_name, member_names


def enum_name(group: Group) -> str:
    return "ErrorCode" if group.name == ERROR_GROUP else class_name(group.name)


def groups(model: Model) -> Iterator[str]:
    yield '"""Each C type\'s enum name, whether it is a bitfield, and its members."""\n'
    yield "GROUPS: dict[str, tuple[str, bool, tuple[tuple[str, str, int], ...]]] = {"
    for group in model.groups.values():
        names = member_names(group)
        yield f'    "{group.name}": ("{enum_name(group)}", {group.is_bitfield}, ('
        for member in group.members:
            yield f'        ("{member.name}", "{names[member.name]}", {literal(member.value)}),'
        yield "    )),"
    yield "}"


def module(_: Model) -> Iterator[str]:
    yield '"""The enums. Each is made on first use: making all would triple the import time."""\n'
    yield "from cffi_cl._base.enums import EnumFactory"
    yield "from cffi_cl._generated.groups import GROUPS\n"
    yield "factory = EnumFactory(GROUPS)"
    yield "__all__ = factory.names"
    yield "__getattr__ = factory.by_name"


def stub(model: Model) -> Iterator[str]:
    yield "from cffi_cl._base.enums import EnumFactory, OpenEnum, OpenFlag\n"
    yield "factory: EnumFactory"
    yield f"__all__ = {[enum_name(group) for group in model.groups.values()]}"
    for group in model.groups.values():
        names = member_names(group)
        yield f"\nclass {enum_name(group)}({'OpenFlag' if group.is_bitfield else 'OpenEnum'}):"
        for member in group.members:
            yield f"    {names[member.name]} = {literal(member.value)}"
