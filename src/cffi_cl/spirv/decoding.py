"""Decodes one instruction's operands, as the grammar's tables direct."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from cffi_cl._generated.spirv_enums import factory
from cffi_cl._generated.spirv_grammar import ENUMS, INSTRUCTIONS, MASKS, OPENCL_STD, PAIRS, Operands

OPCODES = {name: opcode for opcode, (names, _) in INSTRUCTIONS.items() for name in names}

# Extensions add to these all the time, and only their own parameters follow them.
_OPEN_KINDS = frozenset(["Capability", "Decoration", "ExecutionMode", "SourceLanguage"])
_RAW: Operands = (("Unknown", "*"),)
_FLOAT_CODES = {16: "<e", 32: "<f", 64: "<d"}


class ParseError(ValueError):
    """A module is malformed."""

    def __init__(self, problem: str, offset: int) -> None:
        super().__init__(problem, offset)
        self.offset = offset
        """In words from the start of the module."""

    def __str__(self) -> str:
        return f"{self.args[0]} at word {self.offset}"


class Operand(NamedTuple):
    """One operand of an `Instruction`: its kind, its value, and the 32-bit words that hold it."""

    kind: str
    """The grammar's name for it, or "Unknown" for a word that the grammar does not explain."""
    value: Any
    """An id or other int, a float, a str, or a member of the kind's enum."""
    words: Sequence[int]


class Instruction(NamedTuple):
    """One instruction, with its `offset` in words from the start, and a `name` such as `OpLoad`."""

    offset: int
    opcode: int
    name: str
    operands: tuple[Operand, ...]
    """In the order of the binary, with the result's type and id."""

    @property
    def result(self) -> int | None:
        """The id that the instruction defines, or None if it defines none."""
        return next((int(o.value) for o in self.operands[:2] if o.kind == "IdResult"), None)

    @property
    def values(self) -> list[Any]:
        """The value of each operand, in order."""
        return [operand.value for operand in self.operands]


