"""A module's types, laid out as OpenCL C lays them out.

Each is built from those before it, so no depth of nesting needs a stack.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from cffi_cl._generated.spirv_grammar import INSTRUCTIONS
from cffi_cl.spirv.binary import Binary
from cffi_cl.spirv.decoding import OPCODES, Instruction, ParseError

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_FLOATS = {16: "half", 32: "float", 64: "double"}
_OPAQUE = {"Sampler": "sampler_t", "Queue": "queue_t", "Bool": "bool", "Void": "void"}
# Nesting would otherwise make names and sizes grow without end.
_LONGEST_NAME, _LARGEST_SIZE = 200, 1 << 64


@dataclass(eq=False, repr=False)
class Type:
    """A type of a module, with the `size` and `alignment` in bytes that OpenCL C gives it.

    `count` is the number of elements of a vector or an array.
    """

    kind: str
    """`"Int"`, `"Float"`, `"Vector"`, `"Array"`, `"Struct"`, `"Pointer"`, `"Image"`, and so on."""
    name: str
    """In OpenCL C. A kernel's integers have no sign in SPIR-V, and are named as signed."""
    size: int = 0
    alignment: int = 1
    element: Type | None = None
    """Of a vector, array or pointer."""
    count: int = 1
    members: tuple[tuple[int, Type], ...] = ()
    """A struct's fields, each with its offset. Compilers add arrays of char as padding."""
    qualifier: Any = None
    """A pointer's `StorageClass`, or an image's or pipe's `AccessQualifier`."""

    def __repr__(self) -> str:
        return f"<Type {self.name}>"


def read_types(
    binary: Binary, name_of: Callable[[int, str], str], packed: Container[int], pointer_bytes: int
) -> dict[int, Type]:
    types: dict[int, Type] = {}

    def earlier(identifier: int, user: Instruction) -> Type:
        if identifier in types:
            return types[identifier]
        if binary.words[binary.decoder.definitions[identifier]] & 0xFFFF not in INSTRUCTIONS:
            return Type("Unknown", "?")
        raise ParseError(f"id {identifier} is no type that is declared before its use", user.offset)

    def length(identifier: int) -> int:
        constant = binary.decoder.decode(binary.decoder.definitions[identifier])
        is_number = constant.name in ("OpConstant", "OpSpecConstant")
        return (
            max(constant.values[2], 0) if is_number and isinstance(constant.values[2], int) else 0
        )

    for declared in binary.find(*(name for name in OPCODES if name.startswith("OpType"))):
        kind = declared.name.removeprefix("OpType")
        identifier, *rest = declared.values
        made = Type(kind, _OPAQUE.get(kind, kind.lower()))
        if kind in ("Int", "Float"):
            name = (_INTEGERS if kind == "Int" else _FLOATS).get(rest[0], f"{made.name}{rest[0]}_t")
            made = Type(kind, name, rest[0] // 8, rest[0] // 8 or 1)
        elif kind == "Vector":
            element, count = earlier(rest[0], declared), rest[1]
            size = element.size * (4 if count == 3 else count)
            made = Type(kind, f"{element.name}{count}", size, size or 1, element, count)
        elif kind == "Array":
            element, count = earlier(rest[0], declared), min(length(rest[1]), _LARGEST_SIZE)
            made = Type(
                kind,
                f"{element.name}[{count}]",
                element.size * count,
                element.alignment,
                element,
                count,
            )
        elif kind in ("Pointer", "ForwardPointer"):
            element = earlier(rest[1], declared) if kind == "Pointer" else Type("Void", "void")
            made = Type(
                "Pointer",
                f"{element.name} *",
                pointer_bytes,
                pointer_bytes,
                element,
                qualifier=rest[0],
            )
        elif kind == "Struct":
            fields = [earlier(field, declared) for field in rest]
            made = _struct(
                name_of(identifier, "struct").removeprefix("struct."), fields, identifier in packed
            )
        elif kind == "Image":
            shape = {"Buffer": "1d_buffer"}.get(str(rest[1]), str(rest[1]).lower())
            made.name = f"image{shape}{'_array' * (rest[3] == 1)}{'_depth' * (rest[2] == 1)}_t"
            made.qualifier = rest[7] if len(rest) > 7 else None
        elif kind == "Pipe":
            made.qualifier = rest[0]
        made.name = made.name[:_LONGEST_NAME]
        made.size, made.alignment = (
            min(made.size, _LARGEST_SIZE),
            min(made.alignment, _LARGEST_SIZE),
        )
        types[identifier] = made
    return types


def _struct(name: str, fields: list[Type], is_packed: bool) -> Type:
    members = []
    size, alignment = 0, 1
    for field in fields:
        step = 1 if is_packed else field.alignment
        offset = -(-size // step) * step
        members.append((offset, field))
        size, alignment = offset + field.size, max(alignment, step)
    return Type(
        "Struct", name, -(-size // alignment) * alignment, alignment, members=tuple(members)
    )
