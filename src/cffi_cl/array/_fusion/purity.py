"""Which values never change, and which callables do nothing but compute from their arguments."""

from __future__ import annotations

import builtins
import cmath
import dis
import functools
import itertools
import math
import operator
import sys
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.expression import SCALAR_TYPES
from cffi_cl.array._functions.array_object import Array

ATOMS = SCALAR_TYPES | {type(None), type(...), type(NotImplemented), str, bytes, range}

_BUILTINS = """abs all any bin bool callable chr complex dict divmod enumerate filter float
frozenset hex int isinstance issubclass iter len list map max min next ord pow range repr reversed
round set slice sorted str sum super tuple zip""".split()
_NUMPYS = """dtype errstate finfo iinfo isscalar issubdtype ndim ndindex promote_types shape
size""".split()
_PURE = [
    *(getattr(builtins, name) for name in _BUILTINS),
    *(getattr(np, name) for name in _NUMPYS),
    *(v for v in vars(builtins).values() if isinstance(v, type) and issubclass(v, Exception)),
    *(v for v in vars(np).values() if isinstance(v, type) and issubclass(v, np.generic)),
    *(v for v in vars(np).values() if isinstance(v, np.ufunc)),
    *(v for m in (math, cmath, itertools) for k, v in vars(m).items() if k[0] != "_"),
    *(getattr(operator, n) for n in operator.__all__ if n not in ("attrgetter", "methodcaller")),
    functools.partial,
    functools.reduce,
]
_PURE_IDS = frozenset(map(id, _PURE))
_OURS = "cffi_cl.array"
_STATEFUL = (f"{_OURS}.random", f"{_OURS}._core.pool", f"{_OURS}._core.default_queue")

_EFFECTS = frozenset(
    [
        *("ag_frame", "cr_frame", "gi_frame", "context", "ctypes", "dump", "tofile"),
        *(name for name in dir(Queue) if name[0] != "_" and callable(getattr(Queue, name))),
    ]
)
"""Attributes of what pure code can come by, such as `a.device`, that lead out of it."""
_OPAQUE = {
    "IMPORT_NAME": "imports a module",
    "LOAD_BUILD_CLASS": "defines a class",
    "MATCH_CLASS": "matches a class pattern",
}


def atom_key(value: Any) -> object:
    """With its type, what tells it from others. Zeros of both signs are equal, and differ."""
    return value if value and not isinstance(value, _ALIKE) else repr(value)


_ALIKE = (complex, np.complexfloating, range)


def module_of(value: Any) -> str:
    """For a function, where its code is: a decorator may have given it another `__module__`."""
    if type(value) is FunctionType:
        return str(value.__globals__.get("__name__"))
    return str(value.__module__ if isinstance(value, type) else type(value).__module__)


def is_pure(value: Any) -> bool:
    """Whether it is one of the callables that need not be looked into."""
    if id(value) in _PURE_IDS:
        return True
    module = module_of(value)
    if module.startswith(f"{_OURS}."):
        return module not in _STATEFUL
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


class Names(NamedTuple):
    """What a function's code, and any inside it, looks up."""

    globals: tuple[str, ...]
    attributes: tuple[str, ...]
    obstacle: str


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    found: tuple[dict[str, None], dict[str, None]] = ({}, {})
    obstacle, codes = "", [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if type(constant) is CodeType]
        for step in dis.get_instructions(each):
            obstacle = obstacle or _OPAQUE.get(step.opname, "")
            if step.opcode in dis.hasname:
                found["GLOBAL" not in step.opname][step.argval] = None
    for name in found[1]:
        if name in _EFFECTS or (name.startswith("__") and not _is_operator(name)):
            obstacle = obstacle or f"uses .{name}"
    return Names(tuple(found[0]), tuple(found[1]), obstacle and f"{code.co_name} {obstacle}")


def _is_operator(name: str) -> bool:
    return type(vars(Array).get(name)) is FunctionType and name != "__init__"
