"""What buffers, images and pipes have in common."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self, cast

from cffi_cl._base.implementation import CData
from cffi_cl._base.query import Query
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import MemQueries
from cffi_cl._memory.coherence.sub_buffer_copy import SubBufferCopy, check_has_handle
from cffi_cl._memory.commands.command import Command
from cffi_cl._memory.commands.mapping import check_access
from cffi_cl._memory.storage import Kind, Storage
from cffi_cl._runtime import notifications
from cffi_cl._runtime.context import Context, Member
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.properties import Properties, PropertyList
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._runtime.submission.submitter import Submitter
from cffi_cl._runtime.wrapper import closed
from cffi_cl.errors import MemObjectAllocationFailure

ACCESS_FLAGS = {"rw": c.CL_MEM_READ_WRITE, "r": c.CL_MEM_READ_ONLY, "w": c.CL_MEM_WRITE_ONLY}
_ON_DESTRUCTION = "clSetMemObjectDestructorCallback"
_COUNTED_BYTES = 4096
_ACCESS_BITS = sum(ACCESS_FLAGS.values())
_HOST_POINTER_BITS = c.CL_MEM_USE_HOST_PTR | c.CL_MEM_COPY_HOST_PTR


class MemoryObject(Member, MemQueries):
    """What `Buffer`, `Image` and `Pipe` have in common: each is a `cl_mem`.

    `MemoryObject.from_int_ptr` gives whichever of the three a handle is.
    """

    _CTYPE = "cl_mem"
    _NOUN = "MemObject"
    _CONTEXT_QUERY = ("clGetMemObjectInfo", c.CL_MEM_CONTEXT)
    _CLASSES: ClassVar[dict[int, type[MemoryObject]]] = {}
    __slots__ = ("_argument",)
    _argument: Storage
    _loan: list[bool] | None = None
    _is_block_lent = False

    def __init_subclass__(cls, types: tuple[int, ...] = ()) -> None:
        cls._CLASSES.update(dict.fromkeys(types, cls))

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        object_type = calls.query_value(api, "clGetMemObjectInfo", "cl_uint", raw, c.CL_MEM_TYPE)
        for module in ("buffer", "image", "pipe"):  # Each joins the table as it loads.
            importlib.import_module(f"cffi_cl._memory.{module}")
        if object_type not in cls._CLASSES:
            raise ValueError(f"{calls.address_of(raw):#x} is not a memory object")
        self = cls._CLASSES[object_type]._retained(cls._context_of(api, raw), raw)
        self._learn()
        return cast("Self", self)

    def _learn(self) -> None:
        """Find out from the driver what a constructor would have known."""
        raise NotImplementedError

    def _create_with(
        self, context: Context, function: str, properties: Properties, arguments: tuple[Any, ...]
    ) -> None:
        if properties is not None:
            function = f"{function}WithProperties"
            arguments = (PropertyList("cl_mem_properties", properties).to_c(), *arguments)
        self._create(context, function, arguments)

    def _store(self, kind: Kind, nbytes: int, borrowed: Any = None, is_new: bool = True) -> Storage:
        """Make its `Storage`. `borrowed` is memory that the handle depends on.

        Unless it `is_new`, dropping it frees nothing, so its size does not count.
        """
        storage = self._argument = Storage(self._handle, kind, nbytes, self._raw)
        if borrowed is not None:
            self._loan = []
            finalizer = (self._state, self._handle, borrowed, nbytes * is_new, self._loan)
            on_death(storage, _retire_borrower, *finalizer)
        elif not self._context._is_cpu:
            # A release may wait for the whole device, which a finalizer must not.
            on_death(storage, self._state.deferred.retire, self._handle, nbytes * is_new)
        elif is_new and nbytes >= _COUNTED_BYTES:  # The driver keeps it for pending commands.
            on_death(storage, self._state.deferred.retire, None, nbytes)
        return storage

    def close(self) -> None:
        """Give up the reference, without waiting. The memory lasts while anything else uses it.

        Leaving a `with` block, or dropping the object, does the same.
        """
        self._argument = closed(type(self).__name__)
        super().close()

    def _answer(self, query: Query[Any]) -> Any:
        is_about_parent = query.code in (c.CL_MEM_ASSOCIATED_MEMOBJECT, c.CL_MEM_OFFSET)
        # It has no storage while it is being adopted.
        copy = is_about_parent and hasattr(self, "_argument") and self._argument.mover
        if type(copy) is SubBufferCopy:
            if self._argument.kind.form != "buffer":
                check_has_handle(self._argument)
            is_offset = query.code == c.CL_MEM_OFFSET
            return copy.offset if is_offset else self._adopt(self._api, copy.parent.handle)
        return super()._answer(query)

    def _lend(self) -> None:
        check_has_handle(self._argument)
        if (block := self._argument.block) is not None:
            if not self._is_block_lent:  # Only the driver knows of others' sub-buffers and queues.
                notifications.when_destroyed(self, _ON_DESTRUCTION, lambda: block)
            self._is_block_lent = True
        elif self._loan is not None:
            self._loan[:] = [True]
        self._state.lend()

    def _submitter(self, queue: Queue) -> Submitter:
        return submitter_of(queue, self._context._state, "memory")

    def migrate(
        self, queue: Queue, *, to_host: bool = False, discard: bool = False, wait_for: WaitFor = ()
    ) -> None:
        """Start moving the memory to where it will be used. This is a hint, and does not wait.

        Parameters
        ----------
        queue
            A queue of the device to move it to.
        to_host
            Move it to the host instead.
        discard
            Its contents are no longer needed. They become undefined, and need not be moved.
        wait_for
            An event, or several, that must end first.
        """
        self._migration(to_host, discard).submit(self._submitter(queue), wait_for)

    def enqueue_migrate(
        self, queue: Queue, *, to_host: bool = False, discard: bool = False, wait_for: WaitFor = ()
    ) -> Event:
        """Do as `migrate` does, and return the command's event."""
        return self._migration(to_host, discard).enqueue(self._submitter(queue), wait_for)

    def _migration(self, to_host: bool, discard: bool) -> Command:
        flags = c.CL_MIGRATE_MEM_OBJECT_HOST * to_host
        flags |= c.CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED * discard
        storage = self._argument
        if quirks.MIGRATION_CRASHES in self._context._state.quirks:
            return Command(())
        return Command([("clEnqueueMigrateMemObjects", (1, [storage.handle], flags))], [storage])

    def add_destroyed_callback(self, callback: Callable[[], object]) -> None:
        """Call a function, on a thread of the library's, once the driver frees the memory."""
        notifications.when_destroyed(self, _ON_DESTRUCTION, callback)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is device memory; .read(queue) gives an array")


