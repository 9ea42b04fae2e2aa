"""What holds only until some memory is next written, and saves a launch or a wait until then.

Both kinds need memory that `is_private`: every write to that is then a launch, which first calls
`before_write`. An engine's lock is held from that call until the launch is in the queue, and by
a launch that may read an element, so that no other thread can move the element meanwhile.
"""

from __future__ import annotations

import functools
import weakref
from typing import TYPE_CHECKING, TypedDict

from cffi_cl._base.containers import remember
from cffi_cl.array._core.array import Form, is_private, owner_of, view_as
from cffi_cl.array._core.fused_calls import OPEN_TRACES

if TYPE_CHECKING:
    from cffi_cl._memory.buffer import Buffer
    from cffi_cl._memory.host.ndarrays import HostArray
    from cffi_cl.array._object.array_object import Array


class Measures(TypedDict, total=False):
    count: int
    """How many elements of a mask are true."""
    reach: int
    """How far an index reaches."""
    repeats: tuple[int, Array]
    """Which indices a later one repeats, after the extent of the axis that they were for."""
    page: tuple[int, HostArray]
    """The bytes around the element that was read last, after where they start."""


# An element keeps its whole array's memory, so few may do that, and none for the largest arrays.
_MOST_ELEMENTS = 32
_LARGEST_SOURCE = 256 << 20
_MOST_MEASURES = 64


class _Element(weakref.ref["Array"]):
    """Found by its own identity, as an array has no hash."""

    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


ELEMENTS: set[_Element] = set()
"""The live results of `a[i]` that are still in the memory of `a`."""

MEASURES: dict[int, tuple[weakref.ref[Array], dict[tuple[weakref.ref[Form], int], Measures]]] = {}
"""By a buffer's identity, the array that has it, and what is known of each of its views."""


def element(x: Array, form: Form, offset: int) -> Array:
    """A value, as in NumPy, which later writes leave alone. Most die before there is one."""
    value = view_as(x, form, offset)
    owner = value._holder
    if OPEN_TRACES or owner is None or owner._form.nbytes > _LARGEST_SOURCE:
        return value.copy()
    if len(ELEMENTS) >= _MOST_ELEMENTS:
        copy_elements()
    with form.engine.lock:
        if is_private(owner):
            ELEMENTS.add(_Element(value, ELEMENTS.discard))
            return value
    return value.copy()


def copy_elements(buffer: Buffer | None = None) -> None:
    """Give memory of their own to the elements in a buffer, by default in any."""
    for reference in ELEMENTS.copy():
        value = reference()
        if value is not None and (buffer is None or buffer is value._buffer):
            engine = value._form.engine
            with engine.lock:
                if reference in ELEMENTS and not engine.queue.closed:
                    _move_out(value)
                ELEMENTS.discard(reference)


def _move_out(value: Array) -> None:
    form = value._form
    own = form.empty()
    # Two blocks of a pool need none of the checks of `copy_to`, which would double the time.
    blocks = (value._buffer._argument.handle, own._buffer._argument.handle)
    ranges = (value._offset * form.nbytes, 0, form.nbytes)
    form.engine.queue._submitter.submit("clEnqueueCopyBuffer", (*blocks, *ranges))
    # One statement, so that no interrupt leaves it half moved.
    value._buffer, value._offset, value._holder = own._buffer, 0, own


def in_own_memory(x: Array) -> Array:
    """`x`, which from now on stays where it is."""
    if ELEMENTS and x._form.role == "scalar":
        copy_elements(x._buffer)
    return x


def measures_of(x: Array) -> Measures:
    """Where to note what a wait has told of its elements. A write to them drops the notes."""
    if OPEN_TRACES:  # A replay may be given other elements.
        return {}
    # A write by another thread is either in the queue by now, or yet to call `before_write`.
    with x._form.engine.lock:
        owner = owner_of(x)
        if owner is None or not is_private(owner) or x._form.role == "scalar":
            return {}
        entry = MEASURES.get(key := id(x._buffer))
        if entry is None or entry[0]() is not owner:
            dying = weakref.ref(owner, functools.partial(MEASURES.pop, key))
            entry = remember(MEASURES, key, (dying, {}), _MOST_MEASURES)
        place = (weakref.ref(x._form), x._offset)  # A form would keep its queue alive.
        return entry[1].get(place) or remember(entry[1], place, Measures(), _MOST_MEASURES)


def reaching(index: Array, reach: int) -> Array:
    """A new array of indices, noted to be from `~reach` to `reach`, so that no use of it waits."""
    measures_of(index)["reach"] = reach
    return index


def is_known_within(index: Array, extent: int) -> bool:
    """Whether indices are known to fit an axis, by their own measure or by their whole array's."""
    if measures_of(index).get("reach", extent) < extent:
        return True
    whole = owner_of(index)
    is_part = whole is not None and whole is not index and whole._form.dtype == index._form.dtype
    return is_part and is_known_within(whole, extent)  # type: ignore[arg-type]


def before_write(buffer: Buffer) -> None:
    """Call it with the engine's lock. Handing memory out counts as a write."""
    MEASURES.pop(id(buffer), None)
    if ELEMENTS:
        copy_elements(buffer)
