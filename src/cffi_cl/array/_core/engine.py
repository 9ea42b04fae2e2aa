"""What the arrays of one queue share: a pool, kernels, and the plans of their operations."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from cffi_cl._base.containers import Attachments, remember
from cffi_cl._driver import quirks
from cffi_cl._generated.constants import CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.host.dtypes import DType, parse_type
from cffi_cl._program.kernel import Kernel
from cffi_cl._program.program import Program
from cffi_cl._program.signature import CType, Parameter, Signature
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.defaults import default_queue
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._core import dtypes, unwritten
from cffi_cl.array._core.array import BaseArray, Form, Role
from cffi_cl.array._core.default_queue import checked_queue, chosen_queue
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._core.pool import LARGEST_SMALL, FreeList, MemoryPool
from cffi_cl.array._core.tuning import Tuning
from cffi_cl.errors import UnsupportedError

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

__all__ = ["default_device", "memory_pool"]

Plan: TypeAlias = "Callable[..., Any]"
"""Runs one operation on operands of known forms, and returns its results."""

_Result = TypeVar("_Result")

_SMALLEST_GROUP = 16
_MOST_ENTRIES = 16384
"""A triangular loop meets a few new forms and plans at each of thousands of steps."""
_MOST_PROGRAMS = 1024


class _GroupTooLarge(Exception):
    """A kernel can have a lower limit than its device."""


class Programs(dict[str, Program]):
    """A context's array programs, by source."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # No warnings: PoCL prints their count, and about generated code they tell users nothing.
        self._options = ["-w"]
        self._defines = {"XP_INLINE": "static inline __attribute__((always_inline))"}
        if quirks.NO_INLINED_STRUCTS in context._state.quirks:
            self._defines["XP_INLINE"] = "static"
            self._options.append("-fno-inline")
        # A branch that is never taken, and that no compiler can remove.
        branch = "if (get_work_dim() > 99) mem_fence(CLK_GLOBAL_MEM_FENCE);"
        loses_copies = quirks.LOST_STRUCT_COPIES in context._state.quirks
        self._defines["XP_NEW_BLOCK"] = branch if loses_copies else ";"
        if quirks.LOADS_PAST_LOOP in context._state.quirks:
            # It adds zero, but the compiler takes the sum to differ between work-items.
            group = "(get_group_id(axis) + get_local_id(axis) / get_local_size(axis))"
            self._defines["get_group_id(axis)"] = group
        if all(d.single_fp_config & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT for d in context.devices):
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")

    def __missing__(self, source: str) -> Program:
        program = Program(self._context, source, options=self._options, defines=self._defines)
        return remember(self, source, program, _MOST_PROGRAMS)