def _retire_borrower(
    state: ContextState, handle: CData, borrowed: object, nbytes: int, loan: list[bool]
) -> None:
    # A list lets go of its items last to first, so the handle goes before its memory.
    holding = [borrowed, handle]
    if loan:
        state.deferred.retire_on_return(
            handle, functools.partial(_is_last, state.api, handle), holding
        )
    else:
        state.deferred.retire(holding, nbytes)


def _is_last(api: Implementation, handle: CData) -> bool:
    count = calls.query_value(
        api, "clGetMemObjectInfo", "cl_uint", handle, c.CL_MEM_REFERENCE_COUNT
    )
    return bool(count == 1)


def memory_flags(access: str, flags: int) -> int:
    if access not in ACCESS_FLAGS:
        check_access(access)
    if not flags:
        return ACCESS_FLAGS[access]
    if flags & _HOST_POINTER_BITS:
        raise ValueError("USE_HOST_PTR and COPY_HOST_PTR are spelled wrap() and copy_of()")
    return flags if flags & _ACCESS_BITS and access == "rw" else flags | ACCESS_FLAGS[access]


def access_of(flags: int) -> str:
    return "r" if flags & c.CL_MEM_READ_ONLY else "w" if flags & c.CL_MEM_WRITE_ONLY else "rw"


def check_size(context: Context, nbytes: int) -> None:
    if nbytes > context.max_mem_alloc_size:
        raise MemObjectAllocationFailure(
            f"{nbytes} bytes is above the device's limit for one allocation, "
            f"{context.max_mem_alloc_size} bytes (max_mem_alloc_size). Split the data."
        )
