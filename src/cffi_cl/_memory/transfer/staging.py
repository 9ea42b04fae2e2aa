"""Moves ordinary arrays to and from a discrete device through pinned blocks, on several threads.

A driver does the same on one thread, and the copy into its blocks is far slower than the link.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.pinned import Pinned, PinnedPart
from cffi_cl._process import threads
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.lifetime.weak_set import WeakSet
from cffi_cl._runtime.submission.submitter import Submitter

# Threads take turns with the GIL at each call, so fewer, larger blocks beat more threads.
BLOCK_BYTES = 4 << 20
MOST_BLOCKS = 16
_MOST_THREADS = 8
_PINNED_MAPPINGS = (1 << 20, 64 << 20)

_BY_CONTEXT: weakref.WeakValueDictionary[object, Staging] = weakref.WeakValueDictionary()
"""The queues that have used one keep it, since it keeps the context."""


class Block:
    event: Event | None = None
    """The transfer that may still be using it."""

    def allocate(self, submitter: Submitter) -> Block:
        self._memory = Pinned(
            submitter.context_state, submitter.context_handle, submitter.device, BLOCK_BYTES
        )
        self.bytes = np.asarray(self._memory)
        self.pointer = self._memory.pointer
        return self


class Staging:
    """A context's pinned blocks, made on first need."""

    def __init__(self) -> None:
        self._free: list[Block] = []
        self._mapped: deque[Pinned] = deque(maxlen=1)
        self._made: WeakSet[Block] = WeakSet()

    @staticmethod
    def of(submitter: Submitter) -> Staging:
        if not (staging := submitter.attached.find(Staging)):
            staging = submitter.attached.attach(
                _BY_CONTEXT.setdefault(submitter.context_state.identity, Staging())
            )
            submitter.context_state.caches.add(staging)
        return staging

    def take(self, submitter: Submitter) -> Block | None:
        """A block, or None if all are in use."""
        try:
            block = self._free.pop()
        except IndexError:
            pass
        else:
            if not block.event or block.event.done:
                return block
            self._free.insert(0, block)  # Its last transfer met an error.
        # It counts before it has memory, so that threads cannot make too many between them.
        self._made.add(block := Block())
        with contextlib.suppress(MemoryError):  # The transfer can do without.
            if len(self._made) <= MOST_BLOCKS:
                return block.allocate(submitter)
        return None

    def give_back(self, *blocks: Block) -> None:
        """Not after an interrupt, when `event` may be missing: then they are dropped."""
        self._free += blocks

    def for_mapping(self, submitter: Submitter, nbytes: int) -> HostArray:
        """Bytes to map a buffer through: pinned, if that pays. The last such block is kept."""
        if not _PINNED_MAPPINGS[0] <= nbytes <= _PINNED_MAPPINGS[1]:
            return ndarrays.empty(nbytes, ndarrays.BYTE)
        try:
            block = self._mapped.pop()
        except IndexError:
            block = None
        try:
            if block is None or block.nbytes < nbytes:
                block = Pinned(
                    submitter.context_state, submitter.context_handle, submitter.device, nbytes
                )
        except MemoryError:
            return ndarrays.empty(nbytes, ndarrays.BYTE)
        # It comes back once no view is left, and no transfer holds one.
        loan = PinnedPart(block.pointer, nbytes, block)
        on_death(loan, self._mapped.append, block)
        return np.asarray(loan)

    def clear(self) -> None:
        self._mapped.clear()
        self._free.clear()


def read_small(
    submitter: Submitter, memory: CData, offset: int, out: HostArray, wait_for: WaitFor
) -> bool:
    """Read through one block, if there is one: NVIDIA's own staging takes twice as long."""
    staging = Staging.of(submitter)
    if (block := staging.take(submitter)) is None:
        return False
    arguments = (memory, False, offset, out.nbytes, block.pointer)
    submitter.enqueue("clEnqueueReadBuffer", arguments, submitter.before_wait(wait_for)).wait()
    out[...] = np.ndarray(out.shape, ndarrays.native(out.dtype), block.bytes)
    staging.give_back(block)
    return True


