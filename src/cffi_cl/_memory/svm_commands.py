"""Copies, fills and migrations of shared memory, in a queue's order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from cffi_cl._driver import quirks
from cffi_cl._driver.calls import NULL
from cffi_cl._generated.constants import CL_MIGRATE_MEM_OBJECT_HOST
from cffi_cl._memory.commands.command import Command, Step
from cffi_cl._memory.commands.fill import pattern_of, shortest_period
from cffi_cl._memory.commands.splitting import spans
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.storage import Storage, kind_of
from cffi_cl._memory.svm import Allocation, DeviceMemory, SharedArray, is_shared, storage_of
from cffi_cl._memory.transfer.host_copies import copy_in_turn, with_array
from cffi_cl._memory.transfer.host_hazards import note_host_write, note_written
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._runtime.submission.submitter import Submitter

if TYPE_CHECKING:
    from numpy.typing import NDArray

Shared: TypeAlias = "HostArray | DeviceMemory"


def svm_copy(
    queue: Queue,
    dest: NDArray[Any] | DeviceMemory,
    source: NDArray[Any] | DeviceMemory,
    *,
    wait_for: WaitFor = (),
) -> None:
    """Copy to, from or within shared memory in a queue's order, and wait.

    Parameters
    ----------
    queue
        The copy follows the commands that are already in this queue.
    dest, source
        Arrays or `DeviceMemory` of one shape and dtype, which must not overlap. At least one comes
        from `svm_empty`, `usm_empty` or `usm_device_empty`. `dest` must be contiguous.
    wait_for
        An event, or several, that must end first.

    Examples
    --------
    >>> shared = cl.svm_empty(context, 3, np.int64)
    >>> cl.svm_copy(queue, shared, np.arange(3))
    >>> shared.tolist()
    [0, 1, 2]
    """
    submitter = _submitter(queue, dest, source)
    enqueue_svm_copy(queue, dest, source, wait_for=submitter.before_wait(wait_for)).wait()


def enqueue_svm_copy(
    queue: Queue,
    dest: NDArray[Any] | DeviceMemory,
    source: NDArray[Any] | DeviceMemory,
    *,
    wait_for: WaitFor = (),
) -> Event:
    """Start an `svm_copy`, and return its event. Leave both sides alone until that is done."""
    submitter = _submitter(queue, dest, source)
    dest, source = (
        m if isinstance(m, DeviceMemory) else ndarrays.as_array(m)[0] for m in (dest, source)
    )
    ndarrays.check_same_dtype(ndarrays.native(source.dtype), dest.dtype)
    if source.shape != dest.shape:
        raise ValueError(f"the source has shape {source.shape} and the destination {dest.shape}")
    if not isinstance(given := source, DeviceMemory):
        source = given if ndarrays.is_plain(given) else ndarrays.empty(given.shape, dest.dtype)
        wait_for = copy_in_turn(submitter, source, given, wait_for)
    if not isinstance(dest, DeviceMemory):
        note_written(submitter.context_state, dest)
    reads, writes = _storage(source), _writable(dest)
    if reads.overlaps(0, reads.nbytes, writes, 0, writes.nbytes):
        raise ValueError("the source and the destination overlap")
    is_usm = "usm" in (reads.kind.form, writes.kind.form)
    function = "clEnqueueMemcpyINTEL" if is_usm else "clEnqueueSVMMemcpy"
    steps = [(function, (False, writes.handle, reads.handle, reads.nbytes))] * bool(reads.nbytes)
    hosts = [memory for memory in (dest, source) if not isinstance(memory, DeviceMemory)]
    event = with_array(submitter, Command(steps, [reads], [writes]), wait_for, *hosts)
    if not isinstance(dest, DeviceMemory):
        note_host_write(submitter, dest, event)
    return event


def enqueue_svm_fill(
    queue: Queue, dest: NDArray[Any] | DeviceMemory, value: object, *, wait_for: WaitFor = ()
) -> Event:
    """Set each element of shared memory to a value, and return the event without waiting.

    Parameters
    ----------
    queue, wait_for
        As in `svm_copy`.
    dest
        A result of `svm_empty`, `usm_empty` or `usm_device_empty`, or a contiguous slice of one.
    value
        A value for every element, or a sequence for every row.
    """
    submitter, storage = _submitter(queue, dest), _writable(dest)
    pattern = shortest_period(pattern_of(value, dest.dtype, dest.shape))
    if storage.kind.alignment % (len(pattern) or 1):
        raise ValueError(f"a device cannot repeat {len(pattern)} bytes here; assign to the array")
    function = "clEnqueueMemFillINTEL" if storage.kind.form == "usm" else "clEnqueueSVMMemFill"
    steps = [
        (function, (storage.handle + at, pattern, len(pattern), nbytes))
        for at, nbytes in spans(0, storage.nbytes)
    ]
    return Command(steps, (), [storage]).enqueue(submitter, wait_for)


def enqueue_svm_migrate(
    queue: Queue,
    memory: NDArray[Any] | DeviceMemory,
    *,
    to_host: bool = False,
    wait_for: WaitFor = (),
) -> Event:
    """Start moving shared memory to where it will be used, and return the event. This is a hint.

    Parameters
    ----------
    queue
        A queue of the device to move it to.
    memory
        A result of `svm_empty`, `usm_empty` or `usm_device_empty`, or a contiguous slice of one.
    to_host
        Move it to the host instead.
    wait_for
        An event, or several, that must end first.
    """
    submitter, storage = _submitter(queue, memory), _storage(memory)
    flags = CL_MIGRATE_MEM_OBJECT_HOST * to_host
    step: Step = ("clEnqueueSVMMigrateMem", (1, [storage.handle], [storage.nbytes], flags))
    is_needed = storage.nbytes > 0 and quirks.MIGRATION_CRASHES not in submitter.device.quirks
    if storage.kind.form == "usm":
        step = ("clEnqueueMigrateMemINTEL", (storage.handle, storage.nbytes, flags))
        # Intel's CPU runtime refuses the call, and has nowhere to move the memory to.
        is_needed = is_needed and not submitter.device.shares_host_memory
    return Command([step] * is_needed, [storage]).enqueue(submitter, wait_for)


def _submitter(queue: Queue, *memories: Shared) -> Submitter:
    submitter = None
    for m in memories:
        owner = m._argument.owner if isinstance(m, DeviceMemory) else ndarrays.base_of(m)
        if isinstance(owner, Allocation):
            submitter = submitter_of(queue, owner.context_state, "shared memory")
    if submitter is None:
        raise TypeError("expected an array from svm_empty(), usm_empty() or usm_device_empty()")
    return submitter


def _storage(memory: Shared) -> Storage:
    if isinstance(memory, DeviceMemory):
        return memory._argument
    if is_shared(memory):
        return memory._argument if isinstance(memory, SharedArray) else storage_of(memory)
    if not ndarrays.is_plain(memory):
        raise ValueError("the destination must be C-contiguous and in native byte order")
    kind = kind_of(None, "host", access="rw" if memory.flags.writeable else "r")
    storage = Storage(ndarrays.pointer_to(memory) if memory.size else NULL, kind, memory.nbytes)
    storage.offset = ndarrays.address_range(memory)[0]
    return storage


def _writable(memory: Shared) -> Storage:
    storage = _storage(memory)
    if storage.kind.access == "r":
        raise ValueError("the destination is read-only")
    return storage
