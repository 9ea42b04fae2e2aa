"""What a function's code may do, read from its instructions without running it."""

from __future__ import annotations

import dis
import functools
import itertools
import re
from types import CodeType, FunctionType
from typing import NamedTuple

from cffi_cl._runtime.queue import Queue
from cffi_cl.array._object.array_object import Array

_EFFECTS = frozenset(
    [
        *("ag_frame", "cr_frame", "gi_frame", "context", "ctypes", "dump", "tofile"),
        *(name for name in dir(Queue) if name[0] != "_" and callable(getattr(Queue, name))),
    ]
)
"""Attributes of what pure code can come by, such as `a.device`, that lead out of it."""
_FOLLOWED = ("__class__", "__init__", "__name__", "__post_init__")
"""The special attributes that a snapshot allows for, besides an array's operators."""
_OPAQUE = {
    "IMPORT_NAME": "imports a module",
    "LOAD_BUILD_CLASS": "defines a class",
    "MATCH_CLASS": "matches a class pattern",
}
_LASTING = ("STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL")
_OPERAND = r"LOAD_(FAST|FAST_BORROW|GLOBAL|DEREF|CONST|SMALL_INT) (LOAD_ATTR )*"
_LOOKUP = re.compile(
    rf"(?P<subject>{_OPERAND})LOAD_CONST (?P<default>{_OPERAND})?(PRECALL )?(?=CALL )"
)


class Names(NamedTuple):
    """What a function's code, and any inside it, looks up."""

    globals: tuple[str, ...]
    builtins: tuple[str, ...]
    """Those of the globals that must be followed if they are Python's own."""
    attributes: tuple[str, ...]
    obstacle: str
    takes_stand_ins: bool
    """False if it could tell one from a number with `is`, or leave one in a name that lasts."""
    handles_errors: bool


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    codes = [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if type(constant) is CodeType]
    steps = [s for each in codes for s in dis.get_instructions(each) if s.opname != "EXTENDED_ARG"]
    names: dict[str, bool] = {}
    attributes: dict[str, None] = {}
    obstacle = ""
    for at, step in enumerate(steps):
        obstacle = obstacle or _OPAQUE.get(step.opname, "")
        if step.opcode in dis.hasconst and type(step.argval) is str:
            attributes |= attributes_in_fields(step.argval)
        if step.opcode not in dis.hasname:
            continue
        if "GLOBAL" not in step.opname:
            attributes[step.argval] = None
        elif step.argval in ("getattr", "hasattr") and (
            name := _looked_up(steps[at + 1 : at + 17])
        ):
            attributes[name] = None
            names.setdefault(step.argval, False)
        else:
            names[step.argval] = True
    for name in attributes:
        is_special = name.startswith("__") and type(vars(Array).get(name)) is not FunctionType
        if name in _EFFECTS or (is_special and name not in _FOLLOWED):
            obstacle = obstacle or f"uses .{name}"
    pairs = list(itertools.pairwise(steps))
    return Names(
        tuple(names),
        tuple(filter(names.get, names)),
        tuple(attributes),
        obstacle and f"{code.co_name} {obstacle}",
        takes_stand_ins=all(_takes_stand_ins(code, *pair) for pair in pairs),
        handles_errors=any(itertools.starmap(_starts_handler, pairs)),
    )


def attributes_in_fields(text: str) -> dict[str, None]:
    """Those that `text.format` would read, as in "{0.size}"."""
    fields = "".join(re.findall(r"\{[^{}:]*", text))
    return dict.fromkeys(re.findall(r"\.(\w+)", fields))


def _takes_stand_ins(code: CodeType, before: dis.Instruction, step: dis.Instruction) -> bool:
    if step.opname == "IS_OP":
        return before.opname == "LOAD_CONST" and before.argval is None and not step.is_jump_target
    if step.opname in ("STORE_DEREF", "DELETE_DEREF"):
        return step.argval not in code.co_freevars
    return step.opname not in _LASTING


def _starts_handler(step: dis.Instruction, after: dis.Instruction) -> bool:
    """That of an `except` or a `finally`. A `with` does what its object's `__exit__` does."""
    return step.opname == "PUSH_EXC_INFO" and after.opname != "WITH_EXCEPT_START"


def _looked_up(steps: list[dis.Instruction]) -> str:
    """For the code after `getattr`: the name, if it is a constant in a simple call of that."""
    if not (found := _LOOKUP.match("".join([f"{step.opname} " for step in steps]))):
        return ""
    name, count = (steps[found[part].count(" ")].argval for part in ("subject", 0))
    return name if type(name) is str and count == 2 + bool(found["default"]) else ""
