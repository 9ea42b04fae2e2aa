"""What the tests of replays share: a module's worth of Python state, and ways to watch a call."""

import collections
import dataclasses
import enum
import functools
import math
import random
import sys
import types

import numpy as np

import cffi_cl.array as xp
from array_support import queue_of


def call_and_watch(fused, *arguments, **options):
    """The result, and whether the function's own code ran."""
    codes = []
    sys.setprofile(lambda frame, *_: codes.append(frame.f_code))
    try:
        result = fused(*arguments, **options)
    finally:
        sys.setprofile(None)
    return result, any(code is fused.__wrapped__.__code__ for code in codes)


def vector(values=(1, 4, 9), dtype="f4"):
    return xp.asarray(values, dtype, device=queue_of("own"))


WORLD = """
SCALE, LISTED, TABLE, HOST = 2.0, [2, 3], {"k": 2}, np.array([1, 2, 3], "f4")
BOX, MODULE = types.SimpleNamespace(k=3), types.ModuleType("settings")
MODULE.k = 2
POINT = collections.namedtuple("Point", "k")(2)

def helper(x, k=2, *, j=1):
    return x * SCALE * k * j

def closure(k):
    def change(new):
        nonlocal k
        k = new
    return (lambda x: x * k), change

scaled, rescale = closure(2)
partial = functools.partial(helper, k=3)
inner = xp.fuse(helper)
inner.k = 2

class Base:
    shared = 2
    def method(self, x):
        return x * self.k * self.shared

class Model(Base):
    def __init__(self):
        self.k, self.dtype, self.unused = 2, np.dtype("i4"), open
    @property
    def twice(self):
        return 2 * self.k
    def __call__(self, x):
        return super().method(x)

class Slotted:
    __slots__ = ("k",)

class Scaled(Base):
    def __init__(self):
        super().__init__()
        self.k = SCALE
    @classmethod
    def fresh(cls):
        return cls()

class Mode(enum.Enum):
    ADD, SCALE = 1, 2
    def factor(self):
        return SCALE

class Sides(enum.IntFlag):
    LEFT, RIGHT = 1, 2

class Mistake(ValueError):
    pass

def checked(x):
    if type(x) is not xp.Array:
        raise Mistake(f"got a {type(x).__name__}")
    return x

@dataclasses.dataclass(frozen=True)
class State:
    u: object
    k: float = dataclasses.field(default_factory=lambda: SCALE)
    def __post_init__(self):
        checked(self.u)
    def scaled(self):
        return self.u * self.k * BOX.k

@dataclasses.dataclass
class Settings:
    k: int = 2

MODEL, SLOTTED, SETTINGS, OTHER = Model(), Slotted(), Settings(), Settings()
SLOTTED.k, SCALED, MODE, STATE = 2, Scaled(), Mode.ADD, State(OUTER)
"""


def world():
    modules = (collections, dataclasses, enum, functools, math, random, types)
    names = {module.__name__: module for module in modules} | {"np": np, "xp": xp}
    names |= {"OUTER": vector(), "ZERO": 0.0, "__name__": __name__}
    exec(WORLD, names)
    return names


def outcome(function, *arguments):
    """Its results or its error, and what it left in the array, as text that tells -0.0 from 0.0."""
    try:
        results = [function(*arguments)]
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        results = [type(error)]
    with np.printoptions(floatmode="unique"):
        return repr([*results, arguments[0]])
