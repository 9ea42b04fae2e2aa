"""A parsed module, and what it says about its kernels."""

from __future__ import annotations

import bisect
from functools import cached_property
from typing import Any, NamedTuple

from cffi_cl.spirv.binary import Binary
from cffi_cl.spirv.decoding import OPCODES, Instruction, ParseError
from cffi_cl.spirv.disassembly import disassemble
from cffi_cl.spirv.types import Type, read_types

_ADDRESS_SPACES = {"CrossWorkgroup": "global", "UniformConstant": "constant", "Workgroup": "local"}
_MOST_PARAMETERS = 4096
_ACCESS = {"ReadOnly": "read_only", "WriteOnly": "write_only", "ReadWrite": "read_write"}


class Parameter(NamedTuple):
    """A parameter of an `EntryPoint`. `str()` gives its declaration in OpenCL C."""

    name: str
    type: Type
    """For a struct that is passed by value, the struct."""
    type_name: str
    """As the source wrote it, if the compiler kept that; else `type.name`."""
    address_space: str
    """`"global"`, `"constant"` or `"local"` for a pointer, and else `"private"`."""
    is_const: bool
    is_signed: bool | None
    """For integers, if the module tells."""

    def __str__(self) -> str:
        if self.type.kind == "Pointer":
            written = self.type_name.rstrip("* ")
            return f"{self.address_space} {'const ' * self.is_const}{written} *{self.name}"
        return f"{_ACCESS.get(str(self.type.qualifier), '')} {self.type_name} {self.name}".strip()


class EntryPoint(NamedTuple):
    """A kernel of a module. `str()` gives its signature in OpenCL C.

    Attributes
    ----------
    name
        The kernel's name.
    parameters
        Its parameters, in order.
    required_local_size
        What `reqd_work_group_size` demands, or None.
    execution_model
        A member of `ExecutionModel`, which is `Kernel` for OpenCL.
    """

    name: str
    parameters: tuple[Parameter, ...]
    required_local_size: tuple[int, ...] | None
    execution_model: Any

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"


class SpecConstant(NamedTuple):
    """A specialisation constant, which `Program.from_il` can set by its `id` or its `name`.

    The name is empty if the compiler did not keep it.
    """

    id: int
    """Its `SpecId`."""
    name: str
    type: Type
    default: bool | int | float


class Module:
    """A SPIR-V module, as `parse` gives it. `bytes(module)` is in the host's byte order.

    Attributes
    ----------
    version : tuple[int, int]
        The version of SPIR-V, such as `(1, 2)`.
    entry_points : tuple[EntryPoint, ...]
        Its kernels.
    spec_constants : tuple[SpecConstant, ...]
        Its specialisation constants.
    capabilities : tuple[Capability, ...]
        What it needs of a device.
    extensions : tuple[str, ...]
        The names of the SPIR-V extensions that it uses.
    addressing_model : AddressingModel
        `Physical32` or `Physical64`, by the width of its pointers.
    source : tuple[str, int]
        The language that it was compiled from, and that language's version.
    """

    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self.version = (binary.words[1] >> 16 & 0xFF, binary.words[1] >> 8 & 0xFF)
        self.capabilities = tuple(i.values[0] for i in binary.find("OpCapability"))
        self.extensions: tuple[str, ...] = tuple(i.values[0] for i in binary.find("OpExtension"))
        models = list(binary.find("OpMemoryModel"))
        if len(models) != 1:
            raise ParseError(
                f"a module has one OpMemoryModel, not {len(models)}", len(binary.words)
            )
        self.addressing_model = models[0].values[0]
        sources = [(str(i.values[0]), int(i.values[1])) for i in binary.find("OpSource")]
        self.source = sources[0] if sources else ("Unknown", 0)
        """The language that it was compiled from, and that language's version."""
        _check_functions(binary)

        self._name_offsets = {binary.words[at + 1]: at for at in binary.offsets_of("OpName")}
        self._decorations = _read_decorations(binary)
        packed = {target for target, found in self._decorations.items() if "CPacked" in found}
        pointer_bytes = 4 if str(self.addressing_model) == "Physical32" else 8
        self._types = read_types(binary, self._name, packed, pointer_bytes)
        self._local_sizes = {
            mode.values[0]: tuple(mode.values[2:])
            for mode in binary.find("OpExecutionMode")
            if str(mode.values[1]) == "LocalSize"
        }
        self._written = _written_types(binary)
        self._parameter_offsets = binary.offsets_of(
            "OpFunctionParameter", "OpLabel", "OpFunctionEnd"
        )
        self.entry_points = tuple(map(self._entry_point, binary.find("OpEntryPoint")))
        self.spec_constants = self._spec_constants()

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        """Every instruction, in order. They are decoded when this is first read."""
        return tuple(map(self._binary.decoder.decode, self._binary.offsets.tolist()))

    def disassemble(self) -> str:
        """Return the standard text form, which `spirv-as --preserve-numeric-ids` reads back."""
        return disassemble(self._binary)

    def __bytes__(self) -> bytes:
        """The module in the host's byte order."""
        return self._binary.array.tobytes()

    def __repr__(self) -> str:
        kernels = ", ".join(entry.name for entry in self.entry_points)
        return "<SPIR-V {}.{} module: {}>".format(*self.version, kernels)

    def _name(self, identifier: int, default: str) -> str:
        at = self._name_offsets.get(identifier)
        return str(self._binary.decoder.decode(at).values[1]) if at else default

    def _type(self, identifier: int) -> Type:
        return self._types.get(identifier) or Type("Unknown", "?")

    def _entry_point(self, entry: Instruction) -> EntryPoint:
        model, function, name = entry.values[:3]
        words, start = self._binary.words, self._binary.decoder.definitions[function]
        if words[start] & 0xFFFF != OPCODES["OpFunction"]:
            raise ParseError(f"the entry point {name!r} is no function", entry.offset)
        offsets = self._parameter_offsets
        first = bisect.bisect(offsets, start)
        count = 0
        while words[offsets[first + count]] & 0xFFFF == OPCODES["OpFunctionParameter"]:
            count += 1
            if count > _MOST_PARAMETERS:
                raise ParseError(f"{name!r} has more than {_MOST_PARAMETERS} parameters", start)
        if words[offsets[first + count]] & 0xFFFF != OPCODES["OpLabel"]:
            raise ParseError(f"the entry point {name!r} has no body", start)
        written = [self._written.get((key, name), []) for key in ("type", "type_qual")]
        written = [texts if len(texts) == count else [""] * count for texts in written]
        parameters = map(self._parameter, offsets[first : first + count], *written)
        return EntryPoint(name, tuple(parameters), self._local_sizes.get(function), model)

    def _parameter(self, offset: int, written: str, qualifiers: str) -> Parameter:
        type_id, identifier = self._binary.words[offset + 1 : offset + 3]
        ctype = self._type(type_id)
        attributes = set(map(str, self._decorations.get(identifier, {}).get("FuncParamAttr", ())))
        if ctype.element and ctype.kind == "Pointer" and "ByVal" in attributes:
            ctype = ctype.element
        space = _ADDRESS_SPACES.get(str(ctype.qualifier), "private")
        is_const = space == "global" and ("NoWrite" in attributes or "const" in qualifiers)
        is_signed = {"Sext": True, "Zext": False}
        sign = next((is_signed[a] for a in sorted(attributes & is_signed.keys())), None)
        base = written.rstrip("0123456789* ")
        if base.removeprefix("u") in ("char", "short", "int", "long"):
            sign = not base.startswith("u")
        name = self._name(identifier, f"id{identifier}")
        return Parameter(name, ctype, written or ctype.name, space, is_const, sign)

    def _spec_constants(self) -> tuple[SpecConstant, ...]:
        found = []
        for constant in self._binary.find(
            "OpSpecConstant", "OpSpecConstantTrue", "OpSpecConstantFalse"
        ):
            type_id, identifier, *value = constant.values
            default = value[0] if value else constant.name.endswith("True")
            for number in self._decorations.get(identifier, {}).get("SpecId", ())[:1]:
                name = self._name(identifier, "")
                found.append(SpecConstant(number, name, self._type(type_id), default))
        return tuple(found)


