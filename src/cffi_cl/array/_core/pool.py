"""Keeps the memory of dead arrays for new ones. Each in-order queue has a pool of its own.

A block can be reused at once: what is still pending on it was enqueued earlier on the same queue.
"""

import contextlib
import functools
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.commands.fill import fill_command
from cffi_cl._memory.storage import UNWRITTEN
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.submission.submitter import UNLISTED
from cffi_cl.array._core.layout import divide_up, power_of_two_from

__all__ = ["MemoryPool"]

_SMALLEST = 512
LARGEST_SMALL = 4 << 20
_FREE_LIST_BYTES = 32 << 20
_MOST_BLOCKS = 256


class Lease(weakref.ref[Any]):
    """Held by what uses a block. When that dies, the callback puts the lease on a free list."""

    __slots__ = ("buffer",)
    buffer: Buffer


class FreeList(NamedTuple):
    """The idle blocks of one size. `take` raises `IndexError` if there is none."""

    nbytes: int
    take: Callable[[], Lease]
    give_back: Callable[[Lease], object]


class LeaseHolder:
    """Holds a lease for as long as anything holds this."""

    lease: Lease | None = None

    def begin(self, buffer: Buffer, on_end: Callable[[Lease], object]) -> Self:
        (lease := Lease(self, on_end)).buffer = buffer
        self.lease = lease
        return self


class MemoryPool:
    """The idle memory of one queue's arrays. `xp.memory_pool(device)` gives it.

    Blocks above 4 MiB are kept up to `limit` bytes in all. Smaller ones are kept up to 32 MiB of
    each of 14 sizes. Every pool is emptied before an allocation is allowed to fail.
    """

    _is_finalizing = staticmethod(sys.is_finalizing)
    """Kept here, since an array can outlive this module's globals."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._context, device = queue, queue.context, queue.device
        self._limit = device.global_mem_size // (8 if device.host_unified_memory else 4)
        self._lock = threading.RLock()
        self._small: dict[int, deque[Lease]] = {}
        self._small_lists: dict[int, FreeList] = {}
        self._large: deque[Lease] = deque(maxlen=_MOST_BLOCKS)

    @property
    def limit(self) -> int:
        """By default a quarter of the device's memory, or an eighth if that is the host's."""
        return self._limit

    @limit.setter
    def limit(self, nbytes: int) -> None:
        if nbytes < 0:
            raise ValueError(f"a pool's limit cannot be {nbytes} bytes")
        self._limit = nbytes
        self._trim()

    @property
    def idle_bytes(self) -> int:
        """How much it holds now."""
        return sum(map(_bytes_in, [self._large, *self._small.values()]))

    def clear(self) -> None:
        """Give all idle memory back to the driver."""
        for leases in [self._large, *self._small.values()]:
            leases.clear()

    def _free_list(self, nbytes: int) -> FreeList:
        if self._context._state.check_mode:
            # Rounding up would hide an overrun.
            return FreeList(
                nbytes, functools.partial(self._take_as_new, nbytes), self._give_back_large
            )
        size = power_of_two_from(nbytes) if nbytes > _SMALLEST else _SMALLEST
        if known := self._small_lists.get(size):
            return known
        if size <= LARGEST_SMALL:
            # A deque bounds itself, so no Python code runs when a small array dies.
            most = min(_MOST_BLOCKS, _FREE_LIST_BYTES // size)
            leases = self._small.setdefault(size, deque(maxlen=most))
            return self._small_lists.setdefault(size, FreeList(size, leases.pop, leases.append))
        step = size // 16
        size = max(nbytes, min(divide_up(nbytes, step) * step, self._context.max_mem_alloc_size))
        return FreeList(size, functools.partial(self._take_large, size), self._give_back_large)

    def _take_large(self, nbytes: int) -> Lease:
        for lease in reversed(self._large.copy()):
            if lease.buffer.nbytes == nbytes:
                with contextlib.suppress(ValueError):  # Another thread has taken it.
                    self._large.remove(lease)
                    return lease
        raise IndexError

    def _take_as_new(self, nbytes: int) -> Lease:
        """With the contents that make a read of unwritten memory show."""
        storage = (lease := self._take_large(nbytes)).buffer._argument
        submitter = self._queue._submitter
        is_hosts = self._context.shares_host_memory and submitter.queue_state.is_idle
        if is_hosts and storage.block is not None:  # A CPU driver's fill can be ten times slower.
            storage.block.fill(UNWRITTEN)
        else:
            fill = fill_command(self._context._state, storage, bytes([UNWRITTEN]), 0, nbytes)
            fill.label = UNLISTED
            fill.submit(submitter)
        return lease

    def _give_back_large(self, lease: Lease) -> None:
        if not self._is_finalizing() and lease.buffer.nbytes <= self._limit:
            self._large.append(lease)
            self._trim()

    def _trim(self) -> None:
        with contextlib.suppress(IndexError):
            while _bytes_in(self._large) > self._limit:
                self._large.popleft()

    def _delay_reuse(self, owner: Any) -> None:
        """Make an array's block, which other queues may use, come back only after those."""
        state, buffer = self._context._state, owner._buffer
        give_back = self._free_list(buffer.nbytes).give_back

        def after_use(ended: Lease) -> None:
            if len(state.queues) == 1:
                give_back(ended)
            else:
                holder = LeaseHolder().begin(ended.buffer, give_back)
                state.deferred.retire(holder, ended.buffer.nbytes)

        with self._lock:
            if isinstance(owner._holder, Lease):
                # The old lease ends first, so that at no moment can the block come back twice.
                owner._holder = holder = LeaseHolder()
                holder.begin(buffer, after_use)


def _bytes_in(leases: deque[Lease]) -> int:
    return sum([lease.buffer.nbytes for lease in leases.copy()])
