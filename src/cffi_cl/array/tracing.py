"""Records what a fused call does with its arrays, and runs it in as few kernels as it can.

The function runs on every call, with stand-ins whose operations only look up a node. So Python's
own part of it (branches, globals, arithmetic on numbers) means what it always does.

Stores are deferred with the rest. Where that could show, because memory is used by another way
than the stand-in that wrote it, they are made first.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cffi_cl._memory.dtypes import DType
from cffi_cl._runtime.wrapper import Refusal
from cffi_cl.array import planning
from cffi_cl.array.elements import OPEN_TRACES, coincide, may_share, overlap
from cffi_cl.array.engine import Engine
from cffi_cl.array.evaluation import operand
from cffi_cl.array.expression import (
    MOST_OPERANDS,
    SCALAR_TYPES,
    Node,
    Nodes,
    Recipe,
    Store,
    leaf,
    scalar_leaf,
)
from cffi_cl.array.launching import as_tuple
from cffi_cl.array.layout import Ints
from cffi_cl.array.ndarray import Array

_DEEPEST = 2000
_MOST_STEPS = 16384

_STEPS: dict[tuple[Any, ...], Node] = {}
"""The result of each recipe and operands that can go on in the same kernel."""
_ENDED: Any = Refusal(
    RuntimeError,
    "this array was left behind by a fused function, never computed; return it instead",
)
_new = object.__new__


def _of_real(name: str) -> Any:
    return property(lambda self: getattr(self._real(), name))


class StandIn(Array):
    """An array inside a fused call. Whatever needs its memory has it computed."""

    __slots__ = ("_array", "_node", "_trace")
    _array: Array | None
    """The memory that it stands for; None while it is only an expression."""
    _node: Node | None
    """Its value; None if that is to be loaded afresh."""

    _form = _of_real("_form")
    _buffer = _of_real("_buffer")
    _offset = _of_real("_offset")
    _holder = _of_real("_holder")

    def _real(self) -> Array:
        if self._array is None:
            assert self._trace
            self._trace.compute([self])
        assert self._array is not None
        return self._array

    @property
    def _engine(self) -> Engine:
        return self._trace.engine_of(self) if self._trace else self._form.engine

    @property
    def dtype(self) -> DType:
        return self._node.dtype if self._node and self._array is None else self._form.dtype

    @property
    def shape(self) -> Ints:
        if self._array is None and self._trace and self._node:
            return self._trace.shape_of(self._node)
        return self._real().shape

    def _is_scalar(self) -> bool:
        return not self.shape if self._array is None else self._array._is_scalar()


class Trace:
    __slots__ = ("_backed", "_engine", "_key", "_stores", "_thread", "_used", "_values")

    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._values: list[Any] = []
        """The operands, by slot."""
        self._key: list[Any] = []
        """The form or type of each."""
        self._used = 0
        """A bit for each slot that some node reads."""
        self._backed: list[StandIn] = []
        self._stores: dict[int, Store] = {}
        """By the identity of the stand-in that was written."""
        self._engine: Engine

    def stand_in(self, array: Array) -> StandIn:
        result = _new(StandIn)
        result._trace, result._array = self, array
        self._backed.append(result)
        result._node = None if self._stores and self._is_stored(array) else self._enter(array)
        return result

    def _enter(self, array: Array) -> Node:
        form = array._form
        self._engine = form.engine
        self._key.append(form)
        self._values.append(array)
        return leaf(len(self._key) - 1, array)

    def _is_stored(self, array: Array, test: Callable[[Array, Array], bool] = overlap) -> bool:
        return any(test(array, self._values[store.slot]) for store in self._stores.values())

    def shape_of(self, node: Node) -> Ints:
        return planning.shape_of(node, planning.forms_of(self._values.copy()))

    def engine_of(self, x: StandIn) -> Engine:
        if x._array is not None:
            return x._array._engine
        assert x._node
        values = self._values.copy()
        arrays = [v for slot, v in enumerate(values) if x._node.slots >> slot & 1]
        return planning.engine_in(planning.forms_of(arrays), self._engine)

    # Operations

    def apply(self, how: Recipe, values: Sequence[Any]) -> Any:
        step: list[Any] = [how]
        for value in values:
            kind: Any = type(value)
            if kind is StandIn and value._trace is self and value._node:
                step.append(value._node)
            elif kind in SCALAR_TYPES:
                self._key.append(kind)
                self._values.append(value)
                step.append(scalar_leaf(len(self._key) - 1, kind))
            else:
                return self.apply(how, [self._adopted(value) for value in values])
        if node := _STEPS.get(tuple(step)):
            return self._computed(node)
        return self._apply_anew(how, values, tuple(step[1:]))

    def _computed(self, node: Node) -> StandIn:
        self._used |= node.slots
        result = _new(StandIn)
        result._trace, result._array, result._node = self, None, node
        return result

    def _apply_anew(self, how: Recipe, values: Sequence[Any], nodes: Nodes) -> Any:
        pairs = [(v, n) for v, n in zip(values, nodes, strict=True) if type(v) is StandIn]
        blocking = [value for value, node in pairs if node.kind == "reduction"]
        if not blocking:
            result = how(*nodes)
            first = result if isinstance(result, Node) else result[0]
            if first.slots.bit_count() > MOST_OPERANDS or first.depth > _DEEPEST:
                blocking = [value for value, node in pairs if node.operands]
        if blocking:
            # A reduction ends a kernel, and so does an expression that is too large for one.
            if any(value._array is not None for value in blocking):
                self.flush()
            self.compute(blocking)
            return self.apply(how, values)
        if not isinstance(result, Node):
            return tuple(map(self._computed, result))
        if len(_STEPS) >= _MOST_STEPS:
            _STEPS.clear()
        _STEPS[(how, *nodes)] = result
        return self._computed(result)

    def _adopted(self, value: Any) -> Any:
        """A number, or a stand-in of this trace that has a node."""
        value = operand(value, self._engine)
        if not isinstance(value, Array):
            return value
        if value._trace is not self or type(value) is not StandIn:
            value = self.stand_in(value._real())
        if value._node is None:
            if self._is_stored(value._array):
                self.flush()
            value._node = self._enter(value._array)
        return value

    def store(self, how: Recipe, target: Array, values: Sequence[Any]) -> Array:
        written: StandIn = self._adopted(target)
        if self._stores and written._array is not None:
            # One kernel makes all the stores, so they have one shape.
            earlier = self._values[next(iter(self._stores.values())).slot]
            if earlier._form.shape != written._array._form.shape:
                self.flush()
        node = self.apply(how, (written, *[written if v is target else v for v in values]))._node
        if (array := written._array) is None:
            planning.check_shapes(self.shape_of(node), written.shape)
        else:
            planning.check_target(array._form, ())
            self._set_aside(array, overlap, written)
            old = self._stores.get(id(written))
            self._stores[id(written)] = Store(old.slot if old else self._enter(array).slot, node)
        written._node = node
        return target

    # Making it happen

    def _set_aside(
        self, target: Array, test: Callable[[Array, Array], bool], writer: StandIn | None = None
    ) -> None:
        """Before `target` is written, copy the operands that nodes have read from its memory.

        The kernel of a `writer` reads each element before it writes it, and needs no copy for that.
        """
        touched = [x for x in self._backed if x is not writer and test(x._real(), target)]
        for stand_in in touched:
            stand_in._node = None
        for slot, value in enumerate(self._values if touched or writer is None else ()):
            is_read = self._used >> slot & 1 and isinstance(value, Array) and test(value, target)
            if is_read and not (writer is not None and coincide(value, target)):
                with self._paused():
                    self._values[slot] = copy = value.copy()
                self._key[slot] = copy._form

    def flush(self) -> None:
        """Make the deferred stores."""
        stores, self._stores = tuple(self._stores.values()), {}
        for store in stores:
            self._set_aside(self._values[store.slot], overlap)
        if stores:
            with self._paused():
                self._run((), stores)

    def settle(self, read: Sequence[Array], written: Sequence[Array]) -> None:
        if any(self._is_stored(array, may_share) for array in (*read, *written)):
            self.flush()
        for array in written:
            self._set_aside(array, may_share)

    def compute(self, stand_ins: Sequence[StandIn]) -> None:
        with self._paused():
            self._give_memory(stand_ins, ())

    def _give_memory(self, stand_ins: Sequence[StandIn], stores: tuple[Store, ...]) -> None:
        wanted = {id(x): x for x in stand_ins if x._array is None}.values()
        if wanted or stores:
            results = self._run(tuple([x._node for x in wanted]), stores)
            for stand_in, array in zip(wanted, as_tuple(results), strict=True):
                stand_in._array, stand_in._node = array, None
                self._backed.append(stand_in)

    def _run(self, nodes: Any, stores: tuple[Store, ...]) -> Any:
        engine, key = self._engine, (nodes, stores, *self._key.copy())
        if (plan := engine.plans.get(key)) is None:
            forms = planning.forms_of(self._values)
            plan = engine.remember(key, planning.plan(engine, nodes, stores, forms))
        return plan(*self._values)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        was_open = OPEN_TRACES.pop(self._thread, None)
        try:
            yield
        finally:
            if was_open:
                OPEN_TRACES[self._thread] = was_open

    def finish(self, result: Any) -> Any:
        """Compute what the function returned, and end. The trace is no longer open."""
        try:
            if type(result) is StandIn and result._array is None and result._trace is self:
                array = self._run((result._node,), tuple(self._stores.values()))
                result._array, result._trace = array, None
                return array
            found: list[StandIn] = []
            _replace(result, found.append)
            self._give_memory([x for x in found if x._trace is self], tuple(self._stores.values()))
            return _replace(result, StandIn._real)
        finally:
            for stand_in in self._backed:
                stand_in._trace = None
            self._values = self._key = self._backed = _ENDED


def _replace(value: Any, change: Callable[[StandIn], Any]) -> Any:
    """A result with its stand-ins changed, also inside tuples, lists and dicts."""
    if type(value) is StandIn:
        return change(value)
    if type(value) is dict:
        return {key: _replace(item, change) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)([_replace(item, change) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make([_replace(item, change) for item in value])
    return value