class Decoder:
    def __init__(self, words: Sequence[int], definitions: dict[int, int]) -> None:
        self.words = words
        self.definitions = definitions
        """The offset of the instruction that gives each id."""
        self._is_opencl_std: dict[int, bool] = {}

    def decode(self, offset: int) -> Instruction:
        opcode, end = self.words[offset] & 0xFFFF, offset + (self.words[offset] >> 16)
        names, shape = INSTRUCTIONS.get(opcode, ((f"Op{opcode}",), _RAW))
        operands: list[Operand] = []
        # A stack, because an operand's value may call for further operands before the rest.
        expected = list(reversed(shape))
        at = offset + 1
        while expected:
            kind, quantifier = expected.pop()
            if at == end:
                if not quantifier:
                    raise ParseError(f"{names[0]} lacks its {kind}", offset)
                continue
            if quantifier == "*":
                expected.append((kind, quantifier))
            if kind in PAIRS:
                is_case = names[0] == "OpSwitch"
                expected += [(PAIRS[kind][1], ""), ("Case" if is_case else PAIRS[kind][0], "")]
                continue
            operands.append(self._operand(kind, at, end, operands, expected))
            at += len(operands[-1].words)
        if at != end:
            raise ParseError(f"{names[0]} has {end - at} words too many", at)
        return Instruction(offset, opcode, names[0], tuple(operands))

    def _operand(
        self, kind: str, at: int, end: int, earlier: list[Operand], expected: list[tuple[str, str]]
    ) -> Operand:
        word = self.words[at]
        value: Any = word
        if kind.startswith("Id"):
            if word not in self.definitions:
                raise ParseError(f"id {word} is never defined; is the module cut short?", at)
            if kind == "IdScope":
                self._check_scope(word, at)
        elif kind in ENUMS:
            expected += reversed(self._parameters(kind, word, at))
            value = factory.by_group(kind)(word)
        elif kind == "LiteralString":
            return self._string(at, end)
        elif kind == "LiteralContextDependentNumber":
            return self._number(earlier[0].value, at, end)
        elif kind == "Case":
            return self._number(self.words[self.definitions[earlier[0].value] + 1], at, end)
        elif kind == "LiteralSpecConstantOpInteger":
            names, shape = INSTRUCTIONS.get(word, (("",), ()))
            if [o[0] for o in shape[:2]] != ["IdResultType", "IdResult"] or "Constant" in names[0]:
                raise ParseError(f"unknown operation {word} in OpSpecConstantOp", at)
            expected[:] = reversed(shape[2:])
            value = factory.by_group("Op")(word)
        elif kind == "LiteralExtInstInteger":
            is_known = bool(earlier) and self._names_opencl_std(earlier[-1].value)
            if is_known and word not in OPENCL_STD:
                raise ParseError(f"unknown OpenCL.std instruction {word}", at)
            expected[:] = reversed(OPENCL_STD[word][1] if is_known else _RAW)
            kind, value = (kind, OPENCL_STD[word][0][0]) if is_known else ("Unknown", word)
        elif kind == "LiteralFloat":
            value = struct.unpack("=f", struct.pack("=I", word))[0]
        return Operand(kind, value, (word,))

    def _parameters(self, kind: str, word: int, at: int) -> Operands:
        table = ENUMS[kind]
        values = (
            [1 << n for n in range(word.bit_length()) if word >> n & 1] if kind in MASKS else [word]
        )
        for value in values:
            if value not in table:
                if kind in _OPEN_KINDS:
                    return _RAW
                raise ParseError(f"unknown {kind} {value}", at)
        return tuple(operand for value in values for operand in table[value][1])

    def _check_scope(self, identifier: int, at: int) -> None:
        offset = self.definitions[identifier]
        is_constant = self.words[offset] == 4 << 16 | OPCODES["OpConstant"]
        if is_constant and self.words[offset + 3] not in ENUMS["Scope"]:
            raise ParseError(f"unknown Scope {self.words[offset + 3]}", at)

    def _string(self, at: int, end: int) -> Operand:
        # The first character is in the lowest byte of a word, whatever the module's byte order.
        text, ended, _ = struct.pack(f"<{end - at}I", *self.words[at:end]).partition(b"\0")
        if not ended:
            raise ParseError("a string has no end", at)
        words = tuple(self.words[at : at + len(text) // 4 + 1])
        return Operand("LiteralString", text.decode(errors="surrogateescape"), words)

    def _number(self, type_id: int, at: int, end: int) -> Operand:
        offset = self.definitions.get(type_id, 0)
        opcode = self.words[offset] & 0xFFFF if offset else 0
        if opcode not in (OPCODES["OpTypeInt"], OPCODES["OpTypeFloat"]):
            raise ParseError(f"a literal's type, id {type_id}, is no number", at)
        bits = self.words[offset + 2]
        count = -(-bits // 32)
        if not 0 < count <= end - at:
            raise ParseError(f"a literal of {bits} bits does not fit its instruction", at)
        words = tuple(self.words[at : at + count])
        number = int.from_bytes(struct.pack(f"<{count}I", *words), "little") & (1 << bits) - 1
        if opcode == OPCODES["OpTypeInt"]:
            is_negative = self.words[offset + 3] and number >> bits - 1
            return Operand("LiteralInteger", number - (1 << bits if is_negative else 0), words)
        if bits not in _FLOAT_CODES or self.words[offset] >> 16 > 3:  # Not IEEE 754's.
            return Operand("Unknown", number, words)
        value = struct.unpack(_FLOAT_CODES[bits], number.to_bytes(bits // 8, "little"))[0]
        return Operand(f"LiteralFloat{bits}", value, words)

    def _names_opencl_std(self, identifier: int) -> bool:
        if identifier not in self._is_opencl_std:
            offset = self.definitions.get(identifier, 0)
            if self.words[offset] & 0xFFFF != OPCODES["OpExtInstImport"]:
                raise ParseError(f"id {identifier} is no instruction set", offset)
            self._is_opencl_std[identifier] = self.decode(offset).values[1] == "OpenCL.std"
        return self._is_opencl_std[identifier]