def parse(data: object) -> Module:
    """Read a SPIR-V module. This needs no driver.

    It checks each instruction's form, that each id is defined exactly once, and that functions are
    whole. It does not validate types or control flow, as `spirv-val` does.

    Parameters
    ----------
    data
        The module's bytes, in either byte order, and at most `SIZE_LIMIT` of them.

    Raises
    ------
    ParseError
        If the module is malformed. The error has the offset of the word at fault.

    Examples
    --------
    >>> header = [0x07230203, 0x00010200, 0, 1, 0]
    >>> capability, memory_model = [0x00020011, 6], [0x0003000E, 2, 2]
    >>> module = cl.spirv.parse(np.array(header + capability + memory_model, np.uint32).tobytes())
    >>> module.version, module.capabilities
    ((1, 2), (Capability.Kernel,))
    >>> [instruction.name for instruction in module.instructions]
    ['OpCapability', 'OpMemoryModel']
    """
    return Module(Binary(data))


def _check_functions(binary: Binary) -> None:
    offsets = binary.offsets_of("OpFunction", "OpFunctionEnd")
    for index, offset in enumerate(offsets):
        if binary.words[offset] & 0xFFFF != OPCODES["OpFunctionEnd" if index % 2 else "OpFunction"]:
            raise ParseError("OpFunction and OpFunctionEnd do not pair up", offset)
    if len(offsets) % 2:
        raise ParseError("the module is cut short, inside the function", offsets[-1])


def _read_decorations(binary: Binary) -> dict[int, dict[str, list[Any]]]:
    """For each id, the first parameter of each of its decorations that reflection needs."""
    decorations: dict[int, dict[str, list[Any]]] = {}
    for instruction in binary.find("OpDecorate", "OpGroupDecorate"):
        target, *rest = instruction.values
        if instruction.name == "OpGroupDecorate":
            pairs = [(k, v) for k, values in decorations.get(target, {}).items() for v in values]
        else:
            pairs, rest = [(str(rest[0]), (*rest, None)[1])], [target]
        for name, value in pairs:
            for member in rest if name in ("CPacked", "FuncParamAttr", "SpecId") else ():
                values = decorations.setdefault(member, {}).setdefault(name, [])
                if value not in values and len(values) < 16:
                    values.append(value)
    return decorations


def _written_types(binary: Binary) -> dict[tuple[str, str], list[str]]:
    """What LLVM's translator keeps in strings such as "kernel_arg_type.saxpy.float*,uint,"."""
    written = {}
    for instruction in binary.find("OpString"):
        key, *rest = instruction.values[1].split(".", 2)
        if key.startswith("kernel_arg_") and len(rest) == 2:
            written[key.removeprefix("kernel_arg_"), rest[0]] = rest[1].split(",")[:-1]
    return written
