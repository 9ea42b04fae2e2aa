"""What a kernel takes."""

from __future__ import annotations

from typing import NamedTuple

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
    has_union: bool | None = False
    """If so, `fields` has only each union's first member. None until the compiler is asked."""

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


UNKNOWN = Parameter("", "?", "unknown")
"""Of a kernel of which only the number of parameters is known."""


class Signature(NamedTuple):
    """A kernel's name and parameters, from `kernel.signature`. `str()` gives the C text."""

    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(p.declaration for p in self.parameters)})"
