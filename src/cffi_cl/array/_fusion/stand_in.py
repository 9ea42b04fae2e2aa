"""The arrays that a fused function is given, and that its operations give."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._base.containers import remember
from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.expression import SCALAR_TYPES, Node
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.array_object import Array
from cffi_cl.array._functions.operators import Operator, forward, power, reflected

if TYPE_CHECKING:
    from cffi_cl.array._fusion.tracing import Trace

MOST_STEPS = 16384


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
                is_same = key[:2] == (self._node, other._node if kind is StandIn else kind)
                if is_same and type(result) is StandIn and result._node:
                    remember(steps, key, result._node, MOST_STEPS)
                return result
            trace._used |= node.slots
            result = StandIn()
            result._trace = trace
            result._array = None
            result._node = node
            return result

        return operator

    return make(forward(ufunc)), make(reflected(ufunc))


class StandIn(Array):
    """An array inside a fused call. Whatever needs its memory has it computed."""

    __slots__ = ("_array", "_node", "_trace")
    _trace: Trace | None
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
