"""Reads Khronos's SPIR-V grammars. Aliases may be lists, or entries that repeat a value."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codegen.model import InputError, Place

CORE, OPENCL_STD = "spirv.core.grammar.json", "extinst.opencl.std.100.grammar.json"

Operands = tuple[tuple[str, str], ...]
"""Each operand's kind, and "", "?" (optional) or "*" (repeated)."""


@dataclass(frozen=True)
class Entry:
    """An instruction or an enumerant."""

    names: tuple[str, ...]
    operands: Operands


@dataclass(frozen=True)
class Grammar:
    instructions: Mapping[int, Entry]
    opencl_std: Mapping[int, Entry]
    enums: Mapping[str, Mapping[int, Entry]]
    masks: tuple[str, ...]
    """The enums whose values are sets of bits."""
    pairs: Mapping[str, tuple[str, ...]]


def read_grammar(folder: Path) -> Grammar:
    core, opencl = _load(folder / CORE), _load(folder / OPENCL_STD)
    try:
        kinds = {kind["kind"]: kind for kind in core["operand_kinds"]}
        return Grammar(
            _entries(core["instructions"], "opname", "opcode", "operands"),
            _entries(opencl["instructions"], "opname", "opcode", "operands"),
            {
                name: _entries(kind["enumerants"], "enumerant", "value", "parameters")
                for name, kind in kinds.items()
                if kind.get("enumerants")
            },
            tuple(name for name, kind in kinds.items() if kind["category"] == "BitEnum"),
            {name: tuple(kind["bases"]) for name, kind in kinds.items() if "bases" in kind},
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder} holds no SPIR-V grammar that is known here: {error!r}"
        ) from None


def _load(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(str(error)) from None
    except json.JSONDecodeError as error:
        raise Place(path, error.lineno).error(error.msg) from None


def _entries(items: list[Any], name: str, value: str, operands: str) -> dict[int, Entry]:
    entries: dict[int, Entry] = {}
    for item in items:
        number = int(str(item[value]), 0)
        shape = tuple((o["kind"], o.get("quantifier", "")) for o in item.get(operands, ()))
        first = entries.get(number, Entry((), shape))
        entries[number] = Entry(
            (*first.names, item[name], *item.get("aliases", ())), first.operands
        )
    return entries
