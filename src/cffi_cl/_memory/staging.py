"""Moves ordinary arrays to and from a discrete device through pinned blocks, on several threads.

A driver does the same on one thread, and the copy into its blocks is far slower than the link.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections import deque
from collections.abc import Iterator
from queue import SimpleQueue

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._memory import arrays
from cffi_cl._memory.arrays import Array
from cffi_cl._memory.pinned import Pinned, PinnedPart
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.keeper import on_death
from cffi_cl._runtime.lane import Lane

# Threads take turns with the GIL at each call, so fewer, larger blocks beat more threads.
BLOCK_BYTES = 4 << 20
MOST_BLOCKS = 16
_MOST_THREADS = 8
_PINNED_MAPPINGS = (1 << 20, 64 << 20)


class Block:
    def __init__(self, lane: Lane) -> None:
        self._memory = Pinned(lane.keeper, lane.context_handle, lane.device, BLOCK_BYTES)
        self.bytes = np.asarray(self._memory)
        self.pointer = self._memory.pointer
        self.event: Event | None = None
        """The transfer that may still be using it."""


class Staging:
    """A context's pinned blocks, made on first need."""

    def __init__(self) -> None:
        self._free: list[Block] = []
        self._mapped: deque[Pinned] = deque(maxlen=1)
        self._unmade = list(range(MOST_BLOCKS))

    @staticmethod
    def of(lane: Lane) -> Staging:
        if lane.staging is None:
            lane.staging = lane.keeper.shared.setdefault(Staging, Staging())
            lane.keeper.spares.add(lane.staging)
        staging: Staging = lane.staging
        return staging

    def take(self, lane: Lane) -> Block | None:
        """A block, or None if all are in use."""
        try:
            block = self._free.pop()
        except IndexError:
            return self._make(lane)
        if block.event and not block.event.done:  # Its last user was interrupted.
            self._free.insert(0, block)
            return self._make(lane)
        block.event = None
        return block

    def give_back(self, block: Block) -> None:
        self._free.append(block)

    def for_mapping(self, lane: Lane, nbytes: int) -> Array:
        """Bytes to map a buffer through: pinned, if that pays. The last such block is kept."""
        if not _PINNED_MAPPINGS[0] <= nbytes <= _PINNED_MAPPINGS[1]:
            return np.empty(nbytes, arrays.BYTE)
        try:
            block = self._mapped.pop()
        except IndexError:
            block = None
        try:
            if block is None or block.nbytes < nbytes:
                block = Pinned(lane.keeper, lane.context_handle, lane.device, nbytes)
        except MemoryError:
            return np.empty(nbytes, arrays.BYTE)
        # It comes back once no view is left, and no transfer holds one.
        loan = PinnedPart(block.pointer, nbytes, block)
        on_death(loan, self._mapped.append, block)
        return np.asarray(loan)

    def clear(self) -> None:
        self._mapped.clear()
        for _ in self._free.copy():
            if self._free:
                self._free.pop()
                self._unmade.append(0)

    def _make(self, lane: Lane) -> Block | None:
        try:
            self._unmade.pop()
        except IndexError:
            return None
        try:
            return Block(lane)
        except BaseException as error:
            self._unmade.append(0)
            if isinstance(error, MemoryError):  # The transfer can do without.
                return None
            raise


def read_small(lane: Lane, memory: CData, offset: int, out: Array, wait_for: WaitFor) -> bool:
    """Read through one block, if there is one: NVIDIA's own staging takes twice as long."""
    staging = Staging.of(lane)
    if (block := staging.take(lane)) is None:
        return False
    arguments = (memory, False, offset, out.nbytes, block.pointer)
    block.event = lane.enqueue("clEnqueueReadBuffer", arguments, lane.before_wait(wait_for))
    try:
        lane.wait(block.event)
        block.event = None
        out[...] = np.ndarray(out.shape, arrays.native(out.dtype), block.bytes)
    finally:
        staging.give_back(block)
    return True


