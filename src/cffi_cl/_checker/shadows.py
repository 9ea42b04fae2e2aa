"""Lays out the shadows of one launch, and gives the steps that fill them and that check them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cffi_cl._checker.workspace import PATTERN_STEP, PATTERNS, Block, Workspace, buffer_from
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.commands.command import Step
from cffi_cl._memory.host.aligned import ZONE_BYTES, ZONED, room_after
from cffi_cl._memory.storage import Storage
from cffi_cl._memory.svm import Allocation
from cffi_cl._runtime.submission.submitter import Submitter

REPORT_WORDS = 6
"""For each stretch, two for each of its front zone, its back zone and its data."""


@dataclass(eq=False)
class Use:
    """Memory that a kernel is given, through one parameter or several."""

    storage: Storage
    names: list[str]
    """Those that are not const come first."""
    itemsize: int
    has_words: bool
    """Whether the kernel writes it four aligned bytes at a time, or more."""
    is_const: bool
    """A cast lets a kernel write it all the same, but that is seldom what happened."""
    indexes: list[int] = field(default_factory=list)

    @property
    def is_writable(self) -> bool:
        return self.storage.kind.access != "r"

    @property
    def start(self) -> int:
        return self.storage.offset

    @property
    def end(self) -> int:
        return self.storage.offset + self.storage.nbytes


class Stretch(NamedTuple):
    """The part of a shadow that one use answers for. Ranges are of bytes in `block`."""

    use: Use
    block: Storage
    old: Storage
    """What the data was before the launch."""
    data: range
    front: range
    back: range
    pattern: int
    is_copy: bool

    @property
    def unit(self) -> int:
        """The size of the values that are compared."""
        ends = self.data.start | self.data.stop | self.back.start | self.use.storage.kind.alignment
        return 4 if self.use.has_words and not ends % 4 else 1


class Shadows:
    def __init__(self, workspace: Workspace, submitter: Submitter, uses: Sequence[Use]) -> None:
        self._workspace, self._submitter = workspace, submitter
        self.blocks: list[Block] = []
        self.stretches: list[Stretch] = []
        self.stand_ins: dict[int, Storage] = {}
        """By the parameter's index."""
        for group in _groups(uses):
            if not self._guard_in_place(group):
                self._copy(group)
        self.report = self._take(4 * REPORT_WORDS * len(self.stretches)).whole

    def _take(self, nbytes: int, spans: Sequence[tuple[int, int]] = ()) -> Block:
        self.blocks.append(self._workspace.take(self._submitter, nbytes, spans))
        return self.blocks[-1]

    def _guard_in_place(self, group: list[Use]) -> bool:
        """Use the zones that the memory was allocated between, if they fit the arguments."""
        widest = max(group, key=lambda use: use.storage.nbytes).storage
        if isinstance(allocation := widest.owner, Allocation):
            start = address = allocation.address
            nbytes, whole = allocation.nbytes, allocation.with_zones()
        elif address := self._zoned_address(widest):
            start, nbytes = widest.offset, widest.nbytes
            memory = (ffi.cast("void *", address - ZONE_BYTES), nbytes + 2 * ZONE_BYTES)
            whole = buffer_from(self._submitter, c.CL_MEM_USE_HOST_PTR, *memory)
        else:
            return False
        # Launches on other queues may check the same zones, so the pattern never changes.
        pattern = address % PATTERNS
        self._add(group, whole, start - ZONE_BYTES, ZONE_BYTES, nbytes, pattern, is_copy=False)
        return True

    def _zoned_address(self, storage: Storage) -> int:
        """0 for a part of a buffer, and for one that is read-only, which a copy keeps safe."""
        if not ZONED or storage.mover or storage.kind.access == "r":
            return 0
        query = ("clGetMemObjectInfo", "uintptr_t", storage.handle, c.CL_MEM_HOST_PTR)
        address: int = calls.query_value(self._submitter.context_state.api, *query)
        return address if (address, storage.nbytes) in ZONED else 0

    def _copy(self, group: list[Use]) -> None:
        start, device = group[0].start, self._submitter.device
        nbytes = max(use.end for use in group) - start
        # The simulator sees any access outside a buffer, and a zone would be inside.
        zone = 0 if self._submitter.context_state.check_mode == "simulate" else ZONE_BYTES
        if (spare := device.max_mem_alloc_size - nbytes - 2 * zone) < 0:
            warn_unchecked(f"`{group[0].names[0]}` is too large for guard zones")
            return
        room = min(room_after(nbytes), spare) if zone else 0
        spans = sorted((use.start - start + zone, use.storage.nbytes) for use in group)
        try:
            block = self._take(nbytes + 2 * zone + room, spans)
        except ValueError:
            warn_unchecked(f"`{group[0].names[0]}` overlaps an argument at an unaligned offset")
            return
        for use in group:
            self.stand_ins |= dict.fromkeys(use.indexes, block.windows[use.start - start + zone])
        pattern = len(self.stretches) % PATTERNS
        self._add(group, block.whole, start - zone, zone, nbytes, pattern, is_copy=True)

    def _add(
        self,
        group: list[Use],
        block: Storage,
        origin: int,
        zone: int,
        nbytes: int,
        pattern: int,
        is_copy: bool,
    ) -> None:
        """`origin` is where the block would start in the arguments' own memory."""
        suspects = [use for use in group if not use.is_const] or group
        first, last = suspects[0], max(suspects, key=lambda use: use.end)
        for use in group:
            # In place, only memory that nobody may write can be compared: the host may be at work.
            is_watched = is_copy or not use.is_writable
            data = range(use.start - origin, (use.end if is_watched else use.start) - origin)
            front = range(zone if use is first else 0)
            back = range(zone + nbytes, zone + nbytes + (zone if use is last else 0))
            old = self._take(len(data)).whole
            self.stretches.append(Stretch(use, block, old, data, front, back, pattern, is_copy))

    def before(self) -> Iterator[Step]:
        for slot, stretch in enumerate(self.stretches):
            memory = stretch.use.storage
            if memory.kind.access == "w" and stretch.data:  # No kernel may read it.
                handles = (memory.handle, stretch.old.handle)
                yield "clEnqueueCopyBuffer", (*handles, 0, 0, len(stretch.data))
                memory = stretch.old
            yield self._step("before", slot, memory, stretch.is_copy)

    def after(self) -> Iterator[Step]:
        for slot, stretch in enumerate(self.stretches):
            use = stretch.use
            memory = use.storage if use.is_writable else stretch.old
            yield self._step("after", slot, memory, use.is_writable)

    def _step(self, name: str, slot: int, memory: Storage, flag: bool) -> Step:
        stretch, workspace = self.stretches[slot], self._workspace
        ranges = (stretch.data, stretch.front, stretch.back)
        place = [n for r in ranges for n in (r.start, len(r))] + [stretch.pattern * PATTERN_STEP]
        place = [n // stretch.unit for n in place] + [slot * REPORT_WORDS]
        pointers = (memory, stretch.block, stretch.old, workspace.pattern, self.report)
        return workspace.step(name, stretch.unit, pointers, place, flag)


def _groups(uses: Sequence[Use]) -> list[list[Use]]:
    """The uses in groups that need one shadow, each by increasing address."""
    groups: list[list[Use]] = []
    latest: dict[object, list[Use]] = {}
    for use in sorted(uses, key=lambda use: use.start):
        is_shared = isinstance(use.storage.owner, Allocation)
        group = latest.get(key := use.storage.owner if is_shared else use.storage.root)
        if not (group and (is_shared or any(use.start < other.end for other in group))):
            groups.append(group := [])
            latest[key] = group
        group.append(use)
    return groups


def warn_unchecked(reason: str) -> None:
    message = f"a launch is not checked in full, because {reason}"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
