"""Defers the operations of a fused call, and runs them when something needs their results.

The function runs on its own arrays, and each operation checks its operands and returns an array as
it does unfused. Only the memory of that array, and the kernel that fills it, come later.
"""

from __future__ import annotations

import itertools
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from cffi_cl._base.containers import remember
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._program.kernel import Kernel
from cffi_cl.array._compiler.evaluation import engine_among, operand
from cffi_cl.array._compiler.expression import SCALAR_TYPES, Recipe
from cffi_cl.array._compiler.launching import as_tuple
from cffi_cl.array._core.array import is_private, may_share
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.fused_calls import OPEN_TRACES, Deferred
from cffi_cl.array._core.varying import Varying
from cffi_cl.array._fusion.caches import Operations, Schedules
from cffi_cl.array._fusion.capture import Capture
from cffi_cl.array._fusion.operation import operations_of
from cffi_cl.array._fusion.scheduling import Launch, schedule, unmerged
from cffi_cl.array._fusion.window import POSITIONS, Step, Window
from cffi_cl.array._object.array_object import Array
from cffi_cl.errors import Error

MOST_STEPS = 8192
_MOST_HELD_BYTES = 256 << 20
_MOST_OPERATIONS = 8192

# What tracing costs, in launches of an unfused operation.
_CALLING = 1.5
_DEFERRING = 0.7
_SCHEDULING = 2.0
_FLUSHING = 2.5
_TRIAL_FLUSHES = 64


