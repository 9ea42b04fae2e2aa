"""`@xp.fuse`: records what a call does with its arrays, and runs it in as few kernels as it can.

The function runs on every call, with stand-ins whose operations only look up a node. So Python's
own part of it (branches, globals, arithmetic on numbers) means what it always does.

Stores are deferred with the rest. Where that could show, because memory is used by another way
than the stand-in that wrote it, they are made first.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from threading import get_ident
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cffi_cl._memory.dtypes import DType
from cffi_cl.array import planning
from cffi_cl.array.elements import OPEN_TRACES, Form, coincide, may_share, overlap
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
from cffi_cl.array.operators import Operator, forward, power, reflected

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Stores = tuple[tuple[int, Node], ...]

_DEEPEST = 2000
_MOST_STEPS = 16384

_STEPS: dict[tuple[Any, ...], Any] = {}
"""The result of each recipe and operands that can go on in the same kernel."""
_LEFT_BEHIND = "a fused function left this array behind, never computed; have it returned instead"


def _of_real(name: str) -> Any:
    return property(lambda self: getattr(self._real(), name))


def _traced(ufunc: np.ufunc) -> tuple[Operator, Operator]:
    """An operator and its reflection that repeat a step which `Trace.apply` has taken before.

    They take a third of its time, and these five operators are most of a typical formula.
    """

    def make(slowly: Operator) -> Operator:
        steps: dict[tuple[Any, ...], Node] = {}

        def operator(self: Any, other: Any) -> Any:
            trace, kind = self._trace, type(other)
            if kind is StandIn and other._trace is trace is not None:
                key: tuple[Any, ...] = (self._node, other._node)
                node = steps.get(key)
            elif kind in SCALAR_TYPES and trace:
                key = (self._node, kind, len(trace._values))
                if node := steps.get(key):
                    trace._values.append(other)
            else:
                return slowly(self, other)
            if node is None:
                result: Any = slowly(self, other)
                # Unless an operand had to be computed or loaded first.
                if key[:2] == (self._node, other._node if kind is StandIn else kind):
                    _note(steps, key, result._node)
                return result
            trace._used |= node.slots
            result = StandIn()
            result._trace = trace
            result._array = None
            result._node = node
            return result

        return operator

    return make(forward(ufunc)), make(reflected(ufunc))


def _note(steps: dict[tuple[Any, ...], Node], key: tuple[Any, ...], node: Node) -> None:
    if len(steps) >= _MOST_STEPS:
        steps.clear()
    steps[key] = node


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

    __add__, __radd__ = _traced(np.add)
    __sub__, __rsub__ = _traced(np.subtract)
    __mul__, __rmul__ = _traced(np.multiply)
    __truediv__, __rtruediv__ = _traced(np.divide)
    __pow__, __rpow__ = _traced(np.power)
    __pow__ = power(__pow__)

    def _real(self) -> Array:
        if self._array is None and self._trace:
            self._trace.compute([self])
        return self._array  # type: ignore[return-value]

    @property
    def _engine(self) -> Engine:
        return self._trace.engine_of(self) if self._trace else self._form.engine

    @property
    def dtype(self) -> DType:
        return self._node.dtype if self._node and self._array is None else self._form.dtype

    @property
    def shape(self) -> Ints:
        if self._array is not None:
            return self._array._form.shape
        assert self._trace and self._node
        return self._trace.shape_of(self._node)

    def _is_scalar(self) -> bool:
        return not self.ndim if self._array is None else self._array._form.role == "scalar"


class Trace:
    __slots__ = ("_backed", "_key", "_stored_shape", "_stores", "_used", "_values")
    _values: list[Any]
    """The operands, by slot."""
    _key: list[Any]
    """The slot and form of each array among them."""
    _used: int
    """A bit for each slot that some node reads."""
    _backed: list[Any]
    """The stand-ins that have memory; none once the call has ended."""
    _stores: dict[int, tuple[int, Node]]
    """The slot and value of each deferred store, by the identity of its stand-in."""
    _stored_shape: Ints

    def __init__(self) -> None:
        self._values = []
        self._key = []
        self._used = 0
        self._backed = []
        self._stores = {}

    def stand_in(self, array: Array) -> StandIn:
        form, slot = array._form, len(self._values)
        self._values.append(array)
        self._key += (slot, form)
        result = StandIn()
        result._trace = self
        result._array = array
        try:
            result._node = form.leaves[slot]
        except KeyError:
            result._node = form.leaves[slot] = leaf(slot, array)
        if self._stores and self._is_stored(array):
            result._node = None
        self._backed.append(result)
        return result

    @property
    def _engine(self) -> Engine:
        """That of its first array."""
        form: Form = self._key[1]
        return form.engine

    def _is_stored(self, array: Array, test: Callable[[Array, Array], bool] = overlap) -> bool:
        return True in [test(array, self._values[slot]) for slot, _ in self._stores.values()]

    def shape_of(self, node: Node) -> Ints:
        key = (*self._key, node)
        if (find := self._key[1].plans.get(key)) is None:
            shape = planning.shape_of(node, planning.forms_of(self._values))
            find = self._engine.remember(key, lambda: shape)
        return find()  # type: ignore[no-any-return]

    def engine_of(self, x: StandIn) -> Engine:
        if x._array is not None:
            return x._array._engine
        assert x._node
        arrays = [v for slot, v in enumerate(self._values) if x._node.slots >> slot & 1]
        return planning.engine_in(planning.forms_of(arrays), self._engine)

    # Operations

    def apply(self, how: Recipe, values: Sequence[Any]) -> Any:
        node = self._node_of(how, values)
        return tuple(map(self._computed, node)) if type(node) is tuple else self._computed(node)

    def _computed(self, node: Node) -> StandIn:
        self._used |= node.slots
        result = StandIn()
        result._trace, result._array, result._node = self, None, node
        return result

    def _node_of(self, how: Recipe, values: Sequence[Any]) -> Any:
        step: tuple[Any, ...] = (how,)
        for value in values:
            kind: Any = type(value)
            if kind is StandIn and value._trace is self and value._node:
                step += (value._node,)
            elif kind in SCALAR_TYPES:
                self._values.append(value)
                step += (scalar_leaf(len(self._values) - 1, kind),)
            else:
                return self._node_of(how, [self._adopted(value) for value in values])
        return _STEPS.get(step) or self._new_node(how, values, step[1:])

    def _new_node(self, how: Recipe, values: Sequence[Any], nodes: Nodes) -> Any:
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
            return self._node_of(how, values)
        _note(_STEPS, (how, *nodes), result)
        return result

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
            value._node = self.stand_in(value._array)._node
        return value

    def store(self, how: Recipe, target: Any, values: Sequence[Any]) -> Array:
        if not self._backed:
            raise RuntimeError(_LEFT_BEHIND)
        written = target
        if not (target._trace is self and target._node):
            written = self._adopted(target)
            values = [written if value is target else value for value in values]
        array = written._array
        if array is not None and self._stores and array._form.shape != self._stored_shape:
            self.flush()  # One kernel makes all the stores, so they have one shape.
        node = self._node_of(how, (written, *values))
        self._used |= node.slots
        if array is None:
            planning.check_shapes(self.shape_of(node), written.shape)
        else:
            form, slot = array._form, len(self._values)
            if form.role != "writable":
                planning.check_target(form, ())
            # A slot of its own, which is never read and so never set aside.
            self._values.append(array)
            self._key += (slot, form)
            for other in self._backed:
                theirs = other._array
                # Different blocks of a pool, which is the usual case, need no closer look.
                if other is not written and (
                    theirs._buffer is array._buffer
                    or theirs._holder is None
                    or array._holder is None
                ):
                    self._set_aside(array, overlap, written)
                    break
            self._stores[id(written)] = (slot, node)
            self._stored_shape = form.shape
        written._node = node
        return target  # type: ignore[no-any-return]

    # Making it happen

    def _set_aside(
        self, target: Array, test: Callable[[Array, Array], bool], writer: StandIn | None = None
    ) -> None:
        """Before `target` is written, copy the operands that nodes have read from its memory.

        The kernel of a `writer` reads each element before it writes it, and needs no copy for that.
        """
        touched = [x for x in self._backed if x is not writer and test(x._array, target)]
        if writer is not None and not touched:
            return
        for stand_in in touched:
            stand_in._node = None
        for slot, value in enumerate(self._values):
            is_read = self._used >> slot & 1 and isinstance(value, Array) and test(value, target)
            if is_read and not (writer is not None and coincide(value, target)):
                with self._paused():
                    self._values[slot] = copy = value.copy()
                self._key += (slot, copy._form)

    def flush(self) -> None:
        """Make the deferred stores."""
        stores, self._stores = tuple(self._stores.values()), {}
        for slot, _ in stores:
            self._set_aside(self._values[slot], overlap)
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

    def _give_memory(self, stand_ins: Sequence[StandIn], stores: _Stores) -> None:
        wanted = {id(x): x for x in stand_ins if x._array is None}.values()
        if wanted or stores:
            results = self._run(tuple([x._node for x in wanted]), stores)
            for stand_in, array in zip(wanted, as_tuple(results), strict=True):
                stand_in._array, stand_in._node = array, None
                self._backed.append(stand_in)

    def _run(self, nodes: Any, stores: _Stores) -> Any:
        if not self._backed:
            raise RuntimeError(_LEFT_BEHIND)
        key: tuple[Any, ...] = (*self._key, nodes, stores, len(self._values))
        if (plan := key[1].plans.get(key)) is None:
            engine, forms = self._engine, planning.forms_of(self._values)
            plan = engine.remember(
                key, planning.plan(engine, nodes, tuple(Store(*s) for s in stores), forms)
            )
        return plan(*self._values)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        was_open = OPEN_TRACES.pop(get_ident(), None)
        try:
            yield
        finally:
            if was_open:
                OPEN_TRACES[get_ident()] = was_open

    def finish(self, result: Any) -> Any:
        """Compute what the function returned, and make its stores."""
        if result is None and self._stores:
            self._run((), (*self._stores.values(),))
            return None
        found: list[StandIn] = []
        _replace(result, found.append)
        self._give_memory([x for x in found if x._trace is self], (*self._stores.values(),))
        return _replace(result, StandIn._real) if found else result


def fuse(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Run a function of arrays and numbers as one kernel, with the results that it has unfused.

    Elementwise operations, views, in-place updates and final reductions go into the kernel.
    Anything else, such as a sort or a reduction that is used further, works too, and starts
    another. A number is an argument of the kernel, so a new value builds nothing.
    """

    @functools.wraps(function)
    def fused(*arguments: Any, **options: Any) -> Any:
        return _call(function, arguments, options)

    return fused


def _call(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """Not inside `fuse`: cloudpickle would send a copy of this module's tables along with it."""
    thread = get_ident()
    outer = OPEN_TRACES.get(thread)
    trace = outer or Trace()
    given = []
    for argument in arguments:
        given.append(trace.stand_in(argument) if type(argument) is Array else argument)
    if options:
        options = {k: trace.stand_in(a) if type(a) is Array else a for k, a in options.items()}
    if outer:
        return function(*given, **options)
    try:
        OPEN_TRACES[thread] = trace
        try:
            result = function(*given, **options) if options else function(*given)
        except BaseException:
            trace.flush()  # What it had written by then stays written, as it would unfused.
            raise
        finally:
            del OPEN_TRACES[thread]
        if type(result) is not StandIn or result._array is not None or result._trace is not trace:
            return trace.finish(result)
        stores = (*trace._stores.values(),) if trace._stores else ()
        array = result._array = trace._run((result._node,), stores)
        result._trace = None
        return array
    finally:
        for stand_in in trace._backed:
            stand_in._trace = None
        trace._backed.clear()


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
