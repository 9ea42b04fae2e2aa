"""The text form of a module."""

from __future__ import annotations

import math

from cffi_cl._generated.spirv_grammar import ENUMS, INSTRUCTIONS, MASKS
from cffi_cl.spirv.binary import Binary
from cffi_cl.spirv.decoding import Instruction, Operand

# By width: the fraction's bits, the exponent of infinity, and the digits that tell all apart.
_FLOATS = {16: (10, 16, 0), 32: (23, 128, 9), 64: (52, 1024, 17)}


def disassemble(binary: Binary) -> str:
    _, version, generator, bound, schema = binary.words[:5]
    header = (
        f"; SPIR-V\n; Version: {version >> 16 & 0xFF}.{version >> 8 & 0xFF}\n"
        f"; Generator: {generator >> 16}; {generator & 0xFFFF}\n"
        f"; Bound: {bound}\n; Schema: {schema}\n"
    )
    instructions = map(binary.decoder.decode, binary.offsets.tolist())
    return header + "".join(f"{_line(instruction)}\n" for instruction in instructions)


def _line(instruction: Instruction) -> str:
    name, result = instruction.name, instruction.result
    if instruction.opcode not in INSTRUCTIONS:
        name = f"!{len(instruction.operands) + 1 << 16 | instruction.opcode:#010x}"
    texts = [_text(operand) for operand in instruction.operands if operand.kind != "IdResult"]
    return f"{f'%{result} = ' if result else '':>15}{' '.join([name, *texts])}"


def _text(operand: Operand) -> str:
    kind, value, words = operand
    if kind.startswith("Id"):
        return f"%{value}"
    if kind == "Unknown" or (kind in ENUMS and kind not in MASKS and value not in ENUMS[kind]):
        return " ".join(f"!{word}" for word in words)
    if kind == "LiteralString":
        return '"{}"'.format(value.replace("\\", "\\\\").replace('"', '\\"'))
    if kind.startswith("LiteralFloat"):
        return _float(operand, int(kind.removeprefix("LiteralFloat") or 32))
    return str(value).removeprefix("Op" if kind == "LiteralSpecConstantOpInteger" else "")


def _float(operand: Operand, bits: int) -> str:
    """Decimal where that reads back exactly, and else hexadecimal, which keeps a NaN's bits."""
    fraction_bits, top, digits = _FLOATS[bits]
    value: float = operand.value
    if math.isfinite(value):
        is_normal = not value or abs(value) >= 2.0 ** (2 - top)
        return f"{value:.{digits}g}" if digits and is_normal else value.hex()
    number = sum(word << 32 * index for index, word in enumerate(operand.words))
    padding = -fraction_bits % 4
    fraction = (number & (1 << fraction_bits) - 1) << padding
    sign = "-" * (number >> bits - 1 & 1)
    return f"{sign}0x1.{fraction:0{(fraction_bits + padding) // 4}x}p+{top}"