class _Pending:
    """The steps that have not run, with the arrays and numbers that they refer to."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.steps: list[Step] = []
        self.numbers: list[Any] = []
        self.memories: list[Any] = []
        """A `Deferred`, or an array that keeps the memory."""
        self.known: dict[int, tuple[int, int]] = {id(None): (POSITIONS, 0)}
        """By the identity of a buffer, its index and the byte that offsets count from."""
        self.computed: dict[int, Array] = {}
        """By memory, the results that later launches or Python need."""
        self.launches: list[Launch] | None = None
        self.started = self.ended = 0
        """How many of the launches."""
        self.failure = ""
        """Why its steps could not be put together."""

    def window(self) -> Window:
        live, foreign = [], []
        for index, memory in enumerate(self.memories):
            if type(memory) is not Deferred:
                foreign += [index] if memory._holder is None else []
            elif [reference for reference in memory.arrays if reference() is not None]:
                live.append(index)
        aliases = []
        real = [(i, m) for i, m in enumerate(self.memories) if foreign and type(m) is not Deferred]
        for one, (other, array) in itertools.product(foreign, real):
            if one != other and may_share(self.memories[one], array):
                aliases += [(one, other), (other, one)]
        return Window(tuple(self.steps), frozenset(live), frozenset(aliases))

    def run(self, launches: list[Launch]) -> None:
        """After an interrupt this can be called again, and goes on where it was."""
        memories, computed = self.memories, self.computed
        while self.ended < len(launches):
            plan, operands, made, last_used, is_repeatable = launches[self.ended]
            if self.started > self.ended and not is_repeatable:
                return  # Nothing says whether the driver took it.
            given = []
            for index, offset, form in operands:
                if form is None:
                    given.append(self.numbers[index])
                elif index == POSITIONS:
                    given.append(form.over(None, offset // form.dtype.itemsize))
                else:
                    array = computed[index] if index in computed else memories[index]
                    offset += array._offset * array._form.dtype.itemsize
                    given.append(form.over(array._buffer, offset // form.dtype.itemsize))
            self.started = self.ended + 1
            for index, result in zip(made, as_tuple(plan(*given)), strict=True):
                computed[index] = result
                if index >= 0 and type(deferred := memories[index]) is Deferred:
                    deferred.become(result)
            self.ended = self.started
            for index in last_used:
                computed.pop(index, None)
                if index >= 0:
                    memories[index] = None  # Its block can serve a later result.


class Trace:
    """One fused call. See `Tracer` for what operations ask of it."""

    def __init__(self, capture: Capture | None, is_isolated: bool) -> None:
        self.capture = capture
        self.is_paused = False
        self.unfused_cost = self.fused_cost = 0.0
        self.own_cost = _CALLING
        """By estimate, in launches: its operations both ways, and the tracing of them."""
        self._is_isolated = is_isolated
        """Whether the function can do nothing to memory but through array operations."""
        self._pending: _Pending | None = None
        self._held_bytes = self._flushes = 0
        self._thread = threading.get_ident()
        self._lock = threading.RLock()

    def run(
        self, function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
    ) -> Any:
        try:
            OPEN_TRACES[self._thread] = self
            try:
                result = function(*arguments, **options)
                self.flush()
            except BaseException:
                self.flush()  # What it had asked for by then is done, as it would be unfused.
                raise
        finally:
            OPEN_TRACES.pop(self._thread, None)
        return result

    def defer(self, how: Recipe, values: Sequence[Any]) -> Any:
        """The results of an operation, or True for a store; None if it must run at once."""
        parts: list[Any] = [how]
        form = None
        for value in values:
            if type(value) is Array:
                parts.append(form := value._form)
            elif type(value) in SCALAR_TYPES or type(value) is Varying:
                parts.append(value.__class__)
            else:
                engine = engine_among(values)
                return self.defer(how, [operand(value, engine) for value in values])
        if form is None:
            return None
        engine, key = form.engine, tuple(parts)
        known = engine.fusion[Operations]
        if (operations := known.get(key)) is None:
            plain = [v.present_value if type(v) is Varying else v for v in values]
            operations = remember(known, key, operations_of(engine, how, plain), _MOST_OPERATIONS)
        if not operations:
            return None
        try:
            for slot, check in operations[0].formula.number_checks:
                if type(number := values[slot]) is Varying:
                    number.through(check)
                else:
                    check(number)
        except (OverflowError, ValueError):
            return None  # Run at once, it words the error.
        with self._lock:
            if self.is_paused:
                return None
            pending = self._pending
            if pending is None or self._is_full(pending) or pending.engine is not engine:
                self.flush()
                if self._has_lost():
                    return None
                pending = self._pending = _Pending(engine)
            if (operands := self._operands(pending, values)) is None:
                return None
            if operations[0].is_store:
                pending.steps.append((operations[0], operands[0][0], operands))
                return True
            results = []
            for operation in operations:
                results.append(result := operation.form.over(None))
                result._buffer = result._holder = deferred = Deferred(result)
                index = len(pending.memories)
                pending.memories.append(deferred)
                pending.known[id(deferred)] = (index, 0)
                pending.steps.append((operation, index, operands))
        return result if len(results) == 1 else tuple(results)

    def _is_full(self, pending: _Pending) -> bool:
        """A loop is cut at a like place each time, so that its pieces have the same kernels."""
        count = len(pending.steps)
        if self._held_bytes > _MOST_HELD_BYTES or pending.launches is not None:
            return True
        if count < MOST_STEPS // 4 or not pending.steps[-1][0].is_store:
            return count >= MOST_STEPS
        stores = (step[0] for step in reversed(pending.steps) if step[0].is_store)
        last = next(stores)
        return count >= MOST_STEPS // 2 or next(stores, last).shape != last.shape

    def _has_lost(self) -> bool:
        """End the trace if the function reads its data so often that tracing only costs time."""
        is_captured = self.capture and self.capture.needs_trace
        has_paid = self.unfused_cost >= self.fused_cost + self.own_cost
        if self._flushes < _TRIAL_FLUSHES or has_paid or is_captured:
            return False
        self.is_paused = True
        OPEN_TRACES.pop(self._thread, None)
        return True

    def _operands(self, pending: _Pending, values: Sequence[Any]) -> tuple[Any, ...] | None:
        operands: list[Any] = []
        for value in values:
            if type(value) is not Array:
                operands.append(len(pending.numbers))
                pending.numbers.append(value)
                continue
            start = value._offset * value._form.dtype.itemsize
            if (known := pending.known.get(id(value._buffer))) is None:
                if isinstance(value._buffer, Deferred) or not (
                    self._is_isolated or is_private(value)
                ):
                    return None  # A bound launch or the host could use the memory at any time.
                pending.memories.append(value)
                known = pending.known[id(value._buffer)] = (len(pending.memories) - 1, start)
            operands.append((known[0], start - known[1]))
        return tuple(operands)

    def flush(self) -> None:
        """Run what has been deferred."""
        if self._pending is None:
            return
        with self._lock:
            if (pending := self._pending) is None or self.is_paused:
                return
            try:
                self.is_paused = True
                if pending.launches is None:
                    pending.launches = self._launches(pending) if pending.steps else []
                pending.run(pending.launches)
                self._pending, self._held_bytes = None, 0
            except Exception:
                self._pending = None  # Trying again would only raise again.
                raise
            finally:
                self.is_paused = False
        if pending.failure:
            message = f"a fused kernel failed, so its operations run one by one: {pending.failure}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _launches(self, pending: _Pending) -> list[Launch]:
        window, known = pending.window(), pending.engine.fusion[Schedules]
        count = len(window.steps)
        if (found := known.get(window)) is None:
            try:
                found = schedule(window)
            except Error as error:
                found, pending.failure = unmerged(window), str(error)
            known.add(window, found, count)
            self.own_cost += count * _SCHEDULING
        self.unfused_cost += found.unfused_cost
        self.fused_cost += found.cost
        self.own_cost += count * _DEFERRING + _FLUSHING
        self._flushes += 1
        launches: list[Launch] = found.launches
        return launches

    def flush_for_other_thread(self, arrays: Sequence[Any]) -> None:
        """An isolated function cannot tell a thread of its stores, but may leave it a result."""
        buffers = [array._buffer for array in arrays if type(array) is Array]
        if self._is_isolated and Deferred not in map(type, buffers):
            return
        with self._lock:
            known = self._pending.known if self._pending else {}
            if not any(id(buffer) in known for buffer in buffers):
                return
            own = OPEN_TRACES.get(thread := threading.get_ident())
            try:
                OPEN_TRACES[thread] = self  # The launches are this call's.
                self.flush()
            finally:
                if own:
                    OPEN_TRACES[thread] = own
                else:
                    del OPEN_TRACES[thread]

    def allocated(self, array: Array) -> None:
        self._held_bytes += array._buffer.nbytes
        if self.capture:
            self.capture.allocated(array)

    def uploaded(self, array: Array, host: HostArray) -> None:
        if self.capture:
            self.capture.uploaded(array, host)

    def launcher(self, kernel: Kernel, arrays: Sequence[Array]) -> Callable[..., None]:
        self.flush()
        return self.capture.launcher(kernel, arrays) if self.capture else kernel.__call__

    def host_step(self, action: Callable[..., None], arrays: Sequence[Array]) -> None:
        self.flush()
        try:
            del OPEN_TRACES[self._thread]
            if not (self.capture and self.capture.is_dry):
                action(*arrays)
        except Exception:
            self.read()  # The function may catch it, and so learn of the data.
            raise
        finally:
            OPEN_TRACES[self._thread] = self
        if self.capture:
            self.capture.host_step(action, arrays)

    def read(self) -> None:
        self.flush()
        if self.capture:
            self.capture.refuse(
                "it reads an array's elements in Python, or a size that they decide"
            )

    def share(self) -> None:
        self.flush()
        self._is_isolated = False
        if self.capture:
            self.capture.refuse("it gives an array's memory to a buffer, a kernel or the host")
