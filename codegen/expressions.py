"""Evaluates constant expressions with C's types: casts, wrap-around and float rounding."""

import ast
import math
import operator
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pycparser import c_ast

from codegen.model import Declarations, Value

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "|": operator.or_,
    "&": operator.and_,
    "^": operator.xor,
}
_SHIFTS = {"<<": operator.lshift, ">>": operator.rshift}
_SIGNS: dict[str, Callable[[Any], Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}


@dataclass(frozen=True, order=True)
class _Type:
    """Ordered so that the larger of two is the one that C converts both to."""

    is_float: bool
    bits: int
    unsigned: bool = False

    def convert(self, number: float) -> int | float:
        if not self.is_float:
            low = 0 if self.unsigned else -(1 << self.bits - 1)
            return (int(number) - low) % (1 << self.bits) + low
        if self.bits == 64:
            return float(number)
        try:
            return float(struct.unpack("<f", struct.pack("<f", number))[0])
        except OverflowError:
            return math.copysign(math.inf, number)


_INT, _FLOAT, _DOUBLE = _Type(False, 32), _Type(True, 32), _Type(True, 64)


class Evaluator:
    """Raises `ValueError` for what is no constant expression that it knows."""

    def __init__(self, declarations: Declarations, pointer_bits: int) -> None:
        self._declarations = declarations
        self._pointer_bits = pointer_bits

    def value(self, node: c_ast.Node) -> Value:
        if isinstance(node, c_ast.Constant) and node.type == "string":
            return str(ast.literal_eval(node.value))
        number: int | float = self._number(node)[0]
        return number

    def _number(self, node: c_ast.Node) -> tuple[Any, _Type]:
        match node:
            case c_ast.Constant(type="float" | "double"):
                ctype = _FLOAT if node.type == "float" else _DOUBLE
                text = node.value.rstrip("fF")
                number = float.fromhex(text) if text.startswith("0x") else float(text)
            case c_ast.Constant() if node.type.endswith("int"):
                number, ctype = _integer(node.value)
            case c_ast.FuncCall(name=c_ast.ID(name="nanf")):
                number, ctype = math.nan, _FLOAT
            case c_ast.Cast(to_type=c_ast.Typename(type=c_ast.TypeDecl(type=named))):
                number, ctype = self._number(node.expr)[0], self._type(" ".join(named.names))
            case c_ast.UnaryOp() if node.op in _SIGNS:
                number, ctype = self._number(node.expr)
                number, ctype = _SIGNS[node.op](number), max(ctype, _INT)
            case c_ast.BinaryOp() if node.op in _SHIFTS:
                number, ctype = self._number(node.left)
                number = _SHIFTS[node.op](number, self._number(node.right)[0])
                ctype = max(ctype, _INT)
            case c_ast.BinaryOp() if node.op in _OPERATORS:
                left, left_type = self._number(node.left)
                right, right_type = self._number(node.right)
                number, ctype = _OPERATORS[node.op](left, right), max(left_type, right_type, _INT)
            case _:
                raise ValueError("it is no constant expression that the generator knows")
        return ctype.convert(number), ctype

    def _type(self, name: str) -> _Type:
        name = self._declarations.ancestry(name)[-1]
        if sized := re.fullmatch(r"(u?)int(\d+)_t", name):
            return _Type(False, int(sized[2]), bool(sized[1]))
        known = {
            "int": _INT,
            "unsigned int": _Type(False, 32, True),
            "intptr_t": _Type(False, self._pointer_bits),
            "size_t": _Type(False, self._pointer_bits, True),
            "float": _FLOAT,
            "double": _DOUBLE,
        }
        if name not in known:
            raise ValueError(f"the generator cannot cast to {name}")
        return known[name]


def _integer(literal: str) -> tuple[int, _Type]:
    """A literal's value, and the first type of those allowed it that can hold the value."""
    digits = literal.lower().rstrip("ul")
    suffix = literal.lower()[len(digits) :]
    number = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
    signs = [True] if "u" in suffix else [False, True] if digits[0] == "0" else [False]
    for bits in (64,) if "l" in suffix else (32, 64):
        for unsigned in signs:
            if (ctype := _Type(False, bits, unsigned)).convert(number) == number:
                return number, ctype
    raise ValueError(f"{literal} fits no integer type")
