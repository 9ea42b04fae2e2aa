"""Enums that accept values they do not know: drivers are often newer than the headers."""

import enum
from collections.abc import Mapping
from typing import Any, Self

Members = tuple[tuple[str, str, int], ...]
"""Each member's C name, Python name and value."""


def describe(names: Mapping[int, str], value: int, is_bitfield: bool, separator: str) -> str:
    """A value's name, or the names of its bits. What has no name is shown as a number."""
    if value in names:
        return names[value]
    if not is_bitfield or value <= 0:
        return hex(value) if value > 9 else str(value)
    bits = [bit for bit in sorted(names) if bit.bit_count() == 1 and bit & value]
    unknown = value - sum(bits)
    return separator.join([names[bit] for bit in bits] + [hex(unknown)] * bool(unknown))


class _Open(enum.IntEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, int):
            return None
        names = {member._value_: member._name_ for member in cls}
        unknown = int.__new__(cls, value)
        unknown._name_ = describe(names, value, issubclass(cls, OpenFlag), "|")
        unknown._value_ = value
        return unknown

    def __str__(self) -> str:
        return self._name_

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self}" if str(self).isidentifier() else f"<{self}>"

    def __format__(self, spec: str) -> str:
        is_numeric = spec[-1:] in tuple("bdnoxX")
        return format(self._value_ if is_numeric else str(self), spec)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self._value_,)


class OpenEnum(_Open):
    """An int that prints as its name."""


class OpenFlag(_Open):
    """A set of bits, with `|`, `&`, `^` and `in`.

    `enum.IntFlag` would cut `~flag` down to the bits that the headers know.
    """

    def __or__(self, other: int) -> Self:
        return type(self)(self._value_ | int(other))

    def __and__(self, other: int) -> Self:
        return type(self)(self._value_ & int(other))

    def __xor__(self, other: int) -> Self:
        return type(self)(self._value_ ^ int(other))

    def __contains__(self, other: int) -> bool:
        return self & other == other

    __ror__, __rand__, __rxor__ = __or__, __and__, __xor__


class EnumFactory:
    """Makes each group's enum when it is first asked for."""

    def __init__(
        self, groups: Mapping[str, tuple[str, bool, Members]], module: str = "cffi_cl.enums"
    ) -> None:
        self._module = module
        self._groups = groups
        self._group_of = {entry[0]: group for group, entry in groups.items()}
        self._made: dict[str, type[_Open]] = {}
        self.names = list(self._group_of)

    def by_group(self, group: str) -> type[_Open]:
        if group not in self._made:
            name, is_bitfield, members = self._groups[group]
            base: Any = OpenFlag if is_bitfield else OpenEnum
            made = base(name, [member[1:] for member in members], module=self._module)
            made.__doc__ = f"The constants of `{group}`."
            self._made.setdefault(group, made)
        return self._made[group]

    def by_name(self, name: str) -> type[_Open]:
        if name not in self._group_of:
            raise AttributeError(f"module {self._module!r} has no attribute {name!r}")
        return self.by_group(self._group_of[name])
