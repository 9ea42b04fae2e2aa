"""Everything that a function can read: its globals, closure and helpers, and what those hold.

Names are followed through the code, not through a run of it, so a branch that is never taken
counts too. A call that can reach only pure callables, and that leaves its snapshot as it was, has
no effect but on arrays. Another call with an equal snapshot would do the same.
"""

from __future__ import annotations

import abc
import collections
import dataclasses
import functools
import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from types import (
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from cffi_cl._runtime.queue import Queue
from cffi_cl.array._functions.array_object import Array
from cffi_cl.array._fusion.purity import ATOMS, atom_key, is_pure, module_of, names_in

MOST_VALUES = 4096
_MOST_HOST_BYTES = 64 << 10

_ABSENT = type("Absent", (), {})
_PARTS: dict[type, tuple[str, ...]] = {
    slice: ("start", "stop", "step"),
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_TRANSPARENT_BASES = (object, tuple, SimpleNamespace, abc.ABC)
_OF_NAMED_TUPLES = frozenset(vars(collections.namedtuple("Empty", ())))
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__init_subclass__", "__class_getitem__")
_IS_HEAP_TYPE, _IS_IMMUTABLE_TYPE = 1 << 9, 1 << 8


class _Opaque(Exception):
    """Says what cannot be followed."""


class Snapshot:
    """Of a function, and of those of its arguments that are neither arrays nor atoms."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any] = ()) -> None:
        self.obstacle = ""
        self.sees_host_arrays = False
        self.arrays: list[weakref.ref[Array]] = []
        self.seen: dict[int, int] = {}
        """By identity, the number of each object."""
        self._key: list[Any] = []
        self._reads: list[tuple[Any, ...]] = []
        self._found: list[int] = []
        """The identity of what each of those calls gave."""
        self._contents: list[tuple[Callable[[Any], Any], Any, Any]] = []
        """A function, an object, and what the one gave for the other."""
        self._held: list[Any] = []
        """So that no identity is used again."""
        self._classes: dict[type, bool] = {}
        """Whether the function can make instances of each."""
        self._names: dict[str, None] = {}
        self._namespaces: list[tuple[Any, str, set[str]]] = []
        """Each with its name, and the attributes that have been read from it."""
        self._queue = collections.deque((a, "an argument") for a in (function, *arguments))
        try:
            self._walk()
        except _Opaque as opaque:
            self.obstacle = str(opaque)
        self.key = frozenset([tuple(self._key)])
        """A set, since that keeps its hash."""
        self._queue.clear()

    def current_arrays(self) -> list[Array] | None:
        """The arrays that it found; None if anything is no longer as it was."""
        if list(map(id, itertools.starmap(operator.call, self._reads))) != self._found:
            return None
        for read, value, before in self._contents:
            if read(value) != before:
                return None
        if not self.arrays:
            return []
        arrays = [array for reference in self.arrays if (array := reference()) is not None]
        return arrays if len(arrays) == len(self.arrays) else None

    def _walk(self) -> None:
        count = 0
        while self._queue:
            while self._queue:
                if (count := count + 1) > MOST_VALUES:
                    raise _Opaque(f"it can reach more than {MOST_VALUES:,} values")
                self._visit(*self._queue.popleft())
            for space, label, done in self._namespaces:
                for name in [name for name in self._names if name not in done]:
                    done.add(name)
                    self._read(f"{label}.{name}", space.get, name, _ABSENT)
        if self.sees_host_arrays and "base" in self._names:
            raise _Opaque("it uses .base")

    def _read(self, label: str, *call: Any) -> Any:
        value = call[0](*call[1:])
        self._reads.append(call)
        self._found.append(id(value))
        self._follow([value], label)
        return value

    def _follow(self, values: Iterable[Any], label: str) -> None:
        for value in values:
            self._queue.append((value, label))
            if type(value) is not Array:
                self._held.append(value)

    def _watch(self, read: Callable[[Any], Any], value: Any) -> Any:
        self._contents.append((read, value, before := read(value)))
        return before

    def _visit(self, value: Any, label: str) -> None:
        kind, key = type(value), self._key
        if kind in ATOMS:
            key += kind, atom_key(value)
        elif value is _ABSENT:
            key.append(value)
        elif id(value) in self.seen:
            key += Snapshot, self.seen[id(value)]
        else:
            self.seen[id(value)] = len(self.seen)
            if kind is Array:
                key.append(Array)
                self.arrays.append(weakref.ref(value))
            else:
                self._held.append(value)
                self._visit_object(value, label)

    def _visit_object(self, value: Any, label: str) -> None:
        kind, key = type(value), self._key
        key.append(kind)
        if kind in (tuple, list, dict, set, frozenset):
            self._visit_items(value, label)
        elif kind in _PARTS:
            self._follow([getattr(value, name) for name in _PARTS[kind]], label)
        elif kind is FunctionType and _is_fused(value):
            self._follow([value.__wrapped__], label)
        elif isinstance(value, np.dtype):
            key += value, repr(value)
        elif kind is Queue:
            key.append(weakref.ref(value))
        elif kind is MemberDescriptorType or is_pure(value):
            key.append(value)
        elif kind is FunctionType and not module_of(value).startswith("cffi_cl."):
            self._visit_function(value)
        elif kind is ModuleType:
            self._namespaces.append((vars(value), value.__name__, set()))
            if not value.__name__.startswith("numpy"):  # NumPy's only imports its own modules.
                self._read(label, vars(value).get, "__getattr__", _ABSENT)
        elif kind is np.ndarray and not value.dtype.hasobject:
            if value.nbytes > _MOST_HOST_BYTES:
                raise _Opaque(f"{label} is a NumPy array of over {_MOST_HOST_BYTES >> 10} KiB")
            self.sees_host_arrays = True
            key.append(self._watch(_host_contents, value))
        elif isinstance(value, type) and _is_plain(value):
            self._visit_class(value, can_construct=True)
        elif _is_plain(kind):
            self._visit_instance(value, label)
        else:
            is_routine = callable(value) and hasattr(value, "__qualname__")
            what = label if is_routine else f"{label}, of type {kind.__name__}"
            raise _Opaque(f"it can reach {what}, which may have other effects")

    def _visit_items(self, value: Any, label: str) -> None:
        if len(value) > MOST_VALUES:
            raise _Opaque(f"it can reach more than {MOST_VALUES:,} values")
        self._key.append(len(value))
        if not isinstance(value, tuple):
            self._watch(_identities, value)
        self._follow(_items(value), f"an item of {label.removeprefix('an item of ')}")

    def _visit_function(self, function: Any) -> None:
        code = function.__code__
        self._reads.append((getattr, function, "__code__"))
        self._found.append(id(code))
        # Equal code may differ in the signs of its zeros, or be from another file.
        self._key += code, id(code)
        names = names_in(code)
        if names.obstacle:
            raise _Opaque(names.obstacle)
        self._names |= dict.fromkeys(names.attributes)
        if "__array_namespace__" in names.attributes:
            self._follow([sys.modules["cffi_cl.array"]], "xp")
        for name in names.globals:
            if self._read(name, function.__globals__.get, name, _ABSENT) is _ABSENT:
                self._read(name, function.__builtins__.get, name, _ABSENT)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name == "__class__" and "super" in names.globals:
                self._visit_class(cell.cell_contents, can_construct=False)
            else:
                self._read(name, _content_of, cell)
        for name in ("__defaults__", "__kwdefaults__"):
            self._read(f"a default of {code.co_name}", getattr, function, name)
        self._namespaces.append((vars(function), code.co_name, set()))

    def _visit_class(self, kind: type, can_construct: bool) -> None:
        """Python calls special methods unasked. Code that has only an instance cannot make one."""
        self._key.append(kind)
        for base in kind.__mro__:
            if base in _TRANSPARENT_BASES or self._classes.get(base, -1) >= can_construct:
                continue
            self._classes[base] = can_construct
            space, skipped = vars(base), set() if can_construct else set(_CONSTRUCTORS)
            self._watch(len, space)
            if tuple in base.__bases__ and "_fields" in space:
                skipped |= _OF_NAMED_TUPLES | set(space["_fields"])
            if dataclasses.is_dataclass(base):  # What is generated for it reads its fields.
                self._names |= dict.fromkeys(f.name for f in dataclasses.fields(base))
                skipped |= {n for n, v in space.items() if _is_generated(v) and n != "__init__"}
            special = [n for n, v in space.items() if n.startswith("__") and _is_method(v)]
            for name in special:
                if name not in skipped:
                    self._read(f"{base.__name__}.{name}", space.get, name, _ABSENT)
            self._namespaces.append((space, base.__name__, skipped))

    def _visit_instance(self, value: Any, label: str) -> None:
        kind = type(value)
        self._watch(type, value)
        self._visit_class(kind, can_construct=False)
        if isinstance(value, tuple):
            self._visit_items(tuple(tuple.__iter__(value)), label)
        for base in kind.__mro__:
            for name, slot in vars(base).items():
                if type(slot) is MemberDescriptorType and not name.startswith("__"):
                    self._read(f"{label}.{name}", _slot_of, slot, value)
        if kind.__dictoffset__:
            space = object.__getattribute__(value, "__dict__")
            self._watch(_identity_of_dict, value)
            self._held.append(space)
            if isinstance(value, SimpleNamespace):  # Comparing two reads all that they have.
                self._follow([space], label)
            else:
                self._namespaces.append((space, label, set()))


def _is_fused(function: Any) -> bool:
    return module_of(function).startswith(__package__) and hasattr(function, "__wrapped__")


def _is_plain(kind: type) -> bool:
    """Whether all that a class does is written in Python, in its own and its bases' namespaces."""
    return type(kind) in (type, abc.ABCMeta) and all(
        base in _TRANSPARENT_BASES
        or (
            base.__flags__ & (_IS_HEAP_TYPE | _IS_IMMUTABLE_TYPE) == _IS_HEAP_TYPE
            and not base.__module__.startswith("cffi_cl")
        )
        for base in kind.__mro__
    )


def _is_method(member: Any) -> bool:
    return callable(member) or type(member) in _PARTS


def _is_generated(member: Any) -> bool:
    inner = getattr(member, "__wrapped__", member)
    return type(inner) is FunctionType and (
        inner.__code__.co_filename == "<string>" or module_of(inner) == "dataclasses"
    )


def _items(container: Any) -> Iterable[Any]:
    return [*container, *container.values()] if type(container) is dict else container


def _identities(container: Any) -> list[int]:
    return list(map(id, _items(container)))


def _identity_of_dict(value: Any) -> int:
    return id(object.__getattribute__(value, "__dict__"))


def _host_contents(array: Any) -> object:
    return array.dtype, array.shape, array.strides, array.flags.writeable, array.tobytes()


def _content_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _slot_of(slot: Any, value: Any) -> Any:
    try:
        return slot.__get__(value)
    except AttributeError:
        return _ABSENT
