"""The checker's own memory and kernels, for one queue."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.aliasing import windows_on_new_memory
from cffi_cl._memory.commands.command import Step
from cffi_cl._memory.host.aligned import ZONE_BYTES
from cffi_cl._memory.storage import Storage, kind_of
from cffi_cl._runtime.context import Context
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.submission.submitter import Submitter

PATTERNS = 1021
PATTERN_STEP = 64
"""Each zone's pattern starts at a multiple of this, so that a copy between two zones shows."""
VALUES_PER_ITEM = 16

_TYPES = {1: "uchar", 4: "uint"}
_GROUP = 64
_MOST_IDLE = 64


class Block(NamedTuple):
    """One allocation. A kernel can be given all of it, or one of the windows on it."""

    layout: tuple[int, tuple[tuple[int, int], ...]]
    """Its size, and each window's offset and size."""
    whole: Storage
    windows: dict[int, Storage]
    """By offset."""


class Workspace:
    """It is used under the checker's lock."""

    def __init__(self, submitter: Submitter) -> None:
        state, device = submitter.context_state, submitter.device
        # A wrapper of the context keeps the program for later queues, unless all are closed.
        context = next(
            (wrapper for wrapper in state.wrappers.members() if not wrapper.closed), None
        )
        context = context or Context._adopt(state.api, submitter.context_handle)
        self._group = min(_GROUP, device.max_work_group_size)
        self._program = context._own_program(_source(1 if device.kind == "cpu" else self._group))
        self._state = state
        self._most_bytes = device.global_mem_size // 8
        self._kernels: dict[tuple[object, ...], CData] = {}
        self._idle: list[Block] = []
        data = ffi.from_buffer(_pattern())
        self.pattern = buffer_from(submitter, c.CL_MEM_COPY_HOST_PTR, data, len(data))
        state.caches.add(self)

    def clear(self) -> None:
        self._idle = []

    def take(
        self, submitter: Submitter, nbytes: int, spans: Sequence[tuple[int, int]] = ()
    ) -> Block:
        """A block with a window on each span, which is an offset and a size."""
        layout, idle = (nbytes, tuple(spans)), self._idle
        for index, block in enumerate(idle):
            if block.layout == layout:
                return idle.pop(index)
        # OpenCL has no empty buffer.
        sizes = {offset: size or 1 for offset, size in [*spans, (0, nbytes)]}
        handle, windows = windows_on_new_memory(
            submitter, nbytes or 1, [*sizes], [*sizes.values()], is_placed=True
        )
        by_offset = dict(zip(sizes, windows, strict=True))
        # A list lets go of its items last to first, so the windows go before what they are on.
        holding = [handle, *(window.owner for window in windows)]
        on_death(by_offset[0], self._state.deferred.retire, holding, nbytes)
        return Block(layout, by_offset[0], by_offset)

    def give_back(self, blocks: list[Block]) -> None:
        """For later launches on an in-order queue, which follow all that is pending on them."""
        kept, nbytes = [*blocks], sum(block.layout[0] for block in blocks)
        for block in self._idle[:_MOST_IDLE]:
            if (nbytes := nbytes + block.layout[0]) <= self._most_bytes:
                kept.append(block)
        self._idle = kept

    def step(
        self, name: str, unit: int, memory: Sequence[Storage], place: Sequence[int], flag: bool
    ) -> Step:
        """A launch of a kernel of `zones.cl`, to be enqueued before the next is asked for."""
        api, forms = self._state.api, [storage.kind.form for storage in memory]
        # Some drivers mind a buffer in the place of an earlier pointer.
        if (key := (name, unit, *forms)) not in self._kernels:
            symbol = f"{name}_{_TYPES[unit]}".encode()
            self._kernels[key] = self._state.create(
                "Kernel", "clCreateKernel", self._program, symbol
            )
        kernel = self._kernels[key]
        for index, storage in enumerate(memory):
            calls.call(api, *storage.setting(kernel, index))
        values = (calls.new("cl_ulong[]", list(place)), calls.new("cl_int[]", [flag]))
        for index, value in enumerate(values, len(memory)):
            calls.call(api, "clSetKernelArg", kernel, index, ffi.sizeof(value), value)
        groups = max(place[1:6:2]) // (VALUES_PER_ITEM * self._group) + 1
        sizes = ([groups * self._group], [self._group])
        return "clEnqueueNDRangeKernel", (kernel, 1, calls.NULL, *sizes)


def buffer_from(submitter: Submitter, flags: int, data: CData, nbytes: int) -> Storage:
    state, arguments = submitter.context_state, (submitter.context_handle, flags, nbytes, data)
    handle = state.create("MemObject", "clCreateBuffer", *arguments)
    storage = Storage(handle, kind_of(state.identity, "buffer"))
    on_death(storage, state.deferred.retire, handle, 0)
    return storage


@functools.cache
def _source(step: int) -> str:
    with open(os.path.join(os.path.dirname(__file__), "zones.cl"), encoding="utf-8") as file:
        text = file.read()
    instances = (f"#define T {name}\n{text}#undef T\n" for name in _TYPES.values())
    return f"#define STEP {step}\n" + "".join(instances)


@functools.cache
def _pattern() -> np.ndarray[tuple[int, ...], np.dtype[np.uint8]]:
    """As floats it is of modest negative numbers: `+=` or `*=` would leave a NaN as it is."""
    count = ZONE_BYTES + PATTERNS * PATTERN_STEP
    pattern = np.random.default_rng(0).integers(0x80, 0xC0, count, np.uint8)
    pattern[3::4] = 0xC0
    return pattern