class Engine:
    def __init__(self, queue: Queue) -> None:
        # The layer's one upward import: the class is built on the operations that make arrays.
        from cffi_cl.array._object.array_object import Array

        if not queue._submitter.queue_state.in_order:
            raise ValueError("arrays need an in-order queue: each operation follows the last")
        context = queue.context
        self.queue, self.new_array = queue, functools.partial(object.__new__, Array)
        self.tuning = Tuning.of(queue.device)
        self.rules = self.tuning.rules
        self.pool = MemoryPool(queue)
        self.plans: dict[tuple[Any, ...], Plan] = {}
        self.exposed: dict[object, int] = {}
        """By token, the identity of each buffer that the host can see without asking."""
        self.views: dict[tuple[Any, ...], Form] = {}
        """By form and basic index, wherever that starts, the form that it selects."""
        self.plan_makers: dict[tuple[Any, ...], Callable[..., Plan]] = {}
        """By all that a kernel's source depends on, what makes its plan for any extents."""
        self.lock = threading.RLock()
        """Held for each launch: see `unwritten`."""
        self.fusion = Attachments()
        """What fused calls keep for later ones."""
        self._forms: dict[tuple[Any, ...], Form] = {}
        self._live_forms = weakref.WeakValueDictionary[tuple[Any, ...], Form]()
        self._programs = context._attached.attach(Programs(context))
        context._state.caches.add(self)

    def clear(self) -> None:
        """Let go of all that can be made again."""
        self.pool.clear()
        self.plans.clear()
        self.views.clear()
        self.plan_makers.clear()
        self.fusion.clear()
        self._forms.clear()
        self._programs.clear()

    @property
    def wide_group(self) -> int:
        """Twice the usual work-group if the device allows, for work that cannot be parted."""
        device, twice = self.queue.device, 2 * self.tuning.group
        most = min(device.max_work_group_size, device.max_work_item_sizes[0])
        return twice if twice <= most else self.tuning.group

    def has_atomics(self, itemsize: int) -> bool:
        is_extended = "cl_khr_int64_base_atomics" in self.queue.device.extensions
        return itemsize == 4 or (itemsize == 8 and is_extended and self.rules.has_int64)

    def check(self, dtype: DType) -> None:
        if not self.rules.has(dtype):
            extension = "cl_khr_fp64" if dtypes.is_double(dtype) else "cles_khr_int64"
            raise UnsupportedError(
                f"this needs {dtype}, which {self.queue.device.name} does not have ({extension}). "
                f"Ask for {self.rules.fit(dtype)}, with dtype= or .astype(), if that holds your "
                "values: converting can round or wrap them."
            )

    def form(
        self, dtype: DType, shape: Ints, strides: Ints | None = None, role: Role = "writable"
    ) -> Form:
        """Equal forms are nearly always one object, so that plans are found by identity."""
        # Structs of one layout compare equal, whatever they are called.
        key = (dtype, shape, strides, role, dtype.names and id(dtype))
        if (form := self._forms.get(key)) is None:
            self.check(dtype)
            new = Form(self, dtype, shape, strides, role)
            # A form that has left the cache is found again for as long as anything uses it.
            form = self._live_forms.setdefault((dtype, shape, new.strides, role, key[4]), new)
            remember(self._forms, key, form, _MOST_ENTRIES)
        return form

    def result_form(self, dtype: DType, shape: Ints) -> Form:
        return self.form(dtype, shape, None, "writable" if shape else "scalar")

    def empty(self, dtype: DType, shape: Ints) -> Array:
        return self.form(dtype, shape).empty()

    def new_block(self, free_list: FreeList) -> Buffer:
        """For when the pool has none. A dead array's may be held only by one of its elements."""
        if unwritten.ELEMENTS and free_list.nbytes > LARGEST_SMALL:
            unwritten.copy_elements()
            with contextlib.suppress(IndexError):
                return free_list.take().buffer
        return Buffer(self.queue.context, free_list.nbytes)

    def add_view(self, key: tuple[Any, ...], form: Form) -> Form:
        return remember(self.views, key, form, _MOST_ENTRIES)

    def add_plan_maker(
        self, key: tuple[Any, ...], make: Callable[..., Plan]
    ) -> Callable[..., Plan]:
        return remember(self.plan_makers, key, make, _MOST_PROGRAMS)

    def add_plan(self, key: tuple[Any, ...], make: Callable[[], Plan]) -> Plan:
        return self.keep_plan(key, self.fitting(make))

    def keep_plan(self, key: tuple[Any, ...], plan: Plan) -> Plan:
        return remember(self.plans, key, plan, _MOST_ENTRIES)

    def kernel(
        self, source: str, name: str, local_size: Ints, parameters: Iterable[DType | None]
    ) -> Kernel:
        """Call it through `fitting`. Among the `parameters`, None is a pointer."""
        program, device = self._programs[source], self.queue.device
        signatures = program._built.signatures
        if signatures[name].parameters[0].form == "unknown":  # A driver need not say.
            signatures[name] = Signature(name, tuple(map(_parameter, parameters)))
        kernel = program[name]
        is_known = math.prod(local_size) == 1 or quirks.UNDERSTATED_GROUP_SIZE in device.quirks
        if not is_known and math.prod(local_size) > kernel.work_group_info(device).size:
            raise _GroupTooLarge
        return kernel

    def fitting(self, attempt: Callable[[], _Result]) -> _Result:
        """Call `attempt` with smaller work-groups until the kernels that it builds allow them."""
        while self.tuning.group >= _SMALLEST_GROUP:
            try:
                return attempt()
            except _GroupTooLarge:
                self.tuning = self.tuning._replace(group=self.tuning.group // 2)
        raise UnsupportedError(f"arrays need work-groups of {_SMALLEST_GROUP}, above this device's")

    def expose(self, buffer: Buffer, through: object) -> None:
        """Note that the host can see a buffer's memory for as long as `through` lives."""
        self.exposed[weakref.ref(through, self.exposed.pop)] = id(buffer)

    def is_exposed(self, array: BaseArray) -> bool:
        return id(array._buffer) in self.exposed.copy().values()

    def wait_if_exposed(self, arrays: Sequence[BaseArray]) -> None:
        """The host may look at such memory as soon as an operation returns, as with NumPy."""
        if any(map(self.is_exposed, arrays)):
            self.queue.finish()


def _parameter(dtype: DType | None) -> Parameter:
    if dtype is None or not (parsed := parse_type(name := dtypes.c_name(dtype))):
        return Parameter("", "?", "unknown")
    return Parameter("", name, "value", CType.built_in(*parsed))


_default: weakref.ref[Engine] | None = None


def engine_of(device: Queue | None) -> Engine:
    """The engine of a queue, or of the one that the process has by default."""
    global _default
    if device is None and (device := chosen_queue()) is None:
        engine = _default() if _default else None
        if engine is None or engine.queue.closed:
            _default = weakref.ref(engine := engine_of(default_queue()))
        return engine
    if engine := checked_queue(device)._attached.find(Engine):
        return engine
    about = device.device
    if not quirks.is_tested(about.platform.name, about.driver_version, about.name):
        from cffi_cl.array._self_check import check_once  # It uses the whole layer.

        check_once(about)
    return device._attached.attach(Engine(device))


def engine_in(forms: Sequence[Form | None], default: Engine) -> Engine:
    """The one that the forms share. It raises if their queues differ."""
    engines = [form.engine for form in forms if form] or [default]
    for engine in engines:
        if engine is not engines[0] and engine.queue != engines[0].queue:
            raise ValueError(
                f"the arrays belong to different queues, {engines[0].queue!r} and "
                f"{engine.queue!r}. Move one with a.to_device(b.device). If a library made it, "
                "call that inside `with xp.using(queue)`."
            )
    return engines[0]


def default_device() -> Queue:
    """The queue of arrays that are given none. Unless one was chosen, it is on the best device."""
    return engine_of(None).queue


def memory_pool(device: Queue | None = None) -> MemoryPool:
    """The pool that the arrays of a queue draw on."""
    return engine_of(device).pool
