"""The descriptor behind every generated info property."""

from __future__ import annotations

from typing import Any, Generic, Self, TypeVar, overload

_Result_co = TypeVar("_Result_co", covariant=True)


class Version(int):
    """A `cl_version`: it compares as the packed number, and prints as `3.0.0`.

    Examples
    --------
    >>> version = cl.Version.of(1, 2)
    >>> version, version.minor, version < cl.Version.of(3, 0)
    (1.2.0, 2, True)
    """

    @classmethod
    def of(cls, major: int, minor: int, patch: int = 0) -> Version:
        """Make a version from its three numbers, to compare with what a query gives."""
        return cls(major << 22 | minor << 12 | patch)

    @property
    def major(self) -> int:
        """The first number: 3 in 3.1.5."""
        return self >> 22

    @property
    def minor(self) -> int:
        """The second number: 1 in 3.1.5."""
        return self >> 12 & 0x3FF

    @property
    def patch(self) -> int:
        """The third number: 5 in 3.1.5."""
        return self & 0xFFF

    def __repr__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"


class Queryable:
    def _answer(self, query: Query[Any]) -> Any:
        raise NotImplementedError


class Query(Generic[_Result_co]):
    """An info query as a property. A fixed answer is stored on the object, in front of it."""

    def __init__(
        self,
        code: int,
        getter: str,
        name: str,
        needs: str,
        ctype: str,
        form: str,
        many: bool = False,
        varies: bool = False,
        group: str = "",
        doc: str = "",
    ) -> None:
        self.code = code
        self.getter = getter
        self.name = name
        self.__doc__ = doc
        self.needs = needs
        self.ctype = ctype
        self.form = form
        self.many = many
        # Each answer that is a counted object is the caller's own reference, to close.
        self.is_fixed = not varies and (form != "handle" or ctype.endswith("_id"))
        self.group = group

    def __repr__(self) -> str:
        return f"<query {self.name}>"

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute = attribute

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Queryable, owner: type) -> _Result_co: ...
    def __get__(self, instance: Queryable | None, owner: type) -> Any:
        if instance is None:
            return self
        answer = instance._answer(self)
        if self.is_fixed:
            setattr(instance, self.attribute, answer)
        return answer
