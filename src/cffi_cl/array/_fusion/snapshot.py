"""Everything that a function can read: its globals, closure and helpers, and what those hold.

Names are followed through the code, not through a run of it, so a branch that is never taken
counts too. A call that can reach only pure callables, and that leaves its snapshot as it was, has
no effect but on arrays. Another call with an equal snapshot would do the same.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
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
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cffi_cl._runtime.queue import Queue
from cffi_cl.array._fusion.bytecode import attributes_in_fields, names_in
from cffi_cl.array._fusion.purity import (
    ATOMS,
    atom_key,
    is_plain,
    is_pure,
    module_of,
    own_bases,
    unfused,
)
from cffi_cl.array._object.array_object import Array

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
_OF_NAMED_TUPLES = frozenset(vars(collections.namedtuple("Empty", ())))
_ASKED_BY_NUMPY = ("dtype", "ndim", "shape", "size")
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__init_subclass__", "__class_getitem__")

# What each value costs, in launches of an unfused operation.
_VISITING, _CHECKING = 0.2, 0.015


class _Opaque(Exception):
    """Says what cannot be followed."""


class Snapshot:
    """Of a function, and of those of its arguments that are neither arrays nor atoms."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any] = ()) -> None:
        self.obstacle = ""
        self.sees_host_arrays = False
        self.takes_stand_ins, self.handles_errors = True, False
        self.containers: list[Any] = []
        """The lists, dicts, sets and NumPy arrays."""
        self.arrays: list[weakref.ref[Array]] = []
        self.seen: dict[int, int] = {}
        """By identity, the number of each object."""
        self.objects: list[Callable[[], Any]] = []
        """By number. Arrays are held weakly, and so are the instances that can be."""
        self.shortcuts: dict[tuple[Any, ...], Callable[..., Any]] = {}
        """By the kind of call that each serves."""
        self._key: list[Any] = []
        self.reads: list[tuple[Any, ...]] = []
        self.found: list[int] = []
        """The identity of what each of those calls gave."""
        self.contents: list[tuple[Callable[[Any], Any], Any, Any]] = []
        """A function, an object, and what the one gave for the other."""
        self._held: list[Any] = []
        """So that no identity is used again."""
        self._classes: dict[type, bool] = {}
        """Whether the function can make instances of each."""
        self._finds_classes = False
        """Whether it can get from an instance to its class."""
        self._visits = 0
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
        self.cost_to_take = _VISITING * self._visits
        self.cost_to_check = _CHECKING * self._visits

    def current_arrays(self) -> list[Array] | None:
        """The arrays that it found; None if anything is no longer as it was."""
        if list(map(id, itertools.starmap(operator.call, self.reads))) != self.found:
            return None
        for read, value, before in self.contents:
            if read(value) != before:
                return None
        if not self.arrays:
            return []
        arrays = [array for reference in self.arrays if (array := reference()) is not None]
        return arrays if len(arrays) == len(self.arrays) else None

    def holds_weakly(self, value: Any) -> bool:
        number = self.seen.get(id(value))
        return number is not None and type(self.objects[number]) is weakref.ref

    def _walk(self) -> None:
        while self._queue:
            while self._queue:
                self._visits += 1
                if self._visits > MOST_VALUES:
                    raise _Opaque(f"it can reach more than {MOST_VALUES:,} values")
                self._visit(*self._queue.popleft())
            if self._finds_classes or "__class__" in self._names or "__init__" in self._names:
                for kind in [kind for kind, is_done in self._classes.items() if not is_done]:
                    self._visit_class(kind, can_construct=True)
            for space, label, done in self._namespaces:
                for name in [name for name in self._names if name not in done]:
                    done.add(name)
                    self._read(f"{label}.{name}", space.get, name, _ABSENT)
        if self.sees_host_arrays and "base" in self._names:
            raise _Opaque("it uses .base")
        hosts = [byte_bounds(one) for one in self.containers if type(one) is np.ndarray]
        if any(a[1] > b[0] for a, b in itertools.pairwise(sorted(hosts))):
            self._key += hosts  # What it writes to one, it may read from another.
        if "__name__" in self._names:  # A class's or a function's is in no namespace.
            functions = [value for held in self.objects if type(value := held()) is FunctionType]
            self._key += [self._watch(_name_of, one) for one in (*self._classes, *functions)]

    def _read(self, label: str, *call: Any) -> Any:
        value = call[0](*call[1:])
        self.reads.append(call)
        self.found.append(id(value))
        self._queue.append((value, label))
        return value

    def _follow(self, values: Iterable[Any], label: str) -> None:
        self._queue += [(value, label) for value in values]

    def _watch(self, read: Callable[[Any], Any], value: Any) -> Any:
        self.contents.append((read, value, before := read(value)))
        return before

    def _visit(self, value: Any, label: str) -> None:
        kind, key = type(value), self._key
        if kind in ATOMS:
            key += kind, atom_key(value)
            self._held.append(value)
            if kind is str and "{" in value:
                self._names |= attributes_in_fields(value)
        elif value is _ABSENT:
            key.append(value)
        elif id(value) in self.seen:
            key += Snapshot, self.seen[id(value)]
        else:
            self.seen[id(value)] = len(self.seen)
            if kind is Array:
                key.append(Array)
                self.arrays.append(reference := weakref.ref(value))
                self.objects.append(reference)
            else:
                self.objects.append(lambda: value)
                self._visit_object(value, label)

    def _visit_object(self, value: Any, label: str) -> None:
        kind, key = type(value), self._key
        key.append(kind)
        if kind in (tuple, list, dict, set, frozenset):
            self._visit_items(value, label)
        elif kind in _PARTS:
            self._finds_classes |= kind is classmethod
            self._follow([getattr(value, name) for name in _PARTS[kind]], label)
        elif kind is FunctionType and unfused(value) is not value:
            self._follow([value.__wrapped__], label)
            self._namespaces.append((vars(value), label, set()))
        elif isinstance(value, np.dtype):
            key += value, repr(value)
        elif kind is Queue:
            key.append(weakref.ref(value))
        elif kind is MemberDescriptorType or is_pure(value):
            self._finds_classes |= value is type or value is dataclasses.replace
            key.append(value)
        elif kind is FunctionType and not module_of(value).startswith("cffi_cl."):
            self._visit_function(value)
        elif kind is ModuleType:
            self._namespaces.append((vars(value), value.__name__, set()))
            # Theirs give only NumPy's own modules, and a type.
            if value.__name__.partition(".")[0] not in ("numpy", "types"):
                self._read(label, vars(value).get, "__getattr__", _ABSENT)
        elif kind is np.ndarray and not value.dtype.hasobject:
            if value.nbytes > _MOST_HOST_BYTES:
                raise _Opaque(f"{label} is a NumPy array of over {_MOST_HOST_BYTES >> 10} KiB")
            self.sees_host_arrays = True
            self.containers.append(value)
            key.append(self._watch(_host_contents, value))
        elif isinstance(value, type) and is_plain(value):
            self._visit_class(value, can_construct=True)
        elif is_plain(kind) and not isinstance(value, BaseException):
            self._visit_instance(value, label)
        else:
            is_routine = callable(value) and hasattr(value, "__qualname__")
            what = label if is_routine else f"{label}, of type {kind.__name__}"
            raise _Opaque(f"it can reach {what}, which may have other effects")

    def _visit_items(self, value: Any, label: str) -> None:
        if len(value) > MOST_VALUES:
            raise _Opaque(f"it can reach more than {MOST_VALUES:,} values")
        self._key.append(len(value))
        if not isinstance(value, tuple | frozenset):
            self._watch(_identities, value)
            self.containers.append(value)
        self._follow(_items(value), f"an item of {label.removeprefix('an item of ')}")

    def _visit_function(self, function: Any) -> None:
        code = function.__code__
        self.reads.append((getattr, function, "__code__"))
        self.found.append(id(code))
        # Equal code may differ in the signs of its zeros, or be from another file.
        self._key += code, id(code)
        names = names_in(code)
        if names.obstacle:
            raise _Opaque(names.obstacle)
        self.takes_stand_ins &= names.takes_stand_ins
        self.handles_errors |= names.handles_errors
        self._names |= dict.fromkeys(names.attributes)
        if "__array_namespace__" in names.attributes:
            self._follow([sys.modules["cffi_cl.array"]], "xp")
        for name in names.globals:
            is_builtin = self._read(name, function.__globals__.get, name, _ABSENT) is _ABSENT
            if is_builtin and name in names.builtins:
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
        for base in own_bases(kind):
            if self._classes.get(base, -1) >= can_construct:
                continue
            self._classes[base] = can_construct
            space, skipped = vars(base), set() if can_construct else set(_CONSTRUCTORS)
            self._watch(len, space)
            self._names |= {name: None for name in _ASKED_BY_NUMPY if name in space}
            skipped.add("__annotate_func__")  # Python 3.14 calls it only if asked for annotations.
            if tuple in base.__bases__ and "_fields" in space:
                skipped |= _OF_NAMED_TUPLES | set(space["_fields"])
            if fields := space.get("__dataclass_fields__"):  # Its generated methods use only these.
                self._names |= dict.fromkeys(fields)
                skipped |= {name for name, member in space.items() if _is_generated(member)}
                defaults = [d for f in fields.values() for d in (f.default, f.default_factory)]
                given = [d for d in defaults if can_construct and d is not dataclasses.MISSING]
                self._follow(given, f"a default of {base.__name__}")
            if isinstance(base, enum.EnumType):
                self._names |= dict.fromkeys(["_value_", "_missing_"])
                skipped |= {name for name, member in space.items() if not _is_users(member)}
                skipped |= {"__new_member__"}  # It runs only as the class is defined.
                self._follow(base.__members__.values(), base.__name__)
            special = [n for n, v in space.items() if n.startswith("__") and _is_method(v)]
            self.handles_errors |= "__exit__" in special
            for name in special:
                if name not in skipped:
                    self._read(f"{base.__name__}.{name}", space.get, name, _ABSENT)
            self._namespaces.append((space, base.__name__, skipped))

    def _visit_instance(self, value: Any, label: str) -> None:
        kind = type(value)
        if kind.__weakrefoffset__:
            self.objects[-1] = weakref.ref(value)
        self._watch(_class_and_dict, held := self.objects[-1])
        self._visit_class(kind, can_construct=False)
        if isinstance(value, tuple):
            self._visit_items(tuple(tuple.__iter__(value)), label)
        for base in own_bases(kind):
            for name, slot in vars(base).items():
                if type(slot) is MemberDescriptorType and not name.startswith("__"):
                    self._read(f"{label}.{name}", _slot_of, slot, held)
        if kind.__dictoffset__:
            space = object.__getattribute__(value, "__dict__")
            self._held.append(space)
            self._names |= {name: None for name in _ASKED_BY_NUMPY if name in space}
            if isinstance(value, SimpleNamespace):  # Comparing two reads all that they have.
                self._follow([space], label)
            else:
                self._namespaces.append((space, label, set()))


