"""What the headers say, in the form that the emitters read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

Value = int | float | str

ERROR_GROUP = "errorCode"


class InputError(Exception):
    """Something in the generator's input cannot be read."""


@dataclass(frozen=True)
class Place:
    """A line of a header."""

    path: Path
    line: int

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}:{self.line}: {message}")


@dataclass(frozen=True)
class Variable:
    """A function's parameter or a struct's field."""

    name: str
    ctype: str
    """As written, without the name: `const cl_event *`."""
    base: str
    """The named type under the pointers and arrays: `cl_event`. Empty for a callback."""
    depth: int
    """How many pointers or arrays lie over `base`."""


@dataclass(frozen=True)
class Function:
    name: str
    result: Variable
    parameters: tuple[Variable, ...]
    needs: str
    """The OpenCL version ("2.1") or the extension that provides it."""
    deprecated: bool

    @property
    def prototype(self) -> str:
        parameters = ", ".join(p.ctype for p in self.parameters) or "void"
        return f"{self.result.ctype} {self.name}({parameters})"


@dataclass(frozen=True)
class Constant:
    name: str
    value: Value
    value_32: Value
    """The value where pointers have 32 bits."""
    groups: tuple[str, ...]
    needs: str
    deprecated: bool
    is_shift: bool


@dataclass(frozen=True)
class Group:
    """The constants of one C type, such as `cl_device_type`."""

    name: str
    is_bitfield: bool
    members: tuple[Constant, ...]
    """Of names that share a value, the one to print comes first."""


@dataclass(frozen=True)
class Query:
    """One `param_name` of a `clGet*Info` function."""

    constant: Constant
    attribute: str
    ctype: str
    form: str
    """How the bytes become a Python value: see `cffi_cl._base.query.Query`."""
    many: bool
    varies: bool
    is_typed: bool


@dataclass(frozen=True)
class QuerySet:
    group: str
    getter: str
    queries: tuple[Query, ...]


@dataclass(frozen=True)
class Declarations:
    cdef: str
    typedefs: Mapping[str, str]
    """Each alias of a named type, and that type."""
    handles: tuple[str, ...]
    structs: Mapping[str, tuple[Variable, ...]]
    functions: tuple[Function, ...]

    def ancestry(self, ctype: str) -> list[str]:
        """A type and all that it is an alias of, nearest first."""
        return [ctype, *self.ancestry(self.typedefs[ctype])] if ctype in self.typedefs else [ctype]


@dataclass(frozen=True)
class Model:
    declarations: Declarations
    constants: tuple[Constant, ...]
    groups: Mapping[str, Group]
    query_sets: tuple[QuerySet, ...]
