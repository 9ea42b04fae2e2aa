"""Which values never change, and which callables do nothing but compute from their arguments."""

from __future__ import annotations

import abc
import builtins
import cmath
import dataclasses
import dis
import enum
import functools
import itertools
import math
import operator
import re
import sys
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, Generic, NamedTuple

import numpy as np

from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.expression import SCALAR_TYPES
from cffi_cl.array._object.array_object import Array
from cffi_cl.array._object.attributes import Flat

ATOMS = SCALAR_TYPES | {type(None), type(...), type(NotImplemented), str, bytes, range}

_BUILTINS = """abs all any bin bool callable chr complex dict divmod enumerate filter float
frozenset hex int isinstance issubclass iter len list map max min next ord pow range repr reversed
round set slice sorted str sum super tuple type zip""".split()
_NUMPYS = """dtype errstate finfo iinfo isscalar issubdtype ndim ndindex promote_types shape
size""".split()
_ERRORS = [v for v in vars(builtins).values() if isinstance(v, type) and issubclass(v, Exception)]
_PURE = [
    *(getattr(builtins, name) for name in _BUILTINS),
    *(getattr(np, name) for name in _NUMPYS),
    *_ERRORS,
    *(v for v in vars(np).values() if isinstance(v, type) and issubclass(v, np.generic)),
    *(v for v in vars(np).values() if isinstance(v, np.ufunc)),
    *(v for m in (math, cmath, itertools) for k, v in vars(m).items() if k[0] != "_"),
    *(getattr(operator, n) for n in operator.__all__ if n not in ("attrgetter", "methodcaller")),
    dataclasses.replace,
    functools.partial,
    functools.reduce,
]
_PURE_IDS = frozenset(map(id, _PURE))
_OURS = "cffi_cl.array"
_STATEFUL = (f"{_OURS}.random", f"{_OURS}._core.pool", f"{_OURS}._core.default_queue")

_HOLDING_ARRAYS = (Flat, tuple)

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

_BASES = frozenset([object, tuple, SimpleNamespace, abc.ABC, Generic, BaseException, *_ERRORS])
_ENUMS = (enum.Enum, enum.IntEnum, enum.StrEnum, enum.Flag, enum.IntFlag)
_BASES_OF_ENUMS = frozenset([float, *(base for kind in _ENUMS for base in kind.__mro__)])
_IS_HEAP_TYPE, _IS_IMMUTABLE_TYPE = 1 << 9, 1 << 8


def atom_key(value: Any) -> object:
    """With its type, what tells it from others. Zeros of both signs are equal, and differ."""
    return value if value and not isinstance(value, _ALIKE) else repr(value)


_ALIKE = (complex, np.complexfloating, range)


def module_of(value: Any) -> str:
    """For a function, where its code is: a decorator may have given it another `__module__`."""
    if type(value) is FunctionType:
        return str(value.__globals__.get("__name__"))
    return str(value.__module__ if isinstance(value, type) else type(value).__module__)


def unfused(function: Any) -> Any:
    """What is under `@xp.fuse`; any other function as it is."""
    is_fused = module_of(function).startswith(__package__) and hasattr(function, "__wrapped__")
    return function.__wrapped__ if is_fused else function


def is_pure(value: Any) -> bool:
    """Whether it is one of the callables that need not be looked into."""
    if id(value) in _PURE_IDS:
        return True
    module = module_of(value)
    if module.startswith(f"{_OURS}."):
        return module not in _STATEFUL and not isinstance(value, _HOLDING_ARRAYS)
    if not (module == "builtins" or module.partition(".")[0] == "numpy"):
        return False
    # Those of NumPy's functions that we have too.
    name = getattr(value, "__name__", "")
    spaces = [np, sys.modules.get("numpy.linalg"), sys.modules.get("numpy.fft")]
    ours = [sys.modules[_OURS], *spaces[1:]]
    pairs = zip(spaces, ours, strict=True)
    return any(
        theirs and vars(theirs).get(name) is value and hasattr(o, name) for theirs, o in pairs
    )


def own_bases(kind: type) -> list[type]:
    """A class and its bases, without those of Python's that need not be looked into."""
    known = _BASES_OF_ENUMS if type(kind) is enum.EnumType else _BASES
    return [base for base in kind.__mro__ if base not in known]


def is_plain(kind: type) -> bool:
    """Whether all else that a class does is written in Python, in the namespaces of those."""
    return type(kind) in (type, abc.ABCMeta, enum.EnumType) and all(
        base.__flags__ & (_IS_HEAP_TYPE | _IS_IMMUTABLE_TYPE) == _IS_HEAP_TYPE
        and (not base.__module__.startswith("cffi_cl") or _is_named_result(base))
        for base in own_bases(kind)
    )


def _is_named_result(kind: type) -> bool:
    return issubclass(kind, tuple) and kind.__module__.startswith(_OURS)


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