class Transfer:
    """One large copy. Each thread fills or empties one block while its other is in flight."""

    def __init__(
        self, submitter: Submitter, memory: CData, offset: int, array: HostArray, to_device: bool
    ) -> None:
        self._submitter, self._memory, self._offset, self._array = submitter, memory, offset, array
        self._to_device = to_device
        self._dtype = ndarrays.native(array.dtype)
        self._threads = min(_MOST_THREADS, os.cpu_count() or 1, array.nbytes // BLOCK_BYTES or 1)
        chunk = min(array.nbytes // (2 * self._threads), BLOCK_BYTES)
        self._chunk = max(chunk // array.itemsize, 1)
        self._is_stopped = False
        self._workers: set[int] = set()

    def run(self, wait_for: WaitFor) -> bool:
        """Wait for earlier commands, then copy. Returns False if no block could be had."""
        # First, so that no thread ever waits long, and all of them stop at once when told to.
        self._submitter.catch_up(wait_for)
        staging, blocks = Staging.of(self._submitter), list[Block]()
        try:
            while len(blocks) < 2 * self._threads and (block := staging.take(self._submitter)):
                blocks.append(block)
            if blocks:
                self._share_out([blocks[i : i + 2] for i in range(0, len(blocks), 2)])
        except Exception:
            staging.give_back(*blocks)
            raise
        staging.give_back(*blocks)
        return bool(blocks)

    def _share_out(self, pairs: list[list[Block]]) -> None:
        starts = range(0, self._array.size, self._chunk)
        # Each takes a stretch of its own: threads that fault in the same huge page wait in turn.
        cuts = [len(starts) * i // len(pairs) for i in range(len(pairs) + 1)]
        shares = [deque(starts[low:high]) for low, high in itertools.pairwise(cuts)]
        if self._to_device:  # No pages to fault in, so a slow thread need not hold up the end.
            shares = [deque(starts)] * len(pairs)
        jobs = []
        try:
            for pair, share in zip(pairs[1:], shares[1:], strict=True):
                work = functools.partial(self._work, pair, share)
                jobs.append(threads.in_background("staging", work))
            self._work(pairs[0], shares[0])
            for job in jobs:
                job.result()
        except BaseException:
            self._is_stopped = True
            jobs.clear()  # What they raise refers to this frame.
            while self._workers - {threading.get_ident()}:  # The array is theirs until then.
                time.sleep(1e-4)
            raise

    def _work(self, blocks: list[Block], starts: deque[int]) -> None:
        self._workers.add(threading.get_ident())
        try:
            self._copy_share(blocks, starts)
        finally:
            self._workers.discard(threading.get_ident())

    def _copy_share(self, blocks: list[Block], starts: deque[int]) -> None:
        in_flight: list[tuple[Block, int]] = []
        for turn in itertools.count():
            if self._is_stopped:
                return
            try:
                start = starts.popleft()
            except IndexError:
                break
            if len(in_flight) == len(blocks):
                self._land(*in_flight.pop(0))
            block = blocks[turn % len(blocks)]
            self._launch(block, start)
            in_flight.append((block, start))
        for block, start in in_flight:
            self._land(block, start)

    def _launch(self, block: Block, start: int) -> None:
        if self._to_device:
            for piece, staged in self._pairs(block, start):
                np.copyto(staged, piece)
        size = self._dtype.itemsize
        nbytes = min(self._chunk, self._array.size - start) * size
        arguments = (self._memory, False, self._offset + start * size, nbytes, block.pointer)
        function = "clEnqueueWriteBuffer" if self._to_device else "clEnqueueReadBuffer"
        block.event = self._submitter.enqueue(function, arguments)

    def _land(self, block: Block, start: int) -> None:
        if event := block.event:
            event._doze()
        block.event = None
        if not self._to_device:
            for piece, staged in self._pairs(block, start):
                np.copyto(piece, staged)

    def _pairs(self, block: Block, start: int) -> Iterator[tuple[HostArray, HostArray]]:
        """Each piece of a chunk of the array, and its place in the block."""
        used, stop = 0, min(start + self._chunk, self._array.size)
        for piece in ndarrays.pieces(self._array, start, stop):
            yield piece, np.ndarray(piece.shape, self._dtype, block.bytes, used)
            used += piece.nbytes