def _is_method(member: Any) -> bool:
    return callable(member) or type(member) in _PARTS


def _is_generated(member: Any) -> bool:
    inner = getattr(member, "__wrapped__", member)
    return type(inner) is FunctionType and (
        inner.__code__.co_qualname.startswith("__create_fn__.") or module_of(inner) == "dataclasses"
    )


def _is_users(member: Any) -> bool:
    """Of an enum's class, into which Python copies the methods of its bases."""
    is_builtin = isinstance(member, WrapperDescriptorType | MethodDescriptorType)
    return not is_builtin and module_of(getattr(member, "__func__", member)) != "enum"


def _items(container: Any) -> Iterable[Any]:
    return [*container, *container.values()] if type(container) is dict else container


def _identities(container: Any) -> list[int]:
    return list(map(id, _items(container)))


def _class_and_dict(held: Callable[[], Any]) -> tuple[type, int]:
    kind = type(value := held())
    return kind, kind.__dictoffset__ and id(object.__getattribute__(value, "__dict__"))


_name_of = operator.attrgetter("__name__")


def _host_contents(array: Any) -> object:
    return array.dtype, array.shape, array.strides, array.flags.writeable, array.tobytes()


def _content_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _slot_of(slot: Any, held: Callable[[], Any]) -> Any:
    try:
        return slot.__get__(held())
    except (AttributeError, TypeError):  # The second if the instance is gone.
        return _ABSENT
