"""Where an array's elements are. Everything below the `Array` class works on this much of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._core.fused_calls import OPEN_TRACES, Deferred, after_allocation
from cffi_cl.array._core.layout import Ints, may_meet, reach
from cffi_cl.array._core.pool import Lease

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from cffi_cl.array._core.engine import Engine
    from cffi_cl.array._object.array_object import Array

Role: TypeAlias = Literal["writable", "read-only", "scalar", "positions"]
"""A scalar is a 0-d result. NumPy's cannot change, so `+=` on one makes a new one.
Positions have no memory: each element is its own offset."""


class Form:
    """All about an array but its address. A plan holds for any operands of the same forms."""

    def __init__(
        self, engine: Engine, dtype: DType, shape: Ints, strides: Ints | None, role: Role
    ) -> None:
        """Without `strides` it is in C order. An axis of size 1 gets a stride of 0."""
        self.engine, self.plans, self.views = engine, engine.plans, engine.views
        self._new_array: Callable[[], Array] = engine.new_array
        steps: Ints = ()
        size, is_contiguous, axis = 1, True, len(shape)
        if 0 in shape:
            strides = None
        while axis:
            extent = shape[axis := axis - 1]
            step = 0 if extent == 1 else size if strides is None else strides[axis]
            if step != size and extent != 1:
                is_contiguous = False
            steps = (step, *steps)
            size *= extent
        self.dtype, self.shape, self.strides, self.role = dtype, shape, steps, role
        self.size, self.nbytes, self.is_contiguous = size, size * dtype.itemsize, is_contiguous
        self.reach = reach(shape, steps) if size else (0, 0)
        """The range of elements that it touches, from its first."""
        if is_contiguous:
            self._free_list = engine.pool._free_list(self.nbytes)
            _, self._take, self._give_back = self._free_list

    def empty(self) -> Array:
        """A new array of this contiguous form, from the pool."""
        try:
            buffer = self._take().buffer
        except IndexError:
            buffer = self.engine.new_block(self._free_list)
        array = self._new_array()
        array._form = self
        array._offset = 0
        # One statement, so that no interrupt leaves a lease without its buffer.
        array._buffer = (lease := Lease(array, self._give_back)).buffer = buffer
        array._holder = lease
        if OPEN_TRACES:
            after_allocation(array)
        return array

    def of_view(self, shape: Ints, strides: Ints | None, role: Role | None = None) -> Form:
        role = role or ("writable" if self.role == "scalar" else self.role)
        return self.engine.form(self.dtype, shape, strides, role)

    def over(self, buffer: Any, offset: int = 0, holder: object = None) -> Array:
        array = self._new_array()
        array._form, array._buffer, array._offset, array._holder = self, buffer, offset, holder
        return array


class BaseArray:
    """The memory of an `Array`, without its operations."""

    __slots__ = ("__weakref__", "_buffer", "_form", "_holder", "_offset")
    _form: Form
    _buffer: Buffer
    """Untyped. None for positions, and a `Deferred` until a fused call has computed it."""
    _offset: int
    _holder: Any
    """What keeps the buffer out of the pool: a `Lease`, its holder, or the array that has one."""

    @property
    def _engine(self) -> Engine:
        return self._form.engine


def is_array(value: object) -> TypeIs[Array]:
    """`Array` is the only direct subclass, and the modules that it is built on cannot import it."""
    return isinstance(value, BaseArray)


def owner_of(array: Array) -> Array | None:
    """The array that has the memory from the pool; None if the pool has no claim on it."""
    holder: Array | None = array._holder
    return holder if holder is None or isinstance(holder, BaseArray) else array


def viewable(x: Array) -> Array:
    """`x`, or a copy if it is a scalar: a value does not change with what is made from it."""
    return x.copy() if x._form.role == "scalar" else x


def view(
    x: Array, shape: Ints, strides: Ints | None, shift: int = 0, role: Role | None = None
) -> Array:
    """Other elements of the same memory. `shift` is from the first element of `x`."""
    if role is None:
        x = viewable(x)
    return view_as(x, x._form.of_view(shape, strides, role), x._offset + shift)


def view_as(x: Array, form: Form, offset: int) -> Array:
    # Without `form.over`, and mostly without `owner_of`: the calls are a fifth of a slice's time.
    result, buffer, holder = form._new_array(), x._buffer, x._holder
    result._form = form
    result._buffer = buffer
    result._offset = offset
    result._holder = x if type(holder) is Lease else owner_of(x)
    if isinstance(buffer, Deferred):
        buffer.add(result)
    return result


def is_private(array: Array) -> bool:
    """Whether only array operations can reach its memory: no kernel or buffer has been given it."""
    holder = array._holder
    return type(holder._holder if isinstance(holder, BaseArray) else holder) is Lease


def byte_range(array: Array) -> tuple[int, int]:
    form = array._form
    low, high = form.reach
    size, start = form.dtype.itemsize, array._offset
    return (start + low) * size, (start + high) * size


def overlap(first: Array, second: Array) -> bool:
    """Whether two arrays may have a byte in common."""
    if first._buffer is not second._buffer and first._holder is not None is not second._holder:
        return False  # Two blocks of a pool.
    if first._buffer is None or second._buffer is None:
        return False
    if first._buffer is second._buffer:
        (start, stop), (other_start, other_stop) = byte_range(first), byte_range(second)
        if start >= other_stop or other_start >= stop:
            return False
        one, other = first._form, second._form
        distance = second._offset - first._offset
        is_alike = one.dtype.itemsize == other.dtype.itemsize
        return not is_alike or may_meet(one.strides, other.strides, distance)
    if isinstance(first._buffer, Deferred) or isinstance(second._buffer, Deferred):
        return False
    ours, theirs = first._buffer._argument, second._buffer._argument
    if ours.root == theirs.root:
        return ours.overlaps(*byte_range(first), theirs, *byte_range(second))
    # The host's memory may be a block of the device's that went out through DLPack.
    is_one_wrapped = ours.root is None or theirs.root is None
    return is_one_wrapped and all(map(first._form.engine.is_exposed, (first, second)))


def may_share(first: Array, second: Array) -> bool:
    """As `overlap`, for any views of two arrays that have memory."""
    return first._buffer._argument.root == second._buffer._argument.root or overlap(first, second)


def coincide(first: Array, second: Array) -> bool:
    """Whether each element of one is at the same place as that of the other."""
    if first._buffer is not second._buffer or first._offset != second._offset:
        return False
    ours, theirs = first._form, second._form
    return (ours.dtype, ours.shape, ours.strides) == (theirs.dtype, theirs.shape, theirs.strides)


def apart(source: Array, target: Array) -> Array:
    """`source`, or a copy of it if writing `target` could change elements not yet read."""
    if source._form.role == "scalar":  # One that is in the target's memory leaves before a write.
        return source
    return source.copy() if overlap(source, target) and not coincide(source, target) else source
