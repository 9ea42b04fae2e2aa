"""Which values never change, and which callables do nothing but compute from their arguments."""

from __future__ import annotations

import abc
import builtins
import cmath
import dataclasses
import enum
import functools
import itertools
import math
import operator
import sys
from types import FunctionType, SimpleNamespace
from typing import Any, Generic

import numpy as np

from cffi_cl.array._compiler.expression import SCALAR_TYPES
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
