"""What a kernel takes."""

from __future__ import annotations

from typing import Any, NamedTuple

from cffi_cl._memory.host.dtypes import SCALARS, stored_lanes


class CType(NamedTuple):
    """The type of a kernel's value, or of what its pointer points to.

    `lanes` is a vector's length, and `alignment` is in bytes.
    """

    scalar: str = ""
    """The scalar's name if it is one, or a vector of them; empty for a struct."""
    lanes: int = 1
    size: int = 0
    """In bytes; 0 if it is void, or nothing is known."""
    alignment: int = 1
    fields: tuple[tuple[int, int, bool], ...] = ()
    """A struct's first scalars, each as (offset, size, is a float)."""
    any_sign: bool = False
    """It is an integer, and nothing tells whether it is signed."""

    @classmethod
    def built_in(cls, scalar: str, lanes: int = 1) -> CType:
        """Describe a scalar of OpenCL C, such as `"float"`, or a vector of that many lanes."""
        size = SCALARS[scalar].itemsize * stored_lanes(lanes)
        return cls(scalar, lanes, size, size)


class Parameter(NamedTuple):
    """One parameter in a kernel's `Signature`."""

    name: str
    declaration: str
    """As in C: `global const float *x`."""
    form: str
    """`value`, `pointer`, `local`, `pipe`, `image`, a C type such as `sampler_t`, or `unknown`;
    `hidden` for an image or sampler whose typedef the driver does not see through."""
    ctype: CType = CType()
    access: str = "rw"
    """What the kernel may do through it."""
    sampled_as: str = ""
    """Unused. Saved programs hold it."""


class Signature(NamedTuple):
    """A kernel's name and parameters, from `kernel.signature`. `str()` gives the C text."""

    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(p.declaration for p in self.parameters)})"

    @classmethod
    def unknown(cls, name: str, count: int) -> Signature:
        """Make the signature of a kernel of which only the number of parameters is known."""
        return cls(name, (Parameter("", "?", "unknown"),) * count)

    @classmethod
    def from_lists(cls, data: list[Any]) -> Signature:
        """Make a signature from the nested lists that JSON turns one into."""
        parameters = []
        for name, declaration, form, (scalar, lanes, size, align, fields, *more), *rest in data[1]:
            described = CType(scalar, lanes, size, align, tuple(map(tuple, fields)), *more)
            parameters.append(Parameter(name, declaration, form, described, *rest))
        return cls(data[0], tuple(parameters))