class Transfer:
    """One large copy. Each thread fills or empties one block while its other is in flight."""

    def __init__(
        self, lane: Lane, memory: CData, offset: int, array: Array, to_device: bool
    ) -> None:
        self._lane, self._memory, self._offset, self._array = lane, memory, offset, array
        self._to_device = to_device
        self._dtype = arrays.native(array.dtype)
        threads = min(_MOST_THREADS, os.cpu_count() or 1, array.nbytes // BLOCK_BYTES)
        self._threads = max(threads, 1)
        chunk = min(array.nbytes // (2 * self._threads), BLOCK_BYTES)
        self._chunk = max(chunk // array.itemsize, 1)
        self._failures: list[BaseException] = []

    def run(self, wait_for: WaitFor) -> bool:
        """Wait for earlier commands, then copy. Returns False if no block could be had."""
        # First, so that no thread ever waits long, and all of them stop at once when told to.
        self._lane.catch_up(wait_for)
        staging = Staging.of(self._lane)
        blocks: list[Block] = []
        try:
            while len(blocks) < 2 * self._threads and (block := staging.take(self._lane)):
                blocks.append(block)
            if not blocks:
                return False
            self._share_out([blocks[i : i + 2] for i in range(0, len(blocks), 2)])
        finally:
            for block in blocks:
                staging.give_back(block)
        return True

    def _share_out(self, pairs: list[list[Block]]) -> None:
        starts = range(0, self._array.size, self._chunk)
        # Each takes a stretch of its own: threads that fault in the same huge page wait in turn.
        cuts = [len(starts) * i // len(pairs) for i in range(len(pairs) + 1)]
        shares = [deque(starts[low:high]) for low, high in itertools.pairwise(cuts)]
        if self._to_device:  # No pages to fault in, so a slow thread need not hold up the end.
            shares = [deque(starts)] * len(pairs)
        endings = []
        try:
            for pair, share in zip(pairs[1:], shares[1:], strict=True):
                endings.append(_on_a_worker(self, pair, share))
            self._work(pairs[0], shares[0])
            for ended in endings:
                ended.wait()
        except BaseException as error:
            self._failures.append(error)
            for ended in endings:
                ended.wait()
        if self._failures:
            failure = self._failures[0]
            self._failures.clear()  # Its traceback would hold this object in a cycle.
            raise failure

    def _work(self, blocks: list[Block], starts: deque[int]) -> None:
        in_flight: list[tuple[Block, int]] = []
        for turn in itertools.count():
            if self._failures:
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
        block.event = self._lane.enqueue(function, arguments)

    def _land(self, block: Block, start: int) -> None:
        if event := block.event:
            event._doze()
        block.event = None
        if not self._to_device:
            for piece, staged in self._pairs(block, start):
                np.copyto(piece, staged)

    def _pairs(self, block: Block, start: int) -> Iterator[tuple[Array, Array]]:
        """Each piece of a chunk of the array, and its place in the block."""
        used = 0
        for piece in arrays.pieces(self._array, start, min(start + self._chunk, self._array.size)):
            yield piece, np.ndarray(piece.shape, self._dtype, block.bytes, used)
            used += piece.nbytes


_Job = tuple[Transfer, list[Block], deque[int], threading.Event]
_idle_workers: list[SimpleQueue[_Job]] = []


def _on_a_worker(transfer: Transfer, blocks: list[Block], starts: deque[int]) -> threading.Event:
    try:
        jobs = _idle_workers.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_serve, args=(jobs,), name="cffi_cl staging", daemon=True).start()
    ended = threading.Event()
    jobs.put((transfer, blocks, starts, ended))
    return ended


def _serve(jobs: SimpleQueue[_Job]) -> None:
    while True:
        transfer, blocks, starts, ended = jobs.get()
        try:
            transfer._work(blocks, starts)
        except BaseException as error:
            transfer._failures.append(error)
        del transfer, blocks
        _idle_workers.append(jobs)
        ended.set()
