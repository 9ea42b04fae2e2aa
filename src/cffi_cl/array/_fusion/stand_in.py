"""The arrays that a fused function is given, and that its operations give."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.expression import SCALAR_TYPES, Node, scalar_leaf
from cffi_cl.array._compiler.operations import of_ufunc
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.array_object import Array
from cffi_cl.array._functions.operators import Operator, forward, power, reflected

if TYPE_CHECKING:
    from cffi_cl.array._fusion.tracing import Trace

STEPS: dict[tuple[Any, ...], Any] = {}
"""The result of each recipe and operands that can go on in the same kernel. A trace fills it."""


def _of_real(name: str) -> Any:
    return property(lambda self: getattr(self._real(), name))


def _traced(ufunc: np.ufunc) -> tuple[Operator, Operator]:
    """An operator and its reflection that look in `STEPS` before they go through `Trace.apply`.

    These five are most of a typical formula, and a small call takes 40% longer without this.
    """
    how = of_ufunc(ufunc)

    def make(slowly: Operator, is_reflected: bool) -> Operator:
        def operator(self: Any, other: Any) -> Any:
            trace = self._trace
            kind: Any = type(other)
            if kind is StandIn and other._trace is trace is not None:
                theirs = other._node
            elif kind in SCALAR_TYPES and trace:
                theirs = scalar_leaf(len(trace._values), kind)
            else:
                return slowly(self, other)
            step = (how, theirs, self._node) if is_reflected else (how, self._node, theirs)
            if (node := STEPS.get(step)) is None:
                return slowly(self, other)
            if kind is not StandIn:
                trace._values.append(other)
            return trace.deferred(node)

        return operator

    return make(forward(ufunc), False), make(reflected(ufunc), True)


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
