"""Records what a fused call does with its arrays, and runs it in as few kernels as it can.

The function runs with stand-ins whose operations only look up a node. So Python's own part of it
(branches, globals, arithmetic on numbers) means what it always does.

Stores are deferred with the rest. Where that could show, because memory is used by another way
than the stand-in that wrote it, they are made first.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from threading import get_ident
from typing import Any

from cffi_cl._base.containers import remember
from cffi_cl.array._compiler import expression, planning
from cffi_cl.array._compiler.evaluation import Assignment, evaluate, operand, store
from cffi_cl.array._compiler.expression import SCALAR_TYPES, Node, Nodes, Recipe, Store
from cffi_cl.array._compiler.launching import as_tuple
from cffi_cl.array._core.array import OPEN_TRACES, Form, coincide, may_share, overlap
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.array_object import Array
from cffi_cl.array._fusion.stand_in import STEPS, StandIn
from cffi_cl.errors import Error

_Stores = tuple[tuple[int, Node], ...]

_DEEPEST = 2000
_MOST_CUTS = 8
_MOST_VALUES = 512
_MOST_STEPS = 16384

_LEFT_BEHIND = "a fused function left this array behind, never computed; have it returned instead"


class Trace:
    __slots__ = (
        "_backed",
        "_cuts",
        "_has_used_memory",
        "_key",
        "_stored",
        "_stores",
        "_used",
        "_values",
    )
    _stored: tuple[Ints, Engine]
    """What the deferred stores have in common, since one kernel makes them all."""

    def __init__(self) -> None:
        self._values: list[Any] = []
        """The operands, by slot."""
        self._key: list[Any] = []
        """The slot and form of each array among them."""
        self._used = 0
        """A bit for each slot that some node reads."""
        self._backed: list[Any] = []
        """The stand-ins that have memory; none once the call has ended."""
        self._stores: dict[int, tuple[int, Node]] = {}
        """The slot and value of each deferred store, by the identity of its stand-in."""
        self._cuts = 0
        """How often a reduction or an overlap has ended a kernel."""
        self._has_used_memory = False
        """Whether anything has been read, written or computed at once."""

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
            result._node = form.leaves[slot] = expression.leaf(slot, array)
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
            find = self._engine.add_plan(key, lambda: lambda: shape)
        return find()  # type: ignore[no-any-return]

    def engine_of(self, x: StandIn) -> Engine:
        if x._array is not None:
            return x._array._engine
        assert x._node
        arrays = [v for slot, v in enumerate(self._values) if x._node.slots >> slot & 1]
        return planning.engine_in(planning.forms_of(arrays), self._engine)

    # Operations

    def apply(self, how: Recipe, values: Sequence[Any]) -> Any:
        if self._cuts > _MOST_CUTS or len(self._values) > _MOST_VALUES:
            self.give_up()
            return self.apply(how, values)
        node = self._node_of(how, values)
        return tuple(map(self.deferred, node)) if type(node) is tuple else self.deferred(node)

    def deferred(self, node: Node) -> StandIn:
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
                step += (expression.scalar_leaf(len(self._values) - 1, kind),)
            else:
                return self._node_of(how, [self._adopted(value) for value in values])
        return STEPS.get(step) or self._new_node(how, values, step[1:])

    def _new_node(self, how: Recipe, values: Sequence[Any], nodes: Nodes) -> Any:
        pairs = [(v, n) for v, n in zip(values, nodes, strict=True) if type(v) is StandIn]
        blocking = [value for value, node in pairs if node.kind == "reduction"]
        self._cuts += bool(blocking)
        if not blocking:
            rules = expression.rules_of(nodes)
            result = expression.follow(how, nodes, rules)
            first = result if isinstance(result, Node) else result[0]
            is_large = first.slots.bit_count() > rules.most_operands or first.depth > _DEEPEST
            if is_large or len(first.preambles) > 1:
                blocking = [value for value, node in pairs if node.operands]
        if blocking:
            if any(value._array is not None for value in blocking):
                self.flush()
            self.compute(blocking)
            return self._node_of(how, values)
        return remember(STEPS, (how, *nodes), result, _MOST_STEPS)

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

    def store(self, how: Assignment, target: Any, values: Sequence[Any]) -> Array:
        if not self._backed:
            raise RuntimeError(_LEFT_BEHIND)
        if self._cuts > _MOST_CUTS or len(self._values) > _MOST_VALUES:
            self.give_up()
            return self.store(how, target, values)
        written = target
        if not (target._trace is self and target._node):
            written = self._adopted(target)
            values = [written if value is target else value for value in values]
        node = self._node_of(how.deferred, (written, *values))
        self._used |= node.slots
        # Only now, since finding the node may have had the target computed.
        if (array := written._array) is None:
            planning.check_shapes(self.shape_of(node), written.shape)
        else:
            form, slot = array._form, len(self._values)
            if form.role != "writable":
                planning.check_target(form, ())
            stored = (form.shape, form.engine)
            if self._stores and (stored != self._stored or self._clashes(node)):
                self.flush()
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
            self._stored = stored
        written._node = node
        return target  # type: ignore[no-any-return]

    def _clashes(self, node: Node) -> bool:
        """Whether one kernel cannot make this store along with the others."""
        slots = node.slots
        for _, other in self._stores.values():
            slots |= other.slots
        if slots.bit_count() + len(self._stores) > node.rules.most_operands:
            return True
        own = node.preambles
        return bool(own) and any(len(own | n.preambles) > 1 for _, n in self._stores.values())

    # Making it happen

    def give_up(self) -> None:
        """Run the rest of the call unfused. Going on would cost more at every step."""
        self.flush()
        for stand_in in self._backed:
            stand_in._trace = None
        self.__class__ = _Unfused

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
            self._cuts += 1
            with self._paused():
                self._run((), stores)

    def before_access(self, read: Sequence[Array], written: Sequence[Array]) -> None:
        self._has_used_memory = True
        if any(self._is_stored(array, may_share) for array in (*read, *written)):
            self.flush()
        for array in written:
            self._set_aside(array, may_share)

    def compute(self, stand_ins: Sequence[StandIn]) -> None:
        self._has_used_memory = True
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
        return self._plan(nodes, stores)(*self._values)

    def _plan(self, nodes: Any, stores: _Stores) -> Plan:
        if not self._backed:
            raise RuntimeError(_LEFT_BEHIND)
        key: tuple[Any, ...] = (*self._key, nodes, stores, len(self._values))
        if (plan := key[1].plans.get(key)) is None:
            engine, forms = self._engine, planning.forms_of(self._values)
            listed = tuple(Store(*store) for store in stores)
            try:
                plan = engine.add_plan(key, lambda: planning.plan(engine, nodes, listed, forms))
            except (ValueError, Error):
                if nodes and stores:  # Unfused, they would have been made by now.
                    self._run((), stores)
                raise
        return plan  # type: ignore[no-any-return]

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


class _Unfused(Trace):
    """What a trace turns into. It defers nothing new, and still guards what it has read."""

    __slots__ = ()

    def stand_in(self, array: Array) -> Any:
        return array

    def apply(self, how: Recipe, values: Sequence[Any]) -> Any:
        return evaluate(how, *map(_real, values))

    def store(self, how: Assignment, target: Any, values: Sequence[Any]) -> Array:
        store(how, _real(target), *map(_real, values))
        return target  # type: ignore[no-any-return]


def _real(value: Any) -> Any:
    return value._real() if type(value) is StandIn else value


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
